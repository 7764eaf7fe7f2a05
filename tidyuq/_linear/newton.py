"""Maximum likelihood in an orthonormal basis, by Newton's method on a block of weight vectors."""

from dataclasses import dataclass, replace

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq._linear.basis import Basis, inverse_root, is_clearly_definite
from tidyuq._linear.families import Family
from tidyuq._linear.grams import Vectors, has_cholesky, solve_each, well_conditioned

# Newton's method squares its error, so a last step that moves the linear predictor by this much
# (root mean square) leaves about 1e-8.
_SMALL_STEP = 1e-4
_SMALL_GAIN = 1e-10
_BLOCK_ITERATIONS = 9
_SETTLING_ITERATIONS = 3
_CAREFUL_ITERATIONS = 60
# From this rank on, an information matrix costs as much as several scores, and so is reused.
_WIDE = 50
# Shared steps repay their set-up for this many fits, and shrink with this many rows for each term.
_FEWEST_TO_SHARE = 50
_ROWS_PER_TERM = 30
_SLOWEST_SHRINKING = 0.7
_LEAST_INFORMATION = 1e-3
# After a shared step of this size, about 1e-7 is left, which is all that single precision holds.
_SMALL_SINGLE_STEP = 4e-7


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The outcomes and design of a generalised linear model."""

    basis: Basis
    y: Floats
    family: Family
    offset: Floats | None = None

    def eta(self, points: Floats, rows: slice = slice(None)) -> Floats:
        """The linear predictor of some rows, at one point or at each of several."""
        values: Floats = points @ self.basis.vectors[:, rows]
        if self.offset is not None:
            values += self.offset[rows]
        return values

    def derivatives(self, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The score and information of each weight vector at its point, or all at one point."""
        rank = len(self.basis.vectors)
        information = np.zeros((len(weights), rank, rank))
        return self._scores(points, weights, information), information

    def maximise_each(self, start: Floats, weights: Floats) -> tuple[Floats, Bools]:
        """Cheap steps from a good start, then Newton's; also which weight vectors converged.

        The likelihood is concave, so a point where the steps vanish is its maximum.
        """
        points, converged = self._shared_steps(start, weights)
        active, sizes = np.flatnonzero(~converged), np.full(len(weights), np.inf)
        for iteration in range(_BLOCK_ITERATIONS):
            if not len(active):
                break
            at = start[None] if (points[active] == start).all() else points[active]
            scores, information = self.derivatives(at, _some(weights, active))
            solvable = well_conditioned(information)
            active, information = active[solvable], information[solvable]
            steps = solve_each(information, scores[solvable])
            points[active] += steps
            before, sizes[active] = sizes[active], self._size(steps)
            converged[active] = sizes[active] < _SMALL_STEP
            is_left = ~converged[active]
            if iteration >= _SETTLING_ITERATIONS:  # steps toward infinity do not shrink
                is_left &= sizes[active] < 0.8 * before
            active, information = active[is_left], information[is_left]
            if len(start) >= _WIDE and len(active):
                points[active], converged[active] = self._chord_steps(
                    points[active], _some(weights, active), information, sizes[active]
                )
                active = active[~converged[active]]
        return points, converged

    def maximise(self, weights: Floats, start: Floats) -> tuple[Floats, bool]:
        """Newton's method with step halving, for one weight vector; also whether it converged.

        Where the likelihood has no maximum (separation), it stops once nothing more is gained.
        """
        vectors, point = self.basis.vectors, start
        previous = np.zeros_like(point)
        for _ in range(_CAREFUL_ITERATIONS):
            (score,), (information,) = self.derivatives(point[None], weights[None])
            # Separation takes the information toward singularity, and the ridge stops it short.
            ridge = 1e-14 * np.trace(information) + np.finfo(float).tiny
            step = np.linalg.solve(information + ridge * np.eye(len(score)), score)
            gain = score @ step / (_SMALL_GAIN * weights.mean())
            # Steps that the ridge has shortened are no sign of a maximum.
            if gain < 1 and ridge * (step @ step) > 0.3 * (score @ step):
                break
            if self._size(step) < _SMALL_STEP:
                return point + step, True
            reach = np.abs(step @ vectors).max()
            # Near a maximum, however flat, steps shrink. Toward infinity they move a row by 1.
            if gain < 1 and reach > 0.5:
                break
            # Under separation each step repeats the last for 1/e of its gain: take them at once.
            repeats = gain > 1 and np.square(step - previous).sum() < 1e-4 * np.square(step).sum()
            stretch = np.log(gain) + 1 if repeats else 1
            previous, step, reach = step, step * stretch, reach * stretch
            # A step that moves no row's predictor by more than 1 always gains.
            current = self.log_likelihood(point, weights) if reach > 1 else 0.0
            while reach > 1 and not self.log_likelihood(point + step, weights) >= current:
                step, reach = step / 2, reach / 2
            point = point + step
        return point, False

    def log_likelihood(self, point: Floats, weights: Floats) -> float:
        """The log-likelihood, up to a constant."""
        eta = self.eta(point)
        return float(weights @ (self.y * eta - self.family.cumulant(eta)))

    def _shared_steps(self, start: Floats, weights: Floats) -> tuple[Floats, Bools]:
        """Steps that all use one information matrix, for as long as they shrink quickly.

        A resample's information is near that of all rows, so it need not be computed. The rest of
        the work is in single precision, whose rounding of the rows averages out.
        """
        count, rank = len(weights), len(start)
        points, converged = np.tile(start, (count, 1)), np.zeros(count, bool)
        if count < _FEWEST_TO_SHARE or len(self.y) < _ROWS_PER_TERM * rank:
            return points, converged
        eta = self.eta(start)
        curvatures = self.family.variance(self.family.mean(eta))
        scales = ratio(np.ones(1), weights.mean(axis=1, keepdims=True))
        own = np.multiply(weights, scales, out=np.empty(weights.shape, np.float32))
        (shared,) = self.basis.grams(curvatures * np.nan_to_num(own.mean(axis=0))[None])
        if not rank or not is_clearly_definite(shared):
            return points, converged
        # In these coordinates the start is 0, and the shared information is the identity.
        root = inverse_root(shared)
        vectors = root.T @ self.basis.vectors
        basis = replace(self.basis, vectors=vectors.astype(np.float32))
        single = Likelihood(basis, self.y.astype(np.float32), self.family, eta.astype(np.float32))

        moves, sizes = np.zeros((count, rank)), np.full(count, np.inf)
        active = np.flatnonzero(_are_informative(vectors * np.sqrt(curvatures), own))
        with np.errstate(all="ignore"):  # what overflows does not shrink, and is left to Newton
            scores = steps = single._scores(np.zeros((1, rank), np.float32), _some(own, active))
            while len(active):
                factors = self._size(steps @ root.T) / sizes[active]
                shrinks = factors < _SLOWEST_SHRINKING
                sizes[active] = self._size(steps @ root.T)
                moves[active[shrinks]] += steps[shrinks]
                converged[active] = shrinks & (sizes[active] < _SMALL_SINGLE_STEP)
                going = shrinks & ~converged[active]
                active, steps, before = active[going], steps[going], scores[going]
                scores = single._scores(moves[active].astype(np.float32), _some(own, active))
                steps = _secant_steps(scores, steps, before - scores)
        return points + moves @ root.T, converged

    def _chord_steps(
        self, points: Floats, weights: Floats, information: Floats, sizes: Floats
    ) -> tuple[Floats, Bools]:
        """Further steps with the same information, while each is at most a third of the last.

        They shrink by a steady factor, so that the next one is the error that is left.
        """
        inverses = np.linalg.inv(information)
        converged, active = np.zeros(len(points), bool), np.arange(len(points))
        while len(active):
            scores = self._scores(points[active], _some(weights, active))
            steps = (_some(inverses, active) @ scores[..., None])[..., 0]
            factors = self._size(steps) / sizes[active]
            shrinks = factors < 1 / 3
            active, steps, factors = active[shrinks], steps[shrinks], factors[shrinks]
            points[active] += steps
            sizes[active] *= factors
            converged[active] = sizes[active] * np.maximum(factors, 0.01) < _SMALL_STEP**2 / 10
            active = active[~converged[active]]
        return points, converged

    def _scores(self, points: Floats, weights: Floats, information: Floats | None = None) -> Floats:
        """The scores. The same pass adds to `information`, if that is given."""
        vectors = self.basis.vectors
        rank, n = vectors.shape
        scores = np.zeros((len(weights), rank))
        # Tiles of fits × rows stay in the cache between the many elementwise passes.
        for fits in blocks(len(weights), min(n, 2048), 4 * CACHE_CELLS):
            at = points if len(points) == 1 else points[fits]
            for rows in blocks(n, fits.stop - fits.start, 4 * CACHE_CELLS):
                tile = weights[fits, rows]
                mean = self.family.mean(self.eta(at, rows))
                if information is not None:
                    information[fits] += self.basis.grams(tile * self.family.variance(mean), rows)
                residuals = np.subtract(self.y[rows], mean, out=mean)
                scores[fits] += (tile * residuals) @ vectors[:, rows].T
        return scores

    def _size(self, steps: Floats) -> Floats:
        """How far each step moves the linear predictor, as a root mean square."""
        return np.asarray(np.sqrt(np.square(steps).sum(axis=-1) / len(self.y)))


