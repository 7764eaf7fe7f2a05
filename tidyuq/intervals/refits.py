"""What bootstrap intervals share: the fit to all the data, and the fits to its resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.attempts import quietly
from tidyuq._core.objects import Floats
from tidyuq._core.parallel import progress
from tidyuq._frames import Table
from tidyuq.inference.confidence import check_bootstraps
from tidyuq.predictions import Predictions
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fit import FittedWorkflow
from tidyuq.workflows.fits import Fits, SplitModels, succeeded
from tidyuq.workflows.result_columns import fitted_results


@dataclass(frozen=True, eq=False)
class Refits:
    """The fit to all the data and the bootstrap fits, without their rows."""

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

    @property
    def scale(self) -> str:
        """The scale on which a band keeps within the range of the predictions."""
        if self.models.outcome.mode == "classification":
            return "logit"
        return "log" if self.original.least == 0 else "plain"

    def centre(self, table: Table) -> Predictions:
        """The original fit's numbers or probabilities, on the model's scale."""
        kind = self.original.outcome.main_type
        return self.original.predictions(table, [kind]).only(kind)  # steps add other types


def replicate_predictions(
    models: SplitModels, table: Table, width: int
) -> Iterator[tuple[slice, Floats]]:
    """Every model's predictions, for blocks of rows whose work takes `width` cells each."""
    predict = quietly(models.predictor, table, models.outcome.main_type)
    with progress(len(table), "Predicting") as advance:
        for rows in blocks(len(table), width, BLOCK_CELLS // 2):
            yield rows, predict(rows)
            advance(rows.stop - rows.start)


def bootstrap_fits(fits: Resamples) -> Fits:
    """Those that succeeded, of a user's result."""
    results = fitted_results(fits)
    check_bootstraps(fits)
    return succeeded(results.fits)
