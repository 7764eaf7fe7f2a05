"""`plot_tuning`."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from support import linear_columns, values

import tidyuq as tq

TREE = tq.workflow("y ~ x1 + x2", DecisionTreeRegressor())
RIDGE = tq.workflow("y ~ x1 + x2", Ridge())


def test_a_grid_is_curves_along_its_longest_parameter(frame, texts):
    folds = tq.vfold_cv(frame(linear_columns()), 3, seed=1)
    tuned = tq.tune_grid(folds, TREE, {"min_samples_leaf": [1, 9], "max_depth": [1, 3, None]})
    plot, scores = tq.plot_tuning(tuned, "rmse"), tq.show_best(tuned, "rmse", n=6)
    assert {"max_depth", "None", "min_samples_leaf", "9", "rmse"} <= set(texts(plot))
    drawn = plot.data.sort_values(".estimate")
    np.testing.assert_allclose(drawn[".estimate"], values(scores, "mean"))
    np.testing.assert_allclose(drawn[".upper"] - drawn[".estimate"], values(scores, "std_err"))
    assert drawn[".is_best"].tolist() == [True] + [False] * 5


def test_several_workflows_get_lines_and_each_shows_its_best(frame, texts):
    folds = tq.vfold_cv(frame(linear_columns()), 3, seed=1)
    mean = tq.workflow("y ~ 1", tq.linear_reg())
    grid = {"alpha": np.arange(1, 41) / 10}
    tuned = tq.tune_grid(folds, {"ridge": RIDGE, "$1-$2": mean}, grid, metrics=tq.rmse)
    shown = texts(tq.plot_tuning(tuned))
    assert r"\$1-\$2" in shown
    assert sum(text.startswith("ridge_") for text in shown) == 25
    assert any("Of 41 candidates, 26 are shown" in text for text in shown)


def test_one_workflow_on_one_split_is_a_point(frame, texts):
    tested = tq.last_fit(tq.initial_split(frame(linear_columns()), seed=1), RIDGE)
    assert {"rmse", "rsq"} <= set(texts(tq.plot_tuning(tested)))
