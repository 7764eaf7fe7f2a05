"""A multinomial regression that is shrunk toward temperature scaling.

It follows structured matrix scaling (Berta et al. 2025): each kind of
coefficient has its own ridge penalty, written here as a normal prior. Arrays are classes × rows.
"""

from dataclasses import dataclass

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._linear.softmax import derivatives, fit_temperature, log_likelihood, maximum_of, softmax

# Prior standard deviations of the change from temperature scaling. Slopes are shares of the
# temperature's. The others are in logits: `_CROSS` is for all of a class's cross terms together.
_COMMON_SLOPE, _OWN_SLOPE, _INTERCEPT, _CROSS, _DIRECT = 0.5, 0.1, 0.25, 0.25, 2.0


@dataclass(frozen=True, eq=False)
class MatrixScaling:
    """New logits are intercepts + slopes @ logits + direct * softmax(logits).

    The last term lets the likeliest classes move apart from the tails, whose logits are often
    arbitrary: a forest's exact zeros, or naive Bayes' 1e-300.
    """

    intercepts: Floats
    slopes: Floats
    direct: float


def fit_matrix_scaling(
    logits: Floats, targets: Floats, weights: Floats, penalty: float
) -> MatrixScaling:
    """The posterior mode. Weights are counts, and `penalty` multiplies the prior's precision."""
    k, total = len(logits), weights.sum()
    unit = float(np.sqrt(logits.var(axis=0) @ weights / total)) or 1.0
    temperature = unit * fit_temperature((logits - logits.max(axis=0)) / unit, targets, weights)
    scaling = (np.eye(k) - 1 / k) / temperature
    tempered = scaling @ logits
    centres = tempered @ weights / total
    design = np.vstack([np.ones(len(weights)), tempered - centres[:, None]])
    spread = float(np.sqrt(np.square(design[1:]).mean(axis=0) @ weights / total))
    start = np.r_[np.column_stack([centres, np.eye(k)]).ravel(), 0]
    precision = penalty * _precision(k, max(spread, 1e-3))
    posterior = _Posterior(design, softmax(logits), targets, weights, start, precision)
    mode = maximum_of(posterior.height, posterior.slopes, start)
    intercepts, slopes = np.hsplit(mode[:-1].reshape(k, -1), [1])
    return MatrixScaling(intercepts[:, 0] - slopes @ centres, slopes @ scaling, float(mode[-1]))


def _precision(k: int, spread: float) -> Floats:
    """Of each class's intercept and slopes in turn, and then of the direct term."""
    deviations = np.column_stack([np.full(k, _INTERCEPT), np.full((k, k), _CROSS)])
    deviations[:, 1:] /= np.sqrt(k) * spread
    precision = np.diag(np.r_[deviations.ravel(), _DIRECT] ** -2)
    own = np.arange(k) * (k + 2) + 1
    precision[np.ix_(own, own)] = np.linalg.inv(_OWN_SLOPE**2 * np.eye(k) + _COMMON_SLOPE**2)
    return precision


@dataclass(frozen=True, eq=False)
class _Posterior:
    design: Floats
    chances: Floats
    targets: Floats
    weights: Floats
    prior_mean: Floats
    precision: Floats

    def height(self, point: Floats) -> float:
        fit = log_likelihood(self._logits(point), self.targets, self.weights)
        change = point - self.prior_mean
        return float(fit - change @ self.precision @ change / 2)

    def slopes(self, point: Floats) -> tuple[Floats, Floats]:
        fitted = softmax(self._logits(point))
        score, information = derivatives(fitted, self.design, self.targets, self.weights)
        # All classes share the direct term, which adds one row and column.
        centred = self.chances - (fitted * self.chances).sum(axis=0)
        weighted = fitted * centred * self.weights
        edge = np.r_[(weighted @ self.design.T).ravel(), (weighted * centred).sum()]
        information = np.pad(information, (0, 1))
        information[-1] = information[:, -1] = edge
        score = np.r_[score.ravel(), (self.targets * centred).sum(axis=0) @ self.weights]
        return score - self.precision @ (point - self.prior_mean), information + self.precision

    def _logits(self, point: Floats) -> Floats:
        matrix = point[:-1].reshape(len(self.chances), -1)
        return np.asarray(matrix @ self.design + point[-1] * self.chances)
