"""What a network's outputs mean, and what training minimises.

Outputs have the shape (..., rows, outputs), and numeric outcomes are standardised.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch.nn import functional

from tidyuq._objects import Floats, Ints

Tensor: TypeAlias = torch.Tensor

_LEAST_VARIANCE = 1e-6


class Loss(ABC):
    """One kind of outcome, as a network sees it."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many outputs the network needs."""

    @abstractmethod
    def error(self, output: Tensor, y: Tensor) -> Tensor:
        """Each row's squared error or log loss."""

    @abstractmethod
    def slope(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        """The gradient of what is minimised: the rows' losses, times their `shares`."""

    def score(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        """What picks the best epoch, from held-out rows whose `shares` sum to 1. It is a log."""
        return ((shares * self.error(output, y)).sum(-1) + _LEAST_VARIANCE).log()

    @abstractmethod
    def read(self, output: Tensor) -> Floats:
        """For each row, the mean and the relative noise variance, or else probabilities."""

    @property
    def error_of_guessing(self) -> float:
        """The error of a network that has learnt nothing."""
        return 1.0


class SquaredError(Loss):
    """One output, the mean."""

    @property
    def outputs(self) -> int:
        return 1

    def error(self, output: Tensor, y: Tensor) -> Tensor:
        return (output[..., 0] - y).square()

    def slope(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        return (output[..., 0] - y).mul_(shares).mul_(2).unsqueeze(-1)

    def read(self, output: Tensor) -> Floats:
        columns = [output[:, 0], self._variance(output)]
        return np.asarray(torch.stack(columns, dim=1).numpy(), float)

    def _variance(self, output: Tensor) -> Tensor:
        return torch.ones_like(output[..., 0])


class Gaussian(SquaredError):
    """A mean that learns by squared error, and a variance that learns by its likelihood.

    In the plain likelihood a network can explain away a poor mean with a large variance, and then
    stops improving the mean there. Weighting each row's likelihood by its variance (Seitzer et al.
    2022) gives the two terms the same units, so neither takes over the layers that they share.
    """

    @property
    def outputs(self) -> int:
        return 2

    def slope(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        residual = output[..., 0] - y
        # The slope of (log v + r² / v) / 2, times v, times the slope of softplus.
        of_variance = (
            (1 - residual.square() / self._variance(output)) * output[..., 1].sigmoid() / 2
        )
        return torch.stack([2 * residual * shares, of_variance * shares], -2).mT

    def score(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        # The likelihood is taken with the variances at their best common scale, which they are
        # given after training. Their shrinking towards the training error then stops nothing.
        variance = self._variance(output)
        scale = (shares * self.error(output, y) / variance).sum(-1)
        deviance = (scale + _LEAST_VARIANCE).log() + (shares * variance.log()).sum(-1)
        return (super().score(output, y, shares) + deviance) / 2

    def _variance(self, output: Tensor) -> Tensor:
        return functional.softplus(output[..., 1]) + _LEAST_VARIANCE


@dataclass(frozen=True, eq=False)
class CrossEntropy(Loss):
    """A logit for each class that the training rows have. Any other class has probability 0."""

    present: Ints
    classes: int

    @property
    def outputs(self) -> int:
        return len(self.present)

    @property
    def error_of_guessing(self) -> float:
        return math.log(max(self.outputs, 2))

    def error(self, output: Tensor, y: Tensor) -> Tensor:
        # With few classes this is far quicker when the rows are the last axis.
        return -output.mT.log_softmax(-2).gather(-2, y.unsqueeze(-2)).squeeze(-2)

    def slope(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        shares = shares.unsqueeze(-2)
        return (output.mT.softmax(-2) * shares).scatter_add_(-2, y.unsqueeze(-2), -shares).mT

    def read(self, output: Tensor) -> Floats:
        probabilities = np.zeros((len(output), self.classes))
        probabilities[:, self.present] = output.double().softmax(-1).numpy()
        return probabilities
