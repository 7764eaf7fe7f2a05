"""Fitted boosters, alone or at the end of a pipeline or a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import as_dense
from tidyuq._core.objects import Floats
from tidyuq._frames import Labels, Name, Table, is_frame
from tidyuq._linear.families import BINOMIAL, GAUSSIAN, POISSON, Family
from tidyuq.models.boosting.catboost import CatBoost
from tidyuq.models.boosting.columns import BoosterColumns, with_levels
from tidyuq.models.boosting.library import Library
from tidyuq.models.boosting.lightgbm import LightGBM
from tidyuq.models.boosting.xgboost import XGBoost
from tidyuq.models.protocol import one_for_each_row, split_offset
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import routes, transformed, unwrap
from tidyuq.models.sklearn.objective import Objective
from tidyuq.predictions import Outcome, PredictionType

LIBRARIES = (XGBoost(), LightGBM(), CatBoost())
# For each objective that can have an offset, a family with its link.
_LINKS: dict[Objective, Family] = {
    "location": GAUSSIAN,
    "quantile": GAUSSIAN,
    "poisson": POISSON,
    "gamma": POISSON,
    "tweedie": POISSON,
    "binary": BINOMIAL,
}


def library_of(model: Any) -> Library | None:
    """The boosting library that a model is from, if any."""
    return next((library for library in LIBRARIES if library.owns(model)), None)


def direct_boosters(model: Any) -> list[Any]:
    """The boosters that get a model's whole input as it is, if they are all of one library."""
    ends = [route.steps for route in routes(model, [], None)]
    libraries = {library_of(steps[0]) if len(steps) == 1 else None for steps in ends}
    return [steps[0] for steps in ends] if len(libraries) == 1 and None not in libraries else []


def link_of(booster: Any, library: Library, n_classes: int) -> Family:
    """A family with the link on whose scale an offset is added."""
    if n_classes > 2 or (link := _LINKS.get(library.objective(booster))) is None:
        raise TidyuqError(
            f"{type(booster).__name__} takes an offset for two classes, or with an objective for "
            "means, medians, quantiles, counts or amounts. Make the offset a predictor."
        )
    return link


@dataclass(frozen=True, eq=False)
class FittedBooster(FittedSklearn):
    """A model whose last stage is a booster."""

    inputs: BoosterColumns | None = None
    """Where a matrix reaches the booster as it is, the frame that it stands for."""
    has_offset: bool = False
    start: float = 0.0
    """With an offset, the constant that is added to it before the first tree."""
    levels: Mapping[Name, Labels] = field(default_factory=dict)
    """Those of the text that a pipeline's steps pass on to the booster."""

    def types(self, outcome: Outcome) -> tuple[PredictionType, ...]:
        if self.classes is None:
            return ("numeric",)
        has_score = "score" in super().types(outcome) and not self.has_offset
        return ("class", "prob", "score") if has_score else ("class", "prob")

    def preprocess(self, x: Any) -> Any:
        if self.inputs is not None:
            return self.inputs.frame(x) if self.inputs.known and not is_frame(x) else x
        x, offset = split_offset(x, self.has_offset)
        x = super().preprocess(x)
        if offset is None:
            return x
        return (
            Table.of(x).assign({".offset": offset}) if is_frame(x) else np.c_[as_dense(x), offset]
        )

    def predict(self, x: Any) -> Floats:
        booster, library = self._booster, self._library
        x, offset = split_offset(x, self.has_offset)
        if offset is None:
            made = library.predict(booster, self._input(x), classifies=self.classes is not None)
        else:
            # An offset is in log-odds of the event, which need not be the booster's second class.
            eta = self.start + offset * (1 if self.classes is None else self._event_sign)
            made = self._link.mean(eta + library.sum_of_trees(booster, self._input(x)))
        made = np.asarray(one_for_each_row(made, x), float)
        if self.classes is None:
            return self._one_outcome(made)
        if self._objective == "one_against_rest":  # each class has a sigmoid of its own
            made = made / made.sum(axis=1, keepdims=True)
        if len(self._codes) == 1:  # it is still fitted as if there were a second class
            made = np.ones((len(made), 1))
        return self._of_all_classes(np.column_stack([1 - made, made]) if made.ndim == 1 else made)

    @property
    def _predicts_the_likeliest(self) -> bool:
        return self.has_offset or self._library.predicts_the_likeliest(self._booster)

    def _call(self, method: str, x: Any) -> Any:
        x = self._input(x)
        if self.inputs is not None and self.inputs.is_matrix(x):
            x = self.inputs.frame(x)
        return np.asarray(getattr(self._booster, method)(x))

    def _input(self, x: Any) -> Any:
        if self.inputs is None:
            steps = unwrap(self.model)[0]
            return with_levels(transformed(steps, self.as_input(x)), self.levels)
        if self.inputs.is_matrix(x) and not self._library.is_plain(self._booster):
            return self.inputs.frame(x)
        return self.as_input(x)

    @cached_property
    def _booster(self) -> Any:
        return unwrap(self.model)[1]

    @cached_property
    def _library(self) -> Library:
        library = library_of(self._booster)
        assert library is not None
        return library

    @cached_property
    def _objective(self) -> Objective:
        return self._library.objective(self._booster)

    @cached_property
    def _link(self) -> Family:
        return link_of(self._booster, self._library, len(self.classes or ()))
