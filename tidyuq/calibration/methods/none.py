"""No calibration: a stand-in for code that takes a method as a setting."""

from dataclasses import dataclass

from tidyuq._frames import Frame, Name, Names
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Method
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True)
class NoCalibration(Method):
    family = "none"
    serves = ("two classes", "several classes", "numbers")
    learns = False
    needs_probabilities = False


def cal_estimate_none(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """A calibrator that checks the prediction columns, and leaves them as they are.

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
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.cal_estimate_none(fits)
    <calibrator: none, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(NoCalibration(), data, arguments)


def cal_validate_none(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge the raw predictions on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> before, after = tq.collect_metrics(tq.cal_validate_none(fits))["mean"]
    >>> after == before
    True
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return validate_calibrators([NoCalibration()], resamples, arguments, metrics)
