"""A bounded record of a fit's rows, by which later steps notice that they are given them again."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.objects import Array, Ints

_MOST_KEPT = 8192
# An outcome counts as continuous if two different rows share one less often than this.
_RARE_TIE = 0.05


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The least of the rows' hashes. Equal rows have one hash, so any table gives a like sample."""

    hashes: Ints
    """Distinct and sorted."""
    limit: int
    """No row with a hash up to this is left out."""
    count: int
    """The rows in the sample."""
    repeat_rate: float
    """How often a fresh row is expected to equal one of them."""
    is_continuous: bool
    """Whether outcomes are so varied that a fresh one would not match by chance."""
    checksum: int
    """Of all hashes, in their order."""
    predictors: TrainingRows | None = None
    """Where outcomes can match by chance, a like record of the predictors alone."""

    @classmethod
    def of(cls, hashes: Ints, outcomes: Array, of_predictors: Ints | None = None) -> Self:
        """From each row's hash of its outcome and predictors, and that outcome."""
        limit = np.iinfo(hashes.dtype).max
        if len(hashes) > _MOST_KEPT:
            limit = int(np.partition(hashes, _MOST_KEPT - 1)[_MOST_KEPT - 1])
        kept = np.flatnonzero(hashes <= limit)
        distinct, first, copies = np.unique(hashes[kept], return_index=True, return_counts=True)
        ties = np.unique(outcomes[kept[first]], return_counts=True)[1]
        is_continuous = bool(np.sum(np.square(ties / len(distinct))) < _RARE_TIE)
        if is_continuous:
            copies //= np.gcd.reduce(copies)  # a table that was doubled has no repeats of its own
        count = int(copies.sum())
        # Good and Turing: a fresh row is new about as often as a training row is unique.
        repeat_rate = (count - np.count_nonzero(copies == 1) + 1) / (count + 2)
        alone = None if is_continuous or of_predictors is None else cls.of(of_predictors, outcomes)
        return cls(distinct, limit, count, repeat_rate, is_continuous, checksum_of(hashes), alone)

    def matches(self, hashes: Ints) -> Array:
        """For each row that the sample can speak for, whether it was trained on."""
        return np.isin(hashes[hashes <= self.limit], self.hashes)


def checksum_of(hashes: Ints) -> int:
    """One number for a table's rows, in their order."""
    return zlib.crc32(np.ascontiguousarray(hashes).data)
