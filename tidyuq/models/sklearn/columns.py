"""The library and dtypes in which raw columns reach a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tidyuq._frames import Name, Table, backend_named
from tidyuq.formula.encoding import Encoded, RawColumns
from tidyuq.models.sklearn.inspection import (
    column_choices,
    fitted_parts,
    named_columns,
    nested,
    selected_by,
)
from tidyuq.models.sklearn.missing import is_encoder, is_imputer, is_own_code, refused_gaps


@dataclass(frozen=True, eq=False)
class _PandasColumns(RawColumns):
    """Columns in pandas, whose gaps are spelt as the model knows them."""

    markers: Mapping[Name, Any] = field(default_factory=dict)
    """The columns that the model reads as objects, each with its gap: NaN or None."""
    numbers: frozenset[Name] = frozenset()
    """The columns that become floats, unless they have one of NumPy's numeric dtypes."""
    null: Any = np.nan
    """The gap of any other column of labels that comes from polars, which has only one."""

    def encode(self, table: Table) -> Encoded:
        encoded = super().encode(table)
        assert isinstance(encoded.x, Table)
        x, frame = encoded.x, encoded.x.frame.assign()
        kinds, is_adopted = table.kinds(self.columns), table.backend.name != "pandas"
        for name, kind, dtype in zip(self.columns, kinds, frame.dtypes, strict=True):
            if name in self.markers:
                if dtype != np.dtype(object) or table.missing_by_column([name]):
                    _mark_gaps(frame, name, self.markers[name])
            elif self.null is None and _has_no_type(table, name):
                _mark_gaps(frame, name, None)
            elif isinstance(dtype, np.dtype) and dtype.kind != "O":
                continue
            elif name in self.numbers and kind in ("number", "boolean"):
                frame[name] = x.numbers(name)
            elif is_adopted and kind == "boolean" and self.null is not None:
                frame[name] = frame[name].astype("boolean")  # objects would escape a selector
            elif is_adopted and kind in ("text", "category", "boolean"):
                _mark_gaps(frame, name, self.null)
        return replace(encoded, x=Table(frame, x.backend))


def raw_columns(model: Any, table: Table, columns: Sequence[Name]) -> RawColumns:
    """The columns for an unfitted model: as they are, unless a step needs plain pandas."""
    parts, chosen = list(nested(model)), table.select(columns)
    names, terms = tuple(columns), tuple(map(str, columns))
    selectors = list(filter(callable, column_choices(model)))
    needs_nan = _needs_nan(parts) and set(table.kinds(columns)) != {"number"}
    # A function of the user's may be written for the library and dtypes that the data came in.
    has_own_code = any(map(is_own_code, parts))
    converts = any(type(one).__name__ == "make_column_selector" for one in selectors) or (
        needs_nan and not selectors and not has_own_code
    )
    raw = RawColumns(names, terms, table.backend)
    unreadable: set[Name] = set()
    if converts or (needs_nan and table.backend.name == "pandas"):
        raw = _PandasColumns(names, terms, backend_named("pandas"))
        if needs_nan:
            raw, unreadable = _with_nan_for_gaps(raw, chosen, selectors, has_own_code)
    # Selectors go by dtype, so they must see what the model will.
    x = raw.encode(chosen).in_place if selectors else named_columns(columns)
    refused = refused_gaps(model, columns, x, seen=chosen.missing_by_column(columns))
    return replace(raw, takes_missing=frozenset(names) - refused - unreadable)


def fitted_columns(model: Any, columns: Sequence[Name]) -> RawColumns:
    """The columns for a model that was fitted on a frame, with the gaps that it learnt."""
    markers: dict[Name, Any] = {}
    null: Any = np.nan
    parts = list(fitted_parts(model))
    has_own_code = any(map(is_own_code, parts))
    for part in parts:
        learnt = getattr(part, "categories_", []) if is_encoder(part) else []
        gaps = [[one for one in levels if one is None or one != one] for levels in learnt]
        if getattr(part, "missing_values", np.nan) is None or any(None in own for own in gaps):
            null = None
        names = getattr(part, "feature_names_in_", [])
        for name, levels, own in zip(names, learnt, gaps, strict=False):
            # Only own code could tell one gap from another if the encoder learnt neither.
            if levels.dtype == object and (len(own) == 1 or not (own or has_own_code)):
                markers[name] = own[0] if own else np.nan
    return _PandasColumns(
        tuple(columns),
        tuple(map(str, columns)),
        backend_named("pandas"),
        takes_missing=frozenset(columns) - refused_gaps(model, columns, named_columns(columns)),
        markers=markers,
        null=null,
    )


def _with_nan_for_gaps(
    raw: _PandasColumns, table: Table, selectors: list[Any], has_own_code: bool
) -> tuple[_PandasColumns, set[Name]]:
    """`raw` with NaN for gaps wherever no selector minds, and the text that has to keep NA."""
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
    if selectors:
        after = sparing(set()).encode(table).in_place
        moved = moved.union(*(selected_by(s, before) ^ selected_by(s, after) for s in selectors))
    return sparing(moved), set() if has_own_code else labels & moved


def _has_no_type(table: Table, name: Name) -> bool:
    """Whether a column holds None alone, and so passes for numbers."""
    return str(table.series(name).dtype) in ("object", "Null") and bool(table.missing(name).all())


def _mark_gaps(frame: Any, name: Name, marker: Any) -> None:
    dtype = frame[name].dtype
    if marker is None or dtype.name not in ("category", "str"):  # these two have NaN already
        column = frame[name].astype(object).copy()
        column.iloc[column.isna().to_numpy()] = marker
        frame[name] = column


def _needs_nan(parts: list[Any]) -> bool:
    """Imputers and encoders know a gap only as NaN, unless they are set up for other dtypes."""
    markers = (getattr(part, "missing_values", np.nan) for part in parts)
    if any(type(marker).__name__ in ("NoneType", "NAType") for marker in markers):
        return False
    return any(is_encoder(part) or is_imputer(part) for part in parts)
