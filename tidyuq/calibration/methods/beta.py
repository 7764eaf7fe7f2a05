"""Beta calibration (Kull, Silva Filho and Flach 2017)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidyuq._core.checks import check_choice
from tidyuq._frames import Frame, Name, Names
from tidyuq._linear.families import BINOMIAL
from tidyuq.calibration.calibration_set import CalibrationSet, GroupedSamples, Weightings
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Map, Method
from tidyuq.calibration.methods.curves import BetaCurve, BetaFitter, Shape
from tidyuq.calibration.methods.grouped_curves import rising_curves
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True)
class Beta(Method):
    shape_params: int = 2
    location_params: int = 1
    family = "beta"
    serves = ("two classes", "several classes")

    def __post_init__(self) -> None:
        check_choice(self.shape_params, "shape_params", (1, 2))
        check_choice(self.location_params, "location_params", (0, 1))

    def prepare(self, sample: CalibrationSet) -> Learner:
        fitter = BetaFitter(sample, has_location=self.location_params == 1)
        return lambda weightings: self._monotone_curves(fitter, weightings)

    def fit_groups(self, samples: GroupedSamples) -> dict[int, Map]:
        shapes: list[Shape] = ["free", "a = 0", "b = 0"] if self.shape_params == 2 else ["a = b"]
        return rising_curves(samples, shapes, has_location=self.location_params == 1)

    def _monotone_curves(self, fitter: BetaFitter, weightings: Weightings) -> list[BetaCurve]:
        """The likeliest curves that only rise, or only fall where the event looks swapped."""
        curves, converged = fitter.fit(weightings, "free" if self.shape_params == 2 else "a = b")
        settled = [
            ok and _is_monotone(curve, falling)
            for ok, curve, falling in zip(converged, curves, weightings.falling, strict=True)
        ]
        unsettled = np.flatnonzero(np.logical_not(settled))
        if not len(unsettled):
            return curves
        # The likelihood is concave, so the best monotone curve then has a shape parameter of 0.
        edges: list[Shape] = ["a = 0", "b = 0", "flat"] if self.shape_params == 2 else ["flat"]
        refits = [fitter.fit(weightings.take(unsettled), edge)[0] for edge in edges]
        for at, candidates in zip(unsettled.tolist(), zip(*refits, strict=True), strict=True):
            allowed = [curve for curve in candidates if _is_monotone(curve, weightings.falling[at])]
            heights = [_log_likelihood(curve, weightings, at) for curve in allowed]
            curves[at] = allowed[int(np.argmax(heights))]
        return curves


def _is_monotone(curve: BetaCurve, falling: bool) -> bool:
    return max(curve.a, curve.b) <= 0 if falling else min(curve.a, curve.b) >= 0


def _log_likelihood(curve: BetaCurve, weightings: Weightings, at: int) -> float:
    eta = curve.logits(weightings.sample.scores)
    return float(weightings.weights[at] @ (weightings.targets(at) * eta - BINOMIAL.cumulant(eta)))


def cal_estimate_beta(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    shape_params: Literal[1, 2] = 2,
    location_params: Literal[0, 1] = 1,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate probabilities with a beta map: logit(q) = c + a log(p) - b log(1 - p).

    The family holds the identity and can bend each tail on its own. The map never decreases,
    unless a warning says that the event may be swapped. Several classes are each calibrated
    against the rest, and then scaled to sum to 1.

    Parameters
    ----------
    shape_params : {2, 1}
        With 1, a = b.
    location_params : {1, 0}
        With 0, the map sends one half to one half.
    data, truth, estimate, by, weights, event
        As in `cal_estimate_logistic`.

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> tq.cal_estimate_beta(tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB())))
    <calibrator: beta, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(Beta(shape_params, location_params), data, arguments)


def cal_validate_beta(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    shape_params: Literal[1, 2] = 2,
    location_params: Literal[0, 1] = 1,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge beta calibration on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.collect_metrics(tq.cal_validate_beta(fits))[[".type", "mean"]].round(2)
              .type  mean
    0  uncalibrated  0.21
    1    calibrated  0.18
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    method = Beta(shape_params, location_params)
    return validate_calibrators([method], resamples, arguments, metrics)
