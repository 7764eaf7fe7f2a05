"""Split conformal intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tidyuq._core.checks import check_choice, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.intervals.base import (
    Conformalised,
    ConformalStep,
    Intervals,
    PredictionSource,
    intervals_within_range,
    require_numeric,
    with_interval,
)
from tidyuq.intervals.calibration_rows import fit_to_calibrate, with_outcomes
from tidyuq.intervals.score_quantiles import Grouping, ScoreQuantiles, SmallGroups
from tidyuq.predictions import Outcome, Predictions, Weights
from tidyuq.predictions.columns import NUMBER, NumberColumn
from tidyuq.predictions.finding import one_column
from tidyuq.workflows.calibration_rows import calibration_weights, refuse_training_rows
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit
from tidyuq.workflows.step import Step

# A second model can predict 0 or less, which is raised to this share of its usual prediction.
_LEAST_SHARE = 0.05
type Spread = FittedWorkflow | Name | None
"""Where each row's expected error comes from: a second model, a column, or else the predictions."""


@dataclass(frozen=True)
class SplitScore:
    """A score is a row's error, with or without its sign and its scale."""

    name: str
    signed: bool = False
    """Whether each side has its own quantile, and half of the misses."""
    scaled: bool = False
    """Whether errors are measured in units of the row's spread."""


ABSOLUTE = SplitScore("absolute")
SPLIT_SCORES = {
    one.name: one
    for one in (ABSOLUTE, SplitScore("signed", signed=True), SplitScore("normalized", scaled=True))
}


@dataclass(frozen=True, eq=False)
class SplitConformal(Step):
    """Learns how large the errors are."""

    score: SplitScore = ABSOLUTE
    spread: Spread = None
    grouping: Grouping = field(default_factory=Grouping)

    def fit(self, held_out: Predictions) -> FittedSplitConformal:
        require_numeric(held_out.outcome)
        centre, missing = held_out.estimates["numeric"], held_out.only("numeric").missing()
        errors, least = held_out.truth - centre, 0.0
        if self.score.scaled:
            spreads = _spreads(self.spread, held_out)
            is_model = isinstance(self.spread, FittedWorkflow)
            least = _least_spread(spreads, held_out.row_weights) if is_model else 0.0
            errors /= np.maximum(spreads, least)
            name = "the spread" if is_model or self.spread is None else self.spread
            missing[name] = np.isnan(spreads) & ~np.isnan(centre)
        signed = self.score.signed
        scores = errors if signed else np.abs(errors)
        (quantiles,) = self.grouping.quantiles(held_out, [scores], missing, signed=signed)
        return FittedSplitConformal(held_out.outcome, self.score, self.spread, quantiles, least)


@dataclass(frozen=True, eq=False)
class FittedSplitConformal(ConformalStep):
    """Puts bounds around predictions, on the scale of `outcome`."""

    outcome: Outcome
    score: SplitScore
    spread: Spread
    quantiles: ScoreQuantiles
    least_spread: float = 0.0
    """The floor under a second model's spreads."""

    @property
    def summary(self) -> str:
        score = "" if self.score == ABSOLUTE else f" with {self.score.name} scores"
        return f"split conformal{score} for {self.outcome.column}, from {self.quantiles.summary}"

    def bare_step(self) -> ConformalStep | None:
        return None if self.score.scaled and self.spread is None else self

    def at_levels(self, predictions: Predictions, levels: Sequence[float]) -> list[Predictions]:
        predictions = predictions.expressed_as(self.outcome)
        centre, blocks, may_tie = predictions.estimates["numeric"], [], self.quantiles.has_ties
        scale: Floats | float = 1.0
        if self.score.scaled:
            scale = np.maximum(_spreads(self.spread, predictions), self.least_spread)
        for level in levels:
            below, above = self.quantiles.at(predictions.own_table, level) * scale
            lower, upper = centre - below, centre + above
            blocks.append(with_interval(predictions, centre, lower, upper, level, may_tie=may_tie))
        return blocks


@dataclass(frozen=True, eq=False)
class _WithOwnSpread:
    """A fit's predictions, with the standard deviation that its model gives."""

    fit: FittedWorkflow

    def predictions(self, table: Table) -> Predictions:
        fit, encoded = self.fit, self.fit.encode(table)
        distributions = fit.fitted.distributions(of_mean=False)
        found = Predictions.of_new_rows(fit.outcome, fit.estimates(encoded, ["numeric"]), table)
        if distributions is None:
            return found
        (sd,) = fit.where_predictable(encoded, 1, lambda x: distributions(x).spread)
        # A model that interpolates has an sd of 0 at a point that it has seen.
        return found.with_estimates({"spread": np.maximum(sd, 1e-150)})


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
    likelihood_ratio: Name | None = None,
    weights: Weights | Name | None = None,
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
        deviation that `fit` itself gives (see `int_analytic`).
    by : str or list of str, optional
        Columns whose groups are calibrated apart.
    small_groups : {"infinite", "pool"}
        What a group gets that is unseen or too small for the level: infinite bounds, or those of
        all rows together, which carry no guarantee for that group.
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
    method = SPLIT_SCORES[check_choice(score, "score", SPLIT_SCORES)]
    if spread is not None and not method.scaled:
        raise TidyuqError(f'`spread` needs `score="normalized"`, not {show(score)}.')
    workflow = fit_to_calibrate(table, fit, truth)
    source: PredictionSource
    if workflow is None:
        source = NumberColumn(one_column(table, estimate, NUMBER), truth)
    elif estimate is not None:
        raise TidyuqError(f"Give either `fit` or `estimate={show(estimate)}`, not both.")
    else:
        source = _WithOwnSpread(workflow) if method.scaled and spread is None else workflow
    spread_from: Spread = spread
    if isinstance(spread, Fit):
        spread_from = second = check_fit(spread)
        require_numeric(second.outcome)
        if second.outcome.column in table:
            refuse_training_rows(table, second, second.training_rows)
    step = SplitConformal(method, spread_from, Grouping(by, small_groups, likelihood_ratio))
    weighting = calibration_weights(table, weights, workflow)
    held_out = with_outcomes(source.predictions(table)).weighted_by(weighting)
    return intervals_within_range(Conformalised(source, step.fit(held_out)), workflow)


def _spreads(spread: Spread, predictions: Predictions) -> Floats:
    table = predictions.own_table
    if isinstance(spread, FittedWorkflow):
        return spread.outcome.to_own_units(spread.predictions(table).estimates["numeric"])
    if spread is None:
        if "spread" not in predictions.estimates:
            raise TidyuqError(
                '`score="normalized"` needs a spread for each row, and these predictions come '
                "with no standard deviation. Give `spread` a column, or a second fit that predicts "
                "the size of the errors."
            )
        return predictions.estimates["spread"]
    values = table.numbers(table.require(spread, "spread"))
    if (values <= 0).any():
        raise TidyuqError(
            f"Column {show(spread)} (`spread`) must be above 0, but holds {np.nanmin(values):g}. "
            "Use a standard deviation or an expected absolute error, with a floor if need be."
        )
    return values


def _least_spread(values: Floats, weights: Floats) -> float:
    """The floor under a second model's spreads, given those of the calibration rows."""
    if not (kept := (values > 0) & (weights > 0)).any():
        raise TidyuqError(
            "The model in `spread` predicts nothing above 0. Fit it to absolute errors."
        )
    order = np.argsort(values[kept])
    ascending, reached = values[kept][order], np.cumsum(weights[kept][order])
    middles = reached.searchsorted(reached[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return _LEAST_SHARE * float(ascending[middles].mean())
