"""`collect_metrics(conf_level=)`, against the formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import as_pandas, linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(300))
LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())
LOGISTIC = tq.workflow("event ~ x1 + x2", tq.logistic_reg())


class Given(tq.Model, tq.FittedModel):
    """Its input is the event's probability."""

    mode = "classification"

    def fit(self, training):
        return self

    def predict(self, x):
        return np.column_stack([1 - x[:, 0], x[:, 0]])


def bounds(result, conf_level=0.95, **options):
    found = tq.collect_metrics(result, conf_level=conf_level, **options)
    return np.transpose([values(found, ".lower"), values(found, ".upper")])


def on_log_scale(losses, result, level=0.95):
    """Cross-validation stretches the standard error, and one test set does not."""
    stretch = 1.15 if len(result) > 1 else 1
    margin = stretch * stats.t.ppf((1 + level) / 2, len(losses) - 1) * stats.sem(losses)
    return losses.mean() * np.exp(np.array([-margin, margin]) / losses.mean())


def errors(result, **options):
    rows = as_pandas(tq.collect_predictions(result, **options))
    return rows.assign(loss=(rows["y"] - rows[".pred"]).abs())


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_mean_loss_has_the_standard_error_of_its_rows(frame, level):
    data = frame(DATA)
    for result in (
        tq.fit_resamples(tq.vfold_cv(data, seed=1), LINE, metrics=tq.mae),
        tq.last_fit(tq.initial_split(data, seed=1), LINE, metrics=tq.mae),
    ):
        np.testing.assert_allclose(
            bounds(result, level)[0], on_log_scale(errors(result)["loss"], result, level)
        )


@pytest.mark.parametrize(("metric", "perfect"), [(tq.rmse, 0), (tq.rsq_trad, 1)])
def test_squared_errors_allow_for_more_rows_like_the_worst(metric, perfect):
    tested = tq.last_fit(tq.initial_split(DATA, prop=0.9, seed=1), LINE, metrics=metric)
    rows, t = errors(tested), stats.t.ppf(0.975, 29)
    loss = abs(metric(rows, "y")[".estimate"].item() - perfect)
    without = np.abs([metric(rows.drop(at), "y")[".estimate"].item() - perfect for at in range(30)])
    variance, effect = 29 * without.var(), loss - without.min()
    better, worse = np.sort(np.abs(bounds(tested)[0] - perfect))
    assert better == pytest.approx(loss * np.exp(-t * np.sqrt(variance) / loss))
    assert (worse - loss) / np.sqrt(variance + effect * (worse - loss)) == pytest.approx(t)


def test_rmse_is_covered_where_errors_are_skewed():
    random, covered = np.random.default_rng(1), []
    mean_only = tq.workflow("y ~ 1", tq.linear_reg())
    for seed in range(200):
        folds = tq.vfold_cv(pd.DataFrame({"y": random.exponential(size=60)}), 3, seed=seed)
        ((lower, upper),) = bounds(tq.fit_resamples(folds, mean_only, metrics=tq.rmse))
        # The errors have variance 1, and the fitted mean adds about 1 / 60.
        covered.append(lower < np.sqrt(1 + 1 / 60) < upper)
    assert np.mean(covered) > 0.94


def test_rsq_is_bounded_on_fishers_scale():
    heavy_tailed = DATA[["y", "x1", "x2"]].mul(np.where(np.arange(300) % 5, 1, 4), axis=0)
    tested = tq.last_fit(tq.initial_split(heavy_tailed, seed=1), LINE)
    rows = errors(tested)[["y", ".pred"]]
    z, *without = np.arctanh([one.corr().iloc[0, 1] for one in [rows, *map(rows.drop, range(75))]])
    reach = stats.t.ppf(0.975, 74) * np.sqrt(74 * np.var(without))
    np.testing.assert_allclose(bounds(tested)[1], np.tanh([z - reach, z + reach]) ** 2)


def test_a_negative_correlation_leaves_the_doubt_of_normal_rows():
    turned = DATA.assign(y=np.where(np.arange(300) < 50, -DATA["y"], DATA["y"]))
    split = tq.manual_rset(turned, [(np.arange(50, 300), np.arange(50))])
    reach = stats.t.ppf(0.975, 49) / np.sqrt(50 - 3)
    np.testing.assert_allclose(bounds(tq.fit_resamples(split, LINE))[1], [0, np.tanh(reach) ** 2])


@pytest.mark.parametrize("power", [1, 4])
def test_the_interval_for_ece_allows_for_noise(power):
    """Probabilities are uniform, and the event's chance is their power."""
    random, truth, covered = np.random.default_rng(1), 1 / 2 - 1 / (power + 1), []
    for _ in range(20):
        data = pd.DataFrame({"p": (p := random.random(400)), "y": random.random(400) < p**power})
        tested = tq.last_fit(
            tq.initial_split(data, prop=0.1, seed=1), tq.workflow("y ~ p", Given()), metrics=tq.ece
        )
        ((lower, upper),) = bounds(tested)
        covered.append(truth / 3 <= lower <= truth <= upper)
    assert np.mean(covered) >= 0.9


