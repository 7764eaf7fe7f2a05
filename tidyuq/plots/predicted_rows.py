"""Rows of predictions, drawn with error bars or as a band."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
from plotnine import (
    aes,
    geom_line,
    geom_linerange,
    geom_point,
    geom_ribbon,
    ggplot,
    labs,
    scale_alpha_manual,
    scale_colour_manual,
    scale_shape_manual,
    scale_size_manual,
)

from tidyuq._core.checks import counted
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import AnyFrame, Groups, Labels, Name, Names, Table, complete_rows, group_rows
from tidyuq.plots.canvas import (
    BLUE,
    INFINITE_NOTE,
    INK,
    RED,
    Canvas,
    Panels,
    arrowheads,
    as_text,
    drawable,
    finish,
    group_numbers,
    joined_rows,
    lone_rows,
    with_rows,
)
from tidyuq.plots.reliability import diagonal
from tidyuq.predictions.classes import match_class
from tidyuq.predictions.columns import NUMBER, PREFIX, bound_names
from tidyuq.predictions.finding import (
    class_labels,
    find_probabilities,
    has_probabilities,
    one_column,
)


def prediction_column(table: Table, truth: Name | None, estimate: Name | None) -> Name:
    """By default ``.pred`` or, for two classes, the event's probability."""
    if estimate is None and NUMBER not in table and has_probabilities(table):
        source, labels = class_labels(table, truth, None, None)
        if len(labels.present()) <= 2:
            found = find_probabilities(table, source, labels, None, None)
            if len(found.classes) == 2:
                return found.by_class.get(found.classes.event_name, found.names[0])
    return one_column(table, estimate, NUMBER)


def class_of(table: Table, truth: Name | None, column: Name) -> str | None:
    """The class that a column holds the probability of, if it does."""
    if not str(column).startswith(PREFIX):
        return None
    name = str(column).removeprefix(PREFIX)
    if truth is not None:
        return match_class(name, table.labels(truth).names)
    # With no outcomes, only its values tell a probability from a name such as `.pred_forest`.
    values = table.numbers(column)
    return None if ((values < 0) | (values > 1)).any() else name


def outcomes(table: Table, truth: Name, event: str | None) -> Floats:
    """The outcomes as numbers; for a class, 1 where it occurred."""
    if event is None:
        return table.numbers(truth)
    labels = table.labels(truth)
    return np.where(labels.codes < 0, np.nan, labels.recode([event]) == 0)


