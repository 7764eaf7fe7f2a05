"""Calibration as a step, and `Calibrator`, which applies that step to frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tidyuq._core.arrays import take_rows
from tidyuq._core.attempts import Attempt, Note, raise_if_all_failed, replay_warnings
from tidyuq._core.checks import check_instance, counted, listing
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints, Pipeable
from tidyuq._frames import AnyFrame, Frame, Groups, Name, Names, NewData, Table, group_rows
from tidyuq.calibration.inputs import (
    CalibrationArguments,
    CalibrationInputs,
    calibration_inputs,
    rests_of,
    scores_of,
)
from tidyuq.calibration.learning import learn_maps, merged_warnings
from tidyuq.calibration.method import Map, Method, has_bounds, mapped
from tidyuq.predictions import Classes, Predictions, PredictionType, is_missing, prediction_columns
from tidyuq.predictions.columns import CLASS, ClassColumns, Columns
from tidyuq.predictions.reading import with_bounds, with_decisions
from tidyuq.predictions.writing import with_event, without_last_bounds
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.step import Aspect, FittedStep, HoldsStep, Step

GroupKey = tuple[str | None, ...]

# Points at which an interval is mapped, since a map that is not monotone can peak inside it.
_POINTS_ACROSS = 9


@dataclass(frozen=True, eq=False)
class Calibration(Step):
    """Learns one method's map for each group."""

    method: Method
    by: Names | None = None

    def fit(self, held_out: Predictions) -> FittedCalibration:
        return self.fit_inputs(CalibrationInputs.of(held_out, [self.method]))

    def fit_inputs(self, inputs: CalibrationInputs) -> FittedCalibration:
        method, groups = inputs.suited(self.method), group_rows(inputs.predictions.data, self.by)
        usable, columns = inputs.usable(), inputs.columns
        maps = _maps_by_group(method, inputs, usable, groups) if method.learns else {}
        if isinstance(columns, ClassColumns):
            columns = columns.in_class_order()
        by = groups.names if maps else ()
        return FittedCalibration(method.name, columns, by, maps, inputs.n_distinct(usable))


def _maps_by_group(
    method: Method, inputs: CalibrationInputs, usable: Ints, groups: Groups
) -> dict[GroupKey, Map]:
    """For the groups that have rows: all at once where the method can, and the rest in turn."""
    ordinary = inputs.ordinary_groups(usable, groups)
    maps = {} if ordinary is None else method.fit_groups(ordinary)
    notes: dict[str, Sequence[Note]] = {}
    for group, members in enumerate(inputs.by_group(usable, groups)):
        if len(members) and group not in maps:
            sample, rows, size = inputs.sample(members, groups, group, [method])
            (attempts,) = learn_maps([method], sample, rows, size, _each_row_once, 1)
            raise_if_all_failed(attempts)
            assert attempts[0].value is not None
            maps[group], notes[sample.where] = attempts[0].value, attempts[0].warnings
    replay_warnings([Attempt(None, warnings=merged_warnings(notes))])
    return {groups.keys[group]: maps[group] for group in sorted(maps)}


def _each_row_once(rows: Ints) -> list[Floats]:
    return [np.ones((1, len(rows)))]


@dataclass(frozen=True, eq=False)
class FittedCalibration(FittedStep):
    """Replaces numbers or probabilities, and what follows from them, with calibrated ones."""

    method: str
    columns: Columns
    by: tuple[Name, ...]
    maps: Mapping[GroupKey, Map]
    """Each group's map. With none, predictions stay as they are."""
    n_rows: int

    changes: ClassVar[tuple[Aspect, ...]] = ("predictions",)

    @property
    def summary(self) -> str:
        return f"{self.method} calibration" if self.maps else "no calibration"

    def further_types(self) -> Sequence[PredictionType]:
        return [self.columns.type]

    def apply(self, predictions: Predictions) -> Predictions:
        if not self.maps:
            return predictions
        old = predictions.expressed_as(self.columns.outcome)
        outcome, table = old.outcome, old.own_table
        kind = self.columns.type
        values, *bounds = self._mapped(table, scores_of(old, kind), rests_of(old, kind))
        found = outcome.estimates(values, with_class="class" in old.estimates)
        new = {outcome.main_type: found[outcome.main_type], **found}
        if (unsure := old.abstentions) is not None:
            if unsure.any():
                warn(
                    f"Calibration gives a class to {counted(int(unsure.sum()), 'equivocal row')}, "
                    "since the rule that marked them read the old probabilities. Calibrate first, "
                    "and decide afterwards."
                )
            new["equivocal"] = np.zeros(len(old), bool)
        if self.maps_bounds_of(old):
            bounds = self._mapped_bounds(old, values)
        if bounds:
            new |= outcome.bounded(values, *bounds)
        own = predictions.expressed_as(predictions.outcome.untransformed)
        return replace(own, estimates=own.outcome.converted(new, outcome))

    def maps_bounds_of(self, predictions: Predictions) -> bool:
        """Whether their bounds go through the map, as those on a probability of two classes do.

        A regression's may be about the outcome, and a map that shrank them would lose coverage.
        """
        lower = predictions.estimates.get("lower")
        is_binary = lower is not None and lower.shape[1:] == (2,) and self.columns.type == "prob"
        return is_binary and not self._has_bounds

    def _mapped_bounds(self, old: Predictions, centre: Floats) -> list[Floats]:
        """The range of the map over each row's interval."""
        low, high = (old.estimates[end][:, old.classes.event] for end in ("lower", "upper"))
        lower = upper = centre
        for point in np.linspace(low, high, _POINTS_ACROSS):
            values = self._mapped(old.own_table, point)[0]
            lower, upper = np.minimum(lower, values), np.maximum(upper, values)
        return [lower, upper]

    @property
    def _has_bounds(self) -> bool:
        return any(has_bounds(one) for one in self.maps.values())

    def _mapped(self, table: Table, scores: Floats, rests: Floats | None = None) -> Floats:
        """Each row's calibrated values and then, if the maps have them, its two bounds."""
        groups = group_rows(table, self.by)
        results = np.full((3 if self._has_bounds else 1, *scores.shape), np.nan)
        # Rows whose group is missing, and has no map, get missing values instead of an error.
        unseen = [
            groups.describe(at)
            for at, key in enumerate(groups.keys)
            if key not in self.maps and None not in key
        ]
        if unseen:
            raise TidyuqError(
                f"The calibrator has no map for {'; '.join(unseen[:5])}. Estimate it with rows of "
                "every group, or without `by`."
            )
        for key, rows in zip(groups.keys, groups.rows, strict=True):
            if (one := self.maps.get(key)) is not None:
                own = take_rows(scores, rows), None if rests is None else take_rows(rests, rows)
                values = mapped(one, *own, of_classes=isinstance(self.columns, ClassColumns))
                results[: len(values), rows] = values
        results[:, np.flatnonzero(is_missing(scores))] = np.nan
        return results


