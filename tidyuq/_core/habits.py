"""Arguments that users bring from R and other libraries, and how each is spelt here."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps

from tidyuq._core.errors import TidyuqError

_LEVEL = "Give the confidence as `{0}=`, such as `{0}=0.95` for an alpha of 0.05{1}."
_REMEDIES = {
    "alpha": _LEVEL,
    "level": _LEVEL,
    "conf_level": _LEVEL,
    "confidence_level": _LEVEL,
    "apparent": "Leave it out: the original data is used wherever it is needed.",
    "conf_int": "Write `conf_level=0.95`.",
    "pool": "Leave it out: rare strata are kept as they are.",
    "reps": "Write `times=`.",
    "n_resamples": "Write `times=`.",
    "random_state": "Write `seed=`.",
    "model_fn": "Write `model=`, as in `model=tq.logistic_reg()`.",
    "keep_reps": "For the replicates, use `bootstraps` and `fit_resamples`.",
    "direction": 'Write `alternative=`, with "two-sided", "less" or "greater".',
    "case_weights": "Write `weights=`.",
    "na_rm": "Leave it out: missing values are left out, with a warning.",
}


def refuse_habits(unknown: Iterable[str], level: str = "level", where: str = "") -> None:
    """Raise if one of these arguments, which nothing takes, has another spelling here."""
    for name in unknown:
        if (remedy := _REMEDIES.get(name.replace(".", "_"))) and (where or name != level):
            raise TidyuqError(f"There is no argument `{name}`. {remedy.format(level, where)}")


def explains_habits[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """The function, with our spelling in its error for an argument such as `alpha=`."""
    known = inspect.signature(function).parameters
    level = "conf_level" if "conf_level" in known else "level"
    where = "" if level in known else ", to `add_intervals` or to the `predict` of intervals"

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        refuse_habits((name for name in kwargs if name not in known), level, where)
        return function(*args, **kwargs)

    return checked
