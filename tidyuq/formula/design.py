"""The design matrix of a formula, dense or sparse, for any table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, chain
from typing import Any, Literal, Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name, Table
from tidyuq.formula.comparisons import check_comparisons
from tidyuq.formula.encoding import Encoded, Encoder, codes_among, kinds_of_time, with_fitted_times
from tidyuq.formula.evaluate import States, evaluate, learns
from tidyuq.formula.layout import (
    Part,
    Term,
    lay_out,
    record_unseen_combinations,
    refuse_huge,
    with_combinations,
)
from tidyuq.formula.parse import Factor, Terms

# A category with more dummies than this makes a design sparse.
_ALWAYS_SPARSE = 1000
# So does one with more than 200, if they would fill too many cells of a dense matrix.
_OFTEN_SPARSE, _MOST_DENSE_DUMMIES = 200, 20_000_000

type Sparsity = Literal["never", "complete", "any"]
"""The sparse matrices that a model takes: none, those with no missing value, or all."""


@dataclass(frozen=True, eq=False)
class Design(Encoder):
    """Levels are fixed on the whole table; all else is learnt from the analysis rows."""

    columns: tuple[Name, ...]
    terms: tuple[str, ...]
    intercept: bool
    layout: list[Term]
    units: dict[Name, str | None]
    """For each column that is not coded as a category, its kind of time, if it is one."""
    states: States = field(default_factory=dict)
    stand_ins: dict[int, Ints] = field(default_factory=dict)
    """For each column of a level that the fit has no row of, the columns that share its value."""
    mean_levels: dict[tuple[str, ...], Floats] = field(default_factory=dict)
    """By their labels, the dummies that stand in for a reference level that the fit lacks."""
    offsets: tuple[Factor, ...] = ()
    sparsity: Sparsity = "never"
    """Unless it is "never", the matrix is a `csr_array`."""
    averages_unseen: bool = False

    @classmethod
    def of(cls, terms: Terms, table: Table, usable: Bools, sparsity: Sparsity = "never") -> Self:
        """The design whose levels are those of the usable rows; sparse if it may be and gains."""
        layout = lay_out(terms, table, usable)
        sparsity = sparsity if _gains_from_sparsity(layout, len(table)) else "never"
        if sparsity == "complete" and any(
            mask[usable].any() for mask in table.missing_by_column(used_columns(terms)).values()
        ):
            sparsity = "never"
        refuse_huge(layout, len(table), is_sparse=sparsity != "never")
        layout = [with_combinations(term, table, usable) for term in layout]
        labels = tuple(label for term in layout for label in term.labels)
        columns, coded = used_columns(terms), _categories(layout)
        units = kinds_of_time(table, [name for name in columns if name not in coded])
        return cls(
            columns,
            labels,
            terms.intercept,
            layout,
            units,
            offsets=terms.offsets,
            sparsity=sparsity,
        )

    def check_comparisons(self, table: Table) -> None:
        super().check_comparisons(table)
        for factor in self._computed_factors:
            check_comparisons(factor, table)

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets)

    @property
    def is_sparse(self) -> bool:
        return self.sparsity != "never"

    @cached_property
    def learns(self) -> bool:
        return any(map(learns, self._computed_factors))

    @property
    def is_fit_specific(self) -> bool:
        return self.learns or bool(self.stand_ins or self.mean_levels)

    def learn(self, table: Table) -> Self:
        learnt = replace(self, states={})
        for factor in filter(learns, self._computed_factors):
            evaluate(factor, table, learnt.states)
        return learnt

    @property
    def columns_of_terms(self) -> list[frozenset[Name]]:
        return [
            frozenset(name for part in term.parts for name in part.factor.columns.values())
            for term in self.layout
            for _ in range(term.width)
        ]

    @property
    def categories(self) -> set[Name]:
        return _categories(self.layout)

    @cached_property
    def levels(self) -> dict[Name, Sequence[str]]:
        parts = (part for term in self.layout for part in term.parts)
        return {part.column: part.levels for part in parts if part.levels}

    def absorbable(self, n_rows: int) -> range:
        """The widest set of dummies, if all other columns of these rows fit in a dense matrix."""
        widest = max(
            (term for term in self.layout if term.is_categorical), key=lambda one: one.width
        )
        refuse_huge([term for term in self.layout if term is not widest], n_rows, is_sparse=False)
        start = self._starts[self.layout.index(widest)]
        return range(start, start + widest.width)

    @property
    def dummies(self) -> list[Ints]:
        return [
            np.arange(start, start + term.width)
            for start, term in zip(self._starts, self.layout, strict=True)
            if len(term.parts) == 1 and len(term.parts[0].levels or ()) > term.width > 0
        ]

    @cached_property
    def _cells(self) -> list[Ints]:
        """Sets of positions in `terms` that code a category with no reference level."""
        found = zip(self._starts, self.layout, strict=True)
        return [start + one for start, term in found if not term.plain_column for one in term.cells]

    @property
    def codes_levels_plainly(self) -> bool:
        """Whether each category is a main effect with a reference level, and no more."""
        coded = (term for term in self.layout if any(part.levels for part in term.parts))
        return not self._cells and all(len(term.parts) == 1 for term in coded)

    def fitted_on(self, x: Any) -> Self:
        """For a fit on `x`. A level with no rows there is predicted as the reference level.

        If that has none, it is the mean of the others. A model's own choice can be as far off as 0.
        """
        stand_ins: dict[int, Ints] = {}
        for columns in self._cells:
            if (seen := (x[:, columns] != 0).sum(axis=0) > 0).any():
                others = columns[:1] if seen[0] else columns[seen]
                stand_ins |= dict.fromkeys(columns[~seen].tolist(), others)
        mean_levels = {}
        for columns in self.dummies:
            if (is_level := x[:, columns] != 0).sum(axis=1).all():
                seen = is_level.sum(axis=0) > 0
                mean_levels[tuple(self.terms[at] for at in columns)] = seen / seen.sum()
        if not stand_ins and not mean_levels:
            return self
        return replace(self, stand_ins=stand_ins, mean_levels=mean_levels)

    def encode(self, table: Table) -> Encoded:
        table = with_fitted_times(self.units, table)
        found = Encoded(*table.matrix_in_place(list(self._plain_columns.values())))
        if len(self._plain_columns) == len(self.layout) and not self.offsets:
            return found
        offset: Floats = np.empty((len(table), 0))
        if self.offsets:
            offset, found = with_offset(found, self.offsets, table, self.states)
        build = self._sparse if self.is_sparse else self._dense
        found = replace(found, x=build(table, found, offset))
        for term in self.layout:
            if term.combinations is not None:
                record_unseen_combinations(term, table, found)
        if self.sparsity == "complete" and found.missing:
            return replace(found, incomplete=np.logical_or.reduce(list(found.missing.values())))
        return found

    def _dense(self, table: Table, found: Encoded, offset: Floats) -> Floats:
        if len(table) * len(self.terms) > BLOCK_CELLS:
            refuse_huge(self.layout, len(table), is_sparse=False)
        whole = np.empty((len(table), len(self.terms) + self.has_offset), order="F")
        whole[:, list(self._plain_columns)], whole[:, len(self.terms) :] = (
            np.asarray(found.x),
            offset,
        )
        for start, term in zip(self._starts, self.layout, strict=True):
            if term.plain_column is None:
                block, *rest = (self._values(part, table, found) for part in term.parts)
                for values in rest:
                    width = values.shape[1] * block.shape[1]
                    block = (values[:, :, None] * block[:, None, :]).reshape(len(table), width)
                whole[:, start : start + term.width] = block[:, term.skip :]
        for lacking, others in self.stand_ins.items():
            whole[:, others] += whole[:, [lacking]] / len(others)
            whole[:, lacking] = 0
        return whole

    def _sparse(self, table: Table, found: Encoded, offset: Floats) -> Any:
        from tidyuq.formula import sparse  # SciPy's sparse matrices are slow to import

        def values(part: Part) -> Any:
            if part.levels is None:
                return sparse.of_numbers(self._values(part, table, found))
            codes, width = _codes(part, table, found), len(part.labels)
            return sparse.of_codes(codes, len(part.levels), width, self._mean_level(part))

        plain = iter(np.asarray(found.x).T)
        blocks = [
            reduce(sparse.crossed, map(values, term.parts))[:, term.skip :]
            if term.plain_column is None
            else sparse.of_numbers(next(plain)[:, None])
            for term in self.layout
        ]
        return sparse.joined([*blocks, sparse.of_numbers(offset)], self.stand_ins)

    @cached_property
    def _computed_factors(self) -> list[Factor]:
        """The distinct factors that are more than a column."""
        factors = [*(part.factor for term in self.layout for part in term.parts), *self.offsets]
        return list({one.label: one for one in factors if one.column is None}.values())

    @cached_property
    def _plain_columns(self) -> dict[int, Name]:
        """The terms that are a numeric column and nothing more, by position in the matrix."""
        found = zip(self._starts, (term.plain_column for term in self.layout), strict=True)
        return {start: name for start, name in found if name is not None}

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(term.width for term in self.layout)][:-1]

    def _values(self, part: Part, table: Table, found: Encoded) -> Floats:
        """One part's columns. Missing values and unseen levels are recorded in `found`."""
        if part.levels is None:
            found.missing.update(table.missing_by_column(list(part.factor.columns.values())))
            values = evaluate(part.factor, table, self.states)
            return np.c_[1 - values, values] if part.codes_both_truths else values
        codes = _codes(part, table, found)
        coded = np.arange(len(part.levels) - len(part.labels), len(part.levels))
        dummies: Floats = (coded[:, None] == codes).T.astype(float)
        dummies[codes < 0] = np.nan
        if (mean := self._mean_level(part)) is not None:
            dummies[codes == 0] = mean
        return dummies

    def _mean_level(self, part: Part) -> Floats | None:
        return self.mean_levels.get(tuple(part.labels)) if self.mean_levels else None


