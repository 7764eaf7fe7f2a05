"""`add_calibration`: a calibrator in a workflow, named or chosen by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from tidyuq._core.checks import check_choice
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import group_rows
from tidyuq.calibration.calibrator import Calibration, FittedCalibration
from tidyuq.calibration.compare import named_methods, usual_methods
from tidyuq.calibration.inputs import CalibrationInputs, rests_of
from tidyuq.calibration.learning import learn_maps
from tidyuq.calibration.method import Method, mapped
from tidyuq.calibration.methods.none import NoCalibration
from tidyuq.metrics.numeric import RMSE
from tidyuq.metrics.probability import BRIER_CLASS
from tidyuq.predictions import Predictions, is_missing
from tidyuq.resampling.inner import InnerUnits
from tidyuq.workflows.add_step import add_step
from tidyuq.workflows.step import Aspect, Origin, Step
from tidyuq.workflows.workflow import Workflow

_AUTO = "auto"


@dataclass(frozen=True)
class NamedCalibration(Step):
    """One of the methods of `cal_validate`, or the best of the usual ones."""

    method: str

    changes = ("predictions",)

    @property
    def assumes(self) -> tuple[Aspect, ...]:
        return ("prevalence",)

    @property
    def summary(self) -> str:
        return "calibration" if self.method == _AUTO else f"{self.method} calibration"

    def fit(self, held_out: Predictions) -> FittedCalibration:
        return self.fit_from(held_out, Origin.of(held_out))

    def fit_from(self, held_out: Predictions, origin: Origin) -> FittedCalibration:
        if self.method != _AUTO:
            return Calibration(named_methods(origin.seed)[self.method]).fit(held_out)
        inputs = CalibrationInputs.of(held_out, ())
        return Calibration(_best_method(inputs, origin.units, origin.seed)).fit_inputs(inputs)


def _best_method(inputs: CalibrationInputs, units: InnerUnits, seed: int) -> Method:
    """The one with the least cross-validated squared error. A tie goes to no calibration."""
    read, kind, of_classes = inputs.predictions, inputs.columns.type, inputs.target != "numbers"
    methods = [inputs.suited(one) for one in usual_methods(inputs)]
    folds = units.folds(seed, read.truth if of_classes else None)

    def weigh(rows: Ints) -> list[Floats]:
        return [np.array([np.isin(rows, inputs.rows[inside]) for inside, _ in folds], float)]

    sample = inputs.sample(np.arange(len(read)), group_rows(read.data, None), 0, methods)
    values = np.full((len(methods), *inputs.scores.shape), np.nan)
    learnt = learn_maps(methods, *sample, weigh, len(folds))
    for (_, outside), attempts in zip(folds, learnt, strict=True):
        given = inputs.scores[outside], rests_of(read, kind, outside)
        for own, one in zip(values, attempts, strict=True):
            if one.value is not None:
                own[outside] = mapped(one.value, *given, of_classes=of_classes)[0]
    # A method can fail in every fold, as some do if a class has no rows. The others still compete.
    candidates = [
        pair for pair in zip(methods, values, strict=True) if not is_missing(pair[1]).all()
    ]
    if not candidates:
        return methods[0] if kind == "score" else NoCalibration()
    if kind != "score":
        candidates.insert(0, (NoCalibration(), inputs.scores))
    scored = np.flatnonzero(~np.any([is_missing(own) for _, own in candidates], axis=0))
    metric, rows = BRIER_CLASS if of_classes else RMSE, read.take(scored)
    errors = [
        metric.score(replace(rows, estimates=read.outcome.estimates(own[scored])))
        for _, own in candidates
    ]
    return candidates[int(np.argmin(errors))][0]


def add_calibration(workflow: Workflow, method: str = "auto") -> Workflow:
    """Calibrate a workflow's probabilities or numbers.

    Parameters
    ----------
    workflow : Workflow
    method : str
        Any method of `cal_validate`. ``"auto"`` cross-validates those that it tries by default, and
        takes the best by the Brier score or RMSE, which may be to change nothing.

    Returns
    -------
    Workflow

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> calibrated = tq.workflow("class ~ .", GaussianNB()).pipe(tq.add_calibration, "beta")
    >>> calibrated.fit(tq.datasets.cells(), seed=1)
    <fit: class ~ . with GaussianNB; event PS>
    then beta calibration
    """
    check_choice(method, "method", [_AUTO, *named_methods()])
    return add_step(workflow, NamedCalibration(method))
