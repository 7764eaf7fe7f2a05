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
from tidyuq.resampling.inner import InnerUnits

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
    units: InnerUnits | None = None
    """The groups or times of these rows, if they have several."""

    @classmethod
    def of(cls, training: TrainingSet) -> Self:
        first, owner = distinct_rows(training)
        weights = np.bincount(owner, training.weights).astype(float)
        weights /= weights.mean()
        x, y = with_a_column(training.x)[first], training.y[first]
        x_scaling, y_scaling, present = Scaling.of(x, weights), None, None
        if training.classes is None:
            y_scaling = Scaling.of(y, weights)
            y = y_scaling.apply(y)
        else:
            present, y = np.unique(y, return_inverse=True)
        units = training.units.take(first)
        are_bound = len(units) > 1 and (units.in_time or len(units) < len(first))
        x = x_scaling.apply(x)
        return cls(x, y, weights, x_scaling, y_scaling, present, units if are_bound else None)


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
    if data.y_scaling is None or (data.units is not None and data.units.in_time):
        return members
    n = len(data.y)
    sets = min(ceil(min(n, _ENOUGH_HELD_OUT) / held_out_size(n, validation)), _MOST_HELD_OUT_SETS)
    return max(members, sets * min(members, 2))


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
    random = generator(seed, Purpose.METHOD)
    parts = _divisions(data, validation, ceil(count / group_size), random)
    most = max(len(rows) for rows, _ in parts)
    members = []
    for at in range(count):
        rows, held_out = parts[at // group_size]
        if bootstrap:
            rows = random.choice(rows, most)
        elif len(rows) < most:
            rows = np.append(rows, random.choice(rows, most - len(rows)))
        members.append(MemberPlan(model_seed(seed, at), rows, held_out))
    return members


def _divisions(
    data: StandardisedData, share: float, count: int, random: np.random.Generator
) -> list[tuple[Ints, Ints]]:
    """`count` pairs of training rows and held-out rows. The latter are all of one size."""
    n, units = len(data.y), data.units
    if units is None:
        sets = held_out_sets(n, share, count, random, None if data.present is None else data.y)
        return [(np.delete(np.arange(n), rows), rows) for rows in sets]
    if units.in_time:
        earlier, latest = units.parts([1 - share, share], 0)
        return [(earlier, latest)] * count
    # Each set is a run of shuffled groups. What is left of its last group is not trained on.
    places = random.permutation(len(units))[units.codes]
    size, first = min(held_out_size(n, share), n - int(np.bincount(places).max())), 0
    pairs: list[tuple[Ints, Ints]] = []
    for _ in range(count):
        turned = (places - first) % len(units)
        held_out = np.argsort(turned, kind="stable")[:size]
        last = int(turned[held_out].max())
        pairs.append((np.flatnonzero(turned > last), np.sort(held_out)))
        first += last + 1
    return pairs
