"""Schemes that keep groups whole."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold
from support import as_pandas

import tidyuq as tq

SIZES = np.r_[[30, 25, 20, 15], np.full(10, 3), np.ones(10, int)]


def uneven():
    site = np.repeat(np.arange(len(SIZES)), SIZES)
    return {"site": site, "arm": np.where(site % 3, "drug", "placebo"), "row": np.arange(len(site))}


def held_out(table, summary):
    return [summary(as_pandas(tq.assessment(split))) for split in table["splits"]]


def test_a_cluster_drawn_twice_is_two_clusters(frame):
    boots = tq.group_bootstraps(frame(uneven()), "site", 5, seed=1)
    for split in boots["splits"]:
        drawn = as_pandas(tq.analysis(split)).groupby(".cluster")
        assert len(drawn) == len(SIZES) > drawn["site"].first().nunique()
        assert (drawn["site"].nunique() == 1).all()
        assert drawn["row"].nunique().tolist() == SIZES[drawn["site"].first()].tolist()


def test_the_original_data_has_its_clusters_too(frame):
    apparent = tq.group_bootstraps(frame(uneven()), "site", seed=1)._splits.apparent()
    assert tq.analysis(apparent.cell(0))[".cluster"].to_list() == uneven()["site"].tolist()
    assert (apparent.scheme.unit, apparent.scheme.structure) == ("clusters", ("site",))


def test_cluster_bootstraps_give_the_variance_of_a_mean_of_cluster_means(frame):
    means = np.random.default_rng(0).normal(size=15)
    y = np.repeat(means, 8)
    splits = tq.group_bootstraps(frame({"g": np.arange(120) // 8}), "g", 4000, seed=1)._splits
    replicates = splits.scheme.weights(splits.numbers) @ y / 120
    assert replicates.var() == pytest.approx(means.var() / 15, rel=0.07)


def test_draws_that_leave_nothing_out_are_kept(frame):
    boots = tq.group_bootstraps(frame({"g": list("aabbcc")}), "g", 200, seed=1)
    sizes = [len(tq.assessment(split)) for split in boots["splits"]]
    assert len(sizes) == 200
    assert sizes.count(0) == pytest.approx(200 * 6 / 27, abs=15)


def test_stratified_cluster_bootstraps_keep_each_arms_number_of_clusters(frame):
    for split in tq.group_bootstraps(frame(uneven()), "site", 5, strata="arm", seed=1)["splits"]:
        counts = as_pandas(tq.analysis(split)).groupby("arm")[".cluster"].nunique()
        assert counts.to_dict() == {"drug": 16, "placebo": 8}


def test_a_cluster_bootstrap_can_be_bootstrapped_again(frame):
    drawn = tq.analysis(tq.group_bootstraps(frame(uneven()), "site", seed=1)["splits"][0])
    again = tq.analysis(tq.group_bootstraps(drawn, ".cluster", seed=2)["splits"][0])
    assert len(set(again[".cluster"])) == len(SIZES)


def test_by_default_each_group_is_a_fold_and_missing_labels_are_one_group(frame):
    folds = tq.group_vfold_cv(frame({"g": ["b", None, "a", "b", None]}), "g")
    assert [split.out_id.tolist() for split in folds["splits"]] == [[0, 3], [1, 4], [2]]
    assert list(tq.analysis(folds["splits"][0]).columns) == ["g"]


def test_several_columns_make_a_group(frame):
    folds = tq.group_vfold_cv(
        frame({"school": [1, 1, 2, 2, 2], "room": [1, 2, 1, 1, 2]}), ["school", "room"]
    )
    assert [split.out_id.tolist() for split in folds["splits"]] == [[0], [1], [2, 3], [4]]


def test_folds_balance_groups_or_rows_and_repeats_differ(frame):
    by_groups, by_rows = (
        tq.group_vfold_cv(frame(uneven()), "site", 4, repeats=5, balance=balance, seed=1)
        for balance in ("groups", "rows")
    )
    assert set(held_out(by_groups, lambda rows: rows["site"].nunique())) == {6}
    assert np.ptp(held_out(by_groups, len)) > 20
    assert np.ptp(held_out(by_rows, len)) <= 2
    for table in (by_groups, by_rows):
        assert len(set(held_out(table, lambda rows: tuple(rows["row"])))) > 15


@pytest.mark.parametrize("balance", ["groups", "rows"])
def test_strata_of_groups_are_spread_over_the_folds(frame, balance):
    site = np.repeat(np.arange(40), 3)
    data = frame({"site": site, "rare": site % 10 == 0, "dose": site * 1.5})
    options = {"v": 4, "repeats": 3, "balance": balance, "seed": 1}
    folds = tq.group_vfold_cv(data, "site", strata="rare", **options)
    assert set(held_out(folds, lambda rows: (rows["rare"].sum(), len(rows)))) == {(3, 30)}
    folds = tq.group_vfold_cv(data, "site", strata="dose", breaks=10, **options)
    assert set(held_out(folds, lambda rows: (rows["site"] // 4).nunique())) == {10}


def test_a_rare_class_that_varies_within_groups_reaches_every_fold(frame):
    event = np.zeros((40, 5), int)
    event[:4, :1] = event[4:8, :4] = 1
    data = frame({"patient": np.repeat(np.arange(40), 5), "event": event.ravel()})
    folds = tq.group_vfold_cv(data, "patient", 4, repeats=3, strata="event", seed=1)
    assert set(held_out(folds, lambda rows: rows["event"].sum())) == {5}
    shuffles = tq.group_mc_cv(data, "patient", 10, strata="event", seed=1)
    assert set(held_out(shuffles, lambda rows: (rows["event"].sum(), len(rows)))) == {(5, 50)}


@pytest.mark.parametrize("balance", ["groups", "rows"])
@pytest.mark.parametrize("column", ["event", "cost"])
def test_stratified_folds_have_rates_as_even_as_scikit_learns(frame, balance, column):
    random = np.random.default_rng(1)
    site = np.repeat(np.arange(80), random.integers(2, 40, 80))
    event = (random.random(len(site)) < random.beta(1, 4, 80)[site]) * 1
    data = frame({"site": site, "event": event, "cost": event + random.random(len(site)) / 100})
    folds = tq.group_vfold_cv(data, "site", 5, strata=column, balance=balance, seed=1)
    theirs = [event[rows].mean() for _, rows in StratifiedGroupKFold(5).split(site, event, site)]
    spread = np.std(held_out(folds, lambda rows: rows["event"].mean()))
    assert spread < np.std(theirs) / (1 if balance == "rows" else 10)
    sizes = held_out(folds, len if balance == "rows" else lambda rows: rows["site"].nunique())
    assert np.ptp(sizes) <= (10 if balance == "rows" else 0)


@pytest.mark.parametrize("prop", [0.3, 0.8])
def test_holdouts_come_within_half_a_group_of_the_share_of_rows(frame, prop):
    site = np.repeat(np.arange(60), np.arange(60) % 6 + 1)
    data = frame({"site": site})
    splits = [*tq.group_mc_cv(data, "site", prop=prop, seed=1)["splits"]]
    splits.append(tq.group_initial_split(data, "site", prop=prop, seed=1))
    assert all(abs(len(split.in_id) - prop * len(site)) <= 3 for split in splits)


@pytest.mark.parametrize("prop", [0.01, 0.99])
def test_neither_side_of_a_holdout_is_empty(frame, prop):
    split = tq.group_initial_split(frame({"g": list("aaabbc")}), "g", prop=prop, seed=1)
    assert sorted([len(split.in_id), len(split.out_id)]) == [1, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: tq.group_vfold_cv(data, "sight"), 'for `group`.*Did you mean "site"'),
        (lambda data: tq.group_vfold_cv(data, None), "`group` names no column"),
        (lambda data: tq.group_vfold_cv(data.head(5), "site"), "at least 2 groups"),
        (lambda data: tq.group_vfold_cv(data, "site", 25), "from 2 to 24"),
        (lambda data: tq.group_vfold_cv(data, "site", repeats=2), "the same folds"),
        (lambda data: tq.group_vfold_cv(data, "site", balance="observations"), '"rows"'),
        (lambda data: tq.group_mc_cv(data, "site", prop=1), "`prop`"),
        (lambda data: tq.group_bootstraps(data, "site", strata="row"), '"row".* varies within'),
        (lambda data: tq.group_bootstraps(data, "arm", strata="arm"), "stratum of their own"),
    ],
)
def test_bad_input_is_named(frame, call, message):
    with pytest.raises(tq.TidyuqError, match=message):
        call(frame(uneven()))


def test_a_column_named_cluster_is_not_overwritten(frame):
    with pytest.raises(tq.TidyuqError, match='".cluster".*Rename'):
        tq.group_bootstraps(frame({"g": [1, 2], ".cluster": [5, 5]}), "g")


def test_what_one_stratum_misses_by_is_made_up_in_the_next(frame):
    site = np.arange(30)
    splits = tq.group_mc_cv(frame({"site": site, "arm": site // 3}), "site", strata="arm", seed=1)
    assert {len(split.in_id) for split in splits["splits"]} <= {22, 23}


@pytest.mark.parametrize("strata", [None, "arm"])
def test_holdouts_of_very_uneven_groups_are_near_their_share(frame, strata):
    site = np.repeat(np.arange(7), [50, 25, 10, 5, 5, 3, 2])
    data = frame({"site": site, "arm": site % 2})
    splits = [*tq.group_mc_cv(data, "site", 40, strata=strata, seed=1)["splits"]]
    splits += [tq.group_initial_split(data, "site", strata=strata, seed=at) for at in range(20)]
    assert all(70 <= len(split.in_id) <= 80 for split in splits)
    assert len({tuple(split.in_id) for split in splits}) > 1


def test_holdouts_still_vary_where_none_is_near_its_share(frame):
    site = np.repeat(np.arange(5), [198, 199, 200, 201, 202])
    splits = tq.group_mc_cv(frame({"site": site}), "site", 40, prop=0.7, seed=1)["splits"]
    assert set(site[np.concatenate([split.out_id for split in splits])]) == set(range(5))
