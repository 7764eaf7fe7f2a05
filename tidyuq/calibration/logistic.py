"""Platt scaling: a logistic regression of the outcome on the score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidyuq._checks import check_choice
from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.families import BINOMIAL
from tidyuq._objects import Floats
from tidyuq.calibration.calibrator import Calibrator
from tidyuq.calibration.curves import SMOOTHED_TARGETS, BetaFitter, LogisticFitter
from tidyuq.calibration.estimate import estimate_calibrator
from tidyuq.calibration.method import Batch, Learner, Map, Sample
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.resampling.resamples import Resamples


@dataclass(frozen=True)
class Sigmoid:
    """logit(q) = intercept + slope * score."""

    intercept: float
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return BINOMIAL.mean(self.intercept + self.slope * scores)


@dataclass(frozen=True)
class Platt:
    scale: str = "logit"
    name = "logistic"
    when_separated = SMOOTHED_TARGETS

    def __post_init__(self) -> None:
        check_choice(self.scale, "scale", ("logit", "probability"))

    def prepare(self, sample: Sample) -> Learner:
        if self.scale == "logit":
            curves = BetaFitter(sample, has_location=True)
            return lambda batch: curves.fit(batch, "a = b")[0]
        lines = LogisticFitter(sample)

        def fit(batch: Batch) -> list[Map]:
            coefficients, _ = lines.fit(None, lambda: sample.scores[:, np.newaxis], batch)
            return [Sigmoid(*one) for one in coefficients.tolist()]

        return fit


def cal_estimate_logistic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    scale: Literal["logit", "probability"] = "logit",
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Calibrator:
    """Platt scaling: calibrate probabilities with a logistic regression.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions of rows that the model has not seen, or a `fit_resamples` result.
    truth : str
        The column of observed classes. A result knows it.
    estimate : str or list of str, optional
        The probability columns; ``.pred_<class>`` by default.
    scale : {"logit", "probability"}
        What the line is fitted to. On the logit scale it leaves a calibrated model alone.
    by : str or list of str, optional
        Columns whose groups each get their own map.
    weights : str, optional
        A column of frequency weights.
    event : optional
        The class that a column with another name is the probability of.

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> tq.cal_estimate_logistic(tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB())))
    <calibrator: logistic, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    return estimate_calibrator(Platt(scale), data, truth, estimate, by, weights, event)


def cal_validate_logistic(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    scale: Literal["logit", "probability"] = "logit",
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge Platt scaling on held-out rows.

    Each split's calibrator learns from its analysis rows, and is applied to its assessment rows.
    After `fit_resamples`, it learns from the other splits' held-out predictions of those rows.

    Parameters
    ----------
    resamples : Resamples
        A `fit_resamples` result, or a split table of predictions.
    metrics : metric, metric set or list of metrics, optional
        The Brier score by default.
    truth, estimate, scale, by, weights, event
        As in `cal_estimate_logistic`.

    Returns
    -------
    Resamples
        Read it with `collect_metrics` and `collect_predictions`, which carry ``.type`` and
        ``.method``. The uncalibrated predictions have the method ``none``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.collect_metrics(tq.cal_validate_logistic(fits))[[".type", "mean"]].round(2)
              .type  mean
    0  uncalibrated  0.21
    1    calibrated  0.18
    """
    return validate_calibrators(
        [Platt(scale)], resamples, truth, estimate, metrics, by, weights, event
    )
