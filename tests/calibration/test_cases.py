"""Awkward but ordinary calibration data."""

import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from calibration_support import estimator, pred_columns, pred_matrix, predictions
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, softmax
from support import as_pandas, calibrated_rows, values

import tidyuq as tq
from tidyuq.calibration.method import AgainstRest
from tidyuq.calibration.methods.isotonic import Polyline

SEVERAL = "several classes"


@pytest.fixture
def mapped(frame):
    """What a method, estimated on scores `p` and outcomes `y`, makes of `new`."""

    def calibrate(family, p, y, new=None, **options):
        calibrator = estimator(family)(frame({"y": y, ".pred_1": p}), "y", **options)
        return values(calibrator.predict(frame({".pred_1": p if new is None else new})), ".pred_1")

    return calibrate


@pytest.mark.parametrize(
    ("family", "options"),
    [("logistic", {}), ("logistic", {"smooth": True}), ("beta", {}), ("temperature", {})],
)
def test_a_calibrated_model_is_left_alone(family, options, mapped):
    p = np.repeat([0.01, 0.1, 0.5, 0.9, 0.99], 100)
    y = (np.tile(np.arange(100), 5) < np.round(100 * p)) * 1
    assert_allclose(mapped(family, p, y, **options), p, atol=1e-7)


def test_isotonic_pools_violators(mapped):
    result = mapped("isotonic", np.arange(1, 9) / 10, [0, 0, 1, 0, 0, 1, 1, 1])
    assert_allclose(result, [1 / 8, 1 / 8, 1 / 3, 1 / 3, 1 / 3, 5 / 6, 5 / 6, 5 / 6])


def test_isotonic_pools_ties_in_any_order(mapped):
    for rows in set(permutations([(0.2, 1), (0.2, 1), (0.2, 0), (0.6, 0)])):
        with pytest.warns(tq.TidyuqWarning):
            assert_allclose(mapped("isotonic", *zip(*rows, strict=True)), 0.5)


@pytest.mark.filterwarnings("ignore:The scores separate")
@pytest.mark.parametrize("family", ["isotonic", "isotonic_boot", "venn_abers", "beta", "logistic"])
def test_subnormal_scores_give_a_finite_rising_map(family, mapped):
    new = [0, 5e-321, 1e-320, 1.5e-320, 2e-320, 0.5, 1]
    result = mapped(family, [0, 1e-320, 2e-320, 1], [0, 1, 0, 1], new)
    assert np.isfinite(result).all()
    assert (np.diff(result) >= 0).all()


def test_exact_zeros_and_ones_do_not_flatten_beta(mapped):
    rows = calibrated_rows()
    p, y = [*rows[".pred_1"], 0, 0, 1, 1], [*rows["y"], 0, 1, 0, 1]
    assert_allclose(mapped("beta", p, y, [0.15]), 0.1825, atol=5e-5)


@pytest.mark.parametrize("family", ["temperature", "multinomial"])
def test_exact_zeros_do_not_flatten_a_map_of_several_classes(family, frame):
    shares = [(0.7, 0.2, 0.1), (0.1, 0.7, 0.2), (0.2, 0.1, 0.7)]
    rows = [(y, *p) for p in shares for y in range(3) for _ in range(round(100 * p[y]))]
    data = pd.DataFrame([*rows, (1, 1, 0, 0)], columns=["y", ".pred_0", ".pred_1", ".pred_2"])
    result = estimator(family)(frame(data), "y").predict(frame(data[:1]))
    assert_allclose(as_pandas(result).iloc[0], shares[0], atol=0.03)


