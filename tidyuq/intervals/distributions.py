"""What each kind of model itself says about how far off its predictions may be."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tidyuq._checks import counted
from tidyuq._kernels.basis import Coordinates, linear_predictor, orthogonalise
from tidyuq._kernels.families import GAUSSIAN, Family, Gaussian
from tidyuq._kernels.regression import Solution
from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Bools, Floats
from tidyuq.errors import TidyuqError, warn
from tidyuq.fitting.fit import Fit
from tidyuq.fitting.models.base import Trained
from tidyuq.fitting.models.glm import FittedGlm
from tidyuq.fitting.models.sklearn_inspect import unwrap
from tidyuq.fitting.models.sklearn_trained import TrainedSklearn
from tidyuq.fitting.models.statsmodels_model import TrainedStatsmodels
from tidyuq.intervals.sources import preprocessed


@dataclass(frozen=True, eq=False)
class Distribution:
    """One distribution for each of some rows: of a new outcome, or of its mean."""

    centre: Floats
    sd: Floats
    quantile: Callable[[float], Floats]


Reader: TypeAlias = Callable[[Any], Distribution]
"""From rows of model input to their distributions."""


def reader_for(fit: Fit, *, of_mean: bool) -> Reader | None:
    """How to get a model's distribution of new outcomes or of their means, if it has that one."""
    trained = fit.trained
    if type(trained).moments is not Trained.moments and "numeric" in trained.types:
        return partial(_from_moments, trained, of_mean)
    if isinstance(trained, FittedGlm):
        family = trained.specification.family
        if of_mean or isinstance(family, Gaussian):
            return partial(
                _from_solution, _with_residuals(trained.solution, family), family, of_mean
            )
    if isinstance(trained, TrainedStatsmodels):
        return _statsmodels_reader(trained, of_mean)
    if isinstance(trained, TrainedSklearn) and trained.classes is None:
        n_rows = None if fit.training_rows is None else len(fit.training_rows)
        read = _sklearn_reader(trained, of_mean, n_rows)
        return None if read is None else lambda x: read(preprocessed(trained, x))
    return None


def _symmetric(centre: Floats, variance: Floats, df: float = np.inf) -> Distribution:
    from scipy.special import ndtri, stdtrit

    sd = np.sqrt(np.maximum(variance, 0))
    standard = ndtri if np.isinf(df) else partial(stdtrit, df)
    return Distribution(centre, sd, lambda p: centre + standard(p) * sd)


def _from_moments(trained: Trained, of_mean: bool, x: Any) -> Distribution:
    moments = trained.moments(x)
    if moments is None or (not of_mean and np.isnan(moments[2]).all()):
        raise TidyuqError(
            f"{type(trained.model).__name__} has no estimate of the noise around its mean, so no "
            "distribution for a new outcome. Use `int_conformal_split` or `int_conformal_cv`."
        )
    mean, model_variance, noise_variance = moments
    return _symmetric(mean, model_variance if of_mean else model_variance + noise_variance)


def _require_residual_df(residual_df: float) -> None:
    if not residual_df > 0:
        raise TidyuqError(
            "The model has as many free coefficients as rows, so nothing is left to estimate the "
            "noise from. Use fewer terms, or a penalised model with `int_conformal_cv`."
        )


def _with_residuals(solution: Solution, family: Family) -> Solution:
    if isinstance(family, Gaussian):
        _require_residual_df(solution.residual_df)
    return solution


def _undetermined(coordinates: Coordinates, x: Floats) -> Bools:
    """The rows whose prediction is arbitrary, with a warning that counts them."""
    rows = ~coordinates.determines(x)
    if rows.any():
        warn(
            f"The bounds are missing in {counted(int(rows.sum()), 'row')}: some terms are constant "
            "or collinear in the training rows but not there, so the fit says nothing about them. "
            "Remove those terms, or use a penalised model."
        )
    return rows


def _from_solution(solution: Solution, family: Family, of_mean: bool, x: Any) -> Distribution:
    x = np.asarray(x, float)
    eta, leverage = np.empty((2, len(x)))
    for rows in blocks(len(x), solution.coordinates.rank, 2 * CACHE_CELLS):
        eta[rows] = linear_predictor(x[rows], solution.coefficients, solution.coordinates.intercept)
        projected = solution.coordinates.project(x[rows]).T
        leverage[rows] = np.einsum("ij,ij->j", solution.covariance @ projected, projected)
    leverage[_undetermined(solution.coordinates, x)] = np.nan
    df = solution.residual_df if isinstance(family, Gaussian) else np.inf
    linear = _symmetric(eta, solution.dispersion * (leverage + (not of_mean)), df)
    return Distribution(family.mean(eta), linear.sd, lambda p: family.mean(linear.quantile(p)))


