"""Boosters that were fitted elsewhere, against their own predictions."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from boosting_support import LIBRARIES, PREDICTORS, bare, categories, table
from support import as_pandas, values

import tidyuq as tq

DATA = table()
X = DATA[PREDICTORS]
CODES = {
    "event": (DATA["event"] == "yes") * 1,
    "grade": DATA["grade"].map(["top", "low", "mid"].index),
}
NAMES = {"event": ["no", "yes"], "grade": ["top", "low", "mid"]}


def native(library, objective, y):
    """A library's own booster, and its predictions."""
    several = {"num_class": 3} if objective.lower().startswith("multi") else {}
    if library == "xgboost":
        matrix = xgboost.DMatrix(X, y, enable_categorical=True)
        model = xgboost.train({"objective": objective, **several}, matrix, 5)
        return model, model.predict(matrix)
    if library == "lightgbm":
        settings = {"objective": objective, "verbose": -1, **several}
        model = lightgbm.train(settings, lightgbm.Dataset(X, y), 5)
        return lightgbm.Booster(model_str=model.model_to_string()), model.predict(X)
    settings = {"loss_function": objective, "iterations": 5, "allow_writing_files": False}
    model = catboost.CatBoost(settings).fit(X, y, cat_features=["g"], verbose=0)
    return model, model.predict(X, "Exponent" if objective == "Poisson" else "Probability")


def reloaded(fit, path):
    tq.save(fit, path / "fit.tq")
    return tq.load(path / "fit.tq")


@pytest.mark.parametrize(
    ("library", "objective"),
    [("xgboost", "count:poisson"), ("lightgbm", "poisson"), ("catboost", "Poisson")],
)
def test_a_native_booster_of_counts(frame, tmp_path, library, objective):
    model, expected = native(library, objective, DATA["count"])
    fit = reloaded(tq.prefit(model, "count"), tmp_path)
    np.testing.assert_allclose(values(fit.predict(frame(DATA)), ".pred"), expected)
    np.testing.assert_allclose(fit.predict(DATA.to_dict("records")[:2])[".pred"], expected[:2])
    assert values(tq.int_conformal_split(frame(DATA), fit).predict(DATA), ".pred_lower").min() == 0


@pytest.mark.parametrize(
    ("library", "objective", "outcome"),
    [
        ("xgboost", "binary:logistic", "event"),
        ("xgboost", "multi:softprob", "grade"),
        ("lightgbm", "binary", "event"),
        ("lightgbm", "multiclass", "grade"),
        ("catboost", "Logloss", "event"),
        ("catboost", "MultiClass", "grade"),
    ],
)
def test_a_native_booster_of_classes(frame, tmp_path, library, objective, outcome):
    model, expected = native(library, objective, CODES[outcome])
    expected = np.c_[1 - expected, expected] if expected.ndim == 1 else expected
    for classes in (None, NAMES[outcome]):
        fit = reloaded(tq.prefit(model, outcome, classes=classes), tmp_path)
        found, names = as_pandas(fit.augment(frame(X))), classes or range(expected.shape[1])
        np.testing.assert_allclose(found[[f".pred_{one}" for one in names]], expected, atol=1e-6)
        assert found[".pred_class"].tolist() == [names[at] for at in expected.argmax(axis=1)]


@pytest.mark.parametrize("library", LIBRARIES)
def test_categories_come_back_whatever_their_dtype(frame, library):
    x = X.assign(size=pd.Categorical(DATA["count"].clip(0, 2) * 10 + 5)).rename(
        columns={"x1": "lot area"}
    )
    model = bare(library, trees=20, **categories(library, "g", "size")).fit(x, DATA["y"])
    plain, fit = x.astype({"g": str, "size": int}), tq.prefit(model, "y")
    np.testing.assert_allclose(values(fit.predict(frame(plain)), ".pred"), model.predict(x))
    np.testing.assert_allclose(
        fit.predict(plain.to_dict("records")[:1])[".pred"], model.predict(x[:1])
    )


def test_lightgbms_ordered_categories():
    x = X.assign(grade=pd.Categorical(DATA["grade"], ["top", "mid", "low"], ordered=True))
    model = bare("lightgbm").fit(x, DATA["y"])
    fit = tq.prefit(model, "y")
    np.testing.assert_allclose(fit.predict(DATA)[".pred"], model.predict(x))
    with pytest.raises(tq.TidyuqError, match="2 categorical columns"):
        fit.predict(DATA.assign(grade=1))


def test_an_unseen_level_is_left_to_a_library_that_takes_it():
    new = X.assign(g=pd.Categorical(["z"] * len(X)))
    for library in ("lightgbm", "catboost"):
        model = bare(library, **categories(library, "g")).fit(X, DATA["y"])
        np.testing.assert_allclose(tq.prefit(model, "y").predict(new)[".pred"], model.predict(new))
    with pytest.warns(tq.TidyuqWarning, match='"g" has "z"'):
        tq.prefit(bare("xgboost").fit(X, DATA["y"]), "y").predict(new)


def test_catboost_keeps_its_threshold():
    model = bare("catboost", "Classifier", cat_features=["g"]).fit(X, DATA["event"])
    model.set_probability_threshold(0.7)
    found = tq.prefit(model, "event").predict(DATA)[".pred_class"]
    assert found.tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("classes", [["a"], ["a", "a"], ["a", "b", "c"]])
def test_classes_must_name_each_code_once(classes):
    model = bare("xgboost", "Classifier").fit(X, CODES["event"])
    with pytest.raises(tq.TidyuqError, match="`classes` must name each"):
        tq.prefit(model, "event", classes=classes)
