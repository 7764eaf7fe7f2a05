"""Catching calibration rows that a model was trained on."""

import numpy as np

from tidyuq._frames import Table
from tidyuq._objects import Ints
from tidyuq.errors import TidyuqError
from tidyuq.workflows.fit import Fit, fingerprints

# This many rows, evenly spaced, give the share of a longer table to within a point or two.
_ROWS_CHECKED = 5000


def refuse_training_rows(table: Table, fit: Fit, training_rows: Ints | None) -> None:
    """Raise if far more of the rows were trained on than repeats in the data can explain."""
    if training_rows is None:
        return
    checked = np.arange(0, len(table), -(-len(table) // _ROWS_CHECKED))
    sample = table if len(checked) == len(table) else table.take(checked)
    rows = fingerprints(sample, fit.outcome, fit.encoder)
    trained, n = np.sort(training_rows), len(training_rows)
    share = np.mean(trained[np.minimum(trained.searchsorted(rows), n - 1)] == rows)
    is_new = np.r_[True, trained[1:] != trained[:-1], True]
    # Good and Turing: a fresh row is new about as often as a training row is unique.
    expected = (n - np.count_nonzero(is_new[1:] & is_new[:-1]) + 1) / (n + 2)
    # A few training rows can lack repeats by chance, so a moderate share has a say in the spread.
    rate = expected if share > 0.5 else max(expected, (expected + share) / 2)
    spread = np.sqrt(rate * (1 - rate) * (1 / len(rows) + 2 / n))
    is_same_table = len(table) == n and np.array_equal(rows, training_rows[checked])
    if (is_same_table and is_new.sum() > 3) or share > expected + max(5 * spread, 0.2):
        raise TidyuqError(
            f"`{table.argument}` shares {share:.0%} of its rows with the training data. Errors on "
            "those are too small, so the intervals would be too narrow. Hold out other rows, or "
            "use `int_conformal_cv`."
        )
