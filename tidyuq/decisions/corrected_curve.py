"""A model's calibration curve on its own rows, less the optimism that bootstrap fits show."""

from dataclasses import replace

import numpy as np

from tidyuq._core.attempts import quietly
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import AnyFrame, Table, group_rows
from tidyuq._linear.clipping import logit
from tidyuq._linear.families import BINOMIAL
from tidyuq.decisions.calibration_tables import Smoother, curve_grid
from tidyuq.decisions.forecasts import Forecasts, GroupedPredictions, joined_columns
from tidyuq.inference.optimism import (
    apparent_results,
    bootstrap_fits,
    optimism_table,
    original_rows,
    predictions_by_fit,
)
from tidyuq.metrics.probability import BRIER_CLASS
from tidyuq.predictions import Classes, Predictions
from tidyuq.predictions.columns import EVENT
from tidyuq.predictions.sample_size import SampleSize
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits

# The predictions of all fits are pooled in this many cells of the logit, which bounds memory.
_CELLS = 400


def cal_table_optimism(
    fits: Resamples, *, smooth: bool = True, conf_level: float = 0.9, event: object = None
) -> AnyFrame:
    """The calibration curve of the fit to all rows, corrected for optimism by bootstrap fits.

    On its own rows a model looks better calibrated than it is. Bootstrap fits show by how much: the
    curve on their own resamples, less that on the original rows, is taken off on the logit scale.
    As in `optimism`, that does not hold for a model that memorises its rows, which is refused.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps, whose `weights` are used.
    smooth, event
        As in `cal_table_logistic`.
    conf_level : float
        The level of the apparent curve's pointwise band, which moves with the correction.

    Returns
    -------
    DataFrame
        ``.event``, ``estimate``, the ``apparent`` event rate there, the corrected rate ``prob``,
        and its ``lower`` and ``upper`` bound.

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ area_ch_1 + fiber_width_ch_1", tq.logistic_reg())
    >>> fits = tq.fit_resamples(tq.bootstraps(tq.datasets.cells(), 50, seed=1), model)
    >>> tq.cal_table_optimism(fits).columns.tolist()
    ['.event', 'estimate', 'apparent', 'prob', 'lower', 'upper']
    """
    return corrected_table(fits, Smoother(smooth, conf_level), event)[1]


def corrected_table(
    fits: Resamples, smoother: Smoother, event: object
) -> tuple[GroupedPredictions, AnyFrame]:
    """The apparent predictions, and the table."""
    made = bootstrap_fits(fits, "cal_table_optimism")
    on_data = apparent_results(made, [BRIER_CLASS])
    original = original_rows(made, on_data)
    if not isinstance(original.outcome, Classes) or "prob" not in original.estimates:
        raise TidyuqError(
            "A calibration curve needs the probabilities of classes, which this model does not "
            "give. For numbers, use `cal_plot_regression` on cross-validated fits."
        )
    if Table.of(quietly(optimism_table, made, on_data)).missing("corrected").any():
        raise TidyuqError(
            "This model all but memorises its rows, so bootstrap fits understate its optimism. Use "
            "`cal_plot_logistic` or `cal_table_logistic`, which read the held-out predictions."
        )
    original = original.take(np.flatnonzero(original.row_weights > 0))
    size = SampleSize.of(original.row_weights, original.weighting, None, shares_weights=True)
    groups, classes = group_rows(original.data, None), original.classes
    classes = classes if event is None else classes.with_event(event)
    part = replace(original, outcome=classes, weights=size.weights)
    apparent = GroupedPredictions(groups, {0: part}, {0: size}, classes.column, event is None)
    blocks = [_curves(made, original, size, code, smoother) for code in apparent.events]
    return apparent, apparent.joined([joined_columns(blocks)])


def _curves(
    fits: Fits, original: Predictions, size: SampleSize, code: int, smoother: Smoother
) -> dict[str, Floats]:
    given, occurred, (counts,) = original.estimates["prob"], original.truth == code, size.counts()
    limits, grid = curve_grid(Forecasts(given[:, code], occurred, size, given))
    low, high = logit(np.array([0, 1.0]), limits).tolist()
    at, edges = logit(grid, limits), np.linspace(low, high, _CELLS)
    # On the fits' resamples and on the original rows: each cell's weight, logits and events.
    sums = np.zeros((2, 3, _CELLS + 1))
    for own, copies in predictions_by_fit(fits, original, ["prob"]):
        x = logit(own.estimates["prob"][:, code], limits)
        cells, weights = edges.searchsorted(x), counts * ~np.isnan(x) / len(fits)
        terms = weights, weights * np.nan_to_num(x), weights * occurred
        sums += [[np.bincount(cells, one * n, _CELLS + 1) for one in terms] for n in (copies, 1)]
    trained, tested = (
        smoother.linked_band(xs / totals, events / totals, totals, BINOMIAL, at)[0]
        for totals, xs, events in (one[:, one[0] > 0] for one in sums)
    )
    x = logit(given[:, code], limits)
    band = smoother.linked_band(x, occurred.astype(float), counts, BINOMIAL, at)
    prob, lower, upper = BINOMIAL.mean(band - (trained - tested))
    return {
        EVENT: np.full(len(grid), original.classes.names[code]),
        "estimate": grid,
        "apparent": BINOMIAL.mean(band[0]),
        "prob": prob,
        "lower": lower,
        "upper": upper,
    }
