"""The logistic curves behind Platt scaling, beta calibration and temperature scaling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._linear.clipping import ClipLimits, log_features
from tidyuq._linear.families import BINOMIAL
from tidyuq._linear.regression import Regression
from tidyuq.calibration.calibration_set import CalibrationSet, Weightings

Shape = Literal["free", "a = b", "a = 0", "b = 0", "flat"]
# For each restriction, what its free parameters add to (a, b).
SHAPES: dict[Shape, Floats] = {
    "free": np.eye(2),
    "a = b": np.array([[1.0, 1.0]]),
    "a = 0": np.array([[0.0, 1.0]]),
    "b = 0": np.array([[1.0, 0.0]]),
    "flat": np.empty((0, 2)),
}
CENTRE = np.array([np.log(2), -np.log(2)])
"""For a curve with no location, what makes both features 0 at one half."""


@dataclass(frozen=True)
class BetaCurve:
    """logit(q) = c + a log(p) - b log(1 - p) (Kull, Silva Filho and Flach 2017).

    With a = b it is a line on the logit scale.
    """

    a: float
    b: float
    c: float
    limits: ClipLimits

    def __call__(self, scores: Floats) -> Floats:
        return BINOMIAL.mean(self.logits(scores))

    def logits(self, scores: Floats) -> Floats:
        # Not a matrix product, whose last digit depends on a row's place in the block.
        log_p, minus_log_rest = log_features(scores, self.limits)
        return np.asarray(self.c + self.a * log_p + self.b * minus_log_rest)


@dataclass(frozen=True, eq=False)
class LogisticFitter:
    """Logistic regressions of a sample's outcomes, with each design prepared only once."""

    sample: CalibrationSet
    intercept: bool = True
    _prepared: dict[object, Regression] = field(default_factory=dict)

    def fit(
        self, key: object, design: Callable[[], Floats], weightings: Weightings
    ) -> tuple[Floats, Bools]:
        """Each weight vector's coefficients, intercept first, and whether the fit converged."""
        if key not in self._prepared:
            self._prepared[key] = Regression(design(), self.sample.y, BINOMIAL, self.intercept)
        regression = self._prepared[key]
        coefficients = np.zeros((len(weightings), 1 + regression.x.shape[1]))
        converged = np.ones(len(weightings), bool)
        start = 1 - self.intercept
        overlapping = np.flatnonzero(~weightings.separated)
        if len(overlapping):
            solved = regression.solve_each(weightings.take(overlapping).weights)
            coefficients[overlapping, start:] = solved.coefficients
            converged[overlapping] = solved.converged
        for at in np.flatnonzero(weightings.separated).tolist():
            smoothed = Regression(regression.x, weightings.targets(at), BINOMIAL, self.intercept)
            coefficients[at, start:] = smoothed.solve(weightings.weights[at]).coefficients
        return coefficients, converged


class BetaFitter:
    """Fits `BetaCurve`s of any shape to one sample."""

    def __init__(self, sample: CalibrationSet, *, has_location: bool) -> None:
        self._lines = LogisticFitter(sample, intercept=has_location)
        self._shift = np.zeros(2) if has_location else CENTRE

    def fit(self, weightings: Weightings, shape: Shape) -> tuple[list[BetaCurve], Bools]:
        """Each weight vector's curve, and whether its fit converged."""
        curves: dict[int, BetaCurve] = {}
        converged = np.empty(len(weightings), bool)
        for limits, vectors in weightings.limits.items():
            design = partial(self._design, limits, shape)
            fitted, converged[vectors] = self._lines.fit(
                (limits, shape), design, weightings.take(vectors)
            )
            shapes = fitted[:, 1:] @ SHAPES[shape]
            parameters = np.column_stack([shapes, fitted[:, 0] + shapes @ self._shift]).tolist()
            curves |= {
                at: BetaCurve(a, b, c, limits)
                for at, (a, b, c) in zip(vectors, parameters, strict=True)
            }
        return [curves[at] for at in range(len(weightings))], converged

    def _design(self, limits: ClipLimits, shape: Shape) -> Floats:
        features = log_features(self._lines.sample.scores, limits)
        features += self._shift[:, None]
        return np.asarray((SHAPES[shape] @ features).T)
