"""Outcomes and predictions as arrays, with the one reader and the one writer of their columns."""

from tidyuq.predictions.classes import Classes
from tidyuq.predictions.outcome import Estimates, Mode, Numeric, Outcome, PredictionType, is_missing
from tidyuq.predictions.predictions import Predictions
from tidyuq.predictions.reading import read_predictions
from tidyuq.predictions.weights import Weights
from tidyuq.predictions.writing import prediction_columns

__all__ = [
    "Classes",
    "Estimates",
    "Mode",
    "Numeric",
    "Outcome",
    "PredictionType",
    "Predictions",
    "Weights",
    "is_missing",
    "prediction_columns",
    "read_predictions",
]
