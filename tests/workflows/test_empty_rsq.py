"""In resampling results, an rsq that says nothing of the model is missing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import by_key, linear_columns, values

import tidyuq as tq


def fitted(splits, formula="y ~ x1", **options):
    return tq.fit_resamples(splits, tq.workflow(formula, tq.linear_reg()), **options)


def test_sets_of_two_rows_have_no_rsq(frame):
    fits = fitted(tq.vfold_cv(frame(linear_columns(23)), 10, seed=1))
    with pytest.warns(tq.TidyuqWarning, match="Of 10 assessment sets.* rsq in 7 .*`rsq_trad`"):
        assert by_key(tq.collect_metrics(fits), ".metric", "n") == {"rmse": 10, "rsq": 3}
    for rows, metrics in zip(fits[".predictions"], fits[".metrics"], strict=True):
        r = np.corrcoef(values(rows, "y"), values(rows, ".pred"))[0, 1]
        assert_allclose(values(metrics, ".estimate")[1], r**2 if len(rows) > 2 else np.nan)


def test_a_row_of_no_weight_is_no_third_row(frame):
    data = frame({**linear_columns(12), "w": [1] * 9 + [0, 3, 2]})
    splits = tq.manual_rset(data, [(range(9), [9, 10, 11])])
    with pytest.warns(tq.TidyuqWarning, match="`rsq_trad`"):
        assert by_key(tq.collect_metrics(fitted(splits, weights="w")), ".metric", "n")["rsq"] == 0


def test_pooled_predictions_that_fall_as_outcomes_rise_have_no_rsq(frame):
    # The mean of the other rows has a correlation of -1 with the row that is left out.
    splits = tq.loo_cv(frame(linear_columns()))
    fits = {formula: fitted(splits, formula) for formula in ("y ~ 1", "y ~ x1")}
    with pytest.warns(tq.TidyuqWarning, match="negatively.*`rsq_trad`"):
        assert np.isnan(by_key(tq.collect_metrics(fits["y ~ 1"]), ".metric", "mean")["rsq"])
    with pytest.warns(tq.TidyuqWarning, match="`rsq_trad`"):
        gains = tq.compare_metrics(fits)
    for name in (".lower", ".estimate", ".upper"):
        assert np.isnan(values(gains, name)).tolist() == [False, True]
    rows = tq.collect_predictions(fits["y ~ x1"])
    r = np.corrcoef(values(rows, "y"), values(rows, ".pred"))[0, 1]
    assert_allclose(by_key(tq.collect_metrics(fits["y ~ x1"]), ".metric", "mean")["rsq"], r**2)
    assert_allclose(values(tq.rsq(tq.collect_predictions(fits["y ~ 1"]), "y"), ".estimate"), 1)
