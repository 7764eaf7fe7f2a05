"""A model of how far below and above its prediction each row's outcome tends to fall.

It is a forest of extremely randomised trees (Geurts, Ernst and Wehenkel 2006), fitted to held-out
errors. A calibration row gets its spread from the trees that saw nothing of its group, so that its
score is as large as a new row's would be.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np

from tidyuq._core.arrays import CACHE_CELLS, blocks, starts_of
from tidyuq._core.objects import Array, Floats, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Name, Table
from tidyuq.formula.encoding import kinds_of_time, with_fitted_times
from tidyuq.models.distribution import pinball_loss
from tidyuq.predictions import Predictions
from tidyuq.resampling.inner import InnerUnits

# Each round divides the rows into `_PARTS`, and grows a tree without each part.
_ROUNDS, _PARTS = 32, 3
_LEAST_LEAF, _FEATURE_SHARE = 3, 0.6
# These bound the forest's size and the time to tune it, however many rows there are.
_MOST_ROWS_PER_TREE, _MOST_ROWS_TO_TUNE = 4_000, 20_000
# With fewer, every row gets the same spread: tuning on so little would cost coverage.
_LEAST_ROWS, _LEAST_UNITS = 50, 20
# Errors that are close in time are alike, so a series is held out in this many blocks.
_TIME_BLOCKS = 30
_KNOTS, _LEAST_LEVEL_ROWS = 65, 5
# The candidates for how many rows a split needs to count half.
_SMOOTHINGS = np.array([0.0, 20.0, 70.0, 250.0])
# The candidates for how far the two sides are pulled together, and all rows toward their mean.
_TOWARD_SYMMETRY, _TOWARD_CONSTANT = (1.0, 0.5, 0.25), (1.0, 0.5, 0.25, 0.1, 0.01)
_TAILS = np.array([0.9, 0.95, 0.975])
# With this many rows, the measured difference between the two tails counts half.
_ROWS_TO_TRUST_TAILS = 100


@dataclass(frozen=True, eq=False)
class Features:
    """The predictors and the prediction, each as its rank among the calibration rows."""

    columns: tuple[Name, ...]
    categories: dict[Name, tuple[list[str], Floats]]
    """For a column of categories, its common levels and the mean prediction in each."""
    knots: tuple[Floats, ...] = ()
    times: dict[Name, str | None] = field(default_factory=dict)
    """What each column of times holds, so that dates may come as text."""

    @classmethod
    def of(cls, table: Table, columns: Sequence[Name], centre: Floats) -> Self:
        kinds = dict(zip(columns, table.kinds(columns), strict=True))
        categories: dict[Name, tuple[list[str], Floats]] = {}
        for name in (name for name, kind in kinds.items() if kind in ("text", "category")):
            labels = table.labels(name)
            common = np.flatnonzero(labels.counts() >= _LEAST_LEVEL_ROWS)
            sums = np.bincount(labels.codes + 1, centre, len(labels.levels) + 1)[1:]
            means = sums[common] / labels.counts()[common]
            categories[name] = [labels.names[at] for at in common], means
        used = tuple(name for name, kind in kinds.items() if kind != "other")
        times = kinds_of_time(table, [name for name in used if kinds[name] == "time"])
        found = cls(used, categories, times=times)
        return replace(found, knots=tuple(map(_knots, found._values(table, centre))))

    def matrix(self, table: Table, centre: Floats) -> Array:
        """A missing value, or a rare or unseen level, ranks below all others."""
        x = np.empty((len(centre), len(self.knots)), np.float32)
        for at, values in enumerate(self._values(with_fitted_times(self.times, table), centre)):
            ranks = np.interp(values, self.knots[at], np.arange(len(self.knots[at])))
            x[:, at] = np.where(np.isnan(values), -1, ranks)
        return x

    def _values(self, table: Table, centre: Floats) -> Iterator[Floats]:
        for name in self.columns:
            if name in self.categories:
                levels, means = self.categories[name]
                yield np.append(means, np.nan)[table.labels(name).recode(levels)]
            else:
                yield table.numbers(name, allow_infinite=True)
        yield centre


def _knots(values: Floats) -> Floats:
    ascending = np.sort(values[np.isfinite(values)])
    if not len(ascending):
        return np.zeros(1)
    return np.unique(ascending[np.linspace(0, len(ascending) - 1, _KNOTS).astype(np.intp)])


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees end to end, as plain arrays that save and predict one row quickly."""

    roots: Ints
    features: Ints
    thresholds: Floats
    children: Ints
    """Nodes × 2; negative at a leaf."""
    values: Floats
    """Nodes × outputs."""

    @classmethod
    def of(cls, trees: Sequence[Any], values: Sequence[Floats]) -> Self:
        """From the `tree_` of scikit-learn's trees, and the values of each one's nodes."""
        roots = starts_of(np.array([tree.node_count for tree in trees]))
        pairs = (np.column_stack([tree.children_left, tree.children_right]) for tree in trees)
        children = [np.where(one < 0, -1, one + at) for one, at in zip(pairs, roots, strict=True)]
        return cls(
            roots,
            np.concatenate([tree.feature for tree in trees], dtype=np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(children, dtype=np.int32),
            np.concatenate(values),
        )

    def predict(self, x: Array) -> Floats:
        """The trees' mean, as outputs × rows."""
        means, n_trees = np.empty((len(x), self.values.shape[1])), len(self.roots)
        children, cells = self.children.ravel(), x.ravel()
        for rows in blocks(len(x), n_trees, CACHE_CELLS):
            starts = np.tile(np.arange(rows.start, rows.stop) * x.shape[1], n_trees)
            nodes = np.repeat(self.roots, rows.stop - rows.start)
            moving = np.flatnonzero(children.take(2 * nodes) >= 0)
            while len(moving):
                at = nodes.take(moving)
                values = cells.take(starts.take(moving) + self.features.take(at))
                nodes[moving] = at = children.take(2 * at + (values > self.thresholds.take(at)))
                moving = moving[children.take(2 * at) >= 0]
            means[rows] = self.values.take(nodes.reshape(n_trees, -1), axis=0).mean(axis=0)
        return means.T


@dataclass(frozen=True, eq=False)
class LearntSpread:
    """Its spreads are relative ones, of about 1."""

    blend: Floats
    """From a row's mean shortfall, its mean excess and 1 to its two spreads (2 × 3)."""
    model: tuple[Features, Forest] | None = None
    """Of those two means. None where the blend ignores them."""

    def at(self, table: Table, centre: Floats) -> Floats:
        """The spreads below and above each prediction (2 × rows)."""
        if self.model is None:
            return _blended(self.blend, np.zeros((2, len(centre))))
        features, forest = self.model
        return _blended(self.blend, forest.predict(features.matrix(table, centre)))


@dataclass(frozen=True, eq=False)
class SpreadLearner:
    """What it takes to learn a spread from held-out predictions."""

    columns: tuple[Name, ...]
    """The model's predictors."""
    units: InnerUnits
    seed: int

    def fit(self, held_out: Predictions, *, is_symmetric: bool) -> tuple[LearntSpread, Floats]:
        """The model, and the spreads of these rows (2 × rows)."""
        errors = held_out.truth - held_out.estimates["numeric"]
        spreads = np.ones((2, len(errors)))
        rows = np.flatnonzero(np.isfinite(errors) & (held_out.row_weights > 0))
        errors, units = errors[rows], self.units.take(rows)
        n_distinct = len(np.unique(held_out.positions[rows]))
        if n_distinct < _LEAST_ROWS or len(units) < _LEAST_UNITS or not errors.any():
            return LearntSpread(np.array([[0.0, 0.0, 1.0]] * 2)), spreads
        random, weights = generator(self.seed, Purpose.METHOD, 1), held_out.row_weights[rows]
        table = held_out.take(rows).own_table
        centre = held_out.estimates["numeric"][rows]
        features = Features.of(table, self.columns, centre)
        # Among rows that are alike, leaving out a high outcome gives a low prediction. The noise
        # keeps the trees from reading a row's own error in that.
        x = features.matrix(table, centre + random.normal(0, np.median(abs(errors)) / 2, len(rows)))
        errors, weights = errors / np.abs(errors).mean(), weights / weights.mean()
        parts = units.codes * _TIME_BLOCKS // len(units) if units.in_time else units.codes
        trees, values, out_of_bag = _grown(x, errors, weights, parts, random)
        some = random.permutation(len(rows))[:_MOST_ROWS_TO_TUNE]
        best, blend = _tuned(errors[some], out_of_bag[..., some], weights[some], is_symmetric)
        spreads[:, rows] = _blended(blend, out_of_bag[best])
        forest = Forest.of(trees, [one[:, best] for one in values])
        return LearntSpread(blend, (features, forest) if blend[:, :2].any() else None), spreads


def _grown(
    x: Array, errors: Floats, weights: Floats, units: Ints, random: np.random.Generator
) -> tuple[list[Any], list[Floats], Floats]:
    """The trees, their `_smoothed` values, and the means of those that did not see each row's unit.

    The means are smoothings × 2 × rows.
    """
    from sklearn.tree import ExtraTreeRegressor

    sizes = np.maximum(np.column_stack([-errors, errors]), 0)
    trees, values, totals = [], [], np.zeros((len(x), len(_SMOOTHINGS), 2))
    for _ in range(_ROUNDS):
        parts = random.permutation(units.max() + 1)[units] % _PARTS
        for part in range(_PARTS):
            inside, outside = np.flatnonzero(parts != part), np.flatnonzero(parts == part)
            inside = random.choice(inside, min(len(inside), _MOST_ROWS_PER_TREE), replace=False)
            tree = ExtraTreeRegressor(
                min_samples_leaf=_LEAST_LEAF,
                max_features=math.ceil(_FEATURE_SHARE * x.shape[1]),
                random_state=random.integers(2**31),
            )
            tree.fit(x[inside], sizes[inside], weights[inside])
            trees.append(tree.tree_)
            values.append(_smoothed(tree.tree_))
            totals[outside] += values[-1][tree.apply(x[outside])]
    return trees, values, np.moveaxis(totals, 0, -1) / _ROUNDS


def _smoothed(tree: Any) -> Floats:
    """Each node's values (nodes × smoothings × 2), in which splits of few rows count for less.

    This is hierarchical shrinkage (Agarwal, Tan, Ronen, Singh and Yu 2022), with a steeper
    curve, so that a clear split of many rows counts in full.
    """
    means, children = tree.value[:, None, :, 0], np.array([tree.children_left, tree.children_right])
    trust = 1 / (1 + (_SMOOTHINGS[:, None] / tree.n_node_samples[:, None, None]) ** 2)
    values, nodes = np.repeat(means, len(_SMOOTHINGS), axis=1), np.zeros(1, np.intp)
    while len(parents := nodes[children[0, nodes] >= 0]):
        pairs = children[:, parents]
        values[pairs] = values[parents] + trust[parents] * (means[pairs] - means[parents])
        nodes = pairs.ravel()
    return values


def _blended(blend: Floats, sizes: Floats) -> Floats:
    return np.asarray(blend[:, :2] @ sizes + blend[:, 2:])


def _tuned(
    errors: Floats, sizes: Floats, weights: Floats, is_symmetric: bool
) -> tuple[int, Floats]:
    """The smoothing and the blend whose intervals have the least score at the usual levels."""
    beyond = np.stack([-errors, errors])

    def tails(smoothing: int, blend: Floats) -> tuple[Floats, Floats]:
        """The quantiles of each side's scores (tails × 2), and the spreads."""
        spreads = _blended(blend, sizes[smoothing])
        found = np.quantile(beyond / spreads, _TAILS, 1, weights=weights, method="inverted_cdf")
        return found, spreads

    def loss(candidate: tuple[int, Floats]) -> float:
        (multiples, spreads), shares = tails(*candidate), _TAILS[:, None, None]
        losses = pinball_loss(beyond, multiples[:, :, None] * spreads, shares) / (1 - shares)
        return float((losses @ weights).sum())

    symmetries = _TOWARD_SYMMETRY[:1] if is_symmetric else _TOWARD_SYMMETRY
    blends = [
        np.column_stack([(1 - flat) * (2 * (1 - even) * np.eye(2) + even), [flat, flat]])
        for even, flat in product(symmetries, _TOWARD_CONSTANT)
    ]
    smoothing, blend = min(product(range(len(sizes)), blends), key=loss)
    reach = tails(smoothing, blend)[0].mean(axis=0)
    if is_symmetric or reach.min() <= 0:
        return smoothing, blend
    # One quantile serves both sides, so the side with the longer tail needs the larger spread.
    trust = len(errors) / (len(errors) + _ROWS_TO_TRUST_TAILS)
    return smoothing, blend * (reach / reach.mean())[:, None] ** trust
