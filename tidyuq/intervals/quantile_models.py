"""Quantile learners, fitted on the input that a workflow's own model gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.parallel import progress
from tidyuq._frames import Table, complete_rows
from tidyuq.intervals.row_weights import RowWeights
from tidyuq.models.protocol import with_a_column
from tidyuq.models.sklearn.fitted import FittedSklearn, predicts_quantiles
from tidyuq.models.sklearn.inspection import nested, unwrap
from tidyuq.models.sklearn.missing import accepts_missing, has_imputer
from tidyuq.models.sklearn.weights import call_weighted, takes_weights
from tidyuq.predictions import Predictions, Weights
from tidyuq.workflows.fit import FittedWorkflow


@dataclass(frozen=True, eq=False)
class QuantileModels:
    """A fit, and models of the two quantiles that enclose each level."""

    fit: FittedWorkflow
    levels: tuple[float, ...]
    models: tuple[Any, ...]
    """One for each quantile, or a single one that is told the quantiles when it predicts."""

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
        from sklearn.base import clone
        from sklearn.ensemble import HistGradientBoostingRegressor

        if model is None:
            # Tail quantiles rest on few rows, so the trees are kept small.
            model = HistGradientBoostingRegressor(max_depth=4)
        if isinstance(model, type) or not hasattr(model, "get_params"):
            raise _not_a_quantile_learner(show(model))
        if predicts_quantiles(unwrap(model)[1]):
            models = [clone(model)]
        else:
            models = [_aimed_at(clone(model), one) for one in _quantiles(levels)]
        y, encoded = fit.outcome.read(train), fit.encode(train)
        if not accepts_missing(model) and not _imputes(fit):
            fit = replace(fit, accepts_missing=False)
        missing = {name: mask for name, (mask, _) in encoded.unseen.items()}
        missing |= {fit.outcome.column: np.isnan(y)}
        missing |= {} if fit.accepts_missing else encoded.missing
        weights = RowWeights.of(train, weighting, "conformal ranks")
        usable = complete_rows(missing | weights.missing, len(train))
        rows, weighted = np.flatnonzero(usable), None
        if (values := weights.values) is not None:
            rows = rows[values[rows] > 0]
            unit = 1 if weights.sampling is None else values[rows].mean()
            # The guarantee does not rest on these models, so one that takes no weights will do.
            weighted = values[rows] / unit if takes_weights(model) else None
        with progress(len(models), "Fitting") as advance:
            for one in models:
                for part in nested(one):
                    if getattr(part, "random_state", 0) is None:
                        part.random_state = seed
                call_weighted(one, "fit", _inputs(fit, encoded.rows(rows)), y[rows], weighted)
                advance(1)
        return cls(fit, tuple(levels), tuple(models))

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
        x = _inputs(self.fit, x)
        if len(self.models) == 1:
            return self.models[0].predict(x, quantiles=_quantiles(self.levels)).T
        return [
            model.predict(x.copy() if isinstance(x, np.ndarray) else x) for model in self.models
        ]


def _inputs(fit: FittedWorkflow, x: Any) -> Any:
    return with_a_column(fit.fitted.preprocess(x))


def _imputes(fit: FittedWorkflow) -> bool:
    steps = unwrap(fit.fitted.native)[0] if isinstance(fit.fitted, FittedSklearn) else []
    return has_imputer(steps)


def _quantiles(levels: Sequence[float]) -> list[float]:
    return [round((1 + sign * level) / 2, 12) for level in levels for sign in (-1, 1)]


def _aimed_at(model: Any, quantile: float) -> Any:
    final = unwrap(model)[1]
    known = final.get_params(deep=False)
    # `alpha` is a penalty in most models, and the quantile only in boosted ones.
    name = "alpha" if "n_estimators" in known else "quantile"
    if name not in known:
        raise _not_a_quantile_learner(type(final).__name__)
    # These parameters choose what is estimated, in boosted and in dummy models.
    aims = {one: "quantile" for one in ("loss", "objective", "strategy") if one in known}
    final.set_params(**aims, **{name: quantile})
    return model


def _not_a_quantile_learner(given: str) -> TidyuqError:
    return TidyuqError(
        "`model` must learn quantiles, as `QuantileRegressor()`, `GradientBoostingRegressor()`, "
        f"`HistGradientBoostingRegressor()` and quantile forests do, but it is {given}."
    )
