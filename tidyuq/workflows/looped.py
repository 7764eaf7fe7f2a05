"""Fits made one at a time, by any model's own `fit` or by the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tidyuq._core.attempts import Attempt, attempt, replay_warnings
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import run_each
from tidyuq._frames import Table
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.metrics.engine import Metric
from tidyuq.models.coefficients import Baseline, Coefficients
from tidyuq.models.solver import LinearSolver
from tidyuq.predictions import Predictions, PredictionType, is_missing
from tidyuq.resampling.split import OneSplit, Splits
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fits import (
    NO_FITS,
    BlockPredictor,
    Fits,
    HeldOut,
    SplitModels,
    assessment_rows,
    joined_estimates,
)
from tidyuq.workflows.prepared import PreparedWorkflow


@dataclass(frozen=True, eq=False)
class SeparateModels(SplitModels):
    """One fitted workflow for each model."""

    fits: Sequence[FittedWorkflow]

    @classmethod
    def of(cls, fits: Fits) -> Self:
        """From the splits whose fit did not fail."""
        made = [fit for position in range(len(fits)) if (fit := fits.fit(position)) is not None]
        return cls(fits.frame.outcome, fits.description, made)

    def __len__(self) -> int:
        return len(self.fits)

    def predictor(self, table: Table, kind: PredictionType = "numeric") -> BlockPredictor:
        first = self.fits[0]
        if first.steps:
            return partial(self._through_steps, table, kind)
        encoded = first.encode(table)
        shares_input = all(fit.encoder is first.encoder for fit in self.fits)

        def predict(block: slice) -> Floats:
            rows = np.arange(len(table))[block]
            if shares_input:
                return np.stack([fit.estimates(encoded, [kind], rows)[kind] for fit in self.fits])
            part = table.take(rows)
            return np.stack(
                [fit.estimates(fit.encoder.encode_new(part), [kind])[kind] for fit in self.fits]
            )

        return predict

    def _through_steps(self, table: Table, kind: PredictionType, block: slice) -> Floats:
        part = table.take(np.arange(len(table))[block])
        return np.stack([fit.predictions(part).estimates[kind] for fit in self.fits])


@dataclass(frozen=True, eq=False)
class _Kept:
    """What is kept of one split's work: its fit, or else all that is read from one."""

    fit: FittedWorkflow | None
    held_out: Predictions | None = None
    coefficients: Coefficients | None = None


