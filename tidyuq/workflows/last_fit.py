"""The last fit of the chosen workflow: on the training rows, scored once on the test rows."""

from dataclasses import dataclass
from typing import cast

from tidyuq._core.checks import counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._frames import Labels, Name
from tidyuq.predictions import Weights
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Split, check_split
from tidyuq.resampling.table.resamples import Resamples, split_table
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fit_resamples import fit_resamples
from tidyuq.workflows.result_columns import FIT, fitted_results
from tidyuq.workflows.workflow import Workflow, check_workflow


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainAndTest(Scheme):
    """The training and test rows of a split, which keeps its groups and its order in time."""

    training: Ints
    testing: Ints

    def analysis(self, number: int) -> Ints:
        return self.training

    def assessment(self, number: int) -> Ints:
        return self.testing

    def ids(self) -> dict[str, Labels]:
        return {"id": Labels.constant("train/test split", 1)}


def last_fit(
    split: Split,
    workflow: Workflow,
    *,
    metrics: object = None,
    weights: Weights | Name | None = None,
    seed: int | None = None,
) -> Resamples:
    """Fit a workflow on the training rows, and score it on the test rows.

    Its steps learn within the training rows. The validation rows of a three-way split are not used.

    Parameters
    ----------
    split : Split
        The result of `initial_split` or one of its kin.
    workflow : Workflow
        Such as the result of `select_best`.
    metrics, weights, seed : optional
        As in `fit_resamples`.

    Returns
    -------
    Resamples
        A result with one split. Read it with `collect_metrics`, whose `conf_level` gives intervals
        from the test rows, `collect_predictions` and `extract_fit`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_split(tq.datasets.concrete(), seed=1)
    >>> tested = tq.last_fit(split, tq.workflow("compressive_strength ~ .", tq.linear_reg()))
    >>> tq.collect_metrics(tested, conf_level=0.95)[[".metric", ".lower", ".upper"]].round(1)
      .metric  .lower  .upper
    0    rmse     9.8    11.9
    1     rsq     0.5     0.6
    """
    one = check_split(split)
    if one.scheme.alters_data:
        raise TidyuqError(
            f"This split ({one.scheme.title}) has no test rows. Use `initial_split` or its kin."
        )
    parts = list(one.parts.values())
    facts = one.scheme.facts(title="Training and test rows", kind="other", n_splits=1, repeats=1)
    scheme = TrainAndTest(**facts, training=parts[0], testing=parts[-1])
    resamples, workflow = split_table(one.table, scheme), check_workflow(workflow)
    return fit_resamples(resamples, workflow, metrics=metrics, weights=weights, seed=seed, n_jobs=1)


def extract_fit(result: Resamples) -> Fit:
    """The fit that `last_fit` scored, with its steps: the thing to deploy.

    Parameters
    ----------
    result : Resamples
        The result of `last_fit`, or any result with one split and one workflow.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_split(tq.datasets.concrete(), seed=1)
    >>> tested = tq.last_fit(split, tq.workflow("compressive_strength ~ .", tq.linear_reg()))
    >>> tq.extract_fit(tested).predict(tq.testing(split)).shape
    (258, 1)
    """
    if len(fits := fitted_results(result, "result").fits) > 1:
        raise TidyuqError(
            f"`result` has {counted(len(fits), 'fit')}, one for each split. For a model to deploy, "
            'use `last_fit` or `workflow.fit`; for one of these, `result[".fit"][0]`.'
        )
    if (fit := result[FIT][0]) is None:
        raise TidyuqError("The fit of this split failed. See `collect_notes` for the cause.")
    (fit,) = fit.values() if isinstance(fit, dict) else [fit]  # a named workflow's cell is a dict
    return cast(Fit, fit)
