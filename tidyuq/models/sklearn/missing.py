"""Which columns of a scikit-learn estimator may have missing values.

A column may have them if, on each of its routes, every step allows them until one fills them in.
"""

import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from tidyuq._frames import AnyFrame, Name
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.inspection import (
    Route,
    is_column_transformer,
    named_columns,
    nested,
    routes,
    tags_of,
)


def accepts_missing(model: Any) -> bool:
    """Whether every predictor may be missing."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        return bool(columns_taking_missing(model, [""], None))
    return len(columns_taking_missing(model, names, named_columns(names))) == len(names)


def columns_taking_missing(
    model: Any, columns: Collection[Name], x: AnyFrame | None, seen: Collection[Name] | None = None
) -> frozenset[Name]:
    """The columns whose missing values no step refuses.

    `x` is as for `routes`. `seen` are those with missing values in the training data, if known.
    """
    imputes = has_imputer(model)
    refused = {
        name
        for route in routes(model, list(columns), x)
        for at, name in enumerate(route.columns)
        if not _takes_missing(route, at, imputes, seen)
    }
    return frozenset(columns) - refused


def has_imputer(model: Any) -> bool:
    return any(map(_is_imputer, nested(model)))


def is_encoder(step: Any) -> bool:
    encoders = loaded("sklearn.preprocessing", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
    return isinstance(step, encoders)


def is_own_code(step: Any) -> bool:
    """Whether a step is the user's function, or a transformer from outside scikit-learn."""
    if _is_function(step):
        return step.func is not None and not isinstance(step.func, np.ufunc)
    return hasattr(step, "transform") and not _is_imputer(step) and not _is_scikit_learns(step)


def missing_levels(levels: Any) -> list[Any]:
    """Those of an encoder's levels that are None or NaN."""
    return [one for one in levels if one is None or one != one]


def _takes_missing(route: Route, at: int, imputes: bool, seen: Collection[Name] | None) -> bool:
    """Whether a missing value in the route's column `at` is filled in, or allowed to the end."""
    for step in route.steps:
        if _is_imputer(step) or isinstance(step, loaded("sklearn.impute", "MissingIndicator")):
            return True
        if is_column_transformer(step):  # one that cannot be followed
            if has_imputer(step):
                return True
        elif is_encoder(step):
            # To an encoder a missing value is a level, which a strict one must have seen.
            levels = _missing_levels_of(step, route, at, seen)
            if levels is None:
                continue
            if not levels and getattr(step, "handle_unknown", None) == "error":
                return False
            # OrdinalEncoder hands NaN on by default, but codes None like any other level.
            if None in levels or not np.isnan(getattr(step, "encoded_missing_value", 0)):
                return True
        elif imputes and is_own_code(step):  # its author knew that values can be missing
            return True
        elif not (_is_function(step) or ((tags := tags_of(step)) and tags.input_tags.allow_nan)):
            return False
    return True


def _missing_levels_of(
    encoder: Any, route: Route, at: int, seen: Collection[Name] | None
) -> list[Any] | None:
    """The missing levels that an encoder knows, or will learn, for a column; None if unknown."""
    levels = getattr(encoder, "categories_", encoder.categories)
    if not isinstance(levels, str):
        own = [levels[at]] if len(levels) == len(route.columns) else levels
        return [level for one in own for level in missing_levels(one)]
    if seen is None:
        return None if getattr(encoder, "handle_unknown", None) == "error" else []
    return [np.nan] if route.columns[at] in seen else []


def _is_imputer(step: Any) -> bool:
    # These are the parameters of all scikit-learn's imputers, which have no public base class.
    return hasattr(step, "missing_values") and hasattr(step, "add_indicator")


def _is_function(step: Any) -> bool:
    return isinstance(step, loaded("sklearn.preprocessing", "FunctionTransformer"))


def _is_scikit_learns(step: Any) -> bool:
    """Whether a step derives from an estimator that scikit-learn exports.

    `all_estimators` would take over a second to import the modules that nothing uses.
    """
    import sklearn

    for name in [*sklearn.__all__, "feature_extraction.text"]:
        module = sys.modules.get(f"sklearn.{name}")
        for export in getattr(module, "__all__", ()):
            kind = vars(module).get(export)
            if kind in type(step).__mro__ and hasattr(kind, "fit"):
                return True
    return False
