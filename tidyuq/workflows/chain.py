"""A fitted model with steps after it, which stands wherever the model alone would."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np

from tidyuq._core.checks import counted, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints, field_values
from tidyuq._frames import AnyFrame, Table
from tidyuq.formula.encoding import Encoded
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.predictions import Estimates, Outcome, Predictions, PredictionType
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.step import FittedStep, Stage, check_order

_COLUMN_ORDER: tuple[PredictionType, ...] = get_args(PredictionType.__value__)


@dataclass(frozen=True, eq=False)
class FittedChain(FittedWorkflow):
    """Its `outcome` has no transform, since steps work in the outcome's own units."""

    scale: Outcome | None = None
    """The outcome as the model predicts it."""

    @classmethod
    def of(cls, fit: FittedWorkflow, steps: Sequence[FittedStep]) -> Self:
        """These steps after all that `fit` does."""
        scale = fit.scale if isinstance(fit, FittedChain) else fit.outcome
        own: dict[str, Any] = {"outcome": fit.outcome.untransformed, "steps": (*fit.steps, *steps)}
        chain = cls(**field_values(fit, FittedWorkflow) | own, scale=scale)
        for step in steps:
            step.check_input(chain.outcome, chain.types)
        return chain

    @cached_property
    def alone(self) -> FittedWorkflow:
        """The model without the steps."""
        own: dict[str, Any] = {"outcome": self.scale, "steps": ()}
        return FittedWorkflow(**field_values(self, FittedWorkflow) | own)

    @property
    def types(self) -> tuple[PredictionType, ...]:
        own = self.alone.types
        if any("predictions" in step.changes for step in self.steps):
            own = (*(kind for kind in own if kind != "score"), self.outcome.main_type)
        return tuple(dict.fromkeys(own))

    @property
    def least(self) -> float:
        return float(self.alone.outcome.to_own_units(np.array(self.alone.least)))

    def predictions(
        self, table: Table, types: Collection[PredictionType] | None = None
    ) -> Predictions:
        return self._finished(self.alone.predictions(table, self._model_types(types)))

    def predictions_in(
        self, frame: ModelFrame, rows: Ints, types: Collection[PredictionType] | None = None
    ) -> Predictions:
        return self._finished(self.alone.predictions_in(frame, rows, self._model_types(types)))

    def estimates_in(
        self, frame: ModelFrame, rows: Ints, types: Collection[PredictionType]
    ) -> Estimates:
        return self.predictions_in(frame, rows, types).only(*types).estimates

    def details(self, table: Table, kind: str) -> AnyFrame:
        if changing := [step for step in self.steps if "predictions" in step.changes]:
            raise TidyuqError(
                f"`type={show(kind)}` describes the model's own predictions, which a step replaces "
                f"({changing[0].summary}). Ask a fit of the workflow without that step."
            )
        return self.alone.details_after(self._finished, table, kind)

    def encode(self, table: Table) -> Encoded:
        # Whatever goes from the model's input straight to the model would skip the steps.
        raise skips_steps("This", self.steps)

    def _model_types(self, asked: Collection[PredictionType] | None) -> list[PredictionType]:
        wanted = {*self.alone.usual_types, *(asked or ())}
        wanted.update(kind for step in self.steps for kind in step.further_types())
        return [kind for kind in self.alone.types if kind in wanted]

    def _finished(self, predictions: Predictions) -> Predictions:
        again = [step for step in self.steps[:-1] if step.is_constraint]
        predictions = through([*self.steps, *again], predictions.expressed_as(self.outcome))
        estimates = predictions.estimates
        estimates = {kind: estimates[kind] for kind in _COLUMN_ORDER if kind in estimates}
        if self.outcome.mode == "regression":
            least = self.least
            estimates = {kind: np.maximum(values, least) for kind, values in estimates.items()}
        return replace(predictions, estimates=estimates)


def skips_steps(subject: str, steps: Sequence[Stage]) -> TidyuqError:
    """The error of a function that works on the model itself."""
    return TidyuqError(
        f"{subject} works on the model itself, and would skip its step ({steps[0].summary}). Use "
        "the workflow without steps, or a fit of that."
    )


def through(steps: Sequence[FittedStep], predictions: Predictions) -> Predictions:
    """The predictions after each of the steps in turn, all in the outcome's own units."""
    for at, step in enumerate(steps):
        old, predictions = predictions, step.apply(predictions)
        if not isinstance(predictions, Predictions) or {
            len(values) for values in predictions.estimates.values()
        } != {len(old)}:
            raise TidyuqError(
                f"{step.summary}.apply must return `tq.Predictions` for the same "
                f"{counted(len(old), 'row')}, as `with_estimates` does, not {show(predictions)}."
            )
        if at and not _same_probabilities(old, predictions):
            check_order(steps[:at], step, ("predictions",))  # a user's step may not have said so
    return predictions


def _same_probabilities(old: Predictions, new: Predictions) -> bool:
    before, after = old.estimates.get("prob"), new.expressed_as(old.outcome).estimates.get("prob")
    return before is None or after is None or np.array_equal(before, after, equal_nan=True)


def check_mode(steps: Sequence[Stage], outcome: Outcome) -> None:
    """Raise if a step is for numbers and the model predicts classes, or the reverse."""
    for step in steps:
        if step.mode not in (None, outcome.mode):
            needed, found = ("classes", "numbers")[:: 1 if step.mode == "classification" else -1]
            raise TidyuqError(
                f"A step ({step.summary}) needs predicted {needed}, but the model predicts "
                f"{show(outcome.column)} as {found}. `add_intervals` and `add_range` are for "
                "numbers; `add_threshold` and `add_sets` are for classes."
            )
