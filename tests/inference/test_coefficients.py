"""The default intervals of coefficients: jackknife errors, and Firth's profile likelihood."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from sklearn.linear_model import LinearRegression
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq._linear.regression import Regression
from tidyuq._linear.sandwich import Sandwich

COLUMNS = linear_columns(40) | {"site": np.arange(40) ** 2 // 160, "w": 1.5 + np.arange(40) % 3}
COLUMNS["flag"] = (COLUMNS["event"] == "yes") * 1


def bounds(result):
    return np.column_stack([values(result, ".lower"), values(result, ".upper")])


def two_by_two(first, second, size=100):
    y = np.r_[np.arange(size) < first, np.arange(size) < second] * 1
    return {"x": np.repeat([0, 1], size), "y": y}


def jackknifed(rows, term):
    """Weighted least squares, and its errors from refitting without each row or cluster."""
    rows = as_pandas(rows)
    x, y, w = (rows[name].to_numpy() for name in ("x1", "y", "w"))
    x = x if term == "x1" else (x - x.mean()) / x.std(ddof=1)
    units = rows[".cluster"].to_numpy() if ".cluster" in rows else np.arange(len(rows))

    def fit(kept):
        return np.polyfit(x[kept], y[kept], 1, w=np.sqrt(w[kept]))[::-1]

    whole = fit(units >= 0)
    return whole, np.linalg.norm([fit(units != one) - whole for one in np.unique(units)], axis=0)


@pytest.mark.parametrize("term", ["x1", "scale(x1)"])
@pytest.mark.parametrize("group", [None, "site"])
def test_slopes_get_a_symmetric_bootstrap_t_with_jackknife_errors(frame, term, group):
    data = frame(COLUMNS)
    scheme = partial(tq.group_bootstraps, group=group) if group else tq.bootstraps
    boots = scheme(data, times=20, seed=1)
    whole = pd.DataFrame(COLUMNS | ({".cluster": COLUMNS["site"]} if group else {}))
    estimate, error = jackknifed(whole, term)
    drawn = [jackknifed(tq.analysis(split), term) for split in boots["splits"]]
    reach = error * np.quantile([abs(one - estimate) / own for one, own in drawn], 0.8, axis=0)
    units = len(set(COLUMNS[group])) if group else 40
    reach = np.maximum(reach, error * stats.t.ppf(0.9, units - 1))
    for model in (tq.linear_reg(), LinearRegression(), sm.WLS):
        fits = tq.fit_resamples(boots, tq.workflow(f"y ~ {term}", model), weights="w")
        found = bounds(tq.int_t(fits, level=0.8)).T
        np.testing.assert_allclose(found, [estimate - reach, estimate + reach], rtol=1e-6)


def test_many_clusters_get_nearly_the_whole_jackknife():
    rows = pd.DataFrame(linear_columns(900) | {"w": 1.0, ".cluster": np.arange(900) % 300})
    estimate, error = jackknifed(rows, "x1")
    regression = Regression(rows[["x1"]].to_numpy(), rows["y"].to_numpy())
    sandwich = Sandwich(regression, np.ones(900), rows[".cluster"].to_numpy())
    assert sandwich.std_errors(estimate[None], np.ones((1, 900)))[0] == pytest.approx(error, 0.005)


@pytest.mark.parametrize(
    ("outcome", "ours", "theirs"),
    [
        ("y", tq.linear_reg(), sm.OLS),
        ("flag", tq.logistic_reg(), sm.Logit),
        ("count", tq.poisson_reg(), sm.Poisson),
    ],
)
def test_another_librarys_model_gets_the_same_bounds(frame, outcome, ours, theirs):
    found = partial(tq.reg_intervals, frame(COLUMNS), f"{outcome} ~ x1", times=40, seed=1)
    np.testing.assert_allclose(bounds(found(model=theirs)), bounds(found(model=ours)), rtol=1e-5)


@pytest.mark.parametrize("events", [(2, 8), (0, 8)])
@pytest.mark.filterwarnings("ignore:The likelihood has no maximum")
def test_log_odds_get_firths_profile_likelihood(frame, events):
    """In a table of two by two, Firth's penalty adds a half to every cell."""
    ones, zeros = np.add(events, 0.5), 100.5 - np.array(events)

    def profile(slope):
        def loss(intercept):
            eta = intercept + np.array([0, slope])
            return -ones @ special.log_expit(eta) - zeros @ special.log_expit(-eta)

        return optimize.minimize_scalar(loss, (-5, -2)).fun

    firth = np.diff(np.log(ones / zeros)).item()
    # The jackknife's variance of a group's log odds, against the model's own.
    p, k = ones / 101, np.array(events)
    robust = (k * (1 - p) ** 2 + (100 - k) * p**2) / (99 * p * (1 - p)) ** 2
    cut = stats.chi2.ppf(0.95, 1) * max(1, robust.sum() / (1 / (100 * p * (1 - p))).sum())
    expected = [
        optimize.brentq(lambda at: 2 * (profile(at) - profile(firth)) - cut, firth, firth + side)
        for side in (-20, 20)
    ]
    found = tq.reg_intervals(frame(two_by_two(*events)), "y ~ x", model=tq.logistic_reg())
    assert bounds(found)[1] == pytest.approx(expected, abs=1e-3)
    assert set(as_pandas(found)[".method"]) == {"Firth profile"}
    estimate = np.log(8 / 92 * 98 / 2) if events[0] else firth
    assert values(found, ".estimate")[1] == pytest.approx(estimate, abs=1e-3)


