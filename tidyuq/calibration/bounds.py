"""What becomes of the bounds that a frame already has beside the predictions being calibrated."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tidyuq._checks import listing
from tidyuq._frames import Name, Table
from tidyuq._objects import Floats
from tidyuq.calibration.columns import Columns
from tidyuq.errors import warn
from tidyuq.predictions.leftovers import warn_of_leftovers
from tidyuq.predictions.reading import ProbabilityColumns
from tidyuq.workflows.intervals import bound_names, probability_columns

# A monotone map needs only the two ends. One that turns has its extremes between them.
_POINTS_ACROSS = 9


def carried_bounds(
    table: Table, columns: Columns, mapped: Callable[[Floats], Floats]
) -> dict[Name, Any]:
    """For two classes, the range of the map over each row's interval.

    Bounds on a probability are about the model's prediction, so they move with it. Those of a
    regression may be about the outcome, and a map that shrank them would spoil their coverage.
    """
    if not isinstance(columns, ProbabilityColumns) or len(columns.classes) != 2:
        return {}
    classes, columns = columns.classes, columns.within(table)
    bounded = {
        label: name
        for label, name in columns.columns.items()
        if all(end in table for end in bound_names(name))
    }
    if not bounded:
        return {}
    label = classes.event_name if classes.event_name in bounded else next(iter(bounded))
    ends = np.clip([table.numbers(end) for end in bound_names(bounded[label])], 0, 1)
    low, high = ends if label == classes.event_name else 1 - ends[::-1]
    own = columns.read(table)[:, classes.event]
    lower = upper = centre = mapped(own)
    for point in np.linspace(low, high, _POINTS_ACROSS):
        values = mapped(point)
        lower, upper = np.minimum(lower, values), np.maximum(upper, values)
    return probability_columns(classes, centre, lower, upper, bounded)


def warn_of_other_bounds(table: Table, new: Collection[Name], carried: Collection[Name]) -> None:
    """Name the table's bounds that no longer go with its predictions, or that a map's own oust."""
    bounds = [end for name in new for end in bound_names(name) if end in table]
    if replaced := [end for end in bounds if end in new and end not in carried]:
        warn(
            f"The calibrator's own bounds replace the column {listing(replaced)}. To keep the old "
            "ones, rename them first."
        )
    else:
        warn_of_leftovers(
            bounds,
            carried,
            "the predictions from before calibration",
            "Calibrate first, and then make the intervals, as "
            "`int_conformal_split(calibrated, truth=...)` does; or drop those columns.",
        )
