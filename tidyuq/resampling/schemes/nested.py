"""Resampling within resampling: the inner splits tune a model, and the outer ones assess it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.checks import counted, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._core.parallel import progress
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Table
from tidyuq.resampling.scheme import Scheme, inheriting, scheme_seed
from tidyuq.resampling.schemes.units import Units, WholeUnits
from tidyuq.resampling.split import OneSplit, check_split
from tidyuq.resampling.table.columns import ListColumn
from tidyuq.resampling.table.resamples import Resamples, any_splits_of, split_table, with_scheme

SchemeMaker = Callable[[Frame], Resamples]


def nested_cv(
    data: Frame, outside: SchemeMaker | Resamples, inside: SchemeMaker, *, seed: int | None = None
) -> Resamples:
    """Resample the analysis set of each outer split again.

    Where an outer split repeats a row, as bootstraps do, the inner splits keep its copies together.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    outside : callable or Resamples
        A function that makes a split table from a frame, such as `vfold_cv` or
        ``lambda rows: tq.vfold_cv(rows, v=5)``; or a split table of `data`.
    inside : callable
        Such a function, which is given each outer analysis set.
    seed : int, optional
        Seeds whichever of the two has no seed of its own. Drawn once if not given.

    Returns
    -------
    Resamples
        The outer table, with the column ``inner_resamples``. Positions in an inner table count the
        rows of ``analysis(split)``, so it serves as ``cv=`` for a search on that frame.

    Examples
    --------
    >>> import tidyuq as tq
    >>> halves = lambda rows: tq.vfold_cv(rows, v=2)
    >>> nested = tq.nested_cv(tq.datasets.concrete(), tq.vfold_cv, halves, seed=1)
    >>> nested["inner_resamples"][0]["splits"]
    [<split [463/464]>, <split [464/463]>]
    """
    table = Table.of(data)
    if isinstance(outside, Resamples):
        outer = _of_rows(outside, table, "outside")
        _refuse_other_data(any_splits_of(outer).table, table)
        own_seed = scheme_seed(outer.seed if seed is None else seed)
    else:
        own_seed = scheme_seed(seed)
        outer = _made(outside, table, own_seed, "outside")
    if outer.seed is None:
        outer = with_scheme(outer, replace(any_splits_of(outer).scheme, seed=own_seed))
    elif seed is None:
        own_seed = outer.seed  # so that the table's seed alone rebuilds the inner splits
    inner = []
    with progress(len(outer), "Nesting") as advance:
        for split in map(check_split, outer["splits"]):
            random = generator(own_seed, Purpose.METHOD, split.number)
            inner.append(_held(split, _inner(split, inside, int(random.integers(2**32)))))
            advance(1)
    scheme = any_splits_of(outer).scheme
    outer = with_scheme(outer, replace(scheme, title=f"Nested resampling: {scheme.title}"))
    column = ListColumn(partial(_restored, inner), np.arange(len(inner)))
    return outer.mutate(inner_resamples=column)


@dataclass(frozen=True, eq=False)
class _Inner:
    """An inner table without its data, which is taken from the outer split on demand."""

    outer: OneSplit
    scheme: Scheme
    numbers: Ints


def _held(split: OneSplit, inner: Resamples) -> _Inner | Resamples:
    """An inner table is kept whole only if `inside` changed the data or added columns."""
    splits = any_splits_of(inner)
    is_bare = inner.columns == ["splits", *splits.ids]
    if is_bare and splits.table.frame.equals(split.analysis_table.frame):
        return _Inner(split, splits.scheme, splits.numbers)
    return inner


def _restored(held: Sequence[_Inner | Resamples], position: int) -> Resamples:
    one = held[position]
    if isinstance(one, Resamples):
        return one
    table = one.outer.analysis_table
    return split_table(table, one.scheme, one.numbers)


def _inner(split: OneSplit, inside: SchemeMaker, seed: int) -> Resamples:
    analysed = split.analysis_table
    _, firsts, originals = np.unique(split.analysis_rows, return_index=True, return_inverse=True)
    has_copies = len(firsts) < len(analysed)
    made = _made(inside, analysed.take(firsts) if has_copies else analysed, seed, "inside")
    scheme, table = any_splits_of(made).scheme, any_splits_of(made).table
    if scheme.alters_data:
        raise TidyuqError(
            f"`inside` gives splits with no assessment set ({scheme.title}). Use a scheme that "
            "holds rows out, such as `vfold_cv`."
        )
    structure = tuple(dict.fromkeys([*scheme.structure, *split.scheme.structure]))
    scheme = replace(scheme, structure=structure)
    if not has_copies:
        return with_scheme(made, scheme)
    copies = Units(originals)
    scheme = WholeUnits.of(
        scheme,
        copies,
        clusters=None if scheme.clusters is None else scheme.clusters[originals],
        time_order=None if scheme.time_order is None else copies.rows_of(scheme.time_order),
        times=None if scheme.times is None else scheme.times[originals],
    )
    # Columns that `inside` added are kept, and `.cluster` goes on telling the copies apart.
    added = {name: table.series(name, originals) for name in table.names if name not in analysed}
    table = replace(analysed, frame=analysed.assign(added))
    return split_table(table, scheme, any_splits_of(made).numbers)


def _made(maker: Any, table: Table, seed: int, argument: str) -> Resamples:
    with inheriting(seed):
        made = maker(table.frame) if callable(maker) else None
    if not isinstance(made, Resamples):
        found = f"one that returns {show(made)}" if callable(maker) else show(maker)
        raise TidyuqError(
            f"`{argument}` must be a function that makes a split table from a frame, such as "
            f"`lambda rows: tq.vfold_cv(rows, v=5)`, not {found}."
        )
    return _of_rows(made, table, argument)


def _of_rows(resamples: Resamples, table: Table, argument: str) -> Resamples:
    if (n_rows := len(any_splits_of(resamples).table)) != len(table):
        raise TidyuqError(
            f"`{argument}` splits {counted(n_rows, 'row')}, but there are "
            f"{len(table):,} to split. Make its splits from all the rows that it is given."
        )
    return resamples


def _refuse_other_data(theirs: Table, table: Table) -> None:
    numeric = [name for name in table.names if table.kind(name) == "number"]
    if theirs.names != table.names or not np.array_equal(
        theirs.fingerprints(numeric), table.fingerprints(numeric)
    ):
        raise TidyuqError(
            "`outside` is a split table of other columns or values than `data` has. Make it from "
            "`data`, or pass the function that makes it."
        )
