"""Calibrators, their maps, and the columns that they read."""

from typing import Any

from tidyuq._linear.splines import Spline
from tidyuq.calibration.calibrator import Calibrator, FittedCalibration
from tidyuq.calibration.method import AgainstRest, Constant
from tidyuq.calibration.methods.curves import BetaCurve
from tidyuq.calibration.methods.isotonic import Polyline
from tidyuq.calibration.methods.linear import Line
from tidyuq.calibration.methods.logistic import Sigmoid, SmoothSigmoid
from tidyuq.calibration.methods.multinomial import Softmax
from tidyuq.calibration.methods.temperature import Tempered
from tidyuq.calibration.methods.venn_abers import VennAbersSteps
from tidyuq.predictions.columns import NumberColumn, ProbabilityColumns, ScoreColumns
from tidyuq.storage.pickles.upgrades import moved, rebuilt, upgrades

moved("calibration.columns.NumberColumn", NumberColumn)
moved("calibration.columns.MarginColumns", ScoreColumns, by_class="columns")
moved("metrics.probabilities.ProbabilityColumns", ProbabilityColumns, by_class="columns")

moved("_kernels.pspline.Spline", Spline)
moved("calibration.maps.AgainstRest", AgainstRest)
moved("calibration.maps.BetaCurve", BetaCurve, limits="margins")
moved("calibration.maps.Constant", Constant)
moved("calibration.maps.Line", Line)
moved("calibration.maps.Polyline", Polyline)
moved("calibration.maps.Sigmoid", Sigmoid)
moved("calibration.maps.SmoothSigmoid", SmoothSigmoid, limits="margins")
moved("calibration.maps.Softmax", Softmax)
moved("calibration.maps.Tempered", Tempered)
moved("calibration.maps.VennAbersSteps", VennAbersSteps)


@upgrades("calibration.calibrator.Calibrator")
def _calibrator(old: Any) -> Calibrator:
    return Calibrator(rebuilt(FittedCalibration, old))
