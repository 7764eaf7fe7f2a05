"""The coefficients of `fit_resamples` as a statistic."""

from dataclasses import dataclass, replace

import numpy as np

from tidyuq._core.objects import Floats
from tidyuq._linear.sandwich import cluster_std_errors
from tidyuq.inference.values import Statistic, Values
from tidyuq.resampling.scheme import Scheme
from tidyuq.resampling.split import Splits
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fits import Fits


@dataclass(frozen=True, eq=False)
class OfCoefficients(Statistic):
    """The coefficients of the fits of `fit_resamples`."""

    fits: Fits

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self._read(self.fits, with_std_errors)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        return self._read(self.fits.refit(splits), with_std_errors)

    def _read(self, fits: Fits, with_std_errors: bool) -> Values:
        scheme = self.fits.splits.scheme
        # A model's own standard errors take the rows to be independent.
        own = with_std_errors and scheme.unit in ("rows", "model")
        found = fits.coefficients(with_std_errors=own)
        errors = found.std_errors if own else None
        if with_std_errors and errors is None and scheme.unit in ("rows", "clusters"):
            errors = _solver_std_errors(fits, scheme)
        return Values.of_coefficients(replace(found, std_errors=errors))


def _solver_std_errors(fits: Fits, source: Scheme) -> Floats | None:
    """Standard errors for an unpenalised linear model, even if it was fitted split by split."""
    if fits.solver is None or fits.solver.regression.ridge:
        return None
    frame, regression = fits.frame, fits.solver.regression
    solved = fits.solutions.coefficients if isinstance(fits, BatchedFits) else None
    rows = np.flatnonzero(frame.usable)
    frequencies = np.ones(len(rows)) if frame.weights is None else frame.weights[rows]
    parts: list[Floats] = []
    for copies in fits.splits.weight_blocks(rows):
        if source.clusters is None:
            errors = regression.solve_each(copies * frequencies, with_std_errors=True).std_errors
        else:
            coefficients = (
                regression.solve_each(copies * frequencies).coefficients
                if solved is None
                else solved[sum(map(len, parts)) :][: len(copies)]
            )
            clusters = source.clusters[rows]
            errors = cluster_std_errors(regression, coefficients, copies, frequencies, clusters)
        parts.append(np.asarray(errors))
    return np.concatenate(parts)
