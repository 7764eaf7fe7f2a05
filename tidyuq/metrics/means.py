"""Scores that are a function of the weighted means of a few terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import Partition, ratio, sums_of_others

Centre = Callable[[Floats], Floats]
"""What to subtract from each value, to avoid cancellation in sums of squares."""


def _typical(values: Floats) -> Floats:
    """About the median, which unlike the mean does not depend on the weights."""
    sample = np.sort(values[:: 1 + len(values) // 1000])
    return np.broadcast_to(sample[len(sample) // 2], values.shape)


@dataclass(frozen=True, eq=False)
class Means:
    """A scorer. `terms` gives each term's value in every row, and `combine` gets their means."""

    terms: Callable[[Centre], Sequence[Floats]]
    combine: Callable[..., Floats]

    @classmethod
    def of(cls, values: Floats | Bools, combine: Callable[[Floats], Floats] = np.asarray) -> Self:
        """The mean of one term, which needs no centre."""
        return cls(lambda _: [np.asarray(values, float)], combine)

    def __call__(self, weights: Floats) -> Floats:
        totals = weights.sum(axis=1)
        return self.combine(*(ratio(weights @ term, totals) for term in self._terms))

    def in_parts(self, parts: Partition, weights: Floats | None) -> Floats:
        """The score of each part."""
        terms = self.terms(partial(parts.centres, weights=weights))
        return self.combine(*(parts.means(term, weights) for term in terms))

    def without_parts(self, parts: Partition, weights: Floats) -> Floats:
        """The score without each part."""
        totals = sums_of_others(parts.sums(weights))
        sums = (sums_of_others(parts.sums(weights * term)) for term in self._terms)
        return self.combine(*(ratio(one, totals) for one in sums))

    @cached_property
    def _terms(self) -> Sequence[Floats]:
        return self.terms(_typical)
