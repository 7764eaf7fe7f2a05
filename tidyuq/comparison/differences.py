"""Whether one model or calibrator really beats another on the same splits."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tidyuq._checks import Levels, check_choice, check_levels, show
from tidyuq._frames import Frame, Names
from tidyuq._kernels.scoring import mean_and_std_err
from tidyuq._kernels.segments import blocks
from tidyuq._objects import Floats, Ints
from tidyuq.errors import TidyuqError
from tidyuq.fitting.assessed import Assessed, Variant
from tidyuq.fitting.collect import result_of
from tidyuq.fitting.scores import Scores
from tidyuq.metrics.engine import metrics_of
from tidyuq.resampling.resamples import Resamples

_MOST_JACKKNIFE_GROUPS = 100


def compare_metrics(
    results: Mapping[str, Resamples] | Resamples,
    *,
    reference: str | None = None,
    level: Levels = 0.95,
    metrics: object = None,
    by: Names | None = None,
) -> Frame:
    """Confidence intervals for differences in held-out metrics, paired by split.

    Splits share their analysis rows, so their metrics are correlated. The t interval allows for
    that with Nadeau and Bengio's (2003) variance: s² (1 / splits + assessed rows / analysed rows).
    Where there is only one assessment set, or one-row sets are pooled, it uses a jackknife of the
    assessed rows instead, which takes the fitted models as given.

    Parameters
    ----------
    results : dict of Resamples, or Resamples
        Named `fit_resamples` results on the same splits, or one result of `cal_validate`.
    reference : str, optional
        The name to compare the others with. By default the first, which for calibrators is the
        uncalibrated ``"none"``.
    level : float or list of float
    metrics : metric, metric set or list of metrics, optional
        By default, those of the results.
    by : str or list of str, optional
        Columns of the data to compare within.

    Returns
    -------
    DataFrame
        ``.metric``, ``.method``, ``.reference``, and ``.lower``, ``.estimate`` and ``.upper`` for
        the method's metric minus the reference's, with ``.level``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), seed=1)
    >>> def fit(term):
    ...     line = tq.workflow(f"compressive_strength ~ {term}", tq.linear_reg())
    ...     return tq.fit_resamples(folds, line)
    >>> fits = {term: fit(term) for term in ["age", "log(age)"]}
    >>> tq.compare_metrics(fits, metrics=tq.rmse).round(2)
      .metric   .method .reference  .lower  .estimate  .upper  .level
    0    rmse  log(age)        age   -2.48      -1.87   -1.27    0.95
    """
    from scipy.special import stdtrit

    levels = np.array(check_levels(level))
    joint = _side_by_side(results)
    if metrics is not None:
        joint = replace(joint, metrics=metrics_of(metrics))
    names = [one.keys[".method"] for one in joint.variants]
    base = 0 if reference is None else names.index(check_choice(reference, "reference", names))
    scores = Scores.of(joint, by)
    groups = np.unique(scores.cell_groups)
    estimate, error, df = np.stack([_differences(scores, group, base) for group in groups], axis=1)

    shape = (len(groups), len(levels), len(joint.metrics), len(names))
    places = np.indices(shape).reshape(4, -1)
    group, at_level, metric, method = places[:, places[3] != base]
    cell = group, method, metric
    margin = stdtrit(df[cell], (1 + levels[at_level]) / 2) * error[cell]
    return scores.groups.frame(
        groups[group],
        {
            ".metric": np.array([one.name for one in joint.metrics])[metric],
            ".method": np.array(names)[method],
            ".reference": np.full(len(method), names[base]),
            ".lower": estimate[cell] - margin,
            ".estimate": estimate[cell],
            ".upper": estimate[cell] + margin,
            ".level": levels[at_level],
        },
    )


def _differences(scores: Scores, group: int, base: int) -> Floats:
    """The estimate, standard error and degrees of freedom, each for variants × metrics."""
    cells = np.flatnonzero(scores.cell_groups == group)
    differences = scores.values[:, cells] - scores.values[base, cells]
    estimate, count, plain_error = mean_and_std_err(differences, axis=1)
    if len(cells) > 1:
        inflation = np.sqrt(1 + count * _overlap(scores.assessed))
        return np.array([estimate, plain_error * inflation, count - 1])
    left_out = _jackknife(scores.assessed, scores.cells[cells[0]])
    _, count, plain_error = mean_and_std_err(left_out - left_out[base], axis=1)
    return np.array([estimate, plain_error * (count - 1), count - 1])


def _overlap(assessed: Assessed) -> float:
    """Assessed rows for each distinct analysed row."""
    analysed = np.concatenate(
        [(block > 0).sum(axis=1) for block in assessed.splits.weight_blocks()]
    )
    return float(assessed.sizes.sum() / analysed[assessed.sizes > 0].sum())


def _jackknife(assessed: Assessed, cell: Ints | slice) -> Floats:
    """The metrics without each group of rows or clusters (variants × groups × metrics)."""
    entries = np.arange(len(assessed.rows))[cell]
    entries = entries[assessed.variants[0].predictions.complete()[entries]]
    clusters = assessed.splits.scheme.clusters
    rows = assessed.rows[entries]
    distinct, units = np.unique(rows if clusters is None else clusters[rows], return_inverse=True)
    count = min(len(distinct), _MOST_JACKKNIFE_GROUPS)
    # Rows in time are dependent on their neighbours, which runs of rows keep together.
    is_series = clusters is None and bool(assessed.splits.scheme.structure)
    groups = units * count // len(distinct) if is_series else units % max(count, 1)
    values = np.empty((len(assessed.variants), count, len(assessed.metrics)))
    for at, variant in enumerate(assessed.variants):
        part = variant.predictions.take(entries)
        scorers = [metric.prepare(part) for metric in assessed.metrics] if count else []
        for block in blocks(count, len(entries)):
            weights = part.row_weights * (groups != np.arange(count)[block, None])
            values[at, block] = np.transpose([score(weights) for score in scorers])
    return values


def _side_by_side(results: Mapping[str, Resamples] | Resamples) -> Assessed:
    """All the variants as one result, on the splits and rows that every one of them predicts."""
    named = results if isinstance(results, Mapping) else {"": results}
    parts = {str(name): result_of(one, "results").assessed for name, one in named.items()}
    if sum(len(one.variants) for one in parts.values()) < 2:
        raise TidyuqError(
            "`results` holds nothing to compare. Give a dict of two or more results, such as "
            '{"linear": linear_fits, "forest": forest_fits}, or a result of `cal_validate`.'
        )
    (first_name, first), *_ = parts.items()
    alike = [one for one in parts.values() if len(one.sizes) == len(first.sizes)]
    skipped = np.any([one.sizes == 0 for one in alike], axis=0)
    first = first.emptied(skipped)
    variants: list[Variant] = []
    for name, part in parts.items():
        if part not in alike or not _same_rows(first, part := part.emptied(skipped)):
            raise TidyuqError(
                f"{show(name)} and {show(first_name)} were not assessed on the same splits, "
                "outcomes, weights and event, so they cannot be paired. Use one split table."
            )
        for one in part.variants:
            label = ": ".join(text for text in (name, one.keys.get(".method")) if text)
            # The calibrator "none" repeats the uncalibrated predictions.
            if all(label != other.keys[".method"] for other in variants):
                variants.append(Variant({".method": label}, one.predictions))
    complete = np.all([one.predictions.complete() for one in variants], axis=0)
    truth = first.variants[0].predictions.truth
    shared_truth = np.where(complete, truth, -1 if truth.dtype.kind == "i" else np.nan)
    variants = [Variant(one.keys, replace(one.predictions, truth=shared_truth)) for one in variants]
    available = set.intersection(*(set(one.predictions.estimates) for one in variants))
    metrics = dict.fromkeys(
        one for part in parts.values() for one in part.metrics if one.reads in available
    )
    return replace(first, variants=variants, metrics=list(metrics))


def _same_rows(first: Assessed, second: Assessed) -> bool:
    one, other = first.variants[0].predictions, second.variants[0].predictions
    events = [part.classes and part.classes.event_name for part in (one, other)]
    arrays = [
        (first.sizes, second.sizes),
        (first.rows, second.rows),
        (one.truth, other.truth),
        (one.row_weights, other.row_weights),
    ]
    return events[0] == events[1] and all(np.array_equal(*pair, equal_nan=True) for pair in arrays)
