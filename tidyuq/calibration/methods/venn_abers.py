"""Inductive Venn-Abers calibration (Vovk and Petej 2014; Vovk, Petej and Fedorova 2015)."""

from dataclasses import dataclass

import numpy as np

from tidyuq._core.arrays import run_starts, run_sums
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names
from tidyuq.calibration.calibration_set import CalibrationSet
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Method
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True, eq=False)
class VennAbersSteps:
    """Two step functions. A score on an edge takes the value that brings them closer together."""

    lower_edges: Floats
    lower: Floats
    upper_edges: Floats
    upper: Floats

    def bounds(self, scores: Floats) -> tuple[Floats, Floats]:
        return (
            self.lower[np.searchsorted(self.lower_edges, scores, "right")],
            self.upper[np.searchsorted(self.upper_edges, scores, "left")],
        )

    def __call__(self, scores: Floats) -> Floats:
        """The one probability with the least regret under log loss."""
        lower, upper = self.bounds(scores)
        return np.asarray(upper / (1 - lower + upper))


@dataclass(frozen=True)
class VennAbers(Method):
    family = "venn_abers"
    serves = ("two classes",)
    when_separated = "the map rises in one place"
    fits_equal_scores = True
    needs_probabilities = False

    def prepare(self, sample: CalibrationSet) -> Learner:
        sample.require_size("Venn-Abers maps")
        starts = run_starts(sample.scores)
        distinct = sample.scores[starts]

        def steps(weights: Floats) -> VennAbersSteps:
            events, totals = run_sums(weights * sample.y, starts), run_sums(weights, starts)
            kept = np.flatnonzero(totals)
            counts = distinct[kept], events[kept], totals[kept]
            return VennAbersSteps(*lower_steps(*counts), *upper_steps(*counts))

        return lambda weightings: [steps(weights) for weights in weightings.weights]


def upper_steps(scores: Floats, events: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """The isotonic fit at a new score that is taken to be an event, as a step function.

    `scores` are distinct and ascending, with the weight of their events and of all their rows.
    The result is edges and values: `values[i]` holds above `edges[i - 1]`, up to `edges[i]`.
    """
    from scipy.optimize import isotonic_regression

    corners = isotonic_regression(events / totals, weights=totals).blocks
    x, y = (np.append(0, np.cumsum(one)) for one in (totals, events))
    corner_x, corner_y = x[corners], y[corners]
    onward = np.append(np.diff(corner_y) / np.diff(corner_x), np.inf)
    next_corner = np.repeat(np.arange(1, len(corners)), np.diff(corners))

    # The fit is the largest, over starts up to the new score, of the least mean of a run from
    # that start with the new event added. Such a run ends at a corner of the cumulative sum
    # diagram's convex minorant: the first after which the minorant is steeper than the run.
    start_x, start_y = x[:-1] - 1, y[:-1] - 1
    low, high = next_corner, np.full(len(scores), len(corners) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        ends = onward[middle] * (corner_x[middle] - start_x) >= corner_y[middle] - start_y
        low, high = np.where(ends, low, middle + 1), np.where(ends, middle, high)
    means = np.append((corner_y[low] - start_y) / (corner_x[low] - start_x), 1)
    values = np.maximum.accumulate(np.minimum(means, 1))
    last_of_run = np.flatnonzero(np.diff(values))
    return scores[last_of_run], np.append(values[last_of_run], 1.0)


def lower_steps(scores: Floats, events: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """The same for a new score that is no event. `values[i]` holds from `edges[i - 1]` on."""
    edges, values = upper_steps(-scores[::-1], (totals - events)[::-1], totals[::-1])
    return -edges[::-1], 1 - values[::-1]


def cal_estimate_venn_abers(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate the probabilities of two classes, with a lower and an upper probability.

    A new row joins the calibration rows twice, as no event and as an event, and isotonic
    regression gives it p0 and p1. If rows are exchangeable, the one made with the row's true class
    is calibrated. They differ most where calibration rows are few, but are no confidence interval.
    `cal_apply` gives p1 / (1 - p0 + p1), which is never 0 or 1, and adds the pair as
    ``.pred_<class>_lower`` and ``.pred_<class>_upper``. It also takes scores, from ``.score``.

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
    weights: Weights | Name | None = None,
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
