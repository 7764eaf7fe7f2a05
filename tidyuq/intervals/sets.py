"""Conformal prediction sets for classifiers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, rows_by_code
from tidyuq._core.checks import check_choice, check_count, counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.ranks import conformal_rows_needed
from tidyuq._core.seeds import model_seed, resolve_seed
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.intervals.base import Conformalised, ConformalStep, PredictionSets
from tidyuq.intervals.score_quantiles import (
    Grouping,
    ScoreFolds,
    ScoreQuantiles,
    Served,
    SmallGroups,
)
from tidyuq.predictions import Classes, Predictions, Weights, is_missing, read_predictions
from tidyuq.workflows.step import Step

SET_SCORES = ("lac", "aps", "raps")


def adaptive_scores(
    probabilities: Floats, draws: Floats | None, penalty: float, unpenalized: int
) -> Floats:
    """APS (Romano, Sesia and Candès 2020) and RAPS (Angelopoulos et al. 2021), less 1.

    The score is the probability of all likelier classes, plus a drawn share of the class's own,
    plus `penalty` for each place beyond `unpenalized`. Tied classes share the best place. Summing
    from the unlikely end keeps a tiny probability apart from 0, which 1 - p would not.
    """
    n_classes = probabilities.shape[1]
    order = np.argsort(probabilities, axis=1)
    ascending = np.take_along_axis(probabilities, order, axis=1)
    ends_tie = np.diff(ascending, axis=1, append=np.inf) > 0
    last_tied = np.where(ends_tie, np.arange(n_classes), n_classes - 1)
    last_tied = np.minimum.accumulate(last_tied[:, ::-1], axis=1)[:, ::-1]
    running = np.cumsum(ascending, axis=1)
    no_likelier = np.take_along_axis(running, last_tied, axis=1)
    if draws is not None:
        no_likelier -= draws[:, None] * ascending
    # Dividing by the total gives every row's likeliest class the very same score.
    ranked = -no_likelier / running[:, -1:]
    if penalty:
        ranked += penalty * np.maximum(n_classes - last_tied - unpenalized, 0)
    scores = np.empty(ranked.shape)
    np.put_along_axis(scores, order, ranked, axis=1)
    return scores


def row_draws(probabilities: Floats, key: int) -> Floats:
    """A uniform number for each row that depends only on `key` and the row's own values.

    Numbers drawn by position would give the same one to every row that is predicted alone.
    """
    state = np.full(len(probabilities), key, np.uint64)
    for column in probabilities.T:
        state ^= (column.astype(np.float32) + 0).view(np.uint32)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # those of SplitMix64
            state *= np.uint64(multiplier)
            state ^= state >> np.uint64(31)
    return state / 2.0**64


@dataclass(frozen=True)
class SetScore:
    """A score and its settings. There is a seed only if it is randomised."""

    name: str
    penalty: float
    unpenalized: int
    seed: int | None

    def __call__(self, probabilities: Floats) -> Floats:
        if self.name == "lac":
            return -probabilities  # the order of 1 - p, without its rounding
        scores = np.empty(probabilities.shape)
        for rows in blocks(len(scores), probabilities.shape[1], CACHE_CELLS):
            block = probabilities[rows]
            draws = None if self.seed is None else row_draws(block, model_seed(self.seed))
            scores[rows] = adaptive_scores(block, draws, self.penalty, self.unpenalized)
        return scores


def checked_score(
    score: str,
    randomize: bool = False,
    penalty: float = 0.01,
    unpenalized: int = 1,
    seed: int | None = None,
) -> SetScore:
    """The score that the arguments of `set_conformal` describe."""
    check_choice(score, "score", SET_SCORES)
    if randomize and score == "lac":
        raise TidyuqError('`randomize=True` needs `score="aps"` or `score="raps"`, not "lac".')
    if not isinstance(penalty, Real) or not 0 <= penalty < np.inf:
        raise TidyuqError(f"`penalty` must be a number of 0 or more, not {show(penalty)}.")
    return SetScore(
        score,
        float(penalty) if score == "raps" else 0.0,
        check_count(unpenalized, "unpenalized", least=0),
        resolve_seed(seed) if randomize else None,
    )


@dataclass(frozen=True)
class ConformalSets(Step):
    """Learns the distribution of the true class's score."""

    score: SetScore
    by_class: bool = False
    grouping: Grouping = field(default_factory=Grouping)

    def fit(self, held_out: Predictions, folds: ScoreFolds | None = None) -> FittedConformalSets:
        held_out = held_out.only("prob")
        refuse_class_named_set(held_out.outcome.column, held_out.classes.names)
        rows = self.grouping.rows_of(held_out, held_out.missing(), folds)
        truth = np.maximum(held_out.truth, 0)
        own = self.score(held_out.estimates["prob"])[np.arange(len(held_out)), truth]
        classes = rows_by_code(truth, len(held_out.classes) if self.by_class else 1)
        quantiles = tuple(rows.quantiles(own, among) for among in classes)
        return FittedConformalSets(held_out.classes, self.score, quantiles)


