"""Conformal predictive distributions (Vovk, Nouretdinov, Manokhin and Gammerman 2018).

A new row's distribution has an atom for each held-out error: the prediction plus that error, in
the row's own spread. After folds, each error is added to the prediction of its own fold.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, run_starts, run_sums
from tidyuq._core.checks import check_choice
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.ranks import exact
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import Frame, Name, Names, Table, group_rows
from tidyuq.intervals.base import PredictionSource, require_numeric
from tidyuq.intervals.calibration_rows import CalibrationRows
from tidyuq.intervals.cv_plus import plus_bounds, share_below
from tidyuq.intervals.distributions import DistributionPredictor, Distributions, RowDistributions
from tidyuq.intervals.folds import FoldModels, FoldPredictions
from tidyuq.intervals.row_weights import new_weights
from tidyuq.intervals.score_quantiles import (
    ConformalScores,
    Grouping,
    SmallGroups,
    for_rows,
    named_groups,
)
from tidyuq.intervals.scores import SPLIT_SCORES, ErrorScores, checked_spread
from tidyuq.models.distribution import Distribution, Nodes
from tidyuq.predictions import Predictions, Weights
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.result_columns import fitted_results

# What a central interval at level 0.95 needs. On request, smaller groups are pooled.
_ROWS_FOR_OWN_DISTRIBUTION = 39
# Values this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-13
_BLOCKS_KEPT = 3
# Integrals take about this many atoms at most, or they would cost new rows × calibration rows.
_MOST_ATOMS = 2000

type ByFold = Callable[[], Iterator[tuple[slice, Floats]]]
"""Gives the folds' predictions of some rows (folds × rows), in parts of those rows."""


