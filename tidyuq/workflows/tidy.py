"""`tidy`: models and split tables as frames."""

from functools import singledispatch
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.summaries import ratio
from tidyuq._frames import AnyFrame, Backend, Labels, backend_named
from tidyuq.models.coefficients import Coefficients
from tidyuq.models.distribution import NO_NOISE_LEFT
from tidyuq.models.prefit import wrap_fitted
from tidyuq.models.protocol import FittedModel
from tidyuq.resampling.split import Split, Splits, check_split
from tidyuq.resampling.table.resamples import Resamples, any_splits_of
from tidyuq.workflows.fit import Fit, check_fit


@singledispatch
def tidy(x: Any) -> AnyFrame:
    """Turn a model or a split table into a frame. Add types with ``tidy.register``.

    Parameters
    ----------
    x
        A `Fit`, a fitted scikit-learn or statsmodels model, a split table or a split.

    Returns
    -------
    DataFrame
        For a model: ``term`` and ``estimate`` and, where it has them, ``std.error``,
        ``statistic`` and ``p.value``. For splits: the ids, ``.row``, and ``.set`` (such as
        analysis or assessment), with one row for each copy of a row.

    Examples
    --------
    >>> import tidyuq as tq
    >>> import statsmodels.formula.api as smf
    >>> model = smf.ols("compressive_strength ~ age", tq.datasets.concrete()).fit()
    >>> tq.tidy(model).columns.tolist()
    ['term', 'estimate', 'std.error', 'statistic', 'p.value']
    """
    if not hasattr(x, "predict"):
        raise TidyuqError(
            f"`tidy` does not know {show(x)}. Give it a fitted model or a split table, or teach it "
            f"with `@tq.tidy.register({type(x).__name__})`."
        )
    fitted = x if isinstance(x, FittedModel) else wrap_fitted(x)
    return _coefficient_frame(fitted.coefficients(), backend_named("pandas"))


@tidy.register
def _tidy_fit(x: Fit) -> AnyFrame:
    fit = check_fit(x)
    found = fit.coefficients()
    if found.std_errors is not None and fit.weighting is not None:
        fit.weighting.require_kind("standard errors")
    return _coefficient_frame(found, fit.backend or backend_named("pandas"))


@tidy.register
def _tidy_resamples(x: Resamples) -> AnyFrame:
    return _membership_frame(any_splits_of(x), with_ids=True)


@tidy.register
def _tidy_split(x: Split) -> AnyFrame:
    return _membership_frame(check_split(x).alone(), with_ids=False)


def _figures(found: Coefficients) -> dict[str, Any]:
    if found.std_errors is None:
        return {"estimate": found.estimates}
    from scipy.special import stdtr

    statistic = ratio(found.estimates, found.std_errors)
    return {
        "estimate": found.estimates,
        "std.error": found.std_errors,
        "statistic": statistic,
        "p.value": 2 * stdtr(found.residual_df, -np.abs(statistic)),
    }


def _coefficient_frame(found: Coefficients, backend: Backend) -> AnyFrame:
    if found.std_errors is not None and found.residual_df <= 0:
        warn(f"The standard errors are missing. {NO_NOISE_LEFT}")
    lost = [
        term for term, value in zip(found.terms, found.estimates, strict=True) if np.isnan(value)
    ]
    if lost:
        warn(
            f"The data cannot determine {listing(lost)}: terms are collinear, or a level has no "
            "rows. They have no estimate; remove a term or merge levels to get one."
        )
    return backend.build(found.keys() | _figures(found))


def _membership_frame(splits: Splits, *, with_ids: bool) -> AnyFrame:
    parts = [
        (position, name, rows if (rows[1:] >= rows[:-1]).all() else np.sort(rows))
        for position, number in enumerate(splits.numbers.tolist())
        for name, rows in splits.scheme.parts(number).items()
    ]
    part_of_row = np.repeat(np.arange(len(parts)), [len(rows) for _, _, rows in parts])
    positions = np.array([position for position, _, _ in parts], np.intp)
    return splits.table.backend.build(
        {
            **(splits.id_columns(positions[part_of_row]) if with_ids else {}),
            ".row": np.concatenate([np.empty(0, np.intp), *(rows for _, _, rows in parts)]),
            ".set": Labels.of([name for _, name, _ in parts])[part_of_row],
        }
    )
