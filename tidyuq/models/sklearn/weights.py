"""How case weights reach every step of a scikit-learn estimator that takes them.

A name such as `ridge__sample_weight` reaches a pipeline's own steps. What lies deeper, such as a
ColumnTransformer's branches or a search's scorer, is reached only by metadata routing, which some
estimators do not support.
"""

import inspect
from contextlib import suppress
from functools import partial
from typing import Any

from tidyuq._core.attempts import attempt
from tidyuq._core.checks import listing
from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.inspection import is_placeholder, is_sampler, members, nested

_WEIGHT = "sample_weight"
_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def takes_weights(model: Any) -> bool:
    """Whether weights can reach all that predicts in a model. Earlier steps may do without."""
    if hasattr(model, "steps"):
        # After a sampler, the weights would belong to other rows.
        return takes_weights(model.steps[-1][1]) and not any(map(is_sampler, _steps(model)))
    if _names_weights(model):
        return True
    needs_routing = isinstance(model, loaded("sklearn.model_selection", *_THRESHOLDS))
    if needs_routing and any(map(_blocks_routing, nested(model.estimator))):
        return False
    grid = getattr(model, "param_grid", getattr(model, "param_distributions", None))
    inner = _inner_models(model)
    rivals = [one for one in nested(grid) if hasattr(one, "predict")]
    return bool(inner) and all(takes_weights(one) for one in inner + rivals)


def call_weighted(
    model: Any, method: str, x: Any, y: Any, weights: Floats | None, **options: Any
) -> Any:
    """Call `fit` or `fit_transform`, with the weights for each part that takes them."""
    call = partial(getattr(model, method), x, y, **options)
    if weights is None:
        return call()
    from sklearn import config_context

    deep = [step for step in _steps(model) if _hides_a_taker(step)]
    with config_context(enable_metadata_routing=True):
        obstacles = [part for part in nested(model) if _blocks_routing(part)]
        if not obstacles and (deep or any(map(_declines, nested(model)))):
            _request_weights(model)
            is_wanted = model.get_metadata_routing().consumes(method, [_WEIGHT])
            return call(**{_WEIGHT: weights} if is_wanted else {})
    if missed := [step for step in deep if _parameters(step) != [_WEIGHT]]:
        warn(
            f"The weights miss the steps or the scoring inside {_listed(missed)}, because "
            f"{_listed(obstacles)} cannot be fitted under scikit-learn's metadata routing. Replace "
            "the latter, or take the steps out into a plain pipeline."
        )
    with config_context(enable_metadata_routing=False):
        return call(**dict.fromkeys(_parameters(model), weights))


def _parameters(model: Any) -> list[str]:
    """The fit parameters that carry weights without routing."""
    if hasattr(model, "steps"):
        return [f"{name}__{one}" for name, step in model.steps for one in _parameters(step)]
    # A vote or a stack hands the weights to each of its models under that very name.
    if _names_weights(model) or members(model):
        return [_WEIGHT]
    return [name for one in _inner_models(model) for name in _parameters(one)]


def _request_weights(model: Any) -> None:
    """Have each fit and scorer ask for the weights, unless the user has said that it must not."""
    for part in nested(model):
        if _can_ask(part, "fit") and not _declines(part):
            part.set_fit_request(sample_weight=True)
        if _can_ask(part, "score") and not _declines(part, "score"):
            with suppress(TypeError):  # from a `score` that hands on to its scorer
                part.set_score_request(sample_weight=True)
        if hasattr(part, "scoring") and _is_router(part):
            is_logistic = isinstance(part, loaded("sklearn.linear_model", "LogisticRegressionCV"))
            # Its default is a scorer that does not ask, and not its own `score`.
            is_unset = is_logistic and part.scoring in (None, "warn")
            part.scoring = _weighted_scoring("accuracy" if is_unset else part.scoring, part)


def _weighted_scoring(scoring: Any, owner: Any) -> Any:
    from sklearn.metrics import get_scorer

    if scoring is None:
        return None
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(one, owner) for name, one in scoring.items()}
    scorer = get_scorer(scoring)
    if _declines(scorer, "score"):
        return scorer
    if hasattr(scorer, "set_score_request") and _scores_with_weights(scorer):
        return scorer.set_score_request(sample_weight=True)
    warn(
        f"{type(owner).__name__} scores its folds without the weights, which its `scoring` does "
        "not take. Give it `make_scorer` of a metric that has `sample_weight`."
    )
    return scorer


def _scores_with_weights(scorer: Any) -> bool:
    """A scorer does not show its metric, so it is tried on two rows."""
    from sklearn.dummy import DummyClassifier

    x, y = [[0], [1]], [0, 1]
    dummy = DummyClassifier().fit(x, y)
    error = attempt(lambda weights: scorer(dummy, x, y, sample_weight=weights), [1, 1]).error
    return not (isinstance(error, TypeError) and _WEIGHT in str(error))


def _steps(model: Any) -> list[Any]:
    if not hasattr(model, "steps"):
        return [model]
    return [one for _, step in model.steps for one in _steps(step)]


def _inner_models(model: Any) -> list[Any]:
    found = (getattr(model, name, None) for name in ("estimator", "regressor", "final_estimator"))
    return [*members(model), *(one for one in found if not is_placeholder(one))]


def _names_weights(part: Any, method: str = "fit") -> bool:
    function = getattr(part, method, None)
    return callable(function) and _WEIGHT in inspect.signature(function).parameters


def _can_ask(part: Any, method: str) -> bool:
    return _names_weights(part, method) and hasattr(part, f"set_{method}_request")


def _hides_a_taker(step: Any) -> bool:
    """Whether a part of it takes weights, and might not get those that are given to the step."""
    parts = list(nested(step))[1:]
    hands_them_on = _names_weights(step) and not any(hasattr(one, "steps") for one in parts)
    return not hands_them_on and any(map(_names_weights, parts))


def _routing(part: Any) -> Any:
    try:
        return part.get_metadata_routing()
    except AttributeError, NotImplementedError:
        return None


def _is_router(part: Any) -> bool:
    from sklearn.utils.metadata_routing import MetadataRouter

    return isinstance(_routing(part), MetadataRouter)


def _declines(part: Any, method: str = "fit") -> bool:
    routing = _routing(part)
    if _is_router(part):  # as one that takes callbacks is; its own requests are one of its routes
        routing = getattr(dict(routing).get("$self_request"), "router", None)
    requests = getattr(getattr(routing, method, None), "requests", {})
    return requests.get(_WEIGHT) is False


def _blocks_routing(part: Any) -> bool:
    if not hasattr(part, "fit"):
        return False
    if isinstance(part, loaded("sklearn.preprocessing", "TargetEncoder")):
        return _is_router(part)  # it then fails unless it is given groups
    if _routing(part) is None:
        return hasattr(part, "get_metadata_routing") or takes_weights(part)
    return takes_weights(part) and not _can_ask(part, "fit") and not _is_router(part)


def _listed(parts: list[Any]) -> str:
    return listing(list(dict.fromkeys(type(part).__name__ for part in parts)))