def test_ten_equal_scores_map_to_the_event_rate(mapped):
    with pytest.warns(tq.TidyuqWarning, match="All scores are equal"):
        assert_allclose(mapped("beta", [0.8] * 10, [1] * 3 + [0] * 7, [0.1, 0.8]), 0.3)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("logistic", {}),
        ("logistic", {"scale": "probability"}),
        ("logistic", {"smooth": True}),
        ("beta", {}),
        ("temperature", {}),
    ],
)
def test_separated_classes_get_smoothed_targets(family, options, mapped):
    p = np.linspace(0.05, 0.95, 40)
    with pytest.warns(tq.TidyuqWarning, match="smoothed targets"):
        low, high = mapped(family, p, (p > 0.5) * 1, p[19:21], **options)
    assert 1e-4 < low < 0.5 < high < 1 - 1e-4


def test_classes_that_overlap_only_below_the_clipping_margin_are_separated(mapped):
    with pytest.warns(tq.TidyuqWarning, match="smoothed targets"):
        result = mapped("logistic", [1e-70, 1e-60, 1e-50, 0.7, 0.9], [0, 1, 0, 1, 1])
    assert result.max() < 0.9


def test_smoothed_targets_are_platts(mapped):
    with pytest.warns(tq.TidyuqWarning, match="smoothed targets"):
        result = mapped("logistic", [0.2] * 8 + [0.7] * 3, [0] * 8 + [1] * 3, [0.2, 0.7])
    assert_allclose(result, [1 / 10, 4 / 5], atol=1e-7)


@pytest.mark.parametrize("family", ["temperature", "multinomial"])
def test_several_separated_classes_get_smoothed_targets(family, frame):
    y = np.repeat([0, 1, 2], 8)
    data = frame({"y": y, **{f".pred_{k}": np.where(y == k, 0.6, 0.2) for k in range(3)}})
    with pytest.warns(tq.TidyuqWarning, match="smoothed targets"):
        calibrator = estimator(family)(data, "y")
    assert_allclose(as_pandas(calibrator.predict(data)).iloc[0], [0.9, 0.05, 0.05], atol=1e-6)


def test_one_separated_class_among_several_is_found(frame):
    data = predictions(SEVERAL)
    data["y"] = np.where(data[".pred_high"] > 0.5, "high", data["y"].replace("high", "2+"))
    with pytest.warns(tq.TidyuqWarning, match="smoothed targets"):
        calibrator = tq.cal_estimate_multinomial(frame(data), "y", scale="probability", penalty=0)
    assert pred_matrix(calibrator.predict(data), SEVERAL).min() > 1e-6


def test_falling_scores_suggest_a_swapped_event(mapped):
    rows = calibrated_rows()
    results = {}
    for family in ("logistic", "beta", "isotonic", "temperature"):
        with pytest.warns(tq.TidyuqWarning, match="event may be swapped"):
            results[family] = mapped(family, rows[".pred_1"], 1 - rows["y"], [0.15])[0]
    expected = {"logistic": 0.85, "beta": 0.85, "isotonic": 0.5, "temperature": 0.5}
    assert results == pytest.approx(expected, abs=1e-4)


def test_mislabelled_columns_of_several_classes_are_noticed(frame):
    names = pred_columns(SEVERAL)
    data = predictions(SEVERAL).rename(columns=dict(zip(names, np.roll(names, 1), strict=True)))
    with pytest.warns(tq.TidyuqWarning, match="names of the probability columns"):
        tq.cal_estimate_temperature(frame(data), "y")


def test_beta_maps_never_decrease_without_the_warning():
    grid, rising = pd.DataFrame({".pred_1": expit(np.linspace(-12, 12, 200))}), 0
    for seed in range(120):
        random = np.random.default_rng(seed)
        p = random.beta(0.6, 0.6, 16).round(random.choice([1, 8]))
        y = np.r_[0, 1, random.random(14) < 0.2 + 0.5 * p[2:]] * 1
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", tq.TidyuqWarning)
            calibrator = tq.cal_estimate_beta(pd.DataFrame({"y": y, ".pred_1": p}), "y")
        if not any("swapped" in str(one.message) for one in caught):
            rising += 1
            assert np.diff(values(calibrator.predict(grid), ".pred_1")).min() >= 0
    assert rising > 80


