"""One split, and several splits that share their data and scheme."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.checks import check_instance
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints, Pipeable
from tidyuq._frames import AnyFrame, Labels, Table
from tidyuq.resampling.scheme import Apparent, Scheme

MOST_SPLITS = 10_000_000


@dataclass(frozen=True, eq=False)
class OneSplit:
    """One of a scheme's splits, with the data that all of them share."""

    table: Table
    scheme: Scheme
    number: int = 0

    @property
    def analysis_rows(self) -> Ints:
        """Positions, which the scheme may keep and so must not be changed."""
        return self.scheme.analysis(self.number)

    @property
    def assessment_rows(self) -> Ints:
        return self.scheme.assessment(self.number)

    @property
    def analysis_table(self) -> Table:
        return self.scheme.analysis_table(self.table, self.number)

    @property
    def parts(self) -> dict[str, Ints]:
        """The positions of each of its sets, by name."""
        return self.scheme.parts(self.number)

    def alone(self) -> Splits:
        return Splits(self.table, self.scheme, np.array([self.number]))


@dataclass(frozen=True, eq=False, repr=False)
class Split(Pipeable):
    """The shared data, and a way to get the row positions of its two parts.

    Read it with `analysis` and `assessment`, or `training` and `testing`.
    """

    _split: OneSplit

    @property
    def in_id(self) -> Ints:
        """Positions, from 0, of the analysis rows."""
        return self._split.analysis_rows.copy()

    @property
    def out_id(self) -> Ints:
        """Positions, from 0, of the assessment rows."""
        return self._split.assessment_rows.copy()

    def __repr__(self) -> str:
        return f"<split [{'/'.join(str(len(rows)) for rows in self._split.parts.values())}]>"

    def _instead_of_frame(self) -> str:
        """The remedy in the error for passing this where a data frame is expected."""
        return "Take its rows with `training` or `testing`, or `analysis` or `assessment`."


@dataclass(frozen=True, eq=False)
class Splits:
    """Some or all of a scheme's splits. Other code refers to them by position in `numbers`."""

    table: Table
    scheme: Scheme
    numbers: Ints

    @classmethod
    def of(cls, table: Table, scheme: Scheme) -> Self:
        """All the splits of a scheme."""
        if scheme.n_splits > MOST_SPLITS:
            raise TidyuqError(
                f"This asks for {scheme.n_splits:,} splits, and the limit is {MOST_SPLITS:,}. "
                "Lower `times` or `repeats`: 10,000 resamples are enough for any usual interval."
            )
        return cls(table, scheme, np.arange(scheme.n_splits))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> OneSplit:
        return OneSplit(self.table, self.scheme, int(self.numbers[position]))

    def cell(self, position: int) -> Split:
        """A split as users hold it."""
        return Split(self[position])

    def take(self, positions: Ints) -> Self:
        """Some of these splits."""
        return replace(self, numbers=self.numbers[positions])

    def apparent(self) -> Self:
        """The original data as the only split, with its clusters and in its order of time."""
        facts = self.scheme.facts(title="Original data", kind="other", prefix="Apparent", strata=())
        facts.update(n_rows=len(self.table), n_splits=1, repeats=1, alters_data=False)
        return self.of(self.table, Apparent(**facts))

    @cached_property
    def ids(self) -> dict[str, Labels]:
        """The id columns."""
        return {name: labels[self.numbers] for name, labels in self.scheme.ids().items()}

    def id_columns(self, positions: Ints) -> dict[str, Labels]:
        """The id columns for a result whose rows come from these splits."""
        return {name: labels[positions] for name, labels in self.ids.items()}

    def name(self, position: int) -> str:
        """A split as it appears in a message."""
        return " ".join(labels.levels[labels.codes[position]] for labels in self.ids.values())

    def weight_blocks(self, rows: Ints | None = None) -> Iterator[Floats]:
        """The analysis weights of all rows, or of `rows`, in blocks of splits of bounded size."""
        for block in blocks(len(self), len(self.table) if rows is None else len(rows)):
            yield self.scheme.weights(self.numbers[block], rows)


def analysis(split: Split) -> AnyFrame:
    """The rows of a split that a model is fitted on.

    Where rows repeat, an unnamed integer index of pandas is replaced by unique labels that the data
    does not have. Any other index is data, and repeats with its rows. `Split.in_id` has positions.

    Parameters
    ----------
    split : Split
        One cell of a split table's ``splits`` column.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> tq.analysis(folds["splits"][0]).shape
    (927, 9)
    """
    one = check_split(split)
    return one.scheme.analysis_frame(one.table, one.number)


def assessment(split: Split) -> AnyFrame:
    """The rows of a split that are held out.

    Parameters
    ----------
    split : Split
        One cell of a split table's ``splits`` column.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> tq.assessment(folds["splits"][0]).shape
    (103, 9)
    """
    one = check_split(split)
    if one.scheme.alters_data:
        raise TidyuqError(
            f"These splits ({one.scheme.title}) change values and hold no rows out, so they have "
            "no assessment set. Read them with `analysis`."
        )
    return one.table.take(one.scheme.assessment(one.number)).frame


def check_split(value: object) -> OneSplit:
    """What is inside `value`, if it is a `Split`."""
    expected = 'one split, such as the result of `initial_split` or `resamples["splits"][0]`'
    return check_instance(value, Split, "split", expected)._split
