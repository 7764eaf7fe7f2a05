"""What every scheme promises."""

import math
import pickle
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupShuffleSplit, StratifiedKFold
from support import as_pandas, make_frame

import tidyuq as tq
from tidyuq.resampling.table.resamples import split_table

N = 60
LINE = tq.workflow("y ~ x", tq.linear_reg())


def columns():
    random = np.random.default_rng(0)
    site = random.integers(0, 12, N)
    return {
        "row": np.arange(N),
        "x": random.normal(size=N),
        "y": random.normal(size=N),
        "class": random.choice(["a", "b"], N, p=[0.75, 0.25]),
        "site": [f"s{one}" for one in site],
        "arm": np.where(site % 2, "drug", "placebo"),
        # Out of order, tied and with gaps.
        "date": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 50, N), "D"),
    }


def as_table(split):
    return split_table(split._split.table, split._split.scheme)


def three_way(data, seed):
    return tq.validation_set(tq.initial_validation_split(data, seed=seed))


def inner_of_bootstrap(data, seed):
    outside, inside = partial(tq.bootstraps, times=2), partial(tq.vfold_cv, v=3)
    return tq.nested_cv(data, outside, inside, seed=seed)["inner_resamples"][1]


RANDOM = {
    "initial_split": partial(tq.initial_split, strata="class"),
    "initial_validation_split": partial(tq.initial_validation_split, strata="class"),
    "validation_set": three_way,
    "bootstraps": partial(tq.bootstraps, times=6),
    "bootstraps strata": partial(tq.bootstraps, times=6, strata=["class", "arm"]),
    "vfold_cv": partial(tq.vfold_cv, v=4),
    "vfold_cv repeats": partial(tq.vfold_cv, v=3, repeats=2, strata="y"),
    "mc_cv": partial(tq.mc_cv, times=6, strata="class"),
    "clustering_cv": partial(tq.clustering_cv, vars=["x", "y"], v=5, repeats=2),
    "nested_cv": partial(tq.nested_cv, outside=tq.vfold_cv, inside=tq.vfold_cv),
    "nested_cv inner": inner_of_bootstrap,
    "group_initial_split": partial(tq.group_initial_split, group="site", strata="arm"),
    "group_bootstraps": partial(tq.group_bootstraps, group="site", times=6, strata="arm"),
    "group_vfold_cv": partial(tq.group_vfold_cv, group="site", v=3, repeats=2, strata="class"),
    "group_vfold_cv rows": partial(tq.group_vfold_cv, group="site", v=3, balance="rows"),
    "group_mc_cv": partial(tq.group_mc_cv, group="site", times=6),
    "block_bootstraps": partial(tq.block_bootstraps, times=6, block_length=7),
    "block_bootstraps moving": partial(tq.block_bootstraps, times=6, method="moving"),
    "block_bootstraps stationary": partial(
        tq.block_bootstraps, times=6, index="date", method="stationary", block_length=4.5
    ),
    "permutations": partial(tq.permutations, permute="y", times=6),
    "parametric_bootstraps": partial(tq.parametric_bootstraps, workflow=LINE, times=6),
    "manual_rset": partial(tq.manual_rset, splits=StratifiedKFold(shuffle=True), strata="class"),
    "manual_rset groups": partial(tq.manual_rset, splits=GroupShuffleSplit(), group="site"),
}
IN_TIME = {
    "initial_time_split": partial(tq.initial_time_split, index="date"),
    "sliding_window": partial(tq.sliding_window, index="date", lookback=9, assess_stop=3, step=5),
    "sliding_index": partial(tq.sliding_index, index="date", lookback=14, assess_stop=5, step=3),
    "sliding_period": partial(tq.sliding_period, index="date", period="week", lookback=math.inf),
}
SCHEMES = {**RANDOM, **IN_TIME, "loo_cv": tq.loo_cv}
FOLDS = [name for name in SCHEMES if "vfold" in name]
FOLDS += ["loo_cv", "clustering_cv", "nested_cv", "nested_cv inner", "manual_rset"]

every_scheme = pytest.mark.parametrize("name", SCHEMES)


def make(name, data, seed=1):
    made = SCHEMES[name](data, **({"seed": seed} if name in RANDOM else {}))
    return as_table(made) if isinstance(made, tq.Split) else made


def contents(table):
    """All that tells one table's splits from another's."""
    return [
        (as_pandas(tq.analysis(split))[["row", "y"]].to_numpy().tolist(), split.out_id.tolist())
        for split in table["splits"][:6]
    ]


@pytest.fixture(scope="module")
def clean():
    return pd.DataFrame(columns())


def test_every_public_scheme_is_listed():
    readers = {"analysis", "assessment", "training", "validation", "testing", "Split", "Resamples"}
    stub = (Path(tq.__file__).parent / "__init__.pyi").read_text()
    public = (
        set(re.findall(r"from \.resampling\.\w+ import (\w+)", stub)) - readers - {"map", "uncount"}
    )
    assert public <= set(SCHEMES)


@every_scheme
def test_frames_hold_the_rows_at_the_positions_and_share_none(name, frame):
    data = frame(columns())
    table = make(name, data)
    rows = as_pandas(table._splits.table.frame)["row"].to_numpy()
    for split in table["splits"][:6]:
        assert type(tq.analysis(split)) is type(data)
        assert tq.analysis(split)["row"].to_list() == rows[split.in_id].tolist()
        assert not set(rows[split.in_id]) & set(rows[split.out_id])
        if not split._split.scheme.alters_data:
            assert tq.assessment(split)["row"].to_list() == rows[split.out_id].tolist()


