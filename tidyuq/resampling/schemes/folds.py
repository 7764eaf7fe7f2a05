"""Cross-validation: schemes that hold out every row once in each repeat."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from tidyuq._core.checks import check_count
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Names, Table
from tidyuq.resampling.scheme import LastValueCache, Marked, SchemeKind, scheme_seed
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.schemes.units import Units, with_copies
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Folds(Marked):
    """A scheme that is defined by each row's fold."""

    kind: SchemeKind = "folds"
    prefix: str = "Fold"
    _folds: LastValueCache[Ints] = field(default_factory=LastValueCache, init=False)

    @abstractmethod
    def assign(self, repeat: int) -> Ints:
        """Each row's fold, from 0, in one repeat."""

    def row_counts(self, number: int) -> Bools:
        repeat, fold = divmod(int(number), self.n_splits // self.repeats)
        return np.asarray(self._folds.get(repeat, self.assign) != fold)


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomFolds(Folds):
    """Rows are dealt to the folds in turn, stratum by stratum."""

    seed: int
    layers: Strata

    def assign(self, repeat: int) -> Ints:
        rows = self.layers.shuffled(generator(self.seed, Purpose.RESAMPLES, repeat))
        return deal(rows, self.n_splits // self.repeats)


@dataclass(frozen=True, eq=False, kw_only=True)
class LeaveOneOut(Folds):
    """Split i holds out row i."""

    prefix: str = "Resample"

    def assign(self, repeat: int) -> Ints:
        return np.arange(self.n_rows)

    def assessments(self, numbers: Ints) -> tuple[Ints, Ints]:
        return numbers, np.ones(len(numbers), np.intp)


def deal(order: Ints, v: int) -> Ints:
    """Each item's fold, when the items are dealt to `v` folds in this order."""
    turns = np.arange(v, dtype=np.min_scalar_type(v))
    folds = np.empty(len(order), turns.dtype)
    folds[order] = np.tile(turns, -(-len(order) // v))[: len(order)]
    return folds


def repeated(repeats: int) -> str:
    """What repeats add to a scheme's title."""
    return f" repeated {repeats} times" if repeats > 1 else ""


@explains_habits
def vfold_cv(
    data: Frame,
    v: int = 10,
    *,
    repeats: int = 1,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Split the rows at random into `v` folds, and hold out each in turn.

    Rows that share a ``.row``, as predictions do after repeats, stay together and count as one.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    v : int
        The number of folds.
    repeats : int
        How many times to do so. With repeats, ``id`` is the repeat and ``id2`` the fold.
    strata : str or list of str, optional
        Columns whose values are spread evenly over the folds, however rare.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine rows in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.vfold_cv(tq.datasets.cells(), v=3, strata="class", seed=1)
    # 3-fold cross-validation using stratification
    # A split table: 3 × 2
      splits             id
      <list>             <str>
    1 <split [1346/673]> Fold1
    2 <split [1346/673]> Fold2
    3 <split [1346/673]> Fold3
    """
    table = two_rows_or_more(data)
    copies = Units.of_copies(table)
    n_rows = len(copies or table)
    v = check_count(v, "v", least=2, most=n_rows)
    repeats = check_count(repeats, "repeats")
    layers = Strata.of_rows(table, strata, breaks, copies)
    scheme = RandomFolds(
        title=f"{v}-fold cross-validation{repeated(repeats)}{layers.suffix}",
        n_rows=n_rows,
        n_splits=v * repeats,
        repeats=repeats,
        seed=scheme_seed(seed),
        strata=layers.names,
        layers=layers,
    )
    return split_table(table, with_copies(scheme, copies))


def loo_cv(data: Frame) -> Resamples:
    """Hold out each row in turn.

    Least squares and ridge models get all of these fits from one, in closed form.
    Rows that share a ``.row``, as predictions do after repeats, stay together and count as one.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.loo_cv(tq.datasets.concrete())["splits"][0]
    <split [1029/1]>
    """
    table = two_rows_or_more(data)
    copies = Units.of_copies(table)
    n_rows = len(copies or table)
    scheme = LeaveOneOut(title="Leave-one-out cross-validation", n_rows=n_rows, n_splits=n_rows)
    return split_table(table, with_copies(scheme, copies))


def two_rows_or_more(data: Frame) -> Table:
    """A copy of the data, if it can be cut into folds."""
    table = Table.of(data, keep=True)
    if len(Units.of_copies(table) or table) < 2:
        raise TidyuqError("`data` has 1 row, and cross-validation needs at least 2.")
    return table
