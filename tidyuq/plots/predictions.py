"""Plots of prediction intervals, and of how often they cover."""

from plotnine import ggplot

from tidyuq._core.checks import check_count, show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq.plots.coverage import coverage_plot
from tidyuq.plots.predicted_rows import PredictedRows
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.collect import check_truth
from tidyuq.workflows.metric_table import MetricTable
from tidyuq.workflows.result_columns import METRICS, PREDICTIONS, results_of


def plot_predictions(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    x: Name | None = None,
    by: Names | None = None,
    max_rows: int = 1000,
) -> ggplot:
    """Plot predictions and their intervals, against the outcome or as a band along `x`.

    Outcomes that their interval misses are marked, and each panel's title gives its coverage.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, as `Intervals.augment` gives them, or a result that has them.
    truth : str, optional
        The column of outcomes. A band can do without it, and a result knows it.
    estimate : str, optional
        The column of predictions; by default ``.pred`` or, for two classes, the event's
        probability. Its bounds, if any, have the same name with ``_lower`` and ``_upper``.
    x : str, optional
        A column of numbers or dates to draw the band along. If rows with the same `x` have
        different intervals, as when the model has other predictors, each row gets a bar.
    by : str or list of str, optional
        Columns whose groups get panels, besides any ``.type``, ``.method`` and ``.level``.
    max_rows : int
        A panel with more rows draws this many, spread along its axis, and says so. Coverage always
        counts every row.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_split(tq.datasets.concrete(), seed=1)
    >>> line = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> intervals = tq.int_conformal_cv(tq.fit_resamples(tq.loo_cv(tq.training(split)), line))
    >>> rows = intervals.augment(tq.testing(split), level=0.9)
    >>> tq.plot_predictions(rows, "compressive_strength").labels.y
    'Predicted compressive_strength'
    """
    max_rows = check_count(max_rows, "max_rows", least=2)
    if isinstance(data, Resamples):
        carried = [*as_names(by), *(one for one in as_names(x) if one != ".pred")]
        results = results_of(data, PREDICTIONS, "data")
        check_truth(truth, outcome := results.held_out.predictions.outcome.column)
        data, truth = results.prediction_frame(carried), outcome
    table = Table.of(data)
    if truth is None and x is None:
        raise TidyuqError("Name the outcomes with `truth`, or a column to plot along with `x=`.")
    if x is not None and table.kind(table.require(x, "x")) not in ("number", "time"):
        raise TidyuqError(
            f"Column {show(x)} (`x`) must hold numbers or dates, not values such as "
            f"{show(table.series(x).head(1).to_list()[0])}. Convert it, or give it as `by=`."
        )
    return PredictedRows.read(table, truth, estimate, x, by).plot(max_rows)


def plot_coverage(metrics: Frame | Resamples, *, by: Names | None = None) -> ggplot:
    """Plot the coverage of prediction intervals or sets against their nominal level.

    With up to three levels, each method or group gets a line, and dashed lines mark the levels.
    With more, coverage is a curve that should keep on or above the diagonal.

    Parameters
    ----------
    metrics : DataFrame or Resamples
        The result of `int_metrics` or `set_metrics`, whose confidence intervals are drawn, or of
        `int_validate`, with or without `collect_metrics`.
    by : str or list of str, optional
        Those of its grouping columns that get panels.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1, 5], ".pred_lower": 0, ".pred_upper": 4, ".level": 0.5})
    >>> tq.plot_coverage(tq.int_metrics(rows, "y")).labels.x
    'Coverage'
    """
    if isinstance(metrics, Resamples):
        metrics = MetricTable.of(results_of(metrics, METRICS, "metrics"), by).frame(summarize=True)
    return coverage_plot(Table.of(metrics, "metrics"), as_names(by))
