"""Likelihoods of several classes: multinomial regression, and a single temperature.

Logits and targets are laid out as classes × rows, where sums over the classes are fast.
"""

from collections.abc import Callable

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Floats
from tidyuq._linear.basis import linear_predictor, orthogonalise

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
    height = log_likelihood(point @ vectors, targets, weights)
    for _ in range(_ITERATIONS):
        chances = softmax(point @ vectors)[:-1]
        score, information = derivatives(chances, vectors, targets[:-1], weights)
        solution, _, rank, _ = np.linalg.lstsq(information, score.ravel(), rcond=1e-15)
        step = np.vstack([solution.reshape(score.shape), np.zeros(len(vectors))])
        if np.square(step).sum() < _SMALL_STEP**2 * len(x) and rank == score.size:
            return (point + step) @ to_coefficients, True
        if score.ravel() @ solution < 1e-10 * weights.mean():
            break
        for _ in range(_ITERATIONS):
            reached = log_likelihood((point + step) @ vectors, targets, weights)
            if reached >= height:
                break
            step /= 2
        point, height = point + step, reached
    if start is not None:
        # A start far from the maximum can stall where a start from nothing does not.
        return fit_multinomial(x, targets, weights)
    return point @ to_coefficients, False


def maximum_of(
    height: Callable[[Floats], float],
    slopes: Callable[[Floats], tuple[Floats, Floats]],
    point: Floats,
) -> Floats:
    """Newton's method with step halving, for a strictly concave function.

    `slopes` gives its gradient and the negative of its Hessian.
    """
    reached = height(point)
    for _ in range(_ITERATIONS):
        score, information = slopes(point)
        step, last = np.linalg.solve(information, score), reached
        if score @ step < 1e-8:
            return np.asarray(point + step)
        for _ in range(_ITERATIONS):
            if (reached := height(point + step)) >= last:
                break
            step /= 2
        point = point + step
    return point


def fit_temperature(logits: Floats, targets: Floats, weights: Floats) -> float:
    """The divisor of the logits that maximises the likelihood (Guo et al. 2017).

    Each row's greatest logit is 0.
    """
    observed = np.einsum("ki,ki->i", logits, targets) @ weights
    # Newton's method on the multiplier, in which the likelihood is concave. Where a step would
    # leave the bracket, the bracket is halved on the log scale.
    low, high = np.exp([-LOG_TEMPERATURE_RANGE, LOG_TEMPERATURE_RANGE])
    multiplier = 1.0
    for _ in range(2 * _ITERATIONS):
        expected, variance = _logit_moments(logits, weights, multiplier)
        low, high = (low, multiplier) if expected > observed else (multiplier, high)
        proposed = multiplier + (observed - expected) / max(variance, 1e-200)
        if not low <= proposed <= high:
            proposed = np.sqrt(low * high)
        elif abs(proposed - multiplier) < 1e-6 * multiplier:
            return float(1 / proposed)
        if high < low * (1 + 1e-12):
            break
        multiplier = proposed
    return float(1 / multiplier)


def _logit_moments(logits: Floats, weights: Floats, multiplier: float) -> tuple[float, float]:
    """Summed over rows: the mean and variance of the logit of a class drawn from the softmax."""
    terms = np.exp(multiplier * logits)
    scale = terms.sum(axis=0)
    terms *= logits
    mean = terms.sum(axis=0) / scale
    return mean @ weights, (np.einsum("ki,ki->i", terms, logits) / scale - mean**2) @ weights


def log_likelihood(logits: Floats, targets: Floats, weights: Floats) -> float:
    logits = logits - logits.max(axis=0)
    return float(((targets * logits).sum(axis=0) - np.log(np.exp(logits).sum(axis=0))) @ weights)


def derivatives(
    fitted: Floats, vectors: Floats, targets: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The score and information of the classes whose probabilities and targets are given."""
    free, rank = len(fitted), len(vectors)
    score = np.zeros((free, rank))
    information = np.zeros((free * rank, free * rank))
    within = np.zeros((free * rank, rank))
    for rows in blocks(len(weights), free * rank, 4 * CACHE_CELLS):
        chances = fitted[:, rows]
        score += ((targets[:, rows] - chances) * weights[rows]) @ vectors[:, rows].T
        scaled = vectors[:, rows] * np.sqrt(weights[rows])
        products = (chances[:, None] * scaled).reshape(free * rank, -1)
        information -= products @ products.T
        within += products @ scaled.T
    for own in blocks(free * rank, 1, rank):
        information[own, own] += within[own]
    return score, information
