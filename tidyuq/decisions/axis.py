"""The scale on which bins, grids and plots spread out probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.objects import Floats

RARE = 0.05
"""Below this rate, an even scale leaves nearly all rows in its first tenth."""


@dataclass(frozen=True)
class ProbabilityAxis:
    """Even or, for a rare event, logarithmic above `knee` and even below it, so that 0 has a place.

    Places run from 0 to 1, as probabilities do.
    """

    knee: float | None = None

    @classmethod
    def for_rate(cls, rate: float) -> Self:
        """The knee is a power of ten, so that similar samples get the same scale."""
        is_rare = 0 < rate < RARE
        return cls(float(10 ** np.round(np.log10(max(rate, 1e-9) / 4))) if is_rare else None)

    def places(self, probabilities: Floats) -> Floats:
        if self.knee is None:
            return probabilities
        return np.asarray(np.arcsinh(probabilities / self.knee) / np.arcsinh(1 / self.knee))

    def probabilities(self, places: Floats) -> Floats:
        if self.knee is None:
            return places
        widest = np.arcsinh(1 / self.knee)
        return np.asarray(np.sinh(places * widest) / np.sinh(widest))

    def across(self, low: float, high: float, count: int) -> Floats:
        """Even steps along the axis, from one probability to another."""
        first, last = self.places(np.array([low, high])).tolist()
        inner = self.probabilities(np.linspace(first, last, count))[1:-1]
        return np.unique(np.r_[low, inner.clip(low, high), high])
