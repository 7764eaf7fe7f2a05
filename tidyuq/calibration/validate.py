"""The engine of the `cal_validate_*` functions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._frames import group_rows
from tidyuq._kernels.families import BINOMIAL
from tidyuq._kernels.segments import take_rows
from tidyuq._kernels.softmax import softmax
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import Attempt, raise_if_all_failed
from tidyuq._random import resolve_seed
from tidyuq.calibration.columns import scores_of
from tidyuq.calibration.method import Method
from tidyuq.calibration.pool import Pool, Request
from tidyuq.calibration.reading import pool_of_fits, pool_of_frame
from tidyuq.calibration.split_maps import maps_by_split
from tidyuq.errors import TidyuqError
from tidyuq.metrics.engine import CLASS_TYPES, NUMBER_TYPES, Metric, check_metrics, metrics_of
from tidyuq.metrics.numeric import RMSE
from tidyuq.metrics.probability import BRIER_CLASS
from tidyuq.models.predicting import as_estimates
from tidyuq.predictions.predictions import Predictions, is_missing
from tidyuq.resampling.resamples import Resamples, check_resamples
from tidyuq.resampling.split import Splits
from tidyuq.workflows.assessed import Assessed, Variant
from tidyuq.workflows.fit_resamples import FitResult
from tidyuq.workflows.results import Collectable, attach, report_attempts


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


def validate_calibrators(
    methods: Sequence[Method], resamples: Resamples, request: Request, metrics: object
) -> Resamples:
    """Estimate each method on each split's analysis rows, and apply it to the assessment rows."""
    return validate_on(read_pool(resamples, request, methods), methods, resamples, request, metrics)


def seed_for(resamples: Resamples, seed: int | None) -> int:
    """The user's seed, or else the split table's."""
    return resolve_seed(check_resamples(resamples).splits.scheme.seed if seed is None else seed)


def read_pool(resamples: Resamples, request: Request, methods: Sequence[Method]) -> Pool:
    """The predictions of a `fit_resamples` result, or else those in the table's data."""
    splits = check_resamples(resamples).splits
    if splits.scheme.alters_data:
        raise TidyuqError(
            f"These splits ({splits.scheme.title}) change the data and hold out no rows. Validate "
            "on splits such as those of `vfold_cv`."
        )
    if isinstance(resamples.result, FitResult):
        return pool_of_fits(resamples.result, request, methods)
    return pool_of_frame(splits.table, request, methods, with_class=True)


def validate_on(
    pool: Pool, methods: Sequence[Method], resamples: Resamples, request: Request, metrics: object
) -> Resamples:
    """As `validate_calibrators`, with the predictions already read."""
    methods = [pool.suited(method) for method in methods]
    chosen, splits = _metrics(metrics, pool), resamples.splits
    # A frame's predictions serve every split; those of fits serve their own repeat.
    if isinstance(resamples.result, FitResult):
        fitted = resamples.result.assessed
        weights = fitted.weights if request.weights is None else request.weights
        targets = replace(fitted, weights=weights)
        before, scores = pool.predictions, pool.scores
        repeats = splits.scheme.repeat_of(splits.numbers)
        entry_repeats = repeats[fitted.owners]
    else:
        rows, sizes = splits.scheme.assessments(splits.numbers)
        targets = Assessed(splits, request.truth, request.weights, rows, sizes, [], chosen)
        before, scores = pool.predictions.take(rows), take_rows(pool.scores, rows)
        repeats, entry_repeats = np.zeros(len(splits), np.intp), np.zeros(len(pool.rows), np.intp)
    before = _with_needed_types(before, chosen)

    learning = [method for method in methods if method.learns]
    calibrated = {method.name: np.full_like(scores, np.nan) for method in learning}
    notes: list[Attempt[Any]] = [Attempt(None)] * len(splits)
    groups = group_rows(splits.table, request.by)
    for position, entries, attempts in maps_by_split(
        learning, pool, targets, groups, repeats, entry_repeats
    ):
        for values, one in zip(calibrated.values(), attempts, strict=True):
            if one.value is not None:
                values[entries] = one.value(scores[entries])
            earlier = notes[position]
            warnings = tuple(dict.fromkeys(earlier.warnings + one.warnings))
            notes[position] = Attempt(None, earlier.error or one.error, warnings)
    raise_if_all_failed(notes)
    report_attempts(notes, "calibration")

    variants = [Variant({".type": "uncalibrated", ".method": "none"}, before)]
    for method in methods:
        after = _calibrated(before, calibrated[method.name]) if method.learns else before
        variants.append(Variant({".type": "calibrated", ".method": method.name}, after))
    skipped = np.array([one.error is not None for one in notes])
    assessed = replace(targets, variants=variants, metrics=chosen).emptied(skipped)
    return attach(resamples, Validation(assessed, notes))


def _metrics(metrics: object, pool: Pool) -> Sequence[Metric]:
    is_regression = pool.task == "numbers"
    if metrics is None:
        return (RMSE if is_regression else BRIER_CLASS,)
    chosen = metrics_of(metrics)
    check_metrics(chosen, NUMBER_TYPES if is_regression else CLASS_TYPES)
    return chosen


def _with_needed_types(raw: Predictions, metrics: Sequence[Metric]) -> Predictions:
    """With probabilities, for which margins are read as logits, and any classes to score."""
    if raw.classes is None:
        return raw
    estimates = dict(raw.estimates)
    estimates.pop("score", None)
    with_class = "class" not in estimates and any(metric.reads == "class" for metric in metrics)
    if "prob" in estimates and not with_class:
        return replace(raw, estimates=estimates)
    if "prob" in estimates:
        chances = scores_of(estimates["prob"], raw.classes)
    else:
        margins = raw.estimates["score"]
        chances = BINOMIAL.mean(margins) if margins.ndim == 1 else softmax(margins.T).T
    derived = as_estimates(chances, raw.classes, with_class=with_class)
    return replace(raw, estimates=derived | estimates)


def _calibrated(before: Predictions, values: Floats) -> Predictions:
    """The new predictions, missing wherever the old are, so that both are scored on one set."""
    for old in before.estimates.values():
        values[np.flatnonzero(is_missing(old))] = np.nan
    estimates = as_estimates(values, before.classes, with_class="class" in before.estimates)
    return replace(before, estimates=estimates)
