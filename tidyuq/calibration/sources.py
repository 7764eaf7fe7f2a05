"""Where a diagnostic finds its predictions: in a frame, or in a result."""

from dataclasses import dataclass

import numpy as np

from tidyuq._frames import Frame, Name, Names, Table, as_names
from tidyuq.errors import TidyuqError
from tidyuq.predictions import Classes, Weights
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.collect import check_truth
from tidyuq.workflows.result_columns import PREDICTIONS, results_of


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """A table of predictions with its outcome and weight columns."""

    table: Table
    truth: Name
    weights: Name | None


def prediction_table(
    data: Frame | Resamples, truth: Name | None, by: Names | None, weights: Name | None
) -> PredictionTable:
    """A frame as it is, or a result's held-out predictions.

    A row that several splits predict keeps all its predictions, each with weight 1/count.
    """
    if not isinstance(data, Resamples):
        table = Table.of(data)
        if truth is None:
            raise TidyuqError("`truth` is missing. Name the column of observed outcomes.")
        return PredictionTable(table, table.require(truth, "truth"), weights)
    results = results_of(data, PREDICTIONS, "data")
    read, rows = results.held_out.predictions, results.held_out.rows
    check_truth(truth, outcome := read.outcome.column)
    weighting = Weights.of(weights) or read.weighting
    weights = None if weighting is None else weighting.column
    table = Table.of(results.prediction_frame([*as_names(by), *as_names(weights)], with_ids=False))
    if isinstance(read.outcome, Classes) and (read.truth < 0).any():
        # A class that only left-out rows have has no probability, and counts as missing.
        known = read.outcome.labels(np.tile(read.truth, len(results.candidates)))
        table = Table.of(table.assign({outcome: known}))
    counts = np.bincount(rows)[rows]
    if (counts == 1).all():
        return PredictionTable(table, outcome, weights)
    shares = np.tile(1 / counts, len(results.candidates)) * (
        1 if weighting is None else weighting.read(table)
    )
    return PredictionTable(Table.of(table.assign({".weight": shares})), outcome, ".weight")
