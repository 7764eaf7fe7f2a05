"""A formula paired with a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from tidyuq._checks import check_instance, show
from tidyuq._frames import Frame, Name, Table
from tidyuq._objects import Pipeable
from tidyuq._random import model_seed, resolve_seed
from tidyuq.errors import TidyuqError
from tidyuq.formula.parse import Formula
from tidyuq.formula.variables import Variables
from tidyuq.models.adapt import adapt
from tidyuq.models.protocol import Model
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.prepared import PreparedWorkflow


@dataclass(frozen=True, eq=False, repr=False)
class Workflow(Pipeable):
    """The result of `workflow`: fit it with `fit`, or on a split table with `fit_resamples`."""

    formula: Formula | Variables
    model: Model
    event: object = None
    sees_whole_table: ClassVar[bool] = True
    """Whether a level that its table lacks may be a mistake, and not just in other rows."""

    def fit(self, data: Frame, *, weights: Name | None = None, seed: int | None = None) -> Fit:
        """Fit on all of `data`.

        `weights` names a column of frequencies. `seed` fills in any unset ``random_state``.
        """
        prepared = self.on(Table.of(data), weights)
        rows = np.flatnonzero(prepared.usable)
        # Before the fit, since BLAS's threads go on using the cores for a while after it.
        hashes = prepared.fingerprints
        fit = prepared.fit(rows, model_seed(resolve_seed(seed)))
        return replace(fit, training_rows=hashes if len(rows) == len(hashes) else hashes[rows])

    def on(
        self, table: Table, weights: Name | None = None, structure: Sequence[Name] = ()
    ) -> PreparedWorkflow:
        """This workflow joined to a table, ready for any number of fits."""
        model = self.model
        if self.formula.transform is None:
            model = model.for_outcome(table, self.formula.outcome_in(table))
        prepared = PreparedWorkflow.of(self.formula, model, self.event, table, weights, structure)
        if self.sees_whole_table:
            prepared.encoder.check_comparisons(table)
        return prepared

    def __repr__(self) -> str:
        return f"<workflow: {self.formula} with {self.model.name}>"


def workflow(formula: str | Variables, model: Any, *, event: object = None) -> Workflow:
    """Pair a formula with a model.

    Parameters
    ----------
    formula : str or Variables
        An R-style formula such as ``"log(y) ~ . - id"``, or the result of `variables`.
    model
        A scikit-learn estimator or pipeline; a statsmodels model class, perhaps with arguments
        for it or for its ``fit`` bound by `functools.partial`; or `linear_reg`, `logistic_reg` or
        `poisson_reg`.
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


def check_workflow(value: object) -> Workflow:
    """`value`, if it is a workflow."""
    return check_instance(
        value, Workflow, "workflow", "the result of `tq.workflow(formula, model)`"
    )
