"""`tq.map`: a function applied to each row of a split table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tidyuq._checks import show
from tidyuq._objects import HoldsUserCode
from tidyuq._parallel import replay_warnings, run_each
from tidyuq.errors import TidyuqError
from tidyuq.resampling.columns import ListColumn, Recipe
from tidyuq.resampling.frozen import Frozen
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
        return _Remake(self.columns, Frozen.of((self.function, self.kwargs)), recipes, n_jobs)


@dataclass(frozen=True, eq=False)
class _Remake:
    columns: tuple[str, ...]
    call: Frozen[tuple[Callable[..., Any], Mapping[str, Any]]]
    inputs: tuple[Recipe, ...]
    n_jobs: int | None

    def __call__(self, splits: Splits) -> ListColumn:
        made = (recipe(splits) for recipe in self.inputs)
        inputs = [one if isinstance(one, ListColumn) else ListColumn.of(one) for one in made]
        return RowFunction(self.columns, *self.call.thawed()).apply(splits, inputs, self.n_jobs)


def map(columns: str | Sequence[str], fn: Callable[..., Any], /, **kwargs: Any) -> RowFunction:
    """Apply a function to each row of a split table, inside `Resamples.mutate`.

    Intervals such as `int_bca` call `fn` again, on the original data and on other splits. It then
    sees its variables, lists and dicts as they were when the column was made. Do not change any
    other object that it reads, or a global of the module that it is imported from: intervals
    compute the first cells again, and refuse a column whose values have changed.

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
