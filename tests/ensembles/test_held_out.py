"""Which rows networks hold out, and what those rows decide."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import tidyuq as tq
from tidyuq.models.neural.data import StandardisedData, networks_needed, plan_members
from tidyuq.models.neural.losses import MeanAndVariance
from tidyuq.models.neural.training import LearningCurves
from tidyuq.models.protocol import TrainingSet
from tidyuq.predictions import Numeric
from tidyuq.resampling.inner import InnerUnits

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"y": RANDOM.normal(size=40), "w": RANDOM.uniform(0.1, 5, 40)})


@pytest.mark.parametrize(
    ("n", "members", "validation", "expected"),
    [(30, 1, 0.2, 5), (30, 10, 0.1, 20), (500, 1, 0.2, 2), (400, 10, 0.1, 10), (100, 1, 0.01, 10)],
)
def test_further_networks_hold_out_200_rows_or_all_of_them(n, members, validation, expected):
    rows = np.arange(n)
    standardised = StandardisedData.of(
        TrainingSet(rows[:, None] * 1.0, rows * 1.0, None, rows, (), True, Numeric(), 0)
    )
    assert networks_needed(standardised, members, validation) == expected


def test_dropout_measures_the_noise_on_every_row_of_a_small_table():
    data = pd.DataFrame({"y": np.tile([-1.0, 1], 15) * np.repeat([0, 1], [28, 2])})
    model = tq.mc_dropout(epochs=30, loss="mse", passes=10)
    for seed in range(4):
        found = tq.workflow("y ~ 1", model).fit(data, seed=seed).predict(data, type="variance")
        assert found[".var_noise"][0] == pytest.approx(2 / 28, rel=0.15)


@pytest.mark.parametrize(("epochs", "expected"), [(None, (4 + 3) / (1 + 3)), (2, 1)])
def test_rows_are_judged_at_the_epoch_that_other_rows_pick(epochs, expected):
    curves = LearningCurves(4, epochs, 1)
    for held_out in ([1.0, 1, 3, 3], [4.0, 4, 2, 2]):
        curves.add(np.column_stack([held_out, held_out]), np.log(held_out))
    assert curves.optimism(np.arange(4), 2) == expected


def test_the_noise_grows_by_as_much_as_the_rows_flattered_the_epoch(monkeypatch):
    def noise(optimism):
        monkeypatch.setattr(LearningCurves, "optimism", lambda *_: optimism)
        fit = tq.workflow("y ~ 1", tq.mc_dropout(epochs=1, passes=2)).fit(DATA, seed=1)
        return fit.predict(DATA, type="variance")[".var_noise"][0]

    assert noise(1.5) == pytest.approx(1.5 * noise(1))


def test_held_out_errors_are_weighted():
    fit = tq.workflow("y ~ 1", tq.deep_ensemble(members=2, epochs=1, seed=1)).fit(DATA, weights="w")
    y, w = DATA.to_numpy().T
    standardised = StandardisedData.of(
        TrainingSet(np.zeros((40, 0)), y, w, np.arange(40), (), True, Numeric(), 0)
    )
    rows = plan_members(standardised, 2, 0.1, False, 1)[0].held_out
    errors = y[rows] - fit.predict(DATA, type="members")[".pred"].iloc[0]
    expected = np.average(errors**2, weights=w[rows]) ** 0.5
    assert tq.training_history(fit)[".estimate"][1] == pytest.approx(expected, rel=1e-5)


def test_each_held_out_set_has_its_share_of_a_rare_class():
    classes = np.repeat([0, 1], [90, 10])
    standardised = StandardisedData(
        np.zeros((100, 1)), classes, np.ones(100), None, None, np.arange(2)
    )
    members = plan_members(standardised, 20, 0.1, False, 1)
    assert [classes[member.held_out].sum() for member in members] == [1] * 20


def test_an_epochs_score_averages_the_log_error_and_the_deviance_at_the_best_scale():
    y, variance = DATA.to_numpy().T
    output = torch.tensor(np.column_stack([np.zeros(40), np.log(np.expm1(variance))]))
    sd = np.sqrt(variance * np.mean(y**2 / variance))
    deviance = -2 * stats.norm.logpdf(y, 0, sd).mean() - np.log(2 * np.pi) - 1
    found = MeanAndVariance().score(output, torch.tensor(y), torch.full((40,), 1 / 40))
    assert found.item() == pytest.approx((np.log(np.mean(y**2)) + deviance) / 2, abs=1e-4)


def test_a_member_that_learnt_nothing_while_its_fellows_did_has_diverged():
    curves = LearningCurves(4, 1, 1)
    curves.add(np.array([[0.01, 0.1], [0.02, 0.1], [0.2, 0.3], [1, 1]]), np.zeros(4))
    assert curves.diverged(1.0, 100).tolist() == [False, False, False, True]


@pytest.mark.parametrize(("n", "seed"), [(3, 5), (3, 8), (5, 8), (8, 11)])
def test_members_with_harder_rows_of_a_tiny_table_have_not_diverged(n, seed, frame):
    x, y = np.random.default_rng(seed).normal(size=(2, n))
    data = frame({"x": x, "y": y})
    fit = tq.workflow("y ~ x", tq.deep_ensemble(bootstrap=True)).fit(data, seed=seed)
    assert len(fit.predict(data, type="members")) == 10 * n


@pytest.mark.parametrize("sizes", [[5] * 20, [1, 2, 3, 30, 4, 5, 25, 30], [97, 2, 1]])
def test_networks_hold_out_whole_groups(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    data = StandardisedData(
        np.zeros((100, 1)), np.zeros(100), np.ones(100), None, None, None, InnerUnits(groups)
    )
    plans = plan_members(data, 20, 0.1, False, 1)
    assert len({(len(plan.training), len(plan.held_out)) for plan in plans}) == 1
    for plan in plans:
        assert set(groups[plan.training]) == set(groups) - set(groups[plan.held_out])
    assert len(np.unique([plan.training for plan in plans])) == 100


def test_networks_hold_out_the_latest_times():
    days = InnerUnits(np.arange(100) // 5, in_time=True)
    data = StandardisedData(np.zeros((100, 1)), np.zeros(100), np.ones(100), None, None, None, days)
    for plan in plan_members(data, 4, 0.1, False, 1):
        assert [*plan.training, *plan.held_out] == list(range(100))
        assert len(plan.held_out) == 10


def test_the_noise_of_networks_is_that_of_new_groups():
    # Each group's rows are alike, so that its noise could be memorised.
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 6)), columns=list("abcdey"))
    data = pd.concat([data.assign(group=range(150))] * 4, ignore_index=True)
    networks = tq.deep_ensemble(members=2, epochs=40, lr=0.02, loss="mse", validation=0.3)
    splits = tq.group_mc_cv(data, "group", times=1, seed=1)
    (fit,) = tq.fit_resamples(splits, tq.workflow("y ~ . - group", networks))[".fit"]
    assert fit.predict(data, type="variance")[".var_noise"].mean() > 0.8
