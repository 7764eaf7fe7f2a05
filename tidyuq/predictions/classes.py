"""The classes of an outcome, and which of them is the event."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._frames import Labels, Name, Table, label_text
from tidyuq.predictions.outcome import Estimates, Outcome, PredictionType, is_missing

_OPPOSITES = {"1": "0", "true": "false", "yes": "no"}


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    """Classes go by name. Arrays of codes or probabilities follow the order of `names`."""

    names: tuple[str, ...]
    event: int
    template: Labels
    """The outcome's levels and dtype, which predicted classes take on. It has no rows."""
    event_was_given: bool = False

    mode = "classification"
    types = ("class", "prob", "score")
    main_type = "prob"
    missing_value = -1

    @classmethod
    def of(
        cls, truth: Labels, names: Sequence[str], event: object = None, *, column: Name = None
    ) -> Self:
        """The classes `names`, in the order that `truth` declares or else sorted."""
        values = dict(zip(truth.names, truth.levels, strict=True))
        values |= {name: _like(name, truth.levels) for name in names if name not in values}
        if not truth.declared and len({type(value) for value in values.values()}) == 1:
            values = dict(sorted(values.items(), key=lambda item: item[1]))
        wanted = set(names)
        ordered = tuple(name for name in values if name in wanted)
        template = Labels(
            np.empty(0, np.intp), tuple(values.values()), truth.declared, truth.ordered
        )
        # A stand-in for a class that nothing names cannot be what the user cares about.
        unnamed = wanted - truth.spellings
        named = [name for name in ordered if stand_in(name) in unnamed]
        chosen = named[0] if event is None and named and len(ordered) == 2 else event
        return cls(
            ordered, _find_event(ordered, chosen), template, event is not None, column=column
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def event_name(self) -> str:
        return self.names[self.event]

    @property
    def event_is_usual(self) -> bool:
        """Whether the event is the one that these classes have when none is given."""
        return self.event == _find_event(self.names, None)

    @property
    def events(self) -> Sequence[int]:
        """The event of two classes; of more, each in turn."""
        return [self.event] if len(self) == 2 else range(len(self))

    @property
    def values(self) -> list[Any]:
        """The classes as the user's column holds them."""
        by_name = dict(zip(self.template.names, self.template.levels, strict=True))
        return [by_name[name] for name in self.names]

    def labels(self, codes: Ints) -> Labels:
        """A column of these classes, in the outcome's dtype; -1 is missing."""
        return self.template.with_codes(Labels(codes, self.names).recode(self.template.names))

    def with_event(self, event: object) -> Self:
        """These classes with another event."""
        return replace(self, event=_find_event(self.names, event), event_was_given=True)

    def like(self, column: Labels) -> Self:
        """These classes, taking on the dtype of a column that holds only them."""
        if not column.levels or not set(column.present_names()) <= set(self.names):
            return self
        return replace(self, template=self.of(column, self.names).template)

    def observed(self, table: Table) -> Ints:
        return table.labels(self.column).recode(self.names)

    def estimates(self, values: Floats, *, with_class: bool = True) -> Estimates:
        """From the event's probability or from every class's. A tie goes to the event, or first."""
        if len(self) > 2:
            probabilities = values
        else:
            values = values if values.ndim == 1 else values[:, self.event]
            probabilities = self._both(values, values)
        if not with_class:
            return {"prob": probabilities}
        if len(self) > 2:
            likeliest = values.argmax(axis=1)
        else:
            likeliest = np.where(values >= 0.5, self.event, 1 - self.event)
        return {"class": np.where(is_missing(values), -1, likeliest), "prob": probabilities}

    def missing_estimates(self, types: Collection[PredictionType], n: int) -> Estimates:
        return {
            kind: np.full(
                (n, len(self)) if kind == "prob" else n,
                -1 if kind == "class" else np.nan,
                order="F",
            )
            for kind in types
        }

    def bounded(self, centre: Floats, lower: Floats, upper: Floats) -> Estimates:
        if centre.ndim == 1:
            centre, lower, upper = (
                self._both(centre, centre),
                self._both(lower, upper),
                self._both(upper, lower),
            )
        return {"lower": lower, "upper": upper, "prob": centre}

    def converted(self, estimates: Estimates, source: Outcome) -> Estimates:
        if not isinstance(source, Classes) or set(source.names) != set(self.names):
            found = listing(source.names) if isinstance(source, Classes) else "numbers"
            raise TidyuqError(f"This needs predictions of {listing(self.names)}, not of {found}.")
        if (source.names, source.event) == (self.names, self.event):
            return estimates
        order = [source.names.index(name) for name in self.names]
        moved = {kind: one[:, order] if one.ndim > 1 else one for kind, one in estimates.items()}
        if "class" in moved:
            moved["class"] = Labels(moved["class"], source.names).recode(self.names)
        if "score" in moved and len(self) == 2 and source.event_name != self.event_name:
            moved["score"] = -moved["score"]
        return moved

    def is_like(self, other: Outcome) -> bool:
        own = self.column, self.names, self.event
        return isinstance(other, Classes) and own == (other.column, other.names, other.event)

    def _both(self, of_event: Floats, to_complement: Floats) -> Floats:
        """Two classes' columns: the event's values, and for the other class 1 less the second."""
        both = np.empty((len(of_event), 2), order="F")
        both[:, self.event] = of_event
        np.subtract(1, to_complement, out=both[:, 1 - self.event])
        return both


def conventional_event(names: Sequence[str]) -> str | None:
    """The class that is 1, true or yes, in any letter case, if there is one."""
    return next((name for name in names if name.lower() in _OPPOSITES), None)


def stand_in(name: str) -> str:
    """What the other of two classes is called when nothing names it."""
    return f"not {name}"


def with_second_class(truth: Labels, known: list[str], event: object = None) -> list[str]:
    """At least two classes, when the rows may show only one."""
    if len(known) != 1:
        return known
    (name,) = known
    declared = [other for other in truth.names if other != name]
    if len(declared) == 1:
        return [name, *declared]
    if event is not None and _is_another_class(event, name):
        return [name, class_name(event, truth)]
    for pair in _OPPOSITES.items():
        if name.lower() in pair:
            other = pair[name.lower() == pair[0]]
            return [
                name,
                other.upper() if name.isupper() else other.title() if name.istitle() else other,
            ]
    return [name, stand_in(name)]


def _is_another_class(event: object, name: str) -> bool:
    is_respelt = label_text(event).strip().lower() == name.strip().lower()
    return match_class(event, [name]) is None and not is_respelt


def class_name(value: object, truth: Labels) -> str:
    """How the outcome spells the class that `value` names, whether or not a row has it."""
    spellings = truth.spellings
    for pair in ({"0", "1"}, {"False", "True"}):
        if spellings and spellings <= pair:
            spellings = frozenset(pair)
    return match_class(value, spellings) or label_text(value)


def match_class(value: object, names: Collection[str]) -> str | None:
    """The class that `value` names. True, 1 and 1.0 are the same class."""
    text = label_text(value.item() if isinstance(value, np.generic) else value)
    whole = re.sub(r"^(-?\d+)\.0+$", r"\1", text)
    alias = {"True": "1", "False": "0", "1": "True", "0": "False"}.get(whole)
    return next((one for one in (text, whole, alias) if one in names), None)


def _find_event(names: Sequence[str], event: object) -> int:
    if event is None:
        usual = conventional_event(names) if len(names) == 2 else None
        return 0 if usual is None else names.index(usual)
    name = match_class(event, names)
    if name is None:
        raise TidyuqError(
            f"`event` must be one of the classes {listing(names)}, not {show(event)}."
        )
    return names.index(name)


def _like(name: str, levels: Sequence[Any]) -> Any:
    """A class known only by name, as a value of the same type as the others."""
    example = levels[0] if levels else ""
    if isinstance(example, bool):
        return {"True": True, "False": False}.get(name, name)
    try:
        return type(example)(name) if isinstance(example, int | float) else name
    except ValueError:
        return name


def refuse_measurements(name: Name, values: list[object], argument: str, remedy: str) -> None:
    """Raise if a column that should hold classes plainly holds measurements."""
    fractions = [one for one in values if isinstance(one, float) and not one.is_integer()]
    if fractions and (len(values) > 10 or all(0 < one < 1 for one in fractions)):
        raise TidyuqError(
            f"Column {show(name)} (`{argument}`) must hold classes, but holds numbers such as "
            f"{fractions[0]:g}. {remedy}"
        )


def as_classes(outcome: Outcome) -> Classes:
    """`outcome`, for code that serves only classes."""
    if not isinstance(outcome, Classes):
        raise TidyuqError("This needs predicted classes, but the predictions are numbers.")
    return outcome
