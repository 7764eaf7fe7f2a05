"""Which values make strata, and what is drawn from small ones."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import tidyuq as tq


def weights(table):
    return table._splits.scheme.weights(table._splits.numbers)


@pytest.mark.parametrize("size", [2, 3, 7])
@pytest.mark.parametrize("rows_each", [1, 3])
def test_small_strata_give_the_unbiased_variance_of_a_total(frame, size, rows_each):
    units = pd.DataFrame({"unit": range(12 * size), "stratum": np.arange(12 * size) % 12})
    units["y"] = np.random.default_rng(0).exponential(size=len(units)) + units["stratum"]
    rows = units.take(np.arange(len(units)).repeat(rows_each))
    scheme = tq.bootstraps if rows_each == 1 else partial(tq.group_bootstraps, group="unit")
    counts = weights(scheme(frame(rows), times=6000, strata="stratum", seed=1))
    totals = counts @ rows["y"].to_numpy() / rows_each
    assert totals.var() == pytest.approx(size * units.groupby("stratum")["y"].var().sum(), rel=0.06)
    assert counts.mean(axis=0) == pytest.approx(np.ones(len(rows)), abs=0.06)
    assert (counts @ pd.get_dummies(rows["stratum"]).to_numpy() == size * rows_each).all()


def test_a_large_stratum_is_drawn_from_all_of_its_rows(frame):
    data = frame({"g": ["large"] * 20 + ["small"] * 2 + ["alone"]})
    counts = weights(tq.bootstraps(data, 4000, strata="g", seed=1))
    assert counts[:, :20].var() == pytest.approx(19 / 20, abs=0.02)
    assert set(counts[:, 20]) == {0, 2}
    assert set(counts[:, 22]) == {1}


def test_much_of_the_data_cannot_be_in_every_bootstrap(frame):
    site = np.r_[np.arange(20), np.full(10, 20)]
    data = frame({"site": site, "region": site // 10})
    with pytest.raises(tq.TidyuqError, match='33% of the rows.*one group of "site".*Merge'):
        tq.group_bootstraps(data, "site", strata="region")
    with pytest.raises(tq.TidyuqError, match="25% of the rows.*one row.*Merge"):
        tq.bootstraps(frame({"g": list("aaaaaabc")}), strata="g")


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        (partial(tq.bootstraps, times=1), 20),
        (partial(tq.vfold_cv, v=5), 16),
        (partial(tq.mc_cv, times=1), 15),
        (tq.initial_split, 15),
        (tq.initial_validation_split, 12),
        (partial(tq.group_bootstraps, group="pair", times=1), 20),
        (partial(tq.group_vfold_cv, group="pair", v=5), 16),
        (partial(tq.group_mc_cv, group="pair", times=1, prop=0.8), 16),
        (partial(tq.group_initial_split, group="pair", prop=0.8), 16),
    ],
)
def test_shared_whole_numbers_are_labels_unless_breaks_are_given(frame, scheme, expected):
    site = np.arange(600) // 20

    def counts(**options):
        made = scheme(frame({"site": site, "pair": np.arange(600) // 2}), seed=1, **options)
        split = made if isinstance(made, tq.Split) else made["splits"][0]
        return set(np.bincount(site[split.in_id]))

    assert counts(strata="site") == {expected}
    assert len(counts(strata="site", breaks=4)) > 1


def test_whole_numbers_that_few_rows_or_groups_share_are_binned(frame):
    data = frame({"price": np.arange(80) ** 2, "age": np.arange(80) // 2})
    for scheme in (
        partial(tq.vfold_cv, strata="price"),
        partial(tq.group_vfold_cv, group="age", v=5, strata="age"),
    ):
        np.testing.assert_array_equal(
            weights(scheme(data, seed=1)), weights(scheme(data, breaks=4, seed=1))
        )


def test_rare_values_among_many_strata_are_held_out_as_often_as_any(frame):
    visits = np.r_[np.arange(12).repeat(7), np.arange(50, 58)]
    counts = weights(tq.mc_cv(frame({"visits": visits}), 1500, strata="visits", seed=1))
    assert set(counts.sum(axis=1)) == {69}
    assert counts.mean(axis=0) == pytest.approx(np.full(92, 0.75), abs=0.04)
