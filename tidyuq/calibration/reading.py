"""Reading a pool of predictions from a frame, or from `fit_resamples`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tidyuq._checks import listing
from tidyuq._frames import Name, Table, as_names, complete_rows, refuse_mixture
from tidyuq._objects import Floats
from tidyuq.calibration.columns import SCORE, Columns, MarginColumns, NumberColumn, find_margins
from tidyuq.calibration.method import Method
from tidyuq.calibration.pool import Pool, Request
from tidyuq.errors import TidyuqError
from tidyuq.predictions.outcome import prediction_columns
from tidyuq.predictions.predictions import (
    Predictions,
    PredictionType,
    is_missing,
    read_predictions,
    refuse_measurements,
)
from tidyuq.predictions.reading import PREFIX, ProbabilityColumns
from tidyuq.workflows.collect import check_truth
from tidyuq.workflows.fit_resamples import FitResult


def pool_of_frame(
    table: Table, request: Request, methods: Sequence[Method], *, with_class: bool = False
) -> Pool:
    """The frame's own prediction columns. With `with_class`, also `.pred_class` if it is there."""
    if request.truth is None:
        raise TidyuqError(
            "`truth` is missing. Name the column of observed outcomes, or pass a "
            "`fit_resamples` result."
        )
    truth, rows = table.require(request.truth, "truth"), np.arange(len(table))
    refuse_mixture(table, request.by)
    if any(method.reads_margins for method in methods) or _holds_margins(table, request):
        return Pool(table, rows, *_read_margins(table, truth, request), may_repeat_rows=False)
    only_numbers = {method.serves for method in methods} == {("numbers",)}
    types: list[PredictionType] = ["prob"]
    if only_numbers or _holds_regression(table, truth, request):
        types = ["numeric"]
    elif with_class and ".pred_class" in table:
        types.append("class")
    read, _ = read_predictions(
        table, truth, request.estimate, types, event=request.event, weights=request.weights
    )
    columns = read.probability_columns or NumberColumn(read.sources["numeric"][0])
    return Pool(table, rows, read, columns, may_repeat_rows=False)


def pool_of_fits(result: FitResult, request: Request, methods: Sequence[Method]) -> Pool:
    """The held-out predictions of all splits, end to end."""
    assessed, table = result.assessed, result.splits.table
    check_truth(request.truth, assessed.truth)
    read = assessed.variants[0].predictions
    if (weights := table.weights(request.weights)) is not None:
        read = replace(read, weights=weights[assessed.rows])
    columns: Columns = NumberColumn(".pred")
    if read.classes is not None:
        classes = read.classes if request.event is None else read.classes.with_event(request.event)
        estimates = dict(read.estimates)
        only_margins = "score" in result.fits.held_out.estimates and "prob" not in estimates
        if only_margins or any(method.reads_margins for method in methods):
            sign = 1 if classes.event == read.classes.event else -1
            estimates["score"] = sign * _held_out_margins(result)
            columns = MarginColumns(classes, {read.classes.event_name: SCORE})
        elif "prob" in estimates:
            named = dict(zip(classes.names, classes.columns, strict=True))
            columns = ProbabilityColumns(classes, named)
        else:
            raise TidyuqError(
                "The model gives no probabilities, and no margin for two classes. Use a model "
                "that has `predict_proba`, or pass a frame with a `.score_<class>` column for each."
            )
        is_asked = request.event is not None
        read = replace(read, estimates=estimates, classes=classes, asks_for_event=is_asked)
    known = prediction_columns(read.take(slice(0)).estimates, read.classes)
    if strays := [name for name in as_names(request.estimate) if name not in known]:
        raise TidyuqError(
            f"`estimate` has {listing(strays)}, but a `fit_resamples` result knows its own "
            "predictions. Leave it out."
        )
    return Pool(table, assessed.rows, read, columns)


def _held_out_margins(result: FitResult) -> Floats:
    assessed, fits = result.assessed, result.fits
    if "score" in fits.held_out.estimates:
        return fits.held_out.estimates["score"]
    # Beside probabilities, margins are not kept.
    margins = np.empty(len(assessed.rows))
    for position in np.flatnonzero(assessed.sizes).tolist():
        fit, entries = fits.fit(position), assessed.entries(position)
        if fit is None or "score" not in fit.fitted.types:
            raise TidyuqError(
                '`scale="score"` needs the margin of a two-class model, which this one does not '
                "give. Leave out `scale`, or pass a frame with a `.score_<class>` column for each."
            )
        margins[entries] = fits.prepared.predict(fit, assessed.rows[entries], ["score"])["score"]
    return margins


def _read_margins(table: Table, truth: Name, request: Request) -> tuple[Predictions, MarginColumns]:
    labels = table.labels(truth)
    refuse_measurements(truth, labels.present(), "truth", "Are the arguments swapped?")
    found = find_margins(table, truth, labels, request.estimate, request.event)
    y, margins = labels.recode(found.classes.names), found.read(table)
    weights = table.weights(request.weights)
    arrays = {truth: y, next(iter(found.columns.values())): margins, request.weights: weights}
    complete_rows(
        {name: is_missing(one) for name, one in arrays.items() if one is not None}, len(y)
    )
    return Predictions(y, {"score": margins}, found.classes, weights), found


def _holds_margins(table: Table, request: Request) -> bool:
    """Whether the columns that are named, or else all the predictions, are called margins."""
    names = [str(name) for name in as_names(request.estimate)] or [
        str(name)
        for name in table.names
        if str(name).startswith((".pred", SCORE)) and name != ".pred_class"
    ]
    return bool(names) and all(name == SCORE or name.startswith(f"{SCORE}_") for name in names)


def _holds_regression(table: Table, truth: Name, request: Request) -> bool:
    """Whether the predictions are numbers, for a method that could take probabilities too."""
    names = as_names(request.estimate)
    if request.event is not None or table.kind(truth) != "number":
        return False
    if not names:
        prefixed = {name for name in table.names if str(name).startswith(PREFIX)}
        if ".pred" not in table or prefixed <= {".pred_lower", ".pred_upper"}:
            return ".pred" in table
    elif len(names) > 1:
        return False
    y = table.numbers(truth)
    return bool(((y > np.fmin.reduce(y)) & (y < np.fmax.reduce(y))).any())
