"""`optimism`, against brute force and theory."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from support import as_pandas, linear_columns

import tidyuq as tq


def noise(n, p):
    random = np.random.default_rng(1)
    return {f"x{at}": random.normal(size=n) for at in range(p)} | {"y": np.arange(n) % 2}


def test_every_column_matches_brute_force(frame):
    columns = linear_columns(40)
    x, size, w = columns["x1"], np.exp(columns["x1"] / 2 + columns["y"] / 3), np.arange(40) % 3
    boots = tq.bootstraps(frame({"x": x, "size": size, "w": w}), 30, seed=1)

    def predicted(rows):
        return np.exp(np.polyval(np.polyfit(x[rows], np.log(size[rows]), 1, w=w[rows] ** 0.5), x))

    def mae(fitted_on, scored_on):
        return np.average(np.abs(size - predicted(fitted_on))[scored_on], weights=w[scored_on])

    everything = np.arange(40)
    pairs = [(split.in_id, split.out_id) for split in boots["splits"]]
    apparent = mae(everything, everything)
    excess = np.mean([mae(rows, rows) - mae(rows, everything) for rows, _ in pairs])
    unseen = np.mean([mae(*pair) for pair in pairs])
    chance = np.average(np.abs(size[:, None] - predicted(everything)), weights=np.outer(w, w))
    share = 0.632 / (1 - 0.368 * (unseen - apparent) / (chance - apparent))

    line = tq.workflow("log(size) ~ x", tq.linear_reg())
    found = tq.optimism(
        tq.fit_resamples(boots, line, metrics=tq.mae, weights=tq.sampling_weights("w"))
    )
    assert as_pandas(found).iloc[0].to_dict() == pytest.approx(
        {
            ".metric": "mae",
            ".estimator": "standard",
            "apparent": apparent,
            "optimism": excess,
            "corrected": apparent - excess,
            "out_of_bag": unseen,
            "boot_632_plus": (1 - share) * apparent + share * unseen,
            "n": 30,
        }
    )


def test_a_smooth_model_on_noise_is_corrected_to_chance_without_a_warning(frame):
    fits = tq.bootstraps(frame(noise(300, 8)), 100, seed=1).pipe(
        tq.fit_resamples, tq.workflow("y ~ .", tq.logistic_reg())
    )
    found = as_pandas(tq.optimism(fits)).set_index(".metric")
    assert found["apparent"]["roc_auc"] > 0.55
    assert found["corrected"]["roc_auc"] == pytest.approx(0.5, abs=0.04)
    np.testing.assert_allclose(found["out_of_bag"], tq.collect_metrics(fits)["mean"])


def test_a_forest_on_noise_is_at_chance_out_of_bag_and_has_no_corrected_value():
    forest = tq.workflow("y ~ .", RandomForestClassifier(20))
    boots = tq.bootstraps(pd.DataFrame(noise(200, 5)), 12, seed=1)
    with pytest.warns(tq.TidyuqWarning, match='"roc_auc" does not hold for this model'):
        found = tq.optimism(tq.fit_resamples(boots, forest, metrics=tq.roc_auc)).iloc[0]
    assert np.isnan([found["optimism"], found["corrected"]]).all()
    assert [found["out_of_bag"], found["boot_632_plus"]] == pytest.approx([0.5, 0.5], abs=0.1)


def test_632_plus_sees_through_the_nearest_neighbour():
    nearest = tq.workflow("y ~ .", KNeighborsClassifier(1))
    boots = tq.bootstraps(pd.DataFrame(noise(1000, 2)), 10, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="does not hold"):
        found = tq.optimism(tq.fit_resamples(boots, nearest, metrics=tq.accuracy)).iloc[0]
    assert found["apparent"] == 1
    assert found["boot_632_plus"] == pytest.approx(0.5, abs=0.05)


def test_resamples_that_leave_nothing_out_are_kept_for_intervals_but_not_out_of_bag(frame):
    boots = tq.group_bootstraps(frame(linear_columns()), "g", 200, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x1", tq.linear_reg()), metrics=tq.rmse)
    assessed = sum(len(split.out_id) > 0 for split in boots["splits"])
    with pytest.warns(tq.TidyuqWarning, match=f"{200 - assessed} of 200 resamples give no"):
        assert tq.optimism(fits)["n"][0] == assessed
    with pytest.warns(tq.TidyuqWarning, match="only 3 clusters"):
        assert list(tq.int_pctl(fits)[".n"]) == [200, 200]


def test_small_out_of_bag_sets_are_pooled(frame):
    boots = tq.bootstraps(frame(linear_columns(20)), 50, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x1", tq.linear_reg()), metrics=tq.rmse)
    rows = as_pandas(tq.collect_predictions(fits))
    expected = np.sqrt(np.mean((rows["y"] - rows[".pred"]) ** 2))
    assert tq.optimism(fits)["out_of_bag"][0] == pytest.approx(expected)


def test_incomplete_rows_are_left_out(frame):
    columns = linear_columns()
    columns["x1"][:3] = np.nan
    line = tq.workflow("y ~ x1", tq.linear_reg())
    with pytest.warns(tq.TidyuqWarning, match="Left out 3 rows"):
        fits = tq.bootstraps(frame(columns), 20, seed=1).pipe(tq.fit_resamples, line)
    np.testing.assert_allclose(tq.optimism(fits)["out_of_bag"], tq.collect_metrics(fits)["mean"])


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("undated", [0, 3])
def test_blocks_give_the_same_values_for_rows_in_any_order(frame, undated):
    rows = pd.DataFrame(linear_columns()).assign(day=np.r_[[np.nan] * undated, undated:60])

    def of(data):
        boots = tq.block_bootstraps(frame(data), 20, index="day", block_length=5, seed=1)
        found = tq.optimism(tq.fit_resamples(boots, tq.workflow("y ~ x1", tq.linear_reg())))
        return as_pandas(found)[["apparent", "optimism", "out_of_bag"]]

    np.testing.assert_allclose(of(rows[::-1]), of(rows[undated:]))


def test_unsuitable_fits_are_refused(frame):
    data, margins = frame(linear_columns()), tq.workflow("event ~ x1", LinearSVC())
    with pytest.raises(tq.TidyuqError, match="need bootstrap resamples"):
        tq.optimism(tq.fit_resamples(tq.vfold_cv(data, 2, seed=1), margins))
    with pytest.raises(tq.TidyuqError, match="needs probabilities"):
        tq.optimism(tq.fit_resamples(tq.bootstraps(data, 2, seed=1), margins, metrics=tq.roc_auc))


@pytest.mark.parametrize("seed", range(8))
def test_least_squares_on_a_few_rows_of_noise_is_not_said_to_memorise(seed):
    rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(20, 4)), columns=list("abcy"))
    boots = tq.bootstraps(rows, 200, seed=1)
    found = tq.optimism(
        tq.fit_resamples(boots, tq.workflow("y ~ .", tq.linear_reg()), metrics=tq.rsq)
    )
    assert (found["corrected"] < found["apparent"]).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_probabilities_that_are_not_numbers_get_no_auc(frame):
    boots = tq.bootstraps(frame(linear_columns()), 5, seed=1)
    fits = tq.fit_resamples(boots, tq.workflow("event ~ 1", GaussianNB()), metrics=tq.roc_auc)
    with pytest.warns(tq.TidyuqWarning, match="predict missing values"):
        found = as_pandas(tq.optimism(fits))
    assert found[["apparent", "corrected", "out_of_bag"]].isna().all(axis=None)
