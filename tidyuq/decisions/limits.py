"""Numeric predictions held within limits, in a frame or by a step."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import AnyFrame, Frame, Name, Table
from tidyuq.predictions import Predictions
from tidyuq.predictions.columns import BOUNDS, NUMBER
from tidyuq.predictions.finding import one_column
from tidyuq.workflows.add_step import add_step
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.step import FittedStep
from tidyuq.workflows.workflow import Workflow


@dataclass(frozen=True)
class Range(FittedStep):
    """Holds numbers and their bounds within limits."""

    lower_limit: float
    upper_limit: float

    mode = "regression"
    is_constraint = True

    @property
    def summary(self) -> str:
        return f"a range of {self.lower_limit:g} to {self.upper_limit:g}"

    def apply(self, predictions: Predictions) -> Predictions:
        found = predictions.only("numeric", "lower", "upper").estimates
        limits = self.lower_limit, self.upper_limit
        return predictions.with_estimates({kind: np.clip(found[kind], *limits) for kind in found})


def add_range[W: (Workflow, Fit)](
    workflow: W, *, lower_limit: float | None = None, upper_limit: float | None = None
) -> W:
    """Keep numeric predictions, and the bounds of other steps, within limits.

    Parameters
    ----------
    workflow : Workflow or Fit
    lower_limit, upper_limit : float, optional
        Values beyond a limit become the limit.

    Returns
    -------
    Workflow or Fit

    Examples
    --------
    >>> import tidyuq as tq
    >>> fit = tq.workflow("compressive_strength ~ age", tq.linear_reg()).fit(tq.datasets.concrete())
    >>> tq.add_range(fit, upper_limit=80).predict([{"age": 3650}])
       .pred
    0   80.0
    """
    if lower_limit is None and upper_limit is None:
        raise TidyuqError("Give `lower_limit`, `upper_limit` or both.")
    return add_step(workflow, Range(*_check_limits(lower_limit, upper_limit)))


def bound_prediction(
    data: Frame,
    estimate: Name | None = None,
    *,
    lower_limit: float | None = None,
    upper_limit: float | None = None,
) -> AnyFrame:
    """Keep numeric predictions, and their intervals, within the range that the outcome can take.

    An interval loses no coverage by this, as long as no outcome lies beyond the limits.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame of predictions.
    estimate : str, optional
        The column to bound. By default ``.pred``, with any ``.pred_lower`` and ``.pred_upper``.
    lower_limit, upper_limit : float, optional
        Values beyond a limit become the limit.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.bound_prediction(pd.DataFrame({".pred": [1.0], ".pred_lower": [-2.0]}), lower_limit=0)
       .pred  .pred_lower
    0    1.0          0.0
    """
    table = Table.of(data, allow_empty=True)
    low, high = _check_limits(lower_limit, upper_limit)
    usual = [name for name in (NUMBER, *BOUNDS) if name in table]
    names = usual if usual and estimate in (None, NUMBER) else [one_column(table, estimate, NUMBER)]
    return table.assign(
        {name: np.clip(table.numbers(name, allow_infinite=True), low, high) for name in names}
    )


def _check_limits(lower_limit: object, upper_limit: object) -> tuple[float, float]:
    """Both limits, of which one that is None is infinite."""
    low = _limit(lower_limit, "lower_limit", -np.inf)
    high = _limit(upper_limit, "upper_limit", np.inf)
    if low > high:
        raise TidyuqError(f"`lower_limit` ({low:g}) is above `upper_limit` ({high:g}). Swap them.")
    return low, high


def _limit(value: object, argument: str, default: float) -> float:
    if value is not None and (not isinstance(value, Real) or np.isnan(float(value))):
        raise TidyuqError(f"`{argument}` must be a number, not {show(value)}.")
    return default if value is None else float(value)
