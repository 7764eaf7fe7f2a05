"""Training stacks of networks with Adam and early stopping.

Each network ends with the weights that a plain PyTorch loop would give it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.optim.adam import adam

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq.models.ensembles.networks import NetworkModel
from tidyuq.models.neural.data import MemberPlan, StandardisedData
from tidyuq.models.neural.losses import Loss
from tidyuq.models.neural.modules import CPU, dtype_of, one_thread, seeded
from tidyuq.models.neural.stacks import (
    LossGradient,
    SingleNetwork,
    Stack,
    Workspace,
    draws_random_numbers,
    fastest_stack,
)

# How long to wait for an improvement, and to train in all: (steps, least epochs, most epochs).
_PATIENCE = (1_500, 3, 100)
_MOST_TRAINING = (40_000, 10, 2_000)
_LEAST_GAIN = 0.003
# With fewer rows, members' training errors differ too much by chance to reveal divergence.
_ROWS_TO_COMPARE = 20

# Limits on rows, summed over a stack's members: (in one batch, in one operation). On a CPU, more
# stacks keep more threads busy, and an operation's values should fit the cache.
_CPU_ROWS = (2**10, 2**13)
_GPU_ROWS = (2**19, 2**20)
_TRIAL_ROWS = 8
_MOST_CACHED_CELLS = 2**24
_ADAM = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}

_Chunk = tuple[Callable[[], torch.Tensor], LossGradient]
"""For some rows of a batch: a function that gives their inputs, and the gradient of their loss."""


class LearningCurves:
    """Every network's errors by epoch, which decide when to stop and which weights to keep.

    Unless `epochs` is set, training stops when the mean held-out score stops improving. The
    networks stop together, since one network's few held-out rows would often stop it too soon.
    """

    def __init__(self, members: int, epochs: int | None, steps_per_epoch: int) -> None:
        self.epochs, self.steps_per_epoch = epochs, steps_per_epoch
        self.errors: list[Floats] = []
        """For each epoch, each member's mean error on its training rows and its held-out rows."""
        self.scores: list[Floats] = []
        self.finite = np.ones(members, bool)
        """The members whose errors have always been finite."""
        self.kept_epoch = 0
        self._last_gain = 0

    @property
    def finished(self) -> bool:
        last = self.epochs or min(
            self._last_gain + self._epochs_for(*_PATIENCE), self._epochs_for(*_MOST_TRAINING)
        )
        return len(self.errors) >= last or not self.finite.any()

    def add(self, errors: Floats, scores: Floats) -> bool:
        """Add an epoch, and say whether its weights are the ones to keep."""
        self.errors.append(errors)
        self.scores.append(scores)
        self.finite &= np.isfinite(errors).all(axis=1)
        epoch = len(self.errors)
        if self._gain_since(self._last_gain) > _LEAST_GAIN:
            self._last_gain = epoch
        keep = epoch == self.epochs if self.epochs else self._gain_since(self.kept_epoch) > 0
        self.kept_epoch = epoch if keep else self.kept_epoch
        return keep

    def diverged(self, baseline_error: float, n_rows: int) -> Bools:
        """The members that overflowed, or ended far worse than guessing or than the others."""
        kept = np.where(self.finite[:, None], self.errors[self.kept_epoch - 1], np.inf)
        # Both errors must be large: one outlying held-out row, or a bad start, is no divergence.
        exploded = kept.min(axis=1) > 10 * baseline_error
        left_behind = kept[:, 0] > max(5 * float(np.median(kept[:, 0])), baseline_error / 2)
        return np.asarray(exploded | (left_behind & (n_rows >= _ROWS_TO_COMPARE)))

    def optimism(self, networks: Ints, group_size: int) -> float:
        """The factor by which held-out errors are too low, because they also chose the epoch.

        Each `group_size` consecutive networks hold out the same rows. Their fair error is the one
        at the epoch that the other groups would choose.
        """
        others = networks[:, None] // group_size != networks // group_size
        if self.epochs or not others.any():
            return 1.0
        picked = (np.array(self.scores)[:, networks] @ others).argmin(axis=0)
        errors = np.array(self.errors)[:, :, 1]
        fair, kept = errors[picked, networks].sum(), errors[self.kept_epoch - 1, networks].sum()
        return float(fair / kept) if fair > kept > 0 else 1.0

    def _gain_since(self, epoch: int) -> float:
        if not epoch or not self.finite.any():
            return math.inf
        return float(np.mean(self.scores[epoch - 1][self.finite] - self.scores[-1][self.finite]))

    def _epochs_for(self, steps: int, least: int, most: int) -> int:
        return min(max(math.ceil(steps / self.steps_per_epoch), least), most)


