"""The guard against calibrating on training rows refuses when it is sure, and otherwise warns."""

import pickle

import numpy as np
import pytest

import tidyuq as tq

LINE = tq.workflow("y ~ x", tq.linear_reg())


def noisy(n, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return {"x": x, "y": x + noise}


@pytest.mark.parametrize("copies", [2, 3])
def test_rows_are_noticed_when_the_training_table_had_copies(frame, copies):
    rows = noisy(200)
    fit = LINE.fit(frame({name: np.tile(one, copies) for name, one in rows.items()}))
    with pytest.raises(tq.TidyuqError, match="shares 100%"):
        tq.int_conformal_split(frame(rows), fit)


def test_new_counts_of_the_same_items_are_not_taken_for_training_rows(frame):
    random = np.random.default_rng(1)
    price = random.uniform(1, 50, 2000).round(2)
    train, cal = (frame({"x": price, "y": random.poisson(0.5, 2000)}) for _ in range(2))
    assert "2,000 calibration rows" in repr(tq.int_conformal_split(cal, LINE.fit(train)))


def test_training_rows_with_counts_among_new_items_get_a_warning(frame):
    data = frame({"x": noisy(1500)["x"], "y": np.random.default_rng(1).poisson(0.5, 1500)})
    with pytest.warns(tq.TidyuqWarning, match="shares 50%.*if these rows were trained on"):
        tq.int_conformal_split(data[500:], LINE.fit(data[:1000]))


def test_training_rows_with_counts_are_refused_when_all_of_them_match(frame):
    data = frame({"x": noisy(500)["x"], "y": np.random.default_rng(1).poisson(0.5, 500)})
    with pytest.raises(tq.TidyuqError, match="shares 100%"):
        tq.int_conformal_split(data[100:200], LINE.fit(data))


def test_a_large_fit_keeps_a_bounded_sample_that_still_notices(frame):
    data = frame(noisy(300_000))
    fit = LINE.fit(data)
    assert len(pickle.dumps(fit)) < 100_000
    with pytest.raises(tq.TidyuqError, match="shares 100%"):
        tq.int_conformal_split(data[:1000], fit)
    assert "1,000 calibration rows" in repr(tq.int_conformal_split(frame(noisy(1000, 1)), fit))
