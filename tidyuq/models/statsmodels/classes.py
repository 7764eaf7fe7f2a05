"""What a statsmodels class can do, and which arguments it takes."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq.models.libraries import loaded

_BY_HAND = (
    "Fit it yourself: `tq.tidy` and `int_pctl` read its coefficients, and `int_conformal_split` "
    'takes a frame with its predictions in ".pred".'
)
_SEVERAL_CLASSES = "models several classes (as MNLogit does, which is supported)"
# By module of statsmodels: its classes that cannot predict a new row, and why.
_NOT_ROW_BY_ROW = {
    "tsa.base.tsa_model": (["TimeSeriesModel"], "forecasts a series"),
    "duration.hazard_regression": (["PHReg"], "models survival times"),
    "gam.generalized_additive_model": (["GLMGam"], "has a smoother that is tied to its rows"),
    "discrete.conditional_models": (
        ["ConditionalLogit", "ConditionalMNLogit", "ConditionalPoisson"],
        "conditions on its groups",
    ),
    "miscmodels.ordinal_model": (["OrderedModel"], _SEVERAL_CLASSES),
    "genmod.generalized_estimating_equations": (["OrdinalGEE", "NominalGEE"], _SEVERAL_CLASSES),
    "multivariate.manova": (["MANOVA"], "models several outcomes"),
    "multivariate.factor": (["Factor"], "models several outcomes"),
}
_MODULE_OF = {
    "Model": "base.model",
    "Results": "base.model",
    "ResultsWrapper": "base.wrapper",
    "MixedLM": "regression.mixed_linear_model",
    "OrderedModel": "miscmodels.ordinal_model",
    "GLM": "genmod.generalized_linear_model",
    **dict.fromkeys(["OLS", "WLS"], "regression.linear_model"),
    **dict.fromkeys(["BinaryModel", "CountModel", "MNLogit", "Poisson"], "discrete.discrete_model"),
}
# Arguments that hold a value for each row. Only `from_formula` reads a name there as a column.
_FOR_EACH_ROW = (
    *("groups", "time", "offset", "exposure", "weights", "freq_weights", "var_weights", "sigma"),
    *("exog_re", "exog_vc", "exog_infl", "exog_precision", "dep_data"),
)
# Constructors, and the `fit` of a model with an optimiser, take these through **kwargs.
_UNNAMED_IN_CONSTRUCTOR = ("missing", "hasconst")
_UNNAMED_IN_FIT = (
    *("cov_type", "cov_kwds", "use_t", "skip_hessian", "retall", "warn_convergence"),
    *("tol", "gtol", "xtol", "ftol", "pgtol", "avextol", "factr", "norm", "epsilon", "maxfun"),
    *("m", "bounds", "approx_grad", "ridge_factor", "start_direc", "min_method", "constraints"),
    *("niter", "niter_success", "T", "stepsize", "interval", "minimizer", "seed"),
)
_UNNAMED_IN_GLM_FIT = ("atol", "rtol", "tol_criterion", "wls_method", "attach_wls", "optim_hessian")


def derives_from(kind: object, *names: str) -> bool:
    """Whether `kind` is one of these classes of statsmodels, or a subclass of one."""
    return isinstance(kind, type) and any(
        issubclass(kind, loaded(f"statsmodels.{_MODULE_OF[name]}", name)) for name in names
    )


def families(name: str) -> tuple[type, ...]:
    """A GLM family, for `isinstance`."""
    return loaded("statsmodels.genmod.families.family", name)


def from_statsmodels(value: object) -> bool:
    """Whether a value is a statsmodels model, or the results of fitting one."""
    return derives_from(type(value), "Model", "Results", "ResultsWrapper")


def predicts_classes(kind: type, family: object) -> bool:
    """Whether a model class, with this GLM family if any, gives class probabilities."""
    return derives_from(kind, "BinaryModel") or isinstance(family, families("Binomial"))


def are_proportions(y: Floats) -> bool:
    """Whether an outcome lies in [0, 1] and has fractions, so that a binomial model regresses."""
    return bool(((y > 0) & (y < 1)).any() and not ((y < 0) | (y > 1)).any())


def require_row_by_row(kind: type) -> None:
    """Raise unless the model predicts each row's outcome from that row's predictors."""
    for module, (names, reason) in _NOT_ROW_BY_ROW.items():
        if issubclass(kind, loaded(f"statsmodels.{module}", *names)):
            raise TidyuqError(
                f"{kind.__name__} {reason}, so tidyuq cannot predict new rows with it. {_BY_HAND}"
            )


def argument_names(kind: Any) -> tuple[list[str], list[str]]:
    """The arguments of a model class, and those of its `fit`."""
    own = [name for base in kind.__mro__ for name in _named(base.__init__)]
    own += _UNNAMED_IN_CONSTRUCTOR
    of_fit, is_glm = _named(kind.fit), derives_from(kind, "GLM")
    of_fit += _UNNAMED_IN_FIT if "disp" in of_fit or is_glm else ()
    of_fit += _UNNAMED_IN_GLM_FIT if is_glm else ()
    return own, of_fit


def split_arguments(bound: partial[Any]) -> tuple[partial[Any], dict[str, Any]]:
    """The class with its own arguments, and those of its `fit`, if a workflow can fit it."""
    kind: Any = bound.func
    _refuse_bound_rows(bound.keywords, "`model`")
    require_row_by_row(kind)
    if not derives_from(kind, "Model"):
        raise TidyuqError(f"{kind.__name__} is not a model. Give `model` a class such as `sm.OLS`.")
    _require_no_more_data(bound)
    own, of_fit = argument_names(kind)
    quiet = {"disp": False} if "disp" in _named(kind.fit) else {}
    unknown = [name for name in bound.keywords if name not in own + of_fit]
    if unknown:  # statsmodels would ignore them
        raise TidyuqError(
            f"`model` binds {show(unknown[0])}, which neither {kind.__name__} nor its `fit` takes. "
            f"{suggest(unknown[0], list(dict.fromkeys(of_fit + own)))}"
        )
    fitting = {key: one for key, one in bound.keywords.items() if key in of_fit and key not in own}
    _refuse_bound_rows(fitting.get("cov_kwds") or {}, "`cov_kwds`")
    building = {key: one for key, one in bound.keywords.items() if key not in fitting}
    return partial(kind, *bound.args, **building), quiet | fitting


def _refuse_bound_rows(arguments: dict[str, Any], owner: str) -> None:
    # A bootstrap has as many rows as the data, so statsmodels would pair them up wrongly, unawares.
    for name, value in arguments.items():
        is_column = isinstance(value, str) and name in _FOR_EACH_ROW
        if is_column or np.ndim(value):
            raise TidyuqError(
                f"{owner} binds {'a column' if is_column else 'an array'} to {show(name)}, which "
                "cannot follow the rows when they are resampled or new. Give weights as "
                "`weights=`, an exposure as `offset(log(years))` in the formula, and clusters to "
                "`group_bootstraps`. Otherwise fit the model yourself: for `tq.prefit`, or in a "
                "function for `tq.map` or `int_pctl`."
            )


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
