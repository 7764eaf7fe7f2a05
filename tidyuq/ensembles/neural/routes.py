"""Which kind of stack trains some networks quickest, and still as they would train alone."""

import copy
import warnings
from collections.abc import Sequence

import torch
from torch import nn

from tidyuq.ensembles.neural.modules import dropout_layers, dtype_of
from tidyuq.ensembles.neural.perceptrons import Perceptrons
from tidyuq.ensembles.neural.stacks import Alone, Mapped, Stack, Workspace


def draws_random_numbers(network: nn.Module, x: torch.Tensor) -> bool:
    """Whether the network uses the global generator while it trains, as dropout does."""
    before = torch.get_rng_state()
    _training_output(network, x)
    return not torch.equal(before, torch.get_rng_state())


def best_stack(networks: Sequence[nn.Module], x: torch.Tensor) -> type[Stack]:
    """The quickest kind of stack that reproduces each network's own output on the rows `x`."""
    # Buffers, such as the running means of batch normalisation, are updated in place.
    if len({repr(one) for one in networks}) > 1 or any(True for _ in networks[0].buffers()):
        return Alone
    if Perceptrons.suits(networks[0]):
        steady = [_without_dropout(one) for one in networks]
        if _reproduces(Perceptrons, steady, x):
            return Perceptrons
    return Mapped if _reproduces(Mapped, networks, x) else Alone


def _reproduces(kind: type[Stack], networks: Sequence[nn.Module], x: torch.Tensor) -> bool:
    # Only a trial tells whether code can be vectorised. If it is slow at it, PyTorch warns.
    with warnings.catch_warnings(action="error"):
        try:
            rows = x.repeat(len(networks), 1, 1)
            found = kind(networks, x.device, Workspace()).backpropagate(rows, torch.ones_like)
        except Exception:
            return False
    expected = torch.stack([_training_output(one, x) for one in networks])
    return bool(torch.allclose(found, expected, rtol=1e-4, atol=1e-5))


def _without_dropout(network: nn.Module) -> nn.Module:
    network = copy.deepcopy(network)
    for layer in dropout_layers(network):
        layer.p = 0.0
    return network


def _training_output(network: nn.Module, x: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return (
            copy.deepcopy(network).train()(x.to(dtype_of(network), copy=True)).reshape(len(x), -1)
        )
