"""Held-out scores of the candidates: along a parameter, or from the best down."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from plotnine import (
    aes,
    geom_line,
    geom_linerange,
    geom_point,
    ggplot,
    labs,
    scale_x_continuous,
    scale_x_log10,
)

from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Labels, backend_named
from tidyuq.plots.canvas import (
    INK,
    Panels,
    as_text,
    colours,
    finish,
    height_of,
    in_order,
    range_layers,
)
from tidyuq.predictions.columns import CONFIG
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.choose import Ranking, comparable
from tidyuq.workflows.results import Results

_MOST_CURVES, _MOST_LINES, _MOST_BREAKS = 12, 25, 8
_LABEL_LETTERS = 60
_NOTE = "Bars are one standard error over the splits. Rings mark the best, which was also lucky."

type Parameters = Mapping[str, Sequence[object]]


def plot_tuning(result: Resamples, metric: object = None) -> ggplot:
    """Plot the candidates' held-out scores, with a panel for each metric.

    One workflow's grid gives curves along the parameter that has the most values, with a colour for
    each setting of the others. Several workflows, or an irregular grid, give a line for each
    candidate, from the best by the first metric down.

    Parameters
    ----------
    result : Resamples
        The result of `tune_grid`, or of `fit_resamples` with several workflows.
    metric : str, metric, metric set or list, optional
        By default, those of the result.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.linear_model import Ridge
    >>> ridge = tq.workflow("compressive_strength ~ .", Ridge())
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> tq.plot_tuning(tq.tune_grid(folds, ridge, {"alpha": [1e3, 1e5, 1e7]})).labels.x
    'alpha'
    """
    table = comparable(result, metric, several=True)
    results, rankings = table.results, [Ranking.of(one) for one in table.scores]
    parameters = {name: one for name, one in results.keys.items() if name != CONFIG}
    varying = {name: one for name, one in parameters.items() if len(set(one)) > 1}
    if len(set(_families(results))) == 1 and varying:
        along = max(varying, key=lambda name: len(set(varying[name])))
        others = {name: one for name, one in varying.items() if name != along}
        settings = zip(*others.values(), strict=True) if others else [()] * len(results.candidates)
        series = in_order([", ".join(map(_short, one)) for one in settings])
        if len(series.levels) <= min(_MOST_CURVES, len(series) / 2):
            return _curves(rankings, along, varying[along], series) + labs(
                colour=as_text(", ".join(others))
            )
    return _lines(rankings, results, parameters)


def _curves(
    rankings: Sequence[Ranking], name: str, values: Sequence[Any], series: Labels
) -> ggplot:
    x, scale = _axis(values)
    shown = np.arange(len(x))
    frame, panels = _frame(rankings, shown, {".x": x, ".series": series})
    layers = [
        geom_linerange(aes(ymin=".lower", ymax=".upper"), alpha=0.35, size=0.8, na_rm=True),
        geom_line(aes(group=".series"), size=0.7, na_rm=True),
        geom_point(size=1.6, na_rm=True),
        _rings(frame),
        scale,
        colours(len(series.levels)),
        *panels.facets("free_y"),
        labs(x=as_text(name), y="Held-out score"),
        *finish(panels.size(5.6, 4.2), [_NOTE]),
    ]
    return ggplot(frame, aes(".x", ".estimate", colour=".series")) + layers


def _axis(values: Sequence[Any]) -> tuple[Floats, Any]:
    """Positions and their scale: numbers as they are or by their log, and others in turn."""
    if not all(type(one) in (int, float) and np.isfinite(one) for one in values):
        found = in_order([textwrap.shorten(str(one), 20, placeholder="…") or "…" for one in values])
        if len(found.levels) < len(set(values)):
            found = in_order(values)
        breaks = list(range(len(found.levels)))
        return found.codes * 1.0, scale_x_continuous(breaks=breaks, labels=list(found.levels))
    x, distinct = np.array(values, float), np.unique(values)
    is_log = distinct[0] > 0 and _unevenness(np.log(distinct)) < _unevenness(distinct)
    ticks: dict[str, Any] = {"labels": lambda breaks: [f"{one:.3g}" for one in breaks]}
    if len(distinct) <= _MOST_BREAKS:
        ticks = {"breaks": distinct.tolist(), "labels": [f"{one:.4g}" for one in distinct]}
    return x, (scale_x_log10 if is_log else scale_x_continuous)(**ticks)


def _unevenness(ascending: Floats) -> float:
    return float(np.diff(ascending).max() / np.ptp(ascending))


def _lines(rankings: Sequence[Ranking], results: Results, parameters: Parameters) -> ggplot:
    families, order = np.array(_families(results)), rankings[0].order
    # Each workflow's best and each metric's are shown, however far down they are.
    leaders = [
        *order[np.unique(families[order], return_index=True)[1]],
        *(one.best for one in rankings),
    ]
    shown = order[np.isin(order, [*order[:_MOST_LINES], *leaders[: 2 * _MOST_LINES]])]
    given = ({name: one for name, one in parameters.items() if one[at] is not None} for at in shown)
    labels = [
        ": ".join(filter(None, [results.candidates[at].name, _setting(own, at)]))
        for at, own in zip(shown, given, strict=True)
    ]
    lines = in_order([textwrap.shorten(one, _LABEL_LETTERS, placeholder="…") for one in labels])
    # Colours would only repeat the labels where each workflow has one line.
    series = in_order(families[shown] if len(set(families)) < len(families) else [""] * len(shown))
    frame, panels = _frame(rankings, shown, {".y": -lines.codes * 1.0, ".series": series})
    width, height = panels.size_of_lines(height_of(len(shown), 0), len(series.levels) > 1)
    hidden = f"Of {len(order):,} candidates, {len(shown)} are shown." * (len(shown) < len(order))
    layers = [
        *range_layers(lines, series),
        _rings(frame, x=".estimate"),
        *panels.facets("free_x"),
        labs(x="Held-out score", y="", colour=""),
        *finish((width + 0.07 * max(map(len, lines.levels)), height), [_NOTE, hidden]),
    ]
    return ggplot(frame, aes(y=".y", colour=".series")) + layers


def _frame(
    rankings: Sequence[Ranking], shown: Ints, columns: Mapping[str, Any]
) -> tuple[Any, Panels]:
    """A block of rows for each metric. `columns` have a value for each candidate that is shown."""
    metric, place = np.indices((len(rankings), len(shown))).reshape(2, -1)
    titles = in_order([one.scores.metric.name for one in rankings])
    means, errors = np.hstack([[one.means[shown], one.std_errors[shown]] for one in rankings])
    frame = backend_named("pandas").build(
        {
            **{name: values[place] for name, values in columns.items()},
            ".panel": titles[metric],
            ".lower": means - errors,
            ".estimate": np.where(np.isfinite(means), means, np.nan),
            ".upper": means + errors,
            ".is_best": np.concatenate([shown == one.best for one in rankings]),
        }
    )
    return frame, Panels(titles)


def _rings(frame: Any, **mapping: str) -> Any:
    best = frame[frame[".is_best"]]
    return geom_point(aes(**mapping), best, size=5, fill="none", colour=INK, na_rm=True)


def _families(results: Results) -> list[str]:
    return [one.configuration.family if one.configuration else "" for one in results.candidates]


def _setting(parameters: Parameters, at: int) -> str:
    """For example "max_depth = 4, alpha = 0.1"."""
    return ", ".join(f"{name} = {_short(values[at])}" for name, values in parameters.items())


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
