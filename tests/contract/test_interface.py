"""Signatures, and the objects that functions return."""

import dataclasses
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from contract_data import PREDICTORS, assert_same, contents, frames_of
from contract_examples import EXAMPLES, each, usual_frames, usual_result
from support import make_frame

import tidyuq as tq

PUBLIC = sorted({"map", *(name for name in tq.__all__ if inspect.isfunction(getattr(tq, name)))})
SHARED_OPTIONS = {"level": 0.95, **dict.fromkeys(["by", "weights", "event", "seed", "n_jobs"])}
OTHER_SPELLINGS = {"alpha", "random_state", "sample_weight", "pos_label", "control", "apparent"}
ONE_LEVEL = ("int_conformal_quantile", "plot_", "add_")
TABLES = {"data", "cal_data", "cal_predictions", "predictions", "resamples", "fits"}


def test_every_public_function_has_an_example():
    assert sorted({name.partition(":")[0] for name in EXAMPLES}) == PUBLIC


@pytest.mark.parametrize("name", PUBLIC)
def test_the_table_comes_first_and_each_idea_has_one_keyword(name):
    parameters = inspect.signature(getattr(tq, name)).parameters
    assert not TABLES & set(list(parameters)[1:])
    assert not OTHER_SPELLINGS & set(parameters)
    for option in SHARED_OPTIONS.keys() & set(parameters):
        assert parameters[option].kind is inspect.Parameter.KEYWORD_ONLY
        # A fitted step may have been built for another level, which then stands.
        own = {"level": None} if name == "add_step" else {}
        assert parameters[option].default == (SHARED_OPTIONS | own)[option]


@each()
def test_a_result_is_a_frame_a_plot_or_an_immutable_object_that_pipes_and_pickles(example, backend):
    result = usual_result(example.name, backend)
    assert isinstance(result, PREDICTORS) == ("predicts" in example.traits)
    if "plot" in example.name or hasattr(result, "dtypes"):
        return
    assert result.pipe(lambda one, other: (one, other), 2) == (result, 2)
    assert " at 0x" not in repr(result)
    assert len(repr(result).splitlines()) <= 15
    with pytest.raises(AttributeError):
        setattr(result, dataclasses.fields(result)[0].name, None)
    data = make_frame(example.rows(), backend)
    copy = pickle.loads(pickle.dumps(result))
    assert_same(frames_of(copy, data), usual_frames(example.name, backend), rtol=0)


@each(lambda one: "predicts" in one.traits)
def test_what_predicts_is_saved_and_loaded(example, backend, tmp_path):
    tq.save(usual_result(example.name, backend), tmp_path / "saved.tq")
    found = frames_of(tq.load(tmp_path / "saved.tq"), make_frame(example.rows(), backend))
    assert_same(found, usual_frames(example.name, backend), rtol=0)


@each(lambda example: "predicts" in example.traits)
def test_augment_adds_the_columns_of_predict(example, backend):
    predictor, data = usual_result(example.name, backend), make_frame(example.rows("site"), backend)
    predicted, augmented = contents([predictor.predict(data)]), contents([predictor.augment(data)])
    assert list(augmented)[: data.shape[1]] == list(contents([data]))
    for key, column in (contents([data]) | predicted).items():
        np.testing.assert_array_equal(augmented[key], column)


@each(lambda example: "level" in example.parameters and not example.name.startswith(ONE_LEVEL))
def test_a_list_of_levels_gives_what_each_gives_alone(example):
    both, *alone = (
        example.frames(example.rows(), level=level)[-1] for level in ([0.5, 0.8], 0.5, 0.8)
    )
    for level, expected in zip((0.5, 0.8), alone, strict=True):
        assert_same([both[both[".level"] == level]], [expected])


@each(lambda example: "intervals" in example.traits and "level" not in example.parameters)
def test_intervals_and_sets_give_a_block_for_each_level(example):
    predictor, data = usual_result(example.name), example.rows().head(5)
    alone = [predictor.predict(data, level=level) for level in (0.8, 0.5)]
    pd.testing.assert_frame_equal(predictor.predict(data, level=[0.8, 0.5]), pd.concat(alone))
    assert set(predictor.predict(data)[".level"]) == {0.95}


@each(lambda one: {"level", "conf_level"} & set(one.parameters) or "intervals" in one.traits)
def test_a_level_outside_0_and_1_is_refused(example):
    for value, advice in [(95, "write 0.95"), (0, "not 0"), (1, "not 1")]:
        for option in {"level", "conf_level"} & set(example.parameters):
            with pytest.raises(tq.TidyuqError, match=f"`{option}`.*{advice}"):
                example.frames(example.rows(), **{option: value})
        if "intervals" in example.traits:
            with pytest.raises(tq.TidyuqError, match=f"`level`.*{advice}"):
                usual_result(example.name).predict(example.rows(), level=value)


@each(lambda example: "by" in example.parameters and "statistics" not in example.parameters)
def test_an_absent_grouping_column_is_refused(example):
    with pytest.raises(tq.TidyuqError, match='no column "sitte".*`by`'):
        example.frames(example.rows("site"), by="sitte")
