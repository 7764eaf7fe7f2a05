"""Which of a frame's columns hold its predictions, and which class each of them is about."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Labels, Name, Names, Table, as_names, label_text
from tidyuq.predictions.classes import (
    Classes,
    class_name,
    conventional_event,
    match_class,
    with_second_class,
)
from tidyuq.predictions.columns import (
    BOUNDS,
    CLASS,
    NUMBER,
    PREFIX,
    SCORE,
    SET,
    SET_SIZE,
    ProbabilityColumns,
    ScoreColumns,
    inherited_event,
)
from tidyuq.predictions.outcome import PredictionType

# These share the prefix of probability columns, and hold something else.
_NOT_CLASSES = ("class", "set")
_BOUNDS = ("lower", "upper")


def usual_type(
    table: Table, truth: Name | None, estimate: Names | None, event: object
) -> PredictionType:
    """What a frame's predictions are, where numbers, scores and probabilities would all do."""
    if _are_named_as_scores(table, estimate):
        return "score"
    return "numeric" if event is None and _holds_numbers(table, truth, estimate) else "prob"


def holds_scores(table: Table, estimate: Names | None) -> bool:
    """Whether the predictions of classes are named as scores, or one column is no probability."""
    if _are_named_as_scores(table, estimate):
        return True
    names = as_names(estimate)
    if len(names) != 1 or str(*names).startswith(PREFIX):
        return False
    values = table.numbers_in_place(table.require(names[0], "estimate"))[0]
    return bool(np.fmin.reduce(values) < 0 or np.fmax.reduce(values) > 1)


def _are_named_as_scores(table: Table, estimate: Names | None) -> bool:
    names = [str(name) for name in as_names(estimate)] or [
        str(name) for name in table.names if str(name).startswith((NUMBER, SCORE)) and name != CLASS
    ]
    return bool(names) and all(name == SCORE or name.startswith(f"{SCORE}_") for name in names)


def one_column(table: Table, estimate: Names | None, default: str) -> Name:
    """The one column that `estimate` names, or the default."""
    names = as_names(estimate) or [default]
    if len(names) > 1:
        raise TidyuqError(f"`estimate` must name one column here, not {listing(names)}.")
    if estimate is None and default not in table:
        raise TidyuqError(
            f"`{table.argument}` has no column {show(default)}. Name the predictions with "
            f"`estimate=`; the columns are {listing(table.names, 10)}."
        )
    return table.require(names[0], "estimate")


def find_probabilities(
    table: Table, truth_name: Name, truth: Labels, estimate: Names | None, event: object
) -> ProbabilityColumns:
    """Match columns to classes by name. Naming one column of two makes its class the event."""
    seen = truth.present_names()
    names = [table.require(name, "estimate") for name in as_names(estimate)]
    if event is None and len(names) == 1 and str(*names).startswith(PREFIX):
        event = class_name(str(*names).removeprefix(PREFIX), truth)
    event = inherited_event(table, event)
    names = names or _prefixed_columns(table, truth.spellings)
    names = names or [name for name in [NUMBER] if name in table]
    if not names and SCORE in table:
        raise TidyuqError(
            f'`{table.argument}` has unbounded scores in ".score", and no probabilities. '
            "Calibrate them first, with `cal_estimate_logistic` and `cal_apply`."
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
            Classes.of(truth, known, event, column=truth_name),
            dict(zip(labels, names, strict=True)),
        )
    if len(names) > 1:
        raise TidyuqError(
            f"The names {listing(names)} in `estimate` do not say which class each column is for. "
            f"Rename them to {listing(PREFIX + name for name in seen)}."
        )
    classes = _two_classes(truth_name, truth, names[0], event)
    return ProbabilityColumns(classes, {classes.event_name: names[0]})


