"""CV+, jackknife+ and jackknife+-after-bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.checks import check_choice, counted
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._core.ranks import conformal_rank, conformal_rows_needed
from tidyuq._frames import Table
from tidyuq.intervals.base import (
    Intervals,
    LevelPredictor,
    intervals_within_range,
    require_numeric,
    warn_of_infinite_bounds,
    with_interval,
)
from tidyuq.intervals.cv_plus import FoldResiduals, OutOfBag, WeightedResiduals
from tidyuq.intervals.row_weights import new_weights
from tidyuq.intervals.score_quantiles import warn_of_heavy_rows
from tidyuq.predictions import Predictions
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits, SplitModels
from tidyuq.workflows.result_columns import fitted_results


@dataclass(frozen=True, eq=False)
class CrossConformal(LevelPredictor):
    """The fits, and the residuals of the rows that each did not see."""

    models: SplitModels
    n_groups: int | None
    """Where the splits keep groups together, how many there are."""
    residuals: FoldResiduals
    weighted: WeightedResiduals | None
    """The same residuals, if their rows have sampling weights."""
    repeats: int
    out_of_bag: OutOfBag | None
    """After bootstraps. Each row is then a fold, whose model is the fits that left it out."""
    method: str
    center: str

    @property
    def summary(self) -> str:
        name = "CV" if len(self.residuals) > self.residuals.n_folds else "jackknife"
        name += "+" if self.method == "plus" else "-minmax"
        name += "" if self.out_of_bag is None else "-after-bootstrap"
        weighted = "" if self.weighted is None else f", weighted by {self.weighted.column}"
        return f"{name} from {self.models.description}{weighted}"

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        ranks = np.array([self._rank(level) for level in levels])
        finite = np.flatnonzero(ranks <= len(self.residuals))
        centre = np.empty(len(table))
        bounds = np.full((len(levels), 2, len(table)), [[-np.inf], [np.inf]])
        predict = self.models.predictor(table)
        needed = self._shares_needed(table, [levels[at] for at in finite.tolist()])
        with progress(len(table), "Predicting") as advance:
            for rows in blocks(len(table), len(self.models)):
                predictions = predict(rows)
                mean = predictions.mean(axis=0)
                unknown = ~np.isfinite(mean)
                predictions[:, unknown] = 0
                middle = mean if self.center == "mean" else np.median(predictions, axis=0)
                centre[rows] = np.where(unknown, np.nan, middle)
                bounds[finite, :, rows] = self._bounds(
                    predictions, ranks[finite].tolist(), needed[:, rows]
                )
                advance(rows.stop - rows.start)
        new = Predictions.of_new_rows(self.models.outcome, {}, table)
        return [
            with_interval(new, centre, lower, upper, level, may_tie=True)
            for level, (lower, upper) in zip(levels, bounds, strict=True)
        ]

    def _bounds(self, predictions: Floats, ranks: list[int], needed: Floats) -> Floats:
        if self.out_of_bag is None:
            return self._selected(predictions, ranks, needed)
        found = [
            self._selected(self.out_of_bag.new(predictions[:, part]), ranks, needed[:, part])
            for part in blocks(predictions.shape[1], len(self.residuals), BLOCK_CELLS // 8)
        ]
        return np.concatenate(found, axis=2)

    def _selected(self, predictions: Floats, ranks: list[int], needed: Floats) -> Floats:
        is_plus, plain, weighted = self.method == "plus", self.residuals, self.weighted
        if weighted is None:
            return (plain.bounds if is_plus else plain.minmax_bounds)(predictions, ranks)
        return (weighted.bounds if is_plus else weighted.minmax_bounds)(predictions, needed)

    def _shares_needed(self, table: Table, levels: list[float]) -> Floats:
        """What stands in for ranks where rows are weighted (levels × new rows); else no levels."""
        if self.weighted is None:
            return np.empty((0, len(table)))
        scores, column = self.weighted.scores, self.weighted.column
        needed, weights = np.empty((len(levels), len(table))), new_weights(table, column)
        for at, level in enumerate(levels):
            needed[at] = scores.share_needed(level, weights)
            if heavy := int(np.isinf(scores.reaching(needed[at])).sum()):
                warn_of_heavy_rows(heavy, level, conformal_rows_needed(level), [column])
        return needed

    def _rank(self, level: float) -> int:
        n_rows = len(self.residuals) // self.repeats
        n_groups, needed = self.n_groups or n_rows, conformal_rows_needed(level)
        if n_rows < needed:
            warn_of_infinite_bounds(n_rows, level)
        elif n_groups < needed:
            warn(
                f"The bounds are infinite: `level={level:g}` needs {needed} groups to speak for a "
                f"new one, and there are only {n_groups}. Add groups or lower the level; for new "
                "rows of these same groups, use `vfold_cv`."
            )
            return len(self.residuals) + 1
        return conformal_rank(n_rows, level, self.repeats)


def int_conformal_cv(
    fits: Resamples,
    *,
    method: Literal["plus", "minmax"] = "plus",
    center: Literal["mean", "median"] = "mean",
) -> Intervals:
    """Intervals from resampled fits, so that no rows need be set aside to calibrate on.

    Coverage at level 1 - α is usually near 1 - α. If the n rows and the new row are exchangeable,
    and the model ignores the order of its rows, it is on average at least:

    - 1 - 2α after `loo_cv` (jackknife+), and 1 - α with ``method="minmax"`` (Barber, Candès,
      Ramdas and Tibshirani 2021);
    - 1 - 2α - √(2/n) after `vfold_cv` (CV+; the same paper), for folds of equal size that are
      drawn without regard to the outcome. Repeats are pooled;
    - 1 - 2α after `bootstraps` (jackknife+-after-bootstrap; Kim, Xu and Barber 2020), proved for a
      random number of bootstraps, and approximate for a fixed one. A row that no bootstrap leaves
      out gives no residual.

    After `group_vfold_cv` or `group_bootstraps`, the residuals are those of unseen groups, so the
    intervals are meant for rows of new groups. Such rows are not exchangeable, and these bounds on
    coverage hold only approximately, given many groups of similar size. With too few groups for the
    level (19 are needed for 0.95), the bounds are infinite.

    After a fit with `sampling_weights`, the residuals are weighted as in `int_conformal_split`, so
    that the intervals are for a random member of the population (Prinster, Liu and Saria 2022).
    `importance_weights` steer only the fits.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on folds or bootstraps, with no failed fit.
    method : {"plus", "minmax"}
        ``"minmax"`` measures from the lowest and highest prediction, which is never narrower.
    center : {"mean", "median"}
        How the fits' predictions give ``.pred`` and, after bootstraps, each row's out-of-bag model.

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
    made = fitted_results(fits).fits
    check_choice(method, "method", ("plus", "minmax"))
    check_choice(center, "center", ("mean", "median"))
    return intervals_within_range(cross_conformal(made, method, center), made.fit(0))


