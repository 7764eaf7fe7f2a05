"""Intervals from a jackknife, each for a kind of metric. They reach `t` standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._core.summaries import mean_and_std_err

type JackknifeInterval = Callable[[Jackknife, float], Floats]
"""From a jackknife and `t` to some values, of which the least and the greatest are the bounds."""


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A metric's value, and its values without each unit of the rows."""

    value: float
    left_out: Floats
    perfect: float
    """The best value that the metric can have; infinite if it has none."""
    n_rows: float
    """The effective number of distinct rows."""

    @property
    def std_error(self) -> float:
        _, count, spread = mean_and_std_err(self.left_out, axis=0)
        return float(spread * (count - 1))


def on_log_scale(found: Jackknife, t: float) -> Floats:
    """Even on the log scale of the distance from a perfect score, since losses are skewed."""
    reach, loss = np.array([-t, t]) * found.std_error, found.value - found.perfect
    if not np.isfinite(loss) or not loss:
        return np.asarray(found.value + reach)
    with np.errstate(over="ignore"):
        return np.asarray(found.perfect + loss * np.exp(reach / loss))


def for_squared_errors(found: Jackknife, t: float) -> Floats:
    """Its worse end allows that the sample holds too few units like its worst one.

    A few large errors decide such a metric, and a sample that is short of them also shows too
    little spread. So, as in Wilson's interval, the variance is that at the bound itself: if more
    such units move the value by d, they add d times the worst unit's effect to the variance.
    """
    worse = np.sign(found.value - found.perfect)
    effect = np.fmax.reduce(worse * (found.value - found.left_out), initial=0)
    # The root of d² = t² (variance + effect × d).
    half = t**2 * effect / 2
    distance = half + np.hypot(half, t * found.std_error)
    return np.append(on_log_scale(found, t), found.value + worse * distance)


def on_fishers_scale(found: Jackknife, t: float) -> Floats:
    """For a squared correlation: even in Fisher's z, with no less spread than normal rows have.

    The jackknife alone finds none where a held-out correlation is negative, and so counts as 0.
    """

    def fishers_z(squares: Floats | float) -> Floats:
        return np.asarray(np.arctanh(np.sqrt(np.minimum(squares, 1 - 1e-15))))

    error = replace(found, left_out=fishers_z(found.left_out)).std_error
    reach = np.array([-t, t]) * np.maximum(error, max(found.n_rows - 3, 1) ** -0.5)
    return np.asarray(np.tanh(np.maximum(fishers_z(found.value) + reach, 0)) ** 2)
