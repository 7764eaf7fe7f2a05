"""Plots of confidence intervals, and of the replicates behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from mizani.breaks import breaks_extended
from plotnine import (
    aes,
    coord_flip,
    geom_boxplot,
    geom_point,
    geom_rect,
    geom_vline,
    ggplot,
    labs,
    scale_x_continuous,
    scale_x_discrete,
    scale_x_log10,
)

from tidyuq._core.checks import check_choice, check_proportion, counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.ranks import column_quantiles
from tidyuq._frames import AnyFrame, Frame, Labels, Name, Names, Table, as_names, label_text
from tidyuq.inference.statistics import Statistics, statistic_of
from tidyuq.inference.values import Values
from tidyuq.plots.canvas import (
    BLUE,
    GREY,
    INFINITE_NOTE,
    INK,
    MOST_PANELS,
    RED,
    SKY,
    Canvas,
    Panels,
    arrowheads,
    dodged,
    drawable,
    finish,
    group_numbers,
    height_of,
    in_order,
    percent,
    range_layers,
    require_result,
)
from tidyuq.resampling.table.resamples import Resamples, splits_of

_FIGURES = (".lower", ".estimate", ".upper")
_MOST_OWN_AXES = 24
_MOST_BREAKS = 10


def plot_intervals(
    intervals: Frame,
    *,
    by: Names | None = None,
    scales: Literal["fixed", "free"] | None = None,
    log: bool = False,
) -> ggplot:
    """Plot terms with their confidence intervals.

    Methods and levels get colours, and any other keys get panels. A dashed line marks 0 for a
    difference or where it is in view, and 1 on a logarithmic axis.

    Parameters
    ----------
    intervals : DataFrame
        The result of `int_pctl`, `int_t`, `int_bca`, `reg_intervals`, `avg_effects`,
        `compare_metrics` or `tidy` with a `conf_level`, or several of them stacked.
    by : str or list of str, optional
        Columns whose groups get panels.
    scales : {"fixed", "free"}, optional
        Whether terms share an axis, or each has its own. By default, summaries of columns and
        average effects have their own, since their units differ. Other terms share one, unless
        intervals would be too short to see.
    log : bool
        Whether the values are ratios, such as odds ratios, which share a logarithmic axis.

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.bootstraps(tq.datasets.concrete(), seed=1)
    >>> line = tq.workflow("compressive_strength ~ cement + water", tq.linear_reg())
    >>> tq.plot_intervals(tq.int_pctl(tq.fit_resamples(boots, line))).labels.x
    'Estimate and 95% confidence interval'
    """
    table = Table.of(intervals, "intervals")
    if ".estimate" not in table and "estimate" in table:  # as `tidy` spells it
        table = Table.of(table.assign({".estimate": table.series("estimate")}), "intervals")
    is_comparison = ".reference" in table and "term" not in table
    term = (".config" if ".config" in table else ".method") if is_comparison else "term"
    require_result(table, [term, *_FIGURES], "`int_pctl`, `int_t`, `int_bca` or `compare_metrics`")
    values = table.matrix(_FIGURES, allow_infinite=True)
    values = _logarithms(values) if log else values
    canvas, groups = Canvas.of(table, [*as_names(by), *_keys(table, term), term])
    if len(canvas.keys) < len(table):
        raise TidyuqError(
            f'`intervals` has several rows for one "{term}". Name the column that tells them '
            "apart with `by=`."
        )
    coloured = [one for one in (".method", ".level") if one != term and one not in as_names(by)]
    # A term's summary or kind of effect decides its unit.
    named = [term, *[name for name in (".summary", ".contrast") if name in table][:1]]
    lines, series = canvas.titles(named), canvas.titles(canvas.varying(coloured))
    in_panels = [name for name in canvas.names if name not in (*named, *coloured)]
    panels = canvas.panels(in_panels)
    if scales is None:
        needs_own = len(named) > 1 or _needs_own_axes(values, panels, lines)
        scales = "free" if needs_own and not is_comparison and not log else "fixed"
    has_own_axes = check_choice(scales, "scales", ("fixed", "free")) == "free"
    if has_own_axes and len(named) > 1:
        # Readers compare the groups of one term, which have one unit.
        panels = Panels(canvas.panel_titles(named))
        lines = canvas.titles(_telling(canvas, in_panels))
    elif has_own_axes:
        panels = Panels(canvas.panel_titles([term, *canvas.varying(in_panels)]))
        lines = Labels.constant("", len(table))
    is_free = has_own_axes or is_comparison
    axes = panels.titles.codes * is_free
    drawn = drawable(values, axes)
    labels = {".panel": panels.titles, ".series": series}
    figures = dict(zip(_FIGURES, 10**drawn.T if log else drawn.T, strict=True))
    frame = canvas.frame(groups, {**figures, ".y": dodged(lines, series)}, labels)
    are_differences = ".contrast" in table and not any(
        " / " in text for text in table.labels(".contrast").names
    )
    shows_zero = np.flatnonzero(_spans_zero(drawn, axes) | is_comparison | log | are_differences)
    zero = canvas.frame(shows_zero, {".zero": np.full(len(shows_zero), float(log))}, labels)
    height = height_of(len(lines.levels), len(series.levels))
    n_missing = int(np.isnan(values[:, [0, 2]]).any(axis=1).sum())
    notes = [
        INFINITE_NOTE * bool(np.isinf(values).any()),
        f"Missing: {counted(n_missing, 'interval')}." * bool(n_missing),
    ]
    layers = [
        geom_vline(aes(xintercept=".zero"), zero, colour=GREY, linetype="dashed"),
        *range_layers(lines, series),
        scale_x_log10(breaks=_ratio_breaks, labels=_plain_numbers)
        if log
        # Narrow panels have room for only a few long numbers.
        else scale_x_continuous(breaks=breaks_extended(5 if panels.shape[0] == 1 else 3)),
        *arrowheads(frame, values.T[[0, 2]], "x", size=3),
        *panels.facets("free_x" if is_free else "fixed"),
        labs(x=_axis_title(table, is_comparison), y="", colour=""),
        *finish(panels.size_of_lines(height, len(series.levels) > 1, lines.levels), notes),
    ]
    return ggplot(frame, aes(y=".y", colour=".series")) + layers


def plot_replicates(
    resamples: Resamples,
    statistics: Statistics = None,
    *,
    type: Literal["histogram", "box"] = "histogram",
    level: float = 0.95,
    by: Names | None = None,
    n_jobs: int | None = None,
    **kwargs: Any,
) -> ggplot:
    """Plot the values that a statistic takes across resamples, and its value on the data.

    Parameters
    ----------
    resamples : Resamples
        A split table, usually of bootstraps or permutations.
    statistics, n_jobs, **kwargs
        As in `int_pctl`.
    type : {"histogram", "box"}
        A histogram for each term, on its own axis, or box plots on a shared one.
    level : float
        The share of the replicates that lies between a histogram's dashed lines.
    by : str or list of str, optional
        Passed on to a function, such as a metric. Its groups get panels.

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.bootstraps(tq.datasets.concrete(), times=200, seed=1)
    >>> plot = tq.plot_replicates(boots, lambda rows: {"mean age": rows["age"].mean()})
    >>> len(plot.data)
    200
    """
    check_choice(type, "type", ("histogram", "box"))
    level = check_proportion(level, "level")
    splits = splits_of(resamples)
    statistic = statistic_of(
        resamples, statistics, n_jobs, kwargs if by is None else {**kwargs, "by": by}
    )
    values = statistic.replicates()
    # A column that was given as a list cannot be computed on the original data.
    is_given = isinstance(statistics, str) and resamples[statistics].recipe is None
    original = None if is_given else statistic.on(splits.apparent()).aligned(values.keys)
    replicates = Replicates.of(values, original)
    return replicates.boxes() if type == "box" else replicates.histograms(level)


def _keys(table: Table, term: str) -> list[Name]:
    """The columns that tell rows apart: dot-named ones, and those before the first figure."""
    figures = [name for name in (*_FIGURES, "estimate") if name in table]
    leading = table.names[: min(map(table.names.index, figures))]
    return [
        name
        for name in table.names
        if name not in (term, ".n", *_FIGURES) and (name in leading or str(name).startswith("."))
    ]


def _telling(canvas: Canvas, names: list[Name]) -> list[Name]:
    """Any contrast, and those of the other columns that say more than it does."""
    contrast = [name for name in names if name == ".contrast"]
    count = len(canvas.titles(contrast).levels)
    return [one for one in names if len(canvas.titles([*contrast, one]).levels) > count] + contrast


def _needs_own_axes(values: Floats, panels: Panels, lines: Labels) -> bool:
    finite = values[np.isfinite(values).all(axis=1)]
    count = len(panels.titles.levels) * len(lines.levels)
    if not len(finite) or len(lines.levels) == 1 or count > _MOST_OWN_AXES:
        return False
    widths = finite[:, 2] - finite[:, 0]
    is_unseen = (widths > 0) & (widths < 0.003 * np.ptp(finite))
    return bool(np.median(widths) < 0.03 * np.ptp(finite) or is_unseen.any())


def _logarithms(values: Floats) -> Floats:
    """To base 10. A ratio's lower bound of 0 is as open as one of minus infinity."""
    if (negative := values[np.isfinite(values) & (values < 0)]).size:
        raise TidyuqError(
            f"`log=True` is for ratios, but `intervals` holds {negative[0]:.4g}. For odds ratios, "
            "compute them with `transform=np.exp`, or `exponentiate=True` in `tidy`."
        )
    return np.log10(values, out=np.where(np.isnan(values), np.nan, -np.inf), where=values > 0)


