"""Isotonic calibration: the best fit among all maps that never decrease."""

from dataclasses import dataclass

import numpy as np

from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.isotonic import Isotonic
from tidyuq._objects import Floats
from tidyuq.calibration.calibrator import Calibrator
from tidyuq.calibration.estimate import estimate_calibrator
from tidyuq.calibration.method import Learner, Sample
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.resampling.resamples import Resamples


@dataclass(frozen=True, eq=False)
class Polyline:
    """Linear between knots, and flat outside them."""

    scores: Floats
    values: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.where(np.isnan(scores), np.nan, np.interp(scores, self.scores, self.values))


@dataclass(frozen=True)
class IsotonicMethod:
    name = "isotonic"
    when_separated = "the map is a single step"

    def prepare(self, sample: Sample) -> Learner:
        isotonic = Isotonic(sample.scores, sample.y)
        return lambda batch: [Polyline(*isotonic.knots(weights)) for weights in batch.weights]


def cal_estimate_isotonic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate probabilities with isotonic regression, as scikit-learn defines it.

    It assumes only that higher scores mean more events, and so wants many rows. The arguments are
    those of `cal_estimate_logistic`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> tq.cal_estimate_isotonic(tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB())))
    <calibrator: isotonic, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    return estimate_calibrator(IsotonicMethod(), data, truth, estimate, by, weights, event)


def cal_validate_isotonic(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge isotonic calibration on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.collect_metrics(tq.cal_validate_isotonic(fits))[[".type", "mean"]].round(2)
              .type  mean
    0  uncalibrated  0.21
    1    calibrated  0.17
    """
    return validate_calibrators(
        [IsotonicMethod()], resamples, truth, estimate, metrics, by, weights, event
    )
