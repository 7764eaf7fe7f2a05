"""Small assessment sets are pooled, and no held-out score flatters its model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq


def fitted(splits, formula="y ~ x1", **options):
    return tq.fit_resamples(splits, tq.workflow(formula, tq.linear_reg()), **options)


def rmse(rows):
    return np.sqrt(np.mean((rows["y"] - rows[".pred"]) ** 2))


def rsq(rows):
    return max(np.corrcoef(rows["y"], rows[".pred"])[0, 1], 0) ** 2


def without_each_set(score, rows):
    return np.array([score(rows[rows["id"] != one]) for one in rows["id"].unique()])


def jackknife_error(left_out):
    return np.sqrt((len(left_out) - 1) * left_out.var())


@pytest.mark.parametrize(
    "scheme",
    [
        lambda data: tq.vfold_cv(data, seed=1),
        lambda data: tq.bootstraps(data, 30, seed=1),
        lambda data: tq.sliding_window(data, lookback=9, assess_stop=3),
        tq.loo_cv,
    ],
)
def test_small_sets_are_scored_together(frame, scheme):
    fits = fitted(scheme(frame(linear_columns(23))))
    rows, found = as_pandas(tq.collect_predictions(fits)), tq.collect_metrics(fits)
    assert_allclose(values(found, "mean"), [rmse(rows), rsq(rows)])
    errors = [jackknife_error(without_each_set(score, rows)) for score in (rmse, rsq)]
    assert_allclose(values(found, "std_err"), errors)
    assert list(found["n"]) == [len(fits)] * 2


def test_each_repeat_is_pooled_and_only_for_metrics_that_need_it(frame):
    folds = tq.vfold_cv(frame(linear_columns(30)), 3, repeats=2, seed=1)
    fits = fitted(folds, metrics=[tq.rmse, tq.mae])
    repeats = [rmse(rows) for _, rows in as_pandas(tq.collect_predictions(fits)).groupby("id")]
    each = as_pandas(tq.collect_metrics(fits, summarize=False))
    assert list(each[".metric"]) == ["mae"] * 6 + ["rmse"] * 2
    assert list(each["id2"][-3:]) == ["Fold3", "Pooled", "Pooled"]
    assert list(each["id"][-2:]) == ["Repeat1", "Repeat2"]
    assert_allclose(each[".estimate"][-2:], repeats)
    assert_allclose(values(tq.collect_metrics(fits), "mean")[0], np.mean(repeats))
    assert f"{np.mean(repeats):.3f}"[:-1] in repr(fits).splitlines()[-1]


def test_a_small_group_is_pooled_and_a_large_one_is_not(frame):
    data = frame(linear_columns(100) | {"rare": np.arange(100) < 20})
    fits = fitted(tq.vfold_cv(data, 3, seed=1), metrics=tq.rmse)
    rows = as_pandas(tq.collect_predictions(fits, by="rare"))
    common = np.mean([rmse(one) for _, one in rows[~rows["rare"]].groupby("id")])
    found = values(tq.collect_metrics(fits, by="rare"), "mean")
    assert_allclose(found, [common, rmse(rows[rows["rare"]])])


@pytest.mark.parametrize(("n", "sets"), [(57, 1), (60, 3)])
def test_twenty_rows_are_enough(frame, n, sets):
    fits = fitted(tq.vfold_cv(frame(linear_columns(n)), 3, seed=1), metrics=tq.rsq_trad)
    assert len(tq.collect_metrics(fits, summarize=False)) == sets


def test_pooled_differences_allow_for_shared_analysis_rows(frame):
    folds = tq.vfold_cv(frame(linear_columns(40)), seed=1)
    fits = {formula: fitted(folds, formula, metrics=tq.rmse) for formula in ("y ~ 1", "y ~ x1")}
    first, second = (as_pandas(tq.collect_predictions(one)) for one in fits.values())
    error = jackknife_error(without_each_set(rmse, second) - without_each_set(rmse, first))
    reach = stats.t.ppf(0.975, 9) * error * np.sqrt(1 + 10 / 9)
    found = as_pandas(tq.compare_metrics(fits))[[".lower", ".estimate", ".upper"]].iloc[0]
    assert_allclose(found, rmse(second) - rmse(first) + np.array([-reach, 0, reach]))


def test_predictions_that_fall_as_outcomes_rise_explain_nothing(frame):
    # The mean of the other rows has a correlation of -1 with the row that is left out.
    fits = fitted(tq.loo_cv(frame(linear_columns())), "y ~ 1")
    assert by_key(tq.collect_metrics(fits), ".metric", "mean")["rsq"] == 0
    assert_allclose(values(tq.rsq(tq.collect_predictions(fits), "y"), ".estimate"), 1)


class Timid(LinearRegression):
    def predict(self, x):
        return np.where(np.asarray(x)[:, 0] > 0.5, np.nan, super().predict(x))


def test_rows_that_a_model_fails_on_are_counted_once(frame):
    columns = linear_columns()
    columns["x1"][:3] = np.nan
    folds = tq.vfold_cv(frame(columns), 3, repeats=2, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="Left out 3 rows"):
        fits = {
            "line": fitted(folds),
            "timid": tq.fit_resamples(folds, tq.workflow("y ~ x1", Timid())),
        }
    tq.collect_metrics(fits["line"])
    message = f"missing value for {(columns['x1'] > 0.5).sum()} held-out rows"
    with pytest.warns(tq.TidyuqWarning, match=message):
        tq.collect_metrics(fits["timid"])
    with pytest.warns(tq.TidyuqWarning, match=message):
        tq.compare_metrics(fits)
