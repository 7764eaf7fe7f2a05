"""Where a method's outcomes and predictions come from: a fit, or columns of the frame."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidyuq._frames import Name, Table
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.formula.encoding import Encoded
from tidyuq.intervals.guards import require_numeric
from tidyuq.intervals.reuse import refuse_training_rows
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.predictions.outcome import Outcome
from tidyuq.workflows.collect import check_truth
from tidyuq.workflows.fit import Fit, check_fit


def calibration_outcome(table: Table, fit: Fit | None, truth: Name | None) -> Outcome:
    """The outcome that `fit` or else `truth` names, once `table` is found fit to calibrate on."""
    if fit is None:
        if truth is None:
            raise TidyuqError("Give either `fit`, or `truth` to name the column of outcomes.")
        return Outcome(table.require(truth, "truth"))
    if isinstance(fit, str):
        raise TidyuqError(f'`fit` must be a fitted workflow. For a column, write `truth="{fit}"`.')
    require_numeric(check_fit(fit).outcome)
    check_truth(truth, fit.outcome.name)
    refuse_training_rows(table, fit, fit.training_rows)
    return fit.outcome


def point_predictions(source: Fit | Name, table: Table) -> Floats:
    """A fit's predictions on its own scale, or a column that is for this call only."""
    if isinstance(source, Fit):
        return fitted_values(source, source.encode(table))
    return table.numbers_in_place(source)[0]


def fitted_values(fit: Fit, encoded: Encoded) -> Floats:
    """A fit's predictions on its own scale."""
    return fit.estimates(encoded, ["numeric"])["numeric"]


def where_predictable(
    fit: Fit, encoded: Encoded, count: int, compute: Callable[[Any], Any]
) -> Floats:
    """The `count` numbers that `compute` gives for each row of model input; NaN for other rows."""
    rows = np.flatnonzero(encoded.predictable(fit.accepts_missing))
    if 0 < len(rows) == len(encoded):
        return np.asarray(compute(encoded.rows()), float).reshape(count, len(rows))
    values = np.full((count, len(encoded)), np.nan)
    if len(rows):
        values[:, rows] = compute(encoded.rows(rows))
    return values


def preprocessed(fitted: object, x: Any) -> Any:
    """Model input as the last step of a fitted pipeline gets it, though never sparse."""
    if not isinstance(fitted, FittedSklearn):
        return x
    x = fitted.as_input(x)
    for step in unwrap(fitted.model)[0]:
        x = step.transform(x)
    return x.toarray() if hasattr(x, "toarray") else x
