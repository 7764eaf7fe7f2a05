"""Observed event rates against predicted probabilities: in bins, in windows or along a curve."""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Literal

import numpy as np

from tidyuq._core.checks import check_choice, check_count, check_proportion
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import AnyFrame, Frame, Name, Names
from tidyuq._linear.clipping import ClipLimits, limits_of, logit
from tidyuq._linear.families import BINOMIAL, GAUSSIAN, Family
from tidyuq._linear.regression import Regression
from tidyuq._linear.splines import fit_spline, robust_scatter
from tidyuq.decisions.axis import ProbabilityAxis
from tidyuq.decisions.forecasts import Forecasts, GroupedPredictions, Summary
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples

type Binning = Literal["auto", "width", "count"]

GRID_POINTS = 101
_ROWS_BEYOND = 5
_MOST_BINS = 1_000_000


def cal_table_breaks(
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
) -> AnyFrame:
    """The observed event rate in bins of the predicted probability.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, or the result of `fit_resamples` or of a validation.
    truth, estimate, by, weights
        As in `brier_class`. A result knows `truth` itself.
    num_breaks : int
        The number of bins. Each includes its upper edge.
    binning : {"auto", "width", "count"}
        What the bins have alike. Equal probabilities share a bin, so ties can make fewer bins.
        ``"auto"`` is ``"width"``, but on a logarithmic scale if the mean probability is below 5%.
    conf_level : float
        The level of the Wilson intervals around the rates.
    event : optional
        The class to show. By default the event of two classes; of more, each in turn.

    Returns
    -------
    DataFrame
        For each bin that has rows: ``.event``, ``predicted_midpoint``, ``predicted_mean``,
        ``event_rate``, ``events``, ``total``, the rate's ``lower`` and ``upper`` bound, and the
        edges ``bin_lower`` and ``bin_upper``. With sampling weights, ``total`` is the bin's
        effective sample size. Predictions that share a ``.row`` count as one row in all.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 1, 1], ".pred_1": [0.1, 0.3, 0.7, 0.9]})
    >>> tq.cal_table_breaks(rows, "y", num_breaks=2)[["predicted_mean", "event_rate", "total"]]
       predicted_mean  event_rate  total
    0             0.2         0.5    2.0
    1             0.8         1.0    2.0
    """
    summary = in_bins(num_breaks, binning, conf_level)
    return GroupedPredictions.read(data, truth, estimate, by, weights, event).table(summary)


def in_bins(num_breaks: int, binning: str, conf_level: float) -> Summary:
    """The summary that `cal_table_breaks` makes."""
    count = check_count(num_breaks, "num_breaks", most=_MOST_BINS)
    check_choice(binning, "binning", ("auto", "width", "count"))
    conf_level = check_proportion(conf_level, "conf_level")

    def summarise(rows: Forecasts) -> dict[str, Floats]:
        inner: Floats = np.arange(1, count) / count
        if binning == "auto":
            inner = rows.axis.probabilities(inner)
        elif binning == "count":
            order = np.argsort(rows.probabilities)
            running = np.cumsum(rows.weights[order])
            # The tolerance keeps a share that is reached exactly, such as 3 in 10, in its own bin.
            reached = np.searchsorted(running, inner * running[-1] * (1 - 1e-12))
            inner = np.unique(rows.probabilities[order[reached]])
        return rows.between(inner, conf_level, is_rounded=binning != "count")

    return summarise


def cal_table_windowed(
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
) -> AnyFrame:
    """The observed event rate in overlapping windows of the predicted probability.

    Parameters
    ----------
    data, truth, estimate, conf_level, by, weights, event
        As in `cal_table_breaks`.
    window_size : float, optional
        The width of a window. It includes both edges, and is cut short at 0 and 1. By default 0.1
        or, if the mean probability is below 5%, a tenth of a logarithmic scale.
    step_size : float, optional
        The distance between centres, which start at 0; half a window by default.

    Returns
    -------
    DataFrame
        The columns of `cal_table_breaks`, for each window that has rows.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 1], ".pred_1": [0.1, 0.3, 0.6]})
    >>> tq.cal_table_windowed(rows, "y", window_size=0.5)[["bin_lower", "bin_upper", "event_rate"]]
       bin_lower  bin_upper  event_rate
    0       0.00       0.25         0.0
    1       0.00       0.50         0.5
    2       0.25       0.75         1.0
    3       0.50       1.00         1.0
    """
    summary = in_windows(window_size, step_size, conf_level)
    return GroupedPredictions.read(data, truth, estimate, by, weights, event).table(summary)


