"""The one place where a linear model chooses how to fit many splits at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, CACHE_CELLS, blocks
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._linear.absorbed import AbsorbedSolution
from tidyuq._linear.families import Family, Gaussian
from tidyuq._linear.permuted import Permuted
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solution, Solutions
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.models.protocol import FittedModel, TrainingSet
from tidyuq.resampling.batches import SplitBatches
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.schemes.folds import LeaveOneOut
from tidyuq.resampling.split import OneSplit, Splits

type WeightBlocks = Iterator[tuple[Regression, Floats]]
"""Blocks of weight vectors, each with the rows that they weigh."""

# From this many columns, orthogonalising a design costs as much as this many plain ridge fits.
_WIDE = 50
_FITS_FOR_A_BASIS = 4


@dataclass(frozen=True, eq=False)
class LinearSolver:
    """A regression on the usable rows of a model frame, which gives the model's own numbers."""

    frame: ModelFrame
    regression: Regression
    as_model: Callable[[Solution, TrainingSet], FittedModel] | None
    """Makes the fitted model from a solution. None for another library's model, which has no
    standard errors, and may be quicker in its own loop."""

    @classmethod
    def of(
        cls,
        frame: ModelFrame,
        regression_of: Callable[[TrainingSet], Regression | None],
        as_model: Callable[[Solution, TrainingSet], FittedModel] | None = None,
    ) -> Self | None:
        """None unless all splits share one dense design."""
        if frame.encoder.learns or not isinstance(frame.encoded.x, np.ndarray):
            return None
        rows = np.flatnonzero(frame.usable)
        x = frame.encoded.x if frame.usable.all() else frame.encoded.rows(rows)
        regression = regression_of(TrainingSet.of(frame, rows, x))
        return None if regression is None else cls(frame, regression, as_model)

    def solve(self, splits: Splits, *, on_workers: bool = False) -> Solutions | None:
        """One solution for each split; None where fitting them one by one is needed, or quicker."""
        regression, scheme = self.regression, splits.scheme
        if on_workers and self.as_model is None:
            return None
        if isinstance(scheme, Altering):
            return self._with_altered_columns(scheme, splits.numbers)
        if isinstance(scheme, LeaveOneOut) and self.is_least_squares:
            # Leaving out a row that was never usable changes nothing, and -1 says so.
            return regression.leave_one_out(self._places[splits.numbers], self._weights)
        batches = SplitBatches.if_quicker(splits)
        if self.as_model is None and self._suits_a_loop(batches, len(splits)):
            return None
        return Solutions.joined(self._in_blocks(splits, batches, Regression.solve_each))

    def with_ridge(self, ridge: float) -> Self:
        """For a ridge regression, the solver with another penalty."""
        return replace(self, regression=self.regression.with_ridge(ridge))

    def solve_path(self, splits: Splits, ridges: Floats) -> Sequence[Solutions | None]:
        """For a ridge regression, `solve` with each of these penalties in place of its own."""
        if isinstance(splits.scheme, Altering | LeaveOneOut):
            return [self.with_ridge(ridge).solve(splits) for ridge in ridges.tolist()]
        parts = self.with_ridge(float(ridges.min()))._in_blocks(
            splits, SplitBatches.if_quicker(splits), partial(Regression.solve_path, ridges=ridges)
        )
        return [Solutions.joined(one) for one in zip(*parts, strict=True)]

    def own_std_errors(self, splits: Splits) -> Floats | None:
        """The model's own standard errors for each split, if all have one design and no weights."""
        if self.as_model is None or self._weights is not None:
            return None
        if not isinstance(scheme := splits.scheme, Altering):
            return None
        solved = self._with_altered_columns(scheme, splits.numbers, with_std_errors=True)
        return None if solved is None else solved.std_errors

    def fitted(self, split: OneSplit, coefficients: Floats) -> FittedModel | None:
        """A split's model, from its coefficients in `solve`; None if it must be refitted."""
        if self.as_model is None or split.scheme.alters_data:
            return None
        rows = self._places[split.analysis_rows]
        rows = rows[rows >= 0]
        weights = np.ones(len(rows)) if self._weights is None else self._weights[rows]
        weights /= weights.mean()
        solution = self.regression.solution_at(coefficients, rows, weights)
        if solution is None:
            return None
        frame, own = self.frame, self.regression.on(rows)
        training = TrainingSet.of(frame, np.flatnonzero(frame.usable)[rows], own.x)
        training = replace(training, weights=weights, weighting=frame.weighting)
        return self.as_model(_with_variances(solution, own, weights, training), training)

    @property
    def is_least_squares(self) -> bool:
        """Whether the fit is linear in the outcomes, with or without a ridge penalty."""
        return isinstance(self.regression.family, Gaussian)

    @cached_property
    def _places(self) -> Ints:
        """Each row's place among the usable ones, or -1."""
        return np.where(self.frame.usable, np.cumsum(self.frame.usable) - 1, -1)

    @cached_property
    def _rows(self) -> Ints | None:
        """The usable rows, or None for all."""
        return None if self.frame.usable.all() else np.flatnonzero(self.frame.usable)

    @cached_property
    def _weights(self) -> Floats | None:
        return None if self.frame.weights is None else self.frame.weights[self.frame.usable]

    def _in_blocks[T](
        self, splits: Splits, batches: SplitBatches | None, solve: Callable[[Regression, Floats], T]
    ) -> list[T]:
        parts = []
        with progress(len(splits), "Fitting") as advance:
            for own, weights in (
                self._on_all_rows(splits) if batches is None else self._on_own_rows(batches)
            ):
                parts.append(solve(own, weights))
                advance(len(weights))
                del weights  # or the next block would be drawn beside this one
        return parts

    def _suits_a_loop(self, batches: SplitBatches | None, count: int) -> bool:
        """Ridge by itself needs no basis, which in a wide design costs as much as a few fits."""
        is_wide = self.regression.ridge > 0 and self.regression.x.shape[1] >= _WIDE
        if batches is not None:
            return is_wide and batches.length <= _FITS_FOR_A_BASIS
        return is_wide and count <= _FITS_FOR_A_BASIS and not self.regression.independent_rows

    def _on_all_rows(self, splits: Splits) -> WeightBlocks:
        regression = self.regression
        # Each split in a block holds its weights and a few matrices of the design's width.
        width = len(self.frame.table) + min(regression.x.shape) ** 2
        # Long tables get larger blocks, since each block multiplies out the columns afresh.
        cells = int(np.clip(128 * len(regression.y), BLOCK_CELLS, 6 * BLOCK_CELLS))
        for block in blocks(len(splits), width, cells):
            weights = splits.scheme.weights(splits.numbers[block], self._rows)
            if self._weights is not None:
                weights *= self._weights
            yield regression, weights
            del weights

    def _on_own_rows(self, batches: SplitBatches) -> WeightBlocks:
        for rows, weights in batches:
            if not (usable := self.frame.usable[rows]).all():
                rows, weights = rows[usable], weights[:, usable]
            if self.frame.weights is not None:
                weights *= self.frame.weights[rows]
            own = self.regression.on(self._places[rows])
            for block in blocks(len(weights), min(own.x.shape) ** 2):
                yield own, weights[block]

    def _with_altered_columns(
        self, scheme: Altering, numbers: Ints, with_std_errors: bool = False
    ) -> Solutions | None:
        frame, outcome = self.frame, self.frame.outcome.column
        if not self.is_least_squares or (
            frame.weighting and frame.weighting.column in scheme.altered
        ):
            return None
        if outcome not in scheme.altered:
            return self._with_permuted_predictors(scheme, numbers)
        if len(scheme.altered) == 1 and outcome not in frame.encoder.columns:
            return self._with_new_outcomes(scheme, numbers, with_std_errors)
        return None

    def _with_new_outcomes(
        self, scheme: Altering, numbers: Ints, with_std_errors: bool
    ) -> Solutions | None:
        """None if an outcome is missing or has no transform, which changes the rows of a fit."""
        outcome, regression = self.frame.outcome, self.regression
        observed, parts = outcome.observed(self.frame.table), []
        if np.isnan(observed).any():
            return None
        full = regression.solve(self._weights)
        with progress(len(numbers), "Fitting") as advance:
            for block in blocks(
                len(numbers), len(observed), max(32 * CACHE_CELLS, 4 * len(observed))
            ):
                drawn = [scheme.altered_numbers(observed, one) for one in numbers[block].tolist()]
                y = outcome.to_model_scale(np.array(drawn, float))
                y = y if self._rows is None else y.take(self._rows, axis=1)
                if not np.isfinite(y).all():
                    return None
                parts.append(regression.solve_outcomes(full, y, self._weights, with_std_errors))
                advance(len(y))
        return Solutions.joined(parts)

    def _with_permuted_predictors(self, scheme: Altering, numbers: Ints) -> Solutions | None:
        """None unless each term moves whole or stays whole, and every fit has all of the rows."""
        columns, altered = self.frame.encoder.columns_of_terms, frozenset(scheme.altered)
        moves = np.array([one <= altered for one in columns], bool)
        stays = np.array([one.isdisjoint(altered) for one in columns], bool)
        n, p = self.regression.x.shape
        is_plain = self._rows is None and not (self.regression.ridge or self.regression.has_offset)
        if not (is_plain and n > p and moves.any() and (moves | stays).all()):
            return None
        permuted, parts = Permuted(self.regression, moves, self._weights), []
        with progress(len(numbers), "Fitting") as advance:
            for block in blocks(len(numbers), n * int(moves.sum()) + p**2, 8 * CACHE_CELLS):
                sources = np.array(list(map(scheme.sources, numbers[block].tolist())))
                parts.append(permuted.solve_each(sources))
                advance(len(sources))
        return Solutions.joined(parts)


