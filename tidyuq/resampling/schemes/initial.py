"""The first split of a data set, into training and test rows and perhaps validation rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tidyuq._core.checks import check_proportion, counted, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Ints
from tidyuq._core.ranks import exact, share_of
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import AnyFrame, Frame, Labels, Names, Table
from tidyuq.resampling.scheme import Scheme, scheme_seed
from tidyuq.resampling.schemes.monte_carlo import Holdout
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.schemes.units import Units, draws_of, with_copies
from tidyuq.resampling.split import OneSplit, Split, analysis, assessment, check_split
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class ThreeWay(Scheme):
    """As a pair it is the training and validation rows, so only `testing` reaches the test rows."""

    seed: int
    props: tuple[float, float]
    layers: Strata

    def analysis(self, number: int) -> Ints:
        return self.parts(number)["training"]

    def assessment(self, number: int) -> Ints:
        return self.parts(number)["validation"]

    def parts(self, number: int) -> dict[str, Ints]:
        random = generator(self.seed, Purpose.INITIAL_SPLIT, number)
        is_training = self.layers.sample(exact(self.props[0]), random)
        training, rest = np.flatnonzero(is_training), np.flatnonzero(~is_training)
        share = Fraction(share_of(self.n_rows, self.props[1]), len(rest))
        chosen = self.layers.among(rest).sample(share, random)
        return {"training": training, "validation": rest[chosen], "testing": rest[~chosen]}


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidationSet(Scheme):
    """One split of a table that holds the training rows and then the validation rows."""

    n_training: int

    def analysis(self, number: int) -> Ints:
        return np.arange(self.n_training)

    def ids(self) -> dict[str, Labels]:
        return {"id": Labels.constant("validation", 1)}


def check_props(prop: Any, n_rows: int) -> tuple[float, float]:
    """The shares for training and validation, if they leave rows in all three sets."""
    shares = list(prop) if isinstance(prop, Iterable) and not isinstance(prop, str) else []
    if len(shares) != 2:
        raise TidyuqError(
            "`prop` must be the shares for training and for validation, such as (0.6, 0.2), not "
            f"{show(prop)}. The rest is for testing."
        )
    first, second = (check_proportion(share, "prop") for share in shares)
    if exact(first) + exact(second) >= 1 or not share_of(n_rows, min(first, second)):
        raise TidyuqError(
            f"`prop=({first}, {second})` of {counted(n_rows, 'row')} leaves one of the three sets "
            "empty. Use shares that sum to less than 1, or more rows."
        )
    return first, second


@explains_habits
def initial_split(
    data: Frame,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Split:
    """Split rows at random into a training and a test set.

    Rows that share a ``.row``, as predictions do after repeats, stay together and count as one.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    prop : float
        The share of rows for training, rounded down.
    strata : str or list of str, optional
        Columns whose distribution both sets keep.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine rows in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Split
        Read it with `training` and `testing`. Rows keep their order.

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.initial_split(tq.datasets.concrete(), prop=0.8, seed=1)
    <split [824/206]>
    """
    table = Table.of(data, keep=True)
    copies = Units.of_copies(table)
    layers = Strata.of_rows(table, strata, breaks, copies)
    scheme = Holdout.of("Initial split", Purpose.INITIAL_SPLIT, layers, prop, 1, seed)
    return Split(OneSplit(table, with_copies(scheme, copies)))


@explains_habits
def initial_validation_split(
    data: Frame,
    *,
    prop: Sequence[float] = (0.6, 0.2),
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Split:
    """Split rows at random into a training, a validation and a test set.

    Rows that share a ``.row``, as predictions do after repeats, stay together and count as one.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    prop : pair of float
        The shares of rows for training and for validation, each rounded down.
    strata : str or list of str, optional
        Columns whose distribution all three sets keep.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine rows in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Split
        Read it with `training`, `validation` and `testing`. Rows keep their order.

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.initial_validation_split(tq.datasets.concrete(), seed=1)
    <split [618/206/206]>
    """
    table = Table.of(data, keep=True)
    copies = Units.of_copies(table)
    layers = Strata.of_rows(table, strata, breaks, copies)
    scheme = ThreeWay(
        title="Initial validation split" + layers.suffix,
        n_rows=len(copies or table),
        n_splits=1,
        seed=scheme_seed(seed),
        strata=layers.names,
        props=check_props(prop, len(copies or table)),
        layers=layers,
    )
    return Split(OneSplit(table, with_copies(scheme, copies)))


def training(split: Split) -> AnyFrame:
    """The training rows of an initial split.

    Parameters
    ----------
    split : Split
        The result of `initial_split` or one of its kin.

    Examples
    --------
    >>> import tidyuq as tq
    >>> len(tq.training(tq.initial_split(tq.datasets.concrete(), seed=1)))
    772
    """
    return analysis(split)


def testing(split: Split) -> AnyFrame:
    """The test rows of an initial split.

    Parameters
    ----------
    split : Split
        The result of `initial_split` or one of its kin.

    Examples
    --------
    >>> import tidyuq as tq
    >>> len(tq.testing(tq.initial_split(tq.datasets.concrete(), seed=1)))
    258
    """
    if isinstance(draws_of((one := check_split(split)).scheme), ThreeWay):
        return one.table.take(one.parts["testing"]).frame
    return assessment(split)


def validation(split: Split) -> AnyFrame:
    """The validation rows of a three-way split.

    Parameters
    ----------
    split : Split
        The result of `initial_validation_split`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> len(tq.validation(tq.initial_validation_split(tq.datasets.concrete(), seed=1)))
    206
    """
    one = _three_way(split)
    return one.table.take(one.parts["validation"]).frame


def validation_set(split: Split) -> Resamples:
    """A split table with one split, which fits on the training rows and assesses on validation.

    Its data is the training rows followed by the validation rows, and positions such as ``.row``
    count those. The test rows are not in it, so nothing made from it can see them.

    Parameters
    ----------
    split : Split
        The result of `initial_validation_split`.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.validation_set(tq.initial_validation_split(tq.datasets.concrete(), seed=1))["splits"]
    [<split [618/206]>]
    """
    one = _three_way(split)
    parts = one.parts
    table = one.table.take(np.concatenate([parts["training"], parts["validation"]]))
    scheme = ValidationSet(
        title="Validation set",
        n_rows=len(table),
        n_splits=1,
        seed=one.scheme.seed,
        strata=one.scheme.strata,
        n_training=len(parts["training"]),
    )
    return split_table(table, scheme)


def _three_way(split: object) -> OneSplit:
    if not isinstance(split, Split) or not isinstance(
        draws_of(check_split(split).scheme), ThreeWay
    ):
        raise TidyuqError(
            f"`split` must be the result of `initial_validation_split`, not {show(split)}, which "
            "has no validation rows."
        )
    return check_split(split)
