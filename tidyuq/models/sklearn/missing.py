"""Where a missing value goes in a scikit-learn estimator."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from tidyuq._frames import AnyFrame, Frame, Name
from tidyuq.models.sklearn.inspection import (
    branches,
    inner_model,
    is_placeholder,
    members,
    named_columns,
    nested,
    selections,
)


def accepts_missing(model: Any) -> bool:
    """Whether any predictor may be missing. Only a fitted model can say so column by column."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        return not refused_gaps(model, [""], None)
    return not refused_gaps(model, names, named_columns(names))


def refused_gaps(
    model: Any, columns: Collection[Name], x: Frame | None, seen: Collection[Name] | None = None
) -> set[Name]:
    """The columns whose gaps some step refuses. `x` and `seen` are as for `_Tracer`."""
    return _Tracer(seen, _has_imputer(model)).follow(model, set(columns), x)[0]


def is_encoder(part: Any) -> bool:
    return type(part).__name__ in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


def is_imputer(part: Any) -> bool:
    return "Imputer" in type(part).__name__


def is_own_code(part: Any) -> bool:
    """Whether a step is the user's function, or a transformer from outside scikit-learn."""
    if type(part).__name__ == "FunctionTransformer":
        return part.func is not None and not isinstance(part.func, np.ufunc)
    return hasattr(part, "transform") and not type(part).__module__.startswith("sklearn.")


@dataclass(frozen=True)
class _Tracer:
    """Follows each column's gaps through the steps.

    `x` is a frame of the columns that a step gets, or None once an earlier step has changed them.
    """

    seen: Collection[Name] | None
    """The columns that have gaps in the training data, where that is at hand."""
    imputes: bool
    """Whether the model has an imputer. Its author then knew of gaps, so own code is trusted."""

    def follow(self, model: Any, gaps: set[Name], x: Frame | None) -> tuple[set[Name], set[Name]]:
        """Which of these columns' gaps the model refuses, and which it hands on."""
        kind = type(model).__name__
        if not gaps or (isinstance(model, str) and model == "drop"):
            return set(), set()
        if is_imputer(model) or kind == "MissingIndicator" or (self.imputes and is_own_code(model)):
            return set(), set()
        if is_placeholder(model) or kind == "FunctionTransformer":
            return set(), gaps
        if is_encoder(model):
            return self._encode(model, gaps, x)
        # A composite's own tags do not tell what its steps do.
        if kind == "FrozenEstimator":
            return self.follow(model.estimator, gaps, x)
        if hasattr(model, "steps"):
            refused: set[Name] = set()
            for _, step in model.steps:
                lost, gaps = self.follow(step, gaps, x)
                refused, x = refused | lost, x if is_placeholder(step) else None
            return refused, gaps
        if routes := _routes(model, x):
            # Where the columns cannot be told apart, an imputer is trusted to have the right ones.
            if x is None and any(map(_has_imputer, branches(model))):
                return set(), set()
            found = [
                self.follow(step, gaps if own is None else gaps & set(own.columns), own)
                for step, own in routes
            ]
            refused = set().union(*(lost for lost, _ in found))
            return refused, set().union(*(kept for _, kept in found)) - refused
        inner = inner_model(model)
        if inner is not None and (hasattr(model, "cv") or hasattr(model, "regressor")):
            fitted = getattr(model, "best_estimator_", getattr(model, "regressor_", inner))
            return self.follow(fitted, gaps, x)
        try:
            return (set(), gaps) if model.__sklearn_tags__().input_tags.allow_nan else (gaps, set())
        except AttributeError:
            return gaps, set()

    def _encode(self, model: Any, gaps: set[Name], x: Frame | None) -> tuple[set[Name], set[Name]]:
        """To an encoder a gap is a level, which a strict one refuses unless it has seen it."""
        if getattr(model, "handle_unknown", None) != "error":
            known = gaps
        elif not isinstance(levels := getattr(model, "categories_", model.categories), str):
            known = _having(levels, lambda one: one is None or one != one, gaps, x)
        elif self.seen is None:
            return set(), gaps
        else:
            known = set(self.seen)
        stays_missing = np.isnan(getattr(model, "encoded_missing_value", 0))
        # Only NaN stays missing: a level None gets a code like any other.
        coded = _having(getattr(model, "categories_", ()), lambda one: one is None, gaps, x)
        return gaps - known, (gaps & known) - coded if stays_missing else set()


def _having(
    levels: Any, test: Callable[[Any], bool], gaps: set[Name], x: Frame | None
) -> set[Name]:
    """The columns of an encoder that have such a level; all, if they cannot be told apart."""
    found = [any(map(test, own)) for own in levels]
    if x is not None and len(x.columns) == len(found):
        return set(compress(x.columns, found))
    return gaps if any(found) else set()


def _routes(model: Any, x: Frame | None) -> list[tuple[Any, AnyFrame | None]]:
    """The parts that work side by side, each with the columns that it gets."""
    if hasattr(model, "transformers") and x is not None:
        chosen = selections(model, x)
        if chosen is not None:
            return list(chosen)
        return [("drop", None)] if _has_imputer(model) else _routes(model, None)
    steps = [*branches(model), *members(model)]
    if steps and getattr(model, "passthrough", False):
        # A stack's last model gets the columns too, and the default one takes no gaps.
        steps.append(object() if model.final_estimator is None else model.final_estimator)
    return [(step, x) for step in steps]


def _has_imputer(model: Any) -> bool:
    return any(map(is_imputer, nested(model)))
