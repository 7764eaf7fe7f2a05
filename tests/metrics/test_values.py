"""Metrics against R, scikit-learn, statsmodels and hand calculation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics as sk
from support import as_pandas, by_key, calibrated_rows, reference, values

import tidyuq as tq


def value(metric, data, *args, **options):
    (found,) = values(metric(data, "y", *args, **options), ".estimate")
    return found


def trapezoids(truth, estimate):
    """yardstick's area under the precision-recall curve."""
    precision, recall, _ = sk.precision_recall_curve(truth, estimate)
    return sk.auc(recall, precision)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_classification_metrics_equal_yardstick(kind, frame):
    expected = reference(f"{kind}_metrics")
    ours = {name: getattr(tq, name) for name in expected[".metric"]}
    if "pr_auc" in ours:
        ours["pr_auc"] = tq.new_metric(trapezoids, "pr_auc", type="prob")
    every = tq.metric_set(*ours.values())
    found = as_pandas(every(frame(reference(f"{kind}_input")), "truth"))
    pd.testing.assert_frame_equal(
        found[expected.columns], expected, check_dtype=False, atol=1e-9, rtol=0
    )


def test_regression_metrics_equal_yardstick(frame):
    rows = reference("regression_input")
    x, train = sm.add_constant(rows.drop(columns=["y", "set"])), rows["set"] == "train"
    rows[".pred"] = sm.OLS(rows["y"][train], x[train]).fit().predict(x)
    every = tq.metric_set(tq.rmse, tq.mae, tq.rsq, tq.rsq_trad)
    found = every(frame(rows[rows["set"] == "test"]), "y")
    expected = by_key(reference("regression_metrics"), ".metric", ".estimate")
    assert by_key(found, ".metric", ".estimate") == pytest.approx(expected, abs=1e-8)


def test_macro_means_equal_scikit_learn(frame):
    rows = reference("multiclass_input").rename(columns={"truth": "y"})
    y, guess, data = rows["y"], rows[".pred_class"], frame(rows)
    recall = sk.recall_score(y, guess, average="macro")
    specificity = np.mean([sk.recall_score(y != one, guess != one) for one in set(y)])
    areas = [sk.average_precision_score(y == one, rows[f".pred_{one}"]) for one in set(y)]
    assert value(tq.sens, data) == pytest.approx(recall)
    assert value(tq.spec, data) == pytest.approx(specificity)
    assert value(tq.j_index, data) == pytest.approx(recall + specificity - 1)
    assert value(tq.precision, data) == pytest.approx(sk.precision_score(y, guess, average="macro"))
    assert value(tq.pr_auc, data) == pytest.approx(np.mean(areas))


def test_areas_with_ties_and_fractional_weights_equal_scikit_learn(frame):
    random = np.random.default_rng(0)
    p, w = random.random(300).round(1), random.random(300)
    y = (random.random(300) < p) * 1
    data = frame({"y": y, "p": p, "w": w})
    expected = sk.average_precision_score(y, p, sample_weight=w)
    assert value(tq.pr_auc, data, "p", weights="w") == pytest.approx(expected)
    expected = sk.roc_auc_score(y, p, sample_weight=w)
    assert value(tq.roc_auc, data, "p", weights="w") == pytest.approx(expected)


def test_brier_of_three_rows(frame):
    data = frame({"y": [0, 1, 1], ".pred_1": [0.2, 0.7, 0.9]})
    assert value(tq.brier_class, data) == pytest.approx(0.14 / 3)


def test_auc_of_backward_scores_is_zero(frame):
    assert value(tq.roc_auc, frame({"y": [1, 1, 0, 0], ".pred_1": [0.1, 0.2, 0.8, 0.9]})) == 0


def test_tiny_probabilities_of_the_other_class_keep_their_order(frame):
    data = frame({"y": [1, 1, 0, 0], ".pred_0": [1e-40, 1e-35, 1e-30, 1e-25]})
    assert value(tq.roc_auc, data) == value(tq.pr_auc, data) == 1


def test_one_class_has_losses_but_no_auc(frame):
    data = frame({"y": [1, 1], ".pred_1": [0.9, 0.7]})
    assert value(tq.brier_class, data) == pytest.approx(0.05)
    assert value(tq.mn_log_loss, data) == pytest.approx(0.23102, abs=1e-5)
    for metric in (tq.roc_auc, tq.cal_slope, tq.cal_intercept):
        with pytest.warns(tq.TidyuqWarning, match="is missing"):
            assert np.isnan(value(metric, data))


