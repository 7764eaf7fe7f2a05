"""The classes, names, categories and seeds that reach a booster."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from boosting_support import LIBRARIES, PREDICTORS, bare, booster, categories, table
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import as_pandas, values

import tidyuq as tq

DATA = table()
RAW = tq.variables("y", PREDICTORS)
every_library = pytest.mark.parametrize("library", LIBRARIES)


@every_library
@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (1, 2), ("b", "a"), (-1.0, 1.0)])
def test_any_classes(frame, library, labels):
    x = np.linspace(-1, 1, 60)
    data = {"x": x, "y": np.where(x > 0, labels[1], labels[0])}
    fit = tq.workflow("y ~ x", booster(library, "Classifier")).fit(frame(data))
    assert fit.predict(frame({"x": [-1, 1]}))[".pred_class"].to_list() == list(labels)


@every_library
def test_a_fold_that_lacks_a_middle_class(library):
    data = pd.DataFrame({"x": np.linspace(-1, 1, 91), "y": [0] * 45 + [1] + [2] * 45})
    flow = tq.workflow("y ~ x", booster(library, "Classifier"))
    found = tq.collect_predictions(tq.fit_resamples(tq.vfold_cv(data, 3, seed=1), flow))
    assert found.loc[found["y"] == 1, ".pred_1"].item() == 0
    assert (found[".pred_class"] == found["y"]).mean() > 0.9


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_fit_on_one_class_predicts_it(library):
    data = pd.DataFrame({"x": np.arange(40.0), "y": ["b"] * 30 + ["a"] * 10})
    flow = tq.workflow("y ~ x", booster(library, "Classifier"))
    fits = tq.fit_resamples(tq.manual_rset(data, [(range(30), None)]), flow, metrics=tq.brier_class)
    assert (tq.collect_predictions(fits)[".pred_b"] == 1).all()


@pytest.mark.parametrize("event", ["yes", "no"])
def test_the_event_is_xgboosts_positive_class(event):
    model = bare("xgboost", "Classifier", scale_pos_weight=5)
    found = tq.workflow("event ~ x1", model, event=event).fit(DATA).augment(DATA)
    expected = model.fit(DATA[["x1"]], DATA["event"] == event).predict_proba(DATA[["x1"]])[:, 1]
    np.testing.assert_allclose(found[f".pred_{event}"], expected)


@every_library
def test_constraints_go_by_the_names_of_terms(library):
    data = DATA.rename(columns={"x1": "area [m]"}).dropna()
    name = "area [m]"
    signs = [-1, 0] if library == "lightgbm" else {name: -1}
    model = booster(library, monotone_constraints=signs)
    for inputs in ("y ~ `area [m]` + x2", tq.variables("y", [name, "x2"])):
        fit = tq.workflow(inputs, model).fit(data)
        low, high = (fit.predict(data.assign(**{name: at}))[".pred"] for at in (-1.0, 1.0))
        assert (high <= low).all()


@every_library
def test_any_names(frame, library):
    names = {"x1": 'a<b,"{c}":[d]', "x2": "lot area", "count": "lot_area", "g": "größe"}
    model, data = bare(library), frame(DATA.rename(columns=names))
    found = tq.workflow(tq.variables("y", list(names.values())), model).fit(data).predict(data)
    expected = tq.workflow(tq.variables("y", list(names)), model).fit(DATA).predict(DATA)
    np.testing.assert_array_equal(values(found, ".pred"), expected[".pred"])


def test_a_formula_names_the_features():
    fit = tq.workflow("y ~ x1 + g", booster("xgboost")).fit(DATA)
    assert list(fit.model.feature_names_in_) == ["x1", "g(T.a)", "g(T.b)"]


def passing_on(model):
    steps = make_column_transformer(
        (StandardScaler(), ["x1"]), remainder="passthrough", verbose_feature_names_out=False
    )
    return make_pipeline(steps.set_output(transform="pandas"), model)


HOLDERS = {
    "alone": lambda model: model,
    "pipeline": passing_on,
    "search": lambda model: GridSearchCV(model, {"learning_rate": [0.3]}, cv=2),
    "vote": lambda model: VotingRegressor([("one", model)]),
    "searched pipeline": lambda model: GridSearchCV(passing_on(model), {}, cv=2),
}


@every_library
@pytest.mark.parametrize("holder", HOLDERS)
def test_rows_from_json_get_the_training_categories(frame, library, holder):
    model = HOLDERS[holder](booster(library, **categories(library, "g")))
    fit = tq.workflow(RAW, model).fit(frame(DATA), seed=1)
    expected, rows = values(fit.predict(frame(DATA)), ".pred"), DATA.head(6).to_dict("records")
    assert (
        fit.predict(DATA.assign(g="b"))[".pred"].mean()
        > fit.predict(DATA.assign(g="c"))[".pred"].mean()
    )
    for row, right in zip(rows, expected, strict=False):
        for new in ([row], frame([row])):
            assert values(fit.predict(new), ".pred") == right


def test_any_models_own_code_sees_the_training_categories():
    codes = FunctionTransformer(lambda x: x["g"].cat.codes.to_frame())
    fit = tq.workflow(tq.variables("y", ["g"]), make_pipeline(codes, Ridge())).fit(DATA)
    expected = fit.predict(DATA)[".pred"]
    for new in (DATA.astype({"g": str}), DATA.astype({"g": str}).astype({"g": "category"})):
        np.testing.assert_array_equal(fit.predict(new)[".pred"], expected)


@every_library
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b", "c"])])
def test_a_missing_category_is_predicted_like_those_in_training(library, dtype):
    g = pl.Series(["a", "b", "c", None] * 50, dtype=dtype)
    data = pl.DataFrame({"g": g, "y": [0.0, 0, 0, 9] * 50})
    fit = tq.workflow(tq.variables("y", ["g"]), booster(library, trees=60)).fit(data)
    assert fit.predict([{"g": None}])[".pred"][0] > 8


@every_library
def test_an_unseen_level_gets_no_prediction(frame, library):
    fit = tq.workflow(RAW, booster(library)).fit(frame(DATA))
    with pytest.warns(tq.TidyuqWarning, match='"g" has "z"'):
        found = fit.predict(frame({"x1": [0, 0], "x2": [0, 0], "g": ["z", "a"]}))
    assert np.isnan(values(found, ".pred")).tolist() == [True, False]


@every_library
def test_dates_and_booleans_are_numbers(frame, library):
    days = np.arange(len(DATA))
    plain = DATA.assign(day=days, flag=(DATA["x1"] > 0) * 1.0)
    typed = frame(plain.assign(day=pd.to_datetime(days, unit="D"), flag=DATA["x1"] > 0))
    flow = tq.workflow(tq.variables("y", ["day", "flag"]), bare(library))
    fit = flow.fit(typed)
    expected = flow.fit(plain).predict(plain)[".pred"]
    np.testing.assert_array_equal(values(fit.predict(typed), ".pred"), expected)
    with pytest.raises(tq.TidyuqError, match='"day" held dates'):
        fit.predict(plain)


def test_catboost_reads_codes_and_documents_as_told(frame):
    words = np.where(DATA["event"] == "yes", "good nice thing", "bad poor thing")
    data = DATA.assign(note=words, flag=DATA["x1"] > 0)[["count", "note", "flag", "event"]]
    settings = {"cat_features": [0, "flag"], "text_features": ["note"]}
    found = tq.workflow(tq.variables("event"), bare("catboost", "Classifier", **settings))
    x = data.drop(columns="event")
    own = bare("catboost", "Classifier", **settings).fit(x, data["event"])
    for fit in (found.fit(frame(data)), tq.prefit(own, "event")):
        found = values(fit.augment(frame(data)), ".pred_yes")
        np.testing.assert_allclose(found, own.predict_proba(x)[:, 1])


@every_library
def test_the_seed_of_a_fit_fills_in_an_unset_one(library):
    sampling = {"subsample": 0.5} | ({"subsample_freq": 1} if library == "lightgbm" else {})

    def predictions(seed, /, **settings):
        flow = tq.workflow(RAW, booster(library, **sampling, **settings))
        return flow.fit(DATA, seed=seed).predict(DATA)[".pred"]

    assert predictions(1).equals(predictions(1))
    assert not predictions(1).equals(predictions(2))
    own = {"random_seed" if library == "catboost" else "seed": 7}
    assert predictions(1, **own).equals(predictions(2, **own))
    assert predictions(1, **own).equals(predictions(3, random_state=7))

    ensemble = tq.ensemble(booster(library, **sampling, **own), members=2)
    members = tq.workflow(RAW, ensemble).fit(DATA, seed=1).predict(DATA, type="variance")
    assert (members[".var_model"] > 0).mean() > 0.9


@every_library
def test_nothing_is_written_or_printed(library, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    tq.workflow(RAW, booster(library, early_stopping_rounds=2)).fit(DATA).predict(DATA)
    tq.workflow(RAW, HOLDERS["search"](booster(library))).fit(DATA).predict(DATA)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_polars_categories_pass_through_own_code_to_lightgbm():
    doubled = FunctionTransformer(lambda x: x.with_columns(pl.col("x1") * 2))
    data = pl.from_pandas(DATA)
    fit = tq.workflow(RAW, make_pipeline(doubled, bare("lightgbm"))).fit(data)
    expected = bare("lightgbm").fit(DATA[PREDICTORS], DATA["y"]).predict(DATA[PREDICTORS])
    np.testing.assert_allclose(as_pandas(fit.predict(data))[".pred"], expected)


@pytest.mark.parametrize(
    ("inputs", "model", "message"),
    [
        ("y ~ g", booster("catboost", cat_features=["g"]), "cat_features.*tq.variables"),
        (RAW, booster("catboost", cat_features=["h"]), 'column "h"'),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(inputs, model, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.workflow(inputs, model).fit(DATA)


def test_the_libraries_are_optional():
    code = """
