"""Several networks run as one, from (members, rows, inputs) to (members, rows, outputs).

A small network spends its time starting operations, which a stack does once for all its members.
"""

import copy
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

import torch
from torch import nn

from tidyuq.ensembles.neural.modules import dropout_layers, dtype_of

Slope: TypeAlias = Callable[[torch.Tensor], torch.Tensor]
"""From outputs to the objective's gradient with respect to them."""

# Each hidden layer's values have the workspace's slot of its number. This one is for the rest.
_SPARE = -1


class Workspace(threading.local):
    """Memory for intermediate values, which the stacks that one thread runs take turns to use.

    Large tensors that are allocated anew come from the operating system each time, which adds
    about a fifth to the time of training on a CPU.
    """

    def __init__(self) -> None:
        self._buffers: dict[int, torch.Tensor] = {}

    def tensor(self, slot: int, shape: Sequence[int], like: torch.Tensor) -> torch.Tensor:
        """An uninitialised tensor, which is valid until this slot is next asked for."""
        if slot not in self._buffers:
            self._buffers[slot] = like.new_empty(0)
        return self._buffers[slot].resize_(shape)


class Stack(ABC):
    """Working copies of some networks' weights, on the device where they train."""

    rows_are_separate = False
    """Whether a batch is known to give the same gradient when taken in chunks."""

    def __init__(
        self, networks: Sequence[nn.Module], device: torch.device, workspace: Workspace
    ) -> None:
        self.networks, self.workspace = networks, workspace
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

    def set_training(self, is_training: bool) -> None:
        self.template.train(is_training)

    def holding(self, inputs: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        """What gives the same inputs again and again. A user's network may overwrite them."""
        return inputs

    def backpropagate(self, x: torch.Tensor, slope: Slope) -> torch.Tensor:
        """Add these rows' gradients to those of the parameters, and give their outputs."""
        output = self(x)
        output.backward(slope(output.detach()))
        return output.detach()

    def clear_gradients(self) -> None:
        for one in self.parameters():
            one.grad = None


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

    def __init__(
        self, networks: Sequence[nn.Module], device: torch.device, workspace: Workspace
    ) -> None:
        super().__init__(networks, device, workspace)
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
    """Linear layers with ReLU and any dropout between them, as batched products with no autograd.

    That takes half as many operations, and leaves Python free for another thread.
    """

    rows_are_separate = True

    def __init__(
        self, networks: Sequence[nn.Module], device: torch.device, workspace: Workspace
    ) -> None:
        super().__init__(networks, device, workspace)
        # One tensor holds all the weights, so that the optimiser has one thing to update.
        self.flat = nn.utils.parameters_to_vector(self.weights.values()).detach()
        self.flat.grad = torch.zeros_like(self.flat)
        self.layers, self.gradients = self._as_layers(self.flat), self._as_layers(self.flat.grad)
        self.weights = dict(zip(self.weights, self._as_weights(self.flat), strict=True))
        self.rates = [
            after.p if type(after) is nn.Dropout else 0.0
            for layer, after in pairwise(self.template)
            if type(layer) is nn.ReLU
        ]

    @staticmethod
    def suits(network: nn.Module) -> bool:
        layers = [network, *network] if type(network) is nn.Sequential else []
        kinds = [
            type(layer)
            for before, layer in pairwise(layers)
            if not (type(before) is nn.ReLU and type(layer) is nn.Dropout and layer.p < 1)
        ]
        depth = len(kinds) // 2 + 1
        trained = [one.requires_grad for one in network.parameters()]
        return kinds == ([nn.Linear, nn.ReLU] * depth)[:-1] and trained == [True] * 2 * depth

    def parameters(self) -> list[torch.Tensor]:
        return [self.flat]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self._forward(x)[-1].mT

    def set_training(self, is_training: bool) -> None:
        self.template.training = is_training

    def holding(self, inputs: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        rows_last = inputs().mT.contiguous().mT
        return lambda: rows_last

    def backpropagate(self, x: torch.Tensor, slope: Slope) -> torch.Tensor:
        *inputs, output = self._forward(x)
        upstream = slope(output.mT).mT.contiguous()
        for at in reversed(range(len(inputs))):
            of_weight, of_bias = self.gradients[at]
            of_weight.baddbmm_(upstream, inputs[at].mT)
            of_bias.add_(upstream.sum(2, keepdim=True))
            if at:
                spare = self.workspace.tensor(_SPARE, inputs[at].shape, x)
                torch.bmm(self.layers[at][0].mT, upstream, out=spare)
                # After ReLU and dropout, a value's sign says whether the gradient passes.
                upstream = inputs[at].sign_().mul_(spare)
                if self.rates[at - 1]:
                    upstream.div_(1 - self.rates[at - 1])
        return output.mT

    def clear_gradients(self) -> None:
        self.flat.grad.zero_()

    def _forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Each layer's input, then the output. Thin products are quickest with the rows last."""
        values = [x.mT.contiguous()]
        *hidden, (last_weight, last_bias) = self.layers
        for at, ((weight, bias), rate) in enumerate(zip(hidden, self.rates, strict=True)):
            units = self.workspace.tensor(at, (*weight.shape[:2], x.shape[1]), x)
            values.append(torch.baddbmm(bias, weight, values[-1], out=units).relu_())
            if rate and self.template.training:
                draws = self.workspace.tensor(_SPARE, units.shape, x).uniform_()
                units.mul_(draws.ge_(rate)).div_(1 - rate)
        return [*values, torch.baddbmm(last_bias, last_weight, values[-1])]

    def _as_weights(self, flat: torch.Tensor) -> list[torch.Tensor]:
        parts = flat.split([one.numel() for one in self.weights.values()])
        return [part.view_as(one) for part, one in zip(parts, self.weights.values(), strict=True)]

    def _as_layers(self, flat: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
        parts = self._as_weights(flat)
        return [(parts[at], parts[at + 1].unsqueeze(2)) for at in range(0, len(parts), 2)]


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
