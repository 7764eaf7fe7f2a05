"""Quantile learners, fitted on the input that a workflow's own model gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._frames import Table, complete_rows
from tidyuq.intervals.row_weights import RowWeights
from tidyuq.models.protocol import TrainingSet
from tidyuq.models.quantiles import FittedQuantiles, QuantileLearner
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.models.sklearn.missing import has_imputer
from tidyuq.predictions import Predictions, Weights
from tidyuq.workflows.fit import FittedWorkflow


@dataclass(frozen=True, eq=False)
class QuantileModels:
    """A fit, and models of the two quantiles that enclose each level."""

    fit: FittedWorkflow
    levels: tuple[float, ...]
    models: FittedQuantiles

    @classmethod
    def of(
        cls,
        fit: FittedWorkflow,
        train: Table,
        model: Any,
        levels: Sequence[float],
        weighting: Weights | None,
        seed: int,
    ) -> Self:
        learner = QuantileLearner.of(model, _quantiles(levels))
        y, encoded = fit.outcome.read(train), fit.encode(train)
        if not learner.accepts_missing and not _imputes(fit):
            fit = replace(fit, accepts_missing=False)
        missing = {name: mask for name, (mask, _) in encoded.unseen.items()}
        missing |= {fit.outcome.column: np.isnan(y)}
        missing |= {} if fit.accepts_missing else encoded.missing
        weights = RowWeights.of(train, weighting, "conformal ranks")
        usable = complete_rows(missing | weights.missing, len(train))
        rows, weighted = np.flatnonzero(usable & encoded.predictable(True)), None
        if (values := weights.values) is not None:
            rows = rows[values[rows] > 0]
            unit = 1 if weights.sampling is None else values[rows].mean()
            weighted = values[rows] / unit
        x = fit.fitted.preprocess(encoded.rows(rows))
        training = TrainingSet(
            x, y[rows], weighted, rows, fit.encoder.terms, True, fit.outcome, seed, table=train
        )
        return cls(fit, tuple(levels), learner.fit(training))

    def predictions(self, table: Table) -> Predictions:
        """The fit's predictions, and the quantiles (rows × levels × 2), on the model's scale."""
        fit, encoded, count = self.fit, self.fit.encode(table), len(self.levels)
        quantiles = fit.where_predictable(encoded, 2 * count, self._predict).reshape(
            count, 2, len(table)
        )
        estimates = fit.estimates(encoded, ["numeric"])
        estimates["quantiles"] = np.moveaxis(quantiles, -1, 0)
        return Predictions.of_new_rows(fit.outcome, estimates, table)

    def _predict(self, x: Any) -> Any:
        return self.models.predict(self.fit.fitted.preprocess(x))


def _imputes(fit: FittedWorkflow) -> bool:
    steps = unwrap(fit.fitted.native)[0] if isinstance(fit.fitted, FittedSklearn) else []
    return has_imputer(steps)


def _quantiles(levels: Sequence[float]) -> list[float]:
    return [round((1 + sign * level) / 2, 12) for level in levels for sign in (-1, 1)]