@pytest.mark.parametrize("model", [tq.logistic_reg(), tq.poisson_reg()], ids=str)
@pytest.mark.parametrize("n", [2, 3, 6, 40])
@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
def test_separated_samples_get_finite_bounds(frame, model, n):
    data = frame({"x": np.arange(n) ** 2, "y": (np.arange(n) >= n // 2) * 1})
    found = tq.reg_intervals(data, "y ~ x", model=model, times=100, seed=1)
    (lower, upper), estimate = bounds(found).T, values(found, ".estimate")
    assert np.isfinite([lower, upper]).all()
    assert ((lower < estimate) & (estimate < upper)).all()


def test_a_rate_with_few_events_stays_within_reach(frame):
    with pytest.warns(tq.TidyuqWarning, match="no maximum"):
        found = tq.reg_intervals(frame(two_by_two(2, 8)), "y ~ x", model=tq.poisson_reg(), seed=1)
    lower, upper = bounds(found)[1]  # the exact conditional interval is [-0.23, 3.66]
    assert -1 < lower < 0.1
    assert 2.7 < upper < 4


def test_copies_in_clusters_do_not_shorten_log_odds(frame):
    columns = two_by_two(30, 50) | {"id": np.arange(200)}
    copied = frame({name: np.repeat(one, 9) for name, one in columns.items()})
    found = tq.reg_intervals(copied, "y ~ x", model=tq.logistic_reg(), group="id")
    expected = tq.reg_intervals(frame(columns), "y ~ x", model=tq.logistic_reg())
    np.testing.assert_allclose(np.diff(bounds(found)), np.diff(bounds(expected)), rtol=0.03)


@pytest.mark.parametrize(
    ("outcome", "model"),
    [("y", tq.linear_reg()), ("flag", tq.logistic_reg()), ("count", tq.poisson_reg())],
)
def test_the_scale_of_weights_changes_nothing(frame, outcome, model):
    line = tq.workflow(f"{outcome} ~ x1", model)

    def found(scale):
        boots = tq.bootstraps(frame(COLUMNS | {"w": COLUMNS["w"] * scale}), times=40, seed=1)
        return bounds(tq.int_t(tq.fit_resamples(boots, line, weights=tq.sampling_weights("w"))))

    np.testing.assert_allclose(found(1e-4), found(1e4), rtol=1e-5)
