import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from support import by_key, linear_columns, values

import tidyuq as tq


def least_squares(formula, data):
    return tq.workflow(formula, tq.linear_reg()).fit(data)


def estimates(formula, data):
    return by_key(tq.tidy(least_squares(formula, data)), "term", "estimate")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x1 + g", None),
        ("x1 * g", None),
        ("g / x1", None),
        ("x1 : g", None),
        ("g * event", None),
        ("0 + g + event + x1", None),
        ("x1 - 1", None),
        ("1", None),
        ("(x1 + x2 + g)^2", "(x1 + x2 + g)**2"),
        ("g:event", "0 + g:event"),
        (". - count - event", "x1 + x2 + g"),
        ("x1 + I(x1^2 + 1)", "x1 + I(x1**2 + 1)"),
        ("I((x1 + 1)^2) + I((x1 / x2)^2)", "I((x1 + 1)**2) + I((x1 / x2)**2)"),
        ("I(count & x1 < 1 | x2 > 1)", "I((count > 0) & (x1 < 1) | (x2 > 1))"),
        ("I(!(x1 > 0 | x2 > 0))", "I((x1 <= 0) & (x2 <= 0))"),
        ("0 + scale(x1, center=3, scale=2)", "0 + I(x1 - 3)"),
        ("I(count %% 2)", "I(count % 2)"),
        ("g:x1 + event:x1", None),
        ("poly(x1, 3)", "x1 + I(x1**2) + I(x1**3)"),
        ("bs(x1, df=5)", None),
        ("ns(x1, df=3)", "cr(x1, df=4) - 1"),
        ("log(abs(x1), 2) + np.exp(x2)", "np.log(np.abs(x1)) + np.exp(x2)"),
        ("factor(count)", "C(count)"),
        ("scale(x1):g + I(x2 > 0)", "standardize(x1):g + I(x2 > 0)"),
        ('I(g == "b") + ifelse(x1 > 1e-1, x1, 0)', 'I(g == "b") + I(x1 * (x1 > 0.1))'),
    ],
)
def test_formulas_span_what_statsmodels_formulas_span(frame, ours, theirs):
    data = pd.DataFrame(linear_columns(90))
    expected = smf.ols(f"y ~ {theirs or ours}", data).fit()
    fit = least_squares(f"y ~ {ours}", frame(data))
    np.testing.assert_allclose(values(fit.predict(frame(data)), ".pred"), expected.fittedvalues)
    assert len(tq.tidy(fit)) == len(expected.params)


def test_terms_have_the_names_and_values_that_statsmodels_gives(frame):
    data = pd.DataFrame(linear_columns())
    expected = smf.ols("y ~ x1 * g", data).fit().params.rename({"Intercept": "(Intercept)"})
    assert estimates("y ~ x1 * g", frame(data)) == pytest.approx(expected.to_dict())


def test_quoted_text_is_taken_as_it_is(frame):
    levels = ["a^b", "c  d", "v_1", "as_t_61 or", "größe"]
    data = frame({"y": np.arange(10.0) % 5, "g": levels * 2})
    for value, level in enumerate(levels):
        found = estimates(f'y ~ 0 + I(g == "{level}")', data)
        assert found == pytest.approx({f"I(g == '{level}')": value})
        assert estimates(f'y ~ factor(g, ref="{level}")', data)["(Intercept)"] == pytest.approx(
            value
        )


@pytest.mark.parametrize(
    "term", ["I(x1 - max(x1, 0))", "sqrt(abs(x1), out=x2)", "bs(x1, df=1e9)", "v_9(x1)", "(1 | g)"]
)
def test_calls_that_would_mean_something_else_are_refused(term):
    with pytest.raises(tq.TidyuqError):
        least_squares(f"y ~ {term}", pd.DataFrame(linear_columns()))


