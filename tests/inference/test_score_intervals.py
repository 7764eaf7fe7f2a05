"""Score intervals take the bootstrap's place where a metric rests on few successes or failures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint
from support import as_pandas, values

import tidyuq as tq

Z = stats.norm.ppf(0.975)


def table(found, missed, false_alarms, passed):
    counts = [found, missed, false_alarms, passed]
    return {"y": np.repeat([1, 1, 0, 0], counts), ".pred_class": np.repeat([1, 0, 1, 0], counts)}


def wilson(count, total):
    return np.array(proportion_confint(count, total, method="wilson"))


def bounds(boots, metric, **options):
    found = tq.int_pctl(boots, metric, truth="y", **options)
    return np.column_stack([values(found, ".lower"), values(found, ".upper")]).squeeze()


@pytest.mark.parametrize("intervals", [tq.int_pctl, tq.int_t, tq.int_bca])
def test_proportions_get_wilsons_interval(frame, intervals):
    boots = tq.bootstraps(frame(table(9, 3, 5, 40)), seed=1)
    four = tq.metric_set(tq.sens, tq.spec, tq.precision, tq.accuracy)
    found = intervals(boots, four, truth="y")
    expected = wilson(np.array([9, 40, 9, 49]), np.array([12, 45, 14, 57]))
    assert_allclose([values(found, ".lower"), values(found, ".upper")], expected)
    assert set(found[".method"]) == {"Wilson"}


def test_f1_and_youdens_index_come_from_their_proportions(frame):
    boots, jaccard = tq.bootstraps(frame(table(9, 3, 5, 40)), seed=1), wilson(9, 17)
    assert_allclose(bounds(boots, tq.f_meas), 2 * jaccard / (1 + jaccard))
    expected = confint_proportions_2indep(9, 12, 5, 45, method="newcomb")
    assert_allclose(bounds(boots, tq.j_index), expected)


def test_a_mean_over_classes_adds_the_squared_distances_to_their_bounds(frame):
    data = frame({"y": list("aaaaaabbbcc"), ".pred_class": list("aaaabcbbacc")})
    right, predicted = np.array([4, 2, 2]), np.array([5, 3, 3])
    reach = np.linalg.norm(wilson(right, predicted) - right / predicted, axis=1) / 3
    expected = np.mean(right / predicted) + reach * [-1, 1]
    assert_allclose(bounds(tq.bootstraps(data, seed=1), tq.precision), expected)


def test_fifteen_failures_are_enough_for_the_bootstrap(frame):
    boots = tq.bootstraps(frame(table(30, 15, 14, 40)), seed=1)
    found = tq.int_pctl(boots, tq.metric_set(tq.sens, tq.spec), truth="y")
    assert list(found[".method"]) == ["percentile", "Wilson"]


def test_auc_solves_newcombes_equation(frame):
    data = frame({"y": np.isin(np.arange(40), [26, 33, 38]) * 1, ".pred_1": np.arange(40) / 40})
    area = (26 + 32 + 36) / (3 * 37)

    def excess(true):
        shared = (1 - true) / (2 - true) + true / (1 + true)
        return (area - true) ** 2 - Z**2 * true * (1 - true) * (1 + 19 * shared) / (3 * 37)

    expected = [optimize.brentq(excess, *ends) for ends in [(0, area), (area, 1)]]
    assert_allclose(bounds(tq.bootstraps(data, seed=1), tq.roc_auc), expected)


def test_one_event_far_below_the_others_widens_the_interval_of_auc(frame):
    def lower(ranks):
        data = frame({"y": np.isin(np.arange(100), ranks) * 1, ".pred_1": np.arange(100) / 100})
        return bounds(tq.bootstraps(data, seed=1), tq.roc_auc)[0]

    # The ranks have the same sum, and so give the same area.
    assert lower([6, 96, 97, 98, 99]) < lower([77, 78, 79, 80, 82]) - 0.1


@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {}), (3, {"event": 1})])
def test_no_errors_are_no_certainty(frame, classes, options):
    y = np.arange(30 * classes) % classes
    columns = {"y": y, ".pred_class": y, "g": np.arange(len(y)) < len(y) / 2}
    boots = tq.bootstraps(frame(columns | {f".pred_{k}": (y == k) * 1.0 for k in range(classes)}))
    gains = [tq.accuracy, tq.sens, tq.spec, tq.precision, tq.f_meas, tq.j_index, tq.mcc, tq.kap]
    lower, upper = bounds(boots, tq.metric_set(*gains, tq.roc_auc, tq.pr_auc), by="g", **options).T
    assert ((lower > 0.65) & (lower < 0.96)).all()
    assert_allclose(upper, 1)
    losses = tq.metric_set(tq.brier_class, tq.ece, tq.mn_log_loss)
    assert (bounds(boots, losses, by="g", **options)[:, 1] > 0.05).all()


def test_weights_count_as_their_kind_says(frame):
    w = np.arange(1, 16)
    boots = tq.bootstraps(frame(table(15, 0, 0, 0) | {"w": w}), seed=1)
    size = w.sum() ** 2 / (w @ w)
    assert_allclose(
        bounds(boots, tq.accuracy, weights=tq.sampling_weights("w")), wilson(size, size)
    )
    assert_allclose(bounds(boots, tq.accuracy, weights=tq.importance_weights("w")), wilson(15, 15))
    for metric in (tq.accuracy, tq.new_metric(lambda y, guess: 0, "own", type="class")):
        with pytest.raises(tq.TidyuqError, match="uncount"):
            bounds(boots, metric, weights=tq.frequency_weights("w"))


@pytest.mark.parametrize(("found", "size"), [(20, 20), (16, 19)])
def test_copies_in_a_cluster_add_no_certainty(frame, found, size):
    """The jackknife's variance of a proportion of 20 is p (1 - p) / 19."""
    columns = table(found, 20 - found, 0, 0) | {"id": np.arange(20)}
    data = frame({name: np.repeat(column, 10) for name, column in columns.items()})
    expected = wilson(found / 20 * size, size)
    assert_allclose(bounds(tq.group_bootstraps(data, "id", seed=1), tq.accuracy), expected)


def test_a_block_with_no_errors_counts_once(frame):
    boots = tq.block_bootstraps(frame(table(100, 0, 0, 0)), block_length=5, seed=1)
    assert_allclose(bounds(boots, tq.accuracy), wilson(20, 20))


def test_no_event_gives_no_interval(frame):
    boots = tq.bootstraps(frame(table(0, 0, 3, 20)), seed=1)
    with pytest.warns(tq.TidyuqWarning) as caught:
        assert np.isnan(bounds(boots, tq.sens)).all()
    assert "the event never occurs" in str(caught[0].message)


def test_a_users_metric_in_the_set_leaves_the_others_their_score_intervals(frame):
    rows = frame({"y": [0] * 15 + [1] * 15, ".pred_class": [0] * 15 + [1] * 15})
    own = tq.new_metric(lambda truth, estimate: float(np.mean(estimate == 1)), "ones", type="class")
    boots = tq.bootstraps(rows, 1000, seed=1)
    found = as_pandas(tq.int_pctl(boots, tq.metric_set(tq.sens, own), truth="y"))
    assert list(found[".method"]) == ["Wilson", "percentile"]
    assert found[".lower"].iloc[0] == pytest.approx(15 / (15 + 1.959964**2), abs=0.04)
