"""Areas under curves need only an order, so any score will do."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as peer
from sklearn.svm import LinearSVC
from support import linear_columns, values

import tidyuq as tq

DATA = pd.DataFrame(linear_columns(200))
POINTS = np.round(600 + 50 * DATA["x1"])
AREAS = tq.metric_set(tq.roc_auc, tq.pr_auc)


@pytest.mark.parametrize("name", [".score", "points"])
@pytest.mark.parametrize("event", ["yes", "no"])
def test_the_area_of_any_score(frame, name, event):
    found = tq.roc_auc(frame(DATA.assign(**{name: POINTS})), "event", name, event=event)
    assert found[".estimate"][0] == pytest.approx(
        peer.roc_auc_score(DATA["event"] == event, POINTS)
    )
    assert found[".event"][0] == event


def test_scores_give_what_probabilities_in_their_order_do(frame):
    scores = frame(DATA.assign(**{".score": POINTS}))
    chances = frame(DATA.assign(**{".pred_yes": expit((POINTS - 600) / 50)}))
    found, expected = (
        values(AREAS(one, "event", by="g"), ".estimate") for one in (scores, chances)
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("event", [None, "b"])
def test_a_score_for_each_of_several_classes(frame, event):
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], 200).T
    found, expected = (
        AREAS(
            frame(
                {
                    "g": DATA["g"],
                    **{stem + name: one for name, one in zip("abc", given, strict=True)},
                }
            ),
            "g",
            event=event,
        )
        for stem, given in ((".score_", np.log(chances)), (".pred_", chances))
    )
    np.testing.assert_allclose(values(found, ".estimate"), values(expected, ".estimate"))


def test_a_model_with_no_probabilities_is_scored_by_its_margins():
    flow = tq.workflow("event ~ x1 + x2", LinearSVC(), event="no")
    fits = tq.fit_resamples(tq.vfold_cv(DATA, 3, seed=1), flow, metrics=tq.roc_auc)
    folds = tq.collect_predictions(fits).groupby("id")
    expected = np.mean(
        [peer.roc_auc_score(one["event"] == "no", one[".score"]) for _, one in folds]
    )
    assert tq.collect_metrics(fits, conf_level=0.9)["mean"][0] == pytest.approx(expected)
    assert expected > 0.6


def test_other_metrics_still_need_probabilities():
    with pytest.raises(tq.TidyuqError, match="must hold probabilities"):
        tq.metric_set(tq.roc_auc, tq.brier_class)(DATA.assign(points=POINTS), "event", "points")


def test_a_confidence_interval_for_the_area_of_a_score():
    boots = tq.bootstraps(DATA.assign(chance=expit(DATA["x1"].round(1))), seed=1)
    rounded = tq.bootstraps(DATA.assign(points=DATA["x1"].round(1) * 50), seed=1)
    found = tq.int_bca(rounded, tq.roc_auc, truth="event", estimate="points")
    pd.testing.assert_frame_equal(
        found, tq.int_bca(boots, tq.roc_auc, truth="event", estimate="chance")
    )
