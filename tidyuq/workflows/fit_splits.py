"""Workflows on many splits: by the model's solver, or one by one on a shared pool of workers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tidyuq._core.attempts import raise_if_all_failed
from tidyuq._core.parallel import wants_workers
from tidyuq._linear.solutions import Solutions
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.models.solver import LinearSolver
from tidyuq.resampling.split import Splits
from tidyuq.workflows.batched import BatchedFits, on_one_path
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.looped import LoopedFits, fit_one_by_one
from tidyuq.workflows.prepared import PreparedWorkflow


def fit_splits(
    prepared: PreparedWorkflow,
    seed: int,
    n_jobs: int | None,
    splits: Splits,
    *,
    save_fits: bool = True,
) -> Fits:
    """The fits of one workflow. If all fail, the first error is raised."""
    (fits,) = fit_several([prepared], seed, n_jobs, splits, save_fits=save_fits)
    raise_if_all_failed(fits.attempts)
    return fits


def fit_several(
    workflows: Sequence[PreparedWorkflow],
    seed: int,
    n_jobs: int | None,
    splits: Splits,
    *,
    save_fits: bool,
) -> list[Fits]:
    """The fits of each workflow, which on one split all get the same seed."""

    def shared(at: int) -> tuple[str, ModelFrame, Splits, int, Callable[[Splits], Fits]]:
        one = workflows[at]
        return one.description, one.frame, splits, seed, partial(fit_splits, one, seed, n_jobs)

    def batched(at: int, solver: LinearSolver, solutions: Solutions) -> BatchedFits:
        return BatchedFits(*shared(at), workflows[at], solver, solutions)

    made: dict[int, Fits] = {}
    on_workers = wants_workers(n_jobs)
    for solvers in _solvers_by_path(workflows):
        first, *others = solvers.values()
        found: Sequence[Solutions | None]
        if others:
            ridges = np.array([one.regression.ridge for one in solvers.values()], float)
            found = first.solve_path(splits, ridges)
        else:
            found = [first.solve(splits, on_workers=on_workers)]
        solved = {at: one for at, one in zip(solvers, found, strict=True) if one}
        fits = [batched(at, solvers[at], one) for at, one in solved.items()]
        made.update(zip(solved, on_one_path(fits), strict=True))
    if rest := [at for at in range(len(workflows)) if at not in made]:
        attempts = fit_one_by_one([workflows[at] for at in rest], splits, seed, n_jobs, save_fits)
        for at, own in zip(rest, attempts, strict=True):
            made[at] = LoopedFits(*shared(at), workflows[at], own)
    return [made[at] for at in range(len(workflows))]


def _solvers_by_path(workflows: Sequence[PreparedWorkflow]) -> list[dict[int, LinearSolver]]:
    """The solvers by position. Ridges that differ only in penalty go together."""
    paths: dict[object, dict[int, LinearSolver]] = {}
    for at, prepared in enumerate(workflows):
        if (solver := prepared.solver()) is None:
            continue
        regression = solver.regression
        path = paths.setdefault(
            (solver.frame, regression.intercept) if regression.ridge else at, {}
        )
        path[at] = next(iter(path.values())).with_ridge(regression.ridge) if path else solver
    return list(paths.values())
