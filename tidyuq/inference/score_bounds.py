"""The score interval of a metric or a share, where it takes the bootstrap's place."""

import numpy as np

from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Labels
from tidyuq.inference.values import DirectBounds
from tidyuq.metrics.bounds import Estimate
from tidyuq.metrics.classification import accuracy
from tidyuq.metrics.engine import metrics_of
from tidyuq.predictions import Classes, Predictions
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


def share_of_ones(values: Floats, weights: Floats, units: Ints | None) -> Estimate:
    """The share of ones among values of 0 and 1, which is the accuracy of always saying 1."""
    truth = values.astype(np.intp)
    classes = Classes.of(Labels(truth, (0, 1)), ["0", "1"])
    rows = Predictions(classes, truth, {"class": np.ones_like(truth)}, weights)
    return Estimate(metrics_of(accuracy)[0], rows, float(weights @ values / weights.sum()), units)


def share_bounds(shares: list[Estimate], contrast: str, levels: Floats) -> DirectBounds:
    """Wilson's interval for one share, or from those Newcombe's for one set against another.

    The form for a ratio is Donner and Zou's (2012), and allows either share to be 0.
    """
    low, high = np.transpose([[one.bounds(level) for one in shares] for level in levels], (2, 0, 1))
    if len(shares) == 1:
        return DirectBounds("Wilson", low[:, 0], high[:, 0])
    p = np.array([one.value for one in shares])
    # Each has a column for the lower bound, and one for that of the reversed contrast.
    if contrast == "difference":
        lower, reverse = (p - p[::-1] - np.hypot(p - low, (high - p)[:, ::-1])).T
        return DirectBounds("Newcombe", lower, -reverse)
    below, above = low * (2 * p - low), (high * (2 * p - high))[:, ::-1]
    root = np.sqrt(np.maximum(p.prod() ** 2 - below * above, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, reverse = np.where(p > 0, below / (p.prod() + root), 0).T
        return DirectBounds("Newcombe", lower, 1 / reverse)
