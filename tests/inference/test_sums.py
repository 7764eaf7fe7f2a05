"""Quantiles of sums, against adding everything up."""

import numpy as np
import pytest

from tidyuq.intervals.bootstrap_outcomes import quantile_of_sums


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize("probability", [0, 0.025, 0.5, 0.9, 1])
def test_skipping_far_sums_changes_no_quantile(probability, is_scaled):
    random = np.random.default_rng(1)
    spreads = np.geomspace(1e-4, 10, 2000)[random.permutation(2000), None]
    ascending = np.sort(5 + spreads * random.normal(size=(2000, 70)))
    ascending[7], ascending[8] = np.nan, 3
    noise = random.exponential(size=(70, 3)).round(1)
    scales = np.sqrt(np.abs(ascending)) if is_scaled else np.ones_like(ascending)
    sums = (ascending[:, :, None] + scales[:, :, None] * noise).reshape(2000, -1)
    found = quantile_of_sums(ascending, noise, probability, scales if is_scaled else None)
    np.testing.assert_allclose(found, np.quantile(sums, probability, axis=1))
