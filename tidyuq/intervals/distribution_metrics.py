"""How well predictive distributions did on rows whose outcomes are known."""

from dataclasses import replace

import numpy as np

from tidyuq._core.checks import Levels
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import ratio
from tidyuq._frames import AnyFrame, Frame, Name, Names, Table
from tidyuq.intervals.distributions import (
    Distributions,
    RowDistributions,
    check_probabilities,
    distributions_of,
)
from tidyuq.intervals.metrics import Tally
from tidyuq.models.distribution import pinball_loss
from tidyuq.predictions import Weights

_DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def _outcomes(table: Table, distributions: object) -> tuple[Floats, RowDistributions]:
    found = distributions_of(distributions, table)
    table.require(found.outcome.column, "truth")
    return found.outcome.observed(table), found


def _missing(found: RowDistributions, y: Floats, values: Floats) -> dict[Name, Bools]:
    return {found.outcome.column: np.isnan(y), "the predictions": np.isnan(values) & ~np.isnan(y)}


def dist_metrics(
    data: Frame,
    distributions: Distributions,
    *,
    probs: Levels = _DECILES,
    by: Names | None = None,
    weights: Weights | Name | None = None,
) -> AnyFrame:
    """Score predictive distributions, in the outcome's own units. Lower is better.

    - ``crps``, the continuous ranked probability score, is the integral of the squared difference
      between the cdf and a step at the outcome. For a point prediction it is the absolute error.
      That of a conformal distribution is of its atoms, and is finite however few they are.
      Over 2,000 atoms may be merged with their neighbours, which can move the fourth digit.
    - ``pinball`` is the mean loss of the quantiles at `probs`: p for each unit that the outcome is
      above the quantile at p, and 1 - p for each below.

    Parameters
    ----------
    data : DataFrame
        Rows that the distributions were not made from, with their outcomes.
    distributions : Distributions
        From `dist_conformal` or `int_analytic`.
    probs : float or list of float
        The quantiles that ``pinball`` scores.
    by : str or list of str, optional
        Columns to score apart.
    weights : Weights or str, optional

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator`` and ``.estimate``, as from any metric.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> made = tq.dist_conformal(pd.DataFrame({"y": [-1, 0, 1], ".pred": 0}), truth="y")
    >>> tq.dist_metrics(pd.DataFrame({"y": [12], ".pred": 10}), made, probs=0.75).round(3)
       .metric .estimator  .estimate
    0     crps   standard      1.556
    1  pinball   standard      0.750
    """
    table, wanted = Table.of(data), check_probabilities(probs)
    y, found = _outcomes(table, distributions)
    crps = found.crps(y)
    pinball = np.mean([pinball_loss(y, found.quantile(one), one) for one in wanted], axis=0)
    # Counts and sampling weights give the same means, so a bare column need not say which it is.
    weighting = Weights.for_assessing(weights, table)
    tally = Tally(
        table, by, _missing(found, y, crps), weighting and replace(weighting, kind="sampling")
    )
    groups, means = tally.groups, np.column_stack([tally.mean(crps), tally.mean(pinball)])
    columns = {
        ".metric": np.tile(["crps", "pinball"], len(groups)),
        ".estimator": np.full(means.size, "standard"),
        ".estimate": means.ravel(),
    }
    return groups.frame(np.repeat(np.arange(len(groups)), 2), columns)


def pit_histogram(
    table: Table, distributions: object, bins: int, by: Names | None, weights: Weights | Name | None
) -> tuple[Floats, Tally]:
    """The share of PIT values in each bin (groups × bins), and the rows that were counted.

    Where the cdf jumps at an outcome, the row is spread evenly over the jump, which takes the place
    of a random draw (Czado, Gneiting and Held 2009).
    """
    y, found = _outcomes(table, distributions)
    foot, top = found.jump(y)
    tally = Tally(table, by, _missing(found, y, top), weights)
    reached: list[Floats] = [np.zeros(len(tally.groups))]
    for edge in [*np.arange(1, bins) / bins, np.inf]:
        shares = np.where(top > foot, np.clip(ratio(edge - foot, top - foot), 0, 1), top < edge)
        reached.append(tally.mean(shares))
    return np.diff(reached, axis=0).T, tally
