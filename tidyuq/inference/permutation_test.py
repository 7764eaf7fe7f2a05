"""P-values from permutations."""

from functools import partial
from typing import Any, Literal

import numpy as np

from tidyuq._core.checks import check_choice
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq._frames import AnyFrame
from tidyuq.inference.statistics import Statistics, statistic_of
from tidyuq.inference.values import Pivots, key_columns, listed_terms
from tidyuq.resampling.schemes.permutations import Arrangements, Shuffles
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, splits_of

type Alternative = Literal["two-sided", "less", "greater"]

# Sums in another order differ in their last digits, so values of t this close count as tied.
_ROUNDING = 1e-9


def p_value(
    resamples: Resamples,
    statistics: Statistics = None,
    *,
    alternative: Alternative = "two-sided",
    adjust: Literal["max-t"] | None = None,
    n_jobs: int | None = None,
    **kwargs: Any,
) -> AnyFrame:
    """Test whether the permuted columns have anything to do with a statistic.

    The p-value is the share of the permutations that give a value at least as extreme as the
    data's. The data counts as one of them, so it is never 0. Where `permutations` could list every
    arrangement, it is exact.

    Contrasts of `stat_mean`, `stat_quantile` and `stat_ratio` are divided by their standard
    errors, and the coefficients of plain regressions by robust ones. The test then holds roughly
    even where groups differ in size and spread, and only their means are equal (Chung and Romano
    2013). A function of your own is treated so if its frame has a ``std.error``.

    Parameters
    ----------
    resamples : Resamples
        The result of `permutations`.
    statistics, n_jobs, **kwargs
        As in `int_pctl`. After `fit_resamples`, the terms are those that the permuted columns
        enter or, if the outcome is permuted, all but the intercept.
    alternative : {"two-sided", "less", "greater"}
        Two-sided uses the absolute value of t for a statistic with standard errors. For any
        other, whose centre may not be known, it doubles the smaller tail.
    adjust : {"max-t"}, optional
        Holds the chance of any false finding among all the terms, by Westfall and Young's
        step-down method. Two-sided, it uses the absolute value of t.

    Returns
    -------
    DataFrame
        ``term``, any other keys, ``.estimate`` (on the original data), ``p.value`` and ``.n`` (the
        permutations that gave a value).

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> plots = pd.DataFrame({"fed": [0, 0, 0, 0, 1, 1, 1, 1], "kg": [3, 4, 4, 5, 6, 7, 7, 9]})
    >>> shuffles = tq.permutations(plots, "fed")
    >>> tq.p_value(shuffles, tq.stat_mean, column="kg", by="fed", reference=0).round(3)
      term  fed .summary .contrast  .estimate  p.value  .n
    0   kg    1     mean     1 - 0       3.25    0.029  70
    """
    splits = _check_permutations(resamples)
    check_choice(alternative, "alternative", ("two-sided", "less", "greater"))
    if adjust is not None:
        check_choice(adjust, "adjust", ["max-t"])
    pivots = statistic_of(resamples, statistics, n_jobs, kwargs).pivots(splits)
    if not pivots.original.keys:
        raise TidyuqError("The statistic gave no values. Check that the function returns them.")
    observed, counts = pivots.t[0], (~np.isnan(pivots.t[1:])).sum(axis=0)
    # A list of all the arrangements has the data's own among them.
    t = pivots.t[isinstance(splits.scheme, Arrangements) :]
    signs = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}[alternative]
    if adjust is None and not pivots.is_studentised:
        tails = [_share_beyond(sign * t, sign * observed) for sign in signs]
        p = np.minimum(len(signs) * np.min(tails, axis=0), 1)
    else:
        # A small group that varies more skews the shuffles' t against its own. A doubled tail then
        # rejects up to twice too often, while in |t| the two tails' errors cancel.
        t, observed = (np.max([sign * one for sign in signs], axis=0) for one in (t, observed))
        p = _share_beyond(t, observed) if adjust is None else _step_down(t, observed)
    _report(pivots, counts, len(splits))
    results = {
        ".estimate": pivots.original.estimates[0],
        "p.value": np.where(np.isnan(observed) | (counts == 0), np.nan, p),
        ".n": counts,
    }
    return splits.table.backend.build(key_columns(pivots.original.keys, results) | results)


def _check_permutations(resamples: Resamples) -> Splits:
    splits = splits_of(resamples)
    scheme = splits.scheme
    if not isinstance(scheme, Shuffles):
        raise TidyuqError(
            f"`p_value` needs permutations, but these are: {scheme.title}. Use `tq.permutations`; "
            "for coefficients, `reg_intervals` gives p-values too."
        )
    if isinstance(scheme, Arrangements) and len(splits) < scheme.n_splits:
        raise TidyuqError(
            f"These are {len(splits):,} of a list of all {scheme.n_splits:,} arrangements, and no "
            "random sample of them. Use the whole table, or give `permutations` fewer `times`."
        )
    return splits


def _share_beyond(t: Floats, observed: Floats) -> Floats:
    """For each column, the share of its values that are at least the observed one."""
    # A standard error of 0 gives a t that is infinite or, after rounding, huge. Those must tie.
    is_beyond = np.arctan(t) >= np.arctan(observed) - _ROUNDING
    return ratio(is_beyond.sum(axis=0), (~np.isnan(t)).sum(axis=0))


def _step_down(t: Floats, observed: Floats) -> Floats:
    """Each term faces the largest t among itself and the terms that are less extreme."""
    order = np.argsort(observed)[: np.count_nonzero(~np.isnan(observed))]
    largest = np.where(np.isnan(t[:, order]), np.nan, np.fmax.accumulate(t[:, order], axis=1))
    p = np.full(len(observed), np.nan)
    p[order] = np.fmax.accumulate(_share_beyond(largest, observed[order])[::-1])[::-1]
    return p


def _report(pivots: Pivots, counts: Ints, total: int) -> None:
    terms = partial(listed_terms, pivots.original.keys)
    is_missing = np.isnan(pivots.t[0])
    if is_missing.any():
        warn(
            f"The data gives no value for {terms(is_missing)}, so there is no p-value. A group may "
            "have no complete row; of collinear terms, remove one."
        )
    if (is_partial := (counts < total) & ~is_missing).any():
        warn(
            f"Up to {total - counts[is_partial].min():,} of {total:,} permutations give no value "
            f"for {terms(is_partial)}. The test uses those that do, which `.n` counts."
        )
    if (pivots.t == pivots.t[0]).all():
        warn(
            "No permutation changes the statistic, so every p-value is 1. Use one that relates the "
            "permuted columns to others, as `stat_mean` does with `by` and `reference`."
        )
