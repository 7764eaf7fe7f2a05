"""A workflow's fit to the data, beside its fits to the bootstrap resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tidyuq._frames import Table
from tidyuq._kernels.segments import BLOCK_CELLS, blocks
from tidyuq._objects import Floats
from tidyuq._parallel import progress
from tidyuq.bootstrap.values import quietly
from tidyuq.predictions import Predictions
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fits import Fits, SplitModels


@dataclass(frozen=True, eq=False)
class Refits:
    """The models alone, with none of their data."""

    original: FittedWorkflow
    models: SplitModels

    @classmethod
    def of(cls, fits: Fits) -> Self:
        models, original = fits.models(), fits.refit(fits.splits.apparent()).fit(0)
        assert original is not None  # `refit` raises if its only fit fails
        return cls(original, models)

    @property
    def predicts_counts(self) -> bool:
        return self.original.fitted.family == "poisson"

    def centre(self, table: Table) -> Predictions:
        """The original fit's numbers or probabilities, on the model's scale."""
        return self.original.predictions(table, [self.original.outcome.main_type])


def replicate_predictions(
    models: SplitModels, table: Table, width: int
) -> Iterator[tuple[slice, Floats]]:
    """Every model's predictions, for blocks of rows whose work takes `width` cells each."""
    predict = quietly(models.predictor, table, models.outcome.main_type)
    with progress(len(table), "Predicting") as advance:
        for rows in blocks(len(table), width, BLOCK_CELLS // 2):
            yield rows, predict(rows)
            advance(rows.stop - rows.start)
