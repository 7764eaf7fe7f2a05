"""A table as a formula sees it: the outcome, the model's input and the rows that can be used."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._frames import Name, Table, refuse_misread, screened_labels
from tidyuq.formula.encoding import Encoded, Encoder, RawColumns
from tidyuq.formula.training_rows import TrainingRows
from tidyuq.predictions import (
    Classes,
    Estimates,
    Mode,
    Numeric,
    Outcome,
    Predictions,
    Weights,
    is_missing,
)
from tidyuq.predictions.classes import refuse_measurements


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Read and checked once, for any number of fits on any of its rows."""

    table: Table
    outcome: Outcome
    encoder: Encoder
    y: Array
    """Numbers on the model's scale, or class codes."""
    usable: Bools
    """The rows that can be fitted on."""
    accepts_missing: bool
    """Whether the model takes every missing value that the encoder reports."""
    weighting: Weights | None = None
    weights: Floats | None = None

    @cached_property
    def encoded(self) -> Encoded:
        """All rows as the model's input. If the encoder learns, no fit may use this."""
        encoder = self.encoder
        if encoder.learns:
            encoder = encoder.learn(self._predictors.take(np.flatnonzero(self.usable)))
        return encoder.encode(self._predictors)

    def record_of(self, rows: Ints) -> TrainingRows:
        """What a fit keeps of its distinct, sorted `rows`."""
        chosen = slice(None) if len(rows) == len(self.y) else rows
        of_predictors = without_outcome(self._fingerprints, self.table, self.outcome)
        return TrainingRows.of(self._fingerprints[chosen], self.y[chosen], of_predictors[chosen])

    @cached_property
    def _fingerprints(self) -> Ints:
        return fingerprints(self.table, self.outcome, self.encoder)

    def predictors(self, rows: Ints) -> Table:
        """Some rows of the columns that the encoder reads."""
        return self._predictors.take(rows)

    def predictions(self, rows: Ints, estimates: Estimates) -> Predictions:
        """Estimates for some of the rows, with their outcomes and any weights that assess them."""
        found = Predictions(self.outcome, self.y[rows], estimates, table=self.table, rows=rows)
        return found.weighted_by(self.weighting)

    def without_unused(self) -> Self:
        """With no row, column or index that a fit does not need, to be kept and deployed."""
        rows, table = np.flatnonzero(self.usable), self.table
        used = dict.fromkeys([self.outcome.column, *self.encoder.columns])
        frame = table.backend.build({name: table.series(name, rows) for name in used})
        return replace(
            self,
            table=replace(table, frame=frame),
            y=self.y[rows],
            usable=self.usable[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    def with_values(self, table: Table, altered: Collection[Name]) -> Self:
        """The same terms, levels and classes on the same rows, with some columns altered."""
        keeps_predictors = set(altered).isdisjoint(self.encoder.columns)
        usable, weights = ~table.missing(self.outcome.column), self.weights
        if self.weighting is not None and self.weighting.column in altered:
            weights = self.weighting.read(table)
        if weights is not None:
            usable &= weights > 0
        if not self.accepts_missing:
            taken = self.encoder.takes_missing if isinstance(self.encoder, RawColumns) else ()
            strict = [name for name in self.encoder.columns if name not in taken]
            for missing in (
                self.encoded.missing if keeps_predictors else table.missing_by_column(strict)
            ).values():
                usable &= ~missing
        y = self.outcome.read(table, usable)
        # A class or level that only left-out rows had can land in a complete row.
        usable &= ~is_missing(y)
        frame = replace(self, table=table, y=y, weights=weights, usable=usable)
        if keeps_predictors:
            vars(frame)["encoded"] = self.encoded  # fills the cache
        if self.encoded.unseen or self.encoder.has_offset:
            usable &= frame.encoded.predictable(self.accepts_missing)
        return frame

    @cached_property
    def _predictors(self) -> Table:
        # An encoder that learns takes rows for each split, which is quicker with fewer columns.
        return self.table.select(self.encoder.columns) if self.encoder.learns else self.table


def outcome_of(
    table: Table, name: Name, transform: str | None, mode: Mode | None, event: object, usable: Bools
) -> Outcome:
    """The outcome for a model of this mode; with no mode, the column's dtype decides."""
    is_numeric = table.kind(name) in ("number", "time") and event is None
    if mode == "regression" or (mode is None and (is_numeric or transform)):
        if event is not None:
            raise TidyuqError(
                f"`event={show(event)}` needs a classifier, but the model predicts numbers."
            )
        return Numeric(transform, column=name)
    if transform is not None:
        raise TidyuqError(
            f"A classifier cannot predict {transform}({name}). Use the plain column, or a "
            "regression model."
        )
    refuse_misread(table, name, allow_codes=mode is not None)
    labels = screened_labels(table, name)
    refuse_measurements(name, labels.present(), "outcome", "Use a regression model.")
    names = labels[usable].present_names()
    if len(names) < 2:
        raise TidyuqError(
            f"Column {show(name)} has only the class {listing(names)}. A classifier needs "
            "rows of at least two."
        )
    if "class" in names:
        raise TidyuqError(
            f'Column {show(name)} has a class named "class", whose probability column would '
            'collide with ".pred_class". Rename that class.'
        )
    return Classes.of(labels, names, event, column=name)


def fingerprints(table: Table, outcome: Outcome, encoder: Encoder) -> Ints:
    """A hash of each row's outcome and predictors."""
    return table.fingerprints([outcome.column, *encoder.columns])


def without_outcome(hashes: Ints, table: Table, outcome: Outcome) -> Ints:
    """`fingerprints` of the predictors alone. Each is a sum, whose first term is the outcome's."""
    return hashes - table.fingerprints([outcome.column])
