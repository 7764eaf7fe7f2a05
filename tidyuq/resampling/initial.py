"""The first split of a data set, into training and test rows."""

from dataclasses import dataclass

from tidyuq._checks import check_proportion, counted
from tidyuq._frames import Frame, Names, Table
from tidyuq._kernels.ranks import exact, share_of
from tidyuq._objects import Ints
from tidyuq._random import Purpose, generator
from tidyuq.errors import TidyuqError
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.seeds import scheme_seed
from tidyuq.resampling.split import Split, analysis, assessment
from tidyuq.resampling.strata import Strata


@dataclass(frozen=True, eq=False, kw_only=True)
class Holdout(Scheme):
    """A random share of the rows is analysed, and the rest assessed."""

    seed: int
    purpose: Purpose
    prop: float
    layers: Strata

    def analysis(self, number: int) -> Ints:
        return self.layers.sample(exact(self.prop), generator(self.seed, self.purpose, number))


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
    prop = check_proportion(prop, "prop")
    if not 0 < share_of(len(table), prop) < len(table):
        raise TidyuqError(
            f"`prop={prop}` of {counted(len(table), 'row')} leaves one of the two sets empty. "
            "Use more rows, or a `prop` nearer 0.5."
        )
    layers = Strata.of(table, strata, breaks)
    scheme = Holdout(
        title="Initial split",
        kind="other",
        n_rows=len(table),
        n_splits=1,
        seed=scheme_seed(seed),
        strata=layers.names,
        purpose=Purpose.INITIAL_SPLIT,
        prop=prop,
        layers=layers,
    )
    return Split(table, scheme)


def training(split: Split) -> Frame:
    """The training rows of an initial split.

    Parameters
    ----------
    split : Split
        The result of `initial_split`.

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
        The result of `initial_split`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> len(tq.testing(tq.initial_split(tq.datasets.concrete(), seed=1)))
    258
    """
    return assessment(split)
