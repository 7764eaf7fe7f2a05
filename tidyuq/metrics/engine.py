"""What a metric is, and the engine that scores a frame with any set of them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, combine_codes
from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Array, Bools, Floats, Ints, Pipeable
from tidyuq._core.summaries import Partition, Scorer, ScoresParts, jackknife, random_groups
from tidyuq._frames import AnyFrame, Name, Names, Table, complete_rows, group_rows
from tidyuq.metrics.jackknife import JackknifeInterval, on_log_scale
from tidyuq.metrics.shares import Shares, Sizes
from tidyuq.predictions import Classes, Predictions, PredictionType, Weights, read_predictions
from tidyuq.predictions.columns import ClassColumns
from tidyuq.predictions.finding import holds_scores
from tidyuq.predictions.source import Predicted, prediction_table

type Better = Literal["lower", "higher"] | float
"""Which way a metric is better, or the value that is ideal."""

_MOST_JACKKNIFE_GROUPS = 200


@dataclass(frozen=True)
class ByClass:
    """Prepares a metric that can score one of several classes, the event, against the rest."""

    prepare: Callable[[Predictions], Scorer]

    @staticmethod
    def applies_to(predictions: Predictions) -> bool:
        return predictions.asks_for_event and len(predictions.classes) > 2

    def __call__(self, predictions: Predictions) -> Scorer:
        is_single = self.applies_to(predictions)
        return self.prepare(predictions.against_the_rest() if is_single else predictions)


@dataclass(frozen=True)
class Metric:
    """A metric prepares once (sorting, say) and then scores blocks of weight vectors."""

    name: str
    reads: PredictionType
    prepare: Callable[[Predictions], Scorer]
    multiclass_estimator: str = "multiclass"
    depends_on_event: bool = False
    undefined_when: str = "no row has weight"
    left_out: Callable[[Predictions, Partition], str | None] | None = None
    """Lists the classes that a mean over classes leaves out, because they have no value."""
    shares: Callable[[Predictions, Sizes, float], Shares | None] | None = None
    """The shares that a value of it is made of, from which comes its score interval."""
    fewest_rows: int = 2
    """Assessment sets that are smaller bias it or have no value, and so are pooled."""
    prepare_held_out: Callable[[Predictions], Scorer] | None = None
    """Its form for judging a model on assessment sets, where that differs."""
    scores_parts: bool = False
    """Whether its scorer is a `ScoresParts`."""
    counts_missing: bool = False
    """Whether it gets the rows with missing values too."""
    counts_abstentions: bool = False
    """For a metric of classes, whether it gets the rows that a rule abstains on too."""
    better: Better | None = None
    """None for a metric that cannot rank, such as a count, or a user's that does not say."""
    limits: tuple[float, float] = (-np.inf, np.inf)
    """The least and the greatest value that it can have."""
    needs_order_only: bool = False
    """For a metric of probabilities, whether any score that rises with them will do."""
    interval: JackknifeInterval = on_log_scale
    """How it is bounded where it has no `shares`."""

    @property
    def perfect(self) -> float:
        """The limit on its better side; infinite if there is none."""
        low, high = self.limits
        return {"lower": low, "higher": high}.get(str(self.better), np.inf)

    def given(self, available: Collection[PredictionType]) -> Metric:
        """Its form for these types of prediction."""
        takes_scores = self.needs_order_only and "score" in available and "prob" not in available
        return replace(self, reads="score") if takes_scores else self

    def can_score(self, available: Collection[PredictionType]) -> bool:
        return self.given(available).reads in available

    def as_loss(self, values: Floats) -> Floats:
        """Its values on a scale where less is better, and a missing one is the worst."""
        match self.better:
            case None:
                raise TidyuqError(
                    f"{show(self.name)} does not say which values are better. Choose another "
                    'metric; or, for your own, give `new_metric` `better="lower"` or `"higher"`.'
                )
            case "lower":
                losses = values
            case "higher":
                losses = -values
            case ideal:
                losses = np.abs(values - ideal)
        return np.where(np.isnan(losses), np.inf, losses)

    def scorer(self, predictions: Predictions) -> Scorer:
        """`prepare`, for rows among which a rule may have abstained."""
        decided = self._decided(predictions)
        if decided is None:
            return self.prepare(predictions)
        rows = np.flatnonzero(decided)
        if not len(rows):
            return lambda weights: np.full(len(weights), np.nan)
        score = self.prepare(predictions.take(rows))
        return lambda weights: score(weights.take(rows, axis=1))

    def singles_out_event(self, predictions: Predictions) -> bool:
        """Whether the value is that of one of several classes, against the rest."""
        return isinstance(self.prepare, ByClass) and self.prepare.applies_to(predictions)

    def when_held_out(self) -> Metric:
        return replace(self, prepare=self.prepare_held_out) if self.prepare_held_out else self

    def shares_of(self, predictions: Predictions, value: float, sizes: Sizes) -> Shares | None:
        """The shares behind its value on these rows, which must be defined."""
        if (decided := self._decided(predictions)) is not None:
            predictions = predictions.take(np.flatnonzero(decided))
            sizes = partial(_sizes_among, decided, sizes)
        if self.singles_out_event(predictions):
            predictions = predictions.against_the_rest()
        return self.shares(predictions, sizes, value) if self.shares else None

    def estimator(self, predictions: Predictions) -> str:
        """yardstick's name for the form of the metric that applies."""
        if not isinstance(predictions.outcome, Classes):
            return "standard"
        is_binary = len(predictions.classes) == 2 or self.singles_out_event(predictions)
        return "binary" if is_binary else self.multiclass_estimator

    def score(self, predictions: Predictions) -> float:
        """The value on these rows; NaN if it is undefined."""
        if (decided := self._decided(predictions)) is not None:
            predictions = predictions.take(np.flatnonzero(decided))
        if not len(predictions):
            return np.nan
        self._warn_of_left_out(predictions, Partition.whole(len(predictions)))
        return float(self.prepare(predictions)(predictions.row_weights[None])[0])

    def score_each(self, predictions: Predictions, parts: Partition) -> Floats:
        """The value on each part of these rows."""
        if (decided := self._decided(predictions)) is not None:
            predictions, parts = predictions.among(decided, parts)
        if not self._takes_one_pass(predictions, parts):
            return np.array([self.score(predictions.take(rows)) for rows in parts.rows])
        self._warn_of_left_out(predictions, parts)
        return cast(ScoresParts, self.prepare(predictions)).in_parts(parts, predictions.weights)

    def without_each(self, predictions: Predictions, units: Ints) -> Floats:
        """The value without each unit of the rows; or, of many, without each random group."""
        codes, examples = combine_codes([units])
        parts = Partition.by(codes, len(examples))
        if self._takes_one_pass(predictions, parts):
            if (decided := self._decided(predictions)) is not None:
                predictions, parts = predictions.among(decided, parts)
            if not len(predictions):
                return np.full(len(parts), np.nan)
            scorer = cast(ScoresParts, self.prepare(predictions))
            return scorer.without_parts(parts, predictions.row_weights)
        count = min(len(parts), _MOST_JACKKNIFE_GROUPS)
        groups = random_groups(len(parts), count)[codes]
        return jackknife(self.scorer(predictions), predictions.row_weights, groups, count)

    def behind[F: Callable[..., Any]](self, function: F) -> F:
        """Mark a public function as this metric's, so that `metric_set` accepts it."""
        function.metrics = (self,)  # type: ignore[attr-defined]
        return function

    def _takes_one_pass(self, predictions: Predictions, parts: Partition) -> bool:
        outcome = predictions.outcome
        # Class metrics hold a count for each part and class, which must fit in memory.
        cells = len(parts) * len(outcome) if isinstance(outcome, Classes) else 0
        return self.scores_parts and len(predictions) > 0 and cells <= BLOCK_CELLS

    def _decided(self, predictions: Predictions) -> Bools | None:
        """The rows that it scores, if abstentions take some away."""
        unsure = predictions.abstentions
        if self.reads != "class" or self.counts_abstentions or unsure is None or not unsure.any():
            return None
        return ~unsure

    def _warn_of_left_out(self, predictions: Predictions, parts: Partition) -> None:
        if self.left_out and (classes := self.left_out(predictions, parts)):
            warn(
                f"The mean {self.name} leaves out the class {classes}: with a class as the event, "
                f"it is undefined when {self.undefined_when}. `mcc` and `kap` count every class."
            )


