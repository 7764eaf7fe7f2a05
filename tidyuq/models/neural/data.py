"""The data that networks train on: standardised, and split into training and held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from tidyuq._core.objects import Array, Floats, Ints
from tidyuq._core.seeds import Purpose, generator, model_seed
from tidyuq.models.ensembles.holdout import distinct_rows, held_out_sets, held_out_size
from tidyuq.models.protocol import TrainingSet, with_a_column

# The noise variance is estimated from held-out errors. This many give it to within about a tenth.
_ENOUGH_HELD_OUT = 200
_MOST_HELD_OUT_SETS = 10


@dataclass(frozen=True, eq=False)
class Scaling:
    """Weighted means and standard deviations."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        # Subtracting the first row gives a constant column a spread of exactly 0, with no rounding.
        shifted = values - values[0]
        shares = weights / weights.sum()
        mean = np.einsum("i,i...->...", shares, shifted)
        shifted -= mean
        variance = np.einsum("i,i...,i...->...", shares, shifted, shifted)
        return cls(values[0] + mean, np.sqrt(variance))

    def apply(self, values: Floats) -> Floats:
        """Standardised values. A column that was constant in training is always 0."""
        return np.asarray((values - self.centre) / np.where(self.spread > 0, self.spread, np.inf))


@dataclass(frozen=True, eq=False)
class StandardisedData:
    """The distinct rows of a training set, standardised.

    Copies of a row, as in a bootstrap sample, become one row with their total weight. Otherwise a
    network could be validated on a copy of a row that it trained on.
    """

    x: Floats
    y: Array
    """A standardised numeric outcome, or each row's class as a position in `present`."""
    weights: Floats
    """Scaled to a mean of 1."""
    x_scaling: Scaling
    y_scaling: Scaling | None
    present: Ints | None
    """The codes of the classes that occur in these rows; None for a numeric outcome."""

    @classmethod
    def of(cls, training: TrainingSet) -> Self:
        first, owner = distinct_rows(training)
        weights = np.bincount(owner, training.weights).astype(float)
        weights /= weights.mean()
        x, y = with_a_column(training.x)[first], training.y[first]
        x_scaling = Scaling.of(x, weights)
        if training.classes is None:
            y_scaling = Scaling.of(y, weights)
            return cls(x_scaling.apply(x), y_scaling.apply(y), weights, x_scaling, y_scaling, None)
        present, positions = np.unique(y, return_inverse=True)
        return cls(x_scaling.apply(x), positions, weights, x_scaling, None, present)


@dataclass(frozen=True, eq=False)
class MemberPlan:
    """One network's seed and rows. All plans have equal numbers of rows, so they can be stacked."""

    seed: int
    training: Ints
    held_out: Ints

    def shuffles(self) -> Iterator[Ints]:
        """The training rows in a new order for each epoch."""
        random = generator(self.seed, Purpose.MODEL)
        while True:
            yield random.permutation(self.training)


def networks_needed(data: StandardisedData, members: int, validation: float) -> int:
    """How many networks to train: the members, and extra ones for a small regression.

    A small held-out set would both choose the epoch that suits it and understate the noise. The
    extra networks hold out other rows, so that both are estimated from more.
    """
    n = len(data.y)
    sets = min(ceil(min(n, _ENOUGH_HELD_OUT) / held_out_size(n, validation)), _MOST_HELD_OUT_SETS)
    return members if data.y_scaling is None else max(members, sets * min(members, 2))


def plan_members(
    data: StandardisedData,
    count: int,
    validation: float,
    bootstrap: bool,
    seed: int,
    group_size: int = 2,
) -> list[MemberPlan]:
    """Choose each network's seed, training rows and held-out rows.

    Each `group_size` consecutive networks hold out the same rows. Their disagreement on those rows
    separates the variance between networks from the noise in the outcome.
    """
    n, random = len(data.y), generator(seed, Purpose.METHOD)
    strata = None if data.present is None else data.y
    held_out = held_out_sets(n, validation, ceil(count / group_size), random, strata)
    members = []
    for at in range(count):
        rows = np.delete(np.arange(n), held_out[at // group_size])
        rows = random.choice(rows, len(rows)) if bootstrap else rows
        members.append(MemberPlan(model_seed(seed, at), rows, held_out[at // group_size]))
    return members
