"""What conformal methods share: calibration scores by group, and their quantiles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from tidyuq._core.arrays import rows_by_code
from tidyuq._core.checks import check_choice, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._core.ranks import conformal_rank, conformal_rows_needed, exact
from tidyuq._frames import (
    Groups,
    Name,
    Names,
    Table,
    as_names,
    complete_rows,
    group_rows,
    refuse_mixture,
)
from tidyuq.intervals.row_weights import RowWeights, new_weights
from tidyuq.predictions import Outcome, Predictions

type SmallGroups = Literal["infinite", "pool"]

INFINITE = "The bounds are infinite"


@dataclass(frozen=True, eq=False)
class ScoreFolds:
    """Where cross-conformal scores come from."""

    codes: Ints
    """Each score's fold, whose model made it."""
    repeats: int
    """How many scores each row has."""

    def take(self, entries: Ints | slice) -> Self:
        return replace(self, codes=self.codes[entries])


@dataclass(frozen=True, eq=False)
class ConformalScores:
    """Scores in ascending order, and what each counts for in a rank."""

    ascending: Floats
    n_rows: int
    """How many independent rows they stand for."""
    masses: Floats | None = None
    """Each one's count of rows, times its sampling weight and likelihood ratio; None for all 1."""
    usual_weight: float = 1.0
    """The mean sampling weight of the population's members, for a new row that has none."""
    folds: ScoreFolds | None = None
    clusters: Ints | None = None
    """Where whole clusters of rows were held out, the distinct ones that the scores come from."""

    @classmethod
    def of(
        cls,
        scores: Floats,
        counts: Floats | None = None,
        sampling: Floats | None = None,
        ratios: Floats | None = None,
        folds: ScoreFolds | None = None,
        clusters: Ints | None = None,
    ) -> Self:
        factors = [one for one in (counts, sampling, ratios) if one is not None]
        clusters = None if clusters is None else np.unique(clusters)
        if not factors and folds is None:
            return cls(np.sort(scores), len(scores), clusters=clusters)
        order, masses = np.argsort(scores), np.prod(factors, axis=0) if factors else None
        n_rows = len(scores) if counts is None else round(counts.sum())
        usual = 1.0 if sampling is None or masses is None else _mean_weight(sampling, masses)
        n_rows //= folds.repeats if folds else 1
        folds = folds and folds.take(order)
        return cls(scores[order], n_rows, _some(masses, order), usual, folds, clusters)

    def __neg__(self) -> Self:
        masses = None if self.masses is None else self.masses[::-1]
        folds = self.folds and self.folds.take(slice(None, None, -1))
        return replace(self, ascending=-self.ascending[::-1], masses=masses, folds=folds)

    @cached_property
    def has_ties(self) -> bool:
        """Whether any two are equal, which shows that a new score may equal one of them."""
        return bool((self.ascending[1:] == self.ascending[:-1]).any())

    @property
    def shares(self) -> Floats:
        """The masses over the largest, so that equal ones add up without rounding."""
        if self.masses is None:
            return np.ones(len(self.ascending))
        return np.asarray(self.masses / self._largest_mass)

    @property
    def fold_codes(self) -> Ints:
        """Without folds, all are of the first."""
        return self.folds.codes if self.folds else np.zeros(len(self.ascending), np.intp)

    @property
    def total(self) -> float:
        """The sum of `shares`."""
        return len(self.ascending) if self.masses is None else float(self.shares.sum())

    def own_mass(self, weights: Floats | None, ratios: Floats | None) -> Floats:
        """What each new row counts for beside `masses`, or what any does."""
        usual = self.usual_weight
        own = usual if weights is None else np.nan_to_num(weights, nan=usual)
        return np.asarray(own * (1 if ratios is None else ratios) * self._repeats)

    def own_share(self, weights: Floats | None, ratios: Floats | None = None) -> Floats:
        """`own_mass`, beside `shares`."""
        return np.asarray(self.own_mass(weights, ratios) / self._largest_mass)

    def share_needed(
        self, level: float | Fraction, weights: Floats | None = None, ratios: Floats | None = None
    ) -> Floats:
        """How much of `shares` must lie at or below the bound of each new row, or of any.

        Without masses that is the conformal rank. With them it is the weighted quantile of
        Tibshirani, Barber, Candès and Ramdas (2019), in which a new row puts its own mass at
        infinity. More than `total` means that there is no bound.
        """
        if not self.total or self.lacks_clusters(level):
            return np.array(np.inf)
        if self.masses is None:
            return np.array(conformal_rank(self.n_rows, level, self._repeats), float)
        whole = self.total + self.own_share(weights, ratios)
        return np.asarray(float(level) * (1 - 1e-12) * whole)

    def lacks_clusters(self, level: float | Fraction) -> bool:
        """Whether the rows suffice for the level, but their clusters are too few for a new one."""
        if self.clusters is None:
            return False
        return len(self.clusters) < conformal_rows_needed(float(level)) <= self.n_rows

    def reaching(self, needed: Floats) -> Floats:
        """The least scores with this much of `shares` at or below them; infinite if none has."""
        places = np.cumsum(self.shares).searchsorted(needed)
        return np.asarray(np.append(self.ascending, np.inf)[places])

    @property
    def _repeats(self) -> int:
        return self.folds.repeats if self.folds else 1

    @property
    def _largest_mass(self) -> float:
        return 1.0 if self.masses is None else float(self.masses.max(initial=0)) or 1.0


