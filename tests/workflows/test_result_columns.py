"""A column belongs to its results, so that dropping or replacing it means what it says."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from contract_data import assert_same
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from support import as_pandas, linear_columns, values

import tidyuq as tq

LINE, OTHER = (tq.workflow(formula, tq.linear_reg()) for formula in ("y ~ x1", "y ~ x1 + x2 + g"))


@pytest.fixture
def data(frame):
    return frame(linear_columns())


def refitted(table, workflow):
    return table.mutate(**{".fit": tq.map("splits", lambda one: workflow.fit(tq.analysis(one)))})


@pytest.mark.parametrize(
    "validate",
    [tq.cal_validate_linear, lambda fits: tq.int_validate(fits, OTHER, methods="cv", level=0.8)],
)
def test_a_validation_keeps_the_fits(validate, data):
    fits = tq.fit_resamples(tq.vfold_cv(data, 5, seed=1), LINE)
    validated = validate(fits)
    assert ".method" in tq.collect_metrics(validated).columns
    for use in (tq.int_conformal_cv, tq.cal_estimate_linear):
        new = LINE.fit(data).augment(data)
        assert use(validated).predict(new).equals(use(fits).predict(new))


@pytest.mark.parametrize(
    ("scheme", "use"),
    [
        (tq.vfold_cv, lambda fits, data: tq.int_conformal_cv(fits).predict(data)),
        (tq.vfold_cv, lambda fits, data: tq.collect_metrics(tq.cal_validate_linear(fits))),
        (tq.bootstraps, lambda fits, data: tq.int_pctl(fits)),
        (tq.bootstraps, lambda fits, data: tq.int_boot_conf(fits).predict(data)),
        (tq.bootstraps, lambda fits, data: tq.int_boot_pred(fits).predict(data)),
        (tq.bootstraps, lambda fits, data: tq.optimism(fits)),
    ],
    ids=["cv", "calibration", "pctl", "boot_conf", "boot_pred", "optimism"],
)
def test_an_overwritten_fit_column_is_honoured(scheme, use, data):
    splits = scheme(data, 50, seed=1) if scheme is tq.bootstraps else scheme(data, 5, seed=1)
    fits, others = tq.fit_resamples(splits, LINE), tq.fit_resamples(splits, OTHER)
    for table in (refitted(fits, OTHER), fits.mutate(**{".fit": others[".fit"]})):
        assert_same([use(table, data)], [use(others, data)])


def test_fits_that_cannot_stand_together_are_refused(data):
    folds = tq.vfold_cv(data, 2, seed=1)
    logged = tq.workflow("log1p(count) ~ x1", tq.linear_reg())
    for cells, message in [
        ([1, 2], "must hold fitted workflows, but holds 1"),
        ([LINE.fit(data), logged.fit(data)], "differ in their outcome"),
        ([LINE.fit(data), None], "1 of 2 fits failed"),
    ]:
        with pytest.raises(tq.TidyuqError, match=message):
            tq.int_conformal_cv(folds.mutate(**{".fit": cells}))


def test_a_column_that_is_dropped_or_replaced_is_gone(data):
    fits = tq.fit_resamples(tq.vfold_cv(data, 5, seed=1), LINE)
    assert tq.collect_metrics(fits.select(".metrics")).equals(tq.collect_metrics(fits))
    with pytest.raises(tq.TidyuqError, match="has no fits"):
        tq.int_conformal_cv(fits.select(".metrics"))
    with pytest.raises(tq.TidyuqError, match='no results in a column ".metrics"'):
        tq.collect_metrics(fits.select(".fit"))
    with pytest.raises(tq.TidyuqError, match="unnest"):
        tq.collect_metrics(fits.mutate(**{".metrics": 1}))


@pytest.mark.parametrize(
    ("formula", "model", "peer"),
    [
        ("y ~ x1 + g", tq.linear_reg(), smf.ols),
        ("count ~ x1 + x2", tq.poisson_reg(), lambda *given: smf.poisson(*given)),
    ],
)
def test_a_batched_fit_is_built_from_its_solution(formula, model, peer, data, monkeypatch):
    fits = tq.fit_resamples(tq.bootstraps(data, 5, seed=1), tq.workflow(formula, model))
    monkeypatch.setattr(type(model), "fit", None)
    for split, fit in zip(fits["splits"], fits[".fit"], strict=True):
        found = as_pandas(tq.tidy(fit)).set_index("term").rename({"(Intercept)": "Intercept"})
        right = peer(formula, as_pandas(tq.analysis(split)).reset_index(drop=True)).fit(disp=0)
        for column, expected in {"estimate": right.params, "std.error": right.bse}.items():
            np.testing.assert_allclose(found[column], expected[found.index], rtol=1e-6)


@pytest.mark.parametrize("model", [tq.linear_reg(), DecisionTreeRegressor(min_samples_leaf=9)])
@pytest.mark.parametrize(
    "make",
    [
        lambda data, flow: tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(data), flow)),
        lambda data, flow: tq.int_boot_conf(tq.fit_resamples(tq.bootstraps(data, 9), flow)),
        lambda data, flow: tq.int_boot_conf(
            tq.fit_resamples(tq.block_bootstraps(data, 9, block_length=4), flow)
        ),
        lambda data, flow: tq.int_boot_pred(tq.fit_resamples(tq.bootstraps(data, 9), flow)),
        lambda data, flow: tq.int_conformal_full(data, flow),
        lambda data, flow: tq.int_conformal_split(data[30:], flow.fit(data[:30])),
        lambda data, flow: tq.cal_estimate_linear(tq.fit_resamples(tq.vfold_cv(data), flow)),
        lambda data, flow: tq.fit_resamples(tq.vfold_cv(data), flow)[".fit"][0],
    ],
    ids=["cv", "boot_conf", "blocks", "boot_pred", "full", "split", "calibrator", "cell"],
)
def test_what_is_deployed_holds_no_unused_column(make, model, frame):
    emails = [f"row{row}@example.com" for row in range(60)]
    data = frame(pd.DataFrame(linear_columns() | {"email": emails}, index=emails))
    assert b"@example.com" not in pickle.dumps(make(data, tq.workflow("y ~ x1", model)))


@pytest.mark.parametrize("model", [tq.linear_reg(), Ridge()])
def test_a_linear_fit_prints_its_coefficients(model, data):
    fit = tq.workflow("y ~ x1 + g", model).fit(data)
    lines = [line.split() for line in repr(fit).splitlines()[2:]]
    assert [line[0] for line in lines] == ["(Intercept)", "x1", "g[T.b]", "g[T.c]"]
    printed = [float(line[1]) for line in lines]
    np.testing.assert_allclose(printed, values(tq.tidy(fit), "estimate"), rtol=1e-3)


def test_a_result_prints_its_scores(data):
    validated = tq.cal_validate_linear(tq.fit_resamples(tq.vfold_cv(data, 5, seed=1), LINE))
    *_, head, before, after = (line.split() for line in repr(validated).splitlines())
    assert (head[-1], before[1], after[1]) == ("rmse", "uncalibrated", "calibrated")
    means = values(tq.collect_metrics(validated), "mean")
    np.testing.assert_allclose([float(before[-1]), float(after[-1])], means, rtol=1e-3)
    assert after[-1] in validated._repr_html_()


def test_printing_scores_only_the_first_bootstraps_and_never_fails(data):
    assert "of the first 25 splits" in repr(tq.fit_resamples(tq.bootstraps(data, seed=1), LINE))
    assert "scores" not in repr(tq.fit_resamples(tq.permutations(data, "y", 5, seed=1), LINE))


def test_a_metric_takes_a_result_as_it_takes_its_predictions(frame):
    data = frame(tq.datasets.concrete())
    models = {name: tq.workflow(f"age ~ {name}", tq.linear_reg()) for name in ("water", "cement")}
    weights = tq.sampling_weights("coarse_aggregate")
    fits = tq.fit_resamples(tq.vfold_cv(data, 3, seed=1), models, weights=weights)
    rows = tq.collect_predictions(fits)
    errors = np.abs(np.asarray(rows["age"] - rows[".pred"])).reshape(2, -1)
    expected = np.average(errors, axis=1, weights=np.asarray(rows["coarse_aggregate"])[:1030])
    found = tq.mae(fits)
    assert found[".config"].to_list() == ["water", "cement"]
    np.testing.assert_allclose(found[".estimate"], expected)
