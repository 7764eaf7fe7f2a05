import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from support import as_pandas, linear_columns, reference, values, zero_model_rows

import tidyuq as tq

LINE = tq.workflow("y ~ x1 + x2", tq.linear_reg())
X = ["x1", "x2"]


def bounds(result):
    return np.array([values(result, ".pred_lower"), values(result, ".pred_upper")])


def upper_at_zero(frame, columns, level, new=None, **options):
    intervals = tq.int_conformal_split(frame(columns), truth="y", **options)
    result = intervals.predict(
        frame({**(new or {}), ".pred": 0.0} if new else {".pred": [0.0]}), level=level
    )
    return values(result, ".pred_upper").tolist()


def three_sets():
    return [pd.DataFrame(linear_columns(n, seed)) for seed, n in enumerate([80, 101, 12])]


def test_bounds_match_r(frame):
    data = reference("regression_input")
    train, cal, test = (
        frame(data[data["set"] == name].drop(columns="set")) for name in ("train", "cal", "test")
    )
    fit = tq.workflow("y ~ .", tq.linear_reg()).fit(train)
    result = tq.int_conformal_split(cal, fit).predict(test.head(25), level=0.9)
    expected = reference("regression_intervals").query("method == 'split'")
    np.testing.assert_allclose(bounds(result), bounds(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("n", "level", "rank"),
    [(6, 0.8, 6), (9, 0.9, 9), (99, 0.55, 55), (99, 0.9, 90), (9, 0.9000000000000004, 9)],
)
def test_rank_is_exact_with_and_without_equal_ratios(frame, n, level, rank):
    assert upper_at_zero(frame, zero_model_rows(n), level) == [rank]
    weighted = {**zero_model_rows(n), "w": 0.1}
    assert upper_at_zero(frame, weighted, level, {"w": [0.1]}, likelihood_ratio="w") == [rank]


@pytest.mark.parametrize(("score", "needed"), [("absolute", 9), ("signed", 19)])
def test_too_few_rows_give_infinite_bounds(frame, score, needed):
    with pytest.warns(tq.TidyuqWarning, match=f"needs {needed} rows"):
        assert upper_at_zero(frame, zero_model_rows(6), 0.9, score=score) == [np.inf]


def test_missing_outcome_is_left_out_and_counted(frame):
    with pytest.warns(tq.TidyuqWarning, match="1 row of 20"):
        assert upper_at_zero(frame, {"y": [*range(1, 20), np.nan], ".pred": 0}, 0.9) == [18]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("score", ["absolute", "signed"])
def test_bounds_match_mapie(frame, score):
    from mapie.conformity_scores import AbsoluteConformityScore
    from mapie.regression import SplitConformalRegressor

    train, cal, new = three_sets()
    model = LinearRegression().fit(train[X], train["y"])
    peer = SplitConformalRegressor(model, 0.8, AbsoluteConformityScore(sym=score == "absolute"))
    expected = peer.conformalize(cal[X], cal["y"]).predict_interval(new[X])[1][:, :, 0].T
    intervals = tq.int_conformal_split(frame(cal), LINE.fit(frame(train)), score=score)
    np.testing.assert_allclose(bounds(intervals.predict(frame(new), level=0.8)), expected)


def test_signed_scores_follow_a_bias(frame):
    intervals = tq.int_conformal_split(frame(zero_model_rows(19)), truth="y", score="signed")
    assert bounds(intervals.predict(frame({".pred": [0]}), level=0.8)).tolist() == [[2], [18]]


def test_normalised_scores_by_group_match_crepes(frame):
    from crepes import ConformalRegressor

    _, cal, new = (one.assign(**{".pred": one["x1"]}, s=np.exp(one["x2"])) for one in three_sets())
    peer = ConformalRegressor().fit(
        (cal["y"] - cal[".pred"]).to_numpy(), sigmas=cal["s"].to_numpy(), bins=cal["g"].to_numpy()
    )
    expected = peer.predict_int(
        new[".pred"].to_numpy(), new["s"].to_numpy(), new["g"].to_numpy(), confidence=0.83
    )
    intervals = tq.int_conformal_split(
        frame(cal), truth="y", score="normalized", spread="s", by="g"
    )
    np.testing.assert_allclose(bounds(intervals.predict(frame(new), level=0.83)), expected.T)


@pytest.mark.parametrize("own", [True, False])
def test_spread_from_the_model_or_a_second_one_equals_that_column(frame, own):
    train, cal, new = three_sets()
    fit = tq.workflow("y ~ x1 + x2", BayesianRidge()).fit(frame(train))
    errors = train.assign(error=abs(train["y"] - values(fit.predict(frame(train)), ".pred")))
    second = tq.workflow("log(error) ~ x1", KNeighborsRegressor()).fit(frame(errors))

    def with_column(data):
        sd = fit.model.predict(data[X].to_numpy(), return_std=True)[1]
        return frame(data.assign(s=sd if own else values(second.predict(data), ".pred")))

    by_column = tq.int_conformal_split(with_column(cal), fit, score="normalized", spread="s")
    by_model = tq.int_conformal_split(
        frame(cal), fit, score="normalized", spread=None if own else second
    )
    result = bounds(by_model.predict(frame(new)))
    np.testing.assert_allclose(result, bounds(by_column.predict(with_column(new))))
    assert np.ptp(result[1] - result[0]) > 0.01


def test_negative_spread_from_a_second_model_is_raised_to_a_floor(frame):
    second = tq.workflow("e ~ x", tq.linear_reg()).fit(frame({"x": [0, 1, 2], "e": [0, 1, 2]}))
    cal = {**zero_model_rows(19), "x": 1.0}
    found = upper_at_zero(frame, cal, 0.9, {"x": [2, -5]}, score="normalized", spread=second)
    assert found == pytest.approx([36, 0.9])


def test_second_model_may_not_learn_from_the_calibration_rows(frame):
    cal = frame({**zero_model_rows(30), "x": np.arange(30), "e": np.arange(1.0, 31)})
    second = tq.workflow("e ~ x", tq.linear_reg()).fit(cal)
    with pytest.raises(tq.TidyuqError, match="shares 100% of its rows"):
        tq.int_conformal_split(cal, truth="y", score="normalized", spread=second)


def test_unseen_and_small_groups_are_infinite_or_pooled(frame):
    cal = {**zero_model_rows(19), "g": ["big"] * 15 + ["small"] * 4}
    new = {"g": ["small", "big", "unseen"]}
    with pytest.warns(tq.TidyuqWarning, match='2 groups .g = "small"; g = "unseen".'):
        assert upper_at_zero(frame, cal, 0.9, new, by="g") == [np.inf, 15, np.inf]
    assert upper_at_zero(frame, cal, 0.9, new, by="g", small_groups="pool") == [18, 15, 18]


def test_likelihood_ratios_give_the_weighted_quantile(frame):
    cal = {**zero_model_rows(4), "w": [4, 3, 2, 1]}
    with pytest.warns(tq.TidyuqWarning, match="infinite in 1 row"):
        found = upper_at_zero(frame, cal, 0.6, {"w": [1, 4, 6, 7, np.nan]}, likelihood_ratio="w")
    np.testing.assert_equal(found, [2, 3, 4, np.inf, np.nan])


def test_likelihood_ratios_restore_coverage_under_shift():
    random = np.random.default_rng(1)

    def rows(shift):
        x = random.normal(shift, 1, 20_000)
        return pd.DataFrame(
            {"y": np.exp(x) * random.normal(size=len(x)), ".pred": 0, "w": np.exp(x)}
        )

    cal, new = rows(0), rows(1)
    plain, weighted = (
        tq.int_conformal_split(cal, truth="y", likelihood_ratio=ratio).augment(new, level=0.9)
        for ratio in (None, "w")
    )
    assert tq.int_metrics(plain, "y")["coverage"].item() < 0.75
    assert tq.int_metrics(weighted, "y")["coverage"].item() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("rows", [slice(0, 100), slice(99, None, -1), slice(0, 30), slice(0, 250)])
def test_training_rows_are_refused(frame, rows):
    data = pd.DataFrame(linear_columns(250))
    with pytest.raises(tq.TidyuqError, match="with the training data"):
        tq.int_conformal_split(frame(data[rows]), LINE.fit(data[:100]))


@pytest.mark.parametrize("distinct", [2, 10, 40])
def test_data_with_repeated_rows_passes(frame, distinct):
    random = np.random.default_rng(distinct)
    train, cal = (
        frame({"x": one[0], "y": one[1]}) for one in random.integers(0, distinct, (2, 2, 600))
    )
    fit = tq.workflow("y ~ x", tq.linear_reg()).fit(train)
    assert "600 calibration rows" in repr(tq.int_conformal_split(cal, fit))


def test_ames_gets_intervals_in_dollars_and_by_neighbourhood(backend):
    ames = tq.datasets.ames(backend=backend)
    train, cal, test = ames[0::3], ames[1::3], ames[2::3]
    fit = tq.workflow("log10(Sale_Price) ~ .", tq.linear_reg()).fit(train)
    with pytest.warns(tq.TidyuqWarning) as caught:  # noqa: PT031
        intervals = tq.int_conformal_split(cal, fit, by="Neighborhood")
        result = intervals.augment(test, level=0.9)
        figures = as_pandas(tq.int_metrics(result, "Sale_Price", by="Neighborhood"))
    assert any('Neighborhood = "Blueste"' in str(one.message) for one in caught)
    bounded = figures[(figures["n_infinite"] == 0) & (figures["n"] > 0)]
    assert 0 < len(bounded) < len(figures)
    assert bounded["width"].between(15_000, 300_000).all()
    assert np.average(bounded["coverage"], weights=bounded["n"]) == pytest.approx(0.91, abs=0.03)


def test_intervals_ignore_later_edits_and_pickle(frame):
    cal = pd.DataFrame(zero_model_rows(19))
    intervals = tq.int_conformal_split(cal, truth="y")
    cal["y"] = 0
    result = pickle.loads(pickle.dumps(intervals)).predict(frame({".pred": [0]}), level=0.9)
    assert values(result, ".pred_upper") == [18]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": None}, "either `fit`, or `truth`"),
        ({"fit": "y"}, 'truth="y"'),
        ({"truth": "yy"}, 'Did you mean "y"'),
        ({"score": "scaled"}, "`score` must be one of"),
        ({"score": "normalized"}, "Give `spread`"),
        ({"spread": "y"}, 'needs `score="normalized"`'),
        ({"score": "normalized", "spread": ".pred"}, "must be above 0, but holds 0"),
        ({"likelihood_ratio": "negative"}, "holds -1"),
        ({"small_groups": "drop"}, "`small_groups`"),
    ],
)
def test_bad_arguments_are_named(frame, options, message):
    cal = frame({**zero_model_rows(19), "negative": -1})
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_conformal_split(cal, **{"truth": "y", **options})


