"""`drift_test`: an alarm for when a model's errors grow."""

from collections import Counter

import numpy as np

from tidyuq._core.arrays import rows_by_code
from tidyuq._core.checks import check_proportion
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.seeds import Purpose, generator, resolve_seed
from tidyuq._frames import AnyFrame, Frame, Name, Names, Table, as_names, group_rows, repeated_rows
from tidyuq.decisions.martingale import capital, online_p_values
from tidyuq.predictions import Predictions, PredictionType, read_predictions
from tidyuq.predictions.columns import CLASS, PREFIX
from tidyuq.predictions.finding import usual_type
from tidyuq.predictions.source import prediction_table
from tidyuq.resampling.series import ORIGIN, Series, series_of
from tidyuq.resampling.table.resamples import Resamples

EVIDENCE, ALARM = ".evidence", ".alarm"


def drift_test(
    predictions: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    index: Name | None = None,
    false_alarm: float = 0.01,
    horizon: int | Name | None = None,
    by: Names | None = None,
    event: object = None,
    seed: int | None = None,
) -> AnyFrame:
    """Watch a model's errors over time, and raise an alarm once they have grown.

    Each error is ranked among the earlier ones, and a conformal test martingale bets that high
    ranks have become common. While the errors are exchangeable, the chance of ever raising the
    alarm is at most `false_alarm`, however long the run and however often you look. Errors that
    come in spells, as with seasons, are not exchangeable, and can raise it too. Errors that shrink
    do not.

    An error is the absolute difference for numbers, one less the probability of the observed class
    for probabilities, and 0 or 1 for predicted classes alone.

    Parameters
    ----------
    predictions : DataFrame or Resamples
        Predictions of rows that the model has not seen. Begin with some from a sound period, such
        as the test set, since later errors are judged against those.
    truth, estimate, event
        As in `rmse`, `brier_class` or `accuracy`. A result knows `truth` itself.
    index : str, optional
        Dates or numbers that order the rows; by default ``.origin``, or else the order of the
        frame or of a result's data. Rows of one time are taken in random order, and share their
        result.
    false_alarm : float
        The chance of any false alarm in the whole run, for each group of `by`.
    horizon : int or str, optional
        As in `int_conformal_adaptive`. Forecasts that are pending together have related errors, so
        each horizon is tested apart, in as many interleaved parts as keep its forecasts from
        overlapping. All those tests share `false_alarm`.
    by : str or list of str, optional
        Columns that mark separate series, besides any ``.type``, ``.method`` and ``.level``.
    seed : int, optional
        For breaking ties. Keep it fixed when you add rows, and the earlier results stay the same.

    Returns
    -------
    DataFrame
        `predictions` with ``.evidence``, which is missing where the error is, and ``.alarm``, which
        is true from when the evidence first reaches 1 / `false_alarm`. A frame keeps its order, and
        folds are in that of their data.

    Examples
    --------
    >>> import numpy as np, pandas as pd, tidyuq as tq
    >>> noise = np.random.default_rng(1).normal(size=600) * np.repeat([1, 3], [500, 100])
    >>> watched = tq.drift_test(pd.DataFrame({"y": noise, ".pred": 0}), "y", seed=1)
    >>> watched[".alarm"].iloc[[499, 530]].tolist()
    [False, True]
    """
    false_alarm, seed = check_proportion(false_alarm, "false_alarm"), resolve_seed(seed)
    carried = [*as_names(by), *as_names(index)]
    source = prediction_table(predictions, truth, carried, None, "predictions")
    table = source.table
    if isinstance(predictions, Resamples) and ORIGIN not in table:
        # Fold by fold, the differences between their fits would pass for drift.
        order = np.argsort(table.numbers(".row"), kind="stable")
        columns = {name: table.series(name, order) for name in table.names}
        table = Table.of(table.backend.build(columns))
    kind = _type_to_watch(table, source.truth, estimate, event)
    errors = _error_sizes(read_predictions(table, source.truth, estimate, [kind], event=event))
    series = series_of(group_rows(table, by, with_result_keys=True), index, horizon)
    _refuse_repeated_rows(table, series)
    n_horizons = Counter(one.group for one in series)
    evidence, alarm = np.full(len(table), np.nan), np.zeros(len(table), bool)
    for one in series:
        distinct, places = np.unique(one.steps, return_inverse=True)
        by_step = _evidence_by_step(one, distinct, places, errors[one.rows], seed)
        by_step /= n_horizons[one.group]
        evidence[one.rows] = by_step[places]
        alarm[one.rows] = np.logical_or.accumulate(by_step >= 1 / false_alarm)[places]
    evidence[np.isnan(errors)] = np.nan
    return table.take_over({EVIDENCE: evidence, ALARM: alarm})


