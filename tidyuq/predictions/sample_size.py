"""How many independent rows some weighted or repeated predictions are worth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq.predictions.weights import Weights


@dataclass(frozen=True, eq=False)
class SampleSize:
    """The predictions of one row count once in all, and sampling weights give Kish's size."""

    weights: Floats
    """What each prediction counts in an estimate."""
    terms: Floats
    """Each prediction's share of its row's weight and, for sampling weights, of its square."""

    @classmethod
    def of(
        cls, own: Floats, weighting: Weights | None, rows: Ints | None, *, shares_weights: bool
    ) -> Self:
        """From the weight of each prediction's row and, if rows repeat, a code for that row.

        With `shares_weights`, a row that is predicted often counts no more in estimates either.
        """
        is_sampled = weighting is not None and weighting.kind == "sampling"
        own = own / own.max(initial=1e-300) if is_sampled else own
        shared = own if rows is None else own / np.bincount(rows).take(rows)
        terms = np.array([shared, shared * own] if is_sampled else [shared])
        return cls(shared if shares_weights else own, terms)

    def take(self, entries: Ints) -> Self:
        return replace(self, weights=self.weights[entries], terms=self.terms[:, entries])

    @staticmethod
    def from_sums(sums: Floats) -> Floats:
        """The sizes of sets of predictions, from their sums of `terms` along the first axis."""
        return np.asarray(
            sums[0] if len(sums) == 1 else np.nan_to_num(ratio(sums[0] ** 2, sums[1]))
        )

    def counts(self, copies: Floats | None = None) -> Floats:
        """Weights that add up to the size, for each vector of `copies` (vectors × predictions)."""
        copies = np.ones((1, len(self.weights))) if copies is None else copies
        weights = copies * self.weights
        scales = ratio(self.from_sums(self.terms @ copies.T), copies @ self.weights)
        return np.asarray(weights * np.nan_to_num(scales)[:, None])
