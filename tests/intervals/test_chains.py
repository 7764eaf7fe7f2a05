"""Whole jobs with intervals and distributions, each as one short chain."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import stats
from support import as_pandas, by_key, values

import tidyuq as tq


@pytest.mark.filterwarnings("ignore:.*there is no rsq")
def test_house_prices_are_covered_in_each_neighbourhood_and_served_at_that_level(backend, tmp_path):
    houses, boosted = tq.datasets.ames(backend=backend), LGBMRegressor(n_estimators=30, verbose=-1)
    formula = "Sale_Price ~ Gr_Liv_Area + Year_Built + Neighborhood"

    model = tq.workflow(formula, boosted)
    model = tq.add_intervals(model, level=0.9, by="Neighborhood", small_groups="pool")
    tested = tq.initial_split(houses, prop=0.5, seed=1).pipe(tq.last_fit, model)
    scores = tq.collect_metrics(tested, by="Neighborhood")
    tq.save(tq.extract_fit(tested), tmp_path / "prices.tq")
    served = tq.load(tmp_path / "prices.tq").augment(houses)

    validated = as_pandas(tq.collect_predictions(tested))
    for name in (".pred_lower", ".pred_upper"):
        np.testing.assert_allclose(values(served, name)[validated[".row"]], validated[name])
    assert set(values(served, ".level")) == {0.9}
    coverage = by_key(as_pandas(scores).query("`.metric` == 'coverage'"), "Neighborhood", "mean")
    large = as_pandas(houses)["Neighborhood"].value_counts().index[:8]
    assert min(coverage[name] for name in large) > 0.8


def days(n, seed):
    random = np.random.default_rng(seed)
    heat, promotion = random.uniform(-1, 1, n), random.integers(2, size=n)
    mean = np.exp(3 + 0.6 * heat + 0.3 * promotion)
    demand = random.gamma(16, mean / 16)
    return pd.DataFrame({"heat": heat, "promotion": promotion, "mean": mean, "demand": demand})


def test_a_stock_level_comes_with_the_chance_of_high_demand_and_a_score(frame, tmp_path):
    history, future = frame(days(1000, 1)), frame(days(2000, 2))

    model = tq.workflow("demand ~ ns(heat, 3) * promotion", tq.linear_reg())
    fits = tq.vfold_cv(history, seed=1).pipe(tq.fit_resamples, model)
    demand = tq.dist_conformal(fits, score="normalized")
    stock = demand.quantile(future, 0.8)
    at_most_30 = demand.cdf(future, 30)
    scores = tq.dist_metrics(future, demand)

    y, true = values(future, "demand"), stats.gamma(16, scale=values(future, "mean") / 16)
    assert np.mean(y <= values(stock, ".pred_quantile")) == pytest.approx(0.8, abs=0.03)
    assert np.abs(values(at_most_30, ".prob") - true.cdf(30)).mean() < 0.02
    # The true distribution's expected score is half the mean distance between two draws.
    draws = true.rvs((2, 20, len(y)), random_state=1)
    best = np.abs(draws[0] - draws[1]).mean() / 2
    assert by_key(scores, ".metric", ".estimate")["crps"] == pytest.approx(best, rel=0.05)
    tq.save(demand, tmp_path / "demand.tq")
    assert tq.load(tmp_path / "demand.tq").quantile(future, 0.8).equals(stock)
