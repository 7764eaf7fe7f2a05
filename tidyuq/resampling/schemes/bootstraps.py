"""The bootstrap of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import run_starts
from tidyuq._core.checks import check_count, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Names, Table
from tidyuq.resampling.scheme import LastValueCache, Scheme, scheme_seed
from tidyuq.resampling.schemes.strata import MOST_ALONE, Strata
from tidyuq.resampling.schemes.units import Units, with_copies
from tidyuq.resampling.table.resamples import Resamples, split_table

# Drawing n of n units gives (n - 1) / n of their variance. From this size, that is near enough.
_LARGE_STRATUM = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstraps(Scheme):
    """Split i takes the i-th run of `n_rows` uniform numbers from one stream."""

    seed: int
    layers: Strata
    is_shuffled = True

    @classmethod
    def of(
        cls, title: str, layers: Strata, units: Units | None, times: int, seed: int | None
    ) -> Self:
        """Draws of whatever `layers` holds: rows, or else `units`."""
        _refuse_lone_units(layers, units)
        return cls(
            title=title + layers.suffix,
            kind="bootstrap",
            n_rows=int(layers.sizes.sum()),
            n_splits=check_count(times, "times"),
            prefix="Bootstrap",
            seed=scheme_seed(seed),
            strata=layers.names,
            layers=layers,
        )

    @property
    def drawn_within(self) -> Strata:
        return self.layers

    @property
    def spread_kept(self) -> Floats | float:
        if self.layers.codes is None:
            return 1.0
        sizes = self.layers.sizes
        return np.where(self._is_small, (sizes - 2) / np.maximum(sizes - 1, 1), 1.0)

    @property
    def _is_small(self) -> Bools:
        return (self.layers.sizes > 1) & (self.layers.sizes < _LARGE_STRATUM)

    def analysis(self, number: int) -> Ints:
        # Making a generator costs as much as drawing 3,000 rows, so consecutive splits share one.
        stream = self._stream.pop(number) or generator(
            self.seed, Purpose.RESAMPLES, skip=int(number) * self.n_rows
        )
        drawn = self._draw(stream)
        self._stream.put(number + 1, stream)
        return drawn

    def row_counts(self, number: int) -> Array:
        # Bytes stay in the cache. The chance that a row is drawn 256 times is below 1e-400.
        counts = np.zeros(self.n_rows, np.uint8)
        np.add.at(counts, self.analysis(number), np.uint8(1))
        return counts

    def counts(self, numbers: Ints) -> Array:
        return np.array([self.row_counts(number) for number in numbers.tolist()])

    def _draw(self, stream: np.random.Generator) -> Ints:
        uniforms = stream.random(self.n_rows)
        if self.layers.codes is None:
            uniforms *= self.n_rows
            return uniforms.astype(np.intp)
        starts, sizes = self._stratum_of_rows
        uniforms *= sizes
        places = uniforms.astype(np.intp)
        if len(small := self._in_small_strata):
            places[small] = self._bootknife(uniforms[small], sizes[small], starts[small])
        return self.layers.members.take(starts + places).astype(np.intp)

    @staticmethod
    def _bootknife(draws: Floats, sizes: Ints, strata: Ints) -> Ints:
        """Places in each stratum, among all but a random one (Hesterberg 2004).

        `draws` are uniform below `sizes`, and come stratum by stratum. The whole part of a
        stratum's first draw is the place left out, and its fraction is a uniform number still.
        """
        firsts, uniforms = run_starts(strata), draws / sizes
        uniforms[firsts], left_out = np.modf(draws[firsts])
        places = (uniforms * (sizes - 1)).astype(np.intp)
        return np.asarray(places + (places >= np.repeat(left_out, sizes[firsts])))

    @cached_property
    def _in_small_strata(self) -> Ints:
        """The rows that the bootknife draws, stratum by stratum."""
        return self.layers.members[np.repeat(self._is_small, self.layers.sizes)]

    @cached_property
    def _stratum_of_rows(self) -> list[Ints]:
        """For each row, where its stratum starts in `layers.members`, and its size."""
        layers = self.layers
        return [one.astype(np.int32)[layers.codes] for one in (layers.starts, layers.sizes)]

    @cached_property
    def _stream(self) -> LastValueCache[np.random.Generator]:
        return LastValueCache()


def _refuse_lone_units(layers: Strata, units: Units | None) -> None:
    """Raise if much of the data is in every resample, and so adds nothing to their variance."""
    if layers.codes is None:
        return
    is_alone = layers.sizes[layers.codes] == 1
    share = np.average(is_alone, weights=None if units is None else units.sizes)
    if share > MOST_ALONE:
        unit = "row" if units is None else f"group of {listing(units.names)}"
        raise TidyuqError(
            f"`strata` ({listing(layers.names)}) puts {share:.0%} of the rows in a stratum of "
            f"their own, with just one {unit}. Every resample would hold them, and intervals "
            "would be too short. Merge each such stratum with a like one, or leave out `strata`."
        )


@explains_habits
def bootstraps(
    data: Frame,
    times: int = 1000,
    *,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Draw samples of the rows with replacement. The rows not drawn are the assessment set.

    Rows that share a ``.row``, as predictions do after repeats, are drawn together. Where there is
    a ``.row``, the analysis frame gains ``.copy``, which tells apart the draws of a row: a
    bootstrap of that frame draws each by itself, while folds keep them together.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    times : int
        The number of resamples.
    strata : str or list of str, optional
        Columns within whose values rows are drawn. Stratifying on the outcome freezes its
        prevalence, which makes intervals that depend on it too narrow. A stratum of under 20 rows
        is drawn from all but a random one (Hesterberg's bootknife), which keeps its variance. A
        row that is alone in its stratum is always drawn, so at most a tenth may be.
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
    >>> boots = tq.bootstraps(tq.datasets.concrete(), times=2000, seed=1)
    >>> len(boots), boots["id"][0]
    (2000, 'Bootstrap0001')
    """
    table = Table.of(data, keep=True)
    copies = Units.of_draws(table)
    layers = Strata.of(table, strata, breaks, copies)
    scheme = Bootstraps.of("Bootstrap sampling", layers, copies, times, seed)
    return split_table(table, with_copies(scheme, copies))