@dataclass(frozen=True, eq=False)
class LoopedFits(Fits):
    """The route for any model."""

    prepared: PreparedWorkflow | None
    """None for fits that the user made."""
    results: Sequence[Attempt[_Kept]]

    @classmethod
    def given(
        cls, fits: Sequence[FittedWorkflow | None], splits: Splits, refit: Callable[[Splits], Fits]
    ) -> Self:
        """Fits that the user made for these splits, at least one of which is not None."""
        first, table = next(fit for fit in fits if fit is not None), splits.table
        usable = ~table.missing(first.outcome.column)
        usable &= first.encoder.encode(table).predictable(first.accepts_missing)
        y = first.outcome.read(table, usable)
        frame = ModelFrame(
            table, first.outcome, first.encoder, y, usable & ~is_missing(y), first.accepts_missing
        )
        lacking: Attempt[_Kept] = Attempt(None, TidyuqError("This split has no fit."))
        results = [lacking if fit is None else Attempt(_Kept(fit)) for fit in fits]
        return cls(first.description, frame, splits, splits.scheme.seed or 0, refit, None, results)

    @property
    def attempts(self) -> Sequence[Attempt[_Kept]]:
        return self.results

    @cached_property
    def held_out(self) -> HeldOut:
        made = np.flatnonzero(~self.failed).tolist()
        attempts = run_each(self._held_out_of, made, label="Predicting", n_jobs=1)
        for position, one in zip(made, attempts, strict=True):
            if one.error is not None:
                raise TidyuqError(
                    f"The fit of {self.splits.name(position)} cannot predict its assessment rows: "
                    f"{type(one.error).__name__}: {one.error}"
                ) from one.error
        replay_warnings(attempts)
        parts = [one.value for one in attempts if one.value is not None]
        if not parts:
            raise TidyuqError(NO_FITS)
        rows, sizes = assessment_rows(self.splits, self.failed)
        predictions = self.frame.predictions(rows, joined_estimates(parts))
        return HeldOut(predictions.at_level_of(parts[0]), sizes)

    @cached_property
    def solver(self) -> LinearSolver | None:
        return None if self.prepared is None else self.prepared.solver()

    def usual_metrics(self) -> Sequence[Metric]:
        return () if self.prepared is None else self.prepared.usual_metrics()

    def fit(self, position: int) -> FittedWorkflow | None:
        kept = self.results[position].value
        if kept is not None and kept.fit is None:
            raise TidyuqError(
                "This needs the fitted models, which `save_fits=False` discarded. Run "
                "`fit_resamples` again with `save_fits=True`."
            )
        return None if kept is None else kept.fit

    def models(self) -> SeparateModels:
        return SeparateModels.of(self)

    def take(self, positions: Ints) -> Self:
        results = [self.results[at] for at in positions]
        return replace(self, splits=self.splits.take(positions), results=results)

    def _held_out_of(self, position: int) -> Predictions:
        kept = self.results[position].value
        assert kept is not None
        if kept.held_out is not None:
            return kept.held_out
        assert kept.fit is not None
        return _assess(self.frame, self.splits[position], kept.fit)

    @cached_property
    def _baselines(self) -> dict[str, Baseline] | None:
        """The reference levels of the fit on all rows, unless that fails."""
        whole = attempt(lambda splits: self.refit(splits).fit(0), self.splits.apparent()).value
        return None if whole is None else whole.fitted.coefficients().baselines

    def _comparable(self, one: Coefficients) -> Coefficients:
        """An encoder whose rows lack the reference level drops another, which changes its terms."""
        usual = self._baselines
        if usual is None:
            return one
        return one.only(
            np.array([one.baselines.get(term) == usual.get(term) for term in one.terms])
        )

    def _raw_coefficients(self) -> Coefficients:
        found = {
            position: one.value.coefficients or self.fit(position).fitted.coefficients()  # type: ignore[union-attr]
            for position, one in enumerate(self.results)
            if one.value is not None
        }
        if any(one.baselines for one in found.values()):
            found = {position: self._comparable(one) for position, one in found.items()}
        # Preprocessing can give different splits different terms.
        columns: dict[tuple[str, str], int] = {}
        places: dict[int, Ints] = {}
        last = None
        for position, one in found.items():
            if last is None or (one.terms, one.classes) != (last.terms, last.classes):
                keys = zip(one.terms, one.classes or one.terms, strict=True)
                own = np.array([columns.setdefault(key, len(columns)) for key in keys], np.intp)
            places[position], last = own, one
        estimates, errors = np.full((2, len(self), len(columns)), np.nan)
        for position, one in found.items():
            estimates[position, places[position]] = one.estimates
            errors[position, places[position]] = (
                np.nan if one.std_errors is None else one.std_errors
            )
        first = next(iter(found.values()))
        return Coefficients(
            [term for term, _ in columns],
            estimates,
            None if first.std_errors is None else errors,
            event=first.event,
            classes=None if first.classes is None else [owner for _, owner in columns],
        )


def fit_one_by_one(
    workflows: Sequence[PreparedWorkflow],
    splits: Splits,
    seed: int,
    n_jobs: int | None,
    save_fits: bool,
) -> list[list[Attempt[_Kept]]]:
    """Each workflow's attempts, split by split, from one pool of workers."""
    job = partial(_fit_and_assess, workflows, splits, seed, save_fits)
    tasks = range(len(splits) * len(workflows))
    done = run_each(job, tasks, label="Fitting", n_jobs=n_jobs, may_spread=True)
    # Workers send back copies; the table-wide parts are better shared.
    return [
        [_sharing(prepared.frame, one) for one in done[at :: len(workflows)]]
        for at, prepared in enumerate(workflows)
    ]


def _fit_and_assess(
    workflows: Sequence[PreparedWorkflow], splits: Splits, seed: int, save_fits: bool, task: int
) -> _Kept:
    # Workflows take turns, so that any run of tasks has its share of the slow ones.
    position, at = divmod(task, len(workflows))
    frame, split = workflows[at].frame, splits[position]
    fit = workflows[at].fit_split(split, seed)
    if not save_fits:
        coefficients = attempt(lambda one: one.fitted.coefficients(), fit).value
        return _Kept(None, _assess(frame, split, fit), coefficients)
    # One workflow's bootstraps are mostly wanted for their coefficients, so their predictions wait
    # until asked for. Raw columns do not wait: an unseen level in them can make a prediction fail.
    is_alone = len(workflows) == 1 and not isinstance(frame.encoded.x, Table)
    waits = is_alone and splits.scheme.kind == "bootstrap"
    return _Kept(fit, None if waits else _assess(frame, split, fit))


def _assess(frame: ModelFrame, split: OneSplit, fit: FittedWorkflow) -> Predictions:
    # Without the table, which a worker would send back.
    return replace(fit.predictions_in(frame, split.assessment_rows), table=None, rows=None)


def _sharing(frame: ModelFrame, result: Attempt[_Kept]) -> Attempt[_Kept]:
    kept = result.value
    if kept is None or kept.fit is None or kept.fit.outcome is frame.outcome:
        return result
    encoder = kept.fit.encoder if kept.fit.encoder.is_fit_specific else frame.encoder
    fit = replace(kept.fit, outcome=frame.outcome, encoder=encoder)
    return replace(result, value=replace(kept, fit=fit))
