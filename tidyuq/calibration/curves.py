"""The logistic curves behind Platt scaling and beta calibration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from tidyuq._kernels.clipping import Margins, log_features
from tidyuq._kernels.families import BINOMIAL
from tidyuq._kernels.regression import Regression
from tidyuq._objects import Bools, Floats
from tidyuq.calibration.maps import BetaCurve
from tidyuq.calibration.sample import Batch, Sample

Shape = Literal["free", "a = b", "a = 0", "b = 0", "flat"]
# For each restriction, what its free parameters add to (a, b).
_SHAPES: dict[Shape, Floats] = {
    "free": np.eye(2),
    "a = b": np.array([[1.0, 1.0]]),
    "a = 0": np.array([[0.0, 1.0]]),
    "b = 0": np.array([[1.0, 0.0]]),
    "flat": np.empty((0, 2)),
}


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
            smoothed = Regression(regression.x, batch.targets(at), BINOMIAL, self.intercept)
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
        for margins, vectors in batch.margins.items():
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
