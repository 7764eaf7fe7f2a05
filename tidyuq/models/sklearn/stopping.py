"""Validation rows for a model that stops early, with groups, copies and time kept in order.

If a row is validated on while its copy is trained on, the loss never seems to rise.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Floats, Ints
from tidyuq.formula.encoding import rows_of
from tidyuq.models.libraries import loaded
from tidyuq.models.protocol import TrainingSet
from tidyuq.models.sklearn.inspection import is_sampler, nested, unwrap
from tidyuq.models.sklearn.weights import call_weighted, takes_weights

# From this many rows, `early_stopping="auto"` stops early.
_ROWS_FOR_AUTO = 10_001


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in the form that an estimator's `fit` takes."""

    x: Any
    y: Array
    weights: Floats | None = None
    offset: Floats | None = None

    def take(self, rows: Ints) -> Rows:
        weights, offset = (one if one is None else one[rows] for one in (self.weights, self.offset))
        return Rows(rows_of(self.x, rows), self.y[rows], weights, offset)

    def weights_with(self, class_weight: Any) -> Floats | None:
        """The weights under which the loss on these rows is the one that is being minimised."""
        from sklearn.utils.class_weight import compute_sample_weight

        if class_weight is None:
            return self.weights
        of_classes: Floats = compute_sample_weight(class_weight, self.y)
        return of_classes if self.weights is None else of_classes * self.weights


def divided(training: TrainingSet, share: float) -> tuple[Ints, Ints]:
    """The rows to fit on, and about this share of the units to validate on: in time, the last."""
    if not 0 < share < 1:
        raise TidyuqError(
            f"The share of rows for early stopping must lie between 0 and 1, not {show(share)}."
        )
    strata = None if training.classes is None else training.y
    inside, outside = training.units.parts([1 - share, share], training.seed, strata)
    if strata is not None:
        outside = outside[np.isin(strata[outside], strata[inside])]
    if not len(outside):
        raise TidyuqError(
            "The rows held out for early stopping have only classes that the others lack. Give "
            "the model more rows, or fix its number of rounds."
        )
    return inside, outside


def reaching_the_end(
    estimator: Any, rows: Rows, parts: tuple[Ints, Ints] | None
) -> tuple[Rows, Rows | None]:
    """Fit all steps but the last, and give the rows for that one, divided into these parts.

    The steps learn from both parts, so that they know every level, until one resamples the rows.
    """
    from sklearn.pipeline import make_pipeline

    held_out = None
    for step in unwrap(estimator)[0]:
        if is_sampler(step):
            if parts is not None and held_out is None:
                rows, held_out = map(rows.take, parts)
            x, y = step.fit_resample(rows.x, rows.y)
            rows = Rows(x, np.asarray(y))
        else:
            x = call_weighted(make_pipeline(step), "fit_transform", rows.x, rows.y, rows.weights)
            rows = replace(rows, x=x)
            held_out = held_out and replace(held_out, x=step.transform(held_out.x))
    if parts is not None and held_out is None:
        rows, held_out = map(rows.take, parts)
    return rows, held_out


def needs_validation_rows(estimator: Any, training: TrainingSet) -> bool:
    """Whether its last stage stops early by a random split, which is wrong for these rows."""
    final = unwrap(estimator)[1]
    if _fitter(final) is None or not _stops_early(final, training):
        return False
    return training.units.in_time or len(training.units) < len(training.rows)


def fit_with_validation_rows(estimator: Any, rows: Rows, training: TrainingSet) -> None:
    """Fit a model that `needs_validation_rows`, from scratch."""
    from sklearn.base import clone

    final = unwrap(estimator)[1]
    final.__dict__ = vars(clone(final))  # in place, since a pipeline or a search may hold it
    share, fit = final.validation_fraction, _fitter(final)
    parts = divided(training, share if share < 1 else share / len(rows.y))
    rows, held_out = reaching_the_end(estimator, rows, parts)
    assert fit is not None
    assert held_out is not None
    fit(final, rows, held_out)


def fit_search(search: Any, rows: Rows, training: TrainingSet) -> None:
    """Its candidates stop by random rows, so its winner may have to be fitted again."""
    call_weighted(search, "fit", copy.deepcopy(rows.x), rows.y, rows.weights)
    if needs_validation_rows(search, training):
        fit_with_validation_rows(search, rows, training)


