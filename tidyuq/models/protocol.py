"""The contract between the fitting engine and a model library."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tidyuq._checks import listing
from tidyuq._frames import Labels, Name, Table
from tidyuq._kernels.regression import Regression
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.errors import TidyuqError
from tidyuq.formula.encoding import RawColumns
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.outcome import Mode
from tidyuq.predictions.predictions import Estimates, PredictionType

INTERCEPT = "(Intercept)"

Baseline = frozenset[tuple[str, str]]
"""The columns and reference levels from which a coefficient is measured."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that one fit may see."""

    x: Any
    """A matrix with no intercept column or, for a model that accepts frames, raw columns."""
    y: Floats
    """Numbers on the model's scale, or codes into `classes`."""
    weights: Floats | None
    rows: Ints
    """Each row's position in the user's frame; copies of a row share it."""
    terms: tuple[str, ...]
    intercept: bool
    classes: Classes | None
    seed: int
    clusters: Ints | None = None
    """Where the splits keep groups together, the group of each row of the user's frame."""

    @property
    def coefficient_names(self) -> list[str]:
        return [INTERCEPT] * self.intercept + list(self.terms)

    def events(self, model_name: str) -> Floats:
        """1 for the event and 0 for the other class, for a model that knows only two."""
        if self.classes is None or len(self.classes) != 2:
            found = "numbers" if self.classes is None else listing(self.classes.names)
            raise TidyuqError(
                f"{model_name} needs an outcome with two classes, not {found}. For more, use "
                "scikit-learn's LogisticRegression or statsmodels' MNLogit."
            )
        return np.asarray(self.y == self.classes.event, float)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Coefficients by name. Arrays have one value per term, or one row of them per fit."""

    terms: list[str]
    estimates: Floats
    std_errors: Floats | None = None
    residual_df: Floats | float = np.inf
    event: str | None = None
    """The class whose log-odds or margin they give."""
    classes: list[str] | None = None
    """With several classes, the one that each coefficient belongs to."""
    baselines: dict[str, Baseline] = field(default_factory=dict)
    """By term, where the model chose its own reference levels."""

    def only(self, estimable: Bools) -> Self:
        """With no value for the terms that the data cannot determine."""
        errors = None if self.std_errors is None else np.where(estimable, self.std_errors, np.nan)
        return replace(
            self, estimates=np.where(estimable, self.estimates, np.nan), std_errors=errors
        )

    def keys(self) -> dict[str, Labels]:
        """The columns that say what each coefficient is."""
        keys = {"term": Labels.of(self.terms)}
        if self.classes is not None:
            keys[".class"] = Labels.of(self.classes)
        if self.event is not None:
            keys[".event"] = Labels.constant(self.event, len(self.terms))
        return keys


@dataclass(frozen=True, eq=False)
class Detail:
    """One block of rows in a further type of prediction, on the model's scale."""

    estimates: Estimates
    measures: dict[str, Floats] = field(default_factory=dict)
    """Further columns, with a number for each row."""
    keys: dict[str, int] = field(default_factory=dict)
    """Columns that tell this block from the others."""


class FittedModel(ABC):
    """A fitted model behind one interface."""

    model: Any
    """The library's own fitted object."""

    @property
    def may_overwrite(self) -> bool:
        """Whether `predict` needs its own copy of the input."""
        return True

    @property
    @abstractmethod
    def types(self) -> tuple[PredictionType, ...]:
        """What it can predict."""

    @abstractmethod
    def predict(self, x: Any, types: Collection[PredictionType]) -> Estimates:
        """Predictions of at least these types, on the model's scale, for one or more rows."""

    def moments(self, x: Any) -> Floats | None:
        """For a model with a predictive distribution: mean, model variance and noise variance.

        The three rows are on the model's scale.
        """
        return None

    @property
    def varies_with_the_rows(self) -> bool:
        """Whether the model variance shows how far other training rows would move the fit."""
        return True

    @property
    def n_draws(self) -> float:
        """How many members' mean and spread give `moments`; infinite if those are exact."""
        return np.inf

    @property
    def detail_types(self) -> tuple[str, ...]:
        """Further values of `type` that `Fit.predict` takes for this model."""
        return ()

    def details(self, x: Any, kind: str) -> list[Detail]:
        """The blocks of one of `detail_types`. Unlike in `predict`, `x` may have no rows."""
        raise NotImplementedError

    def coefficients(self) -> Coefficients:
        """The coefficients, for a model that has them."""
        name = "An ensemble" if "members" in self.detail_types else type(self.model).__name__
        raise TidyuqError(
            f"{name} has no coefficients. Map a function of your own over "
            'the fits instead, as in `.mutate(x=tq.map(".fit", lambda fit: ...))`.'
        )


class Model(ABC):
    """A model that has not been fitted. `workflow` accepts any subclass."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The model as it appears in summaries and messages."""

    @property
    @abstractmethod
    def mode(self) -> Mode | None:
        """What it predicts; None if that depends on the outcome."""

    @property
    def accepts_missing(self) -> bool:
        return False

    @property
    def accepts_frames(self) -> bool:
        """Whether `variables` hands it raw columns, and not a numeric matrix."""
        return False

    def for_outcome(self, table: Table, name: Name) -> Self:
        """This model, settled for an outcome whose values decide what it predicts."""
        return self

    def raw_columns(self, table: Table, columns: Sequence[Name]) -> RawColumns:
        """How `variables` hands these columns over, if it `accepts_frames`."""
        takes_gaps = frozenset(columns if self.accepts_missing else ())
        terms = tuple(map(str, columns))
        return RawColumns(tuple(columns), terms, table.backend, takes_gaps=takes_gaps)

    @property
    def accepts_weights(self) -> bool:
        return True

    @property
    def weights_are_repeats(self) -> bool:
        """Whether a weight of 2 is known to give the same fit as a second copy of the row."""
        return self.is_kernel

    @property
    def only_reads(self) -> bool:
        """Whether `fit` neither changes nor keeps its input, and so needs no copy of it."""
        return self.is_kernel

    @property
    def is_kernel(self) -> bool:
        """Whether `fit` is just `as_regression`, solved.

        Such a model has standard errors, honours weights exactly, leaves its input alone, and is
        quicker in blocks than on workers.
        """
        return False

    @abstractmethod
    def fit(self, training: TrainingSet) -> FittedModel:
        """Fit a fresh copy."""

    def as_regression(self, training: TrainingSet) -> Regression | None:
        """The kernel that gives the same numbers as `fit`, if there is one, for fits in blocks."""
        return None

    def check_refits(self) -> None:  # noqa: B027
        """Raise if fitting would not start from scratch, as resampling needs."""
