"""What a calibration method is, and what every method must know about its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from tidyuq._checks import show
from tidyuq._objects import Bools, Floats, Ints
from tidyuq._parallel import Attempt
from tidyuq.errors import TidyuqError, TidyuqWarning
from tidyuq.metrics.classes import Classes


class Map(Protocol):
    """A fitted calibration curve."""

    def __call__(self, scores: Floats) -> Floats:
        """Calibrated probabilities of the event."""


@dataclass(frozen=True)
class Constant:
    """The map of scores that carry no information."""

    value: float

    def __call__(self, scores: Floats) -> Floats:
        return np.where(np.isnan(scores), np.nan, self.value)


@dataclass(frozen=True, eq=False)
class Sample:
    """Scores in ascending order, with 1 for an event and 0 for the other class."""

    scores: Floats
    y: Floats
    classes: Classes
    where: str = ""
    """The group, as the end of a sentence."""

    @cached_property
    def is_event(self) -> Bools:
        return np.asarray(self.y == 1)

    @cached_property
    def moments(self) -> Floats:
        """For each row: is other, is event, and its score if each."""
        other = 1 - self.y
        return np.stack([other, self.y, other * self.scores, self.y * self.scores])

    def shortage(self, counts: Floats) -> TidyuqError:
        """The error for weights that leave a class, or both, with no rows."""
        if not counts.any():
            return TidyuqError(f"There are no predictions to calibrate on{self.where}. Add rows.")
        event = self.classes.event
        name = self.classes.names[event if counts[1] == 0 else 1 - event]
        return TidyuqError(
            f"The calibration data has no row of class {show(name)}{self.where}, and a calibrator "
            "needs both classes. Add rows, or merge groups."
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """A block of weight vectors over a sample, and what is peculiar about each."""

    sample: Sample
    weights: Floats
    counts: Floats
    """The weight of the other class and of the event (vectors × 2)."""
    constant: Bools
    separated: Bools
    falling: Bools

    @classmethod
    def of(cls, sample: Sample, weights: Floats) -> "Batch":
        sums = weights @ sample.moments.T
        counts, score_sums = sums[:, :2], sums[:, 2:]
        present = weights > 0
        (low_other, high_other), (low_event, high_event) = (
            _extremes(sample.scores, present & is_class)
            for is_class in (~sample.is_event, sample.is_event)
        )
        constant = np.minimum(low_other, low_event) == np.maximum(high_other, high_event)
        separated = ~constant & ((high_other <= low_event) | (high_event <= low_other))
        rise = score_sums[:, 1] * counts[:, 0] - score_sums[:, 0] * counts[:, 1]
        falling = ~constant & (rise < -1e-12 * np.abs(score_sums[:, 0]) * counts[:, 1])
        return cls(sample, weights, counts, constant, separated, falling)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, vectors: Ints) -> "Batch":
        if len(vectors) == len(self):
            return self
        arrays = (self.weights, self.counts, self.constant, self.separated, self.falling)
        return Batch(self.sample, *(values[vectors] for values in arrays))


Learner = Callable[[Batch], Sequence[Map]]
"""Gives one map for each weight vector. Each has both classes, and scores that differ."""


class Method(Protocol):
    """A calibration method prepares once for a sample, and then fits blocks of weights."""

    @property
    def name(self) -> str: ...

    @property
    def when_separated(self) -> str:
        """What it does if the scores separate the classes, as the end of a sentence."""

    def prepare(self, sample: Sample) -> Learner: ...


def learn(method: Method, learner: Learner, batch: Batch) -> list[Attempt[Map]]:
    """One map for each weight vector, or the reason why there is none."""
    has_both = batch.counts.min(axis=1) > 0
    ordinary = np.flatnonzero(has_both & ~batch.constant)
    maps = {}
    if len(ordinary):
        maps = dict(zip(ordinary.tolist(), learner(batch.take(ordinary)), strict=True))
    attempts: list[Attempt[Map]] = []
    for at, counts in enumerate(batch.counts):
        if not has_both[at]:
            attempts.append(Attempt(None, batch.sample.shortage(counts)))
            continue
        notes = tuple((TidyuqWarning, text) for text in _peculiarities(method, batch, at))
        attempts.append(Attempt(maps.get(at) or Constant(counts[1] / counts.sum()), None, notes))
    return attempts


def _extremes(ascending: Floats, present: Bools) -> tuple[Floats, Floats]:
    return ascending[present.argmax(axis=1)], ascending[-1 - present[:, ::-1].argmax(axis=1)]


def _peculiarities(method: Method, batch: Batch, at: int) -> list[str]:
    where, event = batch.sample.where, show(batch.sample.classes.event_name)
    found = [
        (
            batch.constant[at],
            f"All scores are equal{where}, so all are mapped to the event rate. Check the model.",
        ),
        (
            batch.separated[at],
            f"The scores separate the classes perfectly{where}, so {method.when_separated}. "
            "Calibrate on more rows, and on none that the model was trained on.",
        ),
        (
            batch.falling[at],
            f"Scores fall as {event} gets more common{where}, so the event may be swapped. Check "
            "`event` and the names of the probability columns.",
        ),
    ]
    return [text for applies, text in found if applies]
