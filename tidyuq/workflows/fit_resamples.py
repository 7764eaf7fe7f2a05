"""`fit_resamples`: a workflow fitted on every split."""

from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import Name
from tidyuq.metrics.engine import check_metrics, metrics_of
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.fit_splits import fit_splits
from tidyuq.workflows.result_columns import attach
from tidyuq.workflows.results import Results, report_attempts
from tidyuq.workflows.workflow import Workflow, check_workflow, prepare


def fit_resamples(
    resamples: Resamples,
    workflow: Workflow,
    *,
    metrics: object = None,
    weights: Weights | Name | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    save_fits: bool = True,
) -> Resamples:
    """Fit a workflow on the analysis rows of every split, and assess it on the rest.

    A fit that fails is noted and counted, and the others go on. If all fail, the first error is
    raised.

    Parameters
    ----------
    resamples : Resamples
        A split table.
    workflow : Workflow
    metrics : metric, metric set or list of metrics, optional
        By default RMSE and R², or accuracy, ROC AUC and the Brier score.
    weights : optional
        `sampling_weights` for the fits and the metrics, or `importance_weights` for the fits alone.
        Expand a table of counts with `uncount`.
    seed : int, optional
        Fills in any unset ``random_state``. By default, the table's seed.
    n_jobs : int, optional
        The number of joblib workers. By default the work starts in this process, and spreads over
        the cores if what is left repays that. `linear_reg`, `logistic_reg` and `poisson_reg` are
        fitted in blocks, and use workers only where blocks do not apply.
    save_fits : bool
        Whether to keep the fitted models. Predictions and coefficients are kept either way.

    Returns
    -------
    Resamples
        The table with ``.fit``, ``.predictions``, ``.metrics`` and ``.notes``. Read it with
        `collect_metrics`, `collect_predictions` and `collect_notes`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> folds.pipe(tq.fit_resamples, least_squares).columns
    ['splits', 'id', '.fit', '.predictions', '.metrics', '.notes']
    """
    splits = splits_of(resamples)
    workflow = check_workflow(workflow, refits=True)
    chosen = None if metrics is None else metrics_of(metrics)
    if weighting := Weights.of(weights, splits.table):
        weighting.refuse_counts()
    prepared = prepare(workflow, splits.table, weighting, splits.scheme.structure)
    check_metrics(chosen or (), prepared.frame.outcome.types)
    seed = resolve_seed(splits.scheme.seed if seed is None else seed)
    fits = fit_splits(prepared, seed, n_jobs, splits, save_fits=save_fits)
    report_attempts(fits.attempts, "fit")
    return attach(resamples, Results.of_fits(fits, chosen), with_fits=True)
