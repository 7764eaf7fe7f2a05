"""What any model that was fitted elsewhere may need: columns by position, an offset, classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Labels, Name, Table
from tidyuq.formula.design import columns_of, with_offset
from tidyuq.formula.encoding import (
    Encoded,
    Encoder,
    RawColumns,
)
from tidyuq.formula.evaluate import learns
from tidyuq.formula.parse import Factor, offset_factor
from tidyuq.predictions import Classes


@dataclass(frozen=True, eq=False)
class OtherColumn(Encoder):
    """The one column beside the outcome, for a model that does not name its inputs."""

    outcome: Name
    as_frame: bool
    columns: tuple[Name, ...] = ()
    terms: tuple[str, ...] = ()
    intercept: bool = True

    def encode(self, table: Table) -> Encoded:
        names = [one for one in table.names if one != self.outcome and not str(one).startswith(".")]
        if not names:
            return Encoded(np.empty((len(table), 0)), {})
        if len(names) > 1:
            raise TidyuqError(
                f"The model does not name its columns, and `{table.argument}` has "
                f"{listing(names)}. List those that it was fitted on, in order, in `predictors`."
            )
        backend = table.backend if self.as_frame else None
        return RawColumns(tuple(names), (), backend).encode(table)


@dataclass(frozen=True, eq=False)
class WithOffset(Encoder):
    """A model's inputs, and after them its offset."""

    inputs: Encoder
    offset: Factor
    columns: tuple[Name, ...]
    terms: tuple[str, ...]
    intercept: bool = True

    @classmethod
    def of(cls, inputs: Encoder, text: str) -> Self:
        if not isinstance(text, str) or learns(factor := offset_factor(text)):
            raise TidyuqError(
                f"`offset` must be text that computes it from each row alone, such as "
                f'"log(years)", not {show(text)}.'
            )
        columns = tuple(dict.fromkeys(inputs.columns + columns_of([factor])))
        return cls(inputs, factor, columns, inputs.terms)

    @property
    def has_offset(self) -> bool:
        return True

    def encode(self, table: Table) -> Encoded:
        offset, found = with_offset(self.inputs.encode(table), [self.offset], table, {})
        if isinstance(x := found.x, Table):
            return replace(found, x=Table(x.assign({".offset": offset[:, 0]}), x.backend))
        return replace(found, x=np.hstack([x, offset]))


def check_known(known: Sequence[Name], predictors: list[Name] | None) -> None:
    """Raise unless any `predictors` are the columns that the model knows."""
    if predictors is not None and set(predictors) != set(known):
        raise TidyuqError(
            f"The model was fitted on the columns {listing(known)}, not on `predictors` "
            f"{listing(predictors)}. Leave `predictors` out."
        )


def by_position(count: int, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of a model that was fitted on so many columns without names."""
    if predictors is None and count == 1:
        return OtherColumn(outcome, as_frame=False)
    names = predictors or []
    if len(names) != count:
        raise TidyuqError(
            f"The model was fitted on {counted(count, 'column')} without names. List them, in "
            "order, in `predictors`."
        )
    return RawColumns(tuple(names), tuple(map(str, names)), None)


def classes_of(values: list[Any], event: object) -> Classes:
    """The classes that a model lists."""
    labels = Labels.of(values)
    return Classes.of(labels, labels.names, event)
