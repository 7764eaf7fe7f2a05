"""Calibrators and their maps in a file. A map's reader is told how many classes it serves."""

from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._linear.clipping import ClipLimits
from tidyuq._linear.splines import Spline
from tidyuq.calibration.calibrator import Calibrator, FittedCalibration
from tidyuq.calibration.method import AgainstRest, Constant
from tidyuq.calibration.methods.curves import BetaCurve
from tidyuq.calibration.methods.isotonic import Polyline
from tidyuq.calibration.methods.linear import Line
from tidyuq.calibration.methods.logistic import Sigmoid, SmoothSigmoid
from tidyuq.calibration.methods.multinomial import Softmax
from tidyuq.calibration.methods.none import NoCalibration
from tidyuq.calibration.methods.temperature import Tempered
from tidyuq.calibration.methods.venn_abers import VennAbersSteps
from tidyuq.predictions.columns import ClassColumns, NumberColumn, ProbabilityColumns, ScoreColumns
from tidyuq.storage.version1.reader import (
    Entry,
    Readers,
    read_class_columns,
    read_groups,
    read_scalar,
    read_tagged,
)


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


def _read_points(entry: Entry, n_classes: int = 0) -> tuple[Floats, Floats]:
    x = entry["x"].ascending(least=1)
    return x, _values(entry["y"], len(x), n_classes)


def _read_steps(entry: Entry) -> tuple[Floats, Floats]:
    edges = entry["edges"].ascending()
    return edges, _values(entry["values"], len(edges) + 1, 2)


def _softmax(entry: Entry, n_classes: int) -> Softmax:
    slopes = np.array([row.numbers(n_classes) for row in entry["slopes"].items(n_classes)])
    intercepts = entry["intercepts"].numbers(n_classes)
    return Softmax(intercepts, slopes, entry["floor"].optional(_floor))


def _line(kind: type[Line | Sigmoid], entry: Entry, _: int) -> Line | Sigmoid:
    return kind(entry["intercept"].number(), entry["slope"].number())


_FOR_BOTH: Readers = {
    "constant": _constant,
    "polyline": lambda entry, n_classes: Polyline(*_read_points(entry, n_classes)),
}
_FOR_NUMBERS: Readers = {
    **_FOR_BOTH,
    "line": partial(_line, Line),
    "spline": lambda entry, _: Spline(*_read_points(entry)),
}
_FOR_TWO: Readers = {
    **_FOR_BOTH,
    "logistic": partial(_line, Sigmoid),
    "beta": lambda entry, _: BetaCurve(
        entry["a"].number(), entry["b"].number(), entry["c"].number(), _clip(entry["clip"])
    ),
    "logistic_spline": lambda entry, _: SmoothSigmoid(
        Spline(*_read_points(entry)), entry["clip"].optional(_clip)
    ),
    "venn_abers": lambda entry, _: VennAbersSteps(
        *_read_steps(entry["lower"]), *_read_steps(entry["upper"])
    ),
}
_FOR_SEVERAL: Readers = {
    "against_rest": lambda entry, n_classes: AgainstRest(
        tuple(_read_map(part, 2) for part in entry["maps"].items(n_classes))
    ),
    "softmax": _softmax,
    "temperature": lambda entry, _: Tempered(
        entry["temperature"].number(1e-300), _floor(entry["floor"])
    ),
}
PROBABILITIES: Readers = {
    "probabilities": lambda entry: ProbabilityColumns(*read_class_columns(entry))
}
_INPUTS: Readers = {
    **PROBABILITIES,
    "scores": lambda entry: ScoreColumns(*read_class_columns(entry)),
    "numbers": lambda entry: NumberColumn(read_scalar(entry["column"])),
}


def _read_map(entry: Entry, n_classes: int) -> Any:
    suited = {0: _FOR_NUMBERS, 2: _FOR_TWO}.get(n_classes, _FOR_SEVERAL)
    return read_tagged(entry, suited, n_classes)


def read_calibrator(entry: Entry) -> Calibrator:
    method, columns = entry["method"].text(), read_tagged(entry["input"], _INPUTS)
    n_classes = len(columns.classes) if isinstance(columns, ClassColumns) else 0
    needs_maps = method != NoCalibration.family
    by, groups = read_groups(entry, least=int(needs_maps))
    maps = {key: _read_map(group["map"], n_classes) for key, group in groups.items()}
    return Calibrator(FittedCalibration(method, columns, by, maps, entry["rows"].count()))
