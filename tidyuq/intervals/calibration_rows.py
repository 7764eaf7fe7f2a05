"""The rows that split conformal methods calibrate on, which the model must not have seen."""

from dataclasses import replace

import numpy as np

from tidyuq._core.errors import TidyuqError, warn
from tidyuq._frames import Name, Table
from tidyuq.formula.model_frame import fingerprints
from tidyuq.formula.training_rows import TrainingRows, checksum_of
from tidyuq.intervals.base import require_numeric
from tidyuq.predictions import Predictions
from tidyuq.workflows.collect import check_truth
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit

# Fewer matching rows than this can be chance, whatever their share.
_LEAST_MATCHES = 3


def fit_to_calibrate(table: Table, fit: Fit | None, truth: Name | None) -> FittedWorkflow | None:
    """The fitted workflow, checked against `table`; None if there is `truth` and no `fit`."""
    if fit is None:
        if truth is None:
            raise TidyuqError("Give either `fit`, or `truth` to name the column of outcomes.")
        table.require(truth, "truth")
        return None
    if isinstance(fit, str):
        raise TidyuqError(f'`fit` must be a fitted workflow. For a column, write `truth="{fit}"`.')
    workflow = check_fit(fit)
    require_numeric(workflow.outcome)
    check_truth(truth, workflow.outcome.column)
    refuse_training_rows(table, workflow, workflow.training_rows)
    return workflow


def with_outcomes(predictions: Predictions) -> Predictions:
    """Predictions of a table's rows, beside the outcomes that the table has."""
    return replace(predictions, truth=predictions.outcome.read(predictions.own_table))


def refuse_training_rows(table: Table, fit: FittedWorkflow, trained: TrainingRows | None) -> None:
    """Raise if the rows were surely trained on, and warn if more match than repeats explain."""
    if trained is None:
        return
    hashes = fingerprints(table, fit.outcome, fit.encoder)
    matches = trained.matches(hashes)
    is_same_table = len(trained.hashes) > 2 and checksum_of(hashes) == trained.checksum
    if not is_same_table and matches.sum() < _LEAST_MATCHES:
        return
    share, expected = matches.mean(), trained.repeat_rate
    # A small training set can lack repeats by chance, so a moderate share widens the tolerance.
    rate = expected if share > 0.5 else max(expected, (expected + share) / 2)
    spread = np.sqrt(rate * (1 - rate) * (1 / len(matches) + 2 / trained.count))
    if not is_same_table and share <= expected + max(5 * spread, 0.2):
        return
    found = f"`{table.argument}` shares {share:.0%} of its rows with the training data."
    remedy = "the intervals are too narrow. Hold out other rows, or use `int_conformal_cv`."
    if trained.is_continuous or share == 1:
        raise TidyuqError(f"{found} Errors on those are too small, so {remedy}")
    warn(
        f"{found} New outcomes with so few values can do that, if the predictors repeat. But if "
        f"these rows were trained on, {remedy}"
    )
