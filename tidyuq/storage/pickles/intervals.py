"""Intervals and prediction sets. They keep their bounds, so none gains a floor or a wider band."""

from dataclasses import replace
from typing import Any

from tidyuq.intervals.analytic import Analytic
from tidyuq.intervals.base import (
    Conformalised,
    Intervals,
    PredictionSets,
    PredictionSource,
    intervals_within_range,
)
from tidyuq.intervals.bootstrap_means import MeanIntervals
from tidyuq.intervals.bootstrap_outcomes import OutcomeIntervals
from tidyuq.intervals.calibration_rows import WithOwnSpread
from tidyuq.intervals.cv import CrossConformal
from tidyuq.intervals.cv_plus import OutOfBag
from tidyuq.intervals.folds import FoldModels
from tidyuq.intervals.full import FullConformal, LinearConformal
from tidyuq.intervals.quantile import FittedQuantileConformal
from tidyuq.intervals.quantile_models import QuantileModels, _quantiles
from tidyuq.intervals.refits import Refits
from tidyuq.intervals.score_quantiles import ConformalScores, ScoreFolds, ScoreQuantiles
from tidyuq.intervals.scores import ABSOLUTE, ErrorScores, SplitScore
from tidyuq.intervals.sets import FittedConformalSets, SetScore
from tidyuq.intervals.split import FittedSplitConformal
from tidyuq.models.quantiles import FittedQuantiles
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.predictions.columns import NumberColumn, QuantileColumns
from tidyuq.storage.pickles.upgrades import alias, moved, rebuilt, record, upgrades
from tidyuq.workflows.fit import Fit, check_fit

alias("fitting.intervals.Intervals", Intervals)
moved("intervals.split_scores.SplitScore", SplitScore)
moved("intervals.set_scores.SetScore", SetScore)
moved("intervals.quantile.QuantileColumns", QuantileColumns)
moved("_kernels.out_of_bag.OutOfBag", OutOfBag)
moved("_kernels.full_conformal.LinearConformal", LinearConformal)
record("_kernels.cv_plus.FoldResiduals")
record("bootstrap.series.BlockCorrection")
record("bootstrap.refits.Refits")


@upgrades("_kernels.conformal.Scores")
def _scores(old: Any) -> ConformalScores:
    return ConformalScores(ascending=old.ascending, n_rows=len(old.ascending), masses=old.ratios)


@upgrades("intervals.margins.Margins")
def _margins(old: Any) -> ScoreQuantiles:
    return rebuilt(ScoreQuantiles, old, sampling_column=None)


@upgrades("intervals.analytic.Analytic")
def _analytic(old: Any) -> Intervals:
    return Intervals(rebuilt(Analytic, old, fit=check_fit(old.fit)))


@upgrades("intervals.split.SplitConformal")
def _split(old: Any) -> Intervals:
    source: PredictionSource
    if not isinstance(old.source, Fit):
        source = NumberColumn(name=old.source, truth=old.outcome.column)
    elif old.score.scaled and old.spread is None:
        source = WithOwnSpread(check_fit(old.source))
    else:
        source = check_fit(old.source)
    spread = check_fit(old.spread) if isinstance(old.spread, Fit) else old.spread
    errors = rebuilt(ErrorScores, old, spread=spread, quantiles=old.margins)
    step = FittedSplitConformal(outcome=old.outcome, errors=errors)
    return Intervals(Conformalised(source=source, step=step))


@upgrades("intervals.quantile_models.QuantileModels")
def _quantile_models(old: Any) -> QuantileModels:
    fitted = tuple(FittedSklearn(model=one, terms=(), classes=None) for one in old.models)
    models = FittedQuantiles(quantiles=tuple(_quantiles(old.levels)), models=fitted)
    return rebuilt(QuantileModels, old, fit=check_fit(old.fit), models=models)


@upgrades("intervals.quantile.QuantileConformal")
def _quantile(old: Any) -> Intervals:
    source = old.source
    if isinstance(source, QuantileColumns):
        source = replace(source, truth=old.outcome.column)
    step = rebuilt(FittedQuantileConformal, old, shifts=old.margins)
    return Intervals(Conformalised(source=source, step=step))


@upgrades("intervals.cv.CrossConformal")
def _cross(old: Any) -> Intervals:
    clusters = old.fits.splits.scheme.clusters
    clusters = None if clusters is None else clusters[old.fits.frame.usable]
    folds = ScoreFolds(codes=old.residuals.folds, repeats=old.repeats)
    scores = ConformalScores.of(old.residuals.ascending, folds=folds, clusters=clusters)
    quantiles = ScoreQuantiles.ungrouped(scores)
    models = rebuilt(FoldModels, old, models=old.fits.models())
    return Intervals(CrossConformal(folds=models, errors=ErrorScores(ABSOLUTE, None, quantiles)))


@upgrades("intervals.full.FullConformal")
def _full(old: Any) -> Intervals:
    prepared = replace(old.problem, frame=old.problem.frame.without_unused())
    return Intervals(rebuilt(FullConformal, old, prepared=prepared, fit=check_fit(old.fit)))


def _refits(old: Any) -> Refits:
    return Refits(original=check_fit(old.original), models=old.fits.models())


@upgrades("bootstrap.mean_intervals.MeanIntervals")
def _of_mean(old: Any) -> Intervals:
    fits = old.refits.fits
    if old.blocks is not None:
        # The only refits are to shorter blocks, and those were kept.
        fits = replace(fits, refit=lambda _: old.blocks[1].fits)
    made = MeanIntervals.of(fits, _refits(old.refits), side="both", simultaneous=old.simultaneous)
    # 0.4.0 studentised only simultaneous bands.
    return Intervals(made if old.simultaneous else replace(made, copies=None))


@upgrades("bootstrap.outcome_intervals.OutcomeIntervals")
def _of_outcome(old: Any) -> Intervals:
    refits = _refits(old.refits)
    outcomes = rebuilt(OutcomeIntervals, old, refits=refits)
    return intervals_within_range(outcomes, refits.original if refits.predicts_counts else None)


@upgrades("intervals.sets.PredictionSets")
def _sets(old: Any) -> PredictionSets:
    classes = replace(old.probabilities.classes, column=old.truth)
    quantiles = tuple(map(ScoreQuantiles.ungrouped, old.scores))
    step = rebuilt(FittedConformalSets, old, classes=classes, quantiles=quantiles)
    return PredictionSets(Conformalised(source=old.probabilities, step=step))