def _ratio_breaks(limits: tuple[float, float]) -> list[float]:
    """Round ratios, as finely spaced as leaves room for their labels."""
    decades = 10.0 ** np.arange(np.floor(np.log10(limits[0])), np.log10(limits[1]) + 1)
    for steps in (
        np.arange(100, 1000) / 100,
        np.arange(10, 100) / 10,
        [1, 1.5, 2, 3, 5, 7],
        [1, 2, 5],
        [1],
    ):
        breaks = np.outer(decades, steps).ravel()
        breaks = breaks[(limits[0] <= breaks) & (breaks <= limits[1])]
        if len(breaks) <= _MOST_BREAKS:
            break
    return list(breaks[:: -(-len(breaks) // _MOST_BREAKS) or 1])


def _plain_numbers(breaks: Sequence[float]) -> list[str]:
    return [f"{one:g}" for one in breaks]


def _spans_zero(drawn: Floats, axes: Ints) -> Bools:
    below, above = (np.bincount(axes, side.any(axis=1)) > 0 for side in (drawn <= 0, drawn >= 0))
    return np.asarray((below & above)[axes])


def _axis_title(table: Table, is_comparison: bool) -> str:
    levels = np.unique(table.numbers(".level")) if ".level" in table else np.empty(0)
    interval = (
        f"{percent(float(levels[0]))} confidence interval"
        if len(levels) == 1
        else "confidence intervals"
    )
    if not is_comparison:
        return f"Estimate and {interval}"
    references, metrics = (
        in_order(table.values(name)).levels for name in (".reference", ".metric")
    )
    reference = f'method "{references[0]}"' if len(references) == 1 else "the reference"
    metric = f" in {metrics[0]}" if len(metrics) == 1 else ""
    return f"Difference{metric} from {reference}\nwith {interval}"


@dataclass(frozen=True, eq=False)
class Replicates:
    """Values (splits × groups), and each group's value on the original data, which may be NaN."""

    canvas: Canvas
    values: Floats
    original: Floats

    @classmethod
    def of(cls, values: Values, original: Values | None) -> Self:
        if not np.isfinite(values.estimates).any():
            raise TidyuqError("The statistic gave no finite values. Check what it returns.")
        rows = [
            {name: label_text(one) for name, one in key if one is not None} for key in values.keys
        ]
        names = tuple(dict.fromkeys(name for row in rows for name in row))
        canvas = Canvas(names, [tuple(map(row.get, names)) for row in rows])
        on_data = np.full(len(rows), np.nan) if original is None else original.estimates[0]
        return cls(canvas, values.estimates, on_data)

    def histograms(self, level: float) -> ggplot:
        """A panel for each group, with dashed lines around the middle share `level`."""
        if len(self.canvas.keys) > MOST_PANELS:
            raise TidyuqError(
                f"The statistic has {len(self.canvas.keys):,} values, and at most {MOST_PANELS} "
                'histograms are legible. Use `type="box"`, or a statistic with fewer terms.'
            )
        panels = Panels(
            self.canvas.panel_titles(list(dict.fromkeys(["term", *self.canvas.varying()])))
        )
        bars = [_histogram(column[np.isfinite(column)]) for column in self.values.T]
        columns = dict(zip((".left", ".right", ".count"), np.concatenate(bars).T, strict=True))
        bar_frame = self.canvas.frame(group_numbers(bars), columns, {".panel": panels.titles})
        bounds = column_quantiles(self.values, np.array([[1 - level], [1 + level]]) / 2)
        bar = aes(xmin=".left", xmax=".right", ymin=0, ymax=".count")
        line = aes(xintercept=".value")
        notes = [f"Dashed lines hold the middle {percent(level)}.", *self._notes("solid line")]
        layers = [
            geom_rect(bar, bar_frame, fill=SKY, colour="white", size=0.2),
            geom_vline(line, self._frame(bounds, panels), colour=INK, linetype="dashed"),
            geom_vline(line, self._frame(self.original[None], panels), colour=RED, size=0.9),
            *panels.facets("free"),
            labs(x="Value", y="Resamples"),
            *finish(panels.size(5.2, 3.2), notes),
        ]
        return ggplot(self._frame(self.values, panels)) + layers

    def boxes(self) -> ggplot:
        """A box for each term, in a panel for each combination of the other keys."""
        panels = self.canvas.panels([name for name in self.canvas.names if name != "term"])
        terms = self.canvas.titles(["term"]).levels
        look: dict[str, Any] = {"outlier_size": 0.6, "outlier_alpha": 0.4, "width": 0.6}
        layers = [
            geom_boxplot(aes(group=".group"), colour=BLUE, fill="#DCEEFA", **look),
            geom_point(
                data=self._frame(self.original[None], panels), colour=RED, shape="D", size=2
            ),
            scale_x_discrete(limits=list(terms[::-1])),
            coord_flip(),
            *panels.facets(),
            labs(x="", y="Value across resamples"),
            *finish(panels.size_of_lines(height_of(len(terms), 2), False), self._notes("diamond")),
        ]
        return ggplot(self._frame(self.values, panels), aes("term", ".value")) + layers

    def _frame(self, values: Floats, panels: Panels) -> AnyFrame:
        """The finite ones of some rows of values."""
        groups, rows = np.nonzero(np.isfinite(values.T))
        return self.canvas.frame(
            groups, {".value": values[rows, groups]}, {".panel": panels.titles}
        )

    def _notes(self, mark: str) -> list[str]:
        has_original = bool(np.isfinite(self.original).any())
        notes = [f"The {mark} is the value on the original data." * has_original]
        for kind, is_kind in (("infinite", np.isinf), ("missing", np.isnan)):
            found = is_kind(self.values)
            if found.any():
                notes.append(f"Not drawn: {found.sum():,} {kind} of {found.size:,} values.")
        return notes


def _histogram(values: Floats) -> Floats:
    """The left edge, right edge and count of each bar."""
    if not len(values):
        return np.empty((0, 3))
    distinct, counts = np.unique(values, return_counts=True)
    bars = int(np.clip(np.sqrt(len(values)), 8, 30))
    span = distinct[-1] - distinct[0]
    if span <= 1e-12 * np.abs(distinct).max():
        # A wide empty bar keeps one value from filling the panel like a wide spread.
        centre, unit = distinct[0], abs(distinct[0]) / 100 or 0.1
        return np.column_stack([centre + unit * np.array([[-0.2, 0.2], [-5, 5]]), [len(values), 0]])
    if len(distinct) <= bars:
        # Even bars would make a comb of a statistic that takes few values, such as a median.
        half = max(0.4 * np.diff(distinct).min(), span / 200)
        return np.column_stack([distinct - half, distinct + half, counts])
    counts, edges = np.histogram(values, bars)
    return np.column_stack([edges[:-1], edges[1:], counts])
