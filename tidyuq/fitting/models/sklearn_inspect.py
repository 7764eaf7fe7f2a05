"""What can be told of a scikit-learn estimator by looking at it."""

from collections.abc import Iterator
from typing import Any, Literal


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
            steps += [step for _, step in model.steps[:-1] if not _is_placeholder(step)]
            model = model.steps[-1][1]
        else:
            return steps, model


def accepts_missing(model: Any) -> bool:
    """Whether missing predictors are imputed, or reach a model that takes them."""
    return _meets_missing(model) != "rejects"


def weight_parameters(model: Any) -> list[str]:
    """The fit parameters that carry weights to the steps; none if the last step takes none."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(model, "steps"):
        by_step = [
            [] if _is_placeholder(step) else [f"{name}__{one}" for one in weight_parameters(step)]
            for name, step in model.steps
        ]
        return [one for names in by_step for one in names] if by_step[-1] else []
    if has_fit_parameter(model, "sample_weight"):
        return ["sample_weight"]
    inner = _inner_model(model)
    return [] if inner is None else weight_parameters(inner)


def _is_placeholder(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _inner_model(model: Any) -> Any:
    return getattr(model, "estimator", getattr(model, "regressor", None))


def _meets_missing(model: Any) -> Literal["fills", "passes", "rejects"]:
    # A composite's own tags do not tell what its steps do.
    if _is_placeholder(model) or type(model).__name__ == "FunctionTransformer":
        return "passes"
    if "Imputer" in type(model).__name__:
        return "fills"
    if hasattr(model, "steps"):
        verdicts = (_meets_missing(step) for _, step in model.steps)
        return next((verdict for verdict in verdicts if verdict != "passes"), "passes")
    branches = getattr(model, "transformers", None) or getattr(model, "transformer_list", None)
    if branches:
        steps = [*(branch[1] for branch in branches), getattr(model, "remainder", None)]
        found = set(map(_meets_missing, steps))
        return "fills" if "fills" in found else "rejects" if "rejects" in found else "passes"
    inner = _inner_model(model)
    if inner is not None and (hasattr(model, "cv") or hasattr(model, "regressor")):
        return _meets_missing(inner)
    try:
        return "passes" if model.__sklearn_tags__().input_tags.allow_nan else "rejects"
    except AttributeError:
        return "rejects"
