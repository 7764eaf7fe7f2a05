"""PyTorch's devices, and its process-wide settings, which are borrowed and put back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tidyuq._checks import show
from tidyuq.errors import TidyuqError

CPU = torch.device("cpu")

# Layers draw from the global generator, so fits on joblib's threads must take turns.
_TURN = threading.RLock()


def resolve_device(device: Any) -> torch.device:
    """The device that the user means, if it works."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise TidyuqError(
            f'PyTorch cannot use `device={show(device)}` ({reason}). Use "cpu", or "auto" for a '
            "GPU where there is one."
        ) from error


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the generators of the CPU and of `device` for a while."""
    others = [] if device == CPU else [device]
    kind = device.type if others else "cuda"
    with _TURN, torch.random.fork_rng(others, device_type=kind):
        # torch.manual_seed would reach every GPU, and not just the one whose state is put back.
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield


@contextmanager
def one_thread() -> Iterator[int]:
    """Run each operation on one thread, and give the number of threads that the user allows.

    Sums then have one order on any number of cores, so that one seed gives one answer.
    """
    with _TURN:
        allowed = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield allowed
        finally:
            torch.set_num_threads(allowed)
