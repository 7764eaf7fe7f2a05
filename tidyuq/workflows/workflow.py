"""A formula paired with a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from tidyuq._core.checks import check_choice, check_instance, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Pipeable
from tidyuq._core.seeds import model_seed, resolve_seed
from tidyuq._frames import Frame, Name, Table, repeated_rows
from tidyuq.formula.encoding import Encoder
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.formula.parse import Formula, Variables
from tidyuq.models.adapt import adapt
from tidyuq.models.protocol import Model
from tidyuq.predictions import Weights
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.chain import skips_steps
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.learn_steps import AnyStep, PreparedChain, learns
from tidyuq.workflows.prepared import Frames, PreparedWorkflow


@dataclass(frozen=True, eq=False, repr=False)
class Workflow(Pipeable):
    """The result of `workflow`: fit it with `fit`, or on a split table with `fit_resamples`."""

    _formula: Formula | Variables
    _model: Model
    _event: object = None
    _encoder: Encoder | None = None
    """For fits on parts of one table, the encoder of the whole."""
    _steps: tuple[AnyStep, ...] = ()
    _averages_unseen: bool = False
    _weights: Weights | None = None
    """Those that it was chosen with, which serve where a call names none."""

    def fit(
        self,
        data: Frame,
        *,
        calibration: Frame | Resamples | None = None,
        weights: Weights | Name | None = None,
        seed: int | None = None,
    ) -> Fit:
        """Fit the model and its steps. No stage scores a row that it was itself fitted on.

        By default the steps learn from one 10-fold pass, and the model from all of `data`.
        `calibration` may instead be a frame of held-out rows, which the steps that learn divide
        among them; or a split table of `data`, which is how groups and time are respected.

        `weights` is `sampling_weights`, `importance_weights`, `frequency_weights` or a column's
        name. `seed` draws the folds, and fills in any unset ``random_state``.
        """
        table = Table.of(data)
        given = None if calibration is None else _calibration_of(calibration, table, self._steps)
        structure = given.scheme.structure if isinstance(given, Splits) else ()
        prepared = prepare(self, table, weights, structure, given)
        rows = np.flatnonzero(prepared.frame.usable)
        # Before the fit, since BLAS's threads go on using the cores for a while after it.
        trained = prepared.frame.record_of(rows)
        fit = prepared.fit(rows, model_seed(resolve_seed(seed)), is_part=self._encoder is not None)
        codes = repeated_rows(prepared.frame.table)
        copies = 1.0 if codes is None else len(rows) / len(np.unique(codes[rows]))
        return Fit(replace(fit, training_rows=trained, copies_per_row=copies))

    def __repr__(self) -> str:
        steps = "".join(f", then {step.summary}" for step in self._steps)
        weights = f", weighted by {self._weights.column}" if self._weights else ""
        return f"<workflow: {self._formula} with {self._model.name}{weights}{steps}>"


def workflow(
    formula: str | Variables,
    model: Any,
    *,
    event: object = None,
    unseen: Literal["missing", "typical"] = "missing",
) -> Workflow:
    """Pair a formula with a model.

    Parameters
    ----------
    formula : str or Variables
        An R-style formula such as ``"log(y) ~ . - id"``, or the result of `variables`.
    model
        A scikit-learn estimator or pipeline; a statsmodels model class, perhaps with arguments
        for it or for its ``fit`` bound by `functools.partial`; `linear_reg`, `logistic_reg` or
        `poisson_reg`; or a `Model` of your own.
    event : optional
        The class of interest, inherited by all that comes from the fits.
    unseen : {"missing", "typical"}
        What a new row gets at a level that the training table lacked: a missing prediction with a
        warning, or the mean of its predictions at the known levels.

    Returns
    -------
    Workflow

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> tq.workflow("class ~ .", GaussianNB()).fit(tq.datasets.cells())
    <fit: class ~ . with GaussianNB; event PS>
    """
    if not isinstance(formula, str | Variables):
        raise TidyuqError(
            f'`formula` must be text such as "y ~ x", or `tq.variables(...)`, not {show(formula)}. '
            "The formula comes first, then the model."
        )
    is_typical = check_choice(unseen, "unseen", ["missing", "typical"]) == "typical"
    inputs = Formula.parse(formula) if isinstance(formula, str) else formula
    return Workflow(inputs, adapt(model), event, _averages_unseen=is_typical)


def check_workflow(value: object, *, refits: bool = False) -> Workflow:
    """`value`, if it is a workflow; with `refits`, one whose every fit starts from scratch."""
    expected = "the result of `tq.workflow(formula, model)`"
    checked = check_instance(value, Workflow, "workflow", expected)
    if refits:
        checked._model.check_refits()
    return checked


def prepare(
    workflow: Workflow,
    table: Table,
    weights: Weights | Name | None = None,
    structure: Sequence[Name] = (),
    calibration: Splits | Table | None = None,
    frames: Frames | None = None,
) -> PreparedWorkflow:
    """A workflow joined to a table. `structure` names the table's group and index columns."""
    encoder, weighting = workflow._encoder, Weights.of(weights, table) or workflow._weights
    prepared = PreparedWorkflow.of(
        workflow._formula,
        workflow._model,
        workflow._event,
        table,
        weighting,
        structure,
        frames,
        averages_unseen=workflow._averages_unseen,
    )
    if encoder is None:
        # Only in a whole table is a level that is absent likely to be misspelt.
        prepared.frame.encoder.check_comparisons(table)
    elif encoder.columns == prepared.frame.encoder.columns:
        prepared = replace(prepared, frame=replace(prepared.frame, encoder=encoder))
    if not workflow._steps:
        return prepared
    return replace(PreparedChain.of_model(prepared, workflow._steps), calibration=calibration)


def _calibration_of(
    value: Frame | Resamples, table: Table, steps: Sequence[AnyStep]
) -> Splits | Table:
    if not any(map(learns, steps)):
        raise TidyuqError(
            "`calibration` is for steps that learn, and this workflow has none. Add one, such as "
            "`tq.add_calibration`, or leave it out."
        )
    if isinstance(value, Real):
        raise TidyuqError(
            f"`calibration` takes a frame of held-out rows or a split table, not {show(value)}. "
            "Set rows aside with `initial_split`, or leave it out to use ten folds."
        )
    if not isinstance(value, Resamples):
        return Table.of(value, "calibration")
    splits = splits_of(value)
    theirs, shared = splits.table, [name for name in table.names if name in splits.table]
    is_alike = len(theirs) == len(table) and len(shared) == len(table.names)
    if not is_alike or (theirs.fingerprints(shared) != table.fingerprints(shared)).any():
        raise TidyuqError(
            "The split table in `calibration` must be made from `data` itself, with its rows in "
            "the same order. To calibrate on other rows, pass their frame."
        )
    if splits.scheme.alters_data:
        raise TidyuqError(
            f"The splits in `calibration` ({splits.scheme.title}) hold out no rows. Use splits "
            "such as those of `vfold_cv`."
        )
    return replace(splits, table=table)


def refuse_steps(workflow: Workflow, function: str) -> None:
    """For a function that works on the model itself, with no weights."""
    if workflow._weights is not None:
        raise TidyuqError(
            f"`{function}` takes no weights, and this workflow was chosen with those of "
            f"{show(workflow._weights.column)}. Make it anew with `tq.workflow`."
        )
    if workflow._steps:
        raise skips_steps(f"`{function}`", workflow._steps)


def for_parts(workflow: Workflow, whole: ModelFrame) -> Workflow:
    """The workflow for parts of a table, which keeps the predictors and levels of the whole."""
    return replace(workflow, _encoder=whole.encoder)
