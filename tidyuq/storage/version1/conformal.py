"""Conformal intervals and prediction sets in a file."""

from dataclasses import replace

from tidyuq.intervals.base import Conformalised, Intervals, PredictionSets
from tidyuq.intervals.quantile import FittedQuantileConformal
from tidyuq.intervals.score_quantiles import ConformalScores, ScoreQuantiles
from tidyuq.intervals.scores import SPLIT_SCORES, ErrorScores
from tidyuq.intervals.sets import SET_SCORES, FittedConformalSets, SetScore
from tidyuq.intervals.split import FittedSplitConformal
from tidyuq.predictions.columns import NumberColumn, QuantileColumns
from tidyuq.storage.version1.calibrators import PROBABILITIES
from tidyuq.storage.version1.reader import (
    Entry,
    Readers,
    read_groups,
    read_scalar,
    read_tagged,
)


def _read_list(scores: Entry, ratios: Entry | None = None) -> ConformalScores:
    ascending = scores.ascending(strictly=False)
    masses = None if ratios is None else ratios.numbers(len(ascending), low=0)
    return ConformalScores(ascending, len(ascending), masses)


def _read_scores(entry: Entry, *, signed: bool = False) -> ScoreQuantiles:
    by, groups = read_groups(entry)
    ratio = entry["likelihood_ratio"].optional(read_scalar)
    scores = tuple(
        _read_list(group["scores"], None if ratio is None else group["ratios"])
        for group in groups.values()
    )
    pool = entry["small_groups"].choice(("infinite", "pool")) == "pool"
    return ScoreQuantiles(by, tuple(groups), scores, pool, ratio, None, signed)


def _read_split(entry: Entry) -> Intervals:
    score = SPLIT_SCORES[entry["score"].choice(tuple(SPLIT_SCORES))]
    spread = entry["spread"].optional(read_scalar)
    entry["spread"].expect(
        (spread is None) != score.scaled, "a column for normalized scores, and else null"
    )
    source = NumberColumn(read_scalar(entry["estimate"]), read_scalar(entry["truth"]))
    quantiles = _read_scores(entry, signed=score.signed)
    step = FittedSplitConformal(source.outcome, ErrorScores(score, spread, quantiles))
    return Intervals(Conformalised(source, step))


def _read_quantile(entry: Entry) -> Intervals:
    level = entry["level"].number()
    entry["level"].expect(0 < level < 1, "above 0 and below 1")
    source = QuantileColumns(*(read_scalar(entry[key]) for key in ("lower", "upper", "truth")))
    step = FittedQuantileConformal(source.outcome, (level,), (_read_scores(entry),))
    return Intervals(Conformalised(source, step))


def _read_sets(entry: Entry) -> PredictionSets:
    probabilities = read_tagged(entry["input"], PROBABILITIES)
    lists = entry["scores"].items(len(probabilities.classes) if entry["by_class"].flag() else 1)
    classes = replace(probabilities.classes, column=read_scalar(entry["truth"]))
    score = SetScore(
        name=entry["score"].choice(SET_SCORES),
        penalty=entry["penalty"].number(0),
        unpenalized=entry["unpenalized"].count(),
        seed=entry["seed"].optional(Entry.count),
    )
    scores = tuple(ScoreQuantiles.ungrouped(_read_list(one)) for one in lists)
    step = FittedConformalSets(classes, score, scores)
    return PredictionSets(Conformalised(probabilities, step))


CONFORMAL: Readers = {
    "split_conformal": _read_split,
    "quantile_conformal": _read_quantile,
    "prediction_sets": _read_sets,
}
