"""Calibrators with few rows for each class, few events, or very many groups."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from support import values

import tidyuq as tq


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(tol=0.01), RandomForestClassifier(20, random_state=1), GaussianNB()],
    ids=["logistic", "forest", "bayes"],
)
def test_multinomial_calibration_does_no_harm_on_300_digits(model):
    x, y = load_digits(return_X_y=True)
    train, rest = np.split(np.random.default_rng(0).permutation(len(y)), [700])
    chances = model.fit(x[train], y[train]).predict_proba(x[rest])
    rows = pd.DataFrame(chances).add_prefix(".pred_").assign(y=y[rest])
    score, new = tq.metric_set(tq.brier_class, tq.mn_log_loss), rows[300:]
    after = tq.cal_estimate_multinomial(rows[:300], "y").augment(new)
    assert (score(after, "y")[".estimate"] < 1.03 * score(new, "y")[".estimate"]).all()


def test_multinomial_calibration_copes_with_a_class_that_has_no_rows():
    random = np.random.default_rng(0)
    logits = random.normal([0, 0, 0, -6], 1, (5000, 4))
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    rows = pd.DataFrame(softmax(2 * logits, axis=1)).add_prefix(".pred_").assign(y=y)
    few = rows[y < 3][:300]
    found = tq.cal_estimate_multinomial(few, "y").predict(rows).to_numpy()
    before, after = (
        np.abs(one - softmax(logits, axis=1)).mean() for one in (softmax(2 * logits, axis=1), found)
    )
    assert after < before / 2
    with pytest.raises(tq.TidyuqError, match='no row of class "3"'):
        tq.cal_estimate_multinomial(few, "y", penalty=0)


def test_the_penalty_runs_from_maximum_likelihood_to_temperature_scaling():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (3000, 3))
    y = (logits * [0.3, 0.5, 0.9] + [1, 0, 0] + random.gumbel(size=(3000, 3))).argmax(axis=1)
    rows = pd.DataFrame(softmax(logits, axis=1)).add_prefix(".pred_").assign(y=y)
    free, usual, held = (
        tq.cal_estimate_multinomial(rows, "y", penalty=one).predict(rows).to_numpy()
        for one in (0, "auto", 1e9)
    )
    assert_allclose(held, tq.cal_estimate_temperature(rows, "y").predict(rows), atol=1e-3)
    assert 0 < np.abs(usual - free).mean() < 0.15 * np.abs(held - free).mean()
    with pytest.raises(tq.TidyuqError, match="`penalty`.*not -1"):
        tq.cal_estimate_multinomial(rows, "y", penalty=-1)


def test_a_spline_on_few_events_is_about_as_good_as_a_line():
    random, losses = np.random.default_rng(0), []
    grid = pd.DataFrame({".pred_1": expit(random.normal(-3, 1.5, 500))})
    true = grid[".pred_1"].to_numpy()
    for _ in range(40):
        p = expit(random.normal(-3, 1.5, 100))
        rows = pd.DataFrame({"y": (random.random(100) < p) * 1, ".pred_1": p})
        maps = (tq.cal_estimate_logistic(rows, "y", smooth=one) for one in (False, True))
        found = [values(one.predict(grid), ".pred_1") for one in maps]
        losses.append([-np.mean(true * np.log(q) + (1 - true) * np.log1p(-q)) for q in found])
    line, spline = np.mean(losses, axis=0)
    assert spline < 1.01 * line


def small_groups(count):
    """Some are separated, fall, have exact zeros and ones, or need a slope held at 0."""
    random, size = np.random.default_rng(0), 14
    p = random.beta(1, 1, count * size)
    p[: len(p) // 3] = p[: len(p) // 3].round(1)
    y = (random.random(len(p)) < 0.1 + 0.8 * p) * 1
    y[::size], y[1::size] = 0, 1
    names = np.repeat([f"shop {chr(97 + at % 26) * (1 + at // 26)}" for at in range(count)], size)
    rows = pd.DataFrame({"y": y, ".pred_1": p, "g": names, "w": random.uniform(0.5, 2, len(p))})
    return rows.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("beta", {}),
        ("beta", {"location_params": 0, "weights": "w"}),
        ("beta", {"shape_params": 1, "event": 0}),
        ("logistic", {}),
        ("temperature", {}),
        ("isotonic", {}),
    ],
)
def test_many_groups_get_their_own_maps_and_one_warning(family, options):
    rows, estimate = small_groups(80), getattr(tq, f"cal_estimate_{family}")
    with pytest.warns(tq.TidyuqWarning, match=r'g = "shop.*holds for \d+ other groups') as said:
        found = estimate(rows, "y", by="g", **options).predict(rows)[".pred_1"]
    assert len(said) == 1
    with warnings.catch_warnings(action="ignore"):
        for _, own in rows.groupby("g"):
            alone = estimate(own, "y", **options).predict(own)[".pred_1"]
            assert_allclose(found[own.index], alone, atol=1e-6)


def overconfident(n_classes):
    """Naive Bayes counts each of the four copies of a predictor as new evidence."""
    random = np.random.default_rng(0)
    y = np.arange(1200) % n_classes
    x = random.normal(y)
    return pd.DataFrame({"y": [f"c{one}" for one in y], **dict.fromkeys("abcd", x)})


@pytest.mark.parametrize(("n_classes", "absent"), [(4, ["c3"]), (41, [])])
def test_auto_chooses_among_the_methods_that_can_be_fitted(n_classes, absent):
    rows = overconfident(n_classes)
    model, held_out = tq.workflow("y ~ .", GaussianNB()), rows[600:].query("y not in @absent")
    with warnings.catch_warnings(action="ignore", category=tq.TidyuqWarning):
        fit = tq.add_calibration(model).fit(rows[:600], calibration=held_out, seed=1)
    before, after = (
        tq.brier_class(one.augment(held_out), "y")[".estimate"].item()
        for one in (model.fit(rows[:600]), fit)
    )
    assert after < 0.95 * before
