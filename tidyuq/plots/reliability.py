"""The frame that the calibration plots of probabilities share: diagonal, histogram and panels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from plotnine import (
    aes,
    coord_fixed,
    geom_abline,
    geom_rect,
    ggplot,
    labs,
    scale_x_continuous,
    scale_y_continuous,
)

from tidyuq._frames import Frame, Table, group_rows
from tidyuq._kernels.reliability import slack
from tidyuq._objects import Floats
from tidyuq.calibration.forecasts import Forecasts, GroupedPredictions, Summary
from tidyuq.plots.canvas import Canvas, Panels
from tidyuq.plots.style import GREY, as_text, finish

_BARS = 25
# The histogram stands in a strip below the rates, where it hides none of them.
_FLOOR, _TALLEST, _SHORTEST = -0.19, 0.15, 0.004


def reliability_plot(
    held_out: GroupedPredictions, summary: Summary, mapping: Any, curve: Sequence[Any], note: str
) -> ggplot:
    """A plot whose data is the summary's table, which the layers of `curve` draw."""
    rates, bars = (Table.of(held_out.table(one), allow_empty=True) for one in (summary, _histogram))
    canvas, _ = Canvas.of(bars, [*held_out.groups.names, ".event"])
    panels = canvas.panels()
    events = bars.labels(".event").present()
    subject = as_text(events[0]) if len(events) == 1 else "the class"
    bar = aes(xmin=".left", xmax=".right", ymin=_FLOOR, ymax=".top")
    layers = [
        diagonal(canvas, panels),
        geom_rect(bar, _frame(bars, canvas, panels), inherit_aes=False, fill=GREY),
        *curve,
        *panels.facets(),
        # Five labels run together in narrow panels.
        scale_x_continuous(**_ticks(5 if len(panels.titles.levels) == 1 else 3)),
        scale_y_continuous(**_ticks(5 if panels.shape[1] == 1 else 3)),
        coord_fixed(xlim=(-0.04, 1.04), ylim=(_FLOOR, 1.04), expand=False),
        labs(x=f"Predicted probability of {subject}", y="Observed rate"),
        *finish(panels.size(3.9, 4.45), [note, "Grey bars count the predictions."]),
    ]
    return ggplot(_frame(rates, canvas, panels), mapping) + aes(group=".group") + layers


def diagonal(canvas: Canvas, panels: Panels) -> Any:
    """The dashed line on which predictions are right."""
    groups = np.unique(panels.titles.codes, return_index=True)[1]
    columns = {".zero": np.zeros(len(groups)), ".one": np.ones(len(groups))}
    frame = canvas.frame(groups, columns, {".panel": panels.titles})
    return geom_abline(aes(intercept=".zero", slope=".one"), frame, colour=GREY, linetype="dashed")


def _ticks(count: int) -> dict[str, Any]:
    breaks = np.linspace(0, 1, count).tolist()
    return {"breaks": breaks, "labels": [f"{one:g}" for one in breaks]}


def _frame(table: Table, canvas: Canvas, panels: Panels) -> Frame:
    groups = group_rows(table, list(canvas.names))
    places = {key: at for at, key in enumerate(canvas.keys)}
    codes = np.array([places[key] for key in groups.keys], np.intp)[groups.codes]
    numbers = {str(name): table.numbers(name) for name in table.names if name not in canvas.names}
    return canvas.frame(codes, numbers, {".panel": panels.titles})


def _histogram(rows: Forecasts) -> dict[str, Floats]:
    inner = np.arange(1, _BARS) / _BARS
    bars = np.searchsorted(inner + slack(inner, rows.given), rows.probabilities)
    totals = np.bincount(bars, rows.weights)
    kept = np.flatnonzero(totals)
    heights = np.maximum(_TALLEST * totals[kept] / totals.max(), _SHORTEST)
    return {
        ".left": (kept + 0.05) / _BARS,
        ".right": (kept + 0.95) / _BARS,
        ".top": _FLOOR + heights,
    }
