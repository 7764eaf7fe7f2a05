"""One example call of every public function. The tests in contract/ apply each rule to all."""

import importlib.util
import inspect
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pytest
from contract_data import ROWS, Names, frames_of
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from support import make_frame

import tidyuq as tq


@dataclass(frozen=True)
class Example:
    """`call(function, data, names)` reaches the function from a frame of `columns`."""

    name: str
    columns: tuple[str, ...]
    call: Callable
    traits: set[str]

    @property
    def function(self):
        return getattr(tq, self.name.partition(":")[0])

    @property
    def parameters(self):
        return inspect.signature(self.function).parameters

    def rows(self, *others):
        return ROWS[list(dict.fromkeys([*self.columns, *others]))].copy()

    def run(self, data, names=None, **options):
        names = names or Names()
        usual = {"seed": 1, "event": names.event}
        usual = {name: value for name, value in usual.items() if name in self.parameters}
        return self.call(partial(self.function, **usual | options), data, names)

    def frames(self, data, names=None, new_data=None, **options):
        result = self.run(data, names, **options)
        return frames_of(result, data if new_data is None else new_data)


EXAMPLES: dict[str, Example] = {}


def add(names, columns, call, traits=""):
    """Traits say which rules reach a function, where its signature does not.

    splits: it only draws rows. resampled: its rows are drawn, so that deleting one changes the
    draw. row_wise: it returns the frame's own rows. keyed: it keeps result keys apart.
    """
    for name in names.split():
        EXAMPLES[name] = Example(name, tuple(columns.split()), call, set(traits.split()))


def each(applies=lambda example: True):
    """Runs a test on every example that a rule reaches."""
    no_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
    chosen = [
        pytest.param(one, id=one.name, marks=[no_torch] * ("torch" in one.traits))
        for one in EXAMPLES.values()
        if applies(one)
    ]
    assert chosen
    return pytest.mark.parametrize("example", chosen)


def taking(option):
    return each(lambda example: option in example.parameters)


@cache
def usual_result(name, backend="pandas"):
    return EXAMPLES[name].run(make_frame(EXAMPLES[name].rows(), backend))


@cache
def usual_frames(name, backend="pandas"):
    return frames_of(usual_result(name, backend), make_frame(EXAMPLES[name].rows(), backend))


def _line(n, model=None):
    return tq.workflow(n.formula("y", "x", "g"), model or tq.linear_reg())


def _logistic(n, model=None):
    return tq.workflow(n.formula("label", "x"), model or tq.logistic_reg(), event=n.event)


def _folds(data):
    return tq.vfold_cv(data, 3, seed=1)


def _fold_fits(data, n, model=None):
    return tq.fit_resamples(_folds(data), _line(n, model))


def _tuned(data, n, tune_grid=tq.tune_grid):
    return tune_grid(_folds(data), _line(n, _tree()), {"min_samples_leaf": [2, 3, 4]})


def _boot_fits(data, workflow):
    return tq.fit_resamples(tq.bootstraps(data, 400, seed=1), workflow)


def _other_rows(n):
    return n.spell(ROWS[["x", "g", "y"]].assign(x=ROWS["x"] + 0.001))


def _other_fit(n):
    return _line(n).fit(_other_rows(n))


def _booster():
    return GradientBoostingRegressor(loss="quantile", n_estimators=2, subsample=0.5)


def _fitted_elsewhere():
    return LinearRegression().fit(ROWS[["x"]].to_numpy(), ROWS["y"])


def _saved_and_loaded(save, load, data, n):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calibrator.json")
        save(tq.cal_estimate_isotonic(data, n.label, event=n.event), path)
        return load(path)


def _sets(data, n):
    return tq.set_conformal(data, n.label, event=n.event).augment(data, level=0.8)


def _mean_error(truth, estimate, sample_weight=None):
    return float((truth - estimate).mean())


def _class_tree():
    return ExtraTreeClassifier(max_depth=2)


def _tree():
    return ExtraTreeRegressor(max_depth=2)


REGRESSION, CLASSIFICATION = "y x g", "label x"
NUMERIC, PROBABILITIES = "y .pred", "label .pred_no .pred_yes"
BOUNDS = "y .pred .pred_lower .pred_upper .level"

