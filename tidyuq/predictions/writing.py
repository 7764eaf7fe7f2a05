"""The one writer: from `Predictions` to columns, and what becomes of a frame's earlier ones."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tidyuq._core.arrays import distinct_marks, spans_of
from tidyuq._core.checks import refuse_clashes, show
from tidyuq._core.errors import warn
from tidyuq._core.objects import Bools
from tidyuq._frames import Labels, Name, Table
from tidyuq.predictions.classes import Classes, conventional_event, match_class
from tidyuq.predictions.columns import (
    CLASS,
    EQUIVOCAL,
    EVENT,
    LEVEL,
    NUMBER,
    PREFIX,
    SCORE,
    SET,
    SET_SIZE,
    SIDE,
    WARM_UP,
    ClassColumns,
    Columns,
    ProbabilityColumns,
    ScoreColumns,
    bound_names,
)
from tidyuq.predictions.outcome import Outcome, is_missing
from tidyuq.predictions.predictions import Predictions


def prediction_columns(predictions: Predictions) -> dict[Name, Any]:
    """The predictions in the outcome's own units, by column, in the order of their estimates."""
    predictions = predictions.expressed_as(predictions.outcome.untransformed)
    if isinstance(predictions.outcome, Classes):
        columns = _class_columns(predictions, predictions.outcome)
    else:
        name = predictions.columns.names[0] if predictions.columns else NUMBER
        names = dict(zip(("numeric", "lower", "upper"), (name, *bound_names(name)), strict=True))
        columns = {names[kind]: one for kind, one in predictions.estimates.items() if kind in names}
    if predictions.level is not None:
        columns[LEVEL] = np.full(len(predictions), predictions.level)
    if predictions.side != "both" and "lower" in predictions.estimates:
        columns[SIDE] = Labels.constant(predictions.side, len(predictions))
    return columns


def _class_columns(predictions: Predictions, classes: Classes) -> dict[Name, Any]:
    estimates, place = predictions.estimates, predictions.columns
    place = place if isinstance(place, ProbabilityColumns) else ProbabilityColumns.usual(classes)
    codes = {name: classes.names.index(label) for label, name in place.by_class.items()}
    columns: dict[Name, Any] = {}
    for kind, values in estimates.items():
        if kind == "class":
            columns[CLASS] = classes.labels(values)
        elif kind == "prob":
            columns |= {name: values[:, code] for name, code in codes.items()}
        elif kind == "lower":
            refuse_clashes(codes, [end for name in codes for end in bound_names(name)])
            for name, code in codes.items():
                trio = (estimates[one][:, code] for one in ("prob", "lower", "upper"))
                columns |= dict(zip([name, *bound_names(name)], trio, strict=True))
        elif kind == "score" and values.ndim == 1:
            columns[SCORE] = values
    # The column carries the event on to metrics and calibrators, through any file or library.
    if SCORE in columns or (
        columns and (classes.event_was_given or not _goes_without_saying(classes))
    ):
        columns[EVENT] = Labels.constant(classes.event_name, len(predictions))
    if "equivocal" in estimates:
        columns[EQUIVOCAL] = estimates["equivocal"]
    if "set" in estimates:
        columns |= _set_columns(estimates["set"] > 0, is_missing(estimates["set"]), classes)
    return columns


def _set_columns(members: Bools, missing: Bools, classes: Classes) -> dict[Name, Any]:
    values = classes.values
    codes, examples = distinct_marks(members)
    chosen = np.ascontiguousarray(members)[examples]
    held = tuple(np.array(values, object)[np.flatnonzero(chosen) % len(values)].tolist())
    distinct = [held[span] for span in spans_of(chosen.sum(axis=1).tolist())]
    sizes = tuple(range(len(values) + 1))
    # The full set comes first so that the column's dtype never depends on the rows.
    return {
        SET: Labels(np.where(missing, -1, codes + 1), (tuple(values), *distinct)),
        SET_SIZE: Labels(np.where(missing, -1, members.sum(axis=1)), sizes),
    }


