"""`Distributions`: a whole predictive distribution for each new row, whichever method made it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from tidyuq._core.checks import Levels, Side, check_instance, check_proportion, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.ranks import conformal_rows_needed
from tidyuq._frames import AnyFrame, Name, NewData, Table
from tidyuq.intervals.base import Intervals, LevelPredictor
from tidyuq.intervals.bounds import central_level, snapped, with_interval
from tidyuq.models.distribution import Distribution, crps_from
from tidyuq.predictions import Numeric, Outcome, Predictions

QUANTILE_LEVEL, QUANTILE, AT, PROBABILITY = ".quantile_level", ".pred_quantile", ".at", ".prob"


@dataclass(frozen=True, eq=False)
class RowDistributions:
    """The distributions of a table's rows. Its methods take and give the outcome's own units."""

    outcome: Outcome
    n_rows: int
    parts: Sequence[tuple[Ints, Distribution]]
    """Some rows and their distributions, on the model's scale. A row in no part has none."""
    least: float = -np.inf
    """Where the model's range begins, on its scale. Any mass below it lies on it."""
    may_tie: bool = False
    """Whether a quantile may stand for an outcome exactly, and so must not be off by rounding."""

    @property
    def centre(self) -> Floats:
        """On the model's scale."""
        return self._joined(lambda _, part: part.centre)

    def bounds(self, probability: float) -> Floats:
        """The quantiles on the model's scale."""
        return np.maximum(self._joined(lambda _, part: part.quantile(probability)), self.least)

    def quantile(self, probability: float) -> Floats:
        bounds = self.bounds(probability)
        self.warn_of(bounds, probability, "The quantiles", f"`probs={probability:g}`")
        found = self._in_own_units(bounds)
        return snapped(found, self._in_own_units(self.centre)) if self.may_tie else found

    def cdf(self, y: Floats) -> Floats:
        at = self._on_model_scale(y)
        found = self._joined(lambda rows, part: part.cdf(at[rows]))
        return np.where(np.isnan(y), np.nan, found * (y >= self._lowest))

    def jump(self, y: Floats) -> tuple[Floats, Floats]:
        """As `Distribution.jump`."""
        at, ends = self._on_model_scale(y), np.full((2, self.n_rows), np.nan)
        for rows, part in self.parts:
            ends[:, rows] = part.jump(at[rows])
        ends[:, np.isnan(y)] = np.nan
        return ends[0] * (y > self._lowest), ends[1] * (y >= self._lowest)

    def crps(self, y: Floats) -> Floats:
        if self.outcome is self.outcome.untransformed and np.isinf(self.least):
            return self._joined(lambda rows, part: part.crps(y[rows]))
        at = self._on_model_scale(y)

        def of_part(rows: Ints, part: Distribution) -> Floats:
            nodes = (
                (some, self._in_own_units(values), cdf, weights)
                for some, values, cdf, weights in part.nodes(at[rows])
            )
            return crps_from(nodes, y[rows])

        return self._joined(of_part)

    def warn_of(self, bounds: Floats, probability: float, subject: str, asked: str) -> None:
        """Say why any of the quantiles at this probability are infinite."""
        if count := int(np.isinf(bounds).sum()):
            needed = conformal_rows_needed(max(probability, 1 - probability))
            warn(
                f"{subject} are infinite in {counted(count, 'row')}: {asked} needs {needed} "
                "calibration rows for each, or as many of its group and weight. Add rows, or ask "
                "for less of the tail."
            )

    @property
    def _lowest(self) -> float:
        return float(self._in_own_units(np.array(-np.inf)))

    def _in_own_units(self, values: Floats) -> Floats:
        return self.outcome.to_own_units(np.maximum(values, self.least))

    def _on_model_scale(self, y: Floats) -> Floats:
        """A value that the transform cannot take, such as -1 for a logarithm, is below all."""
        at = self.outcome.to_model_scale(y)
        return np.where(np.isnan(at), -np.inf, at)

    def _joined(self, compute: Callable[[Ints, Distribution], Floats]) -> Floats:
        values = np.full(self.n_rows, np.nan)
        for rows, part in self.parts:
            values[rows] = compute(rows, part)
        return values


