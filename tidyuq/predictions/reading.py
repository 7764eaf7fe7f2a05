"""Finding and checking the probability columns of a frame."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Labels, Name, Names, Table, as_names, label_text
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.predictions.classes import Classes, class_name, conventional_event, with_second_class

PREFIX = ".pred_"
# These share the prefix of probability columns, and hold something else.
_NOT_CLASSES = ("class", "set")
_BOUNDS = ("lower", "upper")
# Lets through float32 and probabilities that were rounded for a file.
_ROUNDING_OF_ONE = 1e-6
_ROUNDING_PER_CLASS = 0.0051


@dataclass(frozen=True, eq=False)
class ProbabilityColumns:
    """Which column holds which class's probability. One of two classes may have none."""

    classes: Classes
    columns: Mapping[str, Name]

    @property
    def depends_on_event(self) -> bool:
        """Whether only the event says which class the column is about."""
        return len(self.columns) == 1 and not str(*self.columns.values()).startswith(PREFIX)

    def within(self, table: Table) -> "ProbabilityColumns":
        """The same classes in another table, which may have either or both of two columns."""
        usual = dict(zip(self.classes.names, self.classes.columns, strict=True))
        is_usual = all(name == usual[label] for label, name in self.columns.items())
        present = {label: name for label, name in usual.items() if name in table}
        if is_usual and len(present) >= len(usual) - (len(usual) == 2):
            return ProbabilityColumns(self.classes, present)
        return self

    def read(self, table: Table) -> Floats:
        """The probabilities (rows × classes); a row with any missing is all NaN."""
        names, order = list(self.columns.values()), self.classes.names
        if not any(str(name).startswith(PREFIX) or name in names for name in table.names):
            raise TidyuqError(
                f"`{table.argument}` has no column {listing(names, 3)}. Add the model's "
                "probabilities first, as `fit.augment(new_data)` does."
            )
        if len(names) < len(order):
            probabilities = np.empty((len(table), 2), order="F")
            given, values = order.index(next(iter(self.columns))), table.matrix_in_place(names)[0]
            _check_range(names, values)
            np.clip(values[:, 0], 0, 1, out=probabilities[:, given])
            np.subtract(1, probabilities[:, given], out=probabilities[:, 1 - given])
            return probabilities
        in_order = [self.columns[label] for label in order]
        values = table.matrix_in_place(in_order)[0]
        _check_range(in_order, values)
        probabilities = np.clip(values, 0, 1)
        totals = probabilities.sum(axis=1)
        wrong = np.flatnonzero(np.abs(totals - 1) > _ROUNDING_PER_CLASS * len(names))
        if len(wrong):
            raise TidyuqError(
                f"Columns {listing(names)} must sum to 1, but sum to {totals[wrong[0]]:g} in "
                f"row {wrong[0]}. Give one probability column for each class, and no others."
            )
        probabilities[np.flatnonzero(np.isnan(totals))] = np.nan
        return probabilities


def _check_range(names: Sequence[Name], values: Floats) -> None:
    lows, highs = np.fmin.reduce(values, initial=1), np.fmax.reduce(values, initial=0)
    is_outside = (lows < -_ROUNDING_OF_ONE) | (highs > 1 + _ROUNDING_OF_ONE)
    if is_outside.any():
        at = is_outside.argmax()
        name, low, high = names[at], np.nanmin(values[:, at]), np.nanmax(values[:, at])
        remedy = "If these are percentages, divide by 100."
        if low < -_ROUNDING_OF_ONE:
            remedy = 'If these are margins, use `cal_estimate_logistic(scale="score")` first.'
        raise TidyuqError(
            f"Column {show(name)} must hold probabilities, but runs from {low:g} to {high:g}. "
            + remedy
        )


def find_probabilities(
    table: Table, truth_name: Name, truth: Labels, estimate: Names | None, event: object
) -> ProbabilityColumns:
    """Match columns to classes by name."""
    seen = truth.present_names()
    event = inherited_event(table, event)
    names = [table.require(name, "estimate") for name in as_names(estimate)]
    names = names or _prefixed_columns(table, truth.spellings)
    names = names or [name for name in [".pred"] if name in table]
    if not names and ".score" in table:
        raise TidyuqError(
            f'`{table.argument}` has the margins ".score", which are no probabilities. Calibrate '
            "them first, with `cal_estimate_logistic` and `cal_apply`."
        )
    if not names:
        raise TidyuqError(
            f"`{table.argument}` has no probability column such as "
            f"{show(PREFIX + (seen or ['yes'])[0])}. Name the column with `estimate=`."
        )
    labels = [class_name(str(name).removeprefix(PREFIX), truth) for name in names]
    if len(set(labels)) < len(labels):
        raise TidyuqError(f"Two of the columns {listing(names)} are for one class. Keep one.")
    bare_class_names = len(labels) > 1 and set(labels) >= set(seen)
    if bare_class_names or all(str(name).startswith(PREFIX) for name in names):
        known = with_second_class(truth, _classes_by_name(truth_name, seen, labels, names), event)
        return ProbabilityColumns(
            Classes.of(truth, known, event), dict(zip(labels, names, strict=True))
        )
    if len(names) > 1:
        raise TidyuqError(
            f"The names {listing(names)} in `estimate` do not say which class each column is for. "
            f"Rename them to {listing(PREFIX + name for name in seen)}."
        )
    classes = two_classes(truth_name, truth, names[0], event)
    return ProbabilityColumns(classes, {classes.event_name: names[0]})


