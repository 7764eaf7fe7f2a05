"""Reading a result as frames."""

from tidyuq._core.checks import check_proportion
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import AnyFrame, Names
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.metric_table import MetricTable
from tidyuq.workflows.result_columns import METRICS, NOTES, PREDICTIONS, results_of


def collect_metrics(
    x: Resamples,
    *,
    summarize: bool = True,
    by: Names | None = None,
    conf_level: float | None = None,
) -> AnyFrame:
    """The held-out metrics of a result.

    Small assessment sets bias a score, so the predictions of each repeat are then pooled and scored
    once, with the id ``"Pooled"``: under 20 rows for `rmse`, `rsq` and `rsq_trad`, and under 2, as
    from `loo_cv`, for the rest. Sets of unequal size go by their harmonic mean, in each group of
    `by`. The column ``.metrics`` always holds a set's own scores.

    Parameters
    ----------
    x : Resamples
        The result of `fit_resamples` or of a validation.
    summarize : bool
        Whether to average over the splits.
    by : str or list of str, optional
        Columns of the data to score apart; after time splits, also ``.horizon`` or ``.origin``.
    conf_level : float, optional
        Adds ``.lower`` and ``.upper``: an interval for the score on new rows, of the workflow
        fitted on all of these rows; after `last_fit`, of that fit. It comes from the held-out rows,
        with groups, repeats and runs of time kept together, and needs no refits. It does not allow
        for choosing the best of several (see `selection_bias`), and runs short for `rmse` and `rsq`
        where errors far beyond any in the sample decide them.

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator``, ``mean``, ``n`` (splits with a value) and ``std_err``; or, for
        each split, ``.estimate``. ``std_err`` treats the splits as independent, which they are
        not, so use `conf_level` for an interval. For pooled sets it comes from a jackknife over
        them. Several workflows add ``.config``, and `tune_grid` a column for each parameter.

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
    if conf_level is not None:
        conf_level = check_proportion(conf_level, "conf_level")
        if not summarize:
            raise TidyuqError(
                "`conf_level` gives one interval from all splits. Leave out `summarize=False`."
            )
    scores = MetricTable.of(results_of(x, METRICS), by)
    return scores.frame(summarize=summarize, conf_level=conf_level)


def collect_predictions(x: Resamples, *, by: Names | None = None) -> AnyFrame:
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
    return results_of(x, PREDICTIONS).prediction_frame(by)


def collect_notes(x: Resamples) -> AnyFrame:
    """The errors and warnings of each split.

    Parameters
    ----------
    x : Resamples
        The result of `fit_resamples` or of a validation.

    Returns
    -------
    DataFrame
        The ids, ``.config`` if there are several workflows, ``type`` (error or warning) and
        ``note``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.concrete(), seed=1), least_squares)
    >>> len(tq.collect_notes(fits))
    0
    """
    return results_of(x, NOTES).note_frame()
