"""Fits of a linear model, which its solver made for all splits at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks, spans_of, take_rows
from tidyuq._core.attempts import Attempt, attempt
from tidyuq._core.errors import TidyuqError, TidyuqWarning
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Table
from tidyuq._linear.basis import linear_predictor
from tidyuq._linear.families import Family
from tidyuq._linear.solutions import Solutions
from tidyuq.formula.design import Design
from tidyuq.formula.encoding import Encoded, Encoder, warn_of_unseen
from tidyuq.formula.typical import fill_typical
from tidyuq.models.coefficients import INTERCEPT, Coefficients, event_of
from tidyuq.models.glm import NO_MAXIMUM, glm_estimates
from tidyuq.models.solver import LinearSolver
from tidyuq.predictions import PredictionType
from tidyuq.resampling.split import OneSplit
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fits import BlockPredictor, Fits, HeldOut, SplitModels, assessment_rows
from tidyuq.workflows.looped import SeparateModels
from tidyuq.workflows.prepared import NO_ROWS, PreparedWorkflow

_FINE: Attempt[None] = Attempt(None)
_UNBOUNDED: Attempt[None] = Attempt(None, warnings=((TidyuqWarning, NO_MAXIMUM),))
# Held-out rows are predicted by this many splits at once; each wastes the others' rows.
_SPLITS_PER_PRODUCT = 128


@dataclass(frozen=True, eq=False)
class LinearModels(SplitModels):
    """One row of coefficients for each model."""

    encoder: Encoder
    coefficients: Floats
    intercept: bool
    family: Family

    def __len__(self) -> int:
        return len(self.coefficients)

    def predictor(self, table: Table, kind: PredictionType = "numeric") -> BlockPredictor:
        new = self.encoder.encode_new(table)
        warn_of_unseen(new)
        # A category with one level has no column through which a NaN could reach the product.
        known, positions = new.predictable(False), np.arange(len(table))

        def of_rows(x: Any, known: Bools) -> Floats:
            eta = linear_predictor(np.asarray(x), self.coefficients, self.intercept)
            eta[:, ~known] = np.nan
            values = glm_estimates(eta.ravel(), self.family, self.outcome, [kind])[kind]
            return values.reshape(*eta.shape, *values.shape[1:])

        def by_row(encoded: Encoded) -> Floats:
            return of_rows(encoded.x, encoded.predictable(False)).swapaxes(0, 1)

        def predict(rows: slice) -> Floats:
            values = of_rows(new.in_place[rows], known[rows]).swapaxes(0, 1)
            return fill_typical(values, new, by_row, positions[rows]).swapaxes(0, 1)

        return predict


@dataclass(frozen=True, eq=False)
class BatchedFits(Fits):
    """Only the coefficients are kept. A split's fit is built from them when it is asked for."""

    prepared: PreparedWorkflow
    linear: LinearSolver
    solutions: Solutions
    path: tuple[_Path, int] | None = None
    """With its place there, if it is one of several penalties."""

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
        frame, regression = self.frame, self.linear.regression
        if self.path is None:
            blank = self.assessed()
            eta = self._linear_predictors(blank.rows, blank.sizes)
        else:
            blank, of_each = self.path[0].held_out
            eta = of_each[self.path[1]]
        rows, sizes = blank.rows, blank.sizes
        ends = np.r_[0, np.cumsum(sizes)]
        eta[~frame.encoded.predictable(False)[rows]] = np.nan
        types = [kind for kind in frame.outcome.types if kind != "score"]
        estimates = glm_estimates(eta, regression.family, frame.outcome, types)
        for position, fit in self._with_stand_ins.items():
            entries = slice(ends[position], ends[position + 1])
            for kind, values in fit.estimates_in(frame, rows[entries], types).items():
                estimates[kind][entries] = values
        return HeldOut(blank.predictions.with_estimates(estimates), sizes)

    def assessed(self) -> HeldOut:
        """The held-out rows, with no estimates yet."""
        rows, sizes = assessment_rows(self.splits, self.failed)
        return HeldOut(self.frame.predictions(rows, {}), sizes)

    @property
    def solver(self) -> LinearSolver:
        return self.linear

    def fit(self, position: int) -> FittedWorkflow | None:
        split = self.splits[position]
        if self.solutions.converged[position]:
            fitted = self.linear.fitted(split, self.solutions.coefficients[position])
            if fitted is not None:
                return self.prepared.around(fitted)
        return self._refitted(split)

    def models(self) -> SplitModels:
        if self._with_stand_ins:
            return SeparateModels.of(self)
        frame, regression = self.frame, self.linear.regression
        coefficients = self.solutions.coefficients[~self.failed]
        return LinearModels(
            frame.outcome,
            self.description,
            frame.encoder,
            coefficients,
            regression.intercept,
            regression.family,
        )

    def take(self, positions: Ints) -> Self:
        return replace(
            self,
            splits=self.splits.take(positions),
            solutions=self.solutions.take(positions),
            path=None,
        )

    def _linear_predictors(self, rows: Ints, sizes: Ints) -> Floats:
        x, ends = np.asarray(self.frame.encoded.x), np.r_[0, np.cumsum(sizes)]
        eta, intercept = np.empty(len(rows)), self.linear.regression.intercept
        for block in blocks(len(self), max(len(x), BLOCK_CELLS // _SPLITS_PER_PRODUCT)):
            entries = slice(ends[block.start], ends[block.stop])
            owners = np.repeat(np.arange(block.stop - block.start), sizes[block])
            is_sparse = len(owners) < len(x)
            design = take_rows(x, rows[entries]) if is_sparse else x
            products = linear_predictor(design, self.solutions.coefficients[block], intercept)
            eta[entries] = products[owners, np.arange(len(owners)) if is_sparse else rows[entries]]
        return eta

    @cached_property
    def _with_stand_ins(self) -> dict[int, FittedWorkflow]:
        """The fits that lack a level, and whose coefficients alone would mispredict it."""
        frame, design = self.frame, self.frame.encoder
        if not isinstance(design, Design) or design.codes_levels_plainly:
            return {}
        sizes = np.abs(self.solutions.coefficients)
        may_lack = sizes.min(axis=1) <= 1e-6 * sizes.max(axis=1)  # a column of zeros gets 0
        may_lack |= self._terms_without_rows()[INTERCEPT] & ~self.failed
        found = {}
        for position in np.flatnonzero(may_lack).tolist():
            split = self.splits[position]
            rows = split.analysis_rows[frame.usable[split.analysis_rows]]
            if design.fitted_on(frame.encoded.rows(rows)) is not design:
                found[position] = self._refitted(split)
        return {position: fit for position, fit in found.items() if fit is not None}

    def _refitted(self, split: OneSplit) -> FittedWorkflow | None:
        # Its warnings were given when the block was solved.
        return attempt(partial(self.prepared.fit_split, seed=self.seed), split).value

    def _raw_coefficients(self) -> Coefficients:
        solved, regression = self.solutions, self.linear.regression
        found = Coefficients(
            [INTERCEPT] * regression.intercept + list(self.frame.encoder.terms),
            solved.coefficients,
            event=event_of(self.frame.outcome),
        )
        return found if regression.ridge else found.only(solved.estimable)


@dataclass(frozen=True, eq=False)
class _Path:
    """The fits of one design with several penalties, which predict a split in one product."""

    fits: Sequence[BatchedFits]

    @cached_property
    def held_out(self) -> tuple[HeldOut, Floats]:
        """The held-out rows, and each penalty's predictions of them."""
        first = self.fits[0]
        blank = first.assessed()
        rows, sizes = blank.rows, blank.sizes
        x, intercept = np.asarray(first.frame.encoded.x), first.linear.regression.intercept
        by_split = np.stack([one.solutions.coefficients for one in self.fits], axis=1)
        eta = np.empty((len(self.fits), len(rows)))
        for entries, own in zip(spans_of(sizes.tolist()), by_split, strict=True):
            eta[:, entries] = linear_predictor(take_rows(x, rows[entries]), own, intercept)
        return blank, eta


def on_one_path(fits: Sequence[BatchedFits]) -> Sequence[BatchedFits]:
    """Fits that differ only in their penalty, set to predict together."""
    path = _Path(fits)
    return (
        fits if len(fits) == 1 else [replace(one, path=(path, at)) for at, one in enumerate(fits)]
    )
