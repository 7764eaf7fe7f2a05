"""Schemes that keep the rows of a group together, and the rules that assign the groups."""

import heapq
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import check_choice, check_count, check_proportion, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._core.summaries import weighted_counts
from tidyuq._frames import Frame, Names, Table
from tidyuq.resampling.scheme import Marked, scheme_seed
from tidyuq.resampling.schemes.bootstraps import Bootstraps
from tidyuq.resampling.schemes.folds import Folds, deal, repeated
from tidyuq.resampling.schemes.strata import Strata, refuse_varying
from tidyuq.resampling.schemes.units import Units, WholeUnits, refuse_cluster_column, row_classes
from tidyuq.resampling.split import OneSplit, Split
from tidyuq.resampling.table.resamples import Resamples, split_table

# Limits on the search for swaps that balance the folds.
_MOST_CLASSES = 20
_PAIRS_PER_ROUND = 400
_MOST_ROUNDS = 200
# A holdout is drawn again, up to this often, if its smaller set is off by more than this share.
_MOST_HOLDOUTS = 100
_NEAR = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupFolds(Folds):
    """Folds of whole groups, with equal numbers of groups or of rows."""

    prefix: str = "Resample"
    seed: int
    groups: Units
    layers: Strata
    balance: Literal["groups", "rows"]
    excess: Floats
    """See `_group_excess`."""

    def assign(self, repeat: int) -> Ints:
        v = self.n_splits // self.repeats
        if v == len(self.groups):
            return self.groups.codes
        random = generator(self.seed, Purpose.RESAMPLES, repeat)
        if self.balance == "groups":
            folds, sizes = deal(self.layers.shuffled(random), v), np.ones_like(self.groups.sizes)
        else:
            folds, sizes = self._pack(v, random), self.groups.sizes
        return np.take(_even_out(folds, self.excess, self.layers, sizes, random), self.groups.codes)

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
    """Random groups are analysed, until they hold about a share of the rows."""

    seed: int
    purpose: Purpose
    prop: float
    groups: Units
    layers: Strata

    def row_counts(self, number: int) -> Bools:
        random = generator(self.seed, self.purpose, number)
        near = _NEAR * min(self.prop, 1 - self.prop)
        draws, misses = [], []
        for _ in range(_MOST_HOLDOUTS):
            draws.append(self._draw(random))
            misses.append(abs(self.groups.sizes[draws[-1]].sum() / self.n_rows - self.prop))
            if misses[-1] <= near:
                return draws[-1].take(self.groups.codes)
        # The very nearest would be the same in every split.
        first = np.argmax(np.array(misses) <= min(misses) + near)
        return draws[first].take(self.groups.codes)

    def _draw(self, random: np.random.Generator) -> Bools:
        """Marks the groups, in a random order, up to the point that is nearest the share."""
        sizes = self.groups.sizes
        order = self.layers.shuffled(random)
        strata = np.split(order, self.layers.starts[1:])
        # Each stratum's rounding error is carried to the next. Strata of small groups go first,
        # since the error from large groups could exceed their whole share.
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
        return chosen


def _even_piles(sizes: Ints, count: int) -> Ints:
    """Put each size in turn on the lowest of `count` piles (Graham 1969)."""
    # One integer encodes a pile's height and its number, which keeps the heap quick.
    heap, piles = list(range(count)), []
    for step in (sizes * count).tolist():
        piles.append(heapq.heapreplace(heap, heap[0] + step))
    return np.asarray(np.array(piles) % count)


def _group_excess(table: Table, layers: Strata, groups: Units) -> Floats:
    """How far each group's total of each measurement or class is from its share (groups × these).

    The unit is a row's standard deviation, so that rare classes count as much as common ones.
    """
    parts: list[Floats] = [np.empty((len(groups), 0))]
    for name in layers.names:
        if name in layers.binned:
            values = table.numbers(name)
            scores = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))
            parts.append(weighted_counts(groups.codes, scores, len(groups))[:, None])
            continue
        classes, _ = combine_codes([row_classes(table, name)])
        shares = np.bincount(classes) / len(classes)
        for one in np.argsort(-shares, kind="stable")[:_MOST_CLASSES] if len(shares) > 1 else ():
            excess = np.bincount(groups.codes, classes == one) - shares[one] * groups.sizes
            parts.append(excess[:, None] / np.sqrt(shares[one] * (1 - shares[one])))
    return np.hstack(parts)


