"""Scores that are a function of the weighted means of a few terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._core.summaries import Partition, ratio

Centre = Callable[[Floats], Floats]
"""For each of some values, one to subtract so that sums of squares keep their digits."""


@dataclass(frozen=True, eq=False)
class Means:
    """A scorer. `terms` gives each term for a run of rows, and `combine` gets their means."""

    n_rows: int
    terms: Callable[[slice], Sequence[Floats]]
    combine: Callable[..., Floats] = lambda mean: mean
    centred_on: "Callable[[Centre], Means] | None" = None
    """For terms that subtract a centre, the same scorer with another."""

    def __call__(self, weights: Floats) -> Floats:
        totals = weights.sum(axis=1)
        return self.combine(*(ratio(weights @ term, totals) for term in self.whole_terms))

    def in_parts(self, parts: Partition, weights: Floats | None) -> Floats:
        """The score of each part."""
        own = self.centred_on(partial(parts.centres, weights=weights)) if self.centred_on else self
        return self.combine(*(parts.means(term, weights) for term in own.whole_terms))

    @cached_property
    def whole_terms(self) -> list[Floats]:
        return [np.asarray(term, float) for term in self.terms(slice(None))]


def _typical(values: Floats) -> Floats:
    sample = np.sort(values[:: 1 + len(values) // 1000])
    return np.broadcast_to(sample[len(sample) // 2], values.shape)


def squared_correlation(x: Floats, y: Floats, centre: Centre = _typical) -> Means:
    """The square of the weighted Pearson correlation."""
    x_centre, y_centre = centre(x), centre(y)

    def terms(rows: slice) -> list[Floats]:
        u, v = x[rows] - x_centre[rows], y[rows] - y_centre[rows]
        return [u, v, u * u, v * v, u * v]

    def combine(u: Floats, v: Floats, uu: Floats, vv: Floats, uv: Floats) -> Floats:
        return ratio((uv - u * v) ** 2, _variance(u, uu) * _variance(v, vv))

    return Means(len(x), terms, combine, partial(squared_correlation, x, y))


def explained_variation(truth: Floats, estimate: Floats, centre: Centre = _typical) -> Means:
    """One minus the ratio of the residual to the total sum of squares."""
    centres = centre(truth)

    def terms(rows: slice) -> list[Floats]:
        y = truth[rows] - centres[rows]
        return [y, y * y, (truth[rows] - estimate[rows]) ** 2]

    def combine(y: Floats, yy: Floats, errors: Floats) -> Floats:
        return 1 - ratio(errors, _variance(y, yy))

    return Means(len(truth), terms, combine, partial(explained_variation, truth, estimate))


def _variance(mean: Floats, mean_square: Floats) -> Floats:
    """Exactly 0 where it is only rounding."""
    variance = mean_square - mean**2
    return np.where(variance > 1e-12 * mean_square, variance, 0)
