"""A workflow joined to a table: read and checked once, then fitted on any rows."""

import pickle
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._core.seeds import model_seed
from tidyuq._frames import Name, Table, complete_rows, refuse_misread
from tidyuq.formula.design import Design, columns_of, used_columns
from tidyuq.formula.encoding import RawColumns
from tidyuq.formula.model_frame import ModelFrame, outcome_of
from tidyuq.formula.parse import Formula, Terms, Variables
from tidyuq.metrics.engine import Metric
from tidyuq.models.protocol import FittedModel, Model, TrainingSet, design_for
from tidyuq.models.solver import LinearSolver
from tidyuq.predictions import Weights
from tidyuq.resampling.scheme import Altering, Scheme
from tidyuq.resampling.split import OneSplit
from tidyuq.workflows.fit import FittedWorkflow

type Frames = dict[Hashable, ModelFrame]

_MOST_COUNTED_CELLS = 50_000_000
NO_ROWS = "No analysis row is complete and has weight, so nothing can be fitted."


@dataclass(frozen=True, eq=False)
class PreparedWorkflow:
    """A model with the model frame that all of its fits share."""

    description: str
    model: Model
    frame: ModelFrame

    @classmethod
    def of(
        cls,
        formula: Formula | Variables,
        model: Model,
        event: object,
        table: Table,
        weighting: Weights | None = None,
        structure: Sequence[Name] = (),
        frames: Frames | None = None,
        *,
        averages_unseen: bool = False,
    ) -> Self:
        """Read the table. `structure` names a split table's group and index columns.

        `frames` keeps what was read, for other workflows with the same table, weights and splits.
        """
        name = formula.outcome_in(table)
        if formula.transform is None:
            model = model.for_outcome(table, name)
        if weighting is not None and not model.accepts_weights:
            raise TidyuqError(
                f"{model.name} takes no weights, so it cannot honour "
                f"`weights={show(weighting.column)}`. Choose a model that does or, for "
                "counts, expand the table with `tq.uncount`."
            )
        spoken_for = {name, *([] if weighting is None else [weighting.column])}
        others = [
            one for one in table.names if one not in spoken_for and not str(one).startswith(".")
        ]
        raw = None
        if isinstance(formula, Variables):
            raw = model.raw_columns(table, used_columns(formula.terms(table, others)))
        # Encoders compare by identity, so their contents are compared as bytes.
        key = formula, repr(event), model.input_needs, pickle.dumps(raw), averages_unseen
        frames = {} if frames is None else frames
        if key not in frames:
            terms = _terms(formula, table, others, structure)
            frames[key] = _model_frame(
                formula, terms, raw, model, event, table, weighting, averages_unseen
            )
        return cls(f"{formula} with {model.name}", model, frames[key])

    def fit(
        self, rows: Ints, seed: int, scheme: Scheme | None = None, *, is_part: bool = False
    ) -> FittedWorkflow:
        """One fit on these rows, by the model's own `fit`. A part may lack levels of the whole.

        `scheme` says which rows stay together, or in order, if the fit divides them again.
        """
        frame = self.frame
        is_usable = frame.usable[rows]
        rows = rows if is_usable.all() else rows[is_usable]
        if not len(rows):
            raise TidyuqError(NO_ROWS)
        weights = None if frame.weights is None else frame.weights[rows]
        encoder = frame.encoder
        if encoder.learns:
            encoder = encoder.learn(frame.predictors(_rows_to_learn_from(frame, rows)))
            x = encoder.encode(frame.predictors(rows)).x
        else:
            x = frame.encoded.rows(rows)
        if is_part and isinstance(encoder, Design):
            encoder = encoder.fitted_on(x)
        training = replace(
            TrainingSet.of(frame, rows, x, seed),
            weights=weights,
            weighting=frame.weighting,
            table=frame.table,
            scheme=scheme,
        )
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
            prepared = replace(self, frame=frame)
        seed = model_seed(seed, split.number)
        return prepared.fit(split.analysis_rows, seed, scheme, is_part=True)

    def solver(self) -> LinearSolver | None:
        """A solver that gives the numbers of `fit` for many splits at once, if there is one."""
        return self.model.solver(self.frame)

    def usual_metrics(self) -> Sequence[Metric]:
        """What resampling reports of its steps."""
        return ()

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
            frame.weighting,
        )


def _terms(
    formula: Formula | Variables, table: Table, others: Sequence[Name], structure: Sequence[Name]
) -> Terms:
    terms = formula.terms(table, others)
    if set(structure) & set(columns := used_columns(terms)):
        named = used_columns(formula.terms(table, [one for one in others if one not in structure]))
        _refuse_unnamed([one for one in structure if one in columns and one not in named])
    return terms


def _model_frame(
    formula: Formula | Variables,
    terms: Terms,
    raw: RawColumns | None,
    model: Model,
    event: object,
    table: Table,
    weighting: Weights | None,
    averages_unseen: bool,
) -> ModelFrame:
    """Of the model, it may depend only on `raw` and `Model.input_needs`."""
    name, columns = formula.outcome_in(table), used_columns(terms)
    weights, weights_column = None, []
    if weighting is not None:
        weights, weights_column = weighting.read(table), [weighting.column]
    if raw is None:
        strict = list(columns_of(terms.offsets) if model.accepts_missing else columns)
    else:
        strict = [column for column in columns if column not in raw.takes_missing]
    usable = complete_rows(table.missing_by_column([name, *strict, *weights_column]), len(table))
    if weights is not None:
        usable &= weights > 0
    outcome = outcome_of(table, name, formula.transform, model.mode, event, usable)
    for column in () if raw is None else columns:
        refuse_misread(table, column, allow_codes=True)
    encoder = raw or design_for(model, terms, table, usable)
    encoder = replace(encoder, averages_unseen=averages_unseen)
    y = outcome.read(table, usable)
    takes_missing = model.accepts_missing if raw is None else not strict
    frame = ModelFrame(table, outcome, encoder, y, usable, takes_missing, weighting, weights)
    frame.encoded  # noqa: B018 (bad values are reported now, and not once for each split)
    return frame


def _refuse_unnamed(columns: Sequence[Name]) -> None:
    """A group or index would mean one thing to resampling, and another to the final fit."""
    if columns:
        raise TidyuqError(
            f"The predictors take in {listing(columns)} with all other columns, but the splits use "
            f"it as their group or index. Subtract it, as in `y ~ . - {columns[0]}` (or list the "
            f"predictors in `tq.variables`); to predict from it, name it: `y ~ . + {columns[0]}`."
        )


def _rows_to_learn_from(frame: ModelFrame, rows: Ints) -> Ints:
    """The rows whose means and knots terms such as `scale(x)` take: with counts, all of them."""
    if frame.weighting is None or frame.weights is None:
        return rows
    frame.weighting.require_kind("terms that learn from the rows")
    if frame.weighting.kind != "frequency":
        return rows
    counts = frame.weights[rows]
    if counts.sum() * len(frame.encoder.columns) > _MOST_COUNTED_CELLS:
        raise TidyuqError(
            f"Column {show(frame.weighting.column)} counts {counts.sum():,.0f} rows, and terms "
            f"that learn from the rows take at most {_MOST_COUNTED_CELLS:,} values. Give them "
            "their centres or knots as numbers, or compute such columns beforehand."
        )
    return np.repeat(rows, counts.astype(np.intp))
