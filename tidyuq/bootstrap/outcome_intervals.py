"""Prediction intervals from the spread of the fits and their out-of-bag errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._checks import counted
from tidyuq._frames import Table
from tidyuq._kernels.ranks import resamples_needed
from tidyuq._kernels.segments import blocks
from tidyuq._kernels.sums import quantile_of_sums
from tidyuq._objects import Floats
from tidyuq.bootstrap.engine import tails_of, warn_if_too_few
from tidyuq.bootstrap.refits import Refits, require_out_of_bag
from tidyuq.errors import TidyuqError, warn
from tidyuq.workflows.intervals import Intervals, bound_columns

# Each new row's bounds come from at least this many sums of a prediction and a residual.
_LEAST_SUMS = 2000
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeIntervals(Intervals):
    """Quantiles of the sum of a fit's prediction and a residual."""

    refits: Refits
    noise: Floats
    """Residuals to add to the sorted predictions (fits × residuals for each)."""
    n_residuals: int

    @property
    def summary(self) -> str:
        return f"bootstrap prediction from {self.refits.description}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        refits, needed = self.refits, resamples_needed(max(levels))
        warn_if_too_few(len(refits.fits), max(levels))
        if self.n_residuals < needed:
            warn(
                f"With {counted(self.n_residuals, 'out-of-bag residual')} the intervals are too "
                f"narrow for `level={max(levels):g}`, which needs {needed}. Lower the level."
            )
        centre, tails = refits.centre(table), tails_of(np.array(levels))
        bounds = np.empty((len(tails), len(table)))
        for rows, predictions in refits.replicates(table, len(refits.fits)):
            ascending = np.sort(np.ascontiguousarray(predictions.T), axis=1)
            scales = np.sqrt(np.maximum(ascending, 0)) if refits.predicts_counts else None
            bounds[:, rows] = [
                quantile_of_sums(ascending, self.noise, p, scales) for p in tails.flat
            ]
        lower, upper = np.split(np.maximum(bounds, 0) if refits.predicts_counts else bounds, 2)
        outcome = refits.original.outcome
        return [bound_columns(outcome, centre, *pair) for pair in zip(lower, upper, strict=True)]


def out_of_bag_noise(refits: Refits) -> tuple[Floats, int]:
    """Evenly spaced quantiles of the out-of-bag residuals, and the number of residuals.

    They are paired with the sorted predictions on a golden-ratio lattice, which covers all the
    combinations far more evenly than random pairs would, and needs no seed.
    """
    residuals, weights = _residuals(refits)
    order = np.argsort(residuals)
    weights = weights[order] / weights.mean()
    # A new residual falls below the k-th of n with probability k / (n + 1).
    below = (np.cumsum(weights) + (1 - weights) / 2) / (len(weights) + 1)
    n_fits = len(refits.fits)
    size = n_fits * -(-_LEAST_SUMS // n_fits)
    ranks = np.argsort(np.argsort(np.arange(size) * _GOLDEN_RATIO % 1))
    noise = np.interp((ranks + 0.5) / size, below, residuals[order])
    return noise.reshape(n_fits, -1), len(residuals)


def _residuals(refits: Refits) -> tuple[Floats, Floats]:
    """Each row's outcome less the mean prediction of the fits that did not see it; its weight."""
    fits, prepared = refits.fits, refits.fits.prepared
    require_out_of_bag(fits.splits.scheme, "int_boot_pred")
    n_rows = len(prepared.table)
    totals, counts = np.zeros((2, n_rows))
    for block in blocks(len(fits), n_rows):
        held_out = fits.take(np.arange(block.start, block.stop)).held_out
        totals += np.bincount(held_out.rows, held_out.estimates["numeric"], n_rows)
        counts += np.bincount(held_out.rows, minlength=n_rows)
    kept = prepared.usable & (counts > 0) & np.isfinite(totals)
    if not kept.any():
        raise TidyuqError("No resample leaves out a row to measure the noise on. Raise `times`.")
    predicted = totals[kept] / counts[kept]
    scales = np.sqrt(np.maximum(predicted, 1e-300)) if refits.predicts_counts else 1.0
    weights = np.ones(n_rows) if prepared.weights is None else prepared.weights
    return (prepared.y[kept] - predicted) / scales, weights[kept]
