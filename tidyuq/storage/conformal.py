"""Conformal intervals and prediction sets in a file."""

from tidyuq._checks import listing
from tidyuq._kernels.conformal import Scores
from tidyuq.errors import TidyuqError
from tidyuq.intervals.margins import Margins
from tidyuq.intervals.quantile import QuantileColumns, QuantileConformal
from tidyuq.intervals.set_scores import SET_SCORES, SetScore
from tidyuq.intervals.sets import PredictionSets
from tidyuq.intervals.split import SplitConformal
from tidyuq.intervals.split_scores import SPLIT_SCORES
from tidyuq.predictions.outcome import Outcome
from tidyuq.storage.calibrators import PROBABILITIES
from tidyuq.storage.names import as_scalar, read_groups, read_scalar, write_groups, write_name
from tidyuq.storage.reader import Codec, Entry, Json, read_tagged, write_tagged
from tidyuq.workflows.fit import Fit

_HOLDS_A_MODEL = (
    "`x` holds a fitted model, which a file of plain data cannot. Make it from columns of "
    "predictions, with `truth=` in place of a fit, or use pickle."
)


def _write_margins(margins: Margins) -> Json:
    parts = [
        {"scores": one.ascending.tolist()}
        | ({} if one.ratios is None else {"ratios": one.ratios.tolist()})
        for one in margins.scores
    ]
    return {
        "small_groups": "pool" if margins.pool_small_groups else "infinite",
        "likelihood_ratio": write_name(margins.likelihood_ratio),
        **write_groups(margins.by, margins.keys, parts),
    }


def _read_margins(entry: Entry, *, signed: bool = False) -> Margins:
    by, groups = read_groups(entry)
    ratio = entry["likelihood_ratio"].optional(read_scalar)
    scores = []
    for group in groups.values():
        ascending = group["scores"].ascending(strictly=False)
        ratios = None if ratio is None else group["ratios"].numbers(len(ascending), low=0)
        scores.append(Scores(ascending, ratios))
    pool = entry["small_groups"].choice(("infinite", "pool")) == "pool"
    return Margins(by, tuple(groups), tuple(scores), pool, ratio, signed)


def _write_split(intervals: SplitConformal) -> Json:
    if isinstance(intervals.source, Fit) or isinstance(intervals.spread, Fit):
        raise TidyuqError(_HOLDS_A_MODEL)
    return {
        "truth": write_name(intervals.outcome.name),
        "estimate": write_name(intervals.source),
        "score": intervals.score.name,
        "spread": write_name(intervals.spread),
        **_write_margins(intervals.margins),
    }


def _read_split(entry: Entry) -> SplitConformal:
    score = SPLIT_SCORES[entry["score"].choice(tuple(SPLIT_SCORES))]
    spread = entry["spread"].optional(read_scalar)
    entry["spread"].expect(
        (spread is None) != score.scaled, "a column for normalized scores, and else null"
    )
    return SplitConformal(
        source=read_scalar(entry["estimate"]),
        outcome=Outcome(read_scalar(entry["truth"])),
        score=score,
        spread=spread,
        least_spread=0.0,  # only a model's spreads need a floor
        margins=_read_margins(entry, signed=score.signed),
    )


def _write_quantile(intervals: QuantileConformal) -> Json:
    if not isinstance(intervals.source, QuantileColumns):
        raise TidyuqError(_HOLDS_A_MODEL)
    (level,), (margins,) = intervals.levels, intervals.margins
    return {
        "truth": write_name(intervals.outcome.name),
        "lower": write_name(intervals.source.lower),
        "upper": write_name(intervals.source.upper),
        "level": level,
        **_write_margins(margins),
    }


def _read_quantile(entry: Entry) -> QuantileConformal:
    level = entry["level"].number()
    entry["level"].expect(0 < level < 1, "above 0 and below 1")
    return QuantileConformal(
        source=QuantileColumns(read_scalar(entry["lower"]), read_scalar(entry["upper"])),
        outcome=Outcome(read_scalar(entry["truth"])),
        levels=(level,),
        margins=(_read_margins(entry),),
    )


def _write_sets(sets: PredictionSets) -> Json:
    if exotic := [one for one in sets.probabilities.classes.values if as_scalar(one) is None]:
        raise TidyuqError(
            f"Saved sets must be of text, numbers or booleans, not of {listing(exotic, 2)}. "
            "Convert the outcome to text."
        )
    return {
        "truth": write_name(sets.truth),
        "input": write_tagged(sets.probabilities, [PROBABILITIES]),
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
    return PredictionSets(
        truth=read_scalar(entry["truth"]),
        probabilities=probabilities,
        score=SetScore(
            name=entry["score"].choice(SET_SCORES),
            penalty=entry["penalty"].number(0),
            unpenalized=entry["unpenalized"].count(),
            seed=entry["seed"].optional(Entry.count),
        ),
        scores=tuple(Scores(one.ascending(strictly=False)) for one in lists),
    )


SPLIT_CONFORMAL = Codec("split_conformal", SplitConformal, _write_split, _read_split)
QUANTILE_CONFORMAL = Codec("quantile_conformal", QuantileConformal, _write_quantile, _read_quantile)
PREDICTION_SETS = Codec("prediction_sets", PredictionSets, _write_sets, _read_sets)
