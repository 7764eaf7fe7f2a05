"""Score intervals for metrics that are made of shares, such as the share of events found.

A bootstrap sees only the errors that a sample happens to hold, so it runs short where those are
few, and finds no doubt at all where there are none. A score interval asks instead which true values
could have given the sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import ratio, wilson_bound

type Sizes = Callable[[Ints, int], Floats]
"""From each row's code, and the number of codes, to the effective sample size at each code."""

# With fewer successes or failures than this, bootstrap intervals cover too little.
_FEW = 15
# The trials change little with the share, so each step gains about a digit.
_STEPS = 12


@dataclass(frozen=True, eq=False)
class Shares:
    """A metric as a function of shares that are about independent of each other."""

    method: str
    estimates: Floats
    sizes: Floats
    """The effective number of rows that each share rests on."""
    combine: Callable[[Floats], Floats] = lambda shares: shares.mean(axis=1)
    """From rows of shares to the metric's values."""
    worth: Callable[[Floats], Floats] = np.ones_like
    """How many Bernoulli trials one of those rows is worth, if these are the true shares."""
    is_binomial: bool = True
    """Whether its variance is exact for independent rows, as where no shares overlap."""

    @classmethod
    def of_rows(
        cls,
        successes: Sequence[Bools],
        subsets: Sequence[Bools],
        weights: Floats,
        sizes: Sizes,
        value: Callable[[Floats], Floats] = np.asarray,
    ) -> Self:
        """The mean, over subsets of the rows, of a monotone `value` of their share of successes.

        An empty subset is taken as one failure.
        """
        pairs = zip(successes, subsets, strict=True)
        totals = np.array([[weights[own & one].sum(), weights[one].sum()] for own, one in pairs])
        return cls(
            "Wilson" if len(subsets) == 1 else "Newcombe",
            np.nan_to_num(ratio(*totals.T)),
            np.array([max(sizes(one.astype(np.intp), 2)[1], 1) for one in subsets]),
            lambda shares: value(shares).mean(axis=1),
            is_binomial=bool(np.sum(subsets, axis=0).max() <= 1),
        )

    def are_few(self, inflation: Floats | float = 1.0) -> bool:
        """Whether a share rests on too few successes or failures for the bootstrap."""
        rarer = self.worth(self.estimates) * np.minimum(self.estimates, 1 - self.estimates)
        return bool((self.sizes / inflation * np.minimum(rarer, 1) < _FEW - 1e-9).any())

    @property
    def variance(self) -> float:
        """The metric's, by the delta method, if rows are independent."""
        shares = self.estimates
        step = 1e-6 * np.sqrt(shares * (1 - shares) / (self.sizes * self.worth(shares)))
        return float(np.sum((self._changes(shares + step) / 1e-6) ** 2))

    def bounds(self, z: float, inflation: Floats) -> tuple[float, float]:
        """The interval at the normal quantile `z`, with each share's variance times `inflation`.

        The distances to the shares' own bounds are squared and added, as in method 10 of Newcombe
        (1998), "Interval estimation for the difference between independent proportions".
        """
        changes = np.array([self._changes(self._bound(side, inflation)) for side in (-z, z)])
        down = np.linalg.norm(np.fmin.reduce(changes, initial=0))
        up = np.linalg.norm(np.fmax.reduce(changes, initial=0))
        return float(self._value - down), float(self._value + up)

    @property
    def _value(self) -> float:
        return float(self.combine(self.estimates[None])[0])

    def _bound(self, z: float, inflation: Floats) -> Floats:
        bound = self.estimates
        for _ in range(_STEPS):
            bound = wilson_bound(self.estimates, self.sizes * self.worth(bound) / inflation, z)
        return bound

    def _changes(self, moved: Floats) -> Floats:
        """How the metric changes when each share alone is moved."""
        is_moved = np.eye(len(moved), dtype=bool)
        return self.combine(np.where(is_moved, moved, self.estimates)) - self._value
