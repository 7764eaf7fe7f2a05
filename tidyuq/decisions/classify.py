"""From probabilities to classes: thresholds and equivocal zones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tidyuq._core.checks import listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq._frames import (
    AnyFrame,
    Frame,
    Labels,
    Name,
    Names,
    Table,
    as_names,
    complete_rows,
    group_rows,
)
from tidyuq.decisions.thresholds import check_thresholds
from tidyuq.metrics.reliability import slack
from tidyuq.predictions import Estimates, Outcome, Predictions, PredictionType, Weights, is_missing
from tidyuq.predictions.columns import CLASS
from tidyuq.predictions.reading import equivocal_rows, read_new_predictions, with_equivocal
from tidyuq.workflows.step import FittedStep


@dataclass(frozen=True)
class Threshold(FittedStep):
    """Turns probabilities into classes."""

    threshold: float | None = None
    buffer: float | Sequence[float] | None = None
    min_prob: float | None = None

    mode = "classification"
    changes = ("classes",)
    protects = ("predictions",)

    @property
    def summary(self) -> str:
        cut = 0.5 if self.threshold is None else self.threshold
        return f"a threshold of {cut:.3g}" + " with a buffer" * (self.buffer is not None)

    def check_input(self, outcome: Outcome, types: Collection[PredictionType]) -> None:
        self.apply(Predictions(outcome, np.empty(0), outcome.missing_estimates(types, 0)))

    def apply(self, predictions: Predictions) -> Predictions:
        classes, probabilities = predictions.classes, predictions.probabilities
        if len(classes) == 2:
            is_event, equivocal = self._of_two(probabilities, classes.event)
            codes: Ints = (is_event == bool(classes.event)).view(np.int8)
        elif self.threshold is None and self.buffer is None:
            codes, equivocal = probabilities.argmax(axis=1), np.zeros(len(predictions), bool)
        else:
            raise TidyuqError(
                f"`threshold` and `buffer` need two classes, but there are "
                f"{listing(classes.names)}. Use `min_prob`."
            )
        if self.min_prob is not None:
            least = _probability(self.min_prob, "min_prob")
            own = probabilities[np.arange(len(codes)), codes]
            equivocal |= own < least - slack(least, probabilities)
        codes[equivocal | is_missing(probabilities)] = -1
        decided: Estimates = {"class": codes}
        has_zone = self.buffer is not None or self.min_prob is not None
        if has_zone or "equivocal" in predictions.estimates:
            decided["equivocal"] = equivocal
        # A threshold is about the event, so results for two classes always name it in `.event`.
        outcome = replace(classes, event_was_given=len(classes) == 2)
        return replace(predictions.with_estimates(decided), outcome=outcome)

    def _of_two(self, probabilities: Floats, event: int) -> tuple[Bools, Bools]:
        """Which rows reach the threshold, and which are too near it."""
        cut = _probability(0.5 if self.threshold is None else self.threshold, "threshold")
        scores = probabilities[:, event]
        reached = scores >= cut - slack(cut, probabilities)
        if self.buffer is None:
            return reached, np.zeros(len(scores), bool)
        below, above = check_buffer(self.buffer)
        zone = np.clip([cut - below, cut + above], 0, 1)
        low, high = zone + np.array([-1, 1]) * slack(zone, probabilities)
        return reached, (low <= scores) & (scores <= high)


def make_class_pred(
    data: Frame,
    truth: Name | None = None,
    estimate: Names | None = None,
    *,
    threshold: float | None = None,
    buffer: float | Sequence[float] | None = None,
    min_prob: float | None = None,
    event: object = None,
) -> AnyFrame:
    """Predict classes from probabilities, with a threshold and perhaps an equivocal zone.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame of predictions.
    truth : str, optional
        A column of observed classes, for their names, order and dtype. By default these come from
        ``.pred_class`` if there is one, and else from the names of the probability columns.
    estimate, event
        As in `brier_class`. If `estimate` names one class's column, that class is the event.
    threshold : float, optional
        Of two classes, the event is predicted from this probability up; 0.5 by default. Of more,
        the likeliest class is predicted.
    buffer : float or pair of float, optional
        Probabilities within this distance of the threshold are equivocal. A pair gives the
        distances below and above.
    min_prob : float, optional
        Rows whose predicted class has less than this probability are equivocal.

    Returns
    -------
    DataFrame
        `data` with ``.pred_class``, and ``.event`` for two classes. With an equivocal zone, also
        ``.equivocal``; such rows have no class, and count as abstentions in metrics.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({".pred_yes": [0.1, 0.28, 0.4]})
    >>> tq.make_class_pred(rows, threshold=0.3, buffer=0.05).fillna("?")
       .pred_yes .pred_class .event  .equivocal
    0       0.10          no    yes       False
    1       0.28           ?    yes        True
    2       0.40         yes    yes       False
    """
    table = Table.of(data, allow_empty=True)
    read = with_equivocal(read_new_predictions(table, truth, estimate, "prob", event))
    decided = Threshold(threshold, buffer, min_prob).apply(read)
    return decided.only("class", "equivocal").to_frame()


def reportable_rate(
    data: Frame, *, by: Names | None = None, weights: Weights | Name | None = None
) -> AnyFrame:
    """The share of predictions that are not equivocal.

    Parameters
    ----------
    data : DataFrame
        The result of `make_class_pred`.
    by, weights
        As in `accuracy`.

    Returns
    -------
    DataFrame
        ``.metric``, ``.estimator`` and ``.estimate``, with one row per group.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({".pred_yes": [0.1, 0.45, 0.7, 0.9]})
    >>> rows.pipe(tq.make_class_pred, buffer=0.1).pipe(tq.reportable_rate)
               .metric .estimator  .estimate
    0  reportable_rate   standard       0.75
    """
    table = Table.of(data)
    if CLASS not in table:
        raise TidyuqError(f"`data` has no column {show(CLASS)}. Add it with `make_class_pred`.")
    equivocal, weighting = equivocal_rows(table), Weights.for_assessing(weights, table)
    missing: dict[Name, Bools] = {CLASS: table.missing(CLASS) & ~equivocal}
    counts = None if weighting is None else weighting.read(table)
    if weighting is not None and counts is not None:
        missing[weighting.column] = np.isnan(counts)
    usable = complete_rows(missing, len(table))
    groups = group_rows(table, by, with_result_keys=True)
    # Each group has three cells: rows that are left out, reported and equivocal.
    cells = usable * (1 + equivocal.view(np.int8))
    totals = np.bincount(3 * groups.codes + cells, counts, 3 * len(groups))
    _, reported, unsure = totals.astype(float).reshape(-1, 3).T
    columns = {
        ".metric": Labels.constant("reportable_rate", len(groups)),
        ".estimator": Labels.constant("standard", len(groups)),
        ".estimate": ratio(reported, reported + unsure),
    }
    return groups.frame(np.arange(len(groups)), columns)


def check_buffer(buffer: object) -> tuple[float, float]:
    """The distances below and above a threshold."""
    sides = as_names(buffer)
    if len(sides) not in (1, 2):
        raise TidyuqError(f"`buffer` must be one distance or a pair, not {show(buffer)}.")
    return float(_probability(sides[0], "buffer")), float(_probability(sides[-1], "buffer"))


def _probability(value: object, argument: str) -> Floats:
    return np.asarray(check_thresholds([value], argument)[0])
