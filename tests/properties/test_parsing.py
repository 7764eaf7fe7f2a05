"""The two places that parse text give a right result or a TidyuqError."""

import contextlib
import functools
import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from property_support import quickly
from sklearn.base import BaseEstimator, RegressorMixin
from storage_support import FILES, SAVED, new_rows

import tidyuq as tq

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")

_random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {name: _random.normal(size=120).round(3) for name in ("y", "a", "b", "Sale Price")}
    | {
        name: _random.choice(list(levels), 120)
        for name, levels in [("g", "uvw"), ("h", "pq"), ("k", "rs")]
    }
)


class FirstColumn(RegressorMixin, BaseEstimator):
    """Shows the matrix that a formula gives."""

    def fit(self, x, y):
        return self

    def predict(self, x):
        return x[:, 0]


# An expression is its text, its values and how tightly it binds in R.
BINARY = {
    "|": (1, lambda a, b: (a != 0) | (b != 0)),
    "&": (2, lambda a, b: (a != 0) & (b != 0)),
    "<": (4, np.less),
    ">=": (4, np.greater_equal),
    "+": (5, np.add),
    "-": (5, np.subtract),
    "*": (6, np.multiply),
    "/": (6, np.divide),
}
CALLS = {"abs": np.abs, "sin": np.sin, "np.tanh": np.tanh, "exp": np.exp}
ATOM = 9


def _operand(expression, tightness):
    text, _, own = expression
    return text if own >= tightness else f"({text})"


def _binary(left, sign, right):
    tightness, function = BINARY[sign]
    # Comparisons do not chain.
    text = f"{_operand(left, tightness + (tightness == 4))} {sign} {_operand(right, tightness + 1)}"
    with np.errstate(all="ignore"):
        values = function(left[1], right[1]).astype(float)
    return text, np.where(np.isfinite(left[1] + right[1]), values, np.nan), tightness


def _larger(smaller):
    return st.one_of(
        st.builds(_binary, smaller, st.sampled_from(list(BINARY)), smaller),
        smaller.map(lambda one: (f"{_operand(one, ATOM)}^2", one[1] ** 2, 8)),
        smaller.map(lambda one: (f"-{_operand(one, 7)}", -one[1], 7)),
        smaller.map(lambda one: (f"!{_operand(one, 3)}", 1 - np.abs(np.sign(one[1])), 3)),
        st.builds(
            lambda name, one: (f"{name}({one[0]})", CALLS[name](one[1]), ATOM),
            st.sampled_from(list(CALLS)),
            smaller,
        ),
    )


ATOMS = [(f"`{name}`", DATA[name].to_numpy(), ATOM) for name in ("a", "b", "Sale Price")]
ATOMS += [
    ("1.5", np.full(len(DATA), 1.5), ATOM),
    ('g == "v"', (DATA["g"] == "v").to_numpy(float), 4),
]


@quickly(200)
@given(st.data())
def test_arithmetic_follows_rs_precedence(data):
    with np.errstate(all="ignore"):
        text, expected, _ = data.draw(st.recursive(st.sampled_from(ATOMS), _larger, max_leaves=6))
    workflow = tq.workflow(f"y ~ I(a + ({text}))", FirstColumn())
    if not np.isfinite(expected).all():
        with contextlib.suppress(tq.TidyuqError):
            workflow.fit(DATA)
        return
    found = workflow.fit(DATA).predict(DATA)[".pred"]
    np.testing.assert_allclose(found, DATA["a"] + expected, 1e-6, 1e-9)


def _all_columns(term):
    """Every level's dummy of each category in the term, times its numbers."""
    parts = [pd.get_dummies(DATA[[name]]).to_numpy(float).T for name in term]
    return [functools.reduce(np.multiply, chosen) for chosen in product(*parts)]


TERMS = st.lists(st.sampled_from("abghk"), min_size=1, max_size=3, unique=True)


@quickly(100)
@given(terms=st.lists(TERMS, min_size=1, max_size=5), intercept=st.booleans())
def test_terms_span_all_their_dummies_and_products(terms, intercept):
    formula = " + ".join([f"y ~ {intercept:d}", *map(":".join, terms)])
    columns = [column for term in terms for column in _all_columns(term)]
    x = np.column_stack([np.full(len(DATA), intercept), *columns])
    found = tq.workflow(formula, tq.linear_reg()).fit(DATA).predict(DATA)[".pred"]
    np.testing.assert_allclose(found, x @ np.linalg.lstsq(x, DATA["y"])[0], atol=1e-7)


PIECES = """y a b g h . 0 1 2 -1 0.5 1e999 + - * / : ^ ~ ( ) ) [ ] { } , = == > | & ! ` " ' % \\ #
    I( log( poly( bs( ns( scale( factor( ifelse( quantile( c( round( mean( a.mean( np. df= knots=
    ref= "u" TRUE pi v_1 v_9( t_f( lambda __import__( é"""


@quickly(400)
@given(
    st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), max_size=9),
    st.sampled_from(["y ~ ", "y ~ a + ", ""]),
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_any_text_gives_predictions_or_our_error(pieces, start):
    text = start + "".join(pieces)
    text += ")" * (text.count("(") - text.count(")"))
    with contextlib.suppress(tq.TidyuqError):
        fit = tq.workflow(text, tq.linear_reg()).fit(DATA)
        assert np.isfinite(fit.predict(DATA)[".pred"]).all()


GARBAGE = st.recursive(
    st.sampled_from([None, True, 0, -1, 1, 2, 0.5, -1e308, 1e308, 10**400, "", "y", "yes", "lac"]),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.just("kind"), parts),
    max_leaves=3,
)


_new_rows = functools.cache(new_rows)


def _assert_usable_or_refused(content, name, folder):
    path = folder / "damaged.json"
    path.write_bytes(content)
    new_rows = _new_rows(name)
    with contextlib.suppress(tq.TidyuqError):
        loaded = tq.load(path)
        found = loaded.predict(new_rows)
        assert len(found) == len(new_rows)
        if isinstance(loaded, tq.Calibrator):
            shares = found.select_dtypes(float).filter(like=".pred_").to_numpy()
            assert ((shares >= 0) & (shares <= 1)).all()


@quickly(300)
@given(name=st.sampled_from(sorted(FILES)), garbage=GARBAGE, data=st.data())
def test_a_file_with_any_value_replaced_works_or_is_refused(name, garbage, data, tmp_path_factory):
    document = holder = json.loads((SAVED / f"{name}.json").read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if (
            not isinstance(holder[key], dict | list)
            or not holder[key]
            or not data.draw(st.integers(0, 7))
        ):
            break
        holder = holder[key]
    holder[key] = garbage
    _assert_usable_or_refused(json.dumps(document).encode(), name, tmp_path_factory.getbasetemp())


@quickly(200)
@given(
    name=st.sampled_from(sorted(FILES)),
    place=st.floats(0, 1),
    length=st.integers(0, 40),
    noise=st.binary(max_size=2) | st.sampled_from([b"-", b"9e", b"[" * 5000]),
)
def test_a_file_with_any_bytes_replaced_works_or_is_refused(
    name, place, length, noise, tmp_path_factory
):
    content = (SAVED / f"{name}.json").read_bytes()
    start = int(place * len(content))
    damaged = content[:start] + noise + content[start + length :]
    _assert_usable_or_refused(damaged, name, tmp_path_factory.getbasetemp())
