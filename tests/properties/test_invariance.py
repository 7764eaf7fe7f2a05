"""What must not change an answer, on generated rows and for every public function."""

import pickle

import numpy as np
import pytest
from contract_data import assert_same, frames_of
from contract_examples import each
from hypothesis import given
from property_support import SEEDS, quickly, rows
from support import make_frame

import tidyuq as tq

# Few rows draw many warnings, which have their own tests.
pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")

# The rows' order decides these functions' draws, or is their subject.
FOLLOW_THE_ORDER = ("ensemble", "cal_estimate_isotonic_boot", "int_conformal_quantile:model")


def ignores_order(example):
    draws_rows = {"splits", "resampled", "row_wise", "torch"} & example.traits
    return not draws_rows and "plot" not in example.name and example.name not in FOLLOW_THE_ORDER


@each(lambda example: "torch" not in example.traits and "plot" not in example.name)
@quickly(3)
@given(data=rows())
def test_pandas_equals_polars_and_pickling_changes_nothing(example, data):
    data = data[list(example.columns)]
    in_polars = make_frame(data, "polars")
    copy = pickle.loads(pickle.dumps(example.run(in_polars)))
    assert_same(frames_of(copy, in_polars), example.frames(data))


@each(ignores_order)
@quickly(3)
@given(data=rows(), seed=SEEDS)
def test_the_order_of_rows_does_not_matter(example, data, seed):
    data = data[list(example.columns)]
    shuffled = data.iloc[np.random.default_rng(seed).permutation(len(data))]
    assert_same(example.frames(shuffled, new_data=data), example.frames(data), rtol=1e-5)


@each(lambda example: "weights" in example.parameters and ignores_order(example))
@quickly(3)
@given(data=rows())
def test_frequency_weights_equal_repeated_rows(example, data):
    data = data[[*example.columns, "w"]]
    repeated = data.loc[data.index.repeat(data["w"])]
    expected = example.frames(repeated, new_data=data)
    assert_same(example.frames(data, weights=tq.frequency_weights("w")), expected, rtol=1e-5)


@each(lambda example: "predicts" in example.traits and "x" not in example.columns)
@quickly(3)
@given(data=rows())
def test_saving_changes_nothing(example, data, tmp_path_factory):
    data, path = data[list(example.columns)], tmp_path_factory.getbasetemp() / "saved.json"
    made = example.run(data)
    tq.save(made, path)
    assert_same([tq.load(path).predict(data)], [made.predict(data)], rtol=0)
