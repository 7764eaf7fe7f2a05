"""A workflow's fit to the data, beside its fits to the bootstrap resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidyuq._checks import counted
from tidyuq._frames import Table
from tidyuq._kernels.segments import BLOCK_CELLS, blocks
from tidyuq._objects import Floats
from tidyuq._parallel import progress
from tidyuq.bootstrap.families import family_of
from tidyuq.bootstrap.values import quietly
from tidyuq.errors import TidyuqError
from tidyuq.predictions.predictions import PredictionType
from tidyuq.resampling.scheme import Scheme
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fit_resamples import FitResult
from tidyuq.workflows.fits import Fits


@dataclass(frozen=True, eq=False)
class Refits:
    """`fits` holds only those that succeeded."""

    original: Fit
    fits: Fits

    @classmethod
    def of(cls, result: FitResult) -> Self:
        result.fits.require_models()
        made = np.flatnonzero(~result.fits.failed)
        if not len(made):
            raise TidyuqError("None of these splits has a fit. See `collect_notes` for the cause.")
        original = result.on(result.splits.apparent()).fits.fit(0)
        assert original is not None  # `on` raises if its only fit fails
        return cls(original, result.fits.take(made))

    @property
    def kind(self) -> PredictionType:
        return "numeric" if self.original.outcome.classes is None else "prob"

    @property
    def predicts_counts(self) -> bool:
        return family_of(self.original) == "poisson"

    @property
    def description(self) -> str:
        return f"{counted(len(self.fits), 'fit')} of {self.original.description}"

    def centre(self, table: Table) -> Floats:
        """The original fit's predictions, on the model's scale."""
        return self.original.estimates(self.original.encode(table), [self.kind])[self.kind]

    def replicates(self, table: Table, width: int) -> Iterator[tuple[slice, Floats]]:
        """Every fit's predictions, for blocks of rows whose work takes `width` cells each."""
        predict = quietly(self.fits.predictor, table, self.kind)
        with progress(len(table), "Predicting") as advance:
            for rows in blocks(len(table), width, BLOCK_CELLS // 2):
                yield rows, predict(rows)
                advance(rows.stop - rows.start)


def require_out_of_bag(scheme: Scheme, function: str) -> None:
    """Raise for a bootstrap that draws new outcomes, and so holds no rows out."""
    if scheme.unit == "model":
        raise TidyuqError(
            f"`{function}` needs rows that a fit has not seen, and these resamples "
            f"({scheme.title}) leave none out. Use `bootstraps`."
        )
