"""Calibration plots."""

import numpy as np
from plotnine import (
    aes,
    coord_fixed,
    geom_abline,
    geom_line,
    geom_linerange,
    geom_point,
    ggplot,
    labs,
    theme_light,
)

from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.calibration.tables import cal_table_breaks
from tidyuq.plots.style import BLUE, GREY, as_text, plot_data
from tidyuq.resampling.resamples import Resamples


def cal_plot_breaks(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    num_breaks: int = 10,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> ggplot:
    """Plot the observed event rate in each bin against its mean predicted probability.

    A calibrated model follows the diagonal. The arguments are those of `cal_table_breaks`, whose
    table is the plot's data. Groups, classes and calibration methods each get a panel.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> plot = tq.cal_plot_breaks(tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB())))
    >>> type(plot).__name__
    'ggplot'
    """
    table = Table.of(
        cal_table_breaks(
            data,
            truth,
            estimate,
            num_breaks=num_breaks,
            conf_level=conf_level,
            by=by,
            weights=weights,
            event=event,
        )
    )
    events = table.labels(".event").present()
    keys = table.names[: table.names.index(".event") + 1]
    panels = [name for name in keys if len(set(table.values(name))) > 1]
    # Every layer draws on this one frame, since a layer without ".type" breaks faceting on it.
    diagonal = {"zero": np.zeros(len(table)), "one": np.ones(len(table))}
    frame, facets = plot_data(table, panels, diagonal)
    subject = as_text(events[0]) if len(events) == 1 else "the class"
    layers = [
        geom_abline(aes(intercept="zero", slope="one"), colour=GREY, linetype="dashed"),
        geom_linerange(aes(ymin="lower", ymax="upper"), colour=BLUE, alpha=0.45, size=1),
        geom_line(colour=BLUE),
        geom_point(colour=BLUE, size=1.8),
        *facets,
        coord_fixed(xlim=(0, 1), ylim=(0, 1)),
        labs(x=f"Predicted probability of {subject}", y="Observed rate"),
        theme_light(),
    ]
    return ggplot(frame, aes("predicted_mean", "event_rate")) + layers
