"""Finding where coverage fails, and measuring it without the search's luck."""

import numpy as np
import pandas as pd
import pytest
from support import as_pandas

import tidyuq as tq


def rows(n, seed, spread=lambda rows: 1):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.random((n, 4)), columns=list("abcd"))
    data["region"] = random.choice(list("NESW"), n)
    data["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=n), "D")
    data.loc[random.random(n) < 0.1, "d"] = np.nan
    bounds = {".pred_lower": -1.645, ".pred_upper": 1.645, ".level": 0.9}
    return data.assign(y=random.normal(size=n) * spread(data), **bounds)


@pytest.mark.parametrize(
    ("is_hard", "words"),
    [
        (lambda rows: (rows.a > 0.7) & (rows.region == "W"), ["a > 0.", 'region is "W"']),
        (lambda rows: rows.d.isna(), ["d is missing"]),
        (lambda rows: rows.day < "2024-02-01", ["day <= 2024-0"]),
    ],
)
def test_a_hard_region_is_found_and_named(frame, is_hard, words):
    found = tq.worst_coverage(frame(rows(6000, 1, lambda rows: 1 + 2 * is_hard(rows))), "y", seed=1)
    assert all(word in found["region"][0] for word in words)
    assert found["coverage"][0] == pytest.approx(0.417, abs=0.08)  # P(|3Z| < 1.645)


def test_even_coverage_is_not_made_to_look_bad():
    firsts = pd.concat(tq.worst_coverage(rows(600, seed), "y", seed=1)[:1] for seed in range(60))
    assert np.average(firsts["coverage"], weights=firsts["n"]) == pytest.approx(0.9, abs=0.02)
    assert (firsts["coverage_upper"] < 0.9).mean() < 0.1


def test_copies_of_a_row_are_not_both_searched_and_measured():
    def first(seed):
        data = rows(300, seed).assign(**{".row": range(300)})
        return tq.worst_coverage(pd.concat([data] * 5), "y", seed=1)[:1]

    firsts = pd.concat(map(first, range(30)))
    assert np.average(firsts["coverage"], weights=firsts["n"]) == pytest.approx(0.9, abs=0.04)


def test_sets_and_each_level_are_searched_apart(frame):
    data = rows(400, 1)[["a"]].assign(y="u")
    data[".pred_set"] = [["v"] if one > 0.5 else ["u"] for one in data.a]
    both = pd.concat([data.assign(**{".level": level}) for level in (0.8, 0.9)], ignore_index=True)
    found = tq.worst_coverage(frame(both), "y", seed=1)
    assert found[".level"].to_list() == [0.8, 0.9]
    assert max(found["coverage"]) < 0.1


def test_predictors_that_do_not_vary_give_all_rows():
    found = tq.worst_coverage(rows(50, 1).assign(a=1), "y", "a", seed=1)
    assert found[["region", "n"]].to_numpy().tolist() == [["all rows", 25]]


def test_a_result_is_searched_by_the_columns_of_its_data(frame):
    random = np.random.default_rng(1)
    x, site = random.normal(size=600), random.choice(list("abcde"), 600)
    rows = frame({"x": x, "site": site, "y": x + random.normal(size=600) * (1 + 5 * (site == "c"))})
    line = tq.add_intervals(tq.workflow("y ~ x", tq.linear_reg()), level=0.8, score="absolute")
    results = tq.fit_resamples(tq.vfold_cv(rows, 3, repeats=2, seed=1), line)
    found = as_pandas(tq.worst_coverage(results, seed=1))
    assert found["region"][0].startswith('site is "c"')
    assert found["coverage"][0] < 0.4
    collected = tq.collect_predictions(results, by=["x", "site"])
    pd.testing.assert_frame_equal(as_pandas(tq.worst_coverage(collected, "y", seed=1)), found)
