"""Failed fits whose cause lies in how the columns were handed over."""

import re
from typing import Any

import numpy as np

from tidyuq._core.checks import listing
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Table
from tidyuq.models.protocol import TrainingSet
from tidyuq.models.sklearn.inspection import column_choices

_NOT_A_FLOAT = re.compile(r"could not convert string to float: (?:np\.str_\()?(['\"])(.*)\1")


def explain(error: Exception, estimator: Any, training: TrainingSet) -> None:
    """Raise an error that names the cause and its remedy, if the cause is a known one."""
    is_matrix = isinstance(training.x, np.ndarray)
    absent = [name for name in _selected_names(estimator) if name not in training.terms]
    if absent and re.search("not (a )?column|columns are missing|not in index", str(error)):
        remedy = (
            "A formula codes categories itself, and names columns after its terms. To hand over "
            "the raw columns, use `tq.variables(outcome, predictors)` in its place."
            if is_matrix
            else "Check the spelling, and the `predictors` of `tq.variables`."
        )
        raise TidyuqError(
            f"The ColumnTransformer asks for {listing(absent)}, but gets "
            f"{listing(training.terms)}. {remedy}"
        ) from error
    if not is_matrix and (names := _unreadable(str(error), Table.of(training.x))):
        raise TidyuqError(
            f"The model needs numbers in {listing(names)}, which `tq.variables` hands over raw. "
            "Use a formula, which codes categories and dates, or encode them in the pipeline."
        ) from error


def _selected_names(estimator: Any) -> list[str]:
    chosen = column_choices(estimator)
    names = (name for one in chosen for name in np.ravel(np.asarray(one, object)))
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _unreadable(message: str, table: Table) -> list[Any]:
    """The columns of text or dates that this error of NumPy's is about."""
    kinds = dict(zip(table.names, table.kinds(table.names), strict=True))
    if found := _NOT_A_FLOAT.search(message):
        texts = [name for name, kind in kinds.items() if kind in ("text", "category")]
        return [name for name in texts if found[2] in table.labels(name).names]
    is_of_dates = re.search(r"DateTime64DType|float\(\) argument.*(Timestamp|datetime)", message)
    return [name for name, kind in kinds.items() if kind == "time" and is_of_dates]
