"""Seeds. One whole number gives every random stream, and no global state is touched."""

import secrets
from enum import IntEnum

import numpy as np

from tidyuq._core.checks import check_count


class Purpose(IntEnum):
    """Keeps apart the streams of steps to which a user gives the same seed."""

    INITIAL_SPLIT = 1
    RESAMPLES = 2
    MODEL = 3
    METHOD = 4


def resolve_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one for the caller to store."""
    return secrets.randbits(32) if seed is None else check_count(seed, "seed", least=0)


def generator(seed: int, purpose: Purpose, *path: int, skip: int = 0) -> np.random.Generator:
    """The stream for one purpose, moved on by `skip` uniform draws."""
    bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose, *path)))
    return np.random.Generator(bits.advance(skip))


def model_seed(seed: int, *path: int) -> int:
    """A seed in the range that every model library accepts."""
    sequence = np.random.SeedSequence(seed, spawn_key=(Purpose.MODEL, *path))
    return int(sequence.generate_state(1)[0] >> 1)