def test_log_loss_clips_at_machine_epsilon(frame):
    data = frame({"y": [1, 0], ".pred_1": [0.0, 1.0]})
    assert value(tq.mn_log_loss, data) == pytest.approx(52 * np.log(2))


@pytest.mark.parametrize("metric", [tq.precision, tq.mcc])
def test_never_predicting_the_event_leaves_some_metrics_undefined(metric, frame):
    with pytest.warns(tq.TidyuqWarning, match="is missing.*predicted"):
        assert np.isnan(value(metric, frame({"y": [0, 1, 1], ".pred_class": [0, 0, 0]})))


def test_a_mean_over_classes_names_the_class_that_never_occurs(frame):
    data = frame({"y": list("aabbb"), ".pred_class": list("aabbc")})
    with pytest.warns(tq.TidyuqWarning, match='leaves out the class "c"'):
        assert value(tq.sens, data) == pytest.approx((1 + 2 / 3) / 2)


@pytest.mark.parametrize(("y", "guess"), [("aabbc", "aabbb"), ("aabbb", "aabbc")])
def test_a_class_that_is_never_found_counts_as_zero(frame, y, guess):
    y, guess = list(y), list(guess)
    for metric, peer in [(tq.precision, sk.precision_score), (tq.f_meas, sk.f1_score)]:
        expected = peer(y, guess, average="macro", zero_division=0)
        assert value(metric, frame({"y": y, ".pred_class": guess})) == pytest.approx(expected)


def test_never_predicting_the_event_has_an_f1_of_zero(frame):
    assert value(tq.f_meas, frame({"y": [0, 1, 1], ".pred_class": [0, 0, 0]})) == 0


def test_a_constant_prediction_has_the_prevalence_as_its_pr_auc(frame):
    data = frame({"y": [1] * 3 + [0] * 97, ".pred_1": [0.4] * 100})
    assert value(tq.pr_auc, data) == pytest.approx(0.03)


def test_only_rows_that_count_are_reported_as_left_out(frame):
    data = frame({"y": [1.0, 2, None], ".pred": [2.0, 5, 1], "n": [1, 3, 0], "w": [None, 1, 1.0]})
    assert value(tq.mae, data, weights=tq.frequency_weights("n")) == 2.5
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        assert value(tq.mae, data, weights=tq.importance_weights("w")) == 2


@pytest.mark.parametrize("metric", [tq.rsq, tq.rsq_trad])
def test_a_constant_outcome_names_its_group(metric, frame):
    data = frame({"y": [0.1, 0.1, 0.1, 1, 2], ".pred": [1, 2, 3, 1, 2], "g": list("aaabb")})
    with pytest.warns(tq.TidyuqWarning, match='1 of the groups, such as g = "a"'):
        found = values(metric(data, "y", by="g"), ".estimate")
    assert found == pytest.approx([np.nan, 1], nan_ok=True)


def test_calibrated_rows_have_no_calibration_error(frame):
    found = tq.metric_set(tq.ece, tq.cal_slope, tq.cal_intercept)(frame(calibrated_rows()), "y")
    assert values(found, ".estimate") == pytest.approx([0, 1, 0], abs=1e-7)


def test_slope_and_intercept_equal_statsmodels(frame):
    random = np.random.default_rng(2)
    x = random.normal(0, 6, 500)
    y = (random.random(500) < expit(0.3 * x - 2)) * 1
    data, family = frame({"y": y, ".pred_1": expit(x)}), sm.families.Binomial()
    slope = sm.GLM(y, sm.add_constant(x), family).fit().params[1]
    shift = sm.GLM(y, np.ones(500), family, offset=x).fit(method="bfgs", gtol=1e-10).params[0]
    assert value(tq.cal_slope, data) == pytest.approx(slope, abs=1e-6)
    assert value(tq.cal_intercept, data) == pytest.approx(shift, abs=1e-6)
    assert value(tq.cal_intercept, data, event=0) == pytest.approx(-shift, abs=1e-6)


def test_exact_zeros_and_ones_do_not_flatten_the_slope(frame):
    rows = calibrated_rows()
    y, p = np.r_[rows["y"], 0, 1, 0, 1], np.r_[rows[".pred_1"], 0, 0, 1, 1]
    x = sm.add_constant(logit(np.clip(p, 0.025, 0.975)))
    expected = sm.GLM(y, x, sm.families.Binomial()).fit().params[1]
    assert value(tq.cal_slope, frame({"y": y, ".pred_1": p})) == pytest.approx(expected, abs=1e-6)


