"""A user's function as a metric."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from tidyuq._core.checks import check_choice, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Floats
from tidyuq._core.summaries import Scorer
from tidyuq.metrics.engine import Better, Metric, MetricSet
from tidyuq.predictions import Predictions, PredictionType

_WEIGHT_ARGUMENTS = ("sample_weight", "weights")


def new_metric(
    function: Callable[..., float],
    name: str | None = None,
    *,
    type: Literal["numeric", "class", "prob"] = "numeric",
    better: Better | None = None,
) -> MetricSet:
    """Make a metric of a function, such as one of scikit-learn's.

    The result works wherever `rmse` or `roc_auc` does.

    Parameters
    ----------
    function : callable
        Takes arrays of outcomes and predictions, and returns a number. Weights go to its argument
        ``sample_weight`` or ``weights``. A function with neither takes only `frequency_weights`,
        for which rows are repeated.
    name : str, optional
        What ``.metric`` shows; the function's name by default.
    type : {"numeric", "class", "prob"}
        The predictions that it reads. Two classes arrive as 1 for the event and 0 for the other,
        with the event's probability. More classes arrive as their labels; or, for ``"prob"``, as
        positions among the columns of a matrix of probabilities.
    better : "lower", "higher" or float, optional
        Which values are better, or the ideal one, such as 0 for a bias. Choosing a model or a
        threshold by the metric needs it.

    Returns
    -------
    callable
        With the arguments and result of `brier_class`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> bias = tq.new_metric(lambda truth, estimate: (estimate - truth).mean(), "bias")
    >>> bias(pd.DataFrame({"y": [1.0, 2.0], ".pred": [2.0, 5.0]}), "y")
      .metric .estimator  .estimate
    0    bias   standard        2.0
    """
    if not callable(function) or hasattr(function, "metrics"):
        raise TidyuqError(
            f"`function` must be a function of two arrays, not {show(function)}. It comes before "
            "the name, and tidyuq's own metrics need no wrapping."
        )
    check_choice(type, "type", ("numeric", "class", "prob"))
    is_ideal = isinstance(better, Real) and not isinstance(better, bool) and np.isfinite(better)
    if better is not None and not is_ideal:
        check_choice(better, "better", ("lower", "higher"))
    name = getattr(function, "__name__", None) if name is None else name
    if not isinstance(name, str) or name == "<lambda>":
        raise TidyuqError(f'`name` must be text such as "bias", not {show(name)}. Give one.')
    try:
        signature = inspect.signature(function)
        signature.bind(None, None, **dict.fromkeys(signature.parameters.keys() & _WEIGHT_ARGUMENTS))
    except (TypeError, ValueError) as error:
        raise TidyuqError(
            f"`function` must take the outcomes and the predictions ({error}). Give the metric "
            "itself and not a scorer, or wrap it: `lambda truth, estimate: ...`."
        ) from error
    arguments = signature.parameters
    weight_argument = next((one for one in _WEIGHT_ARGUMENTS if one in arguments), None)
    needs_weights = (
        weight_argument is not None
        and arguments[weight_argument].default is inspect.Parameter.empty
    )
    prepare = UserFunction(function, name, type, weight_argument, needs_weights)
    metric = Metric(
        name,
        type,
        prepare,
        depends_on_event=type != "numeric",
        undefined_when="the function returns NaN or no row has weight",
        better=better,
    )
    return MetricSet((metric,))


@dataclass(frozen=True, eq=False)
class UserFunction:
    """Prepares a scorer that calls the function once for each weight vector."""

    function: Callable[..., Any]
    name: str
    reads: PredictionType
    weight_argument: str | None
    needs_weights: bool

    def __call__(self, predictions: Predictions) -> Scorer:
        self._check_weights(predictions)
        truth, estimate = self._arrays(predictions)
        return lambda block: np.array([self._value(truth, estimate, one) for one in block], float)

    def _check_weights(self, predictions: Predictions) -> None:
        """Raise if rows would have to be repeated for weights that are not counts."""
        weighting = predictions.weighting
        if self.weight_argument or weighting is None or weighting.kind == "frequency":
            return
        if not np.isin(predictions.row_weights, (0, 1)).all():
            raise TidyuqError(
                f"The metric {show(self.name)} takes no weights. Give its function a `weights` "
                f"argument; or, if a row was seen that many times, write "
                f"`tq.frequency_weights({show(weighting.column)})`."
            )

    def _arrays(self, predictions: Predictions) -> tuple[Array, Array]:
        truth, estimate = predictions.truth, predictions.estimates[self.reads]
        if self.reads == "numeric":
            return truth, estimate
        classes = predictions.classes
        if len(classes) == 2:
            is_prob = self.reads == "prob"
            event = estimate[:, classes.event] if is_prob else (estimate == classes.event) * 1
            return predictions.is_event * 1, event
        if self.reads == "class":
            labels = np.array(classes.values)
            return labels[truth], labels[estimate]
        return truth, estimate

    def _value(self, truth: Array, estimate: Array, weights: Floats) -> float:
        if not self.needs_weights and (weights == 1).all():
            # Equal weights can be slower than none, and can change a median.
            return self._number(self.function(truth.copy(), estimate.copy()))
        rows = np.flatnonzero(weights)
        if not len(rows):
            return np.nan
        weights, extra = weights[rows], {}
        if self.weight_argument:
            extra = {self.weight_argument: weights}
        elif (weights % 1 == 0).all():
            rows = np.repeat(rows, weights.astype(np.intp))
        else:
            raise TidyuqError(
                f"The metric {show(self.name)} cannot repeat a row {weights[weights % 1 > 0][0]:g} "
                "times. Give its function a `weights` argument."
            )
        return self._number(self.function(truth[rows], estimate[rows], **extra))

    def _number(self, value: object) -> float:
        if not isinstance(value, Real):
            raise TidyuqError(
                f"The metric {show(self.name)} must return one number, not {show(value)}."
            )
        return float(value)
