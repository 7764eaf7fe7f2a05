"""Reads the plain JSON files of releases up to 0.4.0. `docs/format_1.md` defines them."""

from typing import Any

from tidyuq.storage.version1.calibrators import read_calibrator
from tidyuq.storage.version1.conformal import CONFORMAL
from tidyuq.storage.version1.reader import Entry, read_tagged


def read_document(document: dict[str, Any]) -> Any:
    return read_tagged(Entry(document), {"calibrator": read_calibrator, **CONFORMAL})
