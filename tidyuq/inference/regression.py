"""Bootstrap intervals and p-values for regression coefficients, in one call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from tidyuq._core.checks import Levels, Side, check_choice, show, suggest
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import AnyFrame, Frame, Name, Names, as_names
from tidyuq._linear.families import Gaussian
from tidyuq._linear.wild import Wild
from tidyuq.formula.encoding import Encoder
from tidyuq.inference.bca import BCA
from tidyuq.inference.coefficients import OfCoefficients
from tidyuq.inference.confidence import Bounds, Findings, check_strata, find_bounds
from tidyuq.inference.options import IntervalOptions, Transform
from tidyuq.inference.percentile import PERCENTILE
from tidyuq.inference.student import STUDENT_T
from tidyuq.inference.values import Key, Values, listed_terms, term_of
from tidyuq.models.glm import linear_reg
from tidyuq.predictions import Weights
from tidyuq.resampling.schemes.bootstraps import bootstraps
from tidyuq.resampling.schemes.grouped import group_bootstraps
from tidyuq.resampling.table.resamples import split_table, splits_of
from tidyuq.workflows.fit_resamples import fit_resamples
from tidyuq.workflows.result_columns import FIT, results_of
from tidyuq.workflows.workflow import workflow

METHODS = {one.name: one for one in (STUDENT_T, PERCENTILE, BCA)}
_LEAST_SQUARES = linear_reg()


@explains_habits
def reg_intervals(
    data: Frame,
    formula: str,
    *,
    model: Any = _LEAST_SQUARES,
    method: Literal["student-t", "percentile", "BCa", "wild"] = "student-t",
    times: int = 1000,
    level: Levels = 0.95,
    side: Side = "both",
    simultaneous: bool = False,
    transform: Transform | None = None,
    terms: str | Sequence[str] | None = None,
    group: Names | None = None,
    strata: Names | None = None,
    weights: Weights | Name | None = None,
    event: object = None,
    seed: int | None = None,
) -> AnyFrame:
    """Bootstrap confidence intervals and p-values for a model's coefficients.

    This is `bootstraps`, `fit_resamples` and one of `int_t`, `int_pctl` and `int_bca` in a row.
    The default holds where the noise is skewed or differs between rows, and where the model is only
    roughly right: a symmetric bootstrap-t with jackknife errors, and for log odds Firth's profile
    likelihood. See `int_t`.

    For least squares with few clusters, ``method="wild"`` is the wild cluster bootstrap with the
    null imposed. Its interval holds the values that its test does not reject. Each cluster's
    residuals get a random sign or, with under 8 clusters, one of Webb's six values. All patterns of
    signs are used where `times` is at least half their number.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    formula : str
        As for `workflow`.
    model
        Any model of `workflow` that has coefficients; least squares by default.
    method : {"student-t", "percentile", "BCa", "wild"}
    times : int
        The number of resamples.
    level, side, simultaneous, transform
        As in `int_pctl`. For odds ratios, give ``transform=np.exp``.
    terms : str or list of str, optional
        The coefficients to report. A column's name stands for all the terms that it enters.
    group : str or list of str, optional
        Columns that identify clusters, which are then resampled whole.
    strata : str or list of str, optional
        Columns within whose values rows or clusters are drawn.
    weights : optional
        `sampling_weights` or `importance_weights`.
    event : optional
        The class whose log-odds a classifier's coefficients give.
    seed : int, optional

    Returns
    -------
    DataFrame
        As for `int_pctl`, and ``p.value``: 1 less the level at which the coefficient's own
        two-sided interval just reaches 0. `side`, `simultaneous` and `transform` do not change it.

    Examples
    --------
    >>> import tidyuq as tq
    >>> concrete, formula = tq.datasets.concrete(), "compressive_strength ~ cement"
    >>> tq.reg_intervals(concrete, formula, terms="cement", seed=1).round(3)
         term  .lower  .estimate  .upper  .level    .method    .n  p.value
    0  cement   0.071       0.08   0.088    0.95  student-t  1000    0.001
    """
    check_choice(method, "method", [*METHODS, "wild"])
    options = IntervalOptions.of(level, side, simultaneous, transform)
    if method == "wild" and (group is None or strata is not None):
        raise TidyuqError(
            '`method="wild"` needs `group`, the column of clusters, and takes no `strata`. For '
            'single rows or a stratified sample, use the default, "student-t".'
        )
    if group is None:
        splits = splits_of(bootstraps(data, times, strata=strata, seed=seed))
    else:
        splits = splits_of(group_bootstraps(data, group, times, strata=strata, seed=seed))
    # Profile bounds and the wild bootstrap need no refits, so at first only the data is fitted.
    whole = split_table(splits.table, splits.apparent().scheme)
    fitted = fit_resamples(whole, workflow(formula, model, event=event), weights=weights)
    fits = results_of(fitted, FIT).fits
    check_strata(splits.scheme, fits.frame.outcome.column)
    statistic = OfCoefficients(splits, fits, with_p_values=True)
    chosen = list if terms is None else partial(_named, as_names(terms), fits.frame.encoder)
    if method == "wild":
        findings = _wild(statistic, options, chosen)
    else:
        findings = find_bounds(METHODS[method], splits, statistic, options, chosen)
    return findings.frame(splits.table.backend, options, with_p_values=True)


def _named(names: list[Name], encoder: Encoder, keys: list[Key]) -> list[Key]:
    """The keys of the terms that have these names or, failing that, are made from such columns."""
    if not names:
        raise TidyuqError("`terms` is empty. Name a coefficient, or leave it out for all of them.")
    columns = dict(zip(encoder.terms, encoder.columns_of_terms, strict=False))
    known, wanted = [term_of(key) for key in keys], set()
    for name in names:
        own = [name] if name in known else [one for one in known if name in columns.get(one, ())]
        if not own:
            raise TidyuqError(f"The model has no term {show(name)}. {suggest(name, known)}")
        wanted.update(own)
    return [key for key in keys if term_of(key) in wanted]


def _wild(
    statistic: OfCoefficients, options: IntervalOptions, chosen: Callable[[list[Key]], list[Key]]
) -> Findings:
    plain, scheme = statistic.plain, statistic.splits.scheme
    if statistic.fits.frame.encoder.is_sparse:
        raise TidyuqError(
            '`method="wild"` needs a dense design, and a category here has too many levels for '
            'that. Use the default, "student-t", or `method="percentile"`.'
        )
    if plain is None or not isinstance(plain.regression.family, Gaussian):
        raise TidyuqError(
            f'`method="wild"` is for least squares with no penalty, not for '
            f'{statistic.fits.description}. Use `tq.linear_reg()`, or the default, "student-t".'
        )
    original = Values.of_coefficients(statistic.fits.coefficients())
    findings = Findings.blank(original.aligned(chosen(original.keys)), len(options.levels), "wild")
    unbounded, is_lost = statistic.unbounded(original), np.isnan(findings.estimates)
    if is_lost.any():
        lost = listed_terms(findings.keys, is_lost)
        warn(f"The data cannot determine {lost}, so there is no interval. Remove a collinear term.")
    findings.open_up(unbounded)
    places = [
        at for at, key in enumerate(findings.keys) if not is_lost[at] and key not in unbounded
    ]
    if not places:
        return findings
    wild = Wild(plain, scheme.n_splits, generator(scheme.seed or 0, Purpose.RESAMPLES))
    tests = wild.tests(np.array([original.keys.index(findings.keys[at]) for at in places]))
    draws = np.column_stack([one.shifts[0] for one in tests])
    levels = options.two_sided(draws)
    lower, upper = np.transpose([[one.bounds(level) for level in levels] for one in tests])
    if np.isinf([lower, upper]).any():
        warn(
            f"With {wild.n_clusters} clusters and {len(draws):,} draws, the test cannot reject "
            f"even a distant value at `{options.description}`, so a bound is infinite. Lower the "
            "level, raise `times`, or add clusters."
        )
    p_values = np.array([one.p_value(one.estimate) for one in tests])
    findings.put(places, Bounds(lower, upper, np.full(len(tests), len(draws)), p_values))
    return findings
