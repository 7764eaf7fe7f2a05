"""Stacks: several networks run as one, from (members, rows, inputs) to (members, rows, outputs).

A small network spends most of its time in PyTorch's overhead for each operation, which a stack pays
once for all its members. `fastest_stack` chooses among three kinds, from quickest to most general:
`PerceptronStack`, `VmapStack` and `SingleNetwork`.
"""

import copy
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import nn

from tidyuq.models.neural.modules import dropout_layers, dtype_of

type LossGradient = Callable[[torch.Tensor], torch.Tensor]
"""From outputs to the objective's gradient with respect to them."""

# Hidden layer i keeps its activations in the workspace's slot i. This slot is for temporaries.
_SPARE = -1


class Workspace(threading.local):
    """Reusable memory for intermediate values. Stacks share it, and each thread has its own.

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

    allows_chunks = False
    """Whether a batch is known to give the same gradient when it is run in chunks of rows."""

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
    def save_weights(self) -> None:
        """Copy the current weights back to the networks that the stack was made from."""

    def set_training(self, is_training: bool) -> None:
        self.template.train(is_training)

    def reusable(self, inputs: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        """A source of inputs that every epoch uses.

        By default they are made afresh each time, since a user's network may overwrite them.
        """
        return inputs

    def backpropagate(self, x: torch.Tensor, loss_gradient: LossGradient) -> torch.Tensor:
        """Add these rows' gradients to those of the parameters, and give their outputs."""
        output = self(x)
        output.backward(loss_gradient(output.detach()))
        return output.detach()

    def clear_gradients(self) -> None:
        for one in self.parameters():
            one.grad = None


class SingleNetwork(Stack):
    """One network of any kind, run as it is."""

    def parameters(self) -> list[torch.Tensor]:
        return [one for one in self.template.parameters() if one.requires_grad]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self.template(x[0]).reshape(1, x.shape[1], -1)

    def save_weights(self) -> None:
        self.networks[0].load_state_dict(self.template.state_dict())


class VmapStack(Stack):
    """Networks of one architecture, vectorised by `torch.func.vmap`."""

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

    def save_weights(self) -> None:
        for member, network in enumerate(self.networks):
            for name, values in network.named_parameters():
                values.detach().copy_(self.weights[name].detach()[member])


class PerceptronStack(VmapStack):
    """Linear layers with ReLU and optional dropout between them, backpropagated by hand.

    That takes half as many operations as autograd, so threads wait less for Python's global lock.
    """

    allows_chunks = True

    def __init__(
        self, networks: Sequence[nn.Module], device: torch.device, workspace: Workspace
    ) -> None:
        super().__init__(networks, device, workspace)
        # One tensor holds all the weights, so that the optimiser has one thing to update.
        self.flat = nn.utils.parameters_to_vector(self.weights.values()).detach()
        self.flat.grad = torch.zeros_like(self.flat)
        self.layers, self.gradients = self._as_layers(self.flat), self._as_layers(self.flat.grad)
        self.weights = dict(zip(self.weights, self._as_weights(self.flat), strict=True))
        self.dropout_rates = [
            after.p if type(after) is nn.Dropout else 0.0
            for layer, after in pairwise(self.template)
            if type(layer) is nn.ReLU
        ]

    @staticmethod
    def can_run(network: nn.Module) -> bool:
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

    def reusable(self, inputs: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        rows_last = inputs().mT.contiguous().mT
        return lambda: rows_last

    def backpropagate(self, x: torch.Tensor, loss_gradient: LossGradient) -> torch.Tensor:
        *inputs, output = self._forward(x)
        upstream = loss_gradient(output.mT).mT.contiguous()
        for at in reversed(range(len(inputs))):
            of_weight, of_bias = self.gradients[at]
            of_weight.baddbmm_(upstream, inputs[at].mT)
            of_bias.add_(upstream.sum(2, keepdim=True))
            if at:
                spare = self.workspace.tensor(_SPARE, inputs[at].shape, x)
                torch.bmm(self.layers[at][0].mT, upstream, out=spare)
                # The gradient passes through ReLU and dropout only where the activation is above 0.
                upstream = inputs[at].sign_().mul_(spare)
                if self.dropout_rates[at - 1]:
                    upstream.div_(1 - self.dropout_rates[at - 1])
        return output.mT

    def clear_gradients(self) -> None:
        self.flat.grad.zero_()

    def _forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Each layer's input, then the output, with rows as the last axis, which is quicker."""
        values = [x.mT.contiguous()]
        *hidden, (last_weight, last_bias) = self.layers
        for at, ((weight, bias), rate) in enumerate(zip(hidden, self.dropout_rates, strict=True)):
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


def fastest_stack(networks: Sequence[nn.Module], x: torch.Tensor) -> type[Stack]:
    """The quickest kind of stack that reproduces each network's own output on the rows `x`."""
    # Buffers, such as the running means of batch normalisation, are updated in place, which
    # a stack of several networks cannot do.
    if len({repr(one) for one in networks}) > 1 or any(True for _ in networks[0].buffers()):
        return SingleNetwork
    if PerceptronStack.can_run(networks[0]):
        steady = [_without_dropout(one) for one in networks]
        if _reproduces(PerceptronStack, steady, x):
            return PerceptronStack
    return VmapStack if _reproduces(VmapStack, networks, x) else SingleNetwork


def _reproduces(kind: type[Stack], networks: Sequence[nn.Module], x: torch.Tensor) -> bool:
    # Only a trial shows whether a user's code can be vectorised. A warning counts as failure, since
    # PyTorch warns when it falls back to a slow loop.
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
