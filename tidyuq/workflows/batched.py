"""Fits of linear and generalised linear models, made in blocks from the splits' weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tidyuq._frames import Table
from tidyuq._kernels.basis import linear_predictor
from tidyuq._kernels.families import Gaussian
from tidyuq._kernels.regression import Regression
from tidyuq._kernels.segments import BLOCK_CELLS, blocks, take_rows
from tidyuq._kernels.solutions import Solutions
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import Attempt, attempt
from tidyuq.errors import TidyuqError, TidyuqWarning
from tidyuq.models.glm import NO_MAXIMUM, glm_estimates
from tidyuq.models.protocol import INTERCEPT, Coefficients
from tidyuq.models.solver import solve_splits
from tidyuq.predictions.predictions import PredictionType
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fit import Fit, warn_of_unseen
from tidyuq.workflows.fits import Fits, HeldOut, Predictor, fit_split
from tidyuq.workflows.prepared import NO_ROWS, PreparedWorkflow

_FINE: Attempt[None] = Attempt(None)
_UNBOUNDED: Attempt[None] = Attempt(None, warnings=((TidyuqWarning, NO_MAXIMUM),))
# Held-out rows are predicted by this many splits at once; each wastes the others' rows.
_SPLITS_PER_PRODUCT = 128


@dataclass(frozen=True, eq=False)
class BatchedFits(Fits):
    """Only coefficients are kept. A split's `Fit` is made by the plain route when asked for."""

    regression: Regression
    solutions: Solutions

    @classmethod
    def of(cls, prepared: PreparedWorkflow, splits: Splits, seed: int) -> Self | None:
        """The fits, if a kernel gives the same numbers as the model would."""
        regression = prepared.regression(seed)
        solutions = None if regression is None else solve_splits(regression, prepared, splits)
        if regression is None or solutions is None:
            return None
        return cls(prepared, splits, seed, regression, solutions)

    @cached_property
    def attempts(self) -> Sequence[Attempt[None]]:
        empty: Attempt[None] = Attempt(None, TidyuqError(NO_ROWS))
        had_rows = ~np.isnan(self.solutions.coefficients[:, 0])
        return [
            (_FINE if converged else _UNBOUNDED) if fitted else empty
            for fitted, converged in zip(had_rows, self.solutions.converged, strict=True)
        ]

    @cached_property
    def held_out(self) -> HeldOut:
        made = np.flatnonzero(~self.failed)
        sizes = np.zeros(len(self), np.intp)
        rows, sizes[made] = self.splits.scheme.assessments(self.splits.numbers[made])
        x, ends = np.asarray(self.prepared.encoded.x), np.r_[0, np.cumsum(sizes)]
        eta = np.empty(len(rows))
        for block in blocks(len(self), max(len(x), BLOCK_CELLS // _SPLITS_PER_PRODUCT)):
            entries = slice(ends[block.start], ends[block.stop])
            owners = np.repeat(np.arange(block.stop - block.start), sizes[block])
            is_sparse = len(owners) < len(x)
            products = self._eta(take_rows(x, rows[entries]) if is_sparse else x, block)
            eta[entries] = products[owners, np.arange(len(owners)) if is_sparse else rows[entries]]
        eta[~self.prepared.encoded.predictable(False)[rows]] = np.nan
        estimates = glm_estimates(eta, self.regression.family, self.prepared.outcome.classes)
        estimates.pop("score", None)
        return HeldOut(rows, sizes, estimates)

    def fit(self, position: int) -> Fit | None:
        # Its warnings were given when the block was fitted.
        return attempt(partial(fit_split, self.prepared, self.splits, self.seed), position).value

    def predictor(self, table: Table, kind: PredictionType = "numeric") -> Predictor:
        encoded = self.prepared.encoder.encode(table)
        warn_of_unseen(encoded)
        x, made = np.asarray(encoded.x), np.flatnonzero(~self.failed)
        family, classes = self.regression.family, self.prepared.outcome.classes
        # A category with one level has no column through which a gap could reach the product.
        unknown = ~encoded.predictable(False)

        def predict(rows: slice) -> Floats:
            eta = self._eta(x[rows], made)
            eta[:, unknown[rows]] = np.nan
            return glm_estimates(eta, family, classes)[kind]

        return predict

    def take(self, positions: Ints) -> Self:
        return self._with_splits(positions, solutions=self.solutions.take(positions))

    def coefficient_tables(self) -> Coefficients:
        found, prepared = self._raw_coefficients(with_std_errors=True), self.prepared
        if found.std_errors is None or not isinstance(self.regression.family, Gaussian):
            return found
        weights = np.where(
            prepared.usable, 1.0 if prepared.weights is None else prepared.weights, 0
        )
        totals = self.splits.scheme.totals_of(weights[:, None])(self.splits.numbers)
        return replace(found, residual_df=totals - len(found.terms))

    def _eta(self, x: Floats, fits: Ints | slice) -> Floats:
        return linear_predictor(x, self.solutions.coefficients[fits], self.regression.intercept)

    def _raw_coefficients(self, with_std_errors: bool) -> Coefficients:
        solved, classes = self.solutions, self.prepared.outcome.classes
        if not (with_std_errors and self.prepared.model.is_kernel):
            solved = replace(solved, std_errors=None)
        elif solved.std_errors is None:
            solved = solve_splits(self.regression, self.prepared, self.splits, True) or solved
        found = Coefficients(
            [INTERCEPT] * self.regression.intercept + list(self.prepared.encoder.terms),
            solved.coefficients,
            solved.std_errors,
            event=None if classes is None else classes.event_name,
        )
        return found if self.regression.ridge else found.only(solved.estimable)
