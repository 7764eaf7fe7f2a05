"""The figures of intervals as metrics, so that they are summarised and compared as others are."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tidyuq._kernels.scoring import Scorer, ratio
from tidyuq._objects import Bools, Floats
from tidyuq.intervals.metrics import row_figures
from tidyuq.metrics.engine import Metric
from tidyuq.predictions.predictions import Predictions

_FIGURES = ("width", "coverage", "interval_score")


@dataclass(frozen=True, eq=False)
class Scored(Predictions):
    """Outcomes, with each row's `_FIGURES` as its estimates (NaN if the row is unusable)."""

    keeps_gaps: bool = False
    """Whether unusable rows reach the metrics, to be counted."""

    @classmethod
    def of(cls, y: Floats, bounds: Floats, level: float, *, keeps_gaps: bool) -> "Scored":
        found = row_figures(y, bounds[0], bounds[1], level)
        figures = np.array([found[name] for name in _FIGURES])
        figures[:, np.isnan(found["interval_score"])] = np.nan
        return cls(y, {"numeric": figures.T}, keeps_gaps=keeps_gaps)

    def complete(self) -> Bools:
        return super().complete() | self.keeps_gaps


def _mean(name: str, rows: Predictions) -> Scorer:
    values = rows.estimates["numeric"][:, _FIGURES.index(name)]
    known, infinite = ~np.isnan(values), np.isinf(values)
    finite = np.where(known & ~infinite, values, 0)
    return lambda weights: np.where(
        weights @ infinite > 0, np.inf, ratio(weights @ finite, weights @ known)
    )


def _count(marks: np.ufunc, rows: Predictions) -> Scorer:
    marked = marks(rows.estimates["numeric"][:, _FIGURES.index("width")])
    return lambda weights: np.asarray(weights @ marked)


MEANS = tuple(
    Metric(name, "numeric", partial(_mean, name), undefined_when="none has bounds and an outcome")
    for name in ("coverage", "width", "interval_score")
)
COUNTS = (
    Metric("n_infinite", "numeric", partial(_count, np.isinf)),
    Metric("n_missing", "numeric", partial(_count, np.isnan)),
)
