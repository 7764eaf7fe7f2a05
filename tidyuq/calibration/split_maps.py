"""The maps that each split learns from its analysis rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tidyuq._frames import Groups
from tidyuq._kernels.segments import rows_by_code
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import Attempt, progress
from tidyuq.calibration.maps import Map
from tidyuq.calibration.method import Method, guarded, shortage
from tidyuq.calibration.raw_scores import RawScores
from tidyuq.calibration.sample import Batch, Sample
from tidyuq.resampling.runs import Runs
from tidyuq.resampling.split import Splits
from tidyuq.workflows.held_out import HeldOut

Weigh = Callable[[Ints], Iterable[Floats]]
"""From rows to their weights, in blocks of splits."""


def maps_by_split(
    methods: Sequence[Method],
    raw: RawScores,
    splits: Splits,
    targets: HeldOut,
    groups: Groups,
    repeats: Ints,
    entry_repeats: Ints,
) -> Iterator[tuple[int, Ints | slice, Sequence[Attempt[Map]]]]:
    """For each split and group: the assessed entries, and each method's map for them.

    A split learns only from the entries that are of its own repeat.
    """
    if not methods:
        return
    usable = raw.predictions.complete()
    with progress(len(repeats) * len(groups), "Calibrating") as advance:
        for repeat in np.unique(repeats):
            positions = np.flatnonzero(repeats == repeat)
            members = np.flatnonzero(usable & (entry_repeats == repeat))
            for run, analysed, weigh in _runs(splits.take(positions), raw, members):
                by_group = rows_by_code(groups.codes[raw.rows[analysed]], len(groups))
                entries = [_entries_by_group(targets, at, groups) for at in positions[run].tolist()]
                for group, within in enumerate(by_group):
                    sample = raw.sample(analysed[within], groups, group, methods)
                    learnt = _learn(methods, *sample, weigh, len(entries))
                    for at, own, attempts in zip(positions[run], entries, learnt, strict=True):
                        if group in own:
                            yield int(at), own[group], attempts
                        advance(1)


def _runs(splits: Splits, raw: RawScores, members: Ints) -> Iterator[tuple[slice, Ints, Weigh]]:
    """Some of the splits, the members that any of them analyses, and the weights of their rows."""
    runs, done = Runs.if_quicker(splits), 0
    if runs is None:
        yield slice(None), members, splits.weight_blocks
        return
    member_rows = raw.rows[members]
    for rows, weights in runs:
        is_analysed = np.zeros(len(splits.table), bool)
        is_analysed[rows] = True
        run, done = slice(done, done + len(weights)), done + len(weights)
        yield run, members[is_analysed.take(member_rows)], partial(_of_rows, weights, rows)


def _of_rows(weights: Floats, ascending: Ints, rows: Ints) -> list[Floats]:
    return [weights.take(ascending.searchsorted(rows), axis=1)]


def _entries_by_group(targets: HeldOut, position: int, groups: Groups) -> dict[int, Ints | slice]:
    span = targets.entries(position)
    if not groups.names:
        return {0: span}
    parts = rows_by_code(groups.codes[targets.rows[span]], len(groups))
    return {group: span.start + part for group, part in enumerate(parts) if len(part)}


def _learn(
    methods: Sequence[Method],
    sample: Sample,
    rows: Ints,
    shares: Floats | None,
    weigh: Weigh,
    count: int,
) -> Iterator[Sequence[Attempt[Map]]]:
    """For each of `count` splits, each method's map from what it analyses of the sample."""
    if not len(rows):
        yield from [[Attempt(None, shortage(sample, []))] * len(methods)] * count
        return
    learners = [guarded(method, sample) for method in methods]
    for weights in weigh(rows):
        batch = Batch.of(sample, weights if shares is None else weights * shares)
        yield from zip(*(learn(batch) for learn in learners), strict=True)
