"""`add_intervals` and `add_sets`: conformal methods as steps of a workflow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tidyuq._core.checks import Side, check_choice, check_proportion, check_side
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._frames import Names
from tidyuq.intervals.base import DEFAULT_LEVEL, AtLevel
from tidyuq.intervals.cv import CV_SCORES, CrossMethod
from tidyuq.intervals.folds import suits_cv_plus
from tidyuq.intervals.metrics import INTERVAL_SCORES, SET_METRICS
from tidyuq.intervals.score_quantiles import Grouping, SmallGroups
from tidyuq.intervals.scores import SPLIT_SCORES
from tidyuq.intervals.sets import ConformalSets, checked_score
from tidyuq.intervals.split import SplitConformal
from tidyuq.intervals.spread_model import SpreadLearner
from tidyuq.metrics.engine import Metric
from tidyuq.predictions import Predictions
from tidyuq.workflows.add_step import add_step
from tidyuq.workflows.step import Aspect, Origin, Step
from tidyuq.workflows.workflow import Workflow


@dataclass(frozen=True, eq=False)
class IntervalStep(Step):
    """CV+ where it follows the model directly, on folds; and else split conformal."""

    method: CrossMethod
    level: float

    mode = "regression"
    protects = ("predictions",)

    @property
    def summary(self) -> str:
        return f"intervals at level {self.level:g}"

    def usual_metrics(self) -> Sequence[Metric]:
        return INTERVAL_SCORES

    def fit(self, held_out: Predictions) -> AtLevel:
        return self.fit_from(held_out, Origin.of(held_out))

    def fit_from(self, held_out: Predictions, origin: Origin) -> AtLevel:
        fits, method = origin.fits, self.method
        if fits and suits_cv_plus(fits.splits.scheme) and not fits.failed.any():
            return AtLevel(method.of(fits, origin.seed), self.level)
        if method.score == "quantile":
            raise TidyuqError(
                '`score="quantile"` fits further models in each fold, so `add_intervals` must '
                'follow the model directly, on folds. Use `score="normalized"`, or '
                "`int_conformal_quantile`."
            )
        score = SPLIT_SCORES[method.score]
        learner = SpreadLearner(origin.predictors, origin.units, origin.seed)
        grouping = _with_clusters(method.grouping, origin)
        split = SplitConformal(score, learner if score.scaled else None, grouping, method.side)
        return AtLevel(split.fit(held_out.expressed_as(origin.scale)), self.level)


@dataclass(frozen=True, eq=False)
class SetStep(Step):
    """Conformal sets from the held-out probabilities."""

    sets: ConformalSets
    level: float

    mode = "classification"
    protects = ("predictions",)

    @property
    def assumes(self) -> tuple[Aspect, ...]:
        return () if self.sets.by_class else ("prevalence",)

    @property
    def summary(self) -> str:
        return f"sets at level {self.level:g}"

    def usual_metrics(self) -> Sequence[Metric]:
        return SET_METRICS

    def fit(self, held_out: Predictions) -> AtLevel:
        return self.fit_from(held_out, Origin.of(held_out))

    def fit_from(self, held_out: Predictions, origin: Origin) -> AtLevel:
        sets = replace(self.sets, grouping=_with_clusters(self.sets.grouping, origin))
        given = replace(held_out, estimates={"prob": held_out.probabilities})
        return AtLevel(sets.fit(given), self.level)


def _with_clusters(grouping: Grouping, origin: Origin) -> Grouping:
    return replace(grouping, clusters=origin.units.codes if origin.units.are_groups else None)


@explains_habits
def add_intervals(
    workflow: Workflow,
    *,
    level: float = DEFAULT_LEVEL,
    score: Literal["normalized", "absolute", "signed", "quantile"] = "normalized",
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    side: Side = "both",
) -> Workflow:
    """Add conformal prediction intervals, at a level that the fit then keeps.

    Directly after the model they are CV+, as in `int_conformal_cv`, and keep the folds' models.
    After other steps, or with a frame or windows in `calibration`, they come from the held-out
    errors, as in `int_conformal_split`. Resampling reports their coverage and width.

    Parameters
    ----------
    workflow : Workflow
    level : float
        The share of outcomes to cover.
    score : {"normalized", "absolute", "signed", "quantile"}
        As in `int_conformal_cv`. By default the width suits each row, from a spread that is learnt
        from the held-out errors. Its coverage is shown by simulation, and is not proved.
    by, small_groups, side
        As in `int_conformal_split`.

    Returns
    -------
    Workflow

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("compressive_strength ~ age", tq.linear_reg())
    >>> fit = tq.add_intervals(model, level=0.9).fit(tq.datasets.concrete(), seed=1)
    >>> fit.predict([{"age": 28}]).columns.tolist()
    ['.pred', '.pred_lower', '.pred_upper', '.level']
    """
    check_choice(score, "score", CV_SCORES)
    level = check_proportion(level, "level")
    method = CrossMethod(score, Grouping(by, small_groups), check_side(side), levels=(level,))
    return add_step(workflow, IntervalStep(method, level))


@explains_habits
def add_sets(
    workflow: Workflow,
    *,
    level: float = DEFAULT_LEVEL,
    score: Literal["lac", "aps", "raps"] = "lac",
    by_class: bool = False,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
) -> Workflow:
    """Add conformal sets of classes, at a level that the fit then keeps.

    With a frame in `calibration`, the guarantee of `set_conformal` holds. From the default folds it
    is approximate, since the final model has seen more rows than theirs. With grouped splits, the
    level needs enough groups, as in `int_conformal_cv`. Resampling reports coverage and size.

    Parameters
    ----------
    workflow : Workflow
    level : float
        The share of rows whose set holds their class.
    score, by_class, by, small_groups
        As in `set_conformal`.

    Returns
    -------
    Workflow

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ fiber_width_ch_1", tq.logistic_reg())
    >>> fit = tq.add_sets(model, level=0.9).fit(tq.datasets.cells(), seed=1)
    >>> fit.predict([{"fiber_width_ch_1": 12}])[".pred_set"].tolist()
    [('PS', 'WS')]
    """
    sets = ConformalSets(checked_score(score), by_class, Grouping(by, small_groups))
    return add_step(workflow, SetStep(sets, check_proportion(level, "level")))
