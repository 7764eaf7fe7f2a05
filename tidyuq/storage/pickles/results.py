"""Split tables, with their mapped columns, fits and validations."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import numpy as np

import tidyuq
from tidyuq._linear.solutions import Solutions
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.intervals.metrics import INTERVAL_METRICS
from tidyuq.metrics.custom import UserFunction, new_metric
from tidyuq.metrics.engine import Metric, MetricSet, metrics_of
from tidyuq.predictions.columns import LEVEL
from tidyuq.predictions.outcome import Numeric
from tidyuq.predictions.predictions import Predictions
from tidyuq.resampling.split import OneSplit, Splits
from tidyuq.resampling.table.columns import (
    ConstantColumn,
    IdColumn,
    ListColumn,
    Recipe,
    split_column,
)
from tidyuq.resampling.table.mapping import Frozen, RowFunction, _Remake
from tidyuq.resampling.table.resamples import Resamples, split_table, with_columns
from tidyuq.storage.pickles.fits import weighting_of
from tidyuq.storage.pickles.upgrades import alias, moved, rebuilt, record, upgrades
from tidyuq.workflows.batched import BatchedFits
from tidyuq.workflows.fit import FittedWorkflow, check_fit
from tidyuq.workflows.fit_splits import fit_splits
from tidyuq.workflows.fits import HeldOut, assessment_rows
from tidyuq.workflows.looped import LoopedFits, _Kept
from tidyuq.workflows.result_columns import attach
from tidyuq.workflows.results import Candidate, Results

moved("metrics.custom.UserFunction", UserFunction)
record("metrics.confusion._ClassRate", "left_out")
moved("metrics.sets.MetricSet", MetricSet)


@upgrades("metrics.engine.Metric")
def _metric(old: Any) -> Metric:
    if isinstance(old.prepare, UserFunction):
        (metric,) = metrics_of(new_metric(old.prepare.function, old.name, type=old.reads))
        return replace(metric, prepare=old.prepare)
    return metrics_of(getattr(tidyuq, old.name))[0]


class StoredCoefficients(BatchedFits):
    """Each split predicts from its coefficients, even for a level that its rows lacked."""

    @cached_property
    def _with_stand_ins(self) -> dict[int, FittedWorkflow]:
        return {}

    def fit(self, position: int) -> FittedWorkflow | None:
        fit = super().fit(position)
        return fit and replace(fit, encoder=self.frame.encoder)


moved("_kernels.solutions.Solutions", Solutions)
record("fitting.fits.HeldOut")
record("fitting.looped._Kept")


@upgrades("fitting.batched.BatchedFits")
def _batched_fits(old: Any) -> BatchedFits:
    return rebuilt(StoredCoefficients, old, **_of_any_fits(old), linear=old.problem.solver())


@upgrades("fitting.looped.LoopedFits")
def _looped_fits(old: Any) -> LoopedFits:
    results = [
        replace(one, value=one.value and _kept(one.value, old.problem.frame, old.splits[at]))
        for at, one in enumerate(old.results)
    ]
    return rebuilt(LoopedFits, old, **_of_any_fits(old), results=results)


def _of_any_fits(old: Any) -> dict[str, Any]:
    prepared = old.problem
    return {
        "prepared": prepared,
        "description": prepared.description,
        "frame": prepared.frame,
        "refit": partial(fit_splits, prepared, old.seed, None),
    }


def _kept(old: Any, frame: ModelFrame, split: OneSplit) -> _Kept:
    held_out = old.held_out and frame.predictions(split.assessment_rows, old.held_out)
    return rebuilt(_Kept, old, fit=old.fit and check_fit(old.fit), held_out=held_out)


def _of_fits(old: Any) -> Results:
    return Results.of_fits(old.fits, old.metrics)


def _of_calibrators(old: Any) -> Results:
    assessed = old.held_out
    table, candidates = assessed.splits.table, []
    for variant in assessed.variants:
        found = variant.predictions
        predictions = rebuilt(
            Predictions,
            found,
            outcome=replace(found.classes or Numeric(), column=assessed.truth),
            weighting=weighting_of(table, assessed.weights),
            table=table,
            rows=assessed.rows,
            columns=found.probability_columns,
        )
        held_out = HeldOut(predictions=predictions, sizes=assessed.sizes)
        candidates.append(Candidate(keys=variant.keys, source=held_out))
    return Results(
        splits=assessed.splits,
        candidates=candidates,
        attempts=old.notes,
        chosen_metrics=assessed.metrics,
    )


def _of_intervals(old: Any) -> Results:
    splits, outcome = old.outer, old.outcome.untransformed
    rows, sizes = assessment_rows(splits, np.array([one.value is None for one in old.results]))
    # Each split has an array of methods × levels × (centre, lower, upper) × rows.
    none = np.empty((len(old.methods), len(old.levels), 3, 0))
    values = np.concatenate([none if one.value is None else one.value for one in old.results], -1)
    truth, candidates = outcome.observed(splits.table)[rows], []
    for method, blocks in zip(old.methods, values, strict=True):
        for level, (centre, lower, upper) in zip(old.levels, blocks, strict=True):
            predictions = Predictions(
                outcome=outcome,
                truth=truth,
                estimates={"numeric": centre, "lower": lower, "upper": upper},
                level=level,
                table=splits.table,
                rows=rows,
            )
            held_out = HeldOut(predictions=predictions, sizes=sizes)
            candidates.append(Candidate(keys={".method": method, LEVEL: level}, source=held_out))
    notes = [replace(one, value=None) for one in old.results]
    return Results(
        splits=splits, candidates=candidates, attempts=notes, chosen_metrics=INTERVAL_METRICS
    )


# A result's columns held these bound methods of it.
_METHODS = ("preview", "on", "_unless_failed", "_predictions_of", "_metrics_of", "_note_frame_of")
_RESULTS: dict[type, Callable[[Any], Results]] = {
    record("fitting.resample_fits.FitResult", *_METHODS): _of_fits,
    record("calibration.validate.Validation", *_METHODS): _of_calibrators,
    record("comparison.interval_results.IntervalResult", *_METHODS): _of_intervals,
}
_Redo = record("fitting.results._Redo")
_Stacked = record("resampling.unnest.Stacked", "preview")
record("fitting.resample_fits._FitCells")
record("fitting.assessed.Assessed")
record("fitting.assessed.Variant")
record("metrics.predictions.Predictions")
record("resampling.snapshot.Snapshot")
alias("resampling.columns.split_column", split_column)
moved("resampling.columns.IdColumn", IdColumn)
moved("resampling.columns.ConstantColumn", ConstantColumn)
moved("resampling.mapping.RowFunction", RowFunction)


def _columns_of(result: Any) -> dict[str, ListColumn]:
    """Today's columns for an old result. They are made once, so that all share one `Results`."""
    if not hasattr(result, "columns"):
        build = _RESULTS[type(result)]
        results = build(result)
        bare = split_table(results.splits.table, results.splits.scheme, results.splits.numbers)
        table = attach(bare, results, with_fits=build is _of_fits)
        result.columns = {name: table[name] for name in table.columns if name not in bare}
    return dict(result.columns)


