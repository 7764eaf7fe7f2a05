"""Net benefit, the parts of a score, corrected curves, and the scale for rare events."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import binom
from sklearn.ensemble import RandomForestClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, log_loss
from support import as_pandas, values

import tidyuq as tq


def rows_of(n, seed=0, centre=-0.5, slope=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(centre, 1.5, n)
    return pd.DataFrame({"y": (random.random(n) < expit(slope * x)) * 1, ".pred_1": expit(x)})


def test_net_benefit_is_the_same_alone_along_thresholds_and_in_the_plot(frame):
    rows, cuts = rows_of(300), np.array([0.1, 0.4, 0.7])
    y, acts = rows["y"].to_numpy(), rows[".pred_1"].to_numpy() >= cuts[:, None]
    odds = cuts / (1 - cuts)
    expected = (acts * y).mean(axis=1) - (acts * (1 - y)).mean(axis=1) * odds
    data = frame(rows)
    alone = [tq.net_benefit(data, "y", threshold=one)[".estimate"].item() for one in cuts]
    along = tq.threshold_perf(data, "y", thresholds=cuts, metrics=tq.net_benefit)
    drawn = tq.plot_decision_curve(data, "y", thresholds=cuts).data.set_index(".series")
    for found in (alone, values(along, ".estimate"), drawn.loc["model", ".estimate"]):
        assert_allclose(found, expected)
    assert_allclose(drawn.loc["act on all", ".estimate"], y.mean() - (1 - y.mean()) * odds)


def test_the_parts_of_a_score_are_scikit_learns_scores_of_three_forecasts(frame):
    rows = rows_of(400, slope=0.4).round(2).clip(0, 1).query("0 < `.pred_1` < 1")
    y, p = rows["y"], rows[".pred_1"]
    found = tq.cal_decompose(frame(rows), "y", metrics=[tq.brier_class, tq.mn_log_loss], seed=1)
    best, constant = IsotonicRegression().fit_transform(p, y), np.full(len(y), y.mean())
    for (_, row), score in zip(
        as_pandas(found).iterrows(), [brier_score_loss, log_loss], strict=True
    ):
        own, least, flat = (score(y, one) for one in (p, best, constant))
        assert_allclose(
            list(row[".estimate":"uncertainty"]), [own, own - least, flat - least, flat]
        )
        assert row["p.value"] == 0.001


@pytest.mark.parametrize("kind", ["plain", "weighted", "repeated", "pooled"])
def test_the_p_value_is_uniform_for_calibrated_probabilities(kind):
    p_values = []
    for seed in range(100):
        rows, options = rows_of(5000 if kind == "pooled" else 200, seed), {}
        if kind == "weighted":
            rows["w"], options = np.resize([0.1, 0.5, 4.5], 200), {"weights": "w"}
        if kind == "repeated":
            rows = pd.concat([rows.assign(**{".row": range(200)})] * 4)
        p_values.append(
            tq.cal_decompose(rows, "y", times=9, seed=seed, **options)["p.value"].item()
        )
    low, high = binom.interval(0.999, 100, 0.3)
    assert low <= np.count_nonzero(np.array(p_values) <= 0.3) <= high


def test_the_corrected_curve_is_that_of_new_rows():
    random, errors = np.random.default_rng(0), []
    slopes = np.r_[1, np.zeros(11)]
    for seed in range(12):
        x, new = random.normal(size=(150, 12)), random.normal(size=(4000, 12))
        data = (
            pd.DataFrame(x).add_prefix("x").assign(y=(random.random(150) < expit(x @ slopes)) * 1)
        )
        model = tq.workflow("y ~ .", tq.logistic_reg())
        fits = tq.fit_resamples(tq.bootstraps(data, 40, seed=seed), model)
        curve = tq.cal_table_optimism(fits, smooth=False)
        p = model.fit(data).augment(pd.DataFrame(new).add_prefix("x"))[".pred_1"].to_numpy()
        true = sm.GLM(expit(new @ slopes), sm.add_constant(logit(p)), sm.families.Binomial()).fit()
        rises = [np.ptp(logit(curve[name])) for name in ("apparent", "prob", "estimate")]
        errors.append(np.divide(rises[:2], rises[2]) - true.params[1])
    apparent, corrected = np.mean(errors, axis=0)
    assert apparent > 0.3
    assert abs(corrected) < 0.1


def test_a_model_that_memorises_has_no_corrected_curve():
    data = rows_of(150).rename(columns={".pred_1": "x"})
    forest = tq.workflow("y ~ x", RandomForestClassifier(10))
    with pytest.raises(tq.TidyuqError, match="memorises.*cal_plot_logistic"):
        tq.cal_plot_optimism(tq.fit_resamples(tq.bootstraps(data, 15, seed=1), forest))


def test_a_few_certain_predictions_do_not_stretch_the_band_from_0_to_1():
    rows = rows_of(200)
    rows.loc[:2, ["y", ".pred_1"]] = [[1, 1e-16], [0, 1e-15], [0, 1 - 1e-15]]
    curve = tq.cal_table_logistic(rows, "y")
    assert (curve["upper"] - curve["lower"]).max() < 0.5


def test_a_rare_event_is_spread_over_the_bins_and_the_axis():
    rows = rows_of(20_000, centre=-6.3)
    assert tq.cal_table_breaks(rows, "y", binning="width")["total"].max() > 19_000
    for table in (tq.cal_table_breaks, tq.cal_table_windowed):
        assert table(rows, "y")["total"].max() < 8000
    costs = tq.threshold_perf(rows, "y", costs={"fn": 50, "fp": 1})
    for plot in (
        tq.cal_plot_breaks(rows, "y"),
        tq.plot_decision_curve(rows, "y"),
        tq.plot_thresholds(costs),
    ):
        axes = plot.draw().axes[-1]
        ticks = {one.get_text(): one.get_position()[0] for one in axes.get_xticklabels()}
        low, high = axes.get_xlim()
        assert 0.3 < (ticks["1%"] - low) / (high - low) < 0.7
