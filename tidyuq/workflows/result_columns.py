"""The columns through which a split table shows its `Results`, and the way back from them.

A column belongs to the results that made it. To drop or replace it is to drop or replace those.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from tidyuq._core.attempts import attempt
from tidyuq._core.checks import show, text_table
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._frames import AnyFrame, Name, Names, Table, as_names
from tidyuq.predictions import Classes, Weights
from tidyuq.predictions.columns import CONFIG
from tidyuq.predictions.source import PredictionTable, prediction_table
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.columns import ListColumn
from tidyuq.resampling.table.resamples import Resamples, check_resamples, splits_of, with_columns
from tidyuq.workflows.fit import Fit, check_fit
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.looped import LoopedFits
from tidyuq.workflows.metric_table import MetricTable
from tidyuq.workflows.results import Results

FIT, PREDICTIONS, METRICS, NOTES = ".fit", ".predictions", ".metrics", ".notes"

# Scoring thousands of bootstraps can take far longer than fitting them did.
_BOOTSTRAPS_PRINTED = 25
_CANDIDATES_PRINTED = 10


@dataclass(frozen=True, eq=False)
class _ResultColumn:
    """Makes one column's cells when they are asked for."""

    results: Results
    column: str

    def __call__(self, position: int) -> Fit | dict[str, Fit | None] | AnyFrame | None:
        if self.column != NOTES and self.results.attempts[position].error is not None:
            return None
        if self.column == FIT:
            fits = {
                one.name: _fit_of(cast(Fits, one.source), position)
                for one in self.results.candidates
            }
            return fits if self.results.keys else fits[""]
        one = self.results.take(np.array([position]))
        if self.column == METRICS:
            return MetricTable.of(one, alone=True).frame(summarize=False, with_ids=False)
        return (
            one.note_frame(with_ids=False)
            if self.column == NOTES
            else one.prediction_frame(with_ids=False)
        )

    def preview(self, position: int) -> str:
        attempt = self.results.attempts[position]
        if self.column == NOTES:
            width = 2 + (CONFIG in self.results.keys)
            return f"<DataFrame [{len(self.results.notes(position))} × {width}]>"
        if attempt.error is not None:
            return "None"
        if self.column != FIT:
            return "<DataFrame>"
        return f"<dict [{len(self.results.candidates)}]>" if self.results.keys else "<Fit>"

    def footer(self, positions: Ints) -> list[str]:
        """Each candidate's mean scores, which print below the table."""
        is_bootstrap = self.results.splits.scheme.kind == "bootstrap"
        shown = positions[:_BOOTSTRAPS_PRINTED] if is_bootstrap else positions
        scores = attempt(lambda some: MetricTable.of(self.some(some)), shown).value
        if scores is None:  # `collect_metrics` says why
            return []
        means = {one.metric.name: one.mean(0) for one in scores.scores}
        share = f" of the first {len(shown)} splits" if len(shown) < len(positions) else ""
        keys = {
            name: ["" if one is None else one for one in values]
            for name, values in scores.results.keys.items()
        }
        return [
            f"Mean held-out scores{share}:",
            *text_table(keys | means, _CANDIDATES_PRINTED),
        ]

    def on(self, splits: Splits) -> ListColumn:
        """The column for other splits of the data, such as the original data."""
        if self.column != FIT:
            raise TidyuqError(
                f"Column {show(self.column)} is about the rows left out, so neither it nor "
                "anything made from it has a value on the original data. Use `optimism`, or "
                "bootstrap held-out predictions with `statistics=` a metric."
            )
        return _column(Results.of_fits(self.results.fits.refit(splits)), FIT)

    def some(self, positions: Ints) -> Results:
        # Whole results keep the predictions that they have made.
        is_whole = np.array_equal(positions, np.arange(len(self.results.splits)))
        return self.results if is_whole else self.results.take(positions)


def attach(resamples: Resamples, results: Results, *, with_fits: bool = False) -> Resamples:
    """The table with the columns of these results added, in place of any of the same names."""
    names = [*[FIT] * with_fits, PREDICTIONS, METRICS, NOTES]
    return with_columns(resamples, {name: _column(results, name) for name in names})


