"""Rows that repeat: by `.row` in the data, in a resample, or from a table of counts."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import as_pandas

import tidyuq as tq

ROWS = pd.DataFrame({".row": range(40), "y": np.random.default_rng(0).normal(size=40)}).assign(
    g=list("ab") * 20
)
THRICE = pd.concat([ROWS] * 3, ignore_index=True)
COLUMNS = {"truth": "y", "estimate": "p"}
SCHEMES = [
    partial(tq.bootstraps, times=3, seed=1),
    partial(tq.bootstraps, times=3, strata="g", seed=1),
    partial(tq.vfold_cv, v=3, repeats=2, strata="g", seed=1),
    partial(tq.mc_cv, times=3, strata="y", seed=1),
    partial(tq.initial_split, seed=1),
    partial(tq.initial_validation_split, strata="g", seed=1),
    lambda data: tq.validation_set(tq.initial_validation_split(data, seed=1)),
    tq.loo_cv,
]


def splits_in(made):
    return [made] if isinstance(made, tq.Split) else made["splits"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_copies_of_a_row_go_where_the_row_alone_would(frame, scheme):
    once, thrice = (splits_in(scheme(frame(rows))) for rows in (ROWS, THRICE))
    for one, three in zip(once, thrice, strict=True):
        for read in (tq.analysis, tq.assessment, tq.testing):
            assert sorted(read(three)[".row"]) == sorted(read(one)[".row"].to_list() * 3)


def test_a_split_by_row_keeps_the_order_of_the_rows(frame):
    assert (np.diff(tq.initial_split(frame(THRICE), seed=1).in_id) > 0).all()


def test_folds_are_limited_by_the_distinct_rows(frame):
    with pytest.raises(tq.TidyuqError, match="from 2 to 40"):
        tq.vfold_cv(frame(THRICE), 41)
    with pytest.raises(tq.TidyuqError, match="at least 2"):
        tq.loo_cv(frame({".row": [0, 0]}))


@pytest.mark.parametrize("method", [tq.int_pctl, tq.int_bca, tq.int_t])
def test_repeats_leave_an_interval_as_it_is(frame, method):
    once, thrice = (
        as_pandas(method(tq.bootstraps(frame(rows.assign(p=0.0)), 500, seed=1), tq.mae, **COLUMNS))
        for rows in (ROWS, THRICE)
    )
    np.testing.assert_allclose(thrice[[".lower", ".upper"]], once[[".lower", ".upper"]])


def test_copies_of_a_row_are_permuted_together(frame):
    once, thrice = (
        tq.analysis(tq.permutations(frame(rows), "y", 1, strata="g", seed=1)["splits"][0])
        for rows in (ROWS, THRICE)
    )
    assert thrice["y"].to_list() == once["y"].to_list() * 3


@pytest.mark.parametrize("rows", [ROWS, THRICE])
def test_a_bootstrap_of_a_bootstrap_takes_each_draw_as_a_unit(frame, rows):
    drawn = frame(rows)
    for seed in (1, 2):
        drawn = tq.analysis(tq.bootstraps(drawn, 1, seed=seed)["splits"][0])
        again, y = tq.bootstraps(drawn, 12_000, seed=3)._splits, drawn["y"].to_numpy()
        means = again.scheme.weights(again.numbers) @ y / len(y)
        assert means.var() == pytest.approx(y.var() / 40, rel=0.06)
        for fold in tq.vfold_cv(drawn, 3, seed=1)["splits"]:
            assert not set(tq.analysis(fold)[".row"]) & set(tq.assessment(fold)[".row"])


@pytest.mark.parametrize(
    "index", [range(40), np.arange(40)[::-1] * 3 - 50, [7] * 40, np.full(40, 2**64 - 1, np.uint64)]
)
@pytest.mark.parametrize("columns", [["y"], ["y", "g"]])
@pytest.mark.parametrize(
    "scheme",
    [
        partial(tq.bootstraps, times=1, seed=1),
        partial(tq.group_bootstraps, group="y", times=1, seed=1),
        partial(tq.block_bootstraps, times=1, block_length=4, seed=1),
        partial(tq.manual_rset, splits=[([*range(39), 0], None)]),
    ],
)
def test_repeated_rows_get_labels_that_the_data_lacks(index, columns, scheme):
    data = ROWS[columns].set_axis(index)
    split = scheme(data)["splits"][0]
    drawn = tq.analysis(split)
    assert drawn.index.is_unique
    assert not set(drawn.index) & set(data.index)
    assert drawn["y"].tolist() == data["y"].iloc[split.in_id].tolist()
    pd.testing.assert_frame_equal(tq.assessment(split), data.iloc[split.out_id])


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(40, name="patient"), pd.date_range("2021-01-01", periods=40)]
)
def test_an_index_that_is_data_repeats_with_its_rows(index):
    split = tq.bootstraps(ROWS.set_axis(index), 1, seed=1)["splits"][0]
    assert tq.analysis(split).index.equals(index[split.in_id])


def test_uncount_repeats_rows_in_order_and_drops_the_counts(frame):
    data = frame({"x": list("abc"), "n": [2.0, 0.0, 3.0], "y": [1, 2, 3]})
    found = tq.uncount(data, "n")
    assert type(found) is type(data)
    assert as_pandas(found).to_dict("list") == {"x": list("aaccc"), "y": [1, 1, 3, 3, 3]}


def test_uncount_gives_new_labels_only_where_rows_repeat():
    assert tq.uncount(pd.DataFrame({"x": [1, 2], "n": [2, 1]}), "n").index.tolist() == [2, 3, 4]
    assert tq.uncount(pd.DataFrame({"x": [1, 2], "n": [0, 1]}), "n").index.tolist() == [1]


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (0.5, r"holds 0.5 \(row 1\).*sampling_weights"),
        (-1.0, "negative"),
        (np.nan, "missing"),
        (np.inf, "infinite"),
        (1e12, "limit of 250,000,000 cells.*frequency_weights"),
    ],
)
def test_uncount_refuses_what_it_cannot_expand(frame, count, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.uncount(frame({"x": [1, 2], "n": [1.0, count]}), "n")


def test_uncount_needs_something_to_count(frame):
    with pytest.raises(tq.TidyuqError, match='no column but "n"'):
        tq.uncount(frame({"n": [1, 2]}), "n")
