"""A split into training, validation and test rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tidyuq._checks import check_proportion, counted, show
from tidyuq._frames import Labels
from tidyuq._kernels.ranks import exact, share_of
from tidyuq._objects import Ints
from tidyuq._random import Purpose, generator
from tidyuq.errors import TidyuqError
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.strata import Strata


@dataclass(frozen=True, eq=False, kw_only=True)
class ThreeWay(Scheme):
    """As a pair it is the training and validation rows, so only `testing` reaches the test rows."""

    seed: int
    props: tuple[float, float]
    layers: Strata

    def analysis(self, number: int) -> Ints:
        return self.parts(number)["training"]

    def assessment(self, number: int) -> Ints:
        return self.parts(number)["validation"]

    def parts(self, number: int) -> dict[str, Ints]:
        random = generator(self.seed, Purpose.INITIAL_SPLIT, number)
        is_training = self.layers.sample(exact(self.props[0]), random)
        training, rest = np.flatnonzero(is_training), np.flatnonzero(~is_training)
        share = Fraction(share_of(self.n_rows, self.props[1]), len(rest))
        chosen = self.layers.among(rest).sample(share, random)
        return {
            "training": training,
            "validation": rest[chosen],
            "testing": rest[~chosen],
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation(Scheme):
    """One split of a table that holds the training rows and then the validation rows."""

    n_training: int

    def analysis(self, number: int) -> Ints:
        return np.arange(self.n_training)

    def ids(self) -> dict[str, Labels]:
        return {"id": Labels.constant("validation", 1)}


def check_props(prop: Any, n_rows: int) -> tuple[float, float]:
    """The shares for training and validation, if they leave rows in all three sets."""
    shares = list(prop) if isinstance(prop, Iterable) and not isinstance(prop, str) else []
    if len(shares) != 2:
        raise TidyuqError(
            "`prop` must be the shares for training and for validation, such as (0.6, 0.2), not "
            f"{show(prop)}. The rest is for testing."
        )
    first, second = (check_proportion(share, "prop") for share in shares)
    if exact(first) + exact(second) >= 1 or not share_of(n_rows, min(first, second)):
        raise TidyuqError(
            f"`prop=({first}, {second})` of {counted(n_rows, 'row')} leaves one of the three sets "
            "empty. Use shares that sum to less than 1, or more rows."
        )
    return first, second
