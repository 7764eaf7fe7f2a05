"""What the plots share: colours, a theme, groups and panels, and the layers that several draw."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import numpy as np
from mizani.palettes import cmap_d_pal
from mizani.transforms import pseudo_log_trans
from plotnine import (
    aes,
    element_blank,
    element_rect,
    element_text,
    facet_wrap,
    geom_abline,
    geom_line,
    geom_point,
    geom_segment,
    labs,
    scale_colour_manual,
    scale_x_continuous,
    scale_y_continuous,
    theme,
    theme_light,
)

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import AnyFrame, Labels, Name, Table, backend_named, group_rows
from tidyuq.decisions.axis import ProbabilityAxis

# Okabe and Ito's palette, which readers with colour blindness can tell apart, less its yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, _, _, ORANGE, SKY, _ = PALETTE
GREY, PALE, INK = "#8C8C8C", "#E6E6E6", "#222222"

_LETTERS_PER_INCH = 14
MOST_PANELS = 64
_TITLE_LETTERS = 32
_MOST_COLUMNS = 4
INFINITE_NOTE = "Arrowheads mark infinite bounds."
METHOD_KEYS = (".config", ".type", ".method")
Key = tuple[str | None, ...]


def as_text(label: object) -> str:
    """A label in which matplotlib sees no mathematics."""
    return str(label).replace("$", r"\$")


def percent(share: float) -> str:
    """For example "90%" or "97.5%"."""
    return f"{100 * share:.6g}%"


def percents(shares: Iterable[float]) -> list[str]:
    """Axis labels."""
    return [percent(share) for share in shares]


def palette(count: int) -> list[str]:
    """A colour for each of this many series."""
    return list(PALETTE[:count] if count <= len(PALETTE) else cmap_d_pal("viridis")(count))


def colours(count: int) -> Any:
    """The scale for this many series. A lone series needs no legend."""
    return scale_colour_manual(values=palette(count), guide="legend" if count > 1 else None)


def finish(size: tuple[float, float], notes: Iterable[str] = ()) -> list[Any]:
    """The theme, for a figure of this size in inches, with a caption of those notes not empty."""
    lines = textwrap.wrap(" ".join(filter(None, notes)), int(size[0] * _LETTERS_PER_INCH))
    # plotnine refuses to save a figure of more than 25 inches.
    width, height = min(size[0], 24), min(size[1] + 0.16 * len(lines), 24)
    look = theme(
        figure_size=(width, height),
        legend_position="bottom",
        legend_key=element_blank(),
        panel_grid_minor=element_blank(),
        panel_spacing_x=0.025,
        plot_caption=element_text(colour="#555555", size=8, ha="left", ma="left"),
        plot_caption_position="plot",
        strip_background=element_rect(fill="#EFEFEF", colour="#B3B3B3"),
        strip_text=element_text(colour=INK, size=9.5),
    )
    return [theme_light(), look, labs(caption="\n".join(lines) or None)]


@dataclass(frozen=True, eq=False)
class Canvas:
    """Groups of rows, each with its values as text.

    plotnine evaluates the names that it is given, so layers and facets use only columns of ours.
    Every layer's frame has the user's grouping columns too, or faceting on them would fail.
    """

    names: tuple[Name, ...]
    keys: Sequence[Key]

    @classmethod
    def of(cls, table: Table, names: Sequence[Name]) -> tuple[Self, Ints]:
        """The groups of a result, in the order that it gives them, and each row's group."""
        groups = group_rows(table, list(names))
        found = Labels.of([groups.keys[code] for code in groups.codes])
        return cls(groups.names, found.levels), found.codes

    def varying(self, names: Sequence[Name] | None = None) -> list[Name]:
        """Those of the columns, by default all, that have more than one value."""
        asked = [name for name in self.names if names is None or name in names]
        return [name for name in asked if len(set(self._texts(name))) > 1]

    def titles(self, names: Sequence[Name]) -> Labels:
        """What these columns say of each group, in one line."""
        return in_order([", ".join(phrases) for phrases in self._phrases(names)])

    def panel_titles(self, names: Sequence[Name]) -> Labels:
        """The same in short lines, which fit above a panel."""
        fill = textwrap.TextWrapper(_TITLE_LETTERS).fill
        return in_order(["\n".join(map(fill, phrases)) for phrases in self._phrases(names)])

    def panels(self, names: Sequence[Name] | None = None) -> Panels:
        """A panel for each combination of these columns, by default of all."""
        shown = self.varying(names)
        titles = self.panel_titles(shown)
        outer = [name for name in shown[:-1] if (name, shown[-1]) != (".type", ".method")]
        per_row = len(titles.levels) / len(self.titles(outer).levels) if outer else 0
        return Panels(titles, int(per_row) if per_row in range(2, _MOST_COLUMNS + 1) else None)

    def frame(
        self, groups: Ints, columns: Mapping[str, Any], labels: Mapping[str, Labels]
    ) -> AnyFrame:
        """A layer's frame, for rows of these groups. `labels` have one value for each group."""
        own = {
            str(name): in_order([_or_missing(one) for one in self._texts(name)])
            for name in self.names
        }
        by_row = {name: values[groups] for name, values in {**own, **labels}.items()}
        return backend_named("pandas").build({**by_row, ".group": groups, **columns})

    def _phrases(self, names: Sequence[Name]) -> list[list[str]]:
        places = {name: self.names.index(name) for name in names}
        return [_describe({name: key[at] for name, at in places.items()}) for key in self.keys]

    def _texts(self, name: Name) -> list[str | None]:
        at = self.names.index(name)
        return [key[at] for key in self.keys]


