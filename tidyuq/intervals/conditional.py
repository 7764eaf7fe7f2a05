"""`conditional=`: calibration scores that bound each new row through the terms of a formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tidyuq._core.checks import counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Bools, Floats, Ints, field_values
from tidyuq._core.ranks import conformal_rows_needed
from tidyuq._frames import Name, Table
from tidyuq._linear.basis import Coordinates, orthogonalise
from tidyuq.formula.design import Design, used_columns
from tidyuq.formula.parse import Formula
from tidyuq.intervals.conditional_bounds import QuantileFit
from tidyuq.intervals.row_weights import new_weights
from tidyuq.intervals.score_quantiles import (
    GroupedRows,
    Grouping,
    ScoreFolds,
    ScoreQuantiles,
    likelihood_ratios,
)
from tidyuq.predictions import Predictions

_MOST_TERMS = 200


@dataclass(frozen=True, eq=False)
class Conditioning(Grouping):
    """In place of groups, the right side of a formula."""

    conditional: str = ""

    def __post_init__(self) -> None:
        text = self.conditional
        if not isinstance(text, str) or not text.lstrip().startswith("~") or not text.strip("~ "):
            raise TidyuqError(
                f'`conditional` must be a formula with no outcome, such as "~ age + region", not '
                f"{show(text)}."
            )
        if self.by is not None or self.small_groups != "infinite":
            raise TidyuqError(
                "`conditional` takes the place of `by` and `small_groups`. Write the groups into "
                'it, as in "~ region * age".'
            )

    def rows_of(
        self, held_out: Predictions, missing: Mapping[Name, Bools], folds: ScoreFolds | None = None
    ) -> GroupedRows:
        table, outcome = held_out.own_table, held_out.outcome.column
        spoken_for = {
            outcome,
            self.likelihood_ratio,
            held_out.weighting and held_out.weighting.column,
        }
        others = [one for one in table.names if one not in spoken_for and str(one)[:1] != "."]
        terms = Formula(
            self.conditional, str(outcome), None, self.conditional.partition("~")[2]
        ).terms(table, others)
        if terms.offsets:
            raise TidyuqError("`conditional` takes no offset. Write it as an ordinary term.")
        columns = used_columns(terms)
        rows = super().rows_of(held_out, {**missing, **table.missing_by_column(columns)})
        design = Design.of(terms, table, rows.usable)
        if len(design.terms) > _MOST_TERMS:
            raise TidyuqError(
                f"`conditional` has {len(design.terms):,} terms, and the limit is {_MOST_TERMS}. "
                "Merge rare levels, or use `by` for groups alone."
            )
        kept = table.take(np.flatnonzero(rows.usable))
        design = design.learn(kept) if design.learns else design
        x = np.array(design.encode(kept).x)
        return _ConditionedRows(
            **field_values(rows, GroupedRows), text=self.conditional, design=design, x=x
        )


@dataclass(frozen=True, eq=False)
class _ConditionedRows(GroupedRows):
    text: str
    design: Design
    x: Floats

    def quantiles(
        self, scores: Floats, among: Ints | None = None, *, signed: bool = False
    ) -> ScoreQuantiles:
        rows = np.flatnonzero(self.usable)
        masses = np.ones(len(rows))
        for factor in self.factors(rows):
            masses *= 1 if factor is None else factor
        x, kept = self.x[masses > 0], masses > 0
        coordinates = orthogonalise(x, intercept=True).coordinates
        return ConditionalQuantiles(
            **field_values(super().quantiles(scores, signed=signed), ScoreQuantiles),
            text=self.text,
            design=self.design,
            coordinates=coordinates,
            basis=coordinates.project(x),
            row_scores=scores[rows[kept]],
            masses=masses[kept],
        )


@dataclass(frozen=True, eq=False)
class ConditionalQuantiles(ScoreQuantiles):
    """Each calibration row's score, mass and terms, the last in an orthonormal basis."""

    text: str
    design: Design
    coordinates: Coordinates
    basis: Floats
    row_scores: Floats
    masses: Floats

    @property
    def conditions(self) -> str:
        return f"{super().conditions}, conditional on {self.text}"

    def at(self, table: Table, level: float) -> Floats:
        encoded, masses = self.design.encode(table), self._new_masses(table)
        x, is_known = np.asarray(encoded.x), ~np.isnan(masses)
        for absent in encoded.missing.values():
            is_known &= ~absent
        # A row of an unseen level, or outside the span, has no calibration row to speak for it.
        rows = np.flatnonzero(is_known & encoded.predictable(accepts_missing=False))
        rows = rows[self.coordinates.determines(x[rows])]
        half_widths = np.tile(np.where(is_known, np.inf, np.nan), (2, 1))
        new, side_level = self.coordinates.project(x[rows]), self._side_level(level)
        half_widths[:, rows] = above = self._bounds(1, side_level, new, masses[rows])
        if self.signed:
            half_widths[0, rows] = np.maximum(
                self._bounds(-1, side_level, new, masses[rows]), -above
            )
        if unbounded := int(np.isinf(half_widths).any(axis=0).sum()):
            warn(
                f"The bounds are infinite in {counted(unbounded, 'row')}: at `level={level:g}`, "
                f"each needs about {conformal_rows_needed(side_level)} calibration rows like it "
                f"in {show(self.text)}. Add rows, use fewer terms, or lower the level."
            )
        return half_widths

    def _bounds(self, sign: int, level: float, new: Floats, masses: Floats) -> Floats:
        scores, scale = sign * self.row_scores, self.masses.mean()
        if (sign, level) not in self._fits:
            self._fits[sign, level] = QuantileFit.of(self.basis, scores, self.masses / scale, level)
        # Far from the data, a fitted line can fall below any score that was seen.
        return np.maximum(self._fits[sign, level].bounds(new, masses / scale), scores.min())

    @cached_property
    def _fits(self) -> dict[tuple[int, float], QuantileFit]:
        return {}

    def _new_masses(self, table: Table) -> Floats:
        weights = new_weights(table, self.sampling_column)
        ratios = likelihood_ratios(table, self.likelihood_ratio)
        return np.broadcast_to(self.scores[0].own_mass(weights, ratios), len(table))
