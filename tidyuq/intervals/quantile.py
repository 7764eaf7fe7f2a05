"""Conformalised quantile regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._checks import Levels, check_levels, listing
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq._objects import Floats
from tidyuq._random import model_seed, resolve_seed
from tidyuq.errors import TidyuqError
from tidyuq.intervals.margins import Margins, SmallGroups
from tidyuq.intervals.quantile_models import QuantileModels
from tidyuq.intervals.reuse import refuse_training_rows
from tidyuq.intervals.sources import calibration_outcome
from tidyuq.predictions.outcome import Outcome
from tidyuq.workflows.fit import Fit, fingerprints
from tidyuq.workflows.intervals import DEFAULT_LEVEL, Intervals, bound_columns


@dataclass(frozen=True, eq=False)
class QuantileColumns:
    """Two columns of quantiles from any system."""

    lower: Name
    upper: Name

    def read(self, table: Table) -> tuple[Floats, Floats]:
        """``.pred`` or else the midpoints, and the quantiles (1 × 2 × rows), for this call only."""
        names = [table.require(self.lower, "lower"), table.require(self.upper, "upper")]
        quantiles = table.matrix_in_place(names)[0].T
        centre = table.numbers_in_place(".pred")[0] if ".pred" in table else quantiles.mean(axis=0)
        return centre, quantiles[None]


@dataclass(frozen=True, eq=False, repr=False)
class QuantileConformal(Intervals):
    """Quantiles for each level, and the margins by which to move them."""

    source: QuantileModels | QuantileColumns
    outcome: Outcome
    levels: tuple[float, ...]
    margins: tuple[Margins, ...]

    @property
    def summary(self) -> str:
        return (
            f"conformalised quantiles for {self.outcome.name} at level {listing(self.levels)}, "
            f"from {self.margins[0].summary}"
        )

    @property
    def default_level(self) -> Levels:
        return self.levels

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        places = [self._place_of(level) for level in levels]
        centre, quantiles = self.source.read(table)
        # Each level has models of its own, so it is widened to hold the levels below it.
        highest = max(self.levels[place] for place in places)
        lower, upper = np.array([np.inf]), np.array([-np.inf])
        blocks: dict[int, dict[str, Any]] = {}
        for place in np.argsort(self.levels).tolist():
            margins, level = self.margins[place], self.levels[place]
            if level > highest:
                break
            low, high = _uncrossed(quantiles[place])
            # A negative margin narrows the band, and stops where the two bounds meet.
            margin = margins.at(table, level)[0]
            is_narrowed = (margin < 0).any()
            margin = np.maximum(margin, (low - high) / 2) if is_narrowed else margin
            low, high = low - margin, high + margin
            upper = np.maximum(upper, high, out=high) if blocks else high
            low = np.minimum(low, upper, out=low) if is_narrowed else low
            lower = np.minimum(lower, low, out=low) if blocks else low
            blocks[place] = bound_columns(
                self.outcome, centre, lower, upper, may_tie=margins.has_ties
            )
        return [blocks[place] for place in places]

    def _place_of(self, level: float) -> int:
        distances = np.abs(np.subtract(self.levels, level))
        if distances.min() > 1e-9:
            raise TidyuqError(
                f"These intervals were built for level {listing(self.levels)}, not {level:g}. "
                "Give that `level` to `int_conformal_quantile`."
            )
        return int(distances.argmin())


def int_conformal_quantile(
    cal_data: Frame,
    fit: Fit | None = None,
    *,
    train_data: Frame | None = None,
    model: Any = None,
    truth: Name | None = None,
    lower: Name | None = None,
    upper: Name | None = None,
    level: Levels = DEFAULT_LEVEL,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    seed: int | None = None,
) -> Intervals:
    """Intervals whose width follows the data: two predicted quantiles, moved to give coverage.

    If calibration rows and new rows are exchangeable, an interval covers its outcome with
    probability at least `level`, on average over rows, however poor the quantiles are (Romano,
    Patterson and Candès 2019). Better quantiles bring each kind of row nearer to that level.
    Quantiles that cross are put in order, when calibrating and when predicting. ``.pred`` is the
    prediction of `fit`, and can lie outside the bounds.

    Parameters
    ----------
    cal_data : DataFrame
        Rows that were not used to fit or choose any of the models.
    fit : Fit, optional
        Gives ``.pred``, and the formula and pipeline steps that prepare the predictors.
    train_data : DataFrame, optional
        With `fit`: the rows to learn the quantiles from, usually those that it was fitted on.
    model : estimator, optional
        With `fit`: a scikit-learn quantile learner, whose loss and quantile are set for you, or a
        quantile forest, which is fitted once. By default, gradient-boosted trees.
    truth, lower, upper : str, optional
        Without `fit`: the columns of the outcome and of the quantiles (``.pred_lower`` and
        ``.pred_upper`` by default). New data with no ``.pred`` gets their midpoint.
    level : float or list of float
        The levels that the result can predict; each is widened where needed to hold those below it.
        Columns serve one.
    by, small_groups
        As in `int_conformal_split`.
    seed : int, optional
        Fills in any unset ``random_state`` of `model`.

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": range(1, 20), "q05": 4, "q95": 16})
    >>> intervals = tq.int_conformal_quantile(rows, truth="y", lower="q05", upper="q95", level=0.8)
    >>> intervals.predict(pd.DataFrame({"q05": [30], "q95": [50]}))
       .pred  .pred_lower  .pred_upper  .level
    0   40.0         28.0         52.0     0.8
    """
    table = Table.of(cal_data, "cal_data")
    levels = check_levels(level)
    outcome = calibration_outcome(table, fit, truth)
    y = outcome.read(table)
    source: QuantileModels | QuantileColumns
    if fit is None:
        if train_data is not None or model is not None:
            raise TidyuqError("`train_data` and `model` need `fit`, which prepares the predictors.")
        if len(levels) > 1:
            raise TidyuqError(f"Two columns serve one `level`, not {listing(levels)}. Choose one.")
        names = (
            ".pred_lower" if lower is None else lower,
            ".pred_upper" if upper is None else upper,
        )
        source = QuantileColumns(*names)
    else:
        if lower is not None or upper is not None:
            raise TidyuqError("Give either `fit`, or the columns `lower` and `upper`, not both.")
        if train_data is None:
            raise TidyuqError("`train_data` is missing. Give the rows to learn the quantiles from.")
        train = Table.of(train_data, "train_data")
        refuse_training_rows(table, fit, fingerprints(train, fit.outcome, fit.encoder))
        names = (".pred_lower", ".pred_upper")
        source = QuantileModels.of(fit, train, model, levels, model_seed(resolve_seed(seed)))
    quantiles = source.read(table)[1]
    gaps = dict(zip(names, np.asarray(np.isnan(quantiles).any(axis=0)), strict=True))
    missing = {outcome.name: np.isnan(y), **gaps}
    scores = []
    for low, high in map(_uncrossed, quantiles):
        below = low - y
        scores.append(np.maximum(below, y - high, out=below))
    margins = Margins.each(table, scores, missing, by, small_groups)
    return QuantileConformal(source, outcome, tuple(levels), margins)


def _uncrossed(pair: Floats) -> tuple[Floats, Floats]:
    low, high = pair
    # This comparison also fails for a missing quantile, which then makes both missing.
    return (low, high) if (low <= high).all() else (np.minimum(low, high), np.maximum(low, high))