def test_mixed_predictions_and_classifiers_are_refused(frame):
    with pytest.raises(tq.TidyuqError, match='".method" .* "a", "b"'):
        tq.int_conformal_split(
            frame({**zero_model_rows(20), ".method": ["a", "b"] * 10}), truth="y"
        )
    train, cal, _ = map(frame, three_sets())
    with pytest.raises(tq.TidyuqError, match="set_conformal"):
        tq.int_conformal_split(cal, tq.workflow("event ~ x1", tq.logistic_reg()).fit(train))


def test_calibration_rows_get_the_floor_under_the_spread_too(frame):
    second = tq.workflow("size ~ x", tq.linear_reg()).fit(
        frame({"x": [0, 1, 2], "size": [0, 1, 2]})
    )
    cal = frame({"x": [1, 1, -1], "y": [1, 2, 3], ".pred": 0})
    intervals = tq.int_conformal_split(cal, truth="y", score="normalized", spread=second)
    result = intervals.predict(cal.head(1), level=0.75)
    assert values(result, ".pred_upper") == pytest.approx([3 / 0.05])


def test_a_row_with_no_spread_is_left_out(frame):
    cal = frame({**zero_model_rows(20), "sd": [1.0] * 19 + [np.nan]})
    with pytest.warns(tq.TidyuqWarning, match='1 row of 20.*"sd"'):
        intervals = tq.int_conformal_split(cal, truth="y", score="normalized", spread="sd")
    assert values(intervals.predict(cal.head(1), level=0.9), ".pred_upper") == [18]


