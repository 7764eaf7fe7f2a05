"""The plot of evidence for drift."""

import numpy as np
from plotnine import (
    aes,
    geom_hline,
    geom_line,
    geom_point,
    geom_vline,
    ggplot,
    labs,
    scale_y_log10,
)

from tidyuq._core.checks import check_proportion
from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq._frames.groups import RESULT_KEYS
from tidyuq.decisions.drift import ALARM, EVIDENCE
from tidyuq.plots.canvas import (
    BLUE,
    GREY,
    RED,
    Canvas,
    as_text,
    finish,
    joined_rows,
    lone_rows,
    positions,
    require_result,
)
from tidyuq.resampling.series import times_of, usual_columns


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
    index, horizon = usual_columns(table, index)
    lines = as_names(horizon)
    canvas, groups = Canvas.of(table, [*keys, *lines])
    panels, evidence = canvas.panels(keys), table.numbers(EVIDENCE)
    times = np.arange(len(table), dtype=float) if index is None else times_of(table, index)
    known = np.flatnonzero(~np.isnan(evidence + times))
    x = known if index is None else positions(table, index, known)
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
