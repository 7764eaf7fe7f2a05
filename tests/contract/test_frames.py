"""Frames as users bring them give a clean frame's numbers, or a message that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from contract_data import N_ROWS, ROWS, Names, assert_same, contents, frames_of, numbers
from contract_examples import each, usual_frames, usual_result
from support import make_frame

import tidyuq as tq

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame}
INDEXES = {
    "shuffled": pd.Index(np.random.default_rng(0).permutation(N_ROWS)),
    "duplicated": pd.Index(["a", "b"] * (N_ROWS // 2)),
    "multi-level": pd.MultiIndex.from_product([range(N_ROWS // 2), ["a", "b"]], names=["i", "j"]),
}
ODD_NAMES = {
    "x": "Sale Price",
    "g": "^a$",
    "y": "größe",
    "count": "2nd",
    "label": "class",
    "unit": "a.b",
    "time": "1 / 0",
    "day": "<script>",
    "low": "$10%-$20%",
    "high": "*",
}


def _cast(rows, floats=None, integers=None, texts=None):
    kinds = {"f": floats, "i": integers, "O": texts}
    dtypes = {name: kinds.get(dtype.kind) for name, dtype in rows.dtypes.items()}
    return rows.astype({name: dtype for name, dtype in dtypes.items() if dtype})


def _decimals(rows):
    return rows.assign(**{name: rows[name].map(Decimal) for name in rows.select_dtypes(float)})


def _polars(rows, floats, integers, texts):
    return pl.from_pandas(rows).cast({pl.Float64: floats, pl.Int64: integers, pl.String: texts})


DTYPES = {
    "narrow": lambda rows: _cast(rows, "float32", "uint8", "category"),
    "nullable": lambda rows: _cast(rows, "Float64", "Int64", "string"),
    "arrow": lambda rows: _cast(rows, "double[pyarrow]", "int64[pyarrow]", "large_string[pyarrow]"),
    "decimal": lambda rows: _cast(_decimals(rows), None, object, object),
    "polars narrow": lambda rows: _polars(rows, pl.Float32, pl.UInt8, pl.Categorical),
    "polars decimal": lambda rows: _polars(rows, pl.Decimal(20, 8), pl.Int16, pl.String),
    "lazy enum": lambda rows: make_frame(_cast(rows, texts="category"), "polars").lazy(),
}


def returns_rows(example):
    return bool({"predicts", "row_wise"} & example.traits)


def measurements(example):
    return [name for name in example.columns if ROWS[name].dtype.kind == "f" and name != ".level"]


@each()
def test_each_library_gets_the_same_numbers_in_its_own_frames(example):
    in_polars, in_pandas = (usual_frames(example.name, one) for one in ("polars", "pandas"))
    assert_same(in_polars, in_pandas, rtol=1e-9)
    if "plot" not in example.name:
        for backend, kind in LIBRARIES.items():
            assert all(type(frame) is kind for frame in usual_frames(example.name, backend))


@each()
def test_other_dtypes_give_the_same_result(example):
    for convert in DTYPES.values():
        assert_same(example.frames(convert(example.rows())), usual_frames(example.name))


@each()
def test_any_index_gives_the_same_result_and_is_kept(example):
    for index in INDEXES.values():
        found = example.frames(example.rows().set_axis(index))
        assert_same(found, usual_frames(example.name))
        if returns_rows(example):
            pd.testing.assert_index_equal(found[0].index, index)


@each()
def test_inputs_are_left_alone_and_later_edits_reach_nothing(example):
    data = example.rows()
    result = example.run(data)
    pd.testing.assert_frame_equal(data, example.rows())
    for position in range(data.shape[1]):
        data.iloc[:, position] = data.iloc[::-1, position].to_numpy()
    assert_same(frames_of(result, example.rows()), usual_frames(example.name))


@each()
def test_odd_names_work_and_are_never_evaluated(example, backend):
    numbered = {name: number for number, name in enumerate(ODD_NAMES)}
    for spellings in [ODD_NAMES, numbered] if backend == "pandas" else [ODD_NAMES]:
        names = Names(spellings)
        found = example.frames(make_frame(names.spell(example.rows()), backend), names)
        np.testing.assert_allclose(numbers(found), numbers(usual_frames(example.name)), atol=1e-9)


@each(lambda example: "predicts" in example.traits)
def test_new_data_of_either_library_is_selected_by_name_and_gives_as_many_rows(example, backend):
    predictor = usual_result(example.name, "pandas" if backend == "polars" else "polars")
    (expected,) = usual_frames(example.name)
    new = example.rows("site", "time").drop(columns=["y", "label", "count"], errors="ignore")
    for count in (N_ROWS, 1, 0):
        found = predictor.predict(make_frame(new.iloc[:, ::-1], backend).head(count))
        assert type(found) is LIBRARIES[backend]
        assert_same([found], [expected.head(count)], rtol=1e-5)


@each(lambda example: "any_frame" not in example.traits)
def test_a_misspelt_column_is_refused_with_the_nearest_name(example, backend):
    for column in [name for name in example.columns if not name.startswith(".")]:
        data = make_frame(example.rows().rename(columns={column: f"{column}_"}), backend)
        with pytest.raises(tq.TidyuqError, match=f'"{column}".*Did you mean "{column}_"'):
            example.frames(data)


@each(lambda example: "splits" not in example.traits and measurements(example))
def test_numbers_read_as_text_and_infinite_values_are_named(example, backend):
    for column in measurements(example):
        rows = example.rows()
        commas = rows.assign(**{column: [f"{one:.3f}".replace(".", ",") for one in rows[column]]})
        with pytest.raises(tq.TidyuqError, match=rf'"{column}".*"-?\d,\d+"'):
            example.frames(make_frame(commas, backend))
        if column not in (".pred_lower", ".pred_upper") and example.name != "bound_prediction":
            rows.loc[3, column] = np.inf
            with pytest.raises(tq.TidyuqError, match=f'"{column}".*inf'):
                example.frames(make_frame(rows, backend))


@each(lambda example: ".pred_yes" in example.columns)
def test_percentages_are_refused(example, backend):
    rows = example.rows()
    rows[[".pred_no", ".pred_yes"]] *= 100
    with pytest.raises(tq.TidyuqError, match=r'"\.pred_(no|yes)".*from \d.* to \d\d'):
        example.frames(make_frame(rows, backend))


@each()
def test_an_empty_frame_is_refused_unless_rows_are_only_passed_through(example, backend):
    empty = make_frame(example.rows(), backend).head(0)
    if "row_wise" in example.traits and "y" not in example.columns:
        assert list(contents(example.frames(empty))) == list(contents(usual_frames(example.name)))
    else:
        with pytest.raises(tq.TidyuqError, match="no rows"):
            example.frames(empty)


@each()
def test_duplicate_names_are_refused(example):
    rows = example.rows()
    with pytest.raises(tq.TidyuqError, match=f'more than one column named "{rows.columns[0]}"'):
        example.frames(pd.concat([rows, rows.iloc[:, :1]], axis=1))


@each(lambda example: "model" not in example.traits)
def test_a_wrong_first_argument_is_named(example):
    for wrong in (ROWS["y"].to_numpy(), "y"):

        def swapped(_, *args, wrong=wrong, **options):
            return example.function(wrong, *args, **options)

        with pytest.raises(tq.TidyuqError, match=f"`{next(iter(example.parameters))}`"):
            example.call(swapped, example.rows(), Names())
