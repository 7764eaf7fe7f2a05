"""Awkward input that reaches a whole family of functions."""

import numpy as np
import pytest
from contract_data import Names, assert_same, warnings_of
from contract_examples import each, usual_frames, usual_result
from support import as_pandas, make_frame, values

import tidyuq as tq

IN_OUTCOME_UNITS = ["y", "low", "high", ".pred"]


def is_calibrator(example):
    return example.name.startswith("cal_estimate") and example.name != "cal_estimate_none"


def is_conformal(example):
    return "conformal" in example.name and "intervals" in example.traits


def is_about_bootstraps(example):
    names = ("int_pctl", "int_t", "int_bca", "int_boot", "optimism")
    return example.name.startswith(names) and "x" in example.columns


@each(lambda one: "predicts" in one.traits and "y" in one.columns and ":" not in one.name)
def test_outcomes_times_a_million_give_predictions_and_bounds_times_a_million(example):
    rows = example.rows()
    rows[rows.columns.intersection(IN_OUTCOME_UNITS)] *= 1e6
    (found,), (expected,) = example.frames(rows), usual_frames(example.name)
    np.testing.assert_allclose(
        found.filter(like=".pred"), expected.filter(like=".pred") * 1e6, 1e-4
    )


@each(lambda example: "predicts" in example.traits and "g" in example.columns)
def test_an_unseen_category_gets_a_missing_prediction_and_is_named(example, backend):
    new_data = example.rows()
    new_data.loc[0, "g"] = "new"
    predictor = usual_result(example.name)
    found, said = warnings_of(lambda: as_pandas(predictor.predict(make_frame(new_data, backend))))
    assert len(said) == 1
    assert 'column "g" has "new"' in said[0]
    assert found.filter(like=".pred").iloc[0].isna().all()
    assert_same([found[1:]], [usual_frames(example.name)[0][1:]], rtol=1e-5)


@each(lambda example: is_calibrator(example) and "by" in example.parameters)
def test_a_calibrator_refuses_a_group_that_it_has_not_seen(example, backend):
    rows = example.rows("site")
    with pytest.raises(tq.TidyuqError, match='"west"'):
        example.run(rows, by="site").predict(make_frame(rows.replace("south", "west"), backend))


@each(lambda example: is_calibrator(example) and "label" in example.columns)
def test_a_calibrator_refuses_data_with_no_events(example, backend):
    with pytest.raises(tq.TidyuqError, match='"yes"'):
        example.run(make_frame(example.rows().assign(label="no"), backend))


@each(lambda example: is_conformal(example) and "by" in example.parameters)
def test_a_group_that_conformal_intervals_have_not_seen_gets_infinite_bounds(example, backend):
    rows = example.rows("site")
    new_data = make_frame(rows.replace("south", "west"), backend)
    with pytest.warns(tq.TidyuqWarning, match='"west"'):
        found = example.run(rows, by="site").predict(new_data)
    is_unseen = (rows["site"] == "south").to_numpy()
    if "label" in example.columns:
        assert (values(found, ".set_size")[is_unseen] == 2).all()
    else:
        np.testing.assert_array_equal(np.isinf(values(found, ".pred_upper")), is_unseen)


@each(is_conformal)
def test_too_few_rows_for_the_level_give_no_bound_and_the_number_needed(example, backend):
    data = make_frame(example.rows().head(18), backend)
    (found,), said = warnings_of(lambda: example.frames(data))
    assert len(said) == 1
    assert "19" in said[0]
    if "label" in example.columns:
        assert (values(found, ".set_size") == 2).all()
    else:
        assert np.isinf([values(found, ".pred_lower"), values(found, ".pred_upper")]).all()


@each(lambda example: example.name in ("int_conformal_split:fit", "int_conformal_quantile:model"))
def test_the_training_rows_are_refused_for_calibration(example, backend):
    rows = example.rows()
    with pytest.raises(tq.TidyuqError, match="training data"):
        example.run(make_frame(rows.assign(x=rows["x"] + 0.001), backend))


@each(is_about_bootstraps)
def test_what_needs_bootstraps_refuses_folds_and_permutations(example):
    rows = example.rows()
    model = tq.linear_reg() if "y" in rows else tq.logistic_reg()
    workflow = tq.workflow(Names().formula(*example.columns), model)
    for splits in (tq.vfold_cv(rows, seed=1), tq.permutations(rows, "x", 50, seed=1)):
        with pytest.raises(tq.TidyuqError, match="bootstrap"):
            example.function(tq.fit_resamples(splits, workflow))


@each(lambda example: "v" in example.parameters)
@pytest.mark.parametrize("v", [9, 1, -3])
def test_a_number_of_folds_that_six_rows_cannot_give_is_refused(example, v):
    def with_v(*args, **options):
        return example.function(*args[:-1], v, **options)

    rows = example.rows().head(6).assign(unit=range(6))
    with pytest.raises(tq.TidyuqError, match=f"`v`.*from 2 to 6.*{v}"):
        example.call(with_v, rows, Names())
