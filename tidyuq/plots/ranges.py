"""Estimates with their intervals, on labelled lines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from plotnine import aes, geom_point, geom_segment, scale_y_continuous

from tidyuq._core.objects import Floats
from tidyuq._frames import Labels
from tidyuq.plots.canvas import colours


def dodged(lines: Labels, series: Labels) -> Floats:
    """Heights: lines from the top down, with the series of a line side by side."""
    count = len(series.levels)
    return np.asarray(-lines.codes - (series.codes - (count - 1) / 2) * 0.6 / max(count, 2))


def range_layers(
    lines: Labels, series: Labels, point: Mapping[str, str] | None = None
) -> list[Any]:
    """Layers for the columns ``.lower``, ``.estimate``, ``.upper`` and ``.y``, and their scales."""
    return [
        geom_segment(aes(x=".lower", xend=".upper", yend=".y"), size=0.9, na_rm=True),
        geom_point(aes(x=".estimate", **(point or {})), size=2.2, na_rm=True),
        scale_y_continuous(
            breaks=(-np.arange(len(lines.levels))).tolist(),
            labels=list(lines.levels),
            expand=(0, 0.5),
        ),
        colours(len(series.levels)),
    ]


def height_of(lines: int, series: int) -> float:
    """Inches for a panel with this many lines of this many series."""
    return 0.6 + lines * (0.2 + 0.1 * series)
