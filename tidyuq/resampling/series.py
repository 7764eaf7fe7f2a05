"""A frame of forecasts as series in time: one for each group and horizon."""

from dataclasses import dataclass

import numpy as np

from tidyuq._core.arrays import rows_by_code
from tidyuq._core.checks import check_count, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Groups, Name, Table

ORIGIN, HORIZON = ".origin", ".horizon"


@dataclass(frozen=True, eq=False)
class Series:
    """The rows of one group that were forecast equally far ahead, in the frame's order."""

    group: int
    horizon: int
    rows: Ints
    steps: Ints
    """Each row's place among the distinct times of its group."""


def series_of(groups: Groups, index: Name | None, horizon: int | Name | None) -> list[Series]:
    """From a user's arguments. Rows with no time are in no series."""
    table = groups.table
    if horizon is None:
        index, horizon = usual_columns(table, index)
    horizons = _horizons(table, 1 if horizon is None else horizon)
    times = None if index is None else times_of(table, index)
    found = []
    for group, rows in enumerate(groups.rows):
        rows = rows if times is None else rows[~np.isnan(times[rows])]
        # The times of all horizons count as steps, since one alone may skip some.
        steps = None if times is None else np.unique(times[rows], return_inverse=True)[1]
        distinct, codes = np.unique(horizons[rows], return_inverse=True)
        for ahead, own in zip(distinct.tolist(), rows_by_code(codes, len(distinct)), strict=True):
            places = np.arange(len(own)) if steps is None else steps[own]
            found.append(Series(group, ahead, rows[own], places))
    return found


def usual_columns(table: Table, index: Name | None) -> tuple[Name | None, Name | None]:
    """The index and the horizon, where the user names no horizon."""
    # From a lone origin, each horizon has one time, which makes no series.
    n_origins = len(table.labels(ORIGIN).present()) if ORIGIN in table else 0
    if HORIZON not in table or n_origins == 1:
        return index, None
    # In a panel, the rows of one origin and horizon come at once.
    return ORIGIN if index is None and n_origins else index, HORIZON


def _horizons(table: Table, horizon: int | Name) -> Ints:
    if not isinstance(horizon, str):
        return np.full(len(table), check_count(horizon, "horizon"))
    values = table.numbers(table.require(horizon, "horizon"))
    if len(wrong := values[~((values >= 1) & (values % 1 == 0))]):
        raise TidyuqError(
            f"Column {show(horizon)} (`horizon`) must hold whole numbers of steps from 1 up, but "
            f"holds {wrong[0]:g}. Count the next step as 1, and fill in any missing values."
        )
    return values.astype(np.intp)


def times_of(table: Table, index: Name) -> Floats:
    """The column `index` as numbers, in which dates count days."""
    if table.kind(table.require(index, "index")) not in ("number", "time"):
        raise TidyuqError(
            f"Column {show(index)} (`index`) must hold dates or numbers, but holds "
            f"{show(table.series(index, np.zeros(1, np.intp)).to_list()[0])}. Convert it."
        )
    times = table.numbers(index)
    if undated := int(np.isnan(times).sum()):
        warn(
            f"Left out {counted(undated, 'row')} with a missing {show(index)}; such rows get "
            "missing results. Fill in their times."
        )
    return times
