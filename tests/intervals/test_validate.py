import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from support import as_pandas, linear_columns

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(240))[["x1", "x2", "g", "y"]]
LINE = tq.workflow("y ~ .", tq.linear_reg())


def figures(result, metric, **options):
    found = as_pandas(tq.collect_metrics(result, **options))
    return found[found[".metric"] == metric]


def test_every_named_method_covers():
    names = ["analytic", "split", "signed", "normalized", "cv", "jackknife", "quantile", "full"]
    result = tq.int_validate(tq.vfold_cv(DATA, 3, seed=1), LINE, methods=names, level=0.8)
    coverage = figures(result, "coverage")
    assert coverage[".method"].tolist() == names
    np.testing.assert_allclose(coverage["mean"], 0.8, atol=0.1)
    assert figures(result, "width")["mean"].nunique() == len(names)


def test_figures_are_those_of_each_split_done_by_hand(frame):
    folds, levels = tq.vfold_cv(frame(DATA), 3, seed=1), [0.9, 0.5]
    result = tq.int_validate(folds, LINE, methods=["split", "analytic"], level=levels)
    by_hand = pd.concat(
        tq.assessment(split)
        .pipe(tq.int_analytic(LINE.fit(tq.analysis(split))).augment, level=levels)
        .pipe(tq.int_metrics, "y", by="g")
        .pipe(as_pandas)
        for split in folds["splits"]
    )
    for metric in ("coverage", "width", "interval_score"):
        each = figures(result, metric, by="g", summarize=False).query("`.method` == 'analytic'")
        np.testing.assert_allclose(each[".estimate"], by_hand[metric])
        means = figures(result, metric, by="g").query("`.method` == 'analytic'")
        expected = by_hand.groupby(["g", ".level"], sort=False)[metric].agg(["mean", "size", "sem"])
        np.testing.assert_allclose(means[["mean", "n", "std_err"]], expected)


def test_predictions_feed_int_metrics_and_cells_show_one_split(frame):
    result = tq.int_validate(tq.vfold_cv(frame(DATA), 3, seed=1), LINE, level=0.9)
    predictions = tq.collect_predictions(pickle.loads(pickle.dumps(result)), by="g")
    pooled = as_pandas(tq.int_metrics(predictions, "y"))
    np.testing.assert_allclose(pooled["width"], figures(result, "width")["mean"])
    rows = as_pandas(predictions)
    assert (rows["y"].to_numpy() == DATA["y"].to_numpy()[rows[".row"]]).all()
    assert result.unnest(".metrics").equals(tq.collect_metrics(result, summarize=False))
    assert result[".predictions"][0].shape == (160, 7)
    assert figures(result.head(2), "width")["n"].tolist() == [2, 2]


def test_one_seed_gives_one_answer_for_either_library(frame):
    first, again, other = (
        as_pandas(
            tq.collect_metrics(tq.int_validate(tq.vfold_cv(data, 2, seed=1), LINE, seed=seed))
        )
        for data, seed in [(DATA, None), (frame(DATA), None), (DATA, 5)]
    )
    np.testing.assert_allclose(first["mean"], again["mean"])
    assert not first.equals(other)


def test_own_function_sees_analysis_rows_and_gets_the_level():
    folds, seen = tq.vfold_cv(DATA, 2, seed=1), []

    def mine(train, workflow, level):
        seen.append((train.index.tolist(), level))
        return tq.int_analytic(workflow.fit(train))

    result = tq.int_validate(folds, LINE, methods={"own": mine, "named": "analytic"}, level=0.8)
    assert seen == [(split.in_id.tolist(), [0.8]) for split in folds["splits"]]
    assert figures(result, "width")[".method"].tolist() == ["own", "named"]
    assert figures(result, "width")["mean"].nunique() == 1


