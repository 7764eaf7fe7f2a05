"""Fitting an ensemble of networks, and predicting with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import nn

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, HoldsUserCode
from tidyuq._core.seeds import model_seed
from tidyuq.models.ensembles.holdout import (
    NoiseScale,
    Residuals,
    noise_scale,
    noise_weights,
    refuse_bootstrap_of_counts,
)
from tidyuq.models.ensembles.members import FittedEnsemble
from tidyuq.models.ensembles.networks import Factory, History, NetworkModel
from tidyuq.models.neural.data import (
    MemberPlan,
    Scaling,
    StandardisedData,
    networks_needed,
    plan_members,
)
from tidyuq.models.neural.losses import CrossEntropy, Loss, MeanAndVariance, SquaredError
from tidyuq.models.neural.modules import (
    dtype_of,
    new_network,
    one_thread,
    resolve_device,
    seeded,
    with_shared_dropout,
)
from tidyuq.models.neural.training import LearningCurves, train
from tidyuq.models.protocol import TrainingSet, with_a_column

_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class TrainedNetworks(HoldsUserCode, FittedEnsemble):
    """`model` holds the networks, on the CPU. They take and give standardised values."""

    seeds: tuple[int, ...]
    """One for each network."""
    passes: int | None
    """With dropout at prediction, the number of members that each network gives."""
    loss: Loss
    x_scaling: Scaling
    y_scaling: Scaling | None
    history: History
    noise: NoiseScale = field(default_factory=NoiseScale)

    def outputs(self, x: Floats) -> Iterator[Floats]:
        inputs = _in_blocks(self.x_scaling.apply(with_a_column(x)), self.model[0])
        for network, seed in zip(self.model, self.seeds, strict=True):
            for output in self.standardised_outputs(network, seed, inputs):
                if self.y_scaling is not None:
                    output[:, 1] = self.noise(output[:, 1])
                    output *= self.y_scaling.spread, self.y_scaling.spread**2
                    output[:, 0] += self.y_scaling.centre
                yield output

    def standardised_outputs(
        self, network: nn.Module, seed: int, blocks: Sequence[torch.Tensor]
    ) -> Iterator[Floats]:
        """The outputs of each member that one network gives."""
        network = network if self.passes is None else with_shared_dropout(network)
        for one_pass in range(self.passes or 1):
            own = model_seed(seed, one_pass)
            with one_thread(), torch.no_grad():
                values = self.loss.predictions(
                    torch.cat([_run(network, one, own) for one in blocks])
                )
            # A row so extreme that the network overflows has no prediction.
            yield np.where(np.isinf(values), np.nan, values)


def fit_networks(
    settings: NetworkModel,
    training: TrainingSet,
    factory: Factory,
    *,
    members: int = 1,
    bootstrap: bool = False,
    passes: int | None = None,
) -> TrainedNetworks:
    """Train `members` networks, leave out any that diverge, and measure the noise."""
    if bootstrap:
        refuse_bootstrap_of_counts(training)
    device = resolve_device(settings.device)
    seed = training.seed if settings.seed is None else settings.seed
    data = StandardisedData.of(training)
    count = networks_needed(data, members, settings.validation)
    group_size = min(members, 2)
    plans = plan_members(data, count, settings.validation, bootstrap, seed, group_size)
    loss: Loss = MeanAndVariance() if settings.loss == "gaussian" else SquaredError()
    if training.classes is not None and data.present is not None:
        loss = CrossEntropy(data.present, len(training.classes))
    networks = []
    for plan in plans:
        with seeded(plan.seed, device):
            networks.append(new_network(factory, data.x.shape[1], loss.outputs))
    _refuse_identical(networks[:members])

    curves = train(networks, plans, data, loss, settings, device)
    failed = curves.diverged(loss.baseline_error, len(data.y))
    _report_divergence(failed[:members], settings.lr)
    converged = np.flatnonzero(~failed).tolist()
    kept = [at for at in converged if at < members]
    trained = TrainedNetworks(
        model=tuple(networks[at] for at in kept),
        bootstrapped=bootstrap,
        classes=training.classes,
        numbers=tuple(at + 1 for at in (kept if passes is None else range(passes))),
        seeds=tuple(plans[at].seed for at in kept),
        passes=passes,
        loss=loss,
        x_scaling=data.x_scaling,
        y_scaling=data.y_scaling,
        history=_history(curves, failed[:members], data.y_scaling),
    )
    if training.classes is not None:
        return trained
    residuals = _residuals(trained, [(networks[at], plans[at]) for at in converged], data)
    weights, are_counts = noise_weights(training)
    noise = noise_scale(residuals, weights, len(trained.numbers), are_counts)
    optimism = curves.optimism(np.array(converged), group_size)
    return replace(trained, noise=replace(noise, factor=noise.factor * optimism))


def _in_blocks(inputs: Floats, network: nn.Module) -> Sequence[torch.Tensor]:
    return list(torch.as_tensor(inputs, dtype=dtype_of(network)).contiguous().split(_BLOCK_ROWS))


def _run(network: nn.Module, block: torch.Tensor, seed: int) -> torch.Tensor:
    # Each block starts from the same seed, so that a pass drops the same units in all of them.
    with seeded(seed):
        return network(block.clone()).reshape(len(block), -1)


def _residuals(
    trained: TrainedNetworks,
    networks: Sequence[tuple[nn.Module, MemberPlan]],
    data: StandardisedData,
) -> Iterator[Residuals]:
    for network, plan in networks:
        rows = plan.held_out
        blocks = _in_blocks(data.x[rows], network)
        for output in trained.standardised_outputs(network, plan.seed, blocks):
            yield rows, data.y[rows] - output[:, 0], output[:, 1]


def _history(curves: LearningCurves, failed: Bools, y_scaling: Scaling | None) -> History:
    errors = np.stack(curves.errors, axis=1)[: len(failed)]
    if y_scaling is None:
        return History("mn_log_loss", errors, curves.kept_epoch, failed)
    return History("rmse", np.sqrt(errors) * (y_scaling.spread or 1), curves.kept_epoch, failed)


def _refuse_identical(networks: Sequence[nn.Module]) -> None:
    starts = [nn.utils.parameters_to_vector(one.parameters()) for one in networks[:2]]
    if len(starts) == 2 and torch.equal(*starts):
        raise TidyuqError(
            f"`module` made the same {type(networks[0]).__name__} twice, so the members would "
            "understate the model's uncertainty. Build a new network in each call, and set no seed "
            "there."
        )


def _report_divergence(failed: Bools, lr: float) -> None:
    if not failed.any():
        return
    remedy = f"Lower `lr` from {show(lr)}, or check the network and the data for extreme values."
    if len(failed) == 1:
        raise TidyuqError(f"The network diverged in training. {remedy}")
    which = f"{failed.sum()} of {len(failed)} members diverged in training"
    if (~failed).sum() < 2:
        raise TidyuqError(f"{which}, which leaves no ensemble. {remedy}")
    warn(f"{which}. Left out: {listing(np.flatnonzero(failed) + 1)}. {remedy}")
