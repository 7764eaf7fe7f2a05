"""`int_boot_conf`: bootstrap intervals for what a model predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._core.checks import Side, check_choice, check_side, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.ranks import column_quantiles
from tidyuq._frames import Name, Table
from tidyuq.inference.block_correction import BlockCorrection, warn_if_beyond_replicates
from tidyuq.inference.confidence import tails_of, warn_if_too_few
from tidyuq.inference.jackknife import unit_draws
from tidyuq.inference.percentile import centred_on
from tidyuq.intervals.bands import Band
from tidyuq.intervals.base import Intervals, LevelPredictor, intervals_within_range
from tidyuq.intervals.bounds import central_level, side_phrase, with_interval
from tidyuq.intervals.refits import Refits, bootstrap_fits, replicate_predictions
from tidyuq.predictions import Predictions
from tidyuq.resampling.absent_levels import absent_levels
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits, SplitModels

# A level of up to 4 rows is absent from more than this share of the resamples.
_NOTABLE_SHARE = 0.01
# With more rows or clusters than this, studentising a band changes little and costs much.
_MOST_UNITS_TO_STUDENTISE = 1000
_RANGES = {"logit": (0, 1), "log": (0, np.inf), "plain": (-np.inf, np.inf)}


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
    made = bootstrap_fits(fits)
    refits = Refits.of(made)
    if made.frame.outcome.main_type not in refits.original.types:
        raise TidyuqError(
            f"`fits` ({made.description}) gives no probabilities to put intervals "
            "around. Use a model that has `predict_proba`."
        )
    means = MeanIntervals.of(made, refits, check_side(side), simultaneous=bool(simultaneous))
    return intervals_within_range(means, refits.original)
