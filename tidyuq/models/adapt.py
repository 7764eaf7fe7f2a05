"""Finds the adapter for whatever a user passes as a model."""

import copy
from functools import partial
from typing import Any

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq.models.boosting.fitted import library_of
from tidyuq.models.boosting.model import BoostedModel, holds_booster
from tidyuq.models.protocol import Model
from tidyuq.models.sklearn.inspection import is_frozen, nested
from tidyuq.models.sklearn.model import SklearnModel
from tidyuq.models.statsmodels.classes import derives_from, families, from_statsmodels
from tidyuq.models.statsmodels.model import StatsmodelsModel


def adapt(model: Any) -> Model:
    """A copy of any supported model as a `Model`. A fitted estimator keeps only its settings."""
    if isinstance(model, Model):
        return copy.deepcopy(model)
    kind = model.func if isinstance(model, partial) else model
    if derives_from(kind, "Model") or (
        isinstance(kind, type) and issubclass(kind, families("Family"))
    ):
        return StatsmodelsModel(partial(model))
    # `smf.ols` and its like are methods of a model class.
    if from_statsmodels(model) or derives_from(getattr(model, "__self__", None), "Model"):
        raise TidyuqError(
            "Give `model` a statsmodels class such as `sm.OLS`, or `functools.partial(sm.GLM, "
            "family=...)`. For results that are already fitted, use `tq.prefit`."
        )
    if hasattr(model, "__name__") and callable(model):
        raise TidyuqError(f"`model` is {model.__name__} itself. Call it: `{model.__name__}()`.")
    if (library := library_of(model)) and library.is_native(model):
        raise TidyuqError(
            f"`model` is a native {type(model).__name__}, which cannot be refitted. Give its "
            "library's regressor or classifier or, if it is fitted, wrap it with `tq.prefit`."
        )
    # A stack with the default last model hides `predict` until it is fitted.
    predicts = hasattr(model, "predict") or any(
        hasattr(part, "final_estimator") for part in nested(model)
    )
    if not hasattr(model, "fit") or not predicts:
        raise TidyuqError(
            "`model` must be a scikit-learn estimator, a statsmodels class or one of tidyuq's "
            f"models such as `tq.linear_reg()`, not {show(model)}."
        )
    return (BoostedModel if holds_booster(model) else SklearnModel)(_unfitted(model))


def _unfitted(value: Any) -> Any:
    """scikit-learn's `clone`, except that other libraries' models get their settings whole.

    `clone` takes apart any setting that has `get_params`, which empties the terms of a pygam model.
    """
    if type(value) is dict:
        return {key: _unfitted(one) for key, one in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_unfitted, value))
    if isinstance(value, type) or not (hasattr(value, "get_params") and hasattr(value, "fit")):
        return copy.deepcopy(value)
    from sklearn.base import clone

    settings = value.get_params(deep=False)
    if _is_foreign(value):
        return type(value)(**_unfitted(settings))
    foreign = {key: one for key, one in settings.items() if any(map(_is_foreign, nested(one)))}
    if not foreign or is_frozen(value):
        return clone(value)
    shell = copy.copy(value)
    vars(shell).update(dict.fromkeys(foreign))
    twin = clone(shell)
    vars(twin).update(_unfitted(foreign))
    return twin


def _is_foreign(part: Any) -> bool:
    """Whether it is a model that does not say how it is cloned."""
    return hasattr(part, "fit") and not hasattr(part, "__sklearn_clone__")
