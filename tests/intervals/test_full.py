import math
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, linear_columns

import tidyuq as tq

TRAIN, NEW = pd.DataFrame(linear_columns(24)), pd.DataFrame(linear_columns(3, seed=1))


def bounds(intervals, new, level):
    return as_pandas(intervals.predict(new, level=level))[[".pred_lower", ".pred_upper"]].to_numpy()


def conforms(x, y, new, candidates, penalty, level):
    """The definition: refit with each candidate outcome, and rank its residual."""
    design = np.column_stack([np.ones(len(x) + 1), np.vstack([x, new])])
    gram = design.T @ design + penalty * np.diag(np.arange(design.shape[1]) > 0)
    outcomes = np.vstack([np.outer(y, np.ones(len(candidates))), candidates])
    errors = abs(outcomes - design @ np.linalg.solve(gram, design.T @ outcomes))
    return (errors[:-1] < errors[-1]).sum(axis=0) < math.ceil(len(design) * level)


@pytest.mark.parametrize(("p", "penalty"), [(3, 0), (3, 2.0), (30, 5.0)])
@pytest.mark.parametrize("level", [0.5, 0.75])
def test_closed_form_is_the_hull_of_the_outcomes_that_conform(frame, p, penalty, level):
    random = np.random.default_rng(p)
    x, y = random.normal(size=(15, p)), random.standard_t(3, 15)
    new = random.normal(size=(40, p)) * np.linspace(0.5, 6, 40)[:, None]
    train, rows = (pd.DataFrame(one).add_prefix("x") for one in (x, new))
    flow = tq.workflow("y ~ .", Ridge(penalty) if penalty else tq.linear_reg())
    intervals = tq.int_conformal_full(frame(train.assign(y=y)), flow)
    assert "closed form" in repr(intervals)
    with warnings.catch_warnings(action="ignore", category=tq.TidyuqWarning):
        found = bounds(intervals, frame(rows), level)
    assert np.isfinite(found).mean() > 0.5
    beyond = np.geomspace(1e-6, 1e7, 600)
    for row, ends in zip(new, found, strict=True):
        for end, sign in zip(ends, (-1, 1), strict=True):
            inside = sign * 1e9 if np.isinf(end) else end - sign * 1e-6
            assert conforms(x, y, row, [inside], penalty, level).all()
            assert (
                np.isinf(end) or not conforms(x, y, row, end + sign * beyond, penalty, level).any()
            )


@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("y ~ x1 + x2", make_pipeline(Ridge())),
        (tq.variables("y", ["x1", "x2"]), Ridge()),
        ("y ~ center(x1) + x2", Ridge()),
    ],
)
def test_search_finds_the_closed_forms_bounds(frame, formula, model):
    exact = tq.int_conformal_full(TRAIN, tq.workflow("y ~ x1 + x2", Ridge()))
    searched = tq.int_conformal_full(frame(TRAIN), tq.workflow(formula, model))
    assert "by search" in repr(searched)
    found, expected = (bounds(one, frame(NEW[:2]), [0.8, 0.9]) for one in (searched, exact))
    np.testing.assert_allclose(found, expected, atol=0.005)
    assert ((found - expected) * [-1, 1] >= 0).all()


def test_search_keeps_categories_whatever_levels_new_rows_declare(frame):
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=5)
    flow = tq.workflow(tq.variables("y", ["g"]), model)
    train = TRAIN.astype({"g": "category"})
    intervals = tq.int_conformal_full(frame(train), flow, seed=1)
    same, own = train[:1], TRAIN[:1].astype({"g": "category"})
    np.testing.assert_equal(bounds(intervals, frame(own), 0.8), bounds(intervals, frame(same), 0.8))


def test_search_stops_at_zero_for_counts():
    intervals = tq.int_conformal_full(TRAIN, tq.workflow("count ~ x1", tq.poisson_reg()))
    ((lower, upper),) = bounds(intervals, pd.DataFrame({"x1": [-1]}), 0.9)
    assert lower == 0
    assert 1 < upper < 6


def test_a_model_that_fits_any_outcome_has_infinite_bounds(frame):
    tree = tq.int_conformal_full(
        frame(TRAIN), tq.workflow("y ~ x1", DecisionTreeRegressor()), seed=1
    )
    line = tq.int_conformal_full(
        frame(TRAIN.assign(z=0)), tq.workflow("y ~ x1 + z", tq.linear_reg())
    )
    for intervals in (tree, line):
        with pytest.warns(tq.TidyuqWarning, match="infinite in 1 row"):
            assert np.isinf(bounds(intervals, frame(NEW[:1].assign(z=1)), 0.8)).all()
    assert np.isfinite(bounds(line, frame(NEW.assign(z=0)), 0.8)).all()


def test_too_few_rows_give_infinite_bounds(frame):
    intervals = tq.int_conformal_full(frame(TRAIN[:6]), tq.workflow("y ~ 1", tq.linear_reg()))
    with pytest.warns(tq.TidyuqWarning, match="needs 9 rows"):
        found = bounds(intervals, frame(NEW[:1]), [0.9, 0.5])
    assert np.isinf(found).tolist() == [[True, True], [False, False]]


def test_search_leaves_out_rows_with_no_outcome():
    data = pd.DataFrame(linear_columns(30))
    gaps, nearest = data.assign(y=data["y"].mask(data.index < 3)), KNeighborsRegressor()
    with pytest.warns(tq.TidyuqWarning, match="3 rows"):
        intervals = tq.int_conformal_full(gaps, tq.workflow("y ~ x1", nearest))
    whole = tq.int_conformal_full(data[3:], tq.workflow("y ~ x1", nearest))
    assert intervals.predict(data[:1]).equals(whole.predict(data[:1]))
