"""The rows that split conformal methods calibrate on, which the model must not have seen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import Name, Table
from tidyuq.intervals.base import PredictionSource, require_numeric
from tidyuq.intervals.scores import SplitScore, Spread, checked_spread
from tidyuq.intervals.spread_model import SpreadLearner
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.columns import NUMBER, NumberColumn
from tidyuq.predictions.finding import one_column
from tidyuq.resampling.inner import InnerUnits
from tidyuq.workflows.calibration_rows import calibration_weights, refuse_training_rows
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit
from tidyuq.workflows.result_columns import check_truth


@dataclass(frozen=True, eq=False)
class WithOwnSpread:
    """A fit's predictions, with the standard deviation that its model gives."""

    fit: FittedWorkflow

    def predictions(self, table: Table) -> Predictions:
        fit, encoded = self.fit, self.fit.encode(table)
        distributions = fit.fitted.distributions(of_mean=False)
        found = Predictions.of_new_rows(fit.outcome, fit.estimates(encoded, ["numeric"]), table)
        assert distributions is not None
        (sd,) = fit.where_predictable(encoded, 1, lambda x: distributions(x).spread)
        # A model that interpolates has an sd of 0 at a point that it has seen.
        return found.with_estimates({"spread": np.maximum(sd, 1e-150)})


@dataclass(frozen=True, eq=False)
class CalibrationRows:
    """What the arguments of a split conformal function come to."""

    held_out: Predictions
    source: PredictionSource
    """It predicts new rows as it did these."""
    fit: FittedWorkflow | None
    spread: Spread | SpreadLearner

    @classmethod
    def of(
        cls,
        table: Table,
        fit: Fit | None,
        truth: Name | None,
        estimate: Name | None,
        score: SplitScore,
        spread: Fit | Name | None,
        weights: Weights | Name | None,
        seed: int | None,
    ) -> Self:
        spreads: Spread | SpreadLearner = checked_spread(spread, score.name, table)
        workflow = fit_to_calibrate(table, fit, truth)
        source: PredictionSource
        if workflow is None:
            source = NumberColumn(one_column(table, estimate, NUMBER), truth)
        elif estimate is not None:
            raise TidyuqError(f"Give either `fit` or `estimate={show(estimate)}`, not both.")
        elif not score.scaled or spread is not None:
            source = workflow
        elif not workflow.steps and workflow.fitted.distributions(of_mean=False) is not None:
            source = WithOwnSpread(workflow)
        else:
            source, units = workflow, InnerUnits.of(table, np.arange(len(table)))
            spreads = SpreadLearner(workflow.encoder.columns, units, resolve_seed(seed))
        weighting = calibration_weights(table, weights, workflow)
        held_out = with_outcomes(source.predictions(table)).weighted_by(weighting)
        return cls(held_out, source, workflow, spreads)


def fit_to_calibrate(table: Table, fit: Fit | None, truth: Name | None) -> FittedWorkflow | None:
    """The fitted workflow, checked against `table`; None if there is `truth` and no `fit`."""
    if fit is None:
        if truth is None:
            raise TidyuqError("Give either `fit`, or `truth` to name the column of outcomes.")
        table.require(truth, "truth")
        return None
    if isinstance(fit, str):
        raise TidyuqError(f'`fit` must be a fitted workflow. For a column, write `truth="{fit}"`.')
    workflow = check_fit(fit)
    require_numeric(workflow.outcome)
    check_truth(truth, workflow.outcome.column)
    refuse_training_rows(table, workflow, workflow.training_rows)
    return workflow


def with_outcomes(predictions: Predictions) -> Predictions:
    """Predictions of a table's rows, beside the outcomes that the table has."""
    return replace(predictions, truth=predictions.outcome.read(predictions.own_table))
