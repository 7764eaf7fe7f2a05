"""Results without their training rows, for a file that is to be deployed."""

import copy
import re
from types import MethodType
from typing import Any

import numpy as np

from tidyuq._frames import Table, backend_named, is_frame
from tidyuq.models.libraries import loaded

# By module of statsmodels, the classes that are known to predict without their rows.
_NEED_NO_ROWS = {
    "regression.linear_model": "OLS WLS GLS",
    "regression.quantile_regression": "QuantReg",
    "regression.mixed_linear_model": "MixedLM",
    "robust.robust_linear_model": "RLM",
    "genmod.generalized_linear_model": "GLM",
    "genmod.generalized_estimating_equations": "GEE",
    "discrete.discrete_model": "Logit Probit MNLogit Poisson NegativeBinomial NegativeBinomialP "
    "GeneralizedPoisson",
    "discrete.count_model": "ZeroInflatedPoisson ZeroInflatedNegativeBinomialP "
    "ZeroInflatedGeneralizedPoisson",
}


def can_lose_rows(model: Any) -> bool:
    """The types are exact, because a subclass may predict in its own way."""
    return getattr(model, "endog", None) is not None and any(
        type(model) in loaded(f"statsmodels.{module}", *names.split())
        for module, names in _NEED_NO_ROWS.items()
    )


def without_rows(results: Any) -> Any:
    """A copy whose arrays have no rows, but keep their columns, which some models count.

    `remove_data` overlooks offsets, groups, inner models and a formula's frame.
    """
    model, copies = results.model, dict[int, Any]()
    if (frame := getattr(model.data, "frame", None)) is None:
        return _emptied(results, len(model.endog), copies)
    rows = frame if is_frame(frame) else backend_named("pandas").build(frame)
    copies[id(frame)] = _made_up_rows(Table.of(rows), str(model.formula))
    if _predicts_alike(light := _emptied(results, len(model.endog), copies), results, rows):
        return light
    return _emptied(results, len(model.endog), {id(frame): frame})


def _emptied(value: Any, n: int, copies: dict[int, Any]) -> Any:
    if id(value) in copies:
        return copies[id(value)]
    if n in (shape := _shape(value)):
        return value.take(np.arange(0), axis=shape.index(n))
    if isinstance(value, MethodType):
        return MethodType(value.__func__, _emptied(value.__self__, n, copies))
    if type(value) in (list, tuple, dict):
        items = list(value.values() if isinstance(value, dict) else value)
        pieces = [item[0] if type(item) is tuple and item else item for item in items]
        if all(map(_shape, pieces)) and sum(map(len, pieces)) == n:  # the rows, group by group
            return type(value)()
        items = [_emptied(item, n, copies) for item in items]
        return dict(zip(value, items, strict=True)) if type(value) is dict else type(value)(items)
    if type(value).__module__.partition(".")[0] != "statsmodels" or not hasattr(value, "__dict__"):
        return value
    twin = copies[id(value)] = object.__new__(type(value))
    for name, own in vars(value).items():
        # There can be as many parameters as rows.
        vars(twin)[name] = own if "params" in name else _emptied(own, n, copies)
    return twin


def _shape(value: Any) -> tuple[int, ...]:
    """That of an array, or of a frame, series or index of pandas; empty for anything else."""
    return value.shape if hasattr(type(value), "take") and hasattr(type(value), "shape") else ()


def _made_up_rows(table: Table, formula: str) -> Any:
    """Enough for the formula to be parsed again on loading: each level, and each number's mean."""
    coded = re.findall(r"""\bC\(\s*(?:Q\(['"])?([^'",()]+?)['"]?\s*[,)]""", formula)
    firsts = {
        name: np.unique(table.labels(name).codes, return_index=True)[1]
        for name in table.names
        if table.kind(name) != "number" or name in coded
    }
    firsts = {name: rows[table.labels(name).codes[rows] >= 0] for name, rows in firsts.items()}
    count, pandas = max(map(len, firsts.values()), default=1), backend_named("pandas")
    frame = pandas.adopt(table.frame)
    return pandas.build(
        {
            name: frame[name].array[np.resize(firsts[name], count)]
            if name in firsts
            else np.full(count, np.nanmean(table.numbers(name)))
            for name in table.names
        }
    )


def _predicts_alike(light: Any, results: Any, rows: Any) -> bool:
    """Not if a term learns from the rows, as `center(x)` and splines do."""
    try:
        reloaded = copy.deepcopy(light)  # which parses the formula, as loading does
        return np.array_equal(reloaded.predict(rows), results.predict(rows), equal_nan=True)
    except Exception:
        return False
