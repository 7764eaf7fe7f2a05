"""statsmodels results that were fitted elsewhere: their classes, columns and offset."""

import copy
import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name, Table, backend_named, is_frame
from tidyuq.formula.design import columns_of
from tidyuq.formula.encoding import (
    Encoded,
    Encoder,
    RawColumns,
    codes_among,
    kinds_of_time,
    with_fitted_times,
)
from tidyuq.formula.evaluate import evaluate
from tidyuq.models.coefficients import CONSTANTS
from tidyuq.models.prefit_inputs import (
    WithOffset,
    by_position,
    check_known,
    classes_of,
)
from tidyuq.models.statsmodels.classes import (
    are_proportions,
    derives_from,
    predicts_classes,
    require_row_by_row,
)
from tidyuq.models.statsmodels.model import FittedStatsmodels


@dataclass(frozen=True, eq=False)
class FormulaColumns(RawColumns):
    """The columns of a statsmodels formula, which cannot predict a level that it has not seen."""

    levels: dict[Name, list[str]] = field(default_factory=dict)
    units: dict[Name, str | None] = field(default_factory=dict)
    """For each column of numbers or times, its kind of time, if it is one."""

    def encode(self, table: Table) -> Encoded:
        table = with_fitted_times(self.units, table)
        # statsmodels would take numbers that come as text for a category.
        if spelt := [name for name in self.units if table.kind(name) in ("text", "category")]:
            numbers = {name: table.numbers(name) for name in spelt}
            table = Table.of(table.assign(numbers), table.argument)
        encoded = super().encode(table)
        for name, levels in self.levels.items():
            codes_among(levels, table.labels(name), name, encoded.unseen)
        return encoded


def wrap_results(results: Any, event: object) -> FittedStatsmodels:
    """The adapter for these results, with the classes that they predict."""
    if not hasattr(results, "params"):
        raise TidyuqError(
            f"This {type(results).__name__} is not fitted. Pass what `.fit()` returns."
        )
    model = results.model
    if model.endog is None and (
        hasattr(model, "k_inflate") or derives_from(type(model), "MNLogit")
    ):
        raise TidyuqError(
            f"After `remove_data()`, {type(model).__name__} no longer knows all that predictions "
            "need. Wrap the whole results: `tq.save` leaves out their rows."
        )
    names = [] if hasattr(model, "formula") else _design_names(results)
    constant_at = next((at for at, name in enumerate(names) if name in CONSTANTS), None)
    if not predicts_classes(type(model), getattr(model, "family", None)):
        return FittedStatsmodels(results, None, constant_at)
    if event is None and are_proportions(np.asarray(model.endog, float)):
        return FittedStatsmodels(results, None, constant_at)
    # A text outcome is spelt "y[level]"; of two, a GLM models the first.
    is_multinomial = derives_from(type(model), "MNLogit")
    spelt = (
        _multinomial_levels(model) if is_multinomial else np.atleast_1d(model.endog_names).tolist()
    )
    levels = [re.sub(r"^.*?\[(.*)\]$", r"\1", str(name)) for name in spelt]
    if is_multinomial:
        values = [
            one if isinstance(one, int) else name for one, name in zip(spelt, levels, strict=True)
        ]
        classes = classes_of(values, event)
        codes = [classes.names.index(level) for level in levels]
        return FittedStatsmodels(results, classes, constant_at, codes)
    is_text = len(levels) == 2 and levels != spelt
    classes = classes_of(levels if is_text else [0, 1], event)
    modelled = classes.names.index(levels[0] if is_text else "1")
    return FittedStatsmodels(results, classes, constant_at, None, modelled)


def _multinomial_levels(model: Any) -> list[Any]:
    """The classes of an MNLogit, in the order of its probabilities."""
    given = model.data.orig_endog
    if np.ndim(given) == 2 and np.shape(given)[1] > 1:  # a column for each class
        levels = list(getattr(given, "columns", range(np.shape(given)[1])))
    elif hasattr(given, "astype") and not isinstance(given, np.ndarray):
        levels = given.squeeze().astype("category").cat.categories.tolist()
    else:
        levels = np.unique(given).tolist()
    return [int(one) if isinstance(one, float) and one.is_integer() else one for one in levels]


def with_inputs(
    fitted: FittedStatsmodels, outcome: Name, predictors: list[Name] | None, offset: str | None
) -> tuple[FittedStatsmodels, Encoder]:
    """A copy of wrapped results, and how new rows reach it."""
    results = fitted.model
    require_row_by_row(type(results.model))
    inputs = _inputs(results, outcome, predictors)
    encoder = _with_own_offset(results.model, inputs, offset)
    own = replace(
        fitted,
        model=_copy_of_results(results, inputs),
        has_offset=encoder.has_offset,
        has_errors=_has_errors(results),
    )
    return own, encoder


