"""Which of a frame's predictions a plot draws, and the outcomes that go with them."""

import numpy as np

from tidyuq._frames import Labels, Name, Table
from tidyuq._objects import Floats
from tidyuq.predictions.classes import match_class
from tidyuq.predictions.predictions import one_column
from tidyuq.predictions.reading import PREFIX, find_probabilities, implied_labels


def prediction_column(table: Table, truth: Name | None, estimate: Name | None) -> Name:
    """By default ``.pred`` or, for two classes, the event's probability."""
    others = {".pred_class", ".pred_set", ".pred_lower", ".pred_upper"}
    has_probabilities = any(str(one).startswith(PREFIX) for one in set(table.names) - others)
    if estimate is None and ".pred" not in table and has_probabilities:
        source = ".pred_class" if truth is None else table.require(truth, "truth")
        labels = table.labels(source) if source in table else Labels(np.empty(0, np.intp), ())
        labels = labels if labels.present() else implied_labels(table, [], None, labels)
        if len(labels.present()) <= 2:
            found = find_probabilities(table, source, labels, None, None)
            if len(found.classes) == 2:
                only, *_ = found.columns.values()
                return found.columns.get(found.classes.event_name, only)
    return one_column(table, estimate, ".pred")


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