def _codes(part: Part, table: Table, found: Encoded) -> Ints:
    """Each row's level, or -1 for one that is missing or unseen, which is recorded in `found`."""
    labels = table.labels(part.column)
    if labels.codes.min(initial=0) < 0:
        found.missing[part.column] = labels.codes < 0
    return codes_among(part.levels or (), labels, part.column, found.unseen)


def used_columns(terms: Terms) -> tuple[Name, ...]:
    """The table's columns that the terms read."""
    return columns_of([*chain(*terms.products), *terms.offsets])


def columns_of(factors: Iterable[Factor]) -> tuple[Name, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in factor.columns.values()))


def with_offset(
    encoded: Encoded, offsets: Sequence[Factor], table: Table, states: States
) -> tuple[Floats, Encoded]:
    """The sum of the offsets as a column, and the input with a record of where that is missing."""
    offset = np.add.reduce([evaluate(factor, table, states) for factor in offsets])
    if (lacking := np.isnan(offset[:, 0])).any():
        missing = encoded.missing | table.missing_by_column(columns_of(offsets))
        encoded = replace(encoded, missing=missing, incomplete=lacking)
    return offset, encoded


def _categories(layout: list[Term]) -> set[Name]:
    return {part.column for term in layout for part in term.parts if part.levels}


def _gains_from_sparsity(layout: list[Term], n_rows: int) -> bool:
    width = max((term.width for term in layout if term.is_categorical), default=0)
    return width > _ALWAYS_SPARSE or (
        width > _OFTEN_SPARSE and n_rows * width > _MOST_DENSE_DUMMIES
    )