def _inputs(results: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of statsmodels results."""
    model = results.model
    if hasattr(model, "formula"):
        return _formula_columns(model, outcome, predictors)
    names = [name for name in _design_names(results) if name not in CONSTANTS]
    # The columns of an array are called x1, x2 and so on, whatever they held.
    source = (
        model.data.orig_exog if model.endog is not None else model.exog_names and results.params
    )
    if not hasattr(source, "index"):
        return by_position(len(names), outcome, predictors)
    check_known(names, predictors)
    return RawColumns(tuple(names), tuple(map(str, names)), None)


def _has_errors(results: Any) -> bool:
    """After `remove_data`, results have only the standard errors that had been computed."""
    if results.model.endog is not None:
        return True
    try:
        return results.bse is not None
    except TypeError, AttributeError:
        return False


def _with_own_offset(model: Any, inputs: Encoder, text: str | None) -> Encoder:
    """statsmodels keeps an offset's values, and not how to compute it for new rows."""
    # It keeps an exposure as its log.
    own = [
        np.asarray(one) for name in ("offset", "exposure") if np.any(one := getattr(model, name, 0))
    ]
    if text is None:
        if own:
            raise TidyuqError(
                "The model has an offset or exposure, which new rows would lose. Say how to "
                'compute it, as in `offset="log(years)"` for an exposure of "years".'
            )
        return inputs
    encoder = WithOffset.of(inputs, text)
    if not own:
        raise TidyuqError("The model was fitted with no offset or exposure. Leave `offset` out.")
    factor = encoder.offset
    data: Any = getattr(model.data, "frame", None)
    if (
        is_frame(data)
        and len(data) == len(own[0])
        and set(columns_of([factor])) <= set(data.columns)
    ):
        given, right = evaluate(factor, Table.of(data), {})[:, 0], np.sum(own, axis=0)
        if (is_wrong := ~np.isclose(given, right, rtol=1e-5, atol=1e-5)).any():
            row = is_wrong.argmax()
            raise TidyuqError(
                f"`offset={show(text)}` gives {given[row]:g} in row {row} of the model's data, "
                f"where its own offset is {right[row]:g}. For an exposure, give its log."
            )
    return encoder


def _design_names(results: Any) -> list[Name]:
    """The columns of a statsmodels model's matrix. Its own list has other parameters among them."""
    model = results.model
    if model.endog is None:  # after `remove_data`, which keeps the names only if they were read
        count, constant_at = (
            len(results.params) - getattr(model, "k_extra", 0),
            model.data.const_idx,
        )
        unnamed = ["const" if at == constant_at else f"x{at}" for at in range(count)]
        return list(model.exog_names or unnamed)[:count]
    given = model.data.orig_exog
    if is_frame(given):
        return list(given.columns)
    if model.exog is None:
        return []
    names = [getattr(given, "name", None) or f"x{at}" for at in range(model.exog.shape[1])]
    if (is_ones := (model.exog == 1).all(axis=0)).any():
        names[is_ones.argmax()] = "const"
    return names


def _formula_columns(model: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    left, _, right = str(model.formula).partition("~")
    if "(" in left.replace("Q(", ""):
        raise TidyuqError(
            f"The model predicts {left.strip()}, not {show(outcome)} itself. Fit it with "
            "`tq.workflow`, which turns predictions back into the outcome's units."
        )
    pandas, data = backend_named("pandas"), model.data.frame
    table = Table.of(data if is_frame(data) else pandas.build(data))

    used = predictors or [name for name in table.names if _mentions(right, name)]
    levels = {
        name: table.labels(name).present_names()
        for name in used
        if table.kind(name) in ("text", "category") or _mentions(right, name, r"\bC\(\s*{}\s*[,)]")
    }
    measured = [one for one in used if one not in levels and table.kind(one) in ("number", "time")]
    units = kinds_of_time(table, measured)
    return FormulaColumns(tuple(used), tuple(map(str, used)), pandas, levels=levels, units=units)


def _mentions(formula: str, name: Name, pattern: str = r"(?<!\w){}(?![\w(])") -> bool:
    return re.search(pattern.format(re.escape(str(name))), formula) is not None


def _copy_of_results(results: Any, inputs: Encoder) -> Any:
    """A deep copy that shares the parsed formula, which holds the variables of its author.

    Left alone, statsmodels would evaluate the formula again, among the variables of this module.
    Of the user's frame it keeps the formula's columns, from which a pickle is rebuilt.
    """
    data = results.model.data
    twin = object.__new__(type(data))
    parsed = vars(data).get("model_spec")
    copied = {id(data): twin, id(parsed): parsed}
    if (frame := getattr(data, "frame", None)) is not None:
        formula = str(results.model.formula)
        names = frame.columns if is_frame(frame) else list(frame)
        used = [name for name in names if name in inputs.columns or _mentions(formula, name)]
        kept = frame[used] if is_frame(frame) else {name: frame[name] for name in used}
        copied[id(frame)] = copy.deepcopy(kept)
    vars(twin).update(copy.deepcopy(vars(data), copied))
    return copy.deepcopy(results, copied)
