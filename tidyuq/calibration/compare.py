"""Several calibration methods on the same splits."""

from collections.abc import Sequence

from tidyuq._core.checks import check_choice
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name, Names, as_names
from tidyuq.calibration.inputs import CalibrationArguments, CalibrationInputs
from tidyuq.calibration.method import Method, Target
from tidyuq.calibration.methods.beta import Beta
from tidyuq.calibration.methods.isotonic import Isotonic, IsotonicBoot
from tidyuq.calibration.methods.linear import Linear
from tidyuq.calibration.methods.logistic import Platt
from tidyuq.calibration.methods.multinomial import Multinomial
from tidyuq.calibration.methods.none import NoCalibration
from tidyuq.calibration.methods.temperature import Temperature
from tidyuq.calibration.methods.venn_abers import VennAbers
from tidyuq.calibration.validate import seed_for, validate_calibrators
from tidyuq.predictions import Weights
from tidyuq.resampling.table.resamples import Resamples

_USUAL: dict[Target, list[str]] = {
    "two classes": ["logistic", "isotonic", "beta"],
    "several classes": ["multinomial", "temperature", "isotonic", "beta"],
    "numbers": ["linear", "linear_smooth", "isotonic"],
}
_USUAL_FOR_SCORES: dict[Target, list[str]] = {
    "two classes": ["logistic", "logistic_smooth", "isotonic"],
    "several classes": ["multinomial", "isotonic"],
}

METHODS: dict[str, type[Method]] = {
    kind.family: kind
    for kind in (
        Beta,
        Isotonic,
        IsotonicBoot,
        Linear,
        Platt,
        Multinomial,
        NoCalibration,
        Temperature,
        VennAbers,
    )
}
"""Every method, by the end of the name of its `cal_estimate_` function."""


def named_methods(seed: int = 0) -> dict[str, Method]:
    """The methods that can be asked for by name, with their default options."""
    return {one.name: one for kind in METHODS.values() for one in kind.presets(seed)}


def usual_methods(inputs: CalibrationInputs) -> list[Method]:
    """Those that are tried on such predictions when none is named. None draws at random."""
    by_target = _USUAL_FOR_SCORES if inputs.columns.type == "score" else _USUAL
    n_classes = 0 if inputs.target == "numbers" else len(inputs.predictions.classes)
    methods = (named_methods()[name] for name in by_target[inputs.target])
    return [one for one in methods if n_classes <= one.most_classes]


def cal_validate(
    resamples: Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    methods: str | Sequence[str] | None = None,
    metrics: object = None,
    by: Names | None = None,
    weights: Weights | Name | None = None,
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
        and isotonic for numbers. A model that gives only scores gets logistic, logistic_smooth and
        isotonic or, for more classes, multinomial and isotonic. Above 40 classes, multinomial is
        left out.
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
    known = named_methods(seed_for(resamples, seed))
    names = dict.fromkeys(str(check_choice(one, "methods", known)) for one in as_names(methods))
    if methods is not None and not names:
        raise TidyuqError('`methods` is empty. Name at least one, such as "beta".')
    arguments = CalibrationArguments(truth, estimate, by, weights, event)
    chosen = [known[name] for name in names]
    return validate_calibrators(chosen or usual_methods, resamples, arguments, metrics)
