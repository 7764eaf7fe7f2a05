import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from support import as_pandas, by_key, values

import tidyuq as tq
from tidyuq.intervals.sets import adaptive_scores

CLASSES = list("abcd")
COLUMNS = [f".pred_{one}" for one in CLASSES]


def rows(n, seed, tied=False):
    random = np.random.default_rng(seed)
    p = random.dirichlet([2, 1, 0.7, 0.4], n)
    p = random.multinomial(8, p) / 8 if tied else p
    y = np.take(CLASSES, random.multinomial(1, p).argmax(axis=1))
    return pd.DataFrame(p, columns=COLUMNS).assign(y=y)


def sets_of(result):
    return [
        None if one is None or one is np.nan else list(one) for one in result[".pred_set"].to_list()
    ]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lac_matches_mapie(frame):
    from mapie.classification import SplitConformalClassifier

    train, cal, new = rows(200, 0), rows(99, 1), rows(50, 2)
    model = LogisticRegression().fit(train[COLUMNS], train["y"])
    peer = SplitConformalClassifier(model, 0.8).conformalize(cal[COLUMNS], cal["y"])
    members = peer.predict_set(new[COLUMNS])[1][:, :, 0]
    cal, new = (
        frame(pd.DataFrame(model.predict_proba(one[COLUMNS]), columns=COLUMNS).assign(y=one["y"]))
        for one in (cal, new)
    )
    found = sets_of(tq.set_conformal(cal, "y").predict(new, level=0.8))
    assert found == [np.array(CLASSES)[one].tolist() for one in members]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("score", ["lac", "aps", "raps"])
def test_sets_equal_brute_force(frame, score, by_class, tied):
    def score_of(p, label):
        own = p[CLASSES.index(label)]
        penalty = 0.25 * max((p > own).sum() + 1 - 2, 0) if score == "raps" else 0
        return 1 - own if score == "lac" else p[p > own].sum() + penalty

    cal, new = rows(200, 1, tied), rows(60, 2, tied)
    scores = np.array(
        [score_of(*one) for one in zip(cal[COLUMNS].to_numpy(), cal["y"], strict=True)]
    )
    limits = {}
    for label in CLASSES:
        own = np.sort(scores[cal["y"] == label] if by_class else scores)
        limits[label] = own[math.ceil((len(own) + 1) * 0.875) - 1]
    expected = [
        [one for one in CLASSES if score_of(p, one) <= limits[one]] for p in new[COLUMNS].to_numpy()
    ]
    sets = tq.set_conformal(
        frame(cal), "y", score=score, by_class=by_class, penalty=0.25, unpenalized=2
    )
    result = sets.predict(frame(new[COLUMNS[::-1]]), level=0.875)
    assert sets_of(result) == expected
    assert values(result, ".set_size").tolist() == list(map(len, expected))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_aps_has_mapies_scores_and_at_its_threshold_its_sets():
    from mapie.classification import SplitConformalClassifier

    train, cal, new = rows(200, 0), rows(99, 1), rows(50, 2)
    model = LogisticRegression().fit(train[COLUMNS], train["y"])
    peer = SplitConformalClassifier(model, 0.8, conformity_score="aps", random_state=1)
    peer.conformalize(cal[COLUMNS], cal["y"])
    # MAPIE always takes a random share of the class's own probability off its calibration scores.
    draws = 1 - np.random.RandomState(1).uniform(size=99)
    scores = 1 + adaptive_scores(model.predict_proba(cal[COLUMNS]), draws, 0, 1)
    own = scores[np.arange(99), model.classes_.searchsorted(cal["y"])]
    np.testing.assert_allclose(own, peer._mapie_classifier.conformity_scores_.ravel())
    members = 1 + adaptive_scores(model.predict_proba(new[COLUMNS]), None, 0, 1) <= np.sort(own)[79]
    np.testing.assert_array_equal(members, peer.predict_set(new[COLUMNS])[1][:, :, 0])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("score", ["lac", "aps", "raps", "randomised aps", "randomised raps"])
def test_holding_out_each_row_in_turn_covers_exactly_as_the_proof_counts(score, tied):
    # Romano, Sesia and Candès (2020), theorem 1: of 40 exchangeable rows, 36 have a score within
    # the 36th smallest of the others', and more only by ties.
    data, options = rows(40, 3, tied), {"randomize": " " in score, "seed": 1}
    held = 0
    for row in range(40):
        sets = tq.set_conformal(data.drop(row), "y", score=score.split()[-1], **options)
        held += data["y"][row] in sets_of(sets.predict(data.loc[[row]], level=0.9))[0]
    assert held >= 36 if tied else held == 36


def test_sets_hold_labels_even_one_absent_from_calibration(frame):
    cal = frame({"y": [10, 30] * 10, ".pred_10": 0.4, ".pred_20": 0.2, ".pred_30": 0.4})
    new = frame({".pred_10": [0.1, 0.5], ".pred_20": [0.8, 0.0], ".pred_30": [0.1, 0.5]})
    assert sets_of(tq.set_conformal(cal, "y").predict(new)) == [[20], [10, 30]]


@pytest.mark.parametrize("tiny", [0.01, 1e-30])
def test_aps_gives_a_certain_class_alone(frame, tiny):
    cal = frame({"y": list("abc") * 10, ".pred_a": 1 - 2 * tiny, ".pred_b": tiny, ".pred_c": tiny})
    new = frame({".pred_a": [0], ".pred_b": [1], ".pred_c": [0]})
    assert sets_of(tq.set_conformal(cal, "y", score="aps").predict(new)) == [["b"]]


