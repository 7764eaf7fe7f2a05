"""Ensembles, fitted and asked for their variances, beside the loops that users write."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from harness import Case, columns, linear_data
from sklearn.model_selection import KFold
from sklearn.tree import ExtraTreeRegressor
from torch import nn

import tidyuq as tq
from tidyuq.models.neural.modules import perceptron

MEMBERS = 10
PASSES = 50
EPOCHS = 5
BATCH = 128


def table(n, p, build, classes=False):
    x, eta = linear_data(n, p, seed=1)
    y = np.sin(eta) + np.random.default_rng(2).normal(0, 0.3, n)
    y = np.digitize(y, [-0.5, 0.5]) if classes else y
    return build(columns(x, y=np.array(list("abc"))[y] if classes else y)), x, y


def standardised(values):
    return torch.tensor((values - values.mean(0)) / values.std(0), dtype=torch.float32)


def plain_network(x, y, epochs, dropout=0.0):
    """A network with outputs for the mean and the log variance, or for three classes."""
    is_numeric = y.is_floating_point()
    network = perceptron(x.shape[1], 2 if is_numeric else 3, dropout)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.003)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimiser.zero_grad()
            output = network(x[rows])
            if is_numeric:
                loss = nn.functional.gaussian_nll_loss(output[:, 0], y[rows], output[:, 1].exp())
            else:
                loss = nn.functional.cross_entropy(output, y[rows])
            loss.backward()
            optimiser.step()
    return network


def plain_variances(networks, x):
    with torch.no_grad():
        mean, log_noise = torch.stack([one(x) for one in networks]).numpy().T[:2]
    return pd.DataFrame(
        {"pred": mean.mean(1), "model": mean.var(1), "noise": np.exp(log_noise).mean(1)}
    )


def plain_networks(model, x, y, epochs):
    x, y = standardised(x), standardised(y) if y.dtype.kind == "f" else torch.tensor(y)
    if model is tq.mc_dropout:
        return [plain_network(x, y, epochs, 0.1)] * PASSES
    return [plain_network(x, y, epochs) for _ in range(MEMBERS)]


def training(model, n, build, p=8, classes=False, epochs=EPOCHS):
    data, x, y = table(n, p, build, classes)
    workflow = tq.workflow("y ~ .", model(epochs=epochs))
    return (
        lambda: workflow.fit(data, seed=1).predict(data, type="variance"),
        lambda: plain_variances(plain_networks(model, x, y, epochs), standardised(x)),
    )


def predicting(model, n, build):
    data, x, y = table(n, 8, build)
    fit = tq.workflow("y ~ .", model(epochs=1)).fit(data[:500], seed=1)
    networks = plain_networks(model, x[:500], y[:500], 1)
    return (
        lambda: fit.predict(data, type="variance"),
        lambda: plain_variances(networks, standardised(x)),
    )


def trees(n, build):
    (data, x, y), (new, new_x, _) = table(n, 8, build), table(n + 1, 8, build)
    workflow = tq.workflow("y ~ .", tq.ensemble(ExtraTreeRegressor(), bootstrap=True))

    def plain():
        random = np.random.default_rng(1)
        samples = [random.integers(n, size=n) for _ in range(MEMBERS)]
        members = [ExtraTreeRegressor().fit(x[at], y[at]) for at in samples]
        in_bag = [np.bincount(at, minlength=n) > 0 for at in samples]
        own, found = (np.array([one.predict(rows) for one in members]) for rows in (x, new_x))
        noise = np.mean((y - np.ma.array(own, mask=in_bag).mean(0)) ** 2)
        return pd.DataFrame({"pred": found.mean(0), "model": found.var(0), "noise": noise})

    return lambda: workflow.fit(data, seed=1).predict(new, type="variance"), plain


def weighted_trees(n, build):
    data, random = table(n, 8, dict)[0], np.random.default_rng(3)
    data = build(data | {"g": random.choice(list("abcdefgh"), n), "w": random.uniform(1, 3, n)})
    workflow = tq.workflow("y ~ .", tq.ensemble(ExtraTreeRegressor(min_samples_leaf=5)))

    def plain():
        x = pd.get_dummies(data.drop(columns=["y", "w"]), drop_first=True).to_numpy(float)
        y, w = data["y"].to_numpy(), data["w"].to_numpy()

        def predictions(kept, new):
            return (
                ExtraTreeRegressor(min_samples_leaf=5).fit(x[kept], y[kept], w[kept]).predict(new)
            )

        found, errors = [predictions(slice(None), x) for _ in range(MEMBERS)], np.empty(n)
        # It takes two trees in each fold to tell their own variance from the noise.
        for kept, held_out in KFold(5, shuffle=True).split(x):
            first, second = (y[held_out] - predictions(kept, x[held_out]) for _ in range(2))
            errors[held_out] = first * second + (first - second) ** 2 / (2 * MEMBERS)
        noise = np.average(errors, weights=w)
        return pd.DataFrame({"pred": np.mean(found, 0), "model": np.var(found, 0), "noise": noise})

    return lambda: workflow.fit(data, weights="w", seed=1).predict(data, type="variance"), plain


def history(n, build):
    model = tq.deep_ensemble(epochs=n // (2 * MEMBERS))
    fit = tq.workflow("y ~ .", model).fit(table(50, 8, build)[0], seed=1)
    records = list(pd.DataFrame(tq.training_history(fit).to_numpy()).itertuples(index=False))
    return lambda: tq.training_history(fit), lambda: pd.DataFrame(records)


DEEP, DROPOUT = tq.deep_ensemble, tq.mc_dropout
CASES = [
    Case("deep_ensemble", "5 epochs", partial(training, DEEP), (500, 5_000)),
    Case("deep_ensemble", "3 classes", partial(training, DEEP, classes=True), (500,)),
    Case("deep_ensemble", "1,500 columns", partial(training, DEEP, p=1500), (500,)),
    Case("deep_ensemble", "prediction alone", partial(predicting, DEEP), (500, 200_000)),
    Case("mc_dropout", "20 epochs", partial(training, DROPOUT, epochs=20), (500, 5_000)),
    Case("mc_dropout", "prediction alone", partial(predicting, DROPOUT), (500, 20_000)),
    Case("ensemble", "10 bootstrapped trees", trees, (500, 20_000)),
    Case("ensemble", "10 trees, a category and weights", weighted_trees, (500, 20_000)),
    Case("training_history", "10 members", history, (500,)),
]
