"""Finds the adapter for whatever a user passes as a model."""

import copy
from functools import partial
from typing import Any

from tidyuq._checks import show
from tidyuq.errors import TidyuqError
from tidyuq.fitting.models.base import Model
from tidyuq.fitting.models.sklearn_model import SklearnModel
from tidyuq.fitting.models.statsmodels_model import StatsmodelsModel, from_statsmodels


def adapt(model: Any) -> Model:
    """The model behind the engine's contract. A fitted estimator is taken back to its settings."""
    if isinstance(model, Model):
        return model
    if from_statsmodels(model.func if isinstance(model, partial) else model):
        return StatsmodelsModel(partial(model))
    if from_statsmodels(type(model)) or getattr(model, "__name__", "") == "from_formula":
        raise TidyuqError(
            "Give `model` a statsmodels class such as `sm.OLS`, or `functools.partial(sm.GLM, "
            "family=...)`. For results that are already fitted, use `tq.prefit`."
        )
    if hasattr(model, "__name__") and callable(model):
        raise TidyuqError(f"`model` is {model.__name__} itself. Call it: `{model.__name__}()`.")
    if not hasattr(model, "fit") or not hasattr(model, "predict"):
        raise TidyuqError(
            "`model` must be a scikit-learn estimator, a statsmodels class or one of tidyuq's "
            f"models such as `tq.linear_reg()`, not {show(model)}."
        )
    if not hasattr(model, "get_params"):
        return SklearnModel(copy.deepcopy(model))
    from sklearn.base import clone

    return SklearnModel(clone(model))
