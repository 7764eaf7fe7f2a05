"""A fit with no maximum is unsure of the terms that run off, and as sure as ever of the rest."""

import numpy as np
import pandas as pd
import pytest
from support import values

import tidyuq as tq


def fitted(formula, data):
    with pytest.warns(tq.TidyuqWarning):
        return tq.workflow(formula, tq.poisson_reg()).fit(data)


@pytest.mark.parametrize("scale", [1, 1000, 10**6])
def test_an_empty_cell_among_large_counts(scale):
    counts = np.array([12, 30, 7, 0]) * scale
    fit = fitted("k ~ a * b", pd.DataFrame({"a": list("uuvv"), "b": list("pqpq"), "k": counts}))
    table = tq.tidy(fit)
    variances = [1 / counts[0], 1 / counts[0] + 1 / counts[2], 1 / counts[0] + 1 / counts[1]]
    np.testing.assert_allclose(table["std.error"][:3], np.sqrt(variances), rtol=1e-6)
    assert table["p.value"][3] > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_a_level_of_zeros_changes_no_other_rows_interval(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=2000)
    levels = ["rare"] * 3 + list(random.choice(list("ab"), 1997))
    data = pd.DataFrame({"x": x, "g": levels, "k": random.poisson(500 * np.exp(x / 3))})
    data.loc[:2, "k"] = 0

    def widths(fit):
        found = tq.int_analytic(fit, type="conf_int").predict(data[3:60])
        return values(found, ".pred_upper") - values(found, ".pred_lower")

    expected = widths(tq.workflow("k ~ x + g", tq.poisson_reg()).fit(data[3:]))
    np.testing.assert_allclose(widths(fitted("k ~ x + g", data)), expected, rtol=1e-6)
