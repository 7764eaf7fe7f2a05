"""Agreement with R's probably, scikit-learn, statsmodels and the venn-abers package."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from calibration_support import (
    estimator,
    isotonic_peer,
    pred_columns,
    pred_matrix,
    predictions,
    validator,
)
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from support import as_pandas, reference, values

import tidyuq as tq


def early_and_late(name, frame):
    data = reference(name)
    early = data["fold"] <= "Fold07"
    return frame(data[early]), frame(data[~early])


def r_folds(frame):
    data = reference("binary_input")
    folds = [(data["fold"] == fold).to_numpy() for fold in sorted(set(data["fold"]))]
    return tq.manual_rset(frame(data), [(np.flatnonzero(~f), np.flatnonzero(f)) for f in folds])


@pytest.mark.parametrize(
    ("column", "family", "options"),
    [
        ("logistic", "logistic", {"scale": "probability"}),
        ("beta", "beta", {}),
        ("beta_no_location", "beta", {"location_params": 0}),
        ("beta_one_shape", "beta", {"shape_params": 1}),
        ("beta_one_shape", "logistic", {}),
    ],
)
def test_two_class_maps_match_r(column, family, options, frame):
    early, late = early_and_late("binary_input", frame)
    calibrated = tq.cal_apply(late, estimator(family)(early, "truth", **options))
    assert_allclose(
        values(calibrated, ".pred_PS"), reference("binary_calibrated")[column], atol=1e-6
    )


def test_multinomial_matches_r(frame):
    early, late = early_and_late("multiclass_input", frame)
    calibrator = tq.cal_estimate_multinomial(early, "truth", scale="probability", penalty=0)
    expected = reference("multiclass_calibrated")
    assert_allclose(as_pandas(calibrator.predict(late))[expected.columns], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "options"), [("logistic", {"scale": "probability"}), ("beta", {})]
)
def test_validation_matches_r(family, options, frame):
    metrics = tq.metric_set(tq.brier_class, tq.mn_log_loss, tq.roc_auc)
    result = validator(family)(r_folds(frame), "truth", metrics=metrics, **options)
    ours = as_pandas(tq.collect_metrics(result))
    theirs = reference("binary_validate").query("method == @family")
    assert list(ours[".metric"] + ours[".type"]) == list(theirs[".metric"] + theirs[".type"])
    gaps = np.abs(ours[["mean", "n", "std_err"]].to_numpy() - theirs[["mean", "n", "std_err"]])
    # The next test accounts for the wider gap in Platt's AUC.
    assert (gaps.max(axis=1) < [1e-6] * 5 + [2e-4 if options else 1e-6]).all()


def test_platts_auc_differs_from_rs_only_by_pairs_that_rounding_ties():
    """A rising map cannot change an AUC, yet R's changes too.

    230 scores are within 1e-14 of 1. The map brings neighbours closer than doubles can be, and
    which of them then tie turns on the last digits of the coefficients.
    """
    result = tq.cal_validate_logistic(r_folds(pd.DataFrame), "truth", scale="probability")
    in_doubt = []
    for _, fold in tq.collect_predictions(result).groupby("id"):
        before, after = (
            np.subtract.outer(*(rows[".pred_PS"].to_numpy() for _, rows in one.groupby("truth")))
            for _, one in fold.groupby(".type", sort=False)
        )
        is_close = (before != 0) & (np.abs(before) < 2e-15)
        assert (np.sign(after) == np.sign(before))[~is_close].all()
        assert (before * after >= 0).all()
        in_doubt.append(is_close.mean() / 2)
    theirs = reference("binary_validate").query("method == 'logistic' and `.metric` == 'roc_auc'")
    assert 1e-6 < np.ptp(theirs["mean"]) < np.mean(in_doubt)


@pytest.mark.parametrize("scale", ["logit", "probability"])
def test_the_smooth_map_validates_as_well_as_rs(scale, frame):
    result = tq.cal_validate_logistic(r_folds(frame), "truth", smooth=True, scale=scale)
    theirs = reference("binary_validate").set_index(["method", ".metric", ".type"])["mean"]
    ours = values(tq.collect_metrics(result), "mean")[1]
    assert ours < theirs["logistic_smooth", "brier_class", "calibrated"] + 0.002


def test_isotonic_matches_scikit_learn(frame):
    early, late = early_and_late("binary_input", frame)
    is_event = as_pandas(early)["truth"] == "PS"
    peer = IsotonicRegression(out_of_bounds="clip").fit(values(early, ".pred_PS"), is_event)
    ours = tq.cal_estimate_isotonic(early, "truth").predict(late)
    assert_allclose(values(ours, ".pred_PS"), peer.predict(values(late, ".pred_PS")), atol=1e-9)


def test_isotonic_regression_matches_scikit_learn_under_any_column_name(frame):
    data, new = (
        predictions("numbers", seed=s).round(1).rename(columns={".pred": "f"}) for s in (0, 1)
    )
    peer = IsotonicRegression(out_of_bounds="clip").fit(data["f"], data["y"], data["w"])
    ours = tq.cal_estimate_isotonic(frame(data), "y", "f", weights="w").predict(frame(new))
    assert_allclose(values(ours, "f"), peer.predict(new["f"]), atol=1e-12)


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose inputs are its probabilities."""

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, x):
        return x

    def predict(self, x):
        return self.classes_[x.argmax(axis=1)]


