"""Sparse and absorbed designs, against the dense ones that they stand in for."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from support import values
from xgboost import XGBRegressor

import tidyuq as tq
from tidyuq._core import memory
from tidyuq.formula import design

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")


def postcodes(n, n_levels, seed=0):
    random = np.random.default_rng(seed)
    codes, (x, effects) = random.integers(n_levels, size=n), random.normal(size=(2, n))
    eta = 0.5 * x + 0.5 * effects[codes]
    years = random.uniform(2, 9, n)
    return pd.DataFrame(
        {
            "x": x,
            "zip": np.char.add("z", codes.astype(str)),
            "g": random.choice(list("abc"), n),
            "income": 1e5 * np.exp(effects[codes + 1]),
            "day": 2e4 + random.integers(30, size=n),
            "years": years,
            "w": random.integers(1, 4, n),
            "y": eta + random.normal(size=n),
            "count": random.poisson(years * np.exp(eta)),
            "event": (eta + random.logistic(size=n) > 0).astype(int),
        }
    )


@pytest.fixture
def both(monkeypatch):
    """A function's result with a dense design, and with a sparse one."""

    def run(compute):
        dense = compute()
        with monkeypatch.context() as patch:
            patch.setattr(design, "_ALWAYS_SPARSE", 5)
            return dense, compute()

    return run


def summary(fit, data):
    table = tq.tidy(fit)
    means = tq.int_analytic(fit, type="conf_int").predict(data).select_dtypes("number")
    return np.r_[table.estimate, table["std.error"], table["p.value"], means.to_numpy().ravel()]


