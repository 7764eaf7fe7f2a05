"""The decision curve, and the plot of evidence for drift."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from plotnine import (
    aes,
    coord_cartesian,
    geom_hline,
    geom_line,
    geom_point,
    geom_vline,
    ggplot,
    labs,
    scale_colour_manual,
    scale_linetype_manual,
    scale_x_continuous,
    scale_y_log10,
)

from tidyuq._core.checks import check_proportion
from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq._frames.groups import RESULT_KEYS
from tidyuq.decisions.cuts import Cuts, event_probabilities
from tidyuq.decisions.drift import ALARM, EVIDENCE
from tidyuq.decisions.forecasts import GroupedPredictions, joined_columns
from tidyuq.decisions.net_benefit import benefit
from tidyuq.decisions.thresholds import check_thresholds
from tidyuq.plots.canvas import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    RED,
    Canvas,
    as_text,
    axis_note,
    finish,
    group_numbers,
    in_order,
    joined_rows,
    lone_rows,
    probability_scale,
    require_result,
)
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.columns import EVENT
from tidyuq.resampling.series import HORIZON, times_of
from tidyuq.resampling.table.resamples import Resamples

_THRESHOLDS = 200
_POLICIES = ("act on all", "act on none")


def plot_decision_curve(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    thresholds: Sequence[float] | None = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> ggplot:
    """Plot `net_benefit` against the threshold, beside acting on every row and on none.

    A model is worth using at the thresholds where its curve is above both. Calibration methods and
    candidate models share a panel, and each group of `by` gets its own.

    Parameters
    ----------
    data, truth, estimate, by, weights, event
        As in `threshold_perf`.
    thresholds : list of float, optional
        By default 200, from 0 to the probability that nineteen events in twenty are below.

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ area_ch_1 + fiber_width_ch_1", tq.logistic_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.cells(), seed=1), model)
    >>> tq.plot_decision_curve(fits).labels.y
    'Net benefit'
    """
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event)
    parts, axis = list(held_out.parts.values()), held_out.axis
    if thresholds is None:
        cuts = axis.across(0, max(map(_highest_useful, parts)), _THRESHOLDS)
    else:
        cuts = check_thresholds(thresholds, "thresholds")
    names, event_name = held_out.groups.names, parts[0].classes.event_name
    # Each group has three curves: the model's, and then those of the two policies.
    keys = [(*held_out.groups.keys[at], event_name) for at in held_out.parts for _ in range(3)]
    canvas = Canvas((*names, EVENT), keys)
    panels = canvas.panels(as_names(by))
    models = canvas.titles(canvas.varying([name for name in names if name not in as_names(by)]))
    shown = [one or "model" for one in models.levels]
    series = in_order(
        [*shown, *_POLICIES, *(one for at in models.codes[::3] for one in (shown[at], *_POLICIES))]
    )[np.arange(len(keys)) + len(shown) + len(_POLICIES)]
    curves = [{".threshold": cuts, ".estimate": y} for one in parts for y in _benefits(one, cuts)]
    labels = {".panel": panels.titles, ".series": series}
    frame = canvas.frame(group_numbers([cuts] * len(keys)), joined_columns(curves), labels)
    top = max(float(frame[".estimate"].max()), 1e-6)
    layers = [
        geom_line(data=joined_rows, size=0.8, na_rm=True),
        geom_point(data=lone_rows, show_legend=False, na_rm=True),
        scale_colour_manual(values=[*np.resize(PALETTE[:-1], len(shown)), GREY, INK]),
        scale_linetype_manual(values=["solid"] * len(shown) + ["dashed", "dotted"]),
        *([] if axis.knee is None else [scale_x_continuous(**probability_scale(axis))]),
        # Acting on all rows soon loses far more than any model can gain.
        coord_cartesian(ylim=(-0.15 * top, top)),
        *panels.facets(),
        labs(
            x=f"Threshold on the probability of {as_text(event_name)}",
            y="Net benefit",
            colour="",
            linetype="",
        ),
        *finish(panels.size(5.7, 3.8), ["In true positives per row.", axis_note(axis)]),
    ]
    mapping = aes(".threshold", ".estimate", colour=".series", linetype=".series", group=".group")
    return ggplot(frame, mapping) + layers


def _highest_useful(rows: Predictions) -> float:
    """Beyond it, a curve is the noise of a few rows."""
    scores, weights = event_probabilities(rows), rows.row_weights * rows.is_event
    weights = weights if weights.any() else rows.row_weights
    return min(float(np.quantile(scores, 0.95, weights=weights, method="inverted_cdf")), 0.99)


def _benefits(rows: Predictions, thresholds: Floats) -> list[Floats]:
    cuts = Cuts.of(rows, thresholds)
    events, others = cuts.tp + cuts.fn, cuts.fp + cuts.tn
    gains = benefit(cuts.tp, cuts.fp, thresholds), benefit(events, others, thresholds), 0 * events
    return [one / (events + others) for one in gains]


def plot_drift(
    watched: Frame,
    *,
    index: Name | None = None,
    false_alarm: float | None = None,
    by: Names | None = None,
) -> ggplot:
    """Plot the evidence for drift over time, with the first alarm marked.

    Parameters
    ----------
    watched : DataFrame
        The result of `drift_test`. Each ``.horizon`` gets a line.
    index, by : optional
        As they were given to `drift_test`. Groups get panels.
    false_alarm : float, optional
        As it was given to `drift_test`, to draw the evidence that an alarm takes.

    Examples
    --------
    >>> import numpy as np, pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": np.arange(100.0), ".pred": 0})
    >>> tq.plot_drift(tq.drift_test(rows, "y", seed=1)).labels.y
    'Evidence that errors have grown'
    """
    table = Table.of(watched, "watched")
    require_result(table, [EVIDENCE, ALARM], "`drift_test`")
    keys = [*as_names(by), *(name for name in RESULT_KEYS if name in table)]
    lines = (
        [HORIZON] if HORIZON in table and len(table.labels(HORIZON).present()) < len(table) else []
    )
    canvas, groups = Canvas.of(table, [*keys, *lines])
    panels, evidence = canvas.panels(keys), table.numbers(EVIDENCE)
    times = np.arange(len(table), dtype=float) if index is None else times_of(table, index)
    known = np.flatnonzero(~np.isnan(evidence + times))
    x: Any = times[known]
    if index is not None and table.kind(index) == "time":
        x = (x * 86_400e6).round().astype("datetime64[us]")
    alarm = table.numbers(ALARM)[known] == 1
    needed = None if false_alarm is None else 1 / check_proportion(false_alarm, "false_alarm")
    # Evidence soon passes 1e50, beside which all that led up to the alarm would be flat.
    ceiling = 1e4 * max(evidence[known][~alarm].max(initial=1), needed or 100)
    columns = {".x": x, EVIDENCE: evidence[known].clip(max=ceiling), ALARM: alarm}
    frame = canvas.frame(groups[known], columns, {".panel": panels.titles})
    first = frame[frame[ALARM]].sort_values(".x").drop_duplicates(".panel")
    notes = [
        "The red line is the first alarm." if len(first) else "There is no alarm.",
        "The dashed line is the evidence that it takes." * (needed is not None),
        "Each horizon has a line." * bool(lines),
        "Greater evidence is drawn at the top." * bool((evidence > ceiling).any()),
    ]
    layers = [
        geom_line(data=joined_rows, colour=BLUE, size=0.6, alpha=0.6 if lines else 1),
        geom_point(data=lone_rows, colour=BLUE),
        *([geom_vline(aes(xintercept=".x"), first, colour=RED)] if len(first) else []),
        *([geom_hline(yintercept=needed, colour=GREY, linetype="dashed")] if needed else []),
        scale_y_log10(),
        *panels.facets(),
        labs(x="Row" if index is None else as_text(index), y="Evidence that errors have grown"),
        *finish(panels.size(6.2, 3.4), notes),
    ]
    return ggplot(frame, aes(".x", EVIDENCE, group=".group")) + layers
