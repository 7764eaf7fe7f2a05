"""Schemes that draw single rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import as_pandas, values

import tidyuq as tq


def rare(n=200, events=10):
    return {"y": np.arange(n) % (n // events) == 3, "x": np.random.default_rng(0).normal(size=n)}


@pytest.mark.parametrize(
    ("n", "prop", "expected"), [(100, 0.29, 29), (300, 2 / 3, 200), (7, 0.5, 3)]
)
@pytest.mark.parametrize("strata", [None, "g"])
def test_split_sizes_are_exact(frame, n, prop, expected, strata):
    data = frame({"row": np.arange(n), "g": np.arange(n) % 3})
    split = tq.initial_split(data, prop=prop, strata=strata, seed=1)
    train, test = tq.training(split)["row"].to_list(), tq.testing(split)["row"].to_list()
    assert (len(train), train, sorted(train + test)) == (expected, sorted(train), list(range(n)))


@pytest.mark.parametrize("prop", [0.3, 0.8])
def test_every_row_is_equally_likely_to_be_analysed(frame, prop):
    splits = tq.mc_cv(frame(rare(20, 10)), 3000, prop=prop, strata="y", seed=1)._splits
    shares = splits.scheme.weights(splits.numbers).mean(axis=0)
    assert shares == pytest.approx(np.full(20, prop), abs=0.035)


def test_rare_classes_are_honoured(frame):
    data = frame(rare())
    folds = tq.vfold_cv(data, 5, strata="y", seed=1)
    assert [tq.assessment(split)["y"].sum() for split in folds["splits"]] == [2] * 5
    shuffles = tq.mc_cv(data, prop=0.8, strata="y", seed=1)
    assert {tq.analysis(split)["y"].sum() for split in shuffles["splits"]} == {8}
    for strata, is_frozen in [("y", True), (None, False)]:
        boots = tq.bootstraps(data, 20, strata=strata, seed=1)
        assert ({tq.analysis(split)["y"].sum() for split in boots["splits"]} == {10}) == is_frozen


def test_several_strata_are_crossed(frame):
    data = frame({"a": np.arange(60) % 2, "b": np.repeat(list("uvw"), 20)})
    for split in tq.vfold_cv(data, 5, strata=["a", "b"], seed=1)["splits"]:
        assert as_pandas(tq.assessment(split)).value_counts().tolist() == [2] * 6


def test_breaks_and_repeats_are_both_honoured(frame):
    data = frame({"y": np.arange(100.0)})
    folds = tq.vfold_cv(data, 5, repeats=3, strata="y", breaks=20, seed=1)
    assert all((split.out_id // 5).tolist() == list(range(20)) for split in folds["splits"])
    assert len({tuple(split.out_id) for split in folds["splits"]}) == 15
    assert (folds["id"][5], folds["id2"][5]) == ("Repeat2", "Fold1")
    quartiles = tq.vfold_cv(data, 5, strata="y", seed=1)["splits"][0].out_id
    assert np.bincount(quartiles // 25).tolist() == [5] * 4
    assert len(set(quartiles // 5)) < 20


@pytest.mark.parametrize("common", [-1.0, 10.5, 99.0])
def test_a_measurement_that_is_mostly_one_value_still_stratifies(frame, common):
    data = frame({"y": np.r_[np.full(180, common), np.arange(20.0)]})
    for split in tq.vfold_cv(data, 10, repeats=2, strata="y", seed=1)["splits"]:
        assert (split.out_id >= 180).sum() in ({2} if common != 10.5 else {1, 2, 3})


def test_missing_values_are_a_stratum(frame):
    data = frame({"y": np.r_[np.arange(45.0), np.full(5, np.nan)]})
    folds = tq.vfold_cv(data, 5, strata="y", seed=1)
    assert sorted(np.concatenate([split.out_id for split in folds["splits"]])) == list(range(50))
    assert all(np.isnan(values(tq.assessment(one), "y")).sum() == 1 for one in folds["splits"])


def test_bootstrap_counts_are_multinomial(frame):
    splits = tq.bootstraps(frame({"x": np.arange(20)}), 4000, seed=1)._splits
    counts = splits.scheme.weights(splits.numbers)
    assert (counts.sum(axis=1) == 20).all()
    assert np.cov(counts.T) == pytest.approx(np.eye(20) - 1 / 20, abs=0.09)
    assert (counts == 0).mean() == pytest.approx(0.95**20, abs=0.005)


def test_more_bootstraps_begin_with_the_same_ones(frame):
    few, many = (tq.bootstraps(frame(rare()), times, seed=1) for times in (3, 2000))
    assert np.array_equal(few["splits"][2].in_id, many["splits"][2].in_id)
    assert (few["id"][0], many["id"][0]) == ("Bootstrap1", "Bootstrap0001")


def test_leave_one_out_holds_out_each_row_in_turn(frame):
    table = tq.loo_cv(frame({"x": np.arange(300)}))
    assert [split.out_id.tolist() for split in table["splits"]] == [[row] for row in range(300)]


@pytest.mark.parametrize("strata", [None, "g"])
def test_ten_thousand_bootstraps_of_a_million_rows_hold_under_20_mb(strata):
    data = pd.DataFrame({"x": np.arange(1e6), "g": np.arange(10**6) % 3})
    tq.bootstraps(data.head(9), strata=strata)  # imports are not part of the table
    tracemalloc.start()
    boots = tq.bootstraps(data, 10_000, strata=strata, seed=1)
    drawn = len(boots["splits"][9_999].in_id)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert drawn == 10**6
    assert held < data.memory_usage().sum() + 20e6


def test_the_pandas_index_is_kept():
    index = pd.MultiIndex.from_arrays([list("aabbccdd"), [3, 3, 2, 1, 1, 0, 9, 9]])
    data = pd.DataFrame({0: np.arange(8), "^a$": [0, 1] * 4}, index=index)
    split = tq.initial_split(data, strata="^a$", seed=1)
    pd.testing.assert_frame_equal(tq.training(split), data.iloc[split.in_id])


def test_three_way_splits_are_exact_stratified_and_disjoint(frame):
    data = frame({**rare(), "row": np.arange(200)})
    split = tq.initial_validation_split(data, prop=(0.5, 0.3), strata="y", seed=1)
    parts = [read(split) for read in (tq.training, tq.validation, tq.testing)]
    assert [(len(part), part["y"].sum()) for part in parts] == [(100, 5), (60, 3), (40, 2)]
    assert sorted(row for part in parts for row in part["row"]) == list(range(200))
    assert repr(split) == "<split [100/60/40]>"
    assert tq.assessment(split)["row"].to_list() == parts[1]["row"].to_list()


def test_a_validation_set_does_not_hold_the_test_rows(frame):
    split = tq.initial_validation_split(frame({"row": np.arange(50)}), seed=1)
    table = tq.validation_set(split)
    train, held_out = tq.training(split)["row"].to_list(), tq.validation(split)["row"].to_list()
    assert table["id"] == ["validation"]
    assert tq.analysis(table["splits"][0])["row"].to_list() == train
    assert tq.assessment(table["splits"][0])["row"].to_list() == held_out
    assert tq.analysis(table._splits.apparent().cell(0))["row"].to_list() == train + held_out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: tq.vfold_cv(data, 9), "`v` must be .* from 2 to 6, not 9"),
        (lambda data: tq.vfold_cv(data, 1), "from 2 to 6, not 1"),
        (lambda data: tq.vfold_cv(data, -3), "from 2 to 6, not -3"),
        (lambda data: tq.vfold_cv(data, 2, repeats=0), "`repeats`"),
        (lambda data: tq.vfold_cv(data, 2, strata="clas"), 'Did you mean "class"'),
        (lambda data: tq.vfold_cv(data, 2, strata=data["class"]), "`strata` .* column name"),
        (lambda data: tq.vfold_cv(data, 2, strata="name"), "stratum of their own"),
        (lambda data: tq.vfold_cv(data, 2, breaks=1), "`breaks`"),
        (lambda data: tq.loo_cv(data.head(1)), "at least 2"),
        (lambda data: tq.bootstraps(data, 0), "`times`"),
        (lambda data: tq.bootstraps(data, seed=-1), "`seed`"),
        (lambda data: tq.mc_cv(data, 0.8), "`times`"),
        (lambda data: tq.initial_split(data, prop=75), "write 0.75"),
        (lambda data: tq.initial_split(data, prop=0.1), "empty"),
        (lambda data: tq.initial_validation_split(data, prop=0.6), "such as"),
        (lambda data: tq.initial_validation_split(data, prop=(0.7, 0.3)), "less than 1"),
        (lambda data: tq.initial_validation_split(data, prop=(0.7, 0.1)), "empty"),
        (lambda data: tq.validation(tq.initial_split(data)), "initial_validation_split"),
        (lambda data: tq.validation_set(data), "initial_validation_split"),
        (lambda data: tq.analysis(tq.loo_cv(data)), "one split"),
        (lambda data: tq.testing(data), "one split"),
    ],
)
def test_bad_input_is_named(frame, call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call(frame({"class": list("aabbab"), "name": list("uvwxyz")}))


def test_a_left_over_row_goes_to_the_stratum_with_most_claim_to_it(frame):
    split = tq.initial_split(frame({"g": list("a" * 9 + "b" * 11)}), prop=0.9, strata="g", seed=1)
    assert sorted(tq.testing(split)["g"]) == ["a", "b"]


@pytest.mark.parametrize("strata", [None, "g"])
def test_a_long_tables_weights_count_its_draws_in_any_order(frame, strata):
    n = 70_000
    boots = tq.bootstraps(frame({"g": np.arange(n) % 3}), 4, strata=strata, seed=1)
    backwards = [np.bincount(boots["splits"][at].in_id, minlength=n) for at in (3, 2, 1, 0)]
    np.testing.assert_array_equal(boots._splits.scheme.weights(np.arange(4)), backwards[::-1])