@pytest.mark.parametrize("score", ["aps", "raps"])
def test_randomised_sets_cover_closely_and_repeat(score):
    cal, new = rows(5000, 1), rows(5000, 2)
    plain = tq.set_conformal(cal, "y", score=score).augment(new, level=0.3)
    sets = tq.set_conformal(cal, "y", score=score, randomize=True, seed=1)
    result = sets.augment(new, level=0.3)
    assert tq.set_metrics(plain, "y")["coverage"].item() > 0.55
    assert tq.set_metrics(result, "y")["coverage"].item() == pytest.approx(0.3, abs=0.025)
    backwards = pickle.loads(pickle.dumps(sets)).predict(new[::-1], level=0.3)
    assert sets_of(backwards)[::-1] == sets_of(result)
    other = tq.set_conformal(cal, "y", score=score, randomize=True, seed=2).predict(new, level=0.3)
    assert sets_of(other) != sets_of(result)


def test_per_class_sets_cover_the_rare_classes_of_hpc(backend):
    split = tq.initial_validation_split(
        tq.datasets.hpc(backend=backend), prop=(0.3, 0.35), strata="class", seed=1
    )
    flow = tq.workflow("class ~ .", RandomForestClassifier(25, min_samples_leaf=5))
    fit = flow.fit(tq.training(split), seed=1)
    cal, test = fit.augment(tq.validation(split)), fit.augment(tq.testing(split))
    pooled, apart = (
        by_key(
            tq.set_metrics(sets.augment(test, level=0.9), "class", by="class"),
            "class",
            "coverage_upper",
        )
        for sets in (tq.set_conformal(cal, "class", by_class=one) for one in (False, True))
    )
    assert list(apart) == ["VF", "F", "M", "L"]
    assert min(apart.values()) > 0.9 > min(pooled.values())


def test_a_class_with_too_few_rows_is_in_every_set(frame):
    cal = frame({"y": ["a"] * 30 + ["b"] * 2, ".pred_a": 0.9})
    with pytest.warns(tq.TidyuqWarning, match='holds "b".*9 calibration rows of each class'):
        result = tq.set_conformal(cal, "y", by_class=True).predict(
            frame({".pred_b": [0, 1]}), level=0.9
        )
    assert sets_of(result) == [["a", "b"], ["b"]]


def test_a_column_with_another_name_is_about_the_event(frame):
    cal = frame({"y": ["ill", "well"] * 10, "p": [0.8, 0.2] * 10})
    sets = tq.set_conformal(cal, "y", "p", event="ill")
    assert sets_of(sets.predict(frame({"p": [0.9]}))) == [["ill"]]


@pytest.mark.parametrize("score", ["lac", "aps"])
def test_missing_and_no_rows(frame, score):
    sets = tq.set_conformal(frame(rows(100, 1)), "y", score=score)
    new = frame(rows(2, 2).assign(**{".pred_a": lambda data: data[".pred_a"] * [np.nan, 1]}))
    result = sets.predict(new, level=[0.8, 0.9])
    assert as_pandas(result).isna().sum().tolist() == [2, 2, 0]
    assert sets.predict(new.head(0)).shape == (0, 3)


def test_polars_dtype_does_not_depend_on_the_rows():
    sets = tq.set_conformal(pl.DataFrame({"y": [0, 1] * 10, ".pred_1": [0.1, 0.9] * 10}), "y")
    result = sets.predict(pl.DataFrame({".pred_1": [0.5]}))
    assert result.rows() == [([], 0, 0.95)]
    assert result.schema[".pred_set"] == pl.List(pl.Int64)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": "set"}, {}, "Rename that class"),
        ({".pred_a": 50}, {}, "percentages"),
        ({}, {"score": "top"}, "`score`"),
        ({}, {"randomize": True}, '`score="aps"`'),
        ({}, {"score": "raps", "penalty": -1}, "`penalty`"),
    ],
)
def test_bad_input_is_named(frame, change, options, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.set_conformal(frame(rows(30, 1).assign(**change)), "y", **options)


def test_new_rows_without_probabilities_are_told_to_add_them(frame):
    with pytest.raises(tq.TidyuqError, match=r"no column \".pred_a.*fit.augment"):
        tq.set_conformal(frame(rows(30, 1)), "y").predict(frame({"x": [1]}))


def test_a_calibration_row_with_no_class_is_left_out(frame):
    cal = rows(30, 1)
    with pytest.warns(tq.TidyuqWarning, match="10 rows of 30"):
        sets = tq.set_conformal(frame(cal.assign(y=cal["y"].mask(cal.index < 10))), "y")
    whole = tq.set_conformal(cal[10:], "y")
    assert sets_of(sets.predict(cal, level=0.7)) == sets_of(whole.predict(cal, level=0.7))


@pytest.mark.filterwarnings("ignore:`level=0.1` asks")
def test_sets_of_many_classes_hold_those_above_the_threshold(frame):
    random = np.random.default_rng(1)
    chances, y = random.dirichlet(np.full(40, 0.1), 199), random.integers(40, size=199)
    data = frame({"y": y, **{f".pred_{at}": one for at, one in enumerate(chances.T)}})
    threshold = np.sort(chances[np.arange(199), y])[-20]
    found = tq.set_conformal(data, "y").predict(data, level=0.1)[".pred_set"]
    expected = [np.flatnonzero(row >= threshold).tolist() for row in chances]
    assert [list(one) for one in found] == expected