class DistributionPredictor(LevelPredictor):
    """A method whose intervals run between two quantiles of its distributions."""

    side: Side = "both"

    @abstractmethod
    def distributions(self, table: Table, /) -> RowDistributions:
        """Those of new rows."""

    def at_levels(self, table: Table, levels: Sequence[float]) -> list[Predictions]:
        found = self.distributions(table)
        rows, blocks = Predictions.of_new_rows(found.outcome, {}, table), []
        bounded = partial(with_interval, may_tie=found.may_tie, side=self.side, least=found.least)
        for level in levels:
            central = central_level(level, self.side)
            ends = [found.bounds((1 + sign * central) / 2) for sign in (-1, 1)]
            found.warn_of(ends[0] - ends[1], (1 + central) / 2, "The bounds", f"`level={level:g}`")
            blocks.append(bounded(rows, found.centre, ends[0], ends[1], level))
        return blocks


@dataclass(frozen=True, eq=False, repr=False)
class Distributions(Intervals):
    """Gives a predictive distribution for each new row, from `dist_conformal` or `int_analytic`.

    It is an `Intervals` that also has `quantile` and `cdf`. Score it with `dist_metrics`, and check
    it with `plot_pit`.

    Examples
    --------
    >>> import tidyuq as tq
    >>> data = tq.datasets.concrete()
    >>> fit = tq.workflow("compressive_strength ~ .", tq.linear_reg()).fit(data)
    >>> tq.int_analytic(fit).cdf(data.head(1), at=[40, 60]).round(2)
        .at  .prob
    0  40.0   0.10
    0  60.0   0.73
    """

    _predictor: DistributionPredictor

    def quantile(self, new_data: NewData, probs: Levels) -> AnyFrame:
        """``.quantile_level`` and ``.pred_quantile``: a block of rows for each of `probs`."""
        table = Table.of_new(new_data)
        wanted, found = check_probabilities(probs), distributions_of(self, table)
        blocks = (
            {QUANTILE_LEVEL: np.full(len(table), one), QUANTILE: found.quantile(one)}
            for one in wanted
        )
        return table.in_blocks([table.beside(block) for block in blocks])

    def cdf(self, new_data: NewData, at: float | Name | Sequence[float | Name]) -> AnyFrame:
        """``.at``, and in ``.prob`` the chance of an outcome of at most that.

        `at` is a number, the name of a column that has one for each row, or a list of these. Each
        gives a block of rows.
        """
        table = Table.of_new(new_data)
        points = [_values_at(table, one) for one in _as_list(at, "at")]
        found = distributions_of(self, table)
        return table.in_blocks([table.beside({AT: y, PROBABILITY: found.cdf(y)}) for y in points])


def distributions_of(value: object, table: Table) -> RowDistributions:
    """What a user's object says of these rows' numbers."""
    expected = "the result of `dist_conformal` or `int_analytic`"
    predictor = check_instance(value, Distributions, "distributions", expected)._predictor
    found = predictor.distributions(table)
    if not isinstance(found.outcome, Numeric):
        raise TidyuqError(
            f"Predictive distributions need a numeric outcome, but the model classifies "
            f"{show(found.outcome.column)}. Its probabilities are its distribution: use `augment`."
        )
    return found


def check_probabilities(probs: Levels) -> list[float]:
    """One probability or several, as a list."""
    return [check_proportion(one, "probs") for one in _as_list(probs, "probs")]


def _as_list(value: Any, argument: str) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise TidyuqError(f"`{argument}` is an empty list. Give at least one value.")
    return values


def _values_at(table: Table, at: Any) -> Floats:
    if isinstance(at, str):
        return table.numbers(table.require(at, "at"))
    if not isinstance(at, Real) or not np.isfinite(float(at)):
        raise TidyuqError(f"`at` must be a finite number or a column's name, not {show(at)}.")
    return np.full(len(table), float(at))
