"""The histogram of the probability integral transform."""

import numpy as np
from plotnine import (
    aes,
    geom_hline,
    geom_rect,
    ggplot,
    labs,
    scale_x_continuous,
    scale_y_continuous,
)

from tidyuq._core.checks import check_count, check_proportion
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.intervals.distribution_metrics import pit_histogram
from tidyuq.intervals.distributions import Distributions
from tidyuq.plots.canvas import BLUE, GREY, INK, Canvas, finish, percent, percents
from tidyuq.predictions import Weights

_MOST_BINS = 200


def plot_pit(
    data: Frame,
    distributions: Distributions,
    *,
    bins: int = 10,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    conf_level: float = 0.95,
) -> ggplot:
    """Plot where outcomes fall in their own predictive distributions.

    If the distributions are right, the histogram is flat. A U means that they are too narrow, a
    hump that they are too wide, and a slope that they are biased. Where an outcome has a
    probability of its own, as a count has, its row is spread over that range.

    Parameters
    ----------
    data, distributions, weights
        As in `dist_metrics`.
    bins : int
    by : str or list of str, optional
        Columns whose groups get panels.
    conf_level : float
        The level of the band in which each bar of a flat histogram falls by chance.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_split(tq.datasets.concrete(), seed=1)
    >>> fit = tq.workflow("compressive_strength ~ .", tq.linear_reg()).fit(tq.training(split))
    >>> tq.plot_pit(tq.testing(split), tq.int_analytic(fit)).labels.y
    'Share of rows'
    """
    from scipy.stats import binom

    bins = check_count(bins, "bins", least=2, most=_MOST_BINS)
    tail = (1 - check_proportion(conf_level, "conf_level")) / 2
    shares, rows = pit_histogram(Table.of(data), distributions, bins, by, weights)
    canvas = Canvas(rows.groups.names, rows.groups.keys)
    panels, groups = canvas.panels(), np.arange(len(rows.groups))
    sizes = np.maximum(np.rint(np.nan_to_num(rows.effective_size())), 1)
    low, high = binom.ppf([[tail], [1 - tail]], sizes, 1 / bins) / sizes
    starts, labels = np.tile(np.arange(bins) / bins, len(groups)), {".panel": panels.titles}
    columns = {".from": starts, ".to": starts + 1 / bins, ".share": shares.ravel()}
    bars = canvas.frame(np.repeat(groups, bins), columns, labels)
    band = canvas.frame(
        groups, {".lower": low, ".upper": high, ".flat": np.full(len(groups), 1 / bins)}, labels
    )
    notes = [
        "Flat is right. A U means too narrow, a hump too wide, and a slope biased.",
        f"Shaded: where {percent(conf_level)} of bars fall by chance.",
    ]
    layers = [
        geom_rect(
            aes(xmin=".from", xmax=".to", ymin=0, ymax=".share"),
            fill=BLUE,
            colour="white",
            alpha=0.75,
            na_rm=True,
        ),
        geom_rect(aes(xmin=0, xmax=1, ymin=".lower", ymax=".upper"), band, fill=GREY, alpha=0.3),
        geom_hline(aes(yintercept=".flat"), band, colour=INK, linetype="dashed"),
        scale_x_continuous(labels=percents),
        scale_y_continuous(labels=percents, expand=(0, 0, 0.05, 0)),
        *panels.facets(),
        labs(x="Predicted chance of at most the outcome (PIT)", y="Share of rows"),
        *finish(panels.size(5.4, 3.6), notes),
    ]
    return ggplot(bars) + layers