def test_data_without_events_is_refused(mapped):
    with pytest.raises(tq.TidyuqError, match='no row of class "1"'):
        mapped("logistic", [0.1, 0.2], [0, 0])


def test_temperature_needs_only_some_of_many_classes_and_keeps_the_likeliest(frame):
    data = predictions(SEVERAL)
    calibrator = tq.cal_estimate_temperature(frame(data[data["y"] != "high"]), "y")
    before, after = (pred_matrix(one, SEVERAL) for one in (data, calibrator.predict(data)))
    assert_array_equal(after.argmax(axis=1), before.argmax(axis=1))
    assert (after.max(axis=1) < before.max(axis=1)).all()


def test_too_many_classes_for_a_multinomial_point_to_temperature(frame):
    chances = softmax(np.random.default_rng(0).normal(size=(41, 41)), axis=0)
    data = frame({"y": np.arange(41), **{f".pred_{k}": one for k, one in enumerate(chances)}})
    with pytest.raises(tq.TidyuqError, match="at most 40 classes.*temperature"):
        tq.cal_estimate_multinomial(data, "y")


def test_columns_go_by_name(frame):
    data = predictions("two classes")
    expected = tq.cal_estimate_beta(data, "y").predict(data)[".pred_no"]
    for columns in ([".pred_no", ".pred_yes"], [".pred_no"], [".pred_yes"]):
        calibrator = tq.cal_estimate_beta(frame(data[["y", *columns]]), "y")
        assert_allclose(values(tq.cal_apply(frame(data), calibrator), ".pred_no"), expected)
    own_name = frame({"y": data["y"], "risk": data[".pred_no"]})
    calibrator = tq.cal_estimate_beta(own_name, "y", "risk", event="no")
    assert_allclose(values(tq.cal_apply(own_name, calibrator), "risk"), expected, atol=1e-7)
    with pytest.raises(tq.TidyuqError, match=r'"NO", "YES".*"\.pred_yes"'):
        tq.cal_estimate_beta(frame(data.assign(y=data["y"].str.upper())), "y")


@pytest.mark.parametrize("task", ["two classes", SEVERAL])
def test_the_predicted_class_follows_the_new_probabilities_and_keeps_its_dtype(task, frame):
    data = predictions(task)
    names = [name.removeprefix(".pred_") for name in pred_columns(task)]
    data[".pred_class"] = pd.Categorical([names[0]] * len(data), names)
    given = frame(data)
    after = tq.cal_apply(given, tq.cal_estimate_beta(given, "y"))
    assert list(after[".pred_class"]) == list(np.take(names, pred_matrix(after, task).argmax(1)))
    assert after[".pred_class"].dtype == given[".pred_class"].dtype
    untouched = tq.cal_apply(given, tq.cal_estimate_none(given, "y"))
    pd.testing.assert_frame_equal(as_pandas(untouched), as_pandas(given), check_exact=True)


@pytest.mark.parametrize("dtype", ["float32", "Float64", "float64[pyarrow]", "str", "category"])
def test_other_dtypes_give_the_same_map(dtype):
    data = pd.DataFrame(calibrated_rows()).assign(**{".pred_1": lambda d: d[".pred_1"] ** 2})
    other = data.astype({".pred_1": dtype, "y": bool})
    expected = tq.cal_estimate_beta(data, "y").predict(data)
    assert_allclose(tq.cal_estimate_beta(other, "y").predict(other), expected, atol=1e-6)


def test_a_missing_group_gives_a_missing_result(frame):
    data = predictions("two classes")
    calibrator = tq.cal_estimate_beta(frame(data), "y", by="site")
    data.loc[1, "site"] = None
    result = values(calibrator.predict(frame(data)), ".pred_yes")
    assert np.flatnonzero(np.isnan(result)).tolist() == [1]
    assert len(calibrator.predict(frame(data[:0]))) == 0


