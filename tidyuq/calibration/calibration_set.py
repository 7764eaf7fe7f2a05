"""The rows that a calibrator learns from, and blocks of weight vectors over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import starts_of
from tidyuq._core.checks import show
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._linear.clipping import ClipLimits, Ends, extremes
from tidyuq.calibration.softening import soften
from tidyuq.predictions import Weights

# Scores closer than this are one score, as in scikit-learn; slopes between them would overflow.
TIE = 1e-15


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """Scores with their outcomes.

    For numbers and for two classes, the scores are a vector, ascending if the method needs that,
    and `y` is the number, or 1 for an event and 0 for the other class. For more classes, they are
    rows × classes, and `y` holds class codes.
    """

    scores: Floats
    y: Floats
    classes: tuple[str, ...]
    """The class that each value of `y` stands for; none for numbers."""
    where: str = ""
    """Names the group in messages, as in ` where site = "north"`."""
    weighting: Weights | None = None
    are_probabilities: bool = False
    rests: Floats | None = None
    """For the probabilities of two classes, those of the class that is not the event."""

    def require_size(self, subject: str) -> None:
        """Raise if the weights do not say how many rows there are, on which `subject` depends."""
        if self.weighting is not None:
            self.weighting.require_kind(subject)

    @cached_property
    def extreme_rows(self) -> Ints:
        """The rows that may need softening."""
        given = self.scores.T if self.rests is None else (self.scores, self.rests)
        return np.flatnonzero(_is_extreme(*given))

    @cached_property
    def softened(self) -> tuple[CalibrationSet, Ints]:
        """The sample with softened probabilities, and the order of rows in that."""
        scores = soften(self.scores, self.rests)
        order = np.arange(len(scores)) if self.is_multiclass else np.argsort(scores)
        return replace(self, scores=scores[order], y=self.y[order], rests=None), order

    @property
    def is_multiclass(self) -> bool:
        return len(self.classes) > 2

    @cached_property
    def members(self) -> Bools:
        """Which rows are of each class (classes × rows)."""
        return np.asarray(self.y == np.arange(len(self.classes))[:, None])

    @cached_property
    def indicators(self) -> Floats:
        return self.members.astype(float)

    @cached_property
    def ends(self) -> Ends:
        return Ends.of(self.scores)

    @cached_property
    def against_rest(self) -> list[tuple[CalibrationSet, Ints]]:
        """For each of several classes, its two-class sample and the order of rows in that."""
        parts: list[tuple[CalibrationSet, Ints]] = []
        for name, scores, y in zip(self.classes, self.scores.T, self.indicators, strict=True):
            order = np.argsort(scores)
            where = f"{self.where} (class {show(name)} against the rest)"
            classes = f"not {name}", name
            binary = CalibrationSet(scores[order], y[order], classes, where, self.weighting)
            parts.append((binary, order))
        return parts


@dataclass(frozen=True, eq=False)
class GroupedSamples:
    """The probabilities of an event in many groups, end to end, with outcomes and weights."""

    groups: Ints
    sizes: Ints
    scores: Floats
    y: Floats
    weights: Floats

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self.sizes)

    def sums(self, values: Array) -> Floats:
        """Over each group's rows, along the last axis."""
        return np.asarray(np.add.reduceat(values, self.starts, axis=-1, dtype=float))

    def spread(self, values: Array) -> Array:
        """Each group's value for each of its rows, along the last axis."""
        return np.repeat(values, self.sizes, axis=-1)

    def among(self, kept: Bools) -> GroupedSamples:
        """Some of the groups."""
        rows = np.flatnonzero(self.spread(kept))
        by_row = (one.take(rows) for one in (self.scores, self.y, self.weights))
        return GroupedSamples(self.groups[kept], self.sizes[kept], *by_row)

    def ordinary(self, rests: Floats) -> GroupedSamples:
        """The groups whose scores rise with the event, and need no softening."""
        weights, scores = self.weights, self.scores
        rates = self.spread(self.sums(weights * self.y) / self.sums(weights))
        is_extreme = _is_extreme(scores, rests)
        rising = self.sums(weights * scores * (self.y - rates)) > 0
        return self.among(rising & (self.sums(is_extreme) == 0))


