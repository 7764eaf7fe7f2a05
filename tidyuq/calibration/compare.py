"""Several calibration methods on the same splits."""

import importlib
import pkgutil
from collections.abc import Sequence
from functools import cache

from tidyuq import calibration
from tidyuq._checks import check_choice
from tidyuq._frames import Name, Names, as_names
from tidyuq.calibration.columns import MarginColumns
from tidyuq.calibration.method import Method, Task
from tidyuq.calibration.pool import Request
from tidyuq.calibration.validate import read_pool, seed_for, validate_on
from tidyuq.errors import TidyuqError
from tidyuq.resampling.resamples import Resamples

_USUAL: dict[Task, list[str]] = {
    "two classes": ["logistic", "isotonic", "beta"],
    "several classes": ["multinomial", "temperature", "isotonic", "beta"],
    "numbers": ["linear", "linear_smooth", "isotonic"],
}
_USUAL_FOR_MARGINS: dict[Task, list[str]] = {
    "two classes": ["logistic", "logistic_smooth", "isotonic"],
    "several classes": ["multinomial", "isotonic"],
}


@cache
def method_classes() -> list[type[Method]]:
    """Every method that a module of this package defines."""
    for module in pkgutil.iter_modules(calibration.__path__, f"{calibration.__name__}."):
        importlib.import_module(module.name)
    return sorted(Method.__subclasses__(), key=lambda kind: kind.family)


def cal_validate(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    methods: str | Sequence[str] | None = None,
    metrics: object = None,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
    seed: int | None = None,
) -> Resamples:
    """Judge several calibration methods, with their default options, on the same splits.

    Parameters
    ----------
    methods : list of str, optional
        The endings of ``cal_estimate_*`` functions, or ``"logistic_smooth"`` and
        ``"linear_smooth"`` for their smooth forms. By default: logistic, isotonic and beta for two
        classes; multinomial, temperature, isotonic and beta for more; and linear, linear_smooth
        and isotonic for numbers. A model that gives only margins gets logistic, logistic_smooth and
        isotonic or, for more classes, multinomial and isotonic.
    seed : int, optional
        For methods that draw at random. By default, the table's seed.
    resamples, truth, estimate, metrics, by, weights, event
        As in `cal_validate_logistic`.

    Returns
    -------
    Resamples
        `compare_metrics` says whether the differences between the methods are more than noise.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.collect_metrics(tq.cal_validate(fits))[".method"].tolist()
    ['none', 'logistic', 'isotonic', 'beta']
    """
    seed = seed_for(resamples, seed)
    known = {one.name: one for kind in method_classes() for one in kind.presets(seed)}
    names = dict.fromkeys(str(check_choice(one, "methods", known)) for one in as_names(methods))
    if methods is not None and not names:
        raise TidyuqError('`methods` is empty. Name at least one, such as "beta".')
    request = Request(truth, estimate, by, weights, event)
    pool = read_pool(resamples, request, [known[name] for name in names])
    usual = _USUAL_FOR_MARGINS if isinstance(pool.columns, MarginColumns) else _USUAL
    chosen = [known[name] for name in names or usual[pool.task]]
    return validate_on(pool, chosen, resamples, request, metrics)
