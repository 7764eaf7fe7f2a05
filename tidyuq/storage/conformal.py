"""Conformal intervals and prediction sets in a file."""

from collections.abc import Sequence
from dataclasses import replace

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name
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

_SPLIT, _QUANTILE, _SETS = "split_conformal", "quantile_conformal", "prediction_sets"
_WEIGHTED = "weighted_"
_HOLDS_A_MODEL = (
    "`x` holds a fitted model, which a file of plain data cannot. Make it from columns of "
    "predictions, with `truth=` in place of a fit, or use pickle."
)


def _is_weighted(
    scores: Sequence[ConformalScores], column: Name | None, ratio: Name | None
) -> bool:
    """Whether a reader that knows no weights but likelihood ratios would misread these."""
    if column is not None:
        return True
    if ratio is None:
        return any(one.masses is not None for one in scores)
    return any(one.n_rows != len(one.ascending) for one in scores)


def _write_weighted(scores: ConformalScores) -> Json:
    assert scores.masses is not None
    return {
        "scores": scores.ascending.tolist(),
        "masses": scores.masses.tolist(),
        "rows": scores.n_rows,
        "usual_weight": scores.usual_weight,
    }


def _read_weighted(entry: Entry) -> ConformalScores:
    ascending = entry["scores"].ascending(strictly=False)
    masses = entry["masses"].numbers(len(ascending), low=0)
    return ConformalScores(
        ascending, entry["rows"].count(), masses, entry["usual_weight"].number(0)
    )


def _read_plain(scores: Entry, ratios: Entry | None = None) -> ConformalScores:
    ascending = scores.ascending(strictly=False)
    masses = None if ratios is None else ratios.numbers(len(ascending), low=0)
    return ConformalScores(ascending, len(ascending), masses)


def _has_weighted_type(entry: Entry) -> bool:
    return entry["type"].text().startswith(_WEIGHTED)


def _weighted_keys(tag: str, column: Name | None) -> Json:
    """They replace the `type`, so that older readers refuse the file."""
    return {"type": _WEIGHTED + tag, "sampling_weights": write_name(column)}


def _read_sampling_column(entry: Entry) -> Name | None:
    return entry["sampling_weights"].optional(read_scalar) if _has_weighted_type(entry) else None


def _write_scores(quantiles: ScoreQuantiles, tag: str) -> Json:
    column, keys = quantiles.sampling_column, {}
    if _is_weighted(quantiles.scores, column, quantiles.likelihood_ratio):
        keys, parts = _weighted_keys(tag, column), list(map(_write_weighted, quantiles.scores))
    else:
        parts = [
            {"scores": one.ascending.tolist()}
            | ({} if one.masses is None else {"ratios": one.masses.tolist()})
            for one in quantiles.scores
        ]
    return {
        **keys,
        "small_groups": "pool" if quantiles.pool_small_groups else "infinite",
        "likelihood_ratio": write_name(quantiles.likelihood_ratio),
        **write_groups(quantiles.by, quantiles.keys, parts),
    }


def _read_scores(entry: Entry, *, signed: bool = False) -> ScoreQuantiles:
    by, groups = read_groups(entry)
    ratio = entry["likelihood_ratio"].optional(read_scalar)
    scores = tuple(
        _read_weighted(group)
        if _has_weighted_type(entry)
        else _read_plain(group["scores"], None if ratio is None else group["ratios"])
        for group in groups.values()
    )
    pool = entry["small_groups"].choice(("infinite", "pool")) == "pool"
    return ScoreQuantiles(
        by, tuple(groups), scores, pool, ratio, _read_sampling_column(entry), signed
    )


def _write_split(intervals: Conformalised[FittedSplitConformal]) -> Json:
    source, step = intervals.source, intervals.step
    if not isinstance(source, NumberColumn) or isinstance(step.spread, FittedWorkflow):
        raise TidyuqError(_HOLDS_A_MODEL)
    return {
        "truth": write_name(step.outcome.column),
        "estimate": write_name(source.name),
        "score": step.score.name,
        "spread": write_name(step.spread),
        **_write_scores(step.quantiles, _SPLIT),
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
        **_write_scores(shifts, _QUANTILE),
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
    is_weighted = _is_weighted(sets.scores, sets.sampling_column, None)
    return {
        **(_weighted_keys(_SETS, sets.sampling_column) if is_weighted else {}),
        "truth": write_name(sets.classes.column),
        "input": write_tagged(conformalised.source, [PROBABILITIES]),
        "score": sets.score.name,
        "penalty": sets.score.penalty,
        "unpenalized": sets.score.unpenalized,
        "seed": sets.score.seed,
        "by_class": len(sets.scores) > 1,
        "scores": [
            _write_weighted(one) if is_weighted else one.ascending.tolist() for one in sets.scores
        ],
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
    scores = tuple(
        _read_weighted(one) if _has_weighted_type(entry) else _read_plain(one) for one in lists
    )
    step = FittedConformalSets(classes, score, scores, _read_sampling_column(entry))
    return PredictionSets(Conformalised(probabilities, step))


_PLAIN = (
    Codec(_SPLIT, FittedSplitConformal, _write_split, _read_split),
    Codec(_QUANTILE, FittedQuantileConformal, _write_quantile, _read_quantile),
    Codec(_SETS, FittedConformalSets, _write_sets, _read_sets),
)
# Each is chosen by the class of the step, and writes that step together with its source.
CONFORMAL = (*_PLAIN, *(replace(one, tag=_WEIGHTED + one.tag) for one in _PLAIN))
