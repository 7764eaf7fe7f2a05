"""`fit_resamples` and `tune_grid`: one workflow or several, fitted on every split."""

from collections.abc import Sequence
from dataclasses import replace

from tidyuq._core.attempts import raise_if_all_failed, replay_warnings
from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.seeds import resolve_seed
from tidyuq._frames import Name
from tidyuq.metrics.engine import check_metrics, metrics_of
from tidyuq.predictions import Weights
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, check_resamples, splits_of
from tidyuq.workflows.fit_splits import fit_several
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.grid import Configuration, Grid, Workflows, configurations, naming
from tidyuq.workflows.prepared import Frames, PreparedWorkflow
from tidyuq.workflows.result_columns import attach
from tidyuq.workflows.results import Results, report_attempts
from tidyuq.workflows.workflow import prepare


def fit_resamples(
    resamples: Resamples,
    workflow: Workflows,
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
    workflow : Workflow or dict of Workflow
        Several share one pool of workers, and results tell them apart by ``.config``. Each cell of
        ``.fit`` is then a dict. They must have the same outcome and event.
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
    check_resamples(resamples)
    return _fitted(resamples, configurations(workflow), metrics, weights, seed, n_jobs, save_fits)


def tune_grid(
    resamples: Resamples,
    workflow: Workflows,
    grid: Grid,
    *,
    metrics: object = None,
    weights: Weights | Name | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    save_fits: bool = False,
) -> Resamples:
    """Fit and assess a workflow with each setting of its model's parameters.

    The design matrix is built once, and all fits share one pool of workers. The penalties of
    scikit-learn's ``Ridge`` share one decomposition, and need no workers. A candidate that fails
    is noted, and the others go on.

    Parameters
    ----------
    resamples : Resamples
        A split table.
    workflow : Workflow or dict of Workflow
    grid : dict of lists, list of such dicts, or DataFrame
        Every combination of the lists, or a row for each candidate, in the model's own names:
        ``"alpha"``, or in a pipeline ``"ridge__alpha"``. In a frame, a missing value is None.
        For a dict of workflows, give a dict of grids by the same names, and one that has no grid
        is fitted as it is; or give one grid, of which each takes the parameters that it has.
    metrics, weights, seed, n_jobs, save_fits : optional
        As in `fit_resamples`, but by default only the predictions are kept.

    Returns
    -------
    Resamples
        As from `fit_resamples`. Its metrics and predictions have ``.config`` and a column for each
        parameter. Read it with `show_best`, `select_best`, `selection_bias` and `plot_tuning`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> tree = tq.workflow("compressive_strength ~ .", DecisionTreeRegressor())
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> tuned = tq.tune_grid(folds, tree, {"max_depth": [2, 4]}, metrics=tq.rmse)
    >>> tq.collect_metrics(tuned)[[".config", "max_depth", "mean"]].round()
      .config  max_depth  mean
    0  Model1          2  12.0
    1  Model2          4   9.0
    """
    check_resamples(resamples)
    candidates = configurations(workflow, {} if grid is None else grid)
    return _fitted(resamples, candidates, metrics, weights, seed, n_jobs, save_fits)


def _fitted(
    resamples: Resamples,
    candidates: Sequence[Configuration],
    metrics: object,
    weights: Weights | Name | None,
    seed: int | None,
    n_jobs: int | None,
    save_fits: bool,
) -> Resamples:
    splits, chosen = splits_of(resamples), None if metrics is None else metrics_of(metrics)
    if weighting := Weights.of(weights, splits.table) or _kept_weights(candidates):
        weighting.refuse_counts()
    prepared = _prepared(candidates, splits, weighting)
    check_metrics(chosen or (), prepared[0].frame.outcome.types)
    seed = resolve_seed(splits.scheme.seed if seed is None else seed)
    fits = fit_several(prepared, seed, n_jobs, splits, save_fits=save_fits)
    candidates = [
        replace(one, workflow=replace(one.workflow, _weights=weighting)) for one in candidates
    ]
    results = Results.of_workflows(candidates, fits, chosen)
    raise_if_all_failed(results.attempts)
    if len(fits) == 1:
        report_attempts(results.attempts, "fit")
    else:
        _report_several(results, fits)
    return attach(resamples, results, with_fits=True)


def _kept_weights(candidates: Sequence[Configuration]) -> Weights | None:
    """Those that the workflows were chosen with, which must be the same for all."""
    first, *others = candidates
    for one in others:
        if one.workflow._weights != first.workflow._weights:
            raise TidyuqError(
                f"The workflows {listing([first.family, one.family])} were not chosen with the "
                "same weights, and those that are fitted together share theirs. Name the "
                "`weights` for all; or fit each apart, and use `compare_metrics`."
            )
    return first.workflow._weights


def _prepared(
    candidates: Sequence[Configuration], splits: Splits, weighting: Weights | None
) -> list[PreparedWorkflow]:
    """Every candidate is checked before any is fitted."""
    frames: Frames = {}
    prepared, structure = [], splits.scheme.structure
    for one in candidates:
        with naming(one.family):
            prepared.append(prepare(one.workflow, splits.table, weighting, structure, None, frames))
            first, own = (prepared[at].frame.outcome.untransformed for at in (0, -1))
            if not first.is_like(own):
                raise TidyuqError(
                    "Its outcome, classes or event differ from those of "
                    f"{show(candidates[0].family)}, so their scores cannot be compared. Give all "
                    "the same outcome and `event`, and drop any class found only in incomplete "
                    "rows."
                )
    return prepared


def _report_several(results: Results, fits: Sequence[Fits]) -> None:
    attempts = [one for own in fits for one in own.attempts]
    replay_warnings(attempts, "fit")
    if errors := [one.error for one in attempts if one.error is not None]:
        names = (
            one.name for one, own in zip(results.candidates, fits, strict=True) if own.failed.any()
        )
        warn(
            f"{len(errors):,} of {counted(len(attempts), 'fit')} failed, in {listing(names)}; "
            f"`collect_notes` lists them. The first error: {errors[0]}"
        )
