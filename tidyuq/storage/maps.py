"""Calibration maps in a file. A reader is told how many classes its map serves; 0 for numbers."""

from typing import Any

import numpy as np

from tidyuq._kernels.clipping import Margins
from tidyuq._kernels.pspline import Spline
from tidyuq._objects import Floats
from tidyuq.calibration import maps
from tidyuq.storage.reader import Codec, Entry, Json, read_tagged, write_tagged


def write_map(value: maps.Map) -> Json:
    return write_tagged(value, [*_FOR_BOTH, *_FOR_NUMBERS, *_FOR_TWO, *_FOR_SEVERAL])


def read_map(entry: Entry, n_classes: int) -> Any:
    suited = {0: [*_FOR_BOTH, *_FOR_NUMBERS], 2: [*_FOR_BOTH, *_FOR_TWO]}
    return read_tagged(entry, suited.get(n_classes, _FOR_SEVERAL), n_classes)


def _values(entry: Entry, length: int, n_classes: int) -> Floats:
    # A weighted mean of zeros and ones can pass 1 in its last digit.
    return entry.numbers(length, low=0, high=1 + 1e-9) if n_classes else entry.numbers(length)


def _constant(entry: Entry, n_classes: int) -> maps.Constant:
    return maps.Constant(entry["value"].number(0, 1) if n_classes else entry["value"].number())


def _clip(entry: Entry) -> Margins:
    low, high = entry.numbers(2, low=1e-16, high=0.5).tolist()
    return low, high


def _floor(entry: Entry) -> float:
    return entry.number(1e-16, 0.5)


def _points(x: Floats, y: Floats) -> Json:
    return {"x": x.tolist(), "y": y.tolist()}


def _read_points(entry: Entry, n_classes: int = 0) -> tuple[Floats, Floats]:
    x = entry["x"].ascending(least=1)
    return x, _values(entry["y"], len(x), n_classes)


def _steps(edges: Floats, values: Floats) -> Json:
    return {"edges": edges.tolist(), "values": values.tolist()}


def _read_steps(entry: Entry) -> tuple[Floats, Floats]:
    edges = entry["edges"].ascending()
    return edges, _values(entry["values"], len(edges) + 1, 2)


def _softmax(entry: Entry, n_classes: int) -> maps.Softmax:
    slopes = np.array([row.numbers(n_classes) for row in entry["slopes"].items(n_classes)])
    intercepts = entry["intercepts"].numbers(n_classes)
    return maps.Softmax(intercepts, slopes, entry["floor"].optional(_floor))


_FOR_BOTH: list[Codec] = [
    Codec("constant", maps.Constant, lambda one: {"value": one.value}, _constant),
    Codec(
        "polyline",
        maps.Polyline,
        lambda one: _points(one.scores, one.values),
        lambda entry, n_classes: maps.Polyline(*_read_points(entry, n_classes)),
    ),
]
_FOR_NUMBERS: list[Codec] = [
    Codec(
        "line",
        maps.Line,
        lambda one: {"intercept": one.intercept, "slope": one.slope},
        lambda entry, _: maps.Line(entry["intercept"].number(), entry["slope"].number()),
    ),
    Codec(
        "spline",
        Spline,
        lambda one: _points(one.knots, one.values),
        lambda entry, _: Spline(*_read_points(entry)),
    ),
]
_FOR_TWO: list[Codec] = [
    Codec(
        "logistic",
        maps.Sigmoid,
        lambda one: {"intercept": one.intercept, "slope": one.slope},
        lambda entry, _: maps.Sigmoid(entry["intercept"].number(), entry["slope"].number()),
    ),
    Codec(
        "beta",
        maps.BetaCurve,
        lambda one: {"a": one.a, "b": one.b, "c": one.c, "clip": one.margins},
        lambda entry, _: maps.BetaCurve(
            entry["a"].number(), entry["b"].number(), entry["c"].number(), _clip(entry["clip"])
        ),
    ),
    Codec(
        "logistic_spline",
        maps.SmoothSigmoid,
        lambda one: {**_points(one.spline.knots, one.spline.values), "clip": one.margins},
        lambda entry, _: maps.SmoothSigmoid(
            Spline(*_read_points(entry)), entry["clip"].optional(_clip)
        ),
    ),
    Codec(
        "venn_abers",
        maps.VennAbersSteps,
        lambda one: {
            "lower": _steps(one.lower_edges, one.lower),
            "upper": _steps(one.upper_edges, one.upper),
        },
        lambda entry, _: maps.VennAbersSteps(
            *_read_steps(entry["lower"]), *_read_steps(entry["upper"])
        ),
    ),
]
_FOR_SEVERAL: list[Codec] = [
    Codec(
        "against_rest",
        maps.AgainstRest,
        lambda one: {"maps": [write_map(part) for part in one.maps]},
        lambda entry, n_classes: maps.AgainstRest(
            tuple(read_map(part, 2) for part in entry["maps"].items(n_classes))
        ),
    ),
    Codec(
        "softmax",
        maps.Softmax,
        lambda one: {
            "intercepts": one.intercepts.tolist(),
            "slopes": one.slopes.tolist(),
            "floor": one.floor,
        },
        _softmax,
    ),
    Codec(
        "temperature",
        maps.Tempered,
        lambda one: {"temperature": one.temperature, "floor": one.floor},
        lambda entry, _: maps.Tempered(entry["temperature"].number(1e-300), _floor(entry["floor"])),
    ),
]
