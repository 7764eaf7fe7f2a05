"""Observed event rates against predicted probabilities, as tables."""

from functools import partial
from typing import Literal

import numpy as np

from tidyuq._checks import check_choice, check_count, check_proportion
from tidyuq._frames import Frame, Name, Names
from tidyuq._objects import Floats
from tidyuq.calibration.forecasts import Forecasts, GroupedPredictions, SameRanges, Summary
from tidyuq.resampling.resamples import Resamples


def cal_table_breaks(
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
) -> Frame:
    """The observed event rate in bins of the predicted probability.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, or the result of `fit_resamples` or of a validation.
    truth, estimate, by, weights
        As in `brier_class`. A result knows `truth` itself.
    num_breaks : int
        The number of bins. Each includes its upper edge.
    binning : {"width", "count"}
        What the bins have alike. Equal probabilities share a bin, so ties can make fewer bins.
    conf_level : float
        The level of the Wilson intervals around the rates.
    event : optional
        The class to show. By default the event of two classes; of more, each in turn.

    Returns
    -------
    DataFrame
        For each bin that has rows: ``.event``, ``predicted_midpoint``, ``predicted_mean``,
        ``event_rate``, ``events``, ``total``, the rate's ``lower`` and ``upper`` bound, and the
        edges ``bin_lower`` and ``bin_upper``.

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
    summary = partial(
        _binned,
        check_count(num_breaks, "num_breaks"),
        check_choice(binning, "binning", ("width", "count")),
        check_proportion(conf_level, "conf_level"),
    )
    return SameRanges(summary) if binning == "width" else summary


def _binned(count: int, binning: str, conf_level: float, rows: Forecasts) -> dict[str, Floats]:
    inner = np.arange(1, count) / count
    if binning == "count":
        order = np.argsort(rows.probabilities)
        running = np.cumsum(rows.row_weights[order])
        # The margin keeps a share that is reached exactly, such as 3 rows in 10, in its own bin.
        reached = np.searchsorted(running, inner * running[-1] * (1 - 1e-12))
        inner = np.unique(rows.probabilities[order[reached]])
    return rows.between(inner, conf_level, is_rounded=binning == "width")
