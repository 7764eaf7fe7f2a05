"""The coefficients of `fit_resamples` as a statistic, with errors that hold on real data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.families import BINOMIAL, GAUSSIAN, POISSON, Family
from tidyuq._linear.firth import Firth
from tidyuq._linear.regression import Regression
from tidyuq._linear.sandwich import Sandwich, dummies_of_one_unit
from tidyuq._linear.solutions import Solutions
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.inference.values import DirectBounds, Key, Pivots, Statistic, Values, term_of
from tidyuq.models.coefficients import INTERCEPT
from tidyuq.predictions import Classes
from tidyuq.predictions.weights import effective_counts
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.split import Splits
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.results import report_attempts

# Coefficients within this many standard errors of the maximum likelihood are as good as equal.
_SAME_FIT = 0.01
# Resamples with no maximum have huge pivots, and more than this share of them spoils the quantile.
_MOST_UNBOUNDED = 0.01


@dataclass(frozen=True, eq=False)
class OfCoefficients(Statistic):
    """The coefficients of one workflow on bootstrap `splits`."""

    splits: Splits
    fits: Fits
    """On these splits, or on the original data, in which case the rest are fitted if needed."""
    with_p_values: bool = False
    """Whether direct bounds come with them, which costs half as much again."""

    def is_symmetric(self, key: Key) -> bool:
        return self.splits.scheme.unit in ("rows", "clusters")

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self._read(self._resampled, with_std_errors)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        return self._read(self.fits.refit(splits), with_std_errors)

    def direct_bounds(
        self, original: Values, levels: Floats, method: str
    ) -> dict[Key, DirectBounds]:
        """Firth's profile likelihood, with a cut-off that grows if robust errors exceed its own."""
        if method != "student-t" or self.plain is None or not self._defeats_pivots():
            return {}
        from scipy.special import ndtr, ndtri, stdtr, stdtrit

        regression, clusters = self.plain.regression, self.plain.clusters
        terms = np.flatnonzero(regression.basis.coordinates.estimable)
        if not len(terms):
            return {}
        firth = Firth(regression, effective_counts(self.plain.weights))
        robust = self.plain.std_errors(firth.coefficients[None], np.ones((1, len(regression.y))))
        tails = (1 + levels[:, None]) / 2
        freedom = np.inf if clusters is None else max(len(np.unique(clusters)) - 1, 1)
        ratios = robust[0, terms] / np.sqrt(firth.wald_variances[terms])
        roots = np.maximum(ndtri(tails), stdtrit(freedom, tails) * ratios)
        found = firth.bounds(np.tile(terms, 2 * len(levels)), np.ravel([-roots, roots]))
        lower, upper = found.reshape(2, len(levels), len(terms))
        p_values = np.full(len(terms), np.nan)
        if self.with_p_values:
            at_zero = firth.roots_at_zero(terms)
            p_values = 2 * np.fmax(ndtr(-at_zero), stdtr(freedom, -ratio(at_zero, ratios)))
        usual = original.estimates[0, terms]
        is_apart = ((usual < lower) | (usual > upper)).any(axis=0) | (not self._has_maximum)
        return {
            original.keys[term]: DirectBounds(
                "Firth profile",
                lower[:, at],
                upper[:, at],
                firth.coefficients[term] if is_apart[at] else None,
                p_values[at],
            )
            for at, term in enumerate(terms.tolist())
        }

    def unbounded(self, original: Values) -> list[Key]:
        if self.splits.scheme.unit == "model":
            return []
        if self.fits.frame.encoder.is_sparse:
            terms = self._dummies_of_one_unit()
            return [key for key in original.keys if term_of(key) in terms]
        if self.plain is None:
            return []
        return list(compress(original.keys, self.plain.terms_of_one_unit()))

    def _dummies_of_one_unit(self) -> set[str]:
        frame, clusters, rows = self.fits.frame, self.splits.scheme.clusters, self._rows
        units = rows if clusters is None else clusters[rows]
        lost, intercept = dummies_of_one_unit(
            frame.encoded.rows(rows), units, frame.encoder.dummies
        )
        return {*compress(frame.encoder.terms, lost), *[INTERCEPT] * intercept}

    def pivots(self, splits: Splits) -> Pivots:
        """For the terms that the permutation cuts off from the outcome."""
        original, replicates = self.on(splits.apparent()), self.replicates()
        frame, encoder = self.fits.frame, self.fits.frame.encoder
        scheme = splits.scheme
        assert isinstance(scheme, Altering)
        untouched = {INTERCEPT}
        if frame.outcome.column not in scheme.altered:
            pairs = zip(encoder.terms, encoder.columns_of_terms, strict=False)
            untouched |= {term for term, columns in pairs if columns.isdisjoint(scheme.altered)}
        if not (keys := [key for key in original.keys if term_of(key) not in untouched]):
            raise TidyuqError(
                f"No term of the model is cut off from the outcome by permuting "
                f"{listing(scheme.altered)}. Permute the outcome, or the predictor to be tested."
            )
        if self.plain is None:
            return Pivots.of(original.aligned(keys), replicates)
        frames = (
            frame.with_values(splits[at].analysis_table, scheme.altered)
            for at in range(len(splits))
        )
        errors = list(map(self._robust_errors, frames, replicates.estimates, strict=True))
        own = self._robust_errors(frame, original.estimates[0])[None]
        original = replace(original, std_errors=own).aligned(keys)
        return Pivots.of(original, replace(replicates, std_errors=np.array(errors)), null=0)

    def _robust_errors(self, frame: ModelFrame, coefficients: Floats) -> Floats:
        """For the fit to all usable rows of a frame, whose columns may have been permuted."""
        assert self.plain is not None
        rows, clusters = np.flatnonzero(frame.usable), self.splits.scheme.clusters
        regression = replace(
            self.plain.regression, x=frame.encoded.rows(rows), y=_targets(frame, rows)
        )
        weights = np.ones(len(rows)) if frame.weights is None else frame.weights[rows]
        sandwich = Sandwich(regression, weights, None if clusters is None else clusters[rows])
        if np.isnan(coefficients).any():  # collinear terms still have a part in the fit
            coefficients = regression.solve(weights).coefficients
        return np.asarray(sandwich.std_errors(coefficients[None], np.ones((1, len(rows))))[0])

    def _defeats_pivots(self) -> bool:
        """Whether resamples are apt to separate the outcomes, which leaves their t meaningless."""
        assert self.plain is not None
        family = self.plain.regression.family.name
        if family != POISSON.name:
            return family == BINOMIAL.name
        if not self._has_maximum or self.splits.scheme.alters_data:
            return not self._has_maximum
        converged = [one.converged for _, one in self._solutions(self._resampled)]
        return bool(1 - np.concatenate(converged).mean() > _MOST_UNBOUNDED)

    @cached_property
    def _has_maximum(self) -> bool:
        assert self.plain is not None
        return self.plain.regression.solve(self.plain.weights).converged

    @cached_property
    def _resampled(self) -> Fits:
        if self.fits.splits is self.splits:
            return self.fits
        fits = self.fits.refit(self.splits)
        report_attempts(fits.attempts, "fit")
        return fits

    def _read(self, fits: Fits, with_std_errors: bool) -> Values:
        errors = self._std_errors(fits) if with_std_errors else None
        return Values.of_coefficients(replace(fits.coefficients(), std_errors=errors))

    def _std_errors(self, fits: Fits) -> Floats | None:
        """None leaves them to the jackknife, since a model's own hold only if the model does."""
        if self.splits.scheme.unit == "model":
            return _own_std_errors(fits)
        if self.plain is None:
            return None
        if fits.frame.encoder.learns:
            return np.array([self._relearnt_std_errors(fits, at) for at in range(len(fits))])
        parts = self._solutions(fits)
        return np.vstack([self.plain.std_errors(one.coefficients, drawn) for drawn, one in parts])

    def _solutions(self, fits: Fits) -> Iterator[tuple[Floats, Solutions]]:
        """Block by block, the copies of each usable row, and the plain regression's fits."""
        assert self.plain is not None
        done = 0
        for copies in fits.splits.weight_blocks(self._rows):
            if isinstance(fits, BatchedFits):
                yield copies, fits.solutions.take(done + np.arange(len(copies)))
            else:
                yield copies, self.plain.regression.solve_each(copies * self.plain.weights)
            done += len(copies)

    def _relearnt_std_errors(self, fits: Fits, position: int) -> Floats:
        """For terms such as `scale(x)`, which give each resample a design of its own."""
        assert self.plain is not None
        frame, regression, rows = fits.frame, self.plain.regression, self._rows
        if fits.attempts[position].error is not None:
            return np.full(regression.intercept + regression.terms.shape[1], np.nan)
        copies = fits.splits.scheme.weights(fits.splits.numbers[[position]], rows)[0]
        drawn, clusters = np.flatnonzero(copies), self.plain.clusters
        encoder = frame.encoder.learn(frame.predictors(np.repeat(rows, copies.astype(np.intp))))
        x = np.asarray(encoder.encode(frame.predictors(rows[drawn])).x)
        own, weights = replace(regression, x=x, y=regression.y[drawn]), self.plain.weights[drawn]
        sandwich = Sandwich(own, weights, None if clusters is None else clusters[drawn])
        coefficients = own.solve(copies[drawn] * weights).coefficients
        return np.asarray(sandwich.std_errors(coefficients[None], copies[None, drawn])[0])

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self.fits.frame.usable)

    @cached_property
    def plain(self) -> Sandwich | None:
        """The unpenalised regression that the model amounts to, unless rows form a series."""
        frame, scheme, solver = self.fits.frame, self.splits.scheme, self.fits.solver
        if scheme.unit == "blocks":
            return None
        weights = np.ones(len(self._rows)) if frame.weights is None else frame.weights[self._rows]
        weights = weights / weights.mean()
        regression = solver.regression if solver else self._equal_regression(weights)
        if regression is None or regression.ridge:
            return None
        clusters = None if scheme.clusters is None else scheme.clusters[self._rows]
        return Sandwich(regression, weights, clusters)

    def _equal_regression(self, weights: Floats) -> Regression | None:
        """The regression that has this model's coefficients on the original data, if one has."""
        frame, outcome = self.fits.frame, self.fits.frame.outcome
        x, y = frame.encoded.rows(self._rows), _targets(frame, self._rows)
        found = self.fits.refit(self.splits.apparent()).coefficients()
        intercept = INTERCEPT in found.terms
        if found.terms != [INTERCEPT] * intercept + list(frame.encoder.terms):
            return None
        if not isinstance(x, np.ndarray) or not np.isfinite(x).all():
            return None
        families: list[Family] = [GAUSSIAN, POISSON] if y.min() >= 0 else [GAUSSIAN]
        if isinstance(outcome, Classes):
            families = [BINOMIAL]
        for family in families:
            regression = Regression(x, y, family, intercept, has_offset=frame.encoder.has_offset)
            if _is_maximum(regression, weights, found.estimates[0]):
                return regression
        return None


