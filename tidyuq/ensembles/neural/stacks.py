"""Several networks run as one, from (members, rows, inputs) to (members, rows, outputs).

A small network spends its time starting operations, which a stack does once for all its members.
"""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import nn

from tidyuq.ensembles.neural.modules import dtype_of

_ELEMENTWISE = (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Sigmoid, nn.Tanh)


class Stack(ABC):
    """Working copies of some networks' weights, on the device where they train."""

    rows_are_separate = False
    """Whether a batch is known to give the same gradient when taken in chunks."""

    def __init__(self, networks: Sequence[nn.Module], device: torch.device) -> None:
        self.networks = networks
        self.template = copy.deepcopy(networks[0]).to(device).train()

    @abstractmethod
    def parameters(self) -> list[torch.Tensor]:
        """What the optimiser changes."""

    @abstractmethod
    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """Each member's outputs for its own rows."""

    @abstractmethod
    def keep(self) -> None:
        """Write the present weights to the networks."""


class Alone(Stack):
    """One network of any kind, run as it is."""

    def parameters(self) -> list[torch.Tensor]:
        return [one for one in self.template.parameters() if one.requires_grad]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self.template(x[0]).reshape(1, x.shape[1], -1)

    def keep(self) -> None:
        self.networks[0].load_state_dict(self.template.state_dict())


class Mapped(Stack):
    """Networks of one design, vectorised by `torch.func`."""

    def __init__(self, networks: Sequence[nn.Module], device: torch.device) -> None:
        super().__init__(networks, device)
        self.weights = {
            name: values.detach().to(device).requires_grad_(values.requires_grad)
            for name, values in torch.func.stack_module_state(list(networks))[0].items()
        }

    def parameters(self) -> list[torch.Tensor]:
        return [one for one in self.weights.values() if one.requires_grad]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        run = torch.func.vmap(torch.func.functional_call, in_dims=(None, 0, 0))
        return run(self.template, self.weights, x).reshape(*x.shape[:2], -1)

    def keep(self) -> None:
        for member, network in enumerate(self.networks):
            for name, values in network.named_parameters():
                values.detach().copy_(self.weights[name].detach()[member])


class Perceptrons(Mapped):
    """Sequences of linear layers and plain activations, as batched matrix products."""

    rows_are_separate = True

    @staticmethod
    def suits(network: nn.Module) -> bool:
        return type(network) is nn.Sequential and all(
            type(layer) in _ELEMENTWISE or (type(layer) is nn.Linear and layer.bias is not None)
            for layer in network
        )

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        values = x.mT
        for name, layer in list(self.template.named_modules(remove_duplicate=False))[1:]:
            if type(layer) is nn.Linear:
                bias = self.weights[f"{name}.bias"].unsqueeze(2)
                values = torch.baddbmm(bias, self.weights[f"{name}.weight"], values)
            else:
                values = layer(values)
        return values.mT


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
    expected = torch.stack([_training_output(one, x) for one in networks])
    for kind in [Perceptrons] * Perceptrons.suits(networks[0]) + [Mapped]:
        # Only a trial tells whether code can be vectorised. If it is slow at it, PyTorch warns.
        with warnings.catch_warnings(action="error"):
            try:
                found = kind(networks, x.device)(x.expand(len(networks), -1, -1).clone())
                found.sum().backward()
            except Exception:
                continue
        if torch.allclose(found, expected, rtol=1e-4, atol=1e-5):
            return kind
    return Alone


def _training_output(network: nn.Module, x: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return (
            copy.deepcopy(network).train()(x.to(dtype_of(network), copy=True)).reshape(len(x), -1)
        )
