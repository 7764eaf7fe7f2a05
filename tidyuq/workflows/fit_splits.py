"""One workflow on many splits: by the model's solver, or one by one."""

from functools import partial

from tidyuq._core.attempts import raise_if_all_failed
from tidyuq._core.parallel import wants_workers
from tidyuq.resampling.split import Splits
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.looped import LoopedFits
from tidyuq.workflows.prepared import PreparedWorkflow


def fit_splits(
    prepared: PreparedWorkflow,
    seed: int,
    n_jobs: int | None,
    splits: Splits,
    *,
    save_fits: bool = True,
) -> Fits:
    """By the model's solver if it has one for these splits, and else one by one."""
    frame, refit = prepared.frame, partial(fit_splits, prepared, seed, n_jobs)
    on_workers, solver = wants_workers(n_jobs), prepared.solver()
    fits: Fits
    if solver and (solutions := solver.solve(splits, on_workers=on_workers)):
        fits = BatchedFits(
            prepared.description, frame, splits, seed, refit, prepared, solver, solutions
        )
    else:
        fits = LoopedFits.of(prepared, splits, seed, refit, n_jobs=n_jobs, save_fits=save_fits)
    raise_if_all_failed(fits.attempts)
    return fits
