"""What all bootstrap confidence intervals share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Array, Bools, Floats
from tidyuq._core.ranks import resamples_needed
from tidyuq._core.summaries import ratio
from tidyuq._frames import AnyFrame, Backend, Labels
from tidyuq.inference.options import IntervalOptions
from tidyuq.inference.statistics import statistic_of
from tidyuq.inference.values import Key, Statistic, Values, key_columns, listed_terms, ties
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.schemes.units import draws_of
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.result_columns import FIT, results_in

# Even if three replicates in four fall on one side, this many all do so once in 100,000 times.
_ENOUGH_TO_SURROUND = 40
# With this many equal clusters of normal data, a 95% percentile interval misses one time in ten.
_FEW_CLUSTERS = 10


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
            return np.where(ties(values, estimates), 0, values - estimates)

    @cached_property
    def varies(self) -> Bools:
        """The keys whose replicates differ. The others' interval is a point, by any method."""
        low, high = (one.reduce(self.replicates.estimates, axis=0) for one in (np.fmin, np.fmax))
        return np.asarray((low < high) & ~ties(low, high))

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

    def warn_if_few_clusters(self) -> None:
        """Warn that quantiles of the replicates, unlike a t, take no account of their number."""
        scheme = self.splits.scheme
        if scheme.clusters is None or not self.varies.any():
            return
        count, strata = (
            np.count_nonzero(np.bincount(scheme.clusters)),
            draws_of(scheme).drawn_within,
        )
        if count - (0 if strata is None else len(strata.sizes) - 1) <= _FEW_CLUSTERS:
            warn(
                f"With only {count} clusters, percentile and BCa intervals are too short. Use the "
                'bootstrap-t of `int_t` or, for a coefficient, `reg_intervals(method="wild")`.'
            )

    def terms(self, chosen: Bools) -> str:
        """Some of the terms, for a message."""
        return listed_terms(self.keys, chosen)


@dataclass(frozen=True, eq=False)
class Bounds:
    """Bounds (levels × keys), and how many replicates each key's rest on."""

    lower: Floats
    upper: Floats
    counts: Array
    p_values: Floats
    """For each key, 1 less the level at which its interval just reaches 0."""


@dataclass(frozen=True)
class ConfidenceMethod:
    """One way to get bounds from replicates."""

    name: str
    bounds: Callable[[Bootstrapped, Floats], Bounds]
    needs_std_errors: bool = False
    check: Callable[[Scheme], None] = lambda scheme: None
    """Raises if the method does not hold for this kind of bootstrap."""


@dataclass(frozen=True, eq=False)
class Findings:
    """Two-sided bounds on the statistic's own scale, which are filled in key by key."""

    keys: list[Key]
    estimates: Floats
    bounds: Bounds
    methods: list[str]

    @classmethod
    def blank(cls, original: Values, n_levels: int, method: str) -> Self:
        count = len(original.keys)
        lower, upper = np.full((2, n_levels, count), np.nan)
        bounds = Bounds(lower, upper, np.zeros(count, int), np.full(count, np.nan))
        return cls(original.keys, original.estimates[0].copy(), bounds, [method] * count)

    def put(self, places: list[int], found: Bounds) -> None:
        """Fill in the keys at these places."""
        for name, values in vars(self.bounds).items():
            values[..., places] = getattr(found, name)

    def open_up(self, unbounded: Collection[Key]) -> None:
        """Give infinite bounds, and a warning, to those of these keys that are here."""
        if any(places := [key in unbounded for key in self.keys]):
            bounds = self.bounds
            bounds.lower[:, places], bounds.upper[:, places] = -np.inf, np.inf
            bounds.p_values[places] = 1
            warn(
                f"The bounds of {listed_terms(self.keys, places)} are infinite: each "
                "rests on a single row or cluster, as a level that has only one does, and no "
                "resample shows that one's noise. A treatment must be given to more of them. Merge "
                "other such levels, or use `parametric_bootstraps`."
            )

    def frame(
        self, backend: Backend, options: IntervalOptions, *, with_p_values: bool = False
    ) -> AnyFrame:
        """One row for each key and level."""
        bounds, levels = self.bounds, options.levels
        lower, estimates, upper = options.finished(bounds.lower, self.estimates, bounds.upper)
        rows = np.tile(np.arange(len(self.keys)), len(levels))
        results = {
            ".lower": lower.ravel(),
            ".estimate": estimates[rows],
            ".upper": upper.ravel(),
            ".level": np.repeat(levels, len(self.keys)),
            ".method": Labels.of(self.methods)[rows],
            ".n": bounds.counts[rows],
        }
        if with_p_values:
            # No number of resamples shows that a p-value is 0.
            least = np.where(bounds.counts > 0, 1 / (bounds.counts + 1), 0)
            results["p.value"] = np.maximum(bounds.p_values, least)[rows]
        return backend.build(key_columns(self.keys * len(levels), results) | results)


