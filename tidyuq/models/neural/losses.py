"""What a network's outputs mean, and what training minimises.

Outputs have the shape (..., rows, outputs), and numeric outcomes are standardised. `shares`
are the rows' weights in a sum of losses.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from tidyuq._core.objects import Floats, Ints

type Tensor = torch.Tensor

_LEAST_VARIANCE = 1e-6


class Loss(ABC):
    """A training objective, with the meaning that it gives to a network's outputs."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many outputs the network needs."""

    @abstractmethod
    def error(self, output: Tensor, y: Tensor) -> Tensor:
        """Each row's squared error or log loss."""

    @abstractmethod
    def gradient(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        """The gradient of the weighted sum of the rows' losses, with respect to `output`."""

    def score(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        """The early-stopping criterion, on a log scale. Lower is better; `shares` sum to 1."""
        return ((shares * self.error(output, y)).sum(-1) + _LEAST_VARIANCE).log()

    @abstractmethod
    def predictions(self, output: Tensor) -> Floats:
        """For each row, class probabilities, or the mean and the noise variance up to a factor."""

    @property
    def baseline_error(self) -> float:
        """The error of a network that has learnt nothing."""
        return 1.0


class SquaredError(Loss):
    """One output, the mean."""

    @property
    def outputs(self) -> int:
        return 1

    def error(self, output: Tensor, y: Tensor) -> Tensor:
        return (output[..., 0] - y).square()

    def gradient(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        return (output[..., 0] - y).mul_(shares).mul_(2).unsqueeze(-1)

    def predictions(self, output: Tensor) -> Floats:
        columns = [output[:, 0], self._variance(output)]
        return np.asarray(torch.stack(columns, dim=1).numpy(), float)

    def _variance(self, output: Tensor) -> Tensor:
        return torch.ones_like(output[..., 0])


class MeanAndVariance(SquaredError):
    """A mean that learns by squared error, and a variance that learns by its likelihood.

    In the plain likelihood a network can explain away a poor mean with a large variance, and then
    stops improving the mean there. Weighting each row's likelihood by its variance (Seitzer et al.
    2022) gives the two terms the same units, so neither takes over the layers that they share.
    """

    @property
    def outputs(self) -> int:
        return 2

    def gradient(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        residual = output[..., 0] - y
        # The derivative of (log v + r² / v) / 2 in v, times the weight v, times that of softplus.
        of_variance = (
            (1 - residual.square() / self._variance(output)) * output[..., 1].sigmoid() / 2
        )
        return torch.stack([2 * residual * shares, of_variance * shares], -2).mT

    def score(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        # After training, the variances are rescaled to fit the held-out errors. Scoring them at
        # that best scale keeps variances that are merely all too small from stopping training.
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
    def baseline_error(self) -> float:
        return math.log(max(self.outputs, 2))

    def error(self, output: Tensor, y: Tensor) -> Tensor:
        # With few classes, softmax is far quicker when the rows are the last axis.
        return -output.mT.log_softmax(-2).gather(-2, y.unsqueeze(-2)).squeeze(-2)

    def gradient(self, output: Tensor, y: Tensor, shares: Tensor) -> Tensor:
        shares = shares.unsqueeze(-2)
        return (output.mT.softmax(-2) * shares).scatter_add_(-2, y.unsqueeze(-2), -shares).mT

    def predictions(self, output: Tensor) -> Floats:
        probabilities = np.zeros((len(output), self.classes))
        probabilities[:, self.present] = output.double().softmax(-1).numpy()
        return probabilities
