"""The design matrix of a formula, with R's rules for coding categories."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, chain, product
from typing import Any, Literal, Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import beyond_memory
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._frames import Name, Table, in_formula, label_text
from tidyuq.formula.comparisons import check_comparisons
from tidyuq.formula.encoding import Encoded, Encoder, codes_among, kinds_of_time, with_fitted_times
from tidyuq.formula.evaluate import States, as_category, evaluate, is_logical, learns
from tidyuq.formula.parse import Factor, Terms

# A category with more levels than the first of these makes a design sparse. So does one with more
# than the second, if its dummies would fill that many cells.
_ALWAYS_SPARSE, _OFTEN_SPARSE, _MOST_DENSE_DUMMIES = 1000, 200, 20_000_000
# A column is an identifier if it has this many levels, and nearly as many as it has rows.
_IDENTIFIER_LEVELS, _IDENTIFIER_SHARE = 1000, 0.9
# Columns are numbered in 32 bits, and each has a name.
_MOST_COLUMNS = 5_000_000

type Sparsity = Literal["never", "complete", "any"]
"""The sparse matrices that a model takes: none, those with no missing value, or all."""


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
    crossed: tuple[int, ...] = ()
    """If some of their combinations have no rows, the parts that give each one its own value."""
    combinations: Ints | None = None
    """Those that have rows, as `_combined` numbers them."""

    @property
    def is_categorical(self) -> bool:
        """Whether each row has 1 in at most one of its columns, and 0 in the rest."""
        return all(part.levels for part in self.parts)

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
    sparsity: Sparsity = "never"
    """Unless it is "never", the matrix is a `csr_array`."""
    averages_unseen: bool = False

    @classmethod
    def of(cls, terms: Terms, table: Table, usable: Bools, sparsity: Sparsity = "never") -> Self:
        """The design whose levels are those of the usable rows; sparse if it may be and gains."""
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
        _refuse_identifiers(layout, int(usable.sum()))
        sparsity = sparsity if _gains_from_sparsity(layout, len(table)) else "never"
        if sparsity == "complete" and any(
            mask[usable].any() for mask in table.missing_by_column(used_columns(terms)).values()
        ):
            sparsity = "never"
        _refuse_huge(layout, len(table), is_sparse=sparsity != "never")
        layout = [_with_combinations(term, table, usable) for term in layout]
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
        widest = max((term for term in self.layout if term.is_categorical), key=_width)
        _refuse_huge([term for term in self.layout if term is not widest], n_rows, is_sparse=False)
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
                _record_unseen_combinations(term, table, found)
        if self.sparsity == "complete" and found.missing:
            return replace(found, incomplete=np.logical_or.reduce(list(found.missing.values())))
        return found

    def _dense(self, table: Table, found: Encoded, offset: Floats) -> Floats:
        if len(table) * len(self.terms) > BLOCK_CELLS:
            _refuse_huge(self.layout, len(table), is_sparse=False)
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

        def values(part: _Part) -> Any:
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

    def _values(self, part: _Part, table: Table, found: Encoded) -> Floats:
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

    def _mean_level(self, part: _Part) -> Floats | None:
        return self.mean_levels.get(tuple(part.labels)) if self.mean_levels else None


def _codes(part: _Part, table: Table, found: Encoded) -> Ints:
    """Each row's level, or -1 for one that is missing or unseen, which is recorded in `found`."""
    labels = table.labels(part.column)
    if labels.codes.min(initial=0) < 0:
        found.missing[part.column] = labels.codes < 0
    return codes_among(part.levels or (), labels, part.column, found.unseen)


def _with_combinations(term: _Term, table: Table, usable: Bools) -> _Term:
    """Without their main effects, nothing tells a model about categories that never meet."""
    if len(term.parts) == 1 or not any(part.is_fully_coded for part in term.parts):
        return term
    crossed = tuple(
        at
        for at, part in enumerate(term.parts)
        if part.levels or (is_logical(part.factor, table) and not learns(part.factor))
    )
    if len(crossed) < 2:
        return term
    checked = replace(term, crossed=crossed)
    numbers = _combined(checked, table)
    seen = np.unique(numbers[usable & (numbers >= 0)])
    is_complete = len(seen) == math.prod(len(_level_names(term.parts[at])) for at in crossed)
    return term if is_complete else replace(checked, combinations=seen)


