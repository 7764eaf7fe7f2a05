"""CV+, jackknife+ and jackknife+-after-bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tidyuq._core.checks import Levels, Side, check_choice, check_levels, check_side, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats
from tidyuq._core.seeds import model_seed, resolve_seed
from tidyuq._frames import Name, Names, Table
from tidyuq.intervals.base import (
    DEFAULT_LEVEL,
    Intervals,
    LevelPredictor,
    intervals_within_range,
    require_numeric,
)
from tidyuq.intervals.bounds import central_level, side_phrase, with_interval, without_bounds
from tidyuq.intervals.folds import FoldModels, FoldPredictions
from tidyuq.intervals.quantile import FittedQuantileConformal, QuantileConformal, uncrossed
from tidyuq.intervals.quantile_models import QuantileModels
from tidyuq.intervals.score_quantiles import Grouping, ScoreQuantiles, Served, SmallGroups
from tidyuq.intervals.scores import SPLIT_SCORES, ErrorScores, Spread, checked_spread
from tidyuq.predictions import Predictions
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.result_columns import fitted_results

CV_SCORES = (*SPLIT_SCORES, "quantile")
_SIGNS: dict[Side, list[int]] = {"both": [-1, 1], "lower": [-1], "upper": [1]}


@dataclass(frozen=True, eq=False)
class CrossConformal(LevelPredictor):
    """The fits, and the scores of the errors on the rows that each did not see."""

    folds: FoldModels
    errors: ErrorScores
    side: Side = "both"
    levels: tuple[float, ...] = (DEFAULT_LEVEL,)

    @property
    def default_level(self) -> Levels:
        return self.levels

    @property
    def summary(self) -> str:
        errors = self.errors
        return self.folds.summary(errors.quantiles, errors.score.phrase) + side_phrase(self.side)

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        served = [_serving(self.errors.quantiles, table, level) for level in levels]
        centre, bounds = np.empty(len(table)), without_bounds(len(levels), len(table))
        new = Predictions.of_new_rows(self.folds.models.outcome, {"numeric": centre}, table)
        for block, predictions, middle in self.folds.blocks(table):
            centre[block] = middle
            is_whole = len(middle) == len(table)
            spreads = self.errors.spreads(new if is_whole else new.take(block))
            for at, groups in enumerate(served):
                for one in groups:
                    self._fill(bounds[at, :, block], one.within(block), predictions, spreads)
        return [
            with_interval(new, centre, lower, upper, level, may_tie=True, side=self.side)
            for level, (lower, upper) in zip(levels, bounds, strict=True)
        ]

    def _fill(
        self, bounds: Floats, served: Served, predictions: Floats, spreads: Floats | None
    ) -> None:
        """Write the bounds of the rows that are served, in a block."""
        is_signed = self.errors.quantiles.signed

        def find(served: Served) -> Floats:
            if spreads is None and not is_signed:
                return self.folds.bounds(served, predictions, _SIGNS[self.side])
            ends = []
            for sign in _SIGNS[self.side]:
                own = served._replace(scores=-served.scores) if is_signed and sign < 0 else served
                scale = None if spreads is None else spreads[int(sign > 0)]
                ends.append(self.folds.bounds(own, predictions, [sign], scale))
            return np.vstack(ends)

        found, middle = find(served), served.scores.total / 2
        # Below the middle rank, folds that disagree can make the bounds cross. All hold one point.
        if self.side == "both" and not is_signed and (served.needed <= middle).any():
            rank = middle // 1 + 1 if served.scores.masses is None else middle * (1 + 1e-12)
            point = find(served._replace(needed=np.array(rank))).mean(axis=0)
            found = np.array([np.minimum(found[0], point), np.maximum(found[1], point)])
        bounds[:, served.rows] = found


@dataclass(frozen=True, eq=False)
class CrossQuantiles(LevelPredictor):
    """CV+ for conformalised quantiles, a case of Gupta, Kuchibhotla and Ramdas (2022)."""

    folds: FoldModels
    learners: tuple[QuantileModels, ...]
    """One for each fit."""
    step: FittedQuantileConformal

    @property
    def summary(self) -> str:
        phrase = f" with quantile scores at level {listing(self.step.levels)}"
        return self.folds.summary(self.step.shifts[0], phrase) + side_phrase(self.step.side)

    @property
    def default_level(self) -> Levels:
        return self.step.levels

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        step, places = self.step, self.step.places_up_to(levels)
        served = {at: _serving(step.shifts[at], table, step.levels[at]) for at in places}
        bounds = dict(zip(places, without_bounds(len(places), len(table)), strict=True))
        centre = np.empty(len(table))
        for block, _, middle in self.folds.blocks(table, 2 * len(step.levels)):
            centre[block], rows = middle, table.take(np.arange(block.start, block.stop))
            found = [one.quantiles(rows) for one in self.learners]
            for at, groups in served.items():
                ends = uncrossed(np.stack([one[at] for one in found], axis=1), step.side)
                for end, sign in enumerate((-1, 1)):
                    own = bounds[at][end, block]
                    for one in (group.within(block) for group in groups):
                        own[one.rows] = self.folds.bounds(one, ends[end], [sign])[0]
        new = Predictions.of_new_rows(step.outcome, {"numeric": centre}, table)
        return step.nested(new, bounds, levels)


def _serving(quantiles: ScoreQuantiles, table: Table, level: float) -> list[Served]:
    served, unbounded = quantiles.serving(table, level)
    quantiles.warn_of(table, unbounded, level)
    return served


@dataclass(frozen=True, eq=False)
class CrossMethod:
    """The settings of `int_conformal_cv`."""

    score: str = "absolute"
    grouping: Grouping = field(default_factory=Grouping)
    side: Side = "both"
    spread: Spread = None
    levels: tuple[float, ...] = (DEFAULT_LEVEL,)
    model: Any = None
    method: str = "plus"
    center: str = "mean"

    def of(self, fits: Fits, seed: int) -> LevelPredictor:
        """From fits, whose splits may take in only some rows of their table."""
        require_numeric(fits.frame.outcome)
        made = FoldPredictions.of(fits, self.method, self.center)
        if self.score == "quantile":
            return self._of_quantiles(made, seed)
        errors = made.errors(SPLIT_SCORES[self.score], self.spread, self.grouping, self.side, seed)
        return CrossConformal(made.models, errors, self.side, self.levels)

    def _of_quantiles(self, made: FoldPredictions, seed: int) -> CrossQuantiles:
        fits, held_out = made.fits, made.held_out
        if made.models.out_of_bag is not None:
            raise TidyuqError('`score="quantile"` needs folds, not bootstraps. Use `vfold_cv`.')
        table, central = fits.frame.table, [central_level(one, self.side) for one in self.levels]
        learners, quantiles = [], np.empty((len(central), 2, len(held_out)))
        for position in range(len(fits)):
            fit, rows = fits.fit(position), fits.splits[position].analysis_rows
            assert fit is not None
            train, own_seed = table.take(rows[fits.frame.usable[rows]]), model_seed(seed, position)
            learners.append(
                QuantileModels.of(fit, train, self.model, central, held_out.weighting, own_seed)
            )
            own = np.flatnonzero(made.folds.codes == position)
            quantiles[..., own] = learners[-1].quantiles(table.take(held_out.positions[own]))
        held_out = replace(held_out, estimates={"quantiles": np.moveaxis(quantiles, -1, 0)})
        step = QuantileConformal(self.levels, made.with_clusters(self.grouping), self.side)
        return CrossQuantiles(made.models, tuple(learners), step.fit(held_out, made.folds))


@explains_habits
def int_conformal_cv(
    fits: Resamples,
    *,
    score: Literal["absolute", "signed", "normalized", "quantile"] = "absolute",
    spread: Fit | Name | None = None,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    side: Side = "both",
    level: Levels = DEFAULT_LEVEL,
    model: Any = None,
    method: Literal["plus", "minmax"] = "plus",
    center: Literal["mean", "median"] = "mean",
    seed: int | None = None,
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

    These bounds hold for absolute and quantile scores, and for normalized ones whose `spread` was
    made without these rows' outcomes. With signed scores, each side has such a bound at α / 2. With
    `by` they hold within each group, for folds that divide it evenly. A learnt spread reuses the
    errors that it scales, so nothing is proved of it. In simulations it covers within a point of
    absolute scores.

    After `group_vfold_cv` or `group_bootstraps`, the residuals are those of unseen groups, so the
    intervals are meant for rows of new groups. Such rows are not exchangeable, and these bounds on
    coverage hold only approximately, given many groups of similar size. With too few groups for the
    level (19 are needed for 0.95, and as many within each group of `by`), the bounds are infinite.

    After a fit with `sampling_weights`, the residuals are weighted as in `int_conformal_split`, so
    that the intervals are for a random member of the population (Prinster, Liu and Saria 2022).
    `importance_weights` steer only the fits.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on folds or bootstraps, with no failed fit.
    score : {"absolute", "signed", "normalized", "quantile"}
        The first three are those of `int_conformal_split`. Quantile scores fit quantile models in
        each fold, as `int_conformal_quantile` does once.
    spread : str or Fit, optional
        For normalized scores, as in `int_conformal_split`. By default a forest learns, from the
        predictors and the prediction, how far the held-out errors reach below and above. It is
        shrunk toward one spread for all rows by as much as the interval score likes.
    by, small_groups, side
        As in `int_conformal_split`.
    level : float or list of float
        What `predict` gives unless told otherwise. Quantile scores serve only these levels.
    model : estimator, optional
        For quantile scores, as in `int_conformal_quantile`.
    method : {"plus", "minmax"}
        ``"minmax"`` measures from the lowest and highest prediction, which is never narrower.
    center : {"mean", "median"}
        How the fits' predictions give ``.pred`` and, after bootstraps, each row's out-of-bag model.
    seed : int, optional
        For a learnt spread or the quantile models. By default, the seed of the fits.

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
    check_choice(score, "score", CV_SCORES)
    if score != "quantile" and model is not None:
        raise TidyuqError(f'`model` needs `score="quantile"`, not {show(score)}.')
    settings = CrossMethod(
        score,
        Grouping(by, small_groups),
        check_side(side),
        checked_spread(spread, score, made.frame.table),
        tuple(check_levels(level)),
        model,
        check_choice(method, "method", ("plus", "minmax")),
        check_choice(center, "center", ("mean", "median")),
    )
    predictor = settings.of(made, made.seed if seed is None else resolve_seed(seed))
    return intervals_within_range(predictor, made.fit(0))