# Split tables
for names, columns, call in [
    ("initial_split initial_validation_split", "y", lambda f, d, n: f(d, strata=n.y)),
    ("bootstraps mc_cv vfold_cv", "g", lambda f, d, n: f(d, 3, strata=n.g)),
    ("group_bootstraps group_mc_cv group_vfold_cv", "unit", lambda f, d, n: f(d, n.unit, 3)),
    ("group_initial_split", "unit", lambda f, d, n: f(d, n.unit)),
    ("initial_time_split", "time", lambda f, d, n: f(d, n.time)),
    ("block_bootstraps", "time", lambda f, d, n: f(d, 3, index=n.time, block_length=4)),
    ("permutations", "y g", lambda f, d, n: f(d, n.y, 3, strata=n.g)),
    ("loo_cv", "y", lambda f, d, n: f(d).head(3)),
    ("clustering_cv", "x y", lambda f, d, n: f(d, [n.x, n.y], 3)),
    ("nested_cv", "y", lambda f, d, n: f(d, partial(tq.vfold_cv, v=3), partial(tq.mc_cv, times=2))),
    ("manual_rset", "y", lambda f, d, n: f(d, [([0, 1, 2], [3]), ([3, 4], [0])])),
    ("sliding_window", "time", lambda f, d, n: f(d, index=n.time, lookback=9, step=30)),
    ("sliding_index", "time", lambda f, d, n: f(d, n.time, lookback=9, assess_stop=20, step=30)),
    ("sliding_period", "day", lambda f, d, n: f(d, n.day, "month", lookback=0)),
    ("analysis assessment", "y", lambda f, d, n: f(_folds(d)["splits"][0])),
    ("training testing", "y", lambda f, d, n: f(tq.initial_split(d, seed=1))),
    ("validation validation_set", "y", lambda f, d, n: f(tq.initial_validation_split(d, seed=1))),
    (
        "map",
        "y",
        lambda f, d, n: (
            _folds(d).mutate(held=f("splits", lambda one: one.out_id[0])).unnest("held")
        ),
    ),
]:
    add(names, columns, call, "splits")
add("parametric_bootstraps", REGRESSION, lambda f, d, n: f(d, _line(n), 3), "resampled")
add("uncount", "x count", lambda f, d, n: f(d, n.count), "splits")

# Models
add(
    "workflow",
    CLASSIFICATION,
    lambda f, d, n: f(n.formula("label", "x"), LogisticRegression()).fit(d),
)
add("variables", "y x", lambda f, d, n: tq.workflow(f(n.y, [n.x]), LinearRegression()).fit(d))
add("linear_reg", REGRESSION, lambda f, d, n: _line(n, f()).fit(d))
add("logistic_reg", CLASSIFICATION, lambda f, d, n: _logistic(n, f()).fit(d))
add("poisson_reg", "count x", lambda f, d, n: tq.workflow(n.formula("count", "x"), f()).fit(d))
add("prefit", "x", lambda f, d, n: f(_fitted_elsewhere(), n.y, [n.x]).augment(d), "row_wise")
add(
    "sampling_weights importance_weights frequency_weights",
    REGRESSION + " count",
    lambda f, d, n: _line(n).fit(d, weights=f(n.count)),
)
add(
    "add_calibration add_sets",
    CLASSIFICATION,
    lambda f, d, n: f(_logistic(n)).fit(d, seed=1),
    "resampled",
)
add(
    "add_threshold",
    CLASSIFICATION,
    lambda f, d, n: f(_logistic(n), metric=tq.j_index).fit(d, seed=1),
    "resampled",
)
add("add_intervals", REGRESSION, lambda f, d, n: f(_line(n)).fit(d, seed=1), "resampled")
add("add_range", REGRESSION, lambda f, d, n: f(_line(n), lower_limit=0).fit(d))
add(
    "add_step:intervals",
    REGRESSION,
    lambda f, d, n: f(_other_fit(n), tq.int_conformal_split(d, _other_fit(n))),
)
add("tidy glance", REGRESSION, lambda f, d, n: f(_line(n).fit(d)))
add("ensemble", REGRESSION, lambda f, d, n: _line(n, f(_tree(), members=2)).fit(d))
add("deep_ensemble", REGRESSION, lambda f, d, n: _line(n, f(members=2, epochs=1)).fit(d), "torch")
add("mc_dropout", REGRESSION, lambda f, d, n: _line(n, f(passes=3, epochs=1)).fit(d), "torch")
add(
    "training_history",
    REGRESSION,
    lambda f, d, n: f(_line(n, tq.deep_ensemble(members=2, epochs=1, seed=1)).fit(d)),
    "torch",
)

