"""Split conformal intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from tidyuq._core.checks import Side, check_side
from tidyuq._core.habits import explains_habits
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.intervals.base import Conformalised, ConformalStep, Intervals, intervals_within_range
from tidyuq.intervals.bounds import side_phrase, with_interval
from tidyuq.intervals.calibration_rows import CalibrationRows
from tidyuq.intervals.conditional import Conditioning
from tidyuq.intervals.score_quantiles import Grouping, SmallGroups
from tidyuq.intervals.scores import ABSOLUTE, ErrorScores, SplitScore, Spread, score_named
from tidyuq.intervals.spread_model import SpreadLearner
from tidyuq.predictions import Outcome, Predictions, Weights
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.step import Step


@dataclass(frozen=True, eq=False)
class SplitConformal(Step):
    """Learns how large the errors are."""

    score: SplitScore = ABSOLUTE
    spread: Spread | SpreadLearner = None
    grouping: Grouping = field(default_factory=Grouping)
    side: Side = "both"

    def fit(self, held_out: Predictions) -> FittedSplitConformal:
        errors = ErrorScores.of(held_out, self.score, self.spread, self.grouping, self.side)
        return FittedSplitConformal(held_out.outcome, errors, self.side)


@dataclass(frozen=True, eq=False)
class FittedSplitConformal(ConformalStep):
    """Puts bounds around predictions, on the scale of `outcome`."""

    outcome: Outcome
    errors: ErrorScores
    side: Side = "both"

    @property
    def summary(self) -> str:
        return (
            f"split conformal{self.errors.score.phrase} for {self.outcome.column}, from "
            f"{self.errors.quantiles.summary}{side_phrase(self.side)}"
        )

    def bare_step(self) -> ConformalStep | None:
        return None if self.errors.score.scaled and self.errors.spread is None else self

    def at_levels(self, predictions: Predictions, levels: Sequence[float]) -> list[Predictions]:
        predictions, quantiles = predictions.expressed_as(self.outcome), self.errors.quantiles
        centre, spreads = predictions.estimates["numeric"], self.errors.spreads(predictions)
        bounded = partial(with_interval, may_tie=quantiles.has_ties, side=self.side)
        blocks = []
        for level in levels:
            half_widths = quantiles.at(predictions.own_table, level)
            below, above = half_widths if spreads is None else half_widths * spreads
            blocks.append(bounded(predictions, centre, centre - below, centre + above, level))
        return blocks


@explains_habits
def int_conformal_split(
    cal_data: Frame,
    fit: Fit | None = None,
    *,
    truth: Name | None = None,
    estimate: Name | None = None,
    score: Literal["absolute", "signed", "normalized"] = "absolute",
    spread: Fit | Name | None = None,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    conditional: str | None = None,
    likelihood_ratio: Name | None = None,
    weights: Weights | Name | None = None,
    side: Side = "both",
    seed: int | None = None,
) -> Intervals:
    """Prediction intervals from the errors on rows that the model has not seen.

    If calibration rows and new rows are exchangeable, an interval covers its outcome with
    probability at least `level` (Lei et al. 2018). That is an average over rows and over
    calibration sets, and no promise for any one kind of row; with `by`, it holds within each group.

    Parameters
    ----------
    cal_data : DataFrame
        Rows that were not used to fit or choose the model.
    fit : Fit, optional
        The model. Without it, predictions are read from a column, here and in new data.
    truth, estimate : str, optional
        Without `fit`: the outcome's column, and the predictions' (``.pred`` by default).
    score : {"absolute", "signed", "normalized"}
        Absolute errors give one width. Signed ones give each side its own quantile and half of the
        misses, for skewed or biased errors. Normalized ones give widths in proportion to `spread`.
    spread : str or Fit, optional
        For normalized scores, how large each row's error is expected to be, on the model's scale:
        a column of both frames, or a second model fitted to the absolute errors of rows outside
        `cal_data`, whose predictions are kept above 5% of their median. By default, the standard
        deviation that `fit` itself gives (see `int_analytic`). If it gives none, a spread is
        learnt from the errors in `cal_data` as in `int_conformal_cv`, and the coverage is then
        approximate.
    by : str or list of str, optional
        Columns whose groups are calibrated apart.
    small_groups : {"infinite", "pool"}
        What a group gets that is unseen or too small for the level: infinite bounds, or those of
        all rows together, which carry no guarantee for that group.
    conditional : str, optional
        In place of `by`, terms such as ``"~ age + region"``, at most 200. Coverage then holds in
        each of their levels, and under any reweighting of the rows that is linear in them (Gibbs,
        Cherian and Candès 2025). Unlike groups, they may overlap and be continuous. A row that is
        unlike the calibration rows gets infinite bounds.
    likelihood_ratio : str, optional
        For covariate shift, a column of both frames: the density of a row's predictors among new
        rows over their density among calibration rows, up to a constant. The guarantee then holds
        for the new rows if the ratio is right and the outcome depends on the predictors as before
        (Tibshirani, Barber, Candès and Ramdas 2019).
    weights : Weights or str, optional
        By default those of `fit`, if `cal_data` has their column. With `sampling_weights` the
        guarantee is for a random member of the population. A new row brings its own weight, in the
        same column and on the same scale; one without gets the population's mean weight, and the
        coverage is then approximate. `frequency_weights` count as so many rows, and
        `importance_weights` are ignored. Rows that share a ``.row`` count as one.
    side : {"both", "lower", "upper"}
        With ``"lower"``, the lower bound alone holds at the whole level, and the upper one is
        infinite; and likewise for ``"upper"``. Such a bound comes from signed errors.
    seed : int, optional
        For a learnt spread.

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
    table, method = Table.of(cal_data, "cal_data"), score_named(score)
    grouping, side = Grouping(by, small_groups, likelihood_ratio), check_side(side)
    if conditional is not None:
        grouping = Conditioning(by, small_groups, likelihood_ratio, conditional)
    rows = CalibrationRows.of(table, fit, truth, estimate, method, spread, weights, seed)
    step = SplitConformal(method, rows.spread, grouping, side).fit(rows.held_out)
    return intervals_within_range(Conformalised(rows.source, step), rows.fit)
