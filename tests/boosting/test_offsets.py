"""A formula's offset, as a booster's base margin, initial score or baseline."""

import numpy as np
import pandas as pd
import pytest
from boosting_support import LIBRARIES, bare, booster
from scipy.special import expit, logit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import values

import tidyuq as tq

POISSON = {
    "xgboost": {"objective": "count:poisson", "max_depth": 2},
    "lightgbm": {"objective": "poisson", "num_leaves": 4},
    "catboost": {"loss_function": "Poisson"},
}
CLAIMS = "claims ~ x + offset(log(years))"
every_library = pytest.mark.parametrize("library", LIBRARIES)


def policies(n=2000):
    random = np.random.default_rng(0)
    x, years = random.integers(2, size=n), random.uniform(1, 300, n)
    shift = random.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "years": years,
            "claims": random.poisson(years * 0.01 * (1 + x)),
            "shift": shift,
            "y": 50 + x + 10 * shift + random.normal(size=n),
            "lapse": np.where(random.random(n) < expit(2 * shift + x - 1), "left", "stayed"),
        }
    )


DATA = policies()
RATES = DATA.groupby("x")["claims"].sum() / DATA.groupby("x")["years"].sum()
NEW = {"x": [0, 1, 0, 1], "years": [1, 1, 100, 100], "shift": [0, 0, 1, 1]}


@every_library
@pytest.mark.parametrize("stopping", [{}, {"early_stopping_rounds": 10}])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_counts_follow_the_exposure(frame, tmp_path, library, stopping, steps):
    model = booster(library, trees=100, **POISSON[library], **stopping)
    flow = tq.workflow(CLAIMS, make_pipeline(*steps, model) if steps else model)
    tq.save(flow.fit(frame(DATA), seed=1), tmp_path / "fit.tq")
    found = values(tq.load(tmp_path / "fit.tq").predict(frame(NEW)), ".pred")
    np.testing.assert_allclose(found[:2], RATES, rtol=0.08 if stopping else 0.01)
    np.testing.assert_allclose(found[2:], 100 * found[:2])


@every_library
def test_a_few_trees_start_from_the_overall_rate(library):
    fit = tq.workflow(CLAIMS, booster(library, trees=1, **POISSON[library])).fit(DATA)
    assert fit.predict(DATA)[".pred"].sum() == pytest.approx(DATA["claims"].sum(), rel=0.02)


@every_library
def test_an_offset_to_a_mean_is_taken_from_the_outcome(library):
    found = tq.workflow("y ~ x + offset(10 * shift)", bare(library)).fit(DATA).predict(DATA)
    rest = bare(library).fit(DATA[["x"]], DATA["y"] - 10 * DATA["shift"])
    expected = rest.predict(DATA[["x"]]) + 10 * DATA["shift"]
    np.testing.assert_allclose(found[".pred"], expected, atol=1e-3)


@every_library
@pytest.mark.parametrize(("event", "sign"), [("left", 2), ("stayed", -2)])
def test_an_offset_is_in_log_odds_of_the_event(library, event, sign):
    formula, new = f"lapse ~ x + offset({sign} * shift)", pd.DataFrame(NEW)
    found, expected = (
        logit(tq.workflow(formula, model, event=event).fit(DATA).augment(new)[".pred_left"])
        for model in (booster(library, "Classifier", 80), tq.logistic_reg())
    )
    np.testing.assert_allclose(found, expected, atol=0.03)


@every_library
def test_resamples_ensembles_and_intervals_carry_the_offset(library):
    model = booster(library, trees=40, **POISSON[library])
    flow, new = tq.workflow(CLAIMS, model), pd.DataFrame(NEW)
    averaged = tq.workflow(CLAIMS, tq.ensemble(model, members=2, bootstrap=True)).fit(DATA, seed=1)
    fits = tq.fit_resamples(tq.vfold_cv(DATA, 2, seed=1), flow)
    quantiles = tq.int_conformal_quantile(
        DATA[1000:], flow.fit(DATA[:1000]), train_data=DATA[:1000], model=booster(library)
    )
    for predictor in (averaged, tq.int_conformal_cv(fits), quantiles):
        np.testing.assert_allclose(predictor.predict(new)[".pred"][2:], 100 * RATES, rtol=0.15)


@every_library
def test_an_offset_for_several_classes_is_refused(library):
    flow = tq.workflow("size ~ x + offset(shift)", booster(library, "Classifier"))
    with pytest.raises(tq.TidyuqError, match="takes an offset for two classes"):
        flow.fit(DATA.assign(size=DATA["claims"].clip(0, 2)))


@every_library
def test_a_booster_that_was_fitted_elsewhere_is_told_its_offset(frame, library):
    argument = {"xgboost": "base_margin", "lightgbm": "init_score", "catboost": "baseline"}[library]
    model = bare(library, trees=100, **POISSON[library])
    model.fit(DATA[["x"]], DATA["claims"], **{argument: np.log(DATA["years"] / 100)})
    found = tq.prefit(model, "claims", offset="log(years / 100)").predict(frame(NEW))
    np.testing.assert_allclose(values(found, ".pred"), np.r_[RATES, 100 * RATES], rtol=0.01)


@every_library
def test_simulated_counts_follow_the_exposure(library):
    flow = tq.workflow(CLAIMS, booster(library, trees=40, **POISSON[library]))
    for split in tq.parametric_bootstraps(DATA, flow, times=2, seed=1)["splits"]:
        totals = tq.analysis(split).groupby(DATA["years"] > 150)[["claims", "years"]].sum()
        np.testing.assert_allclose(totals["claims"] / totals["years"], RATES.mean(), rtol=0.12)
