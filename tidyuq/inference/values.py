"""The values of a statistic by key: read from whatever it returns, and matched across splits."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from numbers import Number
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.parallel import on_threads, progress
from tidyuq._core.summaries import mean_of_defined
from tidyuq._frames import Groups, Name, Table, label_text, named_numbers
from tidyuq._frames.backend import library_of
from tidyuq.formula.evaluate import CATEGORY_MARKERS
from tidyuq.models.coefficients import CONSTANTS, Coefficients
from tidyuq.models.prefit import wrap_fitted
from tidyuq.models.protocol import FittedModel
from tidyuq.resampling.absent_levels import absent_levels
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fit import Fit, check_fit

Key = tuple[tuple[Name, Any], ...]
"""What a value is: its term, and then any other key columns, as (column, value) pairs."""

NAME_THEM = (
    "They cannot be matched between resamples. Name the values: return a dict, or a frame with a "
    'column of groups and one named "estimate".'
)
_ROWS_FOR_THREADS = 10_000
_TERM_COLUMNS = ("term", ".metric")
_ESTIMATE_COLUMNS = ("estimate", ".estimate")
_ERROR_COLUMNS = ("std.error", "std_error", "std_err")
# Dot-named columns that hold results, and so are no keys.
_NOT_KEYS = (*_TERM_COLUMNS, *_ESTIMATE_COLUMNS, ".lower", ".upper", ".n")
# How patsy and formulaic name a contrast with the reference level, as in `C(g)[T.b]`.
_CONTRAST = re.compile(r"([^:]+)\[T\.([^:]*)\]")
_LEVEL = re.compile(r"\[(?!T\.)")
_MARKERS = "|".join(CATEGORY_MARKERS).replace("_", "[._]")
_WRAPPERS = re.compile(rf"""^(?:(?:{_MARKERS}|Q)\()*["'`]?|["'`]?\)*(?:,.*)?$""")


@dataclass(frozen=True, eq=False)
class Values:
    """Values by key: one for each key, or one row of them for each split."""

    keys: list[Key]
    estimates: Floats
    std_errors: Floats | None = None
    by_position: bool = False
    """Whether they came as a list with no names."""

    @classmethod
    def of_coefficients(cls, found: Coefficients) -> Self:
        columns = {name: [one.levels[at] for at in one.codes] for name, one in found.keys().items()}
        return cls(keys_of(columns), found.estimates, found.std_errors)

    @classmethod
    def stacked(cls, rows: Sequence[Values | None]) -> Self:
        """One row for each item, with NaN where it lacks a key."""
        present = [row for row in rows if row is not None]
        lengths = {len(row.keys) for row in present if row.by_position}
        if len(lengths) > 1:
            raise TidyuqError(
                f"The statistic gives from {min(lengths)} to {max(lengths)} values with no names, "
                f"as happens when a resample lacks a group. {NAME_THEM}"
            )
        lists = list({id(row.keys): row.keys for row in present}.values())
        fullest = max(lists, key=len, default=[])
        keys = list(dict.fromkeys([*fullest, *(key for one in lists for key in one)]))
        is_whole = {id(one): one == keys for one in lists}
        places = {key: at for at, key in enumerate(keys)}
        estimates, errors = np.full((2, len(rows), len(keys)), np.nan)
        for at, row in enumerate(rows):
            if row is not None:
                is_in_order = is_whole[id(row.keys)]
                columns = slice(None) if is_in_order else [places[key] for key in row.keys]
                estimates[at, columns] = row.estimates
                if row.std_errors is not None:
                    errors[at, columns] = row.std_errors
        has_errors = any(row.std_errors is not None for row in present)
        return cls(keys, estimates, errors if has_errors else None)

    def aligned(self, keys: list[Key]) -> Values:
        """The rows of values for exactly these keys."""
        places = {key: at for at, key in enumerate(self.keys)}
        columns = [places.get(key, -1) for key in keys]

        def chosen(values: Floats) -> Floats:
            return np.column_stack([values, np.full(len(values), np.nan)])[:, columns]

        errors = None if self.std_errors is None else chosen(self.std_errors)
        return Values(keys, chosen(self.estimates), errors)


@dataclass(frozen=True, eq=False)
class DirectBounds:
    """An interval that comes from the data itself, with one bound on each side for each level."""

    method: str
    lower: Floats
    upper: Floats
    estimate: float | None = None
    """Stands in for the statistic's own, where that does not exist."""
    p_value: float = np.nan
    """Of the hypothesis that the value is 0, if that was asked for."""


@dataclass(frozen=True, eq=False)
class Pivots:
    """What a permutation test ranks: each key's t in the data (row 0), and in each permutation."""

    original: Values
    t: Floats
    is_studentised: bool
    """Whether the statistic has standard errors of its own."""

    @classmethod
    def of(cls, original: Values, shuffled: Values, null: float | None = None) -> Self:
        """The distances from the `null` value, in the statistic's standard errors.

        Either comes from all the rows if it is not known. That treats the data like any
        permutation, so the test stays exact.
        """
        shuffled = shuffled.aligned(original.keys)
        values = np.vstack([original.estimates, shuffled.estimates])
        finite = np.where(np.isfinite(values), values, np.nan)
        means = mean_of_defined(finite, axis=0)
        centres = np.nan_to_num(means) if null is None else null
        errors = np.sqrt(np.nan_to_num(mean_of_defined(np.square(finite - means), axis=0)))
        is_studentised = False
        if original.std_errors is not None and shuffled.std_errors is not None:
            is_studentised, own = True, np.vstack([original.std_errors, shuffled.std_errors])
            # A group of one row has no standard error.
            errors = np.where((np.isnan(own) & ~np.isnan(values)).any(axis=0), errors, own)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where(ties(values, centres), 0, (values - centres) / errors)
        return cls(original, t, is_studentised)


class Statistic(ABC):
    """Something that gives one row of values for each split."""

    def is_symmetric(self, key: Key) -> bool:
        """Whether a key's bootstrap-t reaches equally far on both sides, not by equal tails."""
        return False

    @abstractmethod
    def replicates(self, *, with_std_errors: bool = False) -> Values:
        """On the table's own splits."""

    @abstractmethod
    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        """On other splits of the same data, such as the original data."""

    def unbounded(self, original: Values) -> list[Key]:
        """The values that one unit alone decides, so that resamples cannot show their noise."""
        return []

    def direct_bounds(
        self, original: Values, levels: Floats, method: str
    ) -> dict[Key, DirectBounds]:
        """Intervals for the keys on which this bootstrap `method` is known to fail."""
        return {}

    def pivots(self, splits: Splits) -> Pivots:
        """For a test on the table's own splits, which are permutations."""
        return Pivots.of(self.on(splits.apparent()), self.replicates())


def in_blocks(
    job: Callable[[Ints], Floats], splits: Splits, cells: int, n_jobs: int | None
) -> Floats:
    """A job's values (… × splits × keys), from blocks of their numbers with so many `cells`.

    Those go to threads if the table is long, since NumPy then spends most time without the GIL.
    """
    n_rows, cells = len(splits.table), min(cells, BLOCK_CELLS)

    def run(span: slice) -> Floats:
        numbers = splits.numbers[span]
        return np.concatenate(
            [job(numbers[one]) for one in blocks(len(numbers), n_rows, cells)], -2
        )

    spans, parts = list(blocks(len(splits), n_rows)), []
    is_long = len(spans) > 1 and n_rows >= _ROWS_FOR_THREADS
    with progress(len(splits), "Resampling") as advance:
        for part in on_threads(run, spans, n_jobs) if is_long else map(run, spans):
            parts.append(part)
            advance(part.shape[-2])
    return np.concatenate(parts, axis=-2)


def is_one_unit(splits: Splits, rows: Ints) -> bool:
    """Whether these are one row, or all of one cluster, whose own noise no resample can show."""
    scheme = splits.scheme
    units = rows if scheme.clusters is None else scheme.clusters[rows]
    return scheme.unit != "model" and len(units) > 0 and not np.ptp(units)


def ties(first: Floats, second: Floats | float) -> Bools:
    """Where only rounding tells values apart."""
    return np.isclose(first, second, rtol=1e-13, atol=0)


def term_of(key: Key) -> Any:
    return key[0][1]


def listed_terms(keys: Sequence[Key], chosen: Iterable[Any]) -> str:
    """The terms of the chosen keys, for a message."""
    return listing(dict.fromkeys(map(term_of, compress(keys, chosen))))


def key_columns(keys: Sequence[Key], results: Collection[str]) -> dict[Name, Any]:
    """The columns of these keys. A key such as ".level" is renamed, if one of `results` has it."""
    named = [dict(key) for key in keys]
    return {
        f".term{name}" if name in results else name: [one.get(name) for one in named]
        for name in dict.fromkeys(name for one in named for name in one)
    }


def group_keys(groups: Groups) -> list[Key]:
    """Each group's values, as part of a key."""
    if not groups.names:
        return [()]
    examples = groups.table.select(groups.names).take(groups.examples)
    return keys_of({name: examples.values(name) for name in groups.names})


def keys_of(columns: Mapping[Any, list[Any]]) -> list[Key]:
    """A key for each row of these columns."""
    return [tuple(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(eq=False)
class ValueReader:
    """Reads one statistic's results. Successive results with equal keys share one list of them."""

    name: str
    """The term of a value that has none."""
    _last: tuple[Mapping[Any, list[Any]], list[Key]] | None = None
    _numbered: list[Key] = field(default_factory=list)

    def __call__(self, value: Any) -> Values | None:
        """A number, a list, a dict, a Series, a tidy frame or a model; None for None."""
        if value is None:
            return None
        if isinstance(value, Number | np.bool_):
            return Values(self._keys({"term": [self.name]}), np.array([value], float))
        if (named := named_numbers(value)) is not None:
            return Values(self._keys({"term": named[0]}), named[1])
        if (table := Table.of_result(value)) is not None:
            return self._of_table(table)
        if library_of(value, "Series") == "polars" and len(value) > 1:
            raise TidyuqError(
                f"The statistic gives a polars Series of {len(value):,} values with no names, "
                f"whose order can change, as it does after `group_by`. {NAME_THEM}"
            )
        if hasattr(value, "predict"):
            model = check_fit(value).fitted if isinstance(value, Fit) else value
            trained = model if isinstance(model, FittedModel) else wrap_fitted(model)
            return Values.of_coefficients(trained.coefficients())
        return self._of_collection(value)

    def _of_collection(self, value: Any) -> Values:
        try:
            numbers = np.array(list(value.values()) if isinstance(value, Mapping) else value, float)
        except TypeError, ValueError:
            numbers = np.empty((0, 0))
        if numbers.ndim > 1:
            raise TidyuqError(
                f"A statistic must be a number, a dict, a Series, a tidy frame or a fitted model, "
                f"not {show(value)}. Return one number for each name, as in `{{'mean': 1.5}}`."
            )
        names = value if isinstance(value, Mapping) else getattr(value, "_fields", None)
        if names is not None or not numbers.ndim:
            terms = [self.name] if names is None else list(map(str, names))
            return Values(self._keys({"term": terms}), numbers.reshape(-1))
        if len(numbered := self._numbered) != len(numbers):
            terms = [f"{self.name}[{at}]" for at in range(len(numbers))]
            numbered = self._numbered = keys_of({"term": terms})
        return Values(numbered, numbers, by_position=len(numbers) > 0)

    def _of_table(self, table: Table) -> Values:
        term, estimate, error = (
            next((column for column in candidates if column in table), None)
            for candidates in (_TERM_COLUMNS, _ESTIMATE_COLUMNS, _ERROR_COLUMNS)
        )
        if estimate is None:
            if len(table) != 1:
                raise TidyuqError(
                    'A statistic\'s frame must have the columns "term" and "estimate", or one row '
                    f"of numbers, but it has {listing(table.names)}."
                )
            return Values(
                self._keys({"term": [str(one) for one in table.names]}),
                table.matrix(table.names, allow_infinite=True)[0],
            )
        # The `by` columns come before the term, as a grouped summary's do before its value.
        leading = [
            one for one in table.names[: table.names.index(term or estimate)] if one != estimate
        ]
        dotted = [one for one in table.names if str(one).startswith(".") and one not in _NOT_KEYS]
        columns: dict[Name, list[Any]] = {
            "term": table.values(term) if term else [self.name] * len(table)
        }
        # A leading number may be a group or a result. It is a key only if rows clash without it.
        labels = [one for one in leading if term == ".metric" or table.kind(one) != "number"]
        for chosen in (labels, list(dict.fromkeys([*leading[:1], *labels]))):
            keys = self._keys(columns | {one: table.values(one) for one in [*chosen, *dotted]})
            if len(set(keys)) == len(keys):
                break
        if len(set(keys)) < len(keys):
            raise TidyuqError(
                "A statistic's frame has several rows for one of "
                f'{listing(dict.fromkeys(columns["term"]))}. Give each its own "term", or tell '
                "them apart with a column whose name starts with a dot."
            )
        errors = None if error is None else table.numbers(error, allow_infinite=True)
        return Values(keys, table.numbers(estimate, allow_infinite=True), errors)

    def _keys(self, columns: Mapping[Any, list[Any]]) -> list[Key]:
        last = self._last
        if last is None or list(last[0].items()) != list(columns.items()):
            last = self._last = columns, keys_of(columns)
        return last[1]


def stacked_contrasts(rows: Sequence[Values | None], splits: Splits) -> Values:
    """The rows as one array, without the coefficients whose meaning a lost level has changed.

    Given text, a formula library takes the first level that it sees as the reference. Given a
    categorical, it keeps the empty level, and the model makes up a value for it.
    """
    stacked = Values.stacked(rows)
    terms = [str(term_of(key)) for key in stacked.keys]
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
