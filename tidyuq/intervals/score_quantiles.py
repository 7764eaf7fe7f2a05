"""What split conformal methods share: calibration scores by group, and their quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, Self

import numpy as np

from tidyuq._core.checks import check_choice, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.ranks import conformal_quantile, conformal_rows_needed, exact
from tidyuq._frames import Groups, Name, Names, Table, complete_rows, group_rows, refuse_mixture
from tidyuq.intervals.base import warn_of_infinite_bounds
from tidyuq.intervals.row_weights import RowWeights, new_weights
from tidyuq.predictions import Predictions

type SmallGroups = Literal["infinite", "pool"]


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

    @classmethod
    def of(
        cls,
        scores: Floats,
        counts: Floats | None = None,
        sampling: Floats | None = None,
        ratios: Floats | None = None,
    ) -> Self:
        factors = [one for one in (counts, sampling, ratios) if one is not None]
        if not factors:
            return cls(np.sort(scores), len(scores))
        order, masses = np.argsort(scores), np.prod(factors, axis=0)
        n_rows = len(scores) if counts is None else round(counts.sum())
        usual = 1.0 if sampling is None else _mean_weight(sampling, masses)
        return cls(scores[order], n_rows, masses[order], usual)

    @classmethod
    def among(
        cls, rows: Ints, scores: Floats, weights: RowWeights, ratios: Floats | None = None
    ) -> Self:
        """Of some rows that are complete. Those of weight 0 count as deleted."""
        rows = rows if weights.values is None else rows[weights.values[rows] > 0]
        sampling = _some(weights.sampling, rows)
        return cls.of(scores[rows], weights.counts(rows), sampling, _some(ratios, rows))

    @classmethod
    def pooled(cls, parts: Sequence[ConformalScores]) -> ConformalScores:
        scores = np.concatenate([part.ascending for part in parts])
        masses = [part.masses for part in parts if part.masses is not None]
        if not masses:
            return cls.of(scores)
        totals = np.array([one.sum() for one in masses])
        return replace(
            cls.of(scores, ratios=np.concatenate(masses)),
            n_rows=sum(part.n_rows for part in parts),
            usual_weight=_mean_weight(np.array([part.usual_weight for part in parts]), totals),
        )

    def __neg__(self) -> Self:
        masses = None if self.masses is None else self.masses[::-1]
        return replace(self, ascending=-self.ascending[::-1], masses=masses)

    @cached_property
    def has_ties(self) -> bool:
        """Whether any two are equal, which shows that a new score may equal one of them."""
        return bool((self.ascending[1:] == self.ascending[:-1]).any())

    def quantile(
        self, level: float | Fraction, weights: Floats | None = None, ratios: Floats | None = None
    ) -> Floats | float:
        """The bound on the scores of new rows, which is infinite if these scores are too few."""
        if self.masses is None:
            return conformal_quantile(self.ascending, level)
        if not self.masses.any():
            return np.inf
        return self.reaching(self.share_needed(level, weights, ratios))

    def reaching(self, needed: Floats) -> Floats:
        """The least scores with this much of `shares` at or below them; infinite if none has."""
        places = np.cumsum(self.shares).searchsorted(needed)
        return np.asarray(np.append(self.ascending, np.inf)[places])

    @property
    def shares(self) -> Floats:
        """The masses over the largest, so that equal ones add up without rounding."""
        assert self.masses is not None
        return np.asarray(self.masses / self.masses.max())

    def share_needed(
        self, level: float | Fraction, weights: Floats | None, ratios: Floats | None = None
    ) -> Floats:
        """How much of `shares` must lie at or below the bound of each new row, or of any.

        This is the weighted quantile of Tibshirani, Barber, Candès and Ramdas (2019), in which a
        new row puts its own mass at infinity.
        """
        assert self.masses is not None
        usual = self.usual_weight
        own = usual if weights is None else np.nan_to_num(weights, nan=usual)
        own = own * (1 if ratios is None else ratios) / self.masses.max()
        return np.asarray(float(level) * (1 - 1e-12) * (self.shares.sum() + own))


@dataclass(frozen=True)
class Grouping:
    """Which calibration rows apply to a new row, and with what weight."""

    by: Names | None = None
    small_groups: SmallGroups = "infinite"
    likelihood_ratio: Name | None = None

    def quantiles(
        self,
        held_out: Predictions,
        score_sets: Sequence[Floats],
        missing: Mapping[Name, Bools],
        *,
        signed: bool = False,
    ) -> tuple[ScoreQuantiles, ...]:
        """One for each set of scores of the rows of `held_out`, less the `missing` rows."""
        pool = check_choice(self.small_groups, "small_groups", ("infinite", "pool")) == "pool"
        table, weights = held_out.own_table, RowWeights.to_calibrate(held_out)
        refuse_mixture(table, self.by)
        groups, ratios = group_rows(table, self.by), _ratios(table, self.likelihood_ratio)
        if ratios is not None:
            missing = {**missing, self.likelihood_ratio: np.isnan(ratios)}
        usable = complete_rows({**missing, **weights.missing}, len(table))
        kept = [rows[usable[rows]] for rows in groups.rows]
        grouped = (
            tuple(ConformalScores.among(rows, scores, weights, ratios) for rows in kept)
            for scores in score_sets
        )
        keys, columns = tuple(groups.keys), (self.likelihood_ratio, weights.sampling_column)
        return tuple(
            ScoreQuantiles(groups.names, keys, one, pool, *columns, signed) for one in grouped
        )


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

    @property
    def summary(self) -> str:
        groups = f" in {counted(len(self.scores), 'group')}" if self.by else ""
        weighted = " and ".join(map(str, self._weighted_by))
        rows = counted(self._n_rows, "calibration row")
        return f"{rows}{groups}{f', weighted by {weighted}' * bool(weighted)}"

    @property
    def has_ties(self) -> bool:
        return any(scores.has_ties for scores in self.scores)

    def at(self, table: Table, level: float) -> Floats:
        """The half-widths below and above each row's prediction (2 × rows)."""
        groups, ratios = group_rows(table, self.by), _ratios(table, self.likelihood_ratio)
        known = dict(zip(self.keys, self.scores, strict=True))
        side_level, unseen = exact(self._side_level(level)), ConformalScores.of(np.empty(0))
        weights, half_widths = new_weights(table, self.sampling_column), np.empty((2, len(table)))

        def fill(rows: Ints | Bools, scores: ConformalScores) -> None:
            asked = side_level, _some(weights, rows), _some(ratios, rows)
            above = scores.quantile(*asked)
            half_widths[1, rows] = above
            half_widths[0, rows] = (-scores).quantile(*asked) if self.signed else above

        for key, rows in zip(groups.keys, groups.rows, strict=True):
            fill(rows, known.get(key, unseen))
        if ratios is not None:
            half_widths[:, np.isnan(ratios)] = np.nan
        unbounded = np.isinf(half_widths[0]) | np.isinf(half_widths[1])
        if self.by and self.pool_small_groups and unbounded.any():
            fill(unbounded, ConformalScores.pooled(self.scores))
            unbounded = np.isinf(half_widths[0]) | np.isinf(half_widths[1])
        if unbounded.any():
            self._warn(groups, unbounded, level)
        return half_widths

    def _side_level(self, level: float) -> float:
        return (1 + level) / 2 if self.signed else level

    @property
    def _n_rows(self) -> int:
        return sum(scores.n_rows for scores in self.scores)

    @property
    def _weighted_by(self) -> list[Name]:
        return [one for one in (self.sampling_column, self.likelihood_ratio) if one is not None]

    def _warn(self, groups: Groups, unbounded: Bools, level: float) -> None:
        needed = conformal_rows_needed(self._side_level(level))
        if self._weighted_by:
            warn_of_heavy_rows(int(unbounded.sum()), level, needed, self._weighted_by)
        elif self.by and not self.pool_small_groups:
            small = np.unique(groups.codes[unbounded])
            named = "; ".join(groups.describe(group) for group in small[:5])
            warn(
                f"The bounds are infinite in {counted(len(small), 'group')} ({named}"
                f"{'; ...' * (len(small) > 5)}): `level={level:g}` needs {needed} calibration rows "
                "in each. To give such groups the bounds of all rows together, use "
                '`small_groups="pool"`.'
            )
        else:
            warn_of_infinite_bounds(self._n_rows, level, needed)


def warn_of_heavy_rows(
    n_rows: int,
    level: float,
    needed: int,
    columns: Sequence[Name],
    result: str = "The bounds are infinite",
) -> None:
    """Say why weighted scores bound some rows at this level no further."""
    warn(
        f"{result} in {counted(n_rows, 'row')}: at `level={level:g}`, a row's calibration rows "
        f"must outweigh it {needed} times in {' times '.join(map(show, columns))}. Add rows like "
        "these, or lower the level."
    )


def _mean_weight(weights: Floats, masses: Floats) -> float:
    return float((masses / masses.sum()) @ weights) if masses.any() else 1.0


def _some(values: Floats | None, rows: Ints | Bools) -> Floats | None:
    return None if values is None else values[rows]


def _ratios(table: Table, name: Name | None) -> Floats | None:
    if name is None:
        return None
    ratios = table.numbers(table.require(name, "likelihood_ratio"))
    if (ratios < 0).any():
        raise TidyuqError(
            f"Column {show(name)} (`likelihood_ratio`) holds {np.nanmin(ratios):g}. A ratio of "
            "densities is 0 or more; if these are logarithms, take their exponential."
        )
    return ratios
