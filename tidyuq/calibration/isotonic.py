"""Isotonic calibration: the best fit among all maps that never decrease."""

from dataclasses import dataclass

from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.isotonic import Isotonic
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.maps import Polyline
from tidyuq.calibration.method import Learner, Method
from tidyuq.calibration.raw_scores import CalibrationArguments
from tidyuq.calibration.sample import Sample
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.resampling.resamples import Resamples


@dataclass(frozen=True)
class IsotonicMethod(Method):
    family = "isotonic"
    serves = ("two classes", "several classes", "numbers")
    when_separated = "the map is a single step"
    needs_probabilities = False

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
    """Calibrate probabilities or numbers with isotonic regression, as scikit-learn defines it.

    It assumes only that higher scores mean more events or higher outcomes, and so wants many rows.
    Several classes are each calibrated against the rest, and then scaled to sum to 1.

    Parameters
    ----------
    estimate : str or list of str, optional
        By default ``.pred``, or the ``.pred_<class>`` columns. A column with another name is taken
        for a regression's if the outcome is a number with more than two values. Margins, in
        ``.score`` or ``.score_<class>``, serve too.
    data, truth, by, weights, event
        As in `cal_estimate_logistic`.

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> tq.cal_estimate_isotonic(tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB())))
    <calibrator: isotonic, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(IsotonicMethod(), data, arguments)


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
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return validate_calibrators([IsotonicMethod()], resamples, arguments, metrics)
