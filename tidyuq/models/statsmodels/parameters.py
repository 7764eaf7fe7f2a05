"""Parameters that statsmodels fits on one scale, and names for another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq.models.statsmodels.classes import derives_from


def as_named(results: Any, errors: Floats | None) -> tuple[Floats, Floats | None]:
    """The estimates and standard errors of what the parameters' names stand for."""
    params, model = np.asarray(results.params, float), results.model
    if errors is not None and derives_from(type(model), "MixedLM"):
        return _variance_components(results, params)
    if errors is not None and derives_from(type(model), "OrderedModel"):
        # After the first threshold, it keeps the logs of the steps between them.
        def with_thresholds(at: Floats) -> Floats:
            return np.append(at[: model.k_vars], model.transform_threshold_params(at)[1:-1])

        return with_thresholds(params), np.sqrt(_variances(with_thresholds, params, results))
    return params, errors


def _variance_components(results: Any, params: Floats) -> tuple[Floats, Floats]:
    """It keeps the variances over the residual one, which is profiled out of the likelihood.

    Given the others, the residual variance s has variance 2s² / df. `bse_re` leaves that out, and
    scales by the root of s, so that it does not follow the outcome's units.
    """
    from statsmodels.regression.mixed_linear_model import MixedLMParams

    model = results.model
    is_ratio = np.arange(len(params)) >= model.k_fe

    def rescaled(at: Floats) -> Floats:
        parts = MixedLMParams.from_packed(at, model.k_fe, model.k_re, False, True)
        scale = model.get_scale(parts.fe_params, parts.cov_re, parts.vcomp)
        return np.where(is_ratio, at * scale, at)

    estimates = np.where(is_ratio, params * results.scale, params)
    df = model.n_totobs - model.k_fe * model.reml
    variances = _variances(rescaled, params, results) + is_ratio * 2 * estimates**2 / df
    return estimates, np.sqrt(np.where(variances >= 0, variances, np.nan))


def _variances(function: Callable[[Floats], Floats], params: Floats, results: Any) -> Floats:
    """Those of a function of the parameters, by the delta method."""
    from statsmodels.tools.numdiff import approx_fprime

    slopes = approx_fprime(params, function).reshape(len(params), -1)
    return np.asarray(np.einsum("ij,jk,ik->i", slopes, np.asarray(results.cov_params()), slopes))
