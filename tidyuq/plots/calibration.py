"""Calibration plots."""

from typing import Any, Literal

from plotnine import (
    aes,
    geom_line,
    geom_linerange,
    geom_point,
    geom_pointrange,
    geom_ribbon,
    ggplot,
)

from tidyuq._frames import Frame, Name, Names
from tidyuq.decisions.calibration_tables import along_a_curve, in_bins, in_windows
from tidyuq.decisions.forecasts import GroupedPredictions
from tidyuq.plots.canvas import BLUE, joined_rows, lone_rows, percent
from tidyuq.plots.reliability import regression_plot, reliability_plot
from tidyuq.resampling.table.resamples import Resamples


def cal_plot_breaks(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    num_breaks: int = 10,
    binning: Literal["width", "count"] = "width",
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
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
    note = f"Error bars are {percent(conf_level)} intervals."
    return reliability_plot(held_out, summary, aes("predicted_mean", "event_rate"), curve, note)


def cal_plot_windowed(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    window_size: float = 0.1,
    step_size: float | None = None,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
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
    return reliability_plot(held_out, summary, mapping, curve, _band_note(conf_level))


def cal_plot_logistic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    smooth: bool = True,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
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
    return reliability_plot(
        held_out, summary, aes("estimate", "prob"), curve, _band_note(conf_level)
    )


def cal_plot_regression(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    smooth: bool = True,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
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
    return regression_plot(held_out, smooth, conf_level, [_band(), _line()], _band_note(conf_level))


def _line() -> Any:
    return geom_line(data=joined_rows, colour=BLUE, size=0.7)


def _band() -> Any:
    return geom_ribbon(aes(ymin="lower", ymax="upper"), joined_rows, fill=BLUE, alpha=0.2)


def _band_note(conf_level: float) -> str:
    return f"The band is a pointwise {percent(conf_level)} interval."
