"""Values without names are matched by position, which holds only if their order is fixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tidyuq._objects import Ints
from tidyuq._random import Purpose, generator
from tidyuq.bootstrap.values import NAME_THEM, Values, quietly
from tidyuq.errors import TidyuqError
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits

# Each shows an order that is left to chance at least half of the time.
_TRIALS = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shuffled(Scheme):
    """Some of another scheme's splits, each with its analysis rows in a new order."""

    source: Scheme
    numbers: Ints

    def analysis(self, number: int) -> Ints:
        return _shuffled(self.source.analysis(int(self.numbers[number])), number)

    def assessment(self, number: int) -> Ints:
        return self.source.assessment(int(self.numbers[number]))

    def cluster_copies(self, number: int) -> Ints:
        return _shuffled(self.source.cluster_copies(int(self.numbers[number])), number)


def _shuffled(values: Ints, number: int) -> Ints:
    return generator(0, Purpose.METHOD, int(number)).permutation(values)


def in_fixed_order(values: Values, splits: Splits, compute: Callable[[Splits], Values]) -> Values:
    """`values`, unless the statistic gives the same ones in another order for the same rows.

    The resamples that are tried again are those which another order would bring nearest the rest.
    """
    if not values.by_position:
        return values
    whole = np.flatnonzero(np.isfinite(values.estimates).all(axis=1))
    if not len(whole):
        return values
    found = values.estimates[whole]
    centre = np.median(found, axis=0)
    gains = (np.sort(found) - found[:, centre.argsort()]) @ np.sort(centre - centre.mean())
    suspects = np.argsort(-gains)[: min(np.count_nonzero(gains > 0), _TRIALS)]
    if not len(suspects):
        return values
    suspects = np.resize(suspects, _TRIALS)
    tried = splits.take(whole[suspects])
    if not splits.scheme.alters_data:  # otherwise every split has the rows in one order
        facts = splits.scheme.facts(n_splits=_TRIALS, repeats=1)
        scheme = _Shuffled(**facts, source=splits.scheme, numbers=tried.numbers)
        tried = Splits.of(splits.table, scheme)
    try:
        first, again = found[suspects], quietly(compute, tried).aligned(values.keys).estimates
    except Exception:  # a statistic that needs its rows in order says nothing here
        return values
    moved, changed = (
        np.fmax.reduce(np.abs(gaps), axis=None)
        for gaps in (first - again, np.sort(first) - np.sort(again))
    )
    if moved > max(1000 * changed, 1e-9 * np.abs(first).max()):
        raise TidyuqError(
            f"The statistic gives {len(values.keys)} values with no names, and for the same rows "
            f"their order can change, as that of groups does in polars. {NAME_THEM}"
        )
    return values
