"""Predictive distributions, and those that follow from a model's own assumptions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.checks import counted
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import is_frame
from tidyuq._linear.absorbed import AbsorbedSolution, LevelCoordinates
from tidyuq._linear.basis import Coordinates, linear_predictor
from tidyuq._linear.families import Family, Gaussian, Poisson
from tidyuq._linear.solutions import Solution

NO_NOISE_LEFT = (
    "The model has as many free coefficients as rows, so nothing is left to estimate the noise "
    "from. Use fewer terms, or a penalised model with `int_conformal_cv`."
)


# Integrals over a distribution run this many normal standard deviations each way.
_REACH = 6.0
_NODES_PER_SIDE = 32
_MOST_COUNTS = 512

type Nodes = tuple[Ints | slice, Floats, Floats, Floats]
"""Some rows, and points of their quadrature (nodes × rows): values, their cdf and their weights."""


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """One distribution for each of some rows, on the model's scale: of an outcome or its mean."""

    centre: Floats
    spread: Floats
    """The standard deviation, or what a conformal score is divided by."""

    @abstractmethod
    def quantile(self, probability: float) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Floats) -> Floats:
        """The probability of at most each row's `y`."""

    @abstractmethod
    def nodes(self, y: Floats) -> Iterator[Nodes]:
        """A quadrature for functions that are smooth but for a kink at `y`, in blocks."""

    def jump(self, y: Floats) -> tuple[Floats, Floats]:
        """The foot and the top of the cdf's step at `y`. A uniform draw between them is the PIT."""
        height = self.cdf(y)
        return height, height

    def crps(self, y: Floats) -> Floats:
        """The continuous ranked probability score of each row's outcome."""
        return crps_from(self.nodes(y), y)


def crps_from(nodes: Iterator[Nodes], y: Floats) -> Floats:
    """Twice the pinball loss, integrated over all probabilities (Laio and Tamea 2007).

    Within a step of the cdf the loss is linear, so one node at its middle is exact.
    """
    total = np.zeros(len(y))
    for rows, values, probabilities, weights in nodes:
        total[rows] += (weights * pinball_loss(y[rows], values, probabilities)).sum(axis=0)
    return 2 * total


def pinball_loss(y: Floats, quantiles: Floats, probabilities: Floats | float) -> Floats:
    return np.asarray((y - quantiles) * (probabilities - (y < quantiles)))


@dataclass(frozen=True, eq=False)
class Continuous(Distribution):
    """Given by its quantile function, which takes one probability or one for each row."""

    inverse: Callable[[Any], Floats]
    direct: Callable[[Floats], Floats] | None = None
    """The cdf, where it is known."""

    def quantile(self, probability: float) -> Floats:
        return self.inverse(probability)

    def cdf(self, y: Floats) -> Floats:
        if self.direct is not None:
            return self.direct(y)
        found = np.full(len(y), 0.5)
        for halvings in range(2, 50):
            found += np.sign(y - self.inverse(found)) / 2**halvings
        return found

    def nodes(self, y: Floats) -> Iterator[Nodes]:
        """Gauss-Legendre on each side of `y`, over the normal scores of the probabilities."""
        from scipy.special import ndtr, ndtri

        kink = np.clip(ndtri(self.cdf(y)), -_REACH, _REACH)
        points, weights = np.polynomial.legendre.leggauss(_NODES_PER_SIDE)
        for end in (-_REACH, _REACH):
            for point, weight in zip(points, weights, strict=True):
                z = kink + (end - kink) * (point + 1) / 2
                density, probabilities = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), ndtr(z)
                shares = weight * np.abs(end - kink) / 2 * density
                yield slice(None), self.inverse(probabilities)[None], probabilities, shares


