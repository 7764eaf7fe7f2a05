"""Weights and repeated rows, in conformal ranks and in the bounds on coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.dummy import DummyRegressor
from support import as_pandas, values

import tidyuq as tq


def rows(n, seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, n))
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "w": np.exp(np.abs(y) / 2),
            "n": random.integers(4, size=n),
            "ratio": np.exp(x / 2),
            "g": random.choice(["a", "b"], n),
            "class": random.choice(["u", "v"], n),
            ".pred_u": random.random(n),
            "centre": 0.0,
            "low": -1.0,
            "high": 1.0,
        }
    )


CAL, NEW, TRAIN = rows(60, 1), rows(8, 2), rows(40, 3)
SAMPLING, COUNTS = tq.sampling_weights("w"), tq.frequency_weights("n")
LINE = tq.workflow("y ~ x", tq.linear_reg())


def split(cal, **options):
    return tq.int_conformal_split(cal, truth="y", estimate="centre", **options)


METHODS = {
    "split": split,
    "signed by group": lambda cal, **options: split(cal, score="signed", by="g", **options),
    "shifted": lambda cal, **options: split(cal, likelihood_ratio="ratio", **options),
    "quantile": lambda cal, **options: tq.int_conformal_quantile(
        cal, truth="y", lower="low", upper="high", level=0.7, **options
    ),
    "sets": lambda cal, **options: tq.set_conformal(cal, "class", **options),
    "sets by class": lambda cal, **options: tq.set_conformal(
        cal, "class", by_class=True, **options
    ),
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def assert_same(one, other, new=NEW):
    pd.testing.assert_frame_equal(*(made.predict(new, level=0.7) for made in (one, other)))


def bound(scores, weights, own, level):
    """The least score that, with those below it, holds `level` of all the weight."""
    needed = level * (np.sum(weights) + own)
    return min((one for one in scores if weights[scores <= one].sum() >= needed), default=np.inf)


def own_weights(new, weights):
    usual = np.average(weights, weights=weights)
    return new["w"].fillna(usual) if "w" in new else np.full(len(new), usual)


NEW_FRAMES = [NEW, NEW.drop(columns="w"), NEW.assign(w=NEW["w"].mask(NEW.index < 3))]
each_new = pytest.mark.parametrize("new", NEW_FRAMES, ids=["weighted", "no column", "some"])


@each_new
def test_split_ranks_count_the_new_rows_weight_or_that_of_a_random_member(frame, new):
    found = split(frame(CAL), weights=SAMPLING).predict(frame(new), level=0.8)
    expected = [bound(CAL["y"].abs(), CAL["w"], own, 0.8) for own in own_weights(new, CAL["w"])]
    np.testing.assert_allclose(values(found, ".pred_upper"), expected)


def test_sampling_weights_and_likelihood_ratios_multiply():
    both = [one.assign(both=one["w"] * one["ratio"]) for one in (CAL, NEW)]
    found = split(CAL, weights=SAMPLING, likelihood_ratio="ratio")
    assert_same(found, split(both[0], likelihood_ratio="both"), both[1])


def test_sets_weigh_their_ranks(frame):
    new = rows(200, 4)
    found = tq.set_conformal(frame(CAL), "class", weights=SAMPLING).predict(frame(new), level=0.6)
    scores = -CAL[".pred_u"].where(CAL["class"] == "u", 1 - CAL[".pred_u"])
    least = -np.array([bound(scores, CAL["w"], own, 0.6) for own in new["w"]])
    expected = 1 * (new[".pred_u"] >= least) + (1 - new[".pred_u"] >= least)
    np.testing.assert_array_equal(values(found, ".set_size"), expected)


@each_method
def test_a_constant_factor_changes_nothing(method):
    equal, scaled = (method(CAL.assign(w=one), weights=SAMPLING) for one in (0.3, 1e3 * CAL["w"]))
    assert_same(equal, method(CAL), NEW.assign(w=0.3))
    assert_same(scaled, method(CAL, weights=SAMPLING), NEW.drop(columns="w"))


@each_method
def test_counts_give_what_the_expanded_table_gives(frame, method):
    counted, expanded = method(frame(CAL), weights=COUNTS), method(tq.uncount(CAL, "n"))
    assert_same(counted, expanded)
    assert repr(counted) == repr(expanded)


@each_method
def test_importance_weights_are_ignored_and_bare_whole_numbers_refused(method):
    assert_same(method(CAL, weights=tq.importance_weights("w")), method(CAL))
    with pytest.raises(tq.TidyuqError, match="whole numbers.*frequency_weights"):
        method(CAL, weights="n")


def repeated(data, times=3):
    return pd.concat([data.assign(**{".row": range(len(data))})] * times, ignore_index=True)


@each_method
def test_copies_of_a_row_count_as_one(frame, method):
    cal = repeated(CAL[:27])
    assert_same(method(frame(cal)), method(CAL[:27]))
    assert_same(method(frame(cal[:-5]), weights=SAMPLING), method(CAL[:27], weights=SAMPLING))


def test_copies_do_not_make_up_for_too_few_rows(frame):
    with pytest.warns(tq.TidyuqWarning, match="needs 19 rows.*there are 10"):
        assert np.isinf(split(frame(repeated(CAL[:10]))).predict(NEW)[".pred_upper"]).all()


def test_an_unseen_group_pools_the_weights():
    pooled = split(CAL, weights=SAMPLING, by="g", small_groups="pool")
    assert_same(pooled, split(CAL, weights=SAMPLING), NEW.drop(columns="w").assign(g="c"))


@each_method
def test_a_heavy_new_row_is_unbounded_and_a_negative_one_refused(method):
    made = method(CAL, weights=SAMPLING)
    with pytest.warns(tq.TidyuqWarning, match='in 8 rows.*outweigh it.*"w"'):
        made.predict(NEW.assign(w=1e6), level=0.7)
    with pytest.raises(tq.TidyuqError, match='"w".*holds -1'):
        made.predict(NEW.assign(w=-1), level=0.7)


def test_a_fits_weights_are_inherited_where_the_rows_have_them(frame):
    fit = LINE.fit(frame(TRAIN), weights=SAMPLING)
    predicted = fit.augment(CAL)
    for cal, weights in [(CAL, SAMPLING), (CAL.drop(columns="w"), None)]:
        expected = tq.int_conformal_split(predicted, truth="y", weights=weights)
        assert_same(tq.int_conformal_split(frame(cal), fit), expected, fit.augment(NEW))


def test_quantile_learners_get_the_weights():
    fit, options = LINE.fit(TRAIN), {"model": DummyRegressor(), "level": 0.7}
    train = TRAIN.assign(n=1 * (TRAIN["y"] > 0))
    found = tq.int_conformal_quantile(CAL, fit, train_data=train, weights=COUNTS, **options)
    kept = train[train["n"] > 0]
    assert_same(
        found, tq.int_conformal_quantile(CAL, fit, train_data=kept, weights=COUNTS, **options)
    )


@each_method
@pytest.mark.parametrize("weights", [SAMPLING, COUNTS, None], ids=["sampling", "counts", "copies"])
def test_weighted_scores_are_saved(tmp_path, method, weights):
    made, path = method(CAL if weights else repeated(CAL), weights=weights), tmp_path / "x.tq"
    tq.save(made, path)
    for new in NEW_FRAMES:
        assert_same(tq.load(path), made, new)
    assert repr(tq.load(path)) == repr(made)


@each_new
@pytest.mark.parametrize("repeats", [1, 2])
def test_cv_plus_weighs_each_residual(frame, new, repeats):
    folds = tq.vfold_cv(frame(CAL), 5, repeats=repeats, seed=1)
    fits = tq.fit_resamples(folds, LINE, weights=SAMPLING)
    centres, errors, weights = [], [], []
    for fit, one in zip(fits[".fit"], fits["splits"], strict=True):
        held_out = CAL.drop(index=one.in_id)
        errors += list(abs(held_out["y"] - fit.predict(held_out)[".pred"]))
        weights += list(held_out["w"] / repeats)
        centres += [fit.predict(new)[".pred"]] * len(held_out)
    centres, errors, weights = np.array(centres).T, np.array(errors), np.array(weights)
    plus, minmax = (
        tq.int_conformal_cv(fits, method=method).predict(frame(new), level=0.8)
        for method in ("plus", "minmax")
    )
    pairs = list(zip(centres, own_weights(new, CAL["w"]), strict=True))
    for name, sign in {".pred_lower": -1, ".pred_upper": 1}.items():
        expected = [bound(sign * centre + errors, weights, own, 0.8) for centre, own in pairs]
        np.testing.assert_allclose(sign * values(plus, name), expected)
        expected = [max(sign * centre) + bound(errors, weights, own, 0.8) for centre, own in pairs]
        np.testing.assert_allclose(sign * values(minmax, name), expected)


@pytest.mark.parametrize("resample", [tq.vfold_cv, tq.bootstraps])
def test_cv_plus_with_equal_weights_is_unweighted_at_every_level(resample):
    splits, levels = resample(CAL.assign(w=0.3), 10, seed=1), [0.02, 0.5, 0.9]
    found, expected = (
        tq.int_conformal_cv(tq.fit_resamples(splits, LINE, weights=weights)).predict(
            NEW.drop(columns="w"), level=levels
        )
        for weights in (SAMPLING, None)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_cv_plus_ignores_importance_weights_and_warns_of_heavy_rows():
    folds, heavy = tq.vfold_cv(CAL, seed=1), NEW.assign(w=1e6)
    steered, sampled = (
        tq.int_conformal_cv(tq.fit_resamples(folds, LINE, weights=kind("w")))
        for kind in (tq.importance_weights, tq.sampling_weights)
    )
    pd.testing.assert_frame_equal(steered.predict(heavy), steered.predict(NEW))
    with pytest.warns(tq.TidyuqWarning, match="infinite in 8 rows"):
        assert np.isinf(sampled.predict(heavy)[[".pred_lower", ".pred_upper"]]).all(axis=None)
    assert not len(sampled.predict(NEW[:0]))


SCORED = CAL.assign(
    **{".pred_lower": -1.0, ".pred_upper": CAL[".pred_u"], ".level": 0.5, ".pred_set": [["u"]] * 60}
)
each_metric = pytest.mark.parametrize(
    ("metrics", "truth"), [(tq.int_metrics, "y"), (tq.set_metrics, "class")]
)


@each_metric
def test_metrics_of_counts_are_those_of_the_expanded_table(frame, metrics, truth):
    data = SCORED.assign(**{truth: SCORED[truth].mask(SCORED.index < 4)})
    with pytest.warns(tq.TidyuqWarning, match="Left out"):
        found, expected = (
            metrics(frame(data), truth, by="g", weights=COUNTS),
            metrics(tq.uncount(data, "n"), truth, by="g"),
        )
    pd.testing.assert_frame_equal(as_pandas(found), expected, check_dtype=False)
    with pytest.raises(tq.TidyuqError, match="whole numbers"):
        metrics(SCORED, truth, weights="n")


@each_metric
def test_copies_do_not_shorten_the_bounds_on_coverage(frame, metrics, truth):
    found, once = (metrics(frame(one), truth, by="g") for one in (repeated(SCORED), SCORED))
    for name in ("coverage", "coverage_lower", "coverage_upper"):
        np.testing.assert_allclose(values(found, name), values(once, name))


def test_bounds_on_weighted_coverage_rest_on_the_effective_sample_size(frame):
    # Kish's size is 36² / 72 = 18, of which the covered rows have five sixths.
    weights, y = np.repeat([3, 1], [6, 18]) / 7, np.repeat([0, 5], [18, 6])
    data = frame(
        {
            "y": y,
            "w": weights,
            ".pred_lower": y * 0,
            ".pred_upper": y * 0 + 1,
            ".level": np.full(24, 0.5),
        }
    )
    found = as_pandas(tq.int_metrics(data, "y", weights=SAMPLING)).iloc[0]
    expected = binomtest(15, 18).proportion_ci(method="wilsoncc")
    assert found["n"] == 24
    assert found["coverage"] == pytest.approx(5 / 6)
    assert (found["coverage_lower"], found["coverage_upper"]) == pytest.approx(expected)
