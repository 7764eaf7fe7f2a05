"""Monte Carlo cross-validation: the same kind of random split, made several times."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from tidyuq._core.checks import check_count, check_proportion, counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools
from tidyuq._core.ranks import exact, share_of
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Names, Table
from tidyuq.resampling.scheme import Marked, scheme_seed
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.schemes.units import Units, with_copies
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Holdout(Marked):
    """A random share of the rows is analysed, and the rest assessed."""

    seed: int
    purpose: Purpose
    share: Fraction
    layers: Strata

    @classmethod
    def of(
        cls, title: str, purpose: Purpose, layers: Strata, prop: float, times: int, seed: int | None
    ) -> Self:
        """Check the settings."""
        n_rows, prop = int(layers.sizes.sum()), check_proportion(prop, "prop")
        if not 0 < share_of(n_rows, prop) < n_rows:
            raise TidyuqError(
                f"`prop={prop}` of {counted(n_rows, 'row')} leaves one of the two sets empty. "
                "Use more rows, or a `prop` nearer 0.5."
            )
        return cls(
            title=title + layers.suffix,
            n_rows=n_rows,
            n_splits=check_count(times, "times"),
            seed=scheme_seed(seed),
            strata=layers.names,
            purpose=purpose,
            share=exact(prop),
            layers=layers,
        )

    def row_counts(self, number: int) -> Bools:
        return self.layers.sample(self.share, generator(self.seed, self.purpose, number))


@explains_habits
def mc_cv(
    data: Frame,
    times: int = 25,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Split the rows at random into an analysis and an assessment set, several times.

    Unlike folds, the assessment sets overlap, and their size does not depend on their number.
    Rows that share a ``.row``, as predictions do after repeats, stay together and count as one.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    times : int
        The number of splits.
    prop : float
        The share of rows to analyse, rounded down.
    strata : str or list of str, optional
        Columns whose distribution both sets keep.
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
    >>> tq.mc_cv(tq.datasets.concrete(), times=2, prop=0.9, seed=1)["splits"]
    [<split [927/103]>, <split [927/103]>]
    """
    table = Table.of(data, keep=True)
    copies = Units.of_copies(table)
    layers = Strata.of_rows(table, strata, breaks, copies)
    title = "Monte Carlo cross-validation"
    scheme = Holdout.of(title, Purpose.RESAMPLES, layers, prop, times, seed)
    return split_table(table, with_copies(scheme, copies))
