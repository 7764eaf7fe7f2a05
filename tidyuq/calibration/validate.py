"""The engine of the `cal_validate_*` functions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.arrays import rows_by_code
from tidyuq._core.attempts import Attempt, Note, raise_if_all_failed
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import Groups, group_rows
from tidyuq._linear.families import BINOMIAL
from tidyuq._linear.softmax import softmax
from tidyuq.calibration.inputs import (
    CalibrationArguments,
    CalibrationInputs,
    inputs_from_frame,
    inputs_from_results,
    place_of,
    rests_of,
    results_to_calibrate,
    scores_of,
)
from tidyuq.calibration.learning import Weigh, learn_maps, merged_warnings
from tidyuq.calibration.method import Map, Method, mapped
from tidyuq.metrics.engine import Metric, check_metrics, metrics_of
from tidyuq.metrics.numeric import RMSE
from tidyuq.metrics.probability import BRIER_CLASS
from tidyuq.predictions import Classes, Predictions, is_missing
from tidyuq.resampling.batches import SplitBatches
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.fits import HeldOut
from tidyuq.workflows.result_columns import attach
from tidyuq.workflows.results import Candidate, Results, report_attempts


def validate_calibrators(
    methods: Sequence[Method] | Callable[[CalibrationInputs], Sequence[Method]],
    resamples: Resamples,
    arguments: CalibrationArguments,
    metrics: object,
) -> Resamples:
    """Estimate each method on each split's analysis rows, and apply it to the assessment rows.

    `methods` may be a function that chooses them, once it is known what the predictions are.
    """
    splits, named = splits_of(resamples), () if callable(methods) else methods
    if splits.scheme.alters_data:
        raise TidyuqError(
            f"These splits ({splits.scheme.title}) change the data and hold out no rows. Validate "
            "on splits such as those of `vfold_cv`."
        )
    # Every split may learn from a frame's predictions, but only from its own repeat's fits.
    if fitted := results_to_calibrate(resamples):
        inputs = inputs_from_results(fitted, arguments, named)
        targets = HeldOut(inputs.predictions, fitted.held_out.sizes)
        repeats = splits.scheme.repeat_of(splits.numbers)
        entry_repeats = repeats[targets.owners]
    else:
        inputs = inputs_from_frame(splits.table, arguments, named, with_class=True)
        inputs.predictions.usable()  # warns of the rows that are left out
        rows, sizes = splits.scheme.assessments(splits.numbers)
        targets = HeldOut(inputs.predictions.take(rows), sizes)
        repeats = np.zeros(len(splits), np.intp)
        entry_repeats = np.zeros(len(inputs.rows), np.intp)
    if inputs.predictions.weighting is not None:
        inputs.predictions.weighting.refuse_counts()
    suited = list(map(inputs.suited, methods(inputs) if callable(methods) else methods))
    chosen, scores = _metrics(metrics, inputs), scores_of(targets.predictions, inputs.columns.type)

    learning = [method for method in suited if method.learns]
    calibrated = {method.name: np.full_like(scores, np.nan) for method in learning}
    errors: list[Exception | None] = [None] * len(splits)
    said: list[dict[str, list[Note]]] = [{} for _ in errors]
    groups = group_rows(splits.table, arguments.by)
    for position, group, entries, attempts in _maps_by_split(
        learning, inputs, splits, targets, groups, repeats, entry_repeats
    ):
        own = scores[entries], rests_of(targets.predictions, inputs.columns.type, entries)
        for values, one in zip(calibrated.values(), attempts, strict=True):
            if one.value is not None:
                values[entries] = mapped(one.value, *own, of_classes=inputs.target != "numbers")[0]
            errors[position] = errors[position] or one.error
            said[position].setdefault(place_of(groups, group), []).extend(one.warnings)
    notes: list[Attempt[Any]] = [
        Attempt(None, error, merged_warnings(own)) for error, own in zip(errors, said, strict=True)
    ]
    raise_if_all_failed(notes)
    report_attempts(notes, "calibration")

    before = _with_needed_types(targets.predictions, chosen)
    if learning and any(metric.reads == "class" for metric in chosen):
        _warn_if_decided_by_a_rule(before)
    versions = [("uncalibrated", "none", before)]
    for method in suited:
        after = _calibrated(before, calibrated[method.name]) if method.learns else before
        versions.append(("calibrated", method.name, after))
    candidates = [
        Candidate({".type": kind, ".method": name}, HeldOut(predictions, targets.sizes))
        for kind, name, predictions in versions
    ]
    results = Results(splits, candidates, notes, chosen)
    return attach(resamples, results.emptied(results.failed))


def seed_for(resamples: Resamples, seed: int | None) -> int:
    """The user's seed, or else the split table's."""
    return resolve_seed(splits_of(resamples).scheme.seed if seed is None else seed)


def _metrics(metrics: object, inputs: CalibrationInputs) -> Sequence[Metric]:
    if metrics is None:
        return (RMSE if inputs.target == "numbers" else BRIER_CLASS,)
    chosen = metrics_of(metrics)
    check_metrics(chosen, inputs.predictions.outcome.types)
    return chosen


def _with_needed_types(predictions: Predictions, metrics: Sequence[Metric]) -> Predictions:
    """With probabilities in place of scores, which are read as logits, and classes if needed."""
    if not isinstance(predictions.outcome, Classes):
        return predictions
    estimates = dict(predictions.estimates)
    scores = estimates.pop("score", None)
    with_class = "class" not in estimates and any(metric.reads == "class" for metric in metrics)
    if scores is not None and "prob" not in estimates:
        chances = BINOMIAL.mean(scores) if scores.ndim == 1 else softmax(scores.T).T
        estimates |= predictions.outcome.estimates(chances, with_class=with_class)
    elif with_class:
        estimates = predictions.outcome.estimates(estimates["prob"]) | estimates
    return replace(predictions, estimates=estimates)


def _warn_if_decided_by_a_rule(before: Predictions) -> None:
    chances, codes = before.estimates["prob"], before.estimates["class"]
    is_less_likely = (codes >= 0) & (chances[np.arange(len(codes)), codes] < chances.max(axis=1))
    if is_less_likely.any() or (before.abstentions is not None and before.abstentions.any()):
        warn(
            "Some uncalibrated rows lack their likeliest class, as after a threshold, and all "
            "calibrated rows get it, so metrics of classes differ by that too. Calibrate first and "
            "decide afterwards, with `add_calibration` and `add_threshold`."
        )


def _calibrated(before: Predictions, values: Floats) -> Predictions:
    """The new predictions, missing wherever the old are, so that the same rows are scored."""
    for old in before.estimates.values():
        values[np.flatnonzero(is_missing(old))] = np.nan
    estimates = before.outcome.estimates(values, with_class="class" in before.estimates)
    return replace(before, estimates=estimates)


def _maps_by_split(
    methods: Sequence[Method],
    inputs: CalibrationInputs,
    splits: Splits,
    targets: HeldOut,
    groups: Groups,
    repeats: Ints,
    entry_repeats: Ints,
) -> Iterator[tuple[int, int, Ints | slice, Sequence[Attempt[Map]]]]:
    """For each split and group: the assessed entries, and each method's map for them.

    A split learns only from the entries that are of its own repeat.
    """
    if not methods:
        return
    usable = inputs.predictions.complete()
    with progress(len(repeats) * len(groups), "Calibrating") as advance:
        for repeat in np.unique(repeats):
            positions = np.flatnonzero(repeats == repeat)
            members = np.flatnonzero(usable & (entry_repeats == repeat))
            for batch, analysed, weigh in _batches(splits.take(positions), inputs, members):
                entries = [
                    _entries_by_group(targets, at, groups) for at in positions[batch].tolist()
                ]
                for group, within in enumerate(inputs.by_group(analysed, groups)):
                    sample = inputs.sample(within, groups, group, methods)
                    learnt = learn_maps(methods, *sample, weigh, len(entries))
                    for at, own, attempts in zip(positions[batch], entries, learnt, strict=True):
                        if group in own:
                            yield int(at), group, own[group], attempts
                        advance(1)


def _batches(
    splits: Splits, inputs: CalibrationInputs, members: Ints
) -> Iterator[tuple[slice, Ints, Weigh]]:
    """Batches of splits, each with the entries that it analyses and their rows' weights."""
    batches, done = SplitBatches.if_quicker(splits), 0
    if batches is None:
        yield slice(None), members, splits.weight_blocks
        return
    member_rows = inputs.rows[members]
    for rows, weights in batches:
        is_analysed = np.zeros(len(splits.table), bool)
        is_analysed[rows] = True
        batch, done = slice(done, done + len(weights)), done + len(weights)
        yield batch, members[is_analysed.take(member_rows)], partial(_of_rows, weights, rows)


def _of_rows(weights: Floats, ascending: Ints, rows: Ints) -> list[Floats]:
    return [weights.take(ascending.searchsorted(rows), axis=1)]


def _entries_by_group(targets: HeldOut, position: int, groups: Groups) -> dict[int, Ints | slice]:
    span = targets.entries(position)
    if not groups.names:
        return {0: span}
    parts = rows_by_code(groups.codes[targets.rows[span]], len(groups))
    return {group: span.start + part for group, part in enumerate(parts) if len(part)}
