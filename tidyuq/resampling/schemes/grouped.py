"""Schemes that keep the rows of a group together."""

from typing import Literal

from tidyuq._core.checks import check_choice, check_count, check_proportion, listing
from tidyuq._core.errors import TidyuqError
from tidyuq._core.seeds import Purpose
from tidyuq._frames import Frame, Names, Table
from tidyuq.resampling.scheme import scheme_seed
from tidyuq.resampling.schemes.bootstraps import Bootstraps
from tidyuq.resampling.schemes.folds import repeated
from tidyuq.resampling.schemes.group_assignment import GroupFolds, GroupHoldout, group_excess
from tidyuq.resampling.schemes.strata import Strata, refuse_varying
from tidyuq.resampling.schemes.units import Units, WholeUnits, refuse_cluster_column
from tidyuq.resampling.split import OneSplit, Split
from tidyuq.resampling.table.resamples import Resamples, split_table


def group_bootstraps(
    data: Frame,
    group: Names,
    times: int = 1000,
    *,
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Resamples:
    """Draw whole groups with replacement, as many as there are: the cluster bootstrap.

    The analysis frame gains a ``.cluster`` column that numbers the draws, so that a mixed model or
    a mean of group means treats a group drawn twice as two groups.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    times : int
        The number of resamples.
    strata : str or list of str, optional
        Columns, constant in each group, within whose values groups are drawn.
    breaks : int
        The number of quantile bins for a numeric stratum.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.group_bootstraps(tq.datasets.ames(), "Neighborhood", seed=1)
    >>> tq.analysis(boots["splits"][0])[".cluster"].nunique()
    28
    """
    table, groups, layers = _read(data, group, strata, breaks)
    refuse_cluster_column(table, groups)
    refuse_varying(table, layers.names, groups)
    draws = Bootstraps(
        title="Group bootstrap sampling" + layers.suffix,
        kind="bootstrap",
        n_rows=len(groups),
        n_splits=check_count(times, "times"),
        prefix="Bootstrap",
        seed=scheme_seed(seed),
        strata=layers.names,
        structure=groups.names,
        unit="clusters",
        layers=layers.refuse_singletons("group"),
    )
    return split_table(table, WholeUnits.of(draws, groups, clusters=groups.codes))


def group_vfold_cv(
    data: Frame,
    group: Names,
    v: int | None = None,
    *,
    repeats: int = 1,
    balance: Literal["groups", "rows"] = "groups",
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Resamples:
    """Split whole groups at random into `v` folds, and hold out each in turn.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    v : int, optional
        The number of folds. By default each group is a fold, in order of appearance.
    repeats : int
        How many times to do so. With repeats, ``id`` is the repeat and ``id2`` the fold.
    balance : {"groups", "rows"}
        What the folds have equal numbers of, as near as can be.
    strata : str or list of str, optional
        Columns whose values are spread evenly over the folds. Where one varies within groups, a
        group goes by its mean, or by its rarest class and that class's share of its rows.
        Like groups are then swapped between folds to bring the folds' rates together.
    breaks : int
        The number of quantile bins for a numeric stratum.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.group_vfold_cv(tq.datasets.ames(), "Neighborhood", v=4, seed=1)
    >>> [tq.assessment(split)["Neighborhood"].nunique() for split in folds["splits"]]
    [7, 7, 7, 7]
    """
    table, groups, layers = _read(data, group, strata, breaks)
    v = len(groups) if v is None else check_count(v, "v", least=2, most=len(groups))
    repeats = check_count(repeats, "repeats")
    if repeats > 1 and v == len(groups):
        raise TidyuqError(
            f"With each of the {v:,} groups of {listing(groups.names)} as a fold, "
            f"`repeats={repeats}` would repeat the same folds. Give a smaller `v`, or no `repeats`."
        )
    scheme = GroupFolds(
        title=f"Group {v}-fold cross-validation{repeated(repeats)}{layers.suffix}",
        n_rows=len(table),
        n_splits=v * repeats,
        repeats=repeats,
        seed=scheme_seed(seed),
        strata=layers.names,
        structure=groups.names,
        unit="clusters",
        clusters=groups.codes,
        marks_clusters=False,
        groups=groups,
        layers=layers,
        balance=check_choice(balance, "balance", ["groups", "rows"]),
        excess=group_excess(table, layers.names, breaks, groups),
    )
    return split_table(table, scheme)


def group_mc_cv(
    data: Frame,
    group: Names,
    times: int = 25,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Resamples:
    """Split whole groups at random into an analysis and an assessment set, several times.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    times : int
        The number of splits.
    prop : float
        The share of rows to analyse, as near as whole groups allow.
    strata : str or list of str, optional
        Columns whose distribution both sets keep, as in `group_vfold_cv`.
    breaks : int
        The number of quantile bins for a numeric stratum.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.group_mc_cv(tq.datasets.ames(), "Neighborhood", times=3, seed=1)["id"]
    [Resample1, Resample2, Resample3]
    """
    table, groups, layers = _read(data, group, strata, breaks)
    title = "Group Monte Carlo cross-validation"
    return split_table(table, _holdout(title, Purpose.RESAMPLES, groups, layers, prop, times, seed))


def group_initial_split(
    data: Frame,
    group: Names,
    *,
    prop: float = 0.75,
    strata: Names | None = None,
    breaks: int = 4,
    seed: int | None = None,
) -> Split:
    """Split whole groups at random into a training and a test set.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    group : str or list of str
        Columns that identify the groups. Rows with a missing label make one group.
    prop : float
        The share of rows for training, as near as whole groups allow.
    strata : str or list of str, optional
        Columns whose distribution both sets keep, as in `group_vfold_cv`.
    breaks : int
        The number of quantile bins for a numeric stratum.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Split
        Read it with `training` and `testing`. Rows keep their order.

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.group_initial_split(tq.datasets.ames(), "Neighborhood", seed=1)
    >>> set(tq.training(split)["Neighborhood"]) & set(tq.testing(split)["Neighborhood"])
    set()
    """
    table, groups, layers = _read(data, group, strata, breaks)
    title = "Group initial split"
    return Split(
        OneSplit(table, _holdout(title, Purpose.INITIAL_SPLIT, groups, layers, prop, 1, seed))
    )


def _read(
    data: Frame, group: Names, strata: Names | None, breaks: int
) -> tuple[Table, Units, Strata]:
    table = Table.of(data, keep=True)
    groups = Units.of_groups(table, group)
    return table, groups, Strata.of_groups(table, strata, breaks, groups)


def _holdout(
    title: str,
    purpose: Purpose,
    groups: Units,
    layers: Strata,
    prop: float,
    times: int,
    seed: int | None,
) -> GroupHoldout:
    return GroupHoldout(
        title=title + layers.suffix,
        kind="other",
        n_rows=len(groups.codes),
        n_splits=check_count(times, "times"),
        seed=scheme_seed(seed),
        strata=layers.names,
        structure=groups.names,
        unit="clusters",
        clusters=groups.codes,
        marks_clusters=False,
        purpose=purpose,
        prop=check_proportion(prop, "prop"),
        groups=groups,
        layers=layers,
    )