NO_SCORES = ConformalScores(np.empty(0), 0)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which calibration rows apply to a new row, and with what weight."""

    by: Names | None = None
    small_groups: SmallGroups = "infinite"
    likelihood_ratio: Name | None = None
    clusters: Ints | None = field(default=None, kw_only=True)
    """Each calibration row's, if whole clusters were held out and new rows are of new ones."""

    def __post_init__(self) -> None:
        check_choice(self.small_groups, "small_groups", ("infinite", "pool"))

    def rows_of(
        self, held_out: Predictions, missing: Mapping[Name, Bools], folds: ScoreFolds | None = None
    ) -> GroupedRows:
        """The rows of `held_out`, less the `missing` ones and those of weight 0."""
        refuse_outcome(held_out.outcome, as_names(self.by), "by")
        table, weights = held_out.own_table, RowWeights.to_calibrate(held_out)
        if folds is None:
            refuse_mixture(table, self.by)
        else:  # the folds themselves say how often a row comes
            weights = replace(weights, copies=None)
        groups, ratios = group_rows(table, self.by), likelihood_ratios(table, self.likelihood_ratio)
        if ratios is not None:
            missing = {**missing, self.likelihood_ratio: np.isnan(ratios)}
        usable = complete_rows({**missing, **weights.missing}, len(table))
        if weights.values is not None:
            usable &= weights.values > 0
        return GroupedRows(self, groups, usable, weights, ratios, folds)


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """Calibration rows, read once for any number of scores."""

    grouping: Grouping
    groups: Groups
    usable: Bools
    weights: RowWeights
    ratios: Floats | None
    folds: ScoreFolds | None

    def quantiles(
        self, scores: Floats, among: Ints | None = None, *, signed: bool = False
    ) -> ScoreQuantiles:
        """From a score for each row, of all rows or of some."""
        groups, grouping = self.groups, self.grouping
        rows = np.flatnonzero(self.usable) if among is None else among[self.usable[among]]
        parts = rows_by_code(groups.codes[rows], len(groups))
        return ScoreQuantiles(
            groups.names,
            tuple(groups.keys),
            tuple(self._scores(scores, rows[part]) for part in parts),
            grouping.small_groups == "pool",
            grouping.likelihood_ratio,
            self.weights.sampling_column,
            signed,
        )

    def factors(self, rows: Ints) -> tuple[Floats | None, Floats | None, Floats | None]:
        """The counts, sampling weights and likelihood ratios, whose product is a row's mass."""
        weights = self.weights
        return weights.counts(rows), _some(weights.sampling, rows), _some(self.ratios, rows)

    def _scores(self, scores: Floats, rows: Ints) -> ConformalScores:
        folds, clusters = self.folds and self.folds.take(rows), _some(self.grouping.clusters, rows)
        return ConformalScores.of(scores[rows], *self.factors(rows), folds, clusters)


