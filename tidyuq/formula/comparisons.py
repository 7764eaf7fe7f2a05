"""Comparisons of a column with quoted text: a level, or a date."""

import ast
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from tidyuq._core.checks import show, suggest
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats
from tidyuq._frames import Name, Table
from tidyuq.formula.parse import Factor

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def column_and_text(node: ast.AST, factor: Factor) -> tuple[Name, str] | None:
    """The two sides, if the node compares a column with text, in either order."""
    match node:
        case (
            ast.Compare(left=ast.Name(id=alias), comparators=[ast.Constant(value=str() as text)])
            | ast.Compare(left=ast.Constant(value=str() as text), comparators=[ast.Name(id=alias)])
        ) if alias in factor.columns:
            return factor.columns[alias], text
    return None


def compare_with_text(table: Table, name: Name, text: str, test: Callable[..., Any]) -> Floats:
    """`test` of each row's signed distance from the text: 1 or 0, or missing."""
    if table.kind(name) == "time":
        distance = table.numbers(name) - _days(text)
    else:
        labels = table.labels(name)
        distance = np.where(labels.codes < 0, np.nan, labels.recode([text]))
    return np.where(np.isnan(distance), np.nan, test(distance))


def check_comparisons(factor: Factor, table: Table) -> None:
    """Raise if a comparison cannot mean what it says, and warn of a level that is absent."""
    for node in ast.walk(factor.code):
        if not isinstance(node, ast.Compare) or not (sides := column_and_text(node, factor)):
            continue
        (name, text), labels = sides, table.labels(sides[0])
        subject = f"The term {show(factor.label)} compares with {show(text)}"
        if table.kind(name) == "time":
            for value in labels.present()[:1]:
                _check_moment(subject, name, value, text)
        elif not isinstance(node.ops[0], ast.Eq | ast.NotEq):
            raise TidyuqError(
                f"{subject} by order, but {show(name)} holds no dates. Convert it to dates, write "
                "a number without quotes, or compare levels with == and !=."
            )
        elif text not in labels.names:
            _report_absent(f"{subject}, which is not a level of {show(name)}.", text, labels.names)


def _report_absent(problem: str, text: str, levels: list[str]) -> None:
    """A subset of the data may simply lack a level, so only a sure slip is refused."""
    for level in levels:
        if "".join(level.split()).casefold() == "".join(text.split()).casefold():
            raise TidyuqError(f"{problem} Write {show(level)}: case and spaces count.")
    warn(
        f"{problem} No row is equal to it. {suggest(text, levels)} A categorical dtype can "
        "declare a level that no row has."
    )


def _check_moment(subject: str, name: Name, value: object, text: str) -> None:
    if not isinstance(value, date):
        raise TidyuqError(f"{subject}, but {show(name)} holds durations. Write a number of days.")
    if getattr(value, "tzinfo", None) and not _moment(text).tzinfo:
        raise TidyuqError(
            f"{subject}, but {show(name)} has a time zone. Give the text its offset, as in "
            '"2008-01-31T00:00-05:00".'
        )


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise TidyuqError(
            f'A formula compares dates with {show(text)}. Write it as "2008-01-31" or '
            '"2008-01-31 14:30".'
        ) from None


def _days(text: str) -> float:
    """Days from 1970, as a column of dates is read."""
    moment = _moment(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
