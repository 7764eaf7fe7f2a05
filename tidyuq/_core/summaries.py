"""Weighted sums and means, of all rows or of their parts, for metrics and tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Protocol, Self

import numpy as np

from tidyuq._core.arrays import blocks, rows_by_code, spans_of, starts_of
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.seeds import Purpose, generator

# With fewer rows, one `bincount` of all weight vectors is quicker than one for each.
_FEW_ROWS = 200

Scorer = Callable[[Floats], Floats]
"""From a block of weight vectors to one value each; NaN where the value is undefined."""


def ratio(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """top / bottom, and NaN where bottom is 0."""
    return np.asarray(top / np.where(bottom != 0, bottom, np.nan))


def mean_of_defined(values: Floats, axis: int) -> Floats:
    """The mean of the values that are not NaN."""
    return ratio(np.nansum(values, axis=axis), (~np.isnan(values)).sum(axis=axis))


def mean_score(scorers: Sequence[Scorer]) -> Scorer:
    """The mean of those scores that are defined."""
    return lambda weights: mean_of_defined(np.array([one(weights) for one in scorers]), axis=0)


def weighted_counts(codes: Ints, weights: Floats | Bools | None, count: int) -> Floats:
    """The total weight at each code below `count`."""
    return np.asarray(np.bincount(codes, weights, count), float)


def sums_by_code(codes: Ints, count: int, weights: Floats) -> Floats:
    """Each weight vector's total at each code (vectors × codes)."""
    if len(codes) < _FEW_ROWS:
        cells = np.add.outer(np.arange(len(weights)) * count, codes).ravel()
        return weighted_counts(cells, weights.ravel(), len(weights) * count).reshape(-1, count)
    return np.reshape([np.bincount(codes, one, count) for one in weights], (len(weights), count))


def mean_and_std_err(values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """The mean of the values that are not NaN, their number, and sd / sqrt(number)."""
    n = (~np.isnan(values)).sum(axis=axis)
    mean = mean_of_defined(values, axis)
    squares = np.nansum(np.square(values - np.expand_dims(mean, axis)), axis=axis)
    return mean, n, np.sqrt(ratio(squares, n * (n - 1)))


def random_groups(n_units: int, count: int) -> Ints:
    """Each unit's group. Dealt in turn, those of a sorted table would be alike, and hide spread."""
    return generator(0, Purpose.METHOD).permutation(n_units) % max(count, 1)


def jackknife(score: Scorer, weights: Floats, groups: Ints, count: int) -> Floats:
    """The score without each of `count` groups of the rows."""
    left_out = (np.arange(count)[block, None] for block in blocks(count, len(groups)))
    return np.concatenate([score(weights * (groups != some)) for some in left_out])


def wilson_bound(rate: Floats, total: Floats, z: float) -> Floats:
    """The proportion that lies `z` of its own standard errors above a rate (Wilson 1927)."""
    spread = z * np.sqrt(total * rate * (1 - rate) + z**2 / 4)
    return np.asarray(np.clip((total * rate + z**2 / 2 + spread) / (total + z**2), 0, 1))


def wilson_interval(events: Floats, total: Floats, conf_level: float) -> tuple[Floats, Floats]:
    """Wilson's interval for a proportion, with the continuity correction of R's prop.test."""
    z = NormalDist().inv_cdf((1 + conf_level) / 2)
    # prop.test never corrects by more than the distance to one half.
    correction = np.minimum(0.5, np.abs(events - total / 2))

    def bound(sign: int) -> Floats:
        return wilson_bound(
            np.clip(ratio(events + sign * correction, total), 0, 1), total, sign * z
        )

    return bound(-1), bound(1)


@dataclass(frozen=True, eq=False)
class Partition:
    """Each row is in one part. A part may be empty."""

    sizes: Ints
    scattered: Ints | None = None
    """Each row's part; None where the parts are consecutive runs of rows."""

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        return cls(np.array([n_rows]))

    @classmethod
    def by(cls, codes: Ints, count: int) -> Self:
        if count == 1:
            return cls.whole(len(codes))
        return cls(np.bincount(codes, minlength=count), codes)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def codes(self) -> Ints:
        """Each row's part."""
        if self.scattered is not None:
            return self.scattered
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def rows(self) -> Sequence[Ints | slice]:
        """Each part's rows."""
        if self.scattered is not None:
            return rows_by_code(self.scattered, len(self))
        return spans_of(self.sizes.tolist())

    def among(self, kept: Bools) -> Partition:
        """The same parts of some of the rows."""
        scattered = None if self.scattered is None else self.scattered[kept]
        return Partition(self.sums(kept).astype(np.intp), scattered)

    def sums(self, values: Floats | Bools) -> Floats:
        """Each part's sum."""
        if self.scattered is not None:
            return weighted_counts(self.scattered, values, len(self))
        sums, has_rows = np.zeros(len(self)), self.sizes > 0
        sums[has_rows] = np.add.reduceat(values, starts_of(self.sizes)[has_rows], dtype=float)
        return sums

    def means(self, values: Floats, weights: Floats | None) -> Floats:
        """Each part's mean; NaN where it has no weight."""
        if weights is None:
            return ratio(self.sums(values), self.sizes)
        return ratio(self.sums(values * weights), self.sums(weights))

    def centres(self, values: Floats, weights: Floats | None) -> Floats:
        """For each row, its part's mean."""
        return self.means(values, weights).take(self.codes)


def sums_of_others(values: Floats) -> Floats:
    """For each row of `values`, the sum of the others. The total less a huge row would cancel."""
    before, after = np.zeros((2, *values.shape))
    before[1:], after[:-1] = values[:-1].cumsum(axis=0), values[:0:-1].cumsum(axis=0)[::-1]
    return np.asarray(before + after)


class ScoresParts(Protocol):
    """A scorer that can score thousands of groups or windows in one pass."""

    def in_parts(self, parts: Partition, weights: Floats | None) -> Floats:
        """The score of each part."""

    def without_parts(self, parts: Partition, weights: Floats) -> Floats:
        """The score without each part."""
