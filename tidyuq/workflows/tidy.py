"""`tidy` and `glance`: models and split tables as frames."""

from functools import singledispatch
from typing import Any

import numpy as np

from tidyuq._core.attempts import quietly
from tidyuq._core.checks import check_proportion, listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Floats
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
@explains_habits
def tidy(x: Any, *, conf_level: float | None = None, exponentiate: bool = False) -> AnyFrame:
    """Turn a model or a split table into a frame. Add types with ``tidy.register``.

    Parameters
    ----------
    x
        A `Fit`, a fitted scikit-learn or statsmodels model, a split table or a split.
    conf_level : float, optional
        For a model, adds Wald intervals from its own standard errors, as ``.lower`` and ``.upper``.
        Those trust the model; `reg_intervals` does not.
    exponentiate : bool
        Whether the estimates and bounds are raised from logs, to give odds or rate ratios. The
        standard errors stay on the log scale.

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
    return _coefficient_frame(
        fitted.coefficients(), backend_named("pandas"), conf_level, exponentiate
    )


@tidy.register
@explains_habits
def _tidy_fit(x: Fit, *, conf_level: float | None = None, exponentiate: bool = False) -> AnyFrame:
    fit = check_fit(x)
    found = fit.coefficients()
    if found.std_errors is not None and fit.weighting is not None:
        fit.weighting.require_kind("standard errors")
    return _coefficient_frame(
        found, fit.backend or backend_named("pandas"), conf_level, exponentiate
    )


@tidy.register
def _tidy_resamples(x: Resamples) -> AnyFrame:
    return _membership_frame(any_splits_of(x), with_ids=True)


@tidy.register
def _tidy_split(x: Split) -> AnyFrame:
    return _membership_frame(check_split(x).alone(), with_ids=False)


def glance(x: Any) -> AnyFrame:
    """How well a regression fits the rows that it was fitted on, in one row.

    For how well a model predicts other rows, use `fit_resamples` and `collect_metrics`.

    Parameters
    ----------
    x
        A `Fit` of `linear_reg`, `logistic_reg`, `poisson_reg` or a statsmodels model, or
        statsmodels' own results.

    Returns
    -------
    DataFrame
        ``logLik``, ``AIC``, ``BIC``, ``deviance``, ``df.residual`` and ``nobs``; for least squares,
        ``r.squared``, ``adj.r.squared`` and ``sigma`` too. They are R's, on the scale of the
        formula's outcome. A statsmodels model gives its own, as far as it has them. Sampling and
        importance weights give no likelihood, and so the first three are missing.

    Examples
    --------
    >>> import tidyuq as tq
    >>> line = tq.workflow("compressive_strength ~ cement", tq.linear_reg())
    >>> tq.glance(line.fit(tq.datasets.concrete()))[["r.squared", "sigma", "AIC", "nobs"]].round(2)
       r.squared  sigma      AIC    nobs
    0       0.25   14.5  8435.12  1030.0
    """
    fit = check_fit(x) if isinstance(x, Fit) or not hasattr(x, "predict") else None
    fitted = fit.fitted if fit else x if isinstance(x, FittedModel) else wrap_fitted(x)
    if not (measures := quietly(fitted.measures)):
        raise TidyuqError(
            f"This {type(fitted.native).__name__} holds no measures of its fit. Score it with "
            "`fit_resamples` and `collect_metrics`, or with a metric such as `tq.rmse`."
        )
    if fit and fit.copies_per_row > 1:
        raise TidyuqError(
            'The fit took rows that share a ".row" to be independent, so its measures overstate '
            "the data. Fit it on one copy of each row."
        )
    if fit and fit.weighting:
        fit.weighting.require_kind("measures of fit")
        if fit.weighting.kind != "frequency":
            measures = measures | dict.fromkeys(measures.keys() & {"logLik", "AIC", "BIC"}, np.nan)
    backend = (fit and fit.backend) or backend_named("pandas")
    return backend.build({name: np.array([value]) for name, value in measures.items()})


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


def _bounds(found: Coefficients, conf_level: float) -> dict[str, Floats]:
    tail = (1 + check_proportion(conf_level, "conf_level")) / 2
    if found.std_errors is None:
        raise TidyuqError(
            "This model gives no standard errors, so `conf_level` has nothing to go on. For "
            "intervals, use `reg_intervals`."
        )
    from scipy.special import stdtrit

    reach = stdtrit(found.residual_df, tail) * found.std_errors
    return {".lower": found.estimates - reach, ".upper": found.estimates + reach}


def _coefficient_frame(
    found: Coefficients, backend: Backend, conf_level: float | None, exponentiate: bool
) -> AnyFrame:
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
    figures = _figures(found) | ({} if conf_level is None else _bounds(found, conf_level))
    for name in figures.keys() & {"estimate", ".lower", ".upper"} if exponentiate else ():
        with np.errstate(over="ignore"):
            figures[name] = np.exp(figures[name])
    return backend.build(found.keys() | figures)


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
