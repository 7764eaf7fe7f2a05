"""The list columns of a split table, which remember how they were made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq.resampling.split import Split, Splits
from tidyuq.resampling.table.unnest import is_scalar

Recipe = Callable[[Splits], Sequence[Any]]
"""Makes a column afresh on other splits of the same data, such as the original data."""


@dataclass(frozen=True, eq=False, repr=False)
class ListColumn(Sequence[Any]):
    """A read-only list whose cells may be computed on demand."""

    cell: Callable[[int], Any]
    keys: Ints
    recipe: Recipe | None = None
    preview: Callable[[int], str] | None = None
    """Describes a cell that is too costly to compute just for printing."""
    footer: Callable[[Ints], list[str]] | None = None
    """From its keys to lines that sum it up, below the printed table."""

    @classmethod
    def of(cls, values: Sequence[Any], recipe: Recipe | None = None) -> Self:
        return cls(tuple(values).__getitem__, np.arange(len(values)), recipe)

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> Self: ...
    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return replace(self, keys=self.keys[position])
        if not isinstance(position, int | np.integer):
            raise TidyuqError(
                f"A column is indexed by position or by a slice, not by {show(position)}. To pick "
                'splits, use the table\'s `filter`, as in `filter(id="Fold01")`.'
            )
        return self.cell(int(self.keys[int(position)]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = self.described(5) + ["…"] * (len(self) > 5)
        return f"[{', '.join(shown)}]"

    def described(self, most: int) -> list[str]:
        """The first cells, each in a few characters."""
        if self.preview is not None:
            return [self.preview(key) for key in self.keys[:most]]
        return [_describe(cell) for cell in self[:most]]

    def on(self, splits: Splits, name: str) -> "ListColumn":
        """The same column for other splits of the data."""
        if self.recipe is None:
            raise TidyuqError(
                f"Column {show(name)} was given as a list, so it cannot be computed on the "
                "original data. Make it with `tq.map`, or pass the function as `statistics`."
            )
        made = self.recipe(splits)
        return made if isinstance(made, ListColumn) else ListColumn.of(made)

    def take(self, positions: Ints) -> Self:
        return replace(self, keys=self.keys[positions])


def split_column(splits: Splits) -> ListColumn:
    """The `splits` column."""
    return ListColumn(splits.cell, np.arange(len(splits)), split_column)


@dataclass(frozen=True)
class IdColumn:
    """The recipe of `id` or `id2`."""

    name: str

    def __call__(self, splits: Splits) -> ListColumn:
        labels = splits.ids.get(self.name, splits.ids["id"])
        return ListColumn(labels.levels.__getitem__, labels.codes, self)


@dataclass(frozen=True)
class ConstantColumn:
    """The recipe of a column that has one value throughout."""

    value: Any

    def __call__(self, splits: Splits) -> ListColumn:
        return ListColumn.of([self.value] * len(splits), self)


def _describe(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.4g}"
    if is_scalar(cell):
        text = " ".join(str(cell).split())
        return text if len(text) <= 30 else text[:29] + "…"
    if isinstance(cell, Split):
        return repr(cell)
    shape = getattr(cell, "shape", (len(cell),) if isinstance(cell, list | tuple | dict) else ())
    size = f" [{' × '.join(map(str, shape))}]" if isinstance(shape, tuple) and shape else ""
    return f"<{type(cell).__name__}{size}>"
