"""Intervals from a model's own assumptions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidyuq._core.checks import Side, check_choice, check_side
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._frames import Table
from tidyuq.intervals.base import require_numeric
from tidyuq.intervals.bounds import side_phrase
from tidyuq.intervals.distributions import DistributionPredictor, Distributions, RowDistributions
from tidyuq.predictions import Numeric
from tidyuq.workflows.chain import skips_steps
from tidyuq.workflows.fit import Fit, FittedWorkflow, check_fit


@dataclass(frozen=True, eq=False)
class Analytic(DistributionPredictor):
    """A fit that has a distribution for new outcomes, or for their means."""

    fit: FittedWorkflow
    of_mean: bool
    side: Side = "both"

    @property
    def summary(self) -> str:
        kind = "confidence" if self.of_mean else "prediction"
        return f"analytic {kind} intervals of {self.fit.description}{side_phrase(self.side)}"

    def distributions(self, table: Table) -> RowDistributions:
        fit, of_rows = self.fit, self.fit.fitted.distributions(of_mean=self.of_mean)
        assert of_rows is not None
        encoded = fit.encode_known(table)
        rows = np.flatnonzero(encoded.predictable(fit.accepts_missing))
        chosen = None if len(rows) == len(table) else rows
        parts = [(rows, of_rows(encoded.rows(chosen)))] if len(rows) else []
        return RowDistributions(fit.outcome, len(table), parts, fit.least)


@explains_habits
def int_analytic(
    fit: Fit, *, type: Literal["pred_int", "conf_int"] = "pred_int", side: Side = "both"
) -> Distributions:
    """Intervals that follow from the model itself. They hold only as far as the model is right.

    - Least squares (`linear_reg`, ``LinearRegression``, statsmodels' OLS) gives t intervals on
      n - rank degrees of freedom. They are exact if the mean is linear in the terms and the errors
      are independent, normal and of one variance. A new row that is not collinear in the way
      that the training rows are gets missing bounds. Pipeline steps count as fixed.
    - Generalised linear models give Wald intervals for the mean or the class probability, made on
      the scale of the link. They hold in large samples.
    - For the mean, the built-in models and ``LinearRegression`` take the jackknife's variance (HC3)
      wherever it exceeds their own. That allows for uneven noise and for counts that scatter too
      much. If the model's form is wrong, what is covered is its fit to the whole population.
      Models of statsmodels keep their own variance, which ``cov_type`` sets.
    - Poisson models give intervals of whole counts, and gamma models intervals of amounts. Both
      add the variance of the estimated mean, but for those of scikit-learn, which do not know it.
      Counts that scatter more than Poisson's get Pearson's dispersion, which a model of
      statsmodels has only with ``scale="X2"``. Check the shape with `plot_pit`.
    - Models with ``return_std`` (``BayesianRidge``, Gaussian processes; also at the end of a
      pipeline) and ensembles give normal intervals, and NGBoost the quantiles of its own
      distribution. These state the model's belief, and guarantee no coverage. A Gaussian process's
      ``alpha`` counts as noise. For the mean, a bootstrapped ensemble gives t intervals, on one
      degree of freedom fewer than it has members.

    `int_validate` shows how well they cover; the conformal methods assume far less.

    Parameters
    ----------
    fit : Fit
    type : {"pred_int", "conf_int"}
        For a new outcome, or for the mean of such outcomes on the model's scale.
    side : {"both", "lower", "upper"}
        As in `int_conformal_split`.

    Returns
    -------
    Distributions
        Intervals that also have ``quantile`` and ``cdf``, if the outcome is a number. For a
        classifier, the columns are ``.pred_<class>`` with ``_lower`` and ``_upper``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> data = tq.datasets.concrete()
    >>> fit = tq.workflow("compressive_strength ~ .", tq.linear_reg()).fit(data)
    >>> tq.int_analytic(fit).predict(data.head(1), level=0.9).round(1)
       .pred  .pred_lower  .pred_upper  .level
    0   53.5         36.2         70.7     0.9
    """
    workflow = check_fit(fit)
    if workflow.steps:
        raise skips_steps("`int_analytic`", workflow.steps)
    if workflow.weighting is not None:
        workflow.weighting.require_kind("analytic intervals")
    if workflow.copies_per_row > 1:
        raise TidyuqError(
            'The model was fitted on a frame in which ".row" repeats, and takes the repeats for '
            "new rows. Keep one of each, or use `bootstraps` and `int_boot_conf`."
        )
    of_mean = check_choice(type, "type", ("pred_int", "conf_int")) == "conf_int"
    if workflow.fitted.distributions(of_mean=of_mean) is not None:
        if not of_mean:
            require_numeric(workflow.outcome)
        return Distributions(Analytic(workflow, of_mean, check_side(side)))
    if of_mean:
        remedy = "`int_boot_conf`"
    elif isinstance(workflow.outcome, Numeric):
        remedy = "`int_conformal_split` or `int_conformal_cv`"
    else:
        remedy = "`set_conformal`"
    own_remedy = workflow.fitted.distribution_remedy
    if not own_remedy and workflow.fitted.distributions(of_mean=not of_mean) is not None:
        remedy += f', or ask for `type="{"pred_int" if of_mean else "conf_int"}"`'
    raise TidyuqError(
        f"This model ({workflow.description}) has no distribution for "
        f"{'its mean' if of_mean else 'a new outcome'}. Use {remedy}{own_remedy}."
    )
