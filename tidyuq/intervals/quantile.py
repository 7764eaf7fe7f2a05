"""Conformalised quantile regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tidyuq._core.checks import Levels, Side, check_levels, check_side, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats
from tidyuq._core.seeds import model_seed, resolve_seed
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.formula.model_frame import fingerprints, without_outcome
from tidyuq.formula.training_rows import TrainingRows
from tidyuq.intervals.base import (
    DEFAULT_LEVEL,
    Conformalised,
    ConformalStep,
    Intervals,
    PredictionSource,
    intervals_within_range,
)
from tidyuq.intervals.bounds import central_level, side_phrase, with_interval
from tidyuq.intervals.calibration_rows import fit_to_calibrate, with_outcomes
from tidyuq.intervals.quantile_models import QuantileModels
from tidyuq.intervals.score_quantiles import Grouping, ScoreFolds, ScoreQuantiles, SmallGroups
from tidyuq.intervals.scores import excess
from tidyuq.predictions import Outcome, Predictions, Weights
from tidyuq.predictions.columns import BOUNDS, QuantileColumns
from tidyuq.workflows.calibration_rows import calibration_weights, refuse_training_rows
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.step import Step


@dataclass(frozen=True, eq=False)
class QuantileConformal(Step):
    """Learns how far predicted quantiles must move to give each level."""

    levels: tuple[float, ...]
    grouping: Grouping = field(default_factory=Grouping)
    side: Side = "both"

    def fit(
        self, held_out: Predictions, folds: ScoreFolds | None = None
    ) -> FittedQuantileConformal:
        y, quantiles = held_out.truth, by_level(held_out)
        names = held_out.columns.names if held_out.columns else BOUNDS
        missing = {held_out.outcome.column: np.isnan(y)}
        missing |= dict(zip(names, np.asarray(np.isnan(quantiles).any(axis=0)), strict=True))
        rows = self.grouping.rows_of(held_out, missing, folds)
        pairs = (uncrossed(pair, self.side) for pair in quantiles)
        shifts = tuple(rows.quantiles(excess(low - y, y - high, self.side)) for low, high in pairs)
        return FittedQuantileConformal(held_out.outcome, self.levels, shifts, self.side)


@dataclass(frozen=True, eq=False)
class FittedQuantileConformal(ConformalStep):
    """For each level, the scores that say how far to move its two quantiles."""

    outcome: Outcome
    levels: tuple[float, ...]
    shifts: tuple[ScoreQuantiles, ...]
    side: Side = "both"

    @property
    def summary(self) -> str:
        return (
            f"conformalised quantiles for {self.outcome.column} at level {listing(self.levels)}, "
            f"from {self.shifts[0].summary}{side_phrase(self.side)}"
        )

    @property
    def default_level(self) -> Levels:
        return self.levels

    def bare_step(self) -> None:
        return None  # it needs the predicted quantiles

    def at_levels(self, predictions: Predictions, levels: Sequence[float]) -> list[Predictions]:
        predictions = predictions.expressed_as(self.outcome)
        quantiles, bounds = by_level(predictions), {}
        for place in self.places_up_to(levels):
            low, high = uncrossed(quantiles[place], self.side)
            shift = self.shifts[place].at(predictions.own_table, self.levels[place])[0]
            bounds[place] = np.array([low - shift, high + shift])
        return self.nested(predictions, bounds, levels)

    def places_up_to(self, levels: Sequence[float]) -> list[int]:
        """The places of these levels and of all lower ones, from the lowest."""
        highest = max(self.levels[self._place_of(level)] for level in levels)
        return [at for at in np.argsort(self.levels).tolist() if self.levels[at] <= highest]

    def nested(
        self, predictions: Predictions, bounds: Mapping[int, Floats], levels: Sequence[float]
    ) -> list[Predictions]:
        """Each level has models of its own, so its bounds are widened to hold those before."""
        centre, blocks = predictions.estimates["numeric"], {}
        lower, upper = np.array([np.inf]), np.array([-np.inf])
        for place, (low, high) in bounds.items():
            if self.side == "both" and (crossed := low > high).any():
                # A negative shift narrows the band, and stops where the two bounds meet.
                low[crossed] = high[crossed] = (low[crossed] + high[crossed]) / 2
            lower, upper = np.minimum(lower, low), np.maximum(upper, high)
            level, ties = self.levels[place], self.shifts[place].has_ties
            blocks[place] = with_interval(
                predictions, centre, lower, upper, level, may_tie=ties, side=self.side
            )
        return [blocks[self._place_of(level)] for level in levels]

    def _place_of(self, level: float) -> int:
        distances = np.abs(np.subtract(self.levels, level))
        if distances.min() > 1e-9:
            raise TidyuqError(
                f"These intervals were built for level {listing(self.levels)}, not {level:g}. "
                "Give that `level` to the function that made them."
            )
        return int(distances.argmin())


@explains_habits
def int_conformal_quantile(
    cal_data: Frame,
    fit: Fit | None = None,
    *,
    train_data: Frame | None = None,
    model: Any = None,
    truth: Name | None = None,
    lower: Name | None = None,
    upper: Name | None = None,
    level: Levels = DEFAULT_LEVEL,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    weights: Weights | Name | None = None,
    side: Side = "both",
    seed: int | None = None,
) -> Intervals:
    """Intervals whose width follows the data: two predicted quantiles, moved to give coverage.

    If calibration rows and new rows are exchangeable, an interval covers its outcome with
    probability at least `level`, on average over rows, however poor the quantiles are (Romano,
    Patterson and Candès 2019). Better quantiles bring each kind of row nearer to that level.
    Quantiles that cross are put in order, when calibrating and when predicting. ``.pred`` is the
    prediction of `fit`, and can lie outside the bounds.

    Parameters
    ----------
    cal_data : DataFrame
        Rows that were not used to fit or choose any of the models.
    fit : Fit, optional
        Gives ``.pred``, and the formula and pipeline steps that prepare the predictors.
    train_data : DataFrame, optional
        With `fit`: the rows to learn the quantiles from, usually those that it was fitted on.
    model : estimator, optional
        With `fit`: a quantile learner of scikit-learn or a regressor of XGBoost, LightGBM or
        CatBoost, whose loss and quantile are set for you; or a quantile forest, which is fitted
        once. By default, gradient-boosted trees.
    truth, lower, upper : str, optional
        Without `fit`: the columns of the outcome and of the quantiles (``.pred_lower`` and
        ``.pred_upper`` by default). New data with no ``.pred`` gets their midpoint.
    level : float or list of float
        The levels that the result can predict; each is widened where needed to hold those below it.
        Columns serve one.
    by, small_groups, weights
        As in `int_conformal_split`. The weights also go to `model`, if `train_data` has them.
    side : {"both", "lower", "upper"}
        As in `int_conformal_split`. One side needs only its own column.
    seed : int, optional
        Fills in any unset ``random_state`` of `model`.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": range(1, 20), "q05": 4, "q95": 16})
    >>> intervals = tq.int_conformal_quantile(rows, truth="y", lower="q05", upper="q95", level=0.8)
    >>> intervals.predict(pd.DataFrame({"q05": [30], "q95": [50]}))
       .pred  .pred_lower  .pred_upper  .level
    0   40.0         28.0         52.0     0.8
    """
    table, levels = Table.of(cal_data, "cal_data"), check_levels(level)
    step = QuantileConformal(tuple(levels), Grouping(by, small_groups), check_side(side))
    workflow = fit_to_calibrate(table, fit, truth)
    weighting = calibration_weights(table, weights, workflow)
    source: PredictionSource
    if workflow is None:
        if train_data is not None or model is not None:
            raise TidyuqError("`train_data` and `model` need `fit`, which prepares the predictors.")
        if len(levels) > 1:
            raise TidyuqError(f"Two columns serve one `level`, not {listing(levels)}. Choose one.")
        low, high = BOUNDS[0] if lower is None else lower, BOUNDS[1] if upper is None else upper
        source = QuantileColumns(
            high if side == "upper" else low, low if side == "lower" else high, truth
        )
    else:
        if lower is not None or upper is not None:
            raise TidyuqError("Give either `fit`, or the columns `lower` and `upper`, not both.")
        if train_data is None:
            raise TidyuqError("`train_data` is missing. Give the rows to learn the quantiles from.")
        train = Table.of(train_data, "train_data")
        hashes = fingerprints(train, workflow.outcome, workflow.encoder)
        of_predictors = without_outcome(hashes, train, workflow.outcome)
        trained = TrainingRows.of(hashes, workflow.outcome.observed(train), of_predictors)
        refuse_training_rows(table, workflow, trained)
        in_training = weighting if weighting and weighting.column in train else None
        seed = model_seed(resolve_seed(seed))
        central = [central_level(one, side) for one in levels]
        source = QuantileModels.of(workflow, train, model, central, in_training, seed)
    held_out = with_outcomes(source.predictions(table)).weighted_by(weighting)
    return intervals_within_range(Conformalised(source, step.fit(held_out)), workflow)


def by_level(predictions: Predictions) -> Floats:
    """The predicted quantiles, as levels × 2 × rows."""
    return np.moveaxis(predictions.estimates["quantiles"], 0, -1)


def uncrossed(pair: Floats, side: Side) -> tuple[Floats, Floats]:
    """Two quantiles in order, if both are used. If one is missing, both then are."""
    return (np.minimum(*pair), np.maximum(*pair)) if side == "both" else (pair[0], pair[1])
