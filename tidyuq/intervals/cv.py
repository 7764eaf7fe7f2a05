"""CV+ and jackknife+ intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._checks import counted
from tidyuq._frames import Table
from tidyuq._kernels.cv_plus import FoldResiduals
from tidyuq._kernels.ranks import conformal_rank
from tidyuq._kernels.segments import blocks
from tidyuq._parallel import progress
from tidyuq.errors import TidyuqError
from tidyuq.fitting.fits import Fits
from tidyuq.fitting.intervals import Intervals, bound_columns
from tidyuq.fitting.resample_fits import fit_result
from tidyuq.intervals.guards import require_numeric, warn_of_infinite_bounds
from tidyuq.resampling.resamples import Resamples


@dataclass(frozen=True, eq=False, repr=False)
class CrossConformal(Intervals):
    """The fold models, and the residuals of the rows that each did not see."""

    fits: Fits
    residuals: FoldResiduals
    repeats: int

    @property
    def summary(self) -> str:
        method = "CV+" if (self.residuals.sizes > 1).any() else "jackknife+"
        return f"{method} from {counted(len(self.fits), 'fit')} of {self.fits.problem.description}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        n_rows = len(self.residuals.values) // self.repeats
        ranks = {level: conformal_rank(n_rows, level, self.repeats) for level in levels}
        centre = np.empty(len(table))
        bounds = {level: np.full((2, len(table)), [[-np.inf], [np.inf]]) for level in levels}
        for level in levels:
            if ranks[level] > len(self.residuals.values):
                warn_of_infinite_bounds(n_rows, level)
                del ranks[level]
        predict = self.fits.predictor(table)
        with progress(len(table), "Predicting") as advance:
            for rows in blocks(len(table), len(self.fits)):
                predictions = predict(rows)
                centre[rows] = predictions.mean(axis=0)
                predictions[:, np.isnan(centre[rows])] = 0
                for level, rank in ranks.items():
                    bounds[level][:, rows] = self.residuals.bounds(predictions, rank)
                advance(rows.stop - rows.start)
        return [bound_columns(self.fits.problem.outcome, centre, *bounds[one]) for one in levels]


def int_conformal_cv(fits: Resamples) -> Intervals:
    """CV+ intervals after `vfold_cv`, and jackknife+ intervals after `loo_cv`.

    If the rows are exchangeable, an interval at level 1 - α covers its outcome with probability
    at least 1 - 2α for jackknife+, and at least 1 - 2α - √(2/n) for CV+ (Barber, Candès, Ramdas
    and Tibshirani 2021). Coverage is usually near 1 - α. Repeats are pooled. Each row counts once,
    whatever its weight. ``.pred`` is the mean of the fold models' predictions.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on folds, with no failed fit.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> folds.pipe(tq.fit_resamples, least_squares).pipe(tq.int_conformal_cv)
    <intervals: CV+ from 10 fits of compressive_strength ~ . with linear_reg()>
    """
    made = fit_result(fits).fits
    problem, scheme = made.problem, made.splits.scheme
    require_numeric(problem.outcome)
    if scheme.kind != "folds":
        raise TidyuqError(
            f"CV+ has no guarantee on these splits ({scheme.title}). Use `vfold_cv`, `loo_cv`, or "
            "a `manual_rset` whose assessment sets partition the rows."
        )
    if made.failed.any():
        raise TidyuqError(
            f"{made.failed.sum()} of {counted(len(made), 'fit')} failed, and CV+ needs them all. "
            "`collect_notes` gives the cause."
        )
    made.require_models()
    held_out = made.held_out
    times_assessed = np.bincount(held_out.rows, minlength=scheme.n_rows)
    if times_assessed.min() != times_assessed.max():
        raise TidyuqError("CV+ needs every fold, and some were filtered out. Pass the whole table.")
    errors = np.abs(problem.y[held_out.rows] - held_out.estimates["numeric"])
    kept = problem.usable[held_out.rows]
    folds = np.repeat(np.arange(len(made)), held_out.sizes)
    if not np.isfinite(errors[kept]).all():
        raise TidyuqError("Some held-out predictions are missing or infinite. Check the model.")
    residuals = FoldResiduals.of(errors[kept], folds[kept], len(made))
    return CrossConformal(made, residuals, int(times_assessed[0]))
