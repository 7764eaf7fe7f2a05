"""The plot of metrics along the threshold."""

from typing import Any

import numpy as np
from plotnine import aes, facet_grid, geom_label, geom_line, geom_point, ggplot, labs

from tidyuq._core.errors import TidyuqError
from tidyuq._frames import AnyFrame, Frame, Names, Table, as_names
from tidyuq.decisions.cuts import EXPECTED_COST
from tidyuq.plots.canvas import (
    INK,
    Canvas,
    as_text,
    colours,
    finish,
    in_order,
    joined_rows,
    lone_rows,
    require_result,
)


def plot_thresholds(performance: Frame, *, by: Names | None = None) -> ggplot:
    """Plot metrics against the threshold. Expected cost has its own axis, with its least marked.

    Parameters
    ----------
    performance : DataFrame
        The result of `threshold_perf`. Its groups get panels.
    by : str or list of str, optional
        Further columns whose groups get panels, such as one that tells stacked results apart.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.3, 0.4, 0.9]})
    >>> tq.plot_thresholds(tq.threshold_perf(rows, "y", costs={"fn": 5, "fp": 1})).labels.x
    'Threshold on the probability of 1'
    """
    table = Table.of(performance, "performance")
    require_result(table, [".threshold", ".metric", ".event", ".estimate"], "`threshold_perf`")
    leading = table.names[: table.names.index(".threshold")]
    trailing = [name for name in (".type", ".method", ".event") if name in table]
    keys = [name for name in [*as_names(by), *leading, *trailing] if name != ".metric"]
    canvas, groups = Canvas.of(table, [*keys, ".metric"])
    x, y = table.matrix([".threshold", ".estimate"]).T
    if len(set(zip(groups, x, strict=True))) < len(table):
        raise TidyuqError(
            "`performance` has several rows for one threshold and metric. Name the column that "
            "tells them apart with `by=`."
        )
    panels, series = canvas.panels([*keys, *as_names(by)]), canvas.titles([".metric"])
    is_cost = np.array([key[-1] == EXPECTED_COST for key in canvas.keys])
    axes = in_order(["mean cost per row" if one else "metrics" for one in is_cost])
    labels = {".panel": panels.titles, ".series": series, ".axis": axes}
    known = np.flatnonzero(~np.isnan(y))
    frame = canvas.frame(groups[known], {".threshold": x[known], ".estimate": y[known]}, labels)
    events = table.labels(".event").present()
    subject = as_text(events[0]) if len(events) == 1 else "the event"
    facets, size = panels.facets(), panels.size(5.7, 3.8)
    if len(axes.levels) > 1:
        facets = [facet_grid(".axis", ".panel" if facets else None, scales="free_y")]
        size = max(6.4, 0.9 + 2.8 * len(panels.titles.levels)), 5.8
    layers = [
        geom_line(data=joined_rows, size=0.8),
        geom_point(data=lone_rows, show_legend=False),
        *_least_cost(frame[is_cost[groups[known]]]),
        colours(len(series.levels)),
        *facets,
        labs(
            x=f"Threshold on the probability of {subject}",
            y=series.levels[0] if len(series.levels) == 1 else "Value",
            colour="",
        ),
        *finish(size),
    ]
    return ggplot(frame, aes(".threshold", ".estimate", colour=".series", group=".group")) + layers


def _least_cost(costs: AnyFrame) -> list[Any]:
    if not len(costs):
        return []
    least = costs.loc[costs.groupby(".group")[".estimate"].idxmin()]
    pairs = zip(least[".estimate"], least[".threshold"], strict=True)
    texts = [f"least: {cost:.3g} at {threshold:.3g}" for cost, threshold in pairs]
    middle, top = costs[".threshold"].agg(["min", "max"]).mean(), costs[".estimate"].max()
    label = least.assign(**{".text": texts, ".threshold": middle, ".estimate": top})
    look = {"colour": INK, "size": 8.5, "va": "top", "label_size": 0, "show_legend": False}
    return [
        geom_point(data=least, colour=INK, size=2.2),
        geom_label(aes(label=".text"), label, **look),
    ]
