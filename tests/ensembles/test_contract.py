"""What holds for every kind of ensemble."""

import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq.models.ensembles.holdout import held_out_sets, noise_scale
from tidyuq.models.ensembles.members import FittedEnsemble

FORMULA = "y ~ x1 + x2 + g"
COLUMNS = linear_columns(120)
NEW = linear_columns(200, seed=1)


def trees(classes=False, **options):
    tree = ExtraTreeClassifier if classes else ExtraTreeRegressor
    return tq.ensemble(tree(min_samples_leaf=5), members=4, **options)


def deep(classes=False, **options):
    return tq.deep_ensemble(members=4, epochs=12, lr=0.01, **options)


def dropout(classes=False, **options):
    return tq.mc_dropout(passes=4, epochs=12, lr=0.01, **options)


@pytest.fixture(params=[trees, deep, dropout])
def model(request):
    return request.param


@pytest.fixture
def fit(model, frame):
    return tq.workflow(FORMULA, model()).fit(frame(COLUMNS), seed=1)


def by_member(members, name):
    return values(members, name).reshape(4, -1)


def test_means_0_and_2_with_sds_1_and_3_give_noise_5_and_model_variance_1():
    @dataclass(frozen=True)
    class Two(FittedEnsemble):
        def outputs(self, x):
            yield from np.array([[[0.0, 1]], [[2, 9]]])

    (found,) = Two(None, None, (1, 2)).details(np.zeros((1, 1)), "variance")
    assert found.estimates["numeric"] == 1
    assert (found.measures[".var_model"], found.measures[".var_noise"]) == (1, 5)


def test_variances_are_those_of_the_mixture_of_members(fit, frame):
    new = frame(NEW)
    parts, members = fit.predict(new, type="variance"), fit.predict(new, type="members")
    means, noise = by_member(members, ".pred"), by_member(members, ".var_noise").mean(0)
    assert type(parts) is type(members) is type(new)
    assert list(members.columns) == [".member", ".pred", ".var_noise"]
    assert by_member(members, ".member")[:, 0].tolist() == [1, 2, 3, 4]
    assert means.var(0).mean() > 1e-3
    np.testing.assert_allclose(
        as_pandas(parts).T, [means.mean(0), means.var(0), noise, means.var(0) + noise], atol=1e-12
    )
    np.testing.assert_allclose(values(fit.predict(new), ".pred"), means.mean(0), atol=1e-12)


def test_entropy_splits_into_model_and_noise_parts(model, frame):
    fit = tq.workflow("event ~ x1 + x2", model(classes=True)).fit(frame(COLUMNS), seed=1)
    parts = fit.predict(frame(NEW), type="variance")
    p = by_member(fit.predict(frame(NEW), type="members"), ".pred_yes")
    total, noise = stats.bernoulli(p.mean(0)).entropy(), stats.bernoulli(p).entropy().mean(0)
    expected = {
        ".pred_yes": p.mean(0),
        ".entropy_total": total,
        ".entropy_noise": noise,
        ".entropy_model": total - noise,
    }
    for name, wanted in expected.items():
        np.testing.assert_allclose(values(parts, name), wanted, atol=1e-12)
    assert list(parts[".pred_class"]) == list(np.where(p.mean(0) >= 0.5, "yes", "no"))


def test_classes_go_by_name_and_one_absent_from_a_fold_gets_0(model, frame):
    x = np.tile([-2.0, 0, 2], 30) + np.random.default_rng(0).normal(0, 0.1, 90)
    names = ["VF", "F", "M"] * 30
    y = pd.Categorical([*names, "L"], categories=["VF", "L", "F", "M"])
    splits = tq.manual_rset(frame({"x": [*x, 9], "y": y}), [(list(range(6, 90)), [0, 1, 2, 90])])
    fits = tq.fit_resamples(splits, tq.workflow("y ~ x", model(classes=True)), seed=1)
    predicted = as_pandas(tq.collect_predictions(fits))
    assert predicted[".pred_class"].tolist()[:3] == names[:3]
    assert [predicted[f".pred_{name}"][at] > 0.5 for at, name in enumerate(names[:3])] == [True] * 3
    assert (predicted[".pred_L"] == 0).all()


