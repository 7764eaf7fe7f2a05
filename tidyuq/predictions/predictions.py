"""`Predictions`: what models, steps and metrics hand to each other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tidyuq._core.arrays import take_rows
from tidyuq._core.checks import Side, counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Bools, Floats, Ints, Pipeable
from tidyuq._core.summaries import Partition
from tidyuq._frames import AnyFrame, Frame, Name, Names, Table, complete_rows
from tidyuq.predictions.classes import Classes, as_classes, stand_in
from tidyuq.predictions.outcome import Estimates, Outcome, PredictionType, is_missing
from tidyuq.predictions.weights import Weights

if TYPE_CHECKING:
    from tidyuq.predictions.columns import Columns


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Pipeable):
    """Rows of predictions as arrays, with their outcomes and weights. A `Step` works on these.

    ``estimates`` has an array for each type of prediction that is at hand:

    - ``"numeric"``: a number for each row;
    - ``"prob"``: rows × classes, in the order of ``outcome.names``;
    - ``"class"``: positions in ``outcome.names``;
    - ``"score"``: an unbounded score for the event or, of several classes, for each;
    - ``"lower"`` and ``"upper"``: bounds on the numbers or probabilities, at ``level``;
    - ``"equivocal"``: the rows that are too close to call;
    - ``"set"``: 1 for the classes in a row's prediction set and 0 for the others, at ``level``;
    - ``"spread"`` and ``"quantiles"``: what conformal steps scale or move.

    ``truth`` holds numbers, or positions in ``outcome.names``. A missing number is NaN and a
    missing class is -1. ``weights`` is an array, or None.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [1.0, 4.0], ".pred": [2.0, 3.0]})
    >>> read = tq.Predictions.read(rows, "y")
    >>> read.with_estimates({"numeric": read.estimates["numeric"] + 1}).to_frame()
         y  .pred
    0  1.0    3.0
    1  4.0    4.0
    """

    outcome: Outcome
    """It also says which scale the numbers are on."""
    truth: Array
    estimates: Estimates
    weights: Floats | None = None
    weighting: Weights | None = None
    """The column that the weights came from."""
    level: float | None = None
    table: Table | None = None
    """The data, in which a step finds other columns, such as its groups."""
    rows: Ints | None = None
    """Each prediction's row of `table`; None if there is one for each row, in order."""
    columns: Columns | None = None
    """Where a frame had the predictions, and so where they are written back."""
    class_column: Name = None
    """Where a frame had the predicted classes."""
    asks_for_event: bool = False
    """Whether the call itself named the event, which then stands against all other classes."""
    side: Side = "both"
    """Which of the bounds hold at `level`. The other is only the end of the range."""

    @staticmethod
    def read(
        data: Frame,
        truth: Name | None = None,
        estimate: Names | None = None,
        *,
        event: object = None,
        weights: Weights | Name | None = None,
    ) -> Predictions:
        """The predictions in a frame, with the arguments of `brier_class`.

        New rows need no `truth`, and their `weights` are not read.
        """
        from tidyuq.predictions.reading import read_any_predictions

        return read_any_predictions(Table.of(data, keep=True), truth, estimate, event, weights)

    @classmethod
    def of_new_rows(cls, outcome: Outcome, estimates: Estimates, table: Table) -> Self:
        """A prediction for each row of a table, with no outcomes."""
        unknown = np.broadcast_to(outcome.missing_value, len(table))
        return cls(outcome, unknown, estimates, table=table)

    def to_frame(self) -> AnyFrame:
        """The rows of the data, with these predictions in their columns."""
        from tidyuq.predictions.writing import prediction_columns

        return self.own_table.assign(prediction_columns(self))

    def with_estimates(self, estimates: Estimates) -> Self:
        """These predictions, with some types added or replaced."""
        return replace(self, estimates=self.estimates | estimates)

    def at_level_of(self, other: Predictions) -> Self:
        """For estimates that were copied from `other`, with what its bounds or sets mean."""
        return replace(self, level=other.level, side=other.side)

    def only(self, *types: PredictionType) -> Self:
        """With just those of these types that it has."""
        kept = {kind: values for kind, values in self.estimates.items() if kind in types}
        return replace(self, estimates=kept)

    def take(self, entries: Ints | slice) -> Self:
        """Some of the predictions, by position."""
        return replace(
            self,
            truth=take_rows(self.truth, entries),
            estimates={kind: take_rows(one, entries) for kind, one in self.estimates.items()},
            weights=None if self.weights is None else take_rows(self.weights, entries),
            rows=None if self.table is None else take_rows(self.positions, entries),
        )

    def among(self, kept: Bools, parts: Partition) -> tuple[Self, Partition]:
        """The rows that are kept, and what is left of their parts."""
        return (self, parts) if kept.all() else (self.take(np.flatnonzero(kept)), parts.among(kept))

    def expressed_as(self, outcome: Outcome) -> Self:
        """The same predictions on another scale, or with another event or order of the classes."""
        if outcome is self.outcome:
            return self
        as_estimate: PredictionType = "numeric" if outcome.mode == "regression" else "class"
        estimates = outcome.converted(self.estimates, self.outcome)
        truth = outcome.converted({as_estimate: self.truth}, self.outcome)[as_estimate]
        return replace(self, outcome=outcome, truth=truth, estimates=estimates)

    def weighted_by(self, weights: Weights | Name | None) -> Self:
        """With the weights of this column of the data in place of its own, if one is given."""
        if weights is None:
            return self
        weighting = Weights.for_assessing(weights, self.data)
        values = None if weighting is None else weighting.read(self.data).take(self.positions)
        return replace(self, weights=values, weighting=weighting)

    def against_the_rest(self) -> Predictions:
        """Complete rows as two classes: the event, and all others."""
        classes = self.classes
        estimates: Estimates = {}
        if (codes := self.estimates.get("class")) is not None:
            estimates["class"] = (codes != classes.event).astype(np.intp)
        if (given := self.estimates.get("prob")) is not None:
            estimates["prob"] = np.array([given[:, classes.event], 1 - given[:, classes.event]]).T
        if (scores := self.estimates.get("score")) is not None:
            estimates["score"] = scores[:, classes.event] if scores.ndim == 2 else scores
        two = replace(classes, names=(classes.event_name, stand_in(classes.event_name)), event=0)
        return Predictions(two, (~self.is_event).astype(np.intp), estimates, self.weights)

    def missing(self) -> dict[Name, Bools]:
        """Where values are missing, by the name of their column. An abstention is not missing."""
        found = {self.outcome.column: is_missing(self.truth)}
        for kind, values in self.estimates.items():
            if values.dtype != bool:
                name, absent = self._column_of(kind), is_missing(values)
                if kind == "class" and self.abstentions is not None:
                    absent = absent & ~self.abstentions
                found[name] = absent | found[name] if name in found else absent
        if self.weights is not None:
            found[self.weighting.column if self.weighting else "weights"] = np.isnan(self.weights)
        return found

    def complete(self) -> Bools:
        """The rows in which nothing is missing."""
        return np.asarray(~np.logical_or.reduce(list(self.missing().values())))

    def usable(self) -> Bools:
        """`complete`, with a warning that counts the other rows."""
        return complete_rows(self.missing(), len(self))

    @property
    def classes(self) -> Classes:
        """The outcome, for code that serves only classes."""
        return as_classes(self.outcome)

    @property
    def abstentions(self) -> Bools | None:
        """The rows that have no class because they are equivocal; None if no rule can abstain."""
        if not {"class", "equivocal"} <= self.estimates.keys():
            return None
        return np.asarray(self.estimates["equivocal"] & is_missing(self.estimates["class"]))

    @property
    def probabilities(self) -> Floats:
        """Rows × classes, for code that needs them."""
        if "prob" not in self.estimates:
            raise TidyuqError(
                "This needs probabilities, which the model does not give. `add_calibration` makes "
                "them from its scores."
            )
        return self.estimates["prob"]

    @property
    def is_event(self) -> Bools:
        return np.asarray(self.truth == self.classes.event)

    @property
    def row_weights(self) -> Floats:
        """The weights, which are all 1 if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def data(self) -> Table:
        """`table`, for code that needs it."""
        assert self.table is not None  # only a metric's own made-up rows have none
        return self.table

    @cached_property
    def positions(self) -> Ints:
        """Each prediction's row of the data."""
        return np.arange(len(self)) if self.rows is None else self.rows

    @cached_property
    def own_table(self) -> Table:
        """The data, with one row for each prediction."""
        return self.data if self.rows is None else self.data.take(self.rows)

    def __len__(self) -> int:
        return len(self.truth)

    def __repr__(self) -> str:
        return f"<predictions: {', '.join(self.estimates)}, for {counted(len(self), 'row')}>"

    def _column_of(self, kind: PredictionType) -> Name:
        if kind == "class" and self.class_column is not None:
            return self.class_column
        return "the predictions" if self.columns is None else self.columns.names[0]
