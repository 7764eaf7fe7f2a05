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


@dataclass(frozen=True, eq=False)
class ConformalScores:
    """Scores in ascending order, with their rows' likelihood ratios under covariate shift."""

    ascending: Floats
    ratios: Floats | None = None

    @classmethod
    def of(cls, scores: Floats, ratios: Floats | None = None) -> Self:
        """It takes over `scores`, which it may sort in place."""
        if ratios is None:
            scores.sort()
            return cls(scores)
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


SmallGroups: TypeAlias = Literal["infinite", "pool"]


@dataclass(frozen=True)
class Grouping:
    """Which calibration rows speak for a new row, and how much."""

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
        kept: Sequence[Ints | slice] = groups.rows if groups.names else [slice(None)]
        if not usable.all():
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
    """Whether each side has its own margin, and half of the misses."""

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
        """How far each row's bounds lie below and above (2 × rows, or 2 × 1 if all alike)."""
        groups, ratios = group_rows(table, self.by), _ratios(table, self.likelihood_ratio)
        if not len(table):
            return np.empty((2, 0))
        known, nothing = (
            dict(zip(self.keys, self.scores, strict=True)),
            ConformalScores(np.empty(0)),
        )
        own = [known.get(key, nothing) for key in groups.keys]
        if not self.by:
            margins = self._sides(own[0], level, ratios)
        elif ratios is None:
            side = exact(self._side_level(level))
            margins = np.transpose([self._pair(one, side) for one in own]).take(groups.codes, 1)
        else:
            margins = np.empty((2, len(table)))
            for scores, rows in zip(own, groups.rows, strict=True):
                margins[:, rows] = self._sides(scores, level, ratios[rows])
        if ratios is not None:
            margins[:, np.isnan(ratios)] = np.nan
        unbounded = np.isinf(margins[0]) | np.isinf(margins[1])
        if self.by and self.pool_small_groups and unbounded.any():
            pooled = ConformalScores.pooled(self.scores)
            margins[:, unbounded] = self._sides(pooled, level, _some(ratios, unbounded))
            unbounded = np.isinf(margins[0]) | np.isinf(margins[1])
        if unbounded.any():
            self._warn(groups, unbounded, level)
        return margins

    def _side_level(self, level: float) -> float:
        return (1 + level) / 2 if self.signed else level

    def _pair(
        self, scores: ConformalScores, side_level: float | Fraction, ratios: Floats | None = None
    ) -> tuple[Floats | float, Floats | float]:
        above = scores.quantile(side_level, ratios)
        return (-scores).quantile(side_level, ratios) if self.signed else above, above

    def _sides(self, scores: ConformalScores, level: float, ratios: Floats | None) -> Floats:
        sides = np.array(self._pair(scores, self._side_level(level), ratios)).reshape(2, -1)
        return sides if ratios is None else np.broadcast_to(sides, (2, len(ratios))).copy()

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


def _some(ratios: Floats | None, rows: Ints | Bools | slice) -> Floats | None:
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
