"""The fast routes give the weights of a plain loop, and leave PyTorch as they found it."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import tidyuq as tq
from tidyuq.models.neural import stacks, training
from tidyuq.models.neural.data import StandardisedData, plan_members
from tidyuq.models.neural.modules import perceptron, resolve_device, seeded
from tidyuq.models.protocol import TrainingSet
from tidyuq.predictions import Numeric

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 3)) * [1, 50, 0.01] + [0, 1000, 5]
Y = 30 + 10 * np.sin(X[:, 0]) + RANDOM.normal(size=90)
W = RANDOM.uniform(0.2, 3, 90)
DATA = pd.DataFrame(X, columns=list("abc")).assign(y=Y, w=W, k=np.digitize(Y, [25, 35]))


def layers(inputs, outputs, *middle):
    return nn.Sequential(nn.Linear(inputs, 6), *middle, nn.Linear(6, outputs)).double()


def sequential(inputs, outputs):
    return layers(inputs, outputs, nn.ReLU())


def batch_norm(inputs, outputs):
    # A bias before batch normalisation has no gradient but rounding, which Adam would magnify.
    first = nn.Linear(inputs, 6, bias=False)
    return nn.Sequential(first, nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, outputs)).double()


def mixed(inputs, outputs):
    return layers(inputs, outputs, nn.LeakyReLU(torch.rand(1).item()))


def partly_frozen(inputs, outputs):
    network = sequential(inputs, outputs)
    network[0].requires_grad_(False)
    return network


def one_activation_twice(inputs, outputs):
    activation = nn.ReLU()
    return layers(inputs, outputs, activation, nn.Linear(6, 6), activation)


class Skip(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.deep = layers(inputs, outputs, nn.LayerNorm(6), nn.Tanh())
        self.straight = nn.Linear(inputs, outputs).double()

    def forward(self, x):
        return self.deep(x) + self.straight(x)


class Centred(Skip):
    """Its rows affect one another, so a batch cannot be taken in chunks."""

    def forward(self, x):
        return super().forward(x - x.mean(0) if self.training else x)


class Branching(Skip):
    def forward(self, x):
        return self.deep(x) if x.sum() > 0 else super().forward(x)


class HiddenGain(Skip):
    """Members differ in a way that shows neither in their weights nor when printed."""

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.gain = torch.rand(1).item()

    def forward(self, x):
        return self.gain * super().forward(x)


def plain_loop(factory, loss, batch_size, epochs=4):
    standardised = StandardisedData.of(TrainingSet(X, Y, W, np.arange(90), (), True, Numeric(), 0))
    if loss == "cross_entropy":
        standardised = StandardisedData(
            standardised.x, DATA["k"].to_numpy(), W, None, None, np.arange(3)
        )

    def standard(values):
        centred = values - np.average(values, 0, W)
        return torch.tensor(centred / np.sqrt(np.average(centred**2, 0, W)))

    x, y, w, k = standard(X), standard(Y), torch.tensor(W / W.mean()), torch.tensor(DATA["k"])
    for member in plan_members(standardised, 3, 0.1, False, 7):
        with torch.random.fork_rng():
            torch.manual_seed(member.seed)
            network = factory(3, {"mse": 1, "gaussian": 2, "cross_entropy": 3}[loss])
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
        for _, order in zip(range(epochs), member.shuffles(), strict=False):
            for rows in np.array_split(order, math.ceil(len(order) / (batch_size or 90))):
                output = network(x[rows])
                terms = (output[:, 0] - y[rows]) ** 2
                if loss == "cross_entropy":
                    terms = nn.functional.cross_entropy(output, k[rows], reduction="none")
                if loss == "gaussian":
                    variance = nn.functional.softplus(output[:, 1]) + 1e-6
                    likelihood = nn.functional.gaussian_nll_loss(
                        output[:, 0].detach(), y[rows], variance, reduction="none"
                    )
                    terms = terms + variance.detach() * likelihood
                optimiser.zero_grad()
                (w[rows] * terms).mean().backward()
                optimiser.step()
        yield network


def assert_same_as_plain_loop(factory, loss, batch_size):
    model = tq.deep_ensemble(
        factory,
        members=3,
        epochs=4,
        lr=0.01,
        batch_size=batch_size,
        loss=loss,
        device="cpu",
        seed=7,
    )
    formula = f"{'k' if loss == 'cross_entropy' else 'y'} ~ a + b + c"
    fit = tq.workflow(formula, model).fit(DATA, weights="w")
    for ours, plain in zip(fit.model, plain_loop(factory, loss, batch_size), strict=True):
        torch.testing.assert_close(ours.state_dict(), plain.state_dict(), rtol=1e-7, atol=1e-9)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("loss", ["mse", "gaussian", "cross_entropy"])
@pytest.mark.parametrize("batch_size", [16, None])
def test_stacked_training_gives_the_weights_of_the_plain_loop(loss, batch_size):
    assert_same_as_plain_loop(sequential, loss, batch_size)


@pytest.mark.parametrize(
    ("factory", "route"),
    [
        (partly_frozen, stacks.VmapStack),
        (one_activation_twice, stacks.PerceptronStack),
        (Skip, stacks.VmapStack),
        (Centred, stacks.VmapStack),
        (batch_norm, stacks.SingleNetwork),
        (Branching, stacks.SingleNetwork),
        (HiddenGain, stacks.SingleNetwork),
        (mixed, stacks.SingleNetwork),
    ],
)
def test_any_module_trains_as_in_the_plain_loop_by_its_quickest_route(factory, route):
    # 81 training rows in batches of 40 would leave one row over.
    assert_same_as_plain_loop(factory, "gaussian", 40)
    assert stacks.fastest_stack([factory(3, 2), factory(3, 2)], torch.randn(8, 3).double()) is route


@pytest.mark.parametrize("factory", [sequential, Centred, batch_norm])
def test_threads_and_chunks_give_the_weights_of_the_plain_loop(factory, monkeypatch, two_threads):
    monkeypatch.setattr(training, "_CPU_ROWS", (12, 25))
    monkeypatch.setattr("tidyuq.models.neural.data._ENOUGH_HELD_OUT", 1)
    assert_same_as_plain_loop(factory, "gaussian", None)


@pytest.mark.parametrize(("members", "outputs"), [(1, 1), (1, 2), (1, 9), (3, 2)])
def test_gradients_by_hand_are_autograds_at_full_size_in_single_precision(members, outputs):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        networks = [perceptron(8, outputs) for _ in range(members)]
        x = torch.randn(members, 2048, 8)
    assert stacks.fastest_stack(networks, x[0, :8]) is stacks.PerceptronStack
    stack = stacks.PerceptronStack(networks, x.device, stacks.Workspace())
    for chunk in x.split(1500, 1):
        stack.backpropagate(chunk, lambda output: 2 * output / 2048)
    for at, network in enumerate(networks):
        network(x[at]).square().mean(0).sum().backward()
        for (weight, bias), layer in zip(stack.gradients, network[::2], strict=True):
            torch.testing.assert_close(weight[at], layer.weight.grad)
            torch.testing.assert_close(bias[at, :, 0], layer.bias.grad)


def test_stacked_dropout_has_the_layers_distribution_and_its_own_gradient():
    def network():
        made = layers(1, 1, nn.ReLU(), nn.Dropout(0.25))
        for weights in made.parameters():
            nn.init.ones_(weights)
        return made

    networks, x = [network(), network()], torch.ones(2, 20_000, 1).double()
    stack = stacks.fastest_stack(networks, x[0, :8])(networks, x.device, stacks.Workspace())
    with seeded(0):
        output = stack.backpropagate(x, lambda output: torch.ones_like(output) / 20_000)
    # Each of six units is 2 / 0.75 with probability 0.75, and else 0.
    assert output.mean().item() == pytest.approx(1 + 6 * 2, rel=0.01)
    assert output.var().item() == pytest.approx(6 * 4 / 3, rel=0.03)
    assert not torch.equal(*output)
    torch.testing.assert_close(stack.gradients[0][0].sum((1, 2)), (output.mean((1, 2)) - 1) / 2)
    stack.template.eval()
    assert stack(x).unique().tolist() == [13]


def test_other_layers_that_draw_random_numbers_train_alone():
    networks = [layers(3, 2, nn.ReLU(), nn.AlphaDropout(0.01)) for _ in range(2)]
    assert stacks.fastest_stack(networks, torch.ones(8, 3).double()) is stacks.SingleNetwork


def with_dropout(inputs, outputs):
    return layers(inputs, outputs, nn.Dropout(0.3))


@pytest.mark.parametrize("factory", [None, with_dropout])
def test_the_number_of_threads_does_not_change_the_answer(factory, monkeypatch, two_threads):
    monkeypatch.setattr(training, "_CPU_ROWS", (20, 40))
    networks = tq.workflow("y ~ a + b", tq.deep_ensemble(factory, members=4, epochs=5))
    on_two = networks.fit(DATA, seed=1).predict(DATA, type="variance")
    torch.set_num_threads(1)
    assert networks.fit(DATA, seed=1).predict(DATA, type="variance").equals(on_two)


@pytest.mark.parametrize("model", [tq.deep_ensemble, tq.mc_dropout])
def test_global_state_is_left_as_it_was(model, two_threads):
    def state():
        legacy = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return torch.get_rng_state().tolist(), legacy, torch.get_num_threads()

    before = state()
    tq.workflow("y ~ a", model(epochs=2)).fit(DATA).predict(DATA)
    with pytest.raises(tq.TidyuqError, match="diverged"):
        tq.workflow("y ~ a", model(epochs=3, lr=1e20)).fit(DATA)
    assert state() == before


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_training_works_where_the_caller_has_turned_gradients_off(context):
    networks = tq.workflow("y ~ a", tq.deep_ensemble(members=2, epochs=2, seed=1))
    with context():
        inside = networks.fit(DATA).predict(DATA)
    assert inside.equals(networks.fit(DATA).predict(DATA))


def test_a_layer_that_the_factory_reuses_stays_untouched():
    shared = nn.Linear(1, 6)
    before = shared.weight.clone()
    model = tq.deep_ensemble(
        lambda _, outputs: nn.Sequential(shared, nn.Linear(6, outputs)), epochs=2
    )
    fit = tq.workflow("y ~ a", model).fit(DATA, seed=1)
    assert torch.equal(shared.weight, before)
    assert not torch.equal(fit.model[0][0].weight, fit.model[1][0].weight)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("factory", [sequential, Skip, batch_norm])
def test_a_gpu_gives_the_fit_of_the_cpu(factory):
    before = torch.cuda.get_rng_state()
    on_gpu, on_cpu = (
        tq.workflow("y ~ a + b", tq.deep_ensemble(factory, epochs=5, device=device))
        .fit(DATA, seed=1)
        .predict(DATA, type="variance")
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5)
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.parametrize(("formula", "event"), [("y ~ a + b", None), ("k ~ a + b", 1)])
def test_a_gpu_trains_the_default_network_as_the_cpu_does(formula, event, batch_size):
    def predictions(device):
        model = tq.deep_ensemble(epochs=10, batch_size=batch_size, device=device)
        fit = tq.workflow(formula, model, event=event).fit(DATA, weights="w", seed=1)
        return fit.predict(DATA, type="variance").select_dtypes("float")

    np.testing.assert_allclose(predictions("cuda"), predictions("cpu"), rtol=0.02, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_dropout_on_a_gpu_follows_the_seed_and_is_saved_for_the_cpu(tmp_path):
    model = tq.workflow("y ~ a + b", tq.mc_dropout(epochs=20, device="cuda"))
    first, again, other = (model.fit(DATA, seed=seed) for seed in (1, 1, 2))
    tq.save(first, tmp_path / "fit.tq")
    pd.testing.assert_frame_equal(tq.load(tmp_path / "fit.tq").predict(DATA), again.predict(DATA))
    assert not first.predict(DATA).equals(other.predict(DATA))


def test_auto_is_the_gpu_where_there_is_one():
    assert resolve_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")


def test_without_pytorch_ensemble_works_and_networks_name_the_extra():
    script = """
import sys
import tidyuq as tq
from sklearn.tree import ExtraTreeRegressor

tq.deep_ensemble, tq.mc_dropout, tq.training_history
data = tq.datasets.concrete()
fit = tq.workflow("compressive_strength ~ .", tq.ensemble(ExtraTreeRegressor())).fit(data)
fit.predict(data, type="variance")
assert "torch" not in sys.modules
sys.modules["torch"] = None
for model in (tq.deep_ensemble, tq.mc_dropout):
    try:
        model()
    except tq.TidyuqError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.count('pip install ".[deep]"') == 2, run.stderr