def _even_out(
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


@explains_habits
def group_bootstraps(
    data: Frame,
    group: Names,
    times: int = 1000,
    *,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Draw whole groups with replacement, as many as there are: the cluster bootstrap.

    The analysis frame gains a ``.cluster`` column that numbers the draws, so that a mixed model or
    a mean of group means treats a group drawn twice as two groups.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    times : int
        The number of resamples.
    strata : str or list of str, optional
        Columns, constant in each group, within whose values groups are drawn. A stratum of under
        20 groups, such as a survey's two, is drawn from all but a random one (Hesterberg's
        bootknife), which keeps its variance. A group that is alone in its stratum is always
        drawn, so such groups may hold at most a tenth of the rows.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine groups in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.group_bootstraps(tq.datasets.ames(), "Neighborhood", seed=1)
    >>> tq.analysis(boots["splits"][0])[".cluster"].nunique()
    28
    """
    table, groups, layers = _read(data, group, strata, breaks)
    refuse_cluster_column(table, groups)
    refuse_varying(table, layers.names, groups)
    draws = Bootstraps.of("Group bootstrap sampling", layers, groups, times, seed)
    draws = replace(draws, structure=groups.names, unit="clusters")
    return split_table(table, WholeUnits.of(draws, groups, clusters=groups.codes))


def group_vfold_cv(
    data: Frame,
    group: Names,
    v: int | None = None,
    *,
    repeats: int = 1,
    balance: Literal["groups", "rows"] = "groups",
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Split whole groups at random into `v` folds, and hold out each in turn.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    v : int, optional
        The number of folds. By default each group is a fold, in order of appearance.
    repeats : int
        How many times to do so. With repeats, ``id`` is the repeat and ``id2`` the fold.
    balance : {"groups", "rows"}
        What the folds have equal numbers of, as near as can be.
    strata : str or list of str, optional
        Columns whose values are spread evenly over the folds. Where one varies within groups, a
        group goes by its mean, or by its rarest class and that class's share of its rows.
        Like groups are then swapped between folds to bring the folds' rates together.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine groups in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.group_vfold_cv(tq.datasets.ames(), "Neighborhood", v=4, seed=1)
    >>> [tq.assessment(split)["Neighborhood"].nunique() for split in folds["splits"]]
    [7, 7, 7, 7]
    """
    table, groups, layers = _read(data, group, strata, breaks)
    v = len(groups) if v is None else check_count(v, "v", least=2, most=len(groups))
    repeats = check_count(repeats, "repeats")
    if repeats > 1 and v == len(groups):
        raise TidyuqError(
            f"With each of the {v:,} groups of {listing(groups.names)} as a fold, "
            f"`repeats={repeats}` would repeat the same folds. Give a smaller `v`, or no `repeats`."
        )
    scheme = GroupFolds(
        title=f"Group {v}-fold cross-validation{repeated(repeats)}{layers.suffix}",
        n_rows=len(table),
        n_splits=v * repeats,
        repeats=repeats,
        seed=scheme_seed(seed),
        strata=layers.names,
        structure=groups.names,
        unit="clusters",
        clusters=groups.codes,
        marks_clusters=False,
        groups=groups,
        layers=layers,
        balance=check_choice(balance, "balance", ["groups", "rows"]),
        excess=_group_excess(table, layers, groups),
    )
    return split_table(table, scheme)


def group_mc_cv(
    data: Frame,
    group: Names,
    times: int = 25,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Resamples:
    """Split whole groups at random into an analysis and an assessment set, several times.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    times : int
        The number of splits.
    prop : float
        The share of rows to analyse. Where whole groups allow, the smaller set is within a
        fifth of its share.
    strata : str or list of str, optional
        Columns whose distribution both sets keep, as in `group_vfold_cv`.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine groups in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.group_mc_cv(tq.datasets.ames(), "Neighborhood", times=3, seed=1)["id"]
    [Resample1, Resample2, Resample3]
    """
    table, groups, layers = _read(data, group, strata, breaks)
    title = "Group Monte Carlo cross-validation"
    return split_table(table, _holdout(title, Purpose.RESAMPLES, groups, layers, prop, times, seed))


def group_initial_split(
    data: Frame,
    group: Names,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int | None = None,
    seed: int | None = None,
) -> Split:
    """Split whole groups at random into a training and a test set.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    prop : float
        The share of rows for training. Where whole groups allow, the smaller set is within a
        fifth of its share.
    strata : str or list of str, optional
        Columns whose distribution both sets keep, as in `group_vfold_cv`.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine groups in ten share theirs; other numbers are cut into 4 bins.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Split
        Read it with `training` and `testing`. Rows keep their order.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.group_initial_split(tq.datasets.ames(), "Neighborhood", seed=1)
    >>> set(tq.training(split)["Neighborhood"]) & set(tq.testing(split)["Neighborhood"])
    set()
    """
    table, groups, layers = _read(data, group, strata, breaks)
    scheme = _holdout("Group initial split", Purpose.INITIAL_SPLIT, groups, layers, prop, 1, seed)
    return Split(OneSplit(table, scheme))


def _read(
    data: Frame, group: Names, strata: Names | None, breaks: int | None
) -> tuple[Table, Units, Strata]:
    table = Table.of(data, keep=True)
    groups = Units.of_groups(table, group)
    return table, groups, Strata.of(table, strata, breaks, groups)


def _holdout(
    title: str,
    purpose: Purpose,
    groups: Units,
    layers: Strata,
    prop: float,
    times: int,
    seed: int | None,
) -> GroupHoldout:
    return GroupHoldout(
        title=title + layers.suffix,
        n_rows=len(groups.codes),
        n_splits=check_count(times, "times"),
        seed=scheme_seed(seed),
        strata=layers.names,
        structure=groups.names,
        unit="clusters",
        clusters=groups.codes,
        marks_clusters=False,
        purpose=purpose,
        prop=check_proportion(prop, "prop"),
        groups=groups,
        layers=layers,
    )
