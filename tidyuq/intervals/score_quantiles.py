"""What split conformal methods share: calibration scores by group, and their quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from tidyuq._core.checks import check_choice, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.ranks import conformal_quantile, conformal_rows_needed, exact
from tidyuq._frames import Groups, Name, Names, Table, complete_rows, group_rows, refuse_mixture
from tidyuq.intervals.base import warn_of_infinite_bounds

SmallGroups: TypeAlias = Literal["infinite", "pool"]


@dataclass(frozen=True, eq=False)
class ConformalScores:
    """Scores in ascending order, with their rows' likelihood ratios under covariate shift."""

    ascending: Floats
    ratios: Floats | None = None

    @classmethod
    def of(cls, scores: Floats, ratios: Floats | None = None) -> Self:
        if ratios is None:
            return cls(np.sort(scores))
        order = np.argsort(scores)
        return cls(scores[order], ratios[order])

    @classmethod
    def pooled(cls, parts: Sequence["ConformalScores"]) -> Self:
        ratios = [part.ratios for part in parts if part.ratios is not None]
        scores = np.concatenate([part.ascending for part in parts])
        return cls.of(scores, np.concatenate(ratios) if ratios else None)

    def __len__(self) -> int:
        return len(self.ascending)

    def __neg__(self) -> Self:
        return type(self)(-self.ascending[::-1], None if self.ratios is None else self.ratios[::-1])

    @cached_property
    def has_ties(self) -> bool:
        """Whether any two are equal, which shows that a new score may equal one of them."""
        return bool((self.ascending[1:] == self.ascending[:-1]).any())

    def quantile(self, level: float | Fraction, new_ratios: Floats | None = None) -> Floats | float:
        """The bound on a new score, which is infinite if the scores are too few.

        With ratios it is the weighted quantile of Tibshirani, Barber, Candès and Ramdas (2019),
        in which each new row puts its own weight at infinity.
        """
        if self.ratios is None or new_ratios is None:
            return conformal_quantile(self.ascending, level)
        if not self.ratios.any():
            return np.inf
        # In this unit equal ratios add up without rounding, and so give the unweighted rank.
        unit = self.ratios.max()
        reached = np.cumsum(self.ratios / unit)
        needed = float(level) * (1 - 1e-12) * (reached[-1] + new_ratios / unit)
        return np.asarray(np.append(self.ascending, np.inf)[reached.searchsorted(needed)])


@dataclass(frozen=True)
class Grouping:
    """Which calibration rows apply to a new row, and with what weight."""

    by: Names | None = None
    small_groups: SmallGroups = "infinite"
    likelihood_ratio: Name | None = None

    def quantiles(
        self,
        table: Table,
        score_sets: Sequence[Floats],
        missing: Mapping[Name, Bools],
        *,
        signed: bool = False,
    ) -> tuple["ScoreQuantiles", ...]:
        """One for each set of scores of the rows of `table`, less the `missing` rows."""
        pool = check_choice(self.small_groups, "small_groups", ("infinite", "pool")) == "pool"
        refuse_mixture(table, self.by)
        groups, ratios = group_rows(table, self.by), _ratios(table, self.likelihood_ratio)
        if ratios is not None:
            missing = {**missing, self.likelihood_ratio: np.isnan(ratios)}
        usable = complete_rows(missing, len(table))
        kept = [rows[usable[rows]] for rows in groups.rows]
        grouped = (
            tuple(ConformalScores.of(scores[rows], _some(ratios, rows)) for rows in kept)
            for scores in score_sets
        )
        keys = tuple(groups.keys)
        return tuple(
            ScoreQuantiles(groups.names, keys, one, pool, self.likelihood_ratio, signed)
            for one in grouped
        )


@dataclass(frozen=True, eq=False)
class ScoreQuantiles:
    """The calibration scores of each group."""

    by: tuple[Name, ...]
    keys: tuple[tuple[str | None, ...], ...]
    scores: tuple[ConformalScores, ...]
    pool_small_groups: bool
    likelihood_ratio: Name | None
    signed: bool
    """Whether each side has its own quantile, and half of the misses."""

    @property
    def summary(self) -> str:
        rows = counted(sum(map(len, self.scores)), "calibration row")
        groups = f" in {counted(len(self.scores), 'group')}" if self.by else ""
        shift = "" if self.likelihood_ratio is None else f", weighted by {self.likelihood_ratio}"
        return f"{rows}{groups}{shift}"

    @property
    def has_ties(self) -> bool:
        return any(scores.has_ties for scores in self.scores)

    def at(self, table: Table, level: float) -> Floats:
        """The half-widths below and above each row's prediction (2 × rows)."""
        groups, ratios = group_rows(table, self.by), _ratios(table, self.likelihood_ratio)
        known = dict(zip(self.keys, self.scores, strict=True))
        side_level, unseen = exact(self._side_level(level)), ConformalScores(np.empty(0))
        half_widths = np.empty((2, len(table)))
        for key, rows in zip(groups.keys, groups.rows, strict=True):
            scores = known.get(key, unseen)
            half_widths[:, rows] = self._sides(scores, side_level, _some(ratios, rows))
        if ratios is not None:
            half_widths[:, np.isnan(ratios)] = np.nan
        unbounded = np.isinf(half_widths[0]) | np.isinf(half_widths[1])
        if self.by and self.pool_small_groups and unbounded.any():
            pooled = ConformalScores.pooled(self.scores)
            half_widths[:, unbounded] = self._sides(pooled, side_level, _some(ratios, unbounded))
            unbounded = np.isinf(half_widths[0]) | np.isinf(half_widths[1])
        if unbounded.any():
            self._warn(groups, unbounded, level)
        return half_widths

    def _side_level(self, level: float) -> float:
        return (1 + level) / 2 if self.signed else level

    def _sides(self, scores: ConformalScores, level: Fraction, ratios: Floats | None) -> Floats:
        above = scores.quantile(level, ratios)
        return np.vstack([(-scores).quantile(level, ratios) if self.signed else above, above])

    def _warn(self, groups: Groups, unbounded: Bools, level: float) -> None:
        needed = conformal_rows_needed(self._side_level(level))
        if self.likelihood_ratio is not None:
            warn(
                f"The bounds are infinite in {counted(int(unbounded.sum()), 'row')}: at "
                f"`level={level:g}`, a row's calibration rows must outweigh it {needed} times in "
                f"{show(self.likelihood_ratio)}. Add rows like these, or lower the level."
            )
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
            warn_of_infinite_bounds(sum(map(len, self.scores)), level, needed)


def _some(ratios: Floats | None, rows: Ints | Bools) -> Floats | None:
    return None if ratios is None else ratios[rows]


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
