"""Checks of plain arguments, and the wording that messages share."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, cast

import numpy as np

from tidyuq._core.errors import TidyuqError, warn

type Levels = float | Sequence[float]
type Side = Literal["both", "lower", "upper"]
"""Which bounds an interval has. One alone takes all of the misses, and the other is infinite."""


def show(value: object) -> str:
    """A name or value as it appears in a message."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return f'"{value}"'
    if hasattr(value, "shape") or len(text := repr(value)) > 60:
        return f"a {type(value).__name__}"
    return text


def listing(values: Iterable[object], most: int = 6) -> str:
    """Values joined by commas, cut short after `most`."""
    shown = [show(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(number: int, noun: str) -> str:
    """For example "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists the known names."""
    by_spelling = {str(candidate).lower(): candidate for candidate in known}
    wanted = str(name).lower()
    # A slip of the fingers, or a name cut short. "Income" is not meant by "Time".
    nearest = difflib.get_close_matches(wanted, by_spelling, n=1, cutoff=0.65) or [
        one for one in by_spelling if len(wanted) > 2 and wanted in one
    ]
    if nearest:
        return f"Did you mean {show(by_spelling[nearest[0]])}?"
    return f"Choose from {listing(by_spelling.values(), 10)}."


def check_choice[T](value: T, argument: str, choices: Collection[object]) -> T:
    """`value`, if it is one of `choices`."""
    if not isinstance(value, str | Integral) or value not in choices:
        raise TidyuqError(f"`{argument}` must be one of {listing(choices, 20)}, not {show(value)}.")
    return value


def check_count(value: Any, argument: str, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, if it is a whole number in the range."""
    whole = isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()
    if not whole or value < least or (most is not None and value > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise TidyuqError(f"`{argument}` must be a whole number {allowed}, not {show(value)}.")
    return int(value)


def check_proportion(value: Any, argument: str) -> float:
    """`value` as a float, if it lies strictly between 0 and 1."""
    checked = _proportion(value, argument)
    if argument in ("level", "conf_level"):
        _warn_of_alpha(checked, argument)
    return checked


def _warn_of_alpha(level: float, argument: str) -> None:
    if level <= 0.1:
        warn(
            f"`{argument}={level:g}` asks to be right {level:.0%} of the time. If it is the share "
            f"of misses, as `alpha` is elsewhere, write `{argument}={1 - level:g}`."
        )


def _proportion(value: Any, argument: str) -> float:
    is_number = isinstance(value, Real)
    if is_number and 0 < value < 1:
        return float(value)
    hint = f" For {value}%, write {value / 100:g}." if is_number and 1 < value < 100 else ""
    raise TidyuqError(f"`{argument}` must be above 0 and below 1, not {show(value)}.{hint}")


def check_levels(level: Levels) -> list[float]:
    """One level or several, as a list without repeats."""
    several = isinstance(level, Iterable) and not isinstance(level, str)
    levels = [_proportion(one, "level") for one in (level if several else [level])]  # type: ignore[union-attr]
    if not levels:
        raise TidyuqError("`level` is an empty list. Give at least one level, such as 0.95.")
    _warn_of_alpha(max(levels), "level")
    return list(dict.fromkeys(levels))


def check_side(side: str) -> Side:
    """`side`, if it is one."""
    return cast(Side, check_choice(side, "side", ("both", "lower", "upper")))


def check_instance[T](value: object, kind: type[T], argument: str, expected: str) -> T:
    """`value`, if it is a `kind`; `expected` tells the user where to get one."""
    if not isinstance(value, kind):
        raise TidyuqError(f"`{argument}` must be {expected}, not {show(value)}.")
    return value


def refuse_clashes(theirs: Iterable[object], ours: Collection[object]) -> None:
    """Raise if a result would need two columns of one name."""
    clashes = [name for name in theirs if name in ours]
    if clashes:
        raise TidyuqError(
            f"Your column {listing(clashes)} has the name of one that the result needs. Rename it."
        )


def text_table(columns: Mapping[str, Iterable[object]], most: int) -> list[str]:
    """The lines of a table of at most `most` rows, with text to the left and numbers right."""
    aligned, count = [], 0
    for name, column in columns.items():
        values = list(column)
        texts = [
            f"{float(format(one, '.4g')):g}"
            if isinstance(one, float)
            else " ".join(str(one).split())
            for one in values[:most]
        ]
        width = max(map(len, [name, *texts]))
        justify = str.ljust if values and isinstance(values[0], str) else str.rjust
        aligned.append([justify(text, width) for text in (name, *texts)])
        count = len(values)
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    return lines + [f"… with {counted(count - most, 'more row')}"] * (count > most)
