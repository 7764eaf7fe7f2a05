"""Split conformal intervals that hold over the terms of a formula."""

import numpy as np
import pandas as pd
import pytest
from mapie.conditional_conformal_prediction import ConditionalSplitConformalRegressor
from scipy.optimize import linprog
from sklearn.dummy import DummyRegressor

import tidyuq as tq


def rows(n, seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.random(n), "g": random.choice(["a", "b", "c"], n)})
    spread = 0.2 + 2 * data.x + (data.g == "c")
    return data.assign(y=spread * random.normal(size=n), w=random.integers(1, 4, n), **{".pred": 0})


def terms(data):
    return np.c_[np.ones(len(data)), data.x, data.g == "b", data.g == "c"]


def bounds(cal, new, level=0.9, **options):
    found = tq.int_conformal_split(cal, truth="y", **options).predict(new, level=level)
    return np.c_[found[".pred_lower"], found[".pred_upper"]]


CAL, NEW = rows(300, 1), rows(25, 2)


def test_bounds_are_mapies(frame):
    zero = DummyRegressor(strategy="constant", constant=0).fit(terms(CAL), CAL.y)
    mapie = ConditionalSplitConformalRegressor(lambda x: x, zero).conformalize(terms(CAL), CAL.y)
    expected = mapie.predict_interval(terms(NEW))[1][:, :, 0]
    found = bounds(frame(CAL), frame(NEW), conditional="~ x + g")
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("decimals", [0, 6])
def test_weighted_and_tied_scores_give_the_linear_programs_bounds(decimals):
    cal = CAL.assign(y=CAL.y.round(decimals))
    limits = np.outer(cal.w, [-0.1, 0.9])
    expected = [
        -own
        @ linprog(
            -cal.y.abs(), A_eq=terms(cal).T, b_eq=-0.899999 * w * own, bounds=limits
        ).eqlin.marginals
        for own, w in zip(terms(NEW), NEW.w, strict=True)
    ]
    found = bounds(cal, NEW, conditional="~ x + g", weights=tq.sampling_weights("w"))
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"score": "signed"},
        {"side": "lower"},
        {"score": "normalized", "spread": "w"},
        {"weights": tq.frequency_weights("w")},
        {"weights": tq.sampling_weights("w")},
        {"likelihood_ratio": "x"},
    ],
)
@pytest.mark.parametrize("n", [299, 300])
def test_groups_alone_give_the_bounds_of_by(options, n):
    np.testing.assert_allclose(
        bounds(CAL[:n], NEW, conditional="~ g", **options), bounds(CAL[:n], NEW, by="g", **options)
    )
    np.testing.assert_allclose(
        bounds(CAL[:n], NEW, conditional="~ 1", **options), bounds(CAL[:n], NEW, **options)
    )


def test_coverage_holds_where_plain_bounds_fail():
    def covered(seed, **options):
        new = rows(400, seed + 100)
        return np.average(
            new.y.abs() <= bounds(rows(300, seed), new, **options)[:, 1],
            weights=new.x * (new.g == "c"),
        )

    assert np.mean([covered(seed, conditional="~ x * g") for seed in range(30)]) > 0.885
    assert np.mean([covered(seed) for seed in range(30)]) < 0.8


def test_rows_unlike_the_calibration_rows_get_infinite_bounds():
    new = pd.DataFrame({"x": [0.5, 0.5, 1e4, np.nan], "g": ["a", "new", "a", "a"], ".pred": 0})
    with pytest.warns(tq.TidyuqWarning, match="infinite in 2 rows"):
        upper = bounds(CAL, new, conditional="~ x + g")[:, 1]
    assert np.isinf(upper).tolist() == [False, True, True, False]
    assert np.isnan(upper[3])
    assert len(bounds(CAL, new[:0], conditional="~ x + g")) == 0


def test_collinear_terms_change_nothing_and_are_saved(tmp_path):
    intervals = tq.int_conformal_split(CAL, truth="y", conditional="~ x + I(2 * x) + g")
    tq.save(intervals, tmp_path / "file")
    found = tq.load(tmp_path / "file").predict(NEW, level=0.9)[".pred_upper"]
    np.testing.assert_allclose(found, bounds(CAL, NEW, conditional="~ x + g")[:, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditional": "x"}, "no outcome"),
        ({"conditional": "~ x + y"}, "outcome"),
        ({"conditional": "~ x", "by": "g"}, "takes the place"),
        ({"conditional": "~ factor(x)"}, "limit is 200|identifier"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        bounds(CAL, NEW, **options)
