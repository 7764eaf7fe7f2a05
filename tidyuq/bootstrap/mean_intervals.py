"""Confidence intervals and bands for a model's mean or class probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Labels, Name, Table
from tidyuq._kernels.bands import Band
from tidyuq._kernels.ranks import column_quantiles
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.bootstrap.engine import tails_of, warn_if_too_few
from tidyuq.bootstrap.jackknife import unit_draws
from tidyuq.bootstrap.percentile import centred_on
from tidyuq.bootstrap.refits import Refits
from tidyuq.bootstrap.series import BlockCorrection, warn_if_beyond_replicates
from tidyuq.errors import warn
from tidyuq.resampling.absence import absent_levels
from tidyuq.workflows.intervals import Intervals, bound_columns, probability_columns

# A level of up to 4 rows is absent from more than this share of the resamples.
_NOTABLE_SHARE = 0.01
# What a band loses by trusting the spread falls as 1 / units, and mending it costs more with each.
_MOST_UNITS_TO_STUDENTISE = 1000
_RANGES = {"logit": (0, 1), "log": (0, np.inf), "plain": (-np.inf, np.inf)}


@dataclass(frozen=True, eq=False, repr=False)
class MeanIntervals(Intervals):
    """Percentiles of the fits' predictions, widened to a band if `simultaneous`."""

    refits: Refits
    simultaneous: bool
    blocks: tuple[BlockCorrection, Refits] | None
    """After block bootstraps: their correction, and the fits to its shorter blocks."""

    @property
    def summary(self) -> str:
        form = "simultaneous" if self.simultaneous else "pointwise"
        return f"{form} bootstrap confidence from {self.refits.description}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        warn_if_too_few(len(self.refits.fits), max(levels))
        outcome, centre = self.refits.original.outcome, self.refits.centre(table)
        classes = outcome.classes
        if classes is None:
            lower, upper = self._bounds(table, centre[:, None], levels, [0])[..., 0]
            return [
                bound_columns(outcome, centre, *pair) for pair in zip(lower, upper, strict=True)
            ]
        if len(classes) == 2:
            first = self._bounds(table, centre, levels, [0])
            bounds = np.concatenate([first, 1 - first[::-1]], axis=-1)
        else:
            bounds = self._bounds(table, centre, levels, list(range(len(classes))))
        bounds[:, :, np.isnan(centre)] = np.nan
        return [probability_columns(classes, centre, *pair) for pair in zip(*bounds, strict=True)]

    def _bounds(
        self, table: Table, centre: Floats, levels: Sequence[float], outputs: list[int]
    ) -> Floats:
        """Lower and upper × levels × rows × outputs, where an output is a class or the mean."""
        refits, n_fits, wanted = self.refits, len(self.refits.fits), np.array(levels)
        rare = self._rows_at_rare_levels(table)
        scale = "logit" if refits.kind == "prob" else "log" if refits.predicts_counts else "plain"
        band, parts = Band(scale, n_fits, self._copies), [np.empty((2 * len(levels), 0))]
        least_tail = 1.0
        shorter = self._outputs(self.blocks[1], table, outputs) if self.blocks else iter(())
        for rows, values in self._outputs(refits, table, outputs):
            for absent, codes in rare:
                values[absent[:, codes[rows]]] = np.nan
            values = values.reshape(n_fits, -1)
            if refits.fits.splits.scheme.unit == "model":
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
        self, refits: Refits, table: Table, outputs: list[int]
    ) -> Iterator[tuple[slice, Floats]]:
        """Fits × rows × outputs, in the same blocks of rows whichever the fits."""
        for rows, predictions in refits.replicates(table, len(self.refits.fits) * len(outputs)):
            every = np.atleast_3d(predictions)
            yield rows, every if every.shape[2] == len(outputs) else every.take(outputs, axis=2)

    def _rows_at_rare_levels(self, table: Table) -> list[tuple[Bools, Ints]]:
        """For each category that matters: which fits lack each level, and each row's level."""
        found = []
        for name, (labels, absent) in self._absent.items():
            codes = table.labels(name).recode(labels.names)
            shown = np.intersect1d(codes, np.flatnonzero(absent.mean(axis=0) > _NOTABLE_SHARE))
            if len(shown):
                rare = listing(labels.names[at] for at in shown)
                warn(
                    f"Up to {absent[:, shown].sum(axis=0).max():,} of {len(absent):,} resamples "
                    f"have no row where {show(name)} is {rare}. Intervals for such rows rest on "
                    "the other resamples, and may be too narrow. Merge rare levels."
                )
            found.append((np.column_stack([absent, np.zeros(len(absent), bool)]), codes))
        return found

    @property
    def _copies(self) -> Floats | None:
        """For a band from few independent rows or clusters, how often each fit has each."""
        splits = self.refits.fits.splits
        if not self.simultaneous or splits.scheme.unit not in ("rows", "clusters"):
            return None
        draws = unit_draws(splits.scheme)
        return draws.weights(splits.numbers) if draws.n_rows <= _MOST_UNITS_TO_STUDENTISE else None

    @cached_property
    def _absent(self) -> dict[Name, tuple[Labels, Bools]]:
        """For each categorical predictor that some fit lacks a level of, which fits lack which."""
        prepared, found = self.refits.fits.prepared, {}
        coded = prepared.encoder.categories
        for name in prepared.encoder.columns:
            if name in coded or _is_categorical(prepared.table, name):
                labels = prepared.table.labels(name)
                labels = labels.with_codes(np.where(prepared.usable, labels.codes, -1))
                absent = absent_levels(self.refits.fits.splits, labels)
                if absent.any():
                    found[name] = labels, absent
        return found


def _is_categorical(table: Table, name: Name) -> bool:
    """Whether a column holds categories, which numbers with only two values do."""
    if table.kind(name) != "number":
        return table.kind(name) in ("text", "category", "boolean")
    values = table.numbers(name, allow_infinite=True)
    return not ((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any()