class _Solvable[S](Protocol):
    """A regression, dense or absorbed, whose fits are an `S`."""

    @property
    def family(self) -> Family: ...

    def solve(self, weights: Floats | None = None) -> S: ...

    def with_sandwich(self, solution: S, weights: Floats) -> S: ...

    def with_jackknife(self, solution: S, weights: Floats, copies: Floats) -> S: ...

    def residuals(self, coefficients: Floats) -> Floats: ...


def solve_weighted[S: (Solution, AbsorbedSolution)](
    regression: _Solvable[S], training: TrainingSet
) -> S:
    """One fit, with the standard errors and the noise that suit its kind of weights."""
    weights = np.ones(len(training.y)) if training.weights is None else training.weights
    if training.needs_sandwich:
        weights = weights / weights.mean()
    return _with_variances(regression.solve(weights), regression, weights, training)


def _with_variances[S: (Solution, AbsorbedSolution)](
    solution: S, regression: _Solvable[S], weights: Floats, training: TrainingSet
) -> S:
    """With what the likelihood does not give, worked out now since a fit keeps no rows."""
    ones, weighting = np.ones(len(weights)), training.weighting
    if solution.residual_df >= 0.5 and solution.dispersion > 0:
        each, copies = (weights, ones) if training.needs_sandwich else (ones, weights)
        solution = regression.with_jackknife(solution, each, copies)
    if not training.needs_sandwich:
        return solution
    solution = regression.with_sandwich(solution, weights)
    steers_only = weighting is not None and weighting.kind == "importance"
    if not steers_only or not isinstance(regression.family, Gaussian) or solution.residual_df < 0.5:
        return solution
    errors = regression.residuals(solution.coefficients)
    return replace(solution, dispersion=float(errors @ errors) / solution.residual_df)
