"""Statistics that give several values with no names."""

import numpy as np
import polars as pl
import pytest
from support import values

import tidyuq as tq


def groups(sizes):
    names = np.repeat(list("abc")[: len(sizes)], sizes)
    random = np.random.default_rng(1)
    y = 10.0 * (names == "b") + random.normal(size=len(names))
    return {"g": names, "y": y}


def by_name(rows):
    y, g = np.asarray(rows["y"]), np.asarray(rows["g"])
    return [y[g == name].mean() for name in sorted(set(g))]


def test_a_polars_series_of_several_values_is_refused():
    def means(rows):
        return rows.group_by("g").agg(pl.col("y").mean())["y"]

    boots = tq.bootstraps(pl.DataFrame(groups((50, 50))), 50, seed=1)
    mapped = boots.mutate(means=tq.map("splits", lambda split: means(tq.analysis(split))))
    for statistic in (means, "means"):
        with pytest.raises(tq.TidyuqError, match=r"2 values with no names.*Name the values"):
            tq.int_pctl(mapped, statistic)


def test_a_polars_series_of_one_value_needs_no_name():
    columns = groups((50, 50))
    boots = tq.bootstraps(pl.DataFrame(columns), 50, seed=1)
    found = tq.int_pctl(boots, lambda rows: rows.select(pl.col("y").mean())["y"])
    means = [columns["y"][split.in_id].mean() for split in boots["splits"]]
    assert values(found, ".lower") == pytest.approx(np.quantile(means, 0.025))


def test_a_list_that_loses_a_group_is_refused(frame):
    boots = tq.bootstraps(frame(groups((1, 30, 30))), 100, seed=1)
    with pytest.raises(tq.TidyuqError, match="from 2 to 3 values with no names"):
        tq.int_pctl(boots, by_name)


@pytest.mark.parametrize("collection", [list, tuple, np.array])
def test_values_go_by_position_even_where_they_cross(frame, collection):
    columns = groups((50, 50))
    columns["y"] -= 10.0 * (columns["g"] == "b")
    boots = tq.bootstraps(frame(columns), 200, seed=1)
    means = np.array([by_name(tq.analysis(split)) for split in boots["splits"]])
    assert 0.05 < np.mean(means[:, 0] < means[:, 1]) < 0.95
    found = tq.int_pctl(boots, lambda rows: collection(by_name(rows)))
    assert values(found, ".lower") == pytest.approx(np.quantile(means, 0.025, axis=0))
