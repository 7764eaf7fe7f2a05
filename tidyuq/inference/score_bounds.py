"""A metric's score interval, where it takes the bootstrap's place."""

import numpy as np

from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats, Ints
from tidyuq.inference.values import DirectBounds
from tidyuq.metrics.bounds import Estimate
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.schemes.units import draws_of


def dependent_units(scheme: Scheme) -> Ints | None:
    """Each row's cluster, or its stretch of a block's length; None if rows are independent."""
    if scheme.block_length is None:
        return scheme.clusters
    order = np.arange(scheme.n_rows) if scheme.time_order is None else scheme.time_order
    count = max(int(draws_of(scheme).n_rows / scheme.block_length), 1)
    stretches = np.zeros(scheme.n_rows, np.intp)
    stretches[order] = np.arange(len(order)) * count // len(order)
    return stretches


def score_bounds(estimate: Estimate, levels: Floats) -> DirectBounds | None:
    """The score interval, or None if there are enough successes and failures for the bootstrap."""
    if estimate.shares is None or not estimate.rests_on_few:
        return None
    lower, upper = np.transpose([estimate.bounds(level) for level in levels])
    if np.isnan(lower).all():
        warn("A metric has missing bounds, since it depends on a class that no row has. Add rows.")
    return DirectBounds(estimate.shares.method, lower, upper)
