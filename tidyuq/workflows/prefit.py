"""Models that were fitted elsewhere."""

import copy
import re
from dataclasses import replace
from typing import Any

import numpy as np

from tidyuq._checks import show
from tidyuq._frames import Labels, Name, Names, as_names
from tidyuq.errors import TidyuqError
from tidyuq.models.prefit import CONSTANTS, design_names, sklearn_inputs, statsmodels_inputs
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.missing import accepts_missing
from tidyuq.models.statsmodels.classes import are_proportions, predicts_classes, require_row_by_row
from tidyuq.models.statsmodels.model import FittedStatsmodels, from_statsmodels
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.outcome import Outcome
from tidyuq.workflows.fit import Fit


def prefit(
    model: Any, outcome: Name, predictors: Names | None = None, *, event: object = None
) -> Fit:
    """Wrap a model that is already fitted.

    Parameters
    ----------
    model
        A fitted scikit-learn estimator, statsmodels results, or any object with ``predict``.
    outcome : str
        The column that it predicts, in the units that it predicts.
    predictors : list of str, optional
        Its input columns, in order. Needed only if it was fitted on an array of several columns.
    event : optional
        The class of interest. A binomial model of proportions predicts numbers without it, and the
        classes 0 and 1 with it.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.linear_model import Ridge
    >>> data = tq.datasets.concrete()
    >>> ridge = Ridge().fit(data[["cement", "age"]], data["compressive_strength"])
    >>> tq.prefit(ridge, "compressive_strength").predict(data).shape
    (1030, 1)
    """
    if isinstance(model, type | Fit) or not hasattr(model, "predict"):
        raise TidyuqError(f"`model` must be a fitted model with `predict`, not {show(model)}.")
    fitted = wrap_fitted(model, event)
    named = None if predictors is None else as_names(predictors)
    if isinstance(fitted, FittedStatsmodels):
        require_row_by_row(type(model.model))
        fitted = replace(fitted, model=_copy_of_results(model))
        encoder, takes_missing = statsmodels_inputs(model, outcome, named), False
    else:
        model = copy.deepcopy(model)  # so that refitting the original does not change this
        encoder = sklearn_inputs(model, outcome, named)
        fitted = FittedSklearn(model, encoder.terms or fitted.terms, fitted.classes)
        takes_missing = accepts_missing(model)
    description = f"{outcome} with a prefitted {type(model).__name__}"
    return Fit(description, Outcome(outcome, None, fitted.classes), encoder, fitted, takes_missing)


def wrap_fitted(model: Any, event: object = None) -> FittedSklearn | FittedStatsmodels:
    """The adapter for a library's own fitted object."""
    if from_statsmodels(type(model)):
        return _wrap_statsmodels(model, event)
    if hasattr(model, "__sklearn_tags__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(model)
        except NotFittedError:
            raise TidyuqError(
                f"This {type(model).__name__} is not fitted. Fit it, or use `tq.workflow`."
            ) from None
    labels = np.asarray(getattr(model, "classes_", [])).tolist()
    count = getattr(model, "n_features_in_", 0)
    terms = getattr(model, "feature_names_in_", [f"x{at}" for at in range(count)])
    return FittedSklearn(model, tuple(map(str, terms)), _classes(labels, event) if labels else None)


def _copy_of_results(results: Any) -> Any:
    """A deep copy that shares the parsed formula, which holds the variables of its author.

    Left alone, statsmodels would evaluate the formula again, among the variables of this module.
    """
    data = results.model.data
    twin = object.__new__(type(data))
    parsed = [vars(data).get(name) for name in ("design_info", "model_spec")]
    copied = {id(data): twin, **{id(one): one for one in parsed}}
    vars(twin).update(copy.deepcopy(vars(data), copied))
    return copy.deepcopy(results, copied)


def _classes(values: list[Any], event: object) -> Classes:
    labels = Labels.of(values)
    return Classes.of(labels, labels.names, event)


def _wrap_statsmodels(results: Any, event: object) -> FittedStatsmodels:
    if not hasattr(results, "params"):
        raise TidyuqError(
            f"This {type(results).__name__} is not fitted. Pass what `.fit()` returns."
        )
    model = results.model
    names = [] if hasattr(model, "formula") else design_names(model)
    constant_at = next((at for at, name in enumerate(names) if name in CONSTANTS), None)
    if not predicts_classes(type(model), getattr(model, "family", None)):
        return FittedStatsmodels(results, None, constant_at)
    if event is None and are_proportions(np.asarray(model.endog, float)):
        return FittedStatsmodels(results, None, constant_at)
    # A text outcome is spelt "y[level]"; of two, a GLM models the first.
    spelt = getattr(model, "_ynames_map", None)
    spelt = list(spelt.values()) if spelt else np.atleast_1d(model.endog_names).tolist()
    levels = [re.sub(r"^.*?\[(.*)\]$", r"\1", str(name)) for name in spelt]
    if type(model).__name__ == "MNLogit":
        classes = _classes(levels, event)
        codes = [classes.names.index(level) for level in levels]
        return FittedStatsmodels(results, classes, constant_at, codes)
    is_text = len(levels) == 2 and levels != spelt
    classes = _classes(levels if is_text else [0, 1], event)
    modelled = classes.names.index(levels[0] if is_text else "1")
    return FittedStatsmodels(results, classes, constant_at, None, modelled)
