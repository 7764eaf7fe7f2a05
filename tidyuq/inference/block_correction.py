"""How much further out the percentiles of a block bootstrap must be taken.

Blocks of length l cut the dependence between neighbours, and lose a share of the variance that
falls as 1 / l. The spread under blocks half as long shows that share (the flat-top estimate of
Politis and Romano 1995). What is left rests on few blocks, so it gets Student's quantiles.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import column_quantiles, resamples_needed
from tidyuq._core.summaries import ratio
from tidyuq.resampling.schemes.blocks import Blocks
from tidyuq.resampling.schemes.units import draws_of, with_draws
from tidyuq.resampling.split import Splits

# The distance between these quantiles is nearly as steady as the sd, and outliers do not sway it.
_SPREAD_TAILS = np.array([[0.07], [0.93]])
# A tail that holds less than this share of one replicate is plainly beyond them all.
_LEAST_REPLICATES = 0.1


@dataclass(frozen=True, eq=False)
class BlockCorrection:
    """The length of a scheme's blocks, and of the shorter ones that it is compared with."""

    method: str
    n_rows: int
    length: float
    half: float

    @classmethod
    def of(cls, splits: Splits) -> Self | None:
        """None unless the splits draw blocks of at least two times."""
        blocks = draws_of(splits.scheme)
        if not isinstance(blocks, Blocks) or blocks.block_length <= 1:
            return None
        length = blocks.block_length
        half = max(length / 2, 1) if blocks.method == "stationary" else length // 2
        return cls(blocks.method, blocks.n_rows, length, half)

    def shorter(self, splits: Splits) -> Splits:
        """As many splits again, with blocks of half the length."""
        blocks = replace(draws_of(splits.scheme), block_length=self.half)
        return replace(splits, scheme=with_draws(splits.scheme, blocks))

    @property
    def df(self) -> float:
        """The degrees of freedom of the variance: the times over the area of its squared window."""
        area = 11 / 6 if self.method == "stationary" else 4 / 3
        return self.n_rows / (area * self.length)

    def widening(self, values: Floats, shorter_values: Floats) -> Floats:
        """What each column's spread must be multiplied by, given its values on shorter blocks."""
        length, half = self.length, self.half
        with np.errstate(invalid="ignore"):  # infinite values
            spread, shorter = (
                np.ptp(column_quantiles(one, _SPREAD_TAILS), axis=0)
                for one in (values, shorter_values)
            )
            kept = np.nan_to_num(ratio(shorter, spread) ** 2, nan=1, posinf=1)
        # Near a length of 1 the two lengths barely differ, and the ratio would magnify noise.
        restored = 1 + (1 - kept) * half / max(length - half, half)
        # Each autocovariance is short by the variance of the mean, and the window takes this many.
        share = max(1 - (length + half) / self.n_rows, 0.5)
        return np.asarray(np.sqrt(np.maximum(restored / share, 1)))

    def widened(self, tails: Floats, widening: Floats) -> Floats:
        """A column of probabilities, moved out for each widening."""
        from scipy.special import ndtr, stdtrit

        return np.asarray(ndtr(stdtrit(self.df, tails) * widening))


def warn_if_beyond_replicates(tails: Floats, levels: Floats, count: int) -> None:
    """Warn if resamples that would do for these levels are too few for the widened tails."""
    is_beyond = tails.min(initial=1) * (count + 1) < _LEAST_REPLICATES
    if is_beyond and count >= resamples_needed(float(levels.max())):
        warn(
            f"The series has so few blocks that `level={levels.max():g}` needs bounds beyond the "
            "most extreme replicates, and the intervals are too short. Raise `times`, lower the "
            "level, or use `int_t`."
        )
