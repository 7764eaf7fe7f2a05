"""Temperature scaling (Guo, Pleiss, Sun and Weinberger 2017)."""

from dataclasses import dataclass, replace

import numpy as np

from tidyuq._core.arrays import take_rows
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names
from tidyuq._linear.clipping import floor_of, log_probabilities
from tidyuq._linear.softmax import LOG_TEMPERATURE_RANGE, fit_temperature, softmax
from tidyuq.calibration.calibration_set import CalibrationSet, GroupedSamples, Weightings
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Map, Method, Separated
from tidyuq.calibration.methods.curves import BetaCurve, BetaFitter
from tidyuq.calibration.methods.grouped_curves import rising_curves
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True)
class Tempered:
    """Probabilities in proportion to p ** (1 / temperature)."""

    temperature: float
    floor: float

    def __call__(self, scores: Floats) -> Floats:
        return softmax(log_probabilities(scores, self.floor) / self.temperature).T


@dataclass(frozen=True)
class Temperature(Method):
    family = "temperature"
    serves = ("two classes", "several classes")
    is_joint = True

    @property
    def needs_every_class(self) -> bool:
        return False

    def prepare(self, sample: CalibrationSet) -> Learner:
        if sample.is_multiclass:
            return lambda weightings: [_tempered(weightings, at) for at in range(len(weightings))]
        lines = BetaFitter(sample, has_location=False)
        return lambda weightings: [_rising(curve) for curve in lines.fit(weightings, "a = b")[0]]

    def fit_groups(self, samples: GroupedSamples) -> dict[int, Map]:
        return rising_curves(samples, ["a = b"], has_location=False)


def _rising(line: BetaCurve) -> BetaCurve:
    """A temperature is positive, so that the likelier class stays the likelier."""
    slope = max(line.a, float(np.exp(-LOG_TEMPERATURE_RANGE)))
    return replace(line, a=slope, b=slope, c=0.0)


def _tempered(weightings: Weightings, at: int) -> Tempered | Separated:
    kept = np.flatnonzero(weightings.weights[at])
    scores = take_rows(weightings.sample.scores, kept)
    floor = floor_of(scores)
    logits = log_probabilities(scores, floor)
    logits -= logits.max(axis=0)
    targets = weightings.sample.indicators.take(kept, axis=1)
    always_right = not (logits * targets).any()
    if always_right:
        targets = weightings.smoothed_targets(at).take(kept, axis=1)
    fitted = Tempered(fit_temperature(logits, targets, weightings.weights[at, kept]), floor)
    return Separated(fitted) if always_right else fitted


def cal_estimate_temperature(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate the probabilities of any number of classes by dividing their logits by one number.

    It softens or sharpens all predictions alike, needs few rows, and never changes which class is
    likeliest. With several classes, not all need appear in the data.

    Parameters
    ----------
    data, truth, estimate, by, weights, event
        As in `cal_estimate_logistic`.

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.hpc(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.cal_estimate_temperature(fits)
    <calibrator: temperature, for ".pred_VF", ".pred_F", ".pred_M", ".pred_L", from 4,331 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(Temperature(), data, arguments)


def cal_validate_temperature(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge temperature scaling on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.hpc(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> before, after = tq.collect_metrics(tq.cal_validate_temperature(fits))["mean"]
    >>> after < before
    True
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return validate_calibrators([Temperature()], resamples, arguments, metrics)
