"""Conformal predictive distributions, and the scores and PIT of any distribution."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression, PoissonRegressor
from support import as_pandas, by_key, linear_columns, values, zero_model_rows

import tidyuq as tq

LINE = tq.workflow("y ~ x1", tq.linear_reg())
ZERO = {".pred": [0.0]}


def rows(n, seed):
    data = pd.DataFrame(linear_columns(n, seed))
    return data.assign(
        sd=np.exp(data["x1"] / 3), w=0.5 + (data["x2"] > 0), size=np.exp(data["y"] / 3)
    )


TRAIN, CAL, NEW = rows(60, 0), rows(80, 1), rows(6, 2)


def crps(data, distributions, **options):
    return by_key(
        tq.dist_metrics(data, distributions, probs=0.5, **options), ".metric", ".estimate"
    )["crps"]


def crps_of_atoms(atoms, y, weights=None):
    """E|X - y| - E|X - X'| / 2."""
    shares = np.full(len(atoms), 1 / len(atoms)) if weights is None else weights / weights.sum()
    return shares @ np.abs(atoms - y) - shares @ np.abs(atoms[:, None] - atoms) @ shares / 2


def test_quantiles_are_conformal_bounds_that_err_outwards(frame):
    made = tq.dist_conformal(frame(zero_model_rows(19)), truth="y")
    found = made.quantile(frame(ZERO), [0.05, 0.12, 0.5, 0.55, 0.88, 0.95])
    assert values(found, ".pred_quantile").tolist() == [1, 2, 10, 11, 18, 19]
    chances = values(made.cdf(frame(ZERO), [0, 1, 9.5, 19]), ".prob")
    np.testing.assert_allclose(chances, np.array([0.5, 1.5, 9.5, 19.5]) / 20)
    with pytest.warns(tq.TidyuqWarning, match="needs 99 calibration rows"):
        assert made.quantile(frame(ZERO), 0.99)[".pred_quantile"][0] == np.inf


@pytest.mark.parametrize("options", [{}, {"by": "g"}], ids=str)
@pytest.mark.parametrize("weights", [None, tq.sampling_weights("w")], ids=str)
def test_its_intervals_are_the_signed_conformal_ones(frame, options, weights):
    fit = LINE.fit(TRAIN, weights=weights)
    fits = tq.fit_resamples(tq.vfold_cv(frame(CAL), 4, repeats=2, seed=1), LINE, weights=weights)
    bags = tq.fit_resamples(tq.bootstraps(CAL, 20, seed=1), LINE, weights=weights)
    for given, peer in [
        ((frame(CAL), fit), tq.int_conformal_split),
        ((fits,), tq.int_conformal_cv),
        ((bags,), tq.int_conformal_cv),
    ]:
        found = tq.dist_conformal(*given, **options).predict(frame(NEW), level=0.7)
        expected = peer(*given, score="signed", **options).predict(NEW, level=0.7)
        np.testing.assert_allclose(as_pandas(found), expected)


def test_ties_survive_rounding():
    made = tq.dist_conformal(pd.DataFrame({"y": [1.0] * 9, ".pred": 3.7}), truth="y")
    new = pd.DataFrame({".pred": [3.7, 4.7, 8.7], "y": [1, 2, 6]})
    assert made.quantile(new, 0.5)[".pred_quantile"].tolist() == [1, 2, 6]
    assert made.cdf(new, "y")[".prob"].tolist() == [0.95] * 3


def test_counts_give_what_the_expanded_table_gives():
    cal = LINE.fit(TRAIN).augment(CAL)
    counted = tq.dist_conformal(cal, truth="y", weights=tq.frequency_weights("count"))
    expanded = tq.dist_conformal(tq.uncount(cal, "count"), truth="y")
    for ask in (lambda one: one.quantile(cal, 0.3), lambda one: one.cdf(cal, 1.0)):
        np.testing.assert_allclose(ask(counted), ask(expanded))
    assert crps(cal, counted) == pytest.approx(crps(cal, expanded))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outcome", ["y", "log(size)"])
