"""Rows that members do not train on, and the noise variance that their residuals show."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from tidyuq._objects import Floats, Ints
from tidyuq.errors import TidyuqError
from tidyuq.fitting.models.base import Task

Residuals: TypeAlias = tuple[Ints, Floats, Floats]
"""One member's held-out rows, its residuals on them, and the noise variance that it claims."""


def distinct_rows(task: Task) -> tuple[Ints, Ints]:
    """The first copy of each distinct row, and which distinct row each of the task's rows is."""
    _, first, owner = np.unique(task.rows, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise TidyuqError(
            "An ensemble holds out rows to measure its errors, but `data` has only 1 usable row. "
            "Give it more rows."
        )
    return first, owner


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


def noise_factor(residuals: Iterable[Residuals], weights: Floats, members: int) -> float:
    """The factor that brings the claimed noise variances to the ensemble's held-out squared error.

    A row is held out by only k members, whose mean is less steady than the whole ensemble's. The
    excess in its squared error is the variance between members times 1/k - 1/`members`.

    A variance from m rows is itself uncertain. A new error then follows Student's t, whose variance
    is m / (m - 2) times as large. Uneven weights make m smaller (Kish's effective size).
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
    factor = float(np.average(error / (claimed[used] / k), weights=weights[used]))
    m = float(weights[used].sum() ** 2 / np.square(weights[used]).sum())
    return max(factor, 0.0) * m / max(m - 2, 1)
