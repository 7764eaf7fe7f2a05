"""`int_validate`: interval methods judged on the same splits."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tidyuq._checks import Levels, check_levels, show
from tidyuq._objects import Floats
from tidyuq._parallel import raise_if_all_failed, run_each
from tidyuq._random import model_seed, resolve_seed
from tidyuq.comparison.interval_methods import Method, SettledWorkflow, Trial, methods_of
from tidyuq.comparison.interval_results import COLUMNS, IntervalResult
from tidyuq.errors import TidyuqError
from tidyuq.intervals.guards import require_numeric
from tidyuq.resampling.resamples import Resamples, check_resamples
from tidyuq.resampling.split import Splits
from tidyuq.workflows.intervals import DEFAULT_LEVEL, Intervals
from tidyuq.workflows.results import attach, report_attempts
from tidyuq.workflows.workflow import Workflow, check_workflow

Choice: TypeAlias = str | Callable[..., Intervals]


def int_validate(
    resamples: Resamples,
    workflow: Workflow,
    *,
    methods: Choice | Sequence[Choice] | Mapping[str, Choice] = ("split", "cv"),
    level: Levels = DEFAULT_LEVEL,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Resamples:
    """Compare interval methods: build each on every split's analysis rows, and score the rest.

    A split in which any method fails is noted and skipped for all, so that they stay comparable.

    Parameters
    ----------
    resamples : Resamples
        The outer splits.
    workflow : Workflow
    methods : list or dict
        Names, or functions of your own. A dict's keys label its methods in the results.

        - ``"analytic"`` and ``"full"`` use all the analysis rows.
        - ``"split"``, ``"signed"``, ``"normalized"`` and ``"quantile"`` fit on three quarters of
          them, and calibrate on the rest.
        - ``"cv"`` is CV+ with 10 folds, and ``"jackknife"`` is jackknife+.
        - A function takes the analysis frame and the workflow, and ``level`` and ``seed`` if it
          has such parameters, and returns `Intervals`.

        Named methods use a row once, however often a bootstrap drew it. Their inner splits are
        random, and keep groups together.
    level : float or list of float
    seed : int, optional
        For the inner splits and any unset ``random_state``. By default, the table's seed.
    n_jobs : int, optional
        The number of joblib workers, as in `fit_resamples`.

    Returns
    -------
    Resamples
        `collect_metrics` gives the ``coverage``, ``width``, ``interval_score``, ``n_infinite`` and
        ``n_missing`` of each ``.method`` and ``.level``, averaged over the splits.
        `collect_predictions` gives every interval, ready for `int_metrics`, and `compare_metrics`
        tells whether the methods really differ.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), v=5, seed=1)
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> results = tq.int_validate(folds, least_squares, methods=["analytic", "cv"], level=0.9)
    >>> tq.collect_metrics(results).query("`.metric` == 'coverage'")[[".method", "mean"]].round(1)
        .method  mean
    0  analytic   0.9
    5        cv   0.9
    """
    splits = check_resamples(resamples).splits
    check_workflow(workflow).model.check_refits()
    chosen, levels, structure = methods_of(methods), check_levels(level), splits.scheme.structure
    prepared = workflow.on(splits.table, None, structure)
    require_numeric(prepared.outcome)
    settled = SettledWorkflow(
        workflow.formula, workflow.model, encoder=prepared.encoder, structure=structure
    )
    seed = resolve_seed(splits.scheme.seed if seed is None else seed)
    job = partial(_assess, splits, prepared.usable, settled, chosen, levels, seed)
    attempts = run_each(job, range(len(splits)), label="Validating", n_jobs=n_jobs, may_spread=True)
    raise_if_all_failed(attempts)
    report_attempts(attempts, "split")
    result = IntervalResult(splits, prepared.outcome, tuple(chosen), tuple(levels), attempts)
    return attach(resamples, result)


def _assess(
    splits: Splits,
    usable: Floats,
    workflow: Workflow,
    methods: Mapping[str, Method],
    levels: list[float],
    seed: int,
    position: int,
) -> Floats:
    split, scheme = splits[position], splits.scheme
    # The rows that cannot be used were counted once, for the whole table.
    kept = np.flatnonzero(usable[split.in_id])
    rows = split.in_id[kept]
    trial = Trial(
        scheme.analysis_table(splits.table, split.number).take(kept),
        rows,
        rows if scheme.clusters is None else scheme.clusters[rows],
        workflow,
        levels,
        model_seed(seed, split.number),
    )
    assessment, found = splits.table.take(split.out_id), []
    for name, method in methods.items():
        try:
            blocks = method(trial).columns(assessment, levels)
        except TidyuqError as error:
            raise TidyuqError(f"Method {show(name)}: {error}") from error
        found.append([[block[column] for column in COLUMNS] for block in blocks])
    return np.array(found)
