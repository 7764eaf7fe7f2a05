"""Screening data before use: rows with missing values, and columns misread from a file."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np

from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools
from tidyuq._frames.backend import Name
from tidyuq._frames.labels import Labels
from tidyuq._frames.table import Table

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
# A number as people write it, with a currency, separators or a percent sign.
_NUMBER = re.compile(r"[-+−($€£\s]*(?:\d[\d.,'\s]*|[.,]\d+)(?:[eE][-+]?\d+)?[-)%€\s]*")
_WITH_UNIT = re.compile(r"-?\d[\d.,]* [^\d\s]{1,5}")
_DATE = re.compile(
    r"(?:\d{1,4}([-/. ])(?:\d\d?|[A-Z][a-z]{2,8})\1\d{1,4}|[A-Z][a-z]{2,8} \d\d?, \d{4})"
    r"(?:[ T]\d\d?:.*)?"
)
# Up to this many distinct whole numbers, doses or dates in a text column pass as category codes.
_MOST_CODES = 20


def complete_rows(missing: Mapping[Name, Bools], n_rows: int) -> Bools:
    """The rows that are missing in none of these columns, with a warning that counts the rest."""
    masks = {name: mask for name, mask in missing.items() if mask.any()}
    if not masks:
        return np.ones(n_rows, bool)
    complete: Bools = ~np.logical_or.reduce(list(masks.values()))
    if not complete.any():
        raise TidyuqError(
            f"Every row has a missing value in {listing(masks)}. Fill them in, or leave out the "
            "column that is empty."
        )
    warn(
        f"Left out {counted(int((~complete).sum()), 'row')} of {n_rows:,} with missing "
        f"values in {listing(masks)}. Fill them in or drop them beforehand to choose otherwise."
    )
    return complete


def refuse_misread(
    table: Table, name: Name, *, allow_codes: bool = False, is_term: bool = False
) -> None:
    """Raise if a text column that would be used as categories plainly holds numbers or dates.

    It also refuses categories that differ only by surrounding spaces.

    With `allow_codes`, any number of distinct whole numbers or dates may be categories. A
    column that `is_term` of a formula has a further remedy.
    """
    if table.kind(name) != "text":
        return
    remedy = f"write `factor({in_formula(name)})` or " * is_term + "give it a categorical dtype"
    texts = table.labels(name).names
    sample = texts[:: max(1, len(texts) // 200)]
    are_many = len(texts) > _MOST_CODES and not allow_codes

    def mostly(*patterns: re.Pattern[str]) -> list[str]:
        found = [text for text in sample if any(one.fullmatch(text) for one in patterns)]
        return found if 2 * len(found) > len(sample) else []

    if dates := mostly(_DATE):
        if are_many:
            raise _misread(name, "dates", dates[0], remedy)
    elif any("." in text or "," in text for text in mostly(_NUMBER)) or (
        are_many and mostly(_NUMBER, _WITH_UNIT)
    ):
        # Show a value that kept the CSV reader from parsing the column as numbers.
        culprit = next((text for text in texts if not _PLAIN_NUMBER.fullmatch(text)), texts[0])
        raise _misread(name, "numbers", culprit, remedy)
    if not allow_codes or len(texts) <= _MOST_CODES:  # free text may differ by a space
        _refuse_stray_spaces(name, texts, remedy)


def _refuse_stray_spaces(name: Name, texts: list[str], remedy: str) -> None:
    known = set(texts)
    for text in texts:
        if text.strip() != text and text.strip() in known:
            raise TidyuqError(
                f"Column {show(name)} holds both {show(text.strip())} and {show(text)}. Strip the "
                f"spaces or, if they are different categories, {remedy}."
            )


def _misread(name: Name, kind: str, example: str, remedy: str) -> TidyuqError:
    return TidyuqError(
        f"Column {show(name)} holds {kind} read as text; one value is {show(example)}. Convert it "
        f"to {kind} or, if they are categories, {remedy}."
    )


def in_formula(name: Name) -> str:
    """A column's name as a formula must spell it."""
    return str(name) if re.fullmatch(r"[^\W\d][\w.]*", str(name)) else f"`{name}`"


def screened_labels(table: Table, name: Name) -> Labels:
    """A column as categories, with a warning if texts differ only by case or by Unicode form."""
    labels = table.labels(name)
    if table.kind(name) == "text":
        _warn_of_lookalikes(name, labels.names)
    return labels


def _warn_of_lookalikes(name: Name, texts: list[str]) -> None:
    first: dict[str, str] = {}
    whole = "\0".join(texts)
    if (folded := unicodedata.normalize("NFKC", whole).casefold()) == whole:
        return
    keys = folded.split("\0")
    if len(keys) != len(texts) or len(set(keys)) == len(keys):
        return
    pairs = [
        (other, text)
        for key, text in zip(keys, texts, strict=True)
        if (other := first.setdefault(key, text)) is not text
    ]
    one, other = pairs[0]
    found = f"{show(one)} and {show(other)}, which differ only by case"
    if one.casefold() != other.casefold():  # they may look the same on screen
        found = (
            f"{show(one)} and {show(other)}, which differ only by Unicode form ({one!a}, {other!a})"
        )
    more = f", and {counted(len(pairs) - 1, 'more such pair')}" * (len(pairs) > 1)
    warn(
        f"Column {show(name)} holds both {found}{more}. They count as different levels. Spell them "
        "alike or, if they are different, give the column a categorical dtype."
    )
