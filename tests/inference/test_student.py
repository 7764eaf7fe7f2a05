"""Bootstrap-t intervals and their standard errors, and `reg_intervals`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import Ridge
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq


def bounds(result):
    return np.column_stack([values(result, ".lower"), values(result, ".upper")])


def mean_of_y(rows):
    return rows["y"].mean()


def mean_with_error(rows):
    y = values(rows, "y")
    error = y.std(ddof=1) / len(y) ** 0.5
    return pd.DataFrame({"term": ["mean"], "estimate": y.mean(), "std.error": error})


def random_slopes(seed):
    """18 subjects on 10 days, whose slopes vary around 10."""
    random = np.random.default_rng(seed)
    subject, day = np.divmod(np.arange(180), 10)
    starts, slopes = random.normal([[250], [10]], [[25], [10]], (2, 18))
    y = starts[subject] + slopes[subject] * day + random.normal(0, 25, 180)
    return pd.DataFrame({"subject": subject, "day": day, "y": y})


def test_cluster_bootstrap_t_covers_a_random_slope_and_the_row_bootstrap_does_not():
    def covers(seed, group):
        found = tq.reg_intervals(random_slopes(seed), "y ~ day", times=199, group=group, seed=seed)
        return found[".lower"][1] < 10 < found[".upper"][1]

    assert 0.92 <= np.mean([covers(seed, "subject") for seed in range(150)]) <= 0.985
    assert np.mean([covers(seed, None) for seed in range(100)]) < 0.88


def test_the_jackknife_of_a_mean_is_its_usual_standard_error(frame):
    boots = tq.bootstraps(frame(linear_columns(15)), 40, seed=1)
    found, expected = tq.int_t(boots, mean_of_y), tq.int_t(boots, mean_with_error)
    np.testing.assert_allclose(bounds(found), bounds(expected))


def test_the_jackknife_inside_a_cluster_bootstrap_leaves_out_one_copy_at_a_time():
    data = random_slopes(1)
    boots = tq.group_bootstraps(data, "subject", 40, seed=1)
    expected = tq.int_t(boots, lambda rows: mean_with_error(rows.groupby(".cluster").mean()))
    np.testing.assert_allclose(bounds(tq.int_t(boots, mean_of_y)), bounds(expected))


def test_the_jackknife_follows_strata():
    def stratified(rows):
        arms = rows.groupby("arm")["y"]
        sizes, is_resample = arms.size(), rows["y"].duplicated().any()
        # The bootknife draws from all rows but one, which keeps this share of their variance.
        kept = (sizes - 2) / (sizes - 1) if is_resample else 1
        error = np.sqrt((arms.var() / sizes / kept).sum())
        return pd.DataFrame({"term": ["sum"], "estimate": arms.mean().sum(), "std.error": error})

    def both_means(rows):
        return np.bincount(rows["arm"], rows["y"]) @ (1 / np.bincount(rows["arm"]))

    data = pd.DataFrame(linear_columns(14)).assign(arm=(np.arange(14) % 3 == 0) * 1)
    boots = tq.bootstraps(data, 40, strata="arm", seed=1)
    found, expected = tq.int_t(boots, both_means), tq.int_t(boots, stratified)
    np.testing.assert_allclose(bounds(found), bounds(expected))


def test_a_grouped_jackknife_gives_about_the_normal_width(frame):
    y = np.random.default_rng(1).uniform(size=600)
    boots = tq.bootstraps(frame({"y": y, ".pred": 0.0}), 1000, seed=1)
    width = np.diff(bounds(tq.int_t(boots, tq.mae, truth="y"))).item()
    assert width == pytest.approx(2 * 2.064 * y.std() / 600**0.5, rel=0.1)


def test_a_penalised_model_gets_jackknife_standard_errors():
    def jackknifed(rows):
        x, y = rows["x1"].to_numpy(), rows["y"].to_numpy()
        kept = [np.arange(len(x)) != row for row in range(len(x) + 1)]
        *slopes, whole = (
            (x[at] - x[at].mean()) @ y[at] / (x[at].var() * at.sum() + 3) for at in kept
        )
        return whole, np.sqrt((len(x) - 1) * np.var(slopes))

    data = pd.DataFrame(linear_columns(20))
    boots, (estimate, error) = tq.bootstraps(data, 40, seed=1), jackknifed(data)
    slopes, errors = np.transpose([jackknifed(tq.analysis(one)) for one in boots["splits"]])
    reach = error * max(np.quantile(abs(slopes - estimate) / errors, 0.95), stats.t.ppf(0.975, 19))
    found = tq.int_t(tq.fit_resamples(boots, tq.workflow("y ~ x1", Ridge(alpha=3))))
    np.testing.assert_allclose(bounds(found)[1], [estimate - reach, estimate + reach])


def test_a_zero_standard_error_falls_back_aloud(frame):
    def median(rows):
        return rows["y"].median()

    boots = tq.bootstraps(frame({"y": [1, 2, 3, 3, 3, 4, 5]}), 60, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="falls back to the percentile"):
        found = tq.int_t(boots, median)
    np.testing.assert_allclose(bounds(found), bounds(tq.int_pctl(boots, median)))


@pytest.mark.parametrize("index", [None, "day"])
def test_the_jackknife_of_a_series_leaves_out_stretches_of_time(frame, index):
    def batch_means(rows):
        return mean_with_error(pd.DataFrame({"y": values(rows, "y").reshape(10, -1).mean(axis=1)}))

    columns = linear_columns(120) | {"day": np.random.default_rng(1).permutation(120) // 2}
    length = 4 if index is None else 2
    boots = tq.block_bootstraps(frame(columns), 40, index=index, block_length=length, seed=1)
    found, expected = tq.int_t(boots, mean_of_y), tq.int_t(boots, batch_means)
    np.testing.assert_allclose(bounds(found), bounds(expected))
    by_weights = tq.int_t(tq.fit_resamples(boots, tq.workflow("y ~ 1", tq.linear_reg())))
    np.testing.assert_allclose(bounds(by_weights), bounds(expected))


def test_listed_cluster_bootstraps_get_the_cluster_jackknife():
    data = random_slopes(1)
    boots = tq.group_bootstraps(data, "subject", 40, seed=1)
    listed = tq.manual_rset(data, list(boots.split()), kind="bootstrap", group="subject")
    for method in (tq.int_t, tq.int_bca):
        found, expected = (method(one, mean_of_y, level=0.5) for one in (listed, boots))
        np.testing.assert_allclose(bounds(found), bounds(expected))


def test_sorted_rows_are_shuffled_before_the_jackknife_groups_them():
    # Rows that repeat with the period of the deal would fill each group with one value.
    y = np.tile(np.arange(25.0), 20)
    boots = tq.bootstraps(pd.DataFrame({"y": y, ".pred": 0.0}), 400, seed=1)
    width = np.diff(bounds(tq.int_t(boots, tq.mae, truth="y"))).item()
    assert width == pytest.approx(2 * 2.064 * y.std() / 500**0.5, rel=0.2)


def test_parametric_draws_need_the_statistics_own_standard_errors(frame):
    line = tq.workflow("y ~ x1", tq.linear_reg())
    boots = tq.parametric_bootstraps(frame(linear_columns()), line, 40, seed=1)
    with pytest.raises(tq.TidyuqError, match="no standard errors that hold"):
        tq.int_t(boots, mean_of_y)


def test_parametric_draws_give_the_exact_t_interval():
    data = pd.DataFrame(linear_columns(10))
    line = tq.workflow("y ~ x1", tq.linear_reg())
    found = tq.parametric_bootstraps(data, line, times=600, seed=1).pipe(tq.fit_resamples, line)
    exact = sm.OLS(data["y"], sm.add_constant(data["x1"])).fit().conf_int(0.2).to_numpy()
    np.testing.assert_allclose(np.diff(bounds(tq.int_t(found, level=0.8))), np.diff(exact), 0.1)


@pytest.mark.parametrize(
    ("method", "intervals"),
    [("student-t", tq.int_t), ("percentile", tq.int_pctl), ("BCa", tq.int_bca)],
)
def test_reg_intervals_is_the_long_chain(frame, method, intervals):
    data, model = frame(linear_columns(100)), tq.logistic_reg()
    options = {"model": model, "method": method, "times": 150, "level": 0.8, "seed": 3}
    found = tq.reg_intervals(data, "event ~ x1", event="no", **options)
    fits = tq.bootstraps(data, 150, seed=3).pipe(
        tq.fit_resamples, tq.workflow("event ~ x1", model, event="no")
    )
    expected = as_pandas(intervals(fits, level=0.8))
    pd.testing.assert_frame_equal(as_pandas(found).drop(columns="p.value"), expected, rtol=1e-9)
    assert by_key(found, "term", ".upper")["x1"] < 0


def test_reg_intervals_names_its_methods(frame):
    with pytest.raises(tq.TidyuqError, match='"student-t", "percentile", "BCa"'):
        tq.reg_intervals(frame(linear_columns()), "y ~ x1", method="normal")
