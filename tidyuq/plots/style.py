"""What the plots share: colours, panels, and users' text kept as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from plotnine import facet_wrap

from tidyuq._frames import Frame, Labels, Name, Table, backend_named, group_rows

# From Okabe and Ito's palette, which readers with colour blindness can tell apart.
BLUE, GREY = "#0072B2", "#999999"

_PANEL = ".panel"


def as_text(label: object) -> str:
    """A label in which matplotlib sees no mathematics."""
    return str(label).replace("$", r"\$")


def plot_data(
    table: Table, panels: Sequence[Name], extra: Mapping[str, Any]
) -> tuple[Frame, list[Any]]:
    """The table as plotnine takes it, and the facets for those `panels` columns.

    plotnine evaluates the names that it is given, so the panels get one column of ours.
    """
    groups = group_rows(table, list(panels))
    titles = tuple(
        as_text(", ".join(_title(name, text) for name, text in zip(panels, key, strict=True)))
        for key in groups.keys
    )
    frame = table.assign({**extra, _PANEL: Labels(groups.codes, titles, declared=True)})
    return backend_named("pandas").adopt(frame), [facet_wrap([_PANEL])] if panels else []


def _title(name: Name, text: str | None) -> str:
    value = "missing" if text is None else text
    return value if str(name).startswith(".") else f"{name}: {value}"
