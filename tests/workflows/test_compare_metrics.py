import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import as_pandas, by_key, linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(60))


def results(table, **formulas):
    formulas = formulas or {"small": "y ~ x2", "large": "y ~ x1 + x2"}
    return {
        name: tq.fit_resamples(table, tq.workflow(formula, tq.linear_reg()), metrics=tq.mae)
        for name, formula in formulas.items()
    }


def bounds(comparison):
    return as_pandas(comparison)[[".lower", ".estimate", ".upper"]].to_numpy()


def test_folds_get_nadeau_and_bengios_corrected_t_interval(frame):
    fits = results(tq.vfold_cv(frame(DATA), 5, repeats=2, seed=1))
    gains = gains_of(fits)
    margins = stats.t.ppf([0.9, 0.975], 9) * np.sqrt(gains.var(ddof=1) * (1 / 10 + 12 / 48))
    expected = gains.mean() + np.outer(margins, [-1, 0, 1])
    found = tq.compare_metrics(fits, level=[0.8, 0.95])
    assert (list(found[".method"]), list(found[".reference"])) == (["large"] * 2, ["small"] * 2)
    np.testing.assert_allclose(bounds(found), expected)
    np.testing.assert_allclose(
        bounds(tq.compare_metrics(fits, reference="large")), -expected[1:, ::-1]
    )


@pytest.mark.parametrize(
    "resample", [tq.loo_cv, lambda data: tq.manual_rset(data, [(range(30), None)])]
)
def test_one_assessment_set_gets_the_paired_t_interval_of_its_rows(frame, resample):
    fits = results(resample(frame(DATA)))
    small, large = (
        abs(values(rows, "y") - values(rows, ".pred"))
        for rows in map(tq.collect_predictions, fits.values())
    )
    low, high = stats.ttest_rel(large, small).confidence_interval()
    np.testing.assert_allclose(bounds(tq.compare_metrics(fits)), [[low, (low + high) / 2, high]])


def test_equally_good_models_differ_at_most_as_often_as_the_level_says():
    misses = 0
    for seed in range(150):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 60))
        folds = tq.vfold_cv(
            pd.DataFrame({"a": a, "b": b, "y": a + b + noise}), 5, repeats=4, seed=seed
        )
        ((low, _, high),) = bounds(
            tq.compare_metrics(results(folds, a="y ~ a", b="y ~ b"), level=0.9)
        )
        misses += not low < 0 < high
    assert 3 <= misses <= 22


def test_calibrators_are_compared_with_the_uncalibrated_model(frame):
    random = np.random.default_rng(1)
    p = random.random(600)
    data = frame({"y": random.random(600) < p, ".pred_True": p**4, "site": ["a", "b"] * 300})
    validated = tq.cal_validate(tq.vfold_cv(data, seed=1), "y", methods=["logistic", "beta"])
    means = by_key(tq.collect_metrics(validated), ".method", "mean")
    found = tq.compare_metrics(validated)
    expected = {name: means[name] - means["none"] for name in ["logistic", "beta"]}
    assert by_key(found, ".method", ".estimate") == pytest.approx(expected)
    assert (values(found, ".upper") < 0).all()
    by_site = tq.compare_metrics(validated, by="site", metrics=tq.mn_log_loss)
    means = values(
        tq.collect_metrics(
            tq.cal_validate_beta(tq.vfold_cv(data, seed=1), "y", metrics=tq.mn_log_loss), by="site"
        ),
        "mean",
    )
    np.testing.assert_allclose(values(by_site, ".estimate")[1::2], means[1::2] - means[::2])


def test_models_are_paired_on_the_rows_that_both_predict(frame):
    data = DATA.assign(twin=DATA["x1"].mask(DATA.index < 5), y=DATA["y"] + 50 * (DATA.index < 5))
    with pytest.warns(tq.TidyuqWarning, match="Left out 5 rows"):
        fits = results(
            tq.manual_rset(frame(data), [(range(30, 60), None)]), a="y ~ x1", b="y ~ twin"
        )
    np.testing.assert_allclose(bounds(tq.compare_metrics(fits)), 0, atol=1e-12)