import sys, tidyuq as tq
from sklearn.linear_model import Ridge
tq.workflow("age ~ cement", Ridge()).fit(tq.datasets.concrete())
assert not {"xgboost", "lightgbm", "catboost"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("prefix", ["", "catboostregressor__"])
def test_catboosts_unset_parameters_can_be_tuned(prefix):
    model = make_pipeline(booster("catboost")) if prefix else booster("catboost")
    grid = {f"{prefix}l2_leaf_reg": [1e5, 1]}
    tuned = tq.tune_grid(tq.vfold_cv(DATA, 2, seed=1), tq.workflow(RAW, model), grid)
    assert tq.show_best(tuned, "rmse")[f"{prefix}l2_leaf_reg"].tolist() == [1, 1e5]


@every_library
def test_a_category_with_only_missing_values(library):
    data = DATA.assign(g=pd.Series([None] * len(DATA), dtype="str"))
    assert tq.workflow(RAW, booster(library)).fit(data).predict(data)[".pred"].notna().all()


@every_library
def test_an_unseen_level_can_be_the_mean_of_the_known_ones(library):
    fit = tq.workflow(RAW, booster(library), unseen="typical").fit(DATA)
    found = fit.predict([{"x1": 0, "x2": 0, "g": level} for level in "zabc"])[".pred"]
    assert found[0] == pytest.approx(found[1:].mean())


@pytest.mark.parametrize(
    ("library", "objective"), [("lightgbm", "multiclassova"), ("catboost", "MultiClassOneVsAll")]
)
def test_probabilities_of_one_class_against_the_rest_add_up_to_one(library, objective):
    model = booster(library, "Classifier", objective=objective)
    fit = tq.workflow("grade ~ x1", model).fit(DATA, seed=1)
    own = fit.model.predict_proba(DATA[["x1"]])
    assert np.ptp(own.sum(axis=1)) > 0.01
    np.testing.assert_allclose(fit.predict(DATA, type="prob"), own / own.sum(axis=1)[:, None])


@pytest.mark.parametrize("labels", [["low", "mid", "top"], [1, 2, 3]])
def test_class_weights_beside_xgboost_name_the_users_classes(labels):
    data = DATA.assign(k=DATA["grade"].map(dict(zip(["low", "mid", "top"], labels, strict=True))))
    line = LogisticRegression(class_weight={labels[0]: 9})
    members = [("trees", booster("xgboost", "Classifier")), ("line", line)]
    fit = tq.workflow("k ~ x1", VotingClassifier(members, voting="soft")).fit(data)
    expected = line.fit(data[["x1"]], data["k"]).intercept_
    np.testing.assert_allclose(fit.model.estimators_[1].intercept_, expected)


@pytest.mark.parametrize("label", ["no", "yes"])
def test_a_threshold_around_xgboost_names_the_users_class(label):
    trees = booster("xgboost", "Classifier")
    model = FixedThresholdClassifier(trees, threshold=0.3, pos_label=label)
    found = tq.workflow("event ~ x1", model).fit(DATA).augment(DATA)
    assert (found[".pred_class"] == label).tolist() == (found[f".pred_{label}"] >= 0.3).tolist()


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_text_that_a_pipeline_passes_on_may_be_missing_or_new(frame, library):
    # Each late row has a level of its own, so some are among the validation rows alone.
    data = DATA.assign(g=[g if at < 200 else f"g{at}" for at, g in enumerate(DATA["g"])])
    steps = make_column_transformer((StandardScaler(), ["x1"]), remainder="passthrough")
    trees = booster(library, early_stopping_rounds=3)
    model = make_pipeline(steps.set_output(transform="pandas"), trees)
    fit = tq.workflow(RAW, model).fit(frame(data), seed=1)
    rows = [{"x1": 1, "x2": 0, "g": g} for g in (None, "new", "a")]
    together = values(fit.predict(rows), ".pred").tolist()
    assert [values(fit.predict([row]), ".pred").item() for row in rows] == together
    assert together[0] == together[1]
