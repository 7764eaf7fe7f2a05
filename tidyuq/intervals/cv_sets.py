"""Cross-conformal prediction sets (Vovk 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import Names, Table
from tidyuq.intervals.base import LevelPredictor, PredictionSets
from tidyuq.intervals.cv_plus import share_below
from tidyuq.intervals.folds import FoldPredictions
from tidyuq.intervals.score_quantiles import Grouping, SmallGroups
from tidyuq.intervals.sets import ConformalSets, FittedConformalSets, checked_score
from tidyuq.predictions import Classes, Predictions
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import SplitModels
from tidyuq.workflows.result_columns import fitted_results


@dataclass(frozen=True, eq=False)
class CrossSets(LevelPredictor):
    """A set holds a class unless too many held-out scores lie below its score in their own fold."""

    models: SplitModels
    step: FittedConformalSets

    @property
    def summary(self) -> str:
        conditions = self.step.quantiles[0].conditions
        return f"cross-conformal {self.step.name} from {self.models.description}{conditions}"

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        step, predict = self.step, self.models.predictor(table, "prob")
        served, n_classes = [step.serving(table, level) for level in levels], len(step.classes)
        members = np.ones((len(levels), len(table), n_classes), np.int8)
        for block in blocks(len(table), len(self.models) * n_classes, BLOCK_CELLS // 2):
            probabilities = predict(block)
            scores = step.score(probabilities.reshape(-1, n_classes)).reshape(probabilities.shape)
            for found, parts in zip(members[:, block], served, strict=True):
                for classes, part in parts:
                    rows, own, needed = part.within(block)
                    below = share_below(own, scores[:, rows, classes])
                    found[rows, classes] = below < needed[..., None]
                found[np.isnan(probabilities[:, :, 0]).any(axis=0)] = -1
        return [
            replace(Predictions.of_new_rows(step.classes, {"set": found}, table), level=level)
            for found, level in zip(members, levels, strict=True)
        ]


@explains_habits
def set_conformal_cv(
    fits: Resamples,
    *,
    score: Literal["lac", "aps", "raps"] = "lac",
    by_class: bool = False,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    randomize: bool = False,
    penalty: float = 0.01,
    unpenalized: int = 1,
    seed: int | None = None,
) -> PredictionSets:
    """Sets of classes from cross-validated fits, so that no rows need be set aside to calibrate on.

    Each fold's model scores a new row's classes, and ranks them among the scores of the rows that
    it did not see (Vovk 2015). Coverage at level 1 - α is usually near 1 - α. The bounds of
    `int_conformal_cv` hold for it, at worst about 1 - 2α (Romano, Sesia and Candès 2020), and
    groups, repeats and sampling weights count as they do there.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on folds, with no failed fit.
    score, by_class, by, small_groups, randomize, penalty, unpenalized
        As in `set_conformal`.
    seed : int, optional
        For `randomize`. By default, the seed of the fits.

    Returns
    -------
    PredictionSets
        Its `predict` and `augment` read the predictors.

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ fiber_width_ch_1", tq.logistic_reg())
    >>> fits = tq.vfold_cv(tq.datasets.cells(), seed=1).pipe(tq.fit_resamples, model)
    >>> tq.set_conformal_cv(fits).predict([{"fiber_width_ch_1": 12}], level=0.9)
      .pred_set  .set_size  .level
    0  (PS, WS)          2     0.9
    """
    made = fitted_results(fits).fits
    outcome, scheme = made.frame.outcome, made.splits.scheme
    if not isinstance(outcome, Classes):
        raise TidyuqError(
            f"Prediction sets need a classifier, but the model predicts {show(outcome.column)} as "
            "numbers. Use `int_conformal_cv`."
        )
    if scheme.kind != "folds":
        raise TidyuqError(
            f"Cross-conformal sets need folds, not these splits ({scheme.title}). Use `vfold_cv`, "
            "`group_vfold_cv` or `loo_cv`."
        )
    seed = made.seed if seed is None else resolve_seed(seed)
    method = checked_score(score, randomize, penalty, unpenalized, seed)
    folds = FoldPredictions.of(made)
    step = ConformalSets(method, by_class, folds.with_clusters(Grouping(by, small_groups)))
    return PredictionSets(CrossSets(folds.models.models, step.fit(folds.held_out, folds.folds)))
