"""Full conformal intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tidyuq._checks import counted
from tidyuq._frames import Frame, Table
from tidyuq._kernels.full_conformal import LinearConformal
from tidyuq._kernels.ranks import conformal_rank
from tidyuq._random import model_seed, resolve_seed
from tidyuq.errors import warn
from tidyuq.intervals.base import (
    Intervals,
    LevelPredictor,
    require_numeric,
    warn_of_infinite_bounds,
    with_interval,
)
from tidyuq.intervals.full_search import search_bounds
from tidyuq.predictions import Predictions
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.prepared import PreparedWorkflow
from tidyuq.workflows.workflow import Workflow, check_workflow, prepare


@dataclass(frozen=True, eq=False)
class FullConformal(LevelPredictor):
    """The training data and its fit; for a linear model, also the closed form."""

    prepared: PreparedWorkflow
    fit: FittedWorkflow
    linear: LinearConformal | None
    seed: int
    n_jobs: int | None

    @property
    def summary(self) -> str:
        route = "by search" if self.linear is None else "in closed form"
        rows = counted(len(self.prepared.frame.y), "row")
        return f"full conformal {route}, from {rows} of {self.fit.description}"

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        n_rows = len(self.prepared.frame.y)
        ranks = np.array([conformal_rank(n_rows, level) for level in levels])
        for level in np.array(levels)[ranks > n_rows]:
            warn_of_infinite_bounds(n_rows, level)
        encoded = self.fit.encode(table)
        centre = self.fit.estimates(encoded, ["numeric"])["numeric"]
        rows, finite = np.flatnonzero(~np.isnan(centre)), np.flatnonzero(ranks <= n_rows)
        bounds = np.full((len(levels), 2, len(table)), [[-np.inf], [np.inf]])
        if len(rows) and len(finite):
            asked = ranks[finite].tolist()
            if self.linear is None:
                found = search_bounds(
                    self.prepared, table.take(rows), centre[rows], asked, self.seed, self.n_jobs
                )
            else:
                found = self.linear.bounds(encoded.rows(rows), asked)
            bounds[np.ix_(finite, np.arange(2), rows)] = found
            if unbounded := int(np.isinf(found).any(axis=(0, 1)).sum()):
                warn(
                    f"The bounds are infinite in {counted(unbounded, 'row')}, where the model "
                    "bends to fit any outcome. Use a stiffer model, or `int_conformal_cv`."
                )
        new = Predictions.of_new_rows(self.fit.outcome, {}, table)
        return [
            with_interval(new, centre, lower, upper, level, may_tie=True)
            for level, (lower, upper) in zip(levels, bounds, strict=True)
        ]


def int_conformal_full(
    train_data: Frame, workflow: Workflow, *, seed: int | None = None, n_jobs: int | None = None
) -> Intervals:
    """Intervals of all the outcomes that would not stand out if the model were refitted with them.

    If the training rows and the new row are exchangeable, and the model ignores the order of its
    rows, an interval covers with probability at least `level` (Vovk, Gammerman and Shafer 2005).
    Every row serves both to fit and to calibrate, which suits small data.

    For `linear_reg`, ``LinearRegression`` and ``Ridge`` the bounds are exact and need no refit,
    unless the formula learns from the data, as splines do. Any other model is refitted about 15
    times for each new row, to search outwards from its prediction. The guarantee then also assumes
    that the outcomes that conform have no gap, which can fail for unstable models such as trees.

    Parameters
    ----------
    train_data : DataFrame
    workflow : Workflow
    seed : int, optional
        Fills in any unset ``random_state``, the same for every refit.
    n_jobs : int, optional
        The number of joblib workers for the search, as in `fit_resamples`.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import tidyuq as tq
    >>> data = tq.datasets.concrete()
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> intervals = tq.int_conformal_full(data.iloc[1:], least_squares)
    >>> intervals.predict(data.head(1), level=0.9).round(1)
       .pred  .pred_lower  .pred_upper  .level
    0   53.1         35.4         70.7     0.9
    """
    table, seed = Table.of(train_data, "train_data"), model_seed(resolve_seed(seed))
    prepared = prepare(check_workflow(workflow, refits=True), table)
    require_numeric(prepared.frame.outcome)
    prepared = replace(prepared, frame=prepared.frame.without_unused())
    solver = prepared.model.solver(prepared.frame)
    linear = LinearConformal.of(solver.regression) if solver and solver.is_least_squares else None
    fit = prepared.fit(np.arange(len(prepared.frame.y)), seed)
    return Intervals(FullConformal(prepared, fit, linear, seed, n_jobs))
