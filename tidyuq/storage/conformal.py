"""Conformal intervals and prediction sets in a file."""

from dataclasses import replace
from typing import cast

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


def _write_quantiles(quantiles: ScoreQuantiles) -> Json:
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


def _read_quantiles(entry: Entry, *, signed: bool = False) -> ScoreQuantiles:
    by, groups = read_groups(entry)
    ratio = entry["likelihood_ratio"].optional(read_scalar)
    scores = []
    for group in groups.values():
        ascending = group["scores"].ascending(strictly=False)
        ratios = None if ratio is None else group["ratios"].numbers(len(ascending), low=0)
        scores.append(ConformalScores(ascending, ratios))
    pool = entry["small_groups"].choice(("infinite", "pool")) == "pool"
    return ScoreQuantiles(by, tuple(groups), tuple(scores), pool, ratio, signed)


def _write_split(intervals: Conformalised) -> Json:
    source, step = intervals.source, cast(FittedSplitConformal, intervals.step)
    if not isinstance(source, NumberColumn) or isinstance(step.spread, FittedWorkflow):
        raise TidyuqError(_HOLDS_A_MODEL)
    return {
        "truth": write_name(step.outcome.column),
        "estimate": write_name(source.name),
        "score": step.score.name,
        "spread": write_name(step.spread),
        **_write_quantiles(step.quantiles),
    }


def _read_split(entry: Entry) -> Conformalised:
    score = SPLIT_SCORES[entry["score"].choice(tuple(SPLIT_SCORES))]
    spread = entry["spread"].optional(read_scalar)
    entry["spread"].expect(
        (spread is None) != score.scaled, "a column for normalized scores, and else null"
    )
    source = NumberColumn(read_scalar(entry["estimate"]), read_scalar(entry["truth"]))
    quantiles = _read_quantiles(entry, signed=score.signed)
    # Only a model's spreads need a floor.
    return Conformalised(
        source, FittedSplitConformal(source.outcome, score, spread, 0.0, quantiles)
    )


def _write_quantile(intervals: Conformalised) -> Json:
    source, step = intervals.source, cast(FittedQuantileConformal, intervals.step)
    if not isinstance(source, QuantileColumns):
        raise TidyuqError(_HOLDS_A_MODEL)
    (level,), (shifts,) = step.levels, step.shifts
    return {
        "truth": write_name(step.outcome.column),
        "lower": write_name(source.lower),
        "upper": write_name(source.upper),
        "level": level,
        **_write_quantiles(shifts),
    }


def _read_quantile(entry: Entry) -> Conformalised:
    level = entry["level"].number()
    entry["level"].expect(0 < level < 1, "above 0 and below 1")
    source = QuantileColumns(*(read_scalar(entry[key]) for key in ("lower", "upper", "truth")))
    return Conformalised(
        source, FittedQuantileConformal(source.outcome, (level,), (_read_quantiles(entry),))
    )


def _write_sets(conformalised: Conformalised) -> Json:
    sets = cast(FittedConformalSets, conformalised.step)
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


def _read_sets(entry: Entry) -> Conformalised:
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
    return Conformalised(probabilities, FittedConformalSets(classes, score, scores))


SPLIT_CONFORMAL = Codec(
    "split_conformal",
    FittedSplitConformal,
    _write_split,
    lambda entry: Intervals(_read_split(entry)),
)
QUANTILE_CONFORMAL = Codec(
    "quantile_conformal",
    FittedQuantileConformal,
    _write_quantile,
    lambda entry: Intervals(_read_quantile(entry)),
)
PREDICTION_SETS = Codec(
    "prediction_sets",
    FittedConformalSets,
    _write_sets,
    lambda entry: PredictionSets(_read_sets(entry)),
)
