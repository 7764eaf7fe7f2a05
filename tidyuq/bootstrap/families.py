"""Which distribution a fitted model of any library takes its outcome to have."""

from tidyuq.models.glm import FittedGlm
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.models.statsmodels.model import from_statsmodels
from tidyuq.workflows.fit import Fit

# The distribution that a model's class, family or loss stands for.
_FAMILIES = {
    "gaussian": "normal",
    "ols": "normal",
    "poisson": "poisson",
    "poissonregressor": "poisson",
    "count:poisson": "poisson",
    "gamma": "gamma",
    "gammaregressor": "gamma",
    "reg:gamma": "gamma",
}
_TWEEDIE_POWERS = {0: "normal", 1: "poisson", 2: "gamma"}


def family_of(fit: Fit) -> str | None:
    """The distribution of the outcome, or "classes"; None if it is one that is not drawn."""
    model = fit.model
    if fit.outcome.classes is not None:
        return "classes"
    if isinstance(model, FittedGlm):
        return _FAMILIES[type(model.specification.family).__name__.lower()]
    if from_statsmodels(type(model)):
        return _FAMILIES.get(type(getattr(model.model, "family", model.model)).__name__.lower())
    final = unwrap(model)[1]
    if type(final).__name__ == "TweedieRegressor":
        return _TWEEDIE_POWERS.get(final.power)
    settings = (getattr(final, name, None) for name in ("loss", "criterion", "objective"))
    names = [str(name).lower() for name in (type(final).__name__, *settings)]
    if any("quantile" in name or "tweedie" in name for name in names):
        return None
    return next((_FAMILIES[name] for name in names if name in _FAMILIES), "normal")
