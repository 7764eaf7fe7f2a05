"""Infinite bounds, drawn as lines that pass everything else and end in an arrowhead."""

from typing import Any

import numpy as np
from plotnine import aes, geom_point

from tidyuq._frames import Frame
from tidyuq._objects import Floats, Ints

INFINITE_NOTE = "Arrowheads mark infinite bounds."


def drawable(values: Floats, axes: Ints | None = None) -> Floats:
    """Rows of values, with infinite ones just beyond the finite ones that share their axis."""
    axes = np.zeros(len(values), np.intp) if axes is None else axes
    moved = values.copy()
    for axis in np.unique(axes):
        block = values[axes == axis]
        finite = block[np.isfinite(block)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        margin = 0.12 * (high - low) or 1
        moved[axes == axis] = np.clip(block, low - margin, high + margin)
    return moved


def arrowheads(frame: Frame, bounds: Floats, axis: str, **look: Any) -> list[Any]:
    """Layers that mark where `bounds` are infinite, at the frame's ``.lower`` and ``.upper``."""
    shapes = {"x": "<>", "y": "v^"}[axis]
    return [
        geom_point(
            aes(**{axis: column}), frame[values == end], shape=shape, show_legend=False, **look
        )
        for column, values in zip((".lower", ".upper"), bounds, strict=True)
        for end, shape in zip((-np.inf, np.inf), shapes, strict=True)
        if (values == end).any()
    ]
