"""Means, quantiles and ratios of columns: in groups, or set against a reference group."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal, Self

import numpy as np

from tidyuq._core.checks import check_choice, listing, refuse_clashes, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Groups,
    Name,
    Names,
    Table,
    as_names,
    complete_rows,
    group_rows,
    label_text,
)
from tidyuq.inference.estimators import Estimator, Quantile, Ratio
from tidyuq.inference.values import Key, Values, group_keys, ties
from tidyuq.predictions import Weights
from tidyuq.resampling.scheme import CLUSTER
from tidyuq.resampling.schemes.units import Units

type Contrast = Literal["difference", "ratio"]
type Members = Callable[[int, int], tuple[Estimator, Floats]]
"""From the positions of a summary and a group, to an estimator and the copies of its rows."""

SIGNS = {"difference": "-", "ratio": "/"}


def contrasted(contrast: Contrast, values: Floats, reference: Floats) -> Floats:
    """Values set against those of the reference. Rounding alone makes no difference."""
    if contrast == "difference":
        return np.where(ties(values, reference), 0, values - reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(values / reference)


@dataclass(frozen=True)
class Summary:
    """A mean, or with a `probability` a quantile, or with a second column a ratio of totals."""

    name: str
    columns: tuple[Name, ...]
    probability: float | None = None

    @property
    def term(self) -> str:
        return " / ".join(map(str, self.columns))

    def estimator(self, values: Floats, weights: Floats, rows: Ints) -> Estimator:
        """For some rows, from the table's values (columns × rows) and weights."""
        own = values[0].take(rows)
        if self.probability is not None and len(rows):
            order = np.argsort(own)
            return Quantile(rows[order], weights[rows[order]], own[order], self.probability)
        bottoms = values[1].take(rows) if len(values) > 1 else 1
        return Ratio(rows, weights[rows] * bottoms, weights[rows] * own)


