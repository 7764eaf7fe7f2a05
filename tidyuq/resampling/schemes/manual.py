"""Splits that the user supplies, by hand or from a scikit-learn splitter."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tidyuq._core.arrays import combine_codes
from tidyuq._core.checks import check_choice, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Ints
from tidyuq._core.seeds import model_seed
from tidyuq._frames import Frame, Name, Names, Table
from tidyuq.resampling.scheme import Scheme, SchemeKind, copy_numbers, scheme_seed
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.schemes.units import Units, refuse_cluster_column
from tidyuq.resampling.table.resamples import Resamples, split_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Listed(Scheme):
    """A scheme that holds its positions."""

    pairs: tuple[tuple[Ints, Ints], ...]
    layers: Strata | None

    @property
    def drawn_within(self) -> Strata | None:
        return self.layers

    @property
    def respects_time(self) -> bool:
        # Several splits that all look ahead are windows, as those of `TimeSeriesSplit` are.
        look_ahead = (len(later) and past.max() < later.min() for past, later in self.pairs)
        return super().respects_time or (len(self.pairs) > 1 and all(look_ahead))

    def analysis(self, number: int) -> Ints:
        return self.pairs[number][0]

    def assessment(self, number: int) -> Ints:
        return self.pairs[number][1]

    def cluster_copies(self, number: int) -> Ints:
        # The k-th copies of a cluster's rows make its k-th copy.
        copies = copy_numbers(self.analysis(number))
        return combine_codes([super().cluster_copies(number), copies])[0]


def manual_rset(
    data: Frame,
    splits: Any,
    *,
    kind: Literal["bootstrap"] | None = None,
    strata: Names | None = None,
    breaks: int | None = None,
    group: Names | None = None,
    seed: int | None = None,
) -> Resamples:
    """Make a split table from row positions of your own, or from a scikit-learn splitter.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    splits : iterable of pairs, or splitter
        ``(analysis positions, assessment positions)``, counted from 0. An assessment set of
        ``None`` means all the other rows. Assessment sets that partition the rows are folds.
    kind : {"bootstrap"}, optional
        Declares the analysis sets to be bootstrap samples, so that they give confidence intervals.
    strata : str or list of str, optional
        The columns that a stratified splitter gets as ``y``.
    breaks : int, optional
        The number of quantile bins for a numeric stratum. By default, whole numbers are labels if
        nine rows in ten share theirs; other numbers are cut into 4 bins.
    group : str or list of str, optional
        The columns that a grouped splitter gets as ``groups``. No split may divide a group, and
        bootstrap samples then count as cluster bootstraps.
    seed : int, optional
        Fills in a splitter's unset ``random_state``. Drawn once if it is needed and not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> pairs = [(range(800), range(800, 1030))]
    >>> tq.manual_rset(tq.datasets.concrete(), pairs)["splits"][0]
    <split [800/230]>
    >>> from sklearn.model_selection import StratifiedKFold
    >>> tq.manual_rset(tq.datasets.cells(), StratifiedKFold(3), strata="class")["id"]
    [Fold1, Fold2, Fold3]
    """
    table = Table.of(data, keep=True)
    if kind is not None:
        check_choice(kind, "kind", ["bootstrap"])
    layers = Strata.of_rows(table, strata, breaks)
    groups = None if group is None else Units.of_groups(table, group)
    structure = () if groups is None else groups.names
    title, listed = "Manual resampling", splits
    if is_splitter(splits):
        splitter, seed = seeded(splits, seed)
        title += f" by {type(splitter).__name__}"
        listed = pairs_from(splitter, table, layers, structure)
    is_listed = isinstance(listed, Iterable) and not isinstance(listed, str)
    pairs = tuple(
        _checked_pair(pair, at, len(table)) for at, pair in enumerate(listed if is_listed else ())
    )
    if not pairs:
        raise TidyuqError(
            "`splits` must be a scikit-learn splitter, or hold (analysis, assessment) pairs of "
            f"positions, not {show(splits)}."
        )
    if groups is not None:
        _refuse_divided(pairs, groups)
        if kind:
            refuse_cluster_column(table, groups)
    repeats = 0 if kind else _repeats_of_folds(pairs, len(table))
    found: SchemeKind = kind or ("folds" if repeats else "other")
    scheme = Listed(
        title=title,
        kind=found,
        n_rows=len(table),
        n_splits=len(pairs),
        prefix={"bootstrap": "Bootstrap", "folds": "Fold"}.get(found, "Resample"),
        seed=None if seed is None else scheme_seed(seed),
        repeats=max(repeats, 1),
        strata=layers.names,
        structure=structure,
        unit="rows" if groups is None else "clusters",
        clusters=None if groups is None else groups.codes,
        marks_clusters=kind is not None,
        pairs=pairs,
        layers=layers if groups is None else None,
    )
    return split_table(table, scheme)


def _refuse_divided(pairs: tuple[tuple[Ints, Ints], ...], groups: Units) -> None:
    for at, (inside, outside) in enumerate(pairs):
        analysed = np.bincount(groups.codes[inside], minlength=len(groups)) > 0
        if analysed[groups.codes[outside]].any():
            raise TidyuqError(
                f"Split {at} of `splits` has one group of {listing(groups.names)} in both its "
                "sets. Use a splitter that keeps groups whole, such as `GroupKFold`, or leave out "
                "`group`."
            )


def _checked_pair(pair: Any, at: int, n_rows: int) -> tuple[Ints, Ints]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TidyuqError(
            f"`splits[{at}]` must be a pair (analysis positions, assessment positions), "
            f"not {show(pair)}."
        )
    inside = _positions(pair[0], at, n_rows)
    if not len(inside):
        raise TidyuqError(f"`splits[{at}]` has no analysis rows. Give it at least one.")
    is_inside = np.zeros(n_rows, bool)
    is_inside[inside] = True
    outside = np.flatnonzero(~is_inside) if pair[1] is None else _positions(pair[1], at, n_rows)
    if is_inside[outside].any():
        raise TidyuqError(
            f"`splits[{at}]` has row {outside[is_inside[outside]][0]} in both its analysis and "
            "its assessment set, so a model would be assessed on a row it has seen. "
            "Remove it from one."
        )
    return inside, outside


def _positions(values: Any, at: int, n_rows: int) -> Ints:
    positions = np.array(values)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TidyuqError(
            f"`splits[{at}]` must hold whole-number row positions, not {show(values)} of "
            f"{positions.dtype}. For a mask, use `numpy.flatnonzero(mask)`."
        )
    if positions.min(initial=0) < 0 or positions.max(initial=0) >= n_rows:
        outside = positions[(positions < 0) | (positions >= n_rows)]
        raise TidyuqError(
            f"`splits[{at}]` holds {outside[0]}, but positions run from 0 to {n_rows - 1}. "
            "Use positions from 0, not index labels."
        )
    return positions.astype(np.intp, copy=False)


def _repeats_of_folds(pairs: tuple[tuple[Ints, Ints], ...], n_rows: int) -> int:
    """How many equal runs of splits partition the rows; 0 if the splits are not folds."""
    assessed = np.concatenate([outside for _, outside in pairs])
    repeats, leftover = divmod(len(assessed), n_rows)
    if leftover or not repeats or len(pairs) % repeats:
        return 0
    sizes = np.reshape([len(outside) for _, outside in pairs], (repeats, -1))
    each_once = all(np.bincount(one, minlength=n_rows).all() for one in np.split(assessed, repeats))
    return repeats if each_once and (sizes.sum(axis=1) == n_rows).all() else 0


def is_splitter(value: object) -> bool:
    """Whether `value` follows scikit-learn's protocol for `cv=`."""
    return hasattr(value, "split") and hasattr(value, "get_n_splits")


