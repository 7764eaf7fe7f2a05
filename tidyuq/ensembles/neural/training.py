"""Adam on stacks of networks. Each member gets the weights that a plain loop would give it."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.optim.adam import adam

from tidyuq._objects import Bools, Floats, Ints
from tidyuq._parallel import progress
from tidyuq.ensembles.networks import NetworkModel
from tidyuq.ensembles.neural.examples import Examples, Member
from tidyuq.ensembles.neural.losses import Loss
from tidyuq.ensembles.neural.modules import CPU, dtype_of, one_thread, seeded
from tidyuq.ensembles.neural.stacks import (
    Alone,
    Slope,
    Stack,
    Workspace,
    best_stack,
    draws_random_numbers,
)

# Each allowance is a number of steps, kept within a range of epochs: (steps, least, most).
_PATIENCE = (1_500, 3, 100)
_LIMIT = (40_000, 10, 2_000)
_LEAST_GAIN = 0.003
# With fewer rows, a member's training error shows which rows it drew, not how well it learnt.
_ROWS_TO_COMPARE = 20

# Limits on rows, summed over a stack's members: (in one batch, in one operation). On a CPU, more
# stacks keep more threads busy, and an operation's values should fit the cache.
_CPU_ROWS = (2**10, 2**13)
_GPU_ROWS = (2**19, 2**20)
_TRIAL_ROWS = 8
_MOST_HELD_CELLS = 2**24
_ADAM = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}

_Chunk = tuple[Callable[[], torch.Tensor], Slope]
"""For some rows of a batch: what gives their inputs, and the slope of their loss."""


class Record:
    """The course of one training. With no set number of `epochs`, it ends when gains do.

    The members are judged together, since one member's few held-out rows often stop it too soon.
    """

    def __init__(self, members: int, epochs: int | None, steps_per_epoch: int) -> None:
        self.epochs, self.steps_per_epoch = epochs, steps_per_epoch
        self.errors: list[Floats] = []
        """For each epoch, each member's mean error on its training rows and its held-out rows."""
        self.scores: list[Floats] = []
        self.sound = np.ones(members, bool)
        """The members that have not overflowed."""
        self.kept_epoch = 0
        self._last_gain = 0

    @property
    def finished(self) -> bool:
        last = self.epochs or min(self._last_gain + self._allow(*_PATIENCE), self._allow(*_LIMIT))
        return len(self.errors) >= last or not self.sound.any()

    def add(self, errors: Floats, scores: Floats) -> bool:
        """Add an epoch, and say whether its weights are the ones to keep."""
        self.errors.append(errors)
        self.scores.append(scores)
        self.sound &= np.isfinite(errors).all(axis=1)
        epoch = len(self.errors)
        if self._gain_since(self._last_gain) > _LEAST_GAIN:
            self._last_gain = epoch
        keep = epoch == self.epochs if self.epochs else self._gain_since(self.kept_epoch) > 0
        self.kept_epoch = epoch if keep else self.kept_epoch
        return keep

    def diverged(self, error_of_guessing: float, n_rows: int) -> Bools:
        """The members that overflowed, or ended far worse than guessing or than their fellows."""
        kept = np.where(self.sound[:, None], self.errors[self.kept_epoch - 1], np.inf)
        # Both errors must be large: one outlying held-out row, or a bad start, is no divergence.
        exploded = kept.min(axis=1) > 10 * error_of_guessing
        left_behind = kept[:, 0] > max(5 * float(np.median(kept[:, 0])), error_of_guessing / 2)
        return np.asarray(exploded | (left_behind & (n_rows >= _ROWS_TO_COMPARE)))

    def optimism(self, networks: Ints, team: int) -> float:
        """The factor by which these networks' held-out rows flatter the epoch that they picked.

        Each `team` of networks shares its rows, and is judged at the epoch that the others pick.
        """
        others = networks[:, None] // team != networks // team
        if self.epochs or not others.any():
            return 1.0
        picked = (np.array(self.scores)[:, networks] @ others).argmin(axis=0)
        errors = np.array(self.errors)[:, :, 1]
        fair, kept = errors[picked, networks].sum(), errors[self.kept_epoch - 1, networks].sum()
        return float(fair / kept) if fair > kept > 0 else 1.0

    def _gain_since(self, epoch: int) -> float:
        if not epoch or not self.sound.any():
            return math.inf
        return float(np.mean(self.scores[epoch - 1][self.sound] - self.scores[-1][self.sound]))

    def _allow(self, steps: int, least: int, most: int) -> int:
        return min(max(math.ceil(steps / self.steps_per_epoch), least), most)


