"""Multinomial calibration: Platt scaling for any number of classes."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Literal

import numpy as np

from tidyuq._core.arrays import take_rows
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Frame, Name, Names
from tidyuq._linear.clipping import floor_of, log_probabilities
from tidyuq._linear.softmax import fit_multinomial, softmax
from tidyuq.calibration.calibration_set import CalibrationSet, Weightings
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Separated
from tidyuq.calibration.methods.logistic import OnScale, Platt, Scale
from tidyuq.calibration.methods.matrix_scaling import fit_matrix_scaling
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples

type Penalty = float | Literal["auto"]

# This part of a row is spread over all rows and classes, or a sample with few errors would
# sharpen the probabilities too far.
_DOUBTFUL_ROWS = 1 / 3


@dataclass(frozen=True, eq=False)
class Softmax:
    """Each class's logit is linear in all the scores or, with a floor, in their logarithms."""

    intercepts: Floats
    slopes: Floats
    floor: float | None
    direct: float = 0.0
    """What each class's logit gains in proportion to its own old probability."""

    def __call__(self, scores: Floats) -> Floats:
        features = scores.T if self.floor is None else log_probabilities(scores, self.floor)
        terms = (np.outer(slopes, one) for slopes, one in zip(self.slopes.T, features, strict=True))
        logits = sum(terms, self.intercepts[:, None])
        return softmax(logits + self.direct * softmax(features) if self.direct else logits).T


@dataclass(frozen=True)
class Multinomial(OnScale):
    penalty: Penalty = "auto"
    family = "multinomial"
    serves = ("two classes", "several classes")
    is_joint = True
    # The coefficients grow with the square of the classes, and a step's work with the sixth power.
    most_classes = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        is_number = isinstance(self.penalty, Real) and 0 <= float(self.penalty) < inf
        if not is_number and not (isinstance(self.penalty, str) and self.penalty == "auto"):
            raise TidyuqError(
                f'`penalty` must be "auto" or a number from 0 up, not {show(self.penalty)}.'
            )

    @property
    def needs_every_class(self) -> bool:
        return self.penalty == 0

    def prepare(self, sample: CalibrationSet) -> Learner:
        if not sample.is_multiclass:
            return Platt(self.scale).prepare(sample)
        if len(sample.classes) > self.most_classes:
            raise TidyuqError(
                f"Multinomial calibration takes at most {self.most_classes} classes, not "
                f'{len(sample.classes)}. Use "temperature", which has one parameter.'
            )
        if self.penalty == 0:
            return self._fit_each
        sample.require_size("penalised maps")
        return lambda weightings: [self._shrunk(weightings, at) for at in range(len(weightings))]

    def _features(self, weightings: Weightings, at: int) -> tuple[Ints, Floats, float | None]:
        """The rows that have weight, their predictors (classes × rows), and any floor."""
        kept = np.flatnonzero(weightings.weights[at])
        scores = take_rows(weightings.sample.scores, kept)
        floor = floor_of(scores) if self.scale == "logit" else None
        return kept, scores.T if floor is None else log_probabilities(scores, floor), floor

    def _shrunk(self, weightings: Weightings, at: int) -> Softmax | Separated:
        kept, features, floor = self._features(weightings, at)
        targets = weightings.sample.indicators.take(kept, axis=1)
        always_right = not ((features - features.max(axis=0)) * targets).any()
        if always_right:
            targets = weightings.smoothed_targets(at).take(kept, axis=1)
        else:
            doubt = _DOUBTFUL_ROWS / (weightings.counts[at].sum() + _DOUBTFUL_ROWS)
            targets = (1 - doubt) * targets + doubt / len(targets)
        penalty = 1.0 if self.penalty == "auto" else float(self.penalty)
        fit = fit_matrix_scaling(features, targets, weightings.weights[at, kept], penalty)
        fitted = Softmax(fit.intercepts, fit.slopes, floor, fit.direct)
        return Separated(fitted) if always_right else fitted

    def _fit_each(self, weightings: Weightings) -> list[Softmax | Separated]:
        contrasts = self._contrasts(len(weightings.sample.classes))
        maps: list[Softmax | Separated] = []
        start = None
        for at in range(len(weightings)):
            kept, features, floor = self._features(weightings, at)
            x, weights = (contrasts @ features).T, weightings.weights[at, kept]
            targets = weightings.sample.indicators.take(kept, axis=1)
            start, exists = fit_multinomial(x, targets, weights, start)
            if not exists:
                smoothed = weightings.smoothed_targets(at).take(kept, axis=1)
                start, _ = fit_multinomial(x, smoothed, weights)
            fitted = Softmax(start[:, 0], start[:, 1:] @ contrasts, floor)
            maps.append(fitted if exists else Separated(fitted))
        return maps

    def _contrasts(self, n_classes: int) -> Floats:
        """The combinations of the scores that are predictors. Probabilities have one too many."""
        identity = np.eye(n_classes)
        if self.scale == "score":
            return identity
        return identity[:-1] - identity[-1] if self.scale == "logit" else identity[:-1]


def cal_estimate_multinomial(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    penalty: Penalty = "auto",
    scale: Scale = "logit",
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate the probabilities of several classes with a multinomial regression.

    Every class's new probability depends on all the old ones. The fit is shrunk toward temperature
    scaling, and leaves it as far as the rows support (structured matrix scaling; Berta et al.
    2025). A rare class may therefore have no rows. With two classes it is Platt scaling, which
    needs no penalty.

    Parameters
    ----------
    penalty : "auto" or float
        A number multiplies the usual shrinkage, which fades as rows are added. 0 gives the maximum
        likelihood fit, as in R; with k classes that has k(k - 1) coefficients, and needs many rows.
    scale : {"logit", "probability", "score"}
        The predictors: the logs of the probabilities' ratios, which leaves a calibrated model
        alone; the probabilities; or unbounded scores, in ``.score_<class>`` by default.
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
    >>> tq.cal_estimate_multinomial(fits)
    <calibrator: multinomial, for ".pred_VF", ".pred_F", ".pred_M", ".pred_L", from 4,331 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(Multinomial(scale, penalty), data, arguments)


def cal_validate_multinomial(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    penalty: Penalty = "auto",
    scale: Scale = "logit",
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge multinomial maps on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.hpc(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> before, after = tq.collect_metrics(tq.cal_validate_multinomial(fits))["mean"]
    >>> after < before
    True
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return validate_calibrators([Multinomial(scale, penalty)], resamples, arguments, metrics)
