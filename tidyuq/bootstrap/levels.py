"""Resamples that lack a level of a category, and so say nothing about it."""

import re
from collections.abc import Sequence

import numpy as np

from tidyuq._frames import Labels
from tidyuq._kernels.segments import starts_of
from tidyuq._objects import Bools
from tidyuq.bootstrap.values import Values
from tidyuq.resampling.split import Splits

# A resample misses a level that this many rows have about once in 10^13 draws.
_NEVER_MISSED = 30
# How patsy and formulaic name a contrast with the reference level, as in `C(g)[T.b]`.
_CONTRAST = re.compile(r"([^:]+)\[T\.([^:]*)\]")
_WRAPPERS = re.compile(r"""^(?:C\()?(?:Q\()?["'`]?|["'`]?\)*(?:,.*)?$""")


def absent_levels(splits: Splits, labels: Labels) -> Bools:
    """Which splits have no row at each level that the data has (splits × levels)."""
    counts = labels.counts()
    at_risk = (counts > 0) & ((counts < _NEVER_MISSED) | (splits.scheme.unit != "rows"))
    absent = np.zeros((len(splits), len(counts)), bool)
    rows = np.flatnonzero(np.r_[at_risk, False][labels.codes])
    if len(rows):
        rows = rows[np.argsort(labels.codes[rows], kind="stable")]
        starts = starts_of(counts[at_risk])
        sums = (np.add.reduceat(block, starts, axis=1) for block in splits.weight_blocks(rows))
        absent[:, at_risk] = np.vstack(list(sums)) == 0
    return absent


def stacked_contrasts(rows: Sequence[Values | None], splits: Splits) -> Values:
    """The rows as one array, without the coefficients whose meaning a lost level has changed.

    Given text, a formula library takes the first level that it sees as the reference. Given a
    categorical, it keeps the empty level, and the model makes up a value for it.
    """
    stacked = Values.stacked(rows)
    terms = [str(key[0][1]) for key in stacked.keys]
    contrasts: dict[str, list[str]] = {}
    for match in filter(None, map(_CONTRAST.fullmatch, terms)):
        contrasts.setdefault(match[1], []).append(match[2])
    for factor, levels in contrasts.items():
        name = factor if factor in splits.table else _WRAPPERS.sub("", factor)
        if name not in splits.table:
            # The factor was made on the way. Where its first contrast is absent, the true
            # reference may be what was missing.
            first = terms.index(f"{factor}[T.{min(levels)}]")
            stacked.estimates[np.isnan(stacked.estimates[:, first])] = np.nan
            continue
        labels = splits.table.labels(name)
        for level, absent in zip(labels.levels, absent_levels(splits, labels).T, strict=True):
            is_reference = str(level) not in levels
            affected = [is_reference or f"{factor}[T.{level}]" in term for term in terms]
            stacked.estimates[np.ix_(absent, affected)] = np.nan
    return stacked
