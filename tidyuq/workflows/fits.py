"""The fits of one workflow on many splits, however they were computed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._frames import Labels, Table
from tidyuq._objects import Bools, Floats, Ints
from tidyuq._parallel import Attempt
from tidyuq._random import model_seed
from tidyuq.models.protocol import INTERCEPT, Coefficients
from tidyuq.predictions.predictions import Estimates, PredictionType
from tidyuq.resampling.absence import absent_levels
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.prepared import PreparedWorkflow

Predictor = Callable[[slice], Floats]
"""For some new rows, every fit's predictions on the model's scale (fits × rows [× classes])."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each split's predictions of its assessment rows, end to end, on the model's scale."""

    rows: Ints
    sizes: Ints
    estimates: Estimates


@dataclass(frozen=True, eq=False)
class Fits(ABC):
    """One fit for each split, by position."""

    prepared: PreparedWorkflow
    splits: Splits
    seed: int

    @property
    @abstractmethod
    def attempts(self) -> Sequence[Attempt[Any]]:
        """The errors and warnings of each fit."""

    @property
    @abstractmethod
    def held_out(self) -> HeldOut:
        """The held-out predictions. A fit that failed has none."""

    @abstractmethod
    def fit(self, position: int) -> Fit | None:
        """One split's fit; None if it failed."""

    @abstractmethod
    def predictor(self, table: Table, kind: PredictionType = "numeric") -> Predictor:
        """Predictions of new rows, which the caller asks for in blocks to bound memory."""

    @abstractmethod
    def take(self, positions: Ints) -> Self:
        """The fits of some of the splits."""

    @abstractmethod
    def _raw_coefficients(self, with_std_errors: bool) -> Coefficients: ...

    def __len__(self) -> int:
        return len(self.splits)

    @property
    def failed(self) -> Bools:
        return np.array([one.error is not None for one in self.attempts], bool)

    def require_models(self) -> None:  # noqa: B027
        """Raise if the fitted models were not kept."""

    def coefficient_tables(self) -> Coefficients | None:
        """What `tidy` reads from each split's `fit`, if it can be had without making those.

        It holds only where every term has an estimate.
        """
        return None

    def coefficients(self, *, with_std_errors: bool = False) -> Coefficients:
        """One row per fit, with NaN for a term that its analysis rows cannot determine."""
        found = self._raw_coefficients(with_std_errors)
        if not self.prepared.encoder.dummies:
            return found
        # A penalty gives every dummy a value, but without its rows that value means something else.
        lost = {term: mask for term, mask in self._terms_without_rows().items() if mask.any()}
        nowhere = np.zeros(len(self), bool)
        return found.only(~np.column_stack([lost.get(term, nowhere) for term in found.terms]))

    def _terms_without_rows(self) -> dict[str, Bools]:
        """For each dummy and the intercept, which splits lack its level or its reference level."""
        prepared = self.prepared
        x, lost = np.asarray(prepared.encoded.x), {INTERCEPT: np.zeros(len(self), bool)}
        for columns in prepared.encoder.dummies:
            numbers = np.arange(len(columns) + 1)
            codes = np.nan_to_num(x[:, columns] @ numbers[1:]).astype(np.intp)
            labels = Labels(np.where(prepared.usable, codes, -1), tuple(numbers))
            reference, *levels = (absent_levels(self.splits, labels) | (labels.counts() == 0)).T
            lost[INTERCEPT] |= reference
            for column, level in zip(columns, levels, strict=True):
                lost[prepared.encoder.terms[column]] = reference | level
        return lost

    def _with_splits(self, positions: Ints, **changes: Any) -> Self:
        return replace(self, splits=self.splits.take(positions), **changes)


def fit_split(prepared: PreparedWorkflow, splits: Splits, seed: int, position: int) -> Fit:
    """The plain route for one split. Its seed depends only on `seed` and the split's number."""
    number = int(splits.numbers[position])
    if isinstance(splits.scheme, Altering):
        table = splits.scheme.analysis_table(splits.table, number)
        prepared = prepared.with_values(table, splits.scheme.altered)
    return prepared.fit(
        splits.scheme.analysis(number), model_seed(seed, number), splits.scheme.clusters
    )
