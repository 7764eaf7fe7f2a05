"""Deep ensembles, beside the loop that trains one network after another."""

from functools import partial
from math import ceil

import numpy as np
import torch
from harness import Contest, Job, columns, linear_data

import tidyuq as tq
from tidyuq.models.neural.data import StandardisedData, plan_members
from tidyuq.models.neural.modules import perceptron
from tidyuq.models.protocol import TrainingSet
from tidyuq.predictions import Numeric

# Each member holds out a tenth of these rows, and trains on the other 16,512.
ROWS = 18_347
MEMBERS = 10
SEED = 1


def contest(epochs: int, batch_size: int | None) -> Contest:
    x, eta = linear_data(ROWS + 1000, 8, seed=1)
    y = np.sin(2 * eta) + x[:, 0] * x[:, 1] / 2 + np.random.default_rng(2).normal(0, 0.3, len(x))
    x, new, y = x[:ROWS], x[ROWS:], y[:ROWS]

    def ours(train, new):
        networks = tq.deep_ensemble(
            epochs=epochs, batch_size=batch_size, loss="mse", device="cpu", seed=SEED
        )
        return tq.workflow("y ~ .", networks).fit(train).predict(new)

    # The loop is given the same seeds and rows, so that the answers can be compared. It is spared
    # the scoring of held-out rows.
    standardised = StandardisedData.of(
        TrainingSet(x, y, None, np.arange(ROWS), (), True, Numeric(), SEED)
    )
    members = plan_members(standardised, MEMBERS, 0.1, False, SEED)
    inputs, targets, new_inputs = (
        torch.tensor(values, dtype=torch.float32)
        for values in (standardised.x, standardised.y[:, None], standardised.x_scaling.apply(new))
    )

    def batches(member):
        if batch_size is None:
            yield from [(inputs[member.training], targets[member.training])] * epochs
            return
        for _, order in zip(range(epochs), member.shuffles(), strict=False):
            steps = ceil(len(order) / batch_size)
            yield from zip(
                inputs[order].tensor_split(steps), targets[order].tensor_split(steps), strict=True
            )

    def peer():
        predictions = []
        for member in members:
            torch.manual_seed(member.seed)
            network = perceptron(8, 1)
            optimiser = torch.optim.Adam(network.parameters(), lr=0.003)
            for batch, target in batches(member):
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(network(batch), target).backward()
                optimiser.step()
            predictions.append(network(new_inputs).detach().numpy()[:, 0])
        return y.mean() + y.std() * np.mean(predictions, axis=0)

    def check(predictions, expected):
        # Hundreds of steps in single precision magnify rounding, as units switch on and off.
        gap = predictions[".pred"].to_numpy() - expected
        np.testing.assert_array_less(np.sqrt(np.mean(gap**2)), 0.01 * y.std())

    return Contest([columns(x, y=y), columns(new)], ours, peer, check)


TITLE = "Deep ensemble, 10 × (8-64-64-1), 16,512 rows"
JOBS = [
    Job(10, f"{TITLE}, 100 full-batch epochs", "PyTorch loop", 2, partial(contest, 100, None)),
    Job(11, f"{TITLE}, batches of 128, 5 epochs", "PyTorch loop", 5, partial(contest, 5, 128)),
]
