"""How a calibrator hands on the event that it was given."""

from collections.abc import Mapping
from typing import Any

from tidyuq._checks import show
from tidyuq._frames import Name, Table
from tidyuq.calibration.columns import SCORE, Columns, MarginColumns, NumberColumn
from tidyuq.errors import warn
from tidyuq.predictions.classes import Classes, conventional_event, match_class


def with_event(
    new: Mapping[Name, Any], table: Table, columns: Columns, *, keeps_table: bool
) -> dict[Name, Any]:
    """New columns, with ``.event`` where later steps could take another than the given one.

    An event that goes without saying adds no column.
    """
    results = {name: values for name, values in new.items() if name != ".event"}
    if isinstance(columns, NumberColumn) or not columns.classes.event_was_given:
        return results
    classes = columns.classes
    event, stated = classes.event_name, _stated_events(table, classes)
    if _goes_without_saying(classes) and stated <= {event}:
        return results
    if SCORE in results or (keeps_table and SCORE in table):
        # `.event` also says which class `.score` is for, and another class would flip its sign.
        margins = columns.columns if isinstance(columns, MarginColumns) else {}
        owners = stated or {label for label, name in margins.items() if name == SCORE}
        if others := owners - {event}:
            warn(
                f"Column {show(SCORE)} is a margin for {show(min(others))}, so `.event` cannot "
                f"hand on the calibrator's event. Give `event={show(event)}` to later steps, or "
                "to the workflow."
            )
            return results
    results.update(classes.event_column(len(table)))
    return results


def _stated_events(table: Table, classes: Classes) -> set[str]:
    stated = table.labels(".event").present_names() if ".event" in table else []
    return {match_class(name, classes.names) or name for name in stated}


def _goes_without_saying(classes: Classes) -> bool:
    """Whether the names alone, in any order, lead to the event."""
    by_name = conventional_event(classes.names) or min(classes.names)
    return classes.event_is_usual and classes.event_name == by_name