def test_reference_level_is_the_first_declared_or_the_chosen_one(frame):
    g = pd.Categorical(["a", "a", "b", "b"], categories=["unused", "b", "a"])
    data = frame({"y": [1.0, 1, 5, 5], "g": g})
    assert estimates("y ~ g", data) == pytest.approx({"(Intercept)": 5, "g[T.a]": -4})
    assert list(estimates('y ~ relevel(g, ref="a")', data).values()) == pytest.approx([1, 4])


@pytest.mark.parametrize(
    "name", ["class", "Sale Price", "a.b", "2nd", "größe", "^a$", "v_0", "np", "exit()", "a~b", "I"]
)
def test_any_column_name_works_and_is_never_evaluated(frame, name):
    data = frame({"y": [1.0, 3, 5, 7], name: [0.0, 1, 2, 3]})
    for right in [".", f"`{name}`"]:
        assert estimates(f"y ~ {right}", data) == pytest.approx({"(Intercept)": 1, name: 2})
    assert estimates(f"`{name}` ~ y", data) == pytest.approx({"(Intercept)": -0.5, "y": 0.5})
    assert estimates(f"y ~ I(2 * `{name}`)", data)[f"I(2 * {name})"] == pytest.approx(1)


@pytest.mark.parametrize("name", ["class", "a.b", "2nd", "größe"])
def test_names_without_symbols_need_no_backticks(frame, name):
    assert estimates(f"y ~ {name}", frame({"y": [1.0, 3, 5], name: [0, 1, 2]}))[
        name
    ] == pytest.approx(2)


def test_integer_names_work_in_pandas():
    data = pd.DataFrame({0: [0.0, 1, 2], 1: [1.0, 3, 5]})
    assert estimates("`1` ~ .", data) == pytest.approx({"(Intercept)": 1, "0": 2})
    fit = tq.workflow(tq.variables(1, [0]), tq.linear_reg()).fit(data)
    np.testing.assert_allclose(fit.predict(data)[".pred"], [1, 3, 5])


def test_dot_leaves_out_dot_named_and_weight_columns(frame):
    data = frame({"y": [1.0, 3, 4], "x": [0, 1, 2], ".pred": [9, 2, 4], "w": [1, 2, 1]})
    fit = tq.workflow("y ~ .", tq.linear_reg()).fit(data, weights=tq.sampling_weights("w"))
    assert list(tq.tidy(fit)["term"]) == ["(Intercept)", "x"]


@pytest.mark.parametrize(
    ("name", "inverse"),
    [("log", np.exp), ("log10", lambda v: 10**v), ("log1p", np.expm1), ("sqrt", np.square)],
)
def test_transformed_outcomes_are_fitted_on_that_scale_and_predicted_in_their_units(
    frame, name, inverse
):
    x = np.arange(5.0)
    data = frame({"my y": inverse(1 + x / 2), "x": x})
    fit = least_squares(f"{name}(`my y`) ~ .", data)
    np.testing.assert_allclose(values(tq.tidy(fit), "estimate"), [1, 0.5])
    np.testing.assert_allclose(values(fit.predict(data), ".pred"), values(data, "my y"))


class Spy(RegressorMixin, BaseEstimator):
    """Predicts its first input, and keeps what it was fitted on."""

    def fit(self, x, y):
        self.seen_ = np.asarray(x)
        return self

    def predict(self, x):
        return np.asarray(x)[:, 0]


@pytest.mark.parametrize(
    ("term", "scaled"),
    [("scale(x1)", True), ("I(x1 - x1.mean())", False), ("I((x1 - mean(x1)) / sd(x1))", True)],
)
def test_terms_learn_from_the_analysis_rows_and_keep_that_for_new_rows(frame, term, scaled):
    columns = linear_columns()
    fits = tq.fit_resamples(
        tq.vfold_cv(frame(columns), 3, seed=1), tq.workflow(f"y ~ {term}", Spy())
    )
    for split, fit, predicted in zip(
        fits["splits"], fits[".fit"], fits[".predictions"], strict=True
    ):
        inside = columns["x1"][split.in_id]
        expected = (columns["x1"] - inside.mean()) / (inside.std(ddof=1) if scaled else 1)
        np.testing.assert_allclose(fit.model.seen_[:, 0], expected[split.in_id])
        np.testing.assert_allclose(values(predicted, ".pred"), expected[split.out_id])


