"""Fitted scikit-learn estimators: predictions and coefficients, with classes matched by name."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import as_dense
from tidyuq._core.objects import Array, Floats, Ints
from tidyuq._frames import Labels, Table, backend_named, is_frame
from tidyuq._linear.absorbed import AbsorbedSolution, LevelCoordinates
from tidyuq._linear.basis import Coordinates
from tidyuq._linear.solutions import Solution
from tidyuq.models.coefficients import INTERCEPT, Coefficients
from tidyuq.models.distribution import DistributionOfRows
from tidyuq.models.libraries import loaded
from tidyuq.models.protocol import FittedModel, OutcomeFamily, one_for_each_row, with_a_column
from tidyuq.models.sklearn.distribution import sklearn_distributions
from tidyuq.models.sklearn.inspection import reads_texts, transformed, unwrap
from tidyuq.models.sklearn.least_squares import is_least_squares
from tidyuq.models.sklearn.objective import FAMILIES, Objective, objective_of
from tidyuq.models.sklearn.terms import terms_after
from tidyuq.predictions import Classes, Estimates, Outcome, PredictionType


@dataclass(frozen=True, eq=False)
class FittedSklearn(FittedModel):
    """Any object with scikit-learn's `predict`."""

    model: Any
    terms: tuple[str, ...]
    classes: Classes | None
    by_name: bool = False
    """Whether a matrix must reach the model as a frame with the terms as names."""
    least_squares: Solution | AbsorbedSolution | None = None
    """Where the model ends in LinearRegression, the same fit with its covariance."""
    reads_texts: bool | None = None
    """Whether the model takes one column of documents; None to find out when it is needed."""
    n_rows: int | None = None
    """How many independent rows it was fitted on, where that is known."""
    codes: Ints | None = None
    """The position in `classes` of each of the model's own, where their names do not tell."""
    dispersion: float | None = None
    """The outcome's variance over its mean (PoissonRegressor) or its square (GammaRegressor)."""

    @property
    def native(self) -> Any:
        return self.model

    @property
    def family(self) -> OutcomeFamily | None:
        return FAMILIES.get(self._objective, "normal")

    @property
    def is_never_negative(self) -> bool:
        return self._objective in ("poisson", "gamma", "tweedie")

    def types(self, outcome: Outcome) -> tuple[PredictionType, ...]:
        if self.classes is None:
            return ("numeric",)
        has_score = len(self.classes) == 2 and hasattr(self.model, "decision_function")
        has_probabilities = hasattr(self.model, "predict_proba")
        offered: dict[PredictionType, bool] = {
            "class": True,
            "prob": has_probabilities,
            "score": has_score,
        }
        return tuple(kind for kind, is_offered in offered.items() if is_offered)

    def as_input(self, x: Any) -> Any:
        """`x` in the form that the model takes."""
        if self._reads_texts:
            return _documents(x)
        if self.by_name:
            return backend_named("pandas").build(dict(zip(self.terms, x.T, strict=True)))
        return with_a_column(x) if isinstance(x, np.ndarray) else x

    def preprocess(self, x: Any) -> Any:
        made = transformed(unwrap(self.model)[0], self.as_input(x))
        return x if made is x else as_dense(made)

    def predict(self, x: Any) -> Floats:
        if self.classes is None:
            # A user's own model may keep the array that it returns.
            return np.array(self._one_outcome(self._call("predict", x)), float)
        return self._of_all_classes(self._call("predict_proba", x))

    def estimates(self, x: Any, outcome: Outcome, types: Collection[PredictionType]) -> Estimates:
        def own() -> Any:
            is_needed_again = isinstance(x, np.ndarray) and len(types) > 1
            return x.copy() if is_needed_again else x

        estimates: Estimates = {}
        follows = "class" in types and self._predicts_the_likeliest
        if follows or outcome.main_type in types:
            estimates[outcome.main_type] = self.predict(own())
        if "class" in types:
            if follows:
                estimates["class"] = self._codes[estimates["prob"][:, self._codes].argmax(axis=1)]
            else:
                estimates["class"] = self._recode(self._one_outcome(self._call("predict", own())))
        if "score" in types:
            scores = self._call("decision_function", own()).astype(float)
            estimates["score"] = self._event_sign * scores
        return estimates

    @property
    def design_coordinates(self) -> Coordinates | LevelCoordinates | None:
        exact = self.least_squares
        return None if exact is None or unwrap(self.model)[0] else exact.coordinates

    def distributions(self, *, of_mean: bool) -> DistributionOfRows | None:
        if self.classes is not None:
            return None
        final = unwrap(self.model)[1]
        read = sklearn_distributions(
            final, self.least_squares, of_mean, self.n_rows, self.dispersion
        )
        return None if read is None else lambda x: read(self.preprocess(x))

    @property
    def distribution_remedy(self) -> str:
        if not is_least_squares(unwrap(self.model)[1]):
            return ""
        return ", or fit `tq.linear_reg()` in a workflow, which keeps what exact intervals need"

    def coefficients(self) -> Coefficients:
        steps, final = unwrap(self.model)
        if not hasattr(final, "coef_"):
            return super().coefficients()
        slopes = np.atleast_2d(np.asarray(final.coef_, float))
        terms, baselines = terms_after(steps if self.terms else [], self.terms)
        if not self.terms:
            slopes = slopes[:, :0]
        elif len(terms) != slopes.shape[1]:
            terms = [f"x{at}" for at in range(slopes.shape[1])]
        if getattr(final, "fit_intercept", True) and hasattr(final, "intercept_"):
            terms = [INTERCEPT, *terms]
            slopes = np.column_stack([np.broadcast_to(final.intercept_, len(slopes)), slopes])
        if self.classes is None or len(self.classes) == 2:
            if len(slopes) > 1:
                raise TidyuqError(
                    f"{type(final).__name__} has several outcomes. Fit one at a time."
                )
            event = None if self.classes is None else self.classes.event_name
            signed = slopes[0] * (self._event_sign if event else 1)
            found = Coefficients(terms, signed, event=event, baselines=baselines)
            exact = self.least_squares
            return found if exact is None else found.only(exact.coordinates.estimable[: len(terms)])
        lacks_a_class = len(self._codes) < len(self.classes)
        is_pairwise = len(slopes) != len(self._codes) and not lacks_a_class
        if is_pairwise or isinstance(final, loaded("sklearn.svm", "SVC", "NuSVC")):
            raise TidyuqError(
                f"The coefficients of {type(final).__name__} belong to pairs of classes here, not "
                "to classes. Read them from `fit.model`."
            )
        owners = [name for name in self.classes.names for _ in terms]
        # Each class is measured against all the others, so without one none means the same.
        values = np.full(len(owners), np.nan) if lacks_a_class else slopes[np.argsort(self._codes)]
        return Coefficients(
            terms * len(self.classes), values.ravel(), classes=owners, baselines=baselines
        )

    def _call(self, method: str, x: Any) -> Any:
        made = getattr(self.model, method)(self.as_input(x))
        return one_for_each_row(np.atleast_1d(np.asarray(made)), x)

    def _of_all_classes(self, own: Floats) -> Floats:
        """The model's probabilities in the outcome's order, with 0 for a class that it lacks."""
        assert self.classes is not None
        probabilities = np.zeros((len(own), len(self.classes)), order="F")
        probabilities[:, self._codes] = own
        return probabilities

    def _one_outcome(self, made: Array) -> Array:
        if made.size != len(made):
            raise TidyuqError(
                f"{type(self.model).__name__} predicts {made.size // len(made)} outcomes for each "
                "row. Fit a model of one outcome."
            )
        return made.reshape(len(made))

    @property
    def _predicts_the_likeliest(self) -> bool:
        """Whether its class follows from its probabilities, which spares predicting twice.

        The types are exact, because a subclass may decide otherwise.
        """
        trees = ("RandomForestClassifier", "ExtraTreesClassifier", "HistGradientBoostingClassifier")
        return type(unwrap(self.model)[1]) in (
            *loaded("sklearn.ensemble", *trees),
            *loaded("sklearn.linear_model", "LogisticRegression"),
            *loaded("sklearn.neighbors", "KNeighborsClassifier"),
        )

    @cached_property
    def _objective(self) -> Objective:
        return objective_of(unwrap(self.model)[1])

    @cached_property
    def _reads_texts(self) -> bool:
        return reads_texts(self.model) if self.reads_texts is None else self.reads_texts

    @cached_property
    def _codes(self) -> Ints:
        """Our code for each of the model's classes, which it keeps sorted."""
        return self._recode(np.asarray(self.model.classes_)) if self.codes is None else self.codes

    @property
    def _event_sign(self) -> int:
        """Scores and coefficients are about the model's last class."""
        return 1 if self.classes is not None and self._codes[-1] == self.classes.event else -1

    def _recode(self, values: Array) -> Ints:
        assert self.classes is not None
        if self.codes is not None:
            return np.asarray(self.codes[(values[:, None] == self.model.classes_).argmax(axis=1)])
        levels, positions = np.unique(values, return_inverse=True)
        codes = Labels(positions, tuple(levels.tolist())).recode(self.classes.names)
        if (codes < 0).any():
            raise TidyuqError(
                f"The model predicts {show(values[codes.argmin()])}, which is not one of the "
                "outcome's classes. Use a regression model for a numeric outcome."
            )
        return codes


def _documents(x: Any) -> Any:
    """The one column. A vectoriser would take the names of a frame for its documents."""
    if not is_frame(x) or x.shape[1] != 1:
        raise TidyuqError(
            "The model reads one raw column of text. Name that column alone, as in "
            '`tq.variables("y", ["text"])` or `tq.prefit(model, "y", ["text"])`.'
        )
    table = Table.of(x)
    return table.series(table.names[0])
