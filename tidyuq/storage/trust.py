"""Which classes and functions a file may name. `docs/saving.md` states the same list."""

import pkgutil
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any, Self

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq.storage.errors import Untrusted


def _within(package: str, names: str) -> list[str]:
    return [f"{package}.{name}" for name in names.split()]


# A module stands for all that is defined in it, and for nothing that it imports.
CLASSES = (
    *_within("builtins", "bool bytes complex dict float int list object set str tuple"),
    "collections.OrderedDict",
    *_within("numpy", "bool number integer floating object_ str_ datetime64 timedelta64"),
    *_within("numpy", "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"),
    *_within("scipy", "interpolate sparse"),
    "scipy.stats._stats_py.NormaltestResult",  # which the `summary()` of statsmodels' OLS keeps
    *_within(
        "sklearn",
        """_loss calibration cluster compose covariance cross_decomposition decomposition
        discriminant_analysis dummy ensemble feature_extraction feature_selection frozen
        gaussian_process impute isotonic kernel_approximation kernel_ridge linear_model manifold
        metrics mixture model_selection multiclass multioutput naive_bayes neighbors neural_network
        pipeline preprocessing random_projection semi_supervised svm tree utils._bunch
        utils._metadata_requests""",
    ),
    *_within("xgboost", "sklearn core.Booster callback.EarlyStopping"),
    *_within("lightgbm", "sklearn basic.Booster"),
    *_within("catboost.core", "CatBoost CatBoostClassifier CatBoostRegressor"),
    *_within("statsmodels", "base discrete genmod miscmodels robust"),
    *_within("statsmodels.regression", "linear_model mixed_linear_model quantile_regression"),
    "torch.nn.modules",
)
FUNCTIONS = (
    *_within("numpy", "mean median sum min max std var clip round nan_to_num asarray"),
    *_within("sklearn.metrics", "_classification _ranking _regression"),
    *_within("sklearn.feature_selection", "_mutual_info _univariate_selection"),
    *_within("sklearn", "cluster._kmeans utils.validation.check_array"),
    *_within(
        "statsmodels.discrete.count_model.GenericZeroInflated", "_hessian_logit _hessian_probit"
    ),
    "statsmodels.base.l1_slsqp.fit_l1_slsqp",
    "torch.nn.functional",
)


def name_of(code: Any) -> str:
    """The full name of a class or function."""
    return f"{code.__module__}.{code.__qualname__}"


def _is_in(name: str, places: Iterable[str]) -> bool:
    is_test = any(part in ("tests", "conftest") for part in name.split("."))
    return not is_test and any(f"{name}.".startswith(f"{place}.") for place in places)


def _is_stated(name: str) -> bool:
    if not _is_in(name, (*CLASSES, *FUNCTIONS)):
        return False
    found = pkgutil.resolve_name(name)
    is_defined_there = hasattr(found, "__qualname__") and name_of(found) == name
    return is_defined_there and _is_in(name, CLASSES if isinstance(found, type) else FUNCTIONS)


@dataclass(frozen=True)
class Trust:
    """What is trusted beyond the stated list: names, each with its code if that was given."""

    given: dict[str, Any]
    is_blind: bool = False
    """For a file that this process has just written."""

    @classmethod
    def of(cls, trusted: Any) -> Self:
        """From the user's `trusted`: a class, function or name, or several."""
        if trusted is None:
            return cls({})
        is_several = isinstance(trusted, Iterable) and not isinstance(trusted, str | type)
        given: dict[str, Any] = {}
        for one in trusted if is_several else [trusted]:
            if isinstance(one, str):
                given.setdefault(one, None)
            elif hasattr(one, "__qualname__"):
                given[name_of(one)] = one
            else:
                raise TidyuqError(
                    "`trusted` must list classes and functions, or their full names, not "
                    f"{show(one)}. Load without it, and the error names those that the file needs."
                )
        return cls(given)

    def check(self, names: Set[str], only_if_given: Set[str] = frozenset()) -> None:
        """Refuse all at once whichever are neither stated nor given, without importing them."""
        others = set() if self.is_blind else {*names, *only_if_given} - self.given.keys()
        if refused := sorted(one for one in others if one in only_if_given or not _is_stated(one)):
            raise Untrusted(*refused)

    def find(self, name: str) -> Any:
        """The class or function of a name that has passed `check`."""
        given = self.given.get(name)
        return pkgutil.resolve_name(name) if given is None else given

    def check_formula(self, formula: object) -> None:
        """statsmodels runs a formula as Python code, so its text must have been given."""
        if not self.is_blind and not (isinstance(formula, str) and formula in self.given):
            raise Untrusted(str(formula))