def test_results_that_cannot_be_paired_are_refused():
    first, other, shorter = (
        results(tq.vfold_cv(DATA, v, seed=seed))["small"] for v, seed in [(5, 1), (5, 2), (4, 1)]
    )
    for second in (other, shorter):
        with pytest.raises(tq.TidyuqError, match="same splits"):
            tq.compare_metrics({"a": first, "b": second})
    with pytest.raises(tq.TidyuqError, match="nothing to compare"):
        tq.compare_metrics(first)
    with pytest.raises(tq.TidyuqError, match='one of "a", "b"'):
        tq.compare_metrics({"a": first, "b": first}, reference="c")


def test_interval_methods_are_compared_at_each_of_their_levels(frame):
    line = tq.workflow("y ~ x1", tq.linear_reg())
    folds = tq.vfold_cv(frame(DATA), 5, seed=1)
    validated = tq.int_validate(folds, line, methods=["analytic", "cv"], level=[0.5, 0.8])
    figures = as_pandas(tq.collect_metrics(validated, summarize=False))
    wide = figures.pivot(index=[".level", ".metric", "id"], columns=".method", values=".estimate")
    found = as_pandas(tq.compare_metrics(validated)).set_index([".interval_level", ".metric"])
    assert len(found) == 6
    for key, row in found.iterrows():
        gains = (wide["cv"] - wide["analytic"])[key]
        margin = stats.t.ppf(0.975, 4) * np.sqrt(gains.var() * (1 / 5 + 1 / 4))
        expected = gains.mean() + np.array([-margin, 0, margin])
        assert [row[".lower"], row[".estimate"], row[".upper"]] == pytest.approx(expected)
    with pytest.raises(tq.TidyuqError, match="Leave `metrics` out"):
        tq.compare_metrics(validated, metrics=tq.rmse)
    for other in (tq.fit_resamples(folds, line), tq.int_validate(folds, line, level=0.5)):
        with pytest.raises(tq.TidyuqError, match="same `level`"):
            tq.compare_metrics({"a": validated, "b": other})


def test_intervals_are_paired_on_the_rows_that_both_bound():
    data = DATA.assign(twin=DATA["x1"].mask(DATA.index < 5), y=DATA["y"] + 50 * (DATA.index < 5))
    split = tq.manual_rset(data, [(range(30, 60), None)])
    flows = {term: tq.workflow(f"y ~ {term}", tq.linear_reg()) for term in ("x1", "twin")}
    with pytest.warns(tq.TidyuqWarning, match="Left out 5 rows"):
        both = {
            term: tq.int_validate(split, one, methods="analytic") for term, one in flows.items()
        }
    np.testing.assert_allclose(bounds(tq.compare_metrics(both)), 0, atol=1e-12)


def test_infinite_intervals_are_infinitely_wider():
    line, folds = tq.workflow("y ~ x1", tq.linear_reg()), tq.vfold_cv(DATA, 5, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="infinite"):
        validated = tq.int_validate(folds, line, methods=["cv", "split"])
    found = by_key(tq.compare_metrics(validated), ".metric", ".estimate")
    assert found["width"] == np.inf
    assert 0 <= found["coverage"] < 0.2


@pytest.mark.parametrize(("assessed", "n_runs"), [(1, 6), (3, 4)])
def test_a_series_is_judged_by_runs_of_time(frame, assessed, n_runs):
    days = DATA[: 55 + assessed].assign(day=range(55 + assessed)).sample(frac=1, random_state=1)
    fits = results(tq.sliding_index(frame(days), "day", lookback=19, assess_stop=assessed))
    small, large = (
        abs(values(rows, "y") - values(rows, ".pred"))
        for rows in map(tq.collect_predictions, fits.values())
    )
    runs = (large - small).reshape(n_runs, -1).mean(axis=1)
    overlap = 0 if assessed == 1 else assessed / 20
    margin = stats.t.ppf(0.975, n_runs - 1) * np.sqrt(runs.var(ddof=1) * (1 / n_runs + overlap))
    expected = runs.mean() + np.array([[-margin, 0, margin]])
    np.testing.assert_allclose(bounds(tq.compare_metrics(fits)), expected)


