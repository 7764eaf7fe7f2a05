"""The logistic curves behind Platt scaling and beta calibration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from tidyuq._kernels.families import BINOMIAL
from tidyuq._kernels.regression import Regression
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.calibration.method import Batch, Sample

SMOOTHED_TARGETS = "the fit uses Platt's smoothed targets in place of 0 and 1"
_LEAST_MARGIN = 1e-16

Margins = tuple[float, float]
"""How far from 0 and from 1 scores are clipped."""

Shape = Literal["free", "a = b", "a = 0", "b = 0", "flat"]
# For each restriction, what its free parameters add to (a, b).
_SHAPES: dict[Shape, Floats] = {
    "free": np.eye(2),
    "a = b": np.array([[1.0, 1.0]]),
    "a = 0": np.array([[0.0, 1.0]]),
    "b = 0": np.array([[1.0, 0.0]]),
    "flat": np.empty((0, 2)),
}


@dataclass(frozen=True)
class BetaCurve:
    """logit(q) = c + a log(p) - b log(1 - p) (Kull, Silva Filho and Flach 2017).

    With a = b it is a line on the logit scale.
    """

    a: float
    b: float
    c: float
    margins: Margins

    def __call__(self, scores: Floats) -> Floats:
        return BINOMIAL.mean(self.logits(scores))

    def logits(self, scores: Floats) -> Floats:
        return np.asarray(np.dot([self.a, self.b], log_features(scores, self.margins)) + self.c)


def log_features(scores: Floats, margins: Margins) -> Floats:
    """The rows log(p) and -log(1 - p), of scores clipped away from 0 and 1."""
    features = np.empty((2, len(scores)))
    np.clip(scores, margins[0], 1 - margins[1], out=features[0])
    np.subtract(1, features[0], out=features[1])
    np.log(features, out=features)
    features[1] *= -1
    return features


def margin_groups(batch: Batch) -> dict[Margins, Ints]:
    """The weight vectors, by the margins that their own rows call for.

    Where there is an exact 0 or 1, that end's margin is half the gap to its nearest other score.
    At 1e-16, a couple of such rows would have the leverage to flatten the curve.
    """
    scores, weights = batch.sample.scores, batch.weights
    zeros, ones = np.searchsorted(scores, 0, "right"), len(scores) - np.searchsorted(scores, 1)
    low = _margins(weights, lambda at: scores[at], int(zeros))
    high = _margins(weights[:, ::-1], lambda at: 1 - scores[-1 - at], int(ones))
    # With nothing between 0 and 1, two half gaps would meet.
    pairs = [(0.25, 0.25) if sum(pair) >= 1 else pair for pair in zip(low, high, strict=True)]
    return {pair: np.flatnonzero([one == pair for one in pairs]) for pair in dict.fromkeys(pairs)}


def _margins(weights: Floats, gap_at: Callable[[Ints], Floats], n_exact: int) -> list[float]:
    if not n_exact:
        return [_LEAST_MARGIN] * len(weights)
    nearest = gap_at(n_exact + (weights[:, n_exact:] > 0).argmax(axis=1))
    widened = np.where(weights[:, :n_exact].any(axis=1), nearest / 2, 0)
    return [max(float(margin), _LEAST_MARGIN) for margin in widened]


@dataclass(frozen=True, eq=False)
class LogisticFitter:
    """Logistic regressions of a sample's outcomes, with each design prepared only once."""

    sample: Sample
    intercept: bool = True
    _prepared: dict[object, Regression] = field(default_factory=dict)

    def fit(self, key: object, design: Callable[[], Floats], batch: Batch) -> tuple[Floats, Bools]:
        """Each weight vector's coefficients, intercept first, and whether the fit converged."""
        if key not in self._prepared:
            self._prepared[key] = Regression(design(), self.sample.y, BINOMIAL, self.intercept)
        regression = self._prepared[key]
        coefficients = np.zeros((len(batch), 1 + regression.x.shape[1]))
        converged = np.ones(len(batch), bool)
        start = 1 - self.intercept
        overlapping = np.flatnonzero(~batch.separated)
        if len(overlapping):
            solved = regression.solve_each(batch.take(overlapping).weights)
            coefficients[overlapping, start:], converged[overlapping] = (
                solved.coefficients,
                solved.converged,
            )
        for at in np.flatnonzero(batch.separated).tolist():
            smoothed = Regression(regression.x, targets(batch, at), BINOMIAL, self.intercept)
            coefficients[at, start:] = smoothed.solve(batch.weights[at]).coefficients
        return coefficients, converged


class BetaFitter:
    """Fits `BetaCurve`s of any shape to one sample."""

    def __init__(self, sample: Sample, *, has_location: bool) -> None:
        self._lines = LogisticFitter(sample, intercept=has_location)
        # Without a location, both features are 0 at one half.
        self._shift = np.zeros(2) if has_location else np.array([np.log(2), -np.log(2)])

    def fit(self, batch: Batch, shape: Shape) -> tuple[list[BetaCurve], Bools]:
        """Each weight vector's curve, and whether its fit converged."""
        curves: dict[int, BetaCurve] = {}
        converged = np.empty(len(batch), bool)
        for margins, vectors in margin_groups(batch).items():
            design = partial(self._design, margins, shape)
            fitted, converged[vectors] = self._lines.fit(
                (margins, shape), design, batch.take(vectors)
            )
            shapes = fitted[:, 1:] @ _SHAPES[shape]
            parameters = np.column_stack([shapes, fitted[:, 0] + shapes @ self._shift]).tolist()
            curves |= {
                at: BetaCurve(a, b, c, margins)
                for at, (a, b, c) in zip(vectors, parameters, strict=True)
            }
        return [curves[at] for at in range(len(batch))], converged

    def _design(self, margins: Margins, shape: Shape) -> Floats:
        features = log_features(self._lines.sample.scores, margins)
        features += self._shift[:, None]
        return np.asarray((_SHAPES[shape] @ features).T)


def targets(batch: Batch, at: int) -> Floats:
    """The outcomes or, for separated classes, Platt's (1999) targets, which keep the fit finite."""
    if not batch.separated[at]:
        return batch.sample.y
    others, events = batch.counts[at]
    return np.asarray([1 / (others + 2), (events + 1) / (events + 2)]).take(batch.sample.is_event)
