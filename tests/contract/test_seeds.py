"""One seed gives one answer, and global state is never touched."""

import pickle
import random
import warnings

import joblib
import numpy as np
import pytest
from contract_data import assert_same, differ, frames_of
from contract_examples import each, taking, usual_frames

import tidyuq as tq


def is_random(example):
    return "seed" in example.parameters and "fixed" not in example.traits


@each(is_random)
def test_another_seed_gives_another_answer(example):
    assert differ(example.frames(example.rows(), seed=2), usual_frames(example.name))


@each(is_random)
def test_a_seed_that_is_not_given_is_drawn_once_and_stored(example):
    data = example.rows()
    with warnings.catch_warnings(action="ignore"):  # this draw could be any
        result = example.run(data, seed=None)
        copy = pickle.loads(pickle.dumps(result))
        assert_same(frames_of(result, data), frames_of(copy, data), rtol=0)


@each(is_random)
def test_a_seed_is_a_whole_number(example):
    for seed in (-1, 0.5, "one", np.random.default_rng(0)):
        with pytest.raises(tq.TidyuqError, match="`seed`"):
            example.frames(example.rows(), seed=seed)


@taking("n_jobs")
def test_workers_give_the_same_answer(example):
    with joblib.parallel_config(backend="threading"):
        found = example.frames(example.rows(), n_jobs=2)
    assert_same(found, usual_frames(example.name))


@each()
def test_a_call_repeats_silently_and_leaves_global_state_alone(example, capsys):
    def state():
        _, keys, *rest = np.random.get_state()  # noqa: NPY002
        return random.getstate(), keys.tolist(), rest, list(warnings.filters), np.geterr()

    expected = usual_frames(example.name)  # importing a library may add its own filters
    before = state()
    assert_same(example.frames(example.rows()), expected, rtol=0)
    assert state() == before
    assert capsys.readouterr() == ("", "")
