"""Calibration plots, for probabilities and for numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from plotnine import (
    aes,
    coord_fixed,
    geom_line,
    geom_linerange,
    geom_point,
    geom_pointrange,
    geom_rect,
    geom_ribbon,
    ggplot,
    labs,
    scale_fill_gradient,
    scale_x_continuous,
    scale_y_continuous,
)

from tidyuq._core.objects import Floats
from tidyuq._frames import AnyFrame, Frame, Name, Names, Table, group_rows
from tidyuq._linear.families import GAUSSIAN
from tidyuq.decisions.axis import ProbabilityAxis
from tidyuq.decisions.calibration_tables import (
    GRID_POINTS,
    Binning,
    Smoother,
    along_a_curve,
    in_bins,
    in_windows,
)
from tidyuq.decisions.corrected_curve import corrected_table
from tidyuq.decisions.forecasts import Forecasts, GroupedPredictions, joined_columns
from tidyuq.metrics.reliability import slack
from tidyuq.plots.canvas import (
    BLUE,
    GREY,
    INK,
    RED,
    Canvas,
    Panels,
    as_text,
    axis_note,
    diagonal,
    finish,
    group_numbers,
    joined_rows,
    lone_rows,
    percent,
    probability_scale,
)
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.columns import EVENT, NUMBER
from tidyuq.predictions.sample_size import SampleSize
from tidyuq.resampling.table.resamples import Resamples

_BARS = 25
# The histogram stands in a strip below the rates, where it hides none of them.
_FLOOR, _TALLEST, _SHORTEST = -0.19, 0.15, 0.004
_MOST_POINTS = 10_000
_SQUARES = 60


def cal_plot_breaks(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    num_breaks: int = 10,
    binning: Binning = "auto",
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> ggplot:
    """Plot the observed event rate in each bin against its mean predicted probability.

    A calibrated model follows the diagonal, and a histogram below shows where its predictions fall.
    Groups, classes and calibration methods each get a panel, so a validation result shows before
    and after side by side. The arguments are those of `cal_table_breaks`, whose table is the
    plot's data.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.cal_plot_breaks(tq.cal_validate_beta(fits), num_breaks=5).labels.x
    'Predicted probability of PS'
    """
    summary = in_bins(num_breaks, binning, conf_level)
    curve = [
        geom_linerange(aes(ymin="lower", ymax="upper"), colour=BLUE, alpha=0.4, size=1),
        _line(),
        geom_point(colour=BLUE, size=1.8),
    ]
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event)
    mapping = aes("predicted_mean", "event_rate")
    note = f"Error bars are {percent(conf_level)} intervals."
    return _reliability_plot(held_out, held_out.table(summary), mapping, curve, note)


def cal_plot_windowed(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    window_size: float | None = None,
    step_size: float | None = None,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> ggplot:
    """Plot the observed event rate in overlapping windows of the predicted probability.

    It reads like `cal_plot_breaks`. The arguments are those of `cal_table_windowed`, whose table
    is the plot's data.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.cal_plot_windowed(fits, window_size=0.2).labels.x
    'Predicted probability of PS'
    """
    summary = in_windows(window_size, step_size, conf_level)
    curve = [_band(), _line(), geom_point(colour=BLUE, size=1)]
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event)
    mapping = aes("predicted_mean", "event_rate")
    return _reliability_plot(
        held_out, held_out.table(summary), mapping, curve, _band_note(conf_level)
    )


def cal_plot_logistic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    smooth: bool = True,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> ggplot:
    """Plot the event rate along the predicted probability, from a logistic regression.

    It reads like `cal_plot_breaks`. The arguments are those of `cal_table_logistic`, whose table
    is the plot's data.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.cal_plot_logistic(fits).labels.x
    'Predicted probability of PS'
    """
    summary = along_a_curve(smooth, conf_level)
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event)
    # Where all predictions are equal, the curve is one point.
    lone = geom_pointrange(aes(ymin="lower", ymax="upper"), lone_rows, colour=BLUE)
    curve = [_band(), _line(), lone]
    mapping = aes("estimate", "prob")
    return _reliability_plot(
        held_out, held_out.table(summary), mapping, curve, _band_note(conf_level)
    )


def cal_plot_optimism(
    fits: Resamples, *, smooth: bool = True, conf_level: float = 0.9, event: object = None
) -> ggplot:
    """Plot the calibration curve of the fit to all rows, as it appears and corrected for optimism.

    It reads like `cal_plot_logistic`. The arguments are those of `cal_table_optimism`, whose table
    is the plot's data.

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ area_ch_1 + fiber_width_ch_1", tq.logistic_reg())
    >>> fits = tq.fit_resamples(tq.bootstraps(tq.datasets.cells(), 50, seed=1), model)
    >>> tq.cal_plot_optimism(fits).labels.x
    'Predicted probability of PS'
    """
    original, table = corrected_table(fits, Smoother(smooth, conf_level), event)
    apparent = geom_line(aes(y="apparent"), joined_rows, colour=RED, linetype="dotted", size=0.9)
    note = f"Solid: corrected for optimism. Dotted: apparent. {_band_note(conf_level)}"
    curves = [_band(), apparent, _line()]
    return _reliability_plot(original, table, aes("estimate", "prob"), curves, note)


def cal_plot_regression(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    smooth: bool = True,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Weights | Name | None = None,
) -> ggplot:
    """Plot numeric outcomes against their predictions, with the mean outcome as a curve.

    For a calibrated model the curve follows the diagonal. Above 10,000 rows, shaded squares count
    the rows in place of points.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, or the result of `fit_resamples` or of a validation.
    truth, estimate, by, weights
        As in `rmse`. A result knows `truth` itself.
    smooth : bool
        Whether the curve is a penalised spline or a line.
    conf_level : float
        The level of the pointwise band around the curve, which allows for uneven errors.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.concrete(), seed=1), least_squares)
    >>> tq.cal_plot_regression(fits).labels.y
    'Observed compressive_strength'
    """
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, type="numeric")
    return _regression_plot(held_out, Smoother(smooth, conf_level))


def _line() -> Any:
    return geom_line(data=joined_rows, colour=BLUE, size=0.7)


def _band() -> Any:
    return geom_ribbon(aes(ymin="lower", ymax="upper"), joined_rows, fill=BLUE, alpha=0.2)


def _band_note(conf_level: float) -> str:
    return f"The band is a pointwise {percent(conf_level)} interval."


def _reliability_plot(
    held_out: GroupedPredictions, table: AnyFrame, mapping: Any, curve: Sequence[Any], note: str
) -> ggplot:
    """A plot whose data is `table`, which the layers of `curve` draw."""
    axis = held_out.axis
    heights = held_out.table(partial(_histogram, axis))
    rates, bars = (Table.of(one, allow_empty=True) for one in (table, heights))
    floor, left, right = axis.probabilities(np.array([_FLOOR, -0.04, 1.04])).tolist()
    canvas, _ = Canvas.of(bars, [*held_out.groups.names, EVENT])
    panels = canvas.panels()
    events = bars.labels(EVENT).present()
    subject = as_text(events[0]) if len(events) == 1 else "the class"
    bar = aes(xmin=".left", xmax=".right", ymin=floor, ymax=".top")
    layers = [
        diagonal(canvas, panels),
        geom_rect(bar, _frame(bars, canvas, panels), inherit_aes=False, fill=GREY),
        *curve,
        *panels.facets(),
        # Five labels run together in narrow panels.
        scale_x_continuous(**probability_scale(axis, 5 if len(panels.titles.levels) == 1 else 3)),
        scale_y_continuous(**probability_scale(axis, 5 if panels.shape[1] == 1 else 3)),
        coord_fixed(xlim=(left, right), ylim=(floor, right), expand=False),
        labs(x=f"Predicted probability of {subject}", y="Observed rate"),
        *finish(
            panels.size(3.9, 4.45), [note, "Grey bars count the predictions.", axis_note(axis)]
        ),
    ]
    return ggplot(_frame(rates, canvas, panels), mapping) + aes(group=".group") + layers


def _frame(table: Table, canvas: Canvas, panels: Panels) -> AnyFrame:
    groups = group_rows(table, list(canvas.names))
    places = {key: at for at, key in enumerate(canvas.keys)}
    codes = np.array([places[key] for key in groups.keys], np.intp)[groups.codes]
    numbers = {str(name): table.numbers(name) for name in table.names if name not in canvas.names}
    return canvas.frame(codes, numbers, {".panel": panels.titles})


def _histogram(axis: ProbabilityAxis, rows: Forecasts) -> dict[str, Floats]:
    inner = axis.probabilities(np.arange(1, _BARS) / _BARS)
    bars = np.searchsorted(inner + slack(inner, rows.given), rows.probabilities)
    totals = np.bincount(bars, rows.weights)
    kept = np.flatnonzero(totals)
    heights = np.maximum(_TALLEST * totals[kept] / totals.max(), _SHORTEST)
    left, right = (kept + 0.05) / _BARS, (kept + 0.95) / _BARS
    places = {".left": left, ".right": right, ".top": _FLOOR + heights}
    return {name: axis.probabilities(one) for name, one in places.items()}


def _regression_plot(held_out: GroupedPredictions, smoother: Smoother) -> ggplot:
    """A plot whose data is the mean outcome with its band."""
    parts, note = list(held_out.parts.values()), _band_note(smoother.conf_level)
    canvas = Canvas(held_out.groups.names, [held_out.groups.keys[at] for at in held_out.parts])
    panels = canvas.panels()
    arrays = [values for part in parts for values in (part.truth, part.estimates["numeric"])]
    low, high = min(one.min() for one in arrays), max(one.max() for one in arrays)
    limits = (low, high) if low < high else (low - 1, high + 1)

    def frame(blocks: list[dict[str, Floats]]) -> AnyFrame:
        groups = group_numbers([one[NUMBER] for one in blocks])
        return canvas.frame(groups, joined_columns(blocks), {".panel": panels.titles})

    if sum(map(len, parts)) <= _MOST_POINTS:
        points = [{NUMBER: one.estimates["numeric"], ".observed": one.truth} for one in parts]
        alpha = float(np.clip(8 / np.sqrt(max(map(len, parts))), 0.1, 0.7))
        rows = [geom_point(data=frame(points), colour=INK, alpha=alpha, size=1.2, stroke=0)]
    else:
        square = aes(xmin=NUMBER, xmax=".right", ymin=".observed", ymax=".top", fill=".rows")
        rows = [
            geom_rect(square, frame([_squares(one, limits) for one in parts]), inherit_aes=False),
            scale_fill_gradient(low="#EDEDED", high="#666666", trans="log10", guide=None),
        ]
        note += " Darker squares hold more rows, on a log scale."
    name = as_text(held_out.truth)
    layers = [
        *rows,
        diagonal(canvas, panels),
        _band(),
        _line(),
        *panels.facets(),
        coord_fixed(xlim=limits, ylim=limits),
        labs(x=f"Predicted {name}", y=f"Observed {name}"),
        *finish(panels.size(4.2, 4.0), ["The curve is the mean outcome.", note]),
    ]
    means = frame([_mean_outcome(smoother, *one) for one in held_out.with_sizes()])
    return ggplot(means, aes(NUMBER, ".observed", group=".group")) + layers


def _mean_outcome(smoother: Smoother, rows: Predictions, size: SampleSize) -> dict[str, Floats]:
    x = rows.estimates["numeric"]
    grid = np.unique(np.linspace(x.min(), x.max(), GRID_POINTS))
    mean, lower, upper = smoother.band(x, rows.truth, size.counts()[0], GAUSSIAN, grid)
    return {NUMBER: grid, ".observed": mean, "lower": lower, "upper": upper}


def _squares(rows: Predictions, limits: tuple[float, float]) -> dict[str, Floats]:
    side = (limits[1] - limits[0]) / _SQUARES
    across, up = (
        np.minimum((values - limits[0]) / side, _SQUARES - 1).astype(np.intp)
        for values in (rows.estimates["numeric"], rows.truth)
    )
    totals = np.bincount(across * _SQUARES + up, rows.row_weights)
    kept = np.flatnonzero(totals)
    left, bottom = limits[0] + side * np.array(np.divmod(kept, _SQUARES))
    corners = {NUMBER: left, ".right": left + side, ".observed": bottom, ".top": bottom + side}
    return {**corners, ".rows": totals[kept]}