def test_crps_and_cdf_are_those_of_the_atoms(frame, outcome, weighted):
    name, own, undo = (
        ("y", CAL["y"], np.asarray) if outcome == "y" else ("size", CAL["y"] / 3, np.exp)
    )
    weights = CAL["w"].to_numpy() if weighted else np.ones(len(CAL))
    model, splits = tq.workflow(f"{outcome} ~ x1", tq.linear_reg()), tq.vfold_cv(CAL, 4, seed=1)
    by_fold, at_new = np.empty(len(CAL)), np.empty((len(NEW), len(CAL)))
    for split in splits["splits"]:
        inside, outside = split.in_id, split.out_id
        line = LinearRegression().fit(CAL[["x1"]].iloc[inside], own[inside], weights[inside])
        by_fold[outside] = line.predict(CAL[["x1"]].iloc[outside])
        at_new[:, outside] = line.predict(NEW[["x1"]])[:, None]
    line = LinearRegression().fit(TRAIN[["x1"]], TRAIN["y"] / (1 if outcome == "y" else 3))
    options = {"score": "normalized", "spread": "sd"}
    column = "w" if weighted else None
    for made, held_out, centres in [
        (
            tq.dist_conformal(tq.fit_resamples(splits, model, weights=column), **options),
            by_fold,
            at_new,
        ),
        (
            tq.dist_conformal(frame(CAL), model.fit(TRAIN), weights=column, **options),
            line.predict(CAL[["x1"]]),
            line.predict(NEW[["x1"]])[:, None],
        ),
    ]:
        atoms = undo(centres + np.outer(NEW["sd"], (own - held_out) / CAL["sd"]))
        expected = [crps_of_atoms(*pair, weights) for pair in zip(atoms, NEW[name], strict=True)]
        assert crps(frame(NEW), made) == pytest.approx(np.mean(expected))
        mass = NEW["w"] if weighted else 1
        chances = ((atoms <= NEW[[name]].to_numpy()) @ weights + mass / 2) / (weights.sum() + mass)
        np.testing.assert_allclose(values(made.cdf(frame(NEW), name), ".prob"), chances)


def test_mass_below_the_models_range_lies_on_its_end():
    fit = tq.workflow("count ~ x1", tq.poisson_reg()).fit(TRAIN)
    made, errors = tq.dist_conformal(CAL, fit), CAL["count"] - fit.predict(CAL)[".pred"]
    atoms = np.maximum(np.add.outer(fit.predict(NEW)[".pred"].to_numpy(), errors.to_numpy()), 0)
    assert crps(NEW, made) == pytest.approx(
        np.mean([*map(crps_of_atoms, atoms, NEW["count"], strict=True)])
    )
    assert made.quantile(NEW, 0.05)[".pred_quantile"].min() == 0
    assert made.cdf(NEW, -0.01)[".prob"].max() == 0


@pytest.mark.parametrize(
    ("formula", "model", "name"),
    [
        ("y ~ x1", tq.linear_reg(), "y"),
        ("log(size) ~ x1", tq.linear_reg(), "size"),
        ("size ~ x1", partial(sm.GLM, family=sm.families.Gamma(sm.families.links.Log())), "size"),
    ],
)
def test_crps_is_the_integral_of_the_squared_error_of_the_cdf(formula, model, name):
    made, row = tq.int_analytic(tq.workflow(formula, model).fit(TRAIN)), NEW[:1]
    expected, y = 0, row[name].item()
    for grid, step in [(np.linspace(y - 20, y, 40_001), 0), (np.linspace(y, y + 20, 40_001), 1)]:
        chances = made.cdf(pd.DataFrame({"x1": row["x1"].item(), "at": grid}), "at")[".prob"]
        expected += integrate.trapezoid((chances - step) ** 2, grid)
    assert crps(row, made) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("mean", [0.3, 8, 1e5])
def test_crps_of_counts_is_a_sum_over_the_counts(mean):
    fit = tq.workflow("n ~ x", PoissonRegressor()).fit(pd.DataFrame({"n": [mean] * 4, "x": 0}))
    counts, y = np.arange(2 * mean + 50), round(mean) + 2
    expected = ((stats.poisson.cdf(counts, mean) - (counts >= y)) ** 2).sum()
    found = crps(pd.DataFrame({"n": [y], "x": 0}), tq.int_analytic(fit))
    assert found == pytest.approx(expected, rel=1e-4 if mean > 100 else 1e-6)


