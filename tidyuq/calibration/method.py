"""What a calibration method is, and the guards that every method fits behind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._parallel import Attempt
from tidyuq.calibration.maps import AgainstRest, Constant, Map
from tidyuq.calibration.sample import Batch, Sample
from tidyuq.errors import TidyuqError, TidyuqWarning

Target = Literal["two classes", "several classes", "numbers"]
SMOOTHED_TARGETS = "the fit uses Platt's smoothed targets in place of 0 and 1"


@dataclass(frozen=True)
class Separated:
    """A learner's map for several classes, some of which it found to be separated."""

    map: Map


Learner = Callable[[Batch], Sequence[Map | Separated]]
"""Gives one map for each weight vector. Each has the classes it needs, and scores that differ."""


class Method:
    """A calibration method prepares once for a sample, and then fits blocks of weights.

    List a new one in `METHODS`. A new kind of map also needs an entry in `tidyuq.storage.maps`.
    """

    family: ClassVar[str]
    """The end of the name of its `cal_estimate_` function."""
    serves: ClassVar[tuple[Target, ...]]
    when_separated: ClassVar[str] = SMOOTHED_TARGETS
    """What it does if the scores separate the classes, as the end of a sentence."""
    is_joint: ClassVar[bool] = False
    """Whether it sees several classes at once, and not each against the rest."""
    needs_every_class: ClassVar[bool] = True
    fits_equal_scores: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    needs_order: ClassVar[bool] = True
    """Whether a vector of scores must be ascending, as it must for two classes."""
    needs_probabilities: ClassVar[bool] = True
    """Whether its maps are undefined for unbounded margins."""

    @classmethod
    def presets(cls, seed: int) -> Sequence[Self]:
        """The forms that `cal_validate` offers by name."""
        return [cls()]

    @property
    def name(self) -> str:
        """As it appears in `.method`."""
        return self.family

    @property
    def reads_margins(self) -> bool:
        """Whether it asks for unbounded margins, even where there are probabilities too."""
        return False

    def on_margins(self) -> Self:
        """Its form for predictions that are unbounded margins."""
        if self.needs_probabilities:
            raise TidyuqError(
                f"{show(self.name)} calibration needs probabilities, but these predictions are "
                'margins. Use "logistic", "multinomial" or "isotonic", which take margins.'
            )
        return self

    def prepare(self, sample: Sample) -> Learner:
        raise NotImplementedError


def guarded(method: Method, sample: Sample) -> Callable[[Batch], list[Attempt[Map]]]:
    """A learner that gives each weight vector a map with its warnings, or else an error."""
    fit = _against_rest if sample.is_multiclass and not method.is_joint else _directly
    learn = fit(method, sample)

    def attempts(batch: Batch) -> list[Attempt[Map]]:
        n_classes = batch.counts.shape[1]
        needed = n_classes if method.needs_every_class else min(n_classes, 2)
        enough = (batch.counts > 0).sum(axis=1) >= needed
        learnt = iter(learn(batch.take(np.flatnonzero(enough))) if enough.any() else ())
        return [
            next(learnt) if fits else Attempt(None, shortage(sample, counts > 0))
            for fits, counts in zip(enough, batch.counts, strict=True)
        ]

    return attempts


def shortage(sample: Sample, has_rows: Sequence[bool]) -> TidyuqError:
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


def _directly(method: Method, sample: Sample) -> Callable[[Batch], list[Attempt[Map]]]:
    learner = method.prepare(sample)

    def learn(batch: Batch) -> list[Attempt[Map]]:
        fitted = ~batch.constant | method.fits_equal_scores
        maps = iter(learner(batch.take(np.flatnonzero(fitted))) if fitted.any() else ())
        return [
            _with_warnings(method, batch, at, next(maps) if fitted[at] else _average(batch, at))
            for at in range(len(batch))
        ]

    return learn


def _against_rest(method: Method, sample: Sample) -> Callable[[Batch], list[Attempt[Map]]]:
    parts = [(part, order, _directly(method, part)) for part, order in sample.against_rest]

    def learn(batch: Batch) -> list[Attempt[Map]]:
        by_class = [
            fit(Batch.of(part, batch.weights.take(order, axis=1))) for part, order, fit in parts
        ]
        return [
            Attempt(
                AgainstRest(tuple(one.value for one in attempts)),
                warnings=tuple(note for one in attempts for note in one.warnings),
            )
            for attempts in zip(*by_class, strict=True)
        ]

    return learn


def _average(batch: Batch, at: int) -> Map:
    shares = batch.counts[at] / batch.counts[at].sum()
    if batch.sample.is_multiclass:
        return AgainstRest(tuple(Constant(share) for share in shares.tolist()))
    return Constant(float(np.average(batch.sample.y, weights=batch.weights[at])))


def _with_warnings(method: Method, batch: Batch, at: int, learnt: Map | Separated) -> Attempt[Map]:
    sample, texts = batch.sample, []
    if batch.constant[at]:
        texts.append(
            f"All scores are equal{sample.where}, so the map can only follow the average outcome. "
            "Check the model."
        )
    if batch.separated[at] or isinstance(learnt, Separated):
        some = "some or all of " * sample.is_multiclass
        texts.append(
            f"The scores separate {some}the classes perfectly{sample.where}, so "
            f"{method.when_separated}. Calibrate on more rows, and on none that the model was "
            "trained on."
        )
    if batch.falling[at]:
        event = "their own class" if sample.is_multiclass else show(sample.classes[1])
        texts.append(
            f"Scores fall as {event} gets more common{sample.where}, so the event may be swapped. "
            "Check `event` and the names of the probability columns."
        )
    value = learnt.map if isinstance(learnt, Separated) else learnt
    return Attempt(value, warnings=tuple((TidyuqWarning, text) for text in texts))
