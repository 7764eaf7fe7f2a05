"""`fit_resamples`: a workflow fitted on every split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._frames import Name
from tidyuq._objects import Ints
from tidyuq._parallel import Attempt, raise_if_all_failed, wants_workers
from tidyuq._random import resolve_seed
from tidyuq.errors import TidyuqError
from tidyuq.metrics.classification import ACCURACY
from tidyuq.metrics.engine import CLASS_TYPES, NUMBER_TYPES, Metric, check_metrics, metrics_of
from tidyuq.metrics.numeric import RMSE, RSQ
from tidyuq.metrics.probability import BRIER_CLASS, ROC_AUC
from tidyuq.predictions.predictions import Predictions
from tidyuq.resampling.resamples import Resamples, check_resamples
from tidyuq.resampling.split import Splits
from tidyuq.resampling.unnest import Stacked
from tidyuq.workflows.assessed import Assessed, Variant
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.looped import LoopedFits
from tidyuq.workflows.prepared import PreparedWorkflow
from tidyuq.workflows.results import Collectable, attach, report_attempts
from tidyuq.workflows.tidy import tidy, tidy_each
from tidyuq.workflows.workflow import Workflow, check_workflow

_DEFAULT_METRICS = (RMSE, RSQ, ACCURACY, ROC_AUC, BRIER_CLASS)


@dataclass(frozen=True, eq=False)
class FitResult(Collectable):
    """The result that `fit_resamples` attaches to a split table."""

    fits: Fits
    metrics: Sequence[Metric] | None
    weights: Name | None
    n_jobs: int | None

    @property
    def splits(self) -> Splits:
        return self.fits.splits

    @property
    def attempts(self) -> Sequence[Attempt[Any]]:
        return self.fits.attempts

    @cached_property
    def assessed(self) -> Assessed:
        prepared, held_out = self.fits.prepared, self.fits.held_out
        outcome, rows = prepared.outcome, held_out.rows
        predictions = Predictions(
            outcome.observed(prepared.table)[rows],
            outcome.in_own_units(held_out.estimates),
            outcome.classes,
            None if prepared.weights is None else prepared.weights[rows],
        )
        available = [one for one in _DEFAULT_METRICS if one.reads in held_out.estimates]
        variants = [Variant({}, predictions)]
        metrics = self.metrics or available
        return Assessed(
            self.splits, outcome.name, self.weights, rows, held_out.sizes, variants, metrics
        )

    def take(self, positions: Ints) -> Self:
        return replace(self, fits=self.fits.take(positions))

    def on(self, splits: Splits) -> Self:
        """The same workflow fitted on other splits of the data, such as the original data."""
        fits = _fit_all(self.fits.prepared, splits, self.fits.seed, self.n_jobs, save_fits=True)
        return replace(self, fits=fits)

    def cell_makers(self) -> dict[str, Callable[[int], Any]]:
        return {".fit": _FitCells(self), **super().cell_makers()}

    def _fit_of(self, position: int) -> Fit | None:
        fit, prepared = self.fits.fit(position), self.fits.prepared
        # Each row once: a bootstrap's copies would pass for repeats in the data.
        trained_on = np.zeros(len(prepared.table), bool)
        trained_on[self.splits[position].in_id] = True
        return fit and replace(
            fit, training_rows=prepared.fingerprints[trained_on & prepared.usable]
        )


@dataclass(frozen=True, eq=False)
class _FitCells:
    """The column ``.fit``. Tidying it needs none of the fits that a block has stood in for."""

    result: FitResult

    def __call__(self, position: int) -> Fit | None:
        return self.result._fit_of(position)

    def mapped(self, function: Callable[..., Any], keys: Ints) -> Stacked | None:
        return tidy_each(self.result.fits.take(keys)) if function is tidy and len(keys) else None


def fit_resamples(
    resamples: Resamples,
    workflow: Workflow,
    *,
    metrics: object = None,
    weights: Name | None = None,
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
    weights : str, optional
        A column of frequency weights, for the fits and the metrics.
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
    splits = check_resamples(resamples).splits
    workflow = check_workflow(workflow)
    workflow.model.check_refits()
    chosen = None if metrics is None else metrics_of(metrics)
    prepared = workflow.on(splits.table, weights, splits.scheme.structure)
    check_metrics(chosen or (), NUMBER_TYPES if prepared.outcome.classes is None else CLASS_TYPES)
    seed = resolve_seed(splits.scheme.seed if seed is None else seed)
    fits = _fit_all(prepared, splits, seed, n_jobs, save_fits=save_fits)
    report_attempts(fits.attempts, "fit")
    result = FitResult(fits, chosen, weights, n_jobs)
    return attach(resamples, result, result.on)


def fit_result(value: object) -> FitResult:
    """The result of `fit_resamples` that a split table carries."""
    result = check_resamples(value, "fits").result
    if not isinstance(result, FitResult):
        raise TidyuqError("`fits` has no fits. Add them with `.pipe(tq.fit_resamples, workflow)`.")
    return result


def _fit_all(
    prepared: PreparedWorkflow, splits: Splits, seed: int, n_jobs: int | None, *, save_fits: bool
) -> Fits:
    # Asking for workers sends other libraries' models there; our own are quicker in blocks.
    may_batch = not wants_workers(n_jobs) or prepared.model.is_kernel
    fits = (BatchedFits.of(prepared, splits, seed) if may_batch else None) or LoopedFits.of(
        prepared, splits, seed, n_jobs=n_jobs, save_fits=save_fits
    )
    raise_if_all_failed(fits.attempts)
    return fits
