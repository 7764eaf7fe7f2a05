"""Statistics that give several values with no names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import values

import tidyuq as tq


def groups(sizes):
    names = np.repeat(list("abc")[: len(sizes)], sizes)
    random = np.random.default_rng(1)
    y = 10.0 * (names == "b") + random.normal(size=len(names))
    return {"g": names, "y": y, "site": np.arange(len(y)) // 2}


def as_they_come(rows):
    if isinstance(rows, pd.DataFrame):
        return rows.groupby("g", sort=False)["y"].mean().to_numpy()
    return rows.group_by("g", maintain_order=True).agg(pl.col("y").mean())["y"]


def by_name(rows):
    y, g = np.asarray(rows["y"]), np.asarray(rows["g"])
    return [y[g == name].mean() for name in sorted(set(g))]


@pytest.mark.parametrize("sizes", [(50, 50), (980, 20)])
@pytest.mark.parametrize(
    "scheme",
    [
        tq.bootstraps,
        lambda data, **options: tq.group_bootstraps(data, "site", **options),
        lambda data, **options: tq.block_bootstraps(data, block_length=2, **options),
    ],
)
def test_groups_in_the_order_of_the_rows_are_refused(frame, sizes, scheme):
    boots = scheme(frame(groups(sizes)), times=200, seed=1)
    mapped = boots.mutate(means=tq.map("splits", lambda split: as_they_come(tq.analysis(split))))
    for statistic in (as_they_come, "means"):
        with pytest.raises(tq.TidyuqError, match=r"2 values with no names.*order can change"):
            tq.int_pctl(mapped, statistic)


def test_groups_in_an_order_left_to_chance_are_refused(frame):
    random, data = np.random.default_rng(1), frame(groups((50, 50)))
    line = tq.workflow("y ~ g", tq.linear_reg())
    for boots in (tq.bootstraps(data, 100, seed=1), tq.parametric_bootstraps(data, line, 100)):
        with pytest.raises(tq.TidyuqError, match="order can change"):
            tq.plot_replicates(boots, lambda rows: random.permutation(by_name(rows)))


def test_a_list_that_loses_a_group_is_refused(frame):
    boots = tq.bootstraps(frame(groups((1, 30, 30))), 100, seed=1)
    with pytest.raises(tq.TidyuqError, match="from 2 to 3 values with no names"):
        tq.int_pctl(boots, by_name)


def test_values_in_a_fixed_order_may_cross(frame):
    columns = groups((50, 50))
    columns["y"] -= 10.0 * (columns["g"] == "b")
    boots = tq.bootstraps(frame(columns), 200, seed=1)
    means = np.array([by_name(tq.analysis(split)) for split in boots["splits"]])
    assert 0.05 < np.mean(means[:, 0] < means[:, 1]) < 0.95
    found = tq.int_pctl(boots, by_name)
    assert values(found, ".lower") == pytest.approx(np.quantile(means, 0.025, axis=0))


def test_a_statistic_that_needs_its_rows_in_order_keeps_its_intervals(frame):
    def halves(rows):
        times, y = np.asarray(rows["t"]), np.asarray(rows["y"])
        assert np.median(np.diff(times)) > 0
        return [y[:50].mean(), y[50:].mean()]

    data = frame({"t": np.arange(100), "y": np.random.default_rng(1).normal(size=100)})
    boots = tq.block_bootstraps(data, 200, block_length=10, seed=1)
    assert list(values(tq.int_pctl(boots, halves, level=0.8), ".n")) == [200, 200]


def test_the_halves_of_a_series_are_not_taken_for_groups(frame):
    def halves(rows):
        return np.asarray(rows["y"]).reshape(2, -1).mean(axis=1)

    data = frame({"y": np.random.default_rng(1).normal(size=100)})
    for boots in (tq.bootstraps(data, 200), tq.block_bootstraps(data, 200, block_length=10)):
        assert list(values(tq.int_pctl(boots, halves, level=0.8), ".n")) == [200, 200]


def test_whole_numbers_that_swap_by_chance_are_not_taken_for_groups():
    def longest_runs(rows):
        text = "".join(map(str, rows["y"]))
        return [max(map(len, text.split(other))) for other in "10"]

    for seed in range(150):
        data = pd.DataFrame({"y": 1 * (np.random.default_rng(seed).random(30) < 0.35)})
        boots = tq.block_bootstraps(data, 12, block_length=3, seed=seed)
        assert len(tq.plot_replicates(boots, longest_runs).data) == 24