def results_in(resamples: Resamples, column: str) -> Results | None:
    """The results behind a column; None if the table lacks it, or the user made it."""
    if column not in resamples:
        return None
    cells, keys = resamples[column].cell, resamples[column].keys
    return cells.some(keys) if isinstance(cells, _ResultColumn) and cells.column == column else None


def results_of(value: object, column: str, argument: str = "x") -> Results:
    """The results behind a column of a split table."""
    resamples = check_resamples(value, argument)
    if (results := results_in(resamples, column)) is not None:
        return results
    if column in resamples:
        raise TidyuqError(
            f"Column {show(column)} of `{argument}` was not made by `fit_resamples` or a "
            f"validation. Read it with `.unnest({show(column)})`."
        )
    raise TidyuqError(
        f"`{argument}` is a split table with no results in a column {show(column)}. Add them with "
        "`.pipe(tq.fit_resamples, workflow)`, and keep that column."
    )


def fitted_results(value: object, argument: str = "fits") -> Results:
    """The results behind the column ``.fit``, which may hold fits that the user made."""
    resamples = check_resamples(value, argument)
    if FIT not in resamples:
        raise TidyuqError(
            f"`{argument}` has no fits. Add them with `.pipe(tq.fit_resamples, workflow)`."
        )
    if (results := results_in(resamples, FIT)) is not None:
        return results.of_one_workflow()
    return Results.of_fits(_users_fits(resamples[FIT], splits_of(resamples)))


def _column(results: Results, name: str) -> ListColumn:
    cells = _ResultColumn(results, name)
    footer = cells.footer if name == METRICS else None
    return ListColumn(cells, np.arange(len(results.splits)), cells.on, cells.preview, footer)


def _fit_of(fits: Fits, position: int) -> Fit | None:
    fit, frame = fits.fit(position), fits.frame
    if fit is None:
        return None
    # Each row once: a bootstrap's copies would pass for repeats in the data.
    trained_on = np.zeros(len(frame.table), bool)
    trained_on[fits.splits[position].analysis_rows] = True
    return Fit(
        replace(fit, training_rows=frame.record_of(np.flatnonzero(trained_on & frame.usable)))
    )


def _users_fits(column: ListColumn, splits: Splits) -> Fits:
    cells = list(column)
    strays = [cell for cell in cells if cell is not None and not isinstance(cell, Fit)]
    fits = [None if cell is None else check_fit(cell) for cell in cells if not strays]
    if not any(fits):
        raise TidyuqError(
            f'Column ".fit" must hold fitted workflows, but holds {show([*strays, None][0])}. Make '
            "them with `workflow.fit`, or wrap other models with `tq.prefit`."
        )
    outcomes = [fit.outcome for fit in fits if fit is not None]
    if not all(outcomes[0].is_like(outcome) for outcome in outcomes):
        raise TidyuqError(
            'The fits in column ".fit" differ in their outcome, its transform or its classes. Use '
            "`fit_resamples`, which settles those on the whole table."
        )
    return LoopedFits.given(fits, splits, partial(_users_fits_on, column))


def _users_fits_on(column: ListColumn, splits: Splits) -> Fits:
    return _users_fits(column.on(splits, FIT), splits)


@prediction_table.register(Resamples)
def _held_out_table(
    data: Resamples,
    truth: Name | None,
    by: Names | None,
    weights: Weights | Name | None,
    argument: str = "data",
) -> PredictionTable:
    results = results_of(data, PREDICTIONS, argument)
    read = results.held_out.predictions
    check_truth(truth, outcome := read.outcome.column)
    weighting = Weights.of(weights, results.splits.table) or read.weighting
    weights = None if weighting is None else weighting.column
    table = Table.of(results.prediction_frame([*as_names(by), *as_names(weights)], with_ids=False))
    if isinstance(read.outcome, Classes) and (read.truth < 0).any():
        # A class that only left-out rows have has no probability, and counts as missing.
        known = read.outcome.labels(np.tile(read.truth, len(results.candidates)))
        table = Table.of(table.assign({outcome: known}))
    return PredictionTable(table, outcome, weighting)


def check_truth(truth: Name | None, outcome: Name) -> None:
    """Raise if `truth` is given and is not the outcome that a result already knows."""
    if truth is not None and truth != outcome:
        raise TidyuqError(
            f"`truth` is {show(truth)}, but the predictions are of {show(outcome)}. Leave it out."
        )
