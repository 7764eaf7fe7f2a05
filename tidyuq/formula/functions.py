"""The functions that a formula may call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tidyuq._checks import check_count
from tidyuq._objects import Floats

State = dict[str, Any]
"""What a function learnt from the analysis rows. It fills an empty one, and reuses a full one."""

CATEGORY_MARKERS = ("factor", "as_factor", "C", "relevel")
_MOST_COLUMNS = 1000

_UFUNCS = "log log2 log10 log1p exp expm1 sqrt square abs sign sin cos tan tanh floor ceil"
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in [*_UFUNCS.split(), "minimum", "maximum", "power"]},
    "I": lambda x: x,
    "as_numeric": lambda x: x,
    "round": lambda x, digits=0: np.round(x, digits),
    "clip": lambda x, low, high: np.clip(x, low, high),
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
    # NumPy would read the 0 of max(x, 0) as an axis.
    "mean": lambda x: np.mean(x),
    "median": lambda x: np.median(x),
    "min": lambda x: np.min(x),
    "max": lambda x: np.max(x),
    "sum": lambda x: np.sum(x),
    "quantile": lambda x, probs: np.quantile(x, float(probs)),
    **dict.fromkeys(("sd", "std"), lambda x, *, ddof=1: np.std(x, ddof=ddof)),
    "var": lambda x, *, ddof=1: np.var(x, ddof=ddof),
}


def _scale(state: State, x: Floats, center: float = True, scale: float = True) -> Floats:
    """As in R, `center` and `scale` are each TRUE, FALSE or the number to use."""
    if not state:
        state["center"] = x.mean() if center is True else float(center)
        spread = np.sqrt(np.square(x - state["center"]).sum() / max(len(x) - 1, 1))
        state["scale"] = (spread if scale is True else float(scale)) or 1.0
    return np.asarray((x - state["center"]) / state["scale"])


def _poly(state: State, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly

    check_count(degree, "degree", most=_MOST_COLUMNS)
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

    check_count(df or degree, "df", check_count(degree, "degree"), _MOST_COLUMNS)
    at = _knots(state, x, (df or degree) - degree, knots)
    padded = np.pad(at, degree, mode="edge")
    return np.asarray(BSpline(padded, np.eye(len(at) + degree - 1), degree)(x)[:, 1:])


def _natural_spline(state: State, x: Floats, df: int = 1, knots: Any = None) -> Floats:
    """Spans what R's ns spans. Each coefficient is the curve's rise from the first knot to one."""
    from scipy.interpolate import CubicSpline

    at = _knots(state, x, check_count(df, "df", most=_MOST_COLUMNS) - 1, knots)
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
