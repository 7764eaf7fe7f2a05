"""A design matrix in orthonormal coordinates, found once and shared by every resample."""

from dataclasses import dataclass

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._linear.grams import Vectors, has_cholesky

# Singular values of the standardised design below this share of the largest count as zero. It is
# the tolerance of R's lm, and hides the rounding of collinear columns stored as float32.
_RANK_TOLERANCE = 1e-7
# Eigenvalues of its Gram matrix above this share of the largest are computed accurately.
_CLEAR = 1e-6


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
        return np.ones(len(x), bool) if self.span is None else self.span.holds(self._terms(x))

    @property
    def rank(self) -> int:
        return int(self.to_coefficients.shape[1])

    def project(self, x: Floats) -> Floats:
        """Rows of a design in the basis."""
        return linear_predictor(self._terms(x), self.to_coefficients.T, self.intercept).T

    def without(self, directions: Floats, coefficients: Floats) -> tuple[Floats, Bools]:
        """For rows that do not span these directions: the least-norm fit, and what is estimable."""
        moves = self.to_coefficients @ directions.T
        sizes = np.linalg.norm(self.to_coefficients, axis=1)
        free = np.linalg.norm(moves, axis=1) > 1e-7 * sizes
        moves[~free] = 0
        slopes = slice(self.intercept, None)
        amounts = np.linalg.lstsq(moves[slopes], coefficients[slopes], rcond=1e-14)[0]
        return coefficients - moves @ amounts, self.estimable & ~free

    def _terms(self, x: Floats) -> Floats:
        """Without any offset."""
        return x[:, : len(self.estimable) - self.intercept]


@dataclass(frozen=True, eq=False)
class Basis(Vectors):
    """Orthonormal `vectors` that span the design's columns."""

    coordinates: Coordinates


def orthogonalise(x: Floats, intercept: bool, *, for_ridge: bool = False) -> Basis:
    """An orthonormal basis of `x` and its intercept. The rank does not depend on columns' units.

    For ridge it makes the penalty diagonal, or that on a tiny column would round the others away.
    """
    n, p = x.shape
    standard, centre, scales, varies = centred(x, intercept)
    standard *= varies / scales
    used = slice(None) if varies.all() else np.flatnonzero(varies)
    found, own_directions = _whitening(standard[:, used])
    rank = found.shape[1]
    if for_ridge:
        found = found @ np.linalg.svd(found / scales[used, None], full_matrices=False).Vh.T

    vectors = np.empty((intercept + rank, n))
    np.matmul(found.T, standard[:, used].T, out=vectors[intercept:])
    to_slopes, directions = np.zeros((2, p, rank))
    to_slopes[used], directions[used] = found / scales[used, None], own_directions
    estimable = np.einsum("ij,ij->i", directions, directions) > 1 - 1e-9
    # Only collinear columns have a choice, and leaving the others out keeps their accuracy.
    if (free := varies & ~estimable).any():
        spanned = directions[free]
        if estimable.any():
            strengths, mixtures = np.linalg.eigh(spanned.T @ spanned)
            spanned = spanned @ mixtures[:, strengths > 0.25]
        row_space = np.linalg.qr(spanned * scales[free, None])[0]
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


def centred(x: Floats, intercept: bool) -> tuple[Floats, Floats, Floats, Bools]:
    """A copy less its centre, that centre, each column's norm (1 if it is flat), and which vary."""
    centre = x.mean(axis=0) if intercept else np.zeros(x.shape[1])
    deviations = x - centre
    norms = np.sqrt(np.einsum("ij,ij->j", deviations, deviations))
    varies = norms > 1e-13 * np.sqrt(len(x)) * np.abs(centre)
    return deviations, centre, np.where(varies, norms, 1.0), varies


def is_clearly_definite(gram: Floats) -> bool:
    """Whether a Gram matrix is so far from singular that solving with it is accurate."""
    least = _CLEAR * np.abs(gram).sum(axis=0).max(initial=0)
    return bool(np.isfinite(least)) and has_cholesky(gram - least * np.eye(len(gram)))


def inverse_root(definite: Floats) -> Floats:
    """The upper triangle R for which R R' is the inverse."""
    return _inverse_of_upper(np.linalg.cholesky(definite).T)


def linear_predictor(x: Floats, coefficients: Floats, intercept: bool) -> Floats:
    """x @ coefficients, for one vector of coefficients or a block of them (fits × rows).

    If `x` has one column more than there are slopes, that is an offset, whose slope is 1.
    """
    slopes = coefficients[..., intercept:]
    if x.shape[1] == slopes.shape[-1] + 1:
        slopes = np.concatenate([slopes, np.ones((*slopes.shape[:-1], 1))], axis=-1)
    values: Floats = slopes @ x.T
    if intercept:
        values += coefficients[..., :1]
    return values


def _whitening(standard: Floats) -> tuple[Floats, Floats]:
    """The map that makes the columns orthonormal, and orthonormal directions that span the rows."""
    n, p = standard.shape
    # A Gram matrix is much the faster route, and accurate far from singularity.
    tall = standard if n > p else standard.T
    gram = tall.T @ tall
    if n > p and is_clearly_definite(gram):
        return inverse_root(gram), np.eye(p)
    eigenvalues, directions = np.linalg.eigh(gram)
    clear = eigenvalues > _CLEAR * eigenvalues.max(initial=0)
    doubtful = np.linalg.norm(tall @ directions[:, ~clear], axis=0)
    if (doubtful <= _RANK_TOLERANCE * np.sqrt(eigenvalues.max(initial=0))).all():
        values, directions = np.sqrt(eigenvalues[clear]), directions[:, clear]
        directions = directions if n > p else tall @ (directions / values)
    else:
        _, values, transposed = np.linalg.svd(standard, full_matrices=False)
        kept = values > _RANK_TOLERANCE * values.max(initial=0)
        values, directions = values[kept], transposed[kept].T
    return directions / values, directions


def _inverse_of_upper(upper: Floats) -> Floats:
    """Blockwise: NumPy has no triangular inverse, and SciPy's starts a second pool of threads."""
    half = len(upper) // 2
    if half < 32:
        return np.linalg.inv(upper)
    first, last = _inverse_of_upper(upper[:half, :half]), _inverse_of_upper(upper[half:, half:])
    corner = -first @ upper[:half, half:] @ last
    return np.block([[first, corner], [np.zeros_like(corner.T), last]])
