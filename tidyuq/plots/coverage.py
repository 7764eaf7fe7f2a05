"""Coverage against the nominal level."""

from typing import Any

import numpy as np
from plotnine import (
    aes,
    geom_line,
    geom_linerange,
    geom_point,
    geom_vline,
    ggplot,
    labs,
    scale_shape_manual,
    scale_x_continuous,
    scale_y_continuous,
)

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats
from tidyuq._frames import Frame, Labels, Name, Names, Table, as_names
from tidyuq.plots.canvas import (
    GREY,
    METHOD_KEYS,
    Canvas,
    colours,
    diagonal,
    dodged,
    finish,
    height_of,
    joined_rows,
    percents,
    range_layers,
    refuse_repeats,
    require_result,
)
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.metric_table import MetricTable
from tidyuq.workflows.result_columns import METRICS, results_of

_SOURCES = "`int_metrics`, `set_metrics`, or `int_validate`"
_MOST_LEVELS_ON_LINES = 3
_BOUNDS = ("finite", "infinite")


def plot_coverage(metrics: Frame | Resamples, *, by: Names | None = None) -> ggplot:
    """Plot the coverage of prediction intervals or sets against their nominal level.

    With up to three levels, each method or group gets a line, and dashed lines mark the levels.
    With more, coverage is a curve that should keep on or above the diagonal.

    Parameters
    ----------
    metrics : DataFrame or Resamples
        The result of `int_metrics` or `set_metrics`, whose confidence intervals are drawn, or of
        `int_validate`, with or without `collect_metrics`.
    by : str or list of str, optional
        Those of its grouping columns that get panels.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1, 5], ".pred_lower": 0, ".pred_upper": 4, ".level": 0.5})
    >>> tq.plot_coverage(tq.int_metrics(rows, "y")).labels.x
    'Coverage'
    """
    if isinstance(metrics, Resamples):
        metrics = MetricTable.of(results_of(metrics, METRICS, "metrics"), by).frame(summarize=True)
    return _coverage_plot(Table.of(metrics, "metrics"), as_names(by))


def _coverage_plot(table: Table, by: list[Name]) -> ggplot:
    """The plot of a table that has one row, or one for each metric, per level and group."""
    table, keys, values, has_infinite = _read(table)
    canvas, groups = Canvas.of(table, [*by, *keys, ".level"])
    refuse_repeats(table, len(canvas.keys), "level and group")
    levels = table.numbers(".level")
    is_curve = len(np.unique(levels)) > _MOST_LEVELS_ON_LINES
    named = [name for name in canvas.names if name not in (*by, ".level")]
    named, methods = canvas.varying(named) or named, canvas.varying(METHOD_KEYS)
    coloured: list[Name] = [".level"]
    if not is_curve and set() < set(methods) < set(named):
        # Each group keeps one line, on which the methods stand side by side.
        named, coloured, by = [one for one in named if one not in methods], methods, [*by, ".level"]
    panels, subjects = canvas.panels(by), canvas.titles(named)
    series = subjects if is_curve else canvas.titles(canvas.varying(coloured))
    columns: dict[str, Any] = dict(zip((".lower", ".estimate", ".upper"), values.T, strict=True))
    columns |= {".nominal": levels, ".bounds": Labels(has_infinite * 1, _BOUNDS, declared=True)}
    has_bars = not np.isnan(values[:, 0]).all()
    notes = [
        "Error bars are confidence intervals for the coverage." * has_bars,
        "Triangles count some infinite intervals, which always cover." * bool(has_infinite.any()),
    ]
    if is_curve:
        canvas_groups = Labels.of(list(zip(panels.titles.codes, series.codes, strict=True)))
        columns[".group"] = canvas_groups.codes
    else:
        columns[".y"] = dodged(subjects, series)
    frame = canvas.frame(groups, columns, {".panel": panels.titles, ".series": series})
    if is_curve:
        mapping, size = aes(".nominal", ".estimate", group=".group"), panels.size(5, 4.6)
        layers = [
            diagonal(canvas, panels),
            geom_linerange(aes(ymin=".lower", ymax=".upper"), alpha=0.4, size=1, na_rm=True),
            geom_line(data=joined_rows, na_rm=True),
            geom_point(aes(shape=".bounds"), size=2, na_rm=True),
            scale_y_continuous(labels=percents),
            colours(len(series.levels)),
            labs(x="Nominal level", y="Coverage"),
        ]
    else:
        height = height_of(len(subjects.levels), len(series.levels))
        mapping = aes(y=".y")
        size = panels.size_of_lines(height, len(series.levels) > 1, subjects.levels)
        look = {} if coloured == [".level"] else {"colour": GREY}
        nominal = aes(xintercept=".nominal", **({} if look else {"colour": ".series"}))
        layers = [
            geom_vline(nominal, frame, linetype="dashed", show_legend=False, **look),
            *range_layers(subjects, series, {"shape": ".bounds"}),
            labs(x="Coverage", y=""),
        ]
    shared = [
        scale_x_continuous(labels=percents),
        scale_shape_manual(values=["o", "^"], limits=_BOUNDS, guide=None),
        *panels.facets(),
        labs(colour=""),
        *finish(size, ["Dashed: the nominal level.", *notes]),
    ]
    return ggplot(frame, mapping) + aes(colour=".series") + layers + shared


def _read(table: Table) -> tuple[Table, list[Name], Floats, Bools]:
    """The rows of coverage, their keys, coverage between its bounds, and where any is infinite."""
    is_long = ".metric" in table and "coverage" not in table
    figure = "coverage" if not is_long else "mean" if "mean" in table else ".estimate"
    require_result(table, [".level", figure], _SOURCES)
    first = ".metric" if is_long else "n" if "n" in table else figure
    trailing = [name for name in METHOD_KEYS if name in table]
    keys = [
        name for name in [*table.names[: table.names.index(first)], *trailing] if name != ".level"
    ]
    if not is_long:
        names = ("coverage_lower", "coverage", "coverage_upper", "n_infinite")
        absent = np.full(len(table), np.nan)
        found = np.column_stack([table.numbers(one) if one in table else absent for one in names])
        return table, keys, found[:, :3], found[:, 3] > 0
    metrics, numbers = np.array(table.values(".metric")), table.numbers(figure, allow_infinite=True)
    rows = np.flatnonzero(metrics == "coverage")
    if not len(rows):
        raise TidyuqError(
            f'`metrics` has no "coverage" in ".metric". Give the result of {_SOURCES}.'
        )
    _, groups = Canvas.of(table, [*keys, ".level"])
    infinite = np.bincount(groups, (metrics == "n_infinite") & (numbers > 0))[groups[rows]] > 0
    # The splits' standard error is no basis for an interval, so none is drawn.
    return table.take(rows), keys, numbers[rows, None] * np.array([np.nan, 1, np.nan]), infinite
