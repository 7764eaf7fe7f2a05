"""A fitted workflow."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._checks import check_instance, counted, listing, show
from tidyuq._frames import Backend, Frame, Table
from tidyuq._objects import Bools, Floats, Ints, Pipeable
from tidyuq.errors import TidyuqError, warn
from tidyuq.formula.encoding import Encoded, Encoder
from tidyuq.models.predicting import one_for_each_row
from tidyuq.models.protocol import FittedModel
from tidyuq.predictions.leftovers import warn_of_earlier_predictions
from tidyuq.predictions.outcome import Outcome, prediction_columns
from tidyuq.predictions.predictions import Estimates, PredictionType, missing_estimates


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

    description: str
    outcome: Outcome
    encoder: Encoder
    fitted: FittedModel
    accepts_missing: bool
    backend: Backend | None = None
    """The frame library that it was fitted from, where known."""
    training_rows: Ints | None = None
    """Hashes of the rows that it was fitted on, where known, to catch their reuse."""

    @property
    def model(self) -> Any:
        """The model library's own fitted object."""
        return self.fitted.model

    @property
    def usual_types(self) -> list[PredictionType]:
        """What `augment` predicts: all but the margin, unless there are no probabilities."""
        types = self.fitted.types
        return [kind for kind in types if kind != "score" or "prob" not in types]

    def predict(self, new_data: Frame, *, type: str | None = None) -> Frame:
        """The predictions alone, one row for each row of `new_data`.

        `type` is ``"numeric"`` (``.pred``), ``"class"`` (``.pred_class``), ``"prob"``
        (``.pred_<class>``) or ``"score"`` (``.score``, a margin for the event). The default is the
        first that applies.

        Ensembles add ``"variance"`` (the prediction with its uncertainty, split into model and
        noise parts) and ``"members"`` (a block of rows for each ``.member``).
        """
        table = Table.of(new_data, "new_data", allow_empty=True)
        if type is not None and type in self.fitted.detail_types:
            return self._details(table, type)
        available = self.fitted.types
        types = [kind for kind in available if kind == (type or available[0])]
        if not types:
            raise TidyuqError(
                f"This model cannot predict `type={show(type)}`. Choose from "
                f"{listing([*available, *self.fitted.detail_types])}."
            )
        return table.beside(self._columns(table, types))

    def augment(self, new_data: Frame) -> Frame:
        """`new_data` with the predictions added: for a classifier, class and probabilities both.

        Columns of an earlier prediction are replaced, or else stay with a warning.
        """
        table = Table.of(new_data, "new_data", allow_empty=True)
        columns = self._columns(table, self.usual_types)
        warn_of_earlier_predictions(table, {*columns, *self.encoder.columns})
        return table.assign(columns)

    def encode(self, table: Table) -> Encoded:
        """New rows as the model's input, with a warning if a category is unseen."""
        encoded = self.encoder.encode(table)
        warn_of_unseen(encoded)
        return encoded

    def estimates(
        self, encoded: Encoded, types: Collection[PredictionType], rows: Ints | None = None
    ) -> Estimates:
        """Predictions on the model's scale for all rows, or for `rows`."""
        possible = encoded.predictable(self.accepts_missing)
        if rows is None and len(encoded) and possible.all():
            x = encoded.rows() if self.fitted.may_overwrite else encoded.in_place
            return self._predicted(x, types)
        rows = np.arange(len(encoded)) if rows is None else rows
        possible = possible[rows]
        if not possible.any():
            return missing_estimates(types, len(rows), self.outcome.classes)
        made = self._predicted(encoded.rows(rows[possible]), types)
        if possible.all():
            return made
        return {kind: _with_gaps(made[kind], possible) for kind in types}

    def __repr__(self) -> str:
        classes = self.outcome.classes
        event = f"; event {classes.event_name}" if classes is not None and len(classes) == 2 else ""
        return f"<fit: {self.description}{event}>"

    def _columns(self, table: Table, types: Collection[PredictionType]) -> dict[str, Any]:
        estimates = self.outcome.in_own_units(self.estimates(self.encode(table), types))
        return prediction_columns(estimates, self.outcome.classes)

    def _predicted(self, x: Any, types: Collection[PredictionType]) -> Estimates:
        made = self.fitted.predict(x, types)
        return {kind: one_for_each_row(made[kind], x) for kind in types}

    def _details(self, table: Table, kind: str) -> Frame:
        encoded = self.encode(table)
        possible = encoded.predictable(self.accepts_missing)
        blocks = []
        for detail in self.fitted.details(encoded.rows(np.flatnonzero(possible)), kind):
            estimates = {name: _with_gaps(one, possible) for name, one in detail.estimates.items()}
            columns = {
                **{name: np.full(len(table), key) for name, key in detail.keys.items()},
                **prediction_columns(self.outcome.in_own_units(estimates), self.outcome.classes),
                **{name: _with_gaps(one, possible) for name, one in detail.measures.items()},
            }
            blocks.append(table.beside(columns))
        return table.in_blocks(blocks)


def _with_gaps(values: Floats, present: Bools) -> Floats:
    """`values` in the rows that are present, and missing (for class codes, -1) in the others."""
    gap = np.nan if values.dtype.kind == "f" else -1
    spread = np.full((len(present), *values.shape[1:]), gap)
    spread[present] = values
    return spread


def warn_of_unseen(encoded: Encoded) -> None:
    """One warning that names each column's unseen levels."""
    found = [
        f"column {show(name)} has {listing(levels)} in {counted(int(mask.sum()), 'row')}"
        for name, (mask, levels) in encoded.unseen.items()
    ]
    if found:
        warn(
            f"Rows with a level that the model has not seen get missing predictions: "
            f"{'; '.join(found)}. Merge such levels into known ones, or refit with them."
        )


def fingerprints(table: Table, outcome: Outcome, encoder: Encoder) -> Ints:
    """A hash of each row's outcome and predictors."""
    return table.fingerprints([outcome.name, *encoder.columns])


def check_fit(value: object) -> Fit:
    """`value`, if it is a fitted workflow."""
    return check_instance(value, Fit, "fit", "the result of `workflow(...).fit(data)` or `prefit`")
