"""The engine of the `cal_estimate_*` functions."""

import numpy as np

from tidyuq._frames import Frame, Table, complete_rows, group_rows
from tidyuq._kernels.segments import rows_by_code
from tidyuq._parallel import raise_if_all_failed, replay_warnings
from tidyuq.calibration.calibrator import Calibrator, GroupKey
from tidyuq.calibration.columns import in_class_order
from tidyuq.calibration.maps import Map
from tidyuq.calibration.method import Method, guarded
from tidyuq.calibration.pool import Pool, Request
from tidyuq.calibration.reading import pool_of_fits, pool_of_frame
from tidyuq.calibration.sample import Batch
from tidyuq.errors import TidyuqError
from tidyuq.predictions.predictions import is_missing
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.collect import result_of
from tidyuq.workflows.fit_resamples import FitResult


def estimate_calibrator(method: Method, data: Frame | Resamples, request: Request) -> Calibrator:
    """One map for each group."""
    pool = _pool(method, data, request)
    method = pool.suited(method)
    groups = group_rows(pool.table, request.by)
    read = pool.predictions
    usable = np.flatnonzero(read.complete() & (read.weights is None or read.weights > 0))
    if not len(usable):
        raise TidyuqError("Every complete row has a weight of 0. Check `weights`.")
    maps: dict[GroupKey, Map] = {}
    by_group = [usable]
    if groups.names:
        parts = rows_by_code(groups.codes[pool.rows[usable]], len(groups))
        by_group = [usable[within] for within in parts]
    for group, members in enumerate(by_group):
        if not len(members) or not method.learns:
            continue
        sample, rows, weights = pool.sample(members, groups, group, [method])
        weights = np.ones(len(rows)) if weights is None else weights
        attempts = guarded(method, sample)(Batch.of(sample, weights[None]))
        raise_if_all_failed(attempts)
        replay_warnings(attempts)
        assert attempts[0].value is not None
        maps[groups.keys[group]] = attempts[0].value
    n_rows = pool.n_distinct(usable)
    columns = in_class_order(pool.columns)
    return Calibrator(method.name, columns, groups.names if maps else (), maps, n_rows)


def _pool(method: Method, data: Frame | Resamples, request: Request) -> Pool:
    if not isinstance(data, Resamples):
        return pool_of_frame(Table.of(data), request, [method])
    result = result_of(data, "data")
    if not isinstance(result, FitResult):
        raise TidyuqError(
            "`data` is a validation result, whose `.type` and `.method` mark different "
            "predictions of the same rows, and one calibrator cannot serve a mixture. Pass the "
            "`fit_resamples` result or the frame that it came from."
        )
    pool = pool_of_fits(result, request, [method])
    read = pool.predictions
    arrays = {
        result.assessed.truth: read.truth,
        "the predictions": pool.scores,
        result.weights if request.weights is None else request.weights: read.row_weights,
    }
    complete_rows({name: is_missing(values) for name, values in arrays.items()}, len(read))
    return pool
