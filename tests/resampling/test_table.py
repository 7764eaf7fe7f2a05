"""The split table's own methods."""

import pickle
from collections import namedtuple
from datetime import date

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import as_pandas

import tidyuq as tq


@pytest.fixture
def folds(frame):
    data = frame({"x": np.arange(6.0)})
    return tq.manual_rset(data, [([2, 3, 4, 5], None), ([0, 1, 5], None), ([0, 1, 2, 3, 4], None)])


def held_out(split):
    return len(split.out_id)


def records(data):
    data = as_pandas(data).astype(object)
    return data.where(data.notna(), None).to_dict("list")


def test_later_columns_use_earlier_ones_and_the_table_is_unchanged(folds):
    table = folds.mutate(
        n=tq.map("splits", held_out),
        label=tq.map(["id", "n"], lambda name, n, sep: f"{name}{sep}{n}", sep=":"),
        given=np.array([7, 8, 9]),
        model="abc",
    )
    assert table["label"] == ["Fold1:2", "Fold2:3", "Fold3:1"]
    assert (table["given"], table["model"]) == ([7, 8, 9], ["abc"] * 3)
    assert table.mutate(n=tq.map("n", lambda n: -n))["n"] == [-2, -3, -1]
    assert (folds.columns, table.shape) == (["splits", "id"], (3, 6))


def test_none_passes_through_a_map(folds):
    assert folds.mutate(a=[1, None, 3], b=tq.map("a", lambda a: a * 2))["b"] == [2, None, 6]


def test_a_map_on_workers_gives_the_same_cells(folds):
    with joblib.parallel_config(backend="threading"):
        table = folds.mutate(n=tq.map("splits", held_out), n_jobs=2)
    assert table["n"] == [2, 3, 1]


def test_a_failing_map_names_the_split(folds):
    with pytest.raises(tq.TidyuqError, match="Fold2 with ZeroDivisionError"):
        folds.mutate(x=tq.map("splits", lambda split: 1 / (held_out(split) - 3)))


def test_columns_can_be_remade_on_the_original_data(folds):
    table = folds.mutate(
        k=2, total=tq.map(["splits", "k"], lambda split, k: k * tq.analysis(split)["x"].sum())
    )
    assert table.select("total").head(1)["total"].recipe(folds._splits.apparent()) == [30]


def test_filter_select_and_head_keep_rows_together(folds):
    table = folds.mutate(n=tq.map("splits", held_out), other=list("abc"))
    large = table.filter(tq.map("n", lambda n: n > 1))
    assert large.filter([False, True])["splits"][0].out_id.tolist() == [2, 3, 4]
    assert table.filter(id="Fold3")["other"] == ["c"]
    assert table.filter([True, True, False], id=["Fold2", "Fold3"])["n"] == [3]
    assert table.select("other").columns == ["splits", "id", "other"]
    assert table.select(["other", "n"]).columns == ["splits", "id", "other", "n"]
    assert (table.head(2)["n"], len(table.head()), len(table.head(0))) == ([2, 3], 3, 0)
    assert records(table.filter(n=1).unnest("other")) == {"id": ["Fold3"], "other": ["c"]}


@pytest.mark.parametrize(
    ("cells", "folds_of_rows", "expected"),
    [
        ([1, None, 2.5], "13", {"c": [1, 2.5]}),
        ([None] * 3, "", {"c": []}),
        ([[1, 2], [], 3], "113", {"c": [1, 2, 3]}),
        ([["a", None], np.array(["b"]), None], "112", {"c": ["a", None, "b"]}),
        ([pl.Series([1, 2]), range(1), None], "112", {"c": [1, 2, 0]}),
        ([{"a": 1, "b": None}, {"b": "u"}, {}], "12", {"a": [1, None], "b": [None, "u"]}),
        ([{"a": 1, "b": None}, {"b": "u"}, None], "12", {"a": [1, None], "b": [None, "u"]}),
        ([{"a": [1, 2], "b": "u"}, None, None], "11", {"a": [1, 2], "b": ["u", "u"]}),
        ([namedtuple("Test", "t p")(2.0, 0.5), None, None], "1", {"t": [2.0], "p": [0.5]}),
        ([pd.Series({"u": 1.0}), None, None], "1", {"term": ["u"], "estimate": [1.0]}),
        (
            [pd.DataFrame({"a": [1], "b": [2.0]}), pl.DataFrame({"b": [3.0], "a": [4]}), None],
            "12",
            {"a": [1, 4], "b": [2.0, 3.0]},
        ),
    ],
)
def test_unnest_lays_cells_out_beside_their_ids(folds, backend, cells, folds_of_rows, expected):
    found = folds.mutate(c=cells).unnest("c")
    assert type(found).__module__.startswith(backend)
    assert records(found) == {"id": [f"Fold{fold}" for fold in folds_of_rows], **expected}


