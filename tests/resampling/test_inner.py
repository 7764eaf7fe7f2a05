"""Dividing the rows of one fit again."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import tidyuq as tq

RANDOM = np.random.default_rng(1)
DATA = pd.DataFrame(
    {"x": RANDOM.normal(size=200), "y": RANDOM.normal(size=200)}
    | {"site": RANDOM.integers(30, size=200), "day": RANDOM.integers(50, size=200)}
)


class Zero(tq.FittedModel):
    def predict(self, x):
        return np.zeros(len(x))


def divisions(splits):
    """Each way in which a model's rows were divided, as positions in the data."""
    seen = []

    class Dividing(tq.Model):
        def fit(self, training):
            pairs = [training.units.parts([4, 1], 1), *training.units.folds(1)]
            seen.extend([training.rows[part] for part in pair] for pair in pairs)
            return Zero()

    tq.fit_resamples(splits, tq.workflow("y ~ x", Dividing()))
    assert len(seen) == 11 * len(splits)
    return seen


def test_copies_stay_together():
    for inside, outside in divisions(tq.bootstraps(DATA, 3, seed=1)):
        assert len(inside) + len(outside) == 200
        assert not set(inside) & set(outside)


@pytest.mark.parametrize("scheme", [tq.group_vfold_cv, tq.group_bootstraps])
def test_groups_stay_together(scheme):
    for inside, outside in divisions(scheme(DATA, "site", 3, seed=1)):
        assert not set(DATA.site[inside]) & set(DATA.site[outside])


@pytest.mark.parametrize(
    ("splits", "time"),
    [
        (tq.sliding_index(DATA, "day", lookback=30, assess_stop=5, step=5), DATA.day),
        (tq.block_bootstraps(DATA, 3, index="day", block_length=4, seed=1), DATA.day),
        (tq.block_bootstraps(DATA, 3, block_length=4, seed=1), np.arange(200)),
        (tq.manual_rset(DATA, TimeSeriesSplit(3)), np.arange(200)),
    ],
)
def test_held_out_rows_come_later(splits, time):
    for inside, outside in divisions(splits):
        assert time[inside].max() < time[outside].min()