def test_training_rows_are_found_at_the_end_of_a_long_table_and_among_repeats():
    long = pd.DataFrame(linear_columns(12_000))
    repeated = pd.DataFrame({"x1": np.arange(60) % 2, "y": np.arange(60) % 5})
    for cal, train in [(long, long[6000:]), (repeated, repeated)]:
        with pytest.raises(tq.TidyuqError, match="with the training data"):
            tq.int_conformal_split(cal, tq.workflow("y ~ x1", tq.linear_reg()).fit(train))


@pytest.mark.parametrize(("shared", "is_refused"), [(11, False), (30, True)])
def test_a_few_rows_may_repeat_by_chance(frame, shared, is_refused):
    rows = {"x": np.arange(100.0), "y": np.sqrt(np.arange(100.0))}
    train, cal = (
        {name: one[at : at + 50] for name, one in rows.items()} for at in (0, 50 - shared)
    )
    fit = tq.workflow("y ~ x", tq.linear_reg()).fit(frame(train))
    with pytest.raises(tq.TidyuqError, match="shares 60%") if is_refused else nullcontext():
        assert "50 calibration rows" in repr(tq.int_conformal_split(frame(cal), fit))


def test_training_rows_are_known_with_their_columns_in_another_order(frame):
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 3)), columns=["a", "y", "b"])
    fit = tq.workflow("y ~ a + b", tq.linear_reg()).fit(frame(rows))
    with pytest.raises(tq.TidyuqError, match="shares 100%"):
        tq.int_conformal_split(frame(rows[["b", "a", "y"]]), fit)


@pytest.mark.parametrize("method", ["predict", "augment"])
def test_results_do_not_share_the_memory_of_the_prediction_column(backend, method):
    centre = np.arange(30.0)
    rows = {"y": centre + 1, ".pred": centre}
    data = pd.DataFrame(rows, copy=False) if backend == "pandas" else pl.DataFrame(rows)
    found = getattr(tq.int_conformal_split(data, truth="y"), method)(data)
    centre += 100
    assert list(found[".pred"]) == list(range(30))
