"""LinearRegression and Ridge in tidyuq's own solvers: for many splits, and for the covariance."""

import copy
import inspect
import math
from typing import Any

import numpy as np

from tidyuq._core.checks import listing
from tidyuq._core.errors import warn
from tidyuq._linear.absorbed import AbsorbedRegression, AbsorbedSolution
from tidyuq._linear.families import GAUSSIAN
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solution
from tidyuq.formula.encoding import Encoder
from tidyuq.models.libraries import loaded
from tidyuq.models.protocol import TrainingSet
from tidyuq.models.sklearn.inspection import nested
from tidyuq.models.sklearn.weights import call_weighted
from tidyuq.models.solver import solve_weighted

_MOST_DENSE_CELLS = 50_000_000
_TIGHT = 1e-13
# LinearRegression drops singular values below 1e-6 of the largest. This leaves room for resamples.
_SAFE_CONDITION = 1e5


def is_least_squares(model: Any) -> bool:
    """Whether a model is an unconstrained LinearRegression, or a pipeline that ends in one."""
    if _behaves_as(model, loaded("sklearn.pipeline", "Pipeline")):
        return is_least_squares(model[-1])
    is_line = _behaves_as(model, loaded("sklearn.linear_model", "LinearRegression"))
    return is_line and not model.positive


def as_regression(model: Any, training: TrainingSet) -> Regression | None:
    """A regression that gives the very numbers of a plain LinearRegression or Ridge."""
    from sklearn.linear_model import LinearRegression, Ridge

    if type(model) not in (LinearRegression, Ridge) or model.positive or not training.terms:
        return None
    intercept = training.intercept and model.fit_intercept
    if type(model) is LinearRegression:
        regression = Regression(training.x, training.y, intercept=intercept)
        return regression if model.tol <= 1e-6 and _keeps_every_direction(regression) else None
    has_one_penalty = isinstance(model.alpha, float | int | np.number) and 0 < model.alpha < np.inf
    if not has_one_penalty or model.solver not in ("auto", "cholesky", "svd"):
        return None
    return Regression(training.x, training.y, intercept=intercept, ridge=float(model.alpha))


def fit_least_squares(
    model: Any, x: Any, training: TrainingSet
) -> Solution | AbsorbedSolution | None:
    """Fit such a model, and solve its last step again with the covariance, unless that is too big.

    The steps are fitted one after the other, because what reached the last cannot be worked out
    afterwards: TargetEncoder gives its training rows other values than `transform` does.
    """
    y, weights = training.y, training.weights
    if hasattr(model, "steps"):
        if len(model) > 1:
            earlier = model[:-1]
            x = call_weighted(earlier, "fit_transform", x, y, weights)
            model.steps = [*earlier.steps, model.steps[-1]]  # with `memory`, it fits copies
        return fit_least_squares(model[-1], x, training)

    model.fit(x if model.copy_X else copy.deepcopy(x), y, sample_weight=weights)
    if hasattr(x, "toarray"):
        if training.encoder is not None and training.encoder.is_sparse:
            return _made_exact(model, training, training.encoder) if x is training.x else None
        if math.prod(x.shape) > _MOST_DENSE_CELLS:
            return None
        x = x.toarray()
    regression = Regression(np.asarray(x, float), y, intercept=model.fit_intercept)
    solution = solve_weighted(regression, training)
    if getattr(model, "rank_", math.inf) < solution.coordinates.rank - model.fit_intercept:
        warn(
            f"LinearRegression ignored part of {listing(training.terms)} because the columns' "
            "scales differ too much. Use tq.linear_reg(), or put a StandardScaler first."
        )
    return solution


def tighten_tolerances(model: Any) -> None:
    """For a sparse design, which turns these models from exact solvers to iterative ones.

    Beside a column of large numbers, their usual tolerance is met before any dummy has been fitted.
    """
    exact = ("LinearRegression", "Ridge", "RidgeClassifier")
    for part in nested(model):
        is_exact = isinstance(part, loaded("sklearn.linear_model", *exact))
        if is_exact and getattr(part, "solver", "auto") == "auto":
            part.tol = min(part.tol, _TIGHT)


def _made_exact(model: Any, training: TrainingSet, design: Encoder) -> AbsorbedSolution | None:
    """Replace the iterative solution, which stops short where columns' scales differ much."""
    x, dummies = training.x, design.absorbable(0)
    if x.shape[0] * (x.shape[1] - len(dummies)) > _MOST_DENSE_CELLS:
        return None
    regression = AbsorbedRegression(x, training.y, GAUSSIAN, model.fit_intercept, dummies)
    solution = solve_weighted(regression, training)
    model.coef_ = solution.coefficients[int(model.fit_intercept) :]
    model.intercept_ = solution.coefficients[0] if model.fit_intercept else 0.0
    return solution


def _keeps_every_direction(regression: Regression) -> bool:
    """Whether LinearRegression would drop none of the design's singular values."""
    if regression.independent_rows:
        return True
    skipped = int(regression.intercept)
    to_slopes = regression.basis.coordinates.to_coefficients[skipped:, skipped:]
    return bool(to_slopes.size and np.linalg.cond(to_slopes) < _SAFE_CONDITION)


def _behaves_as(model: Any, kinds: tuple[Any, ...]) -> bool:
    """Whether a model is one of these, and fits and predicts with that class's own methods."""
    # A Pipeline's `predict` is made anew at each look-up, so compare the classes' own entries.
    find = inspect.getattr_static
    return any(
        isinstance(model, kind)
        and all(find(type(model), name) is find(kind, name) for name in ("fit", "predict"))
        for kind in kinds
    )
