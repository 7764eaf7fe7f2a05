"""`Results`: candidates × splits. Fitting and every kind of validation give one."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks, padded
from tidyuq._core.attempts import Attempt, quietly, replay_warnings
from tidyuq._core.checks import counted, listing, refuse_clashes, show, suggest
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Ints
from tidyuq._frames import AnyFrame, Groups, Labels, Name, Names, Table, as_names, group_rows
from tidyuq.metrics.classification import ACCURACY, REPORTABLE_RATE
from tidyuq.metrics.engine import Metric, distinct_metrics, metrics_of
from tidyuq.metrics.numeric import RMSE, RSQ
from tidyuq.metrics.probability import BRIER_CLASS, ROC_AUC
from tidyuq.predictions import Predictions, PredictionType, prediction_columns
from tidyuq.predictions.columns import CONFIG, LEVEL
from tidyuq.resampling.inner import InnerUnits
from tidyuq.resampling.series import HORIZON, ORIGIN
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fits import Fits, HeldOut, assessment_rows
from tidyuq.workflows.grid import Configuration

_USUAL_METRICS = (RMSE, RSQ, ACCURACY, ROC_AUC, BRIER_CLASS)
# Runs of overlapping assessment sets are nearly independent at this many times the overlap.
_OVERLAPS_PER_RUN = 4
# Scoring an entry takes a dozen or two floats.
_ENTRIES_AT_ONCE = BLOCK_CELLS // 4


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to predict the held-out rows: a workflow, a calibrator or an interval method."""

    keys: Mapping[str, object]
    """The columns that tell it from the others, such as ``.method``."""
    source: Fits | HeldOut
    """Fits predict their assessment rows only when that is first asked for."""
    configuration: Configuration | None = None
    lost: Bools | None = None
    """The splits where its fit failed and another's did not. Its predictions there are missing."""

    @property
    def name(self) -> str:
        return str(self.keys.get(CONFIG) or self.keys.get(".method", ""))

    @cached_property
    def held_out(self) -> HeldOut:
        """Its predictions, in the outcome's own units."""
        if isinstance(self.source, HeldOut):
            return self.source
        made = self.source.held_out if self.lost is None else _with_missing(self.source, self.lost)
        outcome = made.predictions.outcome.untransformed
        if outcome is made.predictions.outcome:
            return made
        # The outcomes are read again, since undoing a transform would round them.
        truth = outcome.observed(self.source.frame.table)[made.rows]
        return HeldOut(replace(made.predictions.expressed_as(outcome), truth=truth), made.sizes)

    @property
    def predictions(self) -> Predictions:
        return self.held_out.predictions

    @property
    def excused(self) -> Bools:
        """The entries of the splits that it lost."""
        sizes = self.held_out.sizes
        return np.repeat(np.zeros(len(sizes), bool) if self.lost is None else self.lost, sizes)

    def take(self, positions: Ints) -> Self:
        lost = None if self.lost is None else self.lost[positions]
        return replace(self, source=self.source.take(positions), lost=lost)

    def with_rows(self, kept: Bools) -> Self:
        """With missing outcomes for the other entries, so that nothing scores them."""
        rows = self.predictions
        rows = replace(rows, truth=np.where(kept, rows.truth, rows.outcome.missing_value))
        return replace(self, source=HeldOut(rows, self.held_out.sizes))

    def columns(self) -> dict[Name, Any]:
        """Its predictions under their usual names."""
        level = None if LEVEL in self.keys else self.predictions.level
        return prediction_columns(replace(self.predictions, columns=None, level=level))


