"""Conformal prediction sets for classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, rows_by_code
from tidyuq._core.checks import check_choice, check_count, counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import conformal_rows_needed
from tidyuq._core.seeds import model_seed, resolve_seed
from tidyuq._frames import Frame, Name, Names, Table, refuse_mixture
from tidyuq.intervals.base import Conformalised, ConformalStep, PredictionSets
from tidyuq.intervals.row_weights import RowWeights, new_weights
from tidyuq.intervals.score_quantiles import ConformalScores, warn_of_heavy_rows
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

    def fit(self, held_out: Predictions) -> FittedConformalSets:
        held_out = held_out.only("prob")
        usable = held_out.usable()
        held_out = held_out if usable.all() else held_out.take(np.flatnonzero(usable))
        own = self.score(held_out.estimates["prob"])[np.arange(len(held_out)), held_out.truth]
        groups = rows_by_code(held_out.truth, len(held_out.classes) if self.by_class else 1)
        weights = RowWeights.to_calibrate(held_out)
        scores = tuple(ConformalScores.among(rows, own, weights) for rows in groups)
        return FittedConformalSets(held_out.classes, self.score, scores, weights.sampling_column)


@dataclass(frozen=True, eq=False)
class FittedConformalSets(ConformalStep):
    """A row's set holds the classes whose score is at most the conformal quantile."""

    classes: Classes
    score: SetScore
    scores: tuple[ConformalScores, ...]
    """Of each class, or one for all of them."""
    sampling_column: Name | None = None

    @property
    def summary(self) -> str:
        rows = counted(sum(one.n_rows for one in self.scores), "calibration row")
        rows += "" if self.sampling_column is None else f", weighted by {self.sampling_column}"
        by_class = " by class" if len(self.scores) > 1 else ""
        return f"{self.score.name.upper()}{by_class} for {self.classes.column}, from {rows}"

    def at_levels(self, predictions: Predictions, levels: Sequence[float]) -> list[Predictions]:
        predictions = predictions.expressed_as(self.classes)
        probabilities, sets = predictions.probabilities, []
        scores, missing = self.score(probabilities), np.flatnonzero(is_missing(probabilities))
        weights = new_weights(predictions.own_table, self.sampling_column)
        for level in levels:
            members = (scores <= self._thresholds(level, weights, len(scores))).view(np.int8)
            members[missing] = -1
            sets.append(replace(predictions.with_estimates({"set": members}), level=level))
        return sets

    def _thresholds(self, level: float, weights: Floats | None, n_rows: int) -> Floats:
        """A row of them for each new row, or one for all."""
        found = np.broadcast_arrays(*(scores.quantile(level, weights) for scores in self.scores))
        thresholds, needed = np.column_stack(found), conformal_rows_needed(level)
        if not np.isinf(thresholds).any():
            return thresholds
        if self.sampling_column is not None:
            heavy = int(np.broadcast_to(np.isinf(thresholds).any(axis=1), n_rows).sum())
            result = "Sets hold a class whatever its probability"
            warn_of_heavy_rows(heavy, level, needed, [self.sampling_column], result)
        else:
            names = np.array(self.classes.names)
            always = names[np.broadcast_to(np.isinf(thresholds[0]), len(names))]
            where = " of each class" if len(self.scores) > 1 else ""
            warn(
                f"Every set holds {listing(always)}: `level={level:g}` needs "
                f"{counted(needed, 'calibration row')}{where}, and there are "
                f"only {min(one.n_rows for one in self.scores)}. Add rows, or lower the level."
            )
        return thresholds


def set_conformal(
    cal_predictions: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    score: Literal["lac", "aps", "raps"] = "lac",
    by_class: bool = False,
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
    refuse_mixture(table, None)
    if "set" in table.labels(table.require(truth, "truth")).present_names():
        raise TidyuqError(
            f'Column {show(truth)} has a class named "set", whose probability column would collide '
            'with ".pred_set". Rename that class.'
        )
    held_out = read_predictions(table, truth, estimate, ["prob"], event=event, weights=weights)
    assert held_out.columns is not None
    step = ConformalSets(method, by_class).fit(held_out)
    return PredictionSets(Conformalised(held_out.columns, step))
