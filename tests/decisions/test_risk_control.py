"""Thresholds with a guarantee."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom
from support import as_pandas

import tidyuq as tq
from tidyuq.decisions.learn_then_test import Promise, Selection

MODEL = tq.workflow("y ~ x", tq.logistic_reg())


def rows_of(n, seed=0, decimals=15):
    random = np.random.default_rng(seed)
    x = random.normal(-0.5, 2, n)
    y = (random.random(n) < expit(x)) * 1
    return pd.DataFrame({"x": x, "y": y, ".pred_1": expit(x).round(decimals)})


def promise(metric, at_least):
    return {"metric": metric, "at_least": at_least, "abstain": metric is tq.accuracy}


@pytest.mark.parametrize(("metric", "side"), [(tq.sens, 1), (tq.spec, 0)])
def test_a_rule_makes_the_most_errors_that_a_binomial_test_allows(metric, side, frame):
    rows = rows_of(500)
    rule = tq.risk_control(frame(rows), "y", conf_level=0.9, **promise(metric, 0.8))
    own = as_pandas(rule.augment(frame(rows))).query("y == @side")
    errors = (own[".pred_class"] != side).sum()
    assert binom.cdf(errors, len(own), 0.2) <= 0.1 < binom.cdf(errors + 1, len(own), 0.2)


@pytest.mark.parametrize("decimals", [15, 1])
@pytest.mark.parametrize("metric", [tq.sens, tq.spec, tq.precision, tq.accuracy])
def test_the_promise_holds_as_often_as_stated(metric, decimals):
    population, trials = rows_of(10_000, decimals=decimals), 80
    draws = np.random.default_rng(1).integers(len(population), size=(trials, 600))
    control = partial(tq.risk_control, truth="y", conf_level=0.8, **promise(metric, 0.75))
    rules = [control(population.take(rows)) for rows in draws]
    values = np.array([metric(one.augment(population), "y")[".estimate"].iloc[0] for one in rules])
    assert (values < 0.75).sum() <= binom.ppf(0.999, trials, 0.2)
    assert np.median(values) < 0.85


def test_skipping_runs_of_tests_finds_what_testing_each_rank_finds():
    rows, wanted = rows_of(3000, decimals=2), Promise(0.7, 0.05)
    p = rows[".pred_1"].to_numpy()
    selection = Selection(np.sort(p), np.sort(p[rows["y"] == 0]))
    starts, shares, most = selection._starts(wanted), 0, 0
    for rank, cut in enumerate(np.sort(p)[::-1], 1):
        shares += rank in starts
        taken = rows["y"].to_numpy()[p >= cut]
        if shares and binom.cdf((taken == 0).sum(), len(taken), 0.3) <= 0.05 * shares / len(starts):
            most = len(taken)
        else:
            shares = 0
    assert selection.most_rows(wanted) == most > 0


@pytest.mark.parametrize(("metric", "risk"), [(tq.sens, "recall"), (tq.precision, "precision")])
def test_the_threshold_is_at_least_as_useful_as_mapies(metric, risk):
    controller = pytest.importorskip("mapie.risk_control").BinaryClassificationController
    rows = rows_of(2000)
    chances = np.column_stack([1 - rows[".pred_1"], rows[".pred_1"]])
    theirs = controller(lambda x: x, risk, 0.8, 0.95).calibrate(chances, rows["y"].to_numpy())
    ours = tq.risk_control(rows, "y", **promise(metric, 0.8)).threshold
    assert (ours >= theirs.best_predict_param) == (metric is tq.sens)


def test_the_error_offers_a_promise_that_can_be_kept():
    rows = rows_of(40)
    events = int(rows["y"].sum())
    best = np.floor(1000 * 0.05 ** (1 / events)) / 1000
    with pytest.raises(tq.TidyuqError, match=f"at_least={best:g}`.*at least 59 events"):
        tq.risk_control(rows, "y", **promise(tq.sens, 0.95))
    tq.risk_control(rows, "y", **promise(tq.sens, best))


def test_what_would_void_the_guarantee_is_refused():
    rows, wanted = rows_of(200), promise(tq.sens, 0.5)
    with pytest.raises(tq.TidyuqError, match="more than once"):
        tq.risk_control(rows.assign(**{".row": np.arange(200) // 2}), "y", **wanted)
    fits = tq.fit_resamples(tq.vfold_cv(rows, seed=1), MODEL)
    for several in (fits, tq.collect_predictions(fits)):
        with pytest.raises(tq.TidyuqError, match="several fits.*add_risk_control"):
            tq.risk_control(several, "y", **wanted)
    with pytest.raises(tq.TidyuqError, match="abstain=True"):
        tq.risk_control(rows, "y", metric=tq.accuracy, at_least=0.5)
    with pytest.raises(tq.TidyuqError, match="one fitted model"):
        tq.add_step(MODEL, tq.risk_control(rows, "y", **wanted))
    wary = tq.add_risk_control(MODEL, **wanted)
    with pytest.raises(tq.TidyuqError, match="void its guarantee"):
        tq.add_threshold(wary, 0.3)
    with pytest.raises(tq.TidyuqError, match="cannot follow"):
        tq.add_calibration(wary)
    with pytest.raises(tq.TidyuqError, match="counts rows"):
        wary.fit(rows.assign(w=np.linspace(0.1, 2, 200)), weights="w", seed=1)
    sites = tq.group_vfold_cv(rows.assign(site=np.arange(200) // 10), "site", 2, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="independent"):
        tq.fit_resamples(sites, wary)
    with pytest.warns(tq.TidyuqWarning, match="independent"):
        tq.risk_control(tq.last_fit(sites["splits"][0], MODEL), **wanted)


def test_a_workflow_and_a_fit_get_the_rule_that_the_function_gives(frame):
    train, held_out = (frame(rows_of(400, seed)[["x", "y"]]) for seed in (1, 2))
    fit, wanted = MODEL.fit(train), promise(tq.precision, 0.7)
    rule = tq.risk_control(fit.augment(held_out), "y", **wanted)
    whole = tq.add_risk_control(MODEL, **wanted).fit(train, calibration=held_out)
    expected = rule.predict(fit.augment(train))[".pred_class"].to_list()
    assert whole.steps[0].threshold == rule.threshold
    for one in (whole, tq.add_step(fit, rule)):
        assert one.predict(train)[".pred_class"].to_list() == expected


def test_resampling_scores_the_rule_and_counts_a_bootstraps_copies_once():
    wary = tq.add_risk_control(MODEL, **promise(tq.sens, 0.8))
    scores = tq.collect_metrics(tq.fit_resamples(tq.bootstraps(rows_of(800), 5, seed=1), wary))
    assert scores.set_index(".metric").loc["sens", "mean"] > 0.8


def test_after_a_change_of_prevalence_only_sens_and_spec_are_controlled():
    rows = rows_of(600)
    rarer = tq.cal_estimate_prior(rows, "y", prevalence=0.1)
    shifted, fit = tq.add_step(MODEL, rarer), tq.add_step(MODEL.fit(rows), rarer)
    for metric in (tq.sens, tq.spec):
        tq.add_risk_control(shifted, **promise(metric, 0.7))
        tq.add_step(fit, tq.risk_control(rows, "y", **promise(metric, 0.7)))
    for later in (
        partial(tq.add_risk_control, shifted, **promise(tq.precision, 0.7)),
        partial(tq.add_risk_control, shifted, **promise(tq.accuracy, 0.7)),
        partial(tq.add_step, fit, tq.risk_control(rows, "y", **promise(tq.precision, 0.7))),
        partial(tq.add_threshold, shifted, costs={"fn": 2, "fp": 1}),
        partial(tq.add_calibration, shifted),
    ):
        with pytest.raises(tq.TidyuqError, match="change of prevalence"):
            later()
