"""Which columns a model that was fitted elsewhere reads, and in what form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tidyuq._checks import counted, listing, show
from tidyuq._frames import Name, Table, backend_named, is_frame
from tidyuq.errors import TidyuqError
from tidyuq.formula.encoding import Encoded, Encoder, RawColumns
from tidyuq.models.protocol import INTERCEPT
from tidyuq.models.sklearn.columns import fitted_columns

CONSTANTS = ("const", "Intercept", INTERCEPT)


@dataclass(frozen=True, eq=False)
class _OtherColumns(Encoder):
    """Every column but the outcome, for a model that says nothing of its inputs, or has one."""

    outcome: Name
    has_one_input: bool
    columns: tuple[Name, ...] = ()
    terms: tuple[str, ...] = ()
    intercept: bool = True

    def encode(self, table: Table) -> Encoded:
        names = [one for one in table.names if one != self.outcome and not str(one).startswith(".")]
        if not names:
            return Encoded(np.empty((len(table), 0)), {})
        if self.has_one_input and len(names) > 1:
            raise TidyuqError(
                f"The model was fitted on one column without a name, and `{table.argument}` has "
                f"{listing(names)}. Name it in `predictors`."
            )
        backend = None if self.has_one_input else table.backend
        return RawColumns(tuple(names), (), backend).encode(table)


@dataclass(frozen=True, eq=False)
class _FormulaColumns(RawColumns):
    """The columns of a statsmodels formula, which cannot predict a level that it has not seen."""

    levels: dict[Name, list[str]] = field(default_factory=dict)

    def encode(self, table: Table) -> Encoded:
        unseen = {}
        for name, levels in self.levels.items():
            labels = table.labels(name)
            rows = (labels.recode(levels) < 0) & (labels.codes >= 0)
            if rows.any():
                unseen[name] = rows, labels[rows].present()
        return replace(super().encode(table), unseen=unseen)


def sklearn_inputs(model: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of anything with scikit-learn's interface."""
    known = getattr(model, "feature_names_in_", None)
    count = getattr(model, "n_features_in_", None)
    if known is not None:
        _check_known(known, predictors)
        return fitted_columns(model, known)
    if count is not None:
        return _by_position(count, outcome, predictors)
    if predictors is None:
        return _OtherColumns(outcome, has_one_input=False)
    return RawColumns(tuple(predictors), tuple(map(str, predictors)), backend_named("pandas"))


def statsmodels_inputs(results: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of statsmodels results."""
    model = results.model
    for extra in ("offset", "exposure"):
        if np.any(getattr(model, extra, None)):
            raise TidyuqError(
                f"The model has an {extra}, which new rows would lose. Add its predictions to the "
                'frame as ".pred", and give that to the function with no fit.'
            )
    if hasattr(model, "formula"):
        return _formula_columns(model, outcome, predictors)
    names = [name for name in design_names(model) if name not in CONSTANTS]
    # The columns of an array are called x1, x2 and so on, whatever they held.
    if not hasattr(model.data.orig_exog, "index"):
        return _by_position(len(names), outcome, predictors)
    _check_known(names, predictors)
    return RawColumns(tuple(names), tuple(map(str, names)), None)


def design_names(model: Any) -> list[Name]:
    """The columns of a statsmodels model's matrix. Its own list adds parameters such as alpha."""
    if is_frame(model.data.orig_exog):
        return list(model.data.orig_exog.columns)
    return [] if model.exog is None else list(model.exog_names[: model.exog.shape[1]])


def _check_known(known: Sequence[Name], predictors: list[Name] | None) -> None:
    if predictors is not None and set(predictors) != set(known):
        raise TidyuqError(
            f"The model was fitted on the columns {listing(known)}, not on `predictors` "
            f"{listing(predictors)}. Leave `predictors` out."
        )


def _by_position(count: int, outcome: Name, predictors: list[Name] | None) -> Encoder:
    if predictors is None and count == 1:
        return _OtherColumns(outcome, has_one_input=True)
    names = predictors or []
    if len(names) != count:
        raise TidyuqError(
            f"The model was fitted on {counted(count, 'column')} without names. List them, in "
            "order, in `predictors`."
        )
    return RawColumns(tuple(names), tuple(map(str, names)), None)


def _formula_columns(model: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    left, _, right = str(model.formula).partition("~")
    if "(" in left.replace("Q(", ""):
        raise TidyuqError(
            f"The model predicts {left.strip()}, not {show(outcome)} itself. Fit it with "
            "`tq.workflow`, which turns predictions back into the outcome's units."
        )
    pandas, data = backend_named("pandas"), model.data.frame
    table = Table.of(data if is_frame(data) else pandas.build(data))

    def mentions(pattern: str, name: Name) -> bool:
        return re.search(pattern.format(re.escape(str(name))), right) is not None

    used = predictors or [name for name in table.names if mentions(r"(?<!\w){}(?![\w(])", name)]
    levels = {
        name: table.labels(name).present_names()
        for name in used
        if table.kind(name) in ("text", "category") or mentions(r"\bC\(\s*{}\s*[,)]", name)
    }
    return _FormulaColumns(tuple(used), tuple(map(str, used)), pandas, levels=levels)
