"""`int_boot_pred`: bootstrap intervals for new outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.checks import Side, check_side, counted
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import resamples_needed
from tidyuq._frames import Table
from tidyuq.inference.confidence import require_out_of_bag, tails_of, warn_if_too_few
from tidyuq.intervals.base import Intervals, LevelPredictor, intervals_within_range
from tidyuq.intervals.bounds import central_level, side_phrase, with_interval
from tidyuq.intervals.refits import Refits, bootstrap_fits, replicate_predictions
from tidyuq.predictions import Numeric, Predictions, Weights
from tidyuq.predictions.weights import effective_counts
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits

# Each new row's bounds come from at least this many sums of a prediction and a residual.
_LEAST_SUMS = 2000
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class OutcomeIntervals(LevelPredictor):
    """Quantiles of the sum of a fit's prediction and a residual."""

    refits: Refits
    noise: Floats
    """Residuals to add to the sorted predictions (fits × residuals for each)."""
    n_residuals: int
    side: Side = "both"

    @property
    def summary(self) -> str:
        return f"bootstrap prediction from {self.refits.models.description}{side_phrase(self.side)}"

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        central = np.array([central_level(level, self.side) for level in levels])
        refits, needed = self.refits, resamples_needed(widest := float(np.abs(central).max()))
        warn_if_too_few(len(refits.models), widest)
        if self.n_residuals < needed:
            warn(
                f"With {counted(self.n_residuals, 'out-of-bag residual')} the intervals are too "
                f"narrow for `level={max(levels):g}`, which needs {needed}. Lower the level."
            )
        centre, tails = refits.centre(table), tails_of(central)
        bounds = np.empty((len(tails), len(table)))
        for rows, predictions in replicate_predictions(refits.models, table, len(refits.models)):
            ascending = np.sort(np.ascontiguousarray(predictions.T), axis=1)
            scales = np.sqrt(np.maximum(ascending, 0)) if refits.predicts_counts else None
            bounds[:, rows] = [
                quantile_of_sums(ascending, self.noise, p, scales) for p in tails[:, 0].tolist()
            ]
        lower, upper = np.split(bounds, 2)
        return [
            with_interval(centre, centre.estimates["numeric"], low, high, level, side=self.side)
            for level, low, high in zip(levels, lower, upper, strict=True)
        ]


