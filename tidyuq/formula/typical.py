"""`unseen="typical"`: a level that the table lacked is predicted as the mean of the known ones.

The predictions are averaged, and not the dummies, which a tree would take for one level or all.
"""

import math
from collections.abc import Callable

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks, distinct_marks, rows_by_code
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.summaries import mean_of_defined
from tidyuq._frames import Labels, Name, Table
from tidyuq.formula.encoding import Encoded, Encoder

# A row is predicted with at most this many levels, or combinations of them: a fixed sample.
_MOST_LEVELS = 1000
# About what a row of a sparse input costs, in cells.
_SPARSE_WIDTH = 64

type Predict = Callable[[Encoded], Floats]
"""From an input to values whose first axis is its rows, with NaN for those that have none."""


def fill_typical(
    values: Floats, encoded: Encoded, predict: Predict, rows: Ints | None = None
) -> Floats:
    """`values`, which `predict` gave for all rows or for `rows`, filled in at unseen levels."""
    if encoded.source is None:
        return values
    (encoder, table), names = encoded.source, list(encoded.unseen)
    rows = np.arange(len(table)) if rows is None else rows
    marks = np.column_stack([mask[rows] for mask, _ in encoded.unseen.values()])
    patterns, examples = distinct_marks(marks)
    width = math.prod(values.shape[1:]) + (
        _SPARSE_WIDTH if encoder.is_sparse else len(encoder.terms)
    )
    for example, own in zip(examples, rows_by_code(patterns, len(examples)), strict=False):
        if unseen := [
            name for name, is_unseen in zip(names, marks[example], strict=True) if is_unseen
        ]:
            known = _known_levels(encoder, unseen)
            count = len(known[unseen[0]])
            for block in blocks(len(own), count * width, BLOCK_CELLS):
                copies = _with_each(table, rows[own[block]], known, count)
                found = predict(encoder.encode(copies))
                values[own[block]] = mean_of_defined(found.reshape(-1, count, *found.shape[1:]), 1)
    return values


def _known_levels(encoder: Encoder, names: list[Name]) -> dict[Name, Labels]:
    """The combinations of these columns' levels."""
    levels = [tuple(encoder.levels[name]) for name in names]
    sizes = [len(one) for one in levels]
    if math.prod(sizes) <= _MOST_LEVELS:
        codes = list(np.indices(sizes).reshape(len(sizes), -1))
    else:
        random = np.random.default_rng(0)
        codes = [np.resize(random.permutation(size), _MOST_LEVELS) for size in sizes]
        codes = [random.permutation(one) for one in codes]
    return {
        name: Labels(one, texts, declared=True)
        for name, one, texts in zip(names, codes, levels, strict=True)
    }


def _with_each(table: Table, rows: Ints, known: dict[Name, Labels], count: int) -> Table:
    """Each row `count` times, with the known levels in turn."""
    copies, turns = table.take(np.repeat(rows, count)), np.tile(np.arange(count), len(rows))
    frame = copies.assign({name: labels[turns] for name, labels in known.items()})
    return Table.of(frame, table.argument)
