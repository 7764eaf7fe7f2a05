"""`Results`: candidates × splits. Fitting and every kind of validation give one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._core.attempts import Attempt, replay_warnings
from tidyuq._core.checks import counted, refuse_clashes
from tidyuq._core.errors import warn
from tidyuq._core.objects import Bools, Ints
from tidyuq._frames import AnyFrame, Labels, Name, Names, as_names
from tidyuq.metrics.classification import ACCURACY, REPORTABLE_RATE
from tidyuq.metrics.engine import Metric
from tidyuq.metrics.numeric import RMSE, RSQ
from tidyuq.metrics.probability import BRIER_CLASS, ROC_AUC
from tidyuq.predictions import Predictions, PredictionType, prediction_columns
from tidyuq.predictions.columns import LEVEL
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fits import Fits, HeldOut

_USUAL_METRICS = (RMSE, RSQ, ACCURACY, ROC_AUC, BRIER_CLASS)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to predict the held-out rows: a workflow, a calibrator or an interval method."""

    keys: Mapping[str, object]
    """The columns that tell it from the others, such as ``.method``."""
    source: Fits | HeldOut
    """Fits predict their assessment rows only when that is first asked for."""

    @cached_property
    def held_out(self) -> HeldOut:
        """Its predictions, in the outcome's own units."""
        if isinstance(self.source, HeldOut):
            return self.source
        made = self.source.held_out
        outcome = made.predictions.outcome.untransformed
        if outcome is made.predictions.outcome:
            return made
        # The outcomes are read again, since undoing a transform would round them.
        truth = outcome.observed(self.source.frame.table)[made.rows]
        return HeldOut(replace(made.predictions.expressed_as(outcome), truth=truth), made.sizes)

    @property
    def predictions(self) -> Predictions:
        return self.held_out.predictions

    def columns(self) -> dict[Name, Any]:
        """Its predictions under their usual names, and then its keys."""
        level = None if LEVEL in self.keys else self.predictions.level
        columns = prediction_columns(replace(self.predictions, columns=None, level=level))
        for key, value in self.keys.items():
            columns[key] = Labels.constant(value, len(self.predictions))
        return columns


@dataclass(frozen=True, eq=False)
class Results:
    """What some candidates gave on the same splits. All of them predict the same entries."""

    splits: Splits
    candidates: Sequence[Candidate]
    attempts: Sequence[Attempt[Any]]
    """Each split's errors and warnings."""
    chosen_metrics: Sequence[Metric] | None = None

    @classmethod
    def of_fits(cls, fits: Fits, metrics: Sequence[Metric] | None = None) -> Self:
        return cls(fits.splits, [Candidate({}, fits)], fits.attempts, metrics)

    @property
    def fits(self) -> Fits:
        """The fits behind a `.fit` column."""
        (candidate,) = self.candidates
        assert isinstance(candidate.source, Fits)
        return candidate.source

    @property
    def held_out(self) -> HeldOut:
        """The first candidate's, whose rows, outcomes and weights are those of all."""
        return self.candidates[0].held_out

    @property
    def failed(self) -> Bools:
        return np.array([one.error is not None for one in self.attempts], bool)

    @property
    def keys(self) -> dict[str, list[object]]:
        """For each column that tells the candidates apart, its value for each of them."""
        return {key: [one.keys[key] for one in self.candidates] for key in self.candidates[0].keys}

    @property
    def types(self) -> set[PredictionType]:
        """What every candidate predicts."""
        return set.intersection(*(set(one.predictions.estimates) for one in self.candidates))

    @property
    def metrics(self) -> Sequence[Metric]:
        chosen = self.chosen_metrics or self._usual_metrics()
        # Metrics of classes score only the rows that are decided, so the share of those is given.
        abstains = any("equivocal" in one.predictions.estimates for one in self.candidates)
        if abstains and any(one.reads == "class" for one in chosen):
            return list(dict.fromkeys([*chosen, REPORTABLE_RATE]))
        return chosen

    def _usual_metrics(self) -> list[Metric]:
        sources = [one.source for one in self.candidates if isinstance(one.source, Fits)]
        usual = [*_USUAL_METRICS, *(one for fits in sources for one in fits.usual_metrics())]
        return list({one.name: one for one in usual if one.reads in self.types}.values())

    def take(self, positions: Ints) -> Self:
        """The results of some of the splits."""
        return replace(
            self,
            splits=self.splits.take(positions),
            candidates=[Candidate(one.keys, one.source.take(positions)) for one in self.candidates],
            attempts=[self.attempts[at] for at in positions],
        )

    def emptied(self, skipped: Bools) -> Self:
        """With no predictions for the splits that are skipped."""
        candidates = [Candidate(one.keys, one.held_out.emptied(skipped)) for one in self.candidates]
        return replace(self, candidates=candidates)

    def prediction_frame(self, by: Names | None = None, *, with_ids: bool = True) -> AnyFrame:
        """A block of rows for each candidate, with the ids, ``.row`` and the data's columns."""
        table, held_out = self.splits.table, self.held_out
        weighting = held_out.predictions.weighting
        carried = [held_out.predictions.outcome.column, *([weighting.column] if weighting else [])]
        carried += [table.require(name, "by") for name in as_names(by)]
        blocks = [one.columns() for one in self.candidates]
        ids = self.splits.id_columns(held_out.owners) if with_ids else {}
        refuse_clashes(carried, [*ids, ".row", *(name for block in blocks for name in block)])
        shared: dict[Any, Any] = {
            **ids,
            ".row": held_out.rows,
            **{name: table.series(name, held_out.rows) for name in carried},
        }
        frames = [table.backend.build({**shared, **block}) for block in blocks]
        return frames[0] if len(frames) == 1 else table.backend.stack(frames)

    def note_frame(self, *, with_ids: bool = True) -> AnyFrame:
        notes = [
            (position, kind, text)
            for position, one in enumerate(self.attempts)
            for kind, text in notes_of(one)
        ]
        positions = np.array([position for position, _, _ in notes], np.intp)
        return self.splits.table.backend.build(
            {
                **(self.splits.id_columns(positions) if with_ids else {}),
                "type": Labels.of([kind for _, kind, _ in notes]),
                "note": Labels.of([text for _, _, text in notes]),
            }
        )


def report_attempts(attempts: Sequence[Attempt[Any]], noun: str) -> None:
    """Pass on the splits' warnings, and count their failures."""
    errors = [one.error for one in attempts if one.error is not None]
    replay_warnings(attempts)
    if errors:
        warn(
            f"{len(errors):,} of {counted(len(attempts), noun)} failed, and those splits are "
            f"skipped; `collect_notes` lists them. The first error: {errors[0]}"
        )


def notes_of(attempt: Attempt[Any]) -> list[tuple[str, str]]:
    error = attempt.error
    errors = [] if error is None else [("error", f"{type(error).__name__}: {error}")]
    return errors + [("warning", message) for _, message in attempt.warnings]