_GOLDEN_RATIO = (1 + 5**0.5) / 2
# This share of an axis is less than a pixel.
_INVISIBLE = 1e-3
_VERDICTS = ("covered", "missed")


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Predictions in groups. Bounds and outcomes that the table lacks are NaN."""

    groups: Groups
    rows: dict[int, Ints]
    """By group, the rows that have a place on the axis and a prediction, or an outcome along x."""
    place: Floats
    values: Floats
    """Each row's prediction, lower bound, upper bound and outcome."""
    judged: Bools
    """Where there is an outcome that an interval is meant to cover."""
    x: Name | None
    subject: str

    @classmethod
    def read(
        cls,
        table: Table,
        truth: Name | None,
        estimate: Name | None,
        x: Name | None,
        by: Names | None,
    ) -> Self:
        column = prediction_column(table, truth, estimate)
        values = np.full((len(table), 4), np.nan, order="F")
        for at, name in enumerate([column, *bound_names(column)]):
            if name in table:
                values[:, at] = table.numbers(name, allow_infinite=at > 0)
        event = class_of(table, truth, column)
        if truth is not None:
            values[:, 3] = outcomes(table, table.require(truth, "truth"), event)
        subject = as_text(
            f"probability of {event}" if event else column if truth is None else truth
        )
        place = values[:, 3] if x is None else table.numbers(x)
        # Along x, an outcome with no prediction yet, or the reverse, still has something to show.
        empty = np.isnan(values[:, 0]) & (x is None or np.isnan(values[:, 3]))
        usable = complete_rows(
            {truth if x is None else x: np.isnan(place), column: empty}, len(table)
        )
        groups = group_rows(table, by, with_result_keys=True)
        rows = {at: kept for at, one in enumerate(groups.rows) if len(kept := one[usable[one]])}
        judged = ~np.isnan(values[:, 1:]).any(axis=1) & (event is None)
        return cls(groups, rows, place, values, judged, x, subject)

    def plot(self, max_rows: int) -> ggplot:
        """The plot, with at most `max_rows` in a panel."""
        canvas = Canvas(self.groups.names, [self.groups.keys[at] for at in self.rows])
        panels = self._panels(canvas)
        chosen = [_spread(rows, self.place, max_rows) for rows in self.rows.values()]
        rows = np.concatenate(chosen)
        columns = dict(
            zip(
                (".pred", ".lower", ".upper", ".observed"),
                drawable(self.values[rows]).T,
                strict=True,
            )
        )
        verdicts = Labels(self._missed(rows) * 1, _VERDICTS, declared=True)
        columns |= {".x": self._places(rows), ".verdict": verdicts}
        frame = canvas.frame(group_numbers(chosen), columns, {".panel": panels.titles})
        bounds = self.values[rows, 1:3].T
        notes = [INFINITE_NOTE * bool(np.isinf(bounds).any())]
        if len(rows) < (total := sum(map(len, self.rows.values()))):
            notes.append(f"Drawn: {len(rows):,} of {total:,} rows, spread along the axis.")
        if self.x is None:
            marks = [diagonal(canvas, panels), *self._against_outcome(frame, rows)]
            size = panels.size(5, 4.4)
        else:
            panels = Panels(panels.titles, 1 if len(panels.titles.levels) <= 3 else panels.per_row)
            marks, size = self._along_x(frame, rows), panels.size(7, 3.4)
            size = max(size[0], 7.7), size[1]
        guide = "legend" if self.judged[rows].any() else None
        usual = BLUE if self.x is None else INK
        layers = [
            *marks,
            *arrowheads(frame, bounds, "y", colour=BLUE, size=1.8),
            scale_colour_manual(values=[usual, RED], limits=_VERDICTS, guide=guide),
            scale_shape_manual(values=["o", "X"], limits=_VERDICTS, guide=guide),
            scale_size_manual(values=[1.8, 2.8], limits=_VERDICTS, guide=guide),
            *panels.facets(),
            labs(colour="Outcome", shape="Outcome", size="Outcome"),
            *finish((size[0], size[1] + 0.4 * bool(guide)), notes),
        ]
        return ggplot(frame, aes(x=".x", group=".group")) + layers

    def _against_outcome(self, frame: AnyFrame, rows: Ints) -> list[Any]:
        return [
            *self._bars(frame, rows),
            _points(frame, ".pred"),
            labs(x=f"Observed {self.subject}", y=f"Predicted {self.subject}"),
        ]

    def _along_x(self, frame: AnyFrame, rows: Ints) -> list[Any]:
        known = ~np.isnan(self.values[rows])
        predicted, centre = frame[known[:, 0]], aes(y=".pred")
        if self._is_curve(rows):
            bounded, band = frame[known[:, 1:3].all(axis=1)], aes(ymin=".lower", ymax=".upper")
            joined, lone = joined_rows(predicted), lone_rows(predicted)
            ribbon = geom_ribbon(band, joined_rows(bounded), fill=BLUE, alpha=0.22)
            bounds = with_rows([ribbon, geom_linerange(band, lone_rows(bounded), colour=BLUE)])
        else:
            joined, lone, bounds = predicted[:0], predicted, self._bars(frame, rows)
        marks = [
            _points(frame[known[:, 3]], ".observed"),
            geom_line(centre, joined, colour=BLUE, size=0.6),
            geom_point(centre, lone, colour=BLUE, shape="_"),
        ]
        return [*bounds, *with_rows(marks), labs(x=as_text(self.x), y=self.subject)]

    def _is_curve(self, rows: Ints) -> bool:
        """Whether each x has one interval. If not, a band would zigzag past covered outcomes."""
        values = drawable(self.values[rows, :3])
        is_tied = (np.diff(self.place[rows]) == 0) & (np.diff(self.groups.codes[rows]) == 0)
        span = np.fmax.reduce(values, axis=None) - np.fmin.reduce(values, axis=None)
        return not (np.abs(np.diff(values, axis=0)[is_tied]) > _INVISIBLE * span).any()

    def _bars(self, frame: AnyFrame, rows: Ints) -> list[Any]:
        """A bar for each interval, with the misses on top."""
        bounded = frame[~np.isnan(self.values[rows, 1:3]).any(axis=1)]
        if not len(bounded):
            return []
        bar = aes(ymin=".lower", ymax=".upper", colour=".verdict", alpha=".verdict")
        faint = float(np.clip(4 / np.sqrt(len(rows) / len(self.rows)), 0.1, 0.6))
        return [
            geom_linerange(bar, bounded.sort_values(".verdict", kind="stable"), show_legend=False),
            scale_alpha_manual(values=[faint, 0.6], limits=_VERDICTS, guide=None),
        ]

    def _panels(self, canvas: Canvas) -> Panels:
        """Titles that end with the level and the coverage of all the panel's rows."""
        apart = [name for name in canvas.varying() if name != ".level"]
        heads, levels = (
            canvas.panel_titles(apart),
            canvas.titles([".level"] * (".level" in canvas.names)),
        )
        titles = []
        for at, rows in enumerate(self.rows.values()):
            judged = rows[self.judged[rows]]
            parts = [levels.levels[levels.codes[at]]]
            if len(judged):
                share = 1 - self._missed(judged).mean()
                parts.append(f"covers {share:.1%} of {counted(len(judged), 'row')}")
            lines = [heads.levels[heads.codes[at]], ": ".join(filter(None, parts))]
            titles.append("\n".join(filter(None, lines)))
        found = Labels.of(titles)
        return Panels(Labels(found.codes, found.levels, declared=True), canvas.panels().per_row)

    def _missed(self, rows: Ints) -> Bools:
        lower, upper, observed = (self.values[rows, at] for at in (1, 2, 3))
        return np.asarray(self.judged[rows] & ((observed < lower) | (observed > upper)))

    def _places(self, rows: Ints) -> Any:
        table = self.groups.table
        if self.x is None or table.kind(self.x) != "time":
            return self.place[rows]
        # plotnine would take plain dates for categories.
        times = table.series(self.x, rows).to_list()
        return [np.datetime64(one, "s") if type(one) is date else one for one in times]


def _points(frame: AnyFrame, column: str) -> Any:
    """Points, with the misses on top."""
    mapping = aes(y=column, colour=".verdict", shape=".verdict", size=".verdict")
    ordered = frame.sort_values(".verdict", kind="stable")
    return geom_point(mapping, ordered, stroke=0, alpha=0.75)


def _spread(rows: Ints, place: Floats, count: int) -> Ints:
    """Rows in order of place; if there are more than `count`, one from each of as many runs."""
    rows = rows[np.argsort(place[rows], kind="stable")]
    if len(rows) <= count:
        return rows
    edges = np.arange(count + 1) * len(rows) // count
    # Uneven steps, since even ones could pick the same hour of every day.
    within = np.arange(count) * _GOLDEN_RATIO % 1 * np.diff(edges)
    return np.asarray(rows[edges[:-1] + within.astype(np.intp)])