def _sklearn_reader(trained: TrainedSklearn, of_mean: bool, n_rows: int | None) -> Reader | None:
    final = unwrap(trained.model)[1]
    solution = trained.least_squares
    if solution is not None:
        return partial(_from_solution, _with_residuals(solution, GAUSSIAN), GAUSSIAN, of_mean)
    if hasattr(final, "pred_dist"):
        return None if of_mean else partial(_from_ngboost, final)
    if "return_std" not in inspect.signature(final.predict).parameters:
        return None
    if hasattr(final, "kernel_"):
        return (
            partial(_from_gaussian_process, final, of_mean)
            if _knows_noise(final, of_mean)
            else None
        )
    if not of_mean:
        return partial(_from_return_std, final, 0.0)
    if not hasattr(final, "alpha_") or not hasattr(final, "sigma_") or n_rows is None:
        return None
    # The sd of a Bayesian linear model includes the noise, whose precision is `alpha_`, but takes
    # the intercept as known. Without its share, the interval at the mean row would have no width.
    return partial(_from_return_std, final, (1 - final.fit_intercept / n_rows) / final.alpha_)


def _from_ngboost(model: Any, x: Any) -> Distribution:
    scipy_distribution = model.pred_dist(x).dist
    return Distribution(model.predict(x), scipy_distribution.std(), scipy_distribution.ppf)


def _from_return_std(model: Any, less_variance: float, x: Any) -> Distribution:
    mean, sd = model.predict(x, return_std=True)
    return _symmetric(np.ravel(mean), np.ravel(sd) ** 2 - less_variance)


def _knows_noise(process: Any, of_mean: bool) -> bool:
    """Noise that was given row by row says nothing of a new row's."""
    return of_mean or np.size(process.alpha) == 1


def _from_gaussian_process(process: Any, of_mean: bool, x: Any) -> Distribution:
    """Its sd includes the noise of a white kernel, but not the noise that `alpha` stands for."""
    scale = np.square(process._y_train_std).item()
    parts = []
    for rows in blocks(len(x), max(len(process.X_train_), 2**13)):
        mean, sd = process.predict(x[rows], return_std=True)
        if of_mean:
            points = np.asarray(x[rows], float)
            change = np.diag(process.kernel_(points, points)) - process.kernel_.diag(points)
        else:
            change = process.alpha
        parts.append([mean, sd**2 + scale * change])
    mean, variance = np.concatenate(parts, axis=1)
    return _symmetric(mean, variance)


def _statsmodels_reader(trained: TrainedStatsmodels, of_mean: bool) -> Reader | None:
    kinds = {base.__name__ for base in type(trained.model.model).__mro__}
    if "WLS" in kinds:
        _require_residual_df(trained.model.df_resid)
        return partial(_from_statsmodels_least_squares, trained, of_mean)
    if of_mean and kinds & {"GLM", "BinaryModel", "Poisson"}:
        return partial(_from_statsmodels_mean, trained)
    return None


def _statsmodels_prediction(trained: TrainedStatsmodels, x: Any) -> tuple[Any, Floats]:
    """The library's prediction, and 0 for each row that it determines and NaN for any other."""
    model, gaps = trained.model.model, np.zeros(len(x))
    if not isinstance(x, np.ndarray):
        return trained.model.get_prediction(x.reset_index(drop=True)), gaps
    if trained.constant_at is not None:
        x = np.insert(x, trained.constant_at, 1.0, axis=1)
    if model.exog is not None:
        gaps[_undetermined(orthogonalise(model.exog, False).coordinates, x)] = np.nan
    return trained.model.get_prediction(x), gaps


def _from_statsmodels_least_squares(
    trained: TrainedStatsmodels, of_mean: bool, x: Any
) -> Distribution:
    (found, gaps), results = _statsmodels_prediction(trained, x), trained.model
    variance = gaps + np.asarray(found.var_pred_mean) + (0 if of_mean else results.scale)
    df = results.df_resid if results.use_t else np.inf
    return _symmetric(np.asarray(found.predicted_mean), variance, df)


def _from_statsmodels_mean(trained: TrainedStatsmodels, x: Any) -> Distribution:
    found, gaps = _statsmodels_prediction(trained, x)
    is_flipped = trained.classes is not None and trained.modelled not in (
        None,
        trained.classes.event,
    )

    def of_event(values: Floats) -> Floats:
        return np.asarray(1 - values if is_flipped else values)

    def quantile(p: float) -> Floats:
        # A falling link, or the other class, turns the two ends round.
        ends = np.sort(of_event(found.conf_int(alpha=2 * min(p, 1 - p))), axis=1)
        return np.asarray(gaps + ends[:, int(p > 0.5)])

    return Distribution(of_event(found.predicted), gaps + found.se, quantile)
