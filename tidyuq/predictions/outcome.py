"""The outcome of a workflow: its column, its scale and its classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from tidyuq._checks import listing, show
from tidyuq._frames import Name, Table, refuse_misread
from tidyuq._objects import Bools, Floats
from tidyuq.errors import TidyuqError
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.predictions import Estimates, refuse_measurements

Mode: TypeAlias = Literal["regression", "classification"]

TRANSFORMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "log": (np.log, np.exp),
    "log10": (np.log10, lambda values: 10.0**values),
    "log1p": (np.log1p, np.expm1),
    # Squaring a negative lower bound would turn it into a positive one.
    "sqrt": (np.sqrt, lambda values: np.square(np.maximum(values, 0))),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Models work on the transformed scale, and users see the outcome's own units."""

    name: Name
    transform: str | None = None
    classes: Classes | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        name: Name,
        transform: str | None,
        mode: Mode | None,
        event: object,
        usable: Bools,
    ) -> Self:
        """The outcome for a model of this mode; with no mode, the column's dtype decides."""
        is_numeric = table.kind(name) in ("number", "time") and event is None
        if mode == "regression" or (mode is None and (is_numeric or transform)):
            if event is not None:
                raise TidyuqError(
                    f"`event={show(event)}` needs a classifier, but the model predicts numbers."
                )
            return cls(name, transform)
        if transform is not None:
            raise TidyuqError(
                f"A classifier cannot predict {transform}({name}). Use the plain column, or a "
                "regression model."
            )
        refuse_misread(table, name, allow_codes=mode is not None)
        labels = table.labels(name)
        refuse_measurements(name, labels.present(), "outcome", "Use a regression model.")
        names = labels[usable].present_names()
        if len(names) < 2:
            raise TidyuqError(
                f"Column {show(name)} has only the class {listing(names)}. A classifier needs "
                "rows of at least two."
            )
        if "class" in names:
            raise TidyuqError(
                f'Column {show(name)} has a class named "class", whose probability column would '
                'collide with ".pred_class". Rename that class.'
            )
        return cls(name, None, Classes.of(labels, names, event))

    def observed(self, table: Table) -> Floats:
        """The outcomes in their own units, or as class codes."""
        if self.classes is None:
            if table.kind(self.name) == "time":
                raise TidyuqError(
                    f"The outcome {show(self.name)} holds dates or durations. Convert it to a "
                    "number in the unit that you want predictions in."
                )
            return table.numbers(self.name)
        return table.labels(self.name).recode(self.classes.names)

    def read(self, table: Table, usable: Bools | bool = True) -> Floats:
        """The outcomes on the model's scale, or as class codes. Only `usable` rows need one."""
        observed = self.observed(table)
        if self.transform is None:
            return observed
        values = self.apply(observed)
        impossible = ~np.isfinite(values) & ~np.isnan(observed)
        values[impossible] = np.nan
        impossible &= usable
        if impossible.any():
            raise TidyuqError(
                f"Column {show(self.name)} holds {observed[impossible][0]:g}, which has no "
                f"{self.transform}. Choose another transform, or remove such rows."
            )
        return values

    def apply(self, values: Floats) -> Floats:
        """Values in the outcome's own units, on the model's scale; not finite where impossible."""
        if self.transform is None:
            return values
        with np.errstate(all="ignore"):
            return TRANSFORMS[self.transform][0](values)

    def invert(self, values: Floats) -> Floats:
        """Values on the model's scale, in the outcome's own units."""
        if self.transform is None:
            return values
        with np.errstate(over="ignore"):
            return TRANSFORMS[self.transform][1](values)

    def in_own_units(self, estimates: Estimates) -> Estimates:
        """Predictions as users and metrics see them."""
        return {
            kind: self.invert(values) if kind == "numeric" else values
            for kind, values in estimates.items()
        }


def prediction_columns(estimates: Estimates, classes: Classes | None) -> dict[str, Any]:
    """Predictions under the names that frames give them."""
    if classes is None:
        return {".pred": estimates["numeric"]}
    columns: dict[str, Any] = {}
    if "class" in estimates:
        columns[".pred_class"] = classes.labels(estimates["class"])
    if "prob" in estimates:
        columns |= dict(zip(classes.columns, estimates["prob"].T, strict=True))
    if "score" in estimates:
        columns[".score"] = estimates["score"]
    # The column carries a chosen event on to metrics and calibrators, in either frame library.
    if "score" in estimates or classes.event_was_given:
        columns |= classes.event_column(len(next(iter(estimates.values()))))
    return columns
