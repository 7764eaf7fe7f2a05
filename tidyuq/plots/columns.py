"""Which of a frame's predictions a plot draws, and the outcomes that go with them."""

import numpy as np

from tidyuq._frames import Name, Table
from tidyuq._objects import Floats
from tidyuq.predictions.classes import match_class
from tidyuq.predictions.columns import NUMBER, PREFIX
from tidyuq.predictions.finding import (
    class_labels,
    find_probabilities,
    has_probabilities,
    one_column,
)


def prediction_column(table: Table, truth: Name | None, estimate: Name | None) -> Name:
    """By default ``.pred`` or, for two classes, the event's probability."""
    if estimate is None and NUMBER not in table and has_probabilities(table):
        source, labels = class_labels(table, truth, None, None)
        if len(labels.present()) <= 2:
            found = find_probabilities(table, source, labels, None, None)
            if len(found.classes) == 2:
                return found.by_class.get(found.classes.event_name, found.names[0])
    return one_column(table, estimate, NUMBER)


def class_of(table: Table, truth: Name | None, column: Name) -> str | None:
    """The class that a column holds the probability of, if it does."""
    if not str(column).startswith(PREFIX):
        return None
    name = str(column).removeprefix(PREFIX)
    if truth is not None:
        return match_class(name, table.labels(truth).names)
    # With no outcomes, only its values tell a probability from a name such as `.pred_forest`.
    values = table.numbers(column)
    return None if ((values < 0) | (values > 1)).any() else name


def outcomes(table: Table, truth: Name, event: str | None) -> Floats:
    """The outcomes as numbers; for a class, 1 where it occurred."""
    if event is None:
        return table.numbers(truth)
    labels = table.labels(truth)
    return np.where(labels.codes < 0, np.nan, labels.recode([event]) == 0)
