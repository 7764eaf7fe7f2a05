"""A kernel's solutions for many splits, by the route that suits their scheme."""

from collections.abc import Iterator

import numpy as np

from tidyuq._kernels.families import Gaussian
from tidyuq._kernels.permuted import Permuted
from tidyuq._kernels.regression import Regression
from tidyuq._kernels.segments import BLOCK_CELLS, CACHE_CELLS, blocks
from tidyuq._kernels.solutions import Solutions
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import progress
from tidyuq.resampling.folds import LeaveOneOut
from tidyuq.resampling.runs import Runs
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.split import Splits
from tidyuq.workflows.prepared import PreparedWorkflow

Blocks = Iterator[tuple[Regression, Floats]]
"""Blocks of weight vectors, each with the rows that they weigh."""

_WIDE = 50
_FITS_FOR_A_BASIS = 4


def solve_splits(
    regression: Regression,
    prepared: PreparedWorkflow,
    splits: Splits,
    with_std_errors: bool = False,
) -> Solutions | None:
    """One solution for each split; None where the model's own loop is the only way, or the best."""
    scheme, is_linear = splits.scheme, isinstance(regression.family, Gaussian)
    if isinstance(scheme, Altering):
        if not is_linear or prepared.weights_name in scheme.altered:
            return None
        if prepared.outcome.name not in scheme.altered:
            return _by_permutations(regression, prepared, scheme, splits.numbers)
        if len(scheme.altered) == 1 and prepared.outcome.name not in prepared.encoder.columns:
            return _by_outcomes(regression, prepared, scheme, splits.numbers, with_std_errors)
        return None
    if isinstance(scheme, LeaveOneOut) and is_linear and not with_std_errors:
        # Leaving out a row that was never usable changes nothing, and -1 says so.
        return regression.leave_one_out(_places(prepared)[splits.numbers], _usable(prepared)[1])
    runs = Runs.if_quicker(splits, regression.x.shape[1] + 1)
    if not prepared.model.is_kernel and _suits_a_loop(regression, runs, len(splits)):
        return None
    parts = []
    with progress(len(splits), "Fitting") as advance:
        for own, weights in (
            _on_all_rows(regression, prepared, splits)
            if runs is None
            else _on_own_rows(regression, prepared, runs)
        ):
            parts.append(own.solve_each(weights, with_std_errors=with_std_errors))
            advance(len(weights))
            del weights  # or the next block would be drawn beside this one
    return Solutions.joined(parts)


def _suits_a_loop(regression: Regression, runs: Runs | None, count: int) -> bool:
    """Ridge by itself needs no basis, which in a wide design costs as much as a few fits."""
    is_wide = regression.ridge > 0 and regression.x.shape[1] >= _WIDE
    if runs is not None:
        return is_wide and runs.length <= _FITS_FOR_A_BASIS
    return is_wide and count <= _FITS_FOR_A_BASIS and not regression.independent_rows


def _on_all_rows(regression: Regression, prepared: PreparedWorkflow, splits: Splits) -> Blocks:
    rows, case_weights = _usable(prepared)
    # Each split in a block holds its weights and a few matrices of the design's width.
    width = len(prepared.table) + min(regression.x.shape) ** 2
    for block in blocks(len(splits), width, _cells_per_block(regression)):
        weights = splits.scheme.weights(splits.numbers[block], rows)
        if case_weights is not None:
            weights *= case_weights
        yield regression, weights
        del weights


def _on_own_rows(regression: Regression, prepared: PreparedWorkflow, runs: Runs) -> Blocks:
    places = _places(prepared)
    for rows, weights in runs:
        if not (usable := prepared.usable[rows]).all():
            rows, weights = rows[usable], weights[:, usable]
        if prepared.weights is not None:
            weights *= prepared.weights[rows]
        own = regression.on(places[rows])
        for block in blocks(len(weights), min(own.x.shape) ** 2):
            yield own, weights[block]


def _places(prepared: PreparedWorkflow) -> Ints:
    """Each row's place among those that can be fitted on, or -1."""
    return np.where(prepared.usable, np.cumsum(prepared.usable) - 1, -1)


def _usable(prepared: PreparedWorkflow) -> tuple[Ints | None, Floats | None]:
    """The rows that can be fitted on, or None for all; and their weights, if any."""
    rows = None if prepared.usable.all() else np.flatnonzero(prepared.usable)
    return rows, None if prepared.weights is None else prepared.weights[prepared.usable]


def _cells_per_block(regression: Regression) -> int:
    """Long tables get larger blocks, since each block makes the table of products afresh."""
    return int(np.clip(128 * len(regression.y), BLOCK_CELLS, 6 * BLOCK_CELLS))


def _by_outcomes(
    regression: Regression,
    prepared: PreparedWorkflow,
    scheme: Altering,
    numbers: Ints,
    with_std_errors: bool,
) -> Solutions | None:
    """None if an outcome is missing or has no transform, which changes the rows of a fit."""
    observed, parts = prepared.outcome.observed(prepared.table), []
    if np.isnan(observed).any():
        return None
    rows, case_weights = _usable(prepared)
    full = regression.solve(case_weights)
    with progress(len(numbers), "Fitting") as advance:
        for block in blocks(len(numbers), len(observed), max(32 * CACHE_CELLS, 4 * len(observed))):
            drawn = [scheme.altered_numbers(observed, one) for one in numbers[block].tolist()]
            outcomes = prepared.outcome.apply(np.array(drawn, float))
            outcomes = outcomes if rows is None else outcomes.take(rows, axis=1)
            if not np.isfinite(outcomes).all():
                return None
            parts.append(regression.solve_outcomes(full, outcomes, case_weights, with_std_errors))
            advance(len(outcomes))
    return Solutions.joined(parts)


def _by_permutations(
    regression: Regression, prepared: PreparedWorkflow, scheme: Altering, numbers: Ints
) -> Solutions | None:
    """None unless each term moves whole or stays whole, and every fit has all of the rows."""
    columns, altered = prepared.encoder.columns_of_terms, frozenset(scheme.altered)
    moves = np.array([one <= altered for one in columns], bool)
    stays = np.array([one.isdisjoint(altered) for one in columns], bool)
    (n, p), is_plain = regression.x.shape, prepared.usable.all() and not regression.ridge
    if not (is_plain and n > p and moves.any() and (moves | stays).all()):
        return None
    permuted, parts = Permuted(regression, moves, prepared.weights), []
    with progress(len(numbers), "Fitting") as advance:
        for block in blocks(len(numbers), n * int(moves.sum()) + p**2, 8 * CACHE_CELLS):
            sources = np.array(list(map(scheme.sources, numbers[block].tolist())))
            parts.append(permuted.solve_each(sources))
            advance(len(sources))
    return Solutions.joined(parts)