@pytest.mark.parametrize(
    "weights",
    [None, tq.frequency_weights("w"), tq.sampling_weights("w"), tq.importance_weights("w")],
)
@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("y ~ x + zip + g * day", tq.linear_reg()),
        ("y ~ zip", tq.linear_reg()),
        ("y ~ 0 + zip + x", tq.linear_reg()),
        ("y ~ 0 + g + zip + ns(x, df=2)", tq.linear_reg()),
        ("y ~ x + g:zip", tq.linear_reg()),
        ("y ~ x * zip + offset(years)", tq.linear_reg()),
        ("y ~ x + income + zip", tq.linear_reg()),
        ("count ~ x + zip + offset(log(years))", tq.poisson_reg()),
        ("count ~ x + zip + factor(day)", tq.poisson_reg()),
        ("event ~ zip + x + g", tq.logistic_reg()),
    ],
)
def test_an_absorbed_fit_is_the_dense_fit(both, formula, model, weights):
    data = postcodes(400, 12)
    dense, sparse = both(lambda: tq.workflow(formula, model).fit(data, weights=weights))
    assert type(dense.model.solution) is not type(sparse.model.solution)
    new = data.head(30).assign(x=data.x + 1)
    np.testing.assert_allclose(summary(sparse, new), summary(dense, new), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + zip", "y ~ 0 + zip + x", "y ~ scale(x) + zip"])
@pytest.mark.parametrize("model", [tq.linear_reg(), Ridge()], ids=["built in", "ridge"])
def test_resamples_that_lack_levels_agree_with_the_dense_ones(both, frame, formula, model):
    data = frame(postcodes(60, 25))

    def resampled():
        fits = tq.fit_resamples(tq.bootstraps(data, 12, seed=1), tq.workflow(formula, model))
        bounds = tq.int_pctl(fits)
        return np.r_[
            values(tq.collect_predictions(fits), ".pred"),
            values(bounds, ".n"),
            values(bounds, ".upper") if model.__class__ is not Ridge else [],
            values(tq.int_boot_conf(fits).predict(data), ".pred_upper"),
        ]

    np.testing.assert_allclose(*both(resampled), atol=1e-6)


def test_a_level_with_no_counts_leaves_the_other_terms_right(both):
    data = postcodes(400, 12)
    data.loc[data.zip == "z5", "count"] = 0

    def fitted():
        with pytest.warns(tq.TidyuqWarning, match="no maximum"):
            fit = tq.workflow("count ~ x + zip + offset(log(years))", tq.poisson_reg()).fit(data)
        table = tq.tidy(fit).set_index("term")
        assert table["std.error"]["zip[T.z5]"] > 1000
        others = table.drop("zip[T.z5]")
        return np.r_[others.estimate, others["std.error"], fit.predict(data)[".pred"]]

    np.testing.assert_allclose(*both(fitted), atol=1e-6)


def test_rows_with_gaps_or_new_levels_are_missing_in_a_sparse_design(both, frame):
    data = postcodes(200, 12)
    new = frame(data.head(4).assign(x=[0, np.nan, 0, 0], zip=["z1", "z1", None, "new"]))
    for model in (tq.linear_reg(), RandomForestRegressor(2)):
        _, found = both(
            lambda model=model: tq.workflow("y ~ x + zip", model).fit(data).predict(new)
        )
        assert np.isnan(values(found, ".pred")).tolist() == [False, True, True, True]


@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression(), Ridge()], ids=str)
def test_thousands_of_levels_take_little_memory(frame, model, tmp_path):
    data = postcodes(30_000, 3000)
    tracemalloc.start()
    fit = tq.workflow("y ~ x + zip", model).fit(frame(data))
    tq.fit_resamples(tq.vfold_cv(frame(data), 2, seed=1), tq.workflow("y ~ x + zip", model))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 72e6  # a tenth of the dense matrix

    within = data[["x", "y"]] - data.groupby("zip")[["x", "y"]].transform("mean")
    slope = (within.x @ within.y) / (within.x @ within.x)
    assert values(tq.tidy(fit), "estimate")[1] == pytest.approx(slope, abs=2e-3)
    tq.save(fit, tmp_path / "fit.tq")
    assert tq.load(tmp_path / "fit.tq").predict(data).equals(fit.predict(data))


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-6)], ids=str)
def test_a_column_of_large_numbers_does_not_hide_the_levels_from_scikit_learn(both, model):
    data = postcodes(2000, 100)
    data = data.assign(x=1e5 * data.years, y=data.y + 3 * data.years)
    _, found = both(lambda: tq.workflow("y ~ x + zip", model).fit(data).predict(data))
    exact = tq.workflow("y ~ x + zip", tq.linear_reg()).fit(data).predict(data)
    np.testing.assert_allclose(found, exact, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=5, objective="poisson", verbose=-1),
        XGBRegressor(n_estimators=5, objective="count:poisson"),
        CatBoostRegressor(5, loss_function="Poisson", verbose=0),
    ],
    ids=["lightgbm", "xgboost", "catboost"],
)
def test_boosters_read_a_sparse_design_as_the_dense_one(both, model):
    data = postcodes(1000, 12)
    data = data.assign(x=data.x.round().mask(data.index % 9 == 0))
    flow = tq.workflow("count ~ x + zip + offset(log(years))", model)
    np.testing.assert_allclose(
        *both(lambda: flow.fit(data, seed=1).predict(data)[".pred"]), rtol=1e-4
    )


def test_an_identifier_is_refused_at_once_unless_it_is_asked_for(frame):
    data = frame({"y": np.arange(3000.0), "case id": [f"p{at}" for at in range(3000)]})
    start = time.process_time()
    with pytest.raises(tq.TidyuqError, match=r'"case id".*identifier.*factor\(`case id`\)'):
        tq.workflow("y ~ .", tq.linear_reg()).fit(data)
    assert time.process_time() - start < 1
    fit = tq.workflow("y ~ factor(`case id`)", tq.linear_reg()).fit(data)
    assert values(fit.predict(data), ".pred") == pytest.approx(np.arange(3000.0))


@pytest.mark.parametrize(
    ("formula", "model", "term"),
    [
        ("y ~ zip", HistGradientBoostingRegressor(), "zip"),
        ("y ~ x * zip", tq.linear_reg(), "x:zip"),
    ],
)
def test_a_dense_matrix_beyond_the_memory_is_refused(monkeypatch, formula, model, term):
    monkeypatch.setattr(memory, "memory_limit", lambda: 4e8)
    with pytest.raises(tq.TidyuqError, match=f'0.3 GB.*limit.*0.1 GB.*"{term}"'):
        tq.workflow(formula, model).fit(postcodes(20_000, 2000))