def quantile_of_sums(
    ascending: Floats, noise: Floats, probability: float, scales: Floats | None = None
) -> Floats:
    """For each row of `ascending` (rows × fits), a quantile of `row[fit] + noise[fit, draw]`.

    `scales` (rows × fits) multiply the noise. Without them, the k-th sum lies between the k-th
    noise plus the row's least value and the same plus its greatest, so any noise further from the
    k-th than the row's range is known to fall on one side, and need not be added.
    """
    order = np.argsort(noise, axis=None)
    fits, noise = order // noise.shape[1], noise.ravel()[order]
    place = probability * (len(noise) - 1)
    low, high = int(place), min(int(place) + 1, len(noise) - 1)
    ranges = ascending[:, -1] - ascending[:, 0]
    quantiles = np.full(len(ascending), np.nan)
    known = np.flatnonzero(np.isfinite(ranges))
    known = known[np.argsort(ranges[known])]
    for block in blocks(len(known), 1, max(_ROWS_AT_ONCE, CACHE_CELLS // ascending.shape[1])):
        rows = known[block]
        reach = ranges[rows[-1]] if scales is None else np.inf
        first = np.searchsorted(noise, noise[low] - reach, "left")
        near = slice(first, np.searchsorted(noise, noise[high] + reach, "right"))
        sums = ascending[rows].take(fits[near], axis=1)
        sums += noise[near] if scales is None else scales[rows][:, fits[near]] * noise[near]
        sums.sort(axis=1)
        below, above = sums[:, low - first], sums[:, high - first]
        quantiles[rows] = below + (place - low) * (above - below)
    return quantiles


def out_of_bag_noise(fits: Fits, *, of_counts: bool) -> tuple[Floats, int]:
    """Evenly spaced quantiles of the out-of-bag residuals, and their effective number.

    They are paired with the sorted predictions on a golden-ratio lattice, which covers all the
    combinations far more evenly than random pairs would, and needs no seed.
    """
    residuals, weights = _residuals(fits, of_counts)
    order = np.argsort(residuals)
    weights = effective_counts(weights[order])
    # A new residual falls below the k-th of n with probability k / (n + 1).
    below = (np.cumsum(weights) + (1 - weights) / 2) / (weights.sum() + 1)
    n_fits = len(fits)
    size = n_fits * -(-_LEAST_SUMS // n_fits)
    ranks = np.argsort(np.argsort(np.arange(size) * _GOLDEN_RATIO % 1))
    noise = np.interp((ranks + 0.5) / size, below, residuals[order])
    return noise.reshape(n_fits, -1), round(weights.sum())


def _residuals(fits: Fits, of_counts: bool) -> tuple[Floats, Floats]:
    """Each row's outcome less the mean prediction of the fits that did not see it; its weight."""
    frame = fits.frame
    require_out_of_bag(fits.splits.scheme, "int_boot_pred")
    n_rows = len(frame.table)
    totals, counts = np.zeros((2, n_rows))
    for block in blocks(len(fits), n_rows):
        held_out = fits.take(np.arange(block.start, block.stop)).held_out
        totals += np.bincount(held_out.rows, held_out.predictions.estimates["numeric"], n_rows)
        counts += np.bincount(held_out.rows, minlength=n_rows)
    kept = frame.usable & (counts > 0) & np.isfinite(totals)
    if not kept.any():
        raise TidyuqError("No resample leaves out a row to measure the noise on. Raise `times`.")
    predicted = totals[kept] / counts[kept]
    scales = np.sqrt(np.maximum(predicted, 1e-300)) if of_counts else 1.0
    weighting = Weights.for_assessing(frame.weighting, frame.table)
    weights = np.ones(n_rows) if weighting is None else weighting.read(frame.table)
    return (frame.y[kept] - predicted) / scales, weights[kept]


@explains_habits
def int_boot_pred(fits: Resamples, *, side: Side = "both") -> Intervals:
    """Prediction intervals for new outcomes: the model's uncertainty, plus out-of-bag noise.

    The bounds are quantiles of a bootstrap fit's prediction plus a residual. Each row's residual
    comes from the fits that did not see it, so a model that overfits does not get narrow intervals.
    The noise is taken to be the same everywhere on the model's scale (for a Poisson model, to grow
    with the root of the mean). Coverage tends to be a little above the level, with no guarantee;
    `int_conformal_cv` has one. Residuals count by any `sampling_weights` of the fits.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps, for a numeric outcome.
    side : {"both", "lower", "upper"}
        As in `int_conformal_split`.

    Returns
    -------
    Intervals
        ``.pred`` is the prediction of the fit to all the data.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.bootstraps(tq.datasets.concrete(), seed=1).pipe(tq.fit_resamples, least_squares)
    >>> tq.int_boot_pred(fits)
    <intervals: bootstrap prediction from 1,000 fits of compressive_strength ~ . with linear_reg()>
    """
    made = bootstrap_fits(fits)
    if not isinstance(made.frame.outcome, Numeric):
        raise TidyuqError(
            "`int_boot_pred` needs a numeric outcome, but `fits` predicts classes. Use "
            "`int_boot_conf` for the probabilities, or `set_conformal` for sets of classes."
        )
    refits = Refits.of(made)
    noise, n_residuals = out_of_bag_noise(made, of_counts=refits.predicts_counts)
    outcomes = OutcomeIntervals(refits, noise, n_residuals, check_side(side))
    return intervals_within_range(outcomes, refits.original)
