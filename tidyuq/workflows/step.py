"""`Step` and `FittedStep`: what happens to predictions after the model has made them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name
from tidyuq.metrics.engine import Metric
from tidyuq.predictions import Mode, Outcome, Predictions, PredictionType
from tidyuq.resampling.inner import InnerUnits

if TYPE_CHECKING:
    from tidyuq.workflows.fits import Fits


type Aspect = Literal["predictions", "classes", "prevalence"]
"""The probabilities or numbers; the rule that picks a class; the shares of the classes."""

_CONFLICTS: dict[Aspect, str] = {
    "predictions": (
        "A step that changes the predictions ({later}) cannot follow one that relies on them "
        "({earlier}). Add the two the other way round."
    ),
    "classes": (
        "A later rule ({later}) would replace the classes of {earlier}, and void its guarantee. "
        "Keep one of the two."
    ),
    "prevalence": (
        "A step that holds for the data's own prevalence ({later}) cannot follow a change of "
        "prevalence. Calibrate before the change. After it, set a fixed threshold, control the "
        "risk of `sens` or `spec`, or add sets with `by_class=True`."
    ),
}


class Stage:
    """What a step says of itself, fitted or not."""

    mode: ClassVar[Mode | None] = None
    """What the model must predict; None for either."""
    changes: ClassVar[tuple[Aspect, ...]] = ()
    protects: ClassVar[tuple[Aspect, ...]] = ()
    """What no later step may change."""

    @property
    def assumes(self) -> tuple[Aspect, ...]:
        """What no earlier step may have changed."""
        return ()

    @property
    def summary(self) -> str:
        """The step as it appears in summaries and messages."""
        return type(self).__name__

    def usual_metrics(self) -> Sequence[Metric]:
        """What resampling reports of it, beside the model's usual metrics."""
        return ()

    def check_input(self, outcome: Outcome, types: Collection[PredictionType]) -> None:
        """Raise if it cannot take a fit's predictions, so that no such fit is deployed."""


def check_order(earlier: Sequence[Stage], step: Stage, changes: tuple[Aspect, ...]) -> None:
    """Raise if a step that makes these changes cannot follow the earlier ones."""
    for aspect, message in _CONFLICTS.items():
        for one in earlier:
            is_undone = aspect in one.protects and aspect in changes
            if is_undone or (aspect in one.changes and aspect in step.assumes):
                raise TidyuqError(message.format(earlier=one.summary, later=step.summary))


class FittedStep(Stage, ABC):
    """What `Step.fit` returns. A subclass needs only `apply`."""

    is_constraint: ClassVar[bool] = False
    """Whether it must hold for what later steps give too, and so runs again after them."""

    @abstractmethod
    def apply(self, predictions: Predictions) -> Predictions:
        """New predictions for the same rows. It must not read `truth`, or change its input."""

    def further_types(self) -> Sequence[PredictionType]:
        """What it reads that a model gives only on request."""
        return ()


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a workflow's held-out predictions come from."""

    units: InnerUnits
    """For a step that divides them again."""
    seed: int
    scale: Outcome
    """The model's own scale while no step has touched them; else the outcome's own units."""
    predictors: tuple[Name, ...] = ()
    """The columns that the model reads."""
    fits: Fits | None = None
    """The fits that made them, if there are several and no step has touched them."""

    @classmethod
    def of(cls, held_out: Predictions) -> Self:
        """For predictions that come from outside a workflow."""
        return cls(InnerUnits.of(held_out.table, held_out.positions), 0, held_out.outcome)


class Step(Stage, ABC):
    """Learns from held-out predictions, and then maps those of new rows.

    Calibrators, thresholds and split-conformal methods are steps. A subclass needs only `fit`, and
    goes into a workflow by `add_step`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> class Shifted(tq.FittedStep):
    ...     def __init__(self, shift):
    ...         self.shift = shift
    ...     def apply(self, predictions):
    ...         shifted = predictions.estimates["numeric"] + self.shift
    ...         return predictions.with_estimates({"numeric": shifted})
    >>> class Unbias(tq.Step):
    ...     def fit(self, held_out):
    ...         return Shifted((held_out.truth - held_out.estimates["numeric"]).mean())
    >>> held_out = tq.Predictions.read(pd.DataFrame({"y": [3, 5], ".pred": [1, 3]}), "y")
    >>> new = tq.Predictions.read(pd.DataFrame({".pred": [10]}))
    >>> Unbias().fit(held_out).apply(new).to_frame()
       .pred
    0   12.0
    """

    needs_unseen_rows: ClassVar[bool] = False
    """Whether it must learn from rows that the final model and earlier steps never saw."""

    @abstractmethod
    def fit(self, held_out: Predictions) -> FittedStep:
        """Learn from predictions of rows that the model has not seen. Do not change `self`."""

    def fit_from(self, held_out: Predictions, origin: Origin) -> FittedStep:
        """`fit`, as a workflow calls it."""
        return self.fit(held_out)


class HoldsStep(ABC):
    """An object of the user's, such as a calibrator, that `add_step` takes."""

    @abstractmethod
    def _as_step(self, level: float | None, *, for_refits: bool) -> FittedStep:
        """Its step, at a level if it has levels. With `for_refits`, to follow any later fit."""