def _sizes_among(kept: Bools, sizes: Sizes, codes: Ints, count: int) -> Floats:
    """`sizes`, for the codes of only the rows that are kept."""
    of_all = np.full(len(kept), count)
    of_all[kept] = codes
    return sizes(of_all, count + 1)[:count]


def metrics_of(value: object) -> tuple[Metric, ...]:
    """The metrics behind a metric function, a metric set or a list of them."""
    parts: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    strays = [part for part in parts if not hasattr(part, "metrics")]
    if strays or not parts:
        raise TidyuqError(
            "`metrics` must be metric functions such as `tq.rmse`, or a `tq.metric_set`, "
            f"not {show(strays[0] if strays else value)}. Wrap your own with `tq.new_metric`."
        )
    return distinct_metrics(metric for part in parts for metric in part.metrics)


def distinct_metrics(listed: Iterable[Metric]) -> tuple[Metric, ...]:
    """Each metric once, if they can share a table."""
    metrics = tuple(dict.fromkeys(listed))
    if len({metric.reads == "numeric" for metric in metrics}) > 1:
        raise TidyuqError(
            f"{listing(metric.name for metric in metrics)} mix regression and classification "
            "metrics. Use one kind at a time."
        )
    names = [metric.name for metric in metrics]
    if len(set(names)) < len(names):
        raise TidyuqError(
            f"`metrics` has two metrics of one name among {listing(names)}. Give each its own "
            "with `new_metric(name=...)`."
        )
    return metrics


