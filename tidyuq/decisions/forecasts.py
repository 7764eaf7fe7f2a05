"""Held-out predictions in groups: what calibration tables, thresholds and plots summarise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats
from tidyuq._core.summaries import wilson_interval
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Groups,
    Name,
    Names,
    group_rows,
    repeated_rows,
)
from tidyuq.decisions.axis import ProbabilityAxis
from tidyuq.metrics.reliability import slack
from tidyuq.predictions import Classes, Predictions, Weights, read_predictions
from tidyuq.predictions.columns import EVENT
from tidyuq.predictions.sample_size import SampleSize
from tidyuq.predictions.source import prediction_table
from tidyuq.resampling.table.resamples import Resamples


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The probabilities of one class, and whether it occurred. No row has weight 0."""

    probabilities: Floats
    occurred: Bools
    size: SampleSize
    given: Floats
    """The probabilities of all classes, which show how finely they were rounded."""

    @property
    def weights(self) -> Floats:
        return self.size.weights

    @property
    def axis(self) -> ProbabilityAxis:
        """The scale that spreads out these probabilities."""
        return ProbabilityAxis.for_rate(float(np.average(self.probabilities, weights=self.weights)))

    def between(self, inner: Floats, conf_level: float, *, is_rounded: bool) -> dict[str, Floats]:
        """The rates in the bins that these edges cut. Each bin holds its upper edge."""
        cuts = inner + is_rounded * slack(inner, self.given)
        edges = np.stack([np.r_[0, inner], np.r_[inner, 1]])
        return self._rates(edges, np.stack([np.r_[-1, cuts], np.r_[cuts, 1]]), conf_level)

    def within(self, low: Floats, high: Floats, conf_level: float) -> dict[str, Floats]:
        """The rates in windows that hold both their edges."""
        edges = np.stack([low, high])
        tolerances = slack(edges, self.given)
        cuts = np.stack([np.nextafter(low - tolerances[0], -1), high + tolerances[1]])
        return self._rates(edges, cuts, conf_level)

    def _rates(self, edges: Floats, cuts: Floats, conf_level: float) -> dict[str, Floats]:
        """The rates of the ranges that have rows, each from above one cut up to another."""
        # Ranges may overlap, so rows are summed between all the cuts, and ranges are differences.
        ascending = np.unique(cuts)
        cells = np.searchsorted(ascending, self.probabilities)
        first, last = np.searchsorted(ascending, cuts)
        size, weights = len(ascending) + 1, self.weights
        totals = (weights * self.occurred, weights * ~self.occurred, weights * self.probabilities)
        by_cell = [np.bincount(cells, one, size) for one in (*totals, *self.size.terms)]
        running = np.cumsum(by_cell, axis=1, dtype=float)
        sums = running[:, last] - running[:, first]
        kept = sums[0] + sums[1] > 0
        (events, others, predicted), total = sums[:3, kept], SampleSize.from_sums(sums[3:, kept])
        weight = events + others
        rate, events = events / weight, np.minimum(events * (total / weight), total)
        low, high = edges[:, kept]
        lower, upper = wilson_interval(events, total, conf_level)
        return {
            "predicted_midpoint": (low + high) / 2,
            "predicted_mean": predicted / weight,
            "event_rate": rate,
            "events": events,
            "total": total,
            "lower": lower,
            "upper": upper,
            "bin_lower": low,
            "bin_upper": high,
        }


Summary = Callable[[Forecasts], dict[str, Floats]]


@dataclass(frozen=True, eq=False)
class GroupedPredictions:
    """The usable predictions of a frame or result, in groups."""

    groups: Groups
    parts: dict[int, Predictions]
    """By group, for those that have rows with weight."""
    sizes: dict[int, SampleSize]
    truth: Name
    every_class: bool
    """Whether each of several classes takes its turn as the event."""

    @classmethod
    def read(
        cls,
        data: Frame | Resamples,
        truth: Name | None,
        estimate: Names | None,
        by: Names | None,
        weights: Weights | Name | None,
        event: object = None,
        *,
        type: Literal["prob", "numeric"] = "prob",
    ) -> Self:
        source = prediction_table(data, truth, by, weights)
        predictions = read_predictions(
            source.table, source.truth, estimate, [type], event=event, weights=source.weights
        )
        usable = predictions.usable() & (predictions.row_weights > 0)
        groups = group_rows(source.table, by, with_result_keys=True)
        if not usable.any():
            raise TidyuqError("Every row without missing values has weight 0. Check `weights`.")
        kept = (rows[usable[rows]] for rows in groups.rows)
        repeated, weighting = repeated_rows(source.table), predictions.weighting
        parts, sizes = {}, {}
        for at, rows in enumerate(kept):
            if len(rows):
                part = predictions.take(rows)
                sizes[at] = SampleSize.of(
                    part.row_weights,
                    weighting,
                    None if repeated is None else repeated[rows],
                    shares_weights=isinstance(data, Resamples),
                )
                parts[at] = replace(part, weights=sizes[at].weights)
        return cls(groups, parts, sizes, source.truth, every_class=event is None)

    @property
    def axis(self) -> ProbabilityAxis:
        """The scale for plots of all groups, by the commonest of the events that they show."""
        n_classes = len(self.classes)
        counts = sum(np.bincount(one.truth, one.weights, n_classes) for one in self.parts.values())
        shares = np.asarray(counts / np.sum(counts))
        return ProbabilityAxis.for_rate(float(shares[self.events].max()))

    @property
    def classes(self) -> Classes:
        return next(iter(self.parts.values())).classes

    @property
    def events(self) -> list[int]:
        """The classes that each take a turn as the event."""
        return list(self.classes.events) if self.every_class else [self.classes.event]

    def against_the_rest(self) -> Self:
        """If the call named one of several classes as the event, with the others as one class."""
        if self.every_class or len(self.classes) == 2:
            return self
        return replace(self, parts={at: one.against_the_rest() for at, one in self.parts.items()})

    def with_sizes(self) -> list[tuple[Predictions, SampleSize]]:
        """The parts, for error bars and bands, which need to know what the weights stand for."""
        for part in self.parts.values():
            if part.weighting is not None:
                part.weighting.require_kind("error bars and bands")
        return [(part, self.sizes[at]) for at, part in self.parts.items()]

    def frame(self, summarise: Callable[[Predictions], dict[str, Floats]]) -> AnyFrame:
        """One block of rows for each group."""
        return self.joined([summarise(part) for part in self.parts.values()])

    def joined(self, blocks: list[dict[str, Floats]]) -> AnyFrame:
        """A frame from each group's block of rows."""
        sizes = [len(next(iter(block.values()))) for block in blocks]
        return self.groups.frame(np.repeat(list(self.parts), sizes), joined_columns(blocks))

    def table(self, summarise: Summary) -> AnyFrame:
        """One block of rows for each group and event."""

        def by_event(part: Predictions, size: SampleSize) -> dict[str, Floats]:
            classes, given, blocks = part.classes, part.estimates["prob"], []
            for code in self.events:
                rows = Forecasts(given[:, code], part.truth == code, size, given)
                block = summarise(rows)
                length = len(next(iter(block.values())))
                blocks.append({EVENT: np.full(length, classes.names[code]), **block})
            return joined_columns(blocks)

        return self.joined([by_event(*one) for one in self.with_sizes()])


def joined_columns(blocks: list[dict[str, Floats]]) -> dict[str, Floats]:
    """Blocks of rows with the same columns, end to end."""
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
