"""Likelihoods of several classes: multinomial regression, and a single temperature.

Logits and targets are laid out as classes × rows, where sums over the classes are fast.
"""

import numpy as np

from tidyuq._kernels.basis import linear_predictor, orthogonalise
from tidyuq._kernels.segments import CACHE_CELLS, blocks
from tidyuq._objects import Floats

LOG_TEMPERATURE_RANGE = 10.0
"""Temperatures lie within this of 1 on the log scale, as in scikit-learn."""

_ITERATIONS = 60
# Newton's method squares its error, so a last step that moves logits by this much leaves 1e-8.
_SMALL_STEP = 1e-4


def softmax(logits: Floats) -> Floats:
    """Probabilities from logits."""
    values: Floats = np.exp(logits - logits.max(axis=0))
    values /= values.sum(axis=0)
    return values


def fit_multinomial(
    x: Floats, targets: Floats, weights: Floats, start: Floats | None = None
) -> tuple[Floats, bool]:
    """Maximum likelihood coefficients (classes × intercept and slopes), with 0 for the last class.

    Also whether there is a maximum: there is none if `x` separates some of the classes.
    """
    basis = orthogonalise(x, intercept=True)
    vectors, to_coefficients = basis.vectors, basis.coordinates.to_coefficients.T
    point = np.zeros((len(targets), len(vectors)))
    if start is not None:
        point = linear_predictor(x, start, intercept=True) @ vectors.T
    height = _log_likelihood(point @ vectors, targets, weights)
    for _ in range(_ITERATIONS):
        score, information = _derivatives(point, vectors, targets, weights)
        solution, _, rank, _ = np.linalg.lstsq(information, score.ravel(), rcond=1e-15)
        step = np.vstack([solution.reshape(score.shape), np.zeros(len(vectors))])
        if np.square(step).sum() < _SMALL_STEP**2 * len(x) and rank == score.size:
            return (point + step) @ to_coefficients, True
        if score.ravel() @ solution < 1e-10 * weights.mean():
            break
        for _ in range(_ITERATIONS):
            reached = _log_likelihood((point + step) @ vectors, targets, weights)
            if reached >= height:
                break
            step /= 2
        point, height = point + step, reached
    if start is not None:
        # A start far from the maximum can stall where a start from nothing does not.
        return fit_multinomial(x, targets, weights)
    return point @ to_coefficients, False


def fit_temperature(logits: Floats, targets: Floats, weights: Floats) -> float:
    """The divisor of the logits that maximises the likelihood (Guo et al. 2017)."""
    from scipy.optimize import brentq

    observed = (logits * targets).sum(axis=0) @ weights

    def excess(log_temperature: float) -> float:
        """The expected logit less the observed, which falls as the temperature rises."""
        expected = 0.0
        for rows in blocks(len(weights), len(logits), CACHE_CELLS):
            chances = softmax(logits[:, rows] * np.exp(-log_temperature))
            expected += (chances * logits[:, rows]).sum(axis=0) @ weights[rows]
        return float(expected - observed)

    # Widening a bracket around 1 takes fewer passes over the rows than narrowing the whole range.
    direction = 1.0 if excess(0.0) > 0 else -1.0
    near = 0.0
    for far in direction * np.array([1, 3, LOG_TEMPERATURE_RANGE]):
        if direction * excess(far) <= 0:
            return float(np.exp(brentq(excess, near, far, xtol=1e-11)))
        near = far
    return float(np.exp(near))


def _log_likelihood(logits: Floats, targets: Floats, weights: Floats) -> float:
    logits = logits - logits.max(axis=0)
    return float(((targets * logits).sum(axis=0) - np.log(np.exp(logits).sum(axis=0))) @ weights)


def _derivatives(
    point: Floats, vectors: Floats, targets: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The score and information of all classes but the last."""
    free, rank = len(point) - 1, len(vectors)
    score = np.zeros((free, rank))
    information = np.zeros((free * rank, free * rank))
    within = np.zeros((free * rank, rank))
    for rows in blocks(len(weights), free * rank, 4 * CACHE_CELLS):
        chances = softmax(point @ vectors[:, rows])[:-1]
        score += ((targets[:-1, rows] - chances) * weights[rows]) @ vectors[:, rows].T
        scaled = vectors[:, rows] * np.sqrt(weights[rows])
        products = (chances[:, None] * scaled).reshape(free * rank, -1)
        information -= products @ products.T
        within += products @ scaled.T
    for own in blocks(free * rank, 1, rank):
        information[own, own] += within[own]
    return score, information