@dataclass(frozen=True, eq=False)
class Summaries:
    """A table that was read and checked for some summaries."""

    groups: Groups
    summaries: list[Summary]
    columns: list[Floats]
    """Each summary's values (columns × rows)."""
    usable: list[Bools]
    weights: Floats
    counts: Floats | None
    """Frequency weights, which are copies of the rows."""
    pairs: list[tuple[int, int | None]]
    """Each group that is reported, and its reference group."""
    contrast: Contrast
    compared: Name | None
    """The column whose values are set against a reference, if there is one."""
    value_columns: list[Name]
    """The columns that it reads, other than those of the groups."""

    @classmethod
    def of(
        cls,
        table: Table,
        summaries: list[Summary],
        by: Names | None = None,
        reference: object = None,
        contrast: Contrast = "difference",
        weights: Weights | Name | None = None,
    ) -> Self:
        groups = group_rows(table, by, with_result_keys=True)
        refuse_clashes(groups.names, ["term", "estimate", "std.error", ".summary", ".contrast"])
        if check_choice(contrast, "contrast", SIGNS) == "ratio" and reference is None:
            raise TidyuqError('`contrast="ratio"` needs `by` and the `reference` group.')
        pairs = _pairs(groups, as_names(by), reference)
        own: Floats = np.ones(len(table))
        counts, absent = None, {}
        if weighting := Weights.for_assessing(weights, table):
            weighting.require_kind("standard errors")
            own = weighting.read(table)
            absent = {weighting.column: np.isnan(own)}
        summaries, has_weight = list(dict.fromkeys(summaries)), own > 0
        if weighting and weighting.kind == "frequency":
            own, counts = np.ones(len(table)), own
        read = {}
        for names in dict.fromkeys(one.columns for one in summaries):
            values = table.matrix([table.require(name) for name in names]).T
            missing = dict(zip(names, np.isnan(values), strict=True)) | absent
            read[names] = values, complete_rows(missing, len(table)) & has_weight
        columns = [read[one.columns][0] for one in summaries]
        usable = [read[one.columns][1] for one in summaries]
        used = [*absent, *(name for names in read for name in names)]
        compared = None if reference is None else as_names(by)[-1]
        return cls(groups, summaries, columns, usable, own, counts, pairs, contrast, compared, used)

    @cached_property
    def keys(self) -> list[Key]:
        """Summary by summary, one for each of `pairs`."""
        groups = group_keys(self.groups)
        return [
            (
                ("term", one.term),
                *groups[group],
                (".summary", one.name),
                *([] if base is None else [(".contrast", self._label(group, base))]),
            )
            for one in self.summaries
            for group, base in self.pairs
        ]

    def estimator(self, summary: int, rows: Ints) -> Estimator:
        """For those of the rows that a summary can use."""
        usable = rows[self.usable[summary][rows]]
        return self.summaries[summary].estimator(self.columns[summary], self.weights, usable)

    @cached_property
    def estimators(self) -> list[list[Estimator]]:
        """For each summary and group."""
        count = len(self.summaries)
        return [[self.estimator(at, rows) for rows in self.groups.rows] for at in range(count)]

    def drawn(self, copies: Array) -> Members:
        """The groups in resamples that hold these copies of the table's rows."""

        def members(summary: int, group: int) -> tuple[Estimator, Floats]:
            estimator = self.estimators[summary][group]
            own = copies.take(estimator.rows, axis=1, mode="wrap")  # spares the check of each row
            return estimator, own.astype(float, copy=False)

        return members

    def figures(self, members: Members, clusters: Ints | None, with_std_errors: bool) -> Floats:
        """The estimates and, if asked for, their standard errors (1 or 2 × resamples × keys)."""
        found = []
        for summary in range(len(self.summaries)):
            estimates, spreads = [], []
            for group in range(len(self.groups)):
                estimator, copies = members(summary, group)
                if with_std_errors and clusters is None:
                    own, variances = estimator.with_variances(copies)
                    spreads.append(np.sqrt(variances)[:, None])
                else:
                    own = estimator.estimates(copies)
                if with_std_errors and clusters is not None:
                    spreads.append(estimator.by_cluster(copies, own, clusters))
                estimates.append(own)
            found += [self._compared(estimates, spreads, clusters, *pair) for pair in self.pairs]
        return np.transpose(found, (1, 2, 0))

    def on_all_rows(self, clusters: Ints | None) -> Values:
        """One row of values."""
        copies = np.ones(len(self.weights)) if self.counts is None else self.counts
        estimates, errors = self.figures(self.drawn(copies[None]), clusters, True)
        return Values(self.keys, estimates, errors)

    def frame(self) -> AnyFrame:
        """The result of `stat_mean` and its like."""
        table = self.groups.table
        units = (
            Units(table.labels(CLUSTER).codes + 1) if CLUSTER in table else Units.of_draws(table)
        )
        found = self.on_all_rows(units.codes if units and self.counts is None else None)
        assert found.std_errors is not None
        named = [dict(key) for key in self.keys]
        columns = {
            name: [one[name] for one in named] for name in named[0] if name not in self.groups.names
        }
        groups = np.tile([group for group, _ in self.pairs], len(self.summaries))
        figures = {"estimate": found.estimates[0], "std.error": found.std_errors[0]}
        return self.groups.frame(groups, columns | figures)

    def _compared(
        self,
        estimates: list[Floats],
        spreads: list[Floats],
        clusters: Ints | None,
        group: int,
        base: int | None,
    ) -> list[Floats]:
        """One key's estimates, and with `spreads` their standard errors by the delta method."""
        value = estimates[group]
        if base is not None:
            value = contrasted(self.contrast, value, estimates[base])
        if not spreads:
            return [value]
        terms = spreads[group]
        if base is not None:
            other = spreads[base]
            if self.contrast == "ratio":
                scale = ratio(np.ones(1), estimates[base][:, None])
                terms, other = terms * scale, other * (estimates[group][:, None] * scale**2)
            # Groups share no row, but they may share clusters.
            terms = np.hypot(terms, other) if clusters is None else terms - other
        return [value, np.where(np.isnan(value), np.nan, np.linalg.norm(terms, axis=1))]

    def _label(self, group: int, base: int) -> str:
        at = self.groups.names.index(self.compared)
        own, other = (self.groups.keys[one][at] for one in (group, base))
        return f"{'missing' if own is None else own} {SIGNS[self.contrast]} {other}"


def _pairs(groups: Groups, by: list[Name], reference: object) -> list[tuple[int, int | None]]:
    """Groups are compared in the last column of `by`, within the values of the others."""
    if reference is None:
        return [(group, None) for group in range(len(groups))]
    if not by:
        raise TidyuqError(f"`reference={show(reference)}` needs `by`, the column of the groups.")
    at, text = groups.names.index(by[-1]), label_text(reference)
    levels = list(dict.fromkeys(key[at] for key in groups.keys if key[at] is not None))
    if text not in levels:
        raise TidyuqError(
            f"`reference` must be a value of column {show(by[-1])}, not {show(reference)}. Choose "
            f"from {listing(levels, 10)}."
        )
    places = {key: group for group, key in enumerate(groups.keys)}
    pairs = [
        (group, places.get((*key[:at], text, *key[at + 1 :])))
        for group, key in enumerate(groups.keys)
        if key[at] != text
    ]
    if not pairs:
        raise TidyuqError(
            f"Column {show(by[-1])} holds only {show(reference)}, so there is no group to set "
            "against it. Leave out `reference`."
        )
    for group, base in pairs:
        if base is None:
            raise TidyuqError(
                f"The group with {groups.describe(group)} has no like group in which "
                f"{show(by[-1])} is {show(reference)}. Remove its rows, or choose another "
                "`reference`."
            )
    return pairs


def _names(names: Names, argument: str) -> list[Name]:
    if not (listed := as_names(names)):
        raise TidyuqError(f"`{argument}` names no column. Give one, or a list of them.")
    # A series in place of its name could not be looked up, and `Table.require` would come too late.
    for name in listed:
        if getattr(name, "shape", ()):
            raise TidyuqError(
                f"`{argument}` must be given by its column name, not as {show(name)}."
            )
    return listed


