"""Calibration of `fit_resamples` results, and of scores."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from calibration_support import SERVES, estimator, pred_columns, pred_matrix, predictions, validator
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from support import as_pandas, linear_columns, values

import tidyuq as tq

TWO = "two classes"


def rows(n=240):
    data = pd.DataFrame(linear_columns(n))
    return data.assign(w=1 + data["count"] % 3, shop=np.arange(n) % 12, day=np.arange(n))


def fitted(splits, model=None, event=None, **options):
    workflow = tq.workflow("event ~ x1 + x2", model or GaussianNB(), event=event)
    return tq.fit_resamples(splits, workflow, **options)


def calibrated(result):
    made = as_pandas(tq.collect_predictions(result))
    return made[made[".type"] == "calibrated"]


def looped(fits, data, **options):
    """Each split's calibrated predictions, from the rule as it is documented."""
    made = as_pandas(tq.collect_predictions(fits))
    made = made.assign(**{name: data[name].to_numpy()[made[".row"]] for name in ("g", "w")})
    made["repeat"] = made["id"] if "id2" in made else ""
    made["count"] = made.groupby(["repeat", ".row"])[".row"].transform("size")
    owners = made.groupby(["id", "id2"] if "id2" in made else "id", sort=False)
    results = []
    for split, (_, own) in zip(fits["splits"], owners, strict=True):
        others = made[made["repeat"] == own["repeat"].iloc[0]].drop(own.index)
        copies = np.bincount(split.in_id, minlength=len(data))[others[".row"]]
        others["share"] = others["w"] * copies / others["count"]
        if copies.any():
            calibrator = tq.cal_estimate_beta(
                others.drop(columns=".row"),
                "event",
                weights=tq.sampling_weights("share"),
                **options,
            )
            results.append(tq.cal_apply(own, calibrator))
    return pd.concat(results)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    "scheme",
    [
        lambda data: tq.vfold_cv(data, 3, repeats=2, seed=1),
        lambda data: tq.bootstraps(data, 6, seed=1),
        lambda data: tq.mc_cv(data, times=6, seed=1),
        lambda data: tq.group_vfold_cv(data, "shop", v=4, seed=1),
    ],
    ids=["repeats", "bootstraps", "monte carlo", "groups"],
)
def test_a_split_learns_from_other_splits_predictions_of_its_rows(scheme, by, frame):
    data = rows(500)
    fits = fitted(scheme(frame(data)), weights=tq.sampling_weights("w"))
    ours, expected = calibrated(tq.cal_validate_beta(fits, by=by)), looped(fits, data, by=by)
    assert list(ours[".row"]) == list(expected[".row"])
    assert list(ours[".pred_class"]) == list(expected[".pred_class"])
    assert_allclose(ours[".pred_yes"], expected[".pred_yes"], atol=1e-6)


def test_weights_can_be_given_after_the_fits(frame):
    data = rows()
    fits = fitted(tq.vfold_cv(frame(data), 3, seed=1))
    result = tq.cal_validate_beta(fits, weights=tq.sampling_weights("w"))
    assert_allclose(calibrated(result)[".pred_yes"], looped(fits, data)[".pred_yes"], atol=1e-6)
    effective = data["w"].sum() ** 2 / (data["w"] ** 2).sum()
    assert_allclose(values(tq.cal_table_breaks(result, num_breaks=1), "total"), [effective] * 2)


def test_time_windows_skip_the_split_with_no_earlier_predictions(frame):
    data = rows(400)
    windows = tq.sliding_window(frame(data), lookback=99, assess_stop=60, step=60)
    fits = fitted(windows, weights=tq.sampling_weights("w"))
    with pytest.warns(tq.TidyuqWarning, match="1 of 5 calibrations failed"):
        result = tq.cal_validate_beta(fits)
    assert_allclose(calibrated(result)[".pred_yes"], looped(fits, data)[".pred_yes"], atol=1e-6)
    with pytest.warns(tq.TidyuqWarning, match="Of 5 assessment sets"):
        assert list(tq.collect_metrics(result)["n"]) == [4, 4]
    assert "no held-out predictions" in tq.collect_notes(result)["note"][0]


