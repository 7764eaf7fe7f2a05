"""Calibrators in a file."""

from tidyuq.calibration.calibrator import Calibrator, FittedCalibration
from tidyuq.calibration.none import NoCalibration
from tidyuq.predictions.columns import ClassColumns, NumberColumn, ProbabilityColumns, ScoreColumns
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
    lambda one: write_class_columns(one.classes, one.by_class),
    lambda entry: ProbabilityColumns(*read_class_columns(entry)),
)
_INPUTS: list[Codec] = [
    PROBABILITIES,
    Codec(
        "scores",
        ScoreColumns,
        lambda one: write_class_columns(one.classes, one.by_class),
        lambda entry: ScoreColumns(*read_class_columns(entry)),
    ),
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


def _read(entry: Entry) -> FittedCalibration:
    method, columns = entry["method"].text(), read_tagged(entry["input"], _INPUTS)
    n_classes = len(columns.classes) if isinstance(columns, ClassColumns) else 0
    needs_maps = method != NoCalibration.family
    by, groups = read_groups(entry, least=int(needs_maps))
    maps = {key: read_map(group["map"], n_classes) for key, group in groups.items()}
    return FittedCalibration(method, columns, by, maps, entry["rows"].count())


CALIBRATOR = Codec("calibrator", FittedCalibration, _write, lambda entry: Calibrator(_read(entry)))
