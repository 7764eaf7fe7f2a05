"""What to write here for a name from R's tidymodels or infer."""

from tidyuq._core.checks import suggest

_OURS = {
    "rolling_origin": "`tq.sliding_window(data, lookback=math.inf)`",
    "validation_split": "`tq.initial_validation_split`",
    "make_splits": "`tq.manual_rset`",
    "fit predict augment": "the method, as in `workflow.fit(data).predict(new_data)`",
    "mutate filter unnest": "the split table's method, as in `folds.mutate(...)`",
    "add_model add_formula add_variables": "`tq.workflow(formula, model)`",
    "recipe add_recipe": "a formula, or a scikit-learn pipeline as the model",
    "rand_forest boost_tree decision_tree nearest_neighbor multinom_reg set_engine set_mode": (
        "a scikit-learn, XGBoost, LightGBM or CatBoost estimator as the model of `tq.workflow`"
    ),
    "control_resamples control_grid": "nothing: predictions and fits are kept anyway",
    "workflow_set workflow_map": '`tq.fit_resamples(folds, {"a": one, "b": other})`',
    "tune grid_regular grid_random": '`tq.tune_grid(folds, workflow, {"parameter": [1, 2]})`',
    "finalize_workflow": "`tq.select_best`, which returns the workflow",
    "extract_workflow extract_fit_parsnip": "`tq.extract_fit`",
    "extract_fit_engine": "`fit.model`",
    "tailor add_tailor": "`tq.add_calibration`, `tq.add_threshold` or `tq.add_range`",
    "adjust_probability_calibration adjust_numeric_calibration": "`tq.add_calibration`",
    "adjust_probability_threshold adjust_equivocal_zone": "`tq.add_threshold`",
    "adjust_numeric_range": "`tq.add_range`",
    "make_two_class_pred": "`tq.make_class_pred`",
    "sensitivity recall": "`tq.sens`",
    "specificity": "`tq.spec`",
    "specify hypothesize generate calculate get_p_value": "`tq.permutations` and `tq.p_value`",
    "get_confidence_interval get_ci": "`tq.int_pctl` or `tq.int_bca`",
    "autoplot": "a `tq.plot_*` function, such as `tq.plot_tuning`",
}


def no_such_name(name: str, known: list[str]) -> AttributeError:
    """The error for a name that the package lacks."""
    ours = next((text for names, text in _OURS.items() if name in names.split()), None)
    remedy = f"In its place, use {ours}." if ours else suggest(name, known)
    return AttributeError(f'tidyuq has no "{name}". {remedy}')