def test_copies_and_groups_stay_together_in_inner_splits():
    """A nearest neighbour that meets a row's twin makes no error, and would then never cover."""
    nearest = tq.workflow(f"y ~ {' + '.join(DATA.columns.drop('y'))}", KNeighborsRegressor(1))
    twins = pd.concat([DATA] * 3).reset_index(names="pair")
    for splits in (tq.bootstraps(DATA, 3, seed=1), tq.group_vfold_cv(twins, "pair", v=3, seed=1)):
        result = tq.int_validate(splits, nearest, level=0.6)
        np.testing.assert_allclose(figures(result, "coverage")["mean"], 0.6, atol=0.12)


def test_a_level_absent_from_the_analysis_rows_is_still_predicted():
    rare = DATA.assign(g=["rare", *DATA["g"][1:]])
    result = tq.int_validate(tq.vfold_cv(rare, 3, seed=1), tq.workflow("y ~ .", Ridge()))
    assert figures(result, "n_missing")["mean"].tolist() == [0, 0]


def test_incomplete_rows_are_counted_once(frame):
    folds = tq.vfold_cv(frame(DATA.assign(y=[np.nan, *DATA["y"][1:]])), 2, seed=1)
    with pytest.warns(tq.TidyuqWarning, match="1 row of 240") as caught:
        result = tq.int_validate(folds, LINE)
    assert len(caught) == 1
    assert figures(result, "n_missing")["mean"].tolist() == [0.5, 0.5]


def test_one_row_assessment_sets_are_pooled():
    result = tq.int_validate(tq.loo_cv(DATA[:20]), LINE, methods="analytic")
    assert figures(result, "coverage", summarize=False)["id"].tolist() == ["Pooled"]


def test_a_failed_split_is_noted_and_skipped_for_all_methods():
    def fussy(train, workflow):
        return tq.int_analytic(workflow.fit(train)) if 0 in train.index else None

    with pytest.warns(tq.TidyuqWarning, match="1 of 3 splits failed"):
        result = tq.int_validate(tq.vfold_cv(DATA, 3, seed=1), LINE, methods=["cv", fussy])
    with pytest.warns(tq.TidyuqWarning, match="Of 3 assessment sets"):
        assert figures(result, "width")["n"].tolist() == [2, 2]
    assert "returns intervals" in tq.collect_notes(result)["note"].item()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (["cv+"], "must be one of"),
        (["cv", "cv"], "different names"),
        (["analytic"], '"analytic": '),
    ],
)
def test_bad_methods_are_named(methods, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.int_validate(
            tq.vfold_cv(DATA, 2, seed=1), tq.workflow("y ~ .", Ridge()), methods=methods
        )


def test_copies_in_a_bootstrap_do_not_pass_for_further_rows():
    draws = tq.bootstraps(DATA, 3, seed=1)
    once = tq.manual_rset(DATA, [(np.unique(one.in_id), one.out_id) for one in draws["splits"]])
    drawn, distinct = (
        tq.collect_predictions(tq.int_validate(splits, LINE, methods=["analytic", "full"]))
        for splits in (draws, once)
    )
    np.testing.assert_allclose(drawn[".pred_upper"], distinct[".pred_upper"])


def test_a_quarter_of_the_rows_calibrate_and_infinite_bounds_are_counted():
    with pytest.warns(tq.TidyuqWarning, match="needs 99 rows.*there are 30"):
        result = tq.int_validate(tq.vfold_cv(DATA, 2, seed=1), LINE, methods="split", level=0.99)
    names = ["coverage", "width", "n_infinite", "n_missing"]
    assert [figures(result, name)["mean"].item() for name in names] == [1, np.inf, 120, 0]


def test_means_are_over_the_rows_that_can_be_scored():
    split = tq.manual_rset(DATA.assign(y=DATA["y"].mask(DATA.index < 40)), [(range(80, 240), None)])
    with pytest.warns(tq.TidyuqWarning, match="40 rows"):
        result = tq.int_validate(split, LINE, methods="analytic")
    expected = tq.int_metrics(tq.collect_predictions(result).dropna(), "y")
    for name in ("coverage", "width", "interval_score"):
        assert figures(result, name)["mean"].item() == pytest.approx(expected[name].item())
