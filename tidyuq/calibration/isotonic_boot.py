"""Bagged isotonic calibration, which smooths the steps away."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._checks import check_count
from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.isotonic import Isotonic
from tidyuq._kernels.segments import run_sums
from tidyuq._objects import Floats
from tidyuq._random import Purpose, generator, resolve_seed
from tidyuq.calibration.calibrator import Calibrator, estimate_calibrator
from tidyuq.calibration.isotonic import IsotonicMethod
from tidyuq.calibration.maps import Polyline
from tidyuq.calibration.method import Learner, Method
from tidyuq.calibration.raw_scores import CalibrationArguments
from tidyuq.calibration.sample import Sample
from tidyuq.calibration.validate import seed_for, validate_calibrators
from tidyuq.resampling.resamples import Resamples


@dataclass(frozen=True)
class IsotonicBoot(Method):
    seed: int
    times: int = 25
    family = "isotonic_boot"
    serves = IsotonicMethod.serves
    when_separated = "the map is close to a single step"
    needs_probabilities = False

    def __post_init__(self) -> None:
        check_count(self.times, "times")

    @classmethod
    def presets(cls, seed: int) -> list[Self]:
        return [cls(seed)]

    def prepare(self, sample: Sample) -> Learner:
        # Draws fall on distinct (score, outcome) pairs, so they do not depend on the order of the
        # rows, or on whether copies come as rows or as a weight.
        order = np.lexsort([sample.y, sample.scores])
        scores, y = sample.scores[order], sample.y[order]
        starts = np.flatnonzero(np.r_[True, (np.diff(scores) != 0) | (np.diff(y) != 0)])
        isotonic = Isotonic(scores[starts], y[starts])
        # Nor on which class is the event: choosing the other reverses the pairs.
        step = -1 if list(sample.classes) != sorted(sample.classes) else 1
        return lambda batch: [
            self._averaged(isotonic, run_sums(weights[order], starts), step)
            for weights in batch.weights
        ]

    def _averaged(self, isotonic: Isotonic, weights: Floats, step: int) -> Polyline:
        random, kept = generator(self.seed, Purpose.METHOD), np.flatnonzero(weights)[::step]
        size = max(round(weights.sum()), len(kept))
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
    weights: Name | None = None,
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
    weights: Name | None = None,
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
    return validate_calibrators(
        [IsotonicBoot(seed_for(resamples, seed), times)], resamples, arguments, metrics
    )
