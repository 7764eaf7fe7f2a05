"""Isotonic calibration: the best of all maps that never decrease, and its mean over bootstraps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import run_starts, run_sums
from tidyuq._core.checks import check_count
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.seeds import Purpose, generator, resolve_seed
from tidyuq._frames import Frame, Name, Names
from tidyuq.calibration.calibration_set import TIE, CalibrationSet
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.inputs import CalibrationArguments
from tidyuq.calibration.method import Learner, Method
from tidyuq.calibration.validate import seed_for, validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True, eq=False)
class Polyline:
    """Linear between knots, and flat outside them."""

    scores: Floats
    values: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.values))


@dataclass(frozen=True, eq=False)
class IsotonicFitter:
    """Scores in ascending order, with their outcomes."""

    scores: Floats
    y: Floats
    of_classes: bool

    def knots(self, weights: Floats) -> tuple[Floats, Floats]:
        """The corners of the fitted curve, which is linear between them and flat outside."""
        from scipy.optimize import isotonic_regression

        scores, means = self.scores, self.y
        if not weights.all():
            kept = np.flatnonzero(weights > 0)
            scores, means, weights = scores.take(kept), means.take(kept), weights.take(kept)
        if self._has_ties:
            starts = _tie_starts(scores)
            totals = run_sums(weights, starts)
            means = run_sums(weights * means, starts) / totals
            scores, weights = scores[starts], totals
        fit = isotonic_regression(means, weights=weights)
        corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
        values = fit.x[corners]
        return scores[corners], _with_doubt(values, fit.x, weights) if self.of_classes else values

    @cached_property
    def _has_ties(self) -> bool:
        return bool((np.diff(self.scores) < TIE).any())


def _with_doubt(corners: Floats, rates: Floats, weights: Floats) -> Floats:
    """The corners' rates, with those of 0 and 1 moved part of the way to the next step.

    n rows with no event, below a step at r, get 1 / (n + 2 / r). That is the posterior mean under
    a Beta(1, 2 / r - 1) prior, whose own mean is r / 2. For r = 1 it is Laplace's rule.
    """
    # A weighted mean of ones can miss 1 in its last digits.
    nearly_one, moved = 1 - 1e-12, corners.copy()
    if (is_zero := corners == 0).any():
        rows = weights[: rates.searchsorted(0, "right")].sum()
        moved[is_zero] = 1 / (rows + 2 / corners[~is_zero].min(initial=1))
    if (is_one := corners >= nearly_one).any():
        rows = weights[rates.searchsorted(nearly_one) :].sum()
        moved[is_one] = 1 - 1 / (rows + 2 / (1 - corners[~is_one].max(initial=0)))
    return moved


def _tie_starts(scores: Floats) -> Ints:
    """Where each pool begins. A pool holds the scores within `TIE` of its first."""
    starts = run_starts(scores)
    # An overconfident model's scores crowd into the first pool, which needs no loop.
    starts = np.append(0, starts[scores[starts] - scores[0] >= TIE])
    distinct = scores[starts]
    opens = np.ones(len(starts), bool)
    first = 0.0
    for at in np.flatnonzero(np.diff(distinct) < TIE) + 1:
        first = distinct[at - 1] if opens[at - 1] else first
        opens[at] = distinct[at] - first >= TIE
    return starts[opens]


@dataclass(frozen=True)
class Isotonic(Method):
    family = "isotonic"
    serves = ("two classes", "several classes", "numbers")
    when_separated = "the map is a single step"
    needs_probabilities = False

    def prepare(self, sample: CalibrationSet) -> Learner:
        if sample.classes:
            sample.require_size("the ends of an isotonic map")
        isotonic = IsotonicFitter(sample.scores, sample.y, bool(sample.classes))
        return lambda weightings: [
            Polyline(*isotonic.knots(weights)) for weights in weightings.weights
        ]


def cal_estimate_isotonic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate probabilities or numbers with isotonic regression.

    It assumes only that higher scores mean more events or higher outcomes, and so wants many rows.
    Several classes are each calibrated against the rest, and then scaled to sum to 1. The map is
    scikit-learn's, except that it never gives a probability of 0 or 1: a lowest step of n rows with
    no event, below a step at r, gets 1 / (n + 2 / r), and the highest is treated alike.

    Parameters
    ----------
    estimate : str or list of str, optional
        By default ``.pred``, or the ``.pred_<class>`` columns. A column with another name is taken
        for a regression's if the outcome is a number with more than two values. Scores, in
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
    return estimate_calibrator(Isotonic(), data, arguments)


def cal_validate_isotonic(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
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
    return validate_calibrators([Isotonic()], resamples, arguments, metrics)


@dataclass(frozen=True)
class IsotonicBoot(Method):
    seed: int
    times: int = 25
    family = "isotonic_boot"
    serves = Isotonic.serves
    when_separated = "the map is close to a single step"
    needs_probabilities = False

    def __post_init__(self) -> None:
        check_count(self.times, "times", most=100_000)

    @classmethod
    def presets(cls, seed: int) -> list[Self]:
        return [cls(seed)]

    def prepare(self, sample: CalibrationSet) -> Learner:
        sample.require_size("bootstrap samples")
        # Draws fall on distinct (score, outcome) pairs, so they do not depend on the order of the
        # rows, or on whether copies come as rows or as a weight.
        order = np.lexsort([sample.y, sample.scores])
        scores, y = sample.scores[order], sample.y[order]
        starts = np.flatnonzero(np.r_[True, (np.diff(scores) != 0) | (np.diff(y) != 0)])
        isotonic = IsotonicFitter(scores[starts], y[starts], bool(sample.classes))
        # Choosing the other class as the event reverses the pairs, which must not alter the draws.
        step = -1 if list(sample.classes) != sorted(sample.classes) else 1
        return lambda weightings: [
            self._averaged(isotonic, run_sums(weights[order], starts), step)
            for weights in weightings.weights
        ]

    def _averaged(self, isotonic: IsotonicFitter, weights: Floats, step: int) -> Polyline:
        random, kept = generator(self.seed, Purpose.METHOD), np.flatnonzero(weights)[::step]
        size = max(round(weights.sum()), 1)
        chances, counts = weights[kept] / weights[kept].sum(), np.zeros(len(weights))
        lines = []
        for _ in range(int(self.times)):
            counts[kept] = random.multinomial(size, chances)
            lines.append(Polyline(*isotonic.knots(counts)))
        knots = np.unique(np.concatenate([line.scores for line in lines]))
        return Polyline(knots, np.mean([line(knots) for line in lines], axis=0))


def cal_estimate_isotonic_boot(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    times: int = 25,
    seed: int | None = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Calibrator:
    """Calibrate with the mean of isotonic regressions on bootstrap samples.

    The map never decreases, and has many more and smaller steps than that of
    `cal_estimate_isotonic`, whose kinds of prediction it takes.

    Parameters
    ----------
    times : int
        The number of bootstrap samples.
    seed : int, optional
        In validation, the split table's seed by default.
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
    >>> tq.cal_estimate_isotonic_boot(fits)
    <calibrator: isotonic_boot, for ".pred_PS", ".pred_WS" (event PS), from 2,019 rows>
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    return estimate_calibrator(IsotonicBoot(resolve_seed(seed), times), data, arguments)


def cal_validate_isotonic_boot(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    times: int = 25,
    seed: int | None = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge bagged isotonic maps on held-out rows, as `cal_validate_logistic` does Platt scaling.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> before, after = tq.collect_metrics(tq.cal_validate_isotonic_boot(fits))["mean"]
    >>> after < before
    True
    """
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    method = IsotonicBoot(seed_for(resamples, seed), times)
    return validate_calibrators([method], resamples, arguments, metrics)
