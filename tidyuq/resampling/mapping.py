"""`tq.map`: a function applied to each row of a split table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tidyuq._checks import show
from tidyuq._objects import HoldsUserCode
from tidyuq._parallel import replay_warnings, run_each, wants_workers
from tidyuq.errors import TidyuqError
from tidyuq.resampling.columns import ListColumn, MapsAtOnce, Recipe
from tidyuq.resampling.snapshot import Snapshot
from tidyuq.resampling.split import Splits


@dataclass(frozen=True, eq=False)
class RowFunction(HoldsUserCode):
    """A row-wise expression for `Resamples.mutate` and `Resamples.filter`."""

    columns: tuple[str, ...]
    function: Callable[..., Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, cells: tuple[Any, ...]) -> Any:
        # The cell of a fit that failed is None, and so is all that is made from it.
        if any(cell is None for cell in cells):
            return None
        return self.function(*cells, **self.kwargs)

    def apply(self, splits: Splits, inputs: Sequence[ListColumn], n_jobs: int | None) -> ListColumn:
        """The column that this expression gives."""
        first, *others = inputs
        if not others and not self.kwargs and isinstance(first.cell, MapsAtOnce):
            wants_workers(n_jobs)  # checks it
            if (cell := first.cell.mapped(self.function, first.keys)) is not None:
                recipe = self._recipe(inputs, n_jobs)
                return ListColumn(cell, np.arange(len(first)), recipe, cell.preview)
        rows = list(zip(*inputs, strict=True))
        attempts = run_each(self, rows, label="Mapping", n_jobs=n_jobs, stop_on_error=True)
        for position, one in enumerate(attempts):
            if one.error is not None:
                raise TidyuqError(
                    f"The function in `tq.map` failed on {splits.name(position)} with "
                    f"{type(one.error).__name__}: {one.error}. To skip a split, return None for it."
                ) from one.error
        replay_warnings(attempts)
        return ListColumn.of([one.value for one in attempts], self._recipe(inputs, n_jobs))

    def _recipe(self, inputs: Sequence[ListColumn], n_jobs: int | None) -> Recipe | None:
        """How to make the column again, if all of its inputs can be."""
        recipes = tuple(column.recipe for column in inputs if column.recipe is not None)
        if len(recipes) < len(inputs):
            return None
        return _Remake(self, Snapshot.of(self.function), recipes, n_jobs)


@dataclass(frozen=True, eq=False)
class _Remake:
    expression: RowFunction
    snapshot: Snapshot | None
    inputs: tuple[Recipe, ...]
    n_jobs: int | None

    def __call__(self, splits: Splits) -> ListColumn:
        made = (recipe(splits) for recipe in self.inputs)
        inputs = [one if isinstance(one, ListColumn) else ListColumn.of(one) for one in made]
        expression = self.expression
        if self.snapshot is not None:
            expression = replace(expression, function=self.snapshot.restored(expression.function))
        return expression.apply(splits, inputs, self.n_jobs)


def map(columns: str | Sequence[str], fn: Callable[..., Any], /, **kwargs: Any) -> RowFunction:
    """Apply a function to each row of a split table, inside `Resamples.mutate`.

    Parameters
    ----------
    columns : str or list of str
        The columns whose cells `fn` is given, in order. Where one is None, so is the result.
    fn : callable
    **kwargs
        Passed on to `fn`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), v=4, seed=1)
    >>> folds.mutate(n=tq.map("splits", lambda split: len(tq.assessment(split))))["n"]
    [258, 258, 257, 257]
    """
    if not callable(fn) or not isinstance(columns, str | list | tuple) or not columns:
        raise TidyuqError(
            f"`tq.map` takes a column name and then a function, not {show(columns)} and {show(fn)}."
        )
    return RowFunction((columns,) if isinstance(columns, str) else tuple(columns), fn, kwargs)
