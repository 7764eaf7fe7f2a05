"""Intervals and sets grow with their level, and probabilities add up."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from contract_examples import each
from hypothesis import given
from hypothesis import strategies as st
from property_support import LEVELS, SEEDS, quickly, rows

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")


def assert_nested(result):
    blocks = [block for _, block in result.groupby(".level")]
    assert len(blocks) > 1
    for inner, outer in pairwise(blocks):
        if ".pred_set" in result:
            pairs = zip(inner[".pred_set"], outer[".pred_set"], strict=True)
            assert all(set(smaller) <= set(larger) for smaller, larger in pairs)
            continue
        ends = [
            block.filter(regex=end).to_numpy()
            for end in ("lower$", "upper$")
            for block in (outer, inner)
        ]
        outer_lower, inner_lower, outer_upper, inner_upper = ends
        assert inner_lower.size
        assert not (outer_lower > inner_lower).any()
        assert not (inner_lower > inner_upper).any()
        assert not (inner_upper > outer_upper).any()


@each(lambda example: "intervals" in example.traits and "level" not in example.parameters)
@quickly(5)
@given(data=rows(), levels=LEVELS)
def test_intervals_and_sets_for_new_rows_nest_as_the_level_rises(example, data, levels):
    data = data[list(example.columns)]
    assert_nested(example.run(data).predict(data, level=levels))


@each(lambda example: example.name.startswith(("int_pctl", "int_t", "int_bca", "reg_", "compare_")))
@quickly(5)
@given(data=rows(), levels=LEVELS)
def test_confidence_intervals_nest_as_the_level_rises(example, data, levels):
    assert_nested(example.run(data[list(example.columns)], level=levels))


@each(lambda example: example.name.startswith("cal_estimate") and "label" in example.columns)
@quickly(8)
@given(seed=SEEDS, n_classes=st.integers(2, 5), sharpness=st.sampled_from([0.02, 0.3, 5]))
def test_calibrated_probabilities_sum_to_1(example, seed, n_classes, sharpness):
    random = np.random.default_rng(seed)
    is_binary = example.name.endswith(("venn_abers", "logistic", "prior"))
    classes = list("abcde")[: 2 if is_binary else n_classes]
    shares = random.dirichlet([sharpness] * len(classes), 80)
    predictions = pd.DataFrame(shares, columns=[f".pred_{name}" for name in classes])
    calibrator = example.run(predictions[:40].assign(label=np.resize(classes, 40)))
    found = calibrator.predict(predictions)[predictions.columns].to_numpy()
    assert (found >= 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-12)
