"""The first split of a data set, into training and test rows and perhaps validation rows."""

from collections.abc import Sequence

import numpy as np

from tidyuq._checks import show
from tidyuq._frames import Frame, Names, Table
from tidyuq._random import Purpose
from tidyuq.errors import TidyuqError
from tidyuq.resampling.monte_carlo import Holdout
from tidyuq.resampling.resamples import Resamples, split_table
from tidyuq.resampling.seeds import scheme_seed
from tidyuq.resampling.split import OneSplit, Split, analysis, assessment, check_split
from tidyuq.resampling.strata import Strata
from tidyuq.resampling.three_way import ThreeWay, Validation, check_props


def initial_split(
    data: Frame,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Split:
    """Split rows at random into a training and a test set.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    prop : float
        The share of rows for training, rounded down.
    strata : str or list of str, optional
        Columns whose distribution both sets keep.
    breaks : int
        The number of quantile bins for a numeric stratum.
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
    layers = Strata.of(table, strata, breaks)
    return Split(
        OneSplit(table, Holdout.of("Initial split", Purpose.INITIAL_SPLIT, layers, prop, 1, seed))
    )


def initial_validation_split(
    data: Frame,
    *,
    prop: Sequence[float] = (0.6, 0.2),
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Split:
    """Split rows at random into a training, a validation and a test set.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    prop : pair of float
        The shares of rows for training and for validation, each rounded down.
    strata : str or list of str, optional
        Columns whose distribution all three sets keep.
    breaks : int
        The number of quantile bins for a numeric stratum.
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
    layers = Strata.of(table, strata, breaks)
    scheme = ThreeWay(
        title="Initial validation split" + layers.suffix,
        kind="other",
        n_rows=len(table),
        n_splits=1,
        seed=scheme_seed(seed),
        strata=layers.names,
        props=check_props(prop, len(table)),
        layers=layers,
    )
    return Split(OneSplit(table, scheme))


def training(split: Split) -> Frame:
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


def testing(split: Split) -> Frame:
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
    if isinstance((one := check_split(split)).scheme, ThreeWay):
        return one.table.take(one.parts["testing"]).frame
    return assessment(split)


def validation(split: Split) -> Frame:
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
    scheme = Validation(
        title="Validation set",
        kind="other",
        n_rows=len(table),
        n_splits=1,
        seed=one.scheme.seed,
        strata=one.scheme.strata,
        n_training=len(parts["training"]),
    )
    return split_table(table, scheme)


def _three_way(split: object) -> OneSplit:
    if not isinstance(split, Split) or not isinstance(check_split(split).scheme, ThreeWay):
        raise TidyuqError(
            f"`split` must be the result of `initial_validation_split`, not {show(split)}, which "
            "has no validation rows."
        )
    return check_split(split)
