"""BCa intervals, against SciPy and the textbook formula."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import linear_columns, values

import tidyuq as tq


def bounds(result):
    return [*values(result, ".lower"), *values(result, ".upper")]


def mean_of_y(rows):
    return rows["y"].mean()


def by_scipy(samples, statistic, replicates):
    """SciPy's BCa on the same replicates."""

    class Earlier:
        bootstrap_distribution = np.array(replicates)

    found = stats.bootstrap(
        samples, statistic, n_resamples=0, bootstrap_result=Earlier(), vectorized=False
    )
    return list(found.confidence_interval)


def on_positions(boots, statistic):
    replicates = [statistic(split.in_id) for split in boots["splits"]]
    return by_scipy((np.arange(len(boots["splits"][0].in_id)),), statistic, replicates)


@pytest.fixture
def scored():
    random = np.random.default_rng(1)
    eta = random.normal(0, 1.5, 80)
    return {
        "y": (eta + random.logistic(size=80) > 0) * 1,
        "good": stats.logistic.cdf(eta),
        "poor": stats.logistic.cdf(eta + random.normal(0, 1.5, 80)),
    }


def test_interval_for_auc_matches_scipy(frame, scored):
    # With fewer rows, a score interval would take the bootstrap's place.
    scored = {name: np.tile(column, 2) for name, column in scored.items()}

    def auc(rows):
        events = scored["y"][rows] == 1
        return np.mean(scored["good"][rows][events, None] > scored["good"][rows][~events])

    boots = tq.bootstraps(frame(scored), 1000, seed=1)
    result = boots.pipe(tq.int_bca, tq.roc_auc, truth="y", estimate="good")
    assert values(result, ".estimate") == pytest.approx(roc_auc_score(scored["y"], scored["good"]))
    assert bounds(result) == pytest.approx(on_positions(boots, auc), abs=1e-4)


def test_interval_for_a_difference_in_brier_scores_matches_scipy(frame, scored):
    def difference(rows):
        poor, good = (tq.brier_class(rows, "y", one)[".estimate"][0] for one in ("poor", "good"))
        return poor - good

    boots = tq.bootstraps(frame(scored), 200, seed=1)
    excess = (scored["poor"] - scored["y"]) ** 2 - (scored["good"] - scored["y"]) ** 2
    expected = on_positions(boots, lambda rows: excess[rows].mean())
    assert bounds(boots.pipe(tq.int_bca, difference)) == pytest.approx(expected)


def test_clusters_are_left_out_whole(frame):
    random = np.random.default_rng(1)
    site = random.permutation(np.repeat(np.arange(15), np.arange(15) % 4 + 1))
    y = random.exponential(size=15)[site] + random.normal(0, 0.1, len(site))
    means = pd.Series(y).groupby(site).mean().to_numpy()

    def mean_of_means(rows):
        copies = values(rows, ".cluster").astype(int)
        return np.mean(np.bincount(copies, values(rows, "y")) / np.bincount(copies))

    boots = tq.group_bootstraps(frame({"site": site, "y": y}), "site", 500, seed=1)
    replicates = [mean_of_means(tq.analysis(split)) for split in boots["splits"]]
    expected = by_scipy((means,), np.mean, replicates)
    assert bounds(tq.int_bca(boots, mean_of_means)) == pytest.approx(expected)


def test_strata_are_separate_samples(frame):
    random = np.random.default_rng(2)
    first, second = random.exponential(size=10), 50 + random.exponential(size=25)
    y, arm = np.r_[first, second], np.repeat(["a", "b"], [10, 25])
    boots = tq.bootstraps(frame({"arm": arm, "y": y}), 500, strata="arm", seed=1)
    replicates = [y[split.in_id].mean() for split in boots["splits"]]
    expected = by_scipy((first, second), lambda a, b: np.r_[a, b].mean(), replicates)
    assert bounds(tq.int_bca(boots, mean_of_y)) == pytest.approx(expected)


def test_a_long_table_leaves_out_groups_and_gets_nearly_the_same_bounds():
    y = np.random.default_rng(1).lognormal(0, 1.5, 1500)
    boots = tq.bootstraps(pd.DataFrame({"y": y}), 1000, seed=1)
    sizes = []

    def counted_mean(rows):
        sizes.append(len(rows))
        return rows["y"].mean()

    found, expected = tq.int_bca(boots, counted_mean), on_positions(boots, lambda at: y[at].mean())
    assert sum(size < 1500 for size in sizes) == 200
    plain = bounds(tq.int_pctl(boots, mean_of_y))
    assert np.abs(np.subtract(bounds(found), expected)).max() < 0.3 * abs(plain[1] - expected[1])


@pytest.mark.parametrize("constant", [7.0, 0.1])
@pytest.mark.parametrize("intervals", [tq.int_bca, tq.int_t])
def test_a_constant_statistic_gives_a_point(frame, intervals, constant):
    boots = tq.bootstraps(frame({"y": [constant] * 12}), 40, seed=1)
    assert bounds(intervals(boots, mean_of_y)) == pytest.approx([constant] * 2)


def test_a_tied_median_falls_back_aloud_and_counts_ties_half(frame):
    boots = tq.bootstraps(frame({"y": [1, 2, 3, 3, 3, 4, 5]}), 500, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="falls back"):
        result = tq.int_bca(boots, lambda rows: rows["y"].median())
    assert bounds(result) == [2, 4]


def test_an_estimate_outside_its_replicates_falls_back_to_percentiles():
    def distinct(rows):
        return rows["y"].nunique()

    boots = tq.bootstraps(pd.DataFrame(linear_columns()), 100, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="outside all of its replicates"):
        result = tq.int_bca(boots, distinct)
    with pytest.warns(tq.TidyuqWarning, match="outside all of its replicates"):
        assert bounds(result) == pytest.approx(bounds(tq.int_pctl(boots, distinct)))


def test_a_bound_at_the_last_replicate_is_reported():
    boots = tq.bootstraps(pd.DataFrame({"y": 2.0 ** np.arange(15)}), 50, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="most extreme replicate"):
        tq.int_bca(boots, mean_of_y)


def test_blocks_and_parametric_draws_are_refused(frame):
    data = frame(linear_columns())
    line = tq.workflow("y ~ x1", tq.linear_reg())
    for boots in (tq.block_bootstraps(data, seed=1), tq.parametric_bootstraps(data, line, seed=1)):
        with pytest.raises(tq.TidyuqError, match="Use `int_pctl`"):
            tq.int_bca(boots, mean_of_y)


def test_listed_bootstraps_with_strata_get_the_stratified_jackknife():
    random = np.random.default_rng(1)
    arm = np.repeat([0, 1], [6, 14])
    data = pd.DataFrame({"arm": arm, "y": random.exponential(size=20) + 30 * arm})
    boots = tq.bootstraps(data, 400, strata="arm", seed=1)
    listed = tq.manual_rset(data, list(boots.split()), kind="bootstrap", strata="arm")
    found, expected = (
        tq.int_bca(one, tq.mae, truth="y", estimate="arm", level=0.8) for one in (listed, boots)
    )
    pd.testing.assert_frame_equal(found, expected)
