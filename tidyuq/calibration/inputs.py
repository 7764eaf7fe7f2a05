"""The held-out predictions that calibrators learn from, read from a frame or from results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tidyuq._core.arrays import rows_by_code, stable_order, take_rows
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import (
    Frame,
    Groups,
    Name,
    Names,
    Table,
    as_names,
    refuse_mixture,
    repeated_rows,
)
from tidyuq.calibration.calibration_set import CalibrationSet, GroupedSamples
from tidyuq.calibration.method import Method, Target
from tidyuq.predictions import (
    Classes,
    Predictions,
    PredictionType,
    Weights,
    prediction_columns,
    read_predictions,
)
from tidyuq.predictions.columns import (
    CLASS,
    NUMBER,
    SCORE,
    ClassColumns,
    Columns,
    NumberColumn,
    ProbabilityColumns,
    ScoreColumns,
)
from tidyuq.predictions.finding import usual_type
from tidyuq.predictions.sample_size import SampleSize
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits
from tidyuq.workflows.result_columns import (
    FIT,
    PREDICTIONS,
    check_truth,
    fitted_results,
    results_in,
    results_of,
)
from tidyuq.workflows.results import Results

_SUGGESTED = {"two classes": "logistic", "several classes": "multinomial", "numbers": "linear"}


@dataclass(frozen=True)
class CalibrationArguments:
    """The arguments that all calibration functions share."""

    truth: Name | None
    estimate: Names | None
    by: Names | None
    weights: Weights | Name | None
    event: object = None


@dataclass(frozen=True, eq=False)
class CalibrationInputs:
    """Held-out predictions, each called an entry. A row of the data may have several, or none."""

    predictions: Predictions
    columns: Columns
    """Which of the predictions are calibrated, and where a frame has those."""

    @classmethod
    def of(cls, held_out: Predictions, methods: Sequence[Method]) -> Self:
        """In the outcome's own units. Predictions that no frame gave get the usual columns."""
        held_out = held_out.expressed_as(held_out.outcome.untransformed)
        return cls(held_out, held_out.columns or _usual_columns(held_out, methods))

    @property
    def rows(self) -> Ints:
        return self.predictions.positions

    @property
    def target(self) -> Target:
        if not isinstance(self.predictions.outcome, Classes):
            return "numbers"
        return "two classes" if len(self.predictions.outcome) == 2 else "several classes"

    @cached_property
    def scores(self) -> Floats:
        return scores_of(self.predictions, self.columns.type)

    def usable(self) -> Ints:
        """The entries that are complete and have weight. A warning counts the incomplete ones."""
        found = np.flatnonzero(self.predictions.usable() & (self.predictions.row_weights > 0))
        if not len(found):
            raise TidyuqError("Every complete row has a weight of 0. Check `weights`.")
        return found

    def by_group(self, members: Ints, groups: Groups) -> list[Ints]:
        """Some entries, divided among the groups of their rows."""
        if not groups.names:
            return [members]
        parts = rows_by_code(groups.codes[self.rows[members]], len(groups))
        return [members[part] for part in parts]

    def sample(
        self, members: Ints, groups: Groups, group: int, methods: Sequence[Method]
    ) -> tuple[CalibrationSet, Ints, SampleSize | None]:
        """The sample of some ascending entries, and their rows and any weights in its order."""
        entries: Ints | slice = slice(None) if len(members) == len(self.rows) else members
        scores = take_rows(self.scores, entries)
        if scores.ndim == 1 and any(method.needs_order for method in methods):
            order = np.argsort(scores)
            scores = scores.take(order)
            entries = order if isinstance(entries, slice) else members.take(order)
        y, classes = take_rows(self.predictions.truth, entries), self.predictions.outcome
        names = classes.names if isinstance(classes, Classes) else ()
        if isinstance(classes, Classes) and len(classes) == 2:
            y = (y == classes.event).astype(float)
            names = (names[1 - classes.event], classes.event_name)
        read, size = self.predictions, self._size(entries)
        where = place_of(groups, group)
        rests = rests_of(read, self.columns.type, entries)
        are_probabilities = self.columns.type == "prob"
        sample = CalibrationSet(scores, y, names, where, read.weighting, are_probabilities, rests)
        return sample, self.rows[entries], size

    def ordinary_groups(self, members: Ints, groups: Groups) -> GroupedSamples | None:
        """What `Method.fit_groups` gets of these entries; None if it does not apply."""
        read, codes = self.predictions, groups.codes[self.rows[members]]
        if len(groups) == 1 or (self.target, self.columns.type) != ("two classes", "prob"):
            return None
        entries, sizes = members[stable_order(codes, len(groups))], np.bincount(codes)
        size = self._size(entries)
        weights = np.ones(len(entries)) if size is None else size.weights
        by_row = self.scores[entries], read.is_event[entries].astype(float), weights
        samples = GroupedSamples(np.flatnonzero(sizes), sizes[sizes > 0], *by_row)
        return samples.ordinary(read.estimates["prob"][:, 1 - read.classes.event][entries])

    def n_distinct(self, members: Ints | slice) -> int:
        """How many of the table's rows these entries predict."""
        rows = self.rows if self._repeated is None else self._repeated
        return int(np.count_nonzero(np.bincount(rows[members])))

    def suited(self, method: Method) -> Method:
        """The method's form for this kind of prediction; an error if it has none."""
        if self.target not in method.serves:
            found: str = self.target
            if found != "numbers":
                found += f" ({listing(self.predictions.classes.names)})"
            raise TidyuqError(
                f"{show(method.name)} calibration is for {' or '.join(method.serves)}, but these "
                f"predictions are of {found}. Use a method such as {show(_SUGGESTED[self.target])}."
            )
        return method.on_scores() if isinstance(self.columns, ScoreColumns) else method

    def _size(self, entries: Ints | slice) -> SampleSize | None:
        read, repeated = self.predictions, self._repeated
        if read.weights is None and repeated is None:
            return None
        own = np.ones(len(self.rows[entries])) if read.weights is None else read.weights[entries]
        rows = None if repeated is None else repeated[entries]
        return SampleSize.of(own, read.weighting, rows, shares_weights=read.rows is not None)

    @cached_property
    def _repeated(self) -> Ints | None:
        """A code for each entry's row, if some row has several entries."""
        if self.predictions.rows is None:
            return repeated_rows(self.predictions.data)
        return self.rows if np.bincount(self.rows).max(initial=0) > 1 else None


