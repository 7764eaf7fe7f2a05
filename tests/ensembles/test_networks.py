"""What networks learn, and how their failures are reported."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from statsmodels.datasets import grunfeld
from support import as_pandas, linear_columns, values
from torch import nn

import tidyuq as tq
from tidyuq.models.neural.data import StandardisedData, plan_members
from tidyuq.models.protocol import TrainingSet
from tidyuq.predictions import Numeric

COLUMNS = linear_columns(100)
DATA = pd.DataFrame(COLUMNS)


def wave(n, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, n)
    mean, sd = np.sin(2 * x), 0.3 * np.exp(x / 2)
    return pd.DataFrame({"x": x, "y": random.normal(mean, sd), "mean": mean, "sd": sd})


def variances(model, data=DATA, formula="y ~ x1 + x2", **options):
    fit = tq.workflow(formula, model).fit(data, seed=1, **options)
    return as_pandas(fit.predict(data, type="variance"))


@pytest.mark.parametrize("model", [tq.deep_ensemble(members=4), tq.mc_dropout()], ids=repr)
def test_the_defaults_learn_the_mean_and_the_noise_and_doubt_far_rows(model):
    fit, new = tq.workflow("y ~ x", model).fit(wave(800, 0), seed=1), wave(4000, 1)
    found = fit.predict(new, type="variance")
    assert np.sqrt(np.mean((found[".pred"] - new["mean"]) ** 2)) < 0.12
    assert np.median(np.abs(np.log(found[".var_noise"] ** 0.5 / new["sd"]))) < 0.2
    covered = (new["y"] - found[".pred"]).abs() < 1.96 * found[".var_total"] ** 0.5
    assert 0.93 < covered.mean() < 0.98
    far = fit.predict(pd.DataFrame({"x": [-10, 10]}), type="variance")
    assert far[".var_model"].min() > 5 * found[".var_model"].median()


@pytest.mark.parametrize("loss", ["mse", "gaussian"])
def test_networks_that_memorise_copied_rows_still_report_the_true_noise(loss):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(100, 9))).add_prefix("x").assign(copies=4)
    model = tq.deep_ensemble(members=4, epochs=80, lr=0.01, loss=loss)
    fit = tq.workflow("x0 ~ .", model).fit(data, weights=tq.frequency_weights("copies"), seed=1)
    assert (
        tq.training_history(fit).query("`.kept` and `.set` == 'training'")[".estimate"].max() < 0.3
    )
    new = pd.DataFrame(random.normal(size=(500, 9))).add_prefix("x")
    noise = fit.predict(new, type="variance")[".var_noise"]
    assert noise.mean() > 0.7
    assert (noise.nunique() == 1) == (loss == "mse")


def test_dropout_intervals_from_30_rows_cover():
    workflow, new = tq.workflow("y ~ x", tq.mc_dropout(passes=10, lr=0.01)), wave(1000, 99)
    fits = [workflow.fit(wave(30, seed), seed=seed) for seed in range(8)]
    found = [tq.int_metrics(tq.int_analytic(fit).augment(new), "y")["coverage"][0] for fit in fits]
    assert 0.92 < np.mean(found) < 0.99
    assert len(fits[0].model) == tq.training_history(fits[0])[".member"].nunique() == 1


@pytest.mark.parametrize("model", [tq.deep_ensemble, tq.mc_dropout])
def test_a_lambda_that_makes_a_local_class_pickles(model):
    class Local(nn.Sequential):
        pass

    networks = model(lambda i, o: Local(nn.Dropout(), nn.Linear(i, o)), epochs=1)
    workflow = pickle.loads(pickle.dumps(tq.workflow("y ~ x1", networks)))
    fits = tq.fit_resamples(tq.vfold_cv(DATA, v=2, seed=1), workflow, seed=1)
    before, after = (
        tq.int_conformal_cv(one).predict(DATA) for one in (fits, pickle.loads(pickle.dumps(fits)))
    )
    assert after.equals(before)


def test_memorised_rows_do_not_widen_the_intervals_of_the_others():
    split = tq.initial_split(grunfeld.load_pandas().data, prop=0.6, seed=1)
    fit = tq.workflow("invest ~ .", tq.deep_ensemble()).fit(tq.training(split), seed=1)
    found = tq.int_analytic(fit).augment(tq.testing(split))
    metrics = tq.int_metrics(found, "invest")
    assert metrics["coverage"][0] > 0.9
    # One firm has a single training row, whose held-out error is large. Even so, the intervals
    # must be well inside those of a model with no predictors.
    assert metrics["width"][0] < 0.7 * 3.92 * tq.training(split)["invest"].std()


def test_importance_weights_pull_the_mean_and_not_the_noise(frame):
    y = np.tile([0.0, 10], 200)
    data, model = frame({"y": y, "w": 1 + 0.8 * y}), tq.deep_ensemble(epochs=15, loss="mse")
    found = variances(model, data, "y ~ 1", weights=tq.importance_weights("w"))
    assert found[".pred"][0] == pytest.approx(9, abs=0.2)
    assert found[".var_noise"][0] == pytest.approx((9**2 + 1**2) / 2, rel=0.2)


@pytest.mark.parametrize("heavy", [9, 9.5])
def test_weights_pull_the_mean_and_the_noise(frame, heavy):
    y = np.tile([0.0, 10], 200)
    data = frame({"y": y, "w": np.where(y > 0, heavy, 1)})
    found = variances(
        tq.deep_ensemble(epochs=15, loss="mse"), data, "y ~ 1", weights=tq.sampling_weights("w")
    )
    share = heavy / (heavy + 1)
    assert found[".pred"][0] == pytest.approx(10 * share, abs=0.2)
    assert found[".var_noise"][0] == pytest.approx(100 * share * (1 - share), rel=0.2)


def test_the_units_of_predictors_and_outcome_do_not_matter():
    model = tq.deep_ensemble(members=2, epochs=5)
    rescaled = DATA.assign(x1=DATA["x1"] * 1e7 + 1e12, y=DATA["y"] * 1e6)
    np.testing.assert_allclose(
        variances(model, rescaled) / [1e6, 1e12, 1e12, 1e12], variances(model), atol=1e-4
    )


def test_constant_columns_do_no_harm():
    model = tq.deep_ensemble(members=2, epochs=5)
    assert variances(model, DATA.assign(y=0.1)).drop_duplicates().to_numpy().tolist() == [
        [0.1, 0, 0, 0]
    ]
    fit = tq.workflow("y ~ x1 + x2", model).fit(DATA.assign(x2=0.1), seed=1)
    assert fit.predict(DATA).equals(fit.predict(DATA.assign(x2=0.1)))


@pytest.mark.parametrize(
    ("model", "option"),
    [
        *((tq.deep_ensemble, one) for one in ({"members": 3}, {"bootstrap": True})),
        *((tq.mc_dropout, one) for one in ({"p": 0.4}, {"passes": 3})),
        *itertools.product(
            [tq.deep_ensemble, tq.mc_dropout],
            [{"epochs": 3}, {"lr": 0.01}, {"batch_size": 20}, {"loss": "mse"}, {"validation": 0.3}],
        ),
    ],
)
def test_each_option_changes_the_result(model, option):
    changed = variances(model(**{"epochs": 2, **option}))
    assert not np.allclose(changed, variances(model(epochs=2)), rtol=1e-3)


def test_a_bootstrap_member_never_trains_on_a_copy_of_a_held_out_row():
    rows = np.repeat(np.arange(50), 2)
    standardised = StandardisedData.of(
        TrainingSet(rows[:, None] * 1.0, rows * 1.0, None, rows, (), True, Numeric(), 0)
    )
    for member in plan_members(standardised, 4, 0.2, True, 1):
        assert not np.isin(standardised.y[member.training], standardised.y[member.held_out]).any()
        assert len(set(member.training)) < len(member.training) == 40


def test_cross_entropy_reads_whole_numbers_as_classes(frame):
    data = frame({**COLUMNS, "y": np.digitize(COLUMNS["y"], [0, 2]) * 10})
    assert ".pred_20" in variances(tq.deep_ensemble(epochs=1, loss="cross_entropy"), data)


def test_training_stops_by_itself_and_keeps_the_best_epoch(frame):
    def fit(**options):
        # These members hold out every row between them, so the history shows all that was judged.
        model = tq.deep_ensemble(members=4, loss="mse", validation=0.5, **options)
        return tq.workflow("y ~ x1 + x2", model).fit(frame(COLUMNS), seed=1)

    stopped = fit()
    assert type(tq.training_history(stopped)) is type(frame(COLUMNS))
    history = as_pandas(tq.training_history(stopped))
    held_out = history[history[".set"] == "validation"]
    (kept,) = set(history["epoch"][history[".kept"]])
    assert kept == held_out.groupby("epoch")[".estimate"].prod().idxmin()
    assert kept < history["epoch"].max() < 500
    assert stopped.predict(DATA).equals(fit(epochs=kept).predict(DATA))


@pytest.mark.parametrize(("outcome", "metric"), [("y", "rmse"), ("event", "mn_log_loss")])
def test_the_history_holds_each_members_error_in_the_outcomes_units(outcome, metric):
    # With steps this small, the error during an epoch is the error after it.
    model = tq.deep_ensemble(members=2, epochs=1, lr=1e-12)
    fit = tq.workflow(f"{outcome} ~ x1", model).fit(DATA, seed=1)
    first = fit.predict(DATA, type="members")[:100].assign(truth=DATA[outcome])
    history, power = tq.training_history(fit)[:2], 2 if metric == "rmse" else 1
    assert set(history[".metric"]) == {metric}
    assert np.dot(history[".estimate"] ** power, [0.9, 0.1]) == pytest.approx(
        getattr(tq, metric)(first, "truth")[".estimate"][0] ** power, rel=1e-5
    )


def test_other_models_have_no_history():
    with pytest.raises(tq.TidyuqError, match="no training history"):
        tq.training_history(tq.workflow("y ~ x1", tq.linear_reg()).fit(DATA))


@pytest.mark.parametrize("size", [1e30, 1e3])
@pytest.mark.parametrize("epochs", [5, None])
def test_a_diverged_member_is_reported_and_left_out(size, epochs):
    made = itertools.count(1)

    def second_is_bad(inputs, outputs):
        layer = nn.Linear(inputs, outputs)
        if next(made) == 2:
            nn.init.constant_(layer.weight, size)
        return nn.Sequential(layer)

    model = tq.deep_ensemble(second_is_bad, members=3, epochs=epochs, lr=0.1)
    with pytest.warns(tq.TidyuqWarning, match="1 of 3 members diverged in training. Left out: 2"):
        fit = tq.workflow("y ~ x1 + x2", model).fit(DATA, seed=1)
    history = tq.training_history(fit)
    assert set(fit.predict(DATA, type="members")[".member"]) == {1, 3}
    assert set(history[".member"][history[".kept"]]) == {1, 3}
    assert fit.predict(DATA, type="variance")[".var_total"].median() < 4


def normalised(inputs, outputs, dropout=nn.Dropout):
    return nn.Sequential(
        nn.Linear(inputs, 16), nn.BatchNorm1d(16), dropout(0.3), nn.Linear(16, outputs)
    )


@pytest.mark.parametrize("dropout", [nn.Dropout, nn.AlphaDropout])
def test_only_dropout_stays_on_and_it_has_the_layers_own_distribution(dropout):
    model = tq.mc_dropout(lambda *sizes: normalised(*sizes, dropout), epochs=20, passes=600)
    fit = tq.workflow("y ~ x1", model).fit(DATA, seed=1)
    found = fit.predict(pd.DataFrame({"x1": [DATA["x1"].mean()] * 2100}), type="variance")
    np.testing.assert_allclose(found, found.iloc[[0] * 2100], rtol=1e-4)
    (network,) = fit.model
    network[2].train()
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        draws = network(torch.zeros(20_000, 1))[:, 0].numpy() * DATA["y"].std(ddof=0)
    assert found[".var_model"][0] == pytest.approx(draws.var(), rel=0.2)
    assert found[".pred"][0] == pytest.approx(DATA["y"].mean() + draws.mean(), abs=draws.std() / 6)


@pytest.mark.parametrize(("p", "expected"), [(None, 0.3), (0.05, 0.05)])
def test_p_overrides_the_modules_own_rate(p, expected):
    fit = tq.workflow("y ~ x1", tq.mc_dropout(normalised, p=p, epochs=1)).fit(DATA, seed=1)
    assert fit.model[0][2].p == expected


def test_a_network_may_return_a_vector_for_one_output():
    def column(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, outputs))

    def vector(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, outputs), nn.Flatten(0))

    found = [variances(tq.deep_ensemble(one, epochs=2, loss="mse")) for one in (column, vector)]
    np.testing.assert_allclose(*found, atol=1e-5)


def test_a_row_that_overflows_the_network_has_no_prediction():
    fit = tq.workflow("y ~ x1", tq.deep_ensemble(epochs=1)).fit(DATA, seed=1)
    found = fit.predict(pd.DataFrame({"x1": [0, 1e300]}), type="variance")
    assert np.isnan(values(found, ".var_total")).tolist() == [False, True]


ONE_NETWORK = nn.Linear(2, 2)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (tq.deep_ensemble, {"members": 1}, "`members`.*at least 2"),
        (tq.deep_ensemble, {"epochs": 0}, "`epochs`"),
        (tq.deep_ensemble, {"batch_size": 0.5}, "`batch_size`"),
        (tq.deep_ensemble, {"lr": -1}, "`lr`"),
        (tq.deep_ensemble, {"loss": "nll"}, "`loss`.*gaussian"),
        (tq.deep_ensemble, {"validation": 10}, "`validation`.*0.1"),
        (tq.deep_ensemble, {"bootstrap": "no"}, "`bootstrap`"),
        (tq.deep_ensemble, {"seed": -1}, "`seed`"),
        (tq.deep_ensemble, {"device": "gpu"}, '`device="gpu"`'),
        (tq.deep_ensemble, {"device": "cuda:99"}, '`device="cuda:99"`'),
        (tq.deep_ensemble, {"module": ONE_NETWORK}, "makes a new network"),
        (tq.deep_ensemble, {"module": lambda: ONE_NETWORK}, "numbers of inputs and outputs"),
        (tq.deep_ensemble, {"module": lambda i, o: ONE_NETWORK}, "same Linear twice"),
        (tq.deep_ensemble, {"module": lambda i, o: None}, "must return a `torch.nn.Module`"),
        (tq.deep_ensemble, {"module": lambda i, o: nn.Linear(i, 1)}, r"of shape \(3, 2\)"),
        (tq.deep_ensemble, {"module": lambda i, o: nn.Linear(8, o)}, "asked for 2 inputs"),
        (tq.deep_ensemble, {"lr": 1e4}, "members diverged.*Lower `lr`"),
        (tq.mc_dropout, {"module": nn.Linear}, "no active dropout layer"),
        (tq.mc_dropout, {"p": 1}, "`p`"),
        (tq.mc_dropout, {"passes": 1}, "`passes`"),
    ],
)
def test_bad_settings_are_named(model, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        variances(model(**{"epochs": 2, **options}))