def test_splines_go_on_beyond_their_range(frame):
    x = np.linspace(0, 1, 30)
    new = frame({"x": [-1.0, 2.0]})
    cubic = least_squares("y ~ bs(x, df=5)", frame({"x": x, "y": x**3}))
    line = least_squares("y ~ ns(x, knots=c(0.3, 0.6))", frame({"x": x, "y": 3 * x}))
    np.testing.assert_allclose(values(cubic.predict(new), ".pred"), [-1, 8])
    np.testing.assert_allclose(values(line.predict(new), ".pred"), [-3, 6])


def test_dates_count_days(frame):
    data = frame(
        {"day": pd.to_datetime(["1970-01-01", "1970-01-03", "1970-01-09"]), "y": [1.0, 2, 5]}
    )
    assert estimates("y ~ .", data) == pytest.approx({"(Intercept)": 1, "day": 0.5})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x11", 'Did you mean "x1"'),
        ("cuont ~ x1", 'Did you mean "count"'),
        ("x1 + x2", "must read"),
        ("scale(y) ~ .", "must read"),
        ("y ~ ", "must read"),
        ("y ~ x1 +* x2", "cannot be read"),
        ("y ~ x1 | g", r"factor\(id\).*group_bootstraps"),
        ("y ~ x1 + (1 | g)", r"factor\(id\).*MixedLM"),
        ("y ~ I(x1 > 0 | x2 > 0) + * g", "cannot be read"),
        ("y ~ s(x1)", r"ns\(x, df=4\)"),
        ("cbind(y, count) ~ x1", "frequency_weights"),
        ("y ~ y + x1", "uses the outcome"),
        ("y ~ log(x1)", r"log\(x1\).* is nan where x1 = -"),
        ("log(y) ~ x1", 'Column "y" holds -'),
        ("y ~ sqrt(g)", 'Column "g" must hold numbers'),
        ("y ~ eval(x1)", 'calls "eval"'),
        ("y ~ I(x1.tofile('f'))", 'calls "tofile"'),
        ("y ~ I(x1 * secret)", '"secret", which is not a column'),
        ("y ~ poly(count, 30)", "distinct values"),
        ('y ~ factor(g, ref="z")', "reference level"),
    ],
)
def test_bad_formulas_name_their_fault(frame, formula, message):
    with pytest.raises(tq.TidyuqError, match=message):
        least_squares(formula, frame(linear_columns()))


def test_an_identifier_under_dot_is_named_before_a_huge_matrix_is_built(frame):
    n = 50_000
    data = frame({"y": np.arange(n), "person": [f"p{at}" for at in range(n)]})
    with pytest.raises(tq.TidyuqError, match='"person" alone gives 49,999'):
        least_squares("y ~ .", data)


def test_a_square_root_below_zero_is_zero_in_the_outcomes_units():
    fit = least_squares("sqrt(y) ~ x", pd.DataFrame({"x": [1.0, 2, 3], "y": [1.0, 4, 9]}))
    assert fit.predict(pd.DataFrame({"x": [-2.0, 4]}))[".pred"].tolist() == pytest.approx([0, 16])


@pytest.mark.parametrize("term", ["g", "I(x > 1)", 'I(g == "b")', "I(x > 1 | x < 0)"])
def test_a_gap_reaches_a_model_that_takes_gaps_as_a_gap(frame, term):
    data = frame({"x": [0.0, 2, None] * 2, "g": ["a", "b", None] * 2, "y": [1.0, 2, 3] * 2})
    tree = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1)
    fit = tq.workflow(f"y ~ {term}", tree).fit(data)
    np.testing.assert_allclose(values(fit.predict(data), ".pred"), values(data, "y"))
