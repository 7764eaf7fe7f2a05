"""Several networks run as one, from (members, rows, inputs) to (members, rows, outputs).

A small network spends its time starting operations, which a stack does once for all its members.
"""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import nn

Slope: TypeAlias = Callable[[torch.Tensor], torch.Tensor]
"""From outputs to the objective's gradient with respect to them."""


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
