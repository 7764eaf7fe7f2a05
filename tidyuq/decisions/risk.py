"""Risk control: a threshold that keeps a metric above a floor, with a stated confidence."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from tidyuq._core.checks import check_choice, check_proportion, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Pipeable
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Name,
    Names,
    NewData,
    Table,
    has_several_fits,
    refuse_mixture,
    repeated_rows,
)
from tidyuq.decisions.classify import Threshold
from tidyuq.decisions.cuts import event_probabilities
from tidyuq.decisions.learn_then_test import Promise, Selection
from tidyuq.metrics.classification import ACCURACY, PRECISION, SENS, SPEC
from tidyuq.metrics.engine import Metric, metrics_of
from tidyuq.predictions import Predictions, prediction_columns, read_predictions
from tidyuq.predictions.columns import ProbabilityColumns
from tidyuq.predictions.reading import with_decisions
from tidyuq.predictions.source import prediction_table
from tidyuq.resampling.inner import InnerUnits
from tidyuq.resampling.table.resamples import Resamples, splits_of
from tidyuq.workflows.add_step import add_step
from tidyuq.workflows.step import Aspect, FittedStep, HoldsStep, Origin, Step
from tidyuq.workflows.workflow import Workflow

# Twice the most that a threshold forgives a probability for rounding.
_CLEAR_OF_ROUNDING = 1.2e-7


@dataclass(frozen=True)
class Search:
    """How one metric's threshold is found on some rows."""

    threshold: Callable[[Promise], float | None]
    """The most useful threshold that keeps a promise; None if there is none."""
    n_rows: int
    noun: str
    """What the rows that the tests rest on are."""


def _for_sensitivity(rows: Predictions) -> Search:
    events = np.sort(event_probabilities(rows)[rows.is_event])

    def threshold(promise: Promise) -> float | None:
        missed = promise.errors_allowed(len(events))
        return None if missed < 0 else float(events[missed])

    return Search(threshold, len(events), "event")


def _for_specificity(rows: Predictions) -> Search:
    others = np.sort(event_probabilities(rows)[~rows.is_event])

    def threshold(promise: Promise) -> float | None:
        flagged = promise.errors_allowed(len(others))
        return None if flagged < 0 else _just_above(others, len(others) - flagged - 1)

    return Search(threshold, len(others), "non-event")


def _for_precision(rows: Predictions) -> Search:
    scores = event_probabilities(rows)
    selection = Selection(np.sort(scores), np.sort(scores[~rows.is_event]))
    return Search(partial(_lowest_threshold, selection), len(rows), "row")


def _for_accuracy(rows: Predictions) -> Search:
    guess = Threshold().apply(rows).estimates["class"]
    scores = rows.estimates["prob"][np.arange(len(rows)), guess]
    selection = Selection(np.sort(scores), np.sort(scores[guess != rows.truth]))
    return Search(partial(_lowest_threshold, selection), len(rows), "row")


def _lowest_threshold(selection: Selection, promise: Promise) -> float | None:
    taken, scores = selection.most_rows(promise), selection.scores
    if not taken:
        return None
    return 0.0 if taken == len(scores) else _just_above(scores, len(scores) - taken - 1)


def _just_above(ascending: Floats, at: int) -> float | None:
    """A threshold that leaves out this probability, and next to nothing more; None if it is 1."""
    score = float(ascending[at])
    if score == 1:
        return None
    if score == 0:  # there is no rounding to allow for, and the least double would read badly
        return float(ascending[ascending > 0].min(initial=2 * _CLEAR_OF_ROUNDING)) / 2
    return math.nextafter(score + min(_CLEAR_OF_ROUNDING, 3e-3 * min(score, 1 - score)), 1)


_SEARCHES = {
    "sens": _for_sensitivity,
    "spec": _for_specificity,
    "precision": _for_precision,
    "accuracy": _for_accuracy,
}
_METRICS = {one.name: one for one in (SENS, SPEC, PRECISION, ACCURACY)}


