"""A formula paired with a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tidyuq._core.checks import check_instance, show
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
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.prepared import PreparedWorkflow


@dataclass(frozen=True, eq=False, repr=False)
class Workflow(Pipeable):
    """The result of `workflow`: fit it with `fit`, or on a split table with `fit_resamples`."""

    _formula: Formula | Variables
    _model: Model
    _event: object = None
    _encoder: Encoder | None = None
    """For fits on parts of one table, the encoder of the whole."""

    def fit(
        self, data: Frame, *, weights: Weights | Name | None = None, seed: int | None = None
    ) -> Fit:
        """Fit on all of `data`.

        `weights` is `sampling_weights`, `importance_weights`, `frequency_weights` or a column's
        name. `seed` fills in any unset ``random_state``.
        """
        prepared = prepare(self, Table.of(data), weights)
        rows = np.flatnonzero(prepared.frame.usable)
        # Before the fit, since BLAS's threads go on using the cores for a while after it.
        trained = prepared.frame.record_of(rows)
        fit = prepared.fit(rows, model_seed(resolve_seed(seed)), is_part=self._encoder is not None)
        codes = repeated_rows(prepared.frame.table)
        copies = 1.0 if codes is None else len(rows) / len(np.unique(codes[rows]))
        return Fit(replace(fit, training_rows=trained, copies_per_row=copies))

    def __repr__(self) -> str:
        return f"<workflow: {self._formula} with {self._model.name}>"


def workflow(formula: str | Variables, model: Any, *, event: object = None) -> Workflow:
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
    return Workflow(
        Formula.parse(formula) if isinstance(formula, str) else formula, adapt(model), event
    )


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
) -> PreparedWorkflow:
    """A workflow joined to a table. `structure` names the table's group and index columns."""
    encoder, weighting = workflow._encoder, Weights.of(weights, table)
    prepared = PreparedWorkflow.of(
        workflow._formula, workflow._model, workflow._event, table, weighting, structure
    )
    if encoder is None:
        # Only in a whole table is a level that is absent likely to be misspelt.
        prepared.frame.encoder.check_comparisons(table)
    elif encoder.columns == prepared.frame.encoder.columns:
        return replace(prepared, frame=replace(prepared.frame, encoder=encoder))
    return prepared


def for_parts(workflow: Workflow, whole: ModelFrame) -> Workflow:
    """The workflow for parts of a table, which keeps the predictors and levels of the whole."""
    return replace(workflow, _encoder=whole.encoder)
