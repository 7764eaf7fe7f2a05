"""What a model with scikit-learn's interface estimates, which says how outcomes scatter."""

import inspect
from typing import Any, Literal

from tidyuq.models.libraries import loaded
from tidyuq.models.protocol import OutcomeFamily

type Objective = Literal[
    "location",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "stable",
    "binary",
    "multiclass",
    "one_against_rest",
    "ranking",
    "other",
]
"""A location is a mean or a median, with no link. A Tweedie power below 0 is a stable law's."""

FAMILIES: dict[Objective, OutcomeFamily | None] = {
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": None,
    "stable": None,
    "quantile": None,
}
"""For the objectives whose outcomes are not taken to be normal."""

_OF_POWER: dict[float, Objective] = {0: "location", 1: "poisson", 2: "gamma"}
_OF_CLASS: dict[str, Objective] = {
    "PoissonRegressor": "poisson",
    "GammaRegressor": "gamma",
    "QuantileRegressor": "quantile",
}
_OF_LOSS: tuple[Objective, ...] = ("quantile", "tweedie", "poisson", "gamma")


def objective_of(model: Any) -> Objective:
    """That of a pipeline's last step."""
    if isinstance(model, loaded("sklearn.linear_model", "TweedieRegressor")):
        return _OF_POWER.get(model.power, "tweedie" if model.power > 1 else "stable")
    for name, objective in _OF_CLASS.items():
        if isinstance(model, loaded("sklearn.linear_model", name)):
            return objective
    if predicts_quantiles(model):
        return "quantile"
    settings = (getattr(model, name, None) for name in ("loss", "criterion"))
    loss = next((one.lower() for one in settings if isinstance(one, str)), "")
    return next((one for one in _OF_LOSS if one in loss), "other")


def predicts_quantiles(model: Any) -> bool:
    """Whether `predict` is told which quantiles to give, as that of a quantile forest is."""
    return "quantiles" in inspect.signature(model.predict).parameters