@dataclass(frozen=True, eq=False)
class _Course:
    """What all the stacks of one fit share."""

    settings: NetworkModel
    loss: Loss
    x: torch.Tensor
    y: torch.Tensor
    weights: torch.Tensor
    steps_per_epoch: int
    chunk_rows: int
    may_hold_inputs: bool
    """Whether a copy of the rows for each member is small enough to keep."""

    def positions(self, rows: Sequence[Ints]) -> torch.Tensor:
        return torch.as_tensor(np.stack(rows), device=self.x.device)

    def inputs(self, rows: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(rows, self.x)


class _Adam:
    """PyTorch's fused Adam without its `Optimizer`, whose bookkeeping outlasts a small update."""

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
    """Rows for each member of a stack: their outcomes, and their shares of the member's weight."""

    y: torch.Tensor
    shares: torch.Tensor
    steps: list[list[_Chunk]]


class _Trainer:
    """One stack in training."""

    def __init__(self, course: _Course, stack: Stack, members: Sequence[Member]) -> None:
        self.course, self.stack = course, stack
        self.orders = [member.orders() for member in members]
        self.chunk_size = max(1, course.chunk_rows // len(members))
        self.optimiser = _Adam(stack.parameters(), float(course.settings.lr))
        # Threads wait for each other at every call, so what no epoch changes is done once.
        self.held_out = self._epoch([member.held_out for member in members], 1, judges=True)
        self.training = None
        if course.steps_per_epoch == 1:
            self.training = self._epoch([member.training for member in members], 1)

    def run_epoch(self) -> Floats:
        """For each member: its training error, its held-out error and its held-out score."""
        course, loss, stack = self.course, self.course.loss, self.stack
        epoch = self.training or self._epoch(list(map(next, self.orders)), course.steps_per_epoch)
        stack.set_training(True)
        outputs = []
        for chunks in epoch.steps:
            outputs += [stack.backpropagate(inputs(), slope) for inputs, slope in chunks]
            self.optimiser.step()
            stack.clear_gradients()
        error = (epoch.shares * loss.error(torch.cat(outputs, 1), epoch.y)).sum(1)

        stack.set_training(False)
        y, shares = self.held_out.y, self.held_out.shares
        with torch.no_grad():
            output = torch.cat([stack(inputs()) for inputs, _ in self.held_out.steps[0]], 1)
        figures = [error, (shares * loss.error(output, y)).sum(1), loss.score(output, y, shares)]
        return np.array(torch.stack(figures, 1).tolist())

    def _epoch(self, rows: Sequence[Ints], count: int, *, judges: bool = False) -> _Epoch:
        course, positions = self.course, self.course.positions(rows)
        y, weights = course.y.take(positions), course.weights.take(positions)
        # Batches of even size: a last one of a single row would break batch normalisation.
        batches = zip(*(one.tensor_split(count, 1) for one in (positions, y, weights)), strict=True)
        may_cut = judges or self.stack.rows_are_separate
        steps = [self._chunks(batch, may_cut, is_reused=count == 1) for batch in batches]
        return _Epoch(y, weights / weights.sum(1, keepdim=True), steps)

    def _chunks(
        self, batch: tuple[torch.Tensor, ...], may_cut: bool, *, is_reused: bool
    ) -> list[_Chunk]:
        course, size = self.course, batch[0].shape[1]
        parts: Iterable[tuple[torch.Tensor, ...]] = [batch]
        if may_cut and size > self.chunk_size:
            count = round(size / self.chunk_size)
            parts = zip(*(one.tensor_split(count, 1) for one in batch), strict=True)
        chunks: list[_Chunk] = [
            (partial(course.inputs, at), partial(course.loss.slope, y=y, shares=weights / size))
            for at, y, weights in parts
        ]
        if is_reused and course.may_hold_inputs:
            return [(self.stack.holding(inputs), slope) for inputs, slope in chunks]
        return chunks


def train(
    networks: Sequence[nn.Module],
    members: Sequence[Member],
    examples: Examples,
    loss: Loss,
    settings: NetworkModel,
    device: torch.device,
) -> Record:
    """Train the networks in place. They stay on the CPU, while copies work on `device`."""
    dtype, n = dtype_of(networks[0]), len(members[0].training)
    batch_size = min(settings.batch_size or n, n)
    stack_rows, chunk_rows = _CPU_ROWS if device == CPU else _GPU_ROWS
    course = _Course(
        settings,
        loss,
        torch.as_tensor(examples.x, dtype=dtype, device=device).contiguous(),
        torch.as_tensor(examples.y, dtype=dtype if examples.y_scaling else None, device=device),
        torch.as_tensor(examples.weights, dtype=dtype, device=device),
        math.ceil(n / batch_size),
        chunk_rows,
        len(members) * examples.x.size <= _MOST_HELD_CELLS,
    )
    # Leaving inference mode also turns gradients on, whatever the caller has set.
    with one_thread() as threads, seeded(members[0].seed, device), torch.inference_mode(False):
        trial = course.x[:_TRIAL_ROWS].cpu()
        is_random = any(draws_random_numbers(network, trial) for network in networks)
        kind = best_stack(networks, trial)
        most = 1 if kind is Alone else max(1, stack_rows // batch_size)
        size = math.ceil(len(members) / math.ceil(len(members) / most))
        workspace = Workspace()
        trainers = [
            _Trainer(
                course, kind(networks[at : at + size], device, workspace), members[at : at + size]
            )
            for at in range(0, len(members), size)
        ]
        record = Record(len(members), settings.epochs, course.steps_per_epoch)
        # Threads would draw from the one generator in no fixed order.
        _run(trainers, record, 1 if is_random or device != CPU else min(threads, len(trainers)))
    return record


def _run(trainers: list[_Trainer], record: Record, threads: int) -> None:
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    spread = pool.map if threads > 1 else map
    with pool, progress(record.epochs or 0, "Epochs") as advance:
        while not record.finished:
            figures = np.concatenate(list(spread(_Trainer.run_epoch, trainers)))
            if record.add(figures[:, :2], figures[:, 2]):
                for trainer in trainers:
                    trainer.stack.keep()
            advance(1)