@dataclass(frozen=True, eq=False)
class ShiftedScores(Distribution):
    """Rows that share their calibration scores."""

    scores: ConformalScores
    by_fold: ByFold
    weights: Floats | None
    """The rows' own sampling weights."""

    def quantile(self, probability: float) -> Floats:
        """A conformal bound, which errs away from the middle."""
        sign = 1 if probability >= 0.5 else -1
        scores = self.scores if sign > 0 else -self.scores
        needed = scores.share_needed(exact(max(probability, 1 - probability)), self.weights)
        found, bounded = np.full(len(self.centre), sign * np.inf), needed <= scores.total
        for rows, shifts in self._shifts() if bounded.any() else ():
            bounds = plus_bounds(scores, shifts, for_rows(needed, rows), [sign])[0]
            found[rows] = np.where(for_rows(bounded, rows), bounds, found[rows])
        return found * self.spread

    def cdf(self, y: Floats) -> Floats:
        """The new row's own mass may lie on either side, and counts half."""
        return self._chance(y, "right", 0.5)

    def jump(self, y: Floats) -> tuple[Floats, Floats]:
        return self._chance(y, "left", 0), self._chance(y, "right", 1)

    def nodes(self, y: Floats) -> Iterator[Nodes]:
        """The atoms alone, without the new row's mass."""
        scores, places = self.scores, np.arange(len(y))
        if not scores.total:
            yield slice(None), np.full((1, len(y)), np.nan), np.ones(1), np.ones(1)
            return
        values, folds, shares = _merged_atoms(scores)
        for part, shifts in self._shifts():
            for some in blocks(shifts.shape[1], len(shares), 4 * CACHE_CELLS):
                rows, weights = places[part][some], shares
                atoms = shifts[:, some].T[:, folds] + values
                if scores.folds:
                    order = atoms.argsort(axis=1)
                    atoms, weights = np.take_along_axis(atoms, order, axis=1), shares[order]
                weights = np.atleast_2d(weights).T
                yield rows, atoms.T * self.spread[rows], _middles(weights), weights

    def crps(self, y: Floats) -> Floats:
        """With one fold, the pinball losses of the atoms on each side of `y` are running sums."""
        scores = self.scores
        if scores.folds or not scores.total:
            return super().crps(y)
        middle = scores.ascending[len(scores.ascending) // 2]  # keeps the sums from cancelling
        atoms, shares = scores.ascending - middle, scores.shares / scores.total
        own = (y - self.centre) / self.spread - middle
        places = atoms.searchsorted(own)
        mass, moment = (np.append(0, np.cumsum(one))[places] for one in (shares, shares * atoms))
        above = (1 - mass) * own - (shares @ atoms - moment)
        return np.asarray(2 * self.spread * (own / 2 - (shares * _middles(shares)) @ atoms - above))

    def _chance(self, y: Floats, side: Literal["left", "right"], own_part: float) -> Floats:
        scores, found, own = self.scores, np.empty(len(y)), y / self.spread
        slack = _ROUNDING * (np.abs(np.nan_to_num(own)) + np.abs(self.centre) / self.spread)
        own = own + (slack if side == "right" else -slack)
        for rows, shifts in self._shifts():
            found[rows] = share_below(scores, own[rows] - shifts, side)
        mass = scores.own_share(self.weights)
        return np.asarray((found + own_part * mass) / ((scores.total or np.nan) + mass))

    def _shifts(self) -> Iterator[tuple[slice, Floats]]:
        """The folds' predictions, in units of the spread."""
        return ((rows, shifts / self.spread[rows]) for rows, shifts in self.by_fold())


def _merged_atoms(scores: ConformalScores) -> tuple[Floats, Ints, Floats]:
    """Values, folds and probabilities. Of very many, each run within a fold becomes its mean."""
    count = len(scores.ascending)
    order = np.argsort(scores.fold_codes, kind="stable")
    folds, shares = scores.fold_codes[order], scores.shares[order] / scores.total
    starts = np.union1d(run_starts(folds), np.arange(0, count, -(-count // _MOST_ATOMS)))
    sums, masses = run_sums(np.array([shares * scores.ascending[order], shares]), starts)
    kept = masses > 0
    return sums[kept] / masses[kept], folds[starts[kept]], masses[kept]


def _middles(shares: Floats) -> Floats:
    """The cdf halfway up each atom's step."""
    return np.cumsum(shares, axis=0) - shares / 2


@dataclass(frozen=True, eq=False)
class SplitDistributions(DistributionPredictor):
    """One model's predictions, and the signed scores of its errors."""

    source: PredictionSource
    errors: ErrorScores
    least: float
    column: Name

    @property
    def summary(self) -> str:
        errors = self.errors
        return (
            f"split conformal distributions{errors.score.phrase} for {self.column}, from "
            f"{errors.quantiles.summary}"
        )

    def distributions(self, table: Table) -> RowDistributions:
        new = self.source.predictions(table)
        centre = new.estimates["numeric"]

        def by_fold(rows: Ints) -> Iterator[tuple[slice, Floats]]:
            yield slice(None), centre[None, rows]

        return _row_distributions(new, self.errors, self.least, [slice(0, len(table))], by_fold)


@dataclass(frozen=True, eq=False)
class CrossDistributions(DistributionPredictor):
    """The folds' models, and the signed scores of their held-out errors."""

    folds: FoldModels
    errors: ErrorScores
    least: float

    @property
    def summary(self) -> str:
        return self.folds.summary(
            self.errors.quantiles, " distributions" + self.errors.score.phrase
        )

    def distributions(self, table: Table) -> RowDistributions:
        folds, predict = self.folds, self.folds.models.predictor(table)
        spans = list(blocks(len(table), len(folds.models)))
        # Each quantile reads the predictions again. Those of a large table are made again too.
        of_span = lru_cache(_BLOCKS_KEPT)(lambda at: predict(spans[at]))
        starts = np.array([span.start for span in spans])
        centre = np.concatenate([[], *(folds.centre(of_span(at)) for at in range(len(spans)))])

        def by_fold(rows: Ints) -> Iterator[tuple[slice, Floats]]:
            at = int(starts.searchsorted(rows[0], "right")) - 1
            return folds.by_fold(of_span(at)[:, rows - starts[at]])

        new = Predictions.of_new_rows(folds.models.outcome, {"numeric": centre}, table)
        return _row_distributions(new, self.errors, self.least, spans, by_fold)


def _row_distributions(
    new: Predictions,
    errors: ErrorScores,
    least: float,
    spans: list[slice],
    by_fold: Callable[[Ints], Iterator[tuple[slice, Floats]]],
) -> RowDistributions:
    """With a part for each group in each span of rows."""
    table, centre, quantiles = new.own_table, new.estimates["numeric"], errors.quantiles
    spreads = errors.spreads(new)
    spread = np.ones(len(table)) if spreads is None else spreads[0]
    groups, weights = group_rows(table, quantiles.by), new_weights(table, quantiles.sampling_column)
    pooled = quantiles.pooled if quantiles.pool_small_groups else None
    assigned, unseen = [], np.zeros(len(table), bool)
    for rows, own in quantiles.of_groups(groups):
        scores = pooled if pooled and own.n_rows < _ROWS_FOR_OWN_DISTRIBUTION else own
        assigned.append((rows[~np.isnan(centre[rows] * spread[rows])], scores))
        unseen[rows] = not scores.total
    if unseen.any():
        warn(
            f"There are no calibration rows in {named_groups(groups, unseen)}, so probabilities "
            'there are missing. To use the errors of all rows, give `small_groups="pool"`.'
        )
    parts: list[tuple[Ints, Distribution]] = []
    for span in spans:
        for rows, scores in assigned:
            if len(some := rows[slice(*rows.searchsorted([span.start, span.stop]))]):
                mass, folds = None if weights is None else weights[some], partial(by_fold, some)
                parts.append((some, ShiftedScores(centre[some], spread[some], scores, folds, mass)))
    return RowDistributions(new.outcome, len(table), parts, least, may_tie=quantiles.has_ties)


@explains_habits
def dist_conformal(
    cal_data: Resamples | Frame,
    fit: Fit | None = None,
    *,
    truth: Name | None = None,
    estimate: Name | None = None,
    score: Literal["signed", "normalized"] = "signed",
    spread: Fit | Name | None = None,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    weights: Weights | Name | None = None,
    seed: int | None = None,
) -> Distributions:
    """A predictive distribution for each new row, from the errors on held-out rows.

    It is the prediction plus each held-out error (Vovk, Nouretdinov, Manokhin and Gammerman 2018).
    Its quantiles are one-sided conformal bounds, with the guarantee of `int_conformal_split` or
    `int_conformal_cv`: on average over rows, an outcome is at most the 80% quantile at least 80% of
    the time, and at least the 20% quantile as often. A quantile too far out for the number of rows
    is infinite. With k of n atoms at or below a value, its `cdf` is (k + ½) / (n + 1), which is
    never 0 or 1 within the outcome's range.

    Parameters
    ----------
    cal_data : Resamples or DataFrame
        The result of `fit_resamples`, as for `int_conformal_cv`; or rows to calibrate on, as for
        `int_conformal_split`.
    fit, truth, estimate, weights
        With a frame, as in `int_conformal_split`.
    score : {"signed", "normalized"}
        Signed errors give every row's distribution the same shape and width, on the model's scale.
        Normalized ones scale it by the row's `spread`.
    spread, by, seed
        As in `int_conformal_cv` or `int_conformal_split`.
    small_groups : {"infinite", "pool"}
        With ``"pool"``, a group of fewer than 39 rows gets the errors of all rows together.

    Returns
    -------
    Distributions

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> errors = pd.DataFrame({"y": range(1, 20), ".pred": 0})
    >>> demand = tq.dist_conformal(errors, truth="y")
    >>> demand.quantile([{".pred": 100}], [0.5, 0.8])
       .quantile_level  .pred_quantile
    0              0.5           110.0
    0              0.8           116.0
    """
    method = SPLIT_SCORES[check_choice(score, "score", ("signed", "normalized"))]
    method, grouping = replace(method, signed=True), Grouping(by, small_groups)
    if not isinstance(cal_data, Resamples):
        table = Table.of(cal_data, "cal_data")
        rows = CalibrationRows.of(table, fit, truth, estimate, method, spread, weights, seed)
        errors = ErrorScores.of(rows.held_out, method, rows.spread, grouping)
        least, column = rows.fit.least if rows.fit else -np.inf, rows.held_out.outcome.column
        return Distributions(SplitDistributions(rows.source, errors, least, column))
    given = {"fit": fit, "truth": truth, "estimate": estimate, "weights": weights}
    if extra := [name for name, value in given.items() if value is not None]:
        raise TidyuqError(f"`{extra[0]}` is for a frame. Fits bring their own, so leave it out.")
    fits = fitted_results(cal_data).fits
    require_numeric(fits.frame.outcome)
    made, spreads = FoldPredictions.of(fits), checked_spread(spread, score, fits.frame.table)
    seed = fits.seed if seed is None else resolve_seed(seed)
    errors = made.errors(method, spreads, grouping, "both", seed)
    first = fits.fit(0)
    return Distributions(CrossDistributions(made.models, errors, first.least if first else -np.inf))
