"""The options of all confidence intervals: their levels and sides, joint coverage and scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.checks import Levels, Side, check_levels, check_side, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._core.seeds import Purpose, generator

type Transform = Callable[[Any], Any]

# With this many normal draws, the joint coverage at 95% is off by about 0.15 points.
_DRAWS = 20_000
_POINTS_CHECKED = 9


@dataclass(frozen=True)
class IntervalOptions:
    """Each is met by a two-sided interval at another level, so that no method need know them."""

    levels: list[float]
    side: Side = "both"
    simultaneous: bool = False
    transform: Transform | None = None

    @classmethod
    def of(cls, level: Levels, side: Side, simultaneous: bool, transform: Transform | None) -> Self:
        levels = check_levels(level)
        if check_side(side) != "both" and min(levels) <= 0.5:
            raise TidyuqError(
                f"With `side={show(side)}`, `level` must be above 0.5, not {min(levels):g}. It is "
                "the confidence in the one bound, such as 0.95."
            )
        if not isinstance(simultaneous, bool | np.bool_):
            raise TidyuqError(f"`simultaneous` must be True or False, not {show(simultaneous)}.")
        if transform is not None and not callable(transform):
            raise TidyuqError(
                f"`transform` must be a function, such as `np.exp`, not {show(transform)}."
            )
        return cls(levels, side, bool(simultaneous), transform)

    @property
    def description(self) -> str:
        """The most demanding level and what modifies it, for a message."""
        side = f", side={show(self.side)}" * (self.side != "both")
        return f"level={max(self.levels):g}{side}{', simultaneous=True' * self.simultaneous}"

    def two_sided(self, replicates: Floats) -> Floats:
        """The levels of the plain intervals. `replicates` show how the terms move together."""
        levels: Floats = np.array(self.levels)
        n_tails = 2 if self.side == "both" else 1
        if self.simultaneous and replicates.shape[1] > 1:
            levels = _pointwise_levels(levels, replicates, n_tails)
        return levels if n_tails == 2 else 2 * levels - 1

    def finished(self, lower: Floats, estimates: Floats, upper: Floats) -> list[Floats]:
        """Bounds (levels × terms) and estimates, transformed, and open on a side not asked for."""
        if self.transform is not None:
            lower, estimates, upper = _transformed(self.transform, lower, estimates, upper)
        if self.side == "upper":
            lower = np.where(np.isnan(upper), np.nan, -np.inf)
        if self.side == "lower":
            upper = np.where(np.isnan(lower), np.nan, np.inf)
        return [lower, estimates, upper]


def _pointwise_levels(levels: Floats, replicates: Floats, n_tails: int) -> Floats:
    """The level that each interval needs, for all of them to hold at once.

    It comes from the largest of several normal variables that are correlated as the replicates'
    ranks are. The replicates' own maxima would be too coarse that far out in the tails.
    """
    from scipy.special import ndtr, ndtri
    from scipy.stats import rankdata

    ranks = rankdata(replicates, axis=0, nan_policy="omit")
    scores = np.nan_to_num(ndtri(ranks / (1 + np.isfinite(ranks).sum(axis=0))))
    norms = np.linalg.norm(scores, axis=0)
    # A term that never varies may have bounds from elsewhere, so it counts as independent.
    root = np.linalg.qr(scores / np.where(norms > 0, norms, 1), mode="r")
    root = np.vstack([root, np.eye(len(norms))[norms == 0]])
    random, largest = generator(0, Purpose.METHOD), []
    for block in blocks(_DRAWS, len(norms)):
        normals = random.standard_normal((block.stop - block.start, len(root))) @ root
        largest.append((np.abs(normals) if n_tails == 2 else normals).max(axis=1))
    found = 1 - n_tails * ndtr(-np.quantile(np.concatenate(largest), levels))
    return np.asarray(np.clip(found, levels, 1 - (1 - levels) / len(norms)))  # Bonferroni's


def _transformed(
    transform: Transform, lower: Floats, estimates: Floats, upper: Floats
) -> list[Floats]:
    apply = np.vectorize(transform, otypes=[float])
    with np.errstate(all="ignore"):
        path = apply(np.linspace(lower, upper, _POINTS_CHECKED))
        steps = np.diff(path, axis=0)
        ends, centres = apply([lower, upper]), apply(estimates)
    turns = (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    if (is_bad := turns | (np.isnan(ends) & ~np.isnan(np.stack([lower, upper]))).any(axis=0)).any():
        raise TidyuqError(
            f"`transform` must only rise or only fall, but it turns or has no value between "
            f"{lower[is_bad][0]:.4g} and {upper[is_bad][0]:.4g}. Apply it inside the statistic "
            "instead."
        )
    return [ends.min(axis=0), centres, ends.max(axis=0)]
