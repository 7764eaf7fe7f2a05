"""Conformal intervals and prediction sets in a file."""

from dataclasses import replace

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq.intervals.base import Conformalised, Intervals, PredictionSets
from tidyuq.intervals.quantile import FittedQuantileConformal
from tidyuq.intervals.score_quantiles import ConformalScores, ScoreQuantiles
from tidyuq.intervals.sets import SET_SCORES, FittedConformalSets, SetScore
from tidyuq.intervals.split import SPLIT_SCORES, FittedSplitConformal
from tidyuq.predictions.columns import NumberColumn, QuantileColumns
from tidyuq.storage.calibrators import PROBABILITIES
from tidyuq.storage.reader import (
    Codec,
    Entry,
    Json,
    as_scalar,
    read_groups,
    read_scalar,
    read_tagged,
    write_groups,
    write_name,
    write_tagged,
)
from tidyuq.workflows.fit import FittedWorkflow

_HOLDS_A_MODEL = (
    "`x` holds a fitted model, which a file of plain data cannot. Make it from columns of "
    "predictions, with `truth=` in place of a fit, or use pickle."
)


def _write_scores(quantiles: ScoreQuantiles) -> Json:
    parts = [
        {"scores": one.ascending.tolist()}
        | ({} if one.ratios is None else {"ratios": one.ratios.tolist()})
        for one in quantiles.scores
    ]
    return {
        "small_groups": "pool" if quantiles.pool_small_groups else "infinite",
        "likelihood_ratio": write_name(quantiles.likelihood_ratio),
        **write_groups(quantiles.by, quantiles.keys, parts),
    }


def _read_scores(entry: Entry, *, signed: bool = False) -> ScoreQuantiles:
    by, groups = read_groups(entry)
    ratio = entry["likelihood_ratio"].optional(read_scalar)
    scores = []
    for group in groups.values():
        ascending = group["scores"].ascending(strictly=False)
        ratios = None if ratio is None else group["ratios"].numbers(len(ascending), low=0)
        scores.append(ConformalScores(ascending, ratios))
    pool = entry["small_groups"].choice(("infinite", "pool")) == "pool"
    return ScoreQuantiles(by, tuple(groups), tuple(scores), pool, ratio, signed)


def _write_split(intervals: Conformalised[FittedSplitConformal]) -> Json:
    source, step = intervals.source, intervals.step
    if not isinstance(source, NumberColumn) or isinstance(step.spread, FittedWorkflow):
        raise TidyuqError(_HOLDS_A_MODEL)
    return {
        "truth": write_name(step.outcome.column),
        "estimate": write_name(source.name),
        "score": step.score.name,
        "spread": write_name(step.spread),
        **_write_scores(step.quantiles),
    }


def _read_split(entry: Entry) -> Intervals:
    score = SPLIT_SCORES[entry["score"].choice(tuple(SPLIT_SCORES))]
    spread = entry["spread"].optional(read_scalar)
    entry["spread"].expect(
        (spread is None) != score.scaled, "a column for normalized scores, and else null"
    )
    source = NumberColumn(read_scalar(entry["estimate"]), read_scalar(entry["truth"]))
    quantiles = _read_scores(entry, signed=score.signed)
    step = FittedSplitConformal(source.outcome, score, spread, quantiles)
    return Intervals(Conformalised(source, step))


def _write_quantile(intervals: Conformalised[FittedQuantileConformal]) -> Json:
    source, step = intervals.source, intervals.step
    if not isinstance(source, QuantileColumns):
        raise TidyuqError(_HOLDS_A_MODEL)
    (level,), (shifts,) = step.levels, step.shifts
    return {
        "truth": write_name(step.outcome.column),
        "lower": write_name(source.lower),
        "upper": write_name(source.upper),
        "level": level,
        **_write_scores(shifts),
    }


def _read_quantile(entry: Entry) -> Intervals:
    level = entry["level"].number()
    entry["level"].expect(0 < level < 1, "above 0 and below 1")
    source = QuantileColumns(*(read_scalar(entry[key]) for key in ("lower", "upper", "truth")))
    step = FittedQuantileConformal(source.outcome, (level,), (_read_scores(entry),))
    return Intervals(Conformalised(source, step))


def _write_sets(conformalised: Conformalised[FittedConformalSets]) -> Json:
    sets = conformalised.step
    if exotic := [one for one in sets.classes.values if as_scalar(one) is None]:
        raise TidyuqError(
            f"Saved sets must be of text, numbers or booleans, not of {listing(exotic, 2)}. "
            "Convert the outcome to text."
        )
    return {
        "truth": write_name(sets.classes.column),
        "input": write_tagged(conformalised.source, [PROBABILITIES]),
        "score": sets.score.name,
        "penalty": sets.score.penalty,
        "unpenalized": sets.score.unpenalized,
        "seed": sets.score.seed,
        "by_class": len(sets.scores) > 1,
        "scores": [one.ascending.tolist() for one in sets.scores],
    }


def _read_sets(entry: Entry) -> PredictionSets:
    probabilities = read_tagged(entry["input"], [PROBABILITIES])
    lists = entry["scores"].items(len(probabilities.classes) if entry["by_class"].flag() else 1)
    classes = replace(probabilities.classes, column=read_scalar(entry["truth"]))
    score = SetScore(
        name=entry["score"].choice(SET_SCORES),
        penalty=entry["penalty"].number(0),
        unpenalized=entry["unpenalized"].count(),
        seed=entry["seed"].optional(Entry.count),
    )
    scores = tuple(ConformalScores(one.ascending(strictly=False)) for one in lists)
    return PredictionSets(Conformalised(probabilities, FittedConformalSets(classes, score, scores)))


# Each is chosen by the class of the step, and writes that step together with its source.
CONFORMAL = (
    Codec("split_conformal", FittedSplitConformal, _write_split, _read_split),
    Codec("quantile_conformal", FittedQuantileConformal, _write_quantile, _read_quantile),
    Codec("prediction_sets", FittedConformalSets, _write_sets, _read_sets),
)
