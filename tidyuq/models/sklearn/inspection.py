"""What can be told of a scikit-learn estimator by looking at it."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tidyuq._frames import AnyFrame, Frame, Name, backend_named


def nested(value: Any) -> Iterator[Any]:
    """An estimator and all the estimators and splitters inside it, parameter grids included."""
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
    steps: list[Any] = []
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif type(model).__name__ == "FrozenEstimator":
            model = model.estimator
        elif hasattr(model, "steps"):
            steps += [step for _, step in model.steps[:-1] if not is_placeholder(step)]
            model = model.steps[-1][1]
        else:
            return steps, model


def weight_parameters(model: Any) -> list[str]:
    """The fit parameters that carry weights to the steps; none if the last step takes none."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(model, "steps"):
        by_step = [
            [] if is_placeholder(step) else [f"{name}__{one}" for one in weight_parameters(step)]
            for name, step in model.steps
        ]
        return [one for names in by_step for one in names] if by_step[-1] else []
    if has_fit_parameter(model, "sample_weight"):
        return ["sample_weight"]
    # A vote or a stack hands the weights to each of its models under that very name.
    if parts := members(model):
        parts += [last] if (last := getattr(model, "final_estimator", None)) is not None else []
        takes = all(weight_parameters(part) == ["sample_weight"] for part in parts)
        return ["sample_weight"] if takes else []
    inner = inner_model(model)
    return [] if inner is None else weight_parameters(inner)


def is_placeholder(step: Any) -> bool:
    """Whether a step is "passthrough", "drop" or None."""
    return step is None or isinstance(step, str)


def inner_model(model: Any) -> Any:
    """The model that a search or another wrapper holds, if any."""
    return getattr(model, "estimator", getattr(model, "regressor", None))


def members(model: Any) -> list[Any]:
    """The models of a vote or a stack, fitted if it is."""
    named = getattr(model, "estimators", None)
    if not isinstance(named, list) or not hasattr(model, "named_estimators"):
        return []
    return list(getattr(model, "estimators_", (one for _, one in named if not is_placeholder(one))))


def branches(model: Any) -> list[Any]:
    """The steps of a ColumnTransformer or FeatureUnion, fitted if it is."""
    if hasattr(model, "transformers_"):
        return [one[1] for one in model.transformers_]
    if hasattr(model, "transformers"):
        return [*(one[1] for one in model.transformers), getattr(model, "remainder", "drop")]
    return [one[1] for one in getattr(model, "transformer_list", ())]


def fitted_parts(model: Any) -> Iterator[Any]:
    """A fitted estimator and those inside it, where `nested` finds their unfitted patterns."""
    yield model
    steps = [step for _, step in getattr(model, "steps", ())]
    inner = getattr(model, "best_estimator_", getattr(model, "regressor_", inner_model(model)))
    copies = getattr(model, "calibrated_classifiers_", ())
    for part in (*steps, *branches(model), *members(model), *copies, inner):
        if not is_placeholder(part):
            yield from fitted_parts(part)


def column_choices(model: Any) -> list[Any]:
    """How each branch of every ColumnTransformer inside picks its columns."""
    return [one[2] for part in nested(model) for one in getattr(part, "transformers", ())]


def named_columns(names: Collection[Name]) -> AnyFrame:
    """A frame with these names and no rows, for `selections`."""
    return backend_named("pandas").build(dict.fromkeys(names, np.empty(0)))


def selections(model: Any, x: Frame) -> list[tuple[Any, AnyFrame]] | None:
    """A ColumnTransformer's steps, each with its part of `x`; None if that cannot be told."""
    found, rest = [], getattr(model, "remainder", "drop")
    for name, step, chosen in getattr(model, "transformers_", model.transformers):
        if name == "remainder":
            rest = step
            continue
        if callable(chosen) and not len(x):
            return None
        try:
            found.append((step, _select(x, chosen(x) if callable(chosen) else chosen)))
        except (LookupError, TypeError, ValueError):  # the fit reports it
            return None
    used = {name for _, own in found for name in own.columns}
    return [*found, (rest, _select(x, [name not in used for name in x.columns]))]


def selected_by(selector: Any, x: Frame) -> set[Name]:
    """The columns that a callable picks from `x`; none if it is meant for another frame."""
    try:
        return set(_select(x, selector(x)).columns)
    except (AttributeError, LookupError, TypeError, ValueError):
        return set()


def reads_texts(model: Any) -> bool:
    """Whether the first step takes one column of documents, and not a table."""
    inner = [step for _, step in getattr(model, "steps", ()) if not is_placeholder(step)][:1]
    if not inner and not hasattr(model, "transformers"):
        inner = [*branches(model), *members(model), inner_model(model)]
    if inner := [one for one in inner if not is_placeholder(one)]:
        return all(map(reads_texts, inner))
    try:
        tags = model.__sklearn_tags__().input_tags
    except AttributeError:
        return False
    return bool(tags.string and not tags.two_d_array)


def _select(x: Frame, chosen: Any) -> AnyFrame:
    from sklearn.utils import _safe_indexing  # public, despite its name

    chosen = [chosen] if np.isscalar(chosen) else chosen
    if not isinstance(chosen, slice):
        chosen = np.asarray(list(chosen), object).tolist()
    return _safe_indexing(x, chosen, axis=1) if chosen else x[[]]
