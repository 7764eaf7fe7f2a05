import numpy as np
import pytest
from formulaic.parser import DefaultFormulaParser
from numpy.testing import assert_allclose
from support import values

import tidyuq as tq
from tidyuq.formula.expansion import parser

X = np.arange(1.0, 25)


def fitted(right, data):
    return tq.workflow(f"y ~ {right}", tq.linear_reg()).fit(data)


def wide(n_columns):
    columns = np.random.default_rng(0).normal(size=(n_columns + 1, 80))
    return dict(zip(["y", *(f"x{at}" for at in range(n_columns))], columns, strict=True))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("2 * x %% 3", 2 * (X % 3)),
        ("(2 * x) %% 3", (2 * X) % 3),
        ("x %% 3 * 2", (X % 3) * 2),
        ("x / 7 %% 4 + 1", X / 3 + 1),
        ("2 * -x^2 %% 7 %% 4 * x", 2 * (-(X**2) % 7 % 4) * X),
        ("3 * abs(2 * (x + 1) %% 5) %% 3e+0", 3 * (2 * ((X + 1) % 5) % 3)),
        ("2 * x - x %% 3", 2 * X - X % 3),
    ],
)
def test_a_remainder_binds_tighter_than_a_product_as_in_r(code, expected, frame):
    data = frame({"x": X, "y": expected})
    assert_allclose(values(tq.tidy(fitted(f"I({code})", data)), "estimate"), [0, 1], atol=1e-9)


@pytest.mark.parametrize("right", ["(a + b + c + d)**3", "(c + a:b + d + a)**2", "(b + a)**4 * c"])
def test_powers_give_the_terms_of_formulaic_in_its_order(right):
    ours, theirs = (one.get_terms(right).root for one in (parser(), DefaultFormulaParser()))
    assert sorted(map(str, ours), key=len) == sorted(map(str, theirs), key=len)


@pytest.mark.parametrize("degree", [10, 10**12])
def test_a_high_power_of_few_columns_gives_every_subset(degree, frame):
    assert len(tq.tidy(fitted(f".^{degree}", frame(wide(6))))) == 2**6


@pytest.mark.parametrize("right", [".^10", ".:.:.:.:.:.", "(.^3) * (.^3)"])
def test_interactions_beyond_any_fit_are_refused(right, frame):
    with pytest.raises(tq.TidyuqError, match="more than 50,000 terms"):
        fitted(right, frame(wide(25)))
