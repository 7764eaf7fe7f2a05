"""`Step` and `FittedStep`: what happens to predictions after the model has made them."""

from abc import ABC, abstractmethod

from tidyuq.predictions import Predictions


class FittedStep(ABC):
    """What `Step.fit` returns. A subclass needs only `apply`."""

    @abstractmethod
    def apply(self, predictions: Predictions) -> Predictions:
        """New predictions for the same rows. It must not read `truth`, or change its input."""


class Step(ABC):
    """Learns from held-out predictions, and then maps those of new rows.

    Calibrators, thresholds and split-conformal methods are steps. A subclass needs only `fit`.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> class Shifted(tq.FittedStep):
    ...     def __init__(self, shift):
    ...         self.shift = shift
    ...     def apply(self, predictions):
    ...         shifted = predictions.estimates["numeric"] + self.shift
    ...         return predictions.with_estimates({"numeric": shifted})
    >>> class Unbias(tq.Step):
    ...     def fit(self, held_out):
    ...         return Shifted((held_out.truth - held_out.estimates["numeric"]).mean())
    >>> held_out = tq.Predictions.read(pd.DataFrame({"y": [3, 5], ".pred": [1, 3]}), "y")
    >>> new = tq.Predictions.read(pd.DataFrame({".pred": [10]}))
    >>> Unbias().fit(held_out).apply(new).to_frame()
       .pred
    0   12.0
    """

    @abstractmethod
    def fit(self, held_out: Predictions) -> FittedStep:
        """Learn from predictions of rows that the model has not seen."""
