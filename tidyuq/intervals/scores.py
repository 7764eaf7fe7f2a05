"""How errors become conformal scores: with or without their sign, and in units of a spread."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.checks import Side, check_choice, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats
from tidyuq._frames import Name, Table
from tidyuq.intervals.base import require_numeric
from tidyuq.intervals.score_quantiles import Grouping, ScoreFolds, ScoreQuantiles, refuse_outcome
from tidyuq.intervals.spread_model import LearntSpread, SpreadLearner
from tidyuq.predictions import Predictions
from tidyuq.workflows.calibration_rows import refuse_training_rows
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit

# A second model can predict 0 or less, which is raised to this share of its usual prediction.
_LEAST_SHARE = 0.05
type Spread = FittedWorkflow | LearntSpread | Name | None
"""Where each row's expected error comes from: a model, a column, or else the predictions."""


@dataclass(frozen=True)
class SplitScore:
    """A score is a row's error, with or without its sign and its scale."""

    name: str
    signed: bool = False
    """Whether each side has its own quantile, and half of the misses."""
    scaled: bool = False
    """Whether errors are measured in units of the row's spread."""

    @property
    def phrase(self) -> str:
        """What a summary says of it."""
        return "" if self == ABSOLUTE else f" with {self.name} scores"


ABSOLUTE = SplitScore("absolute")
SPLIT_SCORES = {
    one.name: one
    for one in (ABSOLUTE, SplitScore("signed", signed=True), SplitScore("normalized", scaled=True))
}


def checked_spread(spread: Fit | Name | None, score: str, table: Table) -> Spread:
    """The user's `spread`, for errors on the rows of `table`."""
    if spread is not None and score != "normalized":
        raise TidyuqError(f'`spread` needs `score="normalized"`, not {show(score)}.')
    if not isinstance(spread, Fit):
        return spread
    second = check_fit(spread)
    require_numeric(second.outcome)
    if second.outcome.column in table:
        refuse_training_rows(table, second, second.training_rows)
    return second


def score_named(score: str) -> SplitScore:
    return SPLIT_SCORES[check_choice(score, "score", SPLIT_SCORES)]


def excess(below: Floats, above: Floats, side: Side) -> Floats:
    """A row's score, from how far its outcome lies beyond each end. An open end cannot miss."""
    return np.maximum(below, above) if side == "both" else below if side == "lower" else above


@dataclass(frozen=True, eq=False)
class ErrorScores:
    """The scores of held-out errors, and the spread that turns a score back into an error."""

    score: SplitScore
    spread: Spread
    quantiles: ScoreQuantiles
    least_spread: float = 0.0
    """The floor under a second model's spreads."""

    @classmethod
    def of(
        cls,
        held_out: Predictions,
        score: SplitScore,
        spread: Spread | SpreadLearner,
        grouping: Grouping,
        side: Side = "both",
        folds: ScoreFolds | None = None,
    ) -> Self:
        require_numeric(held_out.outcome)
        refuse_outcome(held_out.outcome, [spread], "spread")
        centre, least = held_out.estimates["numeric"], 0.0
        missing: dict[Name, Bools] = held_out.only("numeric").missing()
        spreads: Floats | float = 1.0
        if isinstance(spread, SpreadLearner):
            # Signed scores bring the skew themselves, and take one spread for both sides.
            spread, spreads = spread.fit(held_out, is_symmetric=score.signed)
        elif score.scaled:
            given, is_model = _spreads(spread, held_out), isinstance(spread, FittedWorkflow)
            least = _least_spread(given, held_out.row_weights) if is_model else 0.0
            spreads = np.maximum(given, least)
            name = "the spread" if is_model or spread is None else spread
            missing[name] = np.isnan(given) & ~np.isnan(centre)
        below, above = np.array([centre - held_out.truth, held_out.truth - centre]) / spreads
        signed = score.signed and side == "both"
        scores = above if signed else excess(below, above, side)
        quantiles = grouping.rows_of(held_out, missing, folds).quantiles(scores, signed=signed)
        return cls(score, spread, quantiles, least)

    def spreads(self, predictions: Predictions) -> Floats | None:
        """Those below and above new rows' predictions (2 × rows); None for unscaled scores."""
        if not self.score.scaled:
            return None
        if isinstance(self.spread, LearntSpread):
            return self.spread.at(predictions.own_table, predictions.estimates["numeric"])
        spreads = np.maximum(_spreads(self.spread, predictions), self.least_spread)
        return np.broadcast_to(spreads, (2, len(spreads)))


def _spreads(spread: Spread, predictions: Predictions) -> Floats:
    table = predictions.own_table
    if isinstance(spread, FittedWorkflow):
        return spread.outcome.to_own_units(spread.predictions(table).estimates["numeric"])
    if spread is None:
        if "spread" not in predictions.estimates:
            raise TidyuqError(
                '`score="normalized"` needs a spread for each row, and these predictions come '
                "with no standard deviation. Give `spread` a column, or a second fit that predicts "
                "the size of the errors; or give `fit`, so that one can be learnt."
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
