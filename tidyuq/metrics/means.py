"""Scores that are a function of the weighted means of a few terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import Partition, ratio, sums_of_others

Centre = Callable[[Floats], Floats]
"""What to subtract from each value, to avoid cancellation in sums of squares."""


@dataclass(frozen=True, eq=False)
class Means:
    """A scorer. `terms` gives each term's value in some rows, and `combine` gets their means."""

    n_rows: int
    terms: Callable[[slice], Sequence[Floats | Bools]]
    combine: Callable[..., Floats] = lambda mean: mean
    centred_on: Callable[[Centre], Means] | None = None
    """For terms that subtract a centre, the same scorer with another."""

    def __call__(self, weights: Floats) -> Floats:
        totals = weights.sum(axis=1)
        return self.combine(*(ratio(weights @ term, totals) for term in self._terms))

    def in_parts(self, parts: Partition, weights: Floats | None) -> Floats:
        """The score of each part."""
        own = self.centred_on(partial(parts.centres, weights=weights)) if self.centred_on else self
        return self.combine(*(parts.means(term, weights) for term in own._terms))

    def without_parts(self, parts: Partition, weights: Floats) -> Floats:
        """The score without each part."""
        totals = sums_of_others(parts.sums(weights))
        sums = (sums_of_others(parts.sums(weights * term)) for term in self._terms)
        return self.combine(*(ratio(one, totals) for one in sums))

    @cached_property
    def _terms(self) -> list[Floats]:
        return [np.asarray(term, float) for term in self.terms(slice(self.n_rows))]
