"""The maps that each split learns from its analysis rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidyuq._frames import Groups
from tidyuq._kernels.segments import rows_by_code
from tidyuq._objects import Ints
from tidyuq._parallel import Attempt, progress
from tidyuq.calibration.maps import Map
from tidyuq.calibration.method import Method, guarded, shortage
from tidyuq.calibration.pool import Pool
from tidyuq.calibration.sample import Batch
from tidyuq.fitting.assessed import Assessed
from tidyuq.resampling.split import Splits


def maps_by_split(
    methods: Sequence[Method],
    pool: Pool,
    targets: Assessed,
    groups: Groups,
    repeats: Ints,
    entry_repeats: Ints,
) -> Iterator[tuple[int, Ints | slice, Sequence[Attempt[Map]]]]:
    """For each split and group: the assessed entries, and each method's map for them.

    A split learns only from the pool's entries that are of its own repeat.
    """
    if not methods:
        return
    usable = pool.predictions.complete()
    with progress(len(repeats) * len(groups), "Calibrating") as advance:
        for repeat in np.unique(repeats):
            positions = np.flatnonzero(repeats == repeat)
            splits = targets.splits.take(positions)
            members = np.flatnonzero(usable & (entry_repeats == repeat))
            by_group = rows_by_code(groups.codes[pool.rows[members]], len(groups))
            entries = [_entries_by_group(targets, at, groups) for at in positions.tolist()]
            for group, within in enumerate(by_group):
                learnt = _learn_group(methods, pool, splits, members[within], groups, group)
                for position, own, attempts in zip(positions, entries, learnt, strict=True):
                    if group in own:
                        yield int(position), own[group], attempts
                    advance(1)


def _entries_by_group(targets: Assessed, position: int, groups: Groups) -> dict[int, Ints | slice]:
    span = targets.entries(position)
    if not groups.names:
        return {0: span}
    parts = rows_by_code(groups.codes[targets.rows[span]], len(groups))
    return {group: span.start + part for group, part in enumerate(parts) if len(part)}


def _learn_group(
    methods: Sequence[Method], pool: Pool, splits: Splits, members: Ints, groups: Groups, group: int
) -> Iterator[Sequence[Attempt[Map]]]:
    """For each split, each method's map from the members that it analyses."""
    sample, rows, shares = pool.sample(members, groups, group, methods)
    if not len(members):
        yield from [[Attempt(None, shortage(sample, []))] * len(methods)] * len(splits)
        return
    learners = [guarded(method, sample) for method in methods]
    for weights in splits.weight_blocks(rows):
        batch = Batch.of(sample, weights if shares is None else weights * shares)
        yield from zip(*(learn(batch) for learn in learners), strict=True)
