"""Calibration curves from moving windows."""

import numpy as np

from tidyuq._checks import check_proportion
from tidyuq._frames import Frame, Name, Names
from tidyuq.calibration.forecasts import GroupedPredictions, SameRanges, Summary
from tidyuq.resampling.resamples import Resamples


def cal_table_windowed(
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
) -> Frame:
    """The observed event rate in overlapping windows of the predicted probability.

    Parameters
    ----------
    data, truth, estimate, conf_level, by, weights, event
        As in `cal_table_breaks`.
    window_size : float
        The width of a window. It includes both edges, and is cut short at 0 and 1.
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


def in_windows(window_size: float, step_size: float | None, conf_level: float) -> Summary:
    """The summary that `cal_table_windowed` makes."""
    half = check_proportion(window_size, "window_size") / 2
    step = half if step_size is None else check_proportion(step_size, "step_size")
    # The last centre is 1 whatever the step, so that the highest probabilities are in a window.
    centres = np.unique(np.r_[np.arange(0, 1, step).round(12), 1])
    low, high = np.clip([centres - half, centres + half], 0, 1).round(12)
    conf_level = check_proportion(conf_level, "conf_level")
    return SameRanges(lambda rows: rows.within(low, high, conf_level))