@dataclass(frozen=True, eq=False, repr=False)
class Calibrator(Pipeable, HoldsStep):
    """The result of a ``cal_estimate_*`` function. Use it with `cal_apply`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.2, 0.3, 0.4]})
    >>> tq.cal_estimate_isotonic(rows, "y")
    <calibrator: isotonic, for ".pred_1" (event 1), from 4 rows>
    """

    _step: FittedCalibration

    def predict(self, new_data: NewData) -> AnyFrame:
        """The calibrated columns alone."""
        table = Table.of_new(new_data)
        return self._calibrated(table, keeps_table=False)

    def augment(self, new_data: NewData) -> AnyFrame:
        """`new_data` with its predictions replaced, as `cal_apply` gives it."""
        table = Table.of_new(new_data)
        return self._calibrated(table, keeps_table=True)

    def __repr__(self) -> str:
        step, outcome = self._step, self._step.columns.outcome
        subject = listing(step.columns.names)
        if isinstance(outcome, Classes) and len(outcome) == 2:
            subject += f" (event {outcome.event_name})"
        groups = f" in {counted(len(step.maps), 'group')} of {listing(step.by)}" if step.by else ""
        rows = counted(step.n_rows, "row")
        return f"<calibrator: {step.method}, for {subject}, from {rows}{groups}>"

    def _as_step(self, level: float | None, *, for_refits: bool) -> FittedStep:
        if level is not None:
            raise TidyuqError("`level` is for fitted intervals or sets, not for a calibrator.")
        return self._step

    def _calibrated(self, table: Table, *, keeps_table: bool) -> AnyFrame:
        step = self._step
        old = with_decisions(step.columns.predictions(table))
        if not step.maps:  # copy the columns, so that even their dtypes stay
            names = [*step.columns.within(table).names, *[CLASS] * ("class" in old.estimates)]
            new = {name: table.series(name) for name in names}
        elif keeps_table:
            old = with_bounds(old)
            new, are_mapped = prediction_columns(step.apply(old)), step.maps_bounds_of(old)
            if are_mapped:  # add no bounds for a class that had none
                new = {name: values for name, values in new.items() if name in table}
            table = without_last_bounds(table, new, are_mapped=are_mapped)
        else:
            new = prediction_columns(step.apply(old))
        new = with_event(new, table, step.columns, keeps_table=keeps_table)
        return table.assign(new) if keeps_table else table.beside(new)


def estimate_calibrator(
    method: Method, data: Frame | Resamples, arguments: CalibrationArguments
) -> Calibrator:
    """What the `cal_estimate_*` functions share."""
    inputs = calibration_inputs(data, arguments, [method])
    return Calibrator(Calibration(method, arguments.by).fit_inputs(inputs))


def cal_apply(data: Frame, calibrator: Calibrator) -> AnyFrame:
    """Replace a frame's predictions with calibrated ones.

    Parameters
    ----------
    data : DataFrame
        Rows with the prediction columns, and any `by` columns. ``.pred_class``, where present,
        becomes the likeliest class after calibration, so apply `make_class_pred` afterwards.
        Scores stay, and probabilities are added beside them; so are the bounds of a Venn-Abers
        calibrator. With two classes, bounds such as ``.pred_yes_lower`` and ``.pred_yes_upper`` go
        through the map too. Any others are dropped: a prediction interval that was mapped
        would lose its coverage, so calibrate first and make the intervals afterwards.
    calibrator : Calibrator
        Its event goes into ``.event``, unless later steps would take it anyway.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.2, 0.3, 0.4]})
    >>> tq.cal_apply(rows, tq.cal_estimate_isotonic(rows, "y"))[".pred_1"].round(2).tolist()
    [0.2, 0.5, 0.5, 0.8]
    """
    table = Table.of(data, allow_empty=True)
    check_instance(
        calibrator, Calibrator, "calibrator", "the result of a `cal_estimate_*` function"
    )
    return calibrator._calibrated(table, keeps_table=True)