# Results of many fits
for names, columns, call in [
    ("fit_resamples", REGRESSION, lambda f, d, n: f(_folds(d), _line(n, _tree()))),
    (
        "fit_resamples:classes",
        CLASSIFICATION,
        lambda f, d, n: f(_folds(d), _logistic(n, _class_tree())),
    ),
    (
        "collect_metrics collect_predictions collect_notes",
        REGRESSION,
        lambda f, d, n: f(_fold_fits(d, n)),
    ),
    ("int_pctl int_t int_bca", REGRESSION, lambda f, d, n: f(_boot_fits(d, _line(n)))),
    (
        "int_pctl:metric",
        PROBABILITIES,
        lambda f, d, n: f(tq.bootstraps(d, 60, seed=1), tq.brier_class, truth=n.label),
    ),
    ("reg_intervals", REGRESSION, lambda f, d, n: f(d, n.formula("y", "x", "g"), times=60)),
    (
        "int_boot_conf int_boot_pred optimism",
        REGRESSION,
        lambda f, d, n: f(_boot_fits(d, _line(n))),
    ),
    ("int_boot_conf:classes", CLASSIFICATION, lambda f, d, n: f(_boot_fits(d, _logistic(n)))),
    ("int_conformal_cv", REGRESSION, lambda f, d, n: f(_fold_fits(d, n))),
    (
        "int_conformal_cv:learnt",
        REGRESSION,
        lambda f, d, n: f(_fold_fits(d, n), score="normalized"),
    ),
    (
        "set_conformal_cv",
        CLASSIFICATION,
        lambda f, d, n: f(tq.fit_resamples(_folds(d), _logistic(n))),
    ),
    ("int_validate", REGRESSION, lambda f, d, n: f(_folds(d).head(1), _line(n), methods="cv")),
    (
        "compare_metrics",
        REGRESSION,
        lambda f, d, n: f({"line": _fold_fits(d, n), "tree": _fold_fits(d, n, _tree())}),
    ),
    ("plot_intervals", REGRESSION, lambda f, d, n: f(tq.int_pctl(_boot_fits(d, _line(n))))),
    ("tune_grid", REGRESSION, lambda f, d, n: _tuned(d, n, f)),
    ("show_best selection_bias plot_tuning", REGRESSION, lambda f, d, n: f(_tuned(d, n))),
    ("select_best", REGRESSION, lambda f, d, n: tq.fit_resamples(_folds(d), f(_tuned(d, n)))),
    ("last_fit", REGRESSION, lambda f, d, n: f(tq.initial_split(d, seed=1), _line(n, _tree()))),
    (
        "extract_fit",
        REGRESSION,
        lambda f, d, n: f(tq.last_fit(tq.initial_split(d, seed=1), _line(n))),
    ),
    (
        "collect_metrics:bounds",
        CLASSIFICATION,
        lambda f, d, n: f(
            tq.fit_resamples(_folds(d), _logistic(n)),
            **{"conf_level": 0.9} | getattr(f, "keywords", {}),
        ),
    ),
    ("plot_replicates", REGRESSION, lambda f, d, n: f(_boot_fits(d, _line(n)))),
]:
    add(names, columns, call, "resampled")
add("plot_splits", "y", lambda f, d, n: f(_folds(d)), "splits")

# Tests and effects
add("stat_mean stat_quantile", "y", lambda f, d, n: f(d, n.y), "keyed")
add("stat_ratio", "y count", lambda f, d, n: f(d, n.y, n.count), "keyed")
add(
    "p_value",
    "y x",
    lambda f, d, n: f(
        tq.permutations(d, n.x, 20, seed=1).pipe(
            tq.fit_resamples, tq.workflow(n.formula("y", "x"), tq.linear_reg())
        )
    ),
    "resampled",
)
add("avg_effects", CLASSIFICATION, lambda f, d, n: f(_boot_fits(d, _logistic(n))), "resampled")

