"""What a calibration method is, and the checks and warnings that all methods share.

A method fits a map from scores to calibrated predictions. Scores are a vector for numbers and for
two classes (those of the event), and rows × classes for more. A map need not care for missing
scores, whose rows are blanked afterwards.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import ClassVar, Literal, Protocol, Self, TypeGuard

import numpy as np

from tidyuq._core.attempts import Attempt, Note
from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError, TidyuqWarning
from tidyuq._core.objects import Floats
from tidyuq.calibration.calibration_set import CalibrationSet, GroupedSamples, Weightings
from tidyuq.calibration.softening import TEMPERATURE, soften

Target = Literal["two classes", "several classes", "numbers"]
SMOOTHED_TARGETS = "the fit uses Platt's smoothed targets in place of 0 and 1"
# The least distance from 1 that a double can hold. It serves at 0 too, for the other class's sake.
_LEAST_DOUBT = 2.0**-53
# A slope times a score of this size is still finite.
_LARGEST_SCORE = 1e150
# Softening must raise the log-likelihood by this much, about what a test at 5% asks.
_LEAST_GAIN = 2.0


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

GuardedLearner = Callable[[Weightings], list[Attempt[Map]]]
"""Takes any weight vectors, and gives each a map with its warnings, or else an error."""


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


def guarded(method: Method, sample: CalibrationSet) -> GuardedLearner:
    """The method's learner, shielded from missing classes and from constant scores."""
    learn = _learner(method, sample)
    if sample.are_probabilities and method.may_soften and len(sample.extreme_rows):
        learn = _or_softened(learn, method, sample)

    def attempts(weightings: Weightings) -> list[Attempt[Map]]:
        n_classes = weightings.counts.shape[1]
        needed = n_classes if method.needs_every_class else min(n_classes, 2)
        enough = (weightings.counts > 0).sum(axis=1) >= needed
        learnt = iter(learn(weightings.take(np.flatnonzero(enough))) if enough.any() else ())
        return [
            next(learnt) if fits else Attempt(None, missing_rows_error(sample, counts > 0))
            for fits, counts in zip(enough, weightings.counts, strict=True)
        ]

    return attempts


def missing_rows_error(sample: CalibrationSet, has_rows: Sequence[bool]) -> TidyuqError:
    """The error for weights that leave some classes, or all, with no rows."""
    if not any(has_rows):
        return TidyuqError(
            f"There are no held-out predictions to calibrate on{sample.where}. A split learns from "
            "predictions of its analysis rows, so use more rows, or splits that assess those rows."
        )
    absent = [name for name, found in zip(sample.classes, has_rows, strict=True) if not found]
    return TidyuqError(
        f"The calibration data has no row of class {listing(absent)}{sample.where}, and a "
        "calibrator needs each class. Add rows, or merge groups."
    )


def merged_warnings(by_place: Mapping[str, Sequence[Note]]) -> tuple[Note, ...]:
    """One warning for all groups, which names the first and counts the others for each cause."""
    if by_place.keys() <= {""}:
        return tuple(dict.fromkeys(by_place.get("", ())))
    causes: dict[str, list[str]] = {}
    for place, notes in by_place.items():
        for _, text in dict.fromkeys(notes):
            causes.setdefault(text.replace(place, ""), []).append(text)
    texts = [
        first + f" The same holds for {counted(len(others), 'other group')}." * bool(others)
        for first, *others in causes.values()
    ]
    return ((TidyuqWarning, "\n".join(texts)),) if texts else ()


def _learner(method: Method, sample: CalibrationSet) -> GuardedLearner:
    fit = _against_rest if sample.is_multiclass and not method.is_joint else _directly
    return fit(method, sample)


def _or_softened(plain: GuardedLearner, method: Method, sample: CalibrationSet) -> GuardedLearner:
    """Softens where that fits clearly better. Elsewhere huge logits would outweigh the others."""
    soft, order = sample.softened
    softly = _learner(method, soft)

    def height(one: Map | None, weights: Floats) -> float:
        assert one is not None
        values = mapped(one, sample.scores, sample.rests, of_classes=True)[0]
        by_class = values.T if sample.is_multiclass else np.array([1 - values, values])
        return float(weights @ np.log((by_class * sample.indicators).sum(axis=0)))

    def learn(weightings: Weightings) -> list[Attempt[Map]]:
        attempts = plain(weightings)
        affected = np.flatnonzero(weightings.weights[:, sample.extreme_rows].any(axis=1))
        if not len(affected):
            return attempts
        rivals = softly(Weightings.of(soft, weightings.weights[np.ix_(affected, order)]))
        for at, rival in zip(affected.tolist(), rivals, strict=True):
            assert rival.value is not None
            weights, rival = weightings.weights[at], replace(rival, value=Softened(rival.value))
            gain = height(rival.value, weights) - height(attempts[at].value, weights)
            if gain > 0:
                sample.require_size("the maps of probabilities within 1e-15 of 0 or 1")
            if gain > _LEAST_GAIN or weightings.constant[at]:
                attempts[at] = rival
        return attempts

    return learn


def _directly(method: Method, sample: CalibrationSet) -> GuardedLearner:
    learner = method.prepare(sample)

    def learn(weightings: Weightings) -> list[Attempt[Map]]:
        fitted = ~weightings.constant | method.fits_equal_scores
        maps = iter(learner(weightings.take(np.flatnonzero(fitted))) if fitted.any() else ())
        return [
            _with_warnings(
                method, weightings, at, next(maps) if fitted[at] else _average(weightings, at)
            )
            for at in range(len(weightings))
        ]

    return learn


def _against_rest(method: Method, sample: CalibrationSet) -> GuardedLearner:
    parts = [(part, order, _directly(method, part)) for part, order in sample.against_rest]

    def learn(weightings: Weightings) -> list[Attempt[Map]]:
        by_class = [
            fit(Weightings.of(part, weightings.weights.take(order, axis=1)))
            for part, order, fit in parts
        ]
        return [
            Attempt(
                AgainstRest(tuple(one.value for one in attempts)),
                warnings=tuple(note for one in attempts for note in one.warnings),
            )
            for attempts in zip(*by_class, strict=True)
        ]

    return learn


def _average(weightings: Weightings, at: int) -> Map:
    shares = weightings.counts[at] / weightings.counts[at].sum()
    if weightings.sample.is_multiclass:
        return AgainstRest(tuple(Constant(share) for share in shares.tolist()))
    return Constant(float(np.average(weightings.sample.y, weights=weightings.weights[at])))


def _with_warnings(
    method: Method, weightings: Weightings, at: int, learnt: Map | Separated
) -> Attempt[Map]:
    sample, texts = weightings.sample, []
    if weightings.constant[at]:
        texts.append(
            f"All scores are equal{sample.where}, so the map can only follow the average outcome. "
            "Check the model."
        )
    if weightings.separated[at] or isinstance(learnt, Separated):
        some = "some or all of " * sample.is_multiclass
        texts.append(
            f"The scores separate {some}the classes perfectly{sample.where}, so "
            f"{method.when_separated}. Calibrate on more rows, and on none that the model was "
            "trained on."
        )
    if weightings.falling[at]:
        event = "their own class" if sample.is_multiclass else show(sample.classes[1])
        texts.append(
            f"Scores fall as {event} gets more common{sample.where}, so the event may be swapped. "
            "Check `event` and the names of the probability columns."
        )
    value = learnt.map if isinstance(learnt, Separated) else learnt
    return Attempt(value, warnings=tuple((TidyuqWarning, text) for text in texts))