def place_of(groups: Groups, group: int) -> str:
    """How a message names a group, if there are groups."""
    return f" where {groups.describe(group)}" if groups.names else ""


def scores_of(predictions: Predictions, kind: PredictionType) -> Floats:
    """One type of prediction as maps take it: of two classes, only the event's probability."""
    values = predictions.estimates[kind]
    is_binary = kind == "prob" and values.shape[1] == 2
    return values[:, predictions.classes.event] if is_binary else values


def rests_of(
    predictions: Predictions, kind: PredictionType, entries: Ints | slice = slice(None)
) -> Floats | None:
    """Of two classes' probabilities, those that `scores_of` leaves out."""
    values = predictions.estimates[kind]
    is_binary = kind == "prob" and values.shape[1] == 2
    return values[:, 1 - predictions.classes.event][entries] if is_binary else None


def calibration_inputs(
    data: Frame | Resamples, arguments: CalibrationArguments, methods: Sequence[Method] = ()
) -> CalibrationInputs:
    """The predictions of a frame, or of a `fit_resamples` result."""
    if not isinstance(data, Resamples):
        return inputs_from_frame(Table.of(data), arguments, methods)
    if results := results_to_calibrate(data):
        return inputs_from_results(results, arguments, methods)
    results_of(data, PREDICTIONS, "data")  # raises for a table with no results at all
    raise TidyuqError(
        "`data` is a validation result, whose `.type` and `.method` mark different predictions of "
        "the same rows, and one calibrator cannot serve a mixture. Pass the `fit_resamples` result "
        "or the frame that it came from."
    )


