"""A design matrix in orthonormal coordinates, found once and shared by every resample."""

from dataclasses import dataclass

import numpy as np

from tidyuq._kernels.grams import Vectors
from tidyuq._objects import Bools, Floats

# Singular values of the standardised design below this share of the largest count as zero. It is
# the tolerance of R's lm, and hides the rounding of collinear columns stored as float32.
_RANK_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Span:
    """The space that a design's rows span, in standardised units."""

    centre: Floats
    scales: Floats
    directions: Floats

    def holds(self, x: Floats) -> Bools:
        """Which rows lie in it."""
        standard = (x - self.centre) / self.scales
        outside = standard - standard @ self.directions @ self.directions.T
        return np.asarray(
            np.linalg.norm(outside, axis=1) <= 1e-6 * np.linalg.norm(standard, axis=1) + 1e-9
        )


@dataclass(frozen=True, eq=False)
class Coordinates:
    """How coordinates in a basis map to coefficients (the intercept first, if there is one).

    Where columns are collinear, the map gives the slopes of least norm, as scikit-learn does.
    """

    to_coefficients: Floats
    estimable: Bools
    """Which coefficients the data determines."""
    intercept: bool
    span: Span | None = None
    """None where the rows span everything."""

    def determines(self, x: Floats) -> Bools:
        """The rows whose prediction does not depend on how collinear columns share an effect."""
        return np.ones(len(x), bool) if self.span is None else self.span.holds(x)

    @property
    def rank(self) -> int:
        return int(self.to_coefficients.shape[1])

    def project(self, x: Floats) -> Floats:
        """Rows of a design in the basis."""
        return linear_predictor(x, self.to_coefficients.T, self.intercept).T

    def without(self, directions: Floats, coefficients: Floats) -> tuple[Floats, Bools]:
        """For rows that do not span these directions: the least-norm fit, and what is estimable."""
        moves = self.to_coefficients @ directions.T
        sizes = np.linalg.norm(self.to_coefficients, axis=1)
        free = np.linalg.norm(moves, axis=1) > 1e-7 * sizes
        moves[~free] = 0
        slopes = slice(self.intercept, None)
        amounts = np.linalg.lstsq(moves[slopes], coefficients[slopes], rcond=1e-14)[0]
        return coefficients - moves @ amounts, self.estimable & ~free


@dataclass(frozen=True, eq=False)
class Basis(Vectors):
    """Orthonormal `vectors` that span the design's columns."""

    coordinates: Coordinates


def orthogonalise(x: Floats, intercept: bool) -> Basis:
    """An orthonormal basis of `x` and its intercept. The rank does not depend on columns' units."""
    n, p = x.shape
    centre = x.mean(axis=0) if intercept else np.zeros(p)
    standard = x - centre
    norms = np.sqrt(np.einsum("ij,ij->j", standard, standard))
    varies = norms > 1e-13 * np.sqrt(n) * np.abs(centre)
    scales = np.where(varies, norms, 1.0)
    standard *= varies / scales
    singular_values, directions = _leading_directions(standard)
    rank = len(singular_values)

    to_slopes = directions / singular_values
    vectors = np.empty((intercept + rank, n))
    np.matmul(to_slopes.T, standard.T, out=vectors[intercept:])
    to_slopes = to_slopes / scales[:, None]
    estimable = np.einsum("ij,ij->i", directions, directions) > 1 - 1e-9
    if rank < p and rank:
        # Only collinear columns have a choice, and leaving the others out keeps their accuracy.
        free = ~estimable
        spanned, strengths, _ = np.linalg.svd(directions[free], full_matrices=False)
        row_space = np.linalg.qr(spanned[:, strengths > 0.5] * scales[free, None])[0]
        to_slopes[free] = row_space @ (row_space.T @ to_slopes[free])
    span = Span(centre, scales, directions) if rank < p else None
    if not intercept:
        return Basis(vectors, Coordinates(to_slopes, estimable, False, span))

    vectors[0] = n**-0.5
    to_coefficients = np.block([[n**-0.5, -centre @ to_slopes], [np.zeros((p, 1)), to_slopes]])
    # The intercept is the fit at x = 0, which is determined if 0 lies in the span of the rows.
    has_intercept = span is None or span.holds(np.where(estimable, centre, 0)[None])[0]
    estimable = np.r_[has_intercept, estimable]
    return Basis(vectors, Coordinates(to_coefficients, estimable, True, span))


def linear_predictor(x: Floats, coefficients: Floats, intercept: bool) -> Floats:
    """x @ coefficients, for one vector of coefficients or a block of them (fits × rows)."""
    values: Floats = coefficients[..., intercept:] @ x.T
    if intercept:
        values += coefficients[..., :1]
    return values


def _leading_directions(standard: Floats) -> tuple[Floats, Floats]:
    """The singular values that are not zero, and their right singular vectors."""
    n, p = standard.shape
    if n > p > 0:
        # The Gram matrix is much the faster route, and accurate far from singularity.
        eigenvalues, directions = np.linalg.eigh(standard.T @ standard)
        clear = eigenvalues > 1e-6 * eigenvalues[-1]
        doubtful = np.linalg.norm(standard @ directions[:, ~clear], axis=0)
        if (doubtful <= _RANK_TOLERANCE * np.sqrt(eigenvalues[-1])).all():
            return np.sqrt(eigenvalues[clear]), directions[:, clear]
    _, values, transposed = np.linalg.svd(standard, full_matrices=False)
    kept = values > _RANK_TOLERANCE * values.max(initial=0)
    return values[kept], transposed[kept].T
