"""The split table, which prints like a tibble."""

import html
from collections.abc import Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import check_count, check_instance, counted, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints, Pipeable
from tidyuq._frames import AnyFrame, Table, as_names, is_frame
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.columns import (
    ConstantColumn,
    IdColumn,
    ListColumn,
    is_scalar,
    split_column,
    unnest_cells,
)
from tidyuq.resampling.table.mapping import RowFunction

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Resamples(Pipeable):
    """A split table: one row per split, with the columns ``splits`` and ``id`` and any others.

    It is immutable, and is a valid ``cv=`` in scikit-learn.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), v=2, seed=1)
    >>> folds.mutate(n=tq.map("splits", lambda split: len(split.in_id))).unnest("n")
          id    n
    0  Fold1  515
    1  Fold2  515
    """

    _splits: Splits
    _cells: Mapping[str, ListColumn]

    @property
    def columns(self) -> list[str]:
        """The column names."""
        return list(self._cells)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of splits and of columns."""
        return len(self), len(self._cells)

    @property
    def seed(self) -> int | None:
        """The seed that rebuilds these splits; None if they are not random."""
        return self._splits.scheme.seed

    def __len__(self) -> int:
        return len(self._splits)

    def _instead_of_frame(self) -> str:
        """The remedy in the error for passing this where a data frame is expected."""
        if ".predictions" in self:
            return "For a result's held-out predictions, call `collect_predictions` first."
        return "Use a split table with `fit_resamples`, or `tq.map` over its splits."

    def __contains__(self, name: object) -> bool:
        return name in self._cells

    def __getitem__(self, name: str) -> ListColumn:
        if not isinstance(name, str):
            raise TidyuqError(
                f"A split table is indexed by column name, not by {show(name)}. "
                'For a split, use `table["splits"][0]`; for rows, `head` or `filter`.'
            )
        if name not in self._cells:
            raise TidyuqError(
                f"The split table has no column {show(name)}. {suggest(name, self._cells)}"
            )
        return self._cells[name]

    def mutate(self, *, n_jobs: int | None = None, **columns: Any) -> Self:
        """Add or replace columns. Later ones can use earlier ones.

        Each value is a `tq.map` expression, a list with one item per split, or one number or text
        for all. The work is serial unless given `n_jobs` or run under `joblib.parallel_config`.
        """
        table = self
        for name, values in columns.items():
            if name == "splits" or name in self._splits.ids:
                raise TidyuqError(f"Column {show(name)} defines the table. Choose another name.")
            column = (
                ConstantColumn(values)(self._splits)
                if is_scalar(values)
                else table._column(f"column {show(name)}", values, n_jobs)
            )
            table = replace(table, _cells={**table._cells, name: column})
        return table

    def filter(self, *conditions: RowFunction | Sequence[bool], **equal: object) -> Self:
        """Keep the splits that meet every condition.

        A condition is a `tq.map` expression, a list of booleans, ``column=value`` or
        ``column=[value, ...]``.
        """
        keep = np.ones(len(self), bool)
        for condition in conditions:
            marks = self._column("the condition", condition, None)
            if not all(mark is None or isinstance(mark, bool | np.bool_) for mark in marks):
                raise TidyuqError(f"A condition must be True or False for each split, not {marks}.")
            keep &= np.array([bool(mark) for mark in marks], bool)
        for name, value in equal.items():
            wanted = list(value) if isinstance(value, list | tuple | set | ListColumn) else [value]
            keep &= np.array([is_scalar(cell) and cell in wanted for cell in self[name]], bool)
        return self._take(np.flatnonzero(keep))

    def select(self, *names: str | Sequence[str]) -> Self:
        """Keep these columns, besides ``splits`` and the ids."""
        flat = [one for name in names for one in as_names(name)]
        kept: list[Any] = ["splits", *self._splits.ids, *flat]
        return replace(self, _cells={name: self[name] for name in kept})

    def head(self, n: int = 5) -> Self:
        """The first `n` splits."""
        return self._take(np.arange(min(check_count(n, "n", least=0), len(self))))

    def unnest(self, column: str) -> AnyFrame:
        """Stack a column's cells into one frame, beside the id columns."""
        return unnest_cells(self._splits, column, self[column])

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Ints, Ints]]:
        """The analysis and assessment positions of each split, as scikit-learn asks for them."""
        if self._splits.scheme.alters_data:
            raise TidyuqError(
                f"These splits ({self._splits.scheme.title}) hold no rows out, so they cannot "
                "serve as `cv=`. Use a scheme that does, such as `vfold_cv`."
            )
        n_rows = len(self._splits.table)
        given = n_rows if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if given != n_rows:
            raise TidyuqError(
                f"These splits were made for {counted(n_rows, 'row')}, but `X` has {given:,}. "
                "Make them from the same rows, in the same order."
            )
        return ((split.in_id, split.out_id) for split in map(self._splits.cell, range(len(self))))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits, as scikit-learn asks for it."""
        return len(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return as_text(self._splits.scheme.title, self._cells, len(self))

    def _repr_html_(self) -> str:
        return as_html(self._splits.scheme.title, self._cells, len(self))

    def _column(self, name: str, values: Any, n_jobs: int | None) -> ListColumn:
        if isinstance(values, RowFunction):
            return values.apply(self._splits, [self[column] for column in values.columns], n_jobs)
        # Iterating over these gives letters, keys, column names or no fixed order.
        misleads = isinstance(values, str | Mapping | Set) or is_frame(values)
        if misleads or not isinstance(values, Sized) or len(values) != len(self):
            raise TidyuqError(
                f"For {name}, give a `tq.map(column, function)` expression or a list of "
                f"{counted(len(self), 'value')}, not {show(values)}."
            )
        return values if isinstance(values, ListColumn) else ListColumn.of(list(values))  # type: ignore[call-overload]

    def _take(self, positions: Ints) -> Self:
        return replace(
            self,
            _splits=self._splits.take(positions),
            _cells={name: column.take(positions) for name, column in self._cells.items()},
        )


def check_resamples(value: object, argument: str = "resamples") -> Resamples:
    """`value`, if it is a split table with at least one split."""
    expected = "a split table, as `vfold_cv` and `bootstraps` give"
    resamples = check_instance(value, Resamples, argument, expected)
    if not len(resamples):
        raise TidyuqError(f"`{argument}` has no splits. Check any filter that made it.")
    return resamples


def splits_of(value: object, argument: str = "resamples") -> Splits:
    """The splits of a split table, which must have one."""
    return check_resamples(value, argument)._splits


def any_splits_of(resamples: Resamples) -> Splits:
    """The splits of a split table, which may have none."""
    return resamples._splits


def split_table(table: Table, scheme: Scheme, numbers: Ints | None = None) -> Resamples:
    """The table of a scheme's splits, or of those with these numbers."""
    splits = Splits.of(table, scheme) if numbers is None else Splits(table, scheme, numbers)
    ids = {name: IdColumn(name)(splits) for name in splits.ids}
    return Resamples(splits, {"splits": split_column(splits), **ids})


