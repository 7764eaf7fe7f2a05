"""Cross-validation whose folds are clusters of similar rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tidyuq._core.arrays import combine_codes, first_rows
from tidyuq._core.checks import check_choice, check_count, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Frame, Names, as_names
from tidyuq.resampling.scheme import scheme_seed
from tidyuq.resampling.schemes.folds import Folds, repeated, two_rows_or_more
from tidyuq.resampling.table.resamples import Resamples, split_table

# Complete linkage holds every pairwise distance: 1.6 GB for this many points.
_MOST_LINKED_ROWS = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenFolds(Folds):
    """Folds that are too costly to work out again."""

    folds: tuple[Ints, ...]

    def assign(self, repeat: int) -> Ints:
        return self.folds[repeat]


def clustering_cv(
    data: Frame,
    vars: Names,
    v: int = 10,
    *,
    repeats: int = 1,
    cluster_function: Literal["kmeans", "hclust"] | Callable[[Floats, int], Any] = "kmeans",
    seed: int | None = None,
) -> Resamples:
    """Cluster the rows, and hold out each cluster in turn.

    This assesses a model on rows unlike those it was fitted on, such as other regions of a map.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    vars : str or list of str
        The numeric columns to cluster on. Distances are Euclidean and in the columns' own units,
        so scale beforehand any that are not comparable.
    v : int
        The number of folds.
    repeats : int
        How many times to cluster, each from another random start.
    cluster_function : {"kmeans", "hclust"} or callable
        k-means, complete linkage, or a function of the matrix and `v` that gives a label for each
        row.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.clustering_cv(tq.datasets.ames(), ["Longitude", "Latitude"], v=3, seed=1)["id"]
    [Fold1, Fold2, Fold3]
    """
    table = two_rows_or_more(data)
    names = [table.require(name, "vars") for name in as_names(vars)]
    if not names:
        raise TidyuqError("`vars` names no column. Give the numeric columns to cluster on.")
    if missing := table.missing_by_column(names):
        raise TidyuqError(
            f"Column {listing(missing)} (`vars`) has missing values, so some rows have no place "
            "in a cluster. Fill them in, or drop those rows."
        )
    v, repeats = check_count(v, "v", least=2, most=len(table)), check_count(repeats, "repeats")
    if not callable(cluster_function):
        check_choice(cluster_function, "cluster_function", ["kmeans", "hclust"])
    if cluster_function == "hclust" and repeats > 1:
        raise TidyuqError(
            f'"hclust" is not random, so `repeats={repeats}` would repeat the same folds. '
            'Use "kmeans", or no `repeats`.'
        )
    points, seed = table.matrix(names), scheme_seed(seed)
    _require_distinct(points, v)

    def cluster(repeat: int) -> Any:
        if callable(cluster_function):
            return cluster_function(points.copy(), v)
        if cluster_function == "hclust":
            return _complete_linkage(points, v)
        return _k_means(points, v, generator(seed, Purpose.RESAMPLES, repeat))

    scheme = GivenFolds(
        title=f"{v}-cluster cross-validation{repeated(repeats)}",
        n_rows=len(table),
        n_splits=v * repeats,
        repeats=repeats,
        seed=seed,
        folds=tuple(_as_folds(cluster(repeat), len(table), v) for repeat in range(repeats)),
    )
    return split_table(table, scheme)


def _require_distinct(points: Floats, v: int) -> None:
    # The first rows usually settle it, and sorting all of them takes seconds.
    if all(len(np.unique(part, axis=0)) < v for part in (points[: 10 * v], points)):
        raise TidyuqError(
            f"`vars` takes fewer than `v={v}` different values. Lower `v`, or add columns."
        )


def _k_means(points: Floats, v: int, random: np.random.Generator) -> Any:
    from sklearn.cluster import KMeans

    return KMeans(v, n_init=1, random_state=int(random.integers(2**31))).fit(points).labels_


def _complete_linkage(points: Floats, v: int) -> Any:
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(points) > _MOST_LINKED_ROWS:
        raise TidyuqError(
            f'`cluster_function="hclust"` compares all pairs of rows, and {len(points):,} rows are '
            f'too many (the most is {_MOST_LINKED_ROWS:,}). Use "kmeans".'
        )
    merges = linkage(points, "complete")
    merges[:, 2] = np.arange(len(merges))  # tied heights would give fewer than v clusters
    return fcluster(merges, v, "maxclust")


def _as_folds(labels: Any, n_rows: int, v: int) -> Ints:
    if np.shape(labels) != (n_rows,):
        raise TidyuqError(
            f"`cluster_function` must return one label for each of the {n_rows:,} rows, not "
            f"{show(labels)} of shape {np.shape(labels)}."
        )
    found, codes = np.unique(labels, return_inverse=True)
    if len(found) != v:
        raise TidyuqError(
            f"`cluster_function` found {len(found)} clusters, but `v={v}`. Make the two agree."
        )
    return combine_codes([first_rows(codes)])[0].astype(np.min_scalar_type(v))
