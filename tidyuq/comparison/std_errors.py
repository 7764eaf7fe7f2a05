"""How far a difference in held-out metrics may be off."""

import math

import numpy as np

from tidyuq._kernels.scoring import mean_and_std_err, ratio
from tidyuq._kernels.segments import blocks, starts_of
from tidyuq._objects import Floats, Ints
from tidyuq.workflows.assessed import Assessed
from tidyuq.workflows.scores import Scores

_MOST_JACKKNIFE_GROUPS = 100
# Runs of overlapping assessment sets are nearly independent at this many times the overlap.
_OVERLAPS_PER_RUN = 4


def differences(scores: Scores, groups: Ints, base: int) -> Floats:
    """Estimate, standard error and degrees of freedom, each for groups × variants × metrics."""
    overlap = _overlap(scores.assessed) if len(scores.cells) > len(groups) else 0.0
    # An infinite width has an infinite or no difference, and no standard error.
    with np.errstate(invalid="ignore"):
        return np.stack([_in_group(scores, one, base, overlap) for one in groups], axis=1)


def _in_group(scores: Scores, group: int, base: int, overlap: float) -> Floats:
    cells = np.flatnonzero(scores.cell_groups == group)
    gaps = scores.values[:, cells] - scores.values[base, cells]
    estimate, count, plain_error = mean_and_std_err(gaps, axis=1)
    if len(cells) == 1:
        left_out = _jackknife(scores.assessed, scores.cells.rows[cells[0]])
        _, count, plain_error = mean_and_std_err(left_out - left_out[base], axis=1)
        return np.array([estimate, plain_error * (count - 1), count - 1])
    scheme = scores.assessed.splits.scheme
    # Block bootstraps have a time order too, but their splits do not follow each other in it.
    if scheme.time_order is not None and scheme.kind != "bootstrap":
        means = _run_means(gaps, min(_run_count(scores.assessed), len(cells)))
        _, count, plain_error = mean_and_std_err(means, axis=1)
    return np.array([estimate, plain_error * np.sqrt(1 + count * overlap), count - 1])


def _run_means(gaps: Floats, count: int) -> Floats:
    """Means of the values that are not NaN, in `count` even runs along the second axis."""
    size, longer = divmod(gaps.shape[1], count)
    starts, known = starts_of(size + (np.arange(count) < longer)), ~np.isnan(gaps)
    sums = np.add.reduceat(np.where(known, gaps, 0), starts, axis=1)
    return ratio(sums, np.add.reduceat(known, starts, axis=1))


def _overlap(assessed: Assessed) -> float:
    """Assessed rows for each distinct analysed row."""
    splits = assessed.splits
    analysed = splits.scheme.count_analysed(splits.numbers[assessed.sizes > 0])
    return float(assessed.sizes.sum() / analysed)


def _run_count(assessed: Assessed) -> int:
    """Into how many runs to cut a series, for them to be nearly independent (batch means)."""
    n_rows, sizes = np.count_nonzero(np.bincount(assessed.rows)), assessed.sizes[assessed.sizes > 0]
    shared = (sizes.sum() - n_rows) / max(len(sizes) - 1, 1)
    return max(int(n_rows / max(math.sqrt(n_rows), _OVERLAPS_PER_RUN * shared)), 2)


def _jackknife(assessed: Assessed, cell: Ints | slice) -> Floats:
    """The metrics without each group of rows, clusters or times (variants × groups × metrics)."""
    entries = np.arange(len(assessed.rows))[cell]
    entries = entries[assessed.variants[0].predictions.complete()[entries]]
    scheme, rows = assessed.splits.scheme, assessed.rows[entries]
    if scheme.time_order is None and scheme.unit != "blocks":
        units = rows if scheme.clusters is None else scheme.clusters[rows]
        distinct, units = np.unique(units, return_inverse=True)
        count = min(len(distinct), _MOST_JACKKNIFE_GROUPS)
        groups = units % max(count, 1)
    else:
        # The entries of a series are in time order, and depend on their neighbours.
        count = min(_run_count(assessed), len(entries), _MOST_JACKKNIFE_GROUPS)
        groups = np.arange(len(entries)) * count // max(len(entries), 1)
    values = np.empty((len(assessed.variants), count, len(assessed.metrics)))
    for at, variant in enumerate(assessed.variants):
        part = variant.predictions.take(entries)
        scorers = [metric.prepare(part) for metric in assessed.metrics] if count else []
        for block in blocks(count, len(entries)):
            weights = part.row_weights * (groups != np.arange(count)[block, None])
            values[at, block] = np.transpose([score(weights) for score in scorers])
    return values
