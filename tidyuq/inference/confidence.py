"""What all bootstrap confidence intervals share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tidyuq._core.checks import Levels, check_levels, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.ranks import resamples_needed
from tidyuq._frames import AnyFrame, Labels
from tidyuq.inference.statistics import statistic_of
from tidyuq.inference.values import Key, Statistic, Values
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.result_columns import FIT, results_in

# Even if three replicates in four fall on one side, this many all do so once in 100,000 times.
_ENOUGH_TO_SURROUND = 40


@dataclass(frozen=True, eq=False)
class Bootstrapped:
    """A statistic on the original data (one row) and on the resamples, with the same keys."""

    splits: Splits
    statistic: Statistic
    original: Values
    replicates: Values

    @property
    def keys(self) -> list[Key]:
        return self.original.keys

    @cached_property
    def deviations(self) -> Floats:
        """Each replicate less the estimate; exactly 0 where only rounding tells them apart."""
        estimates, values = self.original.estimates, self.replicates.estimates
        with np.errstate(invalid="ignore"):  # infinite values
            return np.where(_ties(values, estimates), 0, values - estimates)

    @cached_property
    def varies(self) -> Bools:
        """The keys whose replicates differ. The others' interval is a point, by any method."""
        low, high = (one.reduce(self.replicates.estimates, axis=0) for one in (np.fmin, np.fmax))
        return np.asarray((low < high) & ~_ties(low, high))

    def warn_if_estimate_is_apart(self) -> None:
        """Warn of terms whose replicates all lie on one side of the estimate."""
        deviations = self.deviations
        counts = (~np.isnan(deviations)).sum(axis=0)
        on_one_side = np.maximum((deviations > 0).sum(axis=0), (deviations < 0).sum(axis=0))
        apart = (on_one_side == counts) & (counts >= _ENOUGH_TO_SURROUND)
        if apart.any():
            warn(
                f"The estimate of {self.terms(apart)}, from the original data, lies outside all of "
                "its replicates, so the interval may be about another quantity. Use a statistic of "
                "the analysis rows alone that repeated rows do not bias; see `plot_replicates`."
            )

    def terms(self, chosen: Bools) -> str:
        """Some of the terms, for a message."""
        return listing(dict.fromkeys(self.keys[at][0][1] for at in np.flatnonzero(chosen)))


@dataclass(frozen=True, eq=False)
class Bounds:
    """Bounds (levels × keys), and how many replicates each key's rest on."""

    lower: Floats
    upper: Floats
    counts: Floats


@dataclass(frozen=True)
class ConfidenceMethod:
    """One way to get bounds from replicates."""

    name: str
    bounds: Callable[[Bootstrapped, Floats], Bounds]
    needs_std_errors: bool = False
    check: Callable[[Scheme], None] = lambda scheme: None
    """Raises if the method does not hold for this kind of bootstrap."""


def confidence_intervals(
    method: ConfidenceMethod,
    resamples: Resamples,
    statistics: object,
    level: Levels,
    n_jobs: int | None,
    kwargs: Mapping[str, Any],
) -> AnyFrame:
    """One row for each key and level."""
    levels = check_levels(level)
    splits = check_bootstraps(resamples, kwargs.get("truth"))
    method.check(splits.scheme)
    statistic = statistic_of(resamples, statistics, n_jobs, kwargs)
    original = statistic.on(splits.apparent(), with_std_errors=method.needs_std_errors)
    direct = statistic.direct_bounds(original, np.array(levels), method.name)
    keys, replicates = original.keys, original
    if not direct or len(direct) < len(keys):
        replicates = statistic.replicates(with_std_errors=method.needs_std_errors)
        keys = list(dict.fromkeys([*keys, *replicates.keys]))
    if not keys:
        raise TidyuqError("The statistic gave no values. Check that the function returns them.")
    lower, upper = np.empty((2, len(levels), len(keys)))
    counts, methods = np.zeros(len(keys), int), [method.name] * len(keys)
    if places := [at for at, key in enumerate(keys) if key not in direct]:
        rest = [keys[at] for at in places]
        found = Bootstrapped(splits, statistic, original.aligned(rest), replicates.aligned(rest))
        bounds = method.bounds(found, np.array(levels))
        _report_counts(found, bounds.counts, max(levels))
        lower[:, places], upper[:, places], counts[places] = (
            bounds.lower,
            bounds.upper,
            bounds.counts,
        )
    estimates = original.aligned(keys).estimates[0]
    for at, key in enumerate(keys):
        if own := direct.get(key):
            lower[:, at], upper[:, at], methods[at] = own.lower, own.upper, own.method
            estimates[at] = estimates[at] if own.estimate is None else own.estimate
    # A likelihood does know the noise of a single row, though not of a cluster.
    known = direct if splits.scheme.clusters is None else ()
    if unbounded := [key for key in statistic.unbounded(original) if key not in known]:
        places = [keys.index(key) for key in unbounded]
        lower[:, places], upper[:, places] = -np.inf, np.inf
        warn(
            f"The bounds of {listing(key[0][1] for key in unbounded)} are infinite: each rests on "
            "a single row or cluster, as a level that has only one does, and no resample shows "
            "that one's noise. Merge such levels, or use `parametric_bootstraps`."
        )

    key_of_row = np.tile(np.arange(len(keys)), len(levels))
    named = [dict(key) for key in keys]
    key_columns = {
        name: [one.get(name) for one in named] * len(levels)
        for name in dict.fromkeys(name for one in named for name in one)
    }
    results = {
        ".lower": lower.ravel(),
        ".estimate": estimates[key_of_row],
        ".upper": upper.ravel(),
        ".level": np.repeat(levels, len(keys)),
        ".method": Labels.of(methods)[key_of_row],
        ".n": counts[key_of_row],
    }
    # A statistic's own ".level" or ".method" is a key, and must not be overwritten.
    renamed = {
        f".term{name}" if name in results else name: one for name, one in key_columns.items()
    }
    return splits.table.backend.build({**renamed, **results})