def test_separated_classes_have_no_slope(frame):
    with pytest.warns(tq.TidyuqWarning, match="do not overlap"):
        assert np.isnan(
            value(tq.cal_slope, frame({"y": [0, 0, 1, 1], ".pred_1": [0.1, 0.5, 0.5, 0.9]}))
        )


def test_calibration_metrics_of_three_classes(frame):
    data = frame({"y": list("abbc"), ".pred_a": [0.5] * 4, ".pred_b": 0.25, ".pred_c": 0.25})
    assert value(tq.ece, data) == pytest.approx(0.25)
    assert value(tq.cal_intercept, data) == pytest.approx(2 * np.log(3) / 3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("column", "p"), [(".pred_1", [0.25, 0.3]), (".pred_0", [0.75, 0.7])])
def test_a_probability_on_an_edge_is_in_the_lower_bin(column, p, dtype, frame):
    data = frame({"y": [1, 0], column: np.array(p, dtype)})
    assert value(tq.ece, data) == pytest.approx(0.5 - 0.275, abs=1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
def test_many_rows_are_summed_in_pieces_to_the_same_values(weights, frame):
    random = np.random.default_rng(0)
    y, w = np.sort(random.normal(5, 1, 70_001)), random.random(70_001)
    guess = y + random.normal(size=len(y))
    data, w = frame({"y": y, ".pred": guess, "w": w}), w if weights else None
    ours = tq.metric_set(tq.rmse, tq.mae, tq.rsq_trad, tq.rsq)(data, "y", weights=weights)
    (yy, yg), (_, gg) = np.cov(y, guess, aweights=w)
    square, size = (np.average(np.abs(y - guess) ** power, weights=w) for power in (2, 1))
    variance = np.cov(y, aweights=w, ddof=0)
    expected = [np.sqrt(square), size, 1 - square / variance, yg**2 / (yy * gg)]
    assert list(ours[".estimate"]) == pytest.approx(expected, rel=1e-10)


def test_a_long_weighted_ranking_equals_scikit_learn(frame):
    random = np.random.default_rng(0)
    p = random.random(6000).round(3)
    y, w = (random.random(6000) < p) * 1, 0.1 + p**2
    ours = tq.roc_auc(frame({"y": y, ".pred_1": p, "w": w}), "y", weights="w")
    assert ours[".estimate"][0] == pytest.approx(sk.roc_auc_score(y, p, sample_weight=w))


@pytest.mark.parametrize("metric", [tq.rsq, tq.rsq_trad])
def test_r_squared_keeps_its_digits_and_takes_no_rounding_for_spread(metric, frame):
    y, guess = np.array([1.0, 2, 6, 3]), np.array([2.0, 2, 5, 3])
    near, far = (metric(frame({"y": y + by, ".pred": guess + by}), "y") for by in (0, 1e10))
    assert far[".estimate"][0] == pytest.approx(near[".estimate"][0])
    for flat in np.arange(1, 12) / 7:
        y, w = [flat, flat, flat, 9, 9, 9, 9], [0.1, 0.7, 0.3, 0, 0, 0, 0]
        with pytest.warns(tq.TidyuqWarning, match="all equal"):
            metric(frame({"y": y, ".pred": range(7), "w": w}), "y", weights="w")


def test_a_row_that_lacks_any_probability_is_left_out(frame):
    data = frame({"y": [0, 1, 1], ".pred_0": [0.8, 0.3, 0.1], ".pred_1": [0.2, 0.7, np.nan]})
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        assert tq.brier_class(data, "y")[".estimate"][0] == pytest.approx(0.065)


def test_probabilities_rounded_past_an_end_are_that_end(frame):
    data = frame({"y": [0, 1], ".pred_1": [-1e-7, 1 + 1e-7]})
    assert tq.brier_class(data, "y")[".estimate"][0] == 0


def test_a_class_that_a_group_lacks_adds_nothing_to_its_mean(frame):
    data = frame({"y": list("aabbc"), ".pred_class": list("abbbc"), "g": [1, 1, 1, 1, 2]})
    with pytest.warns(tq.TidyuqWarning, match="spec is missing for 1 of the groups"):
        assert tq.spec(data, "y", by="g")[".estimate"][0] == pytest.approx(0.75)
