"""Studentised intervals where every stratum has only a few rows."""

import numpy as np
import pytest
from scipy import stats
from support import values

import tidyuq as tq


@pytest.mark.parametrize(("strata", "size"), [(8, 3), (10, 2)])
def test_a_means_interval_is_no_shorter_than_students_nor_far_longer(frame, strata, size):
    names, ratios = np.repeat([f"s{one}" for one in range(strata)], size), []
    for seed in range(6):
        y = np.random.default_rng(seed).normal(10, size=(strata, size))
        rows = frame({"y": y.ravel(), "s": names, "zero": np.zeros(y.size)})
        boots = tq.bootstraps(rows, 1000, strata="s", seed=seed)
        found = tq.int_t(boots, tq.mae, truth="y", estimate="zero")
        error = np.sqrt(y.var(axis=1, ddof=1).mean() / y.size)
        exact = 2 * stats.t.ppf(0.975, strata * (size - 1)) * error
        ratios.append((values(found, ".upper")[0] - values(found, ".lower")[0]) / exact)
    assert 0.95 < np.mean(ratios) < 1.5
