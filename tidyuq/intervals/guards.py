"""Checks that conformal methods share."""

import numpy as np

from tidyuq._checks import counted, show
from tidyuq._frames import Table
from tidyuq._kernels.ranks import conformal_rows_needed
from tidyuq._objects import Ints
from tidyuq.errors import TidyuqError, warn
from tidyuq.fitting.fit import Fit
from tidyuq.fitting.outcome import Outcome


def require_numeric(outcome: Outcome) -> None:
    """Raise if the model is a classifier."""
    if outcome.classes is not None:
        raise TidyuqError(
            f"Prediction intervals need a numeric outcome, but the model classifies "
            f"{show(outcome.name)}. Use a regression model, or `set_conformal` for sets of classes."
        )


def warn_of_infinite_bounds(n_rows: int, level: float, needed: int | None = None) -> None:
    """Say why the bounds at this level are infinite."""
    warn(
        f"The bounds are infinite: `level={level:g}` needs "
        f"{counted(needed or conformal_rows_needed(level), 'row')} to calibrate on, and there are "
        f"{n_rows}. Add rows, or lower the level."
    )


def refuse_training_rows(table: Table, fit: Fit) -> None:
    """Raise if the fit was plainly trained on these rows, as far as it can tell."""
    if fit.training_rows is not None:
        refuse_shared_rows(table, fingerprints(table, fit), fit.training_rows)


def fingerprints(table: Table, fit: Fit) -> Ints:
    """A hash of each row's outcome and predictors."""
    return table.fingerprints([fit.outcome.name, *fit.encoder.columns])


def refuse_shared_rows(table: Table, rows: Ints, training_rows: Ints) -> None:
    """Raise if far more of the rows were trained on than repeats in the data can explain."""
    trained, ascending = np.sort(training_rows), np.sort(rows)
    n, m = len(trained), len(rows)
    shared = int((trained[np.minimum(trained.searchsorted(ascending), n - 1)] == ascending).sum())
    is_new = np.r_[True, trained[1:] != trained[:-1], True]
    # Good and Turing: a fresh row is new about as often as a training row is unique.
    expected = (n - (is_new[1:] & is_new[:-1]).sum() + 1) / (n + 2)
    spread = np.sqrt(expected * (1 - expected) * (1 / m + 2 / n))
    is_same_table = is_new.sum() > 3 and np.array_equal(rows, training_rows)
    if is_same_table or shared / m > expected + max(5 * spread, 0.2):
        raise TidyuqError(
            f"`{table.argument}` shares {shared:,} of its {counted(m, 'row')} with the training "
            "data. Errors on those are too small, so the intervals would be too narrow. Hold out "
            "other rows, or use `int_conformal_cv`."
        )
