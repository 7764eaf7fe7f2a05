"""Checks that conformal methods share."""

from tidyuq._checks import counted, show
from tidyuq._kernels.ranks import conformal_rows_needed
from tidyuq.errors import TidyuqError, warn
from tidyuq.predictions.outcome import Outcome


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
