"""The columns that each term of a formula gets, by R's rules for coding categories."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.memory import beyond_memory
from tidyuq._core.objects import Bools, Ints
from tidyuq._frames import Name, Table, in_formula, label_text
from tidyuq.formula.encoding import Encoded
from tidyuq.formula.evaluate import as_category, evaluate, is_logical, learns
from tidyuq.formula.parse import Factor, Terms

# A column is an identifier if it has this many levels, and nearly as many as it has rows.
_IDENTIFIER_LEVELS, _IDENTIFIER_SHARE = 1000, 0.9
# Columns are numbered in 32 bits, and each has a name.
_MOST_COLUMNS = 5_000_000


@dataclass(frozen=True, eq=False)
class Part:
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
class Term:
    parts: list[Part]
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


def lay_out(terms: Terms, table: Table, usable: Bools) -> list[Term]:
    """How each term is coded, with the levels of the usable rows."""
    spanned: set[frozenset[str]] = {frozenset()} if terms.intercept else set()
    layout = []
    for factors in terms.products:
        first = factors[0]
        if len(factors) == 1 and first.column is not None and not as_category(first, table):
            layout.append(Term([Part(first, [first.label])], 1, 0, first.column))
            spanned.add(frozenset([first.label]))
            continue
        parts = []
        for factor in factors:
            # A category needs every level's dummy unless the rest of the term is in the model.
            rest = frozenset(other.label for other in factors if other is not factor)
            if rest and rest not in spanned and is_logical(factor, table):
                truths = [f"{factor.label}[{truth}]" for truth in (False, True)]
                parts.append(Part(factor, truths, codes_both_truths=True))
            else:
                parts.append(_part(factor, table, usable, rest in spanned))
        is_full_table = all(part.is_fully_coded for part in parts)
        skip = int(is_full_table and frozenset() in spanned)
        layout.append(Term(parts, math.prod(len(part.labels) for part in parts) - skip, skip))
        spanned |= layout[-1].spanned
    _refuse_identifiers(layout, int(usable.sum()))
    return layout


def _part(factor: Factor, table: Table, usable: Bools, has_reference: bool) -> Part:
    category = as_category(factor, table)
    if category is None:
        if factor.column is not None:
            return Part(factor, [factor.label])
        rows = table.select(list(factor.columns.values())).take(np.flatnonzero(usable))
        width = evaluate(factor, rows, {}).shape[1]
        numbered = [f"{factor.label}[{number}]" for number in range(1, width + 1)]
        return Part(factor, [factor.label] if width == 1 else numbered)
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
    return Part(factor, labels, column, tuple(levels))


def with_combinations(term: Term, table: Table, usable: Bools) -> Term:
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


def _level_names(part: Part) -> Sequence[str]:
    return part.levels or ("False", "True")


def _combined(term: Term, table: Table) -> Ints:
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


def record_unseen_combinations(term: Term, table: Table, found: Encoded) -> None:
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
    column = next(iter(last.factor.columns.values()))
    rows, levels = found.unseen.get(column, (False, []))
    found.unseen[column] = rows | unseen, [*levels, *names]


def _refuse_identifiers(layout: list[Term], n_rows: int) -> None:
    most = max(_IDENTIFIER_LEVELS, _IDENTIFIER_SHARE * n_rows)
    for part in (part for term in layout for part in term.parts):
        if part.factor.column is not None and len(part.levels or ()) > most:
            name = in_formula(part.column)
            raise TidyuqError(
                f"Column {show(part.column)} alone gives {len(part.labels):,} terms for {n_rows:,} "
                f"rows, so it seems to be an identifier. Leave it out with `- {name}` or, if you "
                f"want a term for each value, write `factor({name})` in its place."
            )


def refuse_huge(layout: list[Term], n_rows: int, *, is_sparse: bool) -> None:
    """Columns that the table holds as they are do not count, since those evidently fit."""
    made = [term for term in layout if term.plain_column is None]
    width = sum(term.width for term in made)
    problem = None if is_sparse else beyond_memory(n_rows, width)
    if width > _MOST_COLUMNS:
        problem = f"{width:,} columns, and the limit is {_MOST_COLUMNS:,}"
    if problem is None:
        return
    widest = max(made, key=lambda term: term.width)
    label = ":".join(part.factor.label for part in widest.parts)
    raise TidyuqError(
        f"The formula needs {problem}. The term {show(label)} alone gives {widest.width:,} "
        "columns. Leave it out, merge its rare levels, or take fewer rows at a time. A category "
        "needs no dense matrix if the model takes sparse input, and nor does the largest one for "
        "`linear_reg`, `logistic_reg` and `poisson_reg`."
    )
