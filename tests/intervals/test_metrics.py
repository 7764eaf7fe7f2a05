import numpy as np
import pytest
from support import as_pandas

import tidyuq as tq

ROWS = {"y": [0, 4, 5, -2], ".pred_lower": 0.0, ".pred_upper": 4.0, ".level": 0.8}
SETS = {"y": list("abca"), ".pred_set": [["a", "b"], ["a"], [], ["a"]], ".level": 0.8}


def test_figures_worked_by_hand(frame):
    (found,) = as_pandas(tq.int_metrics(frame(ROWS), "y")).to_dict("records")
    # The bounds on the coverage are those of R's prop.test(2, 4).
    assert found == pytest.approx(
        {
            ".level": 0.8,
            "n": 4,
            "coverage": 0.5,
            "coverage_lower": 0.150039,
            "coverage_upper": 0.849961,
            "width": 4,
            "interval_score": 4 + 10 * 3 / 4,
            "n_infinite": 0,
            "n_missing": 0,
        },
        abs=1e-6,
    )


@pytest.mark.parametrize(("metrics", "rows"), [(tq.int_metrics, ROWS), (tq.set_metrics, SETS)])
def test_levels_methods_and_groups_stay_apart(frame, metrics, rows):
    data = frame(
        {**rows, ".level": [0.8, 0.8, 0.9, 0.9], ".method": list("mnmm"), "g": list("pppq")}
    )
    assert as_pandas(metrics(data, "y"))["n"].tolist() == [1, 2, 1]
    assert metrics(data, "y", by="g").shape[0] == 4
    wide, narrow = (metrics(frame(rows), "y", conf_level=one) for one in (0.95, 0.5))
    assert wide["coverage_lower"].item() < narrow["coverage_lower"].item()


def test_infinite_and_missing_bounds_are_counted(frame):
    data = frame({**ROWS, ".pred_upper": [4, np.nan, np.inf, 4]})
    with pytest.warns(tq.TidyuqWarning, match="1 row of 4"):
        found = as_pandas(tq.int_metrics(data, "y"))
    names = ["n", "coverage", "width", "n_infinite", "n_missing"]
    assert found[names].iloc[0].tolist() == [3, 2 / 3, np.inf, 1, 1]


def test_set_figures_worked_by_hand(frame):
    data = frame({**SETS, "y": [*SETS["y"], "a"], ".pred_set": [*SETS[".pred_set"], None]})
    with pytest.warns(tq.TidyuqWarning, match="1 row of 5"):
        found = as_pandas(tq.set_metrics(data, "y"))
    names = ["n", "coverage", "set_size", "n_empty", "n_missing"]
    assert found[names].iloc[0].tolist() == [4, 0.5, 1, 1, 1]


@pytest.mark.parametrize(
    ("metrics", "rows", "message"),
    [
        (tq.int_metrics, SETS, "intervals.augment"),
        (tq.int_metrics, {**ROWS, ".pred_lower": 9}, "swapped"),
        (tq.int_metrics, {**ROWS, ".level": 80}, "write 0.8"),
        (tq.set_metrics, ROWS, "sets.augment"),
        (tq.set_metrics, {**SETS, "y": list("ABCA")}, "Spell them the same"),
        (tq.set_metrics, {**SETS, ".pred_set": "('a',)"}, "must hold lists"),
    ],
)
def test_bad_input_is_named(frame, metrics, rows, message):
    with pytest.raises(tq.TidyuqError, match=message):
        metrics(frame(rows), "y")