@dataclass(frozen=True, eq=False)
class Counts(Distribution):
    """Poisson counts whose mean is gamma distributed, which makes them negative binomial."""

    def quantile(self, probability: float) -> Floats:
        return np.asarray(self._law.ppf(probability))

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(self._law.cdf(y))

    def jump(self, y: Floats) -> tuple[Floats, Floats]:
        return self.cdf(np.ceil(y) - 1), self.cdf(y)

    def nodes(self, y: Floats) -> Iterator[Nodes]:
        """Each count in turn or, where there are very many, the middle of each run of them."""
        law = self._law
        first, last = law.ppf(1e-9), law.isf(1e-9)
        stride = np.ceil((last - first + 1) / _MOST_COUNTS)
        before = np.zeros(len(y))
        for step in range(int(np.fmax.reduce((last - first) // stride, initial=0)) + 1):
            low = first + step * stride
            reached = law.cdf(low + stride - 1)
            yield (
                slice(None),
                low[None] + (stride - 1) / 2,
                (before + reached) / 2,
                reached - before,
            )
            before = reached

    @property
    def _law(self) -> Any:
        from scipy.stats import nbinom

        mean = np.maximum(self.centre, 1e-12)
        # At 1, which is the Poisson distribution itself, the size would be infinite.
        share = np.minimum(mean / np.maximum(self.spread**2, 1e-300), 1 - 1e-8)
        return nbinom(mean * share / (1 - share), share)


type DistributionOfRows = Callable[[Any], Distribution]
"""From rows of model input to their distributions."""


def symmetric(centre: Floats, variance: Floats, df: float = np.inf) -> Continuous:
    """Normal, or Student's t on `df` degrees of freedom."""
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    sd = np.sqrt(np.maximum(variance, 0))
    inverse, direct = (ndtri, ndtr) if np.isinf(df) else (partial(stdtrit, df), partial(stdtr, df))

    def cdf(y: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(sd == 0, y >= centre, direct((y - centre) / sd))

    return Continuous(centre, sd, lambda p: centre + inverse(p) * sd, cdf)


def poisson(mean: Floats, variance_of_mean: Floats | float, dispersion: float | None) -> Counts:
    """Counts around an estimated mean, which scatter at least as much as Poisson's."""
    return Counts(mean, np.sqrt(max(dispersion or 1, 1) * mean + variance_of_mean))


def gamma(mean: Floats, variance_of_mean: Floats | float, dispersion: float) -> Continuous:
    """Amounts around an estimated mean: the gamma distribution with their total variance."""
    from scipy.special import gammainc, gammaincinv

    mean = np.where(mean > 0, mean, np.nan)
    variance = dispersion * mean**2 + (1 + dispersion) * variance_of_mean
    shape, scale = mean**2 / variance, variance / mean
    return Continuous(
        mean,
        np.sqrt(variance),
        lambda p: scale * gammaincinv(shape, p),
        lambda y: gammainc(shape, np.maximum(y, 0) / scale),
    )


def pearson_dispersion(
    y: Floats, mean: Floats, power: int, weights: Floats | None, share_free: float
) -> float | None:
    """The outcomes' variance over this power of their mean.

    `share_free` is the residual degrees of freedom over the rows. If none are left, it is None.
    """
    squares = np.square(y - mean) / np.maximum(mean**power, 1e-300)
    return float(np.average(squares, weights=weights) / share_free) if share_free > 0 else None


def require_residual_df(residual_df: float) -> None:
    if not residual_df > 0:
        raise TidyuqError(NO_NOISE_LEFT)


def linear_distributions(
    solution: Solution | AbsorbedSolution,
    family: Family,
    *,
    of_mean: bool,
    count_dispersion: float | None = None,
) -> DistributionOfRows | None:
    """Student's t for least squares. For other families, the mean's is Wald's on the link scale."""
    if not of_mean and not isinstance(family, Gaussian | Poisson):
        return None
    if isinstance(family, Gaussian):
        require_residual_df(solution.residual_df)
    return partial(_from_solution, solution, family, of_mean, count_dispersion)


def undetermined(coordinates: Coordinates | LevelCoordinates, x: Floats) -> Bools:
    """The rows whose prediction is arbitrary, with a warning that counts them."""
    rows = ~coordinates.determines(x)
    if rows.any():
        warn(
            f"The bounds are missing in {counted(int(rows.sum()), 'row')}: some terms are constant "
            "or collinear in the training rows but not there, so the fit says nothing about them. "
            "Remove those terms, or use a penalised model."
        )
    return rows


def _from_solution(
    solution: Solution | AbsorbedSolution,
    family: Family,
    of_mean: bool,
    count_dispersion: float | None,
    x: Any,
) -> Distribution:
    x = np.asarray(x, float) if is_frame(x) else x
    eta, variances = np.empty((2, x.shape[0]))
    rank = solution.coordinates.rank
    for rows in blocks(len(eta), rank, max(2 * CACHE_CELLS, rank**2)):
        eta[rows] = linear_predictor(x[rows], solution.coefficients, solution.coordinates.intercept)
        variances[rows] = solution.variances(x[rows])
        if of_mean or not isinstance(family, Gaussian):
            # HC3 allows for uneven noise, but can be far too small where few rows decide a mean.
            variances[rows] = np.maximum(variances[rows], solution.jackknife_variances(x[rows]))
    variances[undetermined(solution.coordinates, x)] = np.nan
    if isinstance(family, Gaussian):
        return symmetric(eta, variances + solution.dispersion * (not of_mean), solution.residual_df)
    mean, linear = family.mean(eta), symmetric(eta, variances)
    if not of_mean:
        return poisson(mean, mean**2 * variances, count_dispersion)
    return Continuous(mean, linear.spread, lambda p: family.mean(linear.inverse(p)))
