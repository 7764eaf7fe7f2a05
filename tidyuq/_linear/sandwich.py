"""Cluster-robust standard errors for a block of fits (Liang and Zeger 1986)."""

import numpy as np

from tidyuq._core.arrays import run_starts, run_sums
from tidyuq._core.objects import Floats, Ints
from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.regression import Regression


def cluster_std_errors(
    regression: Regression,
    coefficients: Floats,
    copies: Floats,
    frequencies: Floats,
    clusters: Ints,
) -> Floats:
    """Standard errors (fits × terms) in which every copy of a cluster is a cluster of its own.

    `copies` (fits × rows) says how often each row's cluster was drawn, and `frequencies` are the
    rows' own weights. There is no small-sample factor, since it cancels from a bootstrap-t.
    """
    basis, family = regression.basis.for_block(len(copies)), regression.family
    means = family.mean(
        linear_predictor(regression.x, np.nan_to_num(coefficients), regression.intercept)
    )
    information = basis.grams(copies * frequencies * family.variance(means))
    bread = basis.coordinates.to_coefficients @ np.linalg.pinv(information, 1e-12, hermitian=True)

    order = np.argsort(clusters, kind="stable")
    starts = run_starts(clusters[order])
    # Squaring a cluster's score must count it once for each copy, hence the root.
    residuals = (np.sqrt(copies) * frequencies * (regression.y - means)).take(order, axis=1)
    vectors = basis.vectors.take(order, axis=1)
    errors = np.empty(coefficients.shape)
    for fit, own in enumerate(residuals):
        errors[fit] = np.linalg.norm(bread[fit] @ run_sums(vectors * own, starts), axis=1)
    return errors
