"""Columns of numbers that a file reader left as text."""

import re

from tidyuq._checks import show
from tidyuq._frames.backend import Name
from tidyuq._frames.table import Table
from tidyuq.errors import TidyuqError

_NUMBER = re.compile(r"\s*[-+−]?[$€£]?(?:\d[\d.,'\s]*|[.,]\d+)(?:[eE][-+]?\d+)?\s*[%€]?\s*")
# A few whole numbers kept as text are how users mark categories.
_MOST_CODES = 20


def refuse_numbers_as_text(table: Table, name: Name, *, allow_codes: bool = False) -> None:
    """Raise if a text column is plainly one of numbers. Whole ones pass with `allow_codes`."""
    texts = table.labels(name).names if table.kind(name) == "text" else []
    sample = texts[:: max(1, len(texts) // 200)]
    numeric = [text for text in sample if _NUMBER.fullmatch(text)]
    fractional = [text for text in numeric if "." in text or "," in text]
    are_many = len(texts) > _MOST_CODES and not allow_codes
    if 2 * len(numeric) > len(sample) and (fractional or are_many):
        raise TidyuqError(
            f"Column {show(name)} holds numbers read as text, such as "
            f"{show((fractional or numeric)[0])}. Convert it to numbers or, if they are "
            "categories, give it a categorical dtype."
        )