@pytest.mark.parametrize(
    "scheme",
    [
        lambda data: tq.loo_cv(data),
        lambda data: tq.group_bootstraps(data, "shop", 8, seed=1),
        lambda data: tq.block_bootstraps(data, 8, seed=1),
        lambda data: tq.vfold_cv(data, 5, repeats=2, seed=1).head(8),
    ],
    ids=["one out", "clusters", "blocks", "some splits"],
)
def test_a_shrunken_regression_is_mended_under_any_scheme(scheme, frame):
    fits = tq.fit_resamples(scheme(frame(rows(120))), tq.workflow("y ~ x1 + x2", Ridge(400)))
    before, after = values(tq.collect_metrics(tq.cal_validate_linear(fits)), "mean")
    assert before == pytest.approx(values(tq.collect_metrics(fits), "mean")[0])
    assert after < before


def test_rows_that_fits_could_not_predict_are_counted(frame):
    data = rows()
    data.loc[3, "x1"] = np.nan
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        fits = fitted(tq.vfold_cv(frame(data), 3, seed=1))
    with pytest.warns(tq.TidyuqWarning, match='Left out 1 row.*"the predictions"'):
        assert "239 rows" in repr(tq.cal_estimate_beta(fits))


def test_a_splits_calibrator_never_sees_its_assessment_outcomes(frame):
    data = predictions(TWO)
    held = tq.vfold_cv(data, 4, seed=1)["splits"][0].out_id
    changed = data.assign(y=np.where(np.isin(data.index, held), "yes", data["y"]))
    methods = [name for name, tasks in SERVES.items() if TWO in tasks]
    first, second = (
        calibrated(tq.cal_validate(tq.vfold_cv(frame(one), 4, seed=1), "y", methods=methods))
        for one in (data, changed)
    )
    own = first["id"] == "Fold1"
    assert_allclose(first[".pred_yes"][own], second[".pred_yes"][own], atol=1e-6)
    assert np.abs(first[".pred_yes"] - second[".pred_yes"]).max() > 0.05


def test_estimation_pools_a_rows_predictions_by_their_count(frame):
    data = rows()
    fits = fitted(tq.bootstraps(frame(data), 5, seed=1), weights=tq.sampling_weights("w"))
    made = as_pandas(tq.collect_predictions(fits, by="g"))
    made["share"] = made["w"] / made.groupby(".row")[".row"].transform("size")
    shared = tq.sampling_weights("share")
    expected = tq.cal_estimate_beta(made, "event", weights=shared, by="g")
    ours = tq.cal_estimate_beta(fits, by="g")
    assert_allclose(ours.predict(made)[".pred_yes"], expected.predict(made)[".pred_yes"])
    assert f"{made['.row'].nunique()} rows in 3 groups" in repr(ours)


@pytest.mark.parametrize("task", [TWO, "several classes", "numbers"])
def test_several_methods_give_what_each_gives_alone(task, frame):
    folds = tq.vfold_cv(frame(predictions(task)), 3, seed=1)
    alone = {name: validator(name)(folds, "y") for name, tasks in SERVES.items() if task in tasks}
    for name in {"logistic", "linear"} & set(alone):
        alone[f"{name}_smooth"] = validator(name)(folds, "y", smooth=True)
    together = as_pandas(tq.collect_metrics(tq.cal_validate(folds, "y", methods=list(alone))))
    assert list(together[".method"]) == ["none", *alone]
    expected = {name: values(tq.collect_metrics(one), "mean")[1] for name, one in alone.items()}
    assert list(together["mean"]) == pytest.approx([expected["none"], *expected.values()], 1e-12)
    usual = tq.collect_metrics(tq.cal_validate(folds, "y"))
    assert len(usual) > 3
    assert usual[".metric"][0] == ("rmse" if task == "numbers" else "brier_class")


def test_the_seed_of_a_validation_is_the_tables_unless_given(frame):
    folds = tq.vfold_cv(frame(predictions(TWO)), 3, seed=1)
    unset, same, other = (
        tq.collect_metrics(tq.cal_validate(folds, "y", methods="isotonic_boot", seed=s))["mean"][1]
        for s in (None, 1, 2)
    )
    assert unset == same != other


def test_class_metrics_need_no_class_column(frame):
    data = predictions(TWO)
    result = tq.cal_validate_beta(tq.vfold_cv(frame(data), 4, seed=1), "y", metrics=tq.accuracy)
    right = (data[".pred_yes"] >= 0.5) == (data["y"] == "yes")
    assert tq.collect_metrics(result)["mean"][0] == pytest.approx(right.mean())


