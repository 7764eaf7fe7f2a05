"""Probabilities for another prevalence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from support import as_pandas, values

import tidyuq as tq


def two_classes(n, prevalence, seed=0, slope=2.0, shift=0.0):
    """The default model is the true one where the prevalence is a half."""
    random = np.random.default_rng(seed)
    y = (random.random(n) < prevalence) * 1
    return pd.DataFrame({"y": y, ".pred_1": expit(slope * random.normal(2 * y - 1) + shift)})


def three_classes(n, shares, seed):
    random = np.random.default_rng(seed)
    y = random.choice(3, n, p=shares)
    chances = softmax(2 * random.normal(2 * np.eye(3)[y]), axis=1)
    return pd.DataFrame(chances).add_prefix(".pred_").assign(y=y)


@pytest.mark.parametrize(("event", "prevalence"), [(1, 0.1), (0, 0.9), (1, {0: 0.9, "1": 0.1})])
def test_calibrated_rows_get_bayes_rule(event, prevalence, frame):
    p = np.repeat(np.arange(0.05, 1, 0.1), 20)
    data = frame({"y": (np.tile(np.arange(20), 10) < np.round(20 * p)) * 1, ".pred_1": p})
    rarer = tq.cal_estimate_prior(data, "y", prevalence=prevalence, event=event)
    assert_allclose(values(rarer.predict(data), ".pred_1"), p / (p + 9 * (1 - p)), rtol=1e-6)


def test_class_weights_in_the_model_are_undone():
    weighted, new = two_classes(2000, 0.5, shift=3), two_classes(50, 0.1, 1, shift=3)
    plain = tq.cal_estimate_prior(two_classes(2000, 0.5), "y", prevalence=0.1)
    found = tq.cal_estimate_prior(weighted, "y", prevalence=0.1).predict(new)
    assert_allclose(found, plain.predict(two_classes(50, 0.1, 1)), rtol=1e-6)


@pytest.mark.parametrize("slope", [2, 0.5, 8])
def test_the_prevalence_is_estimated_even_if_the_model_is_not_calibrated(slope, frame):
    new = frame(two_classes(20_000, 0.1, 1, slope).drop(columns="y"))
    found = tq.cal_estimate_prior(frame(two_classes(20_000, 0.5, 0, slope)), "y", new_data=new)
    assert found.prevalence["1"] == pytest.approx(0.1, abs=0.012)
    assert values(found.predict(new), ".pred_1").mean() == pytest.approx(
        found.prevalence["1"], 0.01
    )


def test_several_classes(frame):
    old, new = three_classes(5000, [1 / 3] * 3, 0), three_classes(5000, [0.7, 0.2, 0.1], 1)
    for how in ({"new_data": frame(new)}, {"prevalence": {0: 0.7, 1: 0.2, 2: 0.1}}):
        found = as_pandas(tq.cal_estimate_prior(frame(old), "y", **how).predict(frame(new)))
        assert_allclose(found.mean(), [0.7, 0.2, 0.1], atol=0.02)


@pytest.mark.parametrize("slope", [0, 2])
def test_an_estimate_that_the_rows_do_not_support_gets_a_warning(slope):
    old, new = two_classes(200, 0.5, 0, slope), two_classes(100, 0.005, 1, slope)
    with pytest.warns(tq.TidyuqWarning, match="standard error"):
        tq.cal_estimate_prior(old, "y", new_data=new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"prevalence": 5}, "write 0.05"),
        ({"prevalence": {0: 0.5, 2: 0.5}}, 'each of "0", "1"'),
        ({"prevalence": {0: 0.5, 1: 0.1}}, "add up to 0.6"),
    ],
)
def test_a_wrong_prevalence_is_refused(options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.cal_estimate_prior(two_classes(50, 0.5), "y", **options)


def test_noise_does_not_take_a_share_to_0():
    """So weak a model puts the unshrunk estimate below 0 in about a quarter of samples."""
    found = []
    for seed in range(20):
        old, new = (two_classes(600, 0.05, 2 * seed + at) for at in (0, 1))
        for rows in (old, new):
            rows[".pred_1"] = expit(np.random.default_rng(rows["y"].sum()).normal(rows["y"] / 2))
        with pytest.warns(tq.TidyuqWarning, match="standard error"):
            found.append(tq.cal_estimate_prior(old, "y", new_data=new).prevalence["1"])
    assert min(found) > 0.005
    assert np.median(found) == pytest.approx(0.05, abs=0.02)


def test_the_fits_of_the_folds_predict_the_new_rows(frame):
    """The penalty makes a fit on all rows bolder than those on half of them."""
    old, new = (
        frame(two_classes(4000, share, seed).rename(columns={".pred_1": "x"}))
        for seed, share in enumerate([0.5, 0.1])
    )
    model = tq.workflow("y ~ x", LogisticRegression(alpha=500))
    fits, served = tq.fit_resamples(tq.vfold_cv(old, 2, seed=1), model), model.fit(old).augment(new)
    for rows in (new, served):
        found = tq.cal_estimate_prior(fits, new_data=rows)
        assert found.prevalence["1"] == pytest.approx(0.1, abs=0.02)
    with pytest.raises(tq.TidyuqError, match="several fits"):
        tq.cal_estimate_prior(tq.collect_predictions(fits), "y", new_data=served)


def test_a_subgroup_by_a_predictor_is_not_taken_for_another_prevalence():
    old, new = two_classes(3000, 0.5), two_classes(3000, 0.5, 1)
    with pytest.warns(tq.TidyuqWarning, match="other shares of the classes do not explain"):
        tq.cal_estimate_prior(old, "y", new_data=new[new[".pred_1"].between(0.2, 0.95)])


def test_an_estimate_needs_to_know_what_whole_weights_are():
    rows = two_classes(200, 0.5).assign(n=[1, 3] * 100)
    with pytest.raises(tq.TidyuqError, match="frequency_weights"):
        tq.cal_estimate_prior(rows, "y", new_data=rows, weights="n")
