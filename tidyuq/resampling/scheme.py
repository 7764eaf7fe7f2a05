"""What a resampling scheme is: a rule that gives the row positions of split number i."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from tidyuq._core.arrays import combine_codes, stable_order, starts_of
from tidyuq._core.objects import Array, Bools, Floats, Ints, field_values
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import AnyFrame, Labels, Name, Table

if TYPE_CHECKING:
    from tidyuq.resampling.schemes.strata import Strata

type SchemeKind = Literal["bootstrap", "folds", "other"]
"""What may be concluded from the splits. The assessment sets of folds partition the rows."""


CLUSTER = ".cluster"
COPY = ".copy"
"""Tells a row that a bootstrap drew twice from one whose `.row` repeats in the data."""
_INHERITED: ContextVar[int | None] = ContextVar("inherited_seed", default=None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scheme(ABC):
    """A scheme keeps its seed and settings, and works out positions when asked."""

    title: str
    kind: SchemeKind = "other"
    n_rows: int
    n_splits: int
    prefix: str = "Resample"
    seed: int | None = None
    repeats: int = 1
    strata: tuple[Name, ...] = ()
    structure: tuple[Name, ...] = ()
    """Columns that serve as group or index, which `.` in a formula must not take in unasked."""
    unit: Literal["rows", "clusters", "blocks", "model"] = "rows"
    """What is drawn: single rows, whole clusters, runs of rows, or new outcomes from a model."""
    clusters: Ints | None = None
    """Each row's cluster, from 0, where the unit is clusters."""
    marks_clusters: bool = True
    """Whether the analysis frame of a scheme with clusters has the column `CLUSTER`."""
    time_order: Ints | None = None
    """The rows that have a time, earliest first, where an index column gives their order."""
    times: Ints | None = None
    """With `time_order`, each row's time from 0, which tied rows share; -1 if it has none."""
    block_length: float | None = None
    """The (mean) number of times in a block, where the unit is blocks."""
    alters_data: bool = False
    """Whether `analysis_frame` changes values, so that positions alone do not describe a split."""
    is_shuffled: ClassVar[bool] = False
    """Whether the positions of an analysis set come in random order."""

    @property
    def drawn_within(self) -> Strata | None:
        """For a bootstrap, the strata of its positions, if it has them."""
        return None

    @property
    def respects_time(self) -> bool:
        """Whether the rows are a series: by `times`, or else in their own order."""
        return self.time_order is not None or self.unit == "blocks"

    @property
    def spread_kept(self) -> Floats | float:
        """The share of each stratum's variance that is left among the units open to a draw."""
        return 1.0

    @abstractmethod
    def analysis(self, number: int) -> Ints:
        """Positions of the rows to fit on, with repeats."""

    def assessment(self, number: int) -> Ints:
        """Positions of the rows to assess on: by default, all that were not analysed."""
        return np.flatnonzero(self.row_counts(number) == 0)

    def row_counts(self, number: int) -> Array:
        """How often a split analyses each row."""
        counts = np.zeros(self.n_rows)
        np.add.at(counts, self.analysis(number), 1.0)
        return counts

    def count_analysed(self, numbers: Ints) -> int:
        """How many distinct rows each split analyses, added up."""
        return int(sum(np.count_nonzero(self.row_counts(number)) for number in numbers.tolist()))

    def weights(self, numbers: Ints, rows: Ints | None = None) -> Floats:
        """How often each split analyses each row, or each of `rows` (splits × rows)."""
        block = np.empty((len(numbers), self.n_rows if rows is None else len(rows)))
        for at, number in enumerate(numbers.tolist()):
            counts = self.row_counts(number)
            block[at] = counts if rows is None else counts.take(rows)
        return block

    def counts(self, numbers: Ints) -> Array:
        """The `weights` of all rows, in whichever dtype is quickest to make."""
        return self.weights(numbers)

    def assessments(self, numbers: Ints) -> tuple[Ints, Ints]:
        """The assessment rows of several splits end to end, and how many each has."""
        rows = [self.assessment(number) for number in numbers]
        return np.concatenate([np.empty(0, np.intp), *rows]), np.array([len(one) for one in rows])

    def assessment_columns(self, table: Table, numbers: Ints, rows: Ints) -> dict[str, Any]:
        """Columns to go with the predictions of these rows, each assessed by one of `numbers`."""
        return {}

    def analysis_table(self, table: Table, number: int) -> Table:
        """The analysis rows as a table."""
        return replace(table, frame=self.analysis_frame(table, number))

    def analysis_frame(self, table: Table, number: int) -> AnyFrame:
        """The analysis rows as a new frame."""
        rows, marks = self.analysis(number), {}
        if self.clusters is not None and self.marks_clusters:
            marks[CLUSTER] = self.cluster_copies(number)
        if self.kind == "bootstrap" and ".row" in table:
            earlier = [table.labels(COPY).codes[rows] + 1] if COPY in table else []
            marks[COPY] = combine_codes([*earlier, copy_numbers(rows)])[0]
        return table.take(rows).assign(marks) if marks else table.take(rows).frame

    def cluster_copies(self, number: int) -> Ints:
        """Each analysis row's cluster, with a number of its own for every copy of a cluster."""
        assert self.clusters is not None
        return np.take(self.clusters, self.analysis(number))

    def parts(self, number: int) -> dict[str, Ints]:
        """Every set of a split, by name."""
        return {"analysis": self.analysis(number), "assessment": self.assessment(number)}

    def facts(self, **changes: Any) -> dict[str, Any]:
        """The fields that all schemes have, from which to make one that stands in for this."""
        return field_values(self, Scheme) | changes

    def repeat_of(self, numbers: Ints) -> Ints:
        """Which repeat each split belongs to."""
        return numbers // (self.n_splits // self.repeats)

    def ids(self) -> dict[str, Labels]:
        """The id columns for all splits, spelt as in R."""
        numbers = np.arange(self.n_splits)
        per_repeat = self.n_splits // self.repeats
        within = Labels(numbers % per_repeat, _numbered(self.prefix, per_repeat))
        if self.repeats == 1:
            return {"id": within}
        repeat = Labels(self.repeat_of(numbers), _numbered("Repeat", self.repeats))
        return {"id": repeat, "id2": within}


