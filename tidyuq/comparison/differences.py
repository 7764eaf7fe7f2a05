"""Whether one model or calibrator really beats another on the same splits."""

from collections.abc import Mapping

import numpy as np

from tidyuq._checks import Levels, check_choice, check_levels
from tidyuq._frames import Frame, Names
from tidyuq._objects import Floats
from tidyuq.comparison.pairing import paired
from tidyuq.comparison.std_errors import differences
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.scores import Scores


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
    assessed rows instead, which takes the fitted models as given. Neighbours in a time series are
    alike too, so the splits or rows of a sliding scheme are first gathered into runs (batch means).

    Parameters
    ----------
    results : dict of Resamples, or Resamples
        Named results on the same splits, or one result of `cal_validate` or `int_validate`.
    reference : str, optional
        The name to compare the others with. By default the first, which for calibrators is the
        uncalibrated ``"none"``.
    level : float or list of float
    metrics : metric, metric set or list of metrics, optional
        By default, those of the results. Intervals always have coverage, width and interval score.
    by : str or list of str, optional
        Columns of the data to compare within.

    Returns
    -------
    DataFrame
        ``.metric``, ``.method``, ``.reference``, and ``.lower``, ``.estimate`` and ``.upper`` for
        the method's metric minus the reference's, with ``.level``. After `int_validate`,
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
        _frame(Scores.of(joint, by), reference, levels, interval_level)
        for interval_level, joint in joints.items()
    ]
    backend = next(iter(joints.values())).splits.table.backend
    return frames[0] if len(frames) == 1 else backend.stack(frames)


def _frame(
    scores: Scores, reference: str | None, levels: Floats, interval_level: float | None
) -> Frame:
    from scipy.special import stdtrit

    metrics = [one.name for one in scores.assessed.metrics]
    names = [one.keys[".method"] for one in scores.assessed.variants]
    base = 0 if reference is None else names.index(check_choice(reference, "reference", names))
    groups = np.unique(scores.cell_groups)
    estimate, error, df = differences(scores, groups, base)

    places = np.indices((len(groups), len(levels), len(metrics), len(names))).reshape(4, -1)
    group, at_level, metric, method = places[:, places[3] != base]
    cell = group, method, metric
    margin = stdtrit(df[cell], (1 + levels[at_level]) / 2) * error[cell]
    keys = (
        {} if interval_level is None else {".interval_level": np.full(len(group), interval_level)}
    )
    return scores.groups.frame(
        groups[group],
        {
            **keys,
            ".metric": np.array(metrics)[metric],
            ".method": np.array(names)[method],
            ".reference": np.full(len(method), names[base]),
            ".lower": estimate[cell] - margin,
            ".estimate": estimate[cell],
            ".upper": estimate[cell] + margin,
            ".level": levels[at_level],
        },
    )
