"""Levels that are unseen, that never meet, or that look alike."""

import itertools
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC
from support import as_pandas, linear_columns, values

import tidyuq as tq


@pytest.fixture
def data():
    rows = pd.DataFrame(linear_columns(200))
    return rows.assign(h=np.where(rows.x2 > 0.5, "u", "v"), k=rows.index % 4)


def mean_over_levels(predict, new, **levels):
    combinations = itertools.product(*levels.values())
    return np.mean(
        [predict(new.assign(**dict(zip(levels, one, strict=True)))) for one in combinations], axis=0
    )


@pytest.mark.parametrize(
    ("formula", "model", "column"),
    [
        ("y ~ x1 * g + h", tq.linear_reg(), ".pred"),
        ("count ~ scale(x1) + g + h + offset(x2)", tq.poisson_reg(), ".pred"),
        ("y ~ x1 + g + h", LGBMRegressor(n_estimators=10, verbose=-1), ".pred"),
        (tq.variables("y", ["x1", "g", "h"]), LGBMRegressor(n_estimators=10, verbose=-1), ".pred"),
        ("event ~ x1 + g + h", RandomForestClassifier(5), ".pred_yes"),
    ],
)
def test_a_typical_level_is_the_mean_of_the_known_ones(frame, data, formula, model, column):
    fit = tq.workflow(formula, model, unseen="typical").fit(frame(data), seed=1)

    def predict(rows):
        return values(fit.augment(frame(rows)), column)

    new = data.head(3).assign(g=["z", "b", "z"], h=["u", "u", "w"])
    expected = [
        mean_over_levels(predict, new[:1], g="abc"),
        predict(new[1:2]),
        mean_over_levels(predict, new[2:], g="abc", h="uv"),
    ]
    assert predict(new) == pytest.approx(np.ravel(expected))


def test_a_typical_class_follows_the_mean_probability_or_the_vote(data):
    new = data.assign(g="z")
    fit = tq.workflow("event ~ x1 + g", tq.logistic_reg(), unseen="typical").fit(data)
    found = fit.augment(new)
    assert (found[".pred_class"] == np.where(found[".pred_yes"] >= 0.5, "yes", "no")).all()
    fit = tq.workflow("event ~ x1 + g", LinearSVC(), unseen="typical").fit(data)
    votes = mean_over_levels(lambda rows: fit.predict(rows)[".pred_class"] == "yes", new, g="abc")
    assert (fit.predict(new)[".pred_class"] == np.where(votes > 0.5, "yes", "no")).all()


@pytest.mark.parametrize("formula", ["y ~ x1 + factor(k)", "y ~ scale(x1) + factor(k)"])
def test_typical_levels_reach_intervals_steps_and_files(frame, data, formula, tmp_path):
    flow, new = tq.workflow(formula, tq.linear_reg(), unseen="typical"), data.head(5).assign(k=9)
    fit = flow.fit(data[:100])
    tq.save(tq.add_intervals(flow).fit(data, seed=1), tmp_path / "fit.tq")
    for made in (
        tq.load(tmp_path / "fit.tq"),
        tq.int_conformal_split(data[100:], fit),
        tq.int_conformal_quantile(data[100:], fit, train_data=data[:100], level=0.9),
        tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(data, seed=1), flow)),
        tq.int_boot_pred(tq.fit_resamples(tq.bootstraps(data, 40, seed=1), flow)),
    ):
        found = as_pandas(made.predict(frame(new)))
        known = mean_over_levels(
            lambda rows, made=made: made.predict(rows)[".pred"], new, k=range(4)
        )
        assert found[".pred"].to_numpy() == pytest.approx(known)
        assert found[".pred"].between(found[".pred_lower"], found[".pred_upper"]).all()
    for made in (tq.int_analytic(fit), tq.int_conformal_full(data, flow)):
        with pytest.warns(tq.TidyuqWarning, match="nothing at unseen levels.*int_conformal_cv"):
            assert made.predict(new)[".pred_upper"].isna().all()


def test_a_missing_level_is_not_an_unseen_one(data):
    fit = tq.workflow("y ~ x1 + g", tq.linear_reg(), unseen="typical").fit(data)
    found = fit.predict([{"x1": 0, "g": None}, {"x1": None, "g": "z"}, {"x1": 0, "g": "z"}])
    assert found[".pred"].isna().tolist() == [True, True, False]
    with pytest.raises(tq.TidyuqError, match='"missing", "typical"'):
        tq.workflow("y ~ g", tq.linear_reg(), unseen="mean")