@dataclass(frozen=True, eq=False)
class Panels:
    """The title of each group's panel, and how the panels are laid out."""

    titles: Labels
    per_row: int | None = None

    def __post_init__(self) -> None:
        if len(self.titles.levels) > MOST_PANELS:
            example = show(" ".join(self.titles.levels[0].split()))
            raise TidyuqError(
                f"The plot would have {len(self.titles.levels):,} panels, such as {example}, and "
                f"at most {MOST_PANELS} are legible. Plot part of the data, or use a `by` with "
                "fewer groups."
            )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of columns and rows."""
        count = len(self.titles.levels)
        columns = self.per_row or (count if count <= 3 else math.ceil(math.sqrt(count)))
        return columns, math.ceil(count / columns)

    def facets(self, scales: str = "fixed") -> list[Any]:
        """Facets on the column ``.panel``, unless there is nothing to say."""
        if self.titles.levels == ("",):
            return []
        return [facet_wrap([".panel"], ncol=self.shape[0], scales=scales)]

    def size(self, width: float, height: float) -> tuple[float, float]:
        """Inches for the figure, from those of a lone panel, which shrink when there are many."""
        columns, rows = self.shape
        share = max(0.62, 0.75 ** (max(columns, rows) - 1))
        return 0.7 + share * width * columns, 0.6 + (share * height + 0.25) * rows

    def size_of_lines(
        self, height: float, has_legend: bool, labels: Sequence[str] = ()
    ) -> tuple[float, float]:
        """Inches for the figure, where each panel needs this height for its labelled lines."""
        columns, rows = self.shape
        margin = max([1, *(len(label) / _LETTERS_PER_INCH for label in labels)])
        return margin + max(5.4, 2.6 * columns), 0.7 + 0.5 * has_legend + (height + 0.2) * rows


def in_order(texts: Sequence[object]) -> Labels:
    """Text whose order of appearance is its order in panels, axes and legends."""
    return replace(Labels.of([as_text(text) for text in texts]), declared=True)


def require_result(table: Table, columns: Sequence[str], source: str) -> None:
    """Raise unless the table has the columns that a result of `source` has."""
    absent = [name for name in columns if name not in table]
    if absent:
        raise TidyuqError(
            f"`{table.argument}` has no column {listing(absent)}. Give the result of {source}."
        )


def refuse_repeats(table: Table, n_distinct: int, subject: str) -> None:
    """Raise if the table has more rows than the plot has places for."""
    if n_distinct < len(table):
        raise TidyuqError(
            f"`{table.argument}` has several rows for one {subject}. Name the column that tells "
            "them apart with `by=`."
        )


def group_numbers(blocks: Sequence[Any]) -> Ints:
    """The group of each row, where each group has one block of rows."""
    return np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])


def joined_rows(frame: AnyFrame) -> AnyFrame:
    """The rows of a layer's frame that a line can join, since their group has others."""
    return frame[frame[".group"].duplicated(keep=False)]


def lone_rows(frame: AnyFrame) -> AnyFrame:
    """The rows of a layer's frame that are alone in their group."""
    return frame[~frame[".group"].duplicated(keep=False)]


def curves() -> list[Any]:
    """Layers that draw each group as a line or, if it has one row, as a point."""
    return [
        geom_line(data=joined_rows, size=0.8, na_rm=True),
        geom_point(data=lone_rows, show_legend=False, na_rm=True),
    ]


def _or_missing(text: str | None) -> str:
    return "missing" if text is None else text


def _describe(row: dict[Name, str | None]) -> list[str]:
    if ".type" in row and ".method" in row:
        method = row.pop(".method")
        if row[".type"] != "uncalibrated":
            row[".type"] = f"{row['.type']} ({method})"
    return [_phrase(name, text) for name, text in row.items()]


