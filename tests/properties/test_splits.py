"""Splits partition the rows, and never leak a group or the future."""

import numpy as np
import pandas as pd
from hypothesis import assume, given
from hypothesis import strategies as st
from property_support import SEEDS, quickly, rows

import tidyuq as tq

STRATA = st.sampled_from([None, "g", "y", ["g", "label"]])
SHARES = st.integers(20, 80).map(lambda percent: percent / 100)


def assert_folds_partition(folds, n, repeats):
    splits = list(folds["splits"])
    for split in splits:
        assert sorted([*split.in_id, *split.out_id]) == list(range(n))
    for repeat in np.split(np.arange(len(splits)), repeats):
        assert sorted(row for at in repeat for row in splits[at].out_id) == list(range(n))


@quickly(40)
@given(data=rows(), v=st.integers(2, 24), repeats=st.integers(1, 3), strata=STRATA, seed=SEEDS)
def test_folds_partition_the_rows_evenly(data, v, repeats, strata, seed):
    folds = tq.vfold_cv(data, v, repeats=repeats, strata=strata, seed=seed)
    assert_folds_partition(folds, len(data), repeats)
    assert np.ptp([len(split.out_id) for split in folds["splits"]]) <= 1
    if strata == "g":
        assert np.ptp([(tq.assessment(one)["g"] == "a").sum() for one in folds["splits"]]) <= 1


@quickly(40)
@given(data=rows(), prop=SHARES, strata=STRATA, seed=SEEDS)
def test_holdouts_take_their_share_and_bootstraps_assess_what_they_left(data, prop, strata, seed):
    n, options = len(data), {"strata": strata, "seed": seed}
    holdouts = tq.mc_cv(data, 2, prop=prop, **options)["splits"]
    for split in [*holdouts, tq.initial_split(data, prop=prop, **options)]:
        assert len(split.in_id) == n * round(prop * 100) // 100
        assert sorted([*split.in_id, *split.out_id]) == list(range(n))
    for split in tq.bootstraps(data, 2, **options)["splits"]:
        assert len(split.in_id) == n
        assert sorted(split.out_id) == sorted(set(range(n)) - set(split.in_id))


@quickly(40)
@given(data=rows(), v=st.integers(2, 3), prop=SHARES, strata=STRATA, seed=SEEDS)
def test_no_group_is_on_both_sides(data, v, prop, strata, seed):
    options = {"strata": strata, "seed": seed}
    folds = tq.group_vfold_cv(data, "unit", v, repeats=2, **options)
    assert_folds_partition(folds, len(data), 2)
    for split in [
        *folds["splits"],
        *tq.group_mc_cv(data, "unit", 2, prop=prop, **options)["splits"],
        *tq.group_bootstraps(data, "unit", 2, seed=seed)["splits"],
        tq.group_initial_split(data, "unit", prop=prop, **options),
    ]:
        units = data["unit"].to_numpy()
        assert not set(units[split.in_id]) & set(units[split.out_id])
        assert {*split.in_id, *split.out_id} == set(range(len(data)))


@quickly(40)
@given(
    data=rows(),
    lookback=st.integers(0, 4),
    gap=st.integers(1, 3),
    length=st.integers(0, 2),
    prop=SHARES,
)
def test_no_split_trains_on_the_future(data, lookback, gap, length, prop):
    window = {"lookback": lookback, "assess_start": gap, "assess_stop": gap + length}
    data["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(data["time"] * 3, "D")
    assume(data["time"].diff().eq(1).any())
    for split in [
        *tq.sliding_window(data, index="time", **window)["splits"],
        *tq.sliding_index(data, "time", **window, complete=False)["splits"],
        *tq.sliding_period(data, "day", "week", **window)["splits"],
        tq.initial_time_split(data, "time", prop=prop),
    ]:
        times = data["time"].to_numpy()
        assert times[split.in_id].max() < times[split.out_id].min(initial=times.max() + 1)
