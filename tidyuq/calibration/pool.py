"""The predictions that calibrators learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Groups, Name, Names, Table
from tidyuq._kernels.segments import take_rows
from tidyuq._objects import Floats, Ints
from tidyuq.calibration.columns import Columns, MarginColumns, scores_of
from tidyuq.calibration.method import Method, Task
from tidyuq.calibration.sample import Sample
from tidyuq.errors import TidyuqError
from tidyuq.predictions.predictions import Predictions
from tidyuq.predictions.reading import ProbabilityColumns


@dataclass(frozen=True)
class Request:
    """The arguments that all calibration functions share."""

    truth: Name | None
    estimate: Names | None
    by: Names | None
    weights: Name | None
    event: object = None


@dataclass(frozen=True, eq=False)
class Pool:
    """Predictions of a table's rows. After `fit_resamples`, a row may have several, or none."""

    table: Table
    rows: Ints
    predictions: Predictions
    columns: Columns
    may_repeat_rows: bool = True

    @property
    def task(self) -> Task:
        classes = self.predictions.classes
        if classes is None:
            return "numbers"
        return "two classes" if len(classes) == 2 else "several classes"

    @cached_property
    def scores(self) -> Floats:
        """The predictions as maps take them."""
        estimates = self.predictions.estimates
        if isinstance(self.columns, ProbabilityColumns):
            return scores_of(estimates["prob"], self.columns.classes)
        return estimates["numeric" if self.task == "numbers" else "score"]

    def sample(
        self, members: Ints, groups: Groups, group: int, methods: Sequence[Method]
    ) -> tuple[Sample, Ints, Floats | None]:
        """Ascending entries as a sample, with their rows and any weights in the sample's order.

        The predictions of one row share its weight.
        """
        entries: Ints | slice = slice(None) if len(members) == len(self.rows) else members
        scores = take_rows(self.scores, entries)
        if scores.ndim == 1 and any(method.needs_order for method in methods):
            order = np.argsort(scores)
            scores = scores.take(order)
            entries = order if isinstance(entries, slice) else members.take(order)
        y, classes = take_rows(self.predictions.truth, entries), self.predictions.classes
        names = () if classes is None else classes.names
        if classes is not None and len(classes) == 2:
            y = (y == classes.event).astype(float)
            names = (names[1 - classes.event], classes.event_name)
        rows, weights = take_rows(self.rows, entries), self.predictions.weights
        weights = None if weights is None else take_rows(weights, entries)
        if self._repeats_rows:
            weights = (1 if weights is None else weights) / np.bincount(rows).take(rows)
        where = f" where {groups.describe(group)}" if groups.names else ""
        return Sample(scores, y, names, where), rows, weights

    def n_distinct(self, members: Ints | slice) -> int:
        """How many of the table's rows these entries predict."""
        if not self.may_repeat_rows:
            return len(self.rows[members] if isinstance(members, slice) else members)
        seen = np.zeros(len(self.table), bool)
        seen[self.rows[members]] = True
        return int(np.count_nonzero(seen))

    def suited(self, method: Method) -> Method:
        """The method's form for this kind of prediction; an error if it has none."""
        if self.task not in method.serves:
            remedies = {
                "two classes": "logistic",
                "several classes": "multinomial",
                "numbers": "linear",
            }
            classes = self.predictions.classes
            found = self.task if classes is None else f"{self.task} ({listing(classes.names)})"
            raise TidyuqError(
                f"{show(method.name)} calibration is for {' or '.join(method.serves)}, but these "
                f"predictions are of {found}. Use a method such as {show(remedies[self.task])}."
            )
        return method.on_margins() if isinstance(self.columns, MarginColumns) else method

    @cached_property
    def _repeats_rows(self) -> bool:
        return self.n_distinct(slice(None)) < len(self.rows)