def check_bootstraps(resamples: Resamples, truth: object = None) -> Splits:
    """The table's splits, if they are bootstraps; with a warning if they freeze the outcome."""
    splits = splits_of(resamples)
    if splits.scheme.kind != "bootstrap":
        raise TidyuqError(
            f"Bootstrap intervals need bootstrap resamples, but these are: {splits.scheme.title}. "
            'Use `tq.bootstraps`, or declare your own with `manual_rset(kind="bootstrap")`.'
        )
    results = results_in(resamples, FIT)
    if results and results.fits.frame.weighting and splits.scheme.unit == "model":
        raise TidyuqError(
            "`parametric_bootstraps` draws around an unweighted fit, so its resamples say nothing "
            "of a weighted one. Use `bootstraps`, or leave out `weights`."
        )
    outcome = truth if results is None else results.fits.frame.outcome.column
    if outcome in splits.scheme.strata:
        warn(
            f"The bootstraps are stratified on the outcome {show(outcome)}, which freezes its "
            "distribution. Intervals for an intercept, a probability or anything else that depends "
            "on it are too narrow. Leave out `strata`, unless the study fixed it by design."
        )
    return splits


def warn_if_too_few(count: int, level: float) -> None:
    """Warn if the tails at this level hold less than one resample."""
    if count < resamples_needed(level):
        warn(
            f"{count} resamples are too few for `level={level:g}`: {resamples_needed(level)} are "
            "the least, and 1,000 are usual. Raise `times`."
        )


def tails_of(levels: Floats) -> Floats:
    """As one column: the probability below each lower bound, and then below each upper bound."""
    return np.concatenate([(1 - levels) / 2, (1 + levels) / 2])[:, None]


def _ties(first: Floats, second: Floats) -> Bools:
    return np.isclose(first, second, rtol=1e-13, atol=0)


def _report_counts(found: Bootstrapped, counts: Floats, level: float) -> None:
    total = len(found.splits)
    if (counts == 0).any():
        warn(
            f"No resample gives a value for {found.terms(counts == 0)}, so there is no "
            "interval. A metric may need a class that no row has; of collinear terms, remove one."
        )
    partial = (counts > 0) & (counts < total)
    if partial.any():
        warn(
            f"Up to {total - counts[partial].min():,} of {total:,} resamples give no value for "
            f"{found.terms(partial)}; `.n` counts those that do. The intervals describe only "
            "such resamples. For a coefficient, a rare level is the usual cause: merge it into "
            "another."
        )
    if counts.any():
        warn_if_too_few(int(counts[counts > 0].min()), level)


def require_out_of_bag(scheme: Scheme, function: str) -> None:
    """Raise for a bootstrap that draws new outcomes, and so holds no rows out."""
    if scheme.unit == "model":
        raise TidyuqError(
            f"`{function}` needs rows that a fit has not seen, and these resamples "
            f"({scheme.title}) leave none out. Use `bootstraps`."
        )
