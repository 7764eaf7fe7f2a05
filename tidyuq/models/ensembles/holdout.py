"""Rows that members do not train on, and the noise variance that their residuals show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq.models.protocol import TrainingSet

type Residuals = tuple[Ints, Floats, Floats]
"""One member's held-out rows, its residuals on them, and the noise variance that it claims."""

# Candidate floors under the noise variance, as multiples of the mean that the members claim.
# The largest leaves the noise all but constant.
_FLOORS = np.geomspace(1e-5, 100, 29)


def distinct_rows(training: TrainingSet) -> tuple[Ints, Ints]:
    """The first copy of each distinct row, and which distinct row each training row is."""
    _, first, owner = np.unique(training.rows, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise TidyuqError(
            "An ensemble holds out rows to measure its errors, but `data` has only 1 usable row. "
            "Give it more rows."
        )
    return first, owner


def noise_weights(training: TrainingSet) -> tuple[Floats, bool]:
    """Each distinct row's weight in the noise variance, and whether those are counts."""
    kind = None if training.weighting is None else training.weighting.kind
    weights = None if kind == "importance" else training.weights
    return np.bincount(distinct_rows(training)[1], weights).astype(float), kind == "frequency"


def refuse_bootstrap_of_counts(training: TrainingSet) -> None:
    """A member would draw a row's observations all together, and so vary too much."""
    if training.weighting is not None:
        training.weighting.refuse_counts()


def held_out_size(n: int, share: float) -> int:
    """That share of `n` rows, with at least one row on each side."""
    return min(max(1, round(n * share)), n - 1)


def held_out_sets(
    n: int, share: float, count: int, random: np.random.Generator, strata: Ints | None = None
) -> list[Ints]:
    """`count` sets of `share` of `n` rows, all of one size, and disjoint while the rows last."""
    order = random.permutation(n)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    size = held_out_size(n, share)
    evenly_spaced = np.arange(size) * n // size
    return [np.sort(order[(evenly_spaced + shift) % n]) for shift in range(count)]


@dataclass(frozen=True)
class NoiseScale:
    """From the noise variance that a member claims to the one that held-out rows bear out."""

    factor: float = 1.0
    floor: float = 0.0

    def __call__(self, claimed: Floats) -> Floats:
        return self.factor * (claimed + self.floor)


def noise_scale(
    residuals: Iterable[Residuals], weights: Floats, members: int, are_counts: bool = False
) -> NoiseScale:
    """The scale that brings the claimed noise variances to the ensemble's held-out squared error.

    A row is held out by only k members, whose mean is less steady than the whole ensemble's. The
    excess in its squared error is the variance between members times 1/k - 1/`members`.

    A variance from m rows is itself uncertain. A new error then follows Student's t, whose variance
    is m / (m - 2) times as large. Counts add up to m, and other uneven weights make it smaller
    (Kish's effective size).
    """
    count, total, squares, claimed = np.zeros((4, len(weights)))
    for rows, residual, variance in residuals:
        count[rows] += 1
        total[rows] += residual
        squares[rows] += residual**2
        claimed[rows] += variance
    used = count >= min(2, max(count.max(), 1))
    if not used.any():
        raise TidyuqError(
            "No member left out a row, so the noise variance is unknown. Give the ensemble more "
            "rows or more `members`."
        )
    k, mean = count[used], total[used] / count[used]
    between = (squares[used] - k * mean**2) / np.maximum(k - 1, 1)
    error = mean**2 - between * (1 / k - 1 / members)
    claimed, shares = claimed[used] / k, weights[used] / weights[used].sum()
    m = float(weights[used].sum() if are_counts else 1 / (shares @ shares))
    floor = _floor(mean**2, claimed, shares, m)
    factor = max(float(shares @ (error / (claimed + floor))), 0.0)
    return NoiseScale(factor * m / max(m - 2, 1), floor)


def _floor(squares: Floats, claimed: Floats, shares: Floats, m: float) -> float:
    """The most that can be added to every claim, within one standard error of the likeliest sum.

    A network claims next to no noise near rows that it has memorised. Without a floor, one error
    there would widen the intervals of all the other rows.
    """
    if not squares.any() or not np.ptp(claimed):
        return 0.0
    floors = _FLOORS * (shares @ claimed)
    variances = (claimed + floor for floor in floors)
    deviance = m * np.array(
        [np.log(shares @ (squares / v)) + shares @ np.log(v) for v in variances]
    )
    return float(floors[np.flatnonzero(deviance <= deviance.min() + 1)[-1]])