def test_smooth_maps_follow_a_bend_that_lines_miss(mapped, frame):
    random, grid = np.random.default_rng(0), np.linspace(0.05, 0.95, 19)
    p = random.random(5000)
    y, wanted = (random.random(5000) < p + np.sin(13 * p) / 7) * 1, grid + np.sin(13 * grid) / 7
    assert np.abs(mapped("logistic", p, y, grid, smooth=True) - wanted).max() < 0.07
    assert np.abs(mapped("logistic", p, y, grid) - wanted).max() > 0.12
    beyond, edge = mapped("logistic", p, y, [1, p.max()], smooth=True)
    assert beyond == edge
    data = frame({"y": np.sin(6 * p) + random.normal(0, 0.2, 5000), ".pred": p})
    curve = tq.cal_estimate_linear(data, "y", smooth=True).predict(frame({".pred": grid}))
    assert_allclose(values(curve, ".pred"), np.sin(6 * grid), atol=0.04)


def test_bagging_follows_its_seed_and_smooths_the_steps(mapped):
    data = predictions("two classes")
    rows = data[".pred_yes"], (data["y"] == "yes") * 1, np.linspace(0, 1, 200)
    first, again, other = (mapped("isotonic_boot", *rows, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01
    assert np.diff(first).min() >= 0
    assert np.abs(first - mapped("isotonic", *rows)).mean() < 0.04
    assert len(set(first)) > 2 * len(set(mapped("isotonic_boot", *rows, seed=1, times=1)))


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("logistic", {"scale": "odds"}, "`scale`"),
        ("logistic", {"smooth": "yes"}, "`smooth`"),
        ("multinomial", {"scale": "odds"}, "`scale`"),
        ("beta", {"shape_params": 3}, "`shape_params`"),
        ("beta", {"location_params": 2}, "`location_params`"),
        ("isotonic_boot", {"times": 0}, "`times`"),
        ("beta", {"by": "sight"}, 'Did you mean "site"'),
        ("beta", {"truth": None}, "`truth` is missing"),
        ("isotonic", {"truth": ".pred_yes", "estimate": "y"}, '"y"'),
    ],
)
def test_bad_arguments_are_named(family, options, message, frame):
    with pytest.raises(tq.TidyuqError, match=message):
        estimator(family)(frame(predictions("two classes")), **{"truth": "y", **options})


def test_bagged_isotonic_is_the_same_whichever_class_is_the_event(frame):
    data = frame({**calibrated_rows(), ".pred_1": np.repeat(np.arange(1, 11) / 16, 20)})
    first, second = (
        values(tq.cal_estimate_isotonic_boot(data, "y", seed=1, event=one).predict(data), ".pred_1")
        for one in (0, 1)
    )
    assert_allclose(first, second, atol=1e-12)


def test_new_classes_end_an_old_equivocal_zone(frame):
    data = tq.make_class_pred(frame(calibrated_rows()), buffer=0.2)
    with pytest.warns(tq.TidyuqWarning, match="gives a class to 80 equivocal rows"):
        after = tq.cal_apply(data, tq.cal_estimate_beta(data, "y"))
    assert [tq.reportable_rate(one)[".estimate"][0] for one in (data, after)] == [0.6, 1]


def test_predictions_of_the_wrong_kind_get_the_right_remedy(frame):
    calibrator = tq.cal_estimate_beta(frame(calibrated_rows()), "y")
    with pytest.raises(tq.TidyuqError, match='no column ".pred_1".*augment'):
        tq.cal_apply(frame({"x": [1]}), calibrator)
    with pytest.raises(tq.TidyuqError, match="from -2 to 3. If they are unbounded scores"):
        tq.cal_apply(frame({".pred_1": [-2, 3]}), calibrator)
    with pytest.raises(tq.TidyuqError, match="For a regression"):
        tq.cal_table_breaks(frame({"y": [1, 5, 9], ".pred": [2.0, 4, 8]}), "y")