def seeded(splitter: Any, seed: int | None) -> tuple[Any, int | None]:
    """A copy that leaves NumPy's global state alone, and the seed, drawn if it needs one."""
    if isinstance(splitter, type):
        name = splitter.__name__
        raise TidyuqError(f"`splits` is the class {name}. Give an instance, such as `{name}()`.")
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        seed = scheme_seed(seed)
        splitter.random_state = model_seed(seed)
    return splitter, seed


def pairs_from(splitter: Any, table: Table, layers: Strata, group: tuple[Name, ...]) -> list[Any]:
    """What the splitter gives, with the strata as its `y` and the groups as its `groups`."""
    y = layers.codes if layers.binned else _sorted_codes(table, layers.names)
    try:
        with warnings.catch_warnings():
            # Whether the groups are kept whole is checked on the splits themselves.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            return list(splitter.split(table.frame, y, _sorted_codes(table, group)))
    except (TypeError, ValueError) as error:
        raise TidyuqError(
            f"{type(splitter).__name__} (`splits`) cannot split these rows: {error} A stratified "
            "splitter needs `strata=` and a grouped one `group=`, each a column's name."
        ) from error


def _sorted_codes(table: Table, names: tuple[Name, ...]) -> Ints | None:
    """Codes in the order of the values, which gives the splits that the values themselves would."""
    columns = []
    for labels in map(table.labels, names):
        ranks = np.argsort(np.argsort(labels.levels)) if labels.declared else None
        columns.append(labels.codes + 1 if ranks is None else np.r_[ranks + 1, 0][labels.codes])
    return combine_codes(columns)[0] if columns else None
