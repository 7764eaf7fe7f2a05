"""The ways to draw new outcomes around a model's means, on the model's own scale."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tidyuq._objects import Floats, Ints


class Noise(Protocol):
    """One way to draw outcomes."""

    def draw(self, random: np.random.Generator) -> Floats:
        """An outcome, or a class code, for each row that the model was fitted on."""


@dataclass(frozen=True, eq=False)
class ClassDraws:
    cumulative: Floats
    """Each row's probabilities, summed up to every class but the last."""

    def draw(self, random: np.random.Generator) -> Ints:
        return np.asarray((random.random((len(self.cumulative), 1)) >= self.cumulative).sum(axis=1))


@dataclass(frozen=True, eq=False)
class NormalDraws:
    means: Floats
    sd: float

    def draw(self, random: np.random.Generator) -> Floats:
        return self.means + self.sd * random.standard_normal(len(self.means))


@dataclass(frozen=True, eq=False)
class PoissonDraws:
    means: Floats

    def draw(self, random: np.random.Generator) -> Floats:
        return random.poisson(self.means)


@dataclass(frozen=True, eq=False)
class GammaDraws:
    means: Floats
    dispersion: float

    def draw(self, random: np.random.Generator) -> Floats:
        return self.means * random.gamma(1 / self.dispersion, self.dispersion, len(self.means))


@dataclass(frozen=True, eq=False)
class ResidualDraws:
    """Any row's residual may go to any other (Davison and Hinkley 1997, algorithm 6.1)."""

    means: Floats
    residuals: Floats

    def draw(self, random: np.random.Generator) -> Floats:
        return np.asarray(self.means + random.choice(self.residuals, len(self.means)))


@dataclass(frozen=True, eq=False)
class WildDraws:
    """Each row keeps its own residual, with a random sign (Davidson and Flachaire 2008)."""

    means: Floats
    residuals: Floats

    def draw(self, random: np.random.Generator) -> Floats:
        signs = 2 * random.integers(0, 2, len(self.means), np.int8) - 1
        return np.asarray(self.means + signs * self.residuals)
