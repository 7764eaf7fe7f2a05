"""Split tables in scikit-learn, and its splitters and plain positions as split tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeCV
from support import linear_columns

import tidyuq as tq

COLUMNS = {**linear_columns(), "site": [f"s{row * 7 % 12}" for row in range(60)]}
X, Y = np.column_stack([COLUMNS["x1"], COLUMNS["x2"]]), COLUMNS["y"]


def pairs(table):
    return [(split.in_id.tolist(), split.out_id.tolist()) for split in table["splits"]]


def test_a_split_table_is_a_cv_for_searches_and_scores(frame):
    data = frame(COLUMNS)
    folds = tq.group_vfold_cv(data, "site", 3, seed=1)
    search = selection.GridSearchCV(Ridge(), {"alpha": [1, 100]}, cv=folds)
    found = clone(search).fit(data[["x1", "x2"]], Y).cv_results_
    for at, (inside, outside) in enumerate(pairs(folds)):
        score = Ridge(100).fit(X[inside], Y[inside]).score(X[outside], Y[outside])
        assert found[f"split{at}_test_score"][1] == pytest.approx(score)
    assert RidgeCV([1, 100], cv=folds).fit(X, Y).best_score_ == pytest.approx(
        max(found["mean_test_score"])
    )
    assert len(selection.cross_val_score(Ridge(), X, Y, cv=folds.head(2))) == 2


def test_other_rows_and_splits_that_hold_nothing_out_are_refused_as_cv(frame):
    with pytest.raises(tq.TidyuqError, match="60 rows, but `X` has 50"):
        selection.cross_val_score(Ridge(), X[:50], Y[:50], cv=tq.vfold_cv(frame(COLUMNS)))
    with pytest.raises(tq.TidyuqError, match="hold no rows out"):
        selection.cross_val_score(Ridge(), X, Y, cv=tq.permutations(frame(COLUMNS), "y"))


@pytest.mark.parametrize(
    ("splitter", "strata", "group", "last_ids"),
    [
        (selection.KFold(4), None, None, ["Fold4"]),
        (
            selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=1),
            None,
            None,
            ["Repeat2", "Fold3"],
        ),
        (selection.TimeSeriesSplit(3), None, None, ["Resample3"]),
        (selection.StratifiedKFold(3, shuffle=True, random_state=1), "g", None, ["Fold3"]),
        (selection.StratifiedShuffleSplit(2, random_state=1), "g", None, ["Resample2"]),
        (selection.GroupKFold(3), None, "site", ["Fold3"]),
        (selection.LeaveOneGroupOut(), None, "site", ["Fold12"]),
        (selection.StratifiedGroupKFold(3), "event", "site", ["Fold3"]),
    ],
)
def test_a_splitter_gives_its_own_splits(frame, splitter, strata, group, last_ids):
    data = frame({**COLUMNS, "g": pd.Categorical(COLUMNS["g"], ["c", "a", "b"])})
    table = tq.manual_rset(data, splitter, strata=strata, group=group)
    theirs = splitter.split(X, COLUMNS.get(strata), COLUMNS.get(group))
    assert pairs(table) == [(inside.tolist(), outside.tolist()) for inside, outside in theirs]
    assert [table[name][-1] for name in table.columns[1:]] == last_ids


def test_a_stratified_splitter_gets_bins_of_a_measurement(frame):
    data = frame({"y": np.random.default_rng(0).permutation(30) / 2})
    table = tq.manual_rset(data, selection.StratifiedKFold(3), strata="y", breaks=10)
    for split in table["splits"]:
        assert sorted(value // 1.5 for value in tq.assessment(split)["y"]) == list(range(10))


def test_the_users_splitter_is_left_as_it_was(frame):
    unseeded = selection.RepeatedKFold(n_splits=2, n_repeats=2)
    stateful = selection.ShuffleSplit(random_state=np.random.RandomState(0))
    for splitter in (unseeded, stateful):
        first, second = (tq.manual_rset(frame(COLUMNS), splitter, seed=1) for _ in range(2))
        assert pairs(first) == pairs(second)
    assert unseeded.random_state is None


def test_positions_are_copied_and_none_means_the_rest(frame):
    inside = np.array([3, 0, 0])
    table = tq.manual_rset(frame({"x": range(4)}), ((inside, rest) for rest in (None, [2], [])))
    inside[:] = 1
    assert pairs(table) == [([3, 0, 0], [1, 2]), ([3, 0, 0], [2]), ([3, 0, 0], [])]
    assert table._splits.scheme.kind == "other"


def test_declared_cluster_bootstraps_tell_copies_apart(frame):
    data = frame({"g": list("aabbc")})
    boots = tq.manual_rset(data, [([0, 1, 4, 0, 1], None)], kind="bootstrap", group="g")
    assert boots._splits.scheme.kind == "bootstrap"
    assert tq.analysis(boots["splits"][0])[".cluster"].to_list() == [0, 0, 2, 1, 1]


@pytest.mark.parametrize(
    ("splits", "options", "message"),
    [
        (5, {}, "scikit-learn splitter"),
        ("KFold", {}, "scikit-learn splitter"),
        ([], {}, "pairs"),
        ([[0, 1, 2]], {}, r"splits\[0\]` must be a pair"),
        ([([], [1])], {}, "no analysis rows"),
        ([([0, 1], [1])], {}, "row 1 in both"),
        ([([0], [60])], {}, "holds 60, but positions run from 0 to 59"),
        ([([-1], [0])], {}, "holds -1"),
        ([(Y > 0, Y <= 0)], {}, "flatnonzero"),
        ([([0], [1])], {"kind": "folds"}, "`kind`"),
        (selection.KFold, {}, r"KFold\(\)"),
        (selection.KFold(99), {}, "n_splits=99"),
        (selection.StratifiedKFold(), {}, "`strata=`"),
        (selection.GroupKFold(), {}, "`group=`"),
        (selection.KFold(), {"group": "site"}, "keeps groups whole"),
    ],
)
def test_bad_input_is_named(frame, splits, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.manual_rset(frame(COLUMNS), splits, **options)