def _secant_steps(scores: Floats, last: Floats, changes: Floats) -> Floats:
    """The scores, corrected by the curvature that the `last` steps met (memoryless BFGS)."""
    curvatures = np.vecdot(last, changes)[:, None]
    along = np.vecdot(last, scores)[:, None] / curvatures
    steps = scores - along * changes
    return np.asarray(steps + last * (along - np.vecdot(changes, steps)[:, None] / curvatures))


def _are_informative(vectors: Floats, weights: Floats) -> Bools:
    """Which weight vectors surely keep some of the information in every direction.

    Steps would also vanish in a direction that is lost, as with a level that was not drawn. What
    holds for some rows holds for all, so a few are enough: a spread, and those of most leverage.
    """
    rank, n = vectors.shape
    stride = int(np.clip(n // (6 * rank), 1, 16))
    rows = np.union1d(
        np.arange(0, n, stride), np.argsort(np.vecdot(vectors.T, vectors.T))[-3 * rank :]
    )
    grams = Vectors(vectors[:, rows]).grams(np.nan_to_num(weights[:, rows]).astype(float))
    grams -= _LEAST_INFORMATION * np.eye(rank)
    return np.broadcast_to(has_cholesky(grams) or list(map(has_cholesky, grams)), len(grams))


def _some(values: Floats, ascending: Ints) -> Floats:
    return values if len(ascending) == len(values) else values[ascending]