def in_windows(window_size: float | None, step_size: float | None, conf_level: float) -> Summary:
    """The summary that `cal_table_windowed` makes."""
    half = check_proportion(0.1 if window_size is None else window_size, "window_size") / 2
    step = half if step_size is None else check_proportion(step_size, "step_size")
    if step * _MOST_BINS < 1:
        raise TidyuqError(
            f"A step of {step:g} makes more than {_MOST_BINS:,} windows. Give a larger `step_size`."
        )
    # The last centre is 1 whatever the step, so that the highest probabilities are in a window.
    centres = np.unique(np.r_[np.arange(0, 1, step).round(12), 1])
    low, high = np.clip([centres - half, centres + half], 0, 1).round(12)
    conf_level = check_proportion(conf_level, "conf_level")

    def summarise(rows: Forecasts) -> dict[str, Floats]:
        axis = rows.axis if window_size is None and step_size is None else ProbabilityAxis()
        return rows.within(axis.probabilities(low), axis.probabilities(high), conf_level)

    return summarise


def cal_table_logistic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    smooth: bool = True,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> AnyFrame:
    """The event rate along the predicted probability, from a logistic regression on its logit.

    Parameters
    ----------
    data, truth, estimate, by, weights, event
        As in `cal_table_breaks`.
    smooth : bool
        Whether to fit a penalised spline, whose smoothness the data choose, or a line.
    conf_level : float
        The level of the pointwise band around the curve. A spline's band allows for doubt about
        its smoothness, and has this level on average along the curve.

    Returns
    -------
    DataFrame
        ``.event``, ``estimate``, the fitted rate ``prob``, and its ``lower`` and ``upper`` bound.
        The 101 points span the probabilities that occur, but for up to five rows at each end. On
        n rows, probabilities are kept 1 / (2n) from 0 and 1, or 0.005 if that is less.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 0, 1, 0, 1, 1, 1], ".pred_1": [0.1] * 4 + [0.9] * 4})
    >>> tq.cal_table_logistic(rows, "y").iloc[::50].round(2)
        .event  estimate  prob  lower  upper
    0        1       0.1  0.25   0.05   0.69
    50       1       0.5  0.50   0.21   0.79
    100      1       0.9  0.75   0.31   0.95
    """
    summary = along_a_curve(smooth, conf_level)
    return GroupedPredictions.read(data, truth, estimate, by, weights, event).table(summary)


def along_a_curve(smooth: bool, conf_level: float) -> Summary:
    """The summary that `cal_table_logistic` makes."""
    return partial(_curve, Smoother(smooth, conf_level))


@dataclass(frozen=True)
class Smoother:
    """A penalised spline or a line, with a pointwise band."""

    smooth: bool
    conf_level: float

    def __post_init__(self) -> None:
        check_choice(self.smooth, "smooth", (True, False))
        check_proportion(self.conf_level, "conf_level")

    def band(self, x: Floats, y: Floats, weights: Floats, family: Family, at: Floats) -> Floats:
        """The mean of `y` at some values of `x`, and its lower and upper bound."""
        return family.mean(self.linked_band(x, y, weights, family, at))

    def linked_band(
        self, x: Floats, y: Floats, weights: Floats, family: Family, at: Floats
    ) -> Floats:
        """`band`, on the scale of the linear predictor."""
        if self.smooth:
            spline = fit_spline(x, y, family, weights)
            centre, errors = spline.curve(at), spline.std_errors(at)
        else:
            line = Regression(x[:, None], y, family).solve(weights)
            centre = np.polyval(line.coefficients[::-1], at)
            design = line.coordinates.project(at[:, None])
            covariance = line.covariance
            if family is GAUSSIAN:
                squares = weights * (y - np.polyval(line.coefficients[::-1], x)) ** 2
                noise = robust_scatter(line.coordinates.project(x[:, None]), covariance, squares)
                covariance = covariance @ noise @ covariance
            variances = np.vecdot(design @ covariance, design)
            errors = np.sqrt(np.maximum(variances, 0))
        z = NormalDist().inv_cdf((1 + self.conf_level) / 2)
        return np.asarray(centre + np.outer([0, -z, z], errors))


def curve_grid(rows: Forecasts) -> tuple[ClipLimits, Floats]:
    """Where a curve clips the probabilities, and the points at which it is given.

    A separated fit gives a few logits of about 36, which would bend the curve. n rows cannot tell
    those from the logit of 1 / (2n), so they are clipped there. The points stop short of the last
    few rows, among which the band would stretch from 0 to 1.
    """
    total = float(rows.size.counts().sum())
    least = min(0.5 / total, 0.005)
    low, high = (max(one, least) for one in limits_of(rows.probabilities))
    # The offset keeps rounding from choosing between two rows.
    beyond = min(_ROWS_BEYOND / total, 0.025) * (1 + 1e-9)
    ends = np.quantile(
        rows.probabilities, [beyond, 1 - beyond], weights=rows.weights, method="inverted_cdf"
    ).clip(least, 1 - least)
    return (low, high), rows.axis.across(ends[0], ends[1], GRID_POINTS)


def _curve(smoother: Smoother, rows: Forecasts) -> dict[str, Floats]:
    limits, grid = curve_grid(rows)
    x, at = logit(rows.probabilities, limits), logit(grid, limits)
    (counts,) = rows.size.counts()
    prob, lower, upper = smoother.band(x, rows.occurred.astype(float), counts, BINOMIAL, at)
    return {"estimate": grid, "prob": prob, "lower": lower, "upper": upper}
