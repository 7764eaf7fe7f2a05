"""Making and checking PyTorch modules, and running them reproducibly on a device."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq.models.ensembles.networks import Factory

_WIDTH = 64
_DROPOUT_RATE = 0.1
_DROPOUT_LAYERS = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
)

CPU = torch.device("cpu")

# Layers draw from the global generator, so fits on joblib's threads must take turns.
_GLOBAL_STATE_LOCK = threading.RLock()


def perceptron(inputs: int, outputs: int, dropout: float = 0) -> nn.Module:
    """The default network."""
    layers = []
    for size in (inputs, _WIDTH):
        layers += [nn.Linear(size, _WIDTH), nn.ReLU(), *([nn.Dropout(dropout)] if dropout else [])]
    return nn.Sequential(*layers, nn.Linear(_WIDTH, outputs))


def with_dropout(factory: Factory | None, p: float | None, inputs: int, outputs: int) -> nn.Module:
    """A network that has dropout layers, at the rate `p` if that is given."""
    if factory is None:
        return perceptron(inputs, outputs, p or _DROPOUT_RATE)
    network = new_network(factory, inputs, outputs)
    for layer in dropout_layers(network):
        layer.p = p or layer.p
    if not any(layer.p for layer in dropout_layers(network)):
        raise TidyuqError(
            f"`module` made a {type(network).__name__} with no active dropout layer, so its passes "
            "would be alike. Add `nn.Dropout` layers, or use `tq.deep_ensemble`."
        )
    return network


def new_network(factory: Factory, inputs: int, outputs: int) -> nn.Module:
    """A private copy of a network from the factory, checked on a few rows."""
    try:
        made = factory(inputs, outputs)
    except TypeError as error:
        raise TidyuqError(
            f"`module({inputs}, {outputs})` failed: {error}. It must take the numbers of inputs "
            "and outputs."
        ) from error
    if not isinstance(made, nn.Module) or not any(one.requires_grad for one in made.parameters()):
        raise TidyuqError(
            f"`module` must return a `torch.nn.Module` with weights to train, not {show(made)}."
        )
    # The factory may reuse an existing part, such as a pretrained layer, which must not be changed.
    network = copy.deepcopy(made).cpu().eval()
    asked = f"`module` was asked for {inputs} inputs and {outputs} outputs, but its network"
    try:
        with torch.no_grad():
            output = network(torch.zeros(3, inputs, dtype=dtype_of(network)))
    except RuntimeError as error:
        raise TidyuqError(f"{asked} fails on such rows: {error}. Use both sizes.") from error
    shape = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
    if shape != (3, outputs) and (shape, outputs) != ((3,), 1):
        raise TidyuqError(
            f"{asked} turns 3 rows into {shape}. Return one tensor, of shape (3, {outputs})."
        )
    return network


def dtype_of(network: nn.Module) -> torch.dtype:
    """The type of number that the network takes."""
    return next(network.parameters()).dtype


def with_shared_dropout(network: nn.Module) -> nn.Module:
    """A copy for prediction, whose dropout is on and drops the same units from every row."""
    network = copy.deepcopy(network).eval()
    for layer in dropout_layers(network):
        layer.register_forward_hook(_apply_shared_mask)
    return network


def dropout_layers(network: nn.Module) -> list[nn.Module]:
    """The layers that drop units, at any depth."""
    return [layer for layer in network.modules() if isinstance(layer, _DROPOUT_LAYERS)]


def _apply_shared_mask(layer: nn.Module, _: Any, values: torch.Tensor) -> torch.Tensor:
    # For a fixed mask, every kind of dropout computes a + b * x. Running the layer on a row of
    # zeros and a row of ones, from the same random state, gives a and b.
    layer.train()
    before = torch.get_rng_state()
    at_zero = layer.forward(torch.zeros_like(values[:1]))
    torch.set_rng_state(before)
    at_one = layer.forward(torch.ones_like(values[:1]))
    layer.eval()
    return torch.addcmul(at_zero, values, at_one - at_zero)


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
    """Seed the generators of the CPU and of `device` within the block, then restore them."""
    others = [] if device == CPU else [device]
    kind = device.type if others else "cuda"
    with _GLOBAL_STATE_LOCK, torch.random.fork_rng(others, device_type=kind):
        # torch.manual_seed would reach every GPU, and not just the one whose state is put back.
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield


@contextmanager
def one_thread() -> Iterator[int]:
    """Run each operation on one thread, and yield the number of threads that the user allows.

    Sums are then added in the same order on any number of cores, so a seed gives one answer.
    """
    with _GLOBAL_STATE_LOCK:
        allowed = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield allowed
        finally:
            torch.set_num_threads(allowed)
