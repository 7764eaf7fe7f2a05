"""A fitted workflow, and `Fit`, through which users hold one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.arrays import padded
from tidyuq._core.checks import check_instance, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats, Ints, Pipeable
from tidyuq._frames import AnyFrame, Backend, NewData, Table
from tidyuq.formula.encoding import Encoded, Encoder, warn_of_unseen
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.formula.training_rows import TrainingRows
from tidyuq.formula.typical import fill_typical
from tidyuq.models.coefficients import Coefficients, event_of
from tidyuq.models.protocol import FittedModel
from tidyuq.predictions import (
    Classes,
    Estimates,
    Outcome,
    Predictions,
    PredictionType,
    Weights,
    prediction_columns,
)
from tidyuq.predictions.writing import without_last_prediction
from tidyuq.workflows.step import FittedStep

_COEFFICIENTS_SHOWN = 10
_GOES_WITH: dict[PredictionType, tuple[PredictionType, ...]] = {
    "numeric": ("lower", "upper"),
    "prob": ("lower", "upper"),
    "class": ("equivocal",),
    "score": (),
}


@dataclass(frozen=True, eq=False)
class FittedWorkflow:
    """The fitted forms of a workflow's inputs and model."""

    description: str
    outcome: Outcome
    encoder: Encoder
    fitted: FittedModel
    accepts_missing: bool
    backend: Backend | None = None
    """The frame library that it was fitted from, where known."""
    weighting: Weights | None = None
    training_rows: TrainingRows | None = None
    """Where known, to catch their reuse."""
    copies_per_row: float = 1.0
    """Above 1 if ``.row`` repeated in those rows, which the model took to be independent."""
    steps: tuple[FittedStep, ...] = ()
    """Only a `FittedChain` has any."""

    def coefficients(self) -> Coefficients:
        """The model's, with standard errors that count each ``.row`` once."""
        found, copies = self.fitted.coefficients(), self.copies_per_row
        if copies == 1 or found.std_errors is None:
            return found
        rank = int(np.count_nonzero(~np.isnan(found.estimates)))
        freedom = (found.residual_df + rank) / copies - rank
        with np.errstate(invalid="ignore", divide="ignore"):
            growth = np.sqrt(copies if np.isinf(freedom) else found.residual_df / freedom)
        return replace(found, std_errors=found.std_errors * growth, residual_df=freedom)

    @property
    def types(self) -> tuple[PredictionType, ...]:
        """What it can predict."""
        return self.fitted.types(self.outcome)

    @property
    def least(self) -> float:
        """Where the range that the model declares begins, on the model's scale."""
        return 0.0 if self.fitted.is_never_negative else -np.inf

    @property
    def usual_types(self) -> list[PredictionType]:
        """All of `types`, less the score where there are probabilities."""
        return [kind for kind in self.types if kind != "score" or "prob" not in self.types]

    def predictions(
        self, table: Table, types: Collection[PredictionType] | None = None
    ) -> Predictions:
        """The predictions of new rows, on the model's scale."""
        estimates = self.estimates(self.encode(table), types or self.usual_types)
        return Predictions.of_new_rows(self.outcome, estimates, table)

    def predictions_in(
        self, frame: ModelFrame, rows: Ints, types: Collection[PredictionType] | None = None
    ) -> Predictions:
        """As `predictions`, for some rows of a model frame, whose outcomes are withheld."""
        estimates = self.estimates_in(frame, rows, types or self.usual_types)
        unknown = np.full(len(rows), self.outcome.missing_value)
        return Predictions(self.outcome, unknown, estimates, table=frame.table, rows=rows)

    def encode(self, table: Table) -> Encoded:
        """New rows as the model's input, with a warning if an unseen level has no prediction."""
        encoded = self.encoder.encode_new(table)
        warn_of_unseen(encoded)
        return encoded

    def encode_known(self, table: Table) -> Encoded:
        """`encode`, for results that are no mean, and so are missing at any unseen level."""
        encoded = self.encode(table)
        if encoded.source is not None:
            warn(
                f"This method gives nothing at unseen levels of {listing(encoded.unseen)}, "
                'even with `unseen="typical"`. For their intervals, use `int_conformal_cv`.'
            )
        return replace(encoded, source=None)

    def estimates(
        self, encoded: Encoded, types: Collection[PredictionType], rows: Ints | None = None
    ) -> Estimates:
        """Predictions on the model's scale for all rows, or for `rows`."""
        found = self._at_known_levels(encoded, types, rows)
        if encoded.source is None:
            return found
        for kind in types:
            if kind != "class":
                fill_typical(found[kind], encoded, partial(self._one_type, kind), rows)
            elif (lacking := found[kind] < 0).any():
                (shares,) = self.outcome.missing_estimates(["prob"], len(lacking)).values()
                fill_typical(shares, encoded, self._shares_of_classes, rows)
                found[kind][lacking] = self.outcome.estimates(shares[lacking])[kind]
        return found

    def _one_type(self, kind: PredictionType, encoded: Encoded) -> Floats:
        return self._at_known_levels(encoded, [kind])[kind]

    def _shares_of_classes(self, encoded: Encoded) -> Floats:
        """The probabilities or, from a model that has none, its votes."""
        if "prob" in self.types:
            return self._one_type("prob", encoded)
        assert isinstance(self.outcome, Classes)
        codes = self._one_type("class", encoded)[:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.outcome)))

    def _at_known_levels(
        self, encoded: Encoded, types: Collection[PredictionType], rows: Ints | None = None
    ) -> Estimates:
        possible = encoded.predictable(self.accepts_missing)
        if rows is None and len(encoded) and possible.all():
            return self._predicted(encoded.rows(), types)
        rows = np.arange(len(encoded)) if rows is None else rows
        possible = possible[rows]
        if not possible.any():
            return self.outcome.missing_estimates(types, len(rows))
        made = self._predicted(encoded.rows(rows[possible]), types)
        if possible.all():
            return made
        return {kind: padded(made[kind], possible) for kind in types}

    def estimates_in(
        self, frame: ModelFrame, rows: Ints, types: Collection[PredictionType]
    ) -> Estimates:
        """Predictions for some rows of a model frame, which encodes them once if it can."""
        if self.encoder is frame.encoder:
            return self.estimates(frame.encoded, types, rows)
        return self.estimates(
            self.encoder.encode(frame.table.select(self.encoder.columns).take(rows)), types
        )

    def where_predictable(
        self, encoded: Encoded, count: int, compute: Callable[[Any], Any]
    ) -> Floats:
        """The `count` numbers that `compute` gives for each row of input; NaN for other rows."""
        rows = np.flatnonzero(encoded.predictable(self.accepts_missing))
        if 0 < len(rows) == len(encoded):
            return np.asarray(compute(encoded.rows()), float).reshape(count, len(rows))
        values = np.full((count, len(encoded)), np.nan)
        if len(rows):
            values[:, rows] = compute(encoded.rows(rows))
        return fill_typical(
            values.T, encoded, lambda known: self.where_predictable(known, count, compute).T
        ).T

    def details(self, table: Table, kind: str) -> AnyFrame:
        """One of the model's further types of prediction."""
        return self.details_after(lambda predictions: predictions, table, kind)

    def details_after(
        self, steps: Callable[[Predictions], Predictions], table: Table, kind: str
    ) -> AnyFrame:
        """`details`, with each block's predictions as some steps leave them."""
        encoded = self.encode_known(table)
        possible = encoded.predictable(self.accepts_missing)
        blocks = []
        for detail in self.fitted.details(encoded.rows(np.flatnonzero(possible)), kind):
            estimates = {name: padded(one, possible) for name, one in detail.estimates.items()}
            found = steps(Predictions.of_new_rows(self.outcome, estimates, table)).only(*estimates)
            columns: dict[Any, Any] = {
                **{name: np.full(len(table), key) for name, key in detail.keys.items()},
                **prediction_columns(replace(found, level=None)),
                **{name: padded(one, possible) for name, one in detail.measures.items()},
            }
            blocks.append(table.beside(columns))
        return table.in_blocks(blocks)

    def _predicted(self, x: Any, types: Collection[PredictionType]) -> Estimates:
        made = self.fitted.estimates(x, self.outcome, types)
        return {kind: made[kind] for kind in types}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Pipeable):
    """A fitted workflow, from `Workflow.fit` or `prefit`.

    A row with a missing predictor (unless the model accepts those) or an unseen category keeps
    its place and gets a missing prediction.

    Examples
    --------
    >>> import tidyuq as tq
    >>> cells = tq.datasets.cells()
    >>> fit = tq.workflow("class ~ area_ch_1", tq.logistic_reg()).fit(cells)
    >>> fit.predict(cells, type="prob").columns.tolist()
    ['.pred_PS', '.pred_WS']
    """

    _workflow: FittedWorkflow

    @property
    def model(self) -> Any:
        """The model library's own fitted object."""
        return self._workflow.fitted.native

    @property
    def steps(self) -> tuple[FittedStep, ...]:
        """The fitted steps, in order. A threshold has ``threshold``; a calibrator, ``method``."""
        return self._workflow.steps

    @explains_habits
    def predict(self, new_data: NewData, *, type: str | None = None) -> AnyFrame:
        """The predictions alone, one row for each row of `new_data`: a frame, or a list of dicts.

        `type` is ``"numeric"`` (``.pred``), ``"class"`` (``.pred_class``), ``"prob"``
        (``.pred_<class>``) or ``"score"`` (``.score``, unbounded, for the event). The default is
        the first that applies, with any bounds or sets that the steps add.

        Ensembles add ``"variance"`` (the prediction with its uncertainty, split into model and
        noise parts) and ``"members"`` (a block of rows for each ``.member``).
        """
        workflow = self._workflow
        table = Table.of_new(new_data, workflow.backend)
        if type is not None and type in workflow.fitted.detail_types:
            return workflow.details(table, type)
        types = [kind for kind in workflow.types if kind == (type or workflow.types[0])]
        if not types:
            raise TidyuqError(
                f"This model cannot predict `type={show(type)}`. Choose from "
                f"{listing([*workflow.types, *workflow.fitted.detail_types])}."
            )
        found = workflow.predictions(table, types)
        sets: list[PredictionType] = ["set"] if type is None else []
        found = found.only(*types, *_GOES_WITH[types[0]], *sets)
        is_at_level = not found.estimates.keys().isdisjoint(("lower", "set"))
        return table.beside(
            prediction_columns(found if is_at_level else replace(found, level=None))
        )

    @explains_habits
    def augment(self, new_data: NewData) -> AnyFrame:
        """`new_data` with the predictions added: for a classifier, class and probabilities both.

        All columns of an earlier prediction go, its bounds too. To keep one, rename it first. A
        list of dicts gives a frame of the library that the model was fitted from.
        """
        workflow = self._workflow
        table = Table.of_new(new_data, workflow.backend)
        columns = prediction_columns(workflow.predictions(table))
        kept = without_last_prediction(table, columns, workflow.outcome, workflow.encoder.columns)
        return kept.assign(columns)

    def __repr__(self) -> str:
        workflow, outcome = self._workflow, self._workflow.outcome
        is_binary = isinstance(outcome, Classes) and len(outcome) == 2
        title = f"<fit: {workflow.description}{f'; event {event_of(outcome)}' * is_binary}>"
        title = "\n".join([title, *(f"then {step.summary}" for step in workflow.steps)])
        try:
            coefficients = workflow.coefficients()
        except TidyuqError:  # it has none
            return title
        if workflow.weighting is not None and workflow.weighting.kind == "whole":
            coefficients = replace(coefficients, std_errors=None)  # `tidy` says why
        return "\n".join([title, *coefficients.as_text(_COEFFICIENTS_SHOWN)])


def check_fit(value: object) -> FittedWorkflow:
    """What is inside `value`, if it is a `Fit`."""
    expected = "the result of `workflow(...).fit(data)` or `prefit`"
    return check_instance(value, Fit, "fit", expected)._workflow
