"""What a calibration method is, and the maps that serve all methods.

A method fits a map from scores to calibrated predictions. Scores are a vector for numbers and for
two classes (those of the event), and rows × classes for more. A map need not care for missing
scores, whose rows are blanked afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar, Literal, Protocol, Self, TypeGuard

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq.calibration.calibration_set import CalibrationSet, GroupedSamples, Weightings
from tidyuq.calibration.softening import TEMPERATURE, soften

Target = Literal["two classes", "several classes", "numbers"]
SMOOTHED_TARGETS = "the fit uses Platt's smoothed targets in place of 0 and 1"
# The least distance from 1 that a double can hold. It serves at 0 too, for the other class's sake.
_LEAST_DOUBT = 2.0**-53
# A slope times a score of this size is still finite.
_LARGEST_SCORE = 1e150


class Map(Protocol):
    def __call__(self, scores: Floats, /) -> Floats:
        """Calibrated predictions, in the shape of the scores."""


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
class Softened:
    """A map of softened probabilities."""

    map: Map
    temperature: float = TEMPERATURE

    def __call__(self, scores: Floats) -> Floats:
        return self.map(soften(scores, None, self.temperature))


def mapped(one: Map, scores: Floats, rests: Floats | None, *, of_classes: bool) -> list[Floats]:
    """The calibrated values, in which no probability is 0 or 1, and any bounds on them."""
    if not of_classes:
        return [one(scores)]
    if isinstance(one, Softened):
        scores, one = soften(scores, rests, one.temperature), one.map
    scores = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
    values = np.clip(one(scores), _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    return [values, *one.bounds(scores)] if has_bounds(one) else [values]


def has_bounds(one: Map) -> TypeGuard[Bounded]:
    return hasattr(one.map if isinstance(one, Softened) else one, "bounds")


@dataclass(frozen=True)
class Separated:
    """A learner's map for several classes, some of which it found to be separated."""

    map: Map


Learner = Callable[[Weightings], Sequence[Map | Separated]]
"""Gives one map for each weight vector. Each has the classes it needs, and scores that differ."""


class Method:
    """A calibration method prepares once for a sample, and then fits blocks of weights.

    List a new one in `METHODS`, and a new kind of map in `storage/records.py`.
    """

    family: ClassVar[str]
    """The end of the name of its `cal_estimate_` function."""
    serves: ClassVar[tuple[Target, ...]]
    when_separated: ClassVar[str] = SMOOTHED_TARGETS
    """What it does if the scores separate the classes, as the end of a sentence."""
    is_joint: ClassVar[bool] = False
    """Whether it sees several classes at once, and not each against the rest."""
    fits_equal_scores: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    needs_order: ClassVar[bool] = True
    """Whether a vector of scores must be ascending, as it must for two classes."""
    needs_probabilities: ClassVar[bool] = True
    """Whether its maps are undefined for unbounded scores."""
    most_classes: ClassVar[float] = inf

    @classmethod
    def presets(cls, seed: int) -> Sequence[Self]:
        """The forms that `cal_validate` offers by name."""
        return [cls()]

    @property
    def name(self) -> str:
        """As it appears in `.method`."""
        return self.family

    @property
    def needs_every_class(self) -> bool:
        """Whether each of several classes must have rows."""
        return True

    @property
    def reads_scores(self) -> bool:
        """Whether it asks for unbounded scores, even where there are probabilities too."""
        return False

    @property
    def may_soften(self) -> bool:
        """Whether probabilities that it cannot tell apart may be softened first."""
        return True

    def on_scores(self) -> Self:
        """Its form for predictions that are unbounded scores."""
        if self.needs_probabilities:
            raise TidyuqError(
                f"{show(self.name)} calibration needs probabilities, but these predictions are "
                'unbounded scores. Use "logistic", "multinomial" or "isotonic", which take those.'
            )
        return self

    def prepare(self, sample: CalibrationSet) -> Learner:
        raise NotImplementedError

    def fit_groups(self, samples: GroupedSamples) -> dict[int, Map]:
        """The maps that `prepare` would give, of those groups that it can fit all at once."""
        return {}
