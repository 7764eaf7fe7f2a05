"""Whole jobs on the shipped data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import plotnine
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.naive_bayes import GaussianNB
from support import as_pandas, by_key, values

import tidyuq as tq


def test_cells_from_a_three_way_split_to_a_validated_map(backend):
    cells = tq.datasets.cells(backend=backend)
    bayes = tq.workflow("class ~ .", GaussianNB())
    split = tq.initial_validation_split(cells, strata="class", seed=1)
    fit = bayes.fit(tq.training(split))
    held, test = fit.augment(tq.validation(split)), fit.augment(tq.testing(split))
    score = tq.metric_set(tq.roc_auc, tq.brier_class)
    auc, brier = values(score(test, "class"), ".estimate")

    platt = tq.cal_estimate_logistic(held, "class", scale="probability")
    x, new_x = (sm.add_constant(values(one, ".pred_PS")) for one in (held, test))
    glm = sm.GLM((as_pandas(held)["class"] == "PS") * 1, x, sm.families.Binomial()).fit()
    assert_allclose(values(tq.cal_apply(test, platt), ".pred_PS"), glm.predict(new_x), atol=1e-7)
    for calibrator in (platt, tq.cal_estimate_isotonic(held, "class")):
        new_auc, new_brier = values(score(tq.cal_apply(test, calibrator), "class"), ".estimate")
        assert new_brier < brier - 0.03
        assert abs(new_auc - auc) < 0.02

    validated = tq.cal_validate_beta(tq.fit_resamples(tq.vfold_cv(cells, seed=1), bayes))
    means = by_key(tq.collect_metrics(validated), ".type", "mean")
    assert means["calibrated"] < means["uncalibrated"] - 0.03
    plots = [tq.cal_plot_breaks(test, "class", num_breaks=bins) for bins in (10, 5)]
    plots.append(tq.cal_plot_breaks(tq.collect_predictions(validated), "class"))
    assert all(isinstance(plot, plotnine.ggplot) for plot in plots)
    assert len(plots[0].data) > len(plots[1].data)


def test_attrition_from_comparison_to_another_process(tmp_path):
    split = tq.initial_split(tq.datasets.attrition(), strata="Attrition", seed=1)
    bayes = tq.workflow("Attrition ~ .", GaussianNB())
    fits = tq.fit_resamples(tq.vfold_cv(tq.training(split), strata="Attrition", seed=2), bayes)
    differences = tq.compare_metrics(tq.cal_validate(fits))
    assert set(differences[".method"]) == {"logistic", "isotonic", "beta"}
    assert (differences[".upper"] < 0).all()

    calibrator = tq.cal_estimate_beta(fits)
    held_out = tq.cal_apply(tq.collect_predictions(fits), calibrator)
    performance = tq.threshold_perf(held_out, "Attrition", costs={"fn": 5, "fp": 1})
    costs = performance[performance[".metric"].str.contains("cost")]
    # With calibrated probabilities, the cheapest threshold is fp / (fp + fn).
    assert abs(costs[".threshold"].iloc[costs[".estimate"].argmin()] - 1 / 6) < 0.1

    new = bayes.fit(tq.training(split)).predict(tq.testing(split), type="prob")
    tq.save(calibrator, tmp_path / "calibrator.json")
    np.save(tmp_path / "new.npy", values(new, ".pred_Yes"))
    program = (
        "import sys, numpy as np, polars as pl, tidyuq as tq\n"
        "new = pl.DataFrame({'.pred_Yes': np.load(sys.argv[1] + '/new.npy')})\n"
        "print(tq.cal_apply(new, tq.load(sys.argv[1] + '/calibrator.json'))['.pred_Yes'].to_list())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path], cwd=Path(tq.__file__).parents[1], text=True
    )
    assert printed.strip() == str(tq.cal_apply(new, calibrator)[".pred_Yes"].tolist())


def test_hpc_log_loss_improves_with_multinomial_and_temperature(backend):
    folds = tq.vfold_cv(tq.datasets.hpc(backend=backend), strata="class", seed=1)
    fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    result = tq.cal_validate(fits, methods=["multinomial", "temperature"], metrics=tq.mn_log_loss)
    loss = by_key(tq.collect_metrics(result), ".method", "mean")
    assert loss["multinomial"] < loss["temperature"] < loss["none"] - 0.5
