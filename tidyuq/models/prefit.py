"""Models that were fitted elsewhere: what they predict, and which columns they read."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Labels, Name, backend_named
from tidyuq.formula.encoding import (
    Encoder,
    RawColumns,
)
from tidyuq.models.boosting.fitted import FittedBooster, direct_boosters, library_of
from tidyuq.models.prefit_inputs import (
    OtherColumn,
    WithOffset,
    by_position,
    check_known,
    classes_of,
)
from tidyuq.models.protocol import FittedModel
from tidyuq.models.sklearn.columns import fitted_columns
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.models.sklearn.missing import accepts_missing
from tidyuq.models.statsmodels.classes import (
    from_statsmodels,
)
from tidyuq.models.statsmodels.model import FittedStatsmodels
from tidyuq.models.statsmodels.prefit import with_inputs, wrap_results
from tidyuq.predictions import Numeric, Outcome


def adapt_fitted(
    model: Any,
    outcome: Name,
    predictors: list[Name] | None,
    event: object,
    classes: Sequence[Any] | None,
    offset: str | None,
) -> tuple[FittedModel, Outcome, Encoder, bool]:
    """A copy of a fitted model, its outcome and inputs, and whether it takes missing values."""
    fitted = wrap_fitted(model, event) if classes is None else _with_classes(model, classes, event)
    predicted = (
        Numeric(column=outcome)
        if fitted.classes is None
        else replace(fitted.classes, column=outcome)
    )
    if isinstance(fitted, FittedStatsmodels):
        fitted, encoder = with_inputs(fitted, outcome, predictors, offset)
        return fitted, predicted, encoder, False
    encoder = _sklearn_inputs(model, outcome, predictors)
    if offset is not None:
        if not isinstance(fitted, FittedBooster):
            raise TidyuqError(
                f"`offset` is for statsmodels results and boosters, not for "
                f"{type(model).__name__}. To fit a model with one, give `tq.workflow` a formula "
                "with `offset()`."
            )
        fitted, encoder = replace(fitted, has_offset=True), WithOffset.of(encoder, offset)
    model = copy.deepcopy(model)  # so that refitting the original does not change this
    fitted = replace(fitted, model=model, terms=encoder.terms or fitted.terms)
    return fitted, predicted, encoder, bool(direct_boosters(model)) or accepts_missing(model)


def wrap_fitted(model: Any, event: object = None) -> FittedSklearn | FittedStatsmodels:
    """The adapter for a library's own fitted object."""
    if from_statsmodels(model):
        return wrap_results(model, event)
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
    if library := library_of(final := unwrap(model)[1]):
        return _wrap_booster(model, np.asarray(library.native_classes(final)).tolist(), event)
    count = getattr(model, "n_features_in_", 0)
    terms = getattr(model, "feature_names_in_", [f"x{at}" for at in range(count)])
    return FittedSklearn(
        model, tuple(map(str, terms)), classes_of(labels, event) if labels else None
    )


def _wrap_booster(model: Any, labels: list[Any], event: object) -> FittedBooster:
    terms = tuple(map(str, getattr(model, "feature_names_in_", ())))
    if not labels:
        return FittedBooster(model, terms, None)
    classes = classes_of(labels, event)
    return FittedBooster(model, terms, classes, codes=Labels.of(labels).recode(classes.names))


def _with_classes(model: Any, values: Sequence[Any], event: object) -> FittedSklearn:
    """A classifier of 0, 1 and so on, with the classes that those stand for."""
    fitted, labels = wrap_fitted(model), Labels.of(np.asarray(values, object).tolist())
    numbers = tuple(map(str, range(len(labels.levels))))
    own = fitted.classes.names if fitted.classes else ()
    if not isinstance(fitted, FittedSklearn) or own != numbers or len(labels) != len(numbers):
        raise TidyuqError(
            f"`classes` must name each of a classifier's classes 0, 1 and so on once, but it has "
            f"{listing(values)} and {type(model).__name__} predicts {listing(own) or 'numbers'}. "
            "Give one name for each, or leave it out."
        )
    classes = classes_of(list(labels.levels), event)
    return replace(fitted, classes=classes, codes=labels.recode(classes.names))


def _sklearn_inputs(model: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of anything with scikit-learn's interface."""
    if (direct := direct_boosters(model)) and (library := library_of(direct[0])):
        columns = library.fitted_columns(direct[0], predictors)
        if columns is None:
            return by_position(library.width(direct[0]), outcome, predictors)
        check_known(columns.columns, predictors)
        is_plain = library.is_plain(unwrap(model)[1])
        return columns if is_plain else columns.in_frames()
    steps, final = unwrap(model)
    owners = [model] if steps else [model, final]
    for owner in owners:
        if (known := getattr(owner, "feature_names_in_", None)) is not None:
            check_known(list(known), predictors)
            return fitted_columns(model, list(known))
    for owner in owners:
        if count := getattr(owner, "n_features_in_", None):
            return by_position(count, outcome, predictors)
    if predictors is None:
        return OtherColumn(outcome, as_frame=True)
    return RawColumns(tuple(predictors), tuple(map(str, predictors)), backend_named("pandas"))
