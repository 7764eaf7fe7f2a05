"""Models of several quantiles of a numeric outcome, from any learner that can be aimed at one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import as_dense
from tidyuq._core.objects import Floats
from tidyuq._core.parallel import progress
from tidyuq._frames import Table, is_frame
from tidyuq.formula.encoding import Encoder, rows_of
from tidyuq.models.adapt import adapt
from tidyuq.models.protocol import TrainingSet, with_a_column
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.models.sklearn.model import SklearnModel
from tidyuq.models.sklearn.objective import predicts_quantiles


@dataclass(frozen=True, eq=False)
class FittedQuantiles:
    quantiles: tuple[float, ...]
    models: tuple[FittedSklearn, ...]
    """One for each quantile, or a single one that is told the quantiles when it predicts."""
    columns: Encoder | None = None
    """If the input is a frame, how it reaches the models."""
    takes_sparse: bool = False

    def predict(self, x: Any) -> Floats:
        """The quantiles of each row, as quantiles × rows."""
        x, first = _input(x, self.columns, self.takes_sparse), self.models[0]
        if len(self.models) < len(self.quantiles):
            made = first.model.predict(
                first.as_input(rows_of(x, None)), quantiles=list(self.quantiles)
            )
            return np.asarray(made, float).T
        return np.array([model.predict(rows_of(x, None)) for model in self.models])


@dataclass(frozen=True, eq=False)
class QuantileLearner:
    quantiles: tuple[float, ...]
    models: tuple[SklearnModel, ...]

    @classmethod
    def of(cls, model: Any, quantiles: Sequence[float]) -> Self:
        """For two or more quantiles, from a user's estimator; by default, boosted trees."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        if model is None:
            # Tail quantiles rest on few rows, so the trees are kept small.
            model = HistGradientBoostingRegressor(max_depth=4)
        is_estimator = hasattr(model, "get_params") and not isinstance(model, type)
        if not is_estimator or not isinstance(adapted := adapt(model), SklearnModel):
            raise _not_a_quantile_learner(show(model))
        final = unwrap(adapted.estimator)[1]
        if predicts_quantiles(final):
            return cls(tuple(quantiles), (adapted,))
        aimed = tuple(filter(None, map(adapted.aimed_at, quantiles)))
        if not aimed:
            raise _not_a_quantile_learner(type(final).__name__)
        return cls(tuple(quantiles), aimed)

    @property
    def accepts_missing(self) -> bool:
        return self.models[0].accepts_missing

    def fit(self, training: TrainingSet) -> FittedQuantiles:
        """Fit on a matrix, in which any offset is one more predictor, or on a frame."""
        first, terms, columns = self.models[0], training.terms, None
        if is_frame(training.x):
            table = Table.of(training.x)
            columns = first.raw_columns(table, table.names)
            terms = columns.terms
        x = _input(training.x, columns, first.accepts_sparse)
        if columns is None and len(terms) != x.shape[1]:
            terms = tuple(f"x{at}" for at in range(x.shape[1]))
        # No guarantee rests on these models, so one that takes no weights will do.
        weights = training.weights if first.accepts_weights else None
        training = replace(
            training,
            weights=weights,
            terms=terms,
            intercept=True,
            has_offset=False,
            encoder=columns,
        )
        fitted = []
        with progress(len(self.models), "Fitting") as advance:
            for model in self.models:
                fitted.append(model.fit(replace(training, x=rows_of(x, None))))
                advance(1)
        return FittedQuantiles(self.quantiles, tuple(fitted), columns, first.accepts_sparse)


def _input(x: Any, columns: Encoder | None, takes_sparse: bool) -> Any:
    if columns is not None:
        return columns.encode(Table.of(x)).x
    return x if is_frame(x) else with_a_column(x if takes_sparse else as_dense(x))


def _not_a_quantile_learner(given: str) -> TidyuqError:
    return TidyuqError(
        "`model` must learn quantiles, as `QuantileRegressor()`, scikit-learn's gradient boosting, "
        "the regressors of XGBoost, LightGBM and CatBoost, and quantile forests do, but it is "
        f"{given}."
    )