def _phrase(name: Name, text: str | None) -> str:
    if name == ".level" and text and text.removeprefix("0.").isdigit():
        return f"{percent(float(text))} level"
    if name in (*METHOD_KEYS, ".metric", ".summary", ".contrast", "term"):
        return _or_missing(text)
    label = "class" if name == ".event" else str(name).removeprefix(".")
    return f"{label}: {_or_missing(text)}"


def positions(table: Table, name: Name, rows: Ints) -> Any:
    """Some rows of a column of numbers or times, for an axis."""
    if table.kind(name) != "time":
        return table.numbers(name)[rows]
    # plotnine would take plain dates for categories.
    times = table.series(name, rows).to_list()
    return [np.datetime64(one, "s") if type(one) is date else one for one in times]


def drawable(values: Floats, axes: Ints | None = None) -> Floats:
    """Rows of values, with infinite ones just beyond the finite ones that share their axis."""
    axes = np.zeros(len(values), np.intp) if axes is None else axes
    moved = values.copy()
    for axis in np.unique(axes):
        block = values[axes == axis]
        finite = block[np.isfinite(block)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        padding = 0.12 * (high - low) or 1
        moved[axes == axis] = np.clip(block, low - padding, high + padding)
    return moved


def arrowheads(frame: AnyFrame, bounds: Floats, axis: str, **look: Any) -> list[Any]:
    """Layers that mark where `bounds` are infinite, at the frame's ``.lower`` and ``.upper``."""
    shapes = {"x": "<>", "y": "v^"}[axis]
    return [
        geom_point(
            aes(**{axis: column}), frame[values == end], shape=shape, show_legend=False, **look
        )
        for column, values in zip((".lower", ".upper"), bounds, strict=True)
        for end, shape in zip((-np.inf, np.inf), shapes, strict=True)
        if (values == end).any()
    ]


def probability_scale(axis: ProbabilityAxis, count: int = 5) -> dict[str, Any]:
    """The arguments of a position scale for probabilities, with about this many ticks."""
    if axis.knee is None:
        breaks = np.linspace(0, 1, count).tolist()
        return {"breaks": breaks, "labels": [f"{one:g}" for one in breaks]}
    decades = round(-math.log10(axis.knee))
    breaks = [0, *10.0 ** -np.arange(decades + 1)[:: -(-decades // (count - 1))][::-1]]
    trans = pseudo_log_trans(sigma=axis.knee / 2)
    return {"breaks": breaks, "labels": ["0", *percents(breaks[1:])], "trans": trans}


def threshold_axis(axis: ProbabilityAxis, event: str) -> list[Any]:
    """The title of an x axis of thresholds and, for a rare event, its scale."""
    title = labs(x=f"Threshold on the probability of {as_text(event)}")
    return [title] if axis.knee is None else [title, scale_x_continuous(**probability_scale(axis))]


def axis_note(axis: ProbabilityAxis) -> str:
    """What a caption says of the scale."""
    return (
        ""
        if axis.knee is None
        else f"The probability scale is logarithmic above {percent(axis.knee)}."
    )


def diagonal(canvas: Canvas, panels: Panels) -> Any:
    """The dashed line on which predictions are right."""
    groups = np.unique(panels.titles.codes, return_index=True)[1]
    columns = {".zero": np.zeros(len(groups)), ".one": np.ones(len(groups))}
    frame = canvas.frame(groups, columns, {".panel": panels.titles})
    return geom_abline(aes(intercept=".zero", slope=".one"), frame, colour=GREY, linetype="dashed")


def dodged(lines: Labels, series: Labels) -> Floats:
    """Heights: lines from the top down, with the series of a line side by side."""
    count = len(series.levels)
    return np.asarray(-lines.codes - (series.codes - (count - 1) / 2) * 0.6 / max(count, 2))


def range_layers(
    lines: Labels, series: Labels, point: Mapping[str, str] | None = None
) -> list[Any]:
    """Layers for the columns ``.lower``, ``.estimate``, ``.upper`` and ``.y``, and their scales."""
    return [
        geom_segment(aes(x=".lower", xend=".upper", yend=".y"), size=0.9, na_rm=True),
        geom_point(aes(x=".estimate", **(point or {})), size=2.2, na_rm=True),
        scale_y_continuous(
            breaks=(-np.arange(len(lines.levels))).tolist(),
            labels=list(lines.levels),
            expand=(0, 0.5),
        ),
        colours(len(series.levels)),
    ]


def height_of(lines: int, series: int) -> float:
    """Inches for a panel with this many lines of this many series."""
    # Many lines stand closer, so that the figure still fits a screen.
    return 0.6 + lines * (0.2 + 0.1 * series) * min(1, (12 / max(lines, 1)) ** 0.75)
