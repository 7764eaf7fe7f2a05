"""Confidence intervals and bands for a model's mean or class probabilities, from its refits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.attempts import quietly
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._core.ranks import column_quantiles
from tidyuq._frames import Name, Table
from tidyuq.inference.block_correction import BlockCorrection, warn_if_beyond_replicates
from tidyuq.inference.confidence import tails_of, warn_if_too_few
from tidyuq.inference.jackknife import unit_draws
from tidyuq.inference.percentile import centred_on
from tidyuq.intervals.bands import Band
from tidyuq.intervals.base import LevelPredictor, with_interval
from tidyuq.predictions import Predictions
from tidyuq.resampling.absent_levels import absent_levels
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fits import Fits, SplitModels


@dataclass(frozen=True, eq=False)
class Refits:
    """The models alone, with none of their data."""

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

    def centre(self, table: Table) -> Predictions:
        """The original fit's numbers or probabilities, on the model's scale."""
        return self.original.predictions(table, [self.original.outcome.main_type])


def replicate_predictions(
    models: SplitModels, table: Table, width: int
) -> Iterator[tuple[slice, Floats]]:
    """Every model's predictions, for blocks of rows whose work takes `width` cells each."""
    predict = quietly(models.predictor, table, models.outcome.main_type)
    with progress(len(table), "Predicting") as advance:
        for rows in blocks(len(table), width, BLOCK_CELLS // 2):
            yield rows, predict(rows)
            advance(rows.stop - rows.start)


# A level of up to 4 rows is absent from more than this share of the resamples.
_NOTABLE_SHARE = 0.01
# What a band loses by trusting the spread falls as 1 / units, and mending it costs more with each.
_MOST_UNITS_TO_STUDENTISE = 1000
_RANGES = {"logit": (0, 1), "log": (0, np.inf), "plain": (-np.inf, np.inf)}


@dataclass(frozen=True, eq=False)
class MeanIntervals(LevelPredictor):
    """Percentiles of the fits' predictions, widened to a band if `simultaneous`."""

    refits: Refits
    simultaneous: bool
    is_parametric: bool
    blocks: tuple[BlockCorrection, SplitModels] | None
    """After block bootstraps: their correction, and the fits to its shorter blocks."""
    absent: dict[Name, tuple[list[str], Bools]]
    """For each category that some fit lacks a level of: its levels, and which fits lack which."""
    copies: Floats | None
    """For a band from few independent rows or clusters, how often each fit has each."""

    @classmethod
    def of(cls, fits: Fits, refits: Refits, *, simultaneous: bool) -> Self:
        splits, blocks, copies = fits.splits, None, None
        if correction := BlockCorrection.of(splits):
            blocks = correction, fits.refit(correction.shorter(splits)).models()
        if simultaneous and splits.scheme.unit in ("rows", "clusters"):
            draws = unit_draws(splits.scheme)
            if draws.n_rows <= _MOST_UNITS_TO_STUDENTISE:
                copies = draws.weights(splits.numbers)
        return cls(
            refits, simultaneous, splits.scheme.unit == "model", blocks, _absent(fits), copies
        )

    @property
    def summary(self) -> str:
        form = "simultaneous" if self.simultaneous else "pointwise"
        return f"{form} bootstrap confidence from {self.refits.models.description}"

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        warn_if_too_few(len(self.refits.models), max(levels))
        predictions = self.refits.centre(table)
        (centre,) = predictions.estimates.values()
        if centre.ndim == 1:
            bounds = self._bounds(table, centre[:, None], levels, [0])[..., 0]
        elif centre.shape[1] == 2:
            first = self._bounds(table, centre, levels, [0])
            bounds = np.concatenate([first, 1 - first[::-1]], axis=-1)
        else:
            bounds = self._bounds(table, centre, levels, list(range(centre.shape[1])))
        bounds[:, :, np.isnan(centre)] = np.nan
        return [
            with_interval(predictions, centre, lower, upper, level)
            for level, lower, upper in zip(levels, *bounds, strict=True)
        ]

    def _bounds(
        self, table: Table, centre: Floats, levels: Sequence[float], outputs: list[int]
    ) -> Floats:
        """Lower and upper × levels × rows × outputs, where an output is a class or the mean."""
        refits, n_fits, wanted = self.refits, len(self.refits.models), np.array(levels)
        rare = self._rows_at_rare_levels(table)
        scale = (
            "logit"
            if refits.models.outcome.mode == "classification"
            else "log"
            if refits.predicts_counts
            else "plain"
        )
        band, parts = Band(scale, n_fits, self.copies), [np.empty((2 * len(levels), 0))]
        least_tail = 1.0
        shorter = self._outputs(self.blocks[1], table, outputs) if self.blocks else iter(())
        for rows, values in self._outputs(refits.models, table, outputs):
            for absent, codes in rare:
                values[absent[:, codes[rows]]] = np.nan
            values = values.reshape(n_fits, -1)
            if self.is_parametric:
                values = centred_on(centre[rows][:, outputs].ravel(), values)
                values = values.clip(*_RANGES[scale])
            tails, widening = tails_of(wanted), np.ones(1)
            if self.blocks:
                others = next(shorter)[1].reshape(-1, values.shape[1])
                widening = self.blocks[0].widening(values, others)
                tails = self.blocks[0].widened(tails, widening)
                least_tail = min(least_tail, tails.min())
            squares = band.add(values, widening) if self.simultaneous else None
            if squares is None or self.blocks:
                parts.append(column_quantiles(values, tails))
            else:
                # Percentiles cost a sort, and count only where they may stick out of the band.
                unsure = np.flatnonzero(~band.holds_tails(squares, wanted))
                parts.append(np.full((len(tails), values.shape[1]), np.nan))
                parts[-1][:, unsure] = column_quantiles(values[:, unsure], tails)
        warn_if_beyond_replicates(np.array(least_tail), wanted, n_fits)
        lower, upper = np.split(np.hstack(parts), 2)
        if self.simultaneous and len(table):
            low, high = band.bounds(wanted, self.blocks[0].df if self.blocks else np.inf)
            lower, upper = np.fmin(lower, low), np.fmax(upper, high)
        return np.reshape([lower, upper], (2, len(levels), len(table), len(outputs)))

    def _outputs(
        self, models: SplitModels, table: Table, outputs: list[int]
    ) -> Iterator[tuple[slice, Floats]]:
        """Fits × rows × outputs, in the same blocks of rows whichever the fits."""
        for rows, predictions in replicate_predictions(
            models, table, len(self.refits.models) * len(outputs)
        ):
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