def test_unnest_keeps_dates_and_both_ids(frame):
    table = tq.vfold_cv(frame({"x": range(4)}), 2, repeats=2, seed=1).mutate(day=date(2021, 1, 1))
    found = table.unnest("day")
    assert found["day"].to_list() == [date(2021, 1, 1)] * 4
    assert list(zip(found["id"], found["id2"], strict=True))[2] == ("Repeat2", "Fold1")


def test_tidy_lists_every_copy_of_a_row(frame):
    boots = tq.manual_rset(frame({"x": range(3)}), [([2, 0, 0], None)], kind="bootstrap")
    expected = {".row": [0, 0, 2, 1], ".set": ["analysis"] * 3 + ["assessment"]}
    assert records(tq.tidy(boots)) == {"id": ["Bootstrap1"] * 4, **expected}
    assert records(tq.tidy(boots["splits"][0])) == expected


def test_prints_like_a_tibble(folds):
    table = folds.mutate(x=[0.123456, None, 2], rows=tq.map("splits", tq.assessment))
    assert repr(table).splitlines() == [
        "# Manual resampling",
        "# A split table: 3 × 4",
        "  splits        id    x       rows",
        "  <list>        <str> <float> <list>",
        "1 <split [4/2]> Fold1 0.1235  <DataFrame [2 × 1]>",
        "2 <split [3/3]> Fold2 None    <DataFrame [3 × 1]>",
        "3 <split [5/1]> Fold3 2       <DataFrame [1 × 1]>",
    ]
    assert "0 × 4" in repr(table.head(0))


def test_a_long_table_prints_ten_rows(frame):
    boots = tq.bootstraps(frame({"x": range(5)}), 2000, seed=1)
    assert repr(boots).splitlines()[14:] == ["# … with 1,990 more rows"]
    assert boots._repr_html_().count("<tr>") == 12


def test_html_shows_users_text_as_text(folds):
    page = folds.mutate(**{"<b>": "<script>$10%-$20%"})._repr_html_()
    assert "<th>&lt;b&gt;</th>" in page
    assert "<td>&lt;script&gt;$10%-$20%</td>" in page
    assert "mathjax_ignore" in page


def test_a_table_made_with_lambdas_pickles_and_can_still_remake_them(folds):
    table = folds.mutate(n=tq.map("splits", lambda split: len(split.in_id))).head(2)
    restored = pickle.loads(pickle.dumps(table))
    assert restored["n"] == [4, 3]
    assert restored["n"].recipe(restored._splits.apparent()) == [6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: table["split"], 'Did you mean "splits"'),
        (lambda table: table[0], "column name"),
        (lambda table: table["splits"]["Fold1"], "`filter`"),
        (lambda table: table.select(0), "column name"),
        (lambda table: table.mutate(id=[1, 2, 3]), "defines the table"),
        (lambda table: table.mutate(x=[1, 2]), 'column "x".* list of 3 values'),
        (lambda table: table.mutate(x=len), "tq.map"),
        (lambda table: table.mutate(x={"a": 1, "b": 2, "c": 3}), "list of 3 values"),
        (lambda table: table.mutate(x=pd.DataFrame({"a": [1, 2, 3]})), "list of 3 values"),
        (lambda table: table.mutate(x=tq.map("spilts", len)), 'Did you mean "splits"'),
        (lambda table: tq.map(len, "splits"), "column name and then a function"),
        (lambda table: table.filter([0, 1, 2]), "True or False"),
        (lambda table: table.filter(table["id"] == "Fold1"), "tq.map"),
        (lambda table: table.head(-1), "`n`"),
        (lambda table: table.unnest("splits"), "cannot be laid out"),
        (lambda table: table.mutate(x=[table] * 3).unnest("x"), "cannot be laid out"),
        (lambda table: table.mutate(x=[np.eye(2)] * 3).unnest("x"), "cannot be laid out"),
        (lambda table: table.mutate(x=[[[1], [2, 3]]] * 3).unnest("x"), "cannot be laid out"),
        (lambda table: table.mutate(x=[{"id": 1}] * 3).unnest("x"), '"id".*Rename'),
    ],
)
def test_bad_input_is_named(folds, call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call(folds)
