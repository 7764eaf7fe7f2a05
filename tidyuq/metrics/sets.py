"""Several metrics as one."""

from collections.abc import Callable
from dataclasses import dataclass

from tidyuq._frames import Frame, Name, Names
from tidyuq._objects import Pipeable
from tidyuq.metrics.engine import Metric, evaluate, metrics_of


@dataclass(frozen=True, repr=False)
class MetricSet(Pipeable):
    """A function with the arguments of a metric, which returns one row for each of several."""

    metrics: tuple[Metric, ...]

    def __call__(
        self,
        data: Frame,
        truth: Name,
        estimate: Names | None = None,
        *,
        event: object = None,
        weights: Name | None = None,
        by: Names | None = None,
    ) -> Frame:
        return evaluate(self.metrics, data, truth, estimate, event=event, weights=weights, by=by)

    def __repr__(self) -> str:
        return f"<metric set: {', '.join(metric.name for metric in self.metrics)}>"


def metric_set(*metrics: Callable[..., Frame]) -> MetricSet:
    """Combine metrics into one function.

    Parameters
    ----------
    *metrics
        Metric functions: all for regression, or all for classification. Where class and
        probability metrics are mixed, `estimate` names the probabilities.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> data = pd.DataFrame({"y": [1.0, 2.0], ".pred": [2.0, 9.0]})
    >>> tq.metric_set(tq.rmse, tq.mae)(data, "y")
      .metric .estimator  .estimate
    0    rmse   standard        5.0
    1     mae   standard        4.0
    """
    return MetricSet(metrics_of(metrics))
