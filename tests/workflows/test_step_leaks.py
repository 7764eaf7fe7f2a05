"""Spies that fail if a stage scores a row that it has learnt from, its group, or its past."""

import numpy as np
import pandas as pd
import pytest

import tidyuq as tq

RANDOM = np.random.default_rng(1)
DATA = pd.DataFrame(
    {"row": np.arange(240), "y": RANDOM.normal(size=240)}
    | {"site": RANDOM.integers(40, size=240), "day": RANDOM.integers(60, size=240)}
)


def apart(name):
    values = DATA[name].to_numpy()
    return lambda learnt, scored: not set(values[learnt]) & set(values[scored])


def later(learnt, scored):
    return DATA.day[learnt].max() < DATA.day[scored].min()


class Log(list):
    def __deepcopy__(self, memo):
        return self


class SpyModel(tq.Model):
    def __init__(self, log):
        self.log = log

    def fit(self, training):
        return FittedSpyModel(self.log, training.x[:, 0].astype(int))


class FittedSpyModel(tq.FittedModel):
    def __init__(self, log, learnt):
        self.log, self.learnt = log, learnt

    def predict(self, x):
        self.log.append(("model", self.learnt, x[:, 0].astype(int)))
        return x[:, 0]  # so that the steps can tell the rows


class SpyStep(tq.Step):
    def __init__(self, log, name):
        self.log, self.name = log, name

    def fit(self, held_out):
        rows = held_out.estimates["numeric"].astype(int)
        np.testing.assert_array_equal(held_out.truth, DATA.y[rows])
        return FittedSpyStep(self.log, self.name, rows)


class GuaranteeSpy(SpyStep):
    needs_unseen_rows = True


class FittedSpyStep(tq.FittedStep):
    def __init__(self, log, name, learnt):
        self.log, self.name, self.learnt = log, name, learnt

    def apply(self, predictions):
        assert np.isnan(predictions.truth).all()
        self.log.append((self.name, self.learnt, predictions.estimates["numeric"].astype(int)))
        return predictions


def spies(last=SpyStep):
    log = Log()
    workflow = tq.workflow("y ~ row", SpyModel(log)).pipe(tq.add_step, SpyStep(log, "first"))
    return log, workflow.pipe(tq.add_step, last(log, "second"))


def check(log, rule, stages):
    assert {name for name, _, _ in log} == stages
    assert all(rule(learnt, scored) for _, learnt, scored in log)


SCHEMES = [
    (tq.vfold_cv(DATA, 3, seed=1), apart("row")),
    (tq.vfold_cv(DATA, 3, repeats=2, seed=1), apart("row")),
    (tq.bootstraps(DATA, 3, seed=1), apart("row")),
    (tq.group_vfold_cv(DATA, "site", 3, seed=1), apart("site")),
    (tq.group_bootstraps(DATA, "site", 3, seed=1), apart("site")),
    (tq.sliding_index(DATA, "day", lookback=30, assess_stop=8, step=8), later),
]


def test_by_default_the_model_and_each_step_get_all_rows():
    log, workflow = spies()
    fit = workflow.fit(DATA, seed=1)
    check(log, apart("row"), {"model", "first"})
    for learnt in (fit.model.learnt, *(step.learnt for step in fit.steps)):
        assert sorted(learnt) == list(range(240))


@pytest.mark.parametrize("last", [SpyStep, GuaranteeSpy])
@pytest.mark.parametrize(("splits", "rule"), SCHEMES)
def test_no_leak_with_a_split_table_to_calibrate_on(splits, rule, last):
    log, workflow = spies(last)
    workflow.fit(DATA, calibration=splits, seed=1)
    check(log, rule, {"model", "first"})


@pytest.mark.parametrize("last", [SpyStep, GuaranteeSpy])
@pytest.mark.parametrize(("splits", "rule"), SCHEMES)
def test_no_leak_inside_resampling(splits, rule, last):
    log, workflow = spies(last)
    tq.collect_metrics(tq.fit_resamples(splits, workflow))
    check(log, rule, {"model", "first", "second"})


def test_a_frame_is_divided_among_the_steps():
    log, workflow = spies()
    first, second = workflow.fit(DATA[:100], calibration=DATA[100:], seed=1).steps
    check(log, apart("row"), {"model", "first"})
    assert sorted([*first.learnt, *second.learnt]) == list(range(100, 240))


def test_a_guarantee_gets_rows_that_no_final_stage_has_seen():
    fit = spies(GuaranteeSpy)[1].fit(DATA, seed=1)
    first, second = fit.steps
    assert len(second.learnt) == 60
    assert not set(second.learnt) & {*first.learnt, *fit.model.learnt}


def test_copies_of_a_row_stay_together():
    log, workflow = spies()
    workflow.fit(pd.concat([DATA, DATA]).assign(**{".row": lambda rows: rows.row}), seed=1)
    check(log, apart("row"), {"model", "first"})
