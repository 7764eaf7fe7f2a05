"""Calibration scores, and the quantile of them that bounds a new score."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._kernels.ranks import conformal_quantile
from tidyuq._objects import Floats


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
