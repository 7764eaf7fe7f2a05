"""Fitting any method, with the checks, fallbacks and warnings that all methods share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tidyuq._core.attempts import Attempt, Note
from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError, TidyuqWarning
from tidyuq._core.objects import Floats, Ints
from tidyuq.calibration.calibration_set import CalibrationSet, Weightings
from tidyuq.calibration.method import (
    AgainstRest,
    Constant,
    Map,
    Method,
    Separated,
    Softened,
    mapped,
)
from tidyuq.predictions.sample_size import SampleSize

# Softening must raise the log-likelihood by this much, about what a test at 5% asks.
_LEAST_GAIN = 2.0

Weigh = Callable[[Ints], Iterable[Floats]]
"""Gives the weights of some rows in each split, as blocks of splits × rows."""

GuardedLearner = Callable[[Weightings], list[Attempt[Map]]]
"""Takes any weight vectors, and gives each a map with its warnings, or else an error."""


def learn_maps(
    methods: Sequence[Method],
    sample: CalibrationSet,
    rows: Ints,
    size: SampleSize | None,
    weigh: Weigh,
    count: int,
) -> Iterator[Sequence[Attempt[Map]]]:
    """For each of `count` splits, each method's map from what it analyses of the sample."""
    if not len(rows):
        yield from [[Attempt(None, missing_rows_error(sample, []))] * len(methods)] * count
        return
    learners = [_guarded(method, sample) for method in methods]
    for weights in weigh(rows):
        weightings = Weightings.of(sample, weights if size is None else size.counts(weights))
        yield from zip(*(learn(weightings) for learn in learners), strict=True)


def _guarded(method: Method, sample: CalibrationSet) -> GuardedLearner:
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