@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression()], ids=str)
def test_intervals_of_a_sparse_fit_expand_it_only_within_the_limit(monkeypatch, model):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e7)
    data = postcodes(9000, 1200)
    train, rest = data[:8000], data[8000:][lambda rows: rows.zip.isin(data.zip[:8000])]
    fit = tq.workflow("y ~ x + zip", model).fit(train)
    with pytest.raises(tq.TidyuqError, match="limit.*takes sparse input"):
        tq.int_conformal_quantile(rest, fit, train_data=train)
    learner = LGBMRegressor(n_estimators=5, verbose=-1)
    boosted = tq.int_conformal_quantile(rest, fit, train_data=train, model=learner)
    for intervals in (tq.int_analytic(fit), boosted):
        coverage = tq.int_metrics(intervals.augment(rest), "y")["coverage"].item()
        assert coverage == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("model", [tq.linear_reg(), LinearRegression()], ids=str)
def test_what_is_constant_within_levels_has_no_effect_of_its_own(both, model):
    boots = tq.bootstraps(
        postcodes(200, 12).assign(income=lambda rows: rows.income / 1e5), 20, seed=1
    )
    flow = tq.workflow("y ~ x + income + zip", model)
    dense, sparse = both(
        lambda: tq.avg_effects(tq.fit_resamples(boots, flow), ["x", "income"])[".upper"]
    )
    assert sparse.isna().tolist() == [False, True]
    np.testing.assert_allclose(sparse, dense)


def with_items(n, n_levels, n_items):
    """`item` crosses `zip`, `county` holds whole zips, and `price` is fixed by the item."""
    data, items = postcodes(n, n_levels), np.random.default_rng(1).integers(n_items, size=n)
    return data.assign(
        item=[f"i{at}" for at in items], price=np.sin(items), county=data.zip.str[-1]
    )


@pytest.mark.parametrize("weights", [None, tq.sampling_weights("w")])
@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("y ~ zip + item", tq.linear_reg()),
        ("y ~ 0 + item + x + zip + day", tq.linear_reg()),
        ("y ~ item + zip + day + I(day^2)", tq.linear_reg()),
        ("y ~ x + zip + item + county + price + income", tq.linear_reg()),
        ("count ~ x + zip + item + offset(log(years))", tq.poisson_reg()),
        ("event ~ x + zip + item + g", tq.logistic_reg()),
    ],
)
def test_a_fit_with_two_large_categories_is_the_dense_fit(both, formula, model, weights):
    data = with_items(1500, 30, 20)
    dense, sparse = both(lambda: tq.workflow(formula, model).fit(data, weights=weights))
    new = data.head(30).assign(x=data.x + 1)
    np.testing.assert_allclose(summary(sparse, new), summary(dense, new), rtol=1e-5, atol=1e-7)


def test_a_second_large_category_is_not_expanded():
    data = with_items(100_000, 1100, 300)
    tracemalloc.start()
    tq.int_analytic(tq.workflow("y ~ x + zip + item", tq.linear_reg()).fit(data)).predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 180e6  # three quarters of the items' dense dummies


def test_resamples_that_lack_levels_of_a_second_category_agree_with_the_dense_ones(both):
    boots = tq.bootstraps(with_items(150, 35, 30), 12, seed=1)

    def resampled():
        fits = tq.fit_resamples(boots, tq.workflow("y ~ x + zip + item", tq.linear_reg()))
        return tq.int_pctl(fits)[[".n", ".upper"]].to_numpy()

    np.testing.assert_allclose(*both(resampled), atol=1e-6)


@pytest.mark.parametrize("item", ["i0", "i7"], ids=["reference", "other"])
def test_a_level_of_a_second_category_with_no_counts_leaves_the_slopes_right(both, item):
    data = with_items(1500, 30, 20)
    data.loc[data["item"] == item, "count"] = 0

    def fitted():
        with pytest.warns(tq.TidyuqWarning, match="no maximum"):
            fit = tq.workflow("count ~ x + zip + item", tq.poisson_reg()).fit(data)
        slope = tq.tidy(fit).set_index("term").loc["x", ["estimate", "std.error"]]
        return np.r_[slope.to_numpy(float), fit.predict(data)[".pred"]]

    np.testing.assert_allclose(*both(fitted), atol=1e-5)
