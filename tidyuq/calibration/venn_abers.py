"""Inductive Venn-Abers calibration (Vovk and Petej 2014)."""

from dataclasses import dataclass

import numpy as np

from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.segments import run_starts, run_sums
from tidyuq._kernels.venn_abers import lower_steps, upper_steps
from tidyuq._objects import Floats
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.maps import VennAbersSteps
from tidyuq.calibration.method import Learner, Method
from tidyuq.calibration.raw_scores import CalibrationArguments
from tidyuq.calibration.sample import Sample
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.resampling.resamples import Resamples


@dataclass(frozen=True)
class VennAbers(Method):
    family = "venn_abers"
    serves = ("two classes",)
    when_separated = "the map rises in one place"
    fits_equal_scores = True
    needs_probabilities = False

    def prepare(self, sample: Sample) -> Learner:
        starts = run_starts(sample.scores)
        distinct = sample.scores[starts]

        def steps(weights: Floats) -> VennAbersSteps:
            events, totals = run_sums(weights * sample.y, starts), run_sums(weights, starts)
            kept = np.flatnonzero(totals)
            counts = distinct[kept], events[kept], totals[kept]
            return VennAbersSteps(*lower_steps(*counts), *upper_steps(*counts))

        return lambda batch: [steps(weights) for weights in batch.weights]


def cal_estimate_venn_abers(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate the probabilities of two classes, with a lower and an upper probability.

    A new row joins the calibration rows twice, as no event and as an event, and isotonic
    regression gives it p0 and p1. If rows are exchangeable, the one made with the row's true class
    is calibrated. Their gap shows where calibration rows are few; it is not a confidence interval.
    `cal_apply` gives p1 / (1 - p0 + p1), which is never 0 or 1, and adds the pair as
    ``.pred_<class>_lower`` and ``.pred_<class>_upper``. It also takes margins, in ``.score``.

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
    >>> tq.cal_estimate_venn_abers(fits)
    <calibrator: venn_abers, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(VennAbers(), data, arguments)


def cal_validate_venn_abers(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge Venn-Abers calibration on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> before, after = tq.collect_metrics(tq.cal_validate_venn_abers(fits))["mean"]
    >>> after < before
    True
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return validate_calibrators([VennAbers()], resamples, arguments, metrics)
