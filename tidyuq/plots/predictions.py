"""The plot of predictions with their intervals, as error bars or as a band."""

from dataclasses import dataclass, replace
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

from tidyuq._core.checks import check_count, counted, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Groups,
    Labels,
    Name,
    Names,
    Table,
    as_names,
    complete_rows,
    group_rows,
)
from tidyuq.plots.canvas import (
    BLUE,
    INFINITE_NOTE,
    INK,
    RED,
    Canvas,
    Panels,
    arrowheads,
    as_text,
    diagonal,
    drawable,
    finish,
    group_numbers,
    joined_rows,
    lone_rows,
    positions,
)
from tidyuq.predictions.classes import match_class
from tidyuq.predictions.columns import NUMBER, PREFIX, bound_names
from tidyuq.predictions.finding import (
    class_labels,
    find_probabilities,
    has_probabilities,
    one_column,
)
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.result_columns import PREDICTIONS, check_truth, results_of

_GOLDEN_RATIO = (1 + 5**0.5) / 2
# This share of an axis is less than a pixel.
_INVISIBLE = 1e-3
_VERDICTS = ("covered", "missed")


def plot_predictions(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Name | None = None,
    *,
    x: Name | None = None,
    by: Names | None = None,
    max_rows: int = 1000,
) -> ggplot:
    """Plot predictions and their intervals, against the outcome or as a band along `x`.

    Outcomes that their interval misses are marked, and each panel's title gives its coverage.

    Parameters
    ----------
    data : DataFrame or Resamples
        Predictions, as `Intervals.augment` gives them, or a result that has them.
    truth : str, optional
        The column of outcomes. A band can do without it, and a result knows it.
    estimate : str, optional
        The column of predictions; by default ``.pred`` or, for two classes, the event's
        probability. Its bounds, if any, have the same name with ``_lower`` and ``_upper``.
    x : str, optional
        A column of numbers or dates to draw the band along. If rows with the same `x` have
        different intervals, as when the model has other predictors, each row gets a bar.
    by : str or list of str, optional
        Columns whose groups get panels, besides any ``.type``, ``.method`` and ``.level``.
    max_rows : int
        A panel with more rows draws this many, spread along its axis, and says so. Coverage always
        counts every row.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_split(tq.datasets.concrete(), seed=1)
    >>> line = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> intervals = tq.int_conformal_cv(tq.fit_resamples(tq.loo_cv(tq.training(split)), line))
    >>> rows = intervals.augment(tq.testing(split), level=0.9)
    >>> tq.plot_predictions(rows, "compressive_strength").labels.y
    'Predicted compressive_strength'
    """
    max_rows = check_count(max_rows, "max_rows", least=2)
    if isinstance(data, Resamples):
        carried = [*as_names(by), *(one for one in as_names(x) if one != NUMBER)]
        results = results_of(data, PREDICTIONS, "data")
        check_truth(truth, outcome := results.held_out.predictions.outcome.column)
        data, truth = results.prediction_frame(carried), outcome
    table = Table.of(data)
    if truth is None and x is None:
        raise TidyuqError("Name the outcomes with `truth`, or a column to plot along with `x=`.")
    if x is not None and table.kind(table.require(x, "x")) not in ("number", "time"):
        raise TidyuqError(
            f"Column {show(x)} (`x`) must hold numbers or dates, not values such as "
            f"{show(table.series(x).head(1).to_list()[0])}. Convert it, or give it as `by=`."
        )
    return PredictedRows.read(table, truth, estimate, x, by).plot(max_rows)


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
        column = _prediction_column(table, truth, estimate)
        values = np.full((len(table), 4), np.nan, order="F")
        for at, name in enumerate([column, *bound_names(column)]):
            if name in table:
                values[:, at] = table.numbers(name, allow_infinite=at > 0)
        event = _class_of(table, truth, column)
        if truth is not None:
            values[:, 3] = _outcomes(table, table.require(truth, "truth"), event)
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
        names = (NUMBER, ".lower", ".upper", ".observed")
        columns = dict(zip(names, drawable(self.values[rows]).T, strict=True))
        verdicts = Labels(self._missed(rows) * 1, _VERDICTS, declared=True)
        x = self.place[rows] if self.x is None else positions(self.groups.table, self.x, rows)
        columns |= {".x": x, ".verdict": verdicts}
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
            _points(frame, NUMBER),
            labs(x=f"Observed {self.subject}", y=f"Predicted {self.subject}"),
        ]

    def _along_x(self, frame: AnyFrame, rows: Ints) -> list[Any]:
        known = ~np.isnan(self.values[rows])
        predicted, centre = frame[known[:, 0]], aes(y=NUMBER)
        if self._is_curve(rows):
            bounded, band = frame[known[:, 1:3].all(axis=1)], aes(ymin=".lower", ymax=".upper")
            joined, lone = joined_rows(predicted), lone_rows(predicted)
            ribbon = geom_ribbon(band, joined_rows(bounded), fill=BLUE, alpha=0.22)
            bounds = [ribbon, geom_linerange(band, lone_rows(bounded), colour=BLUE)]
        else:
            joined, lone, bounds = predicted[:0], predicted, self._bars(frame, rows)
        marks = [
            _points(frame[known[:, 3]], ".observed"),
            geom_line(centre, joined, colour=BLUE, size=0.6),
            geom_point(centre, lone, colour=BLUE, shape="_"),
        ]
        return [*bounds, *marks, labs(x=as_text(self.x), y=self.subject)]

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
        heads = canvas.panel_titles(apart)
        levels = canvas.titles([".level"] * (".level" in canvas.names))
        titles = []
        for at, rows in enumerate(self.rows.values()):
            judged = rows[self.judged[rows]]
            parts = [levels.levels[levels.codes[at]]]
            if len(judged):
                share = 1 - self._missed(judged).mean()
                parts.append(f"covers {share:.1%} of {counted(len(judged), 'row')}")
            lines = [heads.levels[heads.codes[at]], ": ".join(filter(None, parts))]
            titles.append("\n".join(filter(None, lines)))
        return Panels(replace(Labels.of(titles), declared=True), canvas.panels().per_row)

    def _missed(self, rows: Ints) -> Bools:
        lower, upper, observed = (self.values[rows, at] for at in (1, 2, 3))
        return np.asarray(self.judged[rows] & ((observed < lower) | (observed > upper)))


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


def _prediction_column(table: Table, truth: Name | None, estimate: Name | None) -> Name:
    """By default ``.pred`` or, for two classes, the event's probability."""
    if estimate is None and NUMBER not in table and has_probabilities(table):
        source, labels = class_labels(table, truth, None, None)
        if len(labels.present()) <= 2:
            found = find_probabilities(table, source, labels, None, None)
            if len(found.classes) == 2:
                return found.by_class.get(found.classes.event_name, found.names[0])
    return one_column(table, estimate, NUMBER)


def _class_of(table: Table, truth: Name | None, column: Name) -> str | None:
    """The class that a column holds the probability of, if it does."""
    if not str(column).startswith(PREFIX):
        return None
    name = str(column).removeprefix(PREFIX)
    if truth is not None:
        return match_class(name, table.labels(truth).names)
    # With no outcomes, only its values tell a probability from a name such as `.pred_forest`.
    values = table.numbers(column)
    return None if ((values < 0) | (values > 1)).any() else name


def _outcomes(table: Table, truth: Name, event: str | None) -> Floats:
    """The outcomes as numbers; for a class, 1 where it occurred."""
    if event is None:
        return table.numbers(truth)
    labels = table.labels(truth)
    return np.where(labels.codes < 0, np.nan, labels.recode([event]) == 0)
