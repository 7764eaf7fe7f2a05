"""Full conformal bounds for any model, found by refitting it with trial outcomes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from tidyuq._frames import Labels, Name, Table, label_text
from tidyuq._objects import Floats
from tidyuq._parallel import replay_warnings, run_each
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.workflows.prepared import PreparedWorkflow

# In units of the outcome's standard deviation: how far a bound is looked for, and how finely.
_FARTHEST = 1000.0
_PRECISION = 1e-3


def search_bounds(
    prepared: PreparedWorkflow,
    new: Table,
    centres: Floats,
    ranks: list[int],
    seed: int,
    n_jobs: int | None,
) -> Floats:
    """The bounds (ranks × 2 × new rows) around each row's prediction."""
    job = partial(_search, prepared, _joined(prepared.frame, new), centres, ranks, seed)
    attempts = run_each(
        job, range(len(new)), label="Searching", n_jobs=n_jobs, may_spread=True, stop_on_error=True
    )
    replay_warnings(attempts)
    for one in attempts:
        if one.error is not None:
            raise one.error
    return np.moveaxis(np.array([one.value for one in attempts]), 0, 2)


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
    seed: int,
    row: int,
) -> list[list[float]]:
    """One new row's bounds at each rank. `joined` holds the training rows, then the new ones."""
    y = np.append(prepared.frame.y, 0.0)
    n, scale, rows = len(y) - 1, float(y[:-1].std()) or 1.0, np.arange(len(y))
    frame = replace(
        prepared.frame, table=joined.take(np.r_[:n, n + row]), y=y, usable=np.ones(len(y), bool)
    )
    extended = replace(prepared, frame=frame)
    refused: list[float] = []

    @cache
    def errors(candidate: float) -> tuple[Floats, float]:
        y[n] = candidate
        fitted = extended.fit(rows, seed).estimates_in(frame, rows, ["numeric"])["numeric"]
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
