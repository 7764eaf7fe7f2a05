"""Columns of an earlier prediction that stay beside a new one, where metrics would read them."""

from collections.abc import Collection, Iterable

from tidyuq._checks import listing
from tidyuq._frames import Name, Table
from tidyuq.errors import warn
from tidyuq.predictions.reading import PREFIX

_OURS = {".pred", ".pred_lower", ".pred_upper", ".level", ".score", ".event", ".equivocal"}
_OURS |= {".pred_set", ".set_size"}


def warn_of_earlier_predictions(table: Table, current: Collection[Name]) -> None:
    """Name the table's prediction columns, other than those that go with the new predictions."""
    # Beside numbers alone, a name such as `.pred_forest` is the user's way to keep a prediction.
    has_classes = ".pred_class" in table or ".pred_class" in current
    earlier = (
        name
        for name in table.names
        if name in _OURS or (has_classes and str(name).startswith(PREFIX))
    )
    warn_of_leftovers(
        earlier,
        current,
        "an earlier prediction",
        "Metrics, calibrators and plots would take it for the new one's: drop or rename it first.",
    )


def warn_of_leftovers(
    columns: Iterable[Name], current: Collection[Name], origin: str, remedy: str
) -> None:
    """One warning for those of `columns` that are not `current`."""
    if left := [name for name in columns if name not in current]:
        warn(f"The column {listing(left, 10)} is left as it was, and goes with {origin}. {remedy}")
