"""`tq.map`: a function applied to each row of a split table, and kept to be applied again."""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FunctionType, NoneType
from typing import Any, Self, cast

from tidyuq._core.attempts import replay_warnings
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import HoldsUserCode
from tidyuq._core.parallel import run_each
from tidyuq.resampling.split import Split, Splits
from tidyuq.resampling.table.columns import ListColumn, Recipe

# Any other object may be large, as a frame is, or impossible or unsafe to copy, as an open file is.
_COPIED = frozenset(
    {FunctionType, CellType, partial, dict, list, set, tuple, str, int, float, bool, NoneType}
)


@dataclass(frozen=True, eq=False)
class Frozen[T](HoldsUserCode):
    """A copy of functions and their variables, so that a loop's later turns do not change them.

    Plain containers are copied. Other objects are shared, and an importable function is kept by
    name, so a later change inside one of those still shows.
    """

    pickled: bytes
    shared: list[Any]
    functions: list[FunctionType]

    @classmethod
    def of(cls, value: T) -> Self:
        import cloudpickle

        file, shared, functions = io.BytesIO(), list[Any](), dict[FunctionType, None]()

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, one: Any) -> int | None:
                if type(one) is FunctionType:
                    functions[one] = None
                if type(one) in _COPIED:
                    return None
                shared.append(one)
                return len(shared) - 1

        pickler = Pickler(file)
        pickler.dump(value)
        originals = list(functions)
        pickler.dump(originals)  # which load as the copies inside the value
        return cls(file.getvalue(), shared, originals)

    def thawed(self) -> T:
        """A new copy of the value."""
        shared = self.shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> Any:
                return shared[place]

        unpickler = Unpickler(io.BytesIO(self.pickled))
        value, copies = unpickler.load(), unpickler.load()
        for original, copy in zip(self.functions, copies, strict=True):
            # A formula or a query can read globals that the code does not name.
            copy.__globals__.update(original.__globals__ | copy.__globals__)
        return cast(T, value)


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
                remedy = "To skip a split, return None for it."
                is_misuse = isinstance(one.error, TypeError | AttributeError)
                if is_misuse and any(isinstance(cell, Split) for cell in rows[position]):
                    remedy = (
                        "It gets a split, not a frame: take its rows with `tq.analysis(split)`."
                    )
                raise TidyuqError(
                    f"The function in `tq.map` failed on {splits.name(position)} with "
                    f"{type(one.error).__name__}: {one.error}. {remedy}"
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
