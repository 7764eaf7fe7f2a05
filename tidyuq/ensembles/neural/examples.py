"""The rows as networks see them: distinct, standardised, and shared out among the members."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from tidyuq._objects import Floats, Ints
from tidyuq._random import Purpose, generator, model_seed
from tidyuq.ensembles.holdout import distinct_rows, held_out_sets, held_out_size
from tidyuq.models.predicting import with_a_column
from tidyuq.models.protocol import TrainingSet

# A variance from this many normal errors is within about a tenth of the truth.
_ENOUGH_ROWS = 200
_MOST_SETS = 10


@dataclass(frozen=True, eq=False)
class Scaling:
    """Weighted means and standard deviations."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        # Measured from the first row, a constant column has a spread of exactly 0.
        shifted = values - values[0]
        shares = weights / weights.sum()
        mean = np.einsum("i,i...->...", shares, shifted)
        shifted -= mean
        variance = np.einsum("i,i...,i...->...", shares, shifted, shifted)
        return cls(values[0] + mean, np.sqrt(variance))

    def apply(self, values: Floats) -> Floats:
        """Standardised values. A column that was constant teaches nothing, and stays at 0."""
        return np.asarray((values - self.centre) / np.where(self.spread > 0, self.spread, np.inf))


@dataclass(frozen=True, eq=False)
class Examples:
    """Copies of a row become one row with their weight, so none is held out from its twin."""

    x: Floats
    y: Floats
    """Standardised numbers, or positions in `present`."""
    weights: Floats
    """Their mean is 1."""
    x_scaling: Scaling
    y_scaling: Scaling | None
    present: Ints | None
    """The codes of the classes that these rows have."""

    @classmethod
    def of(cls, task: TrainingSet) -> Self:
        first, owner = distinct_rows(task)
        weights = np.bincount(owner, task.weights).astype(float)
        weights /= weights.mean()
        x, y = with_a_column(task.x)[first], task.y[first]
        x_scaling = Scaling.of(x, weights)
        if task.classes is None:
            y_scaling = Scaling.of(y, weights)
            return cls(x_scaling.apply(x), y_scaling.apply(y), weights, x_scaling, y_scaling, None)
        present, positions = np.unique(y, return_inverse=True)
        return cls(x_scaling.apply(x), positions, weights, x_scaling, None, present)


@dataclass(frozen=True, eq=False)
class Member:
    """All that is random about one network. Every member has as many rows as any other."""

    seed: int
    training: Ints
    held_out: Ints

    def orders(self) -> Iterator[Ints]:
        """The training rows in a new order for each epoch."""
        random = generator(self.seed, Purpose.MODEL)
        while True:
            yield random.permutation(self.training)


def networks_needed(examples: Examples, members: int, validation: float) -> int:
    """The members, and on a small table further networks that hold out the rows that they do not.

    A few held-out rows would both pick the epoch that suits them and understate the noise.
    """
    n = len(examples.y)
    sets = min(ceil(min(n, _ENOUGH_ROWS) / held_out_size(n, validation)), _MOST_SETS)
    return members if examples.y_scaling is None else max(members, sets * min(members, 2))


def plan_members(
    examples: Examples, count: int, validation: float, bootstrap: bool, seed: int, team: int = 2
) -> list[Member]:
    """Each `team` holds out the same rows, which tells its members' own scatter from the noise."""
    n, random = len(examples.y), generator(seed, Purpose.METHOD)
    strata = None if examples.present is None else examples.y
    held_out = held_out_sets(n, validation, ceil(count / team), random, strata)
    members = []
    for at in range(count):
        rows = np.delete(np.arange(n), held_out[at // team])
        rows = random.choice(rows, len(rows)) if bootstrap else rows
        members.append(Member(model_seed(seed, at), rows, held_out[at // team]))
    return members
