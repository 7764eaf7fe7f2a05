"""The calibration plot of numeric predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from plotnine import aes, coord_fixed, geom_point, geom_rect, ggplot, labs, scale_fill_gradient

from tidyuq._frames import Frame
from tidyuq._kernels.families import GAUSSIAN
from tidyuq._objects import Floats
from tidyuq.calibration.forecasts import GroupedPredictions
from tidyuq.calibration.smoothing import Smoother, grid_across
from tidyuq.plots.canvas import Canvas, group_numbers
from tidyuq.plots.reliability import diagonal
from tidyuq.plots.style import INK, as_text, finish
from tidyuq.predictions import Predictions

_MOST_POINTS = 10_000
_SQUARES = 60


def regression_plot(
    held_out: GroupedPredictions, smooth: bool, conf_level: float, curve: Sequence[Any], note: str
) -> ggplot:
    """A plot whose data is the mean outcome with its band, which the layers of `curve` draw."""
    smoother, parts = Smoother(smooth, conf_level), list(held_out.parts.values())
    canvas = Canvas(held_out.groups.names, [held_out.groups.keys[at] for at in held_out.parts])
    panels = canvas.panels()
    arrays = [values for part in parts for values in (part.truth, part.estimates["numeric"])]
    low, high = min(one.min() for one in arrays), max(one.max() for one in arrays)
    limits = (low, high) if low < high else (low - 1, high + 1)

    def frame(blocks: list[dict[str, Floats]]) -> Frame:
        columns = {name: np.concatenate([one[name] for one in blocks]) for name in blocks[0]}
        groups = group_numbers([one[".pred"] for one in blocks])
        return canvas.frame(groups, columns, {".panel": panels.titles})

    if sum(map(len, parts)) <= _MOST_POINTS:
        points = [{".pred": one.estimates["numeric"], ".observed": one.truth} for one in parts]
        alpha = float(np.clip(8 / np.sqrt(max(map(len, parts))), 0.1, 0.7))
        rows = [geom_point(data=frame(points), colour=INK, alpha=alpha, size=1.2, stroke=0)]
    else:
        square = aes(xmin=".pred", xmax=".right", ymin=".observed", ymax=".top", fill=".rows")
        rows = [
            geom_rect(square, frame([_squares(one, limits) for one in parts]), inherit_aes=False),
            scale_fill_gradient(low="#EDEDED", high="#666666", trans="log10", guide=None),
        ]
        note += " Darker squares hold more rows, on a log scale."
    name = as_text(held_out.truth)
    layers = [
        *rows,
        diagonal(canvas, panels),
        *curve,
        *panels.facets(),
        coord_fixed(xlim=limits, ylim=limits),
        labs(x=f"Predicted {name}", y=f"Observed {name}"),
        *finish(panels.size(4.2, 4.0), ["The curve is the mean outcome.", note]),
    ]
    means = frame([_mean_outcome(smoother, one) for one in parts])
    return ggplot(means, aes(".pred", ".observed", group=".group")) + layers


def _mean_outcome(smoother: Smoother, rows: Predictions) -> dict[str, Floats]:
    x = rows.estimates["numeric"]
    grid = grid_across(x)
    mean, lower, upper = smoother.band(x, rows.truth, rows.row_weights, GAUSSIAN, grid)
    return {".pred": grid, ".observed": mean, "lower": lower, "upper": upper}


def _squares(rows: Predictions, limits: tuple[float, float]) -> dict[str, Floats]:
    side = (limits[1] - limits[0]) / _SQUARES
    across, up = (
        np.minimum((values - limits[0]) / side, _SQUARES - 1).astype(np.intp)
        for values in (rows.estimates["numeric"], rows.truth)
    )
    totals = np.bincount(across * _SQUARES + up, rows.row_weights)
    kept = np.flatnonzero(totals)
    left, bottom = limits[0] + side * np.array(np.divmod(kept, _SQUARES))
    corners = {".pred": left, ".right": left + side, ".observed": bottom, ".top": bottom + side}
    return {**corners, ".rows": totals[kept]}
