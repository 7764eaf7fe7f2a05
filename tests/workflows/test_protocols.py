"""Models and steps that are written outside the package, as the manual shows."""

import re
from pathlib import Path

import numpy as np
import pytest
from contract_data import assert_same
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import linear_columns, values

import tidyuq as tq
from tidyuq.calibration.calibrator import Calibration
from tidyuq.calibration.methods.beta import Beta
from tidyuq.decisions.classify import Threshold
from tidyuq.intervals.split import SplitConformal

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
MANUAL = {"__name__": __name__}
exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0], MANUAL)


@pytest.fixture
def data(frame):
    return frame(linear_columns(120))


def folds(data, workflow, **options):
    return tq.fit_resamples(tq.vfold_cv(data, 4, seed=1), workflow, **options)


@pytest.mark.parametrize(
    ("outcome", "use"),
    [
        ("y", lambda data, flow: tq.collect_metrics(folds(data, flow))),
        ("log1p(count)", lambda data, flow: tq.int_conformal_cv(folds(data, flow)).predict(data)),
        (
            "y",
            lambda data, flow: tq.int_conformal_split(data[60:], flow.fit(data[:60])).predict(data),
        ),
        (
            "y",
            lambda data, flow: tq.collect_metrics(
                tq.int_validate(tq.vfold_cv(data, 2, seed=1), flow, level=0.8)
            ),
        ),
        ("y", lambda data, flow: tq.collect_metrics(tq.cal_validate_linear(folds(data, flow)))),
        (
            "event",
            lambda data, flow: tq.collect_predictions(tq.cal_validate_beta(folds(data, flow))),
        ),
        ("g", lambda data, flow: flow.fit(data).predict(data, type="prob")),
    ],
)
def test_the_manuals_model_gives_what_scikit_learns_does(outcome, use, data):
    kind = KNeighborsClassifier if outcome in ("event", "g") else KNeighborsRegressor
    own, peer = (
        tq.workflow(f"{outcome} ~ x1 + x2", model)
        for model in (MANUAL["Neighbours"](5), make_pipeline(StandardScaler(), kind(5)))
    )
    assert_same([use(data, own)], [use(data, peer)])


class Mean(tq.Model, tq.FittedModel):
    accepts_weights = accepts_missing = True

    def __init__(self, value=None):
        self.value = value

    def fit(self, training):
        return Mean(np.average(training.y, weights=training.weights))

    def predict(self, x):
        return np.full(len(x), self.value)


def test_a_model_gets_what_it_says_that_it_takes(frame):
    data = frame({"y": [1.0, 2.0, 6.0], "x": [0.0, 1.0, None], "w": [1, 0.5, 0.5]})
    fit = tq.workflow("y ~ x", Mean()).fit(data, weights="w")
    assert values(fit.predict(data), ".pred").tolist() == [2.5] * 3
    neighbours = tq.workflow("y ~ x", MANUAL["Neighbours"](2))
    with pytest.raises(tq.TidyuqError, match="Neighbours takes no weights"):
        neighbours.fit(data, weights="w")
    with pytest.warns(tq.TidyuqWarning, match="Left out 1 row"):
        found = neighbours.fit(data).predict(data)
    np.testing.assert_array_equal(values(found, ".pred"), [1.5, 1.5, np.nan])


def test_a_model_that_breaks_the_protocol_is_told_how(data):
    class Unwrapped(tq.Model):
        def fit(self, training):
            return training.y.mean()

    with pytest.raises(tq.TidyuqError, match="Unwrapped.fit must return a `tq.FittedModel`"):
        tq.workflow("y ~ x1", Unwrapped()).fit(data)
    with pytest.raises(tq.TidyuqError, match=r"shape \(120,\), and not \(120, 3\)"):
        tq.workflow("g ~ x1", Mean()).fit(data).predict(data)


@pytest.mark.parametrize("event", ["yes", "no"])
def test_steps_chain_as_their_functions_do(event, data):
    flow = tq.workflow("event ~ x1", tq.logistic_reg())
    held_out, new = tq.collect_predictions(folds(data, flow)), flow.fit(data).augment(data)
    calibration = Calibration(Beta()).fit(tq.Predictions.read(held_out, "event", event=event))
    found = Threshold(0.3).apply(calibration.apply(tq.Predictions.read(new))).to_frame()
    calibrated = tq.cal_apply(new, tq.cal_estimate_beta(held_out, "event"))
    assert_same([found], [tq.make_class_pred(calibrated, threshold=0.3)])


def test_a_conformal_step_takes_the_rank_of_its_level(frame):
    held_out = tq.Predictions.read(frame({"y": np.arange(1.0, 20), ".pred": 0.0}), "y")
    new = tq.Predictions.read(frame({".pred": [100.0]}))
    found = SplitConformal().fit(held_out).apply(new).to_frame()
    assert [values(found, name).item() for name in found.columns] == [100, 81, 119, 0.95]


def test_a_step_refuses_predictions_of_other_classes(data, frame):
    held_out = tq.collect_predictions(folds(data, tq.workflow("event ~ x1", tq.logistic_reg())))
    calibration = Calibration(Beta()).fit(tq.Predictions.read(held_out, "event"))
    with pytest.raises(tq.TidyuqError, match='of "no", "yes", not of "a", "b"'):
        calibration.apply(tq.Predictions.read(frame({".pred_a": [0.2], ".pred_b": [0.8]})))


@pytest.mark.parametrize(
    ("make", "public"),
    [
        (lambda data: tq.workflow("y ~ x1", Mean()), "fit pipe"),
        (lambda data: tq.workflow("y ~ x1", Mean()).fit(data), "augment model pipe predict steps"),
        (lambda data: tq.initial_split(data), "in_id out_id pipe"),
        (
            lambda data: tq.int_conformal_split(data, truth="y", estimate="x1"),
            "augment pipe predict",
        ),
        (lambda data: tq.cal_estimate_linear(data, "y", "x1"), "augment pipe predict"),
        (
            tq.vfold_cv,
            "columns filter get_n_splits head mutate pipe seed select shape split unnest",
        ),
    ],
)
def test_users_objects_show_only_what_the_manual_has(make, public, data):
    assert [name for name in dir(make(data)) if not name.startswith("_")] == public.split()
