"""scikit-learn estimators and pipelines, before they are fitted."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name, Table
from tidyuq.formula.encoding import RawColumns
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.models.distribution import pearson_dispersion
from tidyuq.models.libraries import loaded
from tidyuq.models.protocol import Model, TrainingSet, check_parameters
from tidyuq.models.sklearn.columns import raw_columns
from tidyuq.models.sklearn.failures import explain
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inner_cv import keep_copies_together, seed_target_encoders, tunes_itself
from tidyuq.models.sklearn.inspection import (
    is_column_transformer,
    is_frozen,
    nested,
    reads_texts,
    tags_of,
    unwrap,
)
from tidyuq.models.sklearn.least_squares import (
    as_regression,
    fit_least_squares,
    is_least_squares,
    tighten_tolerances,
)
from tidyuq.models.sklearn.missing import accepts_missing
from tidyuq.models.sklearn.stopping import (
    Rows,
    fit_search,
    fit_with_validation_rows,
    needs_validation_rows,
    with_copies_as_weights,
)
from tidyuq.models.sklearn.weights import call_weighted, takes_weights
from tidyuq.models.solver import LinearSolver
from tidyuq.predictions import Classes, Mode


@dataclass(eq=False)
class SklearnModel(Model):
    """`estimator` is an unfitted clone, which each fit copies."""

    estimator: Any
    _has_fitted: bool = False

    @property
    def name(self) -> str:
        steps, final = unwrap(self.estimator)
        return " → ".join(type(step).__name__ for step in [*steps, final])

    @property
    def mode(self) -> Mode | None:
        tags = tags_of(self.estimator)
        kind = tags and tags.estimator_type
        if kind == "regressor":
            return "regression"
        is_classifier = kind == "classifier" or hasattr(self.estimator, "predict_proba")
        return "classification" if is_classifier else None

    @cached_property
    def accepts_missing(self) -> bool:
        return accepts_missing(self.estimator)

    @property
    def accepts_sparse(self) -> bool:
        tags = tags_of(self.estimator)
        return bool(tags and tags.input_tags.sparse) and not self._selects_by_name

    def raw_columns(self, table: Table, columns: Sequence[Name]) -> RawColumns:
        return raw_columns(self.estimator, table, columns)

    @property
    def accepts_weights(self) -> bool:
        return takes_weights(self.estimator)

    def check_refits(self) -> None:
        if any(map(is_frozen, self._parts)):
            raise TidyuqError(
                "The model holds a FrozenEstimator, which never refits, so it may have seen the "
                "rows that it is assessed on. Pass the estimator itself or, to use it as it is, "
                "wrap it with `tq.prefit`."
            )

    @property
    def parameter_names(self) -> list[str]:
        return list(self.estimator.get_params()) if hasattr(self.estimator, "set_params") else []

    def with_parameters(self, values: Mapping[str, Any]) -> Model:
        from tidyuq.models.adapt import adapt

        # A step that is replaced brings its own parameters, and may need another adapter.
        model: Any = self
        for depth in sorted({name.count("__") for name in values}):
            own = {name: one for name, one in values.items() if name.count("__") == depth}
            check_parameters(model.name, own, model.parameter_names)
            estimator, own = copy.deepcopy((model.estimator, own))
            estimator.set_params(**own)
            has_new_parts = next(nested(own), None) is not None
            model = (
                adapt(estimator)
                if has_new_parts
                else replace(model, estimator=estimator, _has_fitted=False)
            )
        return cast(Model, model)

    def with_fresh_seeds(self) -> Self | None:
        """A copy whose every fit seeds all its parts anew; None if none of them has a seed."""
        estimator = copy.deepcopy(self.estimator)
        seeded = [part for part in nested(estimator) if hasattr(part, "random_state")]
        for part in seeded:
            if part.random_state != "deprecated":
                part.random_state = None
        return replace(self, estimator=estimator) if seeded else None

    def aimed_at(self, quantile: float) -> Self | None:
        """A copy that learns this quantile; None if it cannot."""
        estimator = copy.deepcopy(self.estimator)
        is_aimed = self._aim(unwrap(estimator)[1], quantile)
        return replace(self, estimator=estimator, _has_fitted=False) if is_aimed else None

    def fit(self, training: TrainingSet) -> FittedSklearn:
        estimator = self._seeded_copy(training)
        fitted = self._around(estimator, training)
        is_validated = self._may_stop_early and needs_validation_rows(estimator, training)
        if self._may_stop_early and not is_validated:
            training = with_copies_as_weights(estimator, training)
        y = training.y if training.classes is None else class_values(training.classes)[training.y]
        x, solution = fitted.as_input(training.x), None
        with self._fitting(estimator, training, y):
            if self._is_least_squares:
                solution = fit_least_squares(estimator, x, training)
            elif is_validated:
                fit_with_validation_rows(estimator, Rows(x, y, training.weights), training)
            elif self._may_stop_early and self._tunes_itself:
                fit_search(estimator, Rows(x, y, training.weights), training)
            else:
                call_weighted(estimator, "fit", x, y, training.weights)
        for name, power in {"PoissonRegressor": 1, "GammaRegressor": 2}.items():
            if isinstance(unwrap(estimator)[1], loaded("sklearn.linear_model", name)):
                return replace(fitted, dispersion=_dispersion(fitted, training, power))
        return fitted if solution is None else replace(fitted, least_squares=solution)

    def _seeded_copy(self, training: TrainingSet) -> Any:
        # Far quicker than clone and set_params, and it reaches the seeds inside splitters.
        estimator, unseeded = copy.deepcopy((self.estimator, self._unseeded))
        for offset, part in enumerate(unseeded):
            part.random_state = training.seed + offset
        if not training.intercept:
            for part in nested(estimator):
                if hasattr(part, "fit_intercept"):
                    part.fit_intercept = False
        if training.encoder is not None and training.encoder.is_sparse:
            tighten_tolerances(estimator)
        return estimator

    def _around(self, estimator: Any, training: TrainingSet) -> FittedSklearn:
        return FittedSklearn(
            estimator,
            training.terms,
            training.classes,
            by_name=isinstance(training.x, np.ndarray) and self._selects_by_name,
            reads_texts=self._reads_texts,
            n_rows=_independent_rows(training),
        )

    @contextmanager
    def _fitting(self, estimator: Any, training: TrainingSet, y: Any) -> Iterator[None]:
        """Prepare the estimator's own folds, and explain a failure of the fit inside."""
        from sklearn import config_context

        if self._tunes_itself:
            seed_target_encoders(estimator, training)
            keep_copies_together(estimator, training, y)
        # Checking the same settings again takes a sixth of a small fit. A search has new ones.
        checked = self._has_fitted and not self._tunes_itself
        with config_context(skip_parameter_validation=True) if checked else nullcontext():
            try:
                yield
            except (KeyError, TypeError, ValueError) as error:
                explain(error, self.estimator, training)
                raise
        self._has_fitted = True

    def _aim(self, final: Any, quantile: float) -> bool:
        """Set the last stage to learn a quantile, and tell whether it can."""
        known = final.get_params(deep=False) if hasattr(final, "get_params") else {}
        # `alpha` is a penalty in most models, and the quantile only in boosted ones.
        name = "alpha" if "n_estimators" in known else "quantile"
        if name in known:
            # These parameters choose what is estimated, in boosted and in dummy models.
            aims = {one: "quantile" for one in ("loss", "strategy") if one in known}
            final.set_params(**aims, **{name: quantile})
        return name in known

    def solver(self, frame: ModelFrame) -> LinearSolver | None:
        return LinearSolver.of(frame, partial(as_regression, self.estimator))

    @cached_property
    def _parts(self) -> list[Any]:
        return list(nested(self.estimator))

    @cached_property
    def _unseeded(self) -> list[Any]:
        return [part for part in self._parts if getattr(part, "random_state", 0) is None]

    @cached_property
    def _may_stop_early(self) -> bool:
        may_stop = any(hasattr(part, "validation_fraction") for part in self._parts)
        return may_stop and not any(map(is_frozen, self._parts))

    @cached_property
    def _tunes_itself(self) -> bool:
        return any(tunes_itself(part) for part in self._parts)

    @cached_property
    def _reads_texts(self) -> bool:
        return reads_texts(self.estimator)

    @cached_property
    def _selects_by_name(self) -> bool:
        return any(map(is_column_transformer, self._parts))

    @cached_property
    def _is_least_squares(self) -> bool:
        return is_least_squares(self.estimator)


def _independent_rows(training: TrainingSet) -> int | None:
    """How many there are; None with weights that the model would mistake for counts."""
    if training.needs_sandwich:
        return None
    if training.weights is not None:
        return int(training.weights.sum())
    return int(np.count_nonzero(np.bincount(training.rows)))


def _dispersion(fitted: FittedSklearn, training: TrainingSet, power: int) -> float | None:
    final, n = unwrap(fitted.model)[1], fitted.n_rows or len(training.y)
    means, share_free = fitted.predict(training.x), 1 - (final.coef_.size + final.fit_intercept) / n
    return pearson_dispersion(training.y, means, power, training.weights, share_free)


def class_values(classes: Classes) -> Any:
    """The classes as the user's column holds them, so that `class_weight` and the like work."""
    values = np.array(classes.values)
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        return values.astype(int)
    return values if values.dtype.kind in "biU" else np.array(classes.names)
