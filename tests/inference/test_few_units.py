"""Where one or a few units decide a value, its interval is not falsely tight."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from support import as_pandas

import tidyuq as tq

pytestmark = pytest.mark.filterwarnings("ignore:Up to .* resamples give no value")
X, Y = np.random.default_rng(0).normal(size=(2, 120))


@pytest.mark.parametrize("intervals", [tq.int_t, tq.int_pctl, tq.int_bca])
@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression()], ids=type)
@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.filterwarnings("ignore:BCa moves")
def test_a_level_of_one_row_or_cluster_has_infinite_bounds(frame, intervals, model, size):
    unit = np.arange(120) // size
    data = frame({"x": X, "y": Y, "unit": unit, "g": np.where(unit == 0, "b", "a")})
    if size == 1:
        boots = tq.bootstraps(data, 200, seed=1)
    else:
        boots = tq.group_bootstraps(data, "unit", 200, seed=1)
    with pytest.warns(tq.TidyuqWarning, match=r'"g\[T.b\]" are infinite'):
        found = as_pandas(intervals(tq.fit_resamples(boots, tq.workflow("y ~ g + x", model))))
    assert list(np.isinf(found[".upper"] - found[".lower"])) == [False, True, False]


@pytest.mark.filterwarnings("ignore:The standard error")
@pytest.mark.parametrize("clusters", [2, 3])
def test_a_mean_of_few_clusters_has_students_interval(frame, clusters):
    unit = np.arange(120) % clusters
    data = frame({"y": Y + unit**2, "unit": unit})
    found = as_pandas(tq.reg_intervals(data, "y ~ 1", group="unit", times=200, seed=1))
    means = np.bincount(unit, Y + unit**2) / np.bincount(unit)
    lower, upper = stats.t.interval(0.95, clusters - 1, means.mean(), stats.sem(means))
    assert found[".lower"].item() <= lower + 1e-6
    assert found[".upper"].item() >= upper - 1e-6


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
def test_log_odds_lie_within_their_own_bounds(frame):
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = random.normal(size=30)
        rows = {"x": x, "y": (4 * x + random.logistic(size=30) > 0).astype(int)}
        found = tq.reg_intervals(frame(rows), "y ~ x", model=tq.logistic_reg(), level=0.8, seed=1)
        found = as_pandas(found)
        assert found[".estimate"].between(found[".lower"], found[".upper"]).all()


def test_kappa_of_one_observed_class_is_not_certain(frame):
    boots = tq.bootstraps(frame({"c": [0] * 30, ".pred_class": [0] * 28 + [1, 1]}), 200, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="a class that no row has"):
        found = as_pandas(tq.int_pctl(boots, tq.kap, truth="c"))
    assert found[[".lower", ".upper"]].isna().all(axis=None)


def test_weighted_fits_of_unweighted_draws_are_refused(frame):
    line, data = tq.workflow("y ~ x", tq.linear_reg()), frame({"x": X, "y": Y, "w": np.exp(Y)})
    fits = tq.fit_resamples(tq.parametric_bootstraps(data, line, 50, seed=1), line, weights="w")
    with pytest.raises(tq.TidyuqError, match="around an unweighted fit"):
        tq.int_pctl(fits)