# Prediction intervals and sets
add("int_analytic", REGRESSION, lambda f, d, n: f(_line(n).fit(d)))
add("int_analytic:classes", CLASSIFICATION, lambda f, d, n: f(_logistic(n).fit(d), type="conf_int"))
add("int_conformal_split dist_conformal", NUMERIC, lambda f, d, n: f(d, truth=n.y))
add("int_conformal_split:fit", REGRESSION, lambda f, d, n: f(d, _other_fit(n)))
add(
    "int_conformal_quantile",
    "y low high",
    lambda f, d, n: f(d, truth=n.y, lower=n.low, upper=n.high),
)
add(
    "int_conformal_quantile:model",
    REGRESSION,
    lambda f, d, n: f(d, _other_fit(n), train_data=_other_rows(n), model=_booster()),
)
add("int_conformal_full", REGRESSION, lambda f, d, n: f(d, _line(n)))
add(
    "int_conformal_adaptive", NUMERIC + " time", lambda f, d, n: f(d, n.y, index=n.time), "row_wise"
)
add("set_conformal", PROBABILITIES, lambda f, d, n: f(d, n.label))
add(
    "set_conformal:random",
    PROBABILITIES,
    lambda f, d, n: f(d, n.label, score="aps", randomize=True),
)
add("int_metrics", "y .pred_lower .pred_upper .level", lambda f, d, n: f(d, n.y), "keyed")
add(
    "worst_coverage",
    "y x .pred_lower .pred_upper .level",
    lambda f, d, n: f(d, n.y, [n.x]),
    "resampled",
)
add("set_metrics", PROBABILITIES, lambda f, d, n: f(_sets(d, n), n.label), "resampled")
add("dist_metrics plot_pit", REGRESSION, lambda f, d, n: f(d, tq.int_analytic(_other_fit(n))))
add("plot_predictions", BOUNDS, lambda f, d, n: f(d, n.y), "keyed")
add(
    "plot_coverage",
    PROBABILITIES,
    lambda f, d, n: f(tq.set_metrics(_sets(d, n), n.label)),
    "resampled",
)

# Calibration
for method in [
    "logistic",
    "isotonic",
    "isotonic_boot",
    "beta",
    "multinomial",
    "temperature",
    "venn_abers",
    "none",
]:
    add(f"cal_estimate_{method}", PROBABILITIES, lambda f, d, n: f(d, n.label))
    add(f"cal_validate_{method}", PROBABILITIES, lambda f, d, n: f(_folds(d), n.label), "resampled")
