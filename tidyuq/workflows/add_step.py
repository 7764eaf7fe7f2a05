"""`add_step`, on which every `add_*` function rests."""

from dataclasses import replace
from typing import cast

from tidyuq._core.checks import check_proportion, show
from tidyuq._core.errors import TidyuqError
from tidyuq.workflows.chain import FittedChain, check_mode
from tidyuq.workflows.fit import Fit, check_fit
from tidyuq.workflows.step import FittedStep, HoldsStep, Step, check_order
from tidyuq.workflows.workflow import Workflow, check_workflow


def add_step[W: (Workflow, Fit)](
    workflow: W, step: Step | FittedStep | HoldsStep, *, level: float | None = None
) -> W:
    """Add a step of your own, or one that is already fitted.

    Parameters
    ----------
    workflow : Workflow or Fit
        A `Fit` takes only steps that have nothing left to learn.
    step
        A `Step`, which learns whenever the workflow is fitted; or a `FittedStep`, a calibrator,
        conformal intervals or sets, which stay as they are. Resampling cannot tell which rows
        those have learnt from, so judge such a workflow on other rows.
    level : float, optional
        For intervals and sets, the level to serve; 0.95 by default.

    Returns
    -------
    Workflow or Fit
        A new one, of the kind that was given.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_split(tq.datasets.cells(), seed=1)
    >>> fit = tq.workflow("class ~ area_ch_1", tq.logistic_reg()).fit(tq.training(split))
    >>> calibrator = tq.cal_estimate_beta(fit.augment(tq.testing(split)), "class")
    >>> tq.add_step(fit, calibrator).steps[0].method
    'beta'
    """
    if isinstance(step, HoldsStep):
        checked = None if level is None else check_proportion(level, "level")
        step = step._as_step(checked, for_refits=isinstance(workflow, Workflow))
    elif not isinstance(step, Step | FittedStep):
        raise TidyuqError(
            "`step` must be an instance of `tq.Step`, or a fitted calibrator, threshold, intervals "
            f"or sets, not {show(step)}."
        )
    elif level is not None:
        raise TidyuqError(f"`level` is for fitted intervals or sets, not for {step.summary}.")
    if not isinstance(workflow, Fit):
        check_order(check_workflow(workflow)._steps, step, step.changes)
        return replace(workflow, _steps=(*workflow._steps, step))
    fit = check_fit(workflow)
    if not isinstance(step, FittedStep):
        raise TidyuqError(
            f"This step ({step.summary}) has yet to learn, and a fit keeps no rows to learn from. "
            "Add it to the workflow before fitting, or fit it on held-out rows and use `add_step`."
        )
    check_order(fit.steps, step, step.changes)
    check_mode([step], fit.outcome)
    return cast(W, Fit(FittedChain.of(fit, [step])))  # type: ignore[redundant-cast]
