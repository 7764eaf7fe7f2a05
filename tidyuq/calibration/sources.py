"""Where a diagnostic finds its predictions: in a frame, or in a result."""

from dataclasses import dataclass

import numpy as np

from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq.errors import TidyuqError
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.collect import check_truth, result_of


@dataclass(frozen=True, eq=False)
class PredictionSource:
    """A table of predictions with its outcome and weight columns."""

    table: Table
    truth: Name
    weights: Name | None


def prediction_source(
    data: Frame | Resamples, truth: Name | None, by: Names | None, weights: Name | None
) -> PredictionSource:
    """A frame as it is, or a result's held-out predictions.

    A row that several splits predict keeps all its predictions, each with weight 1/count.
    """
    if not isinstance(data, Resamples):
        table = Table.of(data)
        if truth is None:
            raise TidyuqError("`truth` is missing. Name the column of observed outcomes.")
        return PredictionSource(table, table.require(truth, "truth"), weights)
    assessed = result_of(data, "data").assessed
    check_truth(truth, assessed.truth)
    weights = assessed.weights if weights is None else weights
    table = Table.of(assessed.prediction_frame([*as_names(by), *as_names(weights)], with_ids=False))
    read = assessed.variants[0].predictions
    if read.classes is not None and (read.truth < 0).any():
        # A class that only left-out rows have has no probability, and counts as missing.
        known = read.classes.labels(np.tile(read.truth, len(assessed.variants)))
        table = Table.of(table.assign({assessed.truth: known}))
    counts = np.bincount(assessed.rows)[assessed.rows]
    if (counts == 1).all():
        return PredictionSource(table, assessed.truth, weights)
    case_weights = table.weights(weights)
    shares = np.tile(1 / counts, len(assessed.variants)) * (
        1 if case_weights is None else case_weights
    )
    return PredictionSource(Table.of(table.assign({".weight": shares})), assessed.truth, ".weight")
