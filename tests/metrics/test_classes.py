"""Classes go by name, and the event follows one rule."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import as_pandas, values

import tidyuq as tq

P = np.array([0.2, 0.7, 0.9])
BRIER = pytest.approx([0.14 / 3], abs=1e-7)


def brier(data, *args, **options):
    return values(tq.brier_class(data, "y", *args, **options), ".estimate")


@pytest.mark.parametrize(
    ("y", "event"),
    [
        ([0, 1], "1"),
        ([0.0, 1.0], "1"),
        ([-1, 1], "1"),
        ([False, True], "True"),
        (["No", "YES"], "YES"),
        (["false", "true"], "true"),
        (["dog", "cat"], "cat"),
        ([10, 9], "9"),
        (pd.Categorical(["cat", "dog"], ["dog", "cat"]), "dog"),
        (pd.Categorical(["no", "yes"], ["no", "yes"]), "yes"),
    ],
)
def test_the_default_event(y, event, frame):
    found = as_pandas(tq.sens(frame({"y": y, ".pred_class": y}), "y"))
    assert found[".event"].tolist() == [event]


def test_the_event_is_given_or_inherited(frame):
    rows = {"y": list("aab"), ".pred_class": list("abb")}
    assert values(tq.sens(frame(rows), "y"), ".estimate") == [0.5]
    assert values(tq.sens(frame(rows), "y", event="b"), ".estimate") == [1]
    inherited = frame({**rows, ".event": "b"})
    assert values(tq.sens(inherited, "y"), ".estimate") == [1]
    assert values(tq.sens(inherited, "y", event="a"), ".estimate") == [0.5]
    with pytest.raises(
        tq.TidyuqError, match='`event` must be one of the classes "a", "b", not "B"'
    ):
        tq.sens(inherited, "y", event="B")


def test_an_event_that_no_row_has_is_the_second_class(frame):
    data = frame({"y": list("aa"), ".pred_class": list("aa"), "p": [0.1, 0.1], ".pred_a": 0.9})
    assert values(tq.spec(data, "y", event="b"), ".estimate") == [1]
    assert brier(data, "p", event="b") == pytest.approx([0.01])
    assert brier(data, event="b") == pytest.approx([0.01])
    with pytest.raises(tq.TidyuqError, match="`event` must be one of"):
        brier(data, "p", event="A")


def test_an_unnamed_second_class_is_never_the_event(frame):
    found = tq.sens(frame({"y": ["spam"], ".pred_class": ["spam"]}), "y")
    assert as_pandas(found)[".event"].tolist() == ["spam"]


@pytest.mark.parametrize(
    ("y", "columns"),
    [
        (["a", "b", "b"], {".pred_b": P, ".pred_a": 1 - P}),
        (["a", "b", "b"], {".pred_a": 1 - P}),
        (["low risk", "2+", "2+"], {".pred_2+": P, ".pred_low risk": 1 - P}),
        (["lower", "upper", "upper"], {".pred_lower": 1 - P, ".pred_upper": P}),
        (["no", "yes", "yes"], {".pred_yes": P, ".pred_yes_lower": 0, ".pred_yes_upper": 1}),
        (["set", "b", "b"], {".pred_set": 1 - P, ".pred_b": P}),
        ([0.0, 1.0, 1.0], {".pred_0.0": 1 - P, ".pred_1.0": P}),
        ([False, True, True], {".pred_0": 1 - P, ".pred_1": P}),
        ([0, 1, 1], {".pred_True": P}),
        ([0, 1, 1], {".pred": P}),
    ],
)
def test_probability_columns_are_found_by_name(y, columns, frame):
    assert brier(frame({"y": y, **columns})) == BRIER


def test_true_is_one_even_where_no_row_is_false(frame):
    data = frame(
        {"y": [True, True], ".pred_class": [0, 1], ".pred_0": [0.6, 0.2], ".pred_1": [0.4, 0.8]}
    )
    found = tq.metric_set(tq.sens, tq.brier_class)(data, "y")
    assert values(found, ".estimate") == pytest.approx([0.5, 0.2])


def test_a_column_of_another_name_is_about_the_event(frame):
    data = frame({"y": ["a", "b", "b"], "risk": P})
    with pytest.raises(tq.TidyuqError, match='column "risk".*`event=`'):
        brier(data, "risk")
    found = tq.brier_class(data, "y", "risk", event="b")
    assert values(found, ".estimate") == BRIER
    assert as_pandas(found)[".event"].tolist() == ["b"]


@pytest.mark.parametrize("name", ["class", "Sale Price", "a.b", "2nd", "größe", "^a$"])
def test_odd_column_names_work(name, frame):
    data = frame({name: [0, 1, 1], f"{name}!": P, f"{name}?": 1})
    found = tq.brier_class(data, name, f"{name}!", by=f"{name}?", weights=f"{name}?")
    assert values(found, ".estimate") == BRIER


def test_integer_names_and_any_index_work():
    index = pd.MultiIndex.from_tuples([(2, "a"), (2, "a"), (1, "b")])
    data = pd.DataFrame({0: [0, 1, 1], 1: P}, index=index)
    assert values(tq.brier_class(data, 0, 1), ".estimate") == BRIER


@pytest.mark.parametrize(
    "truth", ["Int64", "boolean", "category", "string", "int8[pyarrow]", "float32"]
)
@pytest.mark.parametrize(
    "estimate", ["float32", "Float64", "double[pyarrow]", "category", "object"]
)
def test_pandas_dtypes_give_one_result(truth, estimate):
    p = pd.Series([Decimal(str(one)) for one in P] if estimate == "object" else P, dtype=estimate)
    assert brier(pd.DataFrame({"y": pd.Series([0, 1, 1]).astype(truth), ".pred_1": p})) == BRIER


@pytest.mark.parametrize("truth", [pl.String, pl.Categorical, pl.Enum(["1", "0"]), pl.UInt8])
@pytest.mark.parametrize("estimate", [pl.Float32, pl.Decimal(3, 2)])
def test_polars_dtypes_give_one_result(truth, estimate):
    y, p = pl.Series(["0", "1", "1"]), pl.Series(["0.2", "0.7", "0.9"])
    assert brier(pl.DataFrame({"y": y.cast(truth), ".pred_1": p.cast(estimate)})) == BRIER


@pytest.mark.parametrize(
    ("metric", "columns", "message"),
    [
        (tq.brier_class, {"y": [0, 1], ".pred_1": [2, 97]}, '".pred_1".*from 2 to 97'),
        (tq.brier_class, {"y": ["ps", "ws"], ".pred_PS": 0.5}, '"ps".*".pred_PS"'),
        (tq.brier_class, {"y": [0, 1], ".pred_1": ["0,35", "0,5"]}, '".pred_1".*"0,35"'),
        (tq.brier_class, {"y": [0, 1], ".pred_0": 0.2, ".pred_1": 0.2}, "must sum to 1"),
        (tq.brier_class, {"y": [0, 1], ".pred_1": 0.5, ".pred_True": 0.5}, "for one class"),
        (tq.brier_class, {"y": list("abc"), ".pred_a": 0.5, ".pred_b": 0.5}, 'class "c"'),
        (tq.brier_class, {"y": ["a", "b", "class"], ".pred_a": 0.3, ".pred_b": 0.3}, "Rename that"),
        (tq.brier_class, {"y": [0.2, 0.7], ".pred_1": [0, 1]}, "swapped"),
        (tq.brier_class, {"y": [0, 1], ".score": [-2, 2]}, "Calibrate them first"),
        (tq.brier_class, {"y": [0, 1]}, "no probability column"),
        (tq.brier_class, {"y": [np.nan], ".pred": 0.5}, "only missing values"),
        (tq.accuracy, {"y": ["a", "b"], ".pred_class": ["A", "B"]}, "Spell them the same"),
        (tq.accuracy, {"y": ["no", "yes"], ".pred_class": [0, 1]}, "Spell them the same"),
        (tq.accuracy, {"y": ["no", "yes"], ".pred_class": [0, 0]}, "Spell them the same"),
        (tq.accuracy, {"y": [0, 1], ".pred_class": [0.2, 0.7]}, "must hold classes"),
        (tq.rmse, {"y": [1, 2], ".pred": [1, np.inf]}, '".pred" holds inf'),
        (tq.rmse, {"Y ": [1], ".pred": [1]}, 'Did you mean "Y "'),
        (tq.rmse, {"y": [], ".pred": []}, "no rows"),
    ],
)
def test_bad_input_is_named(metric, columns, message, frame):
    with pytest.raises(tq.TidyuqError, match=message):
        metric(frame(columns), "y")


def test_swapped_arguments_and_repeated_names_are_named():
    data = pd.DataFrame([[1, 2]], columns=["y", "y"])
    with pytest.raises(tq.TidyuqError, match="the table comes first"):
        tq.rmse("y", data)
    with pytest.raises(tq.TidyuqError, match='more than one column named "y"'):
        tq.rmse(data, "y")


def test_a_class_that_only_weightless_rows_have_is_no_class(frame):
    rows = {"y": list("abb?"), ".pred_class": list("aba!"), ".pred_b": [*P, 0.5], "w": [1, 1, 1, 0]}
    assert brier(frame(rows), weights="w") == BRIER
    assert values(tq.sens(frame(rows), "y", weights="w"), ".estimate") == [1]
