"""The library and dtypes in which raw columns reach a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Number
from typing import Any

import numpy as np

from tidyuq._frames import Labels, Name, Table, backend_named, label_text
from tidyuq.formula.encoding import Encoded, RawColumns, kinds_of_time, with_parsed_dates
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.inspection import (
    column_choices,
    is_sampler,
    named_columns,
    nested,
    routes,
    selected,
    unwrap,
)
from tidyuq.models.sklearn.missing import (
    columns_taking_missing,
    has_imputer,
    is_encoder,
    is_own_code,
    missing_levels,
)


@dataclass(frozen=True, eq=False)
class _TrainingColumns(RawColumns):
    """Columns that come back as they were in training, even from JSON or a CSV file."""

    known: Mapping[Name, Labels] = field(default_factory=dict)
    """For each categorical column, its levels. These have no rows."""
    texts: tuple[Name, ...] = ()
    """The columns of text, which would pass for numbers where all their values are missing."""
    units: Mapping[Name, str | None] = field(default_factory=dict)
    """For each column of times, their kind."""

    def encode(self, table: Table) -> Encoded:
        table = with_parsed_dates(self.units, table)
        encoded, restored = super().encode(table), {}
        for name in self.texts:
            if table.kind(name) == "number" and table.missing(name).all():
                restored[name] = Labels(np.full(len(table), -1), ("",))
        for name, known in self.known.items():
            labels = table.labels(name)
            is_same = not known.declared or labels.levels == known.levels
            if table.kind(name) != "category" or not is_same:
                # New levels come last, and the model decides what they mean.
                new = [one for one in labels.present() if label_text(one) not in known.spellings]
                wider = replace(known, levels=(*known.levels, *new), declared=True)
                restored[name] = wider.with_codes(labels.recode(wider.names))
        if not restored:
            return encoded
        assert isinstance(encoded.x, Table)
        return replace(encoded, x=Table(encoded.x.assign(restored), encoded.x.backend))


@dataclass(frozen=True, eq=False)
class _PandasColumns(_TrainingColumns):
    """Columns in pandas, whose missing values are spelt as the model knows them."""

    markers: Mapping[Name, Any] = field(default_factory=dict)
    """The columns that the model reads as objects, each with its missing value: NaN or None."""
    numbers: frozenset[Name] = frozenset()
    """The columns that become floats, unless they have one of NumPy's numeric dtypes."""
    null: Any = np.nan
    """What a null of polars becomes in any other column of labels."""

    def encode(self, table: Table) -> Encoded:
        encoded = super().encode(table)
        assert isinstance(encoded.x, Table)
        x, frame = encoded.x, encoded.x.frame.assign()
        kinds, is_adopted = table.kinds(self.columns), table.backend.name != "pandas"
        for name, kind, dtype in zip(self.columns, kinds, frame.dtypes, strict=True):
            if name in self.markers:
                if dtype != np.dtype(object) or table.missing_by_column([name]):
                    _mark_missing(frame, name, self.markers[name])
            elif self.null is None and _has_no_type(table, name):
                _mark_missing(frame, name, None)
            elif isinstance(dtype, np.dtype) and dtype.kind != "O":
                continue
            elif name in self.numbers and kind in ("number", "boolean"):
                frame[name] = x.numbers(name)
            elif is_adopted and kind == "boolean" and self.null is not None:
                frame[name] = frame[name].astype("boolean")  # objects would escape a selector
            elif is_adopted and kind in ("text", "category", "boolean"):
                _mark_missing(frame, name, self.null)
        return replace(encoded, x=Table(frame, x.backend))


def raw_columns(model: Any, table: Table, columns: Sequence[Name]) -> RawColumns:
    """The columns for an unfitted model: as they are, unless a step needs plain pandas."""
    table = table.select(columns)
    names, terms = tuple(columns), tuple(map(str, columns))
    selectors = list(filter(callable, column_choices(model)))
    needs_nan = _needs_nan(model) and set(table.kinds(columns)) != {"number"}
    # The user's own code may be written for the library and dtypes that the data came in.
    has_own_code = needs_nan and any(map(is_own_code, nested(model)))
    selects_by_pandas = any(
        isinstance(one, loaded("sklearn.compose", "make_column_selector")) for one in selectors
    )
    is_free = table.backend.name == "pandas" or not (selectors or has_own_code)
    learnt = _learnt_from(table)
    # imbalanced-learn's samplers fail on polars.
    backend = backend_named("pandas") if any(map(is_sampler, nested(model))) else table.backend
    raw = _TrainingColumns(names, terms, backend, **learnt)
    unreadable: set[Name] = set()
    if selects_by_pandas or (needs_nan and is_free):
        raw = _PandasColumns(names, terms, backend_named("pandas"), **learnt)
        if needs_nan:
            raw, unreadable = _with_nan(raw, table, selectors, has_own_code)
    # Selectors go by dtype, so they must see what the model will.
    x = raw.encode(table).in_place if selectors else named_columns(columns)
    taken = columns_taking_missing(model, columns, x, seen=table.missing_by_column(columns))
    return replace(raw, takes_missing=taken - unreadable)