@dataclass(frozen=True)
class ControlRisk(Step):
    """Learns the threshold. For accuracy, that is the least probability at which to decide."""

    metric: str
    at_least: float
    conf_level: float

    mode = "classification"
    changes = ("classes",)
    protects = ("predictions", "classes")
    needs_unseen_rows = True

    @property
    def assumes(self) -> tuple[Aspect, ...]:
        return () if self.metric in ("sens", "spec") else ("prevalence",)

    @property
    def summary(self) -> str:
        return (
            f"risk control of {self.metric} at {self.at_least:g} or more, with "
            f"{100 * self.conf_level:g}% confidence"
        )

    def usual_metrics(self) -> Sequence[Metric]:
        return [_METRICS[self.metric]]

    @classmethod
    def of(cls, metric: object, at_least: float, conf_level: float, abstain: bool) -> Self:
        """From a user's arguments."""
        if not isinstance(metric, str):
            metric = ", ".join(one.name for one in metrics_of(metric))
        name = check_choice(metric, "metric", _SEARCHES)
        if check_choice(abstain, "abstain", (False, True)) != (name == "accuracy"):
            raise TidyuqError(
                f"`metric` is {show(name)} and `abstain` is {abstain}. A rule controls accuracy by "
                "abstaining, and the other metrics by its threshold: give `abstain=True` with "
                "`metric=tq.accuracy`, and only then."
            )
        floor = check_proportion(at_least, "at_least")
        return cls(name, floor, check_proportion(conf_level, "conf_level"))

    def fit_from(self, held_out: Predictions, origin: Origin) -> FittedRiskControl:
        _warn_if_related(origin.units)
        return self.fit(held_out)

    def fit(self, held_out: Predictions) -> FittedRiskControl:
        _refuse_dependent_rows(held_out)
        rows = replace(held_out, estimates={"prob": held_out.probabilities})
        usable = rows.usable()
        rows = rows if usable.all() else rows.take(np.flatnonzero(usable))
        search, promise = _SEARCHES[self.metric](rows), Promise(self.at_least, 1 - self.conf_level)
        threshold = search.threshold(promise)
        if threshold is None:
            raise TidyuqError(self._what_would_do(search, promise))
        columns = held_out.columns
        if not isinstance(columns, ProbabilityColumns):
            columns = ProbabilityColumns.usual(held_out.classes)
        return FittedRiskControl(self, threshold, columns.in_class_order(), len(rows))

    def _what_would_do(self, search: Search, promise: Promise) -> str:
        def fails(thousandths: int) -> bool:
            return search.threshold(replace(promise, at_least=thousandths / 1000)) is None

        best = bisect_left(range(1, math.ceil(1000 * self.at_least)), True, key=fails) / 1000
        rows, needed = counted(search.n_rows, search.noun), promise.rows_needed()
        offer = f"Use `at_least={best:g}`, which can be promised, or" if best else "Use"
        remedy = f"at least {counted(needed, search.noun)}"
        if search.n_rows >= needed:
            remedy = "more rows or a better model"
        return (
            f"On {rows}, no threshold gives {self.metric} of at least {self.at_least:g} with "
            f"{100 * self.conf_level:g}% confidence. {offer} {remedy}."
        )


def _warn_if_related(units: InnerUnits) -> None:
    if units.in_time or (units.are_groups and len(units) < len(units.codes)):
        warn(
            "Risk control takes rows to be independent, and these are in groups or in order of "
            "time, so the guarantee may not hold. Check the metric on later rows or other groups."
        )


def _refuse_dependent_rows(held_out: Predictions) -> None:
    if held_out.weights is not None and np.nanmax(held_out.weights) > np.nanmin(held_out.weights):
        raise TidyuqError(
            "Risk control counts rows, so its guarantee does not hold with sampling weights or "
            "counts. Use unweighted rows, or `importance_weights`, which steer only the model."
        )
    is_repeated = held_out.rows is not None and np.bincount(held_out.rows).max() > 1
    if is_repeated or repeated_rows(held_out.own_table) is not None:
        raise TidyuqError(
            "Some rows are predicted more than once, and risk control needs independent rows. Use "
            "one prediction of each, from the model that you will deploy."
        )


@dataclass(frozen=True, eq=False)
class FittedRiskControl(FittedStep):
    """Turns probabilities into classes, at the threshold that was found."""

    control: ControlRisk
    threshold: float
    columns: ProbabilityColumns
    n_rows: int

    mode = "classification"
    changes = ("classes",)
    protects = ("predictions", "classes")

    @property
    def assumes(self) -> tuple[Aspect, ...]:
        return self.control.assumes

    @property
    def summary(self) -> str:
        abstains, classes = self.control.metric == "accuracy", self.columns.classes
        rule = "deciding" if abstains else show(classes.event_name)
        return f"{self.control.summary}: {rule} from {self.threshold:.3g}"

    def usual_metrics(self) -> Sequence[Metric]:
        return self.control.usual_metrics()

    def apply(self, predictions: Predictions) -> Predictions:
        abstains = self.control.metric == "accuracy"
        rule = Threshold(min_prob=self.threshold) if abstains else Threshold(self.threshold)
        return rule.apply(predictions.expressed_as(self.columns.classes))