def _targets(frame: ModelFrame, rows: Ints) -> Floats:
    """The outcomes of a plain regression: numbers, or 1 for the event and 0 for the rest."""
    outcome, y = frame.outcome, frame.y[rows]
    return np.asarray(y == outcome.event if isinstance(outcome, Classes) else y, float)


def _is_maximum(regression: Regression, weights: Floats, coefficients: Floats) -> bool:
    """Whether these are the coefficients of the maximum, or have run off where there is none."""
    best = regression.solve(weights)
    known: Bools = best.coordinates.estimable
    # Where there is no maximum the errors are huge, so a penalised fit would pass as well.
    if not best.converged and not _has_run_off(regression, best.coefficients, coefficients):
        return False
    slack = _SAME_FIT * np.nan_to_num(best.std_errors) + 1e-9 * np.abs(best.coefficients)
    return bool(known.any() and (np.abs(coefficients - best.coefficients) <= slack)[known].all())


def _has_run_off(regression: Regression, best: Floats, coefficients: Floats) -> bool:
    eta = linear_predictor(regression.x, np.array([best, coefficients]), regression.intercept)
    theirs, ours = regression.family.mean(eta)
    return bool(np.allclose(theirs, ours, rtol=1e-3, atol=1e-3))


def _own_std_errors(fits: Fits) -> Floats | None:
    """The model's own, which hold for outcomes that were drawn from it."""
    found = fits.coefficients()
    if not isinstance(fits, BatchedFits):
        return found.std_errors
    if (together := fits.solver.own_std_errors(fits.splits)) is not None:
        return together
    errors = np.full_like(found.estimates, np.nan)
    for position in range(len(fits)):
        if (fit := fits.fit(position)) is not None:
            if (own := fit.fitted.coefficients().std_errors) is None:
                return None
            errors[position] = own
    return errors