def confidence_intervals(
    method: ConfidenceMethod,
    resamples: Resamples,
    statistics: object,
    options: IntervalOptions,
    n_jobs: int | None,
    kwargs: Mapping[str, Any],
) -> AnyFrame:
    """One row for each key and level."""
    splits = check_bootstraps(resamples, kwargs.get("truth"))
    statistic = statistic_of(resamples, statistics, n_jobs, kwargs)
    return find_bounds(method, splits, statistic, options).frame(splits.table.backend, options)


def find_bounds(
    method: ConfidenceMethod,
    splits: Splits,
    statistic: Statistic,
    options: IntervalOptions,
    chosen: Callable[[list[Key]], list[Key]] = list,
) -> Findings:
    """The bounds of the `chosen` keys: the statistic's direct ones, and else the method's."""
    method.check(splits.scheme)
    original = statistic.on(splits.apparent(), with_std_errors=method.needs_std_errors)
    replicates = cache(partial(statistic.replicates, with_std_errors=method.needs_std_errors))
    keys = chosen(original.keys)
    together = replicates() if options.simultaneous else original
    levels = options.two_sided(together.aligned(keys).estimates)
    direct = statistic.direct_bounds(original, levels, method.name)
    if not direct or not direct.keys() >= set(keys):
        keys = chosen(list(dict.fromkeys([*original.keys, *replicates().keys])))
    if not keys:
        raise TidyuqError("The statistic gave no values. Check that the function returns them.")
    findings = Findings.blank(original.aligned(keys), len(levels), method.name)
    if places := [at for at, key in enumerate(keys) if key not in direct]:
        rest = [keys[at] for at in places]
        found = Bootstrapped(splits, statistic, original.aligned(rest), replicates().aligned(rest))
        bounds = method.bounds(found, levels)
        _report_counts(found, bounds.counts)
        if (counts := bounds.counts[bounds.counts > 0]).size:
            warn_if_too_few(int(counts.min()), float(levels.max()), options.description)
        findings.put(places, bounds)
    for at, key in enumerate(keys):
        if own := direct.get(key):
            p_value = np.array([own.p_value])
            findings.put([at], Bounds(own.lower[:, None], own.upper[:, None], np.zeros(1), p_value))
            findings.methods[at] = own.method
            if own.estimate is not None:
                findings.estimates[at] = own.estimate
    # A likelihood does know the noise of a single row, though not of a cluster.
    known = direct if splits.scheme.clusters is None else ()
    findings.open_up({key for key in statistic.unbounded(original) if key not in known})
    return findings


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
    check_strata(splits.scheme, truth if results is None else results.fits.frame.outcome.column)
    return splits


def check_strata(scheme: Scheme, outcome: object) -> None:
    """Warn if bootstraps freeze the outcome."""
    if outcome in scheme.strata:
        warn(
            f"The bootstraps are stratified on the outcome {show(outcome)}, which freezes its "
            "distribution. Intervals for an intercept, a probability or anything else that depends "
            "on it are too narrow. Leave out `strata`, unless the study fixed it by design."
        )


def warn_if_too_few(count: int, level: float, asked: str | None = None) -> None:
    """Warn if the tails at this level, which the user `asked` for, hold less than one resample."""
    if count < resamples_needed(level):
        warn(
            f"{count} resamples are too few for `{asked or f'level={level:g}'}`: "
            f"{resamples_needed(level)} are the least, and 1,000 are usual. Raise `times`."
        )


def tails_of(levels: Floats) -> Floats:
    """As one column: the probability below each lower bound, and then below each upper bound."""
    return np.concatenate([(1 - levels) / 2, (1 + levels) / 2])[:, None]


def percentile_p_values(replicates: Floats) -> Floats:
    """For each column, twice the smaller share of its values that lie at or beyond 0."""
    tails = np.minimum(shares_up_to(replicates, 0.0), shares_up_to(-replicates, 0.0))
    return np.asarray(np.minimum(2 * tails, 1))


def shares_up_to(values: Floats, limits: Floats | float) -> Floats:
    """For each column, the probability whose quantile is its limit; NaN if it has no values."""
    ascending, limits = np.sort(values, axis=0), np.broadcast_to(limits, values.shape[1:])
    last, below = (~np.isnan(values)).sum(axis=0) - 1, (values <= limits).sum(axis=0) - 1
    places = np.clip([below, below + 1], 0, np.maximum(last, 0))
    low, high = np.take_along_axis(ascending, places, axis=0)
    with np.errstate(invalid="ignore"):  # infinite values
        between = np.nan_to_num(ratio(limits - low, high - low))
    shares = np.clip((below + between) / np.maximum(last, 1), 0, 1)
    return np.asarray(np.where((last < 0) | np.isnan(limits), np.nan, shares))


def _report_counts(found: Bootstrapped, counts: Array) -> None:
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
            "such resamples. A rare level is the usual cause. If it is a treatment, or another "
            "that you study, draw within it with `strata=`; if not, merge it into another."
        )


def require_out_of_bag(scheme: Scheme, function: str) -> None:
    """Raise for a bootstrap that draws new outcomes, and so holds no rows out."""
    if scheme.unit == "model":
        raise TidyuqError(
            f"`{function}` needs rows that a fit has not seen, and these resamples "
            f"({scheme.title}) leave none out. Use `bootstraps`."
        )
