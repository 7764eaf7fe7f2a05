"""Stacks of plain feed-forward networks, whose gradients are simple enough to write out."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import nn

from tidyuq.ensembles.neural.stacks import Mapped, Slope, Workspace

# Each hidden layer's values have the workspace's slot of its number. This one is for the rest.
_SPARE = -1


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
