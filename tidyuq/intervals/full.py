"""Full conformal intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from tidyuq._checks import counted
from tidyuq._frames import Frame, Table
from tidyuq._kernels.families import Gaussian
from tidyuq._kernels.full_conformal import LinearConformal
from tidyuq._kernels.ranks import conformal_rank
from tidyuq._objects import Floats
from tidyuq._parallel import replay_warnings, run_each
from tidyuq._random import model_seed, resolve_seed
from tidyuq.errors import warn
from tidyuq.fitting.fit import Fit
from tidyuq.fitting.intervals import Intervals, bound_columns
from tidyuq.fitting.problem import Problem
from tidyuq.fitting.workflow import Workflow, check_workflow
from tidyuq.intervals.guards import require_numeric, warn_of_infinite_bounds
from tidyuq.intervals.sources import fitted_values

# In units of the outcome's standard deviation: how far a bound is looked for, and how finely.
_FARTHEST = 1000.0
_PRECISION = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class FullConformal(Intervals):
    """The training data and its fit; for a linear model, also the closed form."""

    problem: Problem
    fit: Fit
    linear: LinearConformal | None
    seed: int
    n_jobs: int | None

    @property
    def summary(self) -> str:
        route = "by search" if self.linear is None else "in closed form"
        rows = counted(int(self.problem.usable.sum()), "row")
        return f"full conformal {route}, from {rows} of {self.fit.description}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        n_rows = int(self.problem.usable.sum())
        ranks = np.array([conformal_rank(n_rows, level) for level in levels])
        for level in np.array(levels)[ranks > n_rows]:
            warn_of_infinite_bounds(n_rows, level)
        encoded = self.fit.encode(table)
        centre = fitted_values(self.fit, encoded)
        rows, finite = np.flatnonzero(~np.isnan(centre)), np.flatnonzero(ranks <= n_rows)
        bounds = np.full((len(levels), 2, len(table)), [[-np.inf], [np.inf]])
        if len(rows) and len(finite):
            if self.linear is None:
                found = self._search_each(table.take(rows), centre[rows], ranks[finite].tolist())
            else:
                found = self.linear.bounds(encoded.rows(rows), ranks[finite].tolist())
            bounds[np.ix_(finite, np.arange(2), rows)] = found
            if unbounded := int(np.isinf(found).any(axis=(0, 1)).sum()):
                warn(
                    f"The bounds are infinite in {counted(unbounded, 'row')}, where the model "
                    "bends to fit any outcome. Use a stiffer model, or `int_conformal_cv`."
                )
        return [bound_columns(self.fit.outcome, centre, *pair) for pair in bounds]

    def _search_each(self, table: Table, centre: Floats, ranks: list[int]) -> Floats:
        problem, backend = self.problem, self.problem.table.backend
        train = problem.table.take(np.flatnonzero(problem.usable))
        # The outcome's column keeps the rows of a frame that has no predictors.
        parts = [
            part.select(problem.encoder.columns).assign({problem.outcome.name: np.zeros(len(part))})
            for part in (train, table)
        ]
        joined = Table(backend.stack([backend.adopt(part) for part in parts]), backend)
        job = partial(_search, problem, joined, centre, ranks, self.seed)
        attempts = run_each(
            job,
            range(len(table)),
            label="Searching",
            n_jobs=self.n_jobs,
            may_spread=True,
            stop_on_error=True,
        )
        replay_warnings(attempts)
        for one in attempts:
            if one.error is not None:
                raise one.error
        return np.moveaxis(np.array([one.value for one in attempts]), 0, 2)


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
    table = Table.of(train_data, "train_data", keep=True)
    check_workflow(workflow).model.check_refits()
    problem, seed = workflow.on(table), model_seed(resolve_seed(seed))
    require_numeric(problem.outcome)
    rows, linear = np.flatnonzero(problem.usable), None
    if not problem.encoder.learns and not isinstance(problem.encoded.x, Table):
        task = problem.task(rows, problem.encoded.rows(rows), None, seed)
        regression = problem.model.as_regression(task)
        if regression is not None and isinstance(regression.family, Gaussian):
            linear = LinearConformal.of(regression)
    return FullConformal(problem, problem.fit(rows, seed), linear, seed, n_jobs)


def _search(
    problem: Problem, joined: Table, centres: Floats, ranks: list[int], seed: int, row: int
) -> list[list[float]]:
    """One new row's bounds at each rank. `joined` holds the training rows, then the new ones."""
    y = np.append(problem.y[problem.usable], 0.0)
    n, scale, rows = len(y) - 1, float(y[:-1].std()) or 1.0, np.arange(len(y))
    extended = replace(
        problem, table=joined.take(np.r_[:n, n + row]), y=y, usable=np.ones(len(y), bool)
    )
    refused: list[float] = []

    @cache
    def errors(candidate: float) -> tuple[Floats, float]:
        y[n] = candidate
        fitted = extended.predict(extended.fit(rows, seed), rows, ["numeric"])["numeric"]
        return np.sort(np.abs(y - fitted)[:n]), abs(candidate - fitted[n])

    def slack(rank: int, candidate: float) -> float:
        try:
            others, own = errors(candidate)
        except ValueError:
            # A model of counts or amounts refuses an outcome that cannot occur.
            if not candidate <= 0 <= y[:n].min():
                raise
            refused.append(candidate)
            return -scale
        return float(others[rank - 1] - own + 1e-12 * scale)

    start, bounds = float(centres[row]), []
    for rank in ranks:
        step = max(1.2 * errors(start)[0][rank - 1], 0.05 * scale)
        edge = partial(_edge, partial(slack, rank), start, scale)
        lower = edge(-step)
        bounds.append([max(lower, 0) if refused else lower, edge(step)])
    return bounds


def _edge(slack: Callable[[float], float], start: float, scale: float, step: float) -> float:
    """Just beyond where `slack` turns negative, going from `start` in the direction of `step`."""
    from scipy.optimize import brentq

    inside, tolerance = start, _PRECISION * min(scale, abs(step))
    while abs(step) < _FARTHEST * scale:
        outside = start + step
        if slack(outside) < 0:
            if slack(inside) < 0:
                return outside
            root = brentq(slack, inside, outside, xtol=tolerance)
            return float(root + np.copysign(tolerance, step))
        inside, step = outside, 3 * step
    return float(np.copysign(np.inf, step))
