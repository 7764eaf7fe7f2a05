"""A workflow joined to a table: read and checked once, then fitted on any rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Ints
from tidyuq._core.seeds import model_seed
from tidyuq._frames import Name, Table, complete_rows, refuse_misread
from tidyuq.formula.design import Design, used_columns
from tidyuq.formula.model_frame import ModelFrame, outcome_of
from tidyuq.formula.parse import Formula, Variables
from tidyuq.models.protocol import FittedModel, Model, TrainingSet
from tidyuq.predictions import Weights
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.split import OneSplit
from tidyuq.workflows.fit import FittedWorkflow

# Whole-number weights become repeated rows, which is exact for every step of every model, unless
# the whole table would then take more cells than this.
_MOST_REPEATED_CELLS = 50_000_000


NO_ROWS = "No analysis row is complete and has weight, so nothing can be fitted."


@dataclass(frozen=True, eq=False)
class PreparedWorkflow:
    """A model with the model frame that all of its fits share."""

    description: str
    model: Model
    frame: ModelFrame
    repeats_rows: bool
    """Whether the weights act as repeated rows. All splits must agree, to be the same model."""

    @classmethod
    def of(
        cls,
        formula: Formula | Variables,
        model: Model,
        event: object,
        table: Table,
        weighting: Weights | None = None,
        structure: Sequence[Name] = (),
    ) -> Self:
        """Read the table. `structure` names the group and index columns, which `.` leaves out."""
        name = formula.outcome_in(table)
        if formula.transform is None:
            model = model.for_outcome(table, name)
        weights, weights_column = None, []
        if weighting is not None:
            weights, weights_column = weighting.read(table), [weighting.column]
            if not model.accepts_weights:
                raise TidyuqError(
                    f"{model.name} takes no weights, so it cannot honour "
                    f"`weights={show(weighting.column)}`. Choose a model that does, or repeat "
                    "the rows."
                )
        spoken_for = {name, *weights_column, *structure}
        others = [
            one for one in table.names if one not in spoken_for and not str(one).startswith(".")
        ]
        terms = formula.terms(table, others)
        columns = used_columns(terms)
        raw = model.raw_columns(table, columns) if isinstance(formula, Variables) else None
        if raw is None:
            strict = [] if model.accepts_missing else list(columns)
        else:
            strict = [column for column in columns if column not in raw.takes_missing]
        usable = complete_rows(
            table.missing_by_column([name, *strict, *weights_column]), len(table)
        )
        if weights is not None:
            usable &= weights > 0
        outcome = outcome_of(table, name, formula.transform, model.mode, event, usable)
        for column in () if raw is None else columns:
            refuse_misread(table, column, allow_codes=True)
        encoder = raw or Design.of(terms, table, usable)
        y = outcome.read(table, usable)
        frame = ModelFrame(table, outcome, encoder, y, usable, not strict, weighting, weights)
        frame.encoded  # noqa: B018 (bad values are reported now, and not once for each split)
        return cls(f"{formula} with {model.name}", model, frame, _repeats_rows(frame, model))

    def fit(self, rows: Ints, seed: int, clusters: Ints | None = None) -> FittedWorkflow:
        """One fit on these rows, by the model's own `fit`."""
        frame = self.frame
        is_usable = frame.usable[rows]
        rows = rows if is_usable.all() else rows[is_usable]
        if not len(rows):
            raise TidyuqError(NO_ROWS)
        weights = None if frame.weights is None else frame.weights[rows]
        if weights is not None and self.repeats_rows:
            rows, weights = np.repeat(rows, weights.astype(int)), None
        encoder = frame.encoder
        if encoder.learns:
            analysed = frame.predictors(rows)
            encoder = encoder.learn(analysed)
            x = encoder.encode(analysed).x
        else:
            x = frame.encoded.rows(rows)
        training = replace(TrainingSet.of(frame, rows, x, seed), weights=weights, clusters=clusters)
        fitted = self.model.fit(training)
        if not isinstance(fitted, FittedModel):
            raise TidyuqError(
                f"{self.model.name}.fit must return a `tq.FittedModel`, not {show(fitted)}."
            )
        return replace(self.around(fitted), encoder=encoder)

    def fit_split(self, split: OneSplit, seed: int) -> FittedWorkflow:
        """The fit to a split's analysis rows. Its seed depends on `seed` and the split's number."""
        scheme, prepared = split.scheme, self
        if isinstance(scheme, Altering):
            frame = self.frame.with_values(split.analysis_table, scheme.altered)
            # A fractional weight can land in a complete row, and no repeats can stand for it.
            repeats = (
                self.repeats_rows
                and frame.weights is not None
                and not (frame.weights % 1 > 0).any()
            )
            prepared = replace(self, frame=frame, repeats_rows=repeats)
        return prepared.fit(split.analysis_rows, model_seed(seed, split.number), scheme.clusters)

    def around(self, fitted: FittedModel) -> FittedWorkflow:
        """The fitted workflow of a model that was fitted on this frame's design."""
        frame = self.frame
        return FittedWorkflow(
            self.description,
            frame.outcome,
            frame.encoder,
            fitted,
            frame.accepts_missing,
            frame.table.backend,
        )


def _repeats_rows(frame: ModelFrame, model: Model) -> bool:
    """Whether the frame's weights are to act as repeated rows."""
    # Terms that learn take no weights, whatever the model does.
    if (
        frame.weighting is None
        or frame.weights is None
        or (model.weights_are_repeats and not frame.encoder.learns)
    ):
        return False
    weights = frame.weights[frame.usable]
    if (weights % 1 != 0).any():
        return False
    if weights.sum() * (len(frame.encoder.terms) + 1) <= _MOST_REPEATED_CELLS:
        return True
    warn(
        f"The weights in {show(frame.weighting.column)} add up to {weights.sum():,.0f} rows, "
        f"too many to repeat, so {model.name} gets them as weights. Leaf sizes, early stopping, "
        "and steps or terms that take no weights then count each row once. If you mean that, "
        "divide the weights by their mean."
    )
    return False
