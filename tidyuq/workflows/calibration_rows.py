"""A frame of rows to calibrate on, which the model must not have seen."""

import numpy as np

from tidyuq._core.errors import TidyuqError, warn
from tidyuq._frames import Name, Table
from tidyuq.formula.model_frame import fingerprints, without_outcome
from tidyuq.formula.training_rows import TrainingRows, checksum_of
from tidyuq.predictions import Weights
from tidyuq.workflows.fit import FittedWorkflow

# Fewer matching rows than this can be chance, whatever their share.
_LEAST_MATCHES = 3


def calibration_weights(
    table: Table, weights: Weights | Name | None, fit: FittedWorkflow | None
) -> Weights | None:
    """Those that were given, or else the fit's own if the calibration rows have their column."""
    if weights is None and fit and fit.weighting and fit.weighting.column in table:
        weights = fit.weighting
    return Weights.for_assessing(weights, table)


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
    remedy = (
        "intervals are too narrow and probabilities too sure. Hold out other rows, or "
        "cross-validate as `int_conformal_cv` and a workflow's steps do."
    )
    if trained.is_continuous or share == 1:
        raise TidyuqError(f"{found} Errors on those are too small, so {remedy}")
    if trained.predictors is not None:
        # If most other rows have a training row's predictors too, these are new outcomes of the
        # same items, some of which are bound to be the same.
        known = trained.predictors.matches(without_outcome(hashes, table, fit.outcome))
        if known.sum() > len(known) * (1 + share) / 2:
            return
    warn(
        f"{found} New outcomes with so few values can do that, if the predictors repeat. But if "
        f"these rows were trained on, {remedy}"
    )
