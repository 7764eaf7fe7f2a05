"""How much a model flatters itself on the rows that it was fitted to."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tidyuq._core.arrays import blocks
from tidyuq._core.checks import counted, listing
from tidyuq._core.errors import warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._core.seeds import Purpose, generator
from tidyuq._core.summaries import mean_and_std_err, mean_of_defined, ratio
from tidyuq._frames import AnyFrame
from tidyuq.inference.confidence import check_bootstraps, require_out_of_bag
from tidyuq.metrics.engine import Metric, check_metrics, metric_labels
from tidyuq.predictions import Predictions, PredictionType, is_missing
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits, succeeded
from tidyuq.workflows.metric_table import MetricTable, are_too_small
from tidyuq.workflows.result_columns import fitted_results
from tidyuq.workflows.results import Results

# The no-information value pairs outcomes with predictions: every pair, or about this many.
_MOST_PAIRS = 100_000


def optimism(fits: Resamples) -> AnyFrame:
    """Internal validation: each metric on the training data, and three honest estimates of it.

    The whole workflow is refitted in each resample, so selection and tuning inside it are allowed
    for. For a model that memorises its rows, such as a forest, the correction does not hold, so
    ``optimism`` and ``corrected`` are missing, with a warning.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps, whose `metrics` and `weights` are used.

    Returns
    -------
    DataFrame
        One row for each metric, with ``.metric``, ``.estimator`` and:

        - ``apparent``: the fit to all rows, scored on those rows;
        - ``optimism``: the mean of a bootstrap fit's score on its own resample less its score on
          the original rows (Efron 1983);
        - ``corrected``: ``apparent - optimism``;
        - ``out_of_bag``: the mean score on the rows that a fit did not see, which is pessimistic,
          and pooled as in `collect_metrics`;
        - ``boot_632_plus``: the blend of ``apparent`` and ``out_of_bag`` that leans on the second
          as the model overfits (Efron and Tibshirani 1997);
        - ``n``: the resamples that gave all of their scores.

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.bootstraps(tq.datasets.concrete(), times=200, seed=1)
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> fits = tq.fit_resamples(boots, least_squares, metrics=tq.rsq)
    >>> tq.optimism(fits)[[".metric", "apparent", "corrected"]].round(2)
      .metric  apparent  corrected
    0     rsq      0.62       0.61
    """
    made = bootstrap_fits(fits, "optimism")
    return optimism_table(made, apparent_results(made, fitted_results(fits).chosen_metrics))


def bootstrap_fits(fits: Resamples, function: str) -> Fits:
    """The fits of a user's result that succeeded, if they are on bootstraps of rows."""
    results = fitted_results(fits)
    require_out_of_bag(check_bootstraps(fits).scheme, function)
    return succeeded(results.fits)


def apparent_results(made: Fits, metrics: Sequence[Metric] | None) -> Results:
    """Of the fit to all rows, assessed on those rows."""
    return Results.of_fits(made.refit(made.splits.apparent()), metrics)


def original_rows(made: Fits, on_data: Results) -> Predictions:
    """The usable rows, in order of any time, as the fit to all of them predicts them."""
    held_out = on_data.held_out
    return held_out.predictions.take(np.flatnonzero(made.frame.usable[held_out.rows]))


def optimism_table(made: Fits, on_data: Results) -> AnyFrame:
    """What `optimism` returns."""
    original = original_rows(made, on_data)
    metrics = [one.when_held_out() for one in on_data.metrics]
    check_metrics(metrics, original.estimates)

    own, on_original, unseen = _scores(made, original, metrics)
    apparent = np.hstack([_if_predicted(m, original, original.row_weights[None]) for m in metrics])
    excess = mean_of_defined(own - on_original, axis=0)
    out_of_bag, n_unseen, std_err = mean_and_std_err(unseen, axis=0)
    out_of_bag = _pooled_if_small(made, original.positions, on_data.metrics, out_of_bag)
    unrelated = _unrelated(original, made.seed)
    no_information = np.array([metric.score(unrelated) for metric in metrics])
    blend = _blend_632_plus(apparent, out_of_bag, no_information)
    counts = (~np.isnan(own + on_original + unseen)).sum(axis=0)

    names = np.array([metric.name for metric in metrics])
    if (counts < len(made)).any():
        warn(
            f"Up to {len(made) - counts.min():,} of {counted(len(made), 'resample')} give no "
            f"{listing(names[counts < len(made)])}, because they leave out too few rows or "
            "predict missing values. `n` counts the rest."
        )
    # For smooth models the two corrections agree to well within the spread of the resamples.
    hopeful = (apparent - excess - blend) * np.sign(apparent - no_information)
    doubtful = hopeful > std_err * np.sqrt(n_unseen)
    if doubtful.any():
        warn(
            f"The corrected value of {listing(names[doubtful])} does not hold for this model, and "
            "is missing: it all but memorises its rows, and 63% of the original rows are in every "
            "resample. Rely on `boot_632_plus` or `out_of_bag`."
        )
    excess[doubtful] = np.nan
    return made.splits.table.backend.build(
        {
            **metric_labels(metrics, original),
            "apparent": apparent,
            "optimism": excess,
            "corrected": apparent - excess,
            "out_of_bag": out_of_bag,
            "boot_632_plus": blend,
            "n": counts,
        }
    )


