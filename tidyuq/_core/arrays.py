"""Integer codes, runs of equal values, and blocks of work."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from tidyuq._core.objects import Array, Bools, Floats, Ints

CACHE_CELLS = 2**15
"""Floats in a temporary that is reread at once, so that a few of them fit a core's cache."""

BLOCK_CELLS = 2**22
"""Floats in a block of weights or predictions, which bounds memory."""


def blocks(count: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Cut `count` items of `width` cells each into even slices of at most about `cells` cells."""
    pieces = -(-count // max(1, cells // max(width, 1)))
    for piece in range(pieces):
        yield slice(piece * count // pieces, (piece + 1) * count // pieces)


def take_rows[Scalar: np.generic](values: NDArray[Scalar], rows: Ints | slice) -> NDArray[Scalar]:
    """values[rows], by the route that is fast for the array's layout."""
    if isinstance(rows, slice):
        return values[rows]
    if values.ndim == 2 and values.flags.f_contiguous:
        return values.T.take(rows, axis=1).T
    return values.take(rows, axis=0)


def padded(values: Array, present: Bools) -> Array:
    """`values` in the rows that are present, and in the others NaN, False or the code -1."""
    missing = {"f": np.nan, "b": False}.get(values.dtype.kind, -1)
    whole = np.full((len(present), *values.shape[1:]), missing)
    whole[present] = values
    return whole


def starts_of(sizes: Ints) -> Ints:
    """Where each of several runs begins, when they lie end to end."""
    return np.asarray(np.cumsum(sizes) - sizes)


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """The place of each of several runs, when they lie end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def stable_order(codes: Ints, count: int) -> Ints:
    """Stable argsort of codes below `count`, by radix sort where they are small enough."""
    return np.argsort(codes.astype(np.min_scalar_type(count), copy=False), kind="stable")


def rows_by_code(codes: Ints, count: int) -> list[Ints]:
    """For each code from 0 to `count` - 1, the positions that hold it, in order."""
    if count == 1:
        return [np.arange(len(codes))]
    order = stable_order(codes, count)
    return [order[span] for span in spans_of(np.bincount(codes, minlength=count).tolist())]


def first_rows(codes: Ints) -> Ints:
    """For each row, the first row that has the same code."""
    first = np.full(codes.max(initial=0) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return np.take(first, codes)


def combine_codes(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Number the combinations that occur, in sorted order; also give one row of each."""
    combined = columns[0].astype(np.intp)
    for at, codes in enumerate(columns):
        if at:
            combined = combined * (int(codes.max(initial=0)) + 1) + codes
        if combined.max(initial=0) <= 4 * len(combined):
            if not (occurs := np.bincount(combined) > 0).all():
                combined = (np.cumsum(occurs) - 1).take(combined)
        else:
            combined = np.unique(combined, return_inverse=True)[1]
    examples = np.empty(combined.max(initial=-1) + 1, np.intp)
    examples[combined] = np.arange(len(combined))
    return combined, examples


def distinct_marks(marks: Bools) -> tuple[Ints, Ints]:
    """Number the distinct rows of a boolean matrix; also give one row of each."""
    packed = np.packbits(marks, axis=1)
    if packed.shape[1] <= 2:
        return combine_codes(list(packed.T))
    whole_rows = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    _, examples, codes = np.unique(whole_rows, return_index=True, return_inverse=True)
    return codes, examples


def run_starts(ascending: Array) -> Ints:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.r_[True, ascending[1:] != ascending[:-1]])


def run_sums(values: Floats, starts: Ints) -> Floats:
    """Sums of the runs that begin at `starts`, along the last axis."""
    return values if len(starts) == values.shape[-1] else np.add.reduceat(values, starts, axis=-1)
