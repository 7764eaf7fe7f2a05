"""The engine of the `cal_validate_*` functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._frames import Groups, Name, Names, group_rows
from tidyuq._kernels.segments import rows_by_code
from tidyuq._objects import Ints
from tidyuq._parallel import Attempt, progress, raise_if_all_failed
from tidyuq.calibration.estimate import refuse_mixture, require_two_classes, sorted_sample
from tidyuq.calibration.method import Batch, Map, Method, learn
from tidyuq.errors import TidyuqError
from tidyuq.fitting.assessed import Assessed, Variant
from tidyuq.fitting.collect import check_truth
from tidyuq.fitting.models.base import binary_estimates
from tidyuq.fitting.resample_fits import FitResult
from tidyuq.fitting.results import Collectable, attach, report_attempts
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.metrics.predictions import Predictions, PredictionType, read_predictions
from tidyuq.metrics.probability import BRIER_CLASS
from tidyuq.resampling.resamples import Resamples, check_resamples
from tidyuq.resampling.split import Splits


@dataclass(frozen=True, eq=False)
class Validation(Collectable):
    """Held-out predictions before calibration, and after each method."""

    held_out: Assessed
    notes: Sequence[Attempt[Any]]

    @property
    def splits(self) -> Splits:
        return self.held_out.splits

    @property
    def assessed(self) -> Assessed:
        return self.held_out

    @property
    def attempts(self) -> Sequence[Attempt[Any]]:
        return self.notes

    def take(self, positions: Ints) -> Self:
        return replace(
            self, held_out=self.held_out.take(positions), notes=[self.notes[at] for at in positions]
        )


@dataclass(frozen=True, eq=False)
class _Pool:
    """The predictions that calibrators learn from, and those that each split is assessed on."""

    predictions: Predictions
    rows: Ints
    """The data's row for each prediction."""
    repeats: Ints | None
    """The repeat that made each prediction; None if they came with the data and serve all."""
    targets: Assessed


def validate_calibrators(
    methods: Sequence[Method],
    resamples: Resamples,
    truth: Name | None,
    estimate: Names | None,
    metrics: object,
    by: Names | None,
    weights: Name | None,
    event: object,
) -> Resamples:
    """Estimate each method on each split's analysis rows, and apply it to the assessment rows."""
    splits = check_resamples(resamples).splits
    chosen = (BRIER_CLASS,) if metrics is None else metrics_of(metrics)
    if isinstance(resamples.result, FitResult):
        pool = _pool_of_fits(resamples.result.assessed, truth, estimate, weights, event)
    else:
        refuse_mixture(splits.table, by)
        pool = _pool_of_columns(splits, truth, estimate, chosen, weights, event)
    for method in methods:
        require_two_classes(method, pool.predictions)
    if chosen[0].reads == "numeric":
        raise TidyuqError(f'`metrics` has "{chosen[0].name}", but the predictions are of classes.')

    targets = replace(pool.targets, metrics=chosen)
    before = targets.variants[0].predictions
    classes = before.known_classes
    scores = before.estimates["prob"][:, classes.event]
    calibrated = np.full((len(methods), len(scores)), np.nan)
    notes: list[Attempt[Any]] = [Attempt(None)] * len(splits)
    for position, entries, attempts in _maps(methods, pool, by):
        for values, one in zip(calibrated, attempts, strict=True):
            if one.value is not None:
                values[entries] = one.value(scores[entries])
            earlier = notes[position]
            warnings = tuple(dict.fromkeys(earlier.warnings + one.warnings))
            notes[position] = Attempt(None, earlier.error or one.error, warnings)
    raise_if_all_failed(notes)
    report_attempts(notes, "calibration")

    variants = [Variant({".type": "uncalibrated", ".method": "none"}, before)]
    for method, values in zip(methods, calibrated, strict=True):
        estimates = binary_estimates(values, classes, with_class="class" in before.estimates)
        keys = {".type": "calibrated", ".method": method.name}
        variants.append(Variant(keys, replace(before, estimates=estimates)))
    skipped = np.array([one.error is not None for one in notes])
    return attach(
        resamples, Validation(replace(targets, variants=variants).emptied(skipped), notes)
    )


