"""Weights mean what their kind says, and groups and result keys stay apart."""

import numpy as np
import pytest
from contract_data import N_ROWS, assert_same, differ
from contract_examples import each, taking, usual_frames
from support import as_pandas, make_frame

import tidyuq as tq


def is_weighted(example):
    return "weights" in example.parameters and example.name != "cal_estimate_none"


@each(lambda example: is_weighted(example) and "resampled" not in example.traits)
def test_counts_of_0_and_2_delete_and_double_a_row(example, backend):
    rows = example.rows("w")
    found = example.frames(make_frame(rows, backend), weights=tq.frequency_weights("w"))
    expected = example.frames(rows.loc[rows.index.repeat(rows["w"])], new_data=rows)
    assert_same(found, expected, rtol=1e-5)


@each(is_weighted)
@pytest.mark.filterwarnings("ignore:The bounds are infinite")
def test_weights_change_the_result_and_ones_do_not(example):
    rows, weights = example.rows("w"), tq.sampling_weights("w")
    uneven = rows.assign(w=rows["w"] ** 3 * np.linspace(0.2, 5, len(rows)))
    ones, weighted = (
        example.frames(one, weights=weights)[:1] for one in (rows.assign(w=1), uneven)
    )
    assert differ(weighted, ones)
    counted = tq.frequency_weights("w")
    same = (
        ones if "resampled" in example.traits else example.frames(rows.assign(w=1), weights=counted)
    )
    assert_same(same[:1], usual_frames(example.name)[:1], ignore=["w"])


@each(is_weighted)
def test_a_factor_on_sampling_weights_changes_nothing(example):
    rows, weights = example.rows("w"), tq.sampling_weights("w")
    small, large = (
        example.frames(rows.assign(w=rows["w"] * factor), weights=weights) for factor in (0.01, 300)
    )
    assert_same(small, large, ignore=["w"], rtol=1e-5)


@each(is_weighted)
def test_bare_whole_numbers_are_refused_unless_their_kind_makes_no_difference(example):
    rows = example.rows("w")
    try:
        found = example.frames(rows, weights="w")
    except tq.TidyuqError as error:
        assert "sampling_weights" in str(error)  # noqa: PT017
        return
    for kind in (tq.sampling_weights, tq.frequency_weights):
        assert_same(found, example.frames(rows, weights=kind("w")), rtol=1e-5)


@taking("weights")
def test_negative_weights_are_refused(example):
    with pytest.raises(tq.TidyuqError, match='"w".*from -1'):
        example.frames(example.rows("w").assign(w=lambda rows: rows["w"] - 1), weights="w")


def has_own_groups(example):
    is_direct = not {"resampled", "splits"} & example.traits and "plot" not in example.name
    return "by" in example.parameters and is_direct


@each(has_own_groups)
def test_each_group_gets_what_it_would_get_alone(example, backend):
    rows = example.rows("site")
    found = as_pandas(example.frames(make_frame(rows, backend), by="site")[0])
    sites = found["site"] if "site" in found else rows["site"]
    for site, own in rows.groupby("site"):
        assert_same([found[sites == site]], example.frames(own), ignore=["site"])


def mixture(example, key):
    first, second = (0.5, 0.75) if key == ".level" else ("one", "other")
    return example.rows().assign(**{key: np.resize([first, second], N_ROWS)}), second


@each(lambda example: "keyed" in example.traits)
def test_metrics_tables_and_plots_keep_result_keys_apart(example):
    for key in (".type", ".method", ".level"):
        rows, second = mixture(example, key)
        (found,) = example.frames(rows)
        (alone,) = example.frames(rows[rows[key] == second])
        own = found[found[key].astype(str) == str(second)]
        assert len(own) == len(alone)
        if "plot" not in example.name:
            assert_same([own], [alone])


@each(lambda example: "predicts" in example.traits and "x" not in example.columns)
def test_what_learns_from_predictions_refuses_a_mixture(example):
    for key in (".type", ".method"):
        with pytest.raises(tq.TidyuqError, match=f'"{key}".*"one", "other"'):
            example.frames(mixture(example, key)[0])
