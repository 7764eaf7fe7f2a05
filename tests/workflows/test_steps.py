"""Steps in a workflow: what each gives, and what is refused."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, TweedieRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from support import make_frame

import tidyuq as tq

CELLS = tq.datasets.cells()[["class", "fiber_width_ch_1", "total_inten_ch_2", "area_ch_1"]]
CONCRETE = tq.datasets.concrete().rename(columns={"compressive_strength": "y"})
BAYES = tq.workflow("class ~ .", GaussianNB())
LINE = tq.workflow("y ~ .", tq.linear_reg())
COSTS = {"fn": 5, "fp": 1}


def halves(data, backend="pandas"):
    return [make_frame(data.iloc[start::2].reset_index(drop=True), backend) for start in (0, 1)]


def column(frame, name):
    return np.asarray(frame[name])


def test_a_calibrator_learns_from_the_held_out_predictions_of_the_given_splits(frame):
    data = frame(CELLS)
    folds = tq.vfold_cv(data, seed=1)
    calibrator = tq.cal_estimate_beta(tq.fit_resamples(folds, BAYES))
    by_hand = tq.cal_apply(BAYES.fit(data).augment(data), calibrator)
    found = tq.add_calibration(BAYES, "beta").fit(data, calibration=folds).augment(data)
    assert list(found.columns) == list(by_hand.columns)
    np.testing.assert_allclose(column(found, ".pred_PS"), column(by_hand, ".pred_PS"))


@pytest.mark.parametrize("formula", ["y ~ .", "log(y) ~ ."])
def test_intervals_alone_are_cv_plus_around_the_fit_on_all_rows(frame, formula):
    data, model = frame(CONCRETE), tq.workflow(formula, Ridge())
    folds = tq.vfold_cv(data, seed=1)
    expected = tq.int_conformal_cv(tq.fit_resamples(folds, model)).predict(data, level=0.9)
    stepped = tq.add_intervals(model, level=0.9, score="absolute")
    found = stepped.fit(data, calibration=folds).predict(data)
    for name in (".pred_lower", ".pred_upper", ".level"):
        np.testing.assert_allclose(column(found, name), column(expected, name))
    plain = model.fit(data).predict(data)
    np.testing.assert_allclose(column(found, ".pred"), column(plain, ".pred"))


@pytest.mark.parametrize("formula", ["y ~ .", "log(y) ~ ."])
def test_intervals_from_a_frame_are_split_conformal(backend, formula):
    (train, cal), model = halves(CONCRETE.drop_duplicates(), backend), tq.workflow(formula, Ridge())
    intervals = tq.int_conformal_split(cal, model.fit(train))
    stepped = tq.add_intervals(model, level=0.8, score="absolute")
    for fit in (
        stepped.fit(train, calibration=cal),
        tq.add_step(model.fit(train), intervals, level=0.8),
        tq.add_step(model, intervals, level=0.8).fit(train),
    ):
        np.testing.assert_allclose(fit.predict(train), intervals.predict(train, level=0.8))


def test_the_cheapest_threshold_is_that_of_a_search_by_brute_force():
    train, cal = halves(CELLS)
    fit = tq.add_threshold(BAYES, costs=COSTS).fit(train, calibration=cal)
    found = fit.augment(cal)
    chance, is_event = column(found, ".pred_PS"), column(cal, "class") == "PS"

    def cost(called):
        return 5 * (is_event & ~called).sum() + (~is_event & called).sum()

    assert cost(column(found, ".pred_class") == "PS") == min(cost(chance >= cut) for cut in chance)
    assert ((chance >= fit.steps[0].threshold) == (found[".pred_class"] == "PS")).all()


def test_a_threshold_by_a_metric_takes_its_best_value():
    train, cal = halves(CELLS)
    found = tq.add_threshold(BAYES, metric=tq.j_index).fit(train, calibration=cal).augment(cal)
    best = tq.threshold_perf(found, "class", metrics=tq.j_index)[".estimate"].max()
    assert tq.j_index(found, "class")[".estimate"].item() == pytest.approx(best)


def test_a_fixed_threshold_with_a_buffer_is_make_class_pred(frame):
    data = frame(CELLS)
    expected = tq.make_class_pred(BAYES.fit(data).augment(data), threshold=0.3, buffer=0.1)
    found = tq.add_threshold(BAYES, 0.3, buffer=0.1).fit(data).predict(data)
    for name in (".pred_class", ".equivocal", ".event"):
        assert pd.Series(found[name].to_list()).equals(pd.Series(expected[name].to_list()))


def test_sets_from_a_frame_are_those_of_set_conformal(backend):
    train, cal = halves(CELLS, backend)
    plain = BAYES.fit(train)
    sets = tq.set_conformal(plain.augment(cal), "class", by_class=True)
    expected = sets.predict(plain.augment(train), level=0.9)[".pred_set"].to_list()
    stepped = tq.add_sets(BAYES, level=0.9, by_class=True).fit(train, calibration=cal)
    for fit in (stepped, tq.add_step(plain, sets, level=0.9)):
        assert fit.predict(train)[".pred_set"].to_list() == expected
        assert list(fit.predict(train, type="prob").columns) == [".pred_PS", ".pred_WS"]


def test_auto_mostly_leaves_calibrated_probabilities_and_mends_others():
    class Known(tq.Model, tq.FittedModel):
        def __init__(self, slope):
            self.slope = slope

        def fit(self, training):
            return self

        def predict(self, x):
            return 1 / (1 + np.exp(-self.slope * x[:, 0]))

    def is_left(slope, seed):
        x, noise = np.random.default_rng(seed).logistic(size=(2, 300))
        model = tq.add_calibration(tq.workflow("y ~ x", Known(slope)))
        return model.fit(pd.DataFrame({"y": x > noise, "x": x}), seed=1).steps[0].method == "none"

    assert sum(is_left(1, seed) for seed in range(10)) >= 7
    assert not any(is_left(5, seed) for seed in range(10))


def test_calibration_gives_a_model_of_scores_its_probabilities():
    scores = tq.workflow("class ~ scale(fiber_width_ch_1)", LinearSVC())
    with pytest.raises(tq.TidyuqError, match="add_calibration"):
        tq.add_threshold(scores, costs=COSTS).fit(CELLS)
    fit = tq.add_calibration(scores).pipe(tq.add_threshold, costs=COSTS).fit(CELLS, seed=1)
    share = (CELLS["class"] == "PS").mean()
    assert fit.predict(CELLS, type="prob")[".pred_PS"].mean() == pytest.approx(share, abs=0.01)


def test_a_range_holds_predictions_and_bounds():
    stepped = tq.add_intervals(LINE, score="absolute")
    free = stepped.fit(CONCRETE, seed=1).predict(CONCRETE)
    held = tq.add_range(stepped, lower_limit=20, upper_limit=60).fit(CONCRETE, seed=1)
    pd.testing.assert_frame_equal(held.predict(CONCRETE).iloc[:, :3], free.iloc[:, :3].clip(20, 60))


def test_steps_keep_to_the_range_that_the_model_declares():
    counts = pd.DataFrame({"x": np.linspace(-3, 2, 200)})
    counts["y"] = np.random.default_rng(1).poisson(np.exp(counts.x))
    model = tq.workflow("y ~ x", tq.poisson_reg()).pipe(tq.add_intervals, score="absolute")
    assert model.fit(counts, seed=1).predict(counts)[".pred_lower"].min() == 0


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=5, objective="tweedie"),
        TweedieRegressor(power=1.5),
        sm.NegativeBinomial,
        partial(sm.GLM, family=sm.families.Tweedie(var_power=1.5)),
        tq.ensemble(TweedieRegressor(power=1), members=2, bootstrap=True),
    ],
)
def test_other_models_of_counts_and_amounts_declare_a_range_too(model):
    counts = pd.DataFrame({"x": np.linspace(-3, 2, 200)})
    counts["y"] = np.random.default_rng(1).negative_binomial(2, 2 / (2 + np.exp(counts.x)))
    train, others = halves(counts)
    bounded = tq.workflow("y ~ x", model).pipe(tq.add_intervals, score="absolute")
    assert bounded.fit(train, calibration=others, seed=1).predict(counts)[".pred_lower"].min() == 0


def test_intervals_around_steps_keep_to_the_range_of_a_transform():
    capped = tq.add_range(tq.workflow("log(y) ~ .", tq.linear_reg()), upper_limit=80)
    train, others = halves(CONCRETE)
    fits = tq.fit_resamples(tq.vfold_cv(train, 3, seed=1), capped)
    for intervals in (tq.int_conformal_cv(fits), tq.int_conformal_split(others, capped.fit(train))):
        assert intervals.predict(CONCRETE)[".pred_lower"].min() == 0
    assert tq.dist_conformal(fits).quantile(CONCRETE, 0.02)[".pred_quantile"].min() == 0


def test_resampling_scores_the_whole_workflow(frame):
    whole = tq.add_calibration(BAYES, "beta").pipe(tq.add_threshold, costs=COSTS)
    fits = tq.fit_resamples(tq.vfold_cv(frame(CELLS), 3, seed=1), tq.add_sets(whole, level=0.9))
    rows, scores = tq.collect_predictions(fits), tq.collect_metrics(fits)
    means = dict(zip(scores[".metric"], scores["mean"], strict=True))
    is_event, called = column(rows, "class") == "PS", column(rows, ".pred_class") == "PS"
    paid = 5 * is_event * ~called + ~is_event * called
    assert means["expected_cost"] == pytest.approx(paid.mean())
    assert means["coverage"] == pytest.approx(tq.set_metrics(rows, "class")["coverage"][0])
    first = fits[".fit"][0].augment(tq.assessment(fits["splits"][0]))
    np.testing.assert_allclose(column(rows, ".pred_PS")[:673], column(first, ".pred_PS"))


def test_intervals_are_validated_at_the_level_that_is_served():
    model = tq.workflow("log(y) ~ .", tq.linear_reg()).pipe(tq.add_intervals, level=0.8)
    fits = tq.vfold_cv(CONCRETE, 3, seed=1).pipe(tq.fit_resamples, model)
    scored = tq.int_metrics(tq.collect_predictions(fits), "y")
    assert scored[".level"].item() == 0.8
    assert scored["coverage"].item() == pytest.approx(0.8, abs=0.04)
    assert "coverage" in tq.collect_metrics(fits)[".metric"].tolist()


def test_other_routes_run_the_steps_or_refuse():
    capped = tq.add_range(tq.workflow("log(y) ~ .", LinearRegression()), upper_limit=30)
    fits = tq.vfold_cv(CONCRETE, 3, seed=1).pipe(tq.fit_resamples, capped)
    assert tq.int_conformal_cv(fits).predict(CONCRETE)[".pred"].max() == 30
    with pytest.raises(tq.TidyuqError, match="would skip its step"):
        tq.int_analytic(capped.fit(CONCRETE))
    with pytest.raises(tq.TidyuqError, match="would skip its step"):
        tq.int_conformal_full(CONCRETE, capped)


def test_a_calibrator_followed_by_sets_covers():
    random, covered = np.random.default_rng(1), []
    model = tq.workflow("y ~ .", GaussianNB()).pipe(tq.add_calibration, "beta")
    for seed in range(40):
        x = random.normal(size=(1200, 1)) + 0.5 * random.normal(size=(1200, 4))
        rows = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + random.logistic(size=1200) > 0)
        found = tq.add_sets(model, level=0.8).fit(rows[:200], seed=seed).augment(rows[200:])
        covered.append(tq.set_metrics(found, "y")["coverage"].item())
    assert np.mean(covered) == pytest.approx(0.8, abs=0.015)  # three standard errors


class Halve(tq.FittedStep):
    def apply(self, predictions):
        return predictions.with_estimates({"prob": predictions.estimates["prob"] / 2 + 0.25})


CUT, BOUNDED = tq.add_threshold(BAYES, 0.3), tq.add_intervals(LINE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tq.add_calibration(CUT), "cannot follow"),
        (lambda: tq.add_calibration(tq.add_sets(BAYES)), "cannot follow"),
        (lambda: tq.add_calibration(BOUNDED), "cannot follow"),
        (lambda: tq.add_step(CUT, Halve()).fit(CELLS).predict(CELLS), "cannot follow"),
        (
            lambda: tq.add_threshold(tq.workflow("class ~ .", LinearSVC()), 0.3).fit(CELLS),
            "needs prob",
        ),
        (lambda: CUT.fit(CELLS.assign(**{"class": np.arange(len(CELLS)) % 3})), "two classes"),
        (lambda: tq.add_calibration(BAYES, "betta"), "beta"),
        (lambda: tq.add_calibration(BAYES.fit(CELLS)), "yet to learn"),
        (lambda: tq.add_threshold(BAYES), "one of"),
        (lambda: tq.add_threshold(BAYES, 0.3, costs=COSTS), "one of"),
        (lambda: tq.add_threshold(BAYES, 30), "percentage"),
        (lambda: tq.add_threshold(BAYES, metric=tq.roc_auc), "cannot score the classes"),
        (lambda: tq.add_intervals(LINE, level=95), "0.95"),
        (lambda: tq.add_intervals(BAYES).fit(CELLS), "needs predicted numbers"),
        (lambda: tq.add_sets(LINE).fit(CONCRETE), "needs predicted classes"),
        (lambda: tq.add_step(BAYES, LogisticRegression()), "tq.Step"),
        (lambda: tq.add_step(LINE, tq.int_analytic(LINE.fit(CONCRETE))), "models of its own"),
        (lambda: LINE.fit(CONCRETE, calibration=CONCRETE), "has none"),
        (lambda: BOUNDED.fit(CONCRETE, calibration=0.2), "Set rows aside"),
        (lambda: BOUNDED.fit(CONCRETE, calibration=CONCRETE[:300]), "training data"),
        (lambda: BOUNDED.fit(CONCRETE, calibration=tq.vfold_cv(CONCRETE[::-1])), "`data` itself"),
        (lambda: BOUNDED.fit(CONCRETE, weights=tq.frequency_weights("age")), "uncount"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call()


def test_after_a_change_of_prevalence_sets_must_hold_for_each_class():
    rarer = tq.cal_estimate_prior(BAYES.fit(CELLS).augment(CELLS), "class", prevalence=0.1)
    with pytest.raises(tq.TidyuqError, match="by_class=True"):
        tq.add_sets(tq.add_step(BAYES, rarer))
    assert len(tq.add_sets(tq.add_step(BAYES, rarer), by_class=True).fit(CELLS, seed=1).steps) == 2


def test_a_range_holds_the_bounds_of_later_steps_too():
    stepped = tq.add_range(LINE, lower_limit=20, upper_limit=60).pipe(tq.add_intervals)
    found = stepped.fit(CONCRETE, seed=1).predict(CONCRETE)
    assert (found[".pred_lower"].min(), found[".pred_upper"].max()) == (20, 60)
