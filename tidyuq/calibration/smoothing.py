"""Calibration curves from a regression on the predictions, with a band."""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

from tidyuq._checks import check_choice, check_proportion
from tidyuq._frames import Frame, Name, Names
from tidyuq._kernels.clipping import logit, margins_of
from tidyuq._kernels.families import BINOMIAL, GAUSSIAN, Family
from tidyuq._kernels.penalised import robust_scatter
from tidyuq._kernels.pspline import fit_spline
from tidyuq._kernels.regression import Regression
from tidyuq._objects import Floats
from tidyuq.calibration.forecasts import Forecasts, GroupedPredictions, Summary
from tidyuq.resampling.resamples import Resamples

_GRID_POINTS = 101


def cal_table_logistic(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    smooth: bool = True,
    conf_level: float = 0.9,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Frame:
    """The event rate along the predicted probability, from a logistic regression on its logit.

    Parameters
    ----------
    data, truth, estimate, by, weights, event
        As in `cal_table_breaks`.
    smooth : bool
        Whether to fit a penalised spline, whose smoothness the data choose, or a line.
    conf_level : float
        The level of the pointwise band around the curve. A spline's band allows for doubt about
        its smoothness, and has this level on average along the curve.

    Returns
    -------
    DataFrame
        ``.event``, ``estimate`` (101 points across the probabilities that occur), the fitted rate
        ``prob``, and its ``lower`` and ``upper`` bound.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 0, 1, 0, 1, 1, 1], ".pred_1": [0.1] * 4 + [0.9] * 4})
    >>> tq.cal_table_logistic(rows, "y").iloc[::50].round(2)
        .event  estimate  prob  lower  upper
    0        1       0.1  0.25   0.05   0.69
    50       1       0.5  0.50   0.21   0.79
    100      1       0.9  0.75   0.31   0.95
    """
    summary = along_a_curve(smooth, conf_level)
    return GroupedPredictions.read(data, truth, estimate, by, weights, event).table(summary)


def along_a_curve(smooth: bool, conf_level: float) -> Summary:
    """The summary that `cal_table_logistic` makes."""
    return partial(_curve, Smoother(smooth, conf_level))


@dataclass(frozen=True)
class Smoother:
    """A penalised spline or a line, with a pointwise band."""

    smooth: bool
    conf_level: float

    def __post_init__(self) -> None:
        check_choice(self.smooth, "smooth", (True, False))
        check_proportion(self.conf_level, "conf_level")

    def band(self, x: Floats, y: Floats, weights: Floats, family: Family, at: Floats) -> Floats:
        """The mean of `y` at some values of `x`, and its lower and upper bound."""
        if self.smooth:
            spline = fit_spline(x, y, family, weights)
            centre, errors = spline.curve(at), spline.std_errors(at)
        else:
            line = Regression(x[:, None], y, family).solve(weights)
            centre = np.polyval(line.coefficients[::-1], at)
            design = line.coordinates.project(at[:, None])
            covariance = line.covariance
            if family is GAUSSIAN:
                squares = weights * (y - np.polyval(line.coefficients[::-1], x)) ** 2
                noise = robust_scatter(line.coordinates.project(x[:, None]), covariance, squares)
                covariance = covariance @ noise @ covariance
            variances = np.vecdot(design @ covariance, design)
            errors = np.sqrt(np.maximum(variances, 0))
        z = NormalDist().inv_cdf((1 + self.conf_level) / 2)
        return family.mean(centre + np.outer([0, -z, z], errors))


def grid_across(values: Floats) -> Floats:
    """Even steps from the least value to the greatest."""
    return np.unique(np.linspace(values.min(), values.max(), _GRID_POINTS))


def _curve(smoother: Smoother, rows: Forecasts) -> dict[str, Floats]:
    margins, grid = margins_of(rows.probabilities), grid_across(rows.probabilities)
    x, at = logit(rows.probabilities, margins), logit(grid, margins)
    prob, lower, upper = smoother.band(
        x, rows.occurred.astype(float), rows.row_weights, BINOMIAL, at
    )
    return {"estimate": grid, "prob": prob, "lower": lower, "upper": upper}
