"""Metrics of calibration alone, which give no credit for telling classes apart."""

from collections.abc import Callable

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import Scorer, mean_of_defined, mean_score
from tidyuq._frames import AnyFrame, Name, Names
from tidyuq.metrics.engine import ByClass, Metric, evaluate
from tidyuq.metrics.jackknife import Jackknife, on_log_scale
from tidyuq.metrics.probability import share_of_errors
from tidyuq.metrics.reliability import binned_error, calibration_intercept, calibration_slope, slack
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.source import Predicted

_TENTHS = np.arange(1, 10) / 10


def _expected_error(predictions: Predictions) -> Scorer:
    probabilities, classes = predictions.estimates["prob"], predictions.classes
    edges = _TENTHS + slack(_TENTHS, probabilities)
    if len(classes) == 2:
        return binned_error(probabilities[:, classes.event], predictions.is_event, edges)
    is_right = probabilities.argmax(axis=1) == predictions.truth
    return binned_error(probabilities.max(axis=1), is_right, edges)


def _allowing_for_noise(found: Jackknife, t: float) -> Floats:
    """Noise in the bins' event rates raises the error on average, so the lower end goes lower.

    An outcome's variance is at most 1/4, so by Cauchy and Schwarz the rise is at most √(bins / 4n).
    """
    ends = on_log_scale(found, t)
    return np.append(ends, ends - np.sqrt((len(_TENTHS) + 1) / (4 * found.n_rows)))


def _slope(predictions: Predictions) -> Scorer:
    return mean_score(_against_the_rest(calibration_slope, predictions))


def _intercept(predictions: Predictions) -> Scorer:
    shifts = _against_the_rest(calibration_intercept, predictions)
    if len(shifts) == 1:
        return shifts[0]
    return lambda weights: mean_of_defined(np.abs([one(weights) for one in shifts]), axis=0)


def _against_the_rest(
    kernel: Callable[[Floats, Bools], Scorer], predictions: Predictions
) -> list[Scorer]:
    probabilities, events = predictions.estimates["prob"], predictions.classes.events
    return [kernel(probabilities[:, one], predictions.truth == one) for one in events]


ECE = Metric(
    "ece",
    "prob",
    ByClass(_expected_error),
    "top_label",
    depends_on_event=True,
    shares=share_of_errors,
    better="lower",
    limits=(0, 1),
    interval=_allowing_for_noise,
)
CAL_SLOPE = Metric(
    "cal_slope",
    "prob",
    ByClass(_slope),
    "macro",
    undefined_when="the probabilities of events and non-events do not overlap",
    better=1.0,
)
CAL_INTERCEPT = Metric(
    "cal_intercept",
    "prob",
    ByClass(_intercept),
    "macro_absolute",
    depends_on_event=True,
    undefined_when="only one class occurs",
    better=0.0,
)


@ECE.behind
def ece(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Expected calibration error: the mean distance from probability to event rate, in ten bins.

    The bins have equal width, and count by their size. With more than two classes, the probability
    is that of the likeliest class. Noise alone keeps it above 0, the more so with few rows.
    The arguments and result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 0, 1, 0, 1, 1, 1], ".pred_1": [0.1] * 4 + [0.9] * 4})
    >>> tq.ece(rows, "y")
      .metric .estimator .event  .estimate
    0     ece     binary      1       0.15
    """
    return evaluate([ECE], data, truth, estimate, event=event, weights=weights, by=by)


@CAL_SLOPE.behind
def cal_slope(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The slope of a logistic regression of the outcome on logit(p): 1 if calibrated.

    Below 1 the probabilities are too extreme, and above 1 too timid. An exact 0 or 1 counts as half
    way to the nearest other score. With more than two classes it is the mean over those that have
    a slope against the rest. The arguments and result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 0, 1, 0, 1, 1, 1], ".pred_1": [0.1] * 4 + [0.9] * 4})
    >>> tq.cal_slope(rows, "y")
        .metric .estimator  .estimate
    0 cal_slope     binary        0.5
    """
    return evaluate([CAL_SLOPE], data, truth, estimate, event=event, weights=weights, by=by)


@CAL_INTERCEPT.behind
def cal_intercept(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """Calibration in the large: the shift of logit(p) that fits best; 0 if calibrated.

    The slope is held at 1. Above 0, the event is more frequent than predicted. An exact 0 or 1
    counts as in `cal_slope`. With more than two classes, whose shifts would cancel in a mean, it
    is the mean of their absolute values. The arguments and result are those of
    `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 1], ".pred_1": [0.5, 0.5, 0.5]})
    >>> tq.cal_intercept(rows, "y")
            .metric .estimator .event  .estimate
    0 cal_intercept     binary      1   0.693147
    """
    return evaluate([CAL_INTERCEPT], data, truth, estimate, event=event, weights=weights, by=by)
