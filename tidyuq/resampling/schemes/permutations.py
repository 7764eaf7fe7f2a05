"""Permutations: the data as it might look if some columns had nothing to do with the others."""

from dataclasses import dataclass

import numpy as np

from tidyuq._core.checks import check_count, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Names, Table, as_names
from tidyuq.resampling.scheme import Altering, scheme_seed
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.schemes.units import Units
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Permutations(Altering):
    """The altered columns move together to other rows of the same stratum."""

    seed: int
    layers: Strata
    copies: Units | None
    """Rows that share their values in the altered columns, and get their new ones together."""

    def sources(self, number: int) -> Ints:
        sources = self.layers.shuffled(generator(self.seed, Purpose.RESAMPLES, number))
        if self.layers.codes is not None:
            sources[self.layers.members] = sources.copy()
        if self.copies is None:
            return sources
        return np.take(self.copies.listed[self.copies.starts[sources]], self.copies.codes)


def permutations(
    data: Frame,
    permute: Names,
    times: int = 1000,
    *,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Shuffle some columns, which gives a statistic's distribution when they are irrelevant.

    Each analysis set has all the rows, in order, and there is no assessment set. Rows that share
    a ``.row`` and their values of `permute`, as predictions do their outcome, get one new value.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    permute : str or list of str
        The columns to shuffle. Several are shuffled together, and keep their own relations.
    times : int
        The number of permutations.
    strata : str or list of str, optional
        Columns within whose values to shuffle, such as the blocks or pairs of an experiment.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are the ids of
        blocks if nine rows in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> shuffles = tq.permutations(tq.datasets.concrete(), "compressive_strength", seed=1)
    >>> shuffled = tq.analysis(shuffles["splits"][0])
    >>> bool(abs(shuffled["compressive_strength"].corr(shuffled["cement"])) < 0.1)
    True
    """
    table = Table.of(data, keep=True)
    names = tuple(dict.fromkeys(table.require(name, "permute") for name in as_names(permute)))
    if not 0 < len(names) < len(table.names):
        raise TidyuqError(
            f"`permute` names {'every' if names else 'no'} column, which breaks no relation. "
            "Name some of them, such as the outcome."
        )
    copies = Units.of_copies(table)
    if copies is not None and any(copies.vary_in(table, name) for name in names):
        copies = None
    layers = Strata.of_rows(table, strata, breaks, copies)
    if both := [name for name in names if name in layers.names]:
        raise TidyuqError(
            f"{listing(both)} is in both `permute` and `strata`, so it would be shuffled only "
            "among like values. Remove it from `strata`."
        )
    scheme = Permutations(
        title=f"Permutation sampling of {listing(names)}{layers.suffix}",
        n_rows=len(table),
        n_splits=check_count(times, "times"),
        prefix="Permutations",
        seed=scheme_seed(seed),
        strata=layers.names,
        altered=names,
        layers=layers,
        copies=copies,
    )
    return split_table(table, scheme)
