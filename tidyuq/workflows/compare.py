"""Whether one model or calibrator really beats another on the same splits."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tidyuq._core.arrays import starts_of
from tidyuq._core.checks import Levels, check_choice, check_levels, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import mean_and_std_err, mean_of_defined, random_groups, ratio
from tidyuq._frames import AnyFrame, Names
from tidyuq.models.coefficients import event_of
from tidyuq.predictions import is_missing
from tidyuq.predictions.columns import CONFIG, LEVEL
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import HeldOut
from tidyuq.workflows.metric_table import MetricTable, report_unpredicted
from tidyuq.workflows.result_columns import METRICS, results_of
from tidyuq.workflows.results import Candidate, Results, all_metrics, metrics_among
from tidyuq.workflows.scores import MOST_JACKKNIFE_GROUPS, Scores


def compare_metrics(
    results: Mapping[str, Resamples] | Resamples,
    *,
    reference: str | None = None,
    level: Levels = 0.95,
    metrics: object = None,
    by: Names | None = None,
) -> AnyFrame:
    """Confidence intervals for differences in held-out metrics, paired by split.

    Splits share their analysis rows, so their metrics are correlated. The t interval allows for
    that with Nadeau and Bengio's (2003) variance: s² (1 / splits + assessed rows / analysed rows).
    Where `collect_metrics` pools small sets, s² comes from a jackknife over the sets.
    Where there is only one assessment set, or sets have one row, it uses a jackknife of the
    assessed rows instead, which takes the fitted models as given. Neighbours in a time series are
    alike too, so the splits or rows of a sliding scheme are first gathered into runs (batch means).

    Parameters
    ----------
    results : dict of Resamples, or Resamples
        Named results on the same splits, or one result with several candidates, as from
        `tune_grid`, `fit_resamples`, `cal_validate` or `int_validate`.
    reference : str, optional
        The name or ``.config`` to compare the others with. By default the first, which for
        calibrators is the uncalibrated ``"none"``.
    level : float or list of float
    metrics : metric, metric set or list of metrics, optional
        By default, those of the results, which can also be given by name. Intervals always have
        coverage, width and interval score.
    by : str or list of str, optional
        Columns of the data to compare within.

    Returns
    -------
    DataFrame
        ``.metric``, ``.method``, ``.reference``, and ``.lower``, ``.estimate`` and ``.upper`` for
        the method's metric minus the reference's, with ``.level``. Candidates that have a
        ``.config`` keep that column, in place of ``.method``. After `int_validate`,
        ``.interval_level`` is the level of the prediction intervals.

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
    levels = np.array(check_levels(level))
    joints = paired(results, metrics)
    frames = [
        _frame(MetricTable.of(joint, by), reference, levels, interval_level)
        for interval_level, joint in joints.items()
    ]
    backend = next(iter(joints.values())).splits.table.backend
    return frames[0] if len(frames) == 1 else backend.stack(frames)


def _frame(
    scores: MetricTable, reference: str | None, levels: Floats, interval_level: float | None
) -> AnyFrame:
    from scipy.special import stdtrit

    metrics = [one.name for one in scores.results.metrics]
    (key,), names = scores.results.keys, [one.name for one in scores.results.candidates]
    base = 0 if reference is None else names.index(check_choice(reference, "reference", names))
    groups = scores.assessed_groups
    estimate, error, df = differences(scores, groups, base)

    places = np.indices((len(groups), len(levels), len(metrics), len(names))).reshape(4, -1)
    group, at_level, metric, method = places[:, places[3] != base]
    cell = group, method, metric
    half_width = stdtrit(df[cell], (1 + levels[at_level]) / 2) * error[cell]
    keys = (
        {} if interval_level is None else {".interval_level": np.full(len(group), interval_level)}
    )
    return scores.groups.frame(
        groups[group],
        {
            **keys,
            ".metric": np.array(metrics)[metric],
            key: np.array(names)[method],
            ".reference": np.full(len(method), names[base]),
            ".lower": estimate[cell] - half_width,
            ".estimate": estimate[cell],
            ".upper": estimate[cell] + half_width,
            ".level": levels[at_level],
        },
    )


def paired(
    results: Mapping[str, Resamples] | Resamples, metrics: object
) -> dict[float | None, Results]:
    """The results side by side: for each level of their intervals, or else under None."""
    named = results if isinstance(results, Mapping) else {"": results}
    parts = {str(name): results_of(one, METRICS, "results") for name, one in named.items()}
    for part in parts.values():
        report_unpredicted(part)
    levels = [dict.fromkeys(map(_level_of, part.candidates)) for part in parts.values()]
    if any(own.keys() != levels[0].keys() for own in levels):
        raise TidyuqError(
            "A result of `int_validate` can be compared only with others of the same `level`."
        )
    if metrics is not None and None not in levels[0]:
        raise TidyuqError(
            "Intervals are compared by coverage, width and interval score. Leave `metrics` out."
        )
    return {
        level: _side_by_side({name: _at_level(one, level) for name, one in parts.items()}, metrics)
        for level in levels[0]
    }


def _level_of(candidate: Candidate) -> float | None:
    """The level that tells it from others in a result of `int_validate`."""
    return candidate.predictions.level if LEVEL in candidate.keys else None


def _at_level(results: Results, level: float | None) -> Results:
    return replace(
        results, candidates=[one for one in results.candidates if _level_of(one) == level]
    )