def with_copies_as_weights(estimator: Any, training: TrainingSet) -> TrainingSet:
    """Each row once, weighted by its copies, if the model draws validation rows by itself."""
    if not any(_stops_early(part, training) for part in nested(estimator)):
        return training
    _, firsts, originals = np.unique(training.rows, return_index=True, return_inverse=True)
    if len(firsts) == len(training.rows) or not takes_weights(estimator):
        return training
    weights = np.bincount(originals, training.weights).astype(float)
    return replace(training.take(firsts), weights=weights)


def _stops_early(part: Any, training: TrainingSet) -> bool:
    """Whether it is one of scikit-learn's models, set to stop on a random share of its rows."""
    if not hasattr(part, "n_iter_no_change") or not getattr(part, "validation_fraction", None):
        return False
    stops = getattr(part, "early_stopping", part.n_iter_no_change is not None)
    return len(training.rows) >= _ROWS_FOR_AUTO if stops == "auto" else bool(stops)


def _fitter(final: Any) -> Callable[[Any, Rows, Rows], None] | None:
    """What fits one of scikit-learn's models on some rows, and stops it by others."""
    for kind in ("Regressor", "Classifier"):
        if isinstance(final, loaded("sklearn.ensemble", f"HistGradientBoosting{kind}")):
            return _fit_histograms
        if isinstance(final, loaded("sklearn.ensemble", f"GradientBoosting{kind}")):
            return _fit_stages
        if isinstance(final, loaded("sklearn.neural_network", f"MLP{kind}")):
            return None if final.solver == "lbfgs" else _fit_epochs
    return None


def _fit_histograms(model: Any, rows: Rows, held_out: Rows) -> None:
    weights = held_out.weights_with(getattr(model, "class_weight", None))
    options = {"X_val": held_out.x, "y_val": held_out.y, "sample_weight_val": weights}
    call_weighted(model, "fit", rows.x, rows.y, rows.weights, **options)


def _fit_stages(model: Any, rows: Rows, held_out: Rows) -> None:
    """By its own rule: until a loss beats none of the last few."""
    from sklearn import metrics

    # The stages are predicted lazily, each just after it has been grown.
    if hasattr(model, "predict_proba"):
        stages = model.staged_predict_proba(held_out.x)
        loss = partial(metrics.log_loss, labels=np.unique(rows.y))
    else:
        stages = model.staged_predict(held_out.x)
        loss = {
            "squared_error": partial(metrics.mean_squared_error),
            "quantile": partial(metrics.mean_pinball_loss, alpha=model.alpha),
        }.get(model.loss, partial(metrics.mean_absolute_error))
    patience = model.n_iter_no_change
    losses = [np.inf] * patience

    def has_stalled(*_: object) -> bool:
        losses.append(loss(held_out.y, next(stages), sample_weight=held_out.weights))
        return bool(losses[-1] + model.tol >= max(losses[-1 - patience : -1]))

    with _settings(model, n_iter_no_change=None):
        call_weighted(model, "fit", rows.x, rows.y, rows.weights, monitor=has_stalled)


def _fit_epochs(model: Any, rows: Rows, held_out: Rows) -> None:
    """By its own rule: until the best score has long stood, and then back to that epoch."""
    from sklearn.utils import check_random_state

    options = {"classes": np.unique(rows.y)} if hasattr(model, "predict_proba") else {}
    best, stalled, scores = -np.inf, 0, list[float]()
    # With a number for a seed, each epoch would be shuffled alike.
    with _settings(
        model, early_stopping=False, random_state=check_random_state(model.random_state)
    ):
        while len(scores) < model.max_iter and stalled <= model.n_iter_no_change:
            model.partial_fit(rows.x, rows.y, sample_weight=rows.weights, **options)
            scores.append(score := model.score(held_out.x, held_out.y, held_out.weights))
            stalled = 0 if score >= best + model.tol else stalled + 1
            if score > best or len(scores) == 1:
                best, kept = score, copy.deepcopy((model.coefs_, model.intercepts_))
    model.coefs_, model.intercepts_ = kept
    model.n_iter_, model.validation_scores_, model.best_validation_score_ = (
        len(scores),
        scores,
        best,
    )


@contextmanager
def _settings(model: Any, **values: Any) -> Iterator[None]:
    own = model.get_params(deep=False)
    model.set_params(**values)
    yield
    model.set_params(**{name: own[name] for name in values})
