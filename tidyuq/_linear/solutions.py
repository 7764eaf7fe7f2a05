"""What a regression kernel gives: one fit, or a block of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._linear.basis import Coordinates, inverse_root, is_clearly_definite

_WHOLE_LEVERAGE = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    """One fit. Coefficients that are not `estimable` serve for prediction only."""

    coefficients: Floats
    coordinates: Coordinates
    information: Floats
    """Of the basis coordinates, for a dispersion of 1."""
    dispersion: float
    residual_df: float
    converged: bool
    sandwich: Floats | None = None
    """A square root of a robust covariance, which then stands in for the model's own."""
    jackknife: Floats | None = None
    """The HC3 covariance, in the coordinates of `to_standard`."""

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the information, which separation can make singular."""
        if self.converged:
            return np.linalg.inv(self.information)
        return self._root @ self._root.T

    @cached_property
    def to_standard(self) -> Coordinates:
        """Coordinates in which the covariance is the identity, so that a leverage is a norm."""
        if np.abs(self.information - np.eye(len(self.information))).max(initial=0) < 1e-12:
            return self.coordinates  # as in least squares without weights
        mapping = self.coordinates.to_coefficients @ self._root
        return replace(self.coordinates, to_coefficients=mapping)

    @property
    def std_errors(self) -> Floats:
        if self.sandwich is not None:
            return np.asarray(
                np.linalg.norm(self.coordinates.to_coefficients @ self.sandwich, axis=1)
            )
        if self.converged:
            return std_errors_of(self.coordinates, self.covariance, self.dispersion)
        # The covariance's huge entries would cause cancellation in the other terms' variances.
        return np.asarray(np.linalg.norm(self.to_standard.to_coefficients, axis=1))

    def variances(self, x: Floats) -> Floats:
        """The variance of the linear predictor at each row of `x`."""
        if self.sandwich is not None:
            return np.asarray(np.square(self.coordinates.project(x) @ self.sandwich).sum(axis=1))
        projected = self.to_standard.project(x).T
        return np.asarray(self.dispersion * np.einsum("ij,ij->j", projected, projected))

    def jackknife_variances(self, x: Floats) -> Floats:
        """As `variances`, by the HC3 covariance; 0 if there is none."""
        if self.jackknife is None:
            return np.zeros(len(x))
        projected = self.to_standard.project(x)
        return np.asarray(np.einsum("ij,ij->i", projected @ self.jackknife, projected))

    @cached_property
    def _root(self) -> Floats:
        """A square root of the covariance. A direction with no information gets a huge variance."""
        if self.converged and is_clearly_definite(self.information):
            return inverse_root(self.information)
        sizes, directions = np.linalg.eigh(self.information)
        return np.asarray(directions / np.sqrt(np.maximum(sizes, max(1e-15 * sizes.max(), 1e-100))))


@dataclass(frozen=True, eq=False)
class Solutions:
    """A block of fits, one per row of each array. One that had no rows is all NaN."""

    coefficients: Floats
    estimable: Bools
    converged: Bools
    std_errors: Floats | None = None

    @classmethod
    def unsolved(cls, count: int, width: int) -> Self:
        """A block for `put` to fill."""
        blank = np.full((count, width), np.nan)
        return cls(blank, np.zeros((count, width), bool), np.zeros(count, bool))

    @classmethod
    def joined(cls, parts: Sequence[Solutions]) -> Self:
        """Blocks one after the other."""
        errors = [part.std_errors for part in parts if part.std_errors is not None]
        return cls(
            np.concatenate([part.coefficients for part in parts]),
            np.concatenate([part.estimable for part in parts]),
            np.concatenate([part.converged for part in parts]),
            np.concatenate(errors) if errors else None,
        )

    def take(self, fits: Ints) -> Self:
        errors = None if self.std_errors is None else self.std_errors[fits]
        return type(self)(
            self.coefficients[fits], self.estimable[fits], self.converged[fits], errors
        )

    def put(self, fit: int, one: Solution) -> None:
        self.coefficients[fit], self.converged[fit] = one.coefficients, one.converged
        self.estimable[fit] = one.coordinates.estimable


def left_out_residuals(residuals: Floats, leverages: Floats) -> Floats:
    """Each row's residual in a fit without it; 0 for a row that alone decides its prediction."""
    return np.asarray(residuals / np.where(leverages < _WHOLE_LEVERAGE, 1 - leverages, np.inf))


def std_errors_of(
    coordinates: Coordinates, covariance: Floats, dispersion: Floats | float
) -> Floats:
    mapping = coordinates.to_coefficients
    variances = ((mapping @ covariance) * mapping).sum(axis=-1)
    return np.asarray(np.sqrt(np.maximum(variances, 0) * np.asarray(dispersion)[..., None]))
