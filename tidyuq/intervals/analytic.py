"""Intervals from a model's own assumptions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tidyuq._checks import check_choice
from tidyuq._frames import Table
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.intervals.distributions.readers import reader_for
from tidyuq.intervals.guards import require_numeric
from tidyuq.intervals.sources import where_predictable
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.workflows.fit import Fit, check_fit
from tidyuq.workflows.intervals import Intervals, bound_columns, probability_columns


@dataclass(frozen=True, eq=False, repr=False)
class Analytic(Intervals):
    """A fit that has a distribution for new outcomes, or for their means."""

    fit: Fit
    of_mean: bool

    @property
    def summary(self) -> str:
        kind = "confidence" if self.of_mean else "prediction"
        return f"analytic {kind} intervals of {self.fit.description}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        read, outcome = reader_for(self.fit, of_mean=self.of_mean), self.fit.outcome
        assert read is not None
        tails = [(1 + sign * level) / 2 for level in levels for sign in (-1, 1)]

        def summarise(x: Any) -> list[Floats]:
            found = read(x)
            return [found.centre, *map(found.quantile, tails)]

        centre, *ends = where_predictable(
            self.fit, self.fit.encode(table), 1 + len(tails), summarise
        )
        pairs = zip(ends[::2], ends[1::2], strict=True)
        if outcome.classes is None:
            return [bound_columns(outcome, centre, *pair) for pair in pairs]
        return [probability_columns(outcome.classes, centre, *pair) for pair in pairs]


def int_analytic(fit: Fit, *, type: Literal["pred_int", "conf_int"] = "pred_int") -> Intervals:
    """Intervals that follow from the model itself. They hold only as far as the model is right.

    - Least squares (`linear_reg`, ``LinearRegression``, statsmodels' OLS) gives t intervals on
      n - rank degrees of freedom. They are exact if the mean is linear in the terms and the errors
      are independent, normal and of one variance. A new row that is not collinear in the way
      that the training rows are gets missing bounds. Pipeline steps count as fixed.
    - Generalised linear models give Wald intervals for the mean or the class probability, made on
      the scale of the link. They hold in large samples.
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

    Returns
    -------
    Intervals
        For a classifier, its columns are ``.pred_<class>`` with ``_lower`` and ``_upper``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> data = tq.datasets.concrete()
    >>> fit = tq.workflow("compressive_strength ~ .", tq.linear_reg()).fit(data)
    >>> tq.int_analytic(fit).predict(data.head(1), level=0.9).round(1)
       .pred  .pred_lower  .pred_upper  .level
    0   53.5         36.2         70.7     0.9
    """
    check_fit(fit)
    of_mean = check_choice(type, "type", ("pred_int", "conf_int")) == "conf_int"
    if reader_for(fit, of_mean=of_mean) is not None:
        if not of_mean:
            require_numeric(fit.outcome)
        return Analytic(fit, of_mean)
    if fit.outcome.classes is None:
        remedy = "`int_boot_conf`" if of_mean else "`int_conformal_split` or `int_conformal_cv`"
    else:
        remedy = "`int_boot_conf`" if of_mean else "`set_conformal`"
    if of_mean and fit.outcome.classes is None and not fit.fitted.varies_with_the_rows:
        remedy += (
            ", or an ensemble with `bootstrap=True`: members that see the same rows cannot show "
            "how far other rows would move the fit"
        )
    elif reader_for(fit, of_mean=not of_mean) is not None:
        remedy += f', or ask for `type="{"pred_int" if of_mean else "conf_int"}"`'
    elif unwrap(fit.model)[1].__class__.__name__ == "LinearRegression":
        remedy += ", or fit `tq.linear_reg()` in a workflow, which keeps what exact intervals need"
    raise TidyuqError(
        f"This model ({fit.description}) has no distribution for "
        f"{'its mean' if of_mean else 'a new outcome'}. Use {remedy}."
    )
