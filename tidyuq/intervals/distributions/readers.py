"""Which way to a distribution suits a fit."""

from functools import partial
from typing import Any

import numpy as np

from tidyuq._kernels.families import Gaussian
from tidyuq.errors import TidyuqError
from tidyuq.intervals.distributions.base import Distribution, Reader, symmetric
from tidyuq.intervals.distributions.linear import from_solution, with_residuals
from tidyuq.intervals.distributions.of_sklearn import sklearn_reader
from tidyuq.intervals.distributions.of_statsmodels import statsmodels_reader
from tidyuq.intervals.sources import preprocessed
from tidyuq.models.glm import FittedGlm
from tidyuq.models.protocol import FittedModel
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.statsmodels.model import FittedStatsmodels
from tidyuq.workflows.fit import Fit


def reader_for(fit: Fit, *, of_mean: bool) -> Reader | None:
    """How to get a model's distribution of new outcomes or of their means, if it has that one."""
    fitted = fit.fitted
    if type(fitted).moments is not FittedModel.moments and "numeric" in fitted.types:
        if of_mean and not fitted.varies_with_the_rows:
            return None
        return partial(_from_moments, fitted, of_mean)
    if isinstance(fitted, FittedGlm):
        family = fitted.specification.family
        if of_mean or isinstance(family, Gaussian):
            return partial(from_solution, with_residuals(fitted.solution, family), family, of_mean)
    if isinstance(fitted, FittedStatsmodels):
        return statsmodels_reader(fitted, of_mean)
    if isinstance(fitted, FittedSklearn) and fitted.classes is None:
        n_rows = None if fit.training_rows is None else len(fit.training_rows)
        read = sklearn_reader(fitted, of_mean, n_rows)
        return None if read is None else lambda x: read(preprocessed(fitted, x))
    return None


def _from_moments(fitted: FittedModel, of_mean: bool, x: Any) -> Distribution:
    moments = fitted.moments(x)
    if moments is None or (not of_mean and np.isnan(moments[2]).all()):
        raise TidyuqError(
            f"{type(fitted.model).__name__} has no estimate of the noise around its mean, so no "
            "distribution for a new outcome. Use `int_conformal_split` or `int_conformal_cv`."
        )
    mean, model_variance, noise_variance = moments
    if not of_mean:
        return symmetric(mean, model_variance + noise_variance)
    # The true mean is one more draw beside the members, whose own mean and spread are estimates.
    df = fitted.n_draws - 1
    return symmetric(mean, model_variance * (1 + 2 / (df or np.nan)), df)
