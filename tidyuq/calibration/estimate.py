"""The engine of the `cal_estimate_*` functions."""

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Frame, Groups, Name, Names, Table, as_names, group_rows
from tidyuq._frames.groups import RESULT_KEYS
from tidyuq._objects import Ints
from tidyuq._parallel import raise_if_all_failed, replay_warnings
from tidyuq.calibration.calibrator import Calibrator
from tidyuq.calibration.method import Batch, Map, Method, Sample, learn
from tidyuq.errors import TidyuqError
from tidyuq.fitting.collect import prediction_source
from tidyuq.metrics.predictions import Predictions, read_predictions
from tidyuq.resampling.resamples import Resamples


def estimate_calibrator(
    method: Method,
    data: Frame | Resamples,
    truth: Name | None,
    estimate: Names | None,
    by: Names | None,
    weights: Name | None,
    event: object,
) -> Calibrator:
    """One map for each group."""
    source = prediction_source(data, truth, by, weights)
    table = source.table
    refuse_mixture(table, by)
    predictions, usable = read_predictions(
        table, source.truth, estimate, ["prob"], event=event, weights=source.weights
    )
    require_two_classes(method, predictions)
    groups = group_rows(table, by)
    maps: dict[tuple[str | None, ...], Map] = {}
    for group, rows in enumerate(groups.rows):
        rows = rows[usable[rows] & (predictions.row_weights[rows] > 0)]
        if not len(rows):
            continue
        sample, rows = sorted_sample(predictions, rows, groups, group)
        attempts = learn(
            method, method.prepare(sample), Batch.of(sample, predictions.row_weights[rows][None])
        )
        raise_if_all_failed(attempts)
        replay_warnings(attempts)
        assert attempts[0].value is not None
        maps[groups.keys[group]] = attempts[0].value
    assert predictions.probability_columns is not None
    return Calibrator(
        method.name, predictions.probability_columns, groups.names, maps, int(usable.sum())
    )


def sorted_sample(
    predictions: Predictions, rows: Ints, groups: Groups, group: int
) -> tuple[Sample, Ints]:
    """One group's sample, and its rows in the sample's order."""
    classes = predictions.known_classes
    scores = predictions.estimates["prob"][:, classes.event].take(rows)
    order = np.argsort(scores)
    rows = rows.take(order)
    where = f" where {groups.describe(group)}" if groups.names else ""
    return Sample(
        scores.take(order), predictions.is_event.take(rows).astype(float), classes, where
    ), rows


def require_two_classes(method: Method, predictions: Predictions) -> None:
    """Raise unless the predictions are probabilities of two classes."""
    classes = predictions.classes
    if classes is None or len(classes) != 2 or "prob" not in predictions.estimates:
        found = "numbers" if classes is None else f"for {listing(classes.names)}"
        raise TidyuqError(
            f"{method.name} calibration needs the probabilities of two classes, but these "
            f"predictions are {found}. Use a classifier with `predict_proba`, on two classes."
        )


def refuse_mixture(table: Table, by: Names | None) -> None:
    """Raise if the table holds different answers for the same rows."""
    for name in RESULT_KEYS:
        values = table.labels(name).present() if name in table and name not in as_names(by) else []
        if len(values) > 1:
            raise TidyuqError(
                f"Column {show(name)} holds {listing(values)}, and one calibrator cannot serve a "
                "mixture. Keep the rows of one of them."
            )