@every_scheme
def test_weights_count_the_analysis_rows(name, clean):
    splits = make(name, clean)._splits
    n, scheme = len(splits.table), splits.scheme
    numbers = np.r_[splits.numbers, splits.numbers[::-2]]
    counts = np.array([np.bincount(scheme.analysis(one), minlength=n) for one in numbers])
    assert np.array_equal(scheme.weights(numbers), counts)
    some = np.array([7, 2, 30])
    assert np.array_equal(scheme.weights(numbers, some), counts[:, some])
    rows, sizes = scheme.assessments(numbers)
    held_out = [scheme.assessment(one).tolist() for one in numbers]
    assert [part.tolist() for part in np.split(rows, np.cumsum(sizes)[:-1])] == held_out


@every_scheme
def test_just_the_folds_partition_the_rows_in_each_repeat(name, clean):
    table = make(name, clean)
    scheme = table._splits.scheme
    assert (scheme.kind == "folds") == (name in FOLDS)
    if name in FOLDS:
        for repeat in np.split(np.arange(len(table)), scheme.repeats):
            held_out = np.concatenate([table["splits"][at].out_id for at in repeat])
            assert sorted(held_out) == list(range(N))
        assert all(len(split.out_id) for split in table["splits"])


@pytest.mark.parametrize("name", [name for name in SCHEMES if "group" in name])
def test_no_group_is_on_both_sides(name, frame):
    for split in make(name, frame(columns()))["splits"]:
        assert not set(tq.analysis(split)["site"]) & set(tq.assessment(split)["site"])


@pytest.mark.parametrize("name", IN_TIME)
def test_never_trains_on_the_future_or_the_same_time(name, frame):
    for split in make(name, frame(columns()))["splits"]:
        assert tq.analysis(split)["date"].max() < tq.assessment(split)["date"].min()


@pytest.mark.parametrize("name", [name for name in SCHEMES if "group" in name or name in IN_TIME])
def test_dot_takes_in_the_group_or_index_only_if_told(name, clean):
    own = "date" if name in IN_TIME else "site"
    data = clean[["x", "y", own, "arm", "class"]]
    splits, formula = make(name, data), "y ~ . - arm - class"
    with pytest.raises(tq.TidyuqError, match=f'"{own}".*Subtract it'):
        tq.fit_resamples(splits, tq.workflow(formula, tq.linear_reg()))
    fits = tq.fit_resamples(splits, tq.workflow(f"{formula} - {own}", tq.linear_reg()))
    assert tq.tidy(fits[".fit"][-1])["term"].tolist() == ["(Intercept)", "x"]


@pytest.mark.parametrize("name", [name for name in RANDOM if name != "nested_cv inner"])
def test_the_stored_seed_rebuilds_the_splits_and_another_does_not(name, clean):
    before = np.random.get_state()[1:3]  # noqa: NPY002
    unseeded = make(name, clean, None)
    assert contents(unseeded) == contents(unseeded) == contents(make(name, clean, unseeded.seed))
    assert contents(make(name, clean, 1)) != contents(make(name, clean, 2))
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@every_scheme
def test_library_dtypes_and_index_change_nothing(name, clean):
    backwards = sorted(set(clean["site"]), reverse=True)
    other = clean.assign(site=pd.Categorical(clean["site"], [*backwards, "unused"]))
    other = other.astype({"class": pd.CategoricalDtype(["b", "a"]), "arm": "string[pyarrow]"})
    expected = contents(make(name, clean))
    assert contents(make(name, make_frame(clean, "polars").lazy())) == expected
    assert contents(make(name, make_frame(other, "polars"))) == expected
    assert contents(make(name, other.set_axis(np.arange(N)[::-1] // 2))) == expected


@every_scheme
def test_later_edits_reach_nothing(name, clean):
    data = clean.copy()
    table = make(name, data)
    pd.testing.assert_frame_equal(data, clean)
    expected, first = contents(table), table["splits"][0]
    data.loc[:, "y"] = 0.0
    analysed = tq.analysis(first)
    analysed.loc[:, "y"] = 0.0
    first.in_id[:] = 0
    first.out_id[:] = 0
    assert contents(table) == expected


@every_scheme
def test_pickles_and_has_an_id_for_each_split(name, frame):
    table = make(name, frame(columns()))
    restored = pickle.loads(pickle.dumps(table))
    assert (contents(restored), repr(restored)) == (contents(table), repr(table))
    ids = [table[column] for column in ("id", "id2") if column in table]
    assert len(set(zip(*ids, strict=True))) == len(table)


@every_scheme
def test_refuses_an_empty_frame_and_what_is_no_frame(name, clean):
    with pytest.raises(tq.TidyuqError, match="no rows"):
        make(name, clean.head(0))
    with pytest.raises(tq.TidyuqError, match="pandas or polars"):
        make(name, clean.to_numpy())


@pytest.mark.parametrize("name", SCHEMES)
def test_scikit_learn_gets_the_same_positions_as_its_own_copies(name, clean):
    table = make(name, clean)
    if table._splits.scheme.alters_data:
        with pytest.raises(tq.TidyuqError, match="cannot serve"):
            table.split()
        return
    for (inside, outside), split in zip(table.split(), table["splits"], strict=True):
        expected = inside.tolist(), outside.tolist()
        inside[:], outside[:] = -1, -1
        assert (split.in_id.tolist(), split.out_id.tolist()) == expected
