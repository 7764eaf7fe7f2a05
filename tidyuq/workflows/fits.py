"""The fits of one workflow on many splits, however they were computed, and what they predict."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._core.attempts import Attempt
from tidyuq._core.checks import counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import memory_limit
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Labels, Table
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.metrics.engine import Metric
from tidyuq.models.coefficients import INTERCEPT, Coefficients
from tidyuq.models.solver import LinearSolver
from tidyuq.predictions import Estimates, Outcome, Predictions, PredictionType
from tidyuq.resampling.absent_levels import absent_levels
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fit import FittedWorkflow

# What bounding a score holds at its peak, for each held-out prediction.
_BYTES_PER_ENTRY = 160


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The entries of all splits end to end. An entry is one split's prediction of one row."""

    predictions: Predictions
    sizes: Ints
    """How many entries each split has."""

    @property
    def rows(self) -> Ints:
        """Each entry's row of the data."""
        return self.predictions.positions

    @cached_property
    def owners(self) -> Ints:
        """The position of each entry's split."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def entries(self, position: int) -> slice:
        """The entries of one split."""
        return slice(self._ends[position], self._ends[position + 1])

    def take(self, positions: Ints) -> HeldOut:
        """The entries of some of the splits."""
        parts = [np.arange(self._ends[at], self._ends[at + 1]) for at in positions]
        kept = np.concatenate([np.empty(0, np.intp), *parts])
        return HeldOut(self.predictions.take(kept), self.sizes[positions])

    def emptied(self, skipped: Bools) -> HeldOut:
        """With no entries for the splits that are skipped."""
        if not skipped.any():
            return self
        kept = np.flatnonzero(~skipped[self.owners])
        return HeldOut(self.predictions.take(kept), self.sizes * ~skipped)

    @cached_property
    def _ends(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.sizes)])


def assessment_rows(splits: Splits, failed: Bools) -> tuple[Ints, Ints]:
    """The assessment rows end to end, and how many each split has. One that failed has none."""
    if splits.scheme.kind == "bootstrap" and len(splits):
        count = len(splits[0].assessment_rows) * len(splits)
        if count > (most := memory_limit() // _BYTES_PER_ENTRY):
            raise TidyuqError(
                f"This needs about {count:,} held-out predictions at once, and the limit for this "
                f"memory is {most:,}. Use fewer resamples, or `vfold_cv`; plain `collect_metrics` "
                "has no such limit."
            )
    sizes = np.zeros(len(splits), np.intp)
    rows, sizes[~failed] = splits.scheme.assessments(splits.numbers[~failed])
    return rows, sizes


NO_FITS = "None of these splits has a fit. See `collect_notes` for the cause."

type BlockPredictor = Callable[[slice], Floats]
"""For some new rows, every model's predictions on its own scale (models × rows [× classes])."""


@dataclass(frozen=True, eq=False)
class SplitModels(ABC):
    """The models of many splits, with none of their data: what intervals keep, to predict with."""

    outcome: Outcome
    workflow_description: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def predictor(self, table: Table, kind: PredictionType = "numeric") -> BlockPredictor:
        """Predictions of new rows, which the caller asks for in blocks to bound memory."""

    @property
    def description(self) -> str:
        return f"{counted(len(self), 'fit')} of {self.workflow_description}"


@dataclass(frozen=True, eq=False)
class Fits(ABC):
    """One fit for each split, by position."""

    description: str
    frame: ModelFrame
    splits: Splits
    seed: int
    refit: Callable[[Splits], Fits]
    """Fits the same workflow on other splits of the data, such as the original data."""

    @property
    @abstractmethod
    def attempts(self) -> Sequence[Attempt[Any]]:
        """The errors and warnings of each fit."""

    @property
    @abstractmethod
    def held_out(self) -> HeldOut:
        """The held-out predictions, on the model's scale. A fit that failed has none."""

    @property
    @abstractmethod
    def solver(self) -> LinearSolver | None:
        """The linear solver that gives the same numbers, if there is one."""

    @abstractmethod
    def fit(self, position: int) -> FittedWorkflow | None:
        """One split's fit; None if it failed."""

    @abstractmethod
    def models(self) -> SplitModels:
        """The fits that succeeded, without the data."""

    @abstractmethod
    def take(self, positions: Ints) -> Self:
        """The fits of some of the splits."""

    @abstractmethod
    def _raw_coefficients(self) -> Coefficients: ...

    def __len__(self) -> int:
        return len(self.splits)

    def usual_metrics(self) -> Sequence[Metric]:
        """What resampling reports of the workflow's steps."""
        return ()

    @property
    def failed(self) -> Bools:
        return np.array([one.error is not None for one in self.attempts], bool)

    def coefficients(self) -> Coefficients:
        """One row per fit, with NaN for a term that its analysis rows cannot determine."""
        found = self._raw_coefficients()
        if not self.frame.encoder.dummies:
            return found
        # A penalty gives every dummy a value, but without its rows that value means something else.
        lost = {term: mask for term, mask in self._terms_without_rows().items() if mask.any()}
        nowhere = np.zeros(len(self), bool)
        return found.only(~np.column_stack([lost.get(term, nowhere) for term in found.terms]))

    def _terms_without_rows(self) -> dict[str, Bools]:
        """For each dummy and the intercept, which splits lack its level or its reference level."""
        frame = self.frame
        x, lost = frame.encoded.in_place, {INTERCEPT: np.zeros(len(self), bool)}
        for columns in frame.encoder.dummies:
            numbers = np.arange(len(columns) + 1)
            codes = np.nan_to_num(x[:, columns] @ numbers[1:]).astype(np.intp)
            labels = Labels(np.where(frame.usable, codes, -1), tuple(numbers))
            reference, *levels = (absent_levels(self.splits, labels) | (labels.counts() == 0)).T
            lost[INTERCEPT] |= reference
            for column, level in zip(columns, levels, strict=True):
                lost[frame.encoder.terms[column]] = reference | level
        return lost


def succeeded(fits: Fits) -> Fits:
    """The fits that did not fail, of which there must be one."""
    if fits.failed.all():
        raise TidyuqError(NO_FITS)
    return fits.take(np.flatnonzero(~fits.failed))


def joined_estimates(parts: Sequence[Predictions]) -> Estimates:
    """The estimates of several sets of rows, end to end."""
    kinds = parts[0].estimates
    return {kind: np.concatenate([one.estimates[kind] for one in parts]) for kind in kinds}
