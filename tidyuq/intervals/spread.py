"""The size that a row's error is expected to have, by which normalised scores are divided."""

import numpy as np

from tidyuq._checks import show
from tidyuq._frames import Name, Table
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.intervals.distributions.readers import reader_for
from tidyuq.intervals.guards import require_numeric
from tidyuq.intervals.reuse import refuse_training_rows
from tidyuq.intervals.sources import fitted_values, point_predictions, where_predictable
from tidyuq.workflows.fit import Fit

# A second model can predict 0 or less, which is raised to this share of its usual prediction.
_LEAST_SHARE = 0.05


def centre_and_spread(
    source: Fit | Name, spread: Fit | Name | None, table: Table
) -> tuple[Floats, Floats]:
    """Each row's prediction, and its spread from a column, a second model, or else the fit's sd."""
    if spread is None:
        return _with_own_sd(source, table)
    centre = point_predictions(source, table)
    if isinstance(spread, Fit):
        return centre, spread.outcome.invert(point_predictions(spread, table))
    values = table.numbers(table.require(spread, "spread"))
    if (values <= 0).any():
        raise TidyuqError(
            f"Column {show(spread)} (`spread`) must be above 0, but holds {np.nanmin(values):g}. "
            "Use a standard deviation or an expected absolute error, with a floor if need be."
        )
    return centre, values


def least_spread(spread: Fit | Name | None, table: Table, values: Floats) -> float:
    """The floor under the spreads, given those of the calibration rows."""
    if not isinstance(spread, Fit):
        return 0.0
    require_numeric(spread.outcome)
    if spread.outcome.name in table:
        refuse_training_rows(table, spread, spread.training_rows)
    if not (values > 0).any():
        raise TidyuqError(
            "The model in `spread` predicts nothing above 0. Fit it to absolute errors."
        )
    return _LEAST_SHARE * float(np.median(values[values > 0]))


def _with_own_sd(fit: Fit | Name, table: Table) -> tuple[Floats, Floats]:
    read = reader_for(fit, of_mean=False) if isinstance(fit, Fit) else None
    if read is None or not isinstance(fit, Fit):
        raise TidyuqError(
            '`score="normalized"` needs a spread for each row, and these predictions come with no '
            "standard deviation. Give `spread` a column, or a second fit that predicts the size of "
            "the errors."
        )
    encoded = fit.encode(table)
    (sd,) = where_predictable(fit, encoded, 1, lambda x: read(x).sd)
    # A model that interpolates has an sd of 0 at a point that it has seen.
    return fitted_values(fit, encoded), np.maximum(sd, 1e-150)