class Served(NamedTuple):
    """New rows that some scores bound at a level."""

    rows: Ints
    scores: ConformalScores
    needed: Floats
    """`ConformalScores.share_needed`: one for each row, or one for all."""

    def within(self, block: slice) -> Served:
        """Those of a block of the new rows, numbered from its start."""
        own = slice(*self.rows.searchsorted([block.start, block.stop]))
        return Served(self.rows[own] - block.start, self.scores, for_rows(self.needed, own))


def for_rows(values: Array, rows: Ints | Bools | slice) -> Array:
    """Some of the values, unless one stands for all rows."""
    return values[rows] if values.ndim else values


@dataclass(frozen=True, eq=False)
class ScoreQuantiles:
    """The calibration scores of each group."""

    by: tuple[Name, ...]
    keys: tuple[tuple[str | None, ...], ...]
    scores: tuple[ConformalScores, ...]
    pool_small_groups: bool
    likelihood_ratio: Name | None
    sampling_column: Name | None
    signed: bool
    """Whether each side has its own quantile, and half of the misses."""

    @classmethod
    def ungrouped(cls, scores: ConformalScores) -> Self:
        return cls((), ((),), (scores,), False, None, None, False)

    @property
    def n_rows(self) -> int:
        return sum(scores.n_rows for scores in self.scores)

    @property
    def summary(self) -> str:
        return counted(self.n_rows, "calibration row") + self.conditions

    @property
    def conditions(self) -> str:
        """The groups and the weights, as the end of a summary."""
        groups = f" in {counted(len(self.scores), 'group')}" if self.by else ""
        weighted = " and ".join(map(str, self._weighted_by))
        return groups + f", weighted by {weighted}" * bool(weighted)

    @property
    def has_ties(self) -> bool:
        return any(scores.has_ties for scores in self.scores)

    @cached_property
    def pooled(self) -> ConformalScores:
        """The scores of all groups together."""
        parts = self.scores
        codes, folds = [part.folds.codes for part in parts if part.folds], parts[0].folds
        found = ConformalScores.of(
            np.concatenate([part.ascending for part in parts]),
            ratios=_joined([part.masses for part in parts]),
            folds=folds and replace(folds, codes=np.concatenate(codes)),
            clusters=_joined([part.clusters for part in parts]),
        )
        if found.masses is None:
            return found
        totals = np.array([part.masses.sum() for part in parts if part.masses is not None])
        usual = _mean_weight(np.array([part.usual_weight for part in parts]), totals)
        return replace(found, n_rows=self.n_rows, usual_weight=usual)

    def of_groups(self, groups: Groups) -> list[tuple[Ints, ConformalScores]]:
        """The rows of each group of new rows, and its own scores."""
        known = dict(zip(self.keys, self.scores, strict=True))
        pairs = zip(groups.rows, groups.keys, strict=True)
        return [(rows, known.get(key, NO_SCORES)) for rows, key in pairs]

    def serving(self, table: Table, level: float) -> tuple[list[Served], Bools]:
        """The scores that bound these rows at a level, and the rows that none bound."""
        weights = new_weights(table, self.sampling_column)
        ratios = likelihood_ratios(table, self.likelihood_ratio)
        side_level = exact(self._side_level(level))
        served, unbounded = [], np.ones(len(table), bool)

        def serve(rows: Ints, scores: ConformalScores) -> None:
            needed = scores.share_needed(side_level, _some(weights, rows), _some(ratios, rows))
            bounded = np.broadcast_to(needed <= scores.total, len(rows))
            if len(rows := rows[bounded]):
                served.append(Served(rows, scores, for_rows(needed, bounded)))
                unbounded[rows] = False

        for rows, scores in self.of_groups(group_rows(table, self.by)):
            serve(rows, scores)
        if self.by and self.pool_small_groups and unbounded.any():
            serve(np.flatnonzero(unbounded), self.pooled)
        return served, unbounded if ratios is None else unbounded & ~np.isnan(ratios)

    def at(self, table: Table, level: float) -> Floats:
        """The half-widths below and above each row's prediction (2 × rows)."""
        served, unbounded = self.serving(table, level)
        self.warn_of(table, unbounded, level)
        half_widths = np.tile(np.where(unbounded, np.inf, np.nan), (2, 1))
        for rows, scores, needed in served:
            half_widths[1, rows] = above = scores.reaching(needed)
            half_widths[0, rows] = (-scores).reaching(needed) if self.signed else above
        return half_widths

    def warn_of(self, table: Table, unbounded: Bools, level: float, result: str = INFINITE) -> None:
        """If any rows have no bound, say why."""
        if not unbounded.any():
            return
        needed, asked = conformal_rows_needed(self._side_level(level)), f"`level={level:g}`"
        pooled = self.pooled
        if pooled.clusters is not None and pooled.lacks_clusters(self._side_level(level)):
            warn(
                f"{result}: {asked} needs {needed} groups to speak for a new one, and there are "
                f"only {len(pooled.clusters)}. Add groups or lower the level; for new rows of "
                "these same groups, use `vfold_cv`."
            )
        elif self._weighted_by:
            warn(
                f"{result} in {counted(int(unbounded.sum()), 'row')}: at {asked}, a row's "
                f"calibration rows must outweigh it {needed} times in "
                f"{' times '.join(map(show, self._weighted_by))}. Add rows like these, or lower "
                "the level."
            )
        elif self.by and not self.pool_small_groups:
            units = "calibration rows" if pooled.clusters is None else "of the resampled groups"
            warn(
                f"{result} in {named_groups(group_rows(table, self.by), unbounded)}: {asked} needs "
                f"{needed} {units} in each. To give such groups the scores of all rows "
                'together, use `small_groups="pool"`.'
            )
        else:
            warn_of_infinite_bounds(self.n_rows, level, needed, result)

    def _side_level(self, level: float) -> float:
        return (1 + level) / 2 if self.signed else level

    @property
    def _weighted_by(self) -> list[Name]:
        return [one for one in (self.sampling_column, self.likelihood_ratio) if one is not None]


