"""The layers of calibration plots, for probabilities and for numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from plotnine import (
    aes,
    coord_fixed,
    geom_abline,
    geom_point,
    geom_rect,
    ggplot,
    labs,
    scale_fill_gradient,
    scale_x_continuous,
    scale_y_continuous,
)

from tidyuq._core.objects import Floats
from tidyuq._frames import AnyFrame, Table, group_rows
from tidyuq._linear.families import GAUSSIAN
from tidyuq.decisions.calibration_tables import Smoother, grid_across
from tidyuq.decisions.forecasts import Forecasts, GroupedPredictions, Summary
from tidyuq.metrics.reliability import slack
from tidyuq.plots.canvas import GREY, INK, Canvas, Panels, as_text, finish, group_numbers
from tidyuq.predictions import Predictions

_BARS = 25
# The histogram stands in a strip below the rates, where it hides none of them.
_FLOOR, _TALLEST, _SHORTEST = -0.19, 0.15, 0.004


def reliability_plot(
    held_out: GroupedPredictions, summary: Summary, mapping: Any, curve: Sequence[Any], note: str
) -> ggplot:
    """A plot whose data is the summary's table, which the layers of `curve` draw."""
    rates, bars = (Table.of(held_out.table(one), allow_empty=True) for one in (summary, _histogram))
    canvas, _ = Canvas.of(bars, [*held_out.groups.names, ".event"])
    panels = canvas.panels()
    events = bars.labels(".event").present()
    subject = as_text(events[0]) if len(events) == 1 else "the class"
    bar = aes(xmin=".left", xmax=".right", ymin=_FLOOR, ymax=".top")
    layers = [
        diagonal(canvas, panels),
        geom_rect(bar, _frame(bars, canvas, panels), inherit_aes=False, fill=GREY),
        *curve,
        *panels.facets(),
        # Five labels run together in narrow panels.
        scale_x_continuous(**_ticks(5 if len(panels.titles.levels) == 1 else 3)),
        scale_y_continuous(**_ticks(5 if panels.shape[1] == 1 else 3)),
        coord_fixed(xlim=(-0.04, 1.04), ylim=(_FLOOR, 1.04), expand=False),
        labs(x=f"Predicted probability of {subject}", y="Observed rate"),
        *finish(panels.size(3.9, 4.45), [note, "Grey bars count the predictions."]),
    ]
    return ggplot(_frame(rates, canvas, panels), mapping) + aes(group=".group") + layers


def diagonal(canvas: Canvas, panels: Panels) -> Any:
    """The dashed line on which predictions are right."""
    groups = np.unique(panels.titles.codes, return_index=True)[1]
    columns = {".zero": np.zeros(len(groups)), ".one": np.ones(len(groups))}
    frame = canvas.frame(groups, columns, {".panel": panels.titles})
    return geom_abline(aes(intercept=".zero", slope=".one"), frame, colour=GREY, linetype="dashed")


def _ticks(count: int) -> dict[str, Any]:
    breaks = np.linspace(0, 1, count).tolist()
    return {"breaks": breaks, "labels": [f"{one:g}" for one in breaks]}


def _frame(table: Table, canvas: Canvas, panels: Panels) -> AnyFrame:
    groups = group_rows(table, list(canvas.names))
    places = {key: at for at, key in enumerate(canvas.keys)}
    codes = np.array([places[key] for key in groups.keys], np.intp)[groups.codes]
    numbers = {str(name): table.numbers(name) for name in table.names if name not in canvas.names}
    return canvas.frame(codes, numbers, {".panel": panels.titles})


def _histogram(rows: Forecasts) -> dict[str, Floats]:
    inner = np.arange(1, _BARS) / _BARS
    bars = np.searchsorted(inner + slack(inner, rows.given), rows.probabilities)
    totals = np.bincount(bars, rows.weights)
    kept = np.flatnonzero(totals)
    heights = np.maximum(_TALLEST * totals[kept] / totals.max(), _SHORTEST)
    return {
        ".left": (kept + 0.05) / _BARS,
        ".right": (kept + 0.95) / _BARS,
        ".top": _FLOOR + heights,
    }


_MOST_POINTS = 10_000
_SQUARES = 60


def regression_plot(
    held_out: GroupedPredictions, smooth: bool, conf_level: float, curve: Sequence[Any], note: str
) -> ggplot:
    """A plot whose data is the mean outcome with its band, which the layers of `curve` draw."""
    smoother, parts = Smoother(smooth, conf_level), list(held_out.parts.values())
    canvas = Canvas(held_out.groups.names, [held_out.groups.keys[at] for at in held_out.parts])
    panels = canvas.panels()
    arrays = [values for part in parts for values in (part.truth, part.estimates["numeric"])]
    low, high = min(one.min() for one in arrays), max(one.max() for one in arrays)
    limits = (low, high) if low < high else (low - 1, high + 1)

    def frame(blocks: list[dict[str, Floats]]) -> AnyFrame:
        columns = {name: np.concatenate([one[name] for one in blocks]) for name in blocks[0]}
        groups = group_numbers([one[".pred"] for one in blocks])
        return canvas.frame(groups, columns, {".panel": panels.titles})

    if sum(map(len, parts)) <= _MOST_POINTS:
        points = [{".pred": one.estimates["numeric"], ".observed": one.truth} for one in parts]
        alpha = float(np.clip(8 / np.sqrt(max(map(len, parts))), 0.1, 0.7))
        rows = [geom_point(data=frame(points), colour=INK, alpha=alpha, size=1.2, stroke=0)]
    else:
        square = aes(xmin=".pred", xmax=".right", ymin=".observed", ymax=".top", fill=".rows")
        rows = [
            geom_rect(square, frame([_squares(one, limits) for one in parts]), inherit_aes=False),
            scale_fill_gradient(low="#EDEDED", high="#666666", trans="log10", guide=None),
        ]
        note += " Darker squares hold more rows, on a log scale."
    name = as_text(held_out.truth)
    layers = [
        *rows,
        diagonal(canvas, panels),
        *curve,
        *panels.facets(),
        coord_fixed(xlim=limits, ylim=limits),
        labs(x=f"Predicted {name}", y=f"Observed {name}"),
        *finish(panels.size(4.2, 4.0), ["The curve is the mean outcome.", note]),
    ]
    means = frame([_mean_outcome(smoother, one) for one in parts])
    return ggplot(means, aes(".pred", ".observed", group=".group")) + layers


def _mean_outcome(smoother: Smoother, rows: Predictions) -> dict[str, Floats]:
    x = rows.estimates["numeric"]
    grid = grid_across(x)
    mean, lower, upper = smoother.band(x, rows.truth, rows.row_weights, GAUSSIAN, grid)
    return {".pred": grid, ".observed": mean, "lower": lower, "upper": upper}


def _squares(rows: Predictions, limits: tuple[float, float]) -> dict[str, Floats]:
    side = (limits[1] - limits[0]) / _SQUARES
    across, up = (
        np.minimum((values - limits[0]) / side, _SQUARES - 1).astype(np.intp)
        for values in (rows.estimates["numeric"], rows.truth)
    )
    totals = np.bincount(across * _SQUARES + up, rows.row_weights)
    kept = np.flatnonzero(totals)
    left, bottom = limits[0] + side * np.array(np.divmod(kept, _SQUARES))
    corners = {".pred": left, ".right": left + side, ".observed": bottom, ".top": bottom + side}
    return {**corners, ".rows": totals[kept]}
