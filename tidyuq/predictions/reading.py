"""The one reader: from a frame's prediction columns to `Predictions`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats
from tidyuq._frames import Labels, Name, Names, Table
from tidyuq.predictions.classes import (
    Classes,
    class_name,
    refuse_measurements,
    stand_in,
    with_second_class,
)
from tidyuq.predictions.columns import (
    CLASS,
    EQUIVOCAL,
    NUMBER,
    ClassColumns,
    NumberColumn,
    ProbabilityColumns,
    bound_names,
    inherited_event,
)
from tidyuq.predictions.finding import (
    class_labels,
    find_probabilities,
    find_scores,
    one_column,
    usual_type,
)
from tidyuq.predictions.outcome import Estimates, PredictionType
from tidyuq.predictions.predictions import Predictions
from tidyuq.predictions.weights import Weights


def read_predictions(
    table: Table,
    truth: Name,
    estimate: Names | None,
    types: Collection[PredictionType],
    *,
    event: object = None,
    weights: Weights | Name | None = None,
) -> Predictions:
    """The outcomes and the predictions of these types in every row, missing values included.

    Numbers may be the frame's own memory: take rows of them before keeping them.
    """
    truth, weighting = table.require(truth, "truth"), Weights.for_assessing(weights, table)
    values = None if weighting is None else weighting.read(table)
    if "numeric" in types:
        column = NumberColumn(one_column(table, estimate, NUMBER), truth)
        read = replace(column.predictions(table), truth=table.numbers_in_place(truth)[0])
    else:
        read = _read_classes(table, truth, estimate, types, event, values)
    return replace(read, weights=values, weighting=weighting, asks_for_event=event is not None)


def read_new_predictions(
    table: Table, truth: Name | None, estimate: Names | None, kind: PredictionType, event: object
) -> Predictions:
    """The predictions of a frame that may have no outcomes. `truth` only shows the classes."""
    if kind == "numeric":
        return NumberColumn(one_column(table, estimate, NUMBER)).predictions(table)
    source, labels = class_labels(table, truth, estimate, event)
    refuse_measurements(source, labels.present(), "truth", "Name probabilities with `estimate=`.")
    find = find_scores if kind == "score" else find_probabilities
    found = find(table, source, labels, estimate, event)
    names = found.classes.names
    unnamed = {stand_in(name) for name in names} & set(names) - {*labels.names, *found.by_class}
    if unnamed:
        raise TidyuqError(
            f"Nothing in `data` names the class besides {listing(set(names) - unnamed)}. Add its "
            "`.pred_<class>` column, or name a column that has both classes with `truth=`."
        )
    read = Predictions.of_new_rows(found.classes, {kind: found.read(table)}, table)
    return replace(read, columns=found)


def read_any_predictions(
    table: Table,
    truth: Name | None,
    estimate: Names | None,
    event: object,
    weights: Weights | Name | None,
) -> Predictions:
    """All that a frame predicts, of whichever type."""
    kind = usual_type(table, truth, estimate, event)
    if truth is None:
        read = read_new_predictions(table, None, estimate, kind, event)
    else:
        read = read_predictions(table, truth, estimate, [kind], event=event, weights=weights)
    return with_bounds(with_decisions(read))


def with_decisions(predictions: Predictions) -> Predictions:
    """With the predicted classes and the equivocal marks of its frame, where that has them."""
    table, classes = predictions.own_table, predictions.outcome
    if not isinstance(classes, Classes):
        return predictions
    if CLASS in table:
        labels = table.labels(CLASS)
        predictions = replace(predictions, outcome=classes.like(labels))
        predictions = predictions.with_estimates({"class": labels.recode(classes.names)})
    return with_equivocal(predictions)


def with_equivocal(predictions: Predictions) -> Predictions:
    """With the equivocal marks of its frame, if that has them."""
    table = predictions.own_table
    return predictions.with_estimates(
        {"equivocal": equivocal_rows(table)} if EQUIVOCAL in table else {}
    )


def equivocal_rows(table: Table) -> Bools:
    """The rows that a frame marks as too close to call."""
    if EQUIVOCAL not in table:
        return np.zeros(len(table), bool)
    return np.asarray(table.numbers_in_place(EQUIVOCAL)[0] == 1)


def with_bounds(predictions: Predictions) -> Predictions:
    """With the bounds that its frame has for a number, or for a probability of two classes."""
    table, columns = predictions.own_table, predictions.columns
    if isinstance(columns, NumberColumn) and all(end in table for end in bound_names(columns.name)):
        lower, upper = table.matrix(bound_names(columns.name), allow_infinite=True).T
        return predictions.with_estimates({"lower": lower, "upper": upper})
    if not isinstance(columns, ProbabilityColumns) or len(classes := columns.classes) != 2:
        return predictions
    for label in sorted(columns.by_class, key=lambda label: label != classes.event_name):
        if all(end in table for end in bound_names(columns.by_class[label])):
            ends = np.clip(table.matrix(bound_names(columns.by_class[label])).T, 0, 1)
            lower, upper = ends if label == classes.event_name else 1 - ends[::-1]
            found = classes.bounded(predictions.estimates["prob"][:, classes.event], lower, upper)
            return predictions.with_estimates({"lower": found["lower"], "upper": found["upper"]})
    return predictions


def _read_classes(
    table: Table,
    truth: Name,
    estimate: Names | None,
    types: Collection[PredictionType],
    event: object,
    weights: Floats | None,
) -> Predictions:
    labels = _of_weighted_rows(table.labels(truth), weights)
    observed = labels.present()
    if not observed:
        raise TidyuqError(f"Column {show(truth)} (`truth`) has only missing values. Fill it in.")
    refuse_measurements(truth, observed, "truth", "Is this a regression, or are arguments swapped?")
    estimates: Estimates = {}
    found: ClassColumns | None = None
    if "prob" in types or "score" in types:
        find = find_probabilities if "prob" in types else find_scores
        found = find(table, truth, labels, estimate, event)
        classes, estimates[found.type] = found.classes, found.read(table)
    if "class" in types:
        column = one_column(table, None if found else estimate, CLASS)
        predicted = _of_weighted_rows(table.labels(column), weights)
        refuse_measurements(column, predicted.present(), "estimate", "Name predicted classes.")
        if found is None:
            event = inherited_event(table, event)
            names = _classes_in_use(truth, labels, column, predicted)
            classes = Classes.of(
                labels, with_second_class(labels, names, event), event, column=truth
            )
        respelt = tuple(class_name(level, classes.template) for level in predicted.levels)
        codes = Labels(predicted.codes, respelt).recode(classes.names)
        strays = np.flatnonzero((codes < 0) & (predicted.codes >= 0))
        if len(strays):
            raise TidyuqError(
                f"Column {show(column)} holds {listing(predicted[strays].present())}, "
                f"but the classes are {listing(classes.names)}. Spell them the same."
            )
        estimates["class"] = codes
    read = Predictions(classes, labels.recode(classes.names), estimates, table=table, columns=found)
    return with_equivocal(replace(read, class_column=column)) if "class" in types else read


def _of_weighted_rows(labels: Labels, weights: Floats | None) -> Labels:
    """Rows of weight 0 count as deleted, so they borrow a class and bring none of their own."""
    if weights is None or weights.all():
        return labels
    borrowed = labels.codes[weights > 0].max()
    return labels.with_codes(np.where(weights == 0, borrowed, labels.codes))


def _classes_in_use(truth_name: Name, truth: Labels, column: Name, predicted: Labels) -> list[str]:
    """The classes that are observed or predicted."""
    seen = truth.present_names()
    guessed = dict.fromkeys(class_name(level, truth) for level in predicted.present())
    others = [name for name in guessed if name not in seen]
    respelt = {name.strip().lower() for name in seen} & {name.strip().lower() for name in others}
    declared = set(others) <= set(truth.names)
    if respelt or (len(seen) > 1 and len(others) == len(guessed) and not declared):
        raise TidyuqError(
            f"Column {show(truth_name)} has the classes {listing(seen)}, but {show(column)} has "
            f"{listing(others)}. Spell them the same."
        )
    return seen + others