def predictions_by_fit(
    fits: Fits, original: Predictions, kinds: Collection[PredictionType]
) -> Iterator[tuple[Predictions, Floats]]:
    """Each fit's predictions of the original rows, and the copies of each in its resample."""
    rows, table = original.positions, original.own_table
    with progress(len(fits), "Scoring") as advance:
        for block in blocks(len(fits), max(one.size for one in original.estimates.values())):
            part = fits.take(np.arange(block.start, block.stop))
            predicted = {kind: part.models().predictor(table, kind)(slice(None)) for kind in kinds}
            estimates = original.outcome.converted(predicted, fits.frame.outcome)
            for at, copies in enumerate(part.splits.scheme.weights(part.splits.numbers, rows)):
                own = {kind: estimates[kind][at] for kind in kinds}
                yield replace(original, estimates=own), copies
            advance(len(part))


def _scores(fits: Fits, original: Predictions, metrics: Sequence[Metric]) -> Floats:
    """Each fit's scores on its resample, on all rows and out of bag (3 × fits × metrics)."""
    scores, kinds = np.empty((3, len(fits), len(metrics))), {metric.reads for metric in metrics}
    for at, (own, copies) in enumerate(predictions_by_fit(fits, original, kinds)):
        weights = np.stack([copies, np.ones(len(own)), copies == 0]) * original.row_weights
        for column, metric in enumerate(metrics):
            scores[:, at, column] = _if_predicted(metric, own, weights)
    return scores


def _pooled_if_small(
    fits: Fits, rows: Ints, metrics: Sequence[Metric], out_of_bag: Floats
) -> Floats:
    """The mean out-of-bag scores, with pooled ones where the sets are too small for a metric."""
    sizes = np.hstack([(one == 0).sum(axis=1) for one in fits.splits.weight_blocks(rows)])
    values, together = out_of_bag.copy(), np.zeros(len(sizes), np.intp)
    for at, metric in enumerate(metrics):
        if are_too_small(metric, sizes, together, 1)[0]:
            table = MetricTable.of(Results.of_fits(fits, [metric]), alone=True)
            values[at] = table.scores[0].mean(0)[0]
    return values


def _if_predicted(metric: Metric, predictions: Predictions, weights: Floats) -> Floats:
    """The scores for these weight vectors; NaN if the model's own predictions are."""
    if is_missing(predictions.estimates[metric.reads]).any():
        return np.full(len(weights), np.nan)
    return metric.prepare(predictions)(weights)


def _unrelated(original: Predictions, seed: int) -> Predictions:
    """The outcomes paired with the predictions of other rows, as if those told nothing."""
    n = len(original)
    random = generator(seed, Purpose.METHOD)
    shifts = random.permutation(n)[: -(-_MOST_PAIRS // n)]
    outcomes = np.tile(np.arange(n), len(shifts))
    others = random.permutation(n)[(outcomes + np.repeat(shifts, n)) % n]
    weights = original.weights
    return replace(
        original.take(others),
        truth=original.truth[outcomes],
        weights=None if weights is None else weights[outcomes] * weights[others],
    )


def _blend_632_plus(apparent: Floats, out_of_bag: Floats, no_information: Floats) -> Floats:
    """Efron and Tibshirani (1997), equations 31 and 32, for a metric of either direction."""
    room = no_information - apparent
    overfitting = np.clip(np.nan_to_num(ratio(out_of_bag - apparent, room)), 0, 1)
    extra = overfitting * np.nan_to_num(room) * 0.368 * 0.632 * overfitting
    return np.asarray(0.368 * apparent + 0.632 * out_of_bag + extra / (1 - 0.368 * overfitting))
