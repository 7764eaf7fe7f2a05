"""How a split table prints: like a tibble, in terminals and notebooks."""

import html
from collections.abc import Mapping

import numpy as np

from tidyuq.resampling.columns import ListColumn

_ROWS_SHOWN = 10


def as_text(title: str, columns: Mapping[str, ListColumn], n_rows: int) -> str:
    """The table for a terminal."""
    heading, grid, footer, summary = _layout(title, columns, n_rows)
    widths = [max(len(cell) for cell in column) for column in zip(*grid, strict=True)]
    lines = [" ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
    return "\n".join(
        [*(f"# {line}" for line in heading), *lines, *(f"# {line}" for line in footer + summary)]
    )


def as_html(title: str, columns: Mapping[str, ListColumn], n_rows: int) -> str:
    """The table for a notebook, with users' text kept as text."""
    heading, grid, footer, summary = _layout(title, columns, n_rows)

    def element(tag: str, text: str) -> str:
        return f"<{tag}>{html.escape(text)}</{tag}>"

    rows = [
        "<tr>" + "".join(element("td" if at else "th", cell) for cell in row) + "</tr>"
        for at, row in enumerate(grid)
    ]
    above, below = ("".join(element("p", line) for line in lines) for lines in (heading, footer))
    table = f"<table><thead>{''.join(rows[:2])}</thead><tbody>{''.join(rows[2:])}</tbody></table>"
    below += element("pre", "\n".join(summary)) if summary else ""
    # These classes stop MathJax from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'


def _layout(
    title: str, columns: Mapping[str, ListColumn], n_rows: int
) -> tuple[list[str], list[list[str]], list[str], list[str]]:
    shown = [column.described(_ROWS_SHOWN) for column in columns.values()]
    grid = [["", *columns], ["", *(_type_label(column) for column in columns.values())]]
    for number, cells in enumerate(zip(*shown, strict=True), start=1):
        grid.append([str(number), *cells])
    hidden = n_rows - _ROWS_SHOWN
    heading = [title, f"A split table: {n_rows:,} × {len(columns)}"]
    footer = [f"… with {hidden:,} more rows"] if hidden > 0 else []
    summaries = [column.footer(column.keys) for column in columns.values() if column.footer]
    return heading, grid, footer, [line for lines in summaries for line in lines]


def _type_label(column: ListColumn) -> str:
    cells = [] if column.preview else [cell for cell in column[:_ROWS_SHOWN] if cell is not None]
    for label, kinds in [
        ("<str>", str),
        ("<bool>", bool | np.bool_),
        ("<int>", int | np.integer),
        ("<float>", int | float | np.number),
    ]:
        if cells and all(isinstance(cell, kinds) for cell in cells):
            return label
    return "<list>"
