"""Calibration of a regression: the outcome is regressed on the prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.checks import check_choice
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names
from tidyuq._linear.splines import fit_spline
from tidyuq.calibration.calibration_set import CalibrationSet, Weightings
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Method
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True)
class Line:
    intercept: float
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return self.intercept + self.slope * scores


@dataclass(frozen=True)
class Linear(Method):
    smooth: bool = False
    family = "linear"
    serves = ("numbers",)
    needs_order = False

    def __post_init__(self) -> None:
        check_choice(self.smooth, "smooth", (False, True))

    @classmethod
    def presets(cls, seed: int) -> list[Self]:
        return [cls(), cls(smooth=True)]

    @property
    def name(self) -> str:
        return "linear_smooth" if self.smooth else "linear"

    def prepare(self, sample: CalibrationSet) -> Learner:
        if self.smooth:
            sample.require_size("smooth maps")
            return lambda weightings: [
                fit_spline(sample.scores, sample.y, weights=one).curve for one in weightings.weights
            ]
        return _lines


def _lines(weightings: Weightings) -> list[Line]:
    """Least squares, about each weight vector's own mean score."""
    x, y, weights = weightings.sample.scores, weightings.sample.y, weightings.weights
    mean_x, mean_y = (weights @ one / weightings.counts[:, 0] for one in (x, y))
    centred = x - mean_x[:, np.newaxis]
    weighted = weights * centred
    # The second term takes out what rounding leaves in the sum of the centred scores.
    slopes = (weighted @ y - weighted.sum(axis=1) * mean_y) / np.vecdot(weighted, centred)
    return [Line(*one) for one in np.column_stack([mean_y - slopes * mean_x, slopes]).tolist()]


def cal_estimate_linear(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    smooth: bool = False,
    by: Names | None = None,
    weights: Weights | Name | None = None,
) -> Calibrator:
    """Calibrate numeric predictions with a least-squares line or a smooth curve.

    Parameters
    ----------
    estimate : str, optional
        The column of predictions; ``.pred`` by default.
    smooth : bool
        Whether to fit a penalised spline in place of a line. Its smoothness is chosen by REML, and
        it goes on straight beyond the predictions that it has seen.
    data, truth, by, weights
        As in `cal_estimate_logistic`.

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.linear_model import Ridge
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("compressive_strength ~ .", Ridge(1e7)))
    >>> tq.cal_estimate_linear(fits)
    <calibrator: linear, for ".pred", from 1,030 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights)
    return estimate_calibrator(Linear(smooth), data, arguments)


def cal_validate_linear(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    smooth: bool = False,
    by: Names | None = None,
    weights: Weights | Name | None = None,
) -> Resamples:
    """Judge linear calibration on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.linear_model import Ridge
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("compressive_strength ~ .", Ridge(1e7)))
    >>> before, after = tq.collect_metrics(tq.cal_validate_linear(fits))["mean"]
    >>> after < before
    True
    """
    arguments = CalibrationArguments(truth, estimate, by, weights)
    return validate_calibrators([Linear(smooth)], resamples, arguments, metrics)