def test_repeats_add_no_rows():
    fits = tq.fit_resamples(tq.vfold_cv(DATA, repeats=5, seed=1), LINE, metrics=tq.mae)
    by_row = errors(fits).groupby(".row")["loss"].mean()
    np.testing.assert_allclose(bounds(fits)[0], on_log_scale(by_row, fits))


def test_groups_are_the_units():
    data = DATA.assign(site=np.arange(300) % 20)
    for result in (
        tq.fit_resamples(tq.group_vfold_cv(data, "site", 5, seed=1), LINE, metrics=tq.mae),
        tq.last_fit(tq.group_initial_split(data, "site", seed=1), LINE, metrics=tq.mae),
    ):
        by_site = errors(result, by="site").groupby("site")["loss"].mean()
        np.testing.assert_allclose(bounds(result)[0], on_log_scale(by_site, result))


def test_a_series_is_cut_into_runs():
    tested = tq.last_fit(tq.initial_time_split(DATA, prop=2 / 3), LINE, metrics=tq.mae)
    by_run = errors(tested)["loss"].to_numpy().reshape(10, 10).mean(axis=1)
    np.testing.assert_allclose(bounds(tested)[0], on_log_scale(by_run, tested))


def test_each_group_of_by_has_its_own_interval():
    tested = tq.last_fit(tq.initial_split(DATA, seed=1), LINE, metrics=tq.mae)
    expected = [on_log_scale(own, tested) for _, own in errors(tested, by="g").groupby("g")["loss"]]
    np.testing.assert_allclose(bounds(tested, by="g"), expected)


def test_accuracy_has_wilsons_interval(frame):
    fits = tq.fit_resamples(tq.vfold_cv(frame(DATA), seed=1), LOGISTIC, metrics=tq.accuracy)
    right = round(300 * values(tq.collect_metrics(fits), "mean").item())
    widened = 2 * stats.norm.cdf(1.15 * stats.norm.ppf(0.975)) - 1
    expected = stats.binomtest(right, 300).proportion_ci(widened, "wilson")
    np.testing.assert_allclose(bounds(fits)[0], expected)


@pytest.mark.parametrize("workflow", [tq.add_intervals(LINE), tq.add_sets(LOGISTIC)])
def test_a_steps_coverage_has_wilsons_interval(workflow):
    tested = tq.last_fit(tq.initial_split(DATA, seed=1), workflow)
    found = tq.collect_metrics(tested, conf_level=0.95).set_index(".metric").loc["coverage"]
    expected = stats.binomtest(round(75 * found["mean"]), 75).proportion_ci(0.95, "wilson")
    assert [found[".lower"], found[".upper"]] == pytest.approx(expected)


def test_weights_count_by_their_spread_and_not_their_size():
    def interval(weights):
        folds = tq.vfold_cv(DATA.assign(w=weights), seed=1)
        fits = tq.fit_resamples(folds, LINE, weights=tq.sampling_weights("w"), metrics=tq.mae)
        return bounds(fits)[0]

    uneven = np.where(np.arange(300) % 10, 1.0, 30.0)
    np.testing.assert_allclose(interval(uneven), interval(1000 * uneven))
    assert np.ptp(interval(uneven)) > 1.5 * np.ptp(interval(np.ones(300)))


def test_no_errors_give_no_certainty():
    data = pd.DataFrame({"x": [-1.0, 1.0] * 30, "event": ["no", "yes"] * 30})
    with pytest.warns(tq.TidyuqWarning, match="no maximum"):
        tested = tq.last_fit(
            tq.initial_split(data, seed=1), tq.workflow("event ~ x", tq.logistic_reg())
        )
    found = bounds(tested)
    assert (np.ptp(found, axis=1) > 0.15).all()
    assert ((found >= 0) & (found <= 1)).all()


def test_one_row_has_no_bounds():
    tested = tq.last_fit(tq.initial_split(DATA, prop=0.998, seed=1), LINE, metrics=tq.mae)
    with pytest.warns(tq.TidyuqWarning, match="Bounds are missing"):
        assert np.isnan(bounds(tested)).all()


def test_a_sorted_table_hides_no_spread():
    """A user's metric goes by a jackknife of groups of rows, and `mae` by one of single rows."""
    data = pd.DataFrame(linear_columns(4000))
    mean_only = tq.workflow("y ~ 1", tq.linear_reg())
    own = tq.new_metric(lambda y, guess: np.abs(y - guess).mean(), "own")
    split = tq.initial_split(data.sort_values("y"), prop=0.5, seed=1)
    tested = tq.last_fit(split, mean_only, metrics=[tq.mae, own])
    exact, grouped = np.ptp(bounds(tested), axis=1)
    assert grouped == pytest.approx(exact, rel=0.15)

    zero = tq.last_fit(split, tq.workflow("y ~ x1 - 1", tq.linear_reg()), metrics=tq.mae)
    found = tq.compare_metrics({"a": tested, "b": zero}, metrics=tq.mae)
    error = stats.sem(errors(zero)["loss"] - errors(tested)["loss"])
    assert (found[".upper"] - found[".estimate"]).item() == pytest.approx(1.98 * error, rel=0.2)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"conf_level": 95}, "0.95"), ({"conf_level": 0.9, "summarize": False}, "summarize")],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(tq.TidyuqError, match=words):
        tq.collect_metrics(tq.fit_resamples(tq.vfold_cv(DATA, seed=1), LINE), **options)
