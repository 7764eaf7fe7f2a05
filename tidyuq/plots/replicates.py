"""The plot of a statistic's values across resamples."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from plotnine import (
    aes,
    coord_flip,
    geom_boxplot,
    geom_point,
    geom_rect,
    geom_vline,
    ggplot,
    labs,
    scale_x_discrete,
)

from tidyuq._core.checks import check_choice, check_proportion
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._core.ranks import column_quantiles
from tidyuq._frames import AnyFrame, Names, label_text
from tidyuq.inference.statistics import Statistics, statistic_of
from tidyuq.inference.values import Values
from tidyuq.plots.canvas import (
    BLUE,
    INK,
    MOST_PANELS,
    RED,
    SKY,
    Canvas,
    Panels,
    finish,
    group_numbers,
    height_of,
    percent,
)
from tidyuq.resampling.table.resamples import Resamples, splits_of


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
