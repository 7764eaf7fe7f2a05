"""What a statsmodels class can do, and which arguments it takes."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq.models.lineage import base_names

_BY_HAND = (
    "Fit it yourself: `tq.tidy` and `int_pctl` read its coefficients, and `int_conformal_split` "
    'takes a frame with its predictions in ".pred".'
)
_NOT_ROW_BY_ROW = {
    "TimeSeriesModel": "forecasts a series",
    "PHReg": "models survival times",
    "GLMGam": "has a smoother that is tied to its rows",
    "_ConditionalModel": "conditions on its groups",
    **dict.fromkeys(
        ("OrderedModel", "OrdinalGEE", "NominalGEE"),
        "models several classes (as MNLogit does, which is supported)",
    ),
    **dict.fromkeys(("_MultivariateOLS", "MANOVA", "Factor"), "models several outcomes"),
}
# Constructors, and the `fit` of a model with an optimiser, take these through **kwargs.
_UNNAMED_IN_CONSTRUCTOR = ("missing", "hasconst")
_UNNAMED_IN_FIT = (
    *("cov_type", "cov_kwds", "use_t", "skip_hessian", "retall", "warn_convergence"),
    *("tol", "gtol", "xtol", "ftol", "pgtol", "avextol", "factr", "norm", "epsilon", "maxfun"),
    *("m", "bounds", "approx_grad", "ridge_factor", "start_direc", "min_method", "constraints"),
    *("niter", "niter_success", "T", "stepsize", "interval", "minimizer", "seed"),
)
_UNNAMED_IN_GLM_FIT = ("atol", "rtol", "tol_criterion", "wls_method", "attach_wls", "optim_hessian")


def predicts_classes(kind: type, family: object) -> bool:
    """Whether a model class, with this GLM family if any, gives class probabilities."""
    return "BinaryModel" in base_names(kind) or type(family).__name__ == "Binomial"


def are_proportions(y: Floats) -> bool:
    """Whether an outcome lies in [0, 1] and has fractions, so that a binomial model regresses."""
    return bool(((y > 0) & (y < 1)).any() and not ((y < 0) | (y > 1)).any())


def require_row_by_row(kind: type) -> None:
    """Raise unless the model predicts each row's outcome from that row's predictors."""
    for base in kind.__mro__:
        if base.__name__ in _NOT_ROW_BY_ROW:
            raise TidyuqError(
                f"{kind.__name__} {_NOT_ROW_BY_ROW[base.__name__]}, so tidyuq cannot predict new "
                f"rows with it. {_BY_HAND}"
            )


def split_arguments(bound: partial[Any]) -> tuple[partial[Any], dict[str, Any]]:
    """The class with its own arguments, and those of its `fit`, if a workflow can fit it."""
    kind: Any = bound.func
    require_row_by_row(kind)
    if "Model" not in base_names(kind):
        raise TidyuqError(f"{kind.__name__} is not a model. Give `model` a class such as `sm.OLS`.")
    _require_no_more_data(bound)
    own = [name for base in kind.__mro__ for name in _named(base.__init__)]
    own += _UNNAMED_IN_CONSTRUCTOR
    of_fit = _named(kind.fit)
    quiet = {"disp": False} if "disp" in of_fit else {}
    is_glm = "GLM" in base_names(kind)
    of_fit += _UNNAMED_IN_FIT if quiet or is_glm else ()
    of_fit += _UNNAMED_IN_GLM_FIT if is_glm else ()
    unknown = [name for name in bound.keywords if name not in own + of_fit]
    # statsmodels would ignore them, but a user's own subclass may read any keyword.
    if unknown and kind.__module__.startswith("statsmodels."):
        raise TidyuqError(
            f"`model` binds {show(unknown[0])}, which neither {kind.__name__} nor its `fit` takes. "
            f"{suggest(unknown[0], list(dict.fromkeys(of_fit + own)))}"
        )
    fitting = {key: one for key, one in bound.keywords.items() if key in of_fit and key not in own}
    arrays = [name for name, one in (fitting.get("cov_kwds") or {}).items() if np.ndim(one)]
    if arrays:
        raise TidyuqError(
            f"`cov_kwds` holds an array as {listing(arrays)}, which cannot follow the rows when "
            "they are resampled. Use `group_bootstraps`, or fit the model yourself for `tq.prefit`."
        )
    building = {key: one for key, one in bound.keywords.items() if key not in fitting}
    return partial(kind, *bound.args, **building), quiet | fitting


def _require_no_more_data(bound: partial[Any]) -> None:
    further = list(inspect.signature(bound).parameters.values())[2:]
    needed = [one.name for one in further if _is_named(one) and one.default is one.empty]
    if needed:
        raise TidyuqError(
            f"{bound.func.__name__} needs {listing(needed)}, and a workflow gives a model only its "
            "outcome and predictors. Fit it yourself, and wrap the results with `tq.prefit`."
        )


def _is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)


def _named(method: Callable[..., Any]) -> list[str]:
    return [one.name for one in inspect.signature(method).parameters.values() if _is_named(one)][1:]
