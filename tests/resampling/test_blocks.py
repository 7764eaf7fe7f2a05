"""Block bootstraps, against theory and arch."""

import math

import numpy as np
import pytest
from arch import bootstrap as arch
from scipy.signal import lfilter
from scipy.stats import ks_2samp

import tidyuq as tq

PEERS = {
    "moving": arch.MovingBlockBootstrap,
    "circular": arch.CircularBlockBootstrap,
    "stationary": arch.StationaryBootstrap,
}


def autoregressive(phi, n=300, seed=0):
    return lfilter([1], [1, -phi], np.random.default_rng(seed).normal(size=n))


def weights(boots):
    return boots._splits.scheme.weights(boots._splits.numbers)


def length(data, **options):
    return tq.block_bootstraps(data, **options)._splits.scheme.block_length


@pytest.mark.parametrize("method", PEERS)
def test_means_are_distributed_as_archs(method, frame):
    y = autoregressive(0.7)
    boots = tq.block_bootstraps(frame({"y": y}), 2000, block_length=14, method=method, seed=1)
    ours = weights(boots) @ y / len(y)
    theirs = PEERS[method](14, y, seed=1).apply(np.mean, 2000).ravel()
    assert ks_2samp(ours, theirs).pvalue > 0.01
    assert ours.std() == pytest.approx(theirs.std(), rel=0.07)
    assert ours.std() > 1.7 * y.std() / math.sqrt(len(y))


@pytest.mark.parametrize("method", PEERS)
def test_every_row_can_be_drawn_when_blocks_do_not_divide_the_rows(method, frame):
    data = frame({"y": np.arange(14)})
    counts = weights(tq.block_bootstraps(data, 2000, block_length=4, method=method, seed=1))
    assert (counts.sum(axis=1) == 14).all()
    expected = np.ones(14)
    if method == "moving":  # 11 starts, for three whole blocks and half of one
        expected = np.convolve(np.ones(11) / 11, [4, 4, 3, 3])
    assert counts.mean(axis=0) == pytest.approx(expected, abs=0.08)


def test_blocks_are_runs_and_only_circular_ones_wrap(frame):
    for method, steps in [("moving", {1}), ("circular", {1, -19})]:
        data = frame({"y": np.arange(20)})
        boots = tq.block_bootstraps(data, 30, block_length=5, method=method, seed=1)
        rows = np.array([split.in_id for split in boots["splits"]])
        assert set(np.diff(rows.reshape(-1, 5)).ravel()) == steps


def test_stationary_blocks_have_geometric_lengths(frame):
    data = frame({"y": np.arange(20_000)})
    boots = tq.block_bootstraps(data, block_length=2.5, method="stationary", seed=1)
    lengths = np.diff(np.flatnonzero(np.diff(boots["splits"][0].in_id) != 1))
    expected = 0.4 * 0.6 ** np.arange(4)
    assert np.bincount(lengths)[1:5] / len(lengths) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("phi", [-0.6, 0.0, 0.3, 0.8, 0.99])
@pytest.mark.parametrize("n", [25, 400, 5000])
def test_the_default_length_is_archs(phi, n, frame):
    y = autoregressive(phi, n)
    stationary, circular = arch.optimal_block_length(y).iloc[0]
    assert length(frame({"y": y}), method="stationary") == pytest.approx(max(stationary, 1))
    assert length(frame({"y": y})) == math.ceil(circular)


def test_the_default_length_follows_the_most_dependent_column(frame):
    y = autoregressive(0.8)
    others = {"t": np.arange(300), "flat": 1.0, "noise": autoregressive(0, seed=1), "none": np.nan}
    others["id"] = [f"row {row}" for row in range(300)]
    others["tags"] = [[row] for row in range(300)]
    expected = length(frame({"y": y}))
    assert length(frame({**others, "y": y * 1e7})) == expected > length(frame(others))
    assert length(frame({"y": np.where(np.arange(300) == 7, np.nan, y)})) == pytest.approx(
        expected, abs=1
    )
    assert length(frame({"y": np.where(y > 0, "up", "down")})) == length(frame({"y": y > 0})) > 5


def test_an_index_orders_the_rows_and_the_original_data(frame):
    y, shuffle = autoregressive(0.8), np.random.default_rng(0).permutation(300)
    ordered = tq.block_bootstraps(frame({"y": y}), seed=1)
    mixed = tq.block_bootstraps(frame({"y": y[shuffle], "t": shuffle}), index="t", seed=1)
    drawn = [tq.analysis(boots["splits"][3])["y"].to_list() for boots in (ordered, mixed)]
    assert drawn[0] == drawn[1]
    assert tq.analysis(mixed._splits.apparent().cell(0))["y"].to_list() == y.tolist()


def test_rows_of_one_time_are_drawn_together_and_those_with_none_never(frame):
    data = frame({"t": np.r_[np.arange(10.0), np.arange(10.0), np.nan]})
    with pytest.warns(tq.TidyuqWarning, match='1 row of 21 .* "t"'):
        boots = tq.block_bootstraps(data, 20, index="t", block_length=3, seed=1)
    counts = weights(boots)
    assert np.array_equal(counts[:, :10], counts[:, 10:20])
    assert (counts.sum(axis=1) == 20).all()
    assert not any(20 in {*split.in_id, *split.out_id} for split in boots["splits"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_length": 8}, "from 1 to 7, not 8"),
        ({"block_length": 2.5}, "whole number"),
        ({"block_length": 0.5, "method": "stationary"}, "from 1 to 7, not 0.5"),
        ({"method": "tapered"}, '"stationary"'),
        ({}, "Give a `block_length`"),
        ({"index": "day", "block_length": 1}, "single time"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.block_bootstraps(frame({"y": autoregressive(0, 8), "day": 1}), **options)
