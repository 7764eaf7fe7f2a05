"""Split conformal intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tidyuq._checks import check_choice, show
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.intervals.margins import Margins, SmallGroups
from tidyuq.intervals.sources import calibration_outcome, point_predictions
from tidyuq.intervals.split_scores import ABSOLUTE, SPLIT_SCORES, SplitScore
from tidyuq.intervals.spread import centre_and_spread, least_spread
from tidyuq.predictions.outcome import Outcome
from tidyuq.predictions.predictions import one_column
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.intervals import Intervals, bound_columns


@dataclass(frozen=True, eq=False, repr=False)
class SplitConformal(Intervals):
    """Predictions from a fit or a column, and margins around them on the model's scale."""

    source: Fit | Name
    outcome: Outcome
    score: SplitScore
    spread: Fit | Name | None
    least_spread: float
    margins: Margins

    @property
    def summary(self) -> str:
        score = "" if self.score == ABSOLUTE else f" with {self.score.name} scores"
        return f"split conformal{score} for {self.outcome.name}, from {self.margins.summary}"

    def columns(self, table: Table, levels: Sequence[float]) -> list[dict[str, Any]]:
        centre, spread = _predictions(self.source, self.score, self.spread, table)
        blocks, may_tie = [], self.margins.has_ties
        for level in levels:
            below, above = self.margins.at(table, level)
            if spread is not None:
                scale = np.maximum(spread, self.least_spread)
                below, above = below * scale, above * scale
            bounds = centre - below, centre + above
            blocks.append(bound_columns(self.outcome, centre, *bounds, may_tie=may_tie))
        return blocks


def int_conformal_split(
    cal_data: Frame,
    fit: Fit | None = None,
    *,
    truth: Name | None = None,
    estimate: Name | None = None,
    score: Literal["absolute", "signed", "normalized"] = "absolute",
    spread: Fit | Name | None = None,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    likelihood_ratio: Name | None = None,
) -> Intervals:
    """Prediction intervals from the errors on rows that the model has not seen.

    If calibration rows and new rows are exchangeable, an interval covers its outcome with
    probability at least `level` (Lei et al. 2018). That is an average over rows and over
    calibration sets, and no promise for any one kind of row; with `by`, it holds within each group.

    Parameters
    ----------
    cal_data : DataFrame
        Rows that were not used to fit or choose the model.
    fit : Fit, optional
        The model. Without it, predictions are read from a column, here and in new data.
    truth, estimate : str, optional
        Without `fit`: the outcome's column, and the predictions' (``.pred`` by default).
    score : {"absolute", "signed", "normalized"}
        Absolute errors give one width. Signed ones give each side its own margin and half of the
        misses, for skewed or biased errors. Normalized ones give widths in proportion to `spread`.
    spread : str or Fit, optional
        For normalized scores, how large each row's error is expected to be, on the model's scale:
        a column of both frames, or a second model fitted to the absolute errors of rows outside
        `cal_data`, whose predictions are kept above 5% of their median. By default, the standard
        deviation that `fit` itself gives (see `int_analytic`).
    by : str or list of str, optional
        Columns whose groups are calibrated apart.
    small_groups : {"infinite", "pool"}
        What a group gets that is unseen or too small for the level: infinite bounds, or those of
        all rows together, which carry no guarantee for that group.
    likelihood_ratio : str, optional
        For covariate shift, a column of both frames: the density of a row's predictors among new
        rows over their density among calibration rows, up to a constant. The guarantee then holds
        for the new rows if the ratio is right and the outcome depends on the predictors as before
        (Tibshirani, Barber, Candès and Ramdas 2019).

    Returns
    -------
    Intervals

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> errors = pd.DataFrame({"y": range(1, 20), ".pred": 0})
    >>> tq.int_conformal_split(errors, truth="y").predict(pd.DataFrame({".pred": [100]}), level=0.9)
       .pred  .pred_lower  .pred_upper  .level
    0  100.0         82.0        118.0     0.9
    """
    table = Table.of(cal_data, "cal_data")
    method = SPLIT_SCORES[check_choice(score, "score", SPLIT_SCORES)]
    if spread is not None and not method.scaled:
        raise TidyuqError(f'`spread` needs `score="normalized"`, not {show(score)}.')
    outcome = calibration_outcome(table, fit, truth)
    if fit is not None and estimate is not None:
        raise TidyuqError(f"Give either `fit` or `estimate={show(estimate)}`, not both.")
    source = one_column(table, estimate, ".pred") if fit is None else fit
    y = outcome.read(table)
    centre, spreads = _predictions(source, method, spread, table)
    missing = {outcome.name: np.isnan(y), source if fit is None else ".pred": np.isnan(centre)}
    errors, least = y - centre, 0.0
    if spreads is not None:
        least = least_spread(spread, table, spreads)
        errors /= np.maximum(spreads, least)
        spread_name = "the spread" if spread is None or isinstance(spread, Fit) else spread
        missing[spread_name] = np.isnan(spreads) & ~np.isnan(centre)
    scores = errors if method.signed else np.abs(errors, out=errors)
    (margins,) = Margins.each(
        table, [scores], missing, by, small_groups, likelihood_ratio, signed=method.signed
    )
    return SplitConformal(source, outcome, method, spread, least, margins)


def _predictions(
    source: Fit | Name, score: SplitScore, spread: Fit | Name | None, table: Table
) -> tuple[Floats, Floats | None]:
    if score.scaled:
        return centre_and_spread(source, spread, table)
    return point_predictions(source, table), None