def _refuse_repeated_rows(table: Table, series: list[Series]) -> None:
    codes = repeated_rows(table)
    if codes is not None and any(len(np.unique(codes[one.rows])) < len(one.rows) for one in series):
        raise TidyuqError(
            "Some rows are predicted more than once, and their errors would count as new evidence. "
            "Keep one prediction of each `.row`, or tell them apart with `horizon` or `by`."
        )


def _type_to_watch(
    table: Table, truth: Name, estimate: Names | None, event: object
) -> PredictionType:
    named = as_names(estimate) or [name for name in table.names if str(name).startswith(PREFIX)]
    if named == [CLASS] or (len(named) == 1 and table.kind(*named) in ("text", "category")):
        return "class"
    kind = usual_type(table, truth, estimate, event)
    if kind == "score" and estimate is not None:
        raise TidyuqError(
            "`estimate` names unbounded scores, whose errors have no size. Name the predicted "
            "classes, or turn the scores into probabilities with `cal_estimate_logistic`."
        )
    return "prob" if kind == "score" else kind


def _error_sizes(read: Predictions) -> Floats:
    """Any increasing function of a size serves. NaN where it is not known."""
    estimates = read.estimates
    if "numeric" in estimates:
        return np.asarray(np.abs(read.truth - estimates["numeric"]))
    if "prob" in estimates:
        sizes = -estimates["prob"][np.arange(len(read)), read.truth]
    else:
        sizes = np.where(estimates["class"] < 0, np.nan, estimates["class"] != read.truth)
    return np.where(read.truth < 0, np.nan, sizes)


def _evidence_by_step(
    series: Series, distinct: Ints, places: Ints, errors: Floats, seed: int
) -> Floats:
    """The greatest capital among the series' interleaved parts, as a share of all their stakes."""
    pending = np.arange(1, len(distinct) + 1) - distinct.searchsorted(distinct - series.horizon + 1)
    n_parts, known = int(pending.max()), np.flatnonzero(~np.isnan(errors))
    best = np.zeros(len(distinct))
    for part, members in enumerate(rows_by_code(places[known] % n_parts, n_parts)):
        own_places, own_errors = places[known[members]], errors[known[members]]
        held = np.ones(1 + len(members))
        if len(members):
            random = generator(seed, Purpose.METHOD, series.horizon, part)
            held[1:] = _capital_by_row(own_places, own_errors, random)
        best = np.maximum(best, held[np.bincount(own_places, minlength=len(distinct)).cumsum()])
    return best / n_parts


def _capital_by_row(steps: Ints, errors: Floats, random: np.random.Generator) -> Floats:
    """After each row, in order of time."""
    keys, uniforms = 1 - random.random((len(steps), 2)).T
    order = np.argsort(steps, kind="stable")
    if (np.diff(steps[order]) == 0).any():
        # The frame's order within a time may be by site or by size, and would look like a trend.
        order = np.lexsort([errors, steps])
        order = order[np.lexsort([keys, steps[order]])]
    return capital(online_p_values(errors[order], uniforms))
