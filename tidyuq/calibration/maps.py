"""Fitted maps from scores to calibrated predictions.

Scores are a vector for numbers and for two classes (those of the event), and rows × classes for
more. What a map makes of a missing score is of no account: the engine blanks those rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from tidyuq._kernels.clipping import Margins, log_features, log_probabilities, logit
from tidyuq._kernels.families import BINOMIAL
from tidyuq._kernels.pspline import Spline
from tidyuq._kernels.softmax import softmax
from tidyuq._objects import Floats


class Map(Protocol):
    def __call__(self, scores: Floats, /) -> Floats:
        """Calibrated predictions, in the shape of the scores."""


@runtime_checkable
class Bounded(Protocol):
    """A map that also says how sure it is."""

    def bounds(self, scores: Floats) -> tuple[Floats, Floats]:
        """A lower and an upper probability of the event."""


@dataclass(frozen=True)
class Constant:
    """The map of scores that carry no information."""

    value: float

    def __call__(self, scores: Floats) -> Floats:
        return np.full(len(scores), self.value)


@dataclass(frozen=True)
class Line:
    intercept: float
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return self.intercept + self.slope * scores


@dataclass(frozen=True)
class Sigmoid:
    """logit(q) = intercept + slope * score."""

    intercept: float
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return BINOMIAL.mean(self.intercept + self.slope * scores)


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
        # Not a matrix product, whose last digit depends on a row's place in the block.
        log_p, minus_log_rest = log_features(scores, self.margins)
        return np.asarray(self.c + self.a * log_p + self.b * minus_log_rest)


@dataclass(frozen=True, eq=False)
class SmoothSigmoid:
    """logit(q) is a spline of the score or, with margins, of its logit.

    It is flat beyond the knots, where the slope of a noisy end would run to certainty.
    """

    spline: Spline
    margins: Margins | None

    def __call__(self, scores: Floats) -> Floats:
        x = scores if self.margins is None else logit(scores, self.margins)
        return BINOMIAL.mean(self.spline(np.clip(x, *self.spline.knots[[0, -1]])))


@dataclass(frozen=True, eq=False)
class Polyline:
    """Linear between knots, and flat outside them."""

    scores: Floats
    values: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.values))


@dataclass(frozen=True, eq=False)
class VennAbersSteps:
    """Two step functions. A score on an edge takes the value that narrows the gap between them."""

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


@dataclass(frozen=True, eq=False)
class AgainstRest:
    """One map for each class, with the results scaled to sum to 1."""

    maps: Sequence[Map]

    def __call__(self, scores: Floats) -> Floats:
        values = np.array([one(column) for one, column in zip(self.maps, scores.T, strict=True)])
        # Where every map says 0, no class is favoured.
        values[:, ~values.any(axis=0)] = 1
        return np.asarray((values / sum(values)).T)


@dataclass(frozen=True, eq=False)
class Softmax:
    """Each class's logit is linear in all the scores or, with a floor, in their logarithms."""

    intercepts: Floats
    slopes: Floats
    floor: float | None

    def __call__(self, scores: Floats) -> Floats:
        features = scores.T if self.floor is None else log_probabilities(scores, self.floor)
        terms = (np.outer(slopes, one) for slopes, one in zip(self.slopes.T, features, strict=True))
        return softmax(sum(terms, self.intercepts[:, None])).T


@dataclass(frozen=True)
class Tempered:
    """Probabilities in proportion to p ** (1 / temperature)."""

    temperature: float
    floor: float

    def __call__(self, scores: Floats) -> Floats:
        return softmax(log_probabilities(scores, self.floor) / self.temperature).T
