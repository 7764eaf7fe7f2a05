"""Logarithms of probabilities that may be exactly 0 or 1.

They are clipped 1e-16 from each end. Where a sample has an exact 0 or 1, that end's limit moves
half way to the nearest other value: at 1e-16, a couple of such rows would outweigh the rest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints

LEAST_LIMIT = 1e-16

ClipLimits = tuple[float, float]
"""How far from 0 and from 1 probabilities are clipped."""


@dataclass(frozen=True, eq=False)
class Ends:
    """The rows that decide a sample's limits."""

    zeros: Ints
    ones: Ints
    inside: Ints
    """The other rows, from the least score up; none if there is no exact 0 or 1."""
    ascending: Floats

    @classmethod
    def of(cls, scores: Floats) -> Self:
        zeros, ones = np.flatnonzero(scores == 0), np.flatnonzero(scores == 1)
        inside = zeros[:0]
        if len(zeros) or len(ones):
            inside = np.flatnonzero((scores > 0) & (scores < 1))
            inside = inside[np.argsort(scores[inside])]
        return cls(zeros, ones, inside, scores[inside])

    def limits(self, weights: Floats) -> dict[ClipLimits, Ints]:
        """The weight vectors, grouped by the limits of the rows to which they give weight."""
        if not len(self.zeros) + len(self.ones):
            return {(LEAST_LIMIT, LEAST_LIMIT): np.arange(len(weights))}
        least, greatest = extremes(self.ascending, (weights > 0).take(self.inside, axis=1))
        # With nothing between 0 and 1, the limits would meet, so each goes half way to 0.5.
        distances = np.nan_to_num([least, 1 - greatest], nan=0.5)
        is_exact = [weights.take(rows, axis=1).any(axis=1) for rows in (self.zeros, self.ones)]
        pairs = np.maximum(distances * is_exact / 2, LEAST_LIMIT).T
        return {
            (low, high): np.flatnonzero((pairs == (low, high)).all(axis=1))
            for low, high in np.unique(pairs, axis=0).tolist()
        }


def limits_of(scores: Floats) -> ClipLimits:
    """The limits of a whole sample."""
    (limits,) = Ends.of(scores).limits(np.ones((1, len(scores))))
    return limits


def floor_of(probabilities: Floats) -> float:
    """The limit at 0 for several classes. They share it, so that their order is kept."""
    if probabilities.all():
        return LEAST_LIMIT
    return max(float(probabilities[probabilities > 0].min()) / 2, LEAST_LIMIT)


def extremes(ascending: Floats, present: Bools) -> tuple[Floats, Floats]:
    """The least and greatest value that each row of `present` marks; NaN if it marks none."""
    if not len(ascending):
        return np.full(len(present), np.nan), np.full(len(present), np.nan)
    first, last = present.argmax(axis=1), -1 - present[:, ::-1].argmax(axis=1)
    found = present[np.arange(len(present)), first]
    return np.where(found, ascending[first], np.nan), np.where(found, ascending[last], np.nan)


def log_features(scores: Floats, limits: ClipLimits) -> Floats:
    """The rows log(p) and -log(1 - p), of scores clipped away from 0 and 1."""
    features = np.empty((2, len(scores)))
    np.clip(scores, limits[0], 1 - limits[1], out=features[0])
    np.subtract(1, features[0], out=features[1])
    np.log(features, out=features)
    features[1] *= -1
    return features


def logit(scores: Floats, limits: ClipLimits) -> Floats:
    return np.asarray(log_features(scores, limits).sum(axis=0))


def log_probabilities(scores: Floats, floor: float) -> Floats:
    """As classes × rows."""
    clipped: Floats = np.maximum(scores.T, floor, order="C")
    np.log(clipped, out=clipped)
    return clipped