def test_equal_scores_map_to_the_weighted_rate(frame):
    data = frame({"y": [0, 1], ".pred_1": 0.5, "w": [7, 3]})
    with pytest.warns(tq.TidyuqWarning, match="All scores are equal"):
        calibrator = tq.cal_estimate_beta(data, "y", weights="w")
    assert_allclose(values(calibrator.predict(data), ".pred_1"), 0.3)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("low_weight", [1, 6])
def test_beta_is_the_likeliest_curve_that_never_falls(side, low_weight, frame):
    p, y = np.repeat(np.arange(1, 10) / 10, 2), np.tile([1, 0], 9)
    events = np.array([9, 4, 2, 2, 3, 6, 11, 16, 19])
    w = np.column_stack([events, 20 - events]).ravel() * np.where(p < 0.3, low_weight, 1.0)
    p, y = (1 - p, 1 - y) if side else (p, y)
    x = np.column_stack([np.log(p), -np.log(1 - p), np.ones(len(p))])
    best = minimize(
        lambda c: w @ (np.logaddexp(0, x @ c) - y * (x @ c)),
        np.ones(3),
        bounds=[(0, None), (0, None), (None, None)],
        tol=1e-14,
    ).x
    assert best[side] == 0
    data = frame({"y": y, ".pred_1": p, "w": w})
    ours = tq.cal_estimate_beta(data, "y", weights="w").predict(data)
    assert_allclose(values(ours, ".pred_1"), expit(x @ best), atol=1e-5)


def test_bagged_isotonic_draws_as_many_rows_as_the_weights_count(frame):
    data = frame({"y": [0, 1, 0, 1], ".pred_1": [0.2, 0.2, 0.7, 0.7], "w": [9e5, 1e5, 4e5, 6e5]})
    calibrator = tq.cal_estimate_isotonic_boot(
        data, "y", weights=tq.frequency_weights("w"), times=3, seed=1
    )
    assert_allclose(values(calibrator.predict(data), ".pred_1"), [0.1, 0.1, 0.6, 0.6], atol=2e-3)


@pytest.mark.parametrize("power", [0.01, 0.3, 4])
def test_temperature_undoes_a_power_however_far_from_one(power, frame):
    task = "several classes"
    data, columns = predictions(task), pred_columns(task)
    data[columns] = softmax(np.log(data[columns]) / 3, axis=1)
    expected = tq.cal_estimate_temperature(data, "y").predict(data)
    data[columns] = softmax(power * np.log(data[columns]), axis=1)
    ours = tq.cal_estimate_temperature(frame(data), "y").predict(frame(data))
    assert_allclose(pred_matrix(ours, task), pred_matrix(expected, task), atol=1e-9)


def test_bagged_isotonic_is_a_mean_over_samples(frame):
    data = frame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.89, 0.89, 0.9], "w": [5e3, 1, 1, 5e3]})
    with pytest.warns(tq.TidyuqWarning, match="separate"):
        calibrator = tq.cal_estimate_isotonic_boot(
            data, "y", weights=tq.frequency_weights("w"), times=2000, seed=1
        )
    # A sample with no row at 0.89 draws a line between the other two scores.
    unseen = np.exp(-2)
    expected = 0.79 / 0.8 * unseen + 0.5 * (1 - unseen)
    assert calibrator.predict(data)[".pred_1"][1] == pytest.approx(expected, abs=0.03)


def test_where_every_class_maps_to_zero_they_share_equally():
    maps = AgainstRest([Polyline(np.array([0.5, 0.9]), np.array([0.0, 1.0]))] * 3)
    assert_allclose(maps(np.array([[0.4, 0.3, 0.3], [0.7, 0.2, 0.1]])), [[1 / 3] * 3, [1, 0, 0]])
