"""Models that were fitted elsewhere."""

from collections.abc import Sequence
from typing import Any

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Name, Names, as_names
from tidyuq.models.prefit import adapt_fitted
from tidyuq.workflows.fit import Fit, FittedWorkflow


def prefit(
    model: Any,
    outcome: Name,
    predictors: Names | None = None,
    *,
    event: object = None,
    classes: Sequence[Any] | None = None,
    offset: str | None = None,
) -> Fit:
    """Wrap a model that is already fitted.

    Parameters
    ----------
    model
        A fitted scikit-learn estimator, statsmodels results, a model or native booster of XGBoost,
        LightGBM or CatBoost, or any object with ``predict``.
    outcome : str
        The column that it predicts, in the units that it predicts.
    predictors : list of str, optional
        Its input columns, in order. Needed only if the model does not name them itself, as after
        a fit on an array.
    event : optional
        The class of interest. A binomial model of proportions predicts numbers without it, and the
        classes 0 and 1 with it.
    classes : list, optional
        For a classifier that was fitted on the codes 0, 1 and so on, as XGBoost's are: the
        outcome's values that they stand for, in that order.
    offset : str, optional
        For statsmodels results with an offset or exposure, or a booster that was given a base
        margin, initial score or baseline: how to compute it, as a formula's term on the scale of
        the link. An exposure of ``years`` is ``"log(years)"``.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.linear_model import Ridge
    >>> data = tq.datasets.concrete()
    >>> ridge = Ridge().fit(data[["cement", "age"]], data["compressive_strength"])
    >>> tq.prefit(ridge, "compressive_strength").predict(data).shape
    (1030, 1)
    """
    if isinstance(model, type | Fit) or not hasattr(model, "predict"):
        raise TidyuqError(f"`model` must be a fitted model with `predict`, not {show(model)}.")
    named = None if predictors is None else as_names(predictors)
    fitted, predicted, encoder, takes_missing = adapt_fitted(
        model, outcome, named, event, classes, offset
    )
    description = f"{outcome} with a prefitted {type(model).__name__}"
    return Fit(FittedWorkflow(description, predicted, encoder, fitted, takes_missing))