def find_scores(
    table: Table, truth_name: Name, truth: Labels, estimate: Names | None, event: object
) -> ScoreColumns:
    """One column for the event, or one for each class, matched by name."""
    event, seen = inherited_event(table, event), truth.present_names()
    names = [table.require(name, "estimate") for name in as_names(estimate)]
    names = names or [name for name in table.names if str(name).startswith(f"{SCORE}_")]
    if len(names) < 2:
        column = one_column(table, names or None, SCORE)
        owner = _owner(column, seen)
        classes = _two_classes(truth_name, truth, column, owner if event is None else event)
        return ScoreColumns(classes, {owner or classes.event_name: column})
    labels = [_owner(name, truth.names) or _suffix(name) for name in names]
    if not set(seen) <= set(labels) or len(set(labels)) < len(labels):
        raise TidyuqError(
            f"Column {show(truth_name)} has the classes {listing(seen)}, but the scores are "
            f"{listing(names)}. Name one column for each class, as in {show(f'{SCORE}_{seen[0]}')}."
        )
    return ScoreColumns(
        Classes.of(truth, labels, event, column=truth_name), dict(zip(labels, names, strict=True))
    )


def class_labels(
    table: Table, truth: Name | None, estimate: Names | None, event: object
) -> tuple[Name, Labels]:
    """The column that shows the classes, and its labels, in a frame that may have no outcomes."""
    source = CLASS if truth is None else table.require(truth, "truth")
    labels = table.labels(source) if source in table else Labels(np.empty(0, np.intp), ())
    if labels.present():
        return source, labels
    return source, _implied_labels(table, as_names(estimate), event, labels)


def has_probabilities(table: Table) -> bool:
    """Whether any column is named as a class's probability is."""
    return any(str(name).startswith(PREFIX) for name in set(table.names) - {CLASS, SET, *BOUNDS})


def _holds_numbers(table: Table, truth: Name | None, estimate: Names | None) -> bool:
    """Numbers as predictions go with an outcome that has more than two values."""
    names = as_names(estimate)
    if len(names) > 1 or (truth is not None and table.kind(truth) != "number"):
        return False
    if not names and (NUMBER not in table or not has_probabilities(table)):
        return NUMBER in table
    if truth is None:
        return not str(*names).startswith(PREFIX)
    y = table.numbers(truth)
    return bool(((y > np.fmin.reduce(y)) & (y < np.fmax.reduce(y))).any())


def _implied_labels(table: Table, estimate: list[Name], event: object, empty: Labels) -> Labels:
    """One row of each class, where no column has any: those that are declared or named."""
    if empty.levels:
        return empty.with_codes(np.arange(len(empty.levels)))
    columns = estimate or _prefixed_columns(table, () if NUMBER in table else _BOUNDS)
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


def _two_classes(truth_name: Name, truth: Labels, column: Name, event: object) -> Classes:
    """The classes, for one column that is about the event and whose name does not say which."""
    seen = truth.present_names()
    if len(seen) > 2:
        raise TidyuqError(
            f"Column {show(truth_name)} has the classes {listing(seen)}, and one column "
            f"({show(column)}) serves only two. Give one `.pred_<class>` column for each."
            + " For a regression, use `rmse` or `cal_plot_regression`."
            * (column == NUMBER)
        )
    known = with_second_class(truth, seen, event)
    if event is None and conventional_event(known) is None:
        raise TidyuqError(
            f"Which class is column {show(column)} about: {listing(known)}? Say so with `event=`."
        )
    return Classes.of(truth, known, event, column=truth_name)


def _prefixed_columns(table: Table, class_names: Collection[str]) -> list[Name]:
    def holds_probabilities(name: str) -> bool:
        label = name.removeprefix(PREFIX)
        stem, _, ending = name.rpartition("_")
        is_bound = ending in _BOUNDS and stem in table
        if label in class_names:
            return label != "class" and (label != "set" or SET_SIZE not in table)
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


def _suffix(name: Name) -> str:
    return str(name).removeprefix(f"{SCORE}_").removeprefix(PREFIX)


def _owner(name: Name, classes: list[str]) -> str | None:
    """The class that a column is named after, if any."""
    return match_class(_suffix(name), classes)
