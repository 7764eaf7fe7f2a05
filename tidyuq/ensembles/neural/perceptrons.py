"""Stacks of plain feed-forward networks, whose gradients are simple enough to write out."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import nn

from tidyuq.ensembles.neural.stacks import Mapped, Slope

_FEW_OUTPUTS = 8
_where_positive = torch.ops.aten.threshold_backward.grad_input


class Perceptrons(Mapped):
    """Linear layers with ReLU and any dropout between them, as batched products with no autograd.

    That takes half as many operations, and leaves Python free for another thread.
    """

    rows_are_separate = True

    def __init__(self, networks: Sequence[nn.Module], device: torch.device) -> None:
        super().__init__(networks, device)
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
            self._accumulate(of_weight, upstream, inputs[at])
            of_bias.add_(upstream.sum(2, keepdim=True))
            if at:
                # After ReLU and dropout, a value's sign says whether the gradient passes.
                upstream = self._product(self.layers[at][0].mT, upstream)
                _where_positive(upstream, inputs[at], 0, grad_input=upstream)
                if self.rates[at - 1]:
                    upstream.div_(1 - self.rates[at - 1])
        return output.mT

    def clear_gradients(self) -> None:
        self.flat.grad.zero_()

    def _forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Each layer's input, then the output. Thin products are quickest with the rows last."""
        values = [x.mT.contiguous()]
        *hidden, (last_weight, last_bias) = self.layers
        for (weight, bias), rate in zip(hidden, self.rates, strict=True):
            values.append(self._activations(weight, bias, values[-1]))
            if rate and self.template.training:
                values[-1].mul_(torch.rand_like(values[-1]).ge_(rate)).div_(1 - rate)
        return [*values, torch.baddbmm(last_bias, last_weight, values[-1])]

    def _activations(
        self, weight: torch.Tensor, bias: torch.Tensor, x: torch.Tensor
    ) -> torch.Tensor:
        return torch.baddbmm(bias, weight, x).relu_()

    def _product(self, weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return torch.bmm(weight, x)

    def _accumulate(self, total: torch.Tensor, upstream: torch.Tensor, x: torch.Tensor) -> None:
        total.baddbmm_(upstream, x.mT)

    def _as_weights(self, flat: torch.Tensor) -> list[torch.Tensor]:
        parts = flat.split([one.numel() for one in self.weights.values()])
        return [part.view_as(one) for part, one in zip(parts, self.weights.values(), strict=True)]

    def _as_layers(self, flat: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
        parts = self._as_weights(flat)
        return [(parts[at], parts[at + 1].unsqueeze(2)) for at in range(0, len(parts), 2)]


class TallPerceptron(Perceptrons):
    """One such network on the CPU, for batches of many rows.

    Its products go to oneDNN, as those of `torch.compile` do. That takes longer to start than
    PyTorch's usual routines, but on AMD processors it runs twice as fast.
    """

    chunk_factor = 4

    def _activations(
        self, weight: torch.Tensor, bias: torch.Tensor, x: torch.Tensor
    ) -> torch.Tensor:
        return _times(weight, x).add_(bias).relu_()

    def _product(self, weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return weight * x if x.shape[1] == 1 else _times(weight, x)

    def _accumulate(self, total: torch.Tensor, upstream: torch.Tensor, x: torch.Tensor) -> None:
        if upstream.shape[1] < _FEW_OUTPUTS:
            super()._accumulate(total, upstream, x)
        else:
            total.add_(_times(upstream, x.mT))


def _times(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right[0].mT, None, "none", [], "")
