"""The plot of metrics along the threshold."""

from typing import Any

import numpy as np
from plotnine import (
    aes,
    facet_grid,
    geom_label,
    geom_point,
    ggplot,
    labs,
)

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import AnyFrame, Frame, Names, Table, as_names
from tidyuq.decisions.axis import ProbabilityAxis
from tidyuq.decisions.cuts import EXPECTED_COST
from tidyuq.decisions.net_benefit import NET_BENEFIT
from tidyuq.plots.canvas import (
    INK,
    METHOD_KEYS,
    Canvas,
    axis_note,
    colours,
    curves,
    finish,
    in_order,
    refuse_repeats,
    require_result,
    threshold_axis,
)


def plot_thresholds(performance: Frame, *, by: Names | None = None) -> ggplot:
    """Plot metrics against the threshold. Expected cost has its own axis, with its least marked.

    Net benefit is not drawn where it loses more than it can gain anywhere.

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
    trailing = [name for name in (*METHOD_KEYS, ".event") if name in table]
    keys = [name for name in [*as_names(by), *leading, *trailing] if name != ".metric"]
    canvas, groups = Canvas.of(table, [*keys, ".metric"])
    x, y = table.matrix([".threshold", ".estimate"]).T
    refuse_repeats(table, len(set(zip(groups, x, strict=True))), "threshold and metric")
    panels, series = canvas.panels([*keys, *as_names(by)]), canvas.titles([".metric"])
    is_cost = np.array([key[-1] == EXPECTED_COST for key in canvas.keys])
    axes = in_order(["mean cost per row" if one else "metrics" for one in is_cost])
    labels = {".panel": panels.titles, ".series": series, ".axis": axes}
    # Near a threshold of 1, one false positive outweighs any gain, and would flatten every curve.
    is_benefit = np.array([key[-1] == NET_BENEFIT.name for key in canvas.keys])[groups]
    is_ruinous = is_benefit & (y < -np.nanmax(y[is_benefit], initial=0.01))
    known = np.flatnonzero(~np.isnan(y) & ~is_ruinous)
    axis = _axis_of(x[known], y[known], groups[known])
    if axis.knee is not None:
        known = known[~_dwarf_the_rest(y[known], groups[known], is_cost)]
    frame = canvas.frame(groups[known], {".threshold": x[known], ".estimate": y[known]}, labels)
    events = table.labels(".event").present()
    facets, size = panels.facets(), panels.size(5.7, 3.8)
    if len(axes.levels) > 1:
        facets = [facet_grid(".axis", ".panel" if facets else None, scales="free_y")]
        size = max(6.4, 0.9 + 2.8 * len(panels.titles.levels)), 5.8
    layers = [
        *curves(),
        *_least_cost(frame[is_cost[groups[known]]], axis),
        colours(len(series.levels)),
        *facets,
        *threshold_axis(axis, events[0] if len(events) == 1 else "the event"),
        labs(y=series.levels[0] if len(series.levels) == 1 else "Value", colour=""),
        *finish(size, [axis_note(axis)]),
    ]
    return ggplot(frame, aes(".threshold", ".estimate", colour=".series", group=".group")) + layers


def _axis_of(x: Floats, y: Floats, groups: Ints) -> ProbabilityAxis:
    """By the threshold up to which the curves have made half of their moves."""
    order = np.lexsort([x, groups])
    moves = np.abs(np.diff(y[order])) * (np.diff(groups[order]) == 0)
    if not moves.any():
        return ProbabilityAxis()
    middle = np.quantile(x[order][1:], 0.5, weights=moves, method="inverted_cdf")
    return ProbabilityAxis.for_rate(float(middle))


def _dwarf_the_rest(y: Floats, groups: Ints, is_cost: Bools) -> Bools:
    """Flagging every row costs so much more than a rare event that it would hide the least cost."""
    costs = y[is_cost[groups]]
    if not len(costs) or costs.min() < 0:
        return np.zeros(len(y), bool)
    least = np.full(len(is_cost), np.inf)
    np.minimum.at(least, groups, y)
    ceiling = 3 * max(least[is_cost & np.isfinite(least)].max(), costs[-1])
    return np.asarray(is_cost[groups] & (y > ceiling))


def _least_cost(costs: AnyFrame, axis: ProbabilityAxis) -> list[Any]:
    if not len(costs):
        return []
    least = costs.loc[costs.groupby(".group")[".estimate"].idxmin()]
    pairs = zip(least[".estimate"], least[".threshold"], strict=True)
    texts = [f"least: {cost:.3g} at {threshold:.3g}" for cost, threshold in pairs]
    ends = axis.places(costs[".threshold"].agg(["min", "max"]).to_numpy())
    middle, top = float(axis.probabilities(np.asarray(ends.mean()))), costs[".estimate"].max()
    label = least.assign(**{".text": texts, ".threshold": middle, ".estimate": top})
    look = {"colour": INK, "size": 8.5, "va": "top", "label_size": 0, "show_legend": False}
    return [
        geom_point(data=least, colour=INK, size=2.2),
        geom_label(aes(label=".text"), label, **look),
    ]
