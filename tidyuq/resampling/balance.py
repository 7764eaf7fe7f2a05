"""Swaps of groups between folds, which even out what strata alone leave uneven."""

from collections.abc import Sequence

import numpy as np

from tidyuq._frames import Name, Table
from tidyuq._kernels.segments import combine_codes
from tidyuq._objects import Floats, Ints
from tidyuq.resampling.strata import Strata, measurements, row_classes
from tidyuq.resampling.units import Units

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
