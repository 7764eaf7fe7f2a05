"""`add_threshold`: a threshold in a workflow, fixed or learnt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq.decisions.classify import Threshold, check_buffer
from tidyuq.decisions.cuts import best_threshold, cost_metric, refuse_other_metrics
from tidyuq.decisions.thresholds import check_thresholds
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.predictions import Predictions
from tidyuq.workflows.add_step import add_step
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.step import Aspect, Step
from tidyuq.workflows.workflow import Workflow


@dataclass(frozen=True)
class BestThreshold(Step):
    """Tries every threshold that changes a decision."""

    metric: Metric
    buffer: tuple[float, float] | None

    mode = "classification"
    changes = ("classes",)
    protects = ("predictions",)

    @property
    def assumes(self) -> tuple[Aspect, ...]:
        return ("prevalence",)

    @property
    def summary(self) -> str:
        return f"the best threshold by {self.metric.name}"

    def usual_metrics(self) -> Sequence[Metric]:
        return [self.metric]

    def fit(self, held_out: Predictions) -> Threshold:
        return Threshold(best_threshold(held_out, self.metric), self.buffer)


def add_threshold[W: (Workflow, Fit)](
    workflow: W,
    threshold: float | None = None,
    *,
    costs: Mapping[str, float] | None = None,
    metric: object = None,
    buffer: float | Sequence[float] | None = None,
) -> W:
    """Predict the event of two classes from some probability up. Give one way to choose it.

    Parameters
    ----------
    workflow : Workflow or Fit
        A `Fit` takes only a fixed threshold.
    threshold : float, optional
        A fixed threshold. With only `buffer`, it is 0.5.
    costs : dict, optional
        As in `threshold_perf`, such as ``{"fn": 5, "fp": 1}``: takes the threshold that costs least
        on the held-out rows. Resampling then reports ``expected_cost``.
    metric : metric, optional
        A metric of predicted classes, such as `j_index`: takes the threshold at which it is best.
    buffer : float or pair of float, optional
        As in `make_class_pred`: rows this near the threshold get no class, and are ``.equivocal``.

    Returns
    -------
    Workflow or Fit

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ fiber_width_ch_1 + total_inten_ch_2", tq.logistic_reg())
    >>> cheapest = tq.add_threshold(model, costs={"fn": 1, "fp": 2})
    >>> round(cheapest.fit(tq.datasets.cells(), seed=1).steps[0].threshold, 1)
    0.7
    """
    ways = {"threshold": threshold, "costs": costs, "metric": metric}
    given = [name for name, value in ways.items() if value is not None]
    if len(given) > 1 or (not given and buffer is None):
        raise TidyuqError(
            f"Give one of `threshold`, `costs` and `metric`, not {listing(given) or 'none'}. For "
            'example: `costs={"fn": 5, "fp": 1}`.'
        )
    zone = None if buffer is None else check_buffer(buffer)
    if costs is None and metric is None:
        (cut,) = check_thresholds([0.5 if threshold is None else threshold], "threshold")
        return add_step(workflow, Threshold(float(cut), zone))
    chosen = [cost_metric(costs)] if metric is None else list(metrics_of(metric))
    refuse_other_metrics(chosen, "metric")
    if len(chosen) > 1:
        raise TidyuqError(f"`metric` must be one metric, not {listing(m.name for m in chosen)}.")
    return add_step(workflow, BestThreshold(chosen[0], zone))
