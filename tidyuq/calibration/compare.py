"""Several calibration methods on the same splits."""

from collections.abc import Sequence

from tidyuq._checks import check_choice
from tidyuq._frames import Name, Names
from tidyuq.calibration.beta import Beta
from tidyuq.calibration.isotonic import IsotonicMethod
from tidyuq.calibration.logistic import Platt
from tidyuq.calibration.method import Method
from tidyuq.calibration.validate import validate_calibrators
from tidyuq.errors import TidyuqError
from tidyuq.resampling.resamples import Resamples

_METHODS: tuple[Method, ...] = (Platt(), IsotonicMethod(), Beta())


def cal_validate(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    methods: str | Sequence[str] = ("logistic", "isotonic", "beta"),
    metrics: object = None,
    by: Names | None = None,
    weights: Name | None = None,
    event: object = None,
) -> Resamples:
    """Judge several calibration methods, with their default options, on the same splits.

    Parameters
    ----------
    methods : list of str
        From ``"logistic"``, ``"isotonic"`` and ``"beta"``.
    resamples, truth, estimate, metrics, by, weights, event
        As in `cal_validate_logistic`.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.naive_bayes import GaussianNB
    >>> folds = tq.vfold_cv(tq.datasets.cells(), seed=1)
    >>> fits = tq.fit_resamples(folds, tq.workflow("class ~ .", GaussianNB()))
    >>> tq.collect_metrics(tq.cal_validate(fits))[".method"].tolist()
    ['none', 'logistic', 'isotonic', 'beta']
    """
    known = {method.name: method for method in _METHODS}
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    if not names:
        raise TidyuqError('`methods` is empty. Name at least one, such as "beta".')
    chosen = [known[check_choice(name, "methods", known)] for name in names]
    return validate_calibrators(chosen, resamples, truth, estimate, metrics, by, weights, event)
