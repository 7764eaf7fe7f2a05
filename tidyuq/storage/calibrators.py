"""Calibrators in a file."""

from typing import Any

from tidyuq.calibration.calibrator import Calibrator
from tidyuq.calibration.columns import MarginColumns, NumberColumn
from tidyuq.calibration.compare import method_classes
from tidyuq.predictions.reading import ProbabilityColumns
from tidyuq.storage.maps import read_map, write_map
from tidyuq.storage.names import (
    read_class_columns,
    read_groups,
    read_scalar,
    write_class_columns,
    write_groups,
    write_name,
)
from tidyuq.storage.reader import Codec, Entry, Json, read_tagged, write_tagged

PROBABILITIES = Codec(
    "probabilities",
    ProbabilityColumns,
    lambda one: write_class_columns(one.classes, one.columns),
    lambda entry: ProbabilityColumns(*read_class_columns(entry)),
)
_INPUTS: list[Codec[Any]] = [
    PROBABILITIES,
    Codec(
        "scores",
        MarginColumns,
        lambda one: write_class_columns(one.classes, one.columns),
        lambda entry: MarginColumns(*read_class_columns(entry)),
    ),
    Codec(
        "numbers",
        NumberColumn,
        lambda one: {"column": write_name(one.name)},
        lambda entry: NumberColumn(read_scalar(entry["column"])),
    ),
]


def _write(calibrator: Calibrator) -> Json:
    maps = [{"map": write_map(one)} for one in calibrator.maps.values()]
    return {
        "method": calibrator.method,
        "rows": calibrator.n_rows,
        "input": write_tagged(calibrator.columns, _INPUTS),
        **write_groups(calibrator.by, list(calibrator.maps), maps),
    }


def _read(entry: Entry) -> Calibrator:
    method, columns = entry["method"].text(), read_tagged(entry["input"], _INPUTS)
    n_classes = 0 if isinstance(columns, NumberColumn) else len(columns.classes)
    presets = (one for kind in method_classes() if not kind.learns for one in kind.presets(0))
    needs_maps = all(one.name != method for one in presets)
    by, groups = read_groups(entry, least=int(needs_maps))
    maps = {key: read_map(group["map"], n_classes) for key, group in groups.items()}
    return Calibrator(method, columns, by, maps, entry["rows"].count())


CALIBRATOR = Codec("calibrator", Calibrator, _write, _read)