def _recipe(old: Any) -> Recipe | None:
    return _columns_of(old.redo.__self__)[old.column].recipe if isinstance(old, _Redo) else old


@upgrades("resampling.columns.ListColumn")
def _column(old: Any) -> ListColumn:
    cell, keys = old.cell, old.keys
    if isinstance(old.preview, partial):  # a result's method, with the column's name
        method: Any = old.preview.func
        result, (name,) = method.__self__, old.preview.args
        return replace(_columns_of(result)[name], keys=keys)
    if isinstance(cell, _Stacked):
        return ListColumn.of([_stacked_frame(cell, key) for key in keys.tolist()], old.recipe)
    if isinstance(splits := getattr(cell, "__self__", None), Splits):
        return replace(split_column(splits), keys=keys)
    return rebuilt(ListColumn, old)


def _stacked_frame(stacked: Any, key: int) -> Any:
    """A column of frames of one size was held as their columns, end to end."""
    if key in stacked._given:
        return stacked._given[key]
    rows = key * stacked.size + np.arange(stacked.size)
    return stacked.backend.build({name: values[rows] for name, values in stacked.columns.items()})


@upgrades("resampling.mapping._Remake")
def _remake(old: Any) -> _Remake:
    function, snapshot = old.expression.function, old.snapshot
    if snapshot is not None:
        # It holds the values that the function's variables had when the column was made.
        function = FunctionType(
            function.__code__,
            function.__globals__ | snapshot.variables,
            argdefs=function.__defaults__,
            closure=snapshot.cells,
            kwdefaults=function.__kwdefaults__,
        )
    return rebuilt(
        _Remake,
        old,
        columns=old.expression.columns,
        call=Frozen.of((function, old.expression.kwargs)),
        inputs=tuple(map(_recipe, old.inputs)),
    )


@upgrades("resampling.resamples.Resamples")
def _resamples(old: Any) -> Resamples:
    table = split_table(old.splits.table, old.splits.scheme, old.splits.numbers)
    table = with_columns(table, old.cells)
    if old.result is None or not len(table):
        return table
    # A result outlived `select` in 0.4.0, whereas now it lives in its columns.
    columns = _columns_of(old.result)
    return with_columns(table, {name: columns[name] for name in columns if name not in table})
