"""The rules by which whole groups go to folds, or to one side of a split."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Name, Table
from tidyuq.resampling.scheme import Marked
from tidyuq.resampling.schemes.folds import Folds, deal
from tidyuq.resampling.schemes.strata import Strata, measurements, row_classes
from tidyuq.resampling.schemes.units import Units


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupFolds(Folds):
    """Folds of whole groups, with equal numbers of groups or of rows."""

    prefix: str = "Resample"
    seed: int
    groups: Units
    layers: Strata
    balance: Literal["groups", "rows"]
    excess: Floats
    """See `group_excess`."""

    def assign(self, repeat: int) -> Ints:
        v = self.n_splits // self.repeats
        if v == len(self.groups):
            return self.groups.codes
        random = generator(self.seed, Purpose.RESAMPLES, repeat)
        if self.balance == "groups":
            folds, sizes = deal(self.layers.shuffled(random), v), np.ones_like(self.groups.sizes)
        else:
            folds, sizes = self._pack(v, random), self.groups.sizes
        return np.take(even_out(folds, self.excess, self.layers, sizes, random), self.groups.codes)

    def _pack(self, v: int, random: np.random.Generator) -> Ints:
        sizes = self.groups.sizes
        # Large groups go first, so that small ones even out the folds. Noise makes repeats differ.
        order = self.layers.listed(np.argsort(-sizes * random.uniform(1, 3, len(sizes))))
        folds, loads = np.empty(len(sizes), np.intp), np.zeros(v)
        for members in np.split(order, self.layers.starts[1:]):
            piles = _even_piles(sizes[members], v)
            heights = np.bincount(piles, sizes[members], v)
            # Each stratum's highest pile goes to the fold that has fewest rows so far.
            fold_of_pile = np.empty(v, np.intp)
            fold_of_pile[np.argsort(-heights, kind="stable")] = np.argsort(loads, kind="stable")
            folds[members] = fold_of_pile[piles]
            loads[fold_of_pile] += heights
        return folds


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupHoldout(Marked):
    """Random groups are analysed, until they hold as near a share of the rows as can be."""

    seed: int
    purpose: Purpose
    prop: float
    groups: Units
    layers: Strata

    def row_counts(self, number: int) -> Bools:
        random, sizes = generator(self.seed, self.purpose, number), self.groups.sizes
        order = self.layers.shuffled(random)
        strata = np.split(order, self.layers.starts[1:])
        # What one stratum misses by is made up in the next. Strata of small groups go first,
        # since the miss of one with large groups could swallow them.
        largest = np.maximum.reduceat(sizes[order], self.layers.starts)
        chosen, owed = np.zeros(len(sizes), bool), 0.0
        for at in np.argsort(largest * random.uniform(1, 2, len(strata))):
            totals = np.concatenate(([0], sizes[strata[at]].cumsum()))
            owed += self.prop * totals[-1]
            count = np.abs(totals - owed).argmin()
            chosen[strata[at][:count]] = True
            owed -= totals[count]
        if chosen.all() or not chosen.any():  # neither set may be empty
            chosen[order[sizes[order].argmin()]] ^= True
        return chosen.take(self.groups.codes)


def _even_piles(sizes: Ints, count: int) -> Ints:
    """Put each size in turn on the lowest of `count` piles (Graham 1969)."""
    # One number holds a pile's height and its name, which keeps the heap quick.
    heap, piles = list(range(count)), []
    for step in (sizes * count).tolist():
        piles.append(heapq.heapreplace(heap, heap[0] + step))
    return np.asarray(np.array(piles) % count)


_MOST_CLASSES = 20
_PAIRS_PER_ROUND = 400
_MOST_ROUNDS = 200


def group_excess(table: Table, strata: Sequence[Name], breaks: int, groups: Units) -> Floats:
    """How far each group's total of each measurement or class is from its share (groups × these).

    The unit is a row's standard deviation, so that rare classes count as much as common ones.
    """
    parts: list[Floats] = [np.empty((len(groups), 0))]
    for name in strata:
        values = measurements(table, name, breaks)
        if values is not None:
            scores = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))
            parts.append(np.bincount(groups.codes, scores)[:, None])
            continue
        classes, _ = combine_codes([row_classes(table, name)])
        shares = np.bincount(classes) / len(classes)
        for one in np.argsort(-shares, kind="stable")[:_MOST_CLASSES] if len(shares) > 1 else ():
            excess = np.bincount(groups.codes, classes == one) - shares[one] * groups.sizes
            parts.append(excess[:, None] / np.sqrt(shares[one] * (1 - shares[one])))
    return np.hstack(parts)


def even_out(
    folds: Ints, excess: Floats, layers: Strata, sizes: Ints, random: np.random.Generator
) -> Ints:
    """The groups' folds after swaps that lower the folds' sum of squared excess.

    Swaps are within strata, and the folds' totals of `sizes` keep within 1% of their range.
    """
    if layers.codes is None or not excess.size:
        return folds
    folds, loads = folds.copy(), np.bincount(folds, sizes)
    totals = np.column_stack([np.bincount(folds, column) for column in excess.T])
    lightest, heaviest = 0.99 * loads.min(), 1.01 * loads.max()
    for _ in range(_MOST_ROUNDS):
        ours = random.integers(len(folds), size=_PAIRS_PER_ROUND)
        strata = layers.codes[ours]
        theirs = layers.members[layers.starts[strata] + random.integers(layers.sizes[strata])]
        source, target = folds[ours], folds[theirs]
        moved, load = excess[ours] - excess[theirs], sizes[ours] - sizes[theirs]
        gains = np.sum(moved * (totals[source] - totals[target] - moved), axis=1)
        after = np.array([loads[source] - load, loads[target] + load])
        gains[((after < lightest) | (after > heaviest)).any(axis=0)] = 0
        best = gains.argmax()
        if gains[best] <= 1e-9:
            break
        pair = [source[best], target[best]]
        folds[[theirs[best], ours[best]]] = pair
        totals[pair] += -moved[best], moved[best]
        loads[pair] = after[:, best]
    return folds
