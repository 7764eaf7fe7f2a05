"""Platt scaling: a logistic regression of the outcome on the score."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from tidyuq._core.checks import check_choice
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names
from tidyuq._linear.clipping import ClipLimits, logit
from tidyuq._linear.families import BINOMIAL
from tidyuq._linear.splines import Spline, fit_spline
from tidyuq.calibration.calibration_set import CalibrationSet, GroupedSamples, Weightings
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Map, Method
from tidyuq.calibration.methods.curves import BetaFitter, LogisticFitter
from tidyuq.calibration.methods.grouped_curves import rising_curves
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples

Scale = Literal["logit", "probability", "score"]

# A spline gets one more degree of freedom than a line for so many rows of the rarer class. With
# few, REML alone can choose a curve that dives to certainty between them.
_EVENTS_PER_BEND = 20


@dataclass(frozen=True)
class Sigmoid:
    """logit(q) = intercept + slope * score."""

    intercept: float
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return BINOMIAL.mean(self.intercept + self.slope * scores)


@dataclass(frozen=True, eq=False)
class SmoothSigmoid:
    """logit(q) is a spline of the score or, with limits, of its logit.

    It is flat beyond the knots, where the slope of a noisy end would run to certainty.
    """

    spline: Spline
    limits: ClipLimits | None

    def __call__(self, scores: Floats) -> Floats:
        x = scores if self.limits is None else logit(scores, self.limits)
        return BINOMIAL.mean(self.spline(np.clip(x, *self.spline.knots[[0, -1]])))


@dataclass(frozen=True)
class OnScale(Method):
    """A regression on logits, probabilities or unbounded scores."""

    scale: Scale = "logit"

    def __post_init__(self) -> None:
        check_choice(self.scale, "scale", get_args(Scale))

    @property
    def may_soften(self) -> bool:
        return self.scale == "logit"

    @property
    def reads_scores(self) -> bool:
        return self.scale == "score"

    def on_scores(self) -> Self:
        """Unbounded scores stand in for logits."""
        if self.scale == "probability":
            raise TidyuqError(
                '`scale="probability"` needs probabilities, but these predictions are unbounded '
                "scores. Leave out `scale`."
            )
        return replace(self, scale="score")


@dataclass(frozen=True)
class Platt(OnScale):
    smooth: bool = False
    family = "logistic"
    serves = ("two classes",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self.smooth, "smooth", (False, True))

    @classmethod
    def presets(cls, seed: int) -> list[Self]:
        return [cls(), cls(smooth=True)]

    @property
    def name(self) -> str:
        return "logistic_smooth" if self.smooth else "logistic"

    def prepare(self, sample: CalibrationSet) -> Learner:
        if self.smooth:
            sample.require_size("smooth maps")
            return self._splines
        if self.scale == "logit":
            curves = BetaFitter(sample, has_location=True)
            return lambda weightings: curves.fit(weightings, "a = b")[0]
        lines = LogisticFitter(sample)

        def fit(weightings: Weightings) -> list[Sigmoid]:
            coefficients, _ = lines.fit(None, lambda: sample.scores[:, np.newaxis], weightings)
            return [Sigmoid(*one) for one in coefficients.tolist()]

        return fit

    def fit_groups(self, samples: GroupedSamples) -> dict[int, Map]:
        is_line = self.scale == "logit" and not self.smooth
        return rising_curves(samples, ["a = b"], has_location=True) if is_line else {}

    def _splines(self, weightings: Weightings) -> list[SmoothSigmoid]:
        scores, maps = weightings.sample.scores, {}
        groups = weightings.limits if self.scale == "logit" else {None: np.arange(len(weightings))}
        for limits, vectors in groups.items():
            x = scores if limits is None else logit(scores, limits)
            for at in vectors.tolist():
                most_df = 2 + weightings.counts[at].min() / _EVENTS_PER_BEND
                y, weights = weightings.targets(at), weightings.weights[at]
                fit = fit_spline(x, y, BINOMIAL, weights, most_df=most_df)
                maps[at] = SmoothSigmoid(fit.curve, limits)
        return [maps[at] for at in range(len(weightings))]


def cal_estimate_logistic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    smooth: bool = False,
    scale: Scale = "logit",
    by: Names | None = None,
    weights: Weights | Name | None = None,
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
    smooth : bool
        Whether to fit a penalised spline in place of a line. Its smoothness is chosen by REML,
        within one extra degree of freedom for every 20 rows of the rarer class. It need not be
        monotone, and it is flat beyond the scores that it has seen.
    scale : {"logit", "probability", "score"}
        What the line is fitted to. On the logit scale it leaves a calibrated model alone.
        ``"score"`` is for an unbounded score such as an SVM's, in ``.score`` by default.
        Where a model gives only such scores, they stand in for the logits.
    by : str or list of str, optional
        Columns whose groups each get their own map.
    weights : str or Weights, optional
        `frequency_weights` give the map of the expanded table. `sampling_weights` count by their
        effective sample size, whatever their scale. `importance_weights` are ignored. A bare
        column of whole numbers is refused where the map depends on which of these it is.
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
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(Platt(scale, smooth), data, arguments)


def cal_validate_logistic(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    smooth: bool = False,
    scale: Scale = "logit",
    by: Names | None = None,
    weights: Weights | Name | None = None,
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
        By default the Brier score or, for numbers, RMSE.
    truth, estimate, smooth, scale, by, weights, event
        As in `cal_estimate_logistic`. Counts are refused: expand the table with `uncount` first.

    Returns
    -------
    Resamples
        Read it with `collect_metrics` and `collect_predictions`, which carry ``.type`` and
        ``.method``. The uncalibrated predictions have the method ``none``; scores with no
        probabilities beside them are read as logits.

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
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return validate_calibrators([Platt(scale, smooth)], resamples, arguments, metrics)