def implied_labels(table: Table, estimate: list[Name], event: object, empty: Labels) -> Labels:
    """One row of each class, where no column has any: those that are declared or named."""
    if empty.levels:
        return empty.with_codes(np.arange(len(empty.levels)))
    columns = estimate or _prefixed_columns(table, () if ".pred" in table else _BOUNDS)
    names = [str(one).removeprefix(PREFIX) for one in columns if str(one).startswith(PREFIX)]
    event = inherited_event(table, event)
    names = names or ([] if event is None else [label_text(event)])
    if not names:
        raise TidyuqError(
            f"Nothing in `{table.argument}` names the classes. Call the probability columns "
            "`.pred_<class>`, or name the observed classes with `truth=`."
        )
    if set(names) <= {"False", "True"}:
        return Labels.of(sorted(name == "True" for name in names))
    whole = all(re.fullmatch(r"0|-?[1-9]\d*", name) for name in names)
    return Labels.of(sorted(map(int, names)) if whole else sorted(names))


def two_classes(truth_name: Name, truth: Labels, column: Name, event: object) -> Classes:
    """The classes, for one column that is about the event and whose name does not say which."""
    seen = truth.present_names()
    if len(seen) > 2:
        raise TidyuqError(
            f"Column {show(truth_name)} has the classes {listing(seen)}, and one column "
            f"({show(column)}) serves only two. Give one `.pred_<class>` column for each."
            + " For a regression, use `rmse` or `cal_plot_regression`."
            * (column == ".pred")
        )
    known = with_second_class(truth, seen, event)
    if event is None and conventional_event(known) is None:
        raise TidyuqError(
            f"Which class is column {show(column)} about: {listing(known)}? Say so with `event=`."
        )
    return Classes.of(truth, known, event)


def inherited_event(table: Table, event: object) -> object:
    """The caller's event, or else the one that a workflow left in the `.event` column."""
    if event is not None or ".event" not in table:
        return event
    events = table.labels(".event").present()
    if len(events) > 1:
        raise TidyuqError(f'Column ".event" holds {listing(events)}. Choose one with `event=`.')
    return events[0] if events else None


def _prefixed_columns(table: Table, class_names: Collection[str]) -> list[Name]:
    def holds_probabilities(name: str) -> bool:
        label = name.removeprefix(PREFIX)
        stem, _, ending = name.rpartition("_")
        is_bound = ending in _BOUNDS and stem in table
        if label in class_names:
            return label != "class" and (label != "set" or ".set_size" not in table)
        return label not in _NOT_CLASSES and not is_bound

    names = [name for name in table.names if isinstance(name, str) and name.startswith(PREFIX)]
    return [name for name in names if holds_probabilities(name)]


def _classes_by_name(
    truth_name: Name, seen: list[str], labels: list[str], columns: Sequence[Name]
) -> list[str]:
    lacking = set(seen) - set(labels)
    unmatched = [name for name in seen if name in lacking]
    spelt_apart = {label.strip().lower() for label in set(labels) - set(seen)}
    misspelt = [name for name in unmatched if name.strip().lower() in spelt_apart]
    if misspelt or len(unmatched) > (len(labels) == 1):
        if "class" in unmatched:
            raise TidyuqError(
                f'Column {show(truth_name)} has a class named "class", whose probability column '
                'would collide with ".pred_class". Rename that class.'
            )
        other_way = "name one column and its class with `estimate=` and `event=`"
        if len(seen) > 2:
            other_way = "for one class against the rest, leave out `estimate` and give `event=`"
        raise TidyuqError(
            f"Column {show(truth_name)} has the class {listing(misspelt or unmatched)}, but the "
            f"probability columns are {listing(columns)}. Give each class a column that is "
            f"spelt the same (all 0 for a class that the model never saw), or {other_way}."
        )
    return labels + unmatched