@dataclass(frozen=True, eq=False, kw_only=True)
class Marked(Scheme):
    """A scheme that analyses the rows it marks, once each, and assesses the rest."""

    @abstractmethod
    def row_counts(self, number: int) -> Bools:
        """Whether each row is analysed."""

    def analysis(self, number: int) -> Ints:
        return np.flatnonzero(self.row_counts(number))


@dataclass(frozen=True, eq=False, kw_only=True)
class Apparent(Scheme):
    """The original data as one split, which gives a statistic's estimate."""

    def analysis(self, number: int) -> Ints:
        return np.arange(self.n_rows) if self.time_order is None else self.time_order

    def assessment(self, number: int) -> Ints:
        return self.analysis(number)


@dataclass(frozen=True, eq=False, kw_only=True)
class Altering(Scheme):
    """Every split analyses all the rows, with new values in some columns, and assesses none."""

    alters_data: bool = True
    altered: tuple[Name, ...]

    @abstractmethod
    def sources(self, number: int) -> Ints:
        """For each row, the row whose values it gets in the altered columns."""

    def replacements(self, table: Table, number: int) -> dict[Name, Any]:
        """A split's values for the altered columns."""
        sources = self.sources(number)
        return {name: table.series(name, sources) for name in self.altered}

    def altered_numbers(self, values: Floats, number: int) -> Floats:
        """The same for one column, given as numbers, with no frame made."""
        return values.take(self.sources(number))

    def analysis(self, number: int) -> Ints:
        return np.arange(self.n_rows)

    def analysis_frame(self, table: Table, number: int) -> AnyFrame:
        return table.take_over(self.replacements(table, int(number)))


def copy_numbers(rows: Ints) -> Ints:
    """For each position, how often it has come before."""
    counts, numbers = np.bincount(rows), np.empty(len(rows), np.intp)
    numbers[stable_order(rows, len(counts))] = np.arange(len(rows)) - starts_of(counts).repeat(
        counts
    )
    return numbers


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    digits = len(str(count))
    return tuple([prefix + str(number).zfill(digits) for number in range(1, count + 1)])


def scheme_seed(seed: int | None) -> int:
    """The user's seed; else that of an enclosing `nested_cv`; else a fresh one."""
    return resolve_seed(_INHERITED.get() if seed is None else seed)


@contextmanager
def inheriting(seed: int) -> Iterator[None]:
    """Seed the unseeded schemes that a user's function makes, whatever its signature."""
    token = _INHERITED.set(seed)
    try:
        yield
    finally:
        _INHERITED.reset(token)


class LastValueCache[T](threading.local):
    """Remembers one value for each thread, and pickles as empty."""

    _entry: tuple[int, T] | None = None

    def get(self, key: int, make: Callable[[int], T]) -> T:
        """`make(key)`, which is called only if the last key was another."""
        entry = self._entry
        if entry is None or entry[0] != key:
            entry = self._entry = (key, make(int(key)))
        return entry[1]

    def put(self, key: int, value: T) -> None:
        self._entry = key, value

    def pop(self, key: int) -> T | None:
        """The value, if it is for this key. Either way it is forgotten."""
        entry, self._entry = self._entry, None
        return entry[1] if entry is not None and entry[0] == key else None

    def __reduce__(self) -> tuple[Any, ...]:
        return LastValueCache, ()
