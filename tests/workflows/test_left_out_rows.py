"""Rows that a fit leaves out must not decide what happens to the others."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import as_pandas, linear_columns, values

import tidyuq as tq

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
DATA = pd.DataFrame(linear_columns(100))
FIRST = DATA.index < 3


@pytest.mark.parametrize("permuted", ["y", "g"])
def test_a_level_of_left_out_rows_stays_out_of_permuted_fits(permuted, frame):
    data = DATA.assign(y=DATA["y"].mask(FIRST), g=DATA["g"].mask(FIRST, "rare"))
    shuffles = tq.permutations(frame(data), permuted, 3, seed=1)
    fits = tq.fit_resamples(shuffles, tq.workflow("y ~ g", tq.linear_reg()))
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        means = as_pandas(tq.analysis(split)).groupby("g")["y"].mean()[["a", "b", "c"]]
        assert_allclose(values(fit.predict(frame({"g": means.index})), ".pred"), means)


def test_a_class_of_left_out_rows_stays_out_of_permuted_fits(frame):
    data = DATA.assign(x1=DATA["x1"].mask(FIRST), event=DATA["event"].mask(FIRST, "rare"))
    model = tq.workflow("event ~ x1", tq.logistic_reg())
    fits = tq.fit_resamples(tq.permutations(frame(data), "event", 2, seed=1), model)
    alone = model.fit(as_pandas(tq.analysis(fits["splits"][0])).query("event != 'rare'"))
    assert_allclose(*(values(tq.tidy(one), "estimate") for one in (fits[".fit"][0], alone)))


def test_a_class_of_left_out_rows_stays_out_of_calibration_tables(frame):
    data = DATA.assign(x1=DATA["x1"].mask(FIRST), event=DATA["event"].mask(FIRST, "rare"))
    model = tq.workflow("event ~ x1", tq.logistic_reg())
    table = tq.cal_table_breaks(tq.fit_resamples(tq.vfold_cv(frame(data), seed=1), model))
    assert values(table, "total").sum() == 97
    assert values(table, "events").sum() == (data["event"] == "yes").sum()


def test_an_outcome_of_weight_zero_needs_no_logarithm(frame):
    data = DATA.assign(y=np.exp(DATA["y"]) * ~FIRST, w=1.0 * ~FIRST)
    model = tq.workflow("log(y) ~ x1", tq.linear_reg())
    line = np.polyfit(DATA["x1"][3:], DATA["y"][3:], 1)[::-1]
    assert_allclose(values(tq.tidy(model.fit(frame(data), weights="w")), "estimate"), line)
    fits = tq.fit_resamples(tq.vfold_cv(frame(data), seed=1), model, weights="w")
    assert np.isfinite(values(tq.collect_metrics(fits), "mean")).all()
    assert np.isfinite(values(tq.int_conformal_cv(fits).predict(frame(data)), ".pred_upper")).all()
