"""How outcomes scatter around a fitted model."""

from functools import partial

import numpy as np

from tidyuq._checks import counted, show
from tidyuq._kernels.basis import orthogonalise
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import replay_warnings, run_each
from tidyuq._random import Purpose, generator, model_seed
from tidyuq.bootstrap.draws import (
    ClassDraws,
    GammaDraws,
    Noise,
    NormalDraws,
    PoissonDraws,
    ResidualDraws,
    WildDraws,
)
from tidyuq.errors import TidyuqError
from tidyuq.resampling.folds import deal
from tidyuq.workflows.prepared import PreparedWorkflow

_FOLDS = 10


def noise_of(prepared: PreparedWorkflow, rows: Ints, method: str, seed: int) -> Noise:
    """Fit the model on `rows`, and find how outcomes scatter around it."""
    fit = prepared.fit(rows, model_seed(seed))
    frame, family, name = prepared.frame, fit.fitted.family, prepared.model.name
    is_classifier = frame.outcome.mode == "classification"
    if method != "parametric" and (is_classifier or family in ("poisson", "gamma")):
        raise TidyuqError(
            f"`method={show(method)}` adds residuals to means, which gives outcomes that {name} "
            'cannot have. Use `method="parametric"`, or `bootstraps`.'
        )
    if is_classifier:
        if "prob" not in fit.types:
            raise TidyuqError(
                f"{name} gives no probabilities to draw classes from. Use a model that does."
            )
        return ClassDraws(fit.estimates_in(frame, rows, ["prob"])["prob"].cumsum(axis=1)[:, :-1])
    if family is None and method == "parametric":
        raise TidyuqError(
            f'`method="parametric"` draws normal, Poisson, gamma or class outcomes, and {name} '
            'models none of these. Use `method="residual"` or `"wild"`, or `bootstraps`.'
        )
    means, y = fit.estimates_in(frame, rows, ["numeric"])["numeric"], frame.y[rows]
    if family == "poisson":
        return PoissonDraws(means)
    if family == "gamma":
        held_out = _held_out_means(prepared, rows, seed)
        return GammaDraws(means, float(np.mean((y / held_out - 1) ** 2)))
    residuals, freedom = _residuals(prepared, rows, means, seed)
    if method == "wild":
        return WildDraws(means, residuals)
    if method == "residual":
        informative = residuals[freedom > 0]
        return ResidualDraws(means, informative - informative.mean())
    return NormalDraws(means, float(np.sqrt(np.average(residuals**2, weights=freedom))))


def _residuals(
    prepared: PreparedWorkflow, rows: Ints, means: Floats, seed: int
) -> tuple[Floats, Floats]:
    """Residuals as large as the errors, and each one's share of a degree of freedom.

    A model's own residuals are too small. Leverages correct that exactly for least squares; any
    other model, which may fit its own rows perfectly, is cross-validated.
    """
    y, x = prepared.frame.y[rows], prepared.frame.encoded.x
    if isinstance(x, np.ndarray) and x.shape[1] <= len(rows) and np.isfinite(x[rows]).all():
        basis = orthogonalise(x[rows], prepared.frame.encoder.intercept).vectors
        if np.allclose((basis @ y) @ basis, means, rtol=1e-9, atol=1e-7 * y.std()):
            freedom = 1 - np.einsum("ij,ij->j", basis, basis)
            freedom[freedom < 1e-8] = 0  # a row that decides its own fit shows nothing of the noise
            if not freedom.any():
                raise TidyuqError(
                    f"The model fits its {counted(len(rows), 'row')} exactly, which leaves no "
                    "residuals to draw from. Use fewer terms, or more rows."
                )
            return (y - means) / np.sqrt(np.where(freedom > 0, freedom, np.inf)), freedom
    return y - _held_out_means(prepared, rows, seed), np.ones(len(rows))


def _held_out_means(prepared: PreparedWorkflow, rows: Ints, seed: int) -> Floats:
    v = min(_FOLDS, len(rows))
    folds = deal(generator(seed, Purpose.METHOD).permutation(len(rows)), v)
    job = partial(_predict_fold, prepared, rows, folds, seed)
    attempts = run_each(job, range(v), label="Fitting", may_spread=True)
    means = np.empty(len(rows))
    for fold, one in enumerate(attempts):
        if one.error is not None:
            raise TidyuqError(
                "The size of the noise is found by cross-validation, in which a fit failed with "
                f"{type(one.error).__name__}: {one.error}"
            ) from one.error
        means[folds == fold] = one.value
    replay_warnings(attempts)
    return means


def _predict_fold(
    prepared: PreparedWorkflow, rows: Ints, folds: Ints, seed: int, fold: int
) -> Floats:
    fit = prepared.fit(rows[folds != fold], model_seed(seed, fold))
    return fit.estimates_in(prepared.frame, rows[folds == fold], ["numeric"])["numeric"]
