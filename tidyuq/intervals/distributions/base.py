"""The form in which every model states its uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tidyuq._objects import Floats


@dataclass(frozen=True, eq=False)
class Distribution:
    """One distribution for each of some rows: of a new outcome, or of its mean."""

    centre: Floats
    sd: Floats
    quantile: Callable[[float], Floats]


Reader: TypeAlias = Callable[[Any], Distribution]
"""From rows of model input to their distributions."""


def symmetric(centre: Floats, variance: Floats, df: float = np.inf) -> Distribution:
    from scipy.special import ndtri, stdtrit

    sd = np.sqrt(np.maximum(variance, 0))
    standard = ndtri if np.isinf(df) else partial(stdtrit, df)
    return Distribution(centre, sd, lambda p: centre + standard(p) * sd)
