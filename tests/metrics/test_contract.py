"""What holds for every metric. A new one is found by its export."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss
from support import as_pandas, make_frame, values

import tidyuq as tq
from tidyuq._core.summaries import Partition
from tidyuq._frames import Table
from tidyuq.predictions import read_predictions


def exported_metrics():
    exports = Path(tq.__file__).with_suffix(".pyi").read_text().splitlines()
    names = [line.split()[-1] for line in exports if line.startswith("from .metrics.")]
    return [getattr(tq, name) for name in names if hasattr(getattr(tq, name), "metrics")]


def largest_error(truth, estimate):
    return np.abs(truth - estimate).max()


METRICS = [*exported_metrics(), tq.new_metric(mean_pinball_loss), tq.new_metric(largest_error)]
CASES = [
    pytest.param(metric, classes, id=f"{metric.metrics[0].name}-{classes}")
    for metric in METRICS
    for classes in ([0] if metric.metrics[0].reads == "numeric" else [2, 3])
]
pytestmark = pytest.mark.parametrize(("metric", "classes"), CASES)


def rows_for(classes, n=120):
    """Predictions with ties and exact zeros, whole weights from 0, and interleaved groups."""
    random = np.random.default_rng(classes)
    shared = {"w": random.integers(0, 4, n), "g": np.arange(n) % 2}
    if not classes:
        y = random.normal(1000, 1, n)
        return pd.DataFrame({"y": y, ".pred": y + random.normal(size=n), **shared})
    names = np.array(["a", "b", "c"][:classes])
    p = np.array([random.multinomial(40, one) for one in random.dirichlet([0.8] * classes, n)]) / 40
    y = [random.choice(names, p=0.7 * one + 0.3 / classes) for one in p]
    columns = {f".pred_{name}": p[:, at] for at, name in enumerate(names)}
    return pd.DataFrame({"y": y, ".pred_class": names[p.argmax(axis=1)], **columns, **shared})


def score(metric, data, **options):
    return values(metric(data, "y", **options), ".estimate")


def test_whole_weights_equal_repeated_rows(metric, classes, frame):
    rows = rows_for(classes)
    repeated = rows.loc[rows.index.repeat(rows["w"])]
    weighted = score(metric, frame(rows), weights=tq.frequency_weights("w"))
    assert weighted == pytest.approx(score(metric, frame(repeated)), abs=1e-7)


def test_a_block_of_weights_equals_one_resample_at_a_time(metric, classes):
    rows = rows_for(classes)
    (inner,) = metric.metrics
    predictions = read_predictions(Table.of(rows), "y", None, [inner.reads])
    block = np.random.default_rng(1).poisson(1.0, (6, len(rows))).astype(float)
    expected = [score(metric, rows.loc[rows.index.repeat(one)])[0] for one in block]
    found = inner.prepare(predictions)(np.vstack([block, np.zeros(len(rows))]))
    assert found == pytest.approx([*expected, np.nan], abs=1e-7, nan_ok=True)


def test_order_of_rows_and_columns_does_not_matter(metric, classes):
    rows = rows_for(classes)
    shuffled = rows.sample(frac=1, random_state=1).iloc[:, ::-1]
    assert score(metric, shuffled) == pytest.approx(score(metric, rows), abs=1e-7)


def test_pandas_equals_polars(metric, classes):
    rows = rows_for(classes)
    on_polars = metric(make_frame(rows, "polars").lazy(), "y", by="g")
    assert type(on_polars).__module__.startswith("polars")
    pd.testing.assert_frame_equal(
        as_pandas(on_polars), metric(rows, "y", by="g"), check_dtype=False
    )


def test_groups_and_methods_are_scored_apart(metric, classes, frame):
    rows = rows_for(classes)
    apart = [score(metric, part)[0] for _, part in rows.groupby("g")]
    assert score(metric, frame(rows), by="g") == pytest.approx(apart)
    assert score(metric, frame(rows.rename(columns={"g": ".method"}))) == pytest.approx(apart)


def test_rows_with_missing_values_are_left_out_with_one_warning(metric, classes, frame):
    rows = rows_for(classes)
    incomplete = rows.copy()
    incomplete.loc[0, "y"] = None
    incomplete.loc[1, [name for name in rows if name.startswith(".pred")]] = None
    with pytest.warns(tq.TidyuqWarning, match="Left out 2 rows of 120") as caught:
        found = score(metric, frame(incomplete))
    assert len(caught) == 1
    assert found == pytest.approx(score(metric, rows[2:]))


def test_it_pickles_in_a_set(metric, classes):
    rows = rows_for(classes)
    copy = pickle.loads(pickle.dumps(tq.metric_set(metric)))
    assert score(copy, rows) == score(metric, rows)


@pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning")
@pytest.mark.parametrize("weights", [None, tq.frequency_weights("w")], ids=["plain", "counts"])
def test_many_groups_and_windows_are_each_scored_as_if_alone(metric, classes, frame, weights):
    rows = rows_for(classes, 240).assign(g=np.arange(240) % 12)
    rows.loc[rows["g"] == 3, "w"] = 0
    if not classes:  # groups far apart, which one centre for all would round away
        rows[["y", ".pred"]] = rows[["y", ".pred"]].add(1e8 * rows["g"], axis=0)
    rows.loc[::7, ".pred" if not classes else "y"] = None
    predictions = read_predictions(
        Table.of(frame(rows)), "y", None, [metric.metrics[0].reads], weights=weights
    )
    usable = predictions.usable()

    def alone(is_in):
        return metric.metrics[0].score(predictions.take(np.flatnonzero(usable & is_in)))

    expected = [alone(rows["g"] == group) for group in range(12)]
    np.testing.assert_allclose(score(metric, frame(rows), by="g", weights=weights), expected, 1e-9)
    sizes = np.array([0, 100, 0, 30, 110, 0])
    runs = metric.metrics[0].score_each(*predictions.among(usable, Partition(sizes)))
    expected = [alone(np.repeat(range(6), sizes) == run) for run in range(6)]
    np.testing.assert_allclose(runs, expected, 1e-9, 1e-12)
