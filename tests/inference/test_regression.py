"""`reg_intervals`: its options, its p-values and the wild cluster bootstrap."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from support import as_pandas, linear_columns, values

import tidyuq as tq

ROWS = pd.DataFrame(linear_columns(80)).assign(
    w=np.linspace(0.5, 3, 80), firm=np.repeat(np.arange(8), [3, 5, 6, 8, 9, 12, 15, 22])
)
WILD = {"group": "firm", "method": "wild"}


def wild_p_value(rows, null, weights):
    """Of the slope of x2, by refitting for every pattern of signs."""
    x, y = sm.add_constant(rows[["x1", "x2"]].to_numpy()), rows["y"].to_numpy()
    firms, bread = rows["firm"].to_numpy(), np.linalg.inv(x.T * weights @ x)

    def t(y):
        slopes = bread @ (x.T * weights @ y)
        influences = np.bincount(firms, x @ bread[2] * weights * (y - x @ slopes))
        return abs(slopes[2] - null) / np.linalg.norm(influences)

    residuals = sm.WLS(y - null * x[:, 2], x[:, :2], weights).fit().resid
    draws = (y - residuals * (1 - np.take(signs, firms)) for signs in product([1, -1], repeat=8))
    return np.mean([t(one) >= t(y) * (1 - 1e-9) for one in draws])


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_wild_interval_holds_what_refitting_does_not_reject(frame, weights):
    found = tq.reg_intervals(frame(ROWS), "y ~ x1 + x2", terms="x2", weights=weights, **WILD)
    lower, upper, p = as_pandas(found)[[".lower", ".upper", "p.value"]].iloc[0]
    own = np.ones(80) if weights is None else ROWS["w"].to_numpy()
    assert p == pytest.approx(wild_p_value(ROWS, 0, own))
    for bound, outward in [(lower, -1e-5), (upper, 1e-5)]:
        assert (
            wild_p_value(ROWS, bound + outward, own)
            <= 0.05
            < wild_p_value(ROWS, bound - outward, own)
        )


def test_random_signs_give_wildboottests_p_values():
    firm = np.repeat(np.arange(30), np.arange(30) + 2)
    row = np.arange(len(firm))
    rows = pd.DataFrame({"firm": firm, "x": np.sin(firm) + np.cos(row), "z": np.sin(row**2)})
    rows["y"] = 0.25 * rows["x"] + np.cos(firm**2) + np.sin(row**3)
    found = tq.reg_intervals(rows, "y ~ x + z", times=20_000, seed=1, **WILD)
    expected = np.array([0.3306, 0.0304, 0.7074])  # wildboottest 0.3, with 199,999 draws
    errors = np.sqrt(expected * (1 - expected) / 20_000)
    assert (np.abs(found["p.value"] - expected) < 3 * errors).all()


def test_the_wild_bootstrap_takes_offsets_gaps_and_fixed_effects():
    rows = ROWS.assign(y=ROWS["y"].mask(ROWS["firm"] == 2), firm=np.arange(80) // 8)
    rows.loc[rows["firm"] == 3, "y"] = np.nan
    complete = rows.dropna().assign(y=lambda d: d["y"] - d["w"])
    expected = tq.reg_intervals(complete, "y ~ x1 + C(firm)", terms="x1", **WILD)
    with pytest.warns(tq.TidyuqWarning, match="Left out"):
        found = tq.reg_intervals(rows, "y ~ x1 + C(firm) + offset(w)", terms="x1", **WILD)
    pd.testing.assert_frame_equal(found, expected)


def test_five_clusters_still_give_finite_bounds():
    found = tq.reg_intervals(ROWS.query("firm > 2"), "y ~ x1", seed=1, **WILD)
    assert np.isfinite(found[[".lower", ".upper"]]).all(axis=None)


def test_what_the_wild_bootstrap_cannot_tell_is_infinite():
    with pytest.warns(tq.TidyuqWarning, match="A treatment must be given to more"):
        found = tq.reg_intervals(ROWS.assign(d=ROWS["firm"] == 5), "y ~ d", terms="d", **WILD)
    assert found[[".upper", "p.value"]].iloc[0].tolist() == [np.inf, 1]
    with pytest.warns(tq.TidyuqWarning, match="8 clusters and 128 draws"):
        assert tq.reg_intervals(ROWS, "y ~ 1", level=0.999, **WILD)[".upper"].item() == np.inf


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x1 + g", {}),
        ("y ~ x1 + g", {"method": "percentile"}),
        ("y ~ x1 + g", {"method": "BCa"}),
        ("y ~ x1 + g", {"group": "firm"}),
        ("event ~ x1 + g", {"model": tq.logistic_reg()}),
        ("event ~ x1 + g", {"model": tq.logistic_reg(), "group": "firm"}),
    ],
)
def test_at_1_less_its_p_value_an_interval_just_reaches_0(formula, options):
    options = {"terms": "g[T.c]", "seed": 1, **options}
    p = tq.reg_intervals(ROWS, formula, **options)["p.value"].item()
    bounds = tq.reg_intervals(ROWS, formula, level=1 - p, **options)[[".lower", ".upper"]]
    assert bounds.abs().min(axis=None) < 1e-4


def test_separated_classes_get_firths_likelihood_ratio_test():
    rows = pd.DataFrame({"x": np.linspace(-1, 1, 16), "y": np.arange(16) >= 8})
    x, y = sm.add_constant(rows[["x"]].to_numpy()), rows["y"].to_numpy()

    def loss(b):
        p = special.expit(x @ b)
        penalty = np.linalg.slogdet(x.T * (p * (1 - p)) @ x)[1] / 2
        return -stats.bernoulli.logpmf(y, p).sum() - penalty

    drop = loss([0, 0]) - optimize.minimize(loss, [0, 1]).fun
    with pytest.warns(tq.TidyuqWarning, match="no maximum"):
        found = tq.reg_intervals(rows, "y ~ x", model=tq.logistic_reg(), terms="x")
    assert found["p.value"].item() == pytest.approx(stats.chi2.sf(2 * drop, 1), rel=1e-3)


def test_weights_strata_and_terms_are_those_of_the_long_form(frame):
    found = tq.reg_intervals(frame(ROWS), "y ~ x1 + g", terms="g", strata="g", weights="w", seed=1)
    boots = tq.bootstraps(ROWS, strata="g", seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x1 + g", tq.linear_reg()), weights="w")
    np.testing.assert_allclose(values(found, ".lower"), tq.int_t(fits)[".lower"][2:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "wild"}, "needs `group`"),
        ({"model": tq.poisson_reg(), **WILD}, "for least squares"),
        ({"terms": "x3"}, 'no term "x3"'),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.reg_intervals(ROWS, "count ~ x1", **options)