@pytest.mark.parametrize("kind", ["variance", "members"])
@pytest.mark.parametrize("outcome", ["y", "event"])
def test_awkward_new_rows_keep_their_places(model, frame, kind, outcome):
    networks = tq.workflow(f"{outcome} ~ x1 + g", model(classes=outcome == "event"))
    predict = partial(networks.fit(frame(COLUMNS), seed=1).predict, type=kind)
    new = frame({"g": ["a", "b", "unseen", "c"], "x1": [np.nan, 0.5, 1, 2]})
    with pytest.warns(tq.TidyuqWarning, match="unseen"):
        together = as_pandas(predict(new))
    gaps = together.drop(columns=".member", errors="ignore").isna()
    assert gaps[2::4].all(axis=None)
    assert gaps[::4].all(axis=None) == (model is not trees)  # trees accept missing values
    alone = as_pandas(predict(new[3:])).select_dtypes("number")
    np.testing.assert_allclose(together[3::4].select_dtypes("number"), alone, atol=1e-5)
    assert predict(new[:0]).shape == (0, together.shape[1])


def test_the_pandas_index_is_kept_once_for_each_member(model):
    data = pd.DataFrame(COLUMNS, index=np.arange(120)[::-1] // 2)
    fit = tq.workflow(FORMULA, model()).fit(data, seed=1)
    assert fit.predict(data, type="variance").index.equals(data.index)
    assert fit.predict(data, type="members").index.tolist() == data.index.tolist() * 4


def test_one_seed_gives_one_answer_and_the_models_own_comes_first(model, frame):
    def predicted(own, given, data=None):
        data = frame(COLUMNS) if data is None else data
        fit = tq.workflow(FORMULA, model(seed=own)).fit(data, seed=given)
        return as_pandas(fit.predict(data, type="variance"))

    assert predicted(None, 1).equals(predicted(None, 1, pd.DataFrame(COLUMNS)))
    assert not predicted(None, 1).equals(predicted(None, 2))
    assert predicted(5, 1).equals(predicted(5, 2))


def test_a_fit_pickles_and_repeats_its_predictions(fit, frame):
    again = pickle.loads(pickle.dumps(fit)).predict(frame(NEW), type="members")
    assert again.equals(fit.predict(frame(NEW), type="members"))


def test_a_log_outcome_has_predictions_in_its_units_and_variances_on_the_log_scale(model, frame):
    data = frame({**COLUMNS, "size": np.exp(COLUMNS["y"]), "y": np.log(np.exp(COLUMNS["y"]))})
    logged, plain = (
        tq.workflow(f"{outcome} ~ x1", model()).fit(data, seed=1).predict(data, type="variance")
        for outcome in ("log(size)", "y")
    )
    np.testing.assert_allclose(values(logged, ".pred"), np.exp(values(plain, ".pred")))
    np.testing.assert_allclose(values(logged, ".var_total"), values(plain, ".var_total"))


def test_an_unknown_type_lists_the_further_ones(fit, frame):
    with pytest.raises(tq.TidyuqError, match='"numeric", "variance", "members"'):
        fit.predict(frame(NEW), type="varience")


def test_probabilities_feed_calibrators(model, frame):
    folds = tq.vfold_cv(frame(COLUMNS), v=3, seed=1)
    fits = tq.fit_resamples(folds, tq.workflow("event ~ x1 + x2", model(classes=True)), seed=1)
    held_out = tq.collect_predictions(pickle.loads(pickle.dumps(fits)))
    calibrated = tq.cal_apply(held_out, tq.cal_estimate_logistic(fits))
    rate = np.mean(COLUMNS["event"] == "yes")
    assert values(calibrated, ".pred_yes").mean() == pytest.approx(rate, abs=1e-3)


def test_analytic_intervals_are_normal_with_the_total_variance(fit, frame):
    parts = fit.predict(frame(NEW), type="variance")
    found = tq.int_analytic(fit).predict(frame(NEW), level=0.9)
    expected = stats.norm.interval(0.9, values(parts, ".pred"), values(parts, ".var_total") ** 0.5)
    np.testing.assert_allclose(
        [values(found, ".pred_lower"), values(found, ".pred_upper")], expected
    )


@pytest.mark.parametrize("kind", ["trees", "networks"])
def test_intervals_for_the_mean_need_members_that_saw_different_rows(kind, frame):
    def fitted(bootstrap):
        if kind == "networks":
            pytest.importorskip("torch")
            model = tq.deep_ensemble(members=3, epochs=3, bootstrap=bootstrap)
        else:
            model = tq.ensemble(ExtraTreeRegressor(max_depth=3), bootstrap=bootstrap)
        return tq.workflow("y ~ x1 + x2", model).fit(frame(COLUMNS), seed=1)

    fit, new = fitted(True), frame(NEW)
    members = values(fit.predict(new, type="members"), ".pred").reshape(-1, len(new))
    count = len(members)
    scale = members.std(axis=0, ddof=1) * np.sqrt(1 + 1 / count)
    found = tq.int_analytic(fit, type="conf_int").predict(new, level=0.9)
    expected = members.mean(axis=0) + stats.t.ppf(0.95, count - 1) * scale
    np.testing.assert_allclose(values(found, ".pred_upper"), expected, rtol=1e-5, atol=1e-6)
    with pytest.raises(tq.TidyuqError, match="bootstrap=True"):
        tq.int_analytic(fitted(False), type="conf_int")


def test_normalised_conformal_scores_divide_by_the_total_sd(fit, frame):
    calibration = frame(NEW)[:199]
    parts = fit.predict(calibration, type="variance")
    sd = values(parts, ".var_total") ** 0.5
    scores = np.sort(np.abs(NEW["y"][:199] - values(parts, ".pred")) / sd)
    intervals = tq.int_conformal_split(calibration, fit, score="normalized")
    found = intervals.predict(calibration, level=0.9)
    np.testing.assert_allclose(
        values(found, ".pred_upper") - values(parts, ".pred"), scores[179] * sd
    )


def test_resampled_fits_give_cv_plus_intervals(model, frame):
    folds = tq.vfold_cv(frame(COLUMNS), v=3, seed=1)
    intervals = tq.int_conformal_cv(tq.fit_resamples(folds, tq.workflow(FORMULA, model()), seed=1))
    coverage = tq.int_metrics(intervals.augment(frame(NEW), level=0.9), "y")
    assert 0.82 < values(coverage, "coverage")[0] < 0.98


def test_probabilities_give_conformal_sets(model, frame):
    fit = tq.workflow("g ~ y + x1", model(classes=True)).fit(frame(COLUMNS), seed=1)
    predicted = fit.augment(frame(NEW)[:199])
    sets = tq.set_conformal(predicted, "g").augment(predicted, level=0.8)
    assert 0.8 < values(tq.set_metrics(sets, "g"), "coverage")[0] < 0.87  # trees tie


def test_one_row_is_refused(model, frame):
    with pytest.raises(tq.TidyuqError, match="only 1 usable row"):
        tq.workflow("y ~ x", model()).fit(frame({"x": [1.0], "y": [2.0]}))


def test_held_out_sets_are_disjoint_and_share_out_a_rare_class():
    strata = np.repeat([0, 1], [90, 10])
    sets = held_out_sets(100, 0.1, 10, np.random.default_rng(0), strata)
    assert sorted(np.concatenate(sets)) == list(range(100))
    assert [strata[rows].sum() for rows in sets] == [1] * 10


def test_the_noise_is_that_of_the_whole_ensemble_and_not_of_the_pair_that_held_a_row_out():
    random, n = np.random.default_rng(0), 100_000
    shared = random.normal(0, 2, n)
    pair = [(np.arange(n), shared + random.normal(0, 3, n), np.full(n, 0.5)) for _ in range(2)]
    assert noise_scale(pair, np.ones(n), 10).factor == pytest.approx((4 + 9 / 10) / 0.5, rel=0.03)


def test_noise_from_a_few_rows_has_the_variance_of_students_t():
    residuals = [(np.arange(6), np.tile([-1.0, 1], 3), np.ones(6))] * 2
    assert noise_scale(residuals, np.ones(6), 10).factor == pytest.approx(stats.t(6).var())


def test_rows_of_next_to_no_weight_do_not_steady_the_noise():
    residuals = [(np.arange(50), np.ones(50), np.ones(50))] * 2
    weights = np.repeat([1, 1e-12], [6, 44])
    assert noise_scale(residuals, weights, 10).factor == pytest.approx(stats.t(6).var())


@pytest.mark.parametrize(("slope", "floor"), [(3, 0), (2, 0.5), (0, 4)])
def test_claims_of_noise_count_as_far_as_held_out_errors_bear_them_out(slope, floor):
    random, n = np.random.default_rng(0), 50_000
    claimed = np.exp(random.uniform(-12 if floor else -5, 1, n))
    truth = slope * claimed + floor
    pair = [(np.arange(n), random.normal(0, truth**0.5), claimed)] * 2
    np.testing.assert_allclose(noise_scale(pair, np.ones(n), 10)(claimed), truth, rtol=0.3)


def test_a_few_errors_that_barely_favour_the_claims_leave_the_noise_even():
    claimed = np.tile([1.0, 1.5], 5)
    noise = noise_scale([(np.arange(10), claimed**0.5, claimed)] * 2, np.ones(10), 10)(claimed)
    np.testing.assert_allclose(noise, 1.25 * 10 / 8, rtol=0.01)


def test_a_row_that_one_member_alone_held_out_says_nothing_of_the_noise():
    pair = [(np.arange(6), np.ones(6), np.ones(6))] * 2
    lone = (np.array([6]), np.array([50.0]), np.ones(1))
    assert noise_scale([*pair, lone], np.ones(7), 10) == noise_scale(pair, np.ones(7), 10)