def _maps(
    methods: Sequence[Method], pool: _Pool, by: Names | None
) -> Iterator[tuple[int, Ints | slice, Sequence[Attempt[Map]]]]:
    """For each split and group: the assessed entries, and each method's map for them."""
    targets, splits = pool.targets, pool.targets.splits
    groups = group_rows(splits.table, by)
    usable = pool.predictions.complete()
    split_repeats = splits.scheme.repeat_of(splits.numbers) * (pool.repeats is not None)
    with progress(len(splits) * len(groups), "Calibrating") as advance:
        for repeat in np.unique(split_repeats):
            positions = np.flatnonzero(split_repeats == repeat)
            members = np.flatnonzero(
                usable if pool.repeats is None else usable & (pool.repeats == repeat)
            )
            for group, within in enumerate(
                rows_by_code(groups.codes[pool.rows[members]], len(groups))
            ):
                learnt = _learn_group(
                    methods, pool, splits.take(positions), members[within], groups, group
                )
                for position, attempts in zip(positions.tolist(), learnt, strict=True):
                    span = targets.entries(position)
                    in_group = (
                        np.flatnonzero(groups.codes[targets.rows[span]] == group)
                        if groups.names
                        else None
                    )
                    if in_group is None or len(in_group):
                        yield (
                            position,
                            span if in_group is None else span.start + in_group,
                            attempts,
                        )
                    advance(1)


def _learn_group(
    methods: Sequence[Method],
    pool: _Pool,
    splits: Splits,
    members: Ints,
    groups: Groups,
    group: int,
) -> Iterator[Sequence[Attempt[Map]]]:
    """For each split, each method's map from the members that it analyses."""
    sample, members = sorted_sample(pool.predictions, members, groups, group)
    if not len(members):
        yield from [[Attempt(None, sample.shortage(np.zeros(2)))] * len(methods)] * len(splits)
        return
    rows = pool.rows.take(members)
    shares = None if pool.predictions.weights is None else pool.predictions.weights[members]
    if pool.repeats is not None and (counts := np.bincount(rows)).max() > 1:
        shares = (1 if shares is None else shares) / counts[rows]
    learners = [(method, method.prepare(sample)) for method in methods]
    for weights in splits.weight_blocks(rows):
        batch = Batch.of(sample, weights if shares is None else weights * shares)
        yield from zip(
            *(learn(method, learner, batch) for method, learner in learners), strict=True
        )


def _pool_of_fits(
    assessed: Assessed,
    truth: Name | None,
    estimate: Names | None,
    weights: Name | None,
    event: object,
) -> _Pool:
    check_truth(truth, assessed.truth)
    if estimate is not None:
        raise TidyuqError("A `fit_resamples` result knows its predictions. Leave out `estimate`.")
    predictions = assessed.variants[0].predictions
    splits = assessed.splits
    if event is not None:
        predictions = replace(predictions, classes=predictions.known_classes.with_event(event))
    if (case_weights := splits.table.weights(weights)) is not None:
        predictions = replace(predictions, weights=case_weights[assessed.rows])
        assessed = replace(assessed, weights=weights)
    repeats = splits.scheme.repeat_of(splits.numbers)[assessed.owners]
    return _Pool(
        predictions, assessed.rows, repeats, replace(assessed, variants=[Variant({}, predictions)])
    )


def _pool_of_columns(
    splits: Splits,
    truth: Name | None,
    estimate: Names | None,
    metrics: Sequence[Metric],
    weights: Name | None,
    event: object,
) -> _Pool:
    if truth is None:
        raise TidyuqError(
            "`truth` is missing. Name the column of observed outcomes, or pass a "
            "`fit_resamples` result."
        )
    table = splits.table
    types: list[PredictionType] = ["prob"]
    if ".pred_class" in table or any(metric.reads == "class" for metric in metrics):
        types.append("class")
    predictions, _ = read_predictions(table, truth, estimate, types, event=event, weights=weights)
    rows, sizes = splits.scheme.assessments(splits.numbers)
    targets = Assessed(
        splits, truth, weights, rows, sizes, [Variant({}, predictions.take(rows))], metrics
    )
    return _Pool(predictions, np.arange(len(table)), None, targets)
