"""Thresholds, equivocal zones and limits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import fbeta_score
from support import as_pandas, by_key, calibrated_rows, reference, values

import tidyuq as tq


def classes(data):
    return [None if pd.isna(one) else one for one in data[".pred_class"].to_list()]


def test_thresholds_equal_probably(frame):
    expected = reference("binary_thresholds")
    data = frame(reference("binary_input"))
    found = as_pandas(tq.threshold_perf(data, "truth", thresholds=np.arange(0.1, 0.95, 0.1)))
    pd.testing.assert_frame_equal(
        found[expected.columns], expected, check_dtype=False, atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("event", ["PS", "WS"])
def test_any_class_metric_equals_scoring_the_decisions(event, frame):
    data = frame(reference("binary_input"))
    f2 = tq.new_metric(lambda y, guess: fbeta_score(y, guess, beta=2), "f2", type="class")
    metrics = tq.metric_set(tq.accuracy, tq.precision, tq.mcc, tq.sens, f2)
    found = tq.threshold_perf(data, "truth", thresholds=0.2, metrics=metrics, event=event)
    expected = metrics(tq.make_class_pred(data, threshold=0.2, event=event), "truth")
    assert values(found, ".estimate") == pytest.approx(values(expected, ".estimate"))


def test_expected_cost_is_least_where_theory_says(frame):
    data = frame(calibrated_rows())
    found = as_pandas(tq.threshold_perf(data, "y", costs={"fn": 4, "fp": 1}))
    cost = by_key(found[found[".metric"] == "expected_cost"], ".threshold", ".estimate")
    assert min(cost.values()) == cost[1 / (1 + 4)] == (4 * (1 + 3) + 64) / 200
    priced = tq.threshold_perf(
        data, "y", thresholds=0.2, costs={"fn": 0, "fp": 0, "tp": -2, "tn": 1}
    )
    assert values(priced, ".estimate")[-1] == pytest.approx((-2 * 96 + 36) / 200)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("column", [".pred_0", ".pred_1"])
def test_a_probability_at_the_threshold_is_an_event(column, dtype, frame):
    data = frame({"y": [1] * 11, column: (np.arange(11) / 10).astype(dtype)})
    cuts = np.arange(0, 1.05, 0.1)
    found = tq.threshold_perf(data, "y", thresholds=cuts, metrics=tq.sens)
    assert values(found, ".estimate") * 11 == pytest.approx(np.arange(11, 0, -1))
    decided = [sum(classes(tq.make_class_pred(data, threshold=cut))) for cut in cuts]
    assert decided == list(range(11, 0, -1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": [10, 20]}, "`thresholds` must be from 0 to 1, not 10"),
        ({"thresholds": []}, "`thresholds` must be"),
        ({"costs": (5, 1)}, "`costs` must give"),
        ({"costs": {"fn": 5}}, "`costs` must give"),
        ({"costs": {"fn": 5, "fp": "1"}}, "`costs` must give"),
        ({"metrics": tq.roc_auc}, "cannot score the classes"),
        ({"costs": {"tp": 100, "fn": 0, "fp": -10}}, "change their signs"),
    ],
)
def test_bad_threshold_options_are_named(options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.threshold_perf(pd.DataFrame(calibrated_rows()), "y", **options)


def test_a_named_event_is_set_against_the_other_classes(frame):
    rows = pd.DataFrame(reference("multiclass_input"))
    event = rows["truth"].iloc[0]
    occurs, flagged = rows["truth"] == event, rows[f".pred_{event}"] >= 0.3
    options = {"event": event, "thresholds": [0.3]}
    found = tq.threshold_perf(frame(rows), "truth", metrics=[tq.sens, tq.spec], **options)
    assert values(found, ".estimate") == pytest.approx(
        [flagged[occurs].mean(), 1 - flagged[~occurs].mean()]
    )
    curves = tq.plot_decision_curve(frame(rows), "truth", **options).data
    benefit = (flagged & occurs).mean() - (flagged & ~occurs).mean() * 3 / 7
    assert curves[".estimate"][0] == pytest.approx(benefit)


def test_thresholds_need_two_classes(frame):
    data = frame(reference("multiclass_input"))
    with pytest.raises(tq.TidyuqError, match="needs two classes"):
        tq.threshold_perf(data, "truth")
    with pytest.raises(tq.TidyuqError, match="need two classes.*`min_prob`"):
        tq.make_class_pred(data, threshold=0.3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["no", "no", "yes", "yes", "yes"]),
        ({"threshold": 0.7}, ["no", "no", "no", "no", "yes"]),
        ({"threshold": 0.7, "event": "no"}, ["no", "yes", "yes", "yes", "yes"]),
        ({"buffer": 0.1}, ["no", None, None, None, "yes"]),
        ({"buffer": (0.05, 0.3)}, ["no", "no", None, None, None]),
        ({"min_prob": 0.6}, ["no", "no", None, "yes", "yes"]),
    ],
)
def test_thresholds_and_zones(options, expected, frame):
    data = frame({".pred_yes": [0.1, 0.4, 0.5, 0.6, 0.8, np.nan]})
    decided = tq.make_class_pred(data, **options)
    assert classes(decided) == [*expected, None]
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        rate = tq.reportable_rate(decided)
    assert values(rate, ".estimate") == pytest.approx([1 - expected.count(None) / 5])


def test_the_likeliest_of_several_classes_is_predicted(frame):
    rows = reference("multiclass_input")
    decided = tq.make_class_pred(frame(rows.drop(columns=".pred_class")), min_prob=0.5)
    sure = rows.filter(regex="pred_[A-Z]").max(axis=1) >= 0.5
    assert classes(decided) == [
        one if ok else None for one, ok in zip(rows[".pred_class"], sure, strict=True)
    ]
    assert values(tq.reportable_rate(decided), ".estimate") == pytest.approx([sure.mean()])


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({".pred_1": [0.2, 0.8]}, {}, [0, 1]),
        ({".pred_False": [0.2, 0.8]}, {}, [True, False]),
        ({".pred_10": [0.2, 0.5], ".pred_9": [0.8, 0.5]}, {}, [9, 9]),
        ({".pred_upper": [0.2, 0.8], ".pred_lower": [0.8, 0.2]}, {}, ["lower", "upper"]),
        ({"risk": [0.2, 0.8]}, {"estimate": "risk", "event": True}, [False, True]),
        ({".pred_b": [0.2, 0.8], "y": ["b", "a"]}, {"truth": "y"}, ["a", "b"]),
        ({".pred_a": [0.2, 0.8], ".pred_b": [0.8, 0.2], ".pred_class": "a"}, {}, ["b", "a"]),
    ],
)
def test_classes_take_their_own_type(columns, options, expected, frame):
    found = classes(tq.make_class_pred(frame(columns), **options))
    assert found == expected
    assert type(found[0]) is type(expected[0])


def test_declared_levels_set_the_event_and_survive(frame):
    data = frame({".pred_a": [0.7], ".pred_class": pd.Categorical(["a"], ["b", "a"])})
    decided = tq.make_class_pred(data, threshold=0.2)
    assert classes(decided) == ["b"]
    assert decided[".pred_class"].dtype == data[".pred_class"].dtype
    assert len(tq.make_class_pred(data[:0])) == 0


@pytest.mark.parametrize(("column", "estimate"), [(".pred_a", None), ("risk", "risk")])
def test_classes_that_nothing_names_are_asked_for(column, estimate, frame):
    with pytest.raises(tq.TidyuqError, match="Nothing in `data` names.*`truth=`"):
        tq.make_class_pred(frame({column: [0.2]}), estimate=estimate)


def test_the_outcome_comes_second_as_everywhere(frame):
    data = frame({"y": [1, 0], ".pred_1": [0.2, 0.8]})
    assert classes(tq.make_class_pred(data, "y")) == [0, 1]
    with pytest.raises(tq.TidyuqError, match="Name probabilities with `estimate=`"):
        tq.make_class_pred(data, ".pred_1")


def test_deciding_again_clears_an_earlier_zone(frame):
    zoned = tq.make_class_pred(frame({".pred_1": [0.5, 0.9]}), buffer=0.1)
    assert values(tq.reportable_rate(tq.make_class_pred(zoned)), ".estimate") == [1]


def test_reportable_rate_by_group_with_weights(frame):
    data = frame({".pred_1": [0.5, 0.9, 0.9], "g": list("aab"), "w": [3, 1, 1]})
    found = tq.reportable_rate(tq.make_class_pred(data, buffer=0.1), by="g", weights="w")
    assert by_key(found, "g", ".estimate") == {"a": 0.25, "b": 1}


def test_decisions_keep_the_index_and_leave_the_input_alone():
    data = pd.DataFrame({".pred_1": [0.2, 0.9], "x": [-1, 1]}, index=[7, 7])
    before = data.copy()
    assert tq.make_class_pred(data).index.tolist() == [7, 7]
    assert tq.bound_prediction(data, "x", lower_limit=0)["x"].to_dict() == {7: 1}
    pd.testing.assert_frame_equal(data, before)


def test_predictions_and_their_bounds_are_limited(frame):
    data = frame({".pred": [-1, 5, np.nan], ".pred_lower": -np.inf, ".pred_upper": [2, 11, np.inf]})
    found = tq.bound_prediction(data, lower_limit=0, upper_limit=10)
    np.testing.assert_array_equal(as_pandas(found), [[0, 0, 2], [5, 0, 10], [np.nan, 0, 10]])
    with pytest.raises(tq.TidyuqError, match="above `upper_limit`"):
        tq.bound_prediction(data, lower_limit=1, upper_limit=0)
    with pytest.raises(tq.TidyuqError, match="`lower_limit` must be a number"):
        tq.bound_prediction(data, lower_limit="0")


def test_the_cheapest_threshold_of_a_rare_event_is_tried(frame):
    data = frame({"y": [0] * 995 + [1] * 5, ".pred_1": [0.001] * 995 + [0.005] * 5})
    found = as_pandas(tq.threshold_perf(data, "y", costs={"fn": 500, "fp": 1}))
    cost = by_key(found[found[".metric"] == "expected_cost"], ".threshold", ".estimate")
    assert cost[0.005] == 0


def test_a_thinned_result_keeps_the_best_threshold(frame):
    random = np.random.default_rng(0)
    p = np.sort(random.random(50_000))
    y = random.random(len(p)) < p
    found = tq.threshold_perf(frame({"y": y * 1, ".pred_1": p}), "y", costs={"fn": 3, "fp": 1})
    cost = as_pandas(found).query("`.metric` == 'expected_cost'")[".estimate"]
    every_cost = (3 * np.cumsum(y) + (~y).sum() - np.cumsum(~y)) / len(p)
    assert cost.min() == pytest.approx(every_cost.min(), rel=1e-12)
    assert len(cost) < 5200


def test_one_named_column_makes_its_class_the_event(frame):
    data = frame({"y": ["browser", "buyer"], ".pred_buyer": [0.2, 0.4]})
    named = data, "y", ".pred_buyer"
    assert classes(tq.make_class_pred(*named, threshold=0.3)) == ["browser", "buyer"]
    assert values(tq.threshold_perf(*named, thresholds=0.3, metrics=tq.j_index), ".estimate") == [1]
    for result in (tq.cal_table_breaks(*named), tq.pr_auc(*named)):
        assert set(result[".event"]) == {"buyer"}
    assert set(tq.threshold_perf(*named, event="browser")[".event"]) == {"browser"}
