"""The design matrix of a formula, with R's rules for coding categories."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, product
from typing import Self

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name, Table, label_text
from tidyuq.formula.comparisons import check_comparisons
from tidyuq.formula.encoding import Encoded, Encoder, kinds_of_time, refuse_other_times
from tidyuq.formula.evaluate import States, as_category, evaluate, is_logical, learns
from tidyuq.formula.parse import Factor, Terms

_MOST_CELLS = 2_000_000_000


@dataclass(frozen=True, eq=False)
class _Part:
    """A factor as one term codes it."""

    factor: Factor
    labels: list[str]
    column: Name | None = None
    levels: tuple[str, ...] | None = None
    """For a category. The last `len(labels)` of them have a dummy column."""
    codes_both_truths: bool = False
    """Whether a logical factor has a column for False as well as for True."""

    @property
    def is_fully_coded(self) -> bool:
        """Whether it has a dummy for every level, and so no reference level."""
        return self.codes_both_truths or len(self.levels or ()) == len(self.labels) > 0


@dataclass(frozen=True, eq=False)
class _Term:
    parts: list[_Part]
    width: int
    skip: int = 0
    """1 where all the cells of a table of categories would add up to the intercept."""
    plain_column: Name | None = None
    """The column, if the term is one numeric column and nothing more."""

    @property
    def labels(self) -> list[str]:
        if len(self.parts) == 1:
            return self.parts[0].labels[self.skip :]
        combinations = product(*(part.labels for part in reversed(self.parts)))
        return [":".join(reversed(one)) for one in combinations][self.skip :]

    @property
    def spanned(self) -> set[frozenset[str]]:
        """The products that a model with this term holds, since a category's dummies add to 1."""
        choices = (
            [[part.factor.label], *[[]] * bool(part.levels or part.codes_both_truths)]
            for part in self.parts
        )
        return {frozenset(chain(*chosen)) for chosen in product(*choices)}

    @property
    def cells(self) -> Ints:
        """Its columns, with a row for each set that differs only in fully coded levels."""
        parts = self.parts[::-1]  # the first part varies fastest
        full = [axis for axis, part in enumerate(parts) if part.is_fully_coded]
        if self.skip or not full:
            return np.empty((0, 0), np.intp)
        columns = np.arange(self.width).reshape([len(part.labels) for part in parts])
        size = math.prod(columns.shape[axis] for axis in full)
        return np.moveaxis(columns, full, range(-len(full), 0)).reshape(-1, size)


@dataclass(frozen=True, eq=False)
class Design(Encoder):
    """Levels are fixed on the whole table; all else is learnt from the analysis rows."""

    columns: tuple[Name, ...]
    terms: tuple[str, ...]
    intercept: bool
    layout: list[_Term]
    units: dict[Name, str | None]
    """For each column that is not coded as a category, its kind of time, if it is one."""
    states: States = field(default_factory=dict)
    stand_ins: dict[int, Ints] = field(default_factory=dict)
    """For each column of a level that the fit has no row of, the columns that share its value."""
    mean_levels: dict[tuple[str, ...], Floats] = field(default_factory=dict)
    """By their labels, the dummies that stand in for a reference level that the fit lacks."""
    offsets: tuple[Factor, ...] = ()

    @classmethod
    def of(cls, terms: Terms, table: Table, usable: Bools) -> Self:
        """The design whose category levels are those of the usable rows."""
        spanned: set[frozenset[str]] = {frozenset()} if terms.intercept else set()
        layout = []
        for factors in terms.products:
            first = factors[0]
            if len(factors) == 1 and first.column is not None and not as_category(first, table):
                layout.append(_Term([_Part(first, [first.label])], 1, 0, first.column))
                spanned.add(frozenset([first.label]))
                continue
            parts = []
            for factor in factors:
                # A category needs every level's dummy unless the rest of the term is in the model.
                rest = frozenset(other.label for other in factors if other is not factor)
                if rest and rest not in spanned and is_logical(factor, table):
                    truths = [f"{factor.label}[{truth}]" for truth in (False, True)]
                    parts.append(_Part(factor, truths, codes_both_truths=True))
                else:
                    parts.append(_part(factor, table, usable, rest in spanned))
            is_full_table = all(part.is_fully_coded for part in parts)
            skip = int(is_full_table and frozenset() in spanned)
            layout.append(_Term(parts, math.prod(len(part.labels) for part in parts) - skip, skip))
            spanned |= layout[-1].spanned
        _refuse_huge(layout, len(table))
        labels = tuple(label for term in layout for label in term.labels)
        columns, coded = used_columns(terms), _categories(layout)
        units = kinds_of_time(table, [name for name in columns if name not in coded])
        return cls(columns, labels, terms.intercept, layout, units, offsets=terms.offsets)

    def check_comparisons(self, table: Table) -> None:
        for factor in self._computed_factors:
            check_comparisons(factor, table)

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets)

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

    def fitted_on(self, x: Floats) -> Self:
        """For a fit on `x`. A level with no rows there is predicted as the reference level.

        If that has none, it is the mean of the others. A model's own choice can be as far off as 0.
        """
        stand_ins: dict[int, Ints] = {}
        for columns in self._cells:
            if (seen := np.asarray(x[:, columns].any(axis=0))).any():
                others = columns[:1] if seen[0] else columns[seen]
                stand_ins |= dict.fromkeys(columns[~seen].tolist(), others)
        mean_levels = {}
        for columns in self.dummies:
            if (is_level := x[:, columns] != 0).any(axis=1).all():
                seen = np.asarray(is_level.any(axis=0))
                mean_levels[tuple(self.terms[at] for at in columns)] = seen / seen.sum()
        if not stand_ins and not mean_levels:
            return self
        return replace(self, stand_ins=stand_ins, mean_levels=mean_levels)

    def encode(self, table: Table) -> Encoded:
        refuse_other_times(self.units, table)
        plain = self._plain_columns
        x, missing = table.matrix_in_place(list(plain.values()))
        encoded = Encoded(x, missing)
        if len(plain) == len(self.layout) and not self.offsets:
            return encoded

        whole = np.empty((len(table), len(self.terms) + self.has_offset), order="F")
        whole[:, list(plain)] = x
        for start, term in zip(self._starts, self.layout, strict=True):
            if term.plain_column is None:
                block, *rest = (self._values(part, table, encoded) for part in term.parts)
                for values in rest:
                    width = values.shape[1] * block.shape[1]
                    block = (values[:, :, None] * block[:, None, :]).reshape(len(table), width)
                whole[:, start : start + term.width] = block[:, term.skip :]
        for lacking, others in self.stand_ins.items():
            whole[:, others] += whole[:, [lacking]] / len(others)
            whole[:, lacking] = 0
        if self.offsets:
            whole[:, -1], encoded = with_offset(encoded, self.offsets, table, self.states)
        return replace(encoded, x=whole)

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

    def _values(self, part: _Part, table: Table, found: Encoded) -> Floats:
        """One part's columns. Missing values and unseen levels are recorded in `found`."""
        if part.levels is None:
            found.missing.update(table.missing_by_column(list(part.factor.columns.values())))
            values = evaluate(part.factor, table, self.states)
            return np.c_[1 - values, values] if part.codes_both_truths else values
        labels = table.labels(part.column)
        codes = labels.recode(part.levels)
        unseen = (codes < 0) & (labels.codes >= 0)
        if (labels.codes < 0).any():
            found.missing[part.column] = labels.codes < 0
        if unseen.any():
            found.unseen[part.column] = unseen, labels[unseen].present()
        coded = np.arange(len(part.levels) - len(part.labels), len(part.levels))
        dummies: Floats = (coded[:, None] == codes).T.astype(float)
        dummies[codes < 0] = np.nan
        if self.mean_levels and (mean := self.mean_levels.get(tuple(part.labels))) is not None:
            dummies[codes == 0] = mean
        return dummies