@pytest.mark.parametrize("task", [TWO, "several classes", "numbers"])
def test_missing_predictions_stay_missing_in_validation(task, frame):
    data = predictions(task)
    data.loc[5, pred_columns(task)] = np.nan
    methods = [name for name, tasks in SERVES.items() if task in tasks]
    folds = tq.vfold_cv(frame(data), 3, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        made = calibrated(tq.cal_validate(folds, "y", methods=methods))
    assert (np.isnan(pred_matrix(made, task)).all(axis=1) == (made[".row"] == 5)).all()


def test_a_fold_without_a_class_is_skipped_for_every_method(frame):
    data = frame({"y": [0] * 6 + [1, 0, 1], ".pred_1": [0.1, 0.5, 0.9] * 2 + [0.4, 0.6, 0.8]})
    thirds = np.arange(9).reshape(3, 3)
    folds = tq.manual_rset(data, [(np.setdiff1d(thirds, one), one) for one in thirds])
    with pytest.warns(tq.TidyuqWarning, match='1 of 3 calibrations failed.*class "1"'):
        result = tq.cal_validate(folds, "y")
    with pytest.warns(tq.TidyuqWarning, match="Of 3 assessment sets"):
        assert list(tq.collect_metrics(result)["n"]) == [2] * 4


@pytest.mark.parametrize("event", [None, "no"])
@pytest.mark.parametrize("model", [LinearSVC(), LogisticRegression()], ids=["svm", "both"])
def test_scores_are_calibrated_straight_from_fits(model, event, frame):
    data = rows()
    fits = fitted(tq.vfold_cv(frame(data), 4, seed=1), model, event)
    scores = np.empty(len(data))
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        scores[split.out_id] = values(fit.predict(tq.assessment(split), type="score"), ".score")
    peer = sm.Logit((data["event"] == "yes") * 1, sm.add_constant(scores)).fit(disp=0).predict()
    for chosen in (None, "yes", "no"):
        calibrator = tq.cal_estimate_logistic(fits, scale="score", event=chosen)
        is_against_score = (chosen, event) == ("no", None)
        with pytest.warns(match="score for") if is_against_score else nullcontext():
            after = tq.cal_apply(frame({".score": scores}), calibrator)
        assert_allclose(values(after, ".pred_yes"), peer, atol=1e-6)
        assert_allclose(values(after, ".score"), scores)

    by_hand = tq.vfold_cv(frame(data.assign(m=scores)), 4, seed=1)
    by_hand = tq.cal_validate_logistic(by_hand, "event", "m", scale="score", event=event)
    straight = tq.cal_validate_logistic(fits, scale="score")
    assert_allclose(*(values(tq.collect_metrics(one), "mean") for one in (straight, by_hand)))


def test_methods_are_compared_on_a_model_that_gives_only_margins(frame):
    data = rows()
    fits = fitted(tq.vfold_cv(frame(data), 4, seed=1), LinearSVC())
    usual = as_pandas(tq.collect_metrics(tq.cal_validate(fits)))
    assert list(usual[".method"]) == ["none", "logistic", "logistic_smooth", "isotonic"]
    platt = tq.collect_metrics(tq.cal_validate_logistic(fits, scale="score"))
    assert list(usual["mean"][:2]) == list(platt["mean"])
    with pytest.raises(tq.TidyuqError, match='`scale="probability"` needs probabilities'):
        tq.cal_estimate_logistic(fits, scale="probability")


@pytest.mark.parametrize("family", ["logistic", "isotonic", "isotonic_boot", "venn_abers"])
def test_scores_calibrate_as_the_probabilities_that_they_are_logits_of(family, frame, tmp_path):
    data = predictions(TWO)[["y", ".pred_yes"]]
    scores = frame({"y": data["y"], ".score": logit(data[".pred_yes"])})
    options = {"seed": 1} if family == "isotonic_boot" else {}
    tq.save(estimator(family)(scores, "y", **options), tmp_path / "saved.json")
    ours = values(tq.load(tmp_path / "saved.json").predict(scores), ".pred_yes")
    expected = estimator(family)(data, "y", **options).predict(data)[".pred_yes"]
    # A bootstrap sample lacks some rows, and a line between two knots depends on the scale.
    assert_allclose(ours, expected, atol=0.02 if options else 1e-7)
    assert list(tq.cal_estimate_none(scores, "y").predict(scores).columns) == [".score"]


def test_the_event_column_says_whose_margin_a_score_is(frame):
    data = frame(rows())
    made = {
        event: tq.workflow("event ~ x1 + x2", LinearSVC(), event=event).fit(data).augment(data)
        for event in ("yes", "no")
    }
    calibrator = tq.cal_estimate_logistic(made["no"], "event", scale="score", smooth=True)
    first, second = (values(calibrator.predict(one), ".pred_yes") for one in made.values())
    assert_allclose(first, second, atol=1e-4)
    assert np.corrcoef(first, values(made["yes"], ".score"))[0, 1] > 0.9


def test_uncalibrated_margins_are_read_as_logits(frame):
    data = rows().assign(**{".score": lambda d: 4 * d["x1"]})
    result = tq.cal_validate_logistic(tq.vfold_cv(frame(data), 4, seed=1), "event", scale="score")
    before, after = values(tq.collect_metrics(result), "mean")
    assert before == pytest.approx(((expit(data[".score"]) - (data["event"] == "yes")) ** 2).mean())
    assert after < before


def test_scores_of_several_classes_go_by_name(frame):
    task = "several classes"
    data = predictions(task)
    scores = {
        name.replace("pred", "score"): np.log(data[name]) for name in pred_columns(task)[::-1]
    }
    logits = frame(
        {"y": data["y"], **{k: v - np.mean([*scores.values()], 0) for k, v in scores.items()}}
    )
    ours = tq.cal_apply(logits, tq.cal_estimate_multinomial(logits, "y", scale="score"))
    expected = tq.cal_estimate_multinomial(data, "y").predict(data)
    assert_allclose(pred_matrix(ours, task), pred_matrix(expected, task), atol=1e-7)
    assert (
        tq.cal_estimate_multinomial(logits, "y")
        .predict(logits)
        .equals(ours[sorted(pred_columns(task))])
    )
    compared = tq.collect_metrics(tq.cal_validate(tq.vfold_cv(logits, 3, seed=1), "y"))
    assert list(compared[".method"]) == ["none", "multinomial", "isotonic"]
    assert max(compared["mean"][1:]) < compared["mean"][0]
    with pytest.raises(tq.TidyuqError, match="one column for each class"):
        tq.cal_estimate_multinomial(logits, "y", list(scores)[:2], scale="score")


def test_misuse_of_results_is_explained(frame):
    folds = tq.vfold_cv(frame(rows()), 3, seed=1)
    fits = fitted(folds)
    validated = tq.cal_validate_beta(fits)
    for message, call in {
        "mixture": lambda: tq.cal_estimate_beta(validated.select(".predictions")),
        r'"\.type".*mixture': lambda: tq.cal_estimate_beta(
            tq.collect_predictions(validated), "event"
        ),
        "these predictions are unbounded scores": lambda: tq.cal_validate_beta(
            fitted(folds, LinearSVC())
        ),
        "needs the score": lambda: tq.cal_estimate_logistic(fits, scale="score"),
        "`truth` is missing": lambda: tq.cal_validate_beta(folds),
        '`truth` is "g"': lambda: tq.cal_validate_beta(fits, "g"),
        '`estimate` has "x1"': lambda: tq.cal_validate_beta(fits, estimate="x1"),
        '`metrics` has "rmse"': lambda: tq.cal_validate_beta(fits, metrics=tq.rmse),
        '`methods`.*not "platt"': lambda: tq.cal_validate(fits, methods=["platt"]),
        "`methods` is empty": lambda: tq.cal_validate(fits, methods=[]),
        "is for numbers": lambda: tq.cal_validate(fits, methods="linear"),
        "change the data": lambda: tq.cal_validate_beta(tq.permutations(frame(rows()), "x1"), "g"),
        "no results": lambda: tq.cal_estimate_beta(folds),
        "`calibrator` must be": lambda: tq.cal_apply(frame(rows()), validated),
    }.items():
        with pytest.raises(tq.TidyuqError, match=message):
            call()


def test_validated_scores_give_their_columns_in_the_order_of_a_fit():
    folds = tq.vfold_cv(tq.datasets.cells().head(300), v=3, seed=1)
    fits = tq.fit_resamples(folds, tq.workflow("class ~ avg_inten_ch_2", LinearSVC()))
    names = tq.collect_predictions(tq.cal_validate_logistic(fits)).filter(like=".pred").columns
    assert list(names) == [".pred_class", ".pred_PS", ".pred_WS"]
