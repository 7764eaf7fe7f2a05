"""Observed event rates against predicted probabilities, as tables."""

import numpy as np

from tidyuq._checks import check_count, check_proportion
from tidyuq._frames import Frame, Name, Names, group_rows
from tidyuq._kernels.scoring import wilson_interval
from tidyuq._objects import Floats
from tidyuq.fitting.collect import prediction_source
from tidyuq.metrics.predictions import Predictions, read_predictions
from tidyuq.resampling.resamples import Resamples


def cal_table_breaks(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    num_breaks: int = 10,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Frame:
    """The observed event rate in bins of the predicted probability.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, or the result of `fit_resamples` or of a validation.
    num_breaks : int
        The number of bins of equal width. Each includes its upper edge.
    conf_level : float
        The level of the Wilson intervals around the rates.
    truth, estimate, by, weights, event
        As in `brier_class`.

    Returns
    -------
    DataFrame
        For each bin that has rows: ``.event``, ``predicted_midpoint``, ``predicted_mean``,
        ``event_rate``, ``events``, ``total``, ``lower`` and ``upper``. With more than two classes,
        each takes its turn as the event.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 1, 1], ".pred_1": [0.1, 0.3, 0.7, 0.9]})
    >>> tq.cal_table_breaks(rows, "y", num_breaks=2)[["predicted_mean", "event_rate", "total"]]
       predicted_mean  event_rate  total
    0             0.2         0.5    2.0
    1             0.8         1.0    2.0
    """
    num_breaks = check_count(num_breaks, "num_breaks")
    conf_level = check_proportion(conf_level, "conf_level")
    source = prediction_source(data, truth, by, weights)
    predictions, usable = read_predictions(
        source.table, source.truth, estimate, ["prob"], event=event, weights=source.weights
    )
    groups = group_rows(source.table, by, with_result_keys=True)
    parts = (predictions.take(rows[usable[rows]]) for rows in groups.rows)
    return groups.stacked([_binned(part, num_breaks, conf_level) for part in parts])


def _binned(predictions: Predictions, num_breaks: int, conf_level: float) -> dict[str, Floats]:
    classes = predictions.known_classes
    shown = np.array([classes.event] if len(classes) == 2 else range(len(classes)))
    probabilities = predictions.estimates["prob"][:, shown]
    # The nudge keeps a float32 0.1, which is a little more than 0.1, in the bin that ends there.
    bins = np.clip(np.ceil(probabilities * (num_breaks * (1 - 1e-7))) - 1, 0, num_breaks - 1)
    cells = (bins.astype(np.intp) + num_breaks * np.arange(len(shown))).ravel()
    weights = predictions.row_weights[:, None]
    total, events, predicted = (
        np.bincount(cells, (weights * values).ravel(), num_breaks * len(shown))
        for values in (np.ones(len(shown)), predictions.truth[:, None] == shown, probabilities)
    )
    kept = np.flatnonzero(total)
    total, events = total[kept], events[kept]
    lower, upper = wilson_interval(events, total, conf_level)
    return {
        ".event": np.array(classes.names)[shown[kept // num_breaks]],
        "predicted_midpoint": (kept % num_breaks + 0.5) / num_breaks,
        "predicted_mean": predicted[kept] / total,
        "event_rate": events / total,
        "events": events,
        "total": total,
        "lower": lower,
        "upper": upper,
    }
