"""The bootstrap of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.checks import check_count
from tidyuq._core.objects import Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Names, Table
from tidyuq.resampling.scheme import LastValueCache, Scheme, scheme_seed
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstraps(Scheme):
    """Split i takes the i-th run of `n_rows` uniform numbers from one stream."""

    seed: int
    layers: Strata
    is_shuffled = True

    @classmethod
    def of(cls, title: str, layers: Strata, times: int, seed: int | None) -> Self:
        """Draws of whatever `layers` holds: rows or groups."""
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

    def analysis(self, number: int) -> Ints:
        # Making a generator costs as much as drawing 3,000 rows, so consecutive splits share one.
        stream = self._stream.pop(number) or generator(
            self.seed, Purpose.RESAMPLES, skip=int(number) * self.n_rows
        )
        drawn = self._draw(stream)
        self._stream.put(number + 1, stream)
        return drawn

    def _draw(self, stream: np.random.Generator) -> Ints:
        uniforms = stream.random(self.n_rows)
        if self.layers.codes is None:
            uniforms *= self.n_rows
            return uniforms.astype(np.intp)
        starts, sizes = self._stratum_of_rows
        uniforms *= sizes
        return self.layers.members.take(starts + uniforms.astype(np.intp)).astype(np.intp)

    @cached_property
    def _stratum_of_rows(self) -> list[Ints]:
        """For each row, where its stratum starts in `layers.members`, and its size."""
        layers = self.layers
        return [one.astype(np.int32)[layers.codes] for one in (layers.starts, layers.sizes)]

    @cached_property
    def _stream(self) -> LastValueCache[np.random.Generator]:
        return LastValueCache()


def bootstraps(
    data: Frame,
    times: int = 1000,
    *,
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Resamples:
    """Draw samples of the rows with replacement. The rows not drawn are the assessment set.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    times : int
        The number of resamples.
    strata : str or list of str, optional
        Columns within whose values rows are drawn. Stratifying on the outcome freezes its
        prevalence, which makes intervals that depend on it too narrow.
    breaks : int
        The number of quantile bins for a numeric stratum.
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
    layers = Strata.of(table, strata, breaks)
    return split_table(table, Bootstraps.of("Bootstrap sampling", layers, times, seed))
