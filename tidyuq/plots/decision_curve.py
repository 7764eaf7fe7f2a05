"""The decision curve: net benefit along the threshold."""

from collections.abc import Sequence

import numpy as np
from plotnine import (
    aes,
    coord_cartesian,
    ggplot,
    labs,
    scale_colour_manual,
    scale_linetype_manual,
)

from tidyuq._core.objects import Floats
from tidyuq._frames import Frame, Labels, Name, Names, as_names
from tidyuq.decisions.cuts import Cuts, event_probabilities
from tidyuq.decisions.forecasts import GroupedPredictions, joined_columns
from tidyuq.decisions.net_benefit import benefit
from tidyuq.decisions.thresholds import check_thresholds
from tidyuq.plots.canvas import (
    GREY,
    INK,
    Canvas,
    axis_note,
    curves,
    finish,
    group_numbers,
    palette,
    threshold_axis,
)
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.columns import EVENT
from tidyuq.resampling.table.resamples import Resamples

_THRESHOLDS = 200
_POLICIES = ("act on all", "act on none")


def plot_decision_curve(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    thresholds: Sequence[float] | None = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
) -> ggplot:
    """Plot `net_benefit` against the threshold, beside acting on every row and on none.

    A model is worth using at the thresholds where its curve is above both. Calibration methods and
    candidate models share a panel, and each group of `by` gets its own.

    Parameters
    ----------
    data, truth, estimate, by, weights, event
        As in `threshold_perf`.
    thresholds : list of float, optional
        By default 200, from 0 to the probability that nineteen events in twenty are below.

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ area_ch_1 + fiber_width_ch_1", tq.logistic_reg())
    >>> fits = tq.fit_resamples(tq.vfold_cv(tq.datasets.cells(), seed=1), model)
    >>> tq.plot_decision_curve(fits).labels.y
    'Net benefit'
    """
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event).against_the_rest()
    parts, axis = list(held_out.parts.values()), held_out.axis
    if thresholds is None:
        cuts = axis.across(0, max(map(_highest_useful, parts)), _THRESHOLDS)
    else:
        cuts = check_thresholds(thresholds, "thresholds")
    names, event_name = held_out.groups.names, parts[0].classes.event_name
    # Each group has three curves: the model's, and then those of the two policies.
    keys = [(*held_out.groups.keys[at], event_name) for at in held_out.parts for _ in range(3)]
    canvas = Canvas((*names, EVENT), keys)
    panels = canvas.panels(as_names(by))
    models = canvas.titles(canvas.varying([name for name in names if name not in as_names(by)]))
    shown, codes = [one or "model" for one in models.levels], models.codes.copy()
    codes[1::3], codes[2::3] = len(shown), len(shown) + 1
    series = Labels(codes, (*shown, *_POLICIES), declared=True)
    blocks = [{".threshold": cuts, ".estimate": y} for one in parts for y in _benefits(one, cuts)]
    labels = {".panel": panels.titles, ".series": series}
    frame = canvas.frame(group_numbers([cuts] * len(keys)), joined_columns(blocks), labels)
    top = max(float(frame[".estimate"].max()), 1e-6)
    layers = [
        *curves(),
        scale_colour_manual(values=[*palette(len(shown)), GREY, INK]),
        scale_linetype_manual(values=["solid"] * len(shown) + ["dashed", "dotted"]),
        *threshold_axis(axis, event_name),
        # Acting on all rows soon loses far more than any model can gain.
        coord_cartesian(ylim=(-0.15 * top, top)),
        *panels.facets(),
        labs(y="Net benefit", colour="", linetype=""),
        *finish(panels.size(5.7, 3.8), ["In true positives per row.", axis_note(axis)]),
    ]
    mapping = aes(".threshold", ".estimate", colour=".series", linetype=".series", group=".group")
    return ggplot(frame, mapping) + layers


def _highest_useful(rows: Predictions) -> float:
    """Beyond it, a curve is the noise of a few rows."""
    scores, weights = event_probabilities(rows), rows.row_weights * rows.is_event
    weights = weights if weights.any() else rows.row_weights
    return min(float(np.quantile(scores, 0.95, weights=weights, method="inverted_cdf")), 0.99)


def _benefits(rows: Predictions, thresholds: Floats) -> list[Floats]:
    cuts = Cuts.of(rows, thresholds)
    events, others = cuts.tp + cuts.fn, cuts.fp + cuts.tn
    gains = benefit(cuts.tp, cuts.fp, thresholds), benefit(events, others, thresholds), 0 * events
    return [one / (events + others) for one in gains]