def used_columns(terms: Terms) -> tuple[Name, ...]:
    """The table's columns that the terms read."""
    return columns_of([*chain(*terms.products), *terms.offsets])


def columns_of(factors: Iterable[Factor]) -> tuple[Name, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in factor.columns.values()))


def with_offset(
    encoded: Encoded, offsets: Sequence[Factor], table: Table, states: States
) -> tuple[Floats, Encoded]:
    """The sum of the offsets, and the input with a record of where that is missing."""
    offset = np.add.reduce([evaluate(factor, table, states)[:, 0] for factor in offsets])
    if (lacking := np.isnan(offset)).any():
        missing = encoded.missing | table.missing_by_column(columns_of(offsets))
        encoded = replace(encoded, missing=missing, lacks_offset=lacking)
    return offset, encoded


def _categories(layout: list[_Term]) -> set[Name]:
    return {part.column for term in layout for part in term.parts if part.levels}


def _part(factor: Factor, table: Table, usable: Bools, has_reference: bool) -> _Part:
    category = as_category(factor, table)
    if category is None:
        if factor.column is not None:
            return _Part(factor, [factor.label])
        rows = table.select(list(factor.columns.values())).take(np.flatnonzero(usable))
        width = evaluate(factor, rows, {}).shape[1]
        numbered = [f"{factor.label}[{number}]" for number in range(1, width + 1)]
        return _Part(factor, [factor.label] if width == 1 else numbered)
    column, reference = category
    levels = table.labels(column)[usable].present_names()
    if reference is not None:
        if label_text(reference) not in levels:
            raise TidyuqError(
                f"The reference level in {show(factor.label)} must be one of {listing(levels)}."
            )
        levels.sort(key=lambda level: level != label_text(reference))
    if has_reference:
        labels = [f"{factor.label}[T.{level}]" for level in levels[1:]]
    else:
        labels = [f"{factor.label}[{level}]" for level in levels]
    return _Part(factor, labels, column, tuple(levels))


def _refuse_huge(layout: list[_Term], n_rows: int) -> None:
    width = sum(term.width for term in layout)
    if n_rows * width > _MOST_CELLS:
        widest = max(layout, key=lambda term: term.width)
        part = max(widest.parts, key=lambda one: len(one.labels))
        raise TidyuqError(
            f"The formula needs a matrix of {n_rows:,} rows by {width:,} columns, because "
            f"{show(part.factor.label)} alone gives {len(part.labels):,}. If it is an identifier, "
            f"leave it out with `- {part.factor.label}`; otherwise merge its rare levels."
        )
