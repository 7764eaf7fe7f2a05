"""`int_boot_conf` and `int_boot_pred`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit, logit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq.intervals.bands import Band, OwnVariances

both_kinds = pytest.mark.parametrize("constructor", [tq.int_boot_conf, tq.int_boot_pred])


def fitted(data, formula, model=None, times=100, **options):
    workflow = tq.workflow(formula, model or tq.linear_reg())
    return tq.bootstraps(data, times, seed=1).pipe(tq.fit_resamples, workflow, **options)


def bounds(result, name=".pred"):
    return np.array([values(result, f"{name}_lower"), values(result, f"{name}_upper")])


def curves(fits, new, name, **options):
    return np.array([values(fit.predict(new, **options), name) for fit in fits[".fit"]])


def pointwise(fits, each, level, link=np.asarray, inverse=np.asarray):
    """The percentile interval joined with the symmetric bootstrap-t, one resample at a time."""
    drawn, linked = [one.in_id for one in fits["splits"]], link(each)
    deviations = linked - linked.mean(axis=0)
    influence = sum(
        map(
            np.outer,
            (np.bincount(one, minlength=len(one)) for one in drawn),
            deviations,
            strict=True,
        )
    )
    shares = np.array([influence[one].var(axis=0) for one in drawn]) / influence.var(axis=0)
    reach = np.quantile(deviations**2 / np.maximum(shares, 0.25), level, axis=0) ** 0.5
    low, high = inverse(linked.mean(axis=0) + np.array([-reach, reach]))
    lower, upper = np.quantile(each, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return np.array([np.minimum(low, lower), np.maximum(high, upper)])


def test_with_many_rows_pointwise_bounds_are_quantiles_of_the_fits_predictions(frame):
    data, new = frame(linear_columns(1001)), frame(linear_columns(5, seed=1))
    fits = fitted(data, "y ~ x1 + g", times=40)
    found = tq.int_boot_conf(fits).predict(new, level=[0.8, 0.5])
    expected = np.quantile(curves(fits, new, ".pred"), [0.1, 0.25, 0.9, 0.75], axis=0)
    np.testing.assert_allclose(bounds(found), expected.reshape(2, 10))


def test_with_few_rows_pointwise_bounds_are_studentised(frame):
    data, new = frame(linear_columns()), frame(linear_columns(5, seed=1))
    fits = fitted(data, "y ~ x1 + g", times=40)
    found = tq.int_boot_conf(fits).predict(new, level=[0.8, 0.5])
    expected = [pointwise(fits, curves(fits, new, ".pred"), level) for level in (0.8, 0.5)]
    np.testing.assert_allclose(bounds(found), np.hstack(expected))
    whole = smf.ols("y ~ x1 + g", as_pandas(data)).fit().predict(as_pandas(new))
    np.testing.assert_allclose(values(found, ".pred"), np.tile(whole, 2))


@pytest.mark.parametrize(
    ("outcome", "model"),
    [("event", tq.logistic_reg()), ("event", GaussianNB()), ("g", GaussianNB())],
)
def test_every_class_gets_bounds_by_name(frame, outcome, model):
    columns = linear_columns()
    classes = sorted(set(columns[outcome]), reverse=True)
    data = frame(columns | {outcome: pd.Categorical(columns[outcome], classes)})
    fits = fitted(data, f"{outcome} ~ x1", model, times=20)
    found = tq.int_boot_conf(fits).predict(data, level=0.8)
    whole = tq.workflow(f"{outcome} ~ x1", model).fit(data).predict(data, type="prob")
    for name in (f".pred_{one}" for one in classes):
        expected = pointwise(fits, curves(fits, data, name, type="prob"), 0.8, logit, expit)
        np.testing.assert_allclose(bounds(found, name), expected, atol=1e-7)
        np.testing.assert_allclose(values(found, name), values(whole, name))


def test_a_band_around_a_line_is_working_and_hotellings(frame):
    fits = fitted(frame(linear_columns(400)), "y ~ x1", times=2000)
    grid = frame({"x1": np.tan(np.linspace(-1.55, 1.55, 60))})
    band, pointwise = (
        np.ptp(bounds(tq.int_boot_conf(fits, simultaneous=one).predict(grid)), axis=0)
        for one in (True, False)
    )
    np.testing.assert_allclose(band / pointwise, stats.chi.ppf(0.95, 2) / 1.96, rtol=0.06)


@pytest.mark.parametrize(
    ("formula", "model", "name", "kind"),
    [
        ("event ~ x1", tq.logistic_reg(), ".pred_yes", "prob"),
        ("event ~ x1", KNeighborsClassifier(), ".pred_yes", "prob"),
        ("count ~ x1", tq.poisson_reg(), ".pred", "numeric"),
    ],
)
def test_a_band_holds_whole_curves_and_keeps_to_their_range(formula, model, name, kind):
    fits = fitted(pd.DataFrame(linear_columns()), formula, model)
    grid = pd.DataFrame({"x1": np.linspace(-6, 6, 30)})
    lower, upper = bounds(tq.int_boot_conf(fits, simultaneous=True).predict(grid, level=0.9), name)
    each = curves(fits, grid, name, type=kind)
    assert 0.9 <= ((lower - 1e-9 <= each) & (each <= upper + 1e-9)).all(axis=1).mean() <= 0.96
    assert lower.min() >= 0
    assert kind == "numeric" or upper.max() <= 1


@pytest.mark.parametrize(("term", "levels"), [("g", ["a", "b", "c"]), ("factor(g)", [1, 2, 3])])
def test_fits_without_a_rows_level_do_not_count_for_it(frame, term, levels):
    y = np.repeat([0, 10, 11], [2, 19, 19]) + np.random.default_rng(0).normal(0, 0.5, 40)
    fits = fitted(frame({"g": np.repeat(levels, [2, 19, 19]), "y": y}), f"y ~ {term}")
    intervals = tq.int_boot_conf(fits)
    with pytest.warns(tq.TidyuqWarning, match=f'no row where "g" is "{levels[0]}"'):
        found = intervals.predict(frame({"g": levels[::2]}))
    np.testing.assert_allclose(bounds(found).T, [[0, 0], [11, 11]], atol=0.6)
    alone = intervals.predict(frame({"g": levels[2:]}))
    assert alone[".pred_lower"][0] == pytest.approx(found[".pred_lower"][1], rel=1e-12)


@pytest.mark.parametrize("model", [tq.poisson_reg(), sm.Poisson])
def test_counts_get_noise_that_grows_with_the_mean(model):
    random = np.random.default_rng(1)
    x = random.uniform(0, 5, 1500)
    data = pd.DataFrame({"x": x, "n": random.poisson(np.exp(x))})
    intervals = tq.int_boot_pred(fitted(data, "n ~ x", model))
    found = bounds(intervals.predict(pd.DataFrame({"x": [0.0, 5.0]}), level=0.9))
    np.testing.assert_allclose(found.T, [[0, 3], stats.poisson.interval(0.9, np.exp(5))], atol=2.5)
    assert found.min() == 0


def test_sampling_weights_count_in_the_noise_and_importance_weights_do_not():
    noise = np.random.default_rng(1).normal(size=2000) * np.tile([1, 10], 1000)
    data = pd.DataFrame({"y": noise, "w": np.tile([100, 1], 1000)})
    sampled, steered = (
        tq.int_boot_pred(fitted(data, "y ~ 1", weights=kind("w"))).predict(data.head(1), level=0.8)
        for kind in (tq.sampling_weights, tq.importance_weights)
    )
    np.testing.assert_allclose(bounds(sampled).ravel(), [-1.28, 1.28], atol=0.3)
    np.testing.assert_allclose(bounds(steered).ravel(), np.quantile(noise, [0.1, 0.9]), atol=0.3)


@both_kinds
def test_a_log_outcome_comes_back_in_its_own_units(frame, constructor):
    columns = linear_columns()
    data = frame(columns | {"size": np.exp(columns["y"])})
    found, logged = (
        constructor(fitted(data, formula)).predict(data) for formula in ("log(size) ~ x1", "y ~ x1")
    )
    np.testing.assert_allclose(bounds(found), np.exp(bounds(logged)))


@pytest.mark.parametrize(
    "constructor",
    [tq.int_boot_conf, tq.int_boot_pred, lambda fits: tq.int_boot_conf(fits, simultaneous=True)],
)
@pytest.mark.parametrize("model", [tq.linear_reg(), DecisionTreeRegressor()], ids=str)
def test_awkward_new_rows_keep_their_places(frame, constructor, model):
    made = constructor(fitted(frame(linear_columns()), "y ~ x1 + g", model, times=40))
    intervals = pickle.loads(pickle.dumps(made))
    new = frame({"g": ["a", "z", None], "x1": [0.0, 0.0, 0.0]})
    with pytest.warns(tq.TidyuqWarning, match="has not seen") as caught:
        found = intervals.augment(new.head(2))
    assert len(caught) == 1
    assert np.isnan(bounds(found)).tolist() == [[False, True]] * 2
    np.testing.assert_allclose(bounds(found)[:, :1], bounds(made.predict(new.head(1))))
    assert intervals.predict(new.head(0)).shape == (0, 4)
    assert "40 fits of y ~ x1 + g" in repr(intervals)


def test_a_missing_predictor_gives_missing_probabilities_and_the_index_is_kept():
    fits = fitted(pd.DataFrame(linear_columns()), "event ~ x1", tq.logistic_reg())
    new = pd.DataFrame({"x1": [np.nan, 1.0]}, index=[7, 7])
    found = tq.int_boot_conf(fits, simultaneous=True).predict(new)
    assert found.index.tolist() == [7, 7]
    assert found.isna().sum(axis=1).tolist() == [6, 0]


@both_kinds
def test_too_few_resamples_are_reported(frame, constructor):
    data = frame(linear_columns())
    with pytest.warns(tq.TidyuqWarning, match="39 are the least"):
        constructor(fitted(data, "y ~ x1", times=20)).predict(data)


def test_too_few_residuals_are_reported(frame):
    data = frame(linear_columns(15))
    with pytest.warns(tq.TidyuqWarning, match="15 out-of-bag residuals"):
        tq.int_boot_pred(fitted(data, "y ~ x1")).predict(data)


def test_unsuitable_fits_are_refused(frame):
    data, line = frame(linear_columns()), tq.workflow("y ~ x1", tq.linear_reg())
    drawn = tq.parametric_bootstraps(data, line, times=5, seed=1).pipe(tq.fit_resamples, line)
    discarded = fitted(data, "y ~ x1", DecisionTreeRegressor(), times=3, save_fits=False)
    for constructor, fits, message in [
        (tq.int_boot_conf, tq.bootstraps(data), "has no fits"),
        (tq.int_boot_conf, tq.fit_resamples(tq.vfold_cv(data), line), "need bootstrap resamples"),
        (tq.int_boot_conf, discarded, "save_fits=True"),
        (tq.int_boot_conf, fitted(data, "event ~ x1", LinearSVC(), 3), "no probabilities"),
        (tq.int_boot_pred, fitted(data, "event ~ x1", GaussianNB(), 3), "numeric outcome"),
        (tq.int_boot_pred, drawn, "leave none out"),
    ]:
        with pytest.raises(tq.TidyuqError, match=message):
            constructor(fits)


@pytest.mark.parametrize("dtype", [int, float])
def test_resamples_without_a_rare_indicator_say_nothing_of_its_rows(frame, dtype):
    treated = np.arange(40) < 2
    y = np.where(treated, 0, 10) + np.random.default_rng(1).normal(0, 0.5, 40)
    boots = tq.bootstraps(frame({"treated": treated.astype(dtype), "y": y}), 200, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ treated", tq.linear_reg()))
    with pytest.warns(tq.TidyuqWarning, match='no row where "treated"'):
        found = tq.int_boot_conf(fits).predict(frame({"treated": [1, 0]}))
    assert y[:2].max() <= values(found, ".pred_upper")[0] < y[:2].max() + 0.1
    assert values(found, ".pred_lower")[1] > 9


def test_draws_from_a_penalised_fit_are_not_shrunk_twice(frame):
    random = np.random.default_rng(1)
    x = np.tile([-1.0, 1.0], 50)
    ridge = tq.workflow("y ~ x", Ridge(alpha=100))  # halves the slope
    data = frame({"x": x, "y": 2 * x + random.normal(size=100)})
    fits = tq.parametric_bootstraps(data, ridge, 100, seed=1).pipe(tq.fit_resamples, ridge)
    slope = tq.int_pctl(fits)
    mean = tq.int_boot_conf(fits).predict(frame({"x": [10.0]}))
    assert values(slope, ".lower")[1] < 1 < values(slope, ".upper")[1] < 1.3
    assert values(mean, ".pred_lower")[0] < 10 < values(mean, ".pred_upper")[0] < 13


def test_a_new_residual_falls_below_the_kth_of_n_with_chance_k_in_n_plus_one():
    data = pd.DataFrame({"x": 0.0, "y": np.arange(1.0, 20)})
    zero = tq.workflow("y ~ x", DummyRegressor(strategy="constant", constant=0))
    fits = tq.bootstraps(data, 40, seed=1).pipe(tq.fit_resamples, zero)
    found = tq.int_boot_pred(fits).predict(data.head(1), level=0.8)
    assert found[[".pred_lower", ".pred_upper"]].iloc[0].tolist() == pytest.approx(
        [2, 18], abs=0.02
    )


def test_centred_probabilities_stay_between_0_and_1():
    random = np.random.default_rng(1)
    x = random.normal(size=100)
    data = pd.DataFrame({"x": x / 5, "y": x > random.logistic(size=100)})
    chances = tq.workflow("y ~ x", LogisticRegression())
    fits = tq.parametric_bootstraps(data, chances, 40, seed=1).pipe(tq.fit_resamples, chances)
    found = tq.int_boot_conf(fits).predict(pd.DataFrame({"x": [-2.0, 2.0]}))
    assert (found.min(axis=None), found.max(axis=None)) == (0, 1)


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_band_is_the_same_in_blocks_of_points(simultaneous):
    curves = np.random.default_rng(1).normal(size=(200, 6))
    whole, in_blocks = (
        Band("plain", 200, np.array([0.9]), None, simultaneous=simultaneous) for _ in range(2)
    )
    whole.add(curves)
    for part in np.hsplit(curves, 3):
        in_blocks.add(part)
    np.testing.assert_allclose(in_blocks.bounds(), whole.bounds())


def test_a_resamples_own_spread_of_a_mean_is_its_standard_deviation():
    random = np.random.default_rng(1)
    y = random.exponential(size=30)
    drawn = random.integers(30, size=(40_000, 30))
    copies = np.array([np.bincount(one, minlength=30) for one in drawn], float)
    means = y[drawn].mean(axis=1, keepdims=True)
    found = OwnVariances(copies).shares(means - means.mean())[:, 0] ** 0.5
    np.testing.assert_allclose(found, np.maximum(y[drawn].std(axis=1) / y.std(), 0.5), rtol=0.05)


@pytest.mark.parametrize(("size", "simultaneous"), [(1, True), (5, True), (5, False)])
def test_a_band_for_one_mean_is_the_symmetric_bootstrap_t_interval(frame, size, simultaneous):
    y = np.random.default_rng(1).exponential(size=25)
    data = frame({"y": np.repeat(y, size), "site": np.repeat(range(25), size)})
    boots = tq.group_bootstraps(data, "site", 4000, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ 1", tq.linear_reg()))
    drawn = np.array([y[one.in_id[::size] // size] for one in boots["splits"]])
    reach = y.std() * np.quantile(abs(drawn.mean(axis=1) - y.mean()) / drawn.std(axis=1), 0.9)
    found = bounds(tq.int_boot_conf(fits, simultaneous=simultaneous).predict(data[:1], level=0.9))
    assert np.ptp(found) == pytest.approx(2 * reach, rel=0.03)
    assert reach > 1.1 * np.quantile(abs(drawn.mean(axis=1) - y.mean()), 0.9)


@pytest.mark.parametrize("has_stray", [False, True])
def test_spreads_at_many_points_equal_those_at_each_alone(has_stray):
    random = np.random.default_rng(1)
    copies = random.multinomial(50, np.full(50, 0.02), 300).astype(float)
    deviations = (copies - copies.mean(axis=0)) @ random.exponential(size=(50, 3))
    deviations = deviations @ random.normal(size=(3, 400))
    deviations[:, 6] = 0
    if has_stray:  # a direction that one point has, as a rare level does
        deviations[:, 7] = copies[:, 0] - copies[:, 0].mean()
    expected = np.hstack([OwnVariances(copies).shares(one[:, None]) for one in deviations.T])
    variances = OwnVariances(copies)
    for half in (slice(200, None), slice(200), slice(200, None)):
        np.testing.assert_allclose(
            variances.shares(deviations[:, half]), expected[:, half], rtol=1e-9
        )


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_a_band_claims_only_the_percentiles_that_it_holds(level):
    random = np.random.default_rng(2)
    # One shared direction keeps the band narrow, and skew makes some percentiles stick out.
    curves = random.normal(size=(400, 1)) + random.normal(size=(400, 60)) / 4
    curves = np.exp(curves * np.linspace(0.01, 3, 60))
    curves[:100, 5] = np.nan
    band = Band("plain", 400, np.array([level]), None, simultaneous=True)
    claimed = band.holds_tails(band.add(curves))
    low, high = band.bounds()[:, 0]
    lower, upper = np.nanquantile(curves, [(1 - level) / 2, (1 + level) / 2], axis=0)
    holds = (low <= lower) & (upper <= high)
    assert claimed.any()
    assert not claimed[5]
    assert holds[claimed].all()
