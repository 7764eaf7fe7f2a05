"""How well intervals did on rows whose outcomes are known."""

import numpy as np

from tidyuq._checks import check_proportion
from tidyuq._frames import Frame, Name, Names, Table, complete_rows, group_rows
from tidyuq._kernels.scoring import ratio, wilson_interval
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError

_BOUNDS = (".pred_lower", ".pred_upper")


def int_metrics(
    data: Frame, truth: Name, *, by: Names | None = None, conf_level: float = 0.95
) -> Frame:
    """Coverage and width of prediction intervals.

    Parameters
    ----------
    data : DataFrame
        Rows with outcomes, ``.pred_lower``, ``.pred_upper`` and ``.level``, as `Intervals.augment`
        gives them.
    truth : str
        The column of outcomes.
    by : str or list of str, optional
        Columns to score apart, besides ``.level`` and any ``.type`` and ``.method``.
    conf_level : float
        The level of the Wilson interval around the coverage.

    Returns
    -------
    DataFrame
        ``n`` (rows scored), ``coverage`` with ``coverage_lower`` and ``coverage_upper``, the mean
        ``width`` and ``interval_score`` (width, plus 2 / (1 - level) times any miss),
        ``n_infinite`` and ``n_missing``. An infinite interval covers, and makes the means infinite.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1, 5], ".pred_lower": 0, ".pred_upper": 4, ".level": 0.5})
    >>> tq.int_metrics(rows, "y")[[".level", "n", "coverage", "width", "interval_score"]]
       .level  n  coverage  width  interval_score
    0     0.5  2       0.5    4.0             6.0
    """
    table = Table.of(data)
    conf_level = check_proportion(conf_level, "conf_level")
    y = table.numbers(table.require(truth, "truth"))
    absent = [name for name in (*_BOUNDS, ".level") if name not in table]
    if absent:
        raise TidyuqError(
            f'`data` has no column "{absent[0]}". Add intervals with `intervals.augment(data)`.'
        )
    lower, upper = table.matrix(_BOUNDS, allow_infinite=True).T
    level = table.numbers(".level")
    for extreme in (level.min(), level.max()):
        check_proportion(extreme, ".level")
    if (lower > upper).any():
        row = int((lower > upper).argmax())
        raise TidyuqError(
            f'".pred_lower" ({lower[row]:g}) is above ".pred_upper" ({upper[row]:g}) in row {row}. '
            "Are the two swapped?"
        )
    missing = dict(zip([truth, *_BOUNDS], np.isnan([y, lower, upper]), strict=True))
    usable = complete_rows(missing, len(table))
    groups = group_rows(table, by, with_result_keys=True)

    def total(values: Floats | int) -> Floats:
        return np.bincount(groups.codes, np.where(usable, values, 0), len(groups))

    width = upper - lower
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    n, covered = total(1), total(miss == 0)
    coverage_lower, coverage_upper = wilson_interval(covered, n, conf_level)
    return groups.frame(
        np.arange(len(groups)),
        {
            "n": n.astype(int),
            "coverage": ratio(covered, n),
            "coverage_lower": coverage_lower,
            "coverage_upper": coverage_upper,
            "width": ratio(total(width), n),
            "interval_score": ratio(total(width + 2 / (1 - level) * miss), n),
            "n_infinite": total(np.isinf(width)).astype(int),
            "n_missing": np.bincount(groups.codes[~usable], minlength=len(groups)),
        },
    )