def _level_names(part: _Part) -> Sequence[str]:
    return part.levels or ("False", "True")


def _combined(term: _Term, table: Table) -> Ints:
    """A number for each row's combination of levels; -1 if one is missing or unseen."""
    numbers = np.zeros(len(table), np.intp)
    for part in (term.parts[at] for at in term.crossed):
        if part.levels:
            codes = table.labels(part.column).recode(part.levels)
        else:
            codes = np.nan_to_num(evaluate(part.factor, table, {})[:, 0], nan=-1).astype(np.intp)
        is_known = (numbers >= 0) & (codes >= 0)
        numbers = np.where(is_known, numbers * len(_level_names(part)) + codes, -1)
    return numbers


def _record_unseen_combinations(term: _Term, table: Table, found: Encoded) -> None:
    """They count as unseen levels of the term's last category, which is the one that is nested."""
    assert term.combinations is not None
    numbers, parts = _combined(term, table), [term.parts[at] for at in term.crossed]
    if not (unseen := (numbers >= 0) & ~np.isin(numbers, term.combinations)).any():
        return
    cells = np.unravel_index(np.unique(numbers[unseen]), [len(_level_names(p)) for p in parts])
    names = [
        ":".join(
            f"{part.factor.label}[{_level_names(part)[code]}]"
            for part, code in zip(parts, cell, strict=True)
        )
        for cell in zip(*cells, strict=True)
    ]
    last = next((part for part in parts[::-1] if part.levels), parts[-1])
    column = columns_of([last.factor])[0]
    rows, levels = found.unseen.get(column, (False, []))
    found.unseen[column] = rows | unseen, [*levels, *names]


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


def _width(term: _Term) -> int:
    return term.width


def _gains_from_sparsity(layout: list[_Term], n_rows: int) -> bool:
    width = max((term.width for term in layout if term.is_categorical), default=0)
    return width > _ALWAYS_SPARSE or (
        width > _OFTEN_SPARSE and n_rows * width > _MOST_DENSE_DUMMIES
    )


def _refuse_identifiers(layout: list[_Term], n_rows: int) -> None:
    most = max(_IDENTIFIER_LEVELS, _IDENTIFIER_SHARE * n_rows)
    for part in (part for term in layout for part in term.parts):
        if part.factor.column is not None and len(part.levels or ()) > most:
            name = in_formula(part.column)
            raise TidyuqError(
                f"Column {show(part.column)} alone gives {len(part.labels):,} terms for {n_rows:,} "
                f"rows, so it seems to be an identifier. Leave it out with `- {name}` or, if you "
                f"want a term for each value, write `factor({name})` in its place."
            )


def _refuse_huge(layout: list[_Term], n_rows: int, *, is_sparse: bool) -> None:
    """Columns that the table holds as they are do not count, since those evidently fit."""
    made = [term for term in layout if term.plain_column is None]
    width = sum(map(_width, made))
    problem = None if is_sparse else beyond_memory(n_rows, width)
    if width > _MOST_COLUMNS:
        problem = f"{width:,} columns, and the limit is {_MOST_COLUMNS:,}"
    if problem is None:
        return
    widest = max(made, key=_width)
    label = ":".join(part.factor.label for part in widest.parts)
    raise TidyuqError(
        f"The formula needs {problem}. The term {show(label)} alone gives {widest.width:,} "
        "columns. Leave it out, merge its rare levels, or take fewer rows at a time. A category "
        "needs no dense matrix if the model takes sparse input, and nor does the largest one for "
        "`linear_reg`, `logistic_reg` and `poisson_reg`."
    )
