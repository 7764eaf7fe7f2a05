"""Means, quantiles and ratios as a statistic: read once, and then computed on blocks of weights."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS
from tidyuq._core.attempts import quietly
from tidyuq._core.checks import listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import refuse_habits
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Table
from tidyuq.inference import summaries
from tidyuq.inference.estimators import Estimator
from tidyuq.inference.score_bounds import dependent_units, share_bounds, share_of_ones
from tidyuq.inference.summaries import Members, Summaries, Summary
from tidyuq.inference.values import (
    DirectBounds,
    Key,
    Pivots,
    Statistic,
    Values,
    in_blocks,
    is_one_unit,
)
from tidyuq.metrics.bounds import Estimate
from tidyuq.predictions import Weights
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.schemes.permutations import Shuffles
from tidyuq.resampling.split import Splits

_SUMMARIES_OF: dict[Any, Callable[..., list[Summary]]] = {
    summaries.stat_mean: summaries.means,
    summaries.stat_quantile: summaries.quantiles,
    summaries.stat_ratio: summaries.ratios,
}
_SHARED = ("by", "reference", "contrast", "weights")
# Each group's weights in a block are read only once or twice, so they may exceed the cache.
_CELLS = 8 * CACHE_CELLS


@dataclass(frozen=True, eq=False)
class OfSummaries(Statistic):
    """Equal to calling `stat_mean` and its like on each analysis frame."""

    splits: Splits
    read: Callable[[Table], Summaries]
    n_jobs: int | None

    @classmethod
    def of(
        cls, splits: Splits, statistics: Any, kwargs: Mapping[str, Any], n_jobs: int | None
    ) -> Self | None:
        """None unless `statistics` is one of those functions, a `partial` of one, or a list."""
        listed = statistics if isinstance(statistics, list | tuple) else [statistics]
        calls = [partial(one) for one in listed if callable(one)]
        if not 0 < len(calls) == len(listed) or not all(map(_is_summary, calls)):
            return None
        chosen, shared = _bound(calls, kwargs)
        if weighting := Weights.for_assessing(shared.get("weights"), splits.table):
            weighting.refuse_counts()
        return cls(splits, partial(Summaries.of, summaries=chosen, **shared), n_jobs)

    def is_symmetric(self, key: Key) -> bool:
        # A quantile's replicates are lumpy, and equal tails would mirror the lumps.
        quantiles = [one.name for one in self._data.summaries if one.probability is not None]
        return self.splits.scheme.unit == "clusters" or dict(key)[".summary"] in quantiles

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self.on(self.splits, with_std_errors=with_std_errors)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        # The jackknife knows the errors of a series.
        return self._on(splits, self._data, with_std_errors and splits.scheme.unit != "blocks")

    def pivots(self, splits: Splits) -> Pivots:
        data, whole = self._data, splits.apparent()
        if data.compared is None:
            return super().pivots(splits)
        assert isinstance(splits.scheme, Altering)
        if {data.compared, *data.value_columns}.isdisjoint(altered := splits.scheme.altered):
            raise TidyuqError(
                f"The groups are compared in {show(data.compared)}, the last column of `by`, and "
                f"permuting {listing(altered)} does not test that. Permute {show(data.compared)}, "
                "or end `by` with the permuted column."
            )
        # A ratio of 1 is a difference of 0, whose t is nearer to normal and always exists.
        differences = replace(data, contrast="difference")
        observed, shuffled = (self._on(one, differences, True) for one in (whole, splits))
        found = Pivots.of(observed, shuffled, null=0)
        if data.contrast == "difference":
            return found
        # Over a negative reference, a ratio above 1 is a difference below 0.
        original = self.on(whole)
        is_turned = (original.estimates - 1) * observed.estimates < 0
        return replace(found, original=original, t=np.where(is_turned, -found.t, found.t))

    def direct_bounds(
        self, original: Values, levels: Floats, method: str
    ) -> dict[Key, DirectBounds]:
        """Score intervals, for the shares that rest on few successes or failures."""
        data, found = self._data, {}
        cases = product(range(len(data.summaries)), data.pairs)
        for key, (summary, pair) in zip(data.keys, cases, strict=True):
            shares = [self._shares[summary].get(group) for group in pair if group is not None]
            if None not in shares and any(map(self._is_rare, known := list(filter(None, shares)))):
                found[key] = share_bounds(known, data.contrast, levels)
        return found

    def unbounded(self, original: Values) -> list[Key]:
        data = self._data
        return [
            key
            for key, (own, pair) in zip(
                data.keys, product(data.estimators, data.pairs), strict=True
            )
            if any(is_one_unit(self.splits, own[one].rows) for one in pair if one is not None)
        ]

    def _is_rare(self, share: Estimate) -> bool:
        # A score interval's design effect knows nothing of strata, so there it is a last resort.
        if self.splits.scheme.strata:
            share = replace(share, units=None)
        return share.rests_on_few

    def _on(self, splits: Splits, data: Summaries, with_std_errors: bool) -> Values:
        scheme = splits.scheme
        if isinstance(scheme, Altering) and not self._moves_whole_groups(scheme):
            found = Values.stacked(quietly(self._one_by_one, splits, data)).aligned(data.keys)
            return found if with_std_errors else replace(found, std_errors=None)
        members = self._shuffled if isinstance(scheme, Altering) else self._drawn

        def figures(numbers: Ints) -> Floats:
            return data.figures(members(scheme, numbers), scheme.clusters, with_std_errors)

        estimates, *errors = in_blocks(figures, splits, _CELLS * len(data.groups), self.n_jobs)
        return Values(data.keys, estimates, errors[0] if errors else None)

    def _drawn(self, scheme: Any, numbers: Ints) -> Members:
        return self._data.drawn(scheme.counts(numbers))

    def _shuffled(self, scheme: Any, numbers: Ints) -> Members:
        """The values stay where they are, and each group has other rows."""
        data = self._data
        codes = data.groups.codes.astype(np.min_scalar_type(len(data.groups)))
        if data.groups.names[0] in scheme.altered:
            moved = scheme.moved_codes(codes, numbers)
        else:
            moved = np.empty((len(numbers), len(codes)), codes.dtype)
            for own, number in zip(moved, numbers.tolist(), strict=True):
                own[scheme.sources(number)] = codes

        @lru_cache(1)
        def groups_of(summary: int) -> Ints:
            rows = self._of_all_groups[summary].rows
            return (
                moved if np.array_equal(rows, np.arange(len(codes))) else moved.take(rows, axis=1)
            )

        def members(summary: int, group: int) -> tuple[Estimator, Floats]:
            return self._of_all_groups[summary], (groups_of(summary) == group).astype(float)

        return members

    def _moves_whole_groups(self, scheme: Altering) -> bool:
        """Whether a shuffle moves the groups and none of the values, or the other way round."""
        data, altered = self._data, set(scheme.altered)
        if not isinstance(scheme, Shuffles) or not data.groups.names:
            return False
        groups, values = set(data.groups.names), set(data.value_columns)
        if groups <= altered:
            return not values & altered
        return values <= altered and not groups & altered and scheme.clusters is None

    def _one_by_one(self, splits: Splits, data: Summaries) -> list[Values]:
        tables = (splits[at].analysis_table for at in range(len(splits)))
        read = (replace(self.read(table), contrast=data.contrast) for table in tables)
        return [one.on_all_rows(splits.scheme.clusters) for one in read]

    @cached_property
    def _data(self) -> Summaries:
        return self.read(self.splits.table)

    @cached_property
    def _of_all_groups(self) -> list[Estimator]:
        data, rows = self._data, np.arange(len(self.splits.table))
        return [data.estimator(at, rows) for at in range(len(data.summaries))]

    @cached_property
    def _shares(self) -> list[dict[int, Estimate]]:
        """For each summary that is a mean of 0 and 1, the share of each group that has rows."""
        data, units = self._data, dependent_units(self.splits.scheme)
        found: list[dict[int, Estimate]] = [{} for _ in data.summaries]
        for at, (summary, values) in enumerate(zip(data.summaries, data.columns, strict=True)):
            if summary.name == "mean" and np.isin(values[0, data.usable[at]], (0, 1)).all():
                for group, rows in enumerate(one.rows for one in data.estimators[at]):
                    if len(rows):
                        own = None if units is None else units[rows]
                        found[at][group] = share_of_ones(values[0, rows], data.weights[rows], own)
        return found


def _is_summary(call: partial[Any]) -> bool:
    return not call.args and any(call.func is one for one in _SUMMARIES_OF)


def _bound(
    calls: list[partial[Any]], kwargs: Mapping[str, Any]
) -> tuple[list[Summary], dict[str, Any]]:
    """Each function takes the keywords that it has. All must have the same groups and weights."""
    takes = [inspect.signature(_SUMMARIES_OF[call.func]).parameters for call in calls]
    known = [*_SHARED, *(name for own in takes for name in own)]
    chosen, shared = [], []
    for call, own in zip(calls, takes, strict=True):
        given = {**kwargs, **call.keywords}
        if unknown := [name for name in given if name not in known]:
            refuse_habits(unknown)
            raise TidyuqError(
                f"`{call.func.__name__}` has no argument `{unknown[0]}`. "
                + suggest(unknown[0], known)
            )
        if lacking := [
            one for one in own if one not in given and own[one].default is own[one].empty
        ]:
            raise TidyuqError(
                f"`{call.func.__name__}` needs {listing(lacking)}. Give its arguments as keywords "
                f'after it, as in `{lacking[0]}="revenue"`.'
            )
        chosen += _SUMMARIES_OF[call.func](**{name: given[name] for name in own if name in given})
        shared.append({name: given[name] for name in _SHARED if name in given})
    if any(one != shared[0] for one in shared):
        raise TidyuqError(
            f"The statistics of a list must have the same {listing(_SHARED)}. Give those once, as "
            "keywords after the list."
        )
    return chosen, shared[0]
