"""A fitted calibrator, and how it is applied to a frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._checks import check_instance, counted, listing, show
from tidyuq._frames import Frame, Name, Table, group_rows
from tidyuq._kernels.segments import take_rows
from tidyuq._objects import Floats, Ints, Pipeable
from tidyuq.calibration.bounds import carried_bounds, warn_of_other_bounds
from tidyuq.calibration.columns import Columns, MarginColumns, NumberColumn, scores_of
from tidyuq.calibration.events import with_event
from tidyuq.calibration.maps import Bounded, Map
from tidyuq.errors import TidyuqError
from tidyuq.models.predicting import as_estimates
from tidyuq.predictions.predictions import is_missing
from tidyuq.workflows.intervals import probability_columns

GroupKey = tuple[str | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Calibrator(Pipeable):
    """The result of a ``cal_estimate_*`` function. Use it with `cal_apply`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.2, 0.3, 0.4]})
    >>> tq.cal_estimate_isotonic(rows, "y")
    <calibrator: isotonic, for ".pred_1" (event 1), from 4 rows>
    """

    method: str
    columns: Columns
    by: tuple[Name, ...]
    maps: Mapping[GroupKey, Map]
    """Each group's map. With none, predictions stay as they are."""
    n_rows: int

    def predict(self, new_data: Frame) -> Frame:
        """The calibrated columns alone."""
        table = Table.of(new_data, "new_data", allow_empty=True)
        return table.beside(
            with_event(self.calibrated(table), table, self.columns, keeps_table=False)
        )

    def augment(self, new_data: Frame) -> Frame:
        """`new_data` with its predictions replaced, as `cal_apply` gives it."""
        table = Table.of(new_data, "new_data", allow_empty=True)
        return self.applied(table)

    def applied(self, table: Table) -> Frame:
        """The table with new predictions, and with any bounds of theirs accounted for."""
        new, carried = self.calibrated(table), {}
        if self.maps and not self._has_bounds:
            carried = carried_bounds(table, self.columns, lambda one: self._mapped(table, one)[0])
        if self.maps:
            warn_of_other_bounds(table, new, carried)
        return table.assign(with_event(new | carried, table, self.columns, keeps_table=True))

    def calibrated(self, table: Table) -> dict[Name, Any]:
        """New values for the table's prediction columns."""
        columns = self.columns
        if isinstance(columns, NumberColumn):
            scores = table.numbers(columns.name)
            if not self.maps:
                return {columns.name: table.series(columns.name)}
            return {columns.name: self._mapped(table, scores)[0]}
        classes = columns.classes
        if isinstance(columns, MarginColumns):
            scores = columns.read(table)
            outputs: Mapping[str, Name] = dict(zip(classes.names, classes.columns, strict=True))
        else:
            columns = columns.within(table)
            scores, outputs = scores_of(columns.read(table), classes), columns.columns
        with_class = ".pred_class" in table
        if not self.maps:
            kept = [*columns.columns.values(), *[".pred_class"] * with_class]
            return {name: table.series(name) for name in kept}

        values, *bounds = self._mapped(table, scores)
        estimates = as_estimates(values, classes, with_class=with_class)
        by_class = dict(zip(classes.names, estimates["prob"].T, strict=True))
        results: dict[Name, Any] = {name: by_class[label] for label, name in outputs.items()}
        if with_class:
            like_theirs = classes.like(table.labels(".pred_class"))
            results[".pred_class"] = like_theirs.labels(estimates["class"])
            if ".equivocal" in table:
                results[".equivocal"] = np.zeros(len(table), bool)
        if bounds:
            results |= probability_columns(classes, values, bounds[0], bounds[1], outputs)
        return results

    @property
    def _has_bounds(self) -> bool:
        return any(isinstance(one, Bounded) for one in self.maps.values())

    def _mapped(self, table: Table, scores: Floats) -> Floats:
        """Each row's calibrated values and then, if the maps have them, its two bounds."""
        groups = group_rows(table, self.by)
        results = np.full((3 if self._has_bounds else 1, *scores.shape), np.nan)
        # A missing group that has no map of its own is a missing input like any other.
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
        parts: Sequence[Ints | slice] = groups.rows if self.by else [slice(None)]
        for key, where in zip(groups.keys, parts, strict=False):
            if (one := self.maps.get(key)) is not None:
                own = take_rows(scores, where)
                results[0, where] = one(own)
                if isinstance(one, Bounded):
                    results[1:, where] = one.bounds(own)
        results[:, np.flatnonzero(is_missing(scores))] = np.nan
        return results

    def __repr__(self) -> str:
        columns = self.columns
        if isinstance(columns, NumberColumn):
            subject = show(columns.name)
        else:
            event = f" (event {columns.classes.event_name})" if len(columns.classes) == 2 else ""
            subject = listing(columns.columns.values()) + event
        groups = f" in {counted(len(self.maps), 'group')} of {listing(self.by)}" if self.by else ""
        rows = counted(self.n_rows, "row")
        return f"<calibrator: {self.method}, for {subject}, from {rows}{groups}>"


def cal_apply(data: Frame, calibrator: Calibrator) -> Frame:
    """Replace a frame's predictions with calibrated ones.

    Parameters
    ----------
    data : DataFrame
        Rows with the prediction columns, and any `by` columns. ``.pred_class``, where present,
        becomes the likeliest class after calibration, so apply `make_class_pred` afterwards.
        Margins stay, and probabilities are added beside them; so are the bounds of a Venn-Abers
        calibrator. With two classes, bounds such as ``.pred_yes_lower`` and ``.pred_yes_upper`` go
        through the map too. Any others stay, with a warning: a prediction interval that was mapped
        would lose its coverage, so calibrate first and make the intervals afterwards.
    calibrator : Calibrator
        An `event` that it was given goes into ``.event``, unless later steps would take it anyway.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.2, 0.3, 0.4]})
    >>> tq.cal_apply(rows, tq.cal_estimate_isotonic(rows, "y"))[".pred_1"].tolist()
    [0.0, 0.5, 0.5, 1.0]
    """
    table = Table.of(data, allow_empty=True)
    check_instance(
        calibrator, Calibrator, "calibrator", "the result of a `cal_estimate_*` function"
    )
    return calibrator.applied(table)
