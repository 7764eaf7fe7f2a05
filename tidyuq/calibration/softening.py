"""Probabilities so near 0 or 1 that maps cannot tell them apart, as naive Bayes gives.

Dividing all logits by one number brings them within reach and keeps their order.
"""

import numpy as np

from tidyuq._core.objects import Floats

TEMPERATURE = 25.0
"""It lifts the least positive double to 1e-13."""


def soften(scores: Floats, rests: Floats | None, temperature: float = TEMPERATURE) -> Floats:
    """Probabilities in proportion to p ** (1 / temperature).

    Of two classes, `rests` are the other's probabilities, which hold the digits of those near 1.
    """
    powers = scores ** (1 / temperature)
    if scores.ndim > 1:
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))
    others = (1 - scores if rests is None else rests) ** (1 / temperature)
    return np.asarray(powers / (powers + others))