@dataclass(frozen=True, eq=False)
class Weightings:
    """A block of weight vectors over a sample. Each adds up to the rows that it is worth."""

    sample: CalibrationSet
    weights: Floats
    counts: Floats
    """The weight of each class (vectors × classes) or, for numbers, of all rows."""
    constant: Bools
    """Whether all the scores that have weight are equal."""
    separated: Bools
    """Whether a threshold on the score separates two classes."""
    falling: Bools
    """Whether a class gets rarer as its score rises."""

    @classmethod
    def of(cls, sample: CalibrationSet, weights: Floats) -> Self:
        present, scores = weights > 0, sample.scores
        never = np.zeros(len(weights), bool)
        if not sample.classes:
            constant = _all_equal(scores[:, None], present)
            return cls(sample, weights, weights.sum(axis=1)[:, None], constant, never, never)
        counts = weights @ sample.indicators.T
        if sample.is_multiclass:
            constant, separated = _all_equal(scores, present), never
            own = weights @ (scores.T * sample.indicators).sum(axis=0)
            by_chance = ((weights @ scores) * counts).sum(axis=1)
        else:
            (low_other, high_other), (low_event, high_event) = (
                extremes(scores, present & is_class) for is_class in sample.members
            )
            # Maps treat scores within `TIE` as equal, so a smaller overlap does not count.
            constant = np.fmax(high_other, high_event) - np.fmin(low_other, low_event) < TIE
            overlap = np.minimum(high_other - low_event, high_event - low_other)
            separated = ~constant & (overlap < TIE)
            own, by_chance = weights @ (scores * sample.y), (weights @ scores) * counts[:, 1]
        falling = ~constant & (own * counts.sum(axis=1) - by_chance < -1e-12 * np.abs(by_chance))
        return cls(sample, weights, counts, constant, separated, falling)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def limits(self) -> dict[ClipLimits, Ints]:
        """For the probabilities of two classes: the weight vectors that share clip limits."""
        return self.sample.ends.limits(self.weights)

    def take(self, vectors: Ints) -> Weightings:
        """Some of the weight vectors, in ascending order."""
        if len(vectors) == len(self):
            return self
        flags = (one[vectors] for one in (self.constant, self.separated, self.falling))
        return Weightings(self.sample, self.weights[vectors], self.counts[vectors], *flags)

    def smoothed_targets(self, at: int) -> Floats:
        """Platt's (1999) targets (classes × rows), which keep a fit to separated classes finite.

        A row gives up 1 / (its class's count + 2), in equal parts to the other classes.
        """
        self.sample.require_size("the smoothed targets of separated classes")
        members = self.sample.members
        doubt = (1 / (self.counts[at] + 2)) @ members
        return np.asarray(np.where(members, 1 - doubt, doubt / (len(members) - 1)))

    def targets(self, at: int) -> Floats:
        """For two classes: the outcomes, or the smoothed targets if they are separated."""
        return np.asarray(self.smoothed_targets(at)[1] if self.separated[at] else self.sample.y)


def _is_extreme(*by_class: Floats) -> Bools:
    """Which rows have a probability that is not 0, and yet is tied with it."""
    return np.asarray(np.any([(one > 0) & (one < TIE) for one in by_class], axis=0))


def _all_equal(scores: Floats, present: Bools) -> Bools:
    """For each row of `present`, whether all the rows of `scores` that it marks are alike."""
    differs = ((scores != scores[rows.argmax()]).any(axis=1) & rows for rows in present)
    return np.array([not rows.any() for rows in differs])
