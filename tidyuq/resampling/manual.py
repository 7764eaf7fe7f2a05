"""Splits that the user supplies."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tidyuq._checks import check_choice, show
from tidyuq._frames import Frame, Table
from tidyuq._objects import Ints
from tidyuq.errors import TidyuqError
from tidyuq.resampling.resamples import Resamples
from tidyuq.resampling.scheme import Scheme, SchemeKind


@dataclass(frozen=True, eq=False, kw_only=True)
class Listed(Scheme):
    """A scheme that holds its positions."""

    pairs: tuple[tuple[Ints, Ints], ...]

    def analysis(self, number: int) -> Ints:
        return self.pairs[number][0]

    def assessment(self, number: int) -> Ints:
        return self.pairs[number][1]


def manual_rset(
    data: Frame, splits: Iterable[Any], *, kind: Literal["bootstrap"] | None = None
) -> Resamples:
    """Make a split table from row positions of your own.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    splits : iterable of pairs
        ``(analysis positions, assessment positions)``, counted from 0. An assessment set of
        ``None`` means all the other rows. Assessment sets that partition the rows are folds.
    kind : {"bootstrap"}, optional
        Declares the analysis sets to be bootstrap samples, so that they give confidence intervals.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> pairs = [(range(800), range(800, 1030))]
    >>> tq.manual_rset(tq.datasets.concrete(), pairs)["splits"][0]
    <split [800/230]>
    """
    table = Table.of(data, keep=True)
    if kind is not None:
        check_choice(kind, "kind", ["bootstrap"])
    listed = splits if isinstance(splits, Iterable) and not isinstance(splits, str) else ()
    pairs = tuple(_checked_pair(pair, at, len(table)) for at, pair in enumerate(listed))
    if not pairs:
        raise TidyuqError(
            f"`splits` must hold (analysis, assessment) pairs of positions, not {show(splits)}."
        )
    repeats = 0 if kind else _repeats_of_folds(pairs, len(table))
    found: SchemeKind = kind or ("folds" if repeats else "other")
    scheme = Listed(
        title="Manual resampling",
        kind=found,
        n_rows=len(table),
        n_splits=len(pairs),
        prefix={"bootstrap": "Bootstrap", "folds": "Fold"}.get(found, "Resample"),
        repeats=max(repeats, 1),
        pairs=pairs,
    )
    return Resamples.of(table, scheme)


def _checked_pair(pair: Any, at: int, n_rows: int) -> tuple[Ints, Ints]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TidyuqError(
            f"`splits[{at}]` must be a pair (analysis positions, assessment positions), "
            f"not {show(pair)}."
        )
    inside = _positions(pair[0], at, n_rows)
    if not len(inside):
        raise TidyuqError(f"`splits[{at}]` has no analysis rows. Give it at least one.")
    counts = np.bincount(inside, minlength=n_rows)
    outside = np.flatnonzero(counts == 0) if pair[1] is None else _positions(pair[1], at, n_rows)
    if counts[outside].any():
        raise TidyuqError(
            f"`splits[{at}]` has row {outside[counts[outside] > 0][0]} in both its analysis and "
            "its assessment set, so a model would be assessed on a row it has seen. "
            "Remove it from one."
        )
    return inside, outside


def _positions(values: Any, at: int, n_rows: int) -> Ints:
    positions = np.array(values)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TidyuqError(
            f"`splits[{at}]` must hold whole-number row positions, not {show(values)} of "
            f"{positions.dtype}. For a mask, use `numpy.flatnonzero(mask)`."
        )
    outside = positions[(positions < 0) | (positions >= n_rows)]
    if len(outside):
        raise TidyuqError(
            f"`splits[{at}]` holds {outside[0]}, but positions run from 0 to {n_rows - 1}. "
            "Use positions from 0, not index labels."
        )
    return positions.astype(np.intp)


def _repeats_of_folds(pairs: tuple[tuple[Ints, Ints], ...], n_rows: int) -> int:
    """How many equal runs of splits partition the rows; 0 if the splits are not folds."""
    assessed = np.concatenate([outside for _, outside in pairs])
    repeats, leftover = divmod(len(assessed), n_rows)
    if leftover or not repeats or len(pairs) % repeats:
        return 0
    sizes = np.reshape([len(outside) for _, outside in pairs], (repeats, -1))
    each_once = (np.sort(assessed.reshape(repeats, n_rows)) == np.arange(n_rows)).all()
    return repeats if each_once and (sizes.sum(axis=1) == n_rows).all() else 0
