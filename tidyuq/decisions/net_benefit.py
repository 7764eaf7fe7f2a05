"""Net benefit (Vickers and Elkin 2006): what acting on a model gains, in true positives per row."""

from dataclasses import replace
from functools import partial

import numpy as np

from tidyuq._core.checks import check_proportion
from tidyuq._core.objects import Floats
from tidyuq._core.summaries import Scorer, ratio
from tidyuq._frames import AnyFrame, Name, Names
from tidyuq.decisions.cuts import event_probabilities
from tidyuq.metrics.engine import ByClass, Metric, evaluate
from tidyuq.metrics.means import Means
from tidyuq.metrics.reliability import slack
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.source import Predicted


def benefit(true_positives: Floats, false_positives: Floats, thresholds: Floats) -> Floats:
    """Someone who acts from a risk of t up prices a false positive at t / (1 - t) true ones."""
    return np.asarray(true_positives - false_positives * ratio(thresholds, 1 - thresholds))


def _scorer(threshold: float, rows: Predictions) -> Scorer:
    cut = np.array([threshold])
    acts = event_probabilities(rows) >= cut - slack(cut, rows.estimates["prob"])
    gains = benefit(1.0 * (acts & rows.is_event), 1.0 * (acts & ~rows.is_event), cut)
    return Means.of(gains)


NET_BENEFIT = Metric(
    "net_benefit", "prob", ByClass(partial(_scorer, 0.5)), depends_on_event=True, better="higher"
)


@NET_BENEFIT.behind
def net_benefit(
    data: Predicted,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    threshold: float = 0.5,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """The gain per row from acting wherever the event's probability is at least `threshold`.

    It is the share of true positives, less that of false positives times the odds of the threshold.
    Acting on no row gives 0. The threshold states what errors cost, so do not tune it: 0.1 says
    that finding one event is worth nine false alarms. ``threshold_perf(metrics=tq.net_benefit)``
    gives the value at every threshold, and `plot_decision_curve` draws that. The other arguments
    and the result are those of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.3, 0.4, 0.9]})
    >>> tq.net_benefit(rows, "y", threshold=0.2)
           .metric .estimator .event  .estimate
    0  net_benefit     binary      1     0.4375
    """
    prepare = ByClass(partial(_scorer, check_proportion(threshold, "threshold")))
    metric = replace(NET_BENEFIT, prepare=prepare)
    return evaluate([metric], data, truth, estimate, event=event, weights=weights, by=by)