@dataclass(frozen=True, eq=False)
class _Setup:
    """What all the stacks of one fit share."""

    settings: NetworkModel
    loss: Loss
    x: torch.Tensor
    y: torch.Tensor
    weights: torch.Tensor
    steps_per_epoch: int
    chunk_rows: int
    may_cache_inputs: bool
    """Whether a copy of the rows for each member is small enough to keep."""

    def positions(self, rows: Sequence[Ints]) -> torch.Tensor:
        return torch.as_tensor(np.stack(rows), device=self.x.device)

    def inputs(self, rows: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(rows, self.x)


class _Adam:
    """PyTorch's fused Adam without its `Optimizer`, whose overhead exceeds a small update."""

    def __init__(self, parameters: Sequence[torch.Tensor], lr: float) -> None:
        self.lr = lr
        self.states = [
            (
                one,
                torch.zeros_like(one),
                torch.zeros_like(one),
                torch.zeros((), dtype=torch.float32, device=one.device),
            )
            for one in parameters
        ]

    def step(self) -> None:
        used = (state for state in self.states if state[0].grad is not None)
        weights, means, squares, steps = map(list, zip(*used, strict=True))
        gradients = [one.grad for one in weights]
        with torch.no_grad():
            adam(weights, gradients, means, squares, [], steps, fused=True, lr=self.lr, **_ADAM)


@dataclass(frozen=True, eq=False)
class _Epoch:
    """One pass over each member's rows: outcomes, weights that sum to 1, and batches in chunks."""

    y: torch.Tensor
    shares: torch.Tensor
    steps: list[list[_Chunk]]


class _Trainer:
    """One stack in training."""

    def __init__(self, setup: _Setup, stack: Stack, members: Sequence[MemberPlan]) -> None:
        self.setup, self.stack = setup, stack
        self.shuffles = [member.shuffles() for member in members]
        self.chunk_size = max(1, setup.chunk_rows // len(members))
        self.optimiser = _Adam(stack.parameters(), float(setup.settings.lr))
        # The held-out rows, and a full batch, are the same in every epoch, so are prepared once.
        self.held_out = self._epoch([member.held_out for member in members], 1, is_held_out=True)
        self.training = None
        if setup.steps_per_epoch == 1:
            self.training = self._epoch([member.training for member in members], 1)

    def run_epoch(self) -> Floats:
        """For each member: its training error, its held-out error and its held-out score."""
        setup, loss, stack = self.setup, self.setup.loss, self.stack
        epoch = self.training or self._epoch(list(map(next, self.shuffles)), setup.steps_per_epoch)
        stack.set_training(True)
        outputs = []
        for chunks in epoch.steps:
            outputs += [
                stack.backpropagate(inputs(), loss_gradient) for inputs, loss_gradient in chunks
            ]
            self.optimiser.step()
            stack.clear_gradients()
        error = (epoch.shares * loss.error(torch.cat(outputs, 1), epoch.y)).sum(1)

        stack.set_training(False)
        y, shares = self.held_out.y, self.held_out.shares
        with torch.no_grad():
            output = torch.cat([stack(inputs()) for inputs, _ in self.held_out.steps[0]], 1)
        results = [error, (shares * loss.error(output, y)).sum(1), loss.score(output, y, shares)]
        return np.array(torch.stack(results, 1).tolist())

    def _epoch(self, rows: Sequence[Ints], count: int, *, is_held_out: bool = False) -> _Epoch:
        setup, positions = self.setup, self.setup.positions(rows)
        y, weights = setup.y.take(positions), setup.weights.take(positions)
        # Batches of even size: a last one of a single row would break batch normalisation.
        batches = zip(*(one.tensor_split(count, 1) for one in (positions, y, weights)), strict=True)
        may_split = is_held_out or self.stack.allows_chunks
        steps = [self._chunks(batch, may_split, is_reused=count == 1) for batch in batches]
        return _Epoch(y, weights / weights.sum(1, keepdim=True), steps)

    def _chunks(
        self, batch: tuple[torch.Tensor, ...], may_split: bool, *, is_reused: bool
    ) -> list[_Chunk]:
        setup, size = self.setup, batch[0].shape[1]
        parts: Iterable[tuple[torch.Tensor, ...]] = [batch]
        if may_split and size > self.chunk_size:
            count = round(size / self.chunk_size)
            parts = zip(*(one.tensor_split(count, 1) for one in batch), strict=True)
        chunks: list[_Chunk] = [
            (partial(setup.inputs, at), partial(setup.loss.gradient, y=y, shares=weights / size))
            for at, y, weights in parts
        ]
        if is_reused and setup.may_cache_inputs:
            return [
                (self.stack.reusable(inputs), loss_gradient) for inputs, loss_gradient in chunks
            ]
        return chunks


def train(
    networks: Sequence[nn.Module],
    members: Sequence[MemberPlan],
    data: StandardisedData,
    loss: Loss,
    settings: NetworkModel,
    device: torch.device,
) -> LearningCurves:
    """Train the networks in place. They stay on the CPU, while copies work on `device`."""
    dtype, n = dtype_of(networks[0]), len(members[0].training)
    batch_size = min(settings.batch_size or n, n)
    stack_rows, chunk_rows = _CPU_ROWS if device == CPU else _GPU_ROWS
    setup = _Setup(
        settings,
        loss,
        torch.as_tensor(data.x, dtype=dtype, device=device).contiguous(),
        torch.as_tensor(data.y, dtype=dtype if data.y_scaling else None, device=device),
        torch.as_tensor(data.weights, dtype=dtype, device=device),
        math.ceil(n / batch_size),
        chunk_rows,
        len(members) * data.x.size <= _MOST_CACHED_CELLS,
    )
    # Leaving inference mode also turns gradients on, whatever the caller has set.
    with one_thread() as threads, seeded(members[0].seed, device), torch.inference_mode(False):
        trial = setup.x[:_TRIAL_ROWS].cpu()
        is_random = any(draws_random_numbers(network, trial) for network in networks)
        kind = fastest_stack(networks, trial)
        most = 1 if kind is SingleNetwork else max(1, stack_rows // batch_size)
        size = math.ceil(len(members) / math.ceil(len(members) / most))
        workspace = Workspace()
        trainers = [
            _Trainer(
                setup, kind(networks[at : at + size], device, workspace), members[at : at + size]
            )
            for at in range(0, len(members), size)
        ]
        curves = LearningCurves(len(members), settings.epochs, setup.steps_per_epoch)
        # Dropout uses PyTorch's global generator, from which threads would draw in no fixed order.
        _run(trainers, curves, 1 if is_random or device != CPU else min(threads, len(trainers)))
    return curves


def _run(trainers: list[_Trainer], curves: LearningCurves, threads: int) -> None:
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    map_trainers = pool.map if threads > 1 else map
    with pool, progress(curves.epochs or 0, "Epochs") as advance:
        while not curves.finished:
            results = np.concatenate(list(map_trainers(_Trainer.run_epoch, trainers)))
            if curves.add(results[:, :2], results[:, 2]):
                for trainer in trainers:
                    trainer.stack.save_weights()
            advance(1)
