"""A score as miscalibration, less discrimination, plus uncertainty.

The decomposition is that of Dimitriadis, Gneiting and Jordan (2021), by isotonic regression.
"""

from dataclasses import replace

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, first_rows
from tidyuq._core.checks import check_count, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.seeds import Purpose, generator, resolve_seed
from tidyuq._frames import AnyFrame, Frame, Name, Names, repeated_rows
from tidyuq.decisions.forecasts import GroupedPredictions, joined_columns
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.metrics.probability import BRIER_CLASS, MN_LOG_LOSS
from tidyuq.predictions import Predictions, Weights
from tidyuq.predictions.sample_size import SampleSize
from tidyuq.resampling.table.resamples import Resamples

# The test pools neighbouring probabilities into this many cells, so its cost is bounded.
_MOST_CELLS = 2000


def cal_decompose(
    data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metrics: object = None,
    times: int = 999,
    by: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
    seed: int | None = None,
) -> AnyFrame:
    """How much of a score is due to poor calibration, and whether that is more than chance.

    The probabilities are set against their isotonic recalibration and against the event rate. No
    bins need choosing. Chance alone keeps ``miscalibration`` above 0, so read it with ``p.value``.

    Parameters
    ----------
    data, truth, estimate, by, weights, event
        As in `cal_table_breaks`. Each of several classes is set against the rest.
    metrics : {tq.brier_class, tq.mn_log_loss}, or a list of both, optional
        The Brier score by default.
    times : int
        How many sets of outcomes the test draws from the probabilities themselves.
    seed : int, optional

    Returns
    -------
    DataFrame
        ``.metric``, ``.event`` and the score ``.estimate``, which is the first of these, less the
        second, plus the third:

        - ``miscalibration``: what the best rising map would save on these rows;
        - ``discrimination``: what that map saves over always predicting the event rate;
        - ``uncertainty``: the score of always predicting the event rate.

        ``p.value`` is the chance that calibrated probabilities show as much miscalibration in the
        Brier score. Where ``.row`` repeats, the test takes each row's first prediction.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 0, 0, 1, 0, 1, 1, 1], ".pred_1": [0.05] * 4 + [0.95] * 4})
    >>> tq.cal_decompose(rows, "y").loc[:, ".estimate":"uncertainty"]
       .estimate  miscalibration  discrimination  uncertainty
    0     0.2275            0.04          0.0625         0.25
    """
    chosen = (BRIER_CLASS,) if metrics is None else metrics_of(metrics)
    if others := [one.name for one in chosen if one not in (BRIER_CLASS, MN_LOG_LOSS)]:
        raise TidyuqError(
            f"`metrics` has {listing(others)}, and only a proper score has these parts. Use "
            "`tq.brier_class` or `tq.mn_log_loss`."
        )
    times, seed = check_count(times, "times"), resolve_seed(seed)
    held_out = GroupedPredictions.read(data, truth, estimate, by, weights, event)

    def by_event(part: Predictions, size: SampleSize) -> dict[str, Floats]:
        classes, pieces = part.classes, []
        for code in held_out.events:
            rows = replace(part, outcome=replace(classes, event=code)).against_the_rest()
            block = _parts(rows, chosen)
            p_value = _p_value(*_independent(rows, part, size), times, seed)
            pieces.append(block | {"p.value": np.full(len(chosen), p_value)})
        return joined_columns(pieces)

    return held_out.joined([by_event(*one) for one in held_out.with_sizes()])


def _parts(rows: Predictions, metrics: tuple[Metric, ...]) -> dict[str, Floats]:
    """For two classes, of which the event is the first."""
    from scipy.optimize import isotonic_regression

    given, weights = rows.estimates["prob"][:, 0], rows.row_weights
    cells = np.unique(given, return_inverse=True)[1]
    totals, events = np.bincount(cells, weights), np.bincount(cells, weights * rows.is_event)
    best = isotonic_regression(events / totals, weights=totals).x.clip(0, 1)[cells]
    versions = [
        rows.with_estimates({"prob": np.column_stack([one, 1 - one])})
        for one in (given, best, np.full(len(rows), events.sum() / totals.sum()))
    ]
    own, recalibrated, constant = np.array([[m.score(one) for m in metrics] for one in versions])
    return {
        ".metric": np.array([one.name for one in metrics]),
        ".event": np.full(len(metrics), rows.classes.event_name),
        ".estimate": own,
        "miscalibration": np.maximum(own - recalibrated, 0),
        "discrimination": np.maximum(constant - recalibrated, 0),
        "uncertainty": constant,
    }


def _independent(
    rows: Predictions, part: Predictions, size: SampleSize
) -> tuple[Floats, Bools, Floats]:
    """One prediction of each row: its probability, outcome and terms of the sample size."""
    given, occurred, terms = rows.estimates["prob"][:, 0], rows.is_event, size.terms
    if (codes := repeated_rows(part.own_table)) is None:
        return given, occurred, terms
    first = np.unique(first_rows(codes))
    return given[first], occurred[first], (terms * np.bincount(codes)[codes])[:, first]


def _p_value(given: Floats, occurred: Bools, terms: Floats, times: int, seed: int) -> float:
    """The share of simulated outcomes, and of the real ones, that are at least as miscalibrated."""
    from scipy.optimize import isotonic_regression

    distinct, cells = np.unique(given, return_inverse=True)
    cells = cells * min(len(distinct), _MOST_CELLS) // len(distinct)
    sums = np.array([np.bincount(cells, one) for one in terms])
    totals, sizes = sums[0], np.maximum(SampleSize.from_sums(sums).round(), 1).astype(np.intp)
    promised, observed = (np.bincount(cells, terms[0] * one) / totals for one in (given, occurred))
    draws = generator(seed, Purpose.METHOD)

    def miscalibration(rates: Floats) -> Floats:
        """Of each row of rates. One regression fits all, as each is lifted clear of the last."""
        lifts = 2.0 * np.arange(len(rates))[:, None]
        lifted = isotonic_regression((rates + lifts).ravel(), weights=np.tile(totals, len(rates))).x
        best = lifted.reshape(rates.shape) - lifts
        return np.asarray(((promised - rates) ** 2 - (best - rates) ** 2) @ totals / totals.sum())

    found, promised, as_far = miscalibration(observed[None])[0], promised.clip(0, 1), 0
    for some in blocks(times, len(sizes), CACHE_CELLS):
        rates = draws.binomial(sizes, promised, (some.stop - some.start, len(sizes))) / sizes
        as_far += int((miscalibration(rates) >= found - 1e-13).sum())
    return (1 + as_far) / (times + 1)
