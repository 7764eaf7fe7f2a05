"""Nested resampling, and folds made of clusters."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering

import tidyuq as tq

ROWS = {"row": np.arange(40), "site": np.arange(40) // 4}


def thirds(rows):
    return tq.vfold_cv(rows, 3)


def inner_rows(nested):
    return [
        [tq.assessment(split)["row"].to_list() for split in inner["splits"]]
        for inner in nested["inner_resamples"]
    ]


@pytest.mark.parametrize(
    "outside",
    [thirds, partial(tq.bootstraps, times=3), partial(tq.group_bootstraps, group="site", times=3)],
)
def test_inner_folds_partition_the_outer_analysis_set_and_keep_copies_together(frame, outside):
    nested = tq.nested_cv(frame(ROWS), outside, thirds, seed=1)
    for outer, inner in zip(nested["splits"], nested["inner_resamples"], strict=True):
        rows = np.array(tq.analysis(outer)["row"])
        held_out = [tq.assessment(split)["row"].to_list() for split in inner["splits"]]
        assert sorted(np.concatenate(held_out)) == sorted(rows)
        for (inside, rest), expected in zip(inner.split(rows), held_out, strict=True):
            assert rows[rest].tolist() == expected
            assert not set(rows[inside]) & set(expected)


def test_inner_groups_stay_whole_inside_a_cluster_bootstrap(frame):
    outside = partial(tq.group_bootstraps, group="site", times=2)
    nested = tq.nested_cv(frame(ROWS), outside, partial(tq.group_vfold_cv, group="site"), seed=1)
    for split in nested["inner_resamples"][0]["splits"]:
        assert not set(tq.analysis(split)["site"]) & set(tq.assessment(split)["site"])
        assert len(tq.analysis(split)) == 4 * len(set(tq.analysis(split)[".cluster"]))


def test_one_seed_gives_the_inner_splits_of_an_unseeded_function(frame):
    data = frame(ROWS)
    for outside in (thirds, partial(tq.sliding_window, lookback=19, step=10), tq.mc_cv(data, 2)):
        first = tq.nested_cv(data, outside, thirds)
        again, other = (tq.nested_cv(data, outside, thirds, seed=one) for one in (first.seed, 1))
        assert inner_rows(first) == inner_rows(again) != inner_rows(other)
        assert len({inner.seed for inner in first["inner_resamples"]}) == len(first)
    assert thirds(data).seed != thirds(data).seed


def test_an_inner_seed_and_the_outer_tables_columns_and_groups_are_kept(frame):
    data = frame(ROWS)
    outer = tq.group_vfold_cv(data, "site", 2, seed=1).mutate(label=["a", "b"])
    nested = tq.nested_cv(data, outer, partial(tq.vfold_cv, seed=7))
    assert nested.columns == ["splits", "id", "label", "inner_resamples"]
    assert [inner.seed for inner in nested["inner_resamples"]] == [7, 7]
    assert nested["inner_resamples"][0]._splits.scheme.structure == ("site",)
    assert "<Resamples [10 × 2]>" in repr(nested)


def blobs():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 90)
    return truth, {"east": 10 * truth + random.normal(size=90), "north": random.normal(size=90)}


def partition(table):
    return {tuple(split.out_id) for split in table["splits"]}


def as_partition(labels):
    return {tuple(np.flatnonzero(labels == one)) for one in set(labels)}


def test_k_means_holds_out_each_blob(frame):
    truth, columns = blobs()
    folds = tq.clustering_cv(frame(columns), ["east", "north"], 3, seed=1)
    assert partition(folds) == as_partition(truth)


def test_hclust_is_complete_linkage_and_a_function_gives_its_own_folds(frame):
    columns = blobs()[1]
    folds = tq.clustering_cv(frame(columns), ["east", "north"], 7, cluster_function="hclust")
    points = np.column_stack(list(columns.values()))
    expected = AgglomerativeClustering(7, linkage="complete").fit_predict(points)
    assert partition(folds) == as_partition(expected)
    folds = tq.clustering_cv(frame(columns), "north", 2, cluster_function=lambda x, v: x[:, 0] > 0)
    assert partition(folds) == as_partition(columns["north"] > 0)


def test_tied_distances_still_give_v_folds_and_repeats_differ(frame):
    assert len(partition(tq.clustering_cv(frame(ROWS), "row", 7, cluster_function="hclust"))) == 7
    assert len(partition(tq.clustering_cv(frame(blobs()[1]), "north", 6, repeats=3, seed=1))) > 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: tq.nested_cv(data, 5, thirds), "`outside` must be a function"),
        (lambda data: tq.nested_cv(data, thirds, thirds(data)), "`inside` must be a function"),
        (lambda data: tq.nested_cv(data, thirds, tq.initial_split), "one that returns <split"),
        (lambda data: tq.nested_cv(data.head(9), thirds(data), thirds), "40 rows, but there are 9"),
        (lambda data: tq.nested_cv(data, thirds, lambda _: thirds(data)), "`inside` splits 40"),
        (
            lambda data: tq.nested_cv(data, thirds, partial(tq.permutations, permute="row")),
            "no ass",
        ),
        (lambda data: tq.nested_cv(data[::-1], thirds(data), thirds), "other columns or values"),
        (lambda data: tq.clustering_cv(data, []), "`vars` names no column"),
        (lambda data: tq.clustering_cv(data, "gap"), '"gap".*missing'),
        (lambda data: tq.clustering_cv(data, "text"), '"text" must hold numbers'),
        (lambda data: tq.clustering_cv(data, "site", 11), "fewer than `v=11`"),
        (lambda data: tq.clustering_cv(data, "row", cluster_function="ward"), '"hclust"'),
        (lambda data: tq.clustering_cv(data, "row", repeats=2, cluster_function="hclust"), "same"),
        (lambda data: tq.clustering_cv(data, "row", cluster_function=lambda x, v: x), "one label"),
        (
            lambda data: tq.clustering_cv(data, "row", cluster_function=lambda x, v: x[:, 0]),
            "40 cl",
        ),
    ],
)
def test_bad_input_is_named(frame, call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call(frame({**ROWS, "gap": [np.nan, *range(39)], "text": "a"}))


def test_the_data_is_held_once(frame):
    data = frame({f"x{at}": np.random.default_rng(at).normal(size=2000) for at in range(20)})
    nested = tq.nested_cv(data, tq.vfold_cv, tq.vfold_cv, seed=1)
    assert len(pickle.dumps(nested)) < 1.2 * len(pickle.dumps(data))
    inner = pickle.loads(pickle.dumps(nested))["inner_resamples"][3]["splits"][0]
    outer = tq.analysis(nested["splits"][3])["x0"].to_numpy()
    np.testing.assert_array_equal(tq.analysis(inner)["x0"], outer[inner.in_id])


def test_what_inside_does_to_the_data_or_its_table_is_kept():
    data = tq.datasets.concrete()
    changed = tq.nested_cv(data, tq.vfold_cv, lambda rows: tq.vfold_cv(rows.assign(age=0)))
    assert set(tq.analysis(changed["inner_resamples"][0]["splits"][0])["age"]) == {0}
    added = tq.nested_cv(data, tq.vfold_cv, lambda rows: tq.vfold_cv(rows, 2).mutate(k=3))
    assert added["inner_resamples"][0]["k"] == [3, 3]
