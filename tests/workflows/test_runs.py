"""Splits that analyse few of the rows give what each would by itself."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq.resampling import batches

pytestmark = pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")

N = 60_000
SCHEMES = {
    "overlapping": lambda data: tq.sliding_index(data, "day", lookback=3).head(70),
    "apart": lambda data: tq.sliding_window(data, lookback=300, assess_stop=40, step=1500),
    "scattered": lambda data: tq.mc_cv(data, 20, prop=0.005, seed=1),
    "with copies": lambda data: tq.manual_rset(
        data, [(np.arange(400) // 2 + 300 * at, [N - 1, N - 2]) for at in range(30)]
    ),
}


@pytest.fixture(params=list(SCHEMES))
def splits(request, frame):
    random = np.random.default_rng(1)
    data = pd.DataFrame(linear_columns(N)).assign(
        w=random.integers(0, 3, N), day=random.permutation(N) // 60, p=random.uniform(size=N)
    )
    data.loc[::11, ["x1", "p"]] = np.nan
    data["p"] = (data["p"] + 0.3 * (data["event"] == "yes")) / 1.3
    data.loc[:5000, "g"] = data["g"].replace("a", "b")
    found = SCHEMES[request.param](frame(data))
    assert batches.SplitBatches.if_quicker(found._splits)
    return found


@pytest.mark.parametrize(
    ("outcome", "model", "column"),
    [
        ("y", tq.linear_reg(), ".pred"),
        ("y", Ridge(2.0), ".pred"),
        ("event", tq.logistic_reg(), ".pred_yes"),
        ("count", tq.poisson_reg(), ".pred"),
    ],
)
def test_fits_in_runs_equal_their_own_fits(splits, outcome, model, column):
    fits = tq.fit_resamples(
        splits, tq.workflow(f"{outcome} ~ x1 + x2 + g", model), weights=tq.sampling_weights("w")
    )
    assert not len(tq.collect_notes(fits))
    for at in (0, 1, len(fits) // 2, len(fits) - 1):
        alone = fits[".fit"][at].augment(tq.assessment(fits["splits"][at]))
        found = values(fits[".predictions"][at], column)
        np.testing.assert_allclose(found, values(alone, column), atol=1e-7)


@pytest.mark.parametrize("method", ["logistic", "isotonic", "beta"])
def test_calibrators_in_runs_equal_their_own_maps(splits, method):
    options = {"truth": "event", "estimate": "p", "weights": tq.sampling_weights("w")}
    validated = getattr(tq, f"cal_validate_{method}")(splits, **options)
    for at in (0, 1, len(splits) // 2, len(splits) - 1):
        split, made = splits["splits"][at], as_pandas(validated[".predictions"][at])
        alone = getattr(tq, f"cal_estimate_{method}")(tq.analysis(split), **options)
        expected = values(tq.cal_apply(tq.assessment(split), alone), "p")
        found = values(made[made[".type"] == "calibrated"], ".pred_yes")
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_run_with_too_many_rows_is_halved(splits, monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_CELLS", 2000)
    found = []
    for rows, weights in batches.SplitBatches(splits._splits, 16):
        assert len(weights) == 1 or weights.size <= 2000
        found += [np.repeat(rows, one.astype(int)).tolist() for one in weights]
    assert found == [sorted(split.in_id) for split in splits["splits"]]


def test_a_run_with_no_usable_row_fails_alone(frame):
    columns = linear_columns(N)
    columns["y"][: N // 2] = np.nan
    windows = tq.sliding_window(frame(columns), lookback=49, assess_stop=5, step=1000)
    fits = tq.fit_resamples(windows, tq.workflow("y ~ x1", tq.linear_reg()))
    assert [fit is None for fit in fits[".fit"]] == [True] * 30 + [False] * 30
    assert len(tq.collect_notes(fits)) == 30
