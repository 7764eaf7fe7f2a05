"""What a model is asked to predict, and its answers as `Estimates`."""

from typing import Any

import numpy as np

from tidyuq._checks import counted
from tidyuq._objects import Floats
from tidyuq.errors import TidyuqError
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.predictions import Estimates, is_missing


def binary_estimates(
    event_probability: Floats, classes: Classes, *, with_class: bool = True
) -> Estimates:
    """Both classes' probabilities, and the likelier class. A tie goes to the event."""
    probabilities = np.empty((*event_probability.shape, 2), order="F")
    probabilities[..., classes.event] = event_probability
    np.subtract(1, event_probability, out=probabilities[..., 1 - classes.event])
    if not with_class:
        return {"prob": probabilities}
    likelier = np.where(event_probability >= 0.5, classes.event, 1 - classes.event)
    return {"class": np.where(np.isnan(event_probability), -1, likelier), "prob": probabilities}


def as_estimates(values: Floats, classes: Classes | None, *, with_class: bool = True) -> Estimates:
    """Numbers, the event's probabilities, or those of every class, as predictions.

    A tie goes to the event, or to the first of several.
    """
    if classes is None:
        return {"numeric": values}
    if len(classes) == 2:
        of_event = values if values.ndim == 1 else values[:, classes.event]
        return binary_estimates(of_event, classes, with_class=with_class)
    if not with_class:
        return {"prob": values}
    return {"class": np.where(is_missing(values), -1, values.argmax(axis=1)), "prob": values}


def one_for_each_row(values: Any, x: Any) -> Any:
    """A model's predictions for `x`, checked, since NumPy would spread a single one over all."""
    count = len(values) if np.ndim(values) else 1
    if count != len(x):
        raise TidyuqError(
            f"The model gave {counted(count, 'prediction')} for {counted(len(x), 'row')}. It must "
            "take a table of the predictors, and give one prediction for each row."
        )
    return values


def with_a_column(x: Any) -> Any:
    """`x`, or for `y ~ 1` a column of zeros, since most models refuse an input with none."""
    return x if x.shape[1] else np.zeros((len(x), 1))