def without_last_prediction(
    table: Table, new: Mapping[Name, Any], outcome: Outcome, inputs: Collection[Name] = ()
) -> Table:
    """`table` less those columns of an earlier prediction that `new` does not overwrite.

    The model's `inputs` stay, and so does any other column whose name starts with `.pred_`.
    """
    classes = set(outcome.names) if isinstance(outcome, Classes) else set()
    classes |= set(table.labels(CLASS).names) if CLASS in table else set()
    estimates = [NUMBER, *(PREFIX + name for name in classes)]
    last = {*estimates, *(end for name in estimates for end in bound_names(name))}
    last |= {LEVEL, SIDE, SET, SET_SIZE, WARM_UP}
    if not _only_adds_bounds(table, new):
        last |= {CLASS, EVENT, EQUIVOCAL, *[SCORE] * (EVENT in table)}
    return _without(table, last - {*new, *inputs})


def _only_adds_bounds(table: Table, new: Mapping[Name, Any]) -> bool:
    """Whether these are bounds for the probabilities that the table has, whose decisions hold."""
    bounded = [name for name in new if name != NUMBER and bound_names(name)[0] in new]
    return bool(bounded) and all(
        name in table and np.allclose(table.numbers(name), new[name], equal_nan=True)
        for name in bounded
    )


def without_last_bounds(table: Table, new: Collection[Name], *, are_mapped: bool) -> Table:
    """`table` less the bounds and sets that calibration outdates. Mapped bounds keep a level."""
    last = {SET, SET_SIZE, WARM_UP, *(end for name in new for end in bound_names(name))}
    return _without(table, (last if are_mapped else last | {LEVEL, SIDE}) - {*new})


def _without(table: Table, dropped: Collection[Name]) -> Table:
    kept = [name for name in table.names if name not in dropped]
    return table if len(kept) == len(table.names) else table.select(kept)


def with_event(
    new: Mapping[Name, Any], table: Table, columns: Columns, *, keeps_table: bool
) -> dict[Name, Any]:
    """New columns, with ``.event`` where later steps could take another than the given one.

    An event that goes without saying adds no column.
    """
    results = {name: values for name, values in new.items() if name != EVENT}
    if not isinstance(columns, ClassColumns):
        return results
    classes = columns.classes
    event, stated = classes.event_name, _stated_events(table, classes)
    if stated and not classes.event_was_given:
        return results
    if _goes_without_saying(classes) and stated <= {event}:
        return results
    if SCORE in results or (keeps_table and SCORE in table):
        # `.event` also says which class `.score` is for, and another class would flip its sign.
        scores = columns.by_class if isinstance(columns, ScoreColumns) else {}
        owners = stated or {label for label, name in scores.items() if name == SCORE}
        if others := owners - {event}:
            warn(
                f"Column {show(SCORE)} is a score for {show(min(others))}, so `.event` cannot "
                f"hand on the calibrator's event. Give `event={show(event)}` to later steps, or "
                "to the workflow."
            )
            return results
    return {**results, EVENT: Labels.constant(event, len(table))}


def _stated_events(table: Table, classes: Classes) -> set[str]:
    stated = table.labels(EVENT).present_names() if EVENT in table else []
    return {match_class(name, classes.names) or name for name in stated}


def _goes_without_saying(classes: Classes) -> bool:
    """Whether the names alone lead to the event, once a file has lost their order and dtype."""
    if len(classes) != 2:
        return not classes.event_was_given or classes.event_name == min(classes.names)
    firsts = {min(classes.names)}
    with suppress(ValueError):
        firsts.add(min(classes.names, key=float))
    usual = conventional_event(classes.names)
    return classes.event_is_usual and {classes.event_name} == ({usual} if usual else firsts)
