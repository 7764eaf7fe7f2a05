"""Bootstrap intervals for what a model predicts, and for the outcomes themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, CACHE_CELLS, blocks
from tidyuq._core.attempts import quietly
from tidyuq._core.checks import Side, check_choice, check_side, counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._core.ranks import column_quantiles, resamples_needed
from tidyuq._frames import Name, Table
from tidyuq.inference.block_correction import BlockCorrection, warn_if_beyond_replicates
from tidyuq.inference.confidence import (
    check_bootstraps,
    require_out_of_bag,
    tails_of,
    warn_if_too_few,
)
from tidyuq.inference.jackknife import unit_draws
from tidyuq.inference.percentile import centred_on
from tidyuq.intervals.bands import Band
from tidyuq.intervals.base import (
    Intervals,
    LevelPredictor,
    central_level,
    intervals_within_range,
    side_phrase,
    with_interval,
)
from tidyuq.predictions import Numeric, Predictions, Weights
from tidyuq.predictions.weights import effective_counts
from tidyuq.resampling.absent_levels import absent_levels
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fits import Fits, SplitModels, succeeded
from tidyuq.workflows.result_columns import fitted_results

# Each new row's bounds come from at least this many sums of a prediction and a residual.
_LEAST_SUMS = 2000
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_ROWS_AT_ONCE = 256
# A level of up to 4 rows is absent from more than this share of the resamples.
_NOTABLE_SHARE = 0.01
# With more rows or clusters than this, studentising a band changes little and costs much.
_MOST_UNITS_TO_STUDENTISE = 1000
_RANGES = {"logit": (0, 1), "log": (0, np.inf), "plain": (-np.inf, np.inf)}


@dataclass(frozen=True, eq=False)
class Refits:
    """The fit to all the data and the bootstrap fits, without their rows."""

    original: FittedWorkflow
    models: SplitModels

    @classmethod
    def of(cls, fits: Fits) -> Self:
        models, original = fits.models(), fits.refit(fits.splits.apparent()).fit(0)
        assert original is not None  # `refit` raises if its only fit fails
        return cls(original, models)

    @property
    def predicts_counts(self) -> bool:
        return self.original.fitted.family == "poisson"

    @property
    def scale(self) -> str:
        """The scale on which a band keeps within the range of the predictions."""
        if self.models.outcome.mode == "classification":
            return "logit"
        return "log" if self.original.least == 0 else "plain"

    def centre(self, table: Table) -> Predictions:
        """The original fit's numbers or probabilities, on the model's scale."""
        kind = self.original.outcome.main_type
        return self.original.predictions(table, [kind]).only(kind)  # steps add other types


def replicate_predictions(
    models: SplitModels, table: Table, width: int
) -> Iterator[tuple[slice, Floats]]:
    """Every model's predictions, for blocks of rows whose work takes `width` cells each."""
    predict = quietly(models.predictor, table, models.outcome.main_type)
    with progress(len(table), "Predicting") as advance:
        for rows in blocks(len(table), width, BLOCK_CELLS // 2):
            yield rows, predict(rows)
            advance(rows.stop - rows.start)


@dataclass(frozen=True, eq=False)
class MeanIntervals(LevelPredictor):
    """Percentiles of the fits' predictions, widened to a band if `simultaneous` or studentised."""

    refits: Refits
    simultaneous: bool
    is_parametric: bool
    correction: tuple[BlockCorrection, SplitModels] | None
    """After block bootstraps: their correction, and the fits to its shorter blocks."""
    absent: dict[Name, tuple[list[str], Bools]]
    """For each category that some fit lacks a level of: its levels, and which fits lack which."""
    copies: Floats | None
    """After draws of few independent rows or clusters, how often each fit has each."""
    side: Side = "both"

    @classmethod
    def of(cls, fits: Fits, refits: Refits, side: Side, *, simultaneous: bool) -> Self:
        splits, shorter, copies = fits.splits, None, None
        if correction := BlockCorrection.of(splits):
            shorter = correction, fits.refit(correction.shorter(splits)).models()
        if splits.scheme.unit in ("rows", "clusters"):
            draws = unit_draws(splits.scheme)
            if draws.n_rows <= _MOST_UNITS_TO_STUDENTISE:
                copies = draws.weights(splits.numbers)
        is_parametric = splits.scheme.unit == "model"
        return cls(refits, simultaneous, is_parametric, shorter, _absent(fits), copies, side)

    @property
    def summary(self) -> str:
        form = "simultaneous" if self.simultaneous else "pointwise"
        fits = self.refits.models.description
        return f"{form} bootstrap confidence from {fits}{side_phrase(self.side)}"

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        central = [central_level(level, self.side) for level in levels]
        if min(central) <= 0:
            raise TidyuqError(f"A one-sided `level` must be above 0.5, not {min(levels):g}.")
        warn_if_too_few(len(self.refits.models), max(central))
        predictions = self.refits.centre(table)
        (centre,) = predictions.estimates.values()
        if centre.ndim == 1:
            bounds = self._bounds(table, centre[:, None], central, [0])[..., 0]
        elif centre.shape[1] == 2:
            first = self._bounds(table, centre, central, [0])
            bounds = np.concatenate([first, 1 - first[::-1]], axis=-1)
        else:
            bounds = self._bounds(table, centre, central, list(range(centre.shape[1])))
        bounds[:, :, np.isnan(centre)] = np.nan
        return [
            with_interval(predictions, centre, lower, upper, level, side=self.side)
            for level, lower, upper in zip(levels, *bounds, strict=True)
        ]

    def _bounds(
        self, table: Table, centre: Floats, levels: Sequence[float], outputs: list[int]
    ) -> Floats:
        """Lower and upper × levels × rows × outputs, where an output is a class or the mean."""
        refits, n_fits, wanted = self.refits, len(self.refits.models), np.array(levels)
        rare = self._rows_at_rare_levels(table)
        band = Band(
            refits.scale,
            n_fits,
            wanted,
            self.copies,
            simultaneous=self.simultaneous,
            one_sided=self.side != "both",
        )
        has_band, least_tail = self.simultaneous or self.copies is not None, 1.0
        parts: list[Floats] = [np.empty((2 * len(levels), 0))]
        shorter = self._outputs(self.correction[1], table, outputs) if self.correction else iter(())
        for rows, values in self._outputs(refits.models, table, outputs):
            for absent, codes in rare:
                values[absent[:, codes[rows]]] = np.nan
            values = values.reshape(n_fits, -1)
            if self.is_parametric:
                values = centred_on(centre[rows][:, outputs].ravel(), values)
                values = values.clip(*_RANGES[refits.scale])
            tails = tails_of(wanted)
            widening: Floats | float = 1.0
            if self.correction:
                others = next(shorter)[1].reshape(-1, values.shape[1])
                widening = self.correction[0].widening(values, others)
                tails = self.correction[0].widened(tails, widening)
                least_tail = min(least_tail, float(tails.min()))
            squares = band.add(values, widening) if has_band else None
            if squares is None or self.correction:
                parts.append(column_quantiles(values, tails))
            else:
                # Percentiles cost a sort, and count only where they may stick out of the band.
                unsure = np.flatnonzero(~band.holds_tails(squares))
                parts.append(np.full((len(tails), values.shape[1]), np.nan))
                parts[-1][:, unsure] = column_quantiles(values[:, unsure], tails)
        warn_if_beyond_replicates(np.array(least_tail), wanted, n_fits)
        lower, upper = np.split(np.hstack(parts), 2)
        if has_band and len(table):
            low, high = band.bounds(self.correction[0].df if self.correction else np.inf)
            lower, upper = np.fmin(lower, low), np.fmax(upper, high)
        return np.reshape([lower, upper], (2, len(levels), len(table), len(outputs)))

    def _outputs(
        self, models: SplitModels, table: Table, outputs: list[int]
    ) -> Iterator[tuple[slice, Floats]]:
        """Fits × rows × outputs, in the same blocks of rows whichever the fits."""
        width = len(self.refits.models) * len(outputs)
        for rows, predictions in replicate_predictions(models, table, width):
            every = np.atleast_3d(predictions)
            yield rows, every if every.shape[2] == len(outputs) else every.take(outputs, axis=2)

    def _rows_at_rare_levels(self, table: Table) -> list[tuple[Bools, Ints]]:
        """For each category that matters: which fits lack each level, and each row's level."""
        found = []
        for name, (levels, absent) in self.absent.items():
            codes = table.labels(name).recode(levels)
            shown = np.intersect1d(codes, np.flatnonzero(absent.mean(axis=0) > _NOTABLE_SHARE))
            if len(shown):
                rare = listing(levels[at] for at in shown)
                warn(
                    f"Up to {absent[:, shown].sum(axis=0).max():,} of {len(absent):,} resamples "
                    f"have no row where {show(name)} is {rare}. Intervals for such rows rest on "
                    "the other resamples, and may be too narrow. Merge rare levels."
                )
            found.append((np.column_stack([absent, np.zeros(len(absent), bool)]), codes))
        return found


def _absent(fits: Fits) -> dict[Name, tuple[list[str], Bools]]:
    frame, found = fits.frame, {}
    coded = frame.encoder.categories
    for name in frame.encoder.columns:
        if name in coded or _is_categorical(frame.table, name):
            labels = frame.table.labels(name)
            labels = labels.with_codes(np.where(frame.usable, labels.codes, -1))
            absent = absent_levels(fits.splits, labels)
            if absent.any():
                found[name] = labels.names, absent
    return found


def _is_categorical(table: Table, name: Name) -> bool:
    """Whether a column holds categories, which numbers with only two values do."""
    if table.kind(name) != "number":
        return table.kind(name) in ("text", "category", "boolean")
    values = table.numbers(name, allow_infinite=True)
    return not ((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any()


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
def int_boot_conf(fits: Resamples, *, simultaneous: bool = False, side: Side = "both") -> Intervals:
    """Confidence intervals for a model's prediction: a mean, or the probability of each class.

    They show how much the prediction would change with another sample of the same size. They do
    not hold the outcomes (see `int_boot_pred`), and do not allow for the model's own bias.

    They hold the percentile interval of the fits' predictions, which alone is too short in small
    samples. With up to 1,000 rows or clusters they widen to the symmetric bootstrap-t interval,
    with each resample's standard error from the infinitesimal jackknife. After `block_bootstraps`
    they are widened as in `int_pctl`, which takes as many fits again.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps.
    simultaneous : bool
        By default each row's interval holds for that row. With True they widen to a band that
        holds for all the rows of one call to `predict` at once.
    side : {"both", "lower", "upper"}
        As in `int_conformal_split`. The open end of a probability is 0 or 1.

    Returns
    -------
    Intervals
        Its `predict` gives ``.pred`` (by the fit to all the data), ``.pred_lower`` and
        ``.pred_upper``; for a classifier, ``.pred_<class>``, ``.pred_<class>_lower`` and
        ``.pred_<class>_upper`` for each class.

    Examples
    --------
    >>> import tidyuq as tq
    >>> people = tq.datasets.attrition()
    >>> leaving = tq.workflow("Attrition ~ Age + OverTime", tq.logistic_reg())
    >>> fits = tq.bootstraps(people, seed=1).pipe(tq.fit_resamples, leaving)
    >>> tq.int_boot_conf(fits).predict(people.head(1), level=0.9).filter(like="Yes").round(1)
       .pred_Yes  .pred_Yes_lower  .pred_Yes_upper
    0        0.3              0.2              0.3
    """
    check_choice(simultaneous, "simultaneous", [False, True])
    made = _bootstrap_fits(fits)
    refits = Refits.of(made)
    if made.frame.outcome.main_type not in refits.original.types:
        raise TidyuqError(
            f"`fits` ({made.description}) gives no probabilities to put intervals "
            "around. Use a model that has `predict_proba`."
        )
    means = MeanIntervals.of(made, refits, check_side(side), simultaneous=bool(simultaneous))
    return intervals_within_range(means, refits.original)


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
    made = _bootstrap_fits(fits)
    if not isinstance(made.frame.outcome, Numeric):
        raise TidyuqError(
            "`int_boot_pred` needs a numeric outcome, but `fits` predicts classes. Use "
            "`int_boot_conf` for the probabilities, or `set_conformal` for sets of classes."
        )
    refits = Refits.of(made)
    noise, n_residuals = out_of_bag_noise(made, of_counts=refits.predicts_counts)
    outcomes = OutcomeIntervals(refits, noise, n_residuals, check_side(side))
    return intervals_within_range(outcomes, refits.original)


def _bootstrap_fits(fits: Resamples) -> Fits:
    results = fitted_results(fits)
    check_bootstraps(fits)
    return succeeded(results.fits)