add("cal_estimate_linear", NUMERIC, lambda f, d, n: f(d, n.y))
add("cal_validate_linear", NUMERIC, lambda f, d, n: f(_folds(d), n.y), "resampled")
add(
    "cal_validate",
    PROBABILITIES,
    lambda f, d, n: f(_folds(d), n.label, methods=["beta", "isotonic_boot"]),
    "resampled",
)
add(
    "cal_apply",
    ".pred_no .pred_yes .pred_class",
    lambda f, d, n: f(
        d, tq.cal_estimate_beta(n.spell(ROWS[PROBABILITIES.split()]), n.label, event=n.event)
    ),
    "row_wise",
)
add("save", PROBABILITIES, lambda f, d, n: _saved_and_loaded(f, tq.load, d, n))
add("load", PROBABILITIES, lambda f, d, n: _saved_and_loaded(tq.save, f, d, n))
add(
    "cal_table_breaks cal_table_windowed cal_table_logistic cal_plot_breaks cal_plot_windowed "
    "cal_plot_logistic threshold_perf",
    PROBABILITIES,
    lambda f, d, n: f(d, n.label),
    "keyed",
)
add("cal_plot_regression", NUMERIC, lambda f, d, n: f(d, n.y), "keyed")
add(
    "plot_thresholds",
    PROBABILITIES,
    lambda f, d, n: f(tq.threshold_perf(d, n.label, event=n.event)),
    "keyed",
)
add("make_class_pred", ".pred_no .pred_yes", lambda f, d, n: f(d, threshold=0.3), "row_wise")
add(
    "reportable_rate",
    ".pred_no .pred_yes",
    lambda f, d, n: f(tq.make_class_pred(d, buffer=0.1, event=n.event)),
    "keyed",
)
add("cal_estimate_prior", PROBABILITIES, lambda f, d, n: f(d, n.label, prevalence=0.5))
add("cal_decompose", PROBABILITIES, lambda f, d, n: f(d, n.label, times=99), "keyed")
add("net_benefit plot_decision_curve", PROBABILITIES, lambda f, d, n: f(d, n.label), "keyed")
add(
    "cal_table_optimism cal_plot_optimism",
    CLASSIFICATION,
    lambda f, d, n: f(tq.fit_resamples(tq.bootstraps(d, 20, seed=1), _logistic(n)), smooth=False),
    "resampled",
)
add(
    "risk_control",
    PROBABILITIES,
    lambda f, d, n: f(d, n.label, metric=tq.sens, at_least=0.6),
    "predicts",
)
add(
    "add_risk_control",
    CLASSIFICATION,
    lambda f, d, n: f(_logistic(n), metric=tq.sens, at_least=0.04).fit(d, seed=1),
    "resampled model predicts",
)
add("drift_test", NUMERIC + " time", lambda f, d, n: f(d, n.y, index=n.time), "row_wise")
add("plot_drift", NUMERIC, lambda f, d, n: f(tq.drift_test(d, n.y, seed=1)), "splits")
add("bound_prediction", ".pred", lambda f, d, n: f(d, lower_limit=4), "row_wise")

# Metrics
add("rmse mae rsq rsq_trad", NUMERIC, lambda f, d, n: f(d, n.y), "keyed")
add(
    "brier_class mn_log_loss roc_auc pr_auc ece cal_slope cal_intercept",
    PROBABILITIES,
    lambda f, d, n: f(d, n.label),
    "keyed",
)
add(
    "accuracy sens spec precision f_meas j_index mcc kap",
    "label .pred_class",
    lambda f, d, n: f(d, n.label),
    "keyed",
)
add("metric_set", NUMERIC, lambda f, d, n: f(tq.rmse, tq.mae)(d, n.y), "keyed")
add("new_metric", NUMERIC, lambda f, d, n: f(_mean_error)(d, n.y), "keyed")


TRAITS = {
    # It makes an object that gives intervals or sets for new rows.
    "intervals predicts": """int_boot_conf int_boot_conf:classes int_boot_pred int_conformal_cv
        int_analytic int_analytic:classes int_conformal_split int_conformal_split:fit
        int_conformal_quantile int_conformal_quantile:model int_conformal_full set_conformal
        set_conformal:random int_conformal_cv:learnt set_conformal_cv""",
    # It makes another object that predicts.
    "predicts": " ".join(name for name in EXAMPLES if name.startswith("cal_estimate"))
    + " save extract_fit dist_conformal",
    # Its first argument is no table.
    "model predicts": """workflow variables linear_reg logistic_reg poisson_reg ensemble
        deep_ensemble mc_dropout load sampling_weights importance_weights frequency_weights
        add_calibration add_threshold add_intervals add_sets add_range add_step:intervals""",
    "model": "prefit map metric_set new_metric tidy glance",
    # It reads no column by name.
    "any_frame": """loo_cv nested_cv manual_rset analysis assessment training testing validation
        validation_set map plot_splits uncount""",
    # A gap outside the outcome costs no row: the model takes it, or the result shows it.
    "takes_gaps": """tune_grid show_best select_best selection_bias plot_tuning last_fit
        ensemble fit_resamples fit_resamples:classes int_metrics plot_predictions
        cal_estimate_none worst_coverage compare_metrics""",
    # It reads the rows in two separate calls.
    "reads_twice": "select_best compare_metrics set_metrics plot_coverage",
    # Nothing in this call is random.
    "fixed": """manual_rset int_conformal_quantile int_conformal_full set_conformal int_conformal_cv
        set_conformal_cv dist_conformal int_conformal_split int_conformal_split:fit""",
}
for traits, names in TRAITS.items():
    for name in names.split():
        EXAMPLES[name].traits.update(traits.split())
