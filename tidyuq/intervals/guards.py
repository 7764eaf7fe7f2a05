"""Checks that conformal methods share."""

import numpy as np

from tidyuq._checks import counted, show
from tidyuq._frames import Table
from tidyuq._kernels.ranks import conformal_rows_needed
from tidyuq.errors import TidyuqError, warn
from tidyuq.fitting.fit import Fit
from tidyuq.fitting.outcome import Outcome


def require_numeric(outcome: Outcome) -> None:
    """Raise if the model is a classifier."""
    if outcome.classes is not None:
        raise TidyuqError(
            f"Prediction intervals need a numeric outcome, but the model classifies "
            f"{show(outcome.name)}. Use a regression model."
        )


def warn_of_infinite_bounds(n_rows: int, level: float) -> None:
    """Say why the bounds at this level are infinite."""
    warn(
        f"The bounds are infinite: `level={level:g}` needs {conformal_rows_needed(level)} rows to "
        f"calibrate on, and there are {n_rows}. Add rows, or lower the level."
    )


def refuse_training_rows(table: Table, fit: Fit) -> None:
    """Raise if far more of the rows were trained on than repeats in the data can explain."""
    if fit.training_rows is None:
        return
    rows = table.fingerprints([fit.outcome.name, *fit.encoder.columns])
    trained, counts = np.unique(fit.training_rows, return_counts=True)
    shared = int(np.isin(rows, trained).sum())
    # Good and Turing: a fresh row is new about as often as a training row is unique.
    n, m = len(fit.training_rows), len(rows)
    expected = (n - (counts == 1).sum() + 1) / (n + 2)
    spread = np.sqrt(expected * (1 - expected) * (1 / m + 2 / n))
    is_same_table = len(trained) > 2 and np.array_equal(rows, fit.training_rows)
    if is_same_table or (2 * shared > m and shared / m > expected + 5 * spread):
        raise TidyuqError(
            f"`{table.argument}` shares {shared:,} of its {counted(m, 'row')} with the training "
            "data. Errors on those are too small, so the intervals would be too narrow. Hold out "
            "other rows, or use `int_conformal_cv`."
        )
