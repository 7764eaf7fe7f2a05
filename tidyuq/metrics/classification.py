"""Metrics for predicted classes."""

from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.scoring import Scorer, mean_of
from tidyuq.metrics.engine import Metric, evaluate
from tidyuq.metrics.predictions import Predictions


def _accuracy(predictions: Predictions) -> Scorer:
    return mean_of((predictions.truth == predictions.estimates["class"]).astype(float))


ACCURACY = Metric("accuracy", "class", _accuracy)


@ACCURACY.behind
def accuracy(
    data: Frame,
    truth: Name,
    estimate: Names | None = None,
    *,
    event: object = None,
    weights: Name | None = None,
    by: Names | None = None,
) -> Frame:
    """The share of predicted classes that are right.

    `estimate` is ``.pred_class`` by default; the rest is as in `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> tq.accuracy(pd.DataFrame({"y": [0, 1, 1], ".pred_class": [0, 1, 0]}), "y")
      .metric .estimator  .estimate
    0 accuracy     binary   0.666667
    """
    return evaluate([ACCURACY], data, truth, estimate, event=event, weights=weights, by=by)
