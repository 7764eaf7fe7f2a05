"""How much of a call goes on reading and checking its input, which plain code does not do."""

import inspect
import time
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

from harness import Work

from tidyuq._frames import Table
from tidyuq.ensembles.seeded import SeededEnsemble
from tidyuq.formula.design import Design
from tidyuq.formula.encoding import Encoded
from tidyuq.formula.parse import Formula
from tidyuq.intervals import sources
from tidyuq.models.sklearn import columns as sklearn_columns
from tidyuq.predictions.reading import ProbabilityColumns
from tidyuq.resampling import manual
from tidyuq.workflows import prepared as problem

# Reading columns and positions, the copies that keep a frame and a model from changing each
# other, and the row hashes that catch calibration on training rows.
CHECKS = {
    Table: "of kind kinds gaps gaps_in_numbers missing labels matrix matrix_in_place weights "
    "fingerprints",
    ProbabilityColumns: "read",
    Formula: "terms",
    Design: "of",
    SeededEnsemble: "_warn_if_alike",
    Encoded: "rows",
    sklearn_columns: "refused_gaps",
    problem: "refuse_misread",
    sources: "refuse_training_rows",
    manual: "_checked_pair _repeats_of_folds",
}


def share_checking(work: Work, runs: int) -> float:
    """The median share of a run that goes on `CHECKS`. A slow spell leaves a share as it is."""
    totals, shares, depth = [], [], 0

    def timed(function):
        def wrapper(*arguments, **options):
            nonlocal depth
            depth, started = depth + 1, time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                depth -= 1
                totals[-1] += 0 if depth else time.perf_counter() - started

        return wrapper

    with ExitStack() as patches:
        for owner, names in CHECKS.items():
            for name in names.split():
                is_bound = isinstance(inspect.getattr_static(owner, name), classmethod)
                wrapper = timed(getattr(owner, name))
                patches.enter_context(
                    patch.object(owner, name, staticmethod(wrapper) if is_bound else wrapper)
                )
        for _ in range(runs):
            totals.append(0.0)
            started = time.perf_counter()
            work()
            shares.append(totals[-1] / (time.perf_counter() - started))
    return median(shares)
