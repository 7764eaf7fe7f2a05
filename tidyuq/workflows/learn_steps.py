"""Fitting a model with its steps, so that no stage scores a row that it was fitted on.

Steps learn in one of two ways. Cross-fitted steps learn from one pass over inner folds, and leave
all rows to the model. The others each learn from rows of their own, which no other stage has seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.attempts import attempt, raise_if_all_failed
from tidyuq._core.checks import counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Array, Ints
from tidyuq._frames import Table
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.formula.training_rows import TrainingRows
from tidyuq.metrics.engine import Metric
from tidyuq.predictions import Outcome, Predictions
from tidyuq.resampling.inner import InnerUnits
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits
from tidyuq.workflows.calibration_rows import calibration_weights, refuse_training_rows
from tidyuq.workflows.chain import FittedChain, check_mode, through
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fit_splits import fit_splits
from tidyuq.workflows.fits import joined_estimates
from tidyuq.workflows.prepared import NO_ROWS, PreparedWorkflow
from tidyuq.workflows.step import FittedStep, Origin, Step

type AnyStep = Step | FittedStep

_SET_ASIDE_SHARE = 0.25


def learns(step: AnyStep) -> bool:
    return not isinstance(step, FittedStep)


@dataclass(frozen=True, eq=False)
class PreparedChain(PreparedWorkflow):
    """Its frame has the outcome in its own units, as the steps give it."""

    steps: Sequence[AnyStep]
    scale: Outcome
    """The outcome as the model predicts it."""
    calibration: Splits | Table | None = None

    @classmethod
    def of_model(cls, alone: PreparedWorkflow, steps: Sequence[AnyStep]) -> Self:
        frame, outcome = alone.frame, alone.frame.outcome.untransformed
        check_mode(steps, outcome)
        own = _with_outcome(frame, outcome)
        return cls(alone.description, alone.model, own, steps, frame.outcome)

    def solver(self) -> None:
        return None

    def usual_metrics(self) -> Sequence[Metric]:
        return [metric for step in self.steps for metric in step.usual_metrics()]

    def fit(
        self, rows: Ints, seed: int, scheme: Scheme | None = None, *, is_part: bool = False
    ) -> FittedWorkflow:
        frame, steps, given = self.frame, self.steps, self.calibration
        alone = PreparedWorkflow(self.description, self.model, _with_outcome(frame, self.scale))
        if not len(rows := rows[frame.usable[rows]]):
            raise TidyuqError(NO_ROWS)
        scheme = given.scheme if isinstance(given, Splits) else scheme
        if isinstance(given, Table):
            model = alone.fit(rows, seed, is_part=is_part)
            held_out = _predictions_of(given, model, alone.frame.record_of(rows))
            units = InnerUnits.of(given, held_out.positions)
            return _on_own_rows(model, steps, held_out, units, seed)

        units, aside = InnerUnits.of(frame.table, rows, scheme), rows[:0]
        unseen = [isinstance(step, Step) and step.needs_unseen_rows for step in steps]
        early = steps[: unseen.index(True)] if any(unseen) else steps
        if any(map(learns, steps)) and frame.weighting is not None:
            frame.weighting.refuse_counts()
        if any(unseen):
            shares = [1 - _SET_ASIDE_SHARE, _SET_ASIDE_SHARE]
            kept, others = units.parts(shares, seed)
            rows, aside, units, given = rows[kept], np.unique(rows[others]), units.take(kept), None
        model = alone.fit(rows, seed, scheme, is_part=is_part or any(unseen))
        if any(map(learns, early)):
            inner = given or units.splits(
                frame.table, rows, seed, _strata(self.scale, frame.y[rows])
            )
            # Within a split of the user's, the cores are already busy with the other splits.
            early = self._cross_fitted(early, alone, inner, seed, 1 if is_part else None)
        fit = FittedChain.of(model, [step for step in early if isinstance(step, FittedStep)])
        if not len(aside):
            return fit
        held_out = frame.predictions(aside, fit.predictions_in(frame, aside).estimates)
        units = InnerUnits.of(frame.table, aside, scheme)
        return _on_own_rows(fit, steps[len(early) :], held_out, units, seed)

    def _cross_fitted(
        self,
        steps: Sequence[AnyStep],
        alone: PreparedWorkflow,
        splits: Splits,
        seed: int,
        n_jobs: int | None,
    ) -> list[FittedStep]:
        fits = fit_splits(alone, seed, n_jobs, splits)
        if errors := [one.error for one in fits.attempts if one.error is not None]:
            warn(
                f"{len(errors)} of the {counted(len(fits), 'inner fit')} failed, and the steps "
                f"learn from the others. The first error: {errors[0]}"
            )
        made = fits.held_out.predictions.expressed_as(self.frame.outcome)
        held_out = self.frame.predictions(made.positions, made.estimates)
        is_usable = self.frame.usable[held_out.positions] & held_out.complete()
        held_out = held_out.take(np.flatnonzero(is_usable))
        units = InnerUnits.of(self.frame.table, held_out.positions, splits.scheme)
        predictors, fitted = self.frame.encoder.columns, []
        origin = Origin(units, seed, self.scale, predictors, fits)
        for at, step in enumerate(steps):
            fitted.append(_fitted(step, held_out, origin))
            if not any(map(learns, steps[at + 1 :])):
                continue
            if isinstance(step, FittedStep):
                held_out = _applied([step], held_out)
            else:
                held_out, entries = _out_of_fold(step, held_out, replace(origin, fits=None))
                units = origin.units.take(entries)
            origin = Origin(units, seed, self.frame.outcome, predictors)
        return fitted


def _with_outcome(frame: ModelFrame, outcome: Outcome) -> ModelFrame:
    if outcome is frame.outcome:
        return frame
    other = replace(frame, outcome=outcome, y=outcome.read(frame.table, frame.usable))
    vars(other)["encoded"] = frame.encoded  # fills the cache
    return other


def _out_of_fold(step: Step, held_out: Predictions, origin: Origin) -> tuple[Predictions, Ints]:
    """Each entry through the step as the other folds teach it, and which entries those are."""

    def one_fold(fold: tuple[Ints, Ints]) -> Predictions:
        inside, outside = fold
        own = replace(origin, units=origin.units.take(inside))
        return _applied([_fitted(step, held_out.take(inside), own)], held_out.take(outside))

    folds = origin.units.folds(origin.seed, _strata(held_out.outcome, held_out.truth))
    attempts = [attempt(one_fold, fold) for fold in folds]  # the step's final fit has warned
    raise_if_all_failed(attempts)
    parts = [one.value for one in attempts if one.value is not None]
    pairs = zip(folds, attempts, strict=True)
    entries = np.concatenate([outside for (_, outside), one in pairs if one.value is not None])
    found = replace(held_out.take(entries), estimates=joined_estimates(parts))
    return found.at_level_of(parts[0]), entries


def _on_own_rows(
    fit: FittedWorkflow,
    steps: Sequence[AnyStep],
    held_out: Predictions,
    units: InnerUnits,
    seed: int,
) -> FittedChain:
    """Add the steps, each of which learns from its own share of predictions that `fit` made."""
    count = sum(map(learns, steps))
    shares = iter(units.parts([1] * count, seed, _strata(held_out.outcome, held_out.truth)))
    fitted: list[FittedStep] = []
    for step in steps:
        if not isinstance(step, FittedStep):
            own, scale = next(shares), held_out.outcome if fitted else fit.outcome
            origin = Origin(units.take(own), seed, scale, fit.encoder.columns)
            step = _fitted(step, _applied(fitted, held_out.take(own)), origin)
        fitted.append(step)
    return FittedChain.of(fit, fitted)


def _predictions_of(table: Table, model: FittedWorkflow, trained: TrainingRows) -> Predictions:
    """The complete rows of a calibration frame, in the outcome's own units."""
    table.require(model.outcome.column, "truth")
    refuse_training_rows(table, model, trained)
    found = model.predictions(table).expressed_as(model.outcome.untransformed)
    found = replace(found, truth=found.outcome.observed(table))
    found = found.weighted_by(calibration_weights(table, None, model))
    return found.take(np.flatnonzero(found.usable()))


def _fitted(step: AnyStep, held_out: Predictions, origin: Origin) -> FittedStep:
    if isinstance(step, FittedStep):
        return step
    fitted = step.fit_from(held_out, origin)
    if not isinstance(fitted, FittedStep):
        raise TidyuqError(f"{step.summary}.fit must return a `tq.FittedStep`, not {show(fitted)}.")
    return fitted


def _applied(steps: Sequence[FittedStep], held_out: Predictions) -> Predictions:
    """Through steps that are not shown the outcomes."""
    unknown = np.full(len(held_out), held_out.outcome.missing_value)
    found = through(steps, replace(held_out, truth=unknown)).expressed_as(held_out.outcome)
    return replace(held_out, estimates=found.estimates).at_level_of(found)


def _strata(outcome: Outcome, y: Array) -> Ints | None:
    return y if outcome.mode == "classification" else None
