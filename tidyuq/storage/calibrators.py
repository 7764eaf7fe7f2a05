"""Calibrators and their maps in a file. A map's reader is told how many classes it serves."""

from typing import Any

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._linear.clipping import ClipLimits
from tidyuq._linear.splines import Spline
from tidyuq.calibration.calibrator import Calibrator, FittedCalibration
from tidyuq.calibration.method import AgainstRest, Constant, Map, Softened
from tidyuq.calibration.methods.curves import BetaCurve
from tidyuq.calibration.methods.isotonic import Polyline
from tidyuq.calibration.methods.linear import Line
from tidyuq.calibration.methods.logistic import Sigmoid, SmoothSigmoid
from tidyuq.calibration.methods.multinomial import Softmax
from tidyuq.calibration.methods.none import NoCalibration
from tidyuq.calibration.methods.temperature import Tempered
from tidyuq.calibration.methods.venn_abers import VennAbersSteps
from tidyuq.predictions.columns import ClassColumns, NumberColumn, ProbabilityColumns, ScoreColumns
from tidyuq.storage.reader import (
    Codec,
    Entry,
    Json,
    read_class_columns,
    read_groups,
    read_scalar,
    read_tagged,
    write_class_columns,
    write_groups,
    write_name,
    write_tagged,
)


def write_map(value: Map) -> Json:
    return write_tagged(value, [*_FOR_BOTH, *_FOR_NUMBERS, *_FOR_TWO, *_FOR_SEVERAL, _SOFTENED])


def read_map(entry: Entry, n_classes: int, *outer: Codec) -> Any:
    suited = {0: [*_FOR_BOTH, *_FOR_NUMBERS], 2: [*_FOR_BOTH, *_FOR_TWO]}
    return read_tagged(entry, [*suited.get(n_classes, _FOR_SEVERAL), *outer], n_classes)


def _values(entry: Entry, length: int, n_classes: int) -> Floats:
    # A weighted mean of zeros and ones can pass 1 in its last digit.
    return entry.numbers(length, low=0, high=1 + 1e-9) if n_classes else entry.numbers(length)


def _constant(entry: Entry, n_classes: int) -> Constant:
    return Constant(entry["value"].number(0, 1) if n_classes else entry["value"].number())


def _clip(entry: Entry) -> ClipLimits:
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


def _softmax(entry: Entry, n_classes: int) -> Softmax:
    slopes = np.array([row.numbers(n_classes) for row in entry["slopes"].items(n_classes)])
    intercepts = entry["intercepts"].numbers(n_classes)
    return Softmax(intercepts, slopes, entry["floor"].optional(_floor))


def _line_codec(tag: str, kind: type[Line | Sigmoid]) -> Codec:
    return Codec(
        tag,
        kind,
        lambda one: {"intercept": one.intercept, "slope": one.slope},
        lambda entry, _: kind(entry["intercept"].number(), entry["slope"].number()),
    )


_SOFTENED = Codec(
    "softened",
    Softened,
    lambda one: {"temperature": one.temperature, "map": write_map(one.map)},
    lambda entry, n_classes: Softened(
        read_map(entry["map"], n_classes), entry["temperature"].number(1)
    ),
)
_FOR_BOTH: list[Codec] = [
    Codec("constant", Constant, lambda one: {"value": one.value}, _constant),
    Codec(
        "polyline",
        Polyline,
        lambda one: _points(one.scores, one.values),
        lambda entry, n_classes: Polyline(*_read_points(entry, n_classes)),
    ),
]
_FOR_NUMBERS: list[Codec] = [
    _line_codec("line", Line),
    Codec(
        "spline",
        Spline,
        lambda one: _points(one.knots, one.values),
        lambda entry, _: Spline(*_read_points(entry)),
    ),
]
_FOR_TWO: list[Codec] = [
    _line_codec("logistic", Sigmoid),
    Codec(
        "beta",
        BetaCurve,
        lambda one: {"a": one.a, "b": one.b, "c": one.c, "clip": one.limits},
        lambda entry, _: BetaCurve(
            entry["a"].number(), entry["b"].number(), entry["c"].number(), _clip(entry["clip"])
        ),
    ),
    Codec(
        "logistic_spline",
        SmoothSigmoid,
        lambda one: {**_points(one.spline.knots, one.spline.values), "clip": one.limits},
        lambda entry, _: SmoothSigmoid(Spline(*_read_points(entry)), entry["clip"].optional(_clip)),
    ),
    Codec(
        "venn_abers",
        VennAbersSteps,
        lambda one: {
            "lower": _steps(one.lower_edges, one.lower),
            "upper": _steps(one.upper_edges, one.upper),
        },
        lambda entry, _: VennAbersSteps(*_read_steps(entry["lower"]), *_read_steps(entry["upper"])),
    ),
]
_FOR_SEVERAL: list[Codec] = [
    Codec(
        "against_rest",
        AgainstRest,
        lambda one: {"maps": [write_map(part) for part in one.maps]},
        lambda entry, n_classes: AgainstRest(
            tuple(read_map(part, 2) for part in entry["maps"].items(n_classes))
        ),
    ),
    Codec(
        "softmax",
        Softmax,
        lambda one: {
            "intercepts": one.intercepts.tolist(),
            "slopes": one.slopes.tolist(),
            "floor": one.floor,
        },
        _softmax,
    ),
    Codec(
        "temperature",
        Tempered,
        lambda one: {"temperature": one.temperature, "floor": one.floor},
        lambda entry, _: Tempered(entry["temperature"].number(1e-300), _floor(entry["floor"])),
    ),
]


def _class_columns_codec(tag: str, kind: type[ProbabilityColumns | ScoreColumns]) -> Codec:
    return Codec(
        tag,
        kind,
        lambda one: write_class_columns(one.classes, one.by_class),
        lambda entry: kind(*read_class_columns(entry)),
    )


PROBABILITIES = _class_columns_codec("probabilities", ProbabilityColumns)
_INPUTS: list[Codec] = [
    PROBABILITIES,
    _class_columns_codec("scores", ScoreColumns),
    Codec(
        "numbers",
        NumberColumn,
        lambda one: {"column": write_name(one.name)},
        lambda entry: NumberColumn(read_scalar(entry["column"])),
    ),
]


def _write(calibrator: FittedCalibration) -> Json:
    maps = [{"map": write_map(one)} for one in calibrator.maps.values()]
    return {
        "method": calibrator.method,
        "rows": calibrator.n_rows,
        "input": write_tagged(calibrator.columns, _INPUTS),
        **write_groups(calibrator.by, list(calibrator.maps), maps),
    }


def _read(entry: Entry) -> Calibrator:
    method, columns = entry["method"].text(), read_tagged(entry["input"], _INPUTS)
    n_classes = len(columns.classes) if isinstance(columns, ClassColumns) else 0
    needs_maps = method != NoCalibration.family
    by, groups = read_groups(entry, least=int(needs_maps))
    outer = [_SOFTENED] if isinstance(columns, ProbabilityColumns) else []
    maps = {key: read_map(group["map"], n_classes, *outer) for key, group in groups.items()}
    return Calibrator(FittedCalibration(method, columns, by, maps, entry["rows"].count()))


CALIBRATOR = Codec("calibrator", FittedCalibration, _write, _read)