def _side_by_side(parts: Mapping[str, Results], metrics: object) -> Results:
    """All the candidates as one result, on the splits and rows that every one of them predicts."""
    if sum(len(one.candidates) for one in parts.values()) < 2:
        raise TidyuqError(
            "`results` holds nothing to compare. Give a dict of two or more results, such as "
            '{"linear": linear_fits, "forest": forest_fits}, or one result with several '
            "workflows, parameters or methods."
        )
    (first_name, first), *_ = parts.items()
    alike = [one for one in parts.values() if len(one.splits) == len(first.splits)]
    skipped = np.any([one.held_out.sizes == 0 for one in alike], axis=0)
    first = first.emptied(skipped)
    key = CONFIG if any(CONFIG in part.keys for part in parts.values()) else ".method"
    labelled: dict[str, Candidate] = {}
    for name, part in parts.items():
        if part not in alike or not _same_rows(
            first.held_out, (part := part.emptied(skipped)).held_out
        ):
            raise TidyuqError(
                f"{show(name)} and {show(first_name)} were not assessed on the same splits, "
                "outcomes, weights and event, so they cannot be paired. Use one split table."
            )
        for one in part.candidates:
            label = ": ".join(filter(None, [name, one.name]))
            # The calibrator "none" repeats the uncalibrated predictions.
            labelled.setdefault(label, replace(one, keys={key: label}))
    joint = replace(first, candidates=list(labelled.values())).on_shared_rows()
    shown = [set(one.estimates) for one in joint.specimen if one.complete().any()]
    usual = all_metrics({name: part.metrics for name, part in parts.items()})
    shared = [one for one in usual if not one.counts_missing and all(map(one.can_score, shown))]
    return replace(
        joint, chosen_metrics=shared if metrics is None else metrics_among(usual, metrics)
    )


def _same_rows(first: HeldOut, second: HeldOut) -> bool:
    one, other = first.predictions, second.predictions
    arrays = [
        (first.sizes, second.sizes),
        (first.rows, second.rows),
        (one.truth, other.truth),
        (one.row_weights, other.row_weights),
    ]
    return event_of(one.outcome) == event_of(other.outcome) and all(
        np.array_equal(*pair) or np.array_equal(*pair, equal_nan=True) for pair in arrays
    )


def differences(scores: MetricTable, groups: Ints, base: int) -> Floats:
    """Estimate, standard error and degrees of freedom, each for groups × candidates × metrics."""
    sizes = scores.results.held_out.sizes
    by_row = np.count_nonzero(sizes) == 1 or np.median(sizes[sizes > 0]) == 1
    overlap = None if by_row else _overlap(scores.results)
    # An infinite width has an infinite or no difference, and no standard error.
    with np.errstate(invalid="ignore"):
        found = [[_in_group(one, at, base, overlap) for one in scores.scores] for at in groups]
    return np.transpose(found, (2, 0, 3, 1))


def _in_group(scores: Scores, group: int, base: int, overlap: float | None) -> Floats:
    cells, n_sets = scores.cells.of_group[group], scores.set_counts(group).sum()
    estimate = mean_of_defined(scores.values[:, cells] - scores.values[base, cells], axis=1)
    if scores.cells.pooled[group]:
        # Pooled scores are of the same rows only if the same splits worked.
        lost = scores.results.lost
        estimate[(lost != lost[base]).any(axis=1)] = np.nan
    if len(cells) == 1 and (overlap is None or n_sets == 1):
        left_out = _jackknife(scores, cells[0])
        _, count, plain_error = mean_and_std_err(left_out - left_out[base], axis=1)
        return np.array([estimate, plain_error * (count - 1), count - 1])
    of_sets, scheme = scores.of_sets(group), scores.results.splits.scheme
    excess = of_sets - of_sets[base]
    # Block bootstraps have a time order too, but their splits do not follow each other in it.
    if scheme.time_order is not None and scheme.kind != "bootstrap":
        excess = _run_means(excess, min(scores.results.run_count, excess.shape[1]))
        n_sets = excess.shape[1]
    _, count, plain_error = mean_and_std_err(excess, axis=1)
    # Each value may stand for several sets, which are as many more to share their analysis rows.
    sharing = count * n_sets / excess.shape[1] * (overlap or 0.0)
    return np.array([estimate, plain_error * np.sqrt(1 + sharing), count - 1])


def _run_means(excess: Floats, count: int) -> Floats:
    """Means of the values that are not NaN, in `count` even runs along the second axis."""
    size, longer = divmod(excess.shape[1], count)
    starts, known = starts_of(size + (np.arange(count) < longer)), ~np.isnan(excess)
    sums = np.add.reduceat(np.where(known, excess, 0), starts, axis=1)
    return ratio(sums, np.add.reduceat(known, starts, axis=1))


def _overlap(results: Results) -> float:
    """Assessed rows for each distinct analysed row."""
    splits = results.splits
    analysed = splits.scheme.count_analysed(splits.numbers[results.held_out.sizes > 0])
    return float(results.held_out.sizes.sum() / analysed)


def _jackknife(scores: Scores, cell: int) -> Floats:
    """A cell's score without each group of rows, clusters or times (candidates × groups)."""
    results, entries = scores.results, scores.entries(cell)
    entries = entries[~is_missing(results.held_out.predictions.truth[entries])]
    units = results.units(entries)
    n_units = int(units.max(initial=-1)) + 1
    count = min(n_units, MOST_JACKKNIFE_GROUPS)
    return scores.without_each(entries, random_groups(n_units, count)[units], count)
