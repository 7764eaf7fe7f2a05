"""Bootstrap intervals for regression coefficients, in one call."""

from collections.abc import Callable
from typing import Any, Literal

from tidyuq._core.checks import Levels, check_choice, check_levels
from tidyuq._frames import AnyFrame, Frame, Name
from tidyuq.inference.bca import int_bca
from tidyuq.inference.coefficients import OfCoefficients
from tidyuq.inference.percentile import int_pctl
from tidyuq.inference.student import int_t
from tidyuq.models.glm import linear_reg
from tidyuq.resampling.schemes.bootstraps import bootstraps
from tidyuq.resampling.schemes.grouped import group_bootstraps
from tidyuq.resampling.table.resamples import split_table, splits_of
from tidyuq.workflows.fit_resamples import fit_resamples
from tidyuq.workflows.result_columns import FIT, results_of
from tidyuq.workflows.workflow import workflow

_METHODS: dict[str, Callable[..., AnyFrame]] = {
    "student-t": int_t,
    "percentile": int_pctl,
    "BCa": int_bca,
}
_LEAST_SQUARES = linear_reg()


def reg_intervals(
    data: Frame,
    formula: str,
    *,
    model: Any = _LEAST_SQUARES,
    method: Literal["student-t", "percentile", "BCa"] = "student-t",
    times: int = 1000,
    level: Levels = 0.95,
    group: Name | None = None,
    event: object = None,
    seed: int | None = None,
) -> AnyFrame:
    """Bootstrap confidence intervals for a model's coefficients.

    This is `bootstraps`, `fit_resamples` and one of `int_t`, `int_pctl` and `int_bca` in a row.
    The default holds where the noise is skewed or differs between rows, and where the model is only
    roughly right: a symmetric bootstrap-t with jackknife errors, and for log odds Firth's profile
    likelihood. See `int_t`.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    formula : str
        As for `workflow`.
    model
        Any model of `workflow` that has coefficients; least squares by default.
    method : {"student-t", "percentile", "BCa"}
    times : int
        The number of resamples.
    level : float or list of float
        The confidence level.
    group : str, optional
        A column of clusters, which are then resampled whole.
    event : optional
        The class whose log-odds a classifier's coefficients give.
    seed : int, optional

    Returns
    -------
    DataFrame
        As for `int_pctl`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> concrete = tq.datasets.concrete()
    >>> tq.reg_intervals(concrete, "compressive_strength ~ cement", seed=1).tail(1).round(2)
         term  .lower  .estimate  .upper  .level    .method    .n
    1  cement    0.07       0.08    0.09    0.95  student-t  1000
    """
    intervals = _METHODS[check_choice(method, "method", _METHODS)]
    levels = check_levels(level)
    if group is None:
        resamples = bootstraps(data, times, seed=seed)
    else:
        resamples = group_bootstraps(data, group, times=times, seed=seed)
    # Profile bounds need no resample, so at first only the original data is fitted.
    splits = splits_of(resamples)
    whole = split_table(splits.table, splits.apparent().scheme)
    fits = results_of(fit_resamples(whole, workflow(formula, model, event=event)), FIT).fits
    return intervals(resamples, OfCoefficients(splits, fits), level=levels)