@pytest.mark.parametrize("right", ["0 + g:h", "g:h", "g / h", "x1:g:h", '0 + g:I(h == "v")'])
@pytest.mark.parametrize("cell", [("a", "u"), ("c", "v")])
def test_categories_that_never_meet_are_not_predicted(frame, data, right, cell):
    is_cell = ((data.g == cell[0]) & (data.h == cell[1])).to_numpy()
    fit = tq.workflow(f"y ~ {right}", tq.linear_reg()).fit(frame(data[~is_cell]))
    with pytest.warns(tq.TidyuqWarning, match=rf"not seen.*g\[{cell[0]}\]:"):
        found = values(fit.predict(frame(data)), ".pred")
    assert (np.isnan(found) == is_cell).all()
    if "x1" not in right:
        means = data.groupby(["g", "h"]).y.transform("mean").to_numpy()
        assert found[~is_cell] == pytest.approx(means[~is_cell])


def test_a_typical_cell_is_the_mean_of_those_in_its_group(data):
    train = data[(data.g != "c") | (data.k != 0)]
    fit = tq.workflow("y ~ g / factor(k)", tq.linear_reg(), unseen="typical").fit(train)
    expected = train[train.g == "c"].groupby("k").y.mean().mean()
    assert fit.predict([{"g": "c", "k": 0}])[".pred"].item() == pytest.approx(expected)


USES = {
    "predictor": lambda data: tq.workflow("y ~ site", tq.linear_reg()).fit(data),
    "outcome": lambda data: tq.workflow("site ~ y", RandomForestClassifier(1)).fit(data),
    "by": lambda data: tq.rmse(data, "y", "x1", by="site"),
    "group": lambda data: tq.group_vfold_cv(data, "site"),
    "strata": lambda data: tq.vfold_cv(data, strata="site"),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("pair", "shown"),
    [
        (("north", "North"), '"North" and "north", which differ only by case'),
        (("Zürich", unicodedata.normalize("NFD", "Zürich")), r"Unicode form.*u0308.*xfc"),
    ],
)
def test_levels_that_look_alike_get_one_warning(frame, data, use, pair, shown):
    data = data.assign(site=np.resize([*pair, "south", "east"], len(data)))
    with pytest.warns(tq.TidyuqWarning, match=shown) as caught:
        USES[use](frame(data))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        USES[use](frame(data.astype({"site": "category"})))


def test_codes_that_look_like_numbers_are_told_of_factor(frame, data):
    data = frame(data.assign(zip=[f"{2100 + row % 40:05d}" for row in range(len(data))]))
    with pytest.raises(tq.TidyuqError, match=r"factor\(zip\)"):
        tq.workflow("y ~ zip", tq.linear_reg()).fit(data)
    assert len(tq.tidy(tq.workflow("y ~ factor(zip)", tq.linear_reg()).fit(data))) == 40


@pytest.mark.parametrize("spline", ["ns(x, df=4)", "bs(x, df=4, degree=1)"])
@pytest.mark.parametrize("common", [0, 2, 4])
def test_a_spline_of_a_column_with_ties_keeps_its_degrees_of_freedom(frame, spline, common):
    x = np.r_[np.arange(5.0), np.full(40, common)]
    data = frame({"x": x, "y": np.sin(2 * x)})
    fit = tq.workflow(f"y ~ {spline}", tq.linear_reg()).fit(data)
    assert values(fit.predict(data), ".pred") == pytest.approx(np.sin(2 * x))
    with pytest.raises(tq.TidyuqError, match="6 knots.*there are 5"):
        tq.workflow("y ~ ns(x, df=5)", tq.linear_reg()).fit(data)


def test_a_spline_of_the_ages_of_concrete():
    concrete = tq.datasets.concrete()
    flow = tq.workflow("compressive_strength ~ ns(age, df=3)", tq.linear_reg())
    fits = tq.fit_resamples(tq.vfold_cv(concrete, seed=1), flow, metrics=tq.rsq)
    assert tq.collect_metrics(fits)["mean"].item() > 0.3