@dataclass(frozen=True, eq=False, repr=False)
class RiskControl(Pipeable, HoldsStep):
    """The result of `risk_control`: a decision rule with a guarantee.

    Examples
    --------
    >>> import numpy as np, pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1] * 50, ".pred_1": np.arange(100) / 100})
    >>> tq.risk_control(rows, "y", metric=tq.sens, at_least=0.8)
    <risk control of sens at 0.8 or more, with 95% confidence: "1" from 0.11; 100 rows>
    """

    _step: FittedRiskControl

    @property
    def threshold(self) -> float:
        """The least probability of the event that is flagged or, with `abstain`, that decides."""
        return self._step.threshold

    def predict(self, new_data: NewData) -> AnyFrame:
        """``.pred_class`` and ``.equivocal``, and ``.event`` for two classes."""
        table = Table.of_new(new_data)
        return table.beside(prediction_columns(self._decided(table)))

    def augment(self, new_data: NewData) -> AnyFrame:
        """`new_data`, which has the probabilities, with the columns of `predict`."""
        return self._decided(Table.of_new(new_data)).to_frame()

    def __repr__(self) -> str:
        return f"<{self._step.summary}; {counted(self._step.n_rows, 'row')}>"

    def _as_step(self, level: float | None, *, for_refits: bool) -> FittedStep:
        if level is not None:
            raise TidyuqError("`level` is for fitted intervals or sets, not for risk control.")
        if for_refits:
            raise TidyuqError(
                "A guarantee is for one fitted model, and a workflow fits new ones. Add the rule "
                "to that fit, or use `add_risk_control` on the workflow."
            )
        return self._step

    def _decided(self, table: Table) -> Predictions:
        read = with_decisions(self._step.columns.predictions(table))
        unmarked = read.with_estimates({"equivocal": np.zeros(len(read), bool)})
        return self._step.apply(unmarked).only("class", "equivocal")


def risk_control(
    cal_data: Frame | Resamples,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    metric: object,
    at_least: float,
    conf_level: float = 0.95,
    abstain: bool = False,
    event: object = None,
) -> RiskControl:
    """Find a threshold at which a metric is at least `at_least`, with a stated confidence.

    The confidence is over the draw of `cal_data`, and the metric is that of the population that
    its rows come from. They must be independent and unweighted, and the model must not have seen
    them. The probabilities need not be calibrated. Of the thresholds that exact binomial tests
    allow, the most useful is taken (Learn then Test; Angelopoulos et al. 2021). If there is none,
    an error says what could be promised.

    If only the prevalence changes, `sens` and `spec` still hold, and the other two do not. The
    threshold is on the probabilities as `cal_data` has them, so apply any calibrator first.

    Parameters
    ----------
    cal_data : DataFrame or Resamples
        Predictions of the model that will be deployed, or a result with one split.
    truth, estimate, event
        As in `brier_class`. A result knows `truth` itself.
    metric : {tq.sens, tq.spec, tq.precision, tq.accuracy} or its name
        The first three are for two classes.
    at_least : float
        The floor of the metric.
    conf_level : float
    abstain : bool
        For `accuracy`, and any number of classes: the rule predicts the likeliest class where that
        is likely enough, and marks the other rows as equivocal. The floor is for those it decides.

    Returns
    -------
    RiskControl

    Examples
    --------
    >>> import tidyuq as tq
    >>> split = tq.initial_validation_split(tq.datasets.cells(), seed=1)
    >>> fit = tq.workflow("class ~ fiber_width_ch_1", tq.logistic_reg()).fit(tq.training(split))
    >>> held_out, new = fit.augment(tq.validation(split)), fit.augment(tq.testing(split))
    >>> rule = tq.risk_control(held_out, "class", metric=tq.sens, at_least=0.9)
    >>> tq.sens(rule.augment(new), "class")[".estimate"].item() > 0.9
    True
    """
    control = ControlRisk.of(metric, at_least, conf_level, abstain)
    source = prediction_table(cal_data, truth, None, None, "cal_data")
    if len(cal_data) > 1 if isinstance(cal_data, Resamples) else has_several_fits(source.table):
        raise TidyuqError(
            "`cal_data` has the predictions of several fits, and a guarantee is for one model. Use "
            "`add_risk_control` on the workflow, which sets rows aside for it."
        )
    if isinstance(cal_data, Resamples):
        split = splits_of(cal_data)[0]
        _warn_if_related(InnerUnits.of(split.table, split.assessment_rows, split.scheme))
    refuse_mixture(source.table, None)
    named = source.table, source.truth, estimate
    read = read_predictions(*named, ["prob"], event=event, weights=source.weights)
    return RiskControl(control.fit(read))


def add_risk_control(
    workflow: Workflow,
    *,
    metric: object,
    at_least: float,
    conf_level: float = 0.95,
    abstain: bool = False,
) -> Workflow:
    """End a workflow with a decision rule that has a guarantee, as `risk_control` makes one.

    A quarter of the rows are set aside for it, which the model and earlier steps never see. To
    choose those yourself, give `fit` a frame as ``calibration=``. After a change of prevalence,
    only `sens` and `spec` can be controlled.

    Parameters
    ----------
    workflow : Workflow
    metric, at_least, conf_level, abstain
        As in `risk_control`.

    Returns
    -------
    Workflow

    Examples
    --------
    >>> import tidyuq as tq
    >>> model = tq.workflow("class ~ fiber_width_ch_1", tq.logistic_reg())
    >>> wary = tq.add_risk_control(model, metric=tq.sens, at_least=0.9)
    >>> cells = tq.datasets.cells()
    >>> tq.sens(wary.fit(cells, seed=1).augment(cells), "class")[".estimate"].item() > 0.9
    True
    """
    return add_step(workflow, ControlRisk.of(metric, at_least, conf_level, abstain))
