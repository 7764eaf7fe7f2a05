"""The functions that a formula may call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tidyuq._objects import Floats

State = dict[str, Any]
"""What a function learnt from the analysis rows. It fills an empty one, and reuses a full one."""

CATEGORY_MARKERS = ("factor", "as_factor", "C", "relevel")

_UFUNCS = "log log2 log10 log1p exp expm1 sqrt square abs sign sin cos tan tanh floor ceil round"
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in [*_UFUNCS.split(), "minimum", "maximum", "power", "clip"]
    },
    "I": lambda x: x,
    "as_numeric": lambda x: x,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    **dict.fromkeys(
        ("ifelse", "where"), lambda test, yes, no: np.where(test != 0, yes, no) + 0 * test
    ),
    "c": lambda *values: list(values),
    # NumPy reads a second argument as the output array, and R as the base.
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
}

SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "quantile": np.quantile,
    **dict.fromkeys(("sd", "std"), lambda x, ddof=1: np.std(x, ddof=ddof)),
    "var": lambda x, ddof=1: np.var(x, ddof=ddof),
}


def _scale(state: State, x: Floats, center: bool = True, scale: bool = True) -> Floats:
    if not state:
        state["center"] = x.mean() if center else 0.0
        spread = np.sqrt(np.square(x - state["center"]).sum() / max(len(x) - 1, 1))
        state["scale"] = spread if scale and spread > 0 else 1.0
    return np.asarray((x - state["center"]) / state["scale"])


def _poly(state: State, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly

    if not state and not raw and degree >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values")
    return np.array(poly(x, degree=degree, raw=raw, _state=state))


def _knots(state: State, x: Floats, inner: int, knots: Sequence[float] | float | None) -> Floats:
    """The boundary and inner knots, placed at quantiles as in R."""
    if not state:
        chosen = np.quantile(x, np.linspace(0, 1, inner + 2)) if knots is None else knots
        state["knots"] = np.unique(np.r_[x.min(), chosen, x.max()])
        if knots is None and len(state["knots"]) < inner + 2:
            raise ValueError("ties put two knots at one value; use a lower df or give knots")
    return np.asarray(state["knots"])


def _b_spline(
    state: State, x: Floats, df: int | None = None, knots: Any = None, degree: int = 3
) -> Floats:
    from scipy.interpolate import BSpline

    at = _knots(state, x, max((df or degree) - degree, 0), knots)
    padded = np.pad(at, degree, mode="edge")
    return np.asarray(BSpline(padded, np.eye(len(at) + degree - 1), degree)(x)[:, 1:])


def _natural_spline(state: State, x: Floats, df: int = 1, knots: Any = None) -> Floats:
    """Spans what R's ns spans. Each coefficient is the curve's rise from the first knot to one."""
    from scipy.interpolate import CubicSpline

    at = _knots(state, x, df - 1, knots)
    curves = CubicSpline(at, np.eye(len(at))[:, 1:], bc_type="natural")
    inside = np.clip(x, at[0], at[-1])
    return np.asarray(curves(inside) + curves(inside, 1) * (x - inside)[:, None])


LEARNERS: dict[str, Callable[..., Floats]] = {
    "scale": _scale,
    "center": lambda state, x: _scale(state, x, scale=False),
    "poly": _poly,
    "bs": _b_spline,
    "ns": _natural_spline,
}
