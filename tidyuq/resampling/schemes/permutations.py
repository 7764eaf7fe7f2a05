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
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Permutations(Altering):
    """The altered columns move together to other rows of the same stratum."""

    seed: int
    layers: Strata

    def sources(self, number: int) -> Ints:
        shuffled = self.layers.shuffled(generator(self.seed, Purpose.RESAMPLES, number))
        if self.layers.codes is None:
            return shuffled
        sources = np.empty(self.n_rows, np.intp)
        sources[self.layers.members] = shuffled
        return sources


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

    Each analysis set has all the rows, in order, and there is no assessment set.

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
    layers = (
        Strata.of_blocks(table, strata, 4) if breaks is None else Strata.of(table, strata, breaks)
    )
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
    )
    return split_table(table, scheme)
