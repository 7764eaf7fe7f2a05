"""The exponential families of the generalised linear models, each with its canonical link."""

from typing import Protocol

import numpy as np

from tidyuq._core.objects import Floats

# Keeps exp() finite, and its square too.
_LARGEST_EXPONENT = 300.0
# Stands for an infinite linear predictor: the mean is then within 2e-11 of the outcome.
_ALL_BUT_INFINITE = 25.0


class Family(Protocol):
    """What Newton's method needs to know of a likelihood."""

    name: str

    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""

    def variance(self, mean: Floats) -> Floats:
        """The variance of an outcome with this mean, up to the dispersion."""

    def cumulant(self, eta: Floats) -> Floats:
        """b(eta), where the log-likelihood is y * eta - b(eta)."""

    def start(self, y: Floats) -> Floats:
        """A first guess at each row's linear predictor."""

    def saturated(self, y: Floats) -> Floats:
        """The linear predictor that makes each outcome likeliest, or a finite one that is near."""


class Gaussian:
    name = "gaussian"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def cumulant(self, eta: Floats) -> Floats:
        return np.asarray(eta**2 / 2)

    def start(self, y: Floats) -> Floats:
        return y

    def saturated(self, y: Floats) -> Floats:
        return y


class Binomial:
    name = "binomial"

    def mean(self, eta: Floats) -> Floats:
        # Several times faster than scipy.special.expit, which is not vectorised.
        values: Floats = np.negative(eta)
        values.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT, out=values)  # quicker than `minimum`
        np.exp(values, out=values)
        values += 1
        np.divide(1, values, out=values)
        return values

    def variance(self, mean: Floats) -> Floats:
        values: Floats = 1 - mean
        values *= mean
        return values

    def cumulant(self, eta: Floats) -> Floats:
        return np.asarray(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))

    def start(self, y: Floats) -> Floats:
        return np.asarray(4 * y - 2)

    def saturated(self, y: Floats) -> Floats:
        return _log(y) - _log(1 - y)


class Poisson:
    name = "poisson"

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(np.minimum(eta, _LARGEST_EXPONENT)))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def cumulant(self, eta: Floats) -> Floats:
        return self.mean(eta)

    def start(self, y: Floats) -> Floats:
        return np.asarray(np.log(y + 0.5))

    def saturated(self, y: Floats) -> Floats:
        return _log(y)


def _log(values: Floats) -> Floats:
    return np.log(values, out=np.full(len(values), -_ALL_BUT_INFINITE), where=values > 0)


GAUSSIAN, BINOMIAL, POISSON = Gaussian(), Binomial(), Poisson()
