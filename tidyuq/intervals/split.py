"""Split conformal intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tidyuq._checks import check_choice, counted, show
from tidyuq._frames import Frame, Name, Names, Table, complete_rows, group_rows
from tidyuq._kernels.ranks import conformal_quantile, conformal_rows_needed
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError, warn
from tidyuq.fitting.collect import check_truth
from tidyuq.fitting.fit import Fit, check_fit
from tidyuq.fitting.intervals import Intervals, bound_columns
from tidyuq.fitting.outcome import Outcome
from tidyuq.intervals.guards import refuse_training_rows, require_numeric, warn_of_infinite_bounds
from tidyuq.metrics.predictions import one_column


@dataclass(frozen=True, eq=False, repr=False)
class SplitConformal(Intervals):
    """Sorted absolute residuals, on the model's scale, for each group."""

    source: Fit | Name
    outcome: Outcome
    by: tuple[Name, ...]
    scores: Mapping[tuple[str | None, ...], Floats]
    pool_small_groups: bool

    @property
    def summary(self) -> str:
        rows = counted(sum(len(one) for one in self.scores.values()), "calibration row")
        groups = f" in {counted(len(self.scores), 'group')}" if self.by else ""
        return f"split conformal for {self.outcome.name}, from {rows}{groups}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        centre = _point_predictions(self.source, table)
        widths = (self._half_widths(table, level) for level in levels)
        return [bound_columns(self.outcome, centre, centre - one, centre + one) for one in widths]

    def _half_widths(self, table: Table, level: float) -> Floats:
        groups = group_rows(table, self.by)
        empty = np.empty(0)
        widths = np.array(
            [conformal_quantile(self.scores.get(key, empty), level) for key in groups.keys]
        )
        small = np.flatnonzero(np.isinf(widths))
        if len(small) and (self.pool_small_groups or not self.by):
            pooled = np.sort(np.concatenate(list(self.scores.values())))
            widths[small] = conformal_quantile(pooled, level)
            if np.isinf(widths).any():
                warn_of_infinite_bounds(len(pooled), level)
        elif len(small):
            named = "; ".join(groups.describe(group) for group in small[:5])
            warn(
                f"The bounds are infinite in {counted(len(small), 'group')} ({named}): "
                f"`level={level:g}` needs {conformal_rows_needed(level)} calibration rows in each. "
                'To give such groups the bounds of all rows together, use `small_groups="pool"`.'
            )
        return widths[groups.codes]


def int_conformal_split(
    cal_data: Frame,
    fit: Fit | None = None,
    *,
    truth: Name | None = None,
    estimate: Name | None = None,
    by: Names | None = None,
    small_groups: Literal["infinite", "pool"] = "infinite",
) -> Intervals:
    """Prediction intervals from the errors on rows that the model has not seen.

    If calibration rows and new rows are exchangeable, an interval covers its outcome with
    probability at least `level`, on average over rows (Lei et al. 2018). With `by`, that holds
    within each group.

    Parameters
    ----------
    cal_data : DataFrame
        Rows that were not used to fit or choose the model.
    fit : Fit, optional
        The model. Without it, predictions are read from a column, here and in new data.
    truth, estimate : str, optional
        Without `fit`: the outcome's column, and the predictions' (``.pred`` by default).
    by : str or list of str, optional
        Columns whose groups are calibrated apart.
    small_groups : {"infinite", "pool"}
        What a group gets that is unseen or too small for the level: infinite bounds, or those of
        all rows together, which carry no guarantee for that group.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> errors = pd.DataFrame({"y": range(1, 20), ".pred": 0})
    >>> tq.int_conformal_split(errors, truth="y").predict(pd.DataFrame({".pred": [100]}), level=0.9)
       .pred  .pred_lower  .pred_upper  .level
    0  100.0         82.0        118.0     0.9
    """
    table = Table.of(cal_data, "cal_data")
    check_choice(small_groups, "small_groups", ("infinite", "pool"))
    source: Fit | Name
    if fit is None:
        if truth is None:
            raise TidyuqError("Give either `fit`, or `truth` to name the column of outcomes.")
        source, outcome = (
            one_column(table, estimate, ".pred"),
            Outcome(table.require(truth, "truth")),
        )
    else:
        source, outcome = check_fit(fit), fit.outcome
        require_numeric(outcome)
        check_truth(truth, outcome.name)
        if estimate is not None:
            raise TidyuqError(f"Give either `fit` or `estimate={show(estimate)}`, not both.")
        refuse_training_rows(table, fit)
    y, predicted = outcome.read(table), _point_predictions(source, table)
    missing = {outcome.name: np.isnan(y), estimate or ".pred": np.isnan(predicted)}
    usable = complete_rows(missing, len(table))
    groups = group_rows(table, by)
    errors = np.abs(y - predicted)
    scores = {
        key: np.sort(errors[rows[usable[rows]]])
        for key, rows in zip(groups.keys, groups.rows, strict=True)
    }
    return SplitConformal(source, outcome, groups.names, scores, small_groups == "pool")


def _point_predictions(source: Fit | Name, table: Table) -> Floats:
    if isinstance(source, Fit):
        return source.estimates(source.encode(table), ["numeric"])["numeric"]
    return table.numbers(source)
