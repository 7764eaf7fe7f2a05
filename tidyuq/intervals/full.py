"""Full conformal intervals: in closed form for least squares and ridge, and else by search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.attempts import replay_warnings
from tidyuq._core.checks import Side, check_side, counted
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats
from tidyuq._core.parallel import run_each
from tidyuq._core.ranks import conformal_rank
from tidyuq._core.seeds import model_seed, resolve_seed
from tidyuq._frames import Frame, Labels, Name, Table, label_text
from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solution
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.intervals.base import Intervals, LevelPredictor, intervals_within_range, require_numeric
from tidyuq.intervals.bounds import side_phrase, with_interval, without_bounds
from tidyuq.intervals.score_quantiles import warn_of_infinite_bounds
from tidyuq.intervals.scores import excess
from tidyuq.predictions import Predictions
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.prepared import PreparedWorkflow
from tidyuq.workflows.workflow import Workflow, check_workflow, prepare, refuse_steps

# In units of the outcome's standard deviation: how far a bound is looked for, and how finely.
_FARTHEST = 1000.0
_PRECISION = 1e-3


@dataclass(frozen=True, eq=False)
class LinearConformal:
    """The closed form for least squares and ridge (Nouretdinov et al. 2001).

    Add a new row with leverage g to the fit, and let t be its residual afterwards. Its outcome is
    then prediction + (1 + g) t, and training row i has the residual e[i] - h[i] t, where h[i] is
    their cross leverage. The outcome conforms if n + 1 - rank or more of those are at least |t|.
    """

    solution: Solution
    ridge: float
    errors: Floats
    """The absolute residuals or, for a bound on one side, the signed ones."""
    pulls: Floats
    """From a new row in the basis to each h[i], negated where `errors` negates e[i]."""
    spanned: Floats
    """From a new row in the basis back to its part that the training rows span."""

    @classmethod
    def of(cls, regression: Regression, side: Side) -> Self:
        solution, x, vectors = regression.solve(), regression.x, regression.basis.vectors
        errors = regression.y - linear_predictor(x, solution.coefficients, regression.intercept)
        signs = np.where(errors < 0 if side == "both" else side == "lower", -1, 1)
        pulls = solution.covariance @ vectors * signs
        return cls(solution, regression.ridge, errors * signs, pulls, vectors @ x)

    def __len__(self) -> int:
        return len(self.errors)

    def bounds(self, x: Floats, ranks: Sequence[int], side: Side) -> Floats:
        """The least and greatest outcomes that conform (ranks × 2 × new rows)."""
        solution = self.solution
        projected = solution.coordinates.project(x)
        reaches = np.empty((len(ranks), 2, len(x)))
        for rows in blocks(len(x), len(self), 4 * CACHE_CELLS):
            slopes = projected[rows] @ self.pulls
            reaches[:, 0, rows] = -self._reach(-slopes, ranks, side)
            reaches[:, 1, rows] = self._reach(slopes, ranks, side)
        stretch = 1 + np.einsum("ij,ij->i", projected @ solution.covariance, projected)
        if self.ridge:
            outside = x - projected @ self.spanned
            stretch += np.einsum("ij,ij->i", outside, outside) / self.ridge
        else:
            # Least squares fits any outcome of a row that brings a direction of its own.
            reaches[:, :, ~solution.coordinates.determines(x)] = [[-np.inf], [np.inf]]
        centre = linear_predictor(x, solution.coefficients, solution.coordinates.intercept)
        return np.asarray(centre + stretch * reaches)

    def _reach(self, slopes: Floats, ranks: Sequence[int], side: Side) -> Floats:
        """The greatest t at which fewer than `rank` rows have | |e| - slope t | below t.

        For one side, the signed e - slope t takes its place.
        """
        gaining = 1 + slopes
        never = gaining <= 1e-10
        gaining[never] = 1
        overtaken = np.divide(self.errors, gaining, out=gaining)
        overtaken[never] = np.inf
        places = np.array(ranks, np.intp) - 1
        # One place at a time takes NumPy's vectorised selection.
        reach = np.empty((len(places), len(slopes)))
        for at, place in enumerate(places):
            reach[at] = np.partition(overtaken, place, axis=1)[:, place]
        # Far from the data, a residual can pass through 0 and outgrow t again.
        for row in np.flatnonzero(slopes.max(axis=1) > 1) if side == "both" else ():
            steep = slopes[row] > 1
            returns = np.sort(self.errors[steep] / (slopes[row, steep] - 1))
            ends = np.append(np.sort(overtaken[row]), np.inf)
            below = ends.searchsorted(ends) - returns.searchsorted(ends, "right")
            reach[:, row] = [ends[below <= place][-1] for place in places]
        return reach


@dataclass(frozen=True, eq=False)
class FullConformal(LevelPredictor):
    """The training data and its fit; for a linear model, also the closed form."""

    prepared: PreparedWorkflow
    fit: FittedWorkflow
    linear: LinearConformal | None
    seed: int
    n_jobs: int | None
    side: Side = "both"

    @property
    def summary(self) -> str:
        route = "by search" if self.linear is None else "in closed form"
        rows = counted(len(self.prepared.frame.y), "row")
        return (
            f"full conformal {route}, from {rows} of {self.fit.description}{side_phrase(self.side)}"
        )

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        n_rows = len(self.prepared.frame.y)
        ranks = np.array([conformal_rank(n_rows, level) for level in levels])
        for level in np.array(levels)[ranks > n_rows]:
            warn_of_infinite_bounds(n_rows, level)
        encoded = self.fit.encode_known(table)
        centre = self.fit.estimates(encoded, ["numeric"])["numeric"]
        rows, finite = np.flatnonzero(~np.isnan(centre)), np.flatnonzero(ranks <= n_rows)
        bounds = without_bounds(len(levels), len(table))
        if len(rows) and len(finite):
            asked = ranks[finite].tolist()
            if self.linear is None:
                found = self._searched(table.take(rows), centre[rows], asked)
            else:
                found = self.linear.bounds(encoded.rows(rows), asked, self.side)
            bounds[np.ix_(finite, np.arange(2), rows)] = found
            used = found if self.side == "both" else found[:, [int(self.side == "upper")]]
            if unbounded := int(np.isinf(used).any(axis=(0, 1)).sum()):
                warn(
                    f"The bounds are infinite in {counted(unbounded, 'row')}, where the model "
                    "bends to fit any outcome. Use a stiffer model, or `int_conformal_cv`."
                )
        new = Predictions.of_new_rows(self.fit.outcome, {}, table)
        return [
            with_interval(new, centre, lower, upper, level, may_tie=True, side=self.side)
            for level, (lower, upper) in zip(levels, bounds, strict=True)
        ]

    def _searched(self, new: Table, centres: Floats, ranks: list[int]) -> Floats:
        """The bounds (ranks × 2 × new rows) around each row's prediction."""
        joined, least = _joined(self.prepared.frame, new), self.fit.least
        job = partial(_search, self.prepared, joined, centres, ranks, least, self.side, self.seed)
        attempts = run_each(
            job,
            range(len(new)),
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


@explains_habits
def int_conformal_full(
    train_data: Frame,
    workflow: Workflow,
    *,
    side: Side = "both",
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Intervals:
    """Intervals of all the outcomes that would not stand out if the model were refitted with them.

    If the training rows and the new row are exchangeable, and the model ignores the order of its
    rows, an interval covers with probability at least `level` (Vovk, Gammerman and Shafer 2005).
    Every row serves both to fit and to calibrate, which suits small data.

    For `linear_reg`, ``LinearRegression`` and ``Ridge`` the bounds are exact and need no refit,
    unless the formula learns from the data, as splines do. Any other model is refitted about 15
    times for each new row, to search outwards from its prediction. The guarantee then also assumes
    that the outcomes that conform form one interval, which can fail for unstable models like trees.

    Parameters
    ----------
    train_data : DataFrame
    workflow : Workflow
    side : {"both", "lower", "upper"}
        As in `int_conformal_split`.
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
    check_side(side)
    refuse_steps(check_workflow(workflow, refits=True), "int_conformal_full")
    prepared = prepare(workflow, table)
    require_numeric(prepared.frame.outcome)
    prepared = replace(prepared, frame=prepared.frame.without_unused())
    solver = prepared.solver()
    linear = None
    if solver and solver.is_least_squares:
        linear = LinearConformal.of(solver.regression, side)
    fit = prepared.fit(np.arange(len(prepared.frame.y)), seed)
    return intervals_within_range(FullConformal(prepared, fit, linear, seed, n_jobs, side), fit)


def _joined(frame: ModelFrame, new: Table) -> Table:
    """The predictors of the training rows, then of the new ones."""
    train, columns = frame.table, frame.encoder.columns
    # Categories with different levels would stack as text, which a model may not take.
    levels = {
        name: _all_levels(train.labels(name), new.labels(name))
        for name in columns
        if train.kind(name) == "category"
    }
    parts = []
    for part in (train, new):
        changes: dict[Name, Any] = {
            name: one.with_codes(part.labels(name).recode(one.names))
            for name, one in levels.items()
        }
        # The outcome's column keeps the rows of a frame that has no predictors.
        changes[frame.outcome.column] = np.zeros(len(part))
        parts.append(train.backend.adopt(part.select(columns).assign(changes)))
    return Table(train.backend.stack(parts), train.backend)


def _all_levels(train: Labels, new: Labels) -> Labels:
    known = set(train.names)
    unseen = [one for one in new.present() if label_text(one) not in known]
    return replace(train, levels=(*train.levels, *unseen), declared=True)


def _search(
    prepared: PreparedWorkflow,
    joined: Table,
    centres: Floats,
    ranks: list[int],
    least: float,
    side: Side,
    seed: int,
    row: int,
) -> list[list[float]]:
    """One new row's bounds at each rank, for outcomes from `least` up.

    `joined` holds the training rows, then the new ones.
    """
    y = np.append(prepared.frame.y, 0.0)
    n, scale, rows = len(y) - 1, float(y[:-1].std()) or 1.0, np.arange(len(y))
    frame = replace(
        prepared.frame, table=joined.take(np.r_[:n, n + row]), y=y, usable=np.ones(len(y), bool)
    )
    extended = replace(prepared, frame=frame)
    # A model of amounts refuses the very end of its range.
    lowest = least + 1e-9 * scale

    @cache
    def errors(candidate: float) -> tuple[Floats, float]:
        y[n] = candidate
        try:
            refit = extended.fit(rows, seed)
        except ValueError as error:
            raise TidyuqError(
                f"The model cannot be refitted with an outcome of {candidate:g} ({error}), and "
                "declares no range that leaves it out. Use `int_conformal_cv`."
            ) from error
        fitted = refit.estimates_in(frame, rows, ["numeric"])["numeric"]
        scores = excess(fitted - y, y - fitted, side)
        return np.sort(scores[:n]), scores[n]

    def slack(rank: int, candidate: float) -> float:
        others, own = errors(max(candidate, lowest))
        return float(others[rank - 1] - own + 1e-12 * scale)

    def shortfall(rank: int, candidate: float) -> float:
        return -slack(rank, candidate)

    start, bounds = max(float(centres[row]), lowest), []
    for rank in ranks:
        step = max(1.2 * errors(start)[0][rank - 1], 0.05 * scale)
        # If the least outcome conforms, this finds no edge, at the cost of no further fit.
        edge = partial(_edge, partial(slack, rank), start, scale)
        if side == "both":
            bounds.append([max(edge(-step), least), edge(step)])
            continue
        step *= 1 if side == "upper" else -1
        if slack(rank, start) < 0:  # a bound at a low level lies across the prediction
            edge, step = partial(_edge, partial(shortfall, rank), start, scale), -step
        bounds.append([max(edge(step), least)] * 2)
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