@pytest.mark.parametrize("task", ["two classes", "several classes"])
def test_isotonic_is_scikit_learns_but_for_its_ends(task, frame):
    data, new = predictions(task), predictions(task, seed=1)
    peer = [isotonic_peer(data[c], ".pred_" + data["y"] == c, new[c]) for c in pred_columns(task)]
    ours = tq.cal_estimate_isotonic(frame(data), "y").predict(frame(new))
    assert_allclose(pred_matrix(ours, task), (peer / np.sum(peer, axis=0)).T, atol=1e-6)


@pytest.mark.parametrize("task", ["two classes", "several classes"])
def test_temperature_matches_scikit_learns_calibrated_classifier(task, frame):
    data, new = predictions(task), predictions(task, seed=1)
    data, new = (one[pred_matrix(one, task).min(axis=1) > 1e-6] for one in (data, new))
    x, y = pred_matrix(data, task), (".pred_" + data["y"]).map(pred_columns(task).index)
    peer = CalibratedClassifierCV(FrozenEstimator(Given().fit(x, y)), method="temperature").fit(
        x, y
    )
    ours = tq.cal_estimate_temperature(frame(data), "y").predict(frame(new))
    assert_allclose(pred_matrix(ours, task), peer.predict_proba(pred_matrix(new, task)), atol=1e-6)


def test_multinomial_is_a_regression_on_log_ratios(frame):
    task = "several classes"
    data = predictions(task)
    logs = np.log(pred_matrix(data, task))
    x, y = logs[:, 1:] - logs[:, :1], (".pred_" + data["y"]).map(pred_columns(task).index)
    peer = sm.MNLogit(y.to_numpy(), sm.add_constant(x)).fit(disp=0)
    ours = tq.cal_estimate_multinomial(frame(data), "y", penalty=0).predict(frame(data))
    assert_allclose(pred_matrix(ours, task), peer.predict(), atol=1e-7)


@pytest.mark.parametrize("family", ["logistic", "multinomial"])
@pytest.mark.parametrize(("scale", "link"), [("logit", logit), ("probability", np.asarray)])
def test_platt_scaling_is_a_glm(family, scale, link, frame):
    data = predictions("two classes")
    x = sm.add_constant(link(data[".pred_yes"]))
    peer = sm.GLM((data["y"] == "yes") * 1, x, sm.families.Binomial()).fit()
    ours = estimator(family)(frame(data), "y", scale=scale).predict(frame(data))
    assert_allclose(values(ours, ".pred_yes"), peer.predict(), atol=1e-7)


def test_linear_calibration_is_least_squares(frame):
    data = predictions("numbers")
    line = np.polyval(np.polyfit(data[".pred"], data["y"], 1), data[".pred"])
    assert_allclose(values(tq.cal_estimate_linear(frame(data), "y").predict(data), ".pred"), line)


def test_venn_abers_matches_the_package(frame):
    """The file holds what venn-abers 1.5.4 gives for every tenth of these rows."""
    early, late = early_and_late("binary_input", frame)
    theirs = pd.read_csv(Path(__file__).with_name("venn_abers_package.csv"))
    ours = as_pandas(tq.cal_estimate_venn_abers(early, "truth").predict(late))[::10]
    assert_allclose(ours[[".pred_PS", ".pred_PS_lower", ".pred_PS_upper"]], theirs, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_venn_abers_equals_refitting_with_each_label(seed, frame):
    random = np.random.default_rng(seed)
    p, w = random.integers(1, 15, 40) / 16, random.uniform(0.2, 2, 40)
    y, new = (random.random(40) < p) * 1, np.arange(0, 33) / 32
    calibrator = tq.cal_estimate_venn_abers(frame({"y": y, ".pred_1": p, "w": w}), "y", weights="w")
    ours = calibrator.predict(frame({".pred_0": 1 - new, ".pred_1": new}))
    for label, end, other in [(0, "lower", "upper"), (1, "upper", "lower")]:
        refits = [
            IsotonicRegression()
            .fit([*p, one], [*y, label], [*(w * w.sum() / (w @ w)), 1])
            .predict([one])[0]
            for one in new
        ]
        assert_allclose(values(ours, f".pred_1_{end}"), refits, atol=1e-12)
        assert_allclose(1 - values(ours, f".pred_0_{other}"), refits, atol=1e-12)