@dataclass(frozen=True, eq=False)
class Results:
    """What some candidates gave on the same splits. All of them have the same entries."""

    splits: Splits
    candidates: Sequence[Candidate]
    attempts: Sequence[Attempt[Any]]
    """Each split's errors and warnings. Of several workflows, only an error that none escaped."""
    chosen_metrics: Sequence[Metric] | None = None

    @classmethod
    def of_fits(cls, fits: Fits, metrics: Sequence[Metric] | None = None) -> Self:
        return cls(fits.splits, [Candidate({}, fits)], fits.attempts, metrics)

    @classmethod
    def of_workflows(
        cls,
        configurations: Sequence[Configuration],
        fits: Sequence[Fits],
        metrics: Sequence[Metric] | None,
    ) -> Self:
        failed = np.array([one.failed for one in fits])
        candidates = [
            Candidate(one.keys, own, one, lost if lost.any() else None)
            for one, own, lost in zip(configurations, fits, failed & ~failed.all(0), strict=True)
        ]
        attempts = [fits[at].attempts[split] for split, at in enumerate(failed.argmin(0).tolist())]
        return cls(fits[0].splits, candidates, attempts, metrics)

    def of_one_workflow(self) -> Self:
        """These results, for a use that several workflows would confuse."""
        if len(self.candidates) > 1:
            raise TidyuqError(
                "This needs the fits of one workflow, but the result has "
                f"{listing(one.name for one in self.candidates)}. Choose one with `select_best`, "
                "and give it to `fit_resamples` or `last_fit`."
            )
        return self

    @property
    def fits(self) -> Fits:
        """The fits behind a `.fit` column."""
        source = self.of_one_workflow().candidates[0].source
        assert isinstance(source, Fits)
        return source

    @property
    def held_out(self) -> HeldOut:
        """The first candidate's, whose rows, outcomes and weights are those of all."""
        return self.candidates[0].held_out

    @property
    def failed(self) -> Bools:
        return np.array([one.error is not None for one in self.attempts], bool)

    @property
    def lost(self) -> Bools:
        """Where a candidate failed and another did not (candidates × splits)."""
        none = np.zeros(len(self.splits), bool)
        return np.array([none if one.lost is None else one.lost for one in self.candidates])

    @property
    def keys(self) -> dict[str, list[object]]:
        """For each column that tells the candidates apart, its value for each of them."""
        return {key: [one.keys[key] for one in self.candidates] for key in self.candidates[0].keys}

    def key_columns(self, candidates: Ints) -> dict[str, Labels]:
        """Those columns, for a frame whose rows belong to these candidates."""
        columns = {}
        for key, values in self.keys.items():
            present = np.array([one is not None for one in values])
            known = Labels.of(list(compress(values, present)))
            columns[key] = known.with_codes(padded(known.codes, present)[candidates])
        return columns

    @cached_property
    def pieces(self) -> list[slice]:
        """Runs of splits whose predictions fit in memory, if they have yet to be made."""
        is_made = isinstance(self.candidates[0].source, HeldOut) or len(self.splits) == 1
        size = 1 if is_made else len(self.splits[len(self.splits) // 2].assessment_rows)
        return list(blocks(len(self.splits), size, _ENTRIES_AT_ONCE))

    def in_pieces(self) -> Iterator[tuple[Ints, Self]]:
        """The positions and results of each piece's splits, less those that failed."""
        for span in self.pieces:
            if len(positions := span.start + np.flatnonzero(~self.failed[span])):
                yield positions, self.take(positions)

    @cached_property
    def specimen(self) -> Sequence[Predictions]:
        """Some of each candidate's predictions, which show what it predicts."""
        if len(self.pieces) == 1:
            return [one.predictions for one in self.candidates]
        firsts = (self.lost | self.failed).argmin(axis=1)[:, None]
        parts = map(Candidate.take, self.candidates, firsts, strict=True)
        return quietly(lambda: [one.predictions for one in parts])

    @property
    def types(self) -> set[PredictionType]:
        """What any candidate predicts."""
        return {kind for one in self.specimen for kind in one.estimates}

    @property
    def metrics(self) -> Sequence[Metric]:
        chosen = self.chosen_metrics or self._usual_metrics()
        # Metrics of classes score only the rows that are decided, so the share of those is given.
        if "equivocal" in self.types and any(one.reads == "class" for one in chosen):
            return list(dict.fromkeys([*chosen, REPORTABLE_RATE]))
        return chosen

    def _usual_metrics(self) -> list[Metric]:
        by_workflow: dict[str, Iterable[Metric]] = {}
        for one in self.candidates:
            of_steps = one.source.usual_metrics() if isinstance(one.source, Fits) else ()
            by_name = {metric.name: metric for metric in (*_USUAL_METRICS, *of_steps)}
            by_workflow[one.configuration.family if one.configuration else ""] = by_name.values()
        types = self.types
        return [one for one in all_metrics(by_workflow) if one.reads in types]

    @cached_property
    def unshared(self) -> Bools:
        """The entries that some candidates predict and others do not, though their fits worked."""
        by_some, not_by_all = np.zeros((2, len(self.held_out.rows)), bool)
        for one in self.candidates:
            if (complete := one.predictions.complete()).any():
                by_some |= complete
                not_by_all |= ~complete & ~one.excused
        return np.asarray(by_some & not_by_all)

    @cached_property
    def has_unshared(self) -> bool:
        """`unshared.any()`, with no more predictions in memory than one piece has."""
        if len(self.pieces) == 1:
            return bool(self.unshared.any())
        return any(piece.unshared.any() for _, piece in self.in_pieces())

    def on_shared_rows(self) -> Self:
        """So that no candidate gains by skipping hard rows."""
        if not self.has_unshared:
            return self
        candidates = [one.with_rows(~self.unshared) for one in self.candidates]
        return replace(self, candidates=candidates, chosen_metrics=self.metrics)

    def units(self, entries: Ints) -> Ints:
        """For some entries, codes from 0 of what is independent: rows, groups or runs of time."""
        found = InnerUnits.of(self.splits.table, self.held_out.rows[entries], self.splits.scheme)
        if not found.in_time:
            return found.codes
        return found.codes * min(self.run_count, len(found)) // max(len(found), 1)

    @cached_property
    def run_count(self) -> int:
        """Into how many runs to cut a series, for them to be nearly independent (batch means)."""
        n_rows = np.count_nonzero(np.bincount(self.held_out.rows))
        sizes = self.held_out.sizes[self.held_out.sizes > 0]
        shared = (sizes.sum() - n_rows) / max(len(sizes) - 1, 1)
        return max(int(n_rows / max(math.sqrt(n_rows), _OVERLAPS_PER_RUN * shared)), 2)

    def take(self, positions: Ints) -> Self:
        """The results of some of the splits."""
        return replace(
            self,
            splits=self.splits.take(positions),
            candidates=[one.take(positions) for one in self.candidates],
            attempts=[self.attempts[at] for at in positions],
        )

    def emptied(self, skipped: Bools) -> Self:
        """With no predictions for the splits that are skipped."""
        candidates = [replace(one, source=one.held_out.emptied(skipped)) for one in self.candidates]
        return replace(self, candidates=candidates)

    def prediction_frame(self, by: Names | None = None, *, with_ids: bool = True) -> AnyFrame:
        """A block of rows for each candidate, with the ids, ``.row`` and the data's columns."""
        table, held_out = self.splits.table, self.held_out
        weighting = held_out.predictions.weighting
        carried = [held_out.predictions.outcome.column, *([weighting.column] if weighting else [])]
        keys = self.key_columns(np.arange(len(self.candidates)))
        parts = [
            one.columns()
            | {key: values[np.full(len(held_out.rows), at)] for key, values in keys.items()}
            for at, one in enumerate(self.candidates)
        ]
        ids = self.splits.id_columns(held_out.owners) if with_ids else {}
        numbers = self.splits.numbers[held_out.owners]
        own = self.splits.scheme.assessment_columns(table, numbers, held_out.rows)
        carried += [table.require(name, "by") for name in as_names(by) if name not in own]
        ids = {**ids, **own}
        refuse_clashes(carried, [*ids, ".row", *(name for part in parts for name in part)])
        shared: dict[Any, Any] = {
            **ids,
            ".row": held_out.rows,
            **{name: table.series(name, held_out.rows) for name in carried},
        }
        frames = [table.backend.build({**shared, **part}) for part in parts]
        return frames[0] if len(frames) == 1 else table.backend.stack(frames)

    def groups(self, by: Names | None) -> Groups:
        """Of the data's rows; or of the entries, if they differ by origin or horizon."""
        if {ORIGIN, HORIZON}.isdisjoint(as_names(by)):
            return group_rows(self.splits.table, by)
        first = replace(self, candidates=self.candidates[:1])
        return group_rows(Table.of(first.prediction_frame(by, with_ids=False)), by)

    def entry_groups(self, groups: Groups) -> Ints:
        """Each entry's code among `groups`."""
        are_rows = groups.table is self.splits.table
        return groups.codes[self.held_out.rows] if are_rows else groups.codes

    def notes(self, position: int) -> list[tuple[int, str, str]]:
        """One split's errors and warnings, each after the position of its workflow."""
        fits = [one.source for one in self.candidates if isinstance(one.source, Fits)]
        attempts = [one.attempts[position] for one in fits] or [self.attempts[position]]
        return [(at, *note) for at, one in enumerate(attempts) for note in _notes_of(one)]

    def note_frame(self, *, with_ids: bool = True) -> AnyFrame:
        notes = [(at, *note) for at in range(len(self.splits)) for note in self.notes(at)]
        positions, candidates = np.array([note[:2] for note in notes], np.intp).reshape(-1, 2).T
        keys = {CONFIG: self.key_columns(candidates)[CONFIG]} if CONFIG in self.keys else {}
        return self.splits.table.backend.build(
            {
                **(self.splits.id_columns(positions) if with_ids else {}),
                **keys,
                "type": Labels.of([kind for *_, kind, _ in notes]),
                "note": Labels.of([text for *_, text in notes]),
            }
        )


def all_metrics(by_owner: Mapping[str, Iterable[Metric]]) -> list[Metric]:
    """Each metric once. Different ones of one name, such as two costs, gain their owner's name."""
    owners: dict[Metric, str] = {}
    for owner, metrics in by_owner.items():
        for metric in metrics:
            owners.setdefault(metric, owner)
    uses = Counter(metric.name for metric in owners)
    return [
        replace(metric, name=f"{metric.name} ({owner})") if uses[metric.name] > 1 else metric
        for metric, owner in owners.items()
    ]


def metrics_among(known: Iterable[Metric], asked: object) -> list[Metric]:
    """The metrics that were asked for: as functions or, if they are `known`, by name."""
    own, chosen = {one.name: one for one in known}, list[Metric]()
    for one in asked if isinstance(asked, list | tuple) and asked else [asked]:
        if isinstance(one, str) and one not in own:
            raise TidyuqError(
                f"The result has no metric {show(one)}. {suggest(one, own)} For another, give the "
                "function itself, such as `tq.mae`."
            )
        chosen += [own[one]] if isinstance(one, str) else metrics_of(one)
    return list(distinct_metrics(chosen))


def _with_missing(fits: Fits, lost: Bools) -> HeldOut:
    """The held-out predictions, with missing ones for these of the splits that failed."""
    rows, sizes = assessment_rows(fits.splits, fits.failed & ~lost)
    if fits.failed.all():
        outcome = fits.frame.outcome
        nothing = outcome.missing_estimates(outcome.types[:1], len(rows))
        return HeldOut(fits.frame.predictions(rows, nothing), sizes)
    made, present = fits.held_out.predictions, np.repeat(~lost, sizes)
    estimates = {kind: padded(one, present) for kind, one in made.estimates.items()}
    return HeldOut(fits.frame.predictions(rows, estimates).at_level_of(made), sizes)


def report_attempts(attempts: Sequence[Attempt[Any]], noun: str) -> None:
    """Pass on the splits' warnings, and count their failures."""
    errors = [one.error for one in attempts if one.error is not None]
    replay_warnings(attempts)
    if errors:
        warn(
            f"{len(errors):,} of {counted(len(attempts), noun)} failed, and those splits are "
            f"skipped; `collect_notes` lists them. The first error: {errors[0]}"
        )


def _notes_of(attempt: Attempt[Any]) -> list[tuple[str, str]]:
    error = attempt.error
    errors = [] if error is None else [("error", f"{type(error).__name__}: {error}")]
    return errors + [("warning", message) for _, message in attempt.warnings]