def gains_of(fits):
    small, large = (
        values(tq.collect_metrics(one, summarize=False), ".estimate") for one in fits.values()
    )
    return large - small


def test_bootstraps_overlap_by_their_distinct_rows():
    draws = tq.bootstraps(DATA, 10, seed=1)
    held_out, gains = sum(len(one.out_id) for one in draws["splits"]), gains_of(results(draws))
    variance = gains.var(ddof=1) * (1 / 10 + held_out / (600 - held_out))
    ((low, _, high),) = bounds(tq.compare_metrics(results(draws)))
    assert (low, high) == pytest.approx(stats.t.interval(0.95, 9, gains.mean(), variance**0.5))


def test_one_assessment_set_of_groups_is_judged_by_its_groups():
    data = DATA.assign(site=np.arange(60) // 3)
    fits = results(tq.group_vfold_cv(data, "site", v=2, seed=1).head(1))
    small, large = (
        (rows["y"] - rows[".pred"]).abs().groupby(rows[".row"] // 3).mean()
        for rows in map(tq.collect_predictions, fits.values())
    )
    ((low, _, high),) = bounds(tq.compare_metrics(fits))
    assert (low, high) == pytest.approx(tuple(stats.ttest_rel(large, small).confidence_interval()))


def test_the_jackknife_weights_its_rows():
    weights = 1 + np.arange(60) % 3
    split = tq.manual_rset(DATA.assign(w=weights), [(range(30), None)])
    fits = {
        term: tq.fit_resamples(
            split, tq.workflow(f"y ~ {term}", tq.linear_reg()), weights=tq.sampling_weights("w")
        )
        for term in ("x1", "x2")
    }
    first, second = (
        (rows["y"] - rows[".pred"]).abs() for rows in map(tq.collect_predictions, fits.values())
    )
    left_out = [np.average(second - first, weights=weights[30:] * one) for one in 1 - np.eye(30)]
    ((low, _, high),) = bounds(tq.compare_metrics(fits, metrics=tq.mae))
    assert (high - low) / 2 == pytest.approx(
        stats.t.ppf(0.975, 29) * np.sqrt(29 * np.var(left_out))
    )


def test_a_split_that_failed_for_one_model_is_skipped_for_all():
    data = DATA.assign(twin=DATA["x1"].mask(DATA.index < 20))
    pairs = [
        (range(20), range(20, 30)),
        (range(20, 40), range(40, 50)),
        (range(20, 50), range(50, 60)),
    ]
    with pytest.warns(tq.TidyuqWarning):
        fits = results(tq.manual_rset(data, pairs), small="y ~ x2", large="y ~ twin")
    expected = gains_of(results(tq.manual_rset(DATA, pairs[1:]), small="y ~ x2", large="y ~ x1"))
    with pytest.warns(tq.TidyuqWarning, match="Of 3 assessment sets"):
        assert bounds(tq.compare_metrics(fits))[0, 1] == pytest.approx(expected.mean())


@pytest.mark.parametrize(
    ("outcome", "event", "weights"),
    [("event", "no", None), ("event", "yes", tq.sampling_weights("w")), ("other", "yes", None)],
)
def test_results_of_another_outcome_event_or_weights_are_refused(outcome, event, weights):
    folds = tq.vfold_cv(DATA.assign(w=2, other=DATA["event"].to_numpy()[::-1]), 3, seed=1)
    first = tq.fit_resamples(folds, tq.workflow("event ~ x1", tq.logistic_reg(), event="yes"))
    flow = tq.workflow(f"{outcome} ~ x1", tq.logistic_reg(), event=event)
    with pytest.raises(tq.TidyuqError, match="cannot be paired"):
        tq.compare_metrics({"a": first, "b": tq.fit_resamples(folds, flow, weights=weights)})


def test_a_metric_of_the_results_can_be_named():
    fits = results(tq.vfold_cv(DATA, 5, seed=1))
    found = tq.compare_metrics(fits, metrics=["mae", tq.rmse])
    pd.testing.assert_frame_equal(found, tq.compare_metrics(fits, metrics=[tq.mae, tq.rmse]))
    with pytest.raises(tq.TidyuqError, match='no metric "rmse"'):
        tq.compare_metrics(fits, metrics="rmse")
