"""How a two-class decision fares at each threshold."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Real

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import Scorer
from tidyuq._frames import AnyFrame, Frame, Name, Names
from tidyuq.decisions.cuts import Cuts, cost_metric, event_probabilities, refuse_other_metrics
from tidyuq.decisions.forecasts import GroupedPredictions
from tidyuq.decisions.net_benefit import NET_BENEFIT, benefit
from tidyuq.metrics.classification import J_INDEX, SENS, SPEC
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.predictions import Predictions, Weights
from tidyuq.resampling.table.resamples import Resamples

_ROUND_THRESHOLDS = np.arange(101) / 100
_MOST_THRESHOLDS = 5000


def _corner_distance(cells: Predictions) -> Scorer:
    sens, spec = SENS.prepare(cells), SPEC.prepare(cells)
    return lambda weights: (1 - sens(weights)) ** 2 + (1 - spec(weights)) ** 2


_USUAL = (
    Metric("sensitivity", "class", SENS.prepare),
    Metric("specificity", "class", SPEC.prepare),
    J_INDEX,
    Metric("distance", "class", _corner_distance),
)


def threshold_perf(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    thresholds: float | Sequence[float] | None = None,
    metrics: object = None,
    costs: Mapping[str, float] | None = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> AnyFrame:
    """Metrics of predicting the event wherever its probability is at least a threshold.

    The best value found here is optimistic: judge the chosen threshold on other rows.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, or the result of `fit_resamples` or of a validation. Of more than two classes,
        name one as `event`.
    truth, estimate, by, weights, event
        As in `brier_class`. A result knows `truth` itself.
    thresholds : float or list of float, optional
        By default 0, 0.01, ..., 1 and every probability that occurs. If those are over 5,000, all
        are tried, and the result keeps the round ones, 5,000 at even ranks, and those at which
        each metric is least and greatest.
    metrics : metric, metric set or list of metrics, optional
        Metrics of predicted classes, or `net_benefit`. By default ``sensitivity``, ``specificity``,
        ``j_index`` and ``distance``, which is (1 - sensitivity)² + (1 - specificity)².
    costs : dict, optional
        The cost of a false negative and of a false positive, as ``{"fn": 5, "fp": 1}``, and of
        ``"tp"`` and ``"tn"`` unless 0. Adds ``expected_cost``, the mean cost of a row. For
        calibrated probabilities and free right answers, it is least at fp / (fp + fn).

    Returns
    -------
    DataFrame
        ``.threshold``, ``.metric``, ``.estimator``, ``.event`` and ``.estimate``, which is missing
        where a metric is undefined, as precision is above the highest probability.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.3, 0.4, 0.9]})
    >>> tq.threshold_perf(rows, "y", thresholds=[0.2, 0.5], costs={"fn": 5, "fp": 1}).tail(2)
       .threshold        .metric .estimator .event  .estimate
    8         0.2  expected_cost     binary      1       0.25
    9         0.5  expected_cost     binary      1       1.25
    """
    chosen = list(_USUAL if metrics is None else metrics_of(metrics))
    refuse_other_metrics([one for one in chosen if one is not NET_BENEFIT], "metrics")
    if costs is not None:
        chosen.append(cost_metric(costs))
    cuts = None if thresholds is None else check_thresholds(thresholds, "thresholds")
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event).against_the_rest()
    return held_out.frame(partial(_performance, chosen, cuts))


def check_thresholds(value: object, argument: str) -> Floats:
    """One probability or several, as an ascending array without repeats."""
    given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    # Rounding lets through the 1.0000000000000002 that `np.arange` can end on.
    wrong = [
        one for one in given if not isinstance(one, Real) or not 0 <= round(float(one), 12) <= 1
    ]
    if wrong or not given:
        raise TidyuqError(
            f"`{argument}` must be from 0 to 1, not {show(wrong[0] if wrong else value)}. "
            "If it is a percentage, divide by 100."
        )
    return np.unique(np.clip(np.array(given, float), 0, 1))


def _performance(
    metrics: Sequence[Metric], chosen: Floats | None, rows: Predictions
) -> dict[str, Floats]:
    cuts = np.union1d(_ROUND_THRESHOLDS, event_probabilities(rows)) if chosen is None else chosen
    counts = Cuts.of(rows, cuts)
    values = np.array([_along(counts, one) for one in metrics])
    if chosen is None and len(cuts) > _MOST_THRESHOLDS:
        kept = _worth_keeping(cuts, values)
        cuts, values = cuts[kept], values[:, kept]
    size = len(cuts) * len(metrics)
    return {
        ".threshold": np.tile(cuts, len(metrics)),
        ".metric": np.repeat([one.name for one in metrics], len(cuts)),
        ".estimator": np.full(size, "binary"),
        ".event": np.full(size, rows.classes.event_name),
        ".estimate": values.ravel(),
    }


def _along(cuts: Cuts, metric: Metric) -> Floats:
    """A metric at each threshold. Net benefit alone depends on the threshold itself."""
    if metric is not NET_BENEFIT:
        return cuts.score(metric)
    return benefit(cuts.tp, cuts.fp, cuts.thresholds) / (cuts.tp + cuts.fn + cuts.fp + cuts.tn)


def _worth_keeping(cuts: Floats, values: Floats) -> Ints:
    """The places of the round thresholds, of some at even ranks, and of each metric's extremes."""
    spread = np.linspace(0, len(cuts) - 1, _MOST_THRESHOLDS).astype(np.intp)
    defined = [one for one in values if not np.isnan(one).all()]
    extremes = [find(one) for one in defined for find in (np.nanargmin, np.nanargmax)]
    return np.unique(np.r_[cuts.searchsorted(_ROUND_THRESHOLDS), spread, extremes].astype(np.intp))