def fitted_columns(model: Any, columns: Sequence[Name]) -> RawColumns:
    """The columns for a model that was fitted on a frame, with missing values as it learnt them."""
    markers: dict[Name, Any] = {}
    null: Any = np.nan
    x = named_columns(columns)
    steps = [step for route in routes(model, list(columns), x) for step in route.steps]
    for step in steps:
        if getattr(step, "missing_values", np.nan) is None:
            null = None
        names = getattr(step, "feature_names_in_", [])
        for at, levels in enumerate(getattr(step, "categories_", []) if is_encoder(step) else []):
            learnt = missing_levels(levels)
            null = None if None in learnt else null
            if not len(names) or levels.dtype != object:
                continue
            # If the encoder learnt neither None nor NaN, only own code could tell them apart.
            if len(learnt) == 1 or not (learnt or any(map(is_own_code, steps))):
                markers[names[at]] = learnt[0] if learnt else np.nan
    return _PandasColumns(
        tuple(columns),
        tuple(map(str, columns)),
        backend_named("pandas"),
        takes_missing=columns_taking_missing(model, columns, x),
        texts=_declared_categories(model),
        markers=markers,
        null=null,
    )


def _learnt_from(table: Table) -> dict[str, Any]:
    """The fields of `_TrainingColumns`."""

    def of_kind(kind: str) -> tuple[Name, ...]:
        return tuple(name for name in table.names if table.kind(name) == kind)

    no_rows = np.empty(0, np.intp)
    return {
        "known": {name: table.labels(name).with_codes(no_rows) for name in of_kind("category")},
        "texts": of_kind("text"),
        "units": kinds_of_time(table, of_kind("time")),
    }


def _declared_categories(model: Any) -> tuple[Name, ...]:
    """The columns that a fitted model, such as HistGradientBoosting, reads as categories."""
    final = unwrap(model)[1]
    marks = getattr(final, "is_categorical_", None)
    names = () if marks is None else compress(getattr(final, "feature_names_in_", ()), marks)
    return tuple(name for name in names if name in getattr(model, "feature_names_in_", ()))


def _with_nan(
    raw: _PandasColumns, table: Table, selectors: list[Any], has_own_code: bool
) -> tuple[_PandasColumns, set[Name]]:
    """`raw` with NaN for missing values, and the text that must keep NA for a selector's sake."""
    kinds, labels, numbers = table.kinds(raw.columns), set(), set()
    before: Any = raw.encode(table).in_place if selectors or "boolean" in kinds else None
    for name, kind in zip(raw.columns, kinds, strict=True):
        if kind in ("text", "category") or (kind == "boolean" and before[name].dtype.kind == "O"):
            labels.add(name)
        elif kind in ("number", "boolean") and not has_own_code:
            numbers.add(name)

    def sparing(names: set[Name]) -> _PandasColumns:
        markers = dict.fromkeys(labels - names, np.nan)
        return replace(raw, markers=markers, numbers=frozenset(numbers - names))

    moved: set[Name] = set()
    after = sparing(set()).encode(table).in_place if selectors else None
    for selector in selectors:
        moved |= set(selected(selector, before) or ()) ^ set(selected(selector, after) or ())
    return sparing(moved), set() if has_own_code else labels & moved


def _has_no_type(table: Table, name: Name) -> bool:
    """Whether a column holds None alone, and so passes for numbers."""
    return str(table.series(name).dtype) in ("object", "Null") and bool(table.missing(name).all())


def _mark_missing(frame: Any, name: Name, marker: Any) -> None:
    dtype = frame[name].dtype
    if marker is None or dtype.name not in ("category", "str"):  # these two have NaN already
        column = frame[name].astype(object).copy()
        column.iloc[column.isna().to_numpy()] = marker
        frame[name] = column


def _needs_nan(model: Any) -> bool:
    """Imputers and encoders know a missing value only as NaN, unless set up for None or NA."""
    parts = list(nested(model))
    if not all(isinstance(getattr(one, "missing_values", 0), Number | str) for one in parts):
        return False
    return has_imputer(model) or any(map(is_encoder, parts))