def test_metrics_are_means_by_group_of_the_complete_rows(frame):
    made = tq.dist_conformal(pd.DataFrame(zero_model_rows(9)), truth="y")
    data = {"y": [10, 5, 8, None], ".pred": 0.0, "g": list("aabb"), "w": [3, 1, 1, 1]}
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        found = tq.dist_metrics(frame(data), made, probs=0.8, by="g", weights="w")
    assert list(found.columns) == ["g", ".metric", ".estimator", ".estimate"]
    each = [crps_of_atoms(np.arange(1, 10), y) for y in (10, 5, 8)]
    expected = [(3 * each[0] + each[1]) / 4, (3 * 0.8 * 2 + 0.2 * 3) / 4, each[2], 0]
    np.testing.assert_allclose(values(found, ".estimate"), expected)


def test_an_unseen_group_has_no_distribution_unless_pooled():
    fit, new = LINE.fit(TRAIN), NEW[:1].assign(g="z")
    with pytest.warns(tq.TidyuqWarning, match='g = "z"'):
        assert np.isnan(tq.dist_conformal(CAL, fit, by="g").cdf(new, 1)[".prob"].item())
    pooled = tq.dist_conformal(CAL, fit, by="g", small_groups="pool")
    assert pooled.cdf(new, 1).equals(tq.dist_conformal(CAL, fit).cdf(new, 1))


def test_pit_values_are_uniform_over_calibration_sets_even_with_ties():
    # Each group is one trial: five calibration rows and a new one.
    random, trial = np.random.default_rng(1), np.arange(3000)
    cal = pd.DataFrame({"trial": trial.repeat(5), "y": random.poisson(1, 15_000), ".pred": 0})
    new = pd.DataFrame({"trial": trial, "y": random.poisson(1, 3000), ".pred": 0})
    shares = tq.plot_pit(new, tq.dist_conformal(cal, truth="y", by="trial")).data[".share"]
    np.testing.assert_allclose(shares, 0.1, atol=0.015)


def test_the_pit_of_counts_is_flat_if_the_model_is_right_and_a_u_if_they_scatter_more(frame):
    train, new = rows(2000, 1), rows(5000, 2)
    made = tq.int_analytic(tq.workflow("count ~ x1 + x2 + g", tq.poisson_reg()).fit(train))
    np.testing.assert_allclose(tq.plot_pit(frame(new), made).data[".share"], 0.1, atol=0.015)
    clumped = new.assign(count=new["count"] * np.resize([0, 0, 3], 5000))
    shares = tq.plot_pit(frame(clumped), made, bins=5).data[".share"].to_numpy()
    assert min(shares[0], shares[-1]) > shares[3]


def test_memory_is_far_below_a_calibration_by_new_matrix():
    data = rows(4000, 1)
    made = tq.dist_conformal(tq.fit_resamples(tq.vfold_cv(data, seed=1), LINE))
    tracemalloc.start()
    tq.dist_metrics(data, made)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_misplaced_arguments_are_named():
    fits = tq.fit_resamples(tq.vfold_cv(TRAIN, seed=1), LINE)
    with pytest.raises(tq.TidyuqError, match="`truth` is for a frame"):
        tq.dist_conformal(fits, truth="y")
    with pytest.raises(tq.TidyuqError, match="`dist_conformal` or `int_analytic`"):
        tq.dist_metrics(NEW, tq.int_conformal_cv(fits))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("outcome", ["y", "log(size)"])
def test_crps_of_very_many_atoms_is_close_to_the_definition(outcome, weights):
    data, name = rows(4500, 3), "y" if outcome == "y" else "size"
    model = tq.workflow(f"{outcome} ~ x1", tq.linear_reg())
    splits, scale = tq.vfold_cv(data, 5, seed=1), 1 if outcome == "y" else 3
    masses = data["w"].to_numpy() if weights else np.ones(len(data))
    atoms = np.empty((2, len(data)))
    for split in splits["splits"]:
        inside, outside = data.iloc[split.in_id], data.iloc[split.out_id]
        line = LinearRegression().fit(inside[["x1"]], inside["y"], masses[split.in_id])
        errors = outside["y"].to_numpy() - line.predict(outside[["x1"]])
        atoms[:, split.out_id] = (line.predict(NEW[["x1"]][:2])[:, None] + errors) / scale
    made = tq.dist_conformal(tq.fit_resamples(splits, model, weights=weights))
    for at, own in enumerate(atoms if outcome == "y" else np.exp(atoms)):
        expected = crps_of_atoms(own, NEW[name][at], masses)
        assert crps(NEW[at : at + 1], made) == pytest.approx(expected, rel=1e-4)
