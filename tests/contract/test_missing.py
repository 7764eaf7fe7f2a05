"""Rows with missing values are left out and counted, or at prediction stay and get nothing."""

import numpy as np
import polars as pl
from contract_data import N_ROWS, assert_same, warnings_of
from contract_examples import each, usual_frames, usual_result
from support import as_pandas, make_frame

GAPS = [3, 40]
COMPLETE = np.setdiff1d(np.arange(N_ROWS), GAPS)


def with_gaps(example, column, backend):
    """In polars, one of a float column's gaps is null and the other NaN."""
    rows = example.rows()
    rows[column] = rows[column].mask(rows.index.isin(GAPS))
    data = make_frame(rows, backend)
    if backend == "polars" and data[column].dtype == pl.Float64:
        return data.with_columns(data[column].scatter(GAPS[0], np.nan))
    return data


def learns_or_scores(example):
    return not {"splits", "row_wise"} & example.traits and example.columns[0][0] != "."


@each(learns_or_scores)
def test_incomplete_rows_are_left_out_with_one_warning_that_counts_them(example, backend):
    new_data = example.rows()
    for column in example.columns[:1] if "takes_gaps" in example.traits else example.columns:
        data = with_gaps(example, column, backend)
        found, said = warnings_of(lambda data=data: example.frames(data, new_data=new_data))
        assert len(said) == 1 + ("reads_twice" in example.traits), (column, said)
        assert "2 rows" in said[0]
        if "resampled" not in example.traits:
            expected = example.frames(example.rows().iloc[COMPLETE], new_data=new_data)
            assert_same(found, expected, ignore=["n_missing"])


@each(lambda example: "predicts" in example.traits and "takes_gaps" not in example.traits)
def test_at_prediction_missing_in_gives_missing_out_and_the_row_stays(example, backend):
    (expected,) = usual_frames(example.name)
    for column in set(example.columns) - {"y", "label", "count"}:
        found = as_pandas(usual_result(example.name).predict(with_gaps(example, column, backend)))
        assert_same([found.iloc[COMPLETE]], [expected.iloc[COMPLETE]], rtol=1e-5)
        results = found.drop(columns=[".level", ".event", ".equivocal"], errors="ignore")
        assert results.iloc[GAPS].isna().all(axis=None), column


@each(lambda example: "row_wise" in example.traits and "y" not in example.columns)
def test_functions_of_each_row_keep_rows_with_missing_values(example, backend):
    (expected,) = usual_frames(example.name)
    found = as_pandas(example.run(with_gaps(example, example.columns[0], backend)))
    assert_same([found.iloc[COMPLETE]], [expected.iloc[COMPLETE]])
    assert found.filter(like=".pred").iloc[GAPS, -1].isna().all()
