"""A fitted calibrator, and how it is applied to a frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tidyuq._checks import check_instance, counted, listing
from tidyuq._frames import Frame, Name, Table, group_rows
from tidyuq._objects import Pipeable
from tidyuq.calibration.method import Map
from tidyuq.errors import TidyuqError
from tidyuq.fitting.models.base import binary_estimates
from tidyuq.metrics.probabilities import ProbabilityColumns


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
    columns: ProbabilityColumns
    by: tuple[Name, ...]
    maps: Mapping[tuple[str | None, ...], Map]
    n_rows: int

    def predict(self, new_data: Frame) -> Frame:
        """The calibrated columns alone."""
        table = Table.of(new_data, "new_data", allow_empty=True)
        return table.beside(self.calibrated(table))

    def augment(self, new_data: Frame) -> Frame:
        """`new_data` with its predictions replaced, as `cal_apply` gives it."""
        table = Table.of(new_data, "new_data", allow_empty=True)
        return table.assign(self.calibrated(table))

    def calibrated(self, table: Table) -> dict[Name, Any]:
        """New values for the table's prediction columns."""
        found = self.columns.within(table)
        classes = found.classes
        scores = found.read(table)[:, classes.event]
        groups = group_rows(table, self.by)
        unseen = [groups.describe(at) for at, key in enumerate(groups.keys) if key not in self.maps]
        if unseen:
            raise TidyuqError(
                f"The calibrator has no map for {'; '.join(unseen[:5])}. Estimate it with rows of "
                "every group, or without `by`."
            )
        calibrated = np.empty(len(table))
        for key, rows in zip(groups.keys, groups.rows, strict=False):
            calibrated[rows] = self.maps[key](scores[rows])
        estimates = binary_estimates(calibrated, classes)
        columns: dict[Name, Any] = {
            name: estimates["prob"][:, classes.names.index(label)]
            for label, name in found.columns.items()
        }
        if ".pred_class" in table:
            columns[".pred_class"] = classes.like(table.labels(".pred_class")).labels(
                estimates["class"]
            )
        return columns

    def __repr__(self) -> str:
        groups = f" in {counted(len(self.maps), 'group')} of {listing(self.by)}" if self.by else ""
        return (
            f"<calibrator: {self.method}, for {listing(self.columns.columns.values())} "
            f"(event {self.columns.classes.event_name}), "
            f"from {counted(self.n_rows, 'row')}{groups}>"
        )


def cal_apply(data: Frame, calibrator: Calibrator) -> Frame:
    """Replace a frame's predictions with calibrated ones.

    Parameters
    ----------
    data : DataFrame
        Rows with the prediction columns, and any `by` columns. ``.pred_class``, where present,
        becomes the likeliest class after calibration.
    calibrator : Calibrator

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
    return table.assign(calibrator.calibrated(table))
