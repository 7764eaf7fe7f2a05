"""Reading a result as frames."""

from dataclasses import dataclass

import numpy as np

from tidyuq._checks import show
from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq.errors import TidyuqError
from tidyuq.fitting.results import Collectable
from tidyuq.resampling.resamples import Resamples, check_resamples


def collect_metrics(x: Resamples, *, summarize: bool = True, by: Names | None = None) -> Frame:
    """The held-out metrics of a result.

    One-row assessment sets, as from `loo_cv`, are pooled and scored once.

    Parameters
    ----------
    x : Resamples
        The result of `fit_resamples` or of a validation.
    summarize : bool
        Whether to average over the splits.
    by : str or list of str, optional
        Columns of the data to score apart.

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator``, ``mean``, ``n`` (splits with a value) and ``std_err``; or, for
        each split, ``.estimate``. ``std_err`` treats the splits as independent, which they are
        not, so it is no basis for an interval.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.concrete(), seed=1), least_squares)
    >>> tq.collect_metrics(fits)[[".metric", "mean", "n"]].round(1)
      .metric  mean   n
    0    rmse  10.5  10
    1     rsq   0.6  10
    """
    return result_of(x).metric_frame(by, summarize=summarize)


def collect_predictions(x: Resamples, *, by: Names | None = None) -> Frame:
    """The held-out predictions of a result, in the outcome's own units.

    Parameters
    ----------
    x : Resamples
        The result of `fit_resamples` or of a validation.
    by : str or list of str, optional
        Columns of the data to carry along.

    Returns
    -------
    DataFrame
        The ids, ``.row`` (the position in the data, from 0), the outcome and the predictions.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.concrete(), seed=1), least_squares)
    >>> tq.collect_predictions(fits).columns.tolist()
    ['id', '.row', 'compressive_strength', '.pred']
    """
    return result_of(x).prediction_frame(by)


def collect_notes(x: Resamples) -> Frame:
    """The errors and warnings of each split.

    Parameters
    ----------
    x : Resamples
        The result of `fit_resamples` or of a validation.

    Returns
    -------
    DataFrame
        The ids, ``type`` (error or warning) and ``note``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.concrete(), seed=1), least_squares)
    >>> len(tq.collect_notes(fits))
    0
    """
    return result_of(x).note_frame()


def result_of(value: object, argument: str = "x") -> Collectable:
    """The result that a split table carries."""
    result = check_resamples(value, argument).result
    if not isinstance(result, Collectable):
        raise TidyuqError(
            f"`{argument}` is a split table with no results. Add them with "
            "`.pipe(tq.fit_resamples, workflow)`."
        )
    return result


@dataclass(frozen=True, eq=False)
class PredictionSource:
    """A table of predictions with its outcome and weight columns."""

    table: Table
    truth: Name
    weights: Name | None


def prediction_source(
    data: Frame | Resamples, truth: Name | None, by: Names | None, weights: Name | None
) -> PredictionSource:
    """A frame as it is, or a result's held-out predictions.

    A row that several splits predict keeps all its predictions, each with weight 1/count.
    """
    if not isinstance(data, Resamples):
        table = Table.of(data)
        if truth is None:
            raise TidyuqError("`truth` is missing. Name the column of observed outcomes.")
        return PredictionSource(table, table.require(truth, "truth"), weights)
    assessed = result_of(data, "data").assessed
    check_truth(truth, assessed.truth)
    weights = assessed.weights if weights is None else weights
    table = Table.of(assessed.prediction_frame([*as_names(by), *as_names(weights)], with_ids=False))
    counts = np.bincount(assessed.rows)[assessed.rows]
    if (counts == 1).all():
        return PredictionSource(table, assessed.truth, weights)
    case_weights = table.weights(weights)
    shares = np.tile(1 / counts, len(assessed.variants)) * (
        1 if case_weights is None else case_weights
    )
    return PredictionSource(Table.of(table.assign({".weight": shares})), assessed.truth, ".weight")


def check_truth(truth: Name | None, outcome: Name) -> None:
    """Raise if `truth` is given and is not the outcome that a result already knows."""
    if truth is not None and truth != outcome:
        raise TidyuqError(
            f"`truth` is {show(truth)}, but the predictions are of {show(outcome)}. Leave it out."
        )
