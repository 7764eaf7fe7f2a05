"""The plot of confidence intervals."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from plotnine import (
    aes,
    geom_vline,
    ggplot,
    labs,
    scale_x_continuous,
    scale_x_log10,
)

from tidyuq._core.checks import check_choice, counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Frame, Labels, Name, Names, Table, as_names
from tidyuq.plots.canvas import (
    GREY,
    INFINITE_NOTE,
    Canvas,
    Panels,
    arrowheads,
    dodged,
    drawable,
    finish,
    height_of,
    in_order,
    percent,
    range_layers,
    refuse_repeats,
    require_result,
)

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
    difference or where it is in view, and 1 for a ratio or on a logarithmic axis.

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
    refuse_repeats(table, len(canvas.keys), f'"{term}"')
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
    is_difference, is_ratio = _kinds_of_contrast(table)
    is_ratio |= log
    marked = np.flatnonzero(_spans_zero(drawn, axes) | is_comparison | is_difference | is_ratio)
    no_effect = canvas.frame(marked, {".no_effect": 1.0 * is_ratio[marked]}, labels)
    height = height_of(len(lines.levels), len(series.levels))
    n_missing = int(np.isnan(values[:, [0, 2]]).any(axis=1).sum())
    notes = [
        INFINITE_NOTE * bool(np.isinf(values).any()),
        f"Missing: {counted(n_missing, 'interval')}." * bool(n_missing),
    ]
    layers = [
        geom_vline(aes(xintercept=".no_effect"), no_effect, colour=GREY, linetype="dashed"),
        *range_layers(lines, series),
        scale_x_log10(breaks=_ratio_breaks, labels=_plain_numbers)
        if log
        # Narrow panels have room for only a few long numbers.
        else scale_x_continuous(breaks=partial(_round_breaks, 6 if panels.shape[0] == 1 else 4)),
        *arrowheads(frame, values.T[[0, 2]], "x", size=3),
        *panels.facets("free_x" if is_free else "fixed"),
        labs(x=_axis_title(table, is_comparison), y="", colour=""),
        *finish(panels.size_of_lines(height, len(series.levels) > 1, lines.levels), notes),
    ]
    return ggplot(frame, aes(y=".y", colour=".series")) + layers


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


def _kinds_of_contrast(table: Table) -> tuple[Bools, Bools]:
    """Which rows are surely differences, and which ratios. A group's name may hold either sign."""
    if ".contrast" not in table:
        return np.zeros(len(table), bool), np.zeros(len(table), bool)
    texts = list(map(str, table.values(".contrast")))
    minus, slash = (np.array([sign in one for one in texts]) for sign in (" - ", " / "))
    return ~slash, slash & ~minus


def _round_breaks(most_steps: int, limits: tuple[float, float]) -> list[float]:
    """At least two multiples of one round step, so that 0 has a tick wherever it is in view."""
    least = (limits[1] - limits[0]) / most_steps
    if not 0 < least < np.inf:
        return []
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[steps >= least][0]
    return list(step * np.arange(np.ceil(limits[0] / step), limits[1] // step + 1))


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
