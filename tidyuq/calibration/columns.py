"""Where in a frame a calibrator finds its scores, and where it puts its results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Labels, Name, Names, Table, as_names
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.predictions.classes import Classes, match_class
from tidyuq.predictions.predictions import one_column
from tidyuq.predictions.reading import PREFIX, ProbabilityColumns, inherited_event, two_classes

SCORE = ".score"


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """The predictions of a regression."""

    name: Name


@dataclass(frozen=True, eq=False)
class MarginColumns:
    """Which column holds which class's unbounded score. One is enough for two classes."""

    classes: Classes
    columns: Mapping[str, Name]

    def read(self, table: Table) -> Floats:
        """The event's margin or, for several classes, all of theirs."""
        labels, names = list(self.columns), list(self.columns.values())
        values = table.matrix(names)
        values[np.isnan(values).any(axis=1)] = np.nan
        if len(self.classes) > 2:
            return values[:, [labels.index(label) for label in self.classes.names]]
        # A workflow says in `.event` which class its `.score` is for.
        if names == [SCORE] and (owner := inherited_event(table, None)) is not None:
            labels = [self.classes.with_event(owner).event_name]
        signs = [1.0 if label == self.classes.event_name else -1.0 for label in labels]
        return np.asarray(values @ signs)


Columns: TypeAlias = NumberColumn | MarginColumns | ProbabilityColumns


def find_margins(
    table: Table, truth_name: Name, truth: Labels, estimate: Names | None, event: object
) -> MarginColumns:
    """One column for the event, or one for each class, matched by name."""
    event, seen = inherited_event(table, event), truth.present_names()
    names = [table.require(name, "estimate") for name in as_names(estimate)]
    names = names or [name for name in table.names if str(name).startswith(f"{SCORE}_")]
    if len(names) < 2:
        column = one_column(table, names or None, SCORE)
        owner = _owner(column, seen)
        classes = two_classes(truth_name, truth, column, owner if event is None else event)
        return MarginColumns(classes, {owner or classes.event_name: column})
    labels = [_owner(name, truth.names) or _suffix(name) for name in names]
    if not set(seen) <= set(labels) or len(set(labels)) < len(labels):
        raise TidyuqError(
            f"Column {show(truth_name)} has the classes {listing(seen)}, but the scores are "
            f"{listing(names)}. Name one column for each class, as in {show(f'{SCORE}_{seen[0]}')}."
        )
    return MarginColumns(Classes.of(truth, labels, event), dict(zip(labels, names, strict=True)))


def in_class_order(found: Columns) -> Columns:
    """The same columns, whatever their order in the frame."""
    if isinstance(found, NumberColumn):
        return found
    labels = [label for label in found.classes.names if label in found.columns]
    return replace(found, columns={label: found.columns[label] for label in labels})


def scores_of(probabilities: Floats, classes: Classes) -> Floats:
    """Probabilities (rows × classes) as maps take them."""
    return probabilities[:, classes.event] if len(classes) == 2 else probabilities


def _suffix(name: Name) -> str:
    return str(name).removeprefix(f"{SCORE}_").removeprefix(PREFIX)


def _owner(name: Name, classes: list[str]) -> str | None:
    """The class that a column is named after, if any."""
    return match_class(_suffix(name), classes)
