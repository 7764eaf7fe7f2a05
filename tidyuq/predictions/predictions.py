"""Outcomes and predictions as arrays: what metrics and calibrators work on."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Labels, Name, Names, Table, as_names, complete_rows
from tidyuq._kernels.partition import Partition
from tidyuq._kernels.segments import take_rows
from tidyuq._objects import Bools, Floats, Ints
from tidyuq.errors import TidyuqError
from tidyuq.predictions.classes import Classes, class_name, stand_in, with_second_class
from tidyuq.predictions.reading import ProbabilityColumns, find_probabilities, inherited_event

PredictionType: TypeAlias = Literal["numeric", "class", "prob", "score"]
Estimates: TypeAlias = dict[PredictionType, Floats]
"""By type: numbers, class codes (-1 if missing), probabilities (rows × classes), margins."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """Rows of outcomes (numbers, or codes into `classes`) with their predictions."""

    truth: Floats
    estimates: Estimates
    classes: Classes | None = None
    weights: Floats | None = None
    sources: dict[PredictionType, list[Name]] = field(default_factory=dict)
    """The columns that the estimates came from, if from a frame."""
    probability_columns: ProbabilityColumns | None = None
    asks_for_event: bool = False
    """Whether the call itself named the event, which then stands against all other classes."""

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Ints | slice) -> Self:
        """Some of the rows."""
        return replace(
            self,
            truth=take_rows(self.truth, rows),
            estimates={kind: take_rows(values, rows) for kind, values in self.estimates.items()},
            weights=None if self.weights is None else take_rows(self.weights, rows),
        )

    def among(self, kept: Bools, parts: Partition) -> tuple[Self, Partition]:
        """The rows that are kept, and what is left of their parts."""
        return (self, parts) if kept.all() else (self.take(np.flatnonzero(kept)), parts.among(kept))

    @property
    def row_weights(self) -> Floats:
        """The weights, which are all 1 if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def known_classes(self) -> Classes:
        """The classes, for code that runs only on classification."""
        if self.classes is None:
            raise TidyuqError("This needs predicted classes, but the predictions are numbers.")
        return self.classes

    @property
    def is_event(self) -> Bools:
        return np.asarray(self.truth == self.known_classes.event)

    def against_the_rest(self) -> "Predictions":
        """Complete rows as two classes: the event, and all others."""
        classes = self.known_classes
        estimates: Estimates = {}
        if (codes := self.estimates.get("class")) is not None:
            estimates["class"] = (codes != classes.event).astype(np.intp)
        if (given := self.estimates.get("prob")) is not None:
            estimates["prob"] = np.array([given[:, classes.event], 1 - given[:, classes.event]]).T
        two = replace(classes, names=(classes.event_name, stand_in(classes.event_name)), event=0)
        return Predictions((~self.is_event).astype(np.intp), estimates, two, self.weights)

    def complete(self) -> Bools:
        """The rows in which nothing is missing."""
        arrays = [self.truth, *self.estimates.values()]
        arrays += [] if self.weights is None else [self.weights]
        return np.asarray(~np.logical_or.reduce([is_missing(values) for values in arrays]))


def missing_estimates(
    types: Collection[PredictionType], n: int, classes: Classes | None
) -> Estimates:
    """Estimates for `n` rows, all missing, to be filled in."""
    shapes = {kind: (n, len(classes or ())) if kind == "prob" else (n,) for kind in types}
    return {
        kind: np.full(shape, -1 if kind == "class" else np.nan, order="F")
        for kind, shape in shapes.items()
    }


def is_missing(values: Floats) -> Bools:
    """Which rows of outcomes or estimates are missing."""
    if values.dtype.kind == "i":
        return values < 0
    return np.asarray(np.isnan(values if values.ndim == 1 else values[:, 0]))


def read_predictions(
    table: Table,
    truth: Name,
    estimate: Names | None,
    types: Collection[PredictionType],
    *,
    event: object = None,
    weights: Name | None = None,
) -> tuple[Predictions, Bools]:
    """The predictions of these types in every row, and which rows are usable.

    Numbers may be the frame's own memory: take rows of them before keeping them.
    """
    truth = table.require(truth, "truth")
    counts = table.weights(weights)
    if "numeric" in types:
        column = one_column(table, estimate, ".pred")
        (y, no_y), (guess, no_guess) = map(table.numbers_in_place, (truth, column))
        read = Predictions(y, {"numeric": guess}, sources={"numeric": [column]})
        missing = {truth: no_y, column: no_guess}
    else:
        read = _read_classes(table, truth, estimate, types, event, counts)
        missing = {truth: is_missing(read.truth)}
        missing |= {read.sources[kind][0]: is_missing(one) for kind, one in read.estimates.items()}
    read = replace(read, weights=counts, asks_for_event=event is not None)
    if read.weights is not None:
        missing[weights] = np.isnan(read.weights)
    return read, complete_rows(missing, len(table))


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
    sources: dict[PredictionType, list[Name]] = {}
    found = None
    if "prob" in types:
        found = find_probabilities(table, truth, labels, estimate, event)
        classes = found.classes
        estimates["prob"], sources["prob"] = found.read(table), list(found.columns.values())
    if "class" in types:
        column = one_column(table, None if found else estimate, ".pred_class")
        predicted = _of_weighted_rows(table.labels(column), weights)
        refuse_measurements(column, predicted.present(), "estimate", "Name predicted classes.")
        if found is None:
            event = inherited_event(table, event)
            names = _classes_in_use(truth, labels, column, predicted)
            classes = Classes.of(labels, with_second_class(labels, names, event), event)
        respelt = tuple(class_name(level, classes.template) for level in predicted.levels)
        codes = Labels(predicted.codes, respelt).recode(classes.names)
        strays = np.flatnonzero((codes < 0) & (predicted.codes >= 0))
        if len(strays):
            raise TidyuqError(
                f"Column {show(column)} holds {listing(predicted[strays].present())}, "
                f"but the classes are {listing(classes.names)}. Spell them the same."
            )
        estimates["class"], sources["class"] = codes, [column]
    return Predictions(labels.recode(classes.names), estimates, classes, None, sources, found)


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


def refuse_measurements(name: Name, values: list[object], argument: str, remedy: str) -> None:
    """Raise if a column that should hold classes plainly holds measurements."""
    fractions = [one for one in values if isinstance(one, float) and not one.is_integer()]
    if fractions and (len(values) > 10 or all(0 < one < 1 for one in fractions)):
        raise TidyuqError(
            f"Column {show(name)} (`{argument}`) must hold classes, but holds numbers such as "
            f"{fractions[0]:g}. {remedy}"
        )