def refuse_outcome(outcome: Outcome, columns: Collection[object], argument: str) -> None:
    """Raise if the columns that decide a new row's bounds or set hold its outcome."""
    if outcome.column is not None and outcome.column in columns:
        remedy = "`by_class=True`" if outcome.mode == "classification" else "a predictor"
        raise TidyuqError(
            f"`{argument}` takes in the outcome {show(outcome.column)}, which is not known of a "
            f"new row. Use {remedy} in its place."
        )


def named_groups(groups: Groups, rows: Bools) -> str:
    """The groups of some rows, counted, with the first few by name."""
    codes = np.unique(groups.codes[rows])
    named = "; ".join(groups.describe(group) for group in codes[:5].tolist())
    return f"{counted(len(codes), 'group')} ({named}{'; ...' * (len(codes) > 5)})"


def warn_of_infinite_bounds(
    n_rows: int, level: float, needed: int | None = None, result: str = INFINITE
) -> None:
    """Say that there are too few rows for this level."""
    warn(
        f"{result}: `level={level:g}` needs "
        f"{counted(needed or conformal_rows_needed(level), 'row')} to calibrate on, and there are "
        f"{n_rows}. Add rows, or lower the level."
    )


def _mean_weight(weights: Floats, masses: Floats) -> float:
    return float((masses / masses.sum()) @ weights) if masses.any() else 1.0


def _some(values: Array | None, rows: Ints | Bools) -> Array | None:
    return None if values is None else values[rows]


def _joined(parts: Sequence[Array | None]) -> Array | None:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if known else None


def likelihood_ratios(table: Table, name: Name | None) -> Floats | None:
    if name is None:
        return None
    ratios = table.numbers(table.require(name, "likelihood_ratio"))
    if (ratios < 0).any():
        raise TidyuqError(
            f"Column {show(name)} (`likelihood_ratio`) holds {np.nanmin(ratios):g}. A ratio of "
            "densities is 0 or more; if these are logarithms, take their exponential."
        )
    return ratios
