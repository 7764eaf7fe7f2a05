"""The logistic curves behind Platt scaling and beta calibration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from tidyuq._kernels.families import BINOMIAL
from tidyuq._kernels.regression import Regression
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.calibration.maps import LEAST_MARGIN, BetaCurve, Margins, log_features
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


def floor_of(probabilities: Floats) -> float:
    """The margin at 0 for several classes. They share it, so that their order is kept."""
    if probabilities.all():
        return LEAST_MARGIN
    return max(float(probabilities[probabilities > 0].min()) / 2, LEAST_MARGIN)


def _margins(weights: Floats, gap_at: Callable[[Ints], Floats], n_exact: int) -> list[float]:
    if not n_exact:
        return [LEAST_MARGIN] * len(weights)
    nearest = gap_at(n_exact + (weights[:, n_exact:] > 0).argmax(axis=1))
    widened = np.where(weights[:, :n_exact].any(axis=1), nearest / 2, 0)
    return [max(float(margin), LEAST_MARGIN) for margin in widened]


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