def cross_conformal(made: Fits, method: str = "plus", center: str = "mean") -> CrossConformal:
    """CV+ from fits, whose splits may take in only some rows of their table."""
    _check_fits(made)
    models, held_out, clusters = made.models(), made.held_out, made.splits.scheme.clusters
    kept = made.frame.usable[held_out.rows]
    rows, predicted = held_out.rows[kept], held_out.predictions.estimates["numeric"][kept]
    owners = held_out.owners[kept]
    n_groups = None if clusters is None else len(np.unique(clusters[rows]))
    if not np.isfinite(predicted).all():
        raise TidyuqError("Some held-out predictions are missing or infinite. Check the model.")
    if made.splits.scheme.kind == "folds":
        repeats, out_of_bag, folds, n_folds = _repeats(made), None, owners, len(made)
    else:
        rows, predicted, out_of_bag = _out_of_bag(made, rows, owners, predicted, center == "median")
        repeats, folds, n_folds = 1, np.arange(len(rows)), len(rows)
    errors, weighted = np.abs(made.frame.y[rows] - predicted), None
    if (weighting := held_out.predictions.weighting) is not None:
        weights = weighting.read(made.frame.table)[rows]
        weighted = WeightedResiduals.of(weighting.column, errors, folds, weights, repeats)
    residuals = FoldResiduals.of(errors, folds, n_folds)
    return CrossConformal(
        models, n_groups, residuals, weighted, repeats, out_of_bag, method, center
    )


def suits_cv_plus(scheme: Scheme) -> bool:
    is_bootstrap = scheme.kind == "bootstrap" and scheme.unit in ("rows", "clusters")
    return scheme.kind == "folds" or is_bootstrap


def _check_fits(fits: Fits) -> None:
    require_numeric(fits.frame.outcome)
    scheme = fits.splits.scheme
    if not suits_cv_plus(scheme):
        raise TidyuqError(
            f"CV+ has no guarantee on these splits ({scheme.title}). Use `vfold_cv`, `loo_cv`, "
            "`bootstraps`, or a `manual_rset` whose assessment sets partition the rows. For a time "
            "series, use `int_conformal_adaptive`."
        )
    if fits.failed.any():
        raise TidyuqError(
            f"{fits.failed.sum()} of {counted(len(fits), 'fit')} failed, and CV+ needs them all. "
            "`collect_notes` gives the cause."
        )


def _repeats(fits: Fits) -> int:
    times_assessed = np.bincount(fits.held_out.rows, minlength=fits.splits.scheme.n_rows)
    times_assessed = times_assessed[np.concatenate(list(fits.splits[0].parts.values()))]
    if times_assessed.min() != times_assessed.max():
        raise TidyuqError("CV+ needs every fold, and some were filtered out. Pass the whole table.")
    return int(times_assessed[0])


def _out_of_bag(
    fits: Fits, rows: Ints, owners: Ints, predicted: Floats, by_median: bool
) -> tuple[Ints, Floats, OutOfBag]:
    """The rows that some fit left out, and the centre of such fits' predictions of each."""
    if not len(rows):
        raise TidyuqError("No bootstrap leaves a row out, so there are no residuals. Draw more.")
    is_assessed = np.bincount(rows) > 0
    places = (np.cumsum(is_assessed) - 1)[rows]
    left_out = np.zeros((len(fits), is_assessed.sum()), bool)
    left_out[owners, places] = True
    out_of_bag = OutOfBag(left_out, by_median)
    return np.flatnonzero(is_assessed), out_of_bag.own(places, predicted), out_of_bag
