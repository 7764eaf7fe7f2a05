"""Resamples that lack a level of a category, and so say nothing about it."""

import re
from collections.abc import Sequence

import numpy as np

from tidyuq._frames import label_text
from tidyuq.formula.evaluate import CATEGORY_MARKERS
from tidyuq.inference.values import Key, Values
from tidyuq.models.prefit import CONSTANTS
from tidyuq.resampling.absent_levels import absent_levels
from tidyuq.resampling.split import Splits

# How patsy and formulaic name a contrast with the reference level, as in `C(g)[T.b]`.
_CONTRAST = re.compile(r"([^:]+)\[T\.([^:]*)\]")
_LEVEL = re.compile(r"\[(?!T\.)")
_MARKERS = "|".join(CATEGORY_MARKERS).replace("_", "[._]")
_WRAPPERS = re.compile(rf"""^(?:(?:{_MARKERS}|Q)\()*["'`]?|["'`]?\)*(?:,.*)?$""")


def stacked_contrasts(rows: Sequence[Values | None], splits: Splits) -> Values:
    """The rows as one array, without the coefficients whose meaning a lost level has changed.

    Given text, a formula library takes the first level that it sees as the reference. Given a
    categorical, it keeps the empty level, and the model makes up a value for it.
    """
    stacked = Values.stacked(rows)
    terms = [str(key[0][1]) for key in stacked.keys]
    contrasts: dict[str, dict[str, Key]] = {}
    for key, match in zip(stacked.keys, map(_CONTRAST.fullmatch, terms), strict=True):
        if match:
            contrasts.setdefault(match[1], {}).setdefault(match[2], key)
    for factor, keys in contrasts.items():
        name = factor if factor in splits.table else _WRAPPERS.sub("", factor)
        relative = _relative_to_reference(terms, factor)
        has_rows = {level: np.ones(len(rows), bool) for level in keys}
        if name in splits.table:
            labels = splits.table.labels(name)
            for level, absent in zip(labels.levels, absent_levels(splits, labels).T, strict=True):
                spelt = str(level) if str(level) in keys else label_text(level)
                own = [f"{factor}[T.{spelt}]" in term for term in terms]
                affected = own if spelt in keys else relative
                stacked.estimates[np.ix_(absent, affected)] = np.nan
                has_rows[spelt] = ~absent
        # The factor may have been made on the way, or the model may have dropped rows. Where the
        # first level that has rows has no contrast, it may have become the reference.
        for at, row in enumerate(rows):
            first = next((key for level, key in keys.items() if has_rows[level][at]), None)
            if row is not None and first is not None and first not in row.keys:
                stacked.estimates[at, relative] = np.nan
    return stacked


def _relative_to_reference(terms: list[str], factor: str) -> list[bool]:
    """Which terms mean something else when the factor has another reference level."""
    others = [
        ":".join(part for part in term.split(":") if not part.startswith(f"{factor}["))
        for term in terms
    ]
    interacting = {rest for rest, term in zip(others, terms, strict=True) if rest != term}
    # Where there is no intercept, the levels of another factor stand in for it.
    return [
        rest != term or term in interacting or term in CONSTANTS or bool(_LEVEL.search(term))
        for rest, term in zip(others, terms, strict=True)
    ]