def check_metrics(metrics: Sequence[Metric], available: Collection[PredictionType]) -> None:
    """Raise unless every metric reads one of the available types of prediction."""
    lacking = [metric for metric in metrics if metric.reads not in available]
    if not lacking:
        return
    names, is_regression = listing(metric.name for metric in lacking), "numeric" in available
    if is_regression or lacking[0].reads == "numeric":
        raise TidyuqError(
            f"`metrics` has {names}, but the model predicts "
            f"{'numbers' if is_regression else 'classes'}. Choose metrics of that kind."
        )
    raise TidyuqError(
        f"{names} needs probabilities, which this model does not give. Use class metrics, or "
        "calibrate its scores first."
    )


def types_to_read(
    metrics: Sequence[Metric], table: Table, estimate: Names | None
) -> set[PredictionType]:
    """What these metrics need of a frame: its scores, if it has those and they will do."""
    takes_scores = any(one.needs_order_only for one in metrics) and holds_scores(table, estimate)
    return {(metric.given(["score"]) if takes_scores else metric).reads for metric in metrics}


def metric_labels(metrics: Sequence[Metric], predictions: Predictions) -> dict[str, Array]:
    """The columns that say what each metric's value is."""
    columns = {
        ".metric": np.array([metric.name for metric in metrics]),
        ".estimator": np.array([metric.estimator(predictions) for metric in metrics]),
    }
    classes, found = predictions.outcome, predictions.columns
    by_event = any(metric.depends_on_event for metric in metrics) or (
        isinstance(found, ClassColumns) and found.depends_on_event
    )
    is_single = any(metric.singles_out_event(predictions) for metric in metrics)
    if isinstance(classes, Classes) and (is_single or (by_event and len(classes) == 2)):
        columns[".event"] = np.array([classes.event_name] * len(metrics))
    return columns


def evaluate(
    metrics: Sequence[Metric],
    data: Predicted,
    truth: Name | None,
    estimate: Names | None,
    *,
    event: object = None,
    weights: Weights | Name | None = None,
    by: Names | None = None,
) -> AnyFrame:
    """One row per metric and group."""
    source = prediction_table(data, truth, by, weights)
    table, truth, weights = source.table, source.truth, source.weights
    types = types_to_read(metrics, table, estimate)
    predictions = read_predictions(table, truth, estimate, types, event=event, weights=weights)
    # A row of weight 0 is as good as deleted, so it is no loss.
    counts = predictions.weights is None or predictions.weights != 0
    complete_rows({name: one & counts for name, one in predictions.missing().items()}, len(table))
    usable = predictions.complete()
    groups = group_rows(table, by, with_result_keys=True)
    labels = metric_labels(metrics, predictions)
    predictions, parts = predictions.among(usable, Partition.by(groups.codes, len(groups)))
    values = np.column_stack([metric.score_each(predictions, parts) for metric in metrics])
    for metric, undefined in zip(metrics, np.isnan(values).T, strict=True):
        if undefined.any():
            first = groups.describe(int(undefined.argmax()))
            where = f" for {undefined.sum()} of the groups, such as {first}" if groups.names else ""
            warn(f"{metric.name} is missing{where}: it is undefined when {metric.undefined_when}.")
    group, metric_at = np.indices(values.shape).reshape(2, -1)
    columns = {name: texts[metric_at] for name, texts in labels.items()}
    columns[".estimate"] = values.ravel()
    if (unsure := predictions.abstentions) is not None:
        are_counts = predictions.weighting is not None and predictions.weighting.kind == "frequency"
        each = predictions.row_weights if are_counts else predictions.row_weights > 0
        columns["n_equivocal"] = parts.sums(unsure * each).astype(np.intp)[group]
    return groups.frame(group, columns)


@dataclass(frozen=True, repr=False)
class MetricSet(Pipeable):
    """A function with the arguments of a metric, which returns one row for each of several."""

    metrics: tuple[Metric, ...]

    def __call__(
        self,
        data: Predicted,
        truth: Name | None = None,
        estimate: Names | None = None,
        *,
        event: object = None,
        weights: Weights | Name | None = None,
        by: Names | None = None,
    ) -> AnyFrame:
        return evaluate(self.metrics, data, truth, estimate, event=event, weights=weights, by=by)

    def __repr__(self) -> str:
        return f"<metric set: {', '.join(metric.name for metric in self.metrics)}>"


def metric_set(*metrics: Callable[..., AnyFrame]) -> MetricSet:
    """Combine metrics into one function.

    Parameters
    ----------
    *metrics
        Metric functions: all for regression, or all for classification. Where class and
        probability metrics are mixed, `estimate` names the probabilities.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> data = pd.DataFrame({"y": [1.0, 2.0], ".pred": [2.0, 9.0]})
    >>> tq.metric_set(tq.rmse, tq.mae)(data, "y")
      .metric .estimator  .estimate
    0    rmse   standard        5.0
    1     mae   standard        4.0
    """
    return MetricSet(metrics_of(metrics))
