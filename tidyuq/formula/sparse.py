"""The columns of a design as sparse blocks.

Zeros of a numeric column stay stored, since XGBoost takes an absent entry for a missing value.
"""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array, hstack

from tidyuq._core.objects import Floats, Ints


def of_numbers(values: Floats) -> csr_array:
    rows, columns = np.indices(values.shape).reshape(2, -1)
    return _of_entries(values.ravel(), rows, columns, values.shape)


def of_codes(codes: Ints, n_levels: int, width: int, mean: Floats | None) -> csr_array:
    """Dummies for the last `width` levels; for the first, any `mean` of them.

    A row with no code has NaN in its last column alone.
    """
    of_levels = _identity(n_levels)[:, n_levels - width :]
    if mean is not None:
        of_levels = _with_rows(of_levels, {0: np.flatnonzero(mean)})
    rows = np.arange(len(codes))
    known = np.where(codes < 0, np.nan, 1.0)
    chosen = _of_entries(
        known, rows, np.where(codes < 0, n_levels - 1, codes), (len(rows), n_levels)
    )
    return _product(chosen, of_levels)


def crossed(first: csr_array, second: csr_array) -> csr_array:
    """Each column of one times each of the other, with `first` varying fastest."""
    slow = second.tocoo()
    fast = first[slow.row].tocoo()
    columns = fast.col + first.shape[1] * slow.col[fast.row].astype(np.intp)
    shape = first.shape[0], first.shape[1] * second.shape[1]
    return _of_entries(fast.data * slow.data[fast.row], slow.row[fast.row], columns, shape)


def joined(blocks: list[csr_array], stand_ins: Mapping[int, Ints]) -> csr_array:
    """Side by side. The value in a column that has stand-ins is shared out among those."""
    whole = hstack(blocks, format="csr")
    return _product(whole, _with_rows(_identity(whole.shape[1]), stand_ins)) if stand_ins else whole


def _identity(size: int) -> csr_array:
    return _of_entries(np.ones(size), np.arange(size), np.arange(size), (size, size))


def _with_rows(matrix: csr_array, even_over: Mapping[int, Ints]) -> csr_array:
    """With some rows replaced by equal shares of 1 in the given columns."""
    old, sizes = matrix.tocoo(), np.array([len(one) for one in even_over.values()])
    kept = ~np.isin(old.row, list(even_over))
    return _of_entries(
        np.r_[old.data[kept], np.repeat(1 / sizes, sizes)],
        np.r_[old.row[kept], np.repeat(list(even_over), sizes)],
        np.concatenate([old.col[kept], *even_over.values()]),
        matrix.shape,
    )


def _product(left: csr_array, right: csr_array) -> csr_array:
    """left @ right, which would drop the stored zeros."""
    outer = left.tocoo()
    inner = right[outer.col].tocoo()
    shape = left.shape[0], right.shape[1]
    return _of_entries(outer.data[inner.row] * inner.data, outer.row[inner.row], inner.col, shape)


def _of_entries(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, ...]) -> csr_array:
    # Most of scikit-learn refuses wider indices.
    return csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)
