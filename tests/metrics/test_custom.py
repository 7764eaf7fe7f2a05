"""Metric sets, and users' own metrics."""

import numpy as np
import pytest
from sklearn import metrics as sk
from support import linear_columns, reference, values

import tidyuq as tq


@pytest.mark.parametrize(
    ("kind", "function", "type", "twin", "event"),
    [
        ("binary", sk.recall_score, "class", tq.sens, "PS"),
        ("binary", sk.recall_score, "class", tq.sens, "WS"),
        ("binary", sk.brier_score_loss, "prob", tq.brier_class, "WS"),
        ("multiclass", sk.cohen_kappa_score, "class", tq.kap, None),
        ("multiclass", sk.log_loss, "prob", tq.mn_log_loss, None),
    ],
)
def test_scikit_learn_functions_equal_our_own(kind, function, type, twin, event, frame):
    rows = reference(f"{kind}_input")
    rows["w"] = np.random.default_rng(0).random(len(rows))
    both = tq.metric_set(tq.new_metric(function, type=type), twin)
    theirs, ours = values(both(frame(rows), "truth", weights="w", event=event), ".estimate")
    assert theirs == pytest.approx(ours)


def test_several_classes_arrive_as_their_labels(frame):
    off_by = tq.new_metric(lambda y, guess: np.abs(y - guess).sum(), "off by", type="class")
    data = frame({"y": [10, 20, 50], ".pred_class": [10, 50, 20]})
    assert values(off_by(data, "y"), ".estimate") == [60]


def test_a_new_metric_scores_resamples(frame):
    folds = tq.vfold_cv(frame(linear_columns()), v=3, seed=1)
    both = [tq.new_metric(sk.mean_absolute_error), tq.mae]
    fits = tq.fit_resamples(folds, tq.workflow("y ~ x1", tq.linear_reg()), metrics=both)
    theirs, ours = values(tq.collect_metrics(fits), "mean")
    assert theirs == pytest.approx(ours)


def test_fractional_weights_need_a_function_that_takes_them(frame):
    data = frame({"y": [1, 2], ".pred": [2, 6], "w": [0.5, 1.5]})
    with pytest.raises(tq.TidyuqError, match="takes no weights.*`weights` argument"):
        tq.new_metric(lambda y, p: np.mean(p - y), "bias")(data, "y", weights="w")
    bias = tq.new_metric(lambda y, p, weights: np.average(p - y, weights=weights), "bias")
    assert values(bias(data, "y", weights="w"), ".estimate") == [3.25]


def test_rows_are_repeated_only_for_counts(frame):
    data = frame({"y": [1, 2], ".pred": [2, 6], "w": [1, 3]})
    bias = tq.new_metric(lambda y, p: np.mean(p - y), "bias")
    assert values(bias(data, "y", weights=tq.frequency_weights("w")), ".estimate") == [3.25]
    assert values(bias(data, "y", weights=tq.importance_weights("w")), ".estimate") == [2.5]
    for weights in ("w", tq.sampling_weights("w")):
        with pytest.raises(tq.TidyuqError, match="takes no weights.*frequency_weights"):
            bias(data, "y", weights=weights)


def test_a_function_must_return_a_number(frame):
    with pytest.raises(tq.TidyuqError, match="must return one number"):
        tq.new_metric(lambda y, p: y - p, "error")(frame({"y": [1, 2], ".pred": [2, 6]}), "y")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tq.new_metric(lambda y, p: 0), "`name` must be text"),
        (lambda: tq.new_metric("bias", sk.r2_score), "`function` must be"),
        (lambda: tq.new_metric(sk.r2_score, type="probs"), "`type` must be one of"),
        (lambda: tq.metric_set(sk.r2_score), "tq.new_metric"),
        (lambda: tq.metric_set(tq.rmse, tq.roc_auc), "mix regression and classification"),
        (lambda: tq.metric_set(tq.rmse, tq.new_metric(sk.r2_score, "rmse")), "of one name"),
    ],
)
def test_bad_definitions_are_refused(build, message):
    with pytest.raises(tq.TidyuqError, match=message):
        build()


def test_a_function_gets_weights_only_where_rows_differ_or_it_needs_them(frame):
    def optional(truth, estimate, sample_weight=None):
        truth += 1  # its arrays are its own
        return -1 if sample_weight is None else sample_weight.sum()

    def required(truth, estimate, weights):
        return weights.sum()

    data = frame({"y": [1.0, 2.0], ".pred": [1.0, 2.0], "w": [2, 3]})
    both = tq.metric_set(tq.new_metric(optional), tq.new_metric(required))
    assert list(both(data, "y")[".estimate"]) == [-1, 2]
    assert list(both(data, "y", weights="w")[".estimate"]) == [5, 5]
    assert list(data["y"]) == [1, 2]


@pytest.mark.parametrize("function", [lambda model, x, y: 0.0, lambda y: 0.0, max])
def test_a_function_that_does_not_take_two_arrays_is_refused(function):
    with pytest.raises(tq.TidyuqError, match="not a scorer"):
        tq.new_metric(function, "own")
