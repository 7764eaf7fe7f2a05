"""The parts of a scikit-learn estimator, and the routes that columns take through them."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from tidyuq._frames import AnyFrame, Name, backend_named
from tidyuq.models.libraries import loaded


class Route(NamedTuple):
    """Some columns, and the plain transformers and models that they pass through, in order."""

    columns: list[Name]
    steps: list[Any]


def tags_of(model: Any) -> Any:
    """What a model declares of itself; None if it has only scikit-learn's methods."""
    if not hasattr(model, "__sklearn_tags__"):
        return None
    from sklearn.utils import get_tags

    try:
        return get_tags(model)
    except AttributeError:  # it, or one of its steps, does not derive from BaseEstimator
        return None


def nested(value: Any) -> Iterator[Any]:
    """An estimator and all the estimators and splitters in its parameters, grids included."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested(item)
    elif isinstance(value, type):
        return
    elif hasattr(value, "get_params"):
        yield value
        yield from nested(value.get_params(deep=False))
    elif hasattr(value, "get_n_splits"):
        yield value


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The preprocessing steps and the final model, through pipelines and finished searches."""
    if hasattr(model, "best_estimator_") or is_frozen(model):
        return unwrap(_wrapped(model))
    if not hasattr(model, "steps"):
        return [], model
    steps, final = unwrap(model.steps[-1][1])
    return [step for _, step in model.steps[:-1] if not is_placeholder(step)] + steps, final


def transformed(steps: list[Any], x: Any) -> Any:
    """New rows after a pipeline's fitted steps."""
    for step in steps:
        x = x if is_sampler(step) else step.transform(x)
    return x


def is_sampler(step: Any) -> bool:
    """Whether a step adds or drops training rows, as those of imbalanced-learn do."""
    return hasattr(step, "fit_resample") and not hasattr(step, "steps")


def is_frozen(model: Any) -> bool:
    return isinstance(model, loaded("sklearn.frozen", "FrozenEstimator"))


def is_column_transformer(model: Any) -> bool:
    return isinstance(model, loaded("sklearn.compose", "ColumnTransformer"))


def reads_texts(model: Any) -> bool:
    """Whether the model takes one column of documents, and not a table."""
    inner = [step for _, step in getattr(model, "steps", ()) if not is_placeholder(step)][:1]
    inner = inner or side_by_side(model) or [getattr(model, "estimator", None)]
    if inner := [one for one in inner if not is_placeholder(one)]:
        return all(map(reads_texts, inner))
    tags = tags_of(model)
    return bool(tags and tags.input_tags.string and not tags.input_tags.two_d_array)


def routes(model: Any, columns: list[Name], x: AnyFrame | None) -> list[Route]:
    """Every way that these columns take through a model. A dropped column is on none.

    `x` is a frame of the columns, or None where an earlier step has changed them. A
    ColumnTransformer cannot then be followed, so every column counts as going down every branch.
    """
    if is_placeholder(model):
        return [] if model == "drop" else [Route(columns, [])]
    if is_frozen(model):
        return routes(model.estimator, columns, x)
    if hasattr(model, "steps"):
        found = [Route(columns, [])]
        for _, step in model.steps:
            found = [
                Route(onward.columns, route.steps + onward.steps)
                for route in found
                for onward in routes(step, route.columns, x)
            ]
            x = x if is_placeholder(step) else None
        return found
    if is_column_transformer(model):
        if x is not None and (chosen := selections(model, x)) is not None:
            return [one for step, own in chosen for one in routes(step, own, x[own])]
        given = getattr(model, "transformers_", [*model.transformers, ("", model.remainder)])
        found = [one for branch in given for one in routes(branch[1], columns, None)]
        return [Route(columns, [model, *one.steps]) for one in found]
    parts = side_by_side(model)
    if parts and getattr(model, "passthrough", False):
        # A stack's last model gets the columns too. The default one takes no missing values.
        parts.append(object() if model.final_estimator is None else model.final_estimator)
    return [one for part in parts for one in routes(part, columns, x)] or [Route(columns, [model])]


def side_by_side(model: Any) -> list[Any]:
    """The parts of a union, vote, stack or wrapper, which each get its whole input."""
    if (inner := _wrapped(model)) is not None:
        return [inner]
    return [step for _, step in getattr(model, "transformer_list", ())] or members(model)


def column_choices(model: Any) -> list[Any]:
    """How each branch of every ColumnTransformer inside picks its columns."""
    found = filter(is_column_transformer, nested(model))
    return [chosen for part in found for _, _, chosen in part.transformers]


def named_columns(names: Collection[Name]) -> AnyFrame:
    """A frame with these names and no rows."""
    return backend_named("pandas").build(dict.fromkeys(names, np.empty(0)))


def selections(model: Any, x: AnyFrame) -> list[tuple[Any, list[Name]]] | None:
    """The branches of a ColumnTransformer that get columns of `x`; None if that cannot be told."""
    found, remainder = [], model.remainder
    for name, step, chosen in getattr(model, "transformers_", model.transformers):
        if name == "remainder":
            remainder = step
        elif (own := selected(chosen, x)) is None:
            return None
        else:
            found.append((step, own))
    used = {name for _, own in found for name in own}
    found.append((remainder, [name for name in x.columns if name not in used]))
    return [(step, own) for step, own in found if own]


def selected(chosen: Any, x: AnyFrame) -> list[Name] | None:
    """The columns that a branch picks from `x`; None if its choice is meant for another frame."""
    names = list(x.columns)
    if callable(chosen) and not len(x):
        return None
    try:
        chosen = chosen(x) if callable(chosen) else chosen
        if isinstance(chosen, slice):
            start = names.index(chosen.start) if isinstance(chosen.start, str) else chosen.start
            stop = names.index(chosen.stop) + 1 if isinstance(chosen.stop, str) else chosen.stop
            return names[start : stop : chosen.step]
        keys: list[Any] = [chosen] if np.isscalar(chosen) else list(chosen)
        positions = [names.index(key) if isinstance(key, str) else key for key in keys]
        return [names[at] for at in np.arange(len(names))[positions]]
    except AttributeError, LookupError, TypeError, ValueError:
        return None


def is_placeholder(step: Any) -> bool:
    """Whether a step is "passthrough", "drop" or None."""
    return step is None or isinstance(step, str)


def _wrapped(model: Any) -> Any:
    """The model to which a search or another wrapper hands its input unchecked, fitted if it is."""
    if is_frozen(model):
        return model.estimator
    if copies := getattr(model, "calibrated_classifiers_", None):
        return copies[0].estimator
    wrappers = (
        *loaded("sklearn.model_selection", "FixedThresholdClassifier"),
        *loaded("sklearn.compose", "TransformedTargetRegressor"),
        *loaded("sklearn.multiclass", "OneVsRestClassifier"),
    )
    if not (
        isinstance(model, wrappers) or hasattr(model, "cv") or hasattr(model, "best_estimator_")
    ):
        return None
    names = ("best_estimator_", "estimator_", "regressor_", "estimator", "regressor")
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def members(model: Any) -> list[Any]:
    """The models of a vote or a stack, fitted if it is."""
    named = getattr(model, "estimators", None)
    if not isinstance(named, list) or not hasattr(model, "named_estimators"):
        return []
    unfitted = (one for _, one in named if not is_placeholder(one))
    return list(getattr(model, "estimators_", unfitted))