def inputs_from_frame(
    table: Table,
    arguments: CalibrationArguments,
    methods: Sequence[Method],
    *,
    with_class: bool = False,
) -> CalibrationInputs:
    """A frame's own prediction columns. With `with_class`, also its predicted classes, if any."""
    if arguments.truth is None:
        raise TidyuqError(
            "`truth` is missing. Name the column of observed outcomes, or pass a "
            "`fit_resamples` result."
        )
    truth = table.require(arguments.truth, "truth")
    estimate, event = arguments.estimate, arguments.event
    refuse_mixture(table, arguments.by)
    types = [usual_type(table, truth, estimate, event)]
    if any(method.reads_scores for method in methods):
        types = ["score"]
    elif types == ["prob"] and {method.serves for method in methods} == {("numbers",)}:
        types = ["numeric"]
    elif types == ["prob"] and with_class and CLASS in table:
        types.append("class")
    read = read_predictions(table, truth, estimate, types, event=event, weights=arguments.weights)
    return CalibrationInputs.of(read, methods)


def results_to_calibrate(resamples: Resamples) -> Results | None:
    """The results of a table's fits; None if it has no results, or only a validation's."""
    if FIT in resamples:
        return fitted_results(resamples)
    results = results_in(resamples, PREDICTIONS)
    are_fitted = results is not None and isinstance(results.candidates[0].source, Fits)
    return results.of_one_workflow() if results and are_fitted else None


def inputs_from_results(
    results: Results, arguments: CalibrationArguments, methods: Sequence[Method]
) -> CalibrationInputs:
    """The held-out predictions of all splits, end to end."""
    read = results.held_out.predictions.weighted_by(arguments.weights)
    check_truth(arguments.truth, read.outcome.column)
    lacks_scores = "class" in read.estimates and "score" not in read.estimates
    if lacks_scores and any(method.reads_scores for method in methods):
        read = read.with_estimates({"score": _held_out_scores(results.fits)})
    columns = _usual_columns(read, methods)
    if arguments.event is not None and isinstance(columns, ClassColumns):
        columns = replace(columns, classes=columns.classes.with_event(arguments.event))
        read = replace(read.expressed_as(columns.classes), asks_for_event=True)
    known = prediction_columns(read.take(slice(0)))
    if strays := [name for name in as_names(arguments.estimate) if name not in known]:
        raise TidyuqError(
            f"`estimate` has {listing(strays)}, but a `fit_resamples` result knows its own "
            "predictions. Leave it out."
        )
    return CalibrationInputs(read, columns)


def _usual_columns(predictions: Predictions, methods: Sequence[Method]) -> Columns:
    classes, types = predictions.outcome, predictions.estimates
    if not isinstance(classes, Classes):
        return NumberColumn(NUMBER)
    if "score" in types and ("prob" not in types or any(one.reads_scores for one in methods)):
        return ScoreColumns(classes, {classes.event_name: SCORE})
    if "prob" not in types:
        raise TidyuqError(
            "The model gives no probabilities, and no score for two classes. Use a model "
            "that has `predict_proba`, or pass a frame with a `.score_<class>` column for each."
        )
    return ProbabilityColumns.usual(classes)


def _held_out_scores(fits: Fits) -> Floats:
    """Predict the scores, which `fit_resamples` does not keep if there are probabilities."""
    held_out = fits.held_out
    scores = np.empty(len(held_out.rows))
    for position in np.flatnonzero(held_out.sizes).tolist():
        fit, entries = fits.fit(position), held_out.entries(position)
        if fit is None or "score" not in fit.types:
            raise TidyuqError(
                '`scale="score"` needs the score of a two-class model, which this one does not '
                "give. Leave out `scale`, or pass a frame with a `.score_<class>` column for each."
            )
        scores[entries] = fit.estimates_in(fits.frame, held_out.rows[entries], ["score"])["score"]
    return scores