@dataclass(frozen=True, eq=False)
class FittedConformalSets(ConformalStep):
    """A row's set holds the classes whose score is at most the conformal quantile."""

    classes: Classes
    score: SetScore
    quantiles: tuple[ScoreQuantiles, ...]
    """Of each class, or one for all of them."""

    @property
    def name(self) -> str:
        return self.score.name.upper() + " by class" * (len(self.quantiles) > 1)

    @property
    def summary(self) -> str:
        rows = counted(sum(one.n_rows for one in self.quantiles), "calibration row")
        return f"{self.name} for {self.classes.column}, from {rows}{self.quantiles[0].conditions}"

    def at_levels(self, predictions: Predictions, levels: Sequence[float]) -> list[Predictions]:
        predictions = predictions.expressed_as(self.classes)
        scores, sets = self.score(predictions.probabilities), []
        for level in levels:
            members = np.ones(scores.shape, np.int8)
            for classes, (rows, own, needed) in self.serving(predictions.own_table, level):
                chosen = slice(None) if len(rows) == len(scores) else rows
                members[chosen, classes] = (
                    scores[chosen, classes] <= own.reaching(needed)[..., None]
                )
            members[is_missing(predictions.probabilities)] = -1
            sets.append(replace(predictions.with_estimates({"set": members}), level=level))
        return sets

    def serving(self, table: Table, level: float) -> list[tuple[slice, Served]]:
        """The scores that decide on some classes in some rows. Any other class is in the set."""
        found = [one.serving(table, level) for one in self.quantiles]
        if short := [at for at, (_, unbounded) in enumerate(found) if unbounded.any()]:
            self._warn(table, level, short, np.logical_or.reduce([found[at][1] for at in short]))
        return [
            (slice(at, at + 1) if len(found) > 1 else slice(None), one)
            for at, (served, _) in enumerate(found)
            for one in served
        ]

    def _warn(self, table: Table, level: float, short: list[int], unbounded: Bools) -> None:
        fewest = min((self.quantiles[at] for at in short), key=lambda one: one.n_rows)
        needed, by_class = conformal_rows_needed(level), len(self.quantiles) > 1
        if fewest.conditions or fewest.n_rows >= needed:
            result = "Sets hold a class whatever its probability"
            fewest.warn_of(table, unbounded, level, result)
            return
        always = [self.classes.names[at] for at in short] if by_class else self.classes.names
        warn(
            f"Every set holds {listing(always)}: `level={level:g}` needs "
            f"{counted(needed, 'calibration row')}{' of each class' * by_class}, and there are "
            f"only {fewest.n_rows}. Add rows, or lower the level."
        )


def refuse_class_named_set(truth: Name, names: Collection[str]) -> None:
    if "set" in names:
        raise TidyuqError(
            f'Column {show(truth)} has a class named "set", whose probability column would collide '
            'with ".pred_set". Rename that class.'
        )


@explains_habits
def set_conformal(
    cal_predictions: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    score: Literal["lac", "aps", "raps"] = "lac",
    by_class: bool = False,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    randomize: bool = False,
    penalty: float = 0.01,
    unpenalized: int = 1,
    event: object = None,
    weights: Weights | Name | None = None,
    seed: int | None = None,
) -> PredictionSets:
    """Sets of classes that hold the true one as often as asked.

    If calibration rows and new rows are exchangeable, a set holds its row's class with probability
    at least `level`, on average over rows, however poor the probabilities are. A rare class can
    fall far short of that, unless `by_class` is set.

    Parameters
    ----------
    cal_predictions : DataFrame
        Outcomes and class probabilities of rows that were not used to fit or choose the model.
    truth : str
        The column of classes.
    estimate : str or list of str, optional
        The probability columns; by default, ``.pred_<class>``.
    score : {"lac", "aps", "raps"}
        LAC keeps the classes above one probability, which gives the smallest sets; some may be
        empty (Sadinle, Lei and Wasserman 2019). APS takes classes in order until they add up to
        enough, which spreads coverage more evenly over easy and hard rows (Romano, Sesia and Candès
        2020); its score is the probability of all likelier classes. RAPS adds a penalty for long
        sets (Angelopoulos, Bates, Malik and Jordan 2021).
    by_class : bool
        Whether each class gets its own threshold. The guarantee then holds for each class, even
        if their shares change. A class with too few rows is in every set.
    by, small_groups
        As in `int_conformal_split`. For a group with too few rows, a set holds every class.
    randomize : bool
        For APS and RAPS: add a random share of the class's own probability to its score, so that
        coverage is close to `level` and not just above it. Sets may then be empty. The share
        depends only on `seed` and the row's probabilities.
    penalty, unpenalized : float and int
        For RAPS: what each place beyond the first `unpenalized` adds to the score.
    event : optional
        Which class a single column with another name is about.
    weights : Weights or str, optional
        As in `int_conformal_split`.
    seed : int, optional
        For `randomize`. Drawn once if not given.

    Returns
    -------
    PredictionSets

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": ["a", "b"] * 10, ".pred_a": [0.8, 0.6] * 10})
    >>> tq.set_conformal(rows, "y").predict(pd.DataFrame({".pred_a": [0.9, 0.5]}), level=0.9)
      .pred_set  .set_size  .level
    0      (a,)          1     0.9
    1    (a, b)          2     0.9
    """
    table = Table.of(cal_predictions, "cal_predictions")
    method = checked_score(score, randomize, penalty, unpenalized, seed)
    refuse_class_named_set(truth, table.labels(table.require(truth, "truth")).present_names())
    held_out = read_predictions(table, truth, estimate, ["prob"], event=event, weights=weights)
    assert held_out.columns is not None
    step = ConformalSets(method, by_class, Grouping(by, small_groups)).fit(held_out)
    return PredictionSets(Conformalised(held_out.columns, step))
