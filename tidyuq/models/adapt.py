"""Finds the adapter for whatever a user passes as a model."""

import copy
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq.models.protocol import Model
from tidyuq.models.sklearn.inspection import nested
from tidyuq.models.sklearn.model import SklearnModel
from tidyuq.models.statsmodels.classes import derives_from, families, from_statsmodels
from tidyuq.models.statsmodels.model import StatsmodelsModel


def adapt(model: Any) -> Model:
    """Any supported model as a `Model`. A fitted estimator is taken back to its settings."""
    if isinstance(model, Model):
        return model
    kind = model.func if isinstance(model, partial) else model
    if derives_from(kind, "Model") or (
        isinstance(kind, type) and issubclass(kind, families("Family"))
    ):
        _refuse_bound_rows(partial(model))
        return StatsmodelsModel(partial(model))
    # `smf.ols` and its like are methods of a model class.
    if from_statsmodels(model) or derives_from(getattr(model, "__self__", None), "Model"):
        raise TidyuqError(
            "Give `model` a statsmodels class such as `sm.OLS`, or `functools.partial(sm.GLM, "
            "family=...)`. For results that are already fitted, use `tq.prefit`."
        )
    if hasattr(model, "__name__") and callable(model):
        raise TidyuqError(f"`model` is {model.__name__} itself. Call it: `{model.__name__}()`.")
    # A stack with the default last model hides `predict` until it is fitted.
    predicts = hasattr(model, "predict") or any(
        hasattr(part, "final_estimator") for part in nested(model)
    )
    if not hasattr(model, "fit") or not predicts:
        raise TidyuqError(
            "`model` must be a scikit-learn estimator, a statsmodels class or one of tidyuq's "
            f"models such as `tq.linear_reg()`, not {show(model)}."
        )
    if not hasattr(model, "get_params"):
        return SklearnModel(copy.deepcopy(model))
    from sklearn.base import clone

    return SklearnModel(clone(model))


def _refuse_bound_rows(constructor: partial[Any]) -> None:
    # A bootstrap has as many rows as the data, so statsmodels would pair them up wrongly, unawares.
    arrays = [name for name, value in constructor.keywords.items() if np.ndim(value)]
    if arrays:
        raise TidyuqError(
            f"`model` binds an array to {listing(arrays)}, which cannot follow the rows when they "
            "are resampled or new. Give weights as `weights=`; otherwise fit the model in a "
            "function of your own, and pass that to `tq.map` or `int_pctl`."
        )
