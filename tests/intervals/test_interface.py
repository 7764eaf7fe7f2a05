"""What every kind of `Intervals` has in common."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import BayesianRidge, QuantileRegressor
from support import as_pandas, linear_columns, make_frame

import tidyuq as tq

LEVELS = [0.8, 0.5]
BUILDERS = {
    "analytic": lambda train, cal, flow: tq.int_analytic(flow.fit(train)),
    "split": lambda train, cal, flow: tq.int_conformal_split(cal, flow.fit(train), by="g"),
    "normalized": lambda train, cal, flow: tq.int_conformal_split(
        cal, flow.fit(train), score="normalized"
    ),
    "quantile": lambda train, cal, flow: tq.int_conformal_quantile(
        cal, flow.fit(train), train_data=train, model=QuantileRegressor(alpha=0), level=LEVELS
    ),
    "cv": lambda train, cal, flow: tq.int_conformal_cv(
        tq.fit_resamples(tq.vfold_cv(train, seed=1), flow)
    ),
    "bootstrap": lambda train, cal, flow: tq.int_conformal_cv(
        tq.fit_resamples(tq.bootstraps(train, 20, seed=1), flow), center="median"
    ),
    "full": lambda train, cal, flow: tq.int_conformal_full(train, flow),
}
NEW = pd.DataFrame(linear_columns(3, seed=2), index=[7, 7, 1])


@pytest.fixture(params=BUILDERS)
def build(request):
    def built(backend="pandas", left="y", change=lambda y: y, model=None):
        train, cal = (pd.DataFrame(linear_columns(60, seed)) for seed in (0, 1))
        train, cal = (make_frame(one.assign(y=change(one["y"])), backend) for one in (train, cal))
        flow = tq.workflow(f"{left} ~ x1 + x2 + g", model or tq.linear_reg())
        return BUILDERS[request.param](train, cal, flow)

    return built


def test_levels_come_in_blocks_with_the_index_kept(build):
    intervals = build()
    both = intervals.augment(NEW, level=LEVELS)
    assert both.columns.tolist() == [*NEW, ".pred", ".pred_lower", ".pred_upper", ".level"]
    assert both.index.tolist() == [7, 7, 1] * 2
    pd.testing.assert_frame_equal(both.iloc[3:, -4:], intervals.predict(NEW, level=0.5))


def test_same_numbers_for_either_library_and_after_pickling(build, frame, backend):
    new = frame(NEW[["g", "x2", "x1"]])
    result = pickle.loads(pickle.dumps(build("polars"))).predict(new, level=0.8)
    assert type(result) is type(new)
    np.testing.assert_allclose(as_pandas(result), build().predict(NEW, level=0.8))


@pytest.mark.parametrize("model", [None, BayesianRidge()], ids=["linear_reg", "BayesianRidge"])
def test_missing_in_gives_missing_out_and_no_rows_give_none(build, frame, model):
    intervals = build(model=model)
    gaps = frame(NEW.assign(x1=[np.nan, *NEW["x1"][1:]]))
    result = as_pandas(intervals.predict(gaps, level=0.8))
    assert result.iloc[0, :3].isna().all()
    np.testing.assert_allclose(result[1:], intervals.predict(NEW[1:], level=0.8))
    assert intervals.predict(gaps.head(1), level=0.8).shape == (1, 4)
    assert intervals.predict(gaps.head(0), level=LEVELS).shape == (0, 4)


def test_unseen_category_gives_missing_bounds(build, frame):
    with pytest.warns(tq.TidyuqWarning) as caught:
        result = build().predict(frame(NEW.assign(g=["a", "z", "b"])), level=0.8)
    assert ['"g" has "z"' in str(one.message) for one in caught].count(True) == 1
    assert as_pandas(result)[".pred_upper"].isna().tolist() == [False, True, False]


def test_bounds_are_in_the_outcomes_own_units(build):
    plain = build().predict(NEW, level=0.8).iloc[:, :3]
    scaled = build(change=lambda y: y * 1e6).predict(NEW, level=0.8).iloc[:, :3]
    logged = build(left="log(y)", change=np.exp).predict(NEW, level=0.8).iloc[:, :3]
    np.testing.assert_allclose(scaled, plain * 1e6, rtol=1e-6)
    np.testing.assert_allclose(logged, np.exp(plain), rtol=1e-6)


def test_a_percentage_for_a_level_is_refused(build):
    with pytest.raises(tq.TidyuqError, match="write 0.95"):
        build().predict(NEW, level=95)


@pytest.mark.parametrize("habit", ["alpha", "level"])
def test_a_level_is_sent_on_to_predict(habit):
    with pytest.raises(tq.TidyuqError, match=rf"no argument `{habit}`.*level=0\.95.*`predict`"):
        tq.int_conformal_split(pd.DataFrame({"y": [1], ".pred": 0}), truth="y", **{habit: 0.1})
