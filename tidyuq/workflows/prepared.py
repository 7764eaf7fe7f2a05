"""A workflow joined to a table: read and checked once, then fitted on any rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._checks import show
from tidyuq._frames import Name, Table, as_names, complete_rows, refuse_misread
from tidyuq._kernels.regression import Regression
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.errors import TidyuqError, warn
from tidyuq.formula.design import Design, used_columns
from tidyuq.formula.encoding import Encoded, Encoder, RawColumns
from tidyuq.formula.parse import Formula
from tidyuq.formula.variables import Variables
from tidyuq.models.protocol import Model, TrainingSet
from tidyuq.predictions.outcome import Outcome
from tidyuq.predictions.predictions import Estimates, PredictionType, is_missing
from tidyuq.workflows.fit import Fit, fingerprints

# Whole-number weights become repeated rows, which is exact for every step of every model, unless
# the whole table would then take more cells than this.
_MOST_REPEATED_CELLS = 50_000_000

NO_ROWS = "No analysis row is complete and has weight, so nothing can be fitted."


@dataclass(frozen=True, eq=False)
class PreparedWorkflow:
    """Everything that the fits of one workflow on one table share."""

    description: str
    model: Model
    table: Table
    outcome: Outcome
    encoder: Encoder
    y: Floats
    weights: Floats | None
    usable: Bools
    """The rows that can be fitted on."""
    accepts_missing: bool
    """Whether the model takes every gap that the encoder reports."""
    repeats_rows: bool
    """Whether the weights act as repeated rows. All splits must agree, to be the same model."""
    weights_name: Name | None = None

    @classmethod
    def of(
        cls,
        formula: Formula | Variables,
        model: Model,
        event: object,
        table: Table,
        weights: Name | None = None,
        structure: Sequence[Name] = (),
    ) -> Self:
        """Read the table. `structure` names the group and index columns, which `.` leaves out."""
        name = formula.outcome_in(table)
        row_weights = table.weights(weights)
        if row_weights is not None and not model.accepts_weights:
            raise TidyuqError(
                f"{model.name} takes no weights, so it cannot honour `weights={show(weights)}`. "
                "Choose a model that does, or repeat the rows."
            )
        spoken_for = {name, weights, *structure}
        others = [
            one for one in table.names if one not in spoken_for and not str(one).startswith(".")
        ]
        terms = formula.terms(table, others)
        columns = used_columns(terms)

        raw, strict = None, [] if model.accepts_missing else list(columns)
        if isinstance(formula, Variables) and model.accepts_frames:
            raw = model.raw_columns(table, columns)
            strict = [column for column in columns if column not in raw.takes_gaps]
        needed = [name, *strict]
        usable = complete_rows(table.gaps([*needed, *as_names(weights)]), len(table))
        if row_weights is not None:
            usable &= row_weights > 0
        outcome = Outcome.of(table, name, formula.transform, model.mode, event, usable)
        encoder: Encoder
        if raw is not None:
            for column in columns:
                refuse_misread(table, column, allow_codes=True)
            encoder = raw
        else:
            encoder = Design.of(terms, table, usable)
        description = f"{formula} with {model.name}"
        y = outcome.read(table, usable)
        repeats = row_weights is not None and _repeats(row_weights[usable], weights, model, encoder)
        prepared = cls(
            description,
            model,
            table,
            outcome,
            encoder,
            y,
            row_weights,
            usable,
            not strict,
            repeats,
            weights,
        )
        prepared.encoded  # noqa: B018 (bad values are reported now, and not once for each split)
        return prepared

    @cached_property
    def encoded(self) -> Encoded:
        """All rows as the model's input. If the encoder learns, no fit may use this."""
        encoder = self.encoder
        if encoder.learns:
            encoder = encoder.learn(self._predictors.take(np.flatnonzero(self.usable)))
        return encoder.encode(self._predictors)

    def with_values(self, table: Table, altered: Collection[Name]) -> Self:
        """The same workflow, levels and classes on the same rows, with some columns altered."""
        keeps_predictors = set(altered).isdisjoint(self.encoder.columns)
        usable = ~table.missing(self.outcome.name)
        weights = table.weights(self.weights_name) if self.weights_name in altered else self.weights
        if weights is not None:
            usable &= weights > 0
        if not self.accepts_missing:
            taken = self.encoder.takes_gaps if isinstance(self.encoder, RawColumns) else ()
            strict = [name for name in self.encoder.columns if name not in taken]
            gaps = self.encoded.missing if keeps_predictors else table.gaps(strict)
            for missing in gaps.values():
                usable &= ~missing
        y = self.outcome.read(table, usable)
        # A class or level that only left-out rows had can land in a complete row.
        usable &= ~is_missing(y)
        # So can a fraction among the weights, which no number of repeats stands for.
        repeats = self.repeats_rows and weights is not None and not (weights % 1 > 0).any()
        prepared = replace(
            self, table=table, y=y, weights=weights, usable=usable, repeats_rows=repeats
        )
        if keeps_predictors:
            vars(prepared)["encoded"] = self.encoded
        if self.encoded.unseen:
            usable &= prepared.encoded.predictable(self.accepts_missing)
        return prepared

    def regression(self, seed: int) -> Regression | None:
        """The kernel for the usable rows, if there is one that gives the model's own numbers."""
        if self.encoder.learns or isinstance(self.encoded.x, Table):
            return None
        rows = np.flatnonzero(self.usable)
        x = self.encoded.x if self.usable.all() else self.encoded.rows(rows)
        return self.model.as_regression(self.training(rows, x, None, seed))

    def training(
        self, rows: Ints, x: object, weights: Floats | None, seed: int, clusters: Ints | None = None
    ) -> TrainingSet:
        """What a model is given to fit on these usable rows."""
        encoder = self.encoder
        return TrainingSet(
            x,
            self.y[rows],
            weights,
            rows,
            encoder.terms,
            encoder.intercept,
            self.outcome.classes,
            seed,
            clusters,
        )

    def fit(self, rows: Ints, seed: int, clusters: Ints | None = None) -> Fit:
        """The plain route: one fit on these rows, by the model's own library."""
        is_usable = self.usable[rows]
        rows = rows if is_usable.all() else rows[is_usable]
        if not len(rows):
            raise TidyuqError(NO_ROWS)
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None and self.repeats_rows:
            rows, weights = np.repeat(rows, weights.astype(int)), None
        encoder = self.encoder
        if encoder.learns:
            analysed = self._predictors.take(rows)
            encoder = encoder.learn(analysed)
            x = encoder.encode(analysed).x
        elif len(rows) == len(self.table) and (rows[1:] > rows[:-1]).all():
            x = self.encoded.in_place if self.model.only_reads else self.encoded.rows()
        else:
            x = self.encoded.rows(rows)
        fitted = self.model.fit(self.training(rows, x, weights, seed, clusters))
        return Fit(
            self.description,
            self.outcome,
            encoder,
            fitted,
            self.accepts_missing,
            self.table.backend,
        )

    def predict(self, fit: Fit, rows: Ints, types: Collection[PredictionType]) -> Estimates:
        """A fit's predictions for some of the table's rows."""
        if self.encoder.learns:
            return fit.estimates(fit.encoder.encode(self._predictors.take(rows)), types)
        return fit.estimates(self.encoded, types, rows)

    @cached_property
    def fingerprints(self) -> Ints:
        """A hash of each row's outcome and predictors."""
        return fingerprints(self.table, self.outcome, self.encoder)

    @cached_property
    def _predictors(self) -> Table:
        # An encoder that learns takes rows for each split, which is quicker with fewer columns.
        return self.table.select(self.encoder.columns) if self.encoder.learns else self.table


def _repeats(weights: Floats, name: Name | None, model: Model, encoder: Encoder) -> bool:
    """Whether these weights, of all the usable rows, are to act as repeated rows."""
    # Terms that learn take no weights, whatever the model does.
    if (model.is_kernel and not encoder.learns) or (weights % 1 != 0).any():
        return False
    if weights.sum() * (len(encoder.terms) + 1) <= _MOST_REPEATED_CELLS:
        return True
    if encoder.learns or not model.weights_are_repeats:
        warn(
            f"The weights in {show(name)} add up to {weights.sum():,.0f} rows, too many to repeat, "
            f"so {model.name} gets them as weights. Leaf sizes, early stopping, and steps or terms "
            "that take no weights then count each row once. If you mean that, divide the weights "
            "by their mean."
        )
    return False