def with_scheme(resamples: Resamples, scheme: Scheme) -> Resamples:
    """The table under a scheme that gives the same rows, but describes them otherwise."""
    splits = replace(resamples._splits, scheme=scheme)
    return with_columns(replace(resamples, _splits=splits), {"splits": split_column(splits)})


def with_columns(resamples: Resamples, columns: Mapping[str, ListColumn]) -> Resamples:
    """The table with columns added or replaced."""
    return replace(resamples, _cells={**resamples._cells, **columns})


def as_text(title: str, columns: Mapping[str, ListColumn], n_rows: int) -> str:
    """The table for a terminal."""
    heading, grid, footer, summary = _layout(title, columns, n_rows)
    widths = [max(len(cell) for cell in column) for column in zip(*grid, strict=True)]
    lines = [" ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in grid]
    return "\n".join(
        [*(f"# {line}" for line in heading), *lines, *(f"# {line}" for line in footer + summary)]
    )


def as_html(title: str, columns: Mapping[str, ListColumn], n_rows: int) -> str:
    """The table for a notebook, with users' text kept as text."""
    heading, grid, footer, summary = _layout(title, columns, n_rows)

    def element(tag: str, text: str) -> str:
        return f"<{tag}>{html.escape(text)}</{tag}>"

    rows = [
        "<tr>" + "".join(element("td" if at else "th", cell) for cell in row) + "</tr>"
        for at, row in enumerate(grid)
    ]
    above, below = ("".join(element("p", line) for line in lines) for lines in (heading, footer))
    table = f"<table><thead>{''.join(rows[:2])}</thead><tbody>{''.join(rows[2:])}</tbody></table>"
    below += element("pre", "\n".join(summary)) if summary else ""
    # These classes stop MathJax from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'


def _layout(
    title: str, columns: Mapping[str, ListColumn], n_rows: int
) -> tuple[list[str], list[list[str]], list[str], list[str]]:
    shown = [column.described(_ROWS_SHOWN) for column in columns.values()]
    grid = [["", *columns], ["", *(_type_label(column) for column in columns.values())]]
    for number, cells in enumerate(zip(*shown, strict=True), start=1):
        grid.append([str(number), *cells])
    hidden = n_rows - _ROWS_SHOWN
    heading = [title, f"A split table: {n_rows:,} × {len(columns)}"]
    footer = [f"… with {hidden:,} more rows"] if hidden > 0 else []
    summaries = [column.footer(column.keys) for column in columns.values() if column.footer]
    return heading, grid, footer, [line for lines in summaries for line in lines]


def _type_label(column: ListColumn) -> str:
    cells = [] if column.preview else [cell for cell in column[:_ROWS_SHOWN] if cell is not None]
    for label, kinds in [
        ("<str>", str),
        ("<bool>", bool | np.bool_),
        ("<int>", int | np.integer),
        ("<float>", int | float | np.number),
    ]:
        if cells and all(isinstance(cell, kinds) for cell in cells):
            return label
    return "<list>"
