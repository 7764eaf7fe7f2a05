"""`worst_coverage`: where intervals or sets fail most, found and measured on different rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Labels,
    Name,
    Names,
    Table,
    as_names,
    complete_rows,
    group_rows,
    refuse_misread,
)
from tidyuq.intervals.metrics import Tally, interval_rows, past_warm_up, set_rows
from tidyuq.intervals.row_weights import RowWeights
from tidyuq.predictions import Weights
from tidyuq.predictions.columns import NUMBER, SET
from tidyuq.predictions.source import prediction_table
from tidyuq.resampling.inner import InnerUnits
from tidyuq.resampling.table.resamples import Resamples, splits_of

_REGIONS = 5
_LEAST_ROWS = 15
_MOST_LEVELS = 5
_SHARES = np.r_[0.02, np.arange(1, 20) / 20, 0.98]
# A second condition is the best of very many, so it must add this many standard errors.
_LEAST_GAIN = 1.0


@dataclass(frozen=True, eq=False)
class _Region:
    text: str
    rows: Bools
    excess: float
    """How far its misses among the searched rows exceed their usual share, in standard errors."""


@dataclass(frozen=True, eq=False)
class _Binned:
    """A predictor's levels, or the ranges between its cuts. The last bin is for missing values."""

    name: Name
    codes: Ints
    labels: Sequence[str]
    """Each level's, or each cut's."""
    is_ordered: bool

    @classmethod
    def of(cls, table: Table, name: Name) -> Self:
        kind = table.kind(name)
        if kind not in ("number", "time"):
            refuse_misread(table, name, allow_codes=True)
            levels = table.labels(name)
            codes = np.where(levels.codes < 0, len(levels.names), levels.codes)
            return cls(name, codes, list(map(show, levels.names)), False)
        values = table.numbers(name)
        known = np.flatnonzero(np.isfinite(values))
        order = known[np.argsort(values[known])]
        examples = order[(_SHARES * len(order)).astype(np.intp)] if len(order) else order
        if kind == "time":
            cuts, firsts = np.unique(values[examples], return_index=True)
            dates = table.select([name]).take(examples[firsts]).labels(name)
            labels = [dates.names[code] for code in dates.codes]
        else:
            # Cuts are short decimals, so that a region is just what its words say.
            distinct = np.unique(values[examples])
            short = (np.unique([float(f"{one:.{n}g}") for one in distinct]) for n in range(4, 18))
            cuts = next(one for one in short if len(one) == len(distinct))
            labels = [f"{cut:.15g}" for cut in cuts]
        codes = np.where(np.isnan(values), len(cuts) + 1, cuts.searchsorted(values))
        return cls(name, codes, labels, True)

    def worst(self, within: Bools, searched: Bools, surplus: Floats, variances: Floats) -> _Region:
        """The part of `within` with the most misses to spare, by one condition on this column."""
        rows, size = np.flatnonzero(within & searched), len(self.labels) + 1 + self.is_ordered
        counts, total, variance = (
            np.bincount(self.codes[rows], None if one is None else one[rows], size)
            for one in (None, surplus, variances)
        )
        least = min(_LEAST_ROWS, max(int(searched.sum()) // 4, 1))
        found: list[tuple[str, Ints, float]] = [("", np.arange(0), -np.inf)]
        for text, bins in self._conditions(total / np.sqrt(variance + variances.mean())):
            if least <= counts[bins].sum() < len(rows):
                found.append((text, bins, total[bins].sum() / np.sqrt(variance[bins].sum())))
        text, bins, excess = max(found, key=lambda one: one[2])
        return _Region(text, within & np.isin(self.codes, bins), excess)

    def _conditions(self, badness: Floats) -> Iterator[tuple[str, Ints]]:
        last = len(badness) - 1
        yield f"{self.name} is missing", np.array([last])
        if self.is_ordered:
            for at, label in enumerate(self.labels, 1):
                yield f"{self.name} <= {label}", np.arange(at)
                yield f"{self.name} > {label}", np.arange(at, last)
            return
        order = np.argsort(-badness[:last], kind="stable")[:_MOST_LEVELS]
        for count in range(1, len(order) + 1):
            levels = " or ".join(self.labels[at] for at in order[:count])
            yield f"{self.name} is {levels}", order[:count]


def _regions(
    predictors: Sequence[_Binned], among: Bools, searched: Bools, missed: Bools, weights: Floats
) -> list[_Region]:
    """The worst by each of the most telling predictors, narrowed by a second where that tells."""
    rate = np.average(missed[searched], weights=weights[searched])
    figures = searched, weights * (missed - rate), weights**2 * max(rate * (1 - rate), 1e-12)
    firsts = sorted((one.worst(among, *figures) for one in predictors), key=lambda one: -one.excess)
    regions: dict[bytes, _Region] = {}
    for first in (one for one in firsts[:_REGIONS] if np.isfinite(one.excess)):
        seconds = (one.worst(first.rows, *figures) for one in predictors)
        found = max(seconds, key=lambda one: one.excess)
        found = _Region(f"{first.text} and {found.text}", found.rows, found.excess)
        found = found if found.excess > first.excess + _LEAST_GAIN else first
        regions.setdefault(found.rows.tobytes(), found)
    measurable = [one for one in regions.values() if (one.rows & ~searched).any()]
    return sorted(measurable, key=lambda one: -one.excess) or [_Region("all rows", among, 0)]


def worst_coverage(
    data: Frame | Resamples,
    truth: Name | None = None,
    predictors: Names | None = None,
    *,
    weights: Weights | Name | None = None,
    conf_level: float = 0.95,
    seed: int | None = None,
) -> AnyFrame:
    """The regions in which intervals or sets cover least, described in words.

    They are found on a random half of the rows and measured on the other, since any search finds
    rows that were merely unlucky. Where coverage is even, these figures are near the level.

    Parameters
    ----------
    data : DataFrame or Resamples
        Rows with outcomes, predictors, and intervals or sets, as `augment` gives them; or a result
        whose predictions have intervals or sets.
    truth : str, optional
        The column of outcomes, which a result knows.
    predictors : str or list of str, optional
        The columns to search. By default ``.pred``, and all others but `truth`, the weights, the
        ids of splits and those named with a dot.
    weights, conf_level
        As in `int_metrics`, except that a table of counts must be expanded with `uncount`.
    seed : int, optional
        Draws the halves.

    Returns
    -------
    DataFrame
        Up to five regions for each ``.level``, which may overlap, in the order in which the search
        ranks them: ``region``, with one or two conditions; and, from the other half, ``n`` and
        ``coverage`` with ``coverage_lower`` and ``coverage_upper``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, tidyuq as tq
    >>> size = np.arange(1000) % 10
    >>> rows = pd.DataFrame({"size": size, "y": size, ".pred_lower": 0, ".pred_upper": 8})
    >>> tq.worst_coverage(rows.assign(**{".level": 0.9}), "y", seed=1)[["region", "coverage"]]
         region  coverage
    0  size > 8       0.0
    """
    carried = splits_of(data).table.names if isinstance(data, Resamples) else []
    source = prediction_table(data, truth, list(filter(_is_plain, carried)), weights)
    table, truth, weights, seed = source.table, source.truth, source.weights, resolve_seed(seed)
    figures, missing = (set_rows if SET in table else interval_rows)(table, truth)
    if weighting := Weights.for_assessing(weights, table):
        weighting.refuse_counts()
    row_weights = RowWeights.of(table, weighting, "the bounds on coverage")
    masses = (
        np.ones(len(table)) if row_weights.values is None else np.nan_to_num(row_weights.values)
    )
    usable = complete_rows(missing | row_weights.missing, len(table)) & past_warm_up(table)
    usable &= masses > 0
    binned = [_Binned.of(table, name) for name in _predictors(table, predictors, truth, weights)]

    covered, blocks = figures["coverage"], []
    groups = group_rows(table, None, with_result_keys=True)
    for group, rows in enumerate(groups.rows):
        if len(rows := rows[usable[rows]]) < 2:
            raise TidyuqError(
                f"Regions are found on some rows and measured on others, but there is "
                f"{'only one' if len(rows) else 'none'} to score with {groups.describe(group)}. "
                "Give more rows that have an outcome and a prediction."
            )
        among, searched = np.zeros((2, len(table)), bool)
        among[rows] = searched[rows[InnerUnits.of(table, rows).parts([1, 1], seed)[0]]] = True
        for region in _regions(binned, among, searched, ~covered, masses):
            measured = np.flatnonzero(region.rows & ~searched)
            tally = Tally(table.take(measured), None, {}, weighting)
            block = Table.of(tally.frame(conf_level, {"coverage": tally.mean(covered[measured])}))
            shown = {name: block.series(name) for name in block.names if name != "n_missing"}
            keys = {name: shown.pop(name) for name in groups.names}
            blocks.append({**keys, "region": Labels.constant(region.text, 1), **shown})
    return table.backend.stack([table.backend.build(block) for block in blocks])


def _predictors(
    table: Table, names: Names | None, truth: Name, weights: Weights | Name | None
) -> list[Name]:
    if names is not None:
        return [table.require(name, "predictors") for name in as_names(names)]
    weighting = Weights.of(weights, table)
    others = {truth, weighting and weighting.column, *(("id", "id2") if ".row" in table else ())}
    return [
        name
        for name in table.names
        if name == NUMBER
        or (name not in others and _is_plain(name) and table.kind(name) != "other")
    ]


def _is_plain(name: Name) -> bool:
    return not str(name).startswith(".")
