"""Quantile learners, fitted on the input that a workflow's own model gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.objects import Floats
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
        y, encoded = fit.outcome.read(train), fit.encoder.encode_new(train)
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
        """The fit's predictions, and the quantiles (rows × levels × 2), on the fit's scale."""
        own = self.fit.predictions(table, ["numeric"]).only("numeric")
        return own.with_estimates({"quantiles": np.moveaxis(self.quantiles(table), -1, 0)})

    def quantiles(self, table: Table) -> Floats:
        """Levels × 2 × rows."""
        fit, count = self.fit, len(self.levels)
        found = fit.where_predictable(fit.encoder.encode_new(table), 2 * count, self._predict)
        return found.reshape(count, 2, len(table))

    def _predict(self, x: Any) -> Any:
        return self.models.predict(self.fit.fitted.preprocess(x))


def _imputes(fit: FittedWorkflow) -> bool:
    steps = unwrap(fit.fitted.native)[0] if isinstance(fit.fitted, FittedSklearn) else []
    return has_imputer(steps)


def _quantiles(levels: Sequence[float]) -> list[float]:
    return [round((1 + sign * level) / 2, 12) for level in levels for sign in (-1, 1)]
