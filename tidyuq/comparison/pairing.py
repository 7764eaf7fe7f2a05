"""Several results as one, on the splits and rows that they share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tidyuq._checks import show
from tidyuq.comparison.interval_results import IntervalResult
from tidyuq.errors import TidyuqError
from tidyuq.metrics.engine import metrics_of
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.assessed import Assessed, Variant
from tidyuq.workflows.collect import result_of


def paired(
    results: Mapping[str, Resamples] | Resamples, metrics: object
) -> dict[float | None, Assessed]:
    """The results side by side: for each level of their intervals, or else under None."""
    named = results if isinstance(results, Mapping) else {"": results}
    parts = {str(name): result_of(one, "results") for name, one in named.items()}
    intervals = {name: one for name, one in parts.items() if isinstance(one, IntervalResult)}
    if not intervals:
        joint = _side_by_side({name: one.assessed for name, one in parts.items()})
        return {None: joint if metrics is None else replace(joint, metrics=metrics_of(metrics))}
    if metrics is not None:
        raise TidyuqError(
            "Intervals are compared by coverage, width and interval score. Leave `metrics` out."
        )
    if (
        len(intervals) < len(parts)
        or len({frozenset(one.levels) for one in intervals.values()}) > 1
    ):
        raise TidyuqError(
            "A result of `int_validate` can be compared only with others of the same `level`."
        )
    return {
        level: _side_by_side(
            {name: one.scored([level], with_counts=False) for name, one in intervals.items()}
        )
        for level in next(iter(intervals.values())).levels
    }


def _side_by_side(parts: Mapping[str, Assessed]) -> Assessed:
    """All the variants as one result, on the splits and rows that every one of them predicts."""
    if sum(len(one.variants) for one in parts.values()) < 2:
        raise TidyuqError(
            "`results` holds nothing to compare. Give a dict of two or more results, such as "
            '{"linear": linear_fits, "forest": forest_fits}, or a result of `cal_validate` or '
            "`int_validate` with several methods."
        )
    (first_name, first), *_ = parts.items()
    alike = [one for one in parts.values() if len(one.sizes) == len(first.sizes)]
    skipped = np.any([one.sizes == 0 for one in alike], axis=0)
    first = first.emptied(skipped)
    variants: list[Variant] = []
    for name, part in parts.items():
        if part not in alike or not _same_rows(first, part := part.emptied(skipped)):
            raise TidyuqError(
                f"{show(name)} and {show(first_name)} were not assessed on the same splits, "
                "outcomes, weights and event, so they cannot be paired. Use one split table."
            )
        for one in part.variants:
            label = ": ".join(text for text in (name, one.keys.get(".method")) if text)
            # The calibrator "none" repeats the uncalibrated predictions.
            if all(label != other.keys[".method"] for other in variants):
                variants.append(Variant({".method": label}, one.predictions))
    complete = np.all([one.predictions.complete() for one in variants], axis=0)
    truth = first.variants[0].predictions.truth
    shared_truth = np.where(complete, truth, -1 if truth.dtype.kind == "i" else np.nan)
    variants = [Variant(one.keys, replace(one.predictions, truth=shared_truth)) for one in variants]
    available = set.intersection(*(set(one.predictions.estimates) for one in variants))
    metrics = dict.fromkeys(
        one for part in parts.values() for one in part.metrics if one.reads in available
    )
    return replace(first, variants=variants, metrics=list(metrics))


def _same_rows(first: Assessed, second: Assessed) -> bool:
    one, other = first.variants[0].predictions, second.variants[0].predictions
    events = [part.classes and part.classes.event_name for part in (one, other)]
    arrays = [
        (first.sizes, second.sizes),
        (first.rows, second.rows),
        (one.truth, other.truth),
        (one.row_weights, other.row_weights),
    ]
    return events[0] == events[1] and all(
        np.array_equal(*pair) or np.array_equal(*pair, equal_nan=True) for pair in arrays
    )