def means(column: Names) -> list[Summary]:
    """What `stat_mean` computes."""
    return [Summary("mean", (name,)) for name in _names(column, "column")]


def quantiles(column: Names, probs: float | Sequence[float] = 0.5) -> list[Summary]:
    """What `stat_quantile` computes."""
    listed = list(probs) if isinstance(probs, Iterable) else [probs]
    if not listed or not all(isinstance(one, Real) and 0 <= float(one) <= 1 for one in listed):
        raise TidyuqError(
            f"`probs` must be from 0 to 1, such as 0.9 for the 90th percentile, not {show(probs)}."
        )
    return [
        Summary("median" if one == 0.5 else f"quantile {one:.10g}", (name,), float(one))
        for name in _names(column, "column")
        for one in listed
    ]


def ratios(numerator: Names, denominator: Names) -> list[Summary]:
    """What `stat_ratio` computes."""
    tops, bottoms = _names(numerator, "numerator"), _names(denominator, "denominator")
    if len(bottoms) not in (1, len(tops)):
        raise TidyuqError(
            f"`denominator` names {len(bottoms)} columns, and `numerator` {len(tops)}. Give one "
            "denominator, or one for each numerator."
        )
    return [Summary("ratio", (top, bottoms[at % len(bottoms)])) for at, top in enumerate(tops)]


@explains_habits
def stat_mean(
    data: Frame,
    column: Names,
    *,
    by: Names | None = None,
    reference: object = None,
    contrast: Contrast = "difference",
    weights: Weights | Name | None = None,
) -> AnyFrame:
    """The means of columns: overall, in groups, or set against a reference group.

    Like a metric, it goes to `int_pctl`, `int_t`, `int_bca` and `p_value` with its arguments as
    keywords, and no resample is then built as a frame. The mean of a column of 0 and 1, or of
    booleans, is a share. With under 15 of either value, its interval is a score interval.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    column : str or list of str
        Each column is summarised on the rows in which it has a value.
    by : str or list of str, optional
        Columns whose groups are summarised apart.
    reference : optional
        A value of the last column of `by`. Each other group is set against that one, within the
        values of any earlier columns.
    contrast : {"difference", "ratio"}
        How a group is set against the reference.
    weights : optional
        `sampling_weights` or, outside resampling, `frequency_weights`.

    Returns
    -------
    DataFrame
        The `by` columns, ``term``, ``.summary``, with a reference ``.contrast``, ``estimate`` and
        ``std.error``. That error is for independent rows. In resampling it allows for clusters.

    Examples
    --------
    >>> import tidyuq as tq
    >>> staff = tq.datasets.attrition()
    >>> tq.stat_mean(staff, "Age", by="Attrition", reference="No").round(2)
      Attrition term .summary .contrast  estimate  std.error
    0       Yes  Age     mean  Yes - No     -3.95       0.68
    """
    return Summaries.of(Table.of(data), means(column), by, reference, contrast, weights).frame()


@explains_habits
def stat_quantile(
    data: Frame,
    column: Names,
    probs: float | Sequence[float] = 0.5,
    *,
    by: Names | None = None,
    reference: object = None,
    contrast: Contrast = "difference",
    weights: Weights | Name | None = None,
) -> AnyFrame:
    """Quantiles of columns at the probabilities `probs`; by default, the median.

    They are interpolated as in R and NumPy. Sampling weights are scaled to a mean of 1, and a row
    then spans as many ranks as its weight. The standard error is Woodruff's. The other arguments
    and the result are those of `stat_mean`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> boots = tq.bootstraps(tq.datasets.ames()[["Sale_Price"]], seed=1)
    >>> found = tq.int_pctl(boots, tq.stat_quantile, column="Sale_Price", probs=[0.5, 0.9])
    >>> found[["term", ".summary", ".estimate"]].round()
             term      .summary  .estimate
    0  Sale_Price        median   160000.0
    1  Sale_Price  quantile 0.9   281242.0
    """
    summaries = quantiles(column, probs)
    return Summaries.of(Table.of(data), summaries, by, reference, contrast, weights).frame()


@explains_habits
def stat_ratio(
    data: Frame,
    numerator: Names,
    denominator: Names,
    *,
    by: Names | None = None,
    reference: object = None,
    contrast: Contrast = "difference",
    weights: Weights | Name | None = None,
) -> AnyFrame:
    """The total of one column over the total of another, such as clicks per view.

    Several numerators share one denominator, or have one each. The standard error comes from the
    delta method. The other arguments and the result are those of `stat_mean`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> tq.stat_ratio(tq.datasets.ames(), "Sale_Price", "Gr_Liv_Area").round(1)
                           term .summary  estimate  std.error
    0  Sale_Price / Gr_Liv_Area    ratio     120.6        0.7
    """
    summaries = ratios(numerator, denominator)
    return Summaries.of(Table.of(data), summaries, by, reference, contrast, weights).frame()
