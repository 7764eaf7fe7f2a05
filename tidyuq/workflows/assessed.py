"""Held-out predictions beside their outcomes: what the `collect_*` functions lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._checks import refuse_clashes
from tidyuq._frames import Frame, Labels, Name, Names, as_names
from tidyuq._objects import Bools, Ints
from tidyuq.metrics.engine import Metric
from tidyuq.predictions.outcome import prediction_columns
from tidyuq.predictions.predictions import Predictions
from tidyuq.resampling.split import Splits


@dataclass(frozen=True, eq=False)
class Variant:
    """One way of predicting the held-out rows, such as before or after calibration."""

    keys: Mapping[str, str]
    predictions: Predictions


@dataclass(frozen=True, eq=False)
class Assessed:
    """The entries of all splits end to end: `sizes` says how many each split has."""

    splits: Splits
    truth: Name
    weights: Name | None
    rows: Ints
    sizes: Ints
    variants: Sequence[Variant]
    metrics: Sequence[Metric]

    @cached_property
    def owners(self) -> Ints:
        """The position of each entry's split."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def entries(self, position: int) -> slice:
        """The entries of one split."""
        return slice(self._ends[position], self._ends[position + 1])

    def take(self, positions: Ints) -> Self:
        """The entries of some of the splits."""
        parts = [np.arange(self._ends[at], self._ends[at + 1]) for at in positions]
        kept = np.concatenate([np.empty(0, np.intp), *parts])
        return replace(
            self._keeping(kept, self.sizes[positions]), splits=self.splits.take(positions)
        )

    def emptied(self, skipped: Bools) -> Self:
        """With no entries for the splits that are skipped."""
        if not skipped.any():
            return self
        return self._keeping(np.flatnonzero(~skipped[self.owners]), self.sizes * ~skipped)

    def prediction_frame(self, by: Names | None = None, *, with_ids: bool = True) -> Frame:
        """One row per entry and variant."""
        own = [
            {
                **prediction_columns(one.predictions.estimates, one.predictions.classes),
                **{key: Labels.constant(text, len(self.rows)) for key, text in one.keys.items()},
            }
            for one in self.variants
        ]
        carried, owners = [self.truth, *as_names(self.weights)], self.owners if with_ids else None
        return entry_frame(self.splits, self.rows, owners, carried, by, own)

    def _keeping(self, entries: Ints, sizes: Ints) -> Self:
        variants = [Variant(one.keys, one.predictions.take(entries)) for one in self.variants]
        return replace(self, rows=self.rows[entries], sizes=sizes, variants=variants)

    @cached_property
    def _ends(self) -> Ints:
        return np.r_[0, np.cumsum(self.sizes)]  # type: ignore[no-any-return]


def entry_frame(
    splits: Splits,
    rows: Ints,
    owners: Ints | None,
    carried: Sequence[Name],
    by: Names | None,
    blocks: Sequence[Mapping[str, Any]],
) -> Frame:
    """Each block of predictions beside the ids of any `owners`, ``.row`` and the data's columns."""
    table = splits.table
    carried = [*carried, *(table.require(one, "by") for one in as_names(by))]
    ids = {} if owners is None else splits.id_columns(owners)
    refuse_clashes(carried, [*ids, ".row", *(name for block in blocks for name in block)])
    shared: dict[Any, Any] = {
        **ids,
        ".row": rows,
        **{name: table.series(name, rows) for name in carried},
    }
    frames = [table.backend.build({**shared, **block}) for block in blocks]
    return frames[0] if len(frames) == 1 else table.backend.stack(frames)
