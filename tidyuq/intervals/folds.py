"""What cross-conformal methods share: the folds' models, and their held-out predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.checks import Side, counted
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import progress
from tidyuq._frames import Table
from tidyuq.intervals.cv_plus import OutOfBag, minmax_bounds, plus_bounds
from tidyuq.intervals.score_quantiles import Grouping, ScoreFolds, ScoreQuantiles, Served, for_rows
from tidyuq.intervals.scores import ErrorScores, SplitScore, Spread
from tidyuq.intervals.spread_model import SpreadLearner
from tidyuq.predictions import Predictions
from tidyuq.resampling.inner import InnerUnits
from tidyuq.resampling.scheme import Scheme
from tidyuq.workflows.fits import Fits, SplitModels


@dataclass(frozen=True, eq=False)
class FoldModels:
    """The models that made the scores, with none of their data."""

    models: SplitModels
    out_of_bag: OutOfBag | None
    """After bootstraps. Each row is then a fold, whose model is the fits that left it out."""
    method: str = "plus"
    center: str = "mean"

    def summary(self, quantiles: ScoreQuantiles, score: str) -> str:
        n_scores = sum(len(one.ascending) for one in quantiles.scores)
        name = "CV" if self.out_of_bag is None and n_scores > len(self.models) else "jackknife"
        name += "+" if self.method == "plus" else "-minmax"
        name += "" if self.out_of_bag is None else "-after-bootstrap"
        return f"{name}{score} from {self.models.description}{quantiles.conditions}"

    def blocks(self, table: Table, width: int = 1) -> Iterator[tuple[slice, Floats, Floats]]:
        """Blocks of new rows, with every model's predictions and their `centre`.

        The work on each prediction takes `width` cells.
        """
        predict = self.models.predictor(table)
        with progress(len(table), "Predicting") as advance:
            for rows in blocks(len(table), width * len(self.models)):
                predictions = predict(rows)
                yield rows, predictions, self.centre(predictions)
                advance(rows.stop - rows.start)

    def centre(self, predictions: Floats) -> Floats:
        """One prediction for each row; NaN if any model has none."""
        mean = predictions.mean(axis=0)
        middle = mean if self.center == "mean" else np.median(predictions, axis=0)
        return np.where(np.isfinite(mean), middle, np.nan)

    def by_fold(self, predictions: Floats) -> Iterator[tuple[slice, Floats]]:
        """From the models' predictions to those of the folds, in parts of the new rows."""
        if self.out_of_bag is None:
            yield slice(None), predictions
            return
        n_folds = self.out_of_bag.left_out.shape[1]
        for part in blocks(predictions.shape[1], n_folds, BLOCK_CELLS // 8):
            yield part, self.out_of_bag.new(predictions[:, part])

    def bounds(
        self, served: Served, predictions: Floats, signs: Sequence[int], scale: Floats | None = None
    ) -> Floats:
        """For the rows that are served (signs × rows), with scores in units of `scale`."""
        rows, scores, needed = served
        if len(rows) < predictions.shape[1]:
            predictions, scale = predictions[:, rows], None if scale is None else scale[rows]
        predictions = predictions if scale is None else predictions / scale
        unknown = ~np.isfinite(predictions.sum(axis=0))
        predictions = np.where(unknown, 0, predictions) if unknown.any() else predictions
        select = plus_bounds if self.method == "plus" else minmax_bounds
        found = np.empty((len(signs), len(rows)))
        for part, shifts in self.by_fold(predictions) if len(rows) else ():
            found[:, part] = select(scores, shifts, for_rows(needed, part), signs)
        found[:, unknown] = np.nan
        return found if scale is None else found * scale


@dataclass(frozen=True, eq=False)
class FoldPredictions:
    """Fits that suit a cross-conformal method, and one held-out prediction for each score."""

    fits: Fits
    models: FoldModels
    held_out: Predictions
    folds: ScoreFolds

    @classmethod
    def of(cls, fits: Fits, method: str = "plus", center: str = "mean") -> Self:
        """The splits may take in only some rows of their table."""
        _check_fits(fits)
        models, scheme, kind = fits.models(), fits.splits.scheme, fits.frame.outcome.main_type
        kept = np.flatnonzero(fits.frame.usable[fits.held_out.rows])
        held_out, owners = fits.held_out.predictions.take(kept), fits.held_out.owners[kept]
        if kind not in held_out.estimates:
            raise TidyuqError(
                f"`fits` ({fits.description}) gives no probabilities. Use a model that has "
                "`predict_proba`, or `add_calibration`."
            )
        rows, predicted = held_out.positions, held_out.estimates[kind]
        if not np.isfinite(predicted).all():
            raise TidyuqError("Some held-out predictions are missing or infinite. Check the model.")
        if scheme.kind == "folds":
            out_of_bag, repeats = None, _repeats(fits)
        else:
            rows, predicted, out_of_bag = _out_of_bag(fits, rows, owners, predicted, center)
            owners, repeats = np.arange(len(rows)), 1
        held_out = fits.frame.predictions(rows, {kind: predicted})
        fold_models = FoldModels(models, out_of_bag, method, center)
        return cls(fits, fold_models, held_out, ScoreFolds(owners, repeats))

    def with_clusters(self, grouping: Grouping) -> Grouping:
        """The grouping, told of any clusters that the splits keep whole."""
        clusters, rows = self.fits.splits.scheme.clusters, self.held_out.positions
        return replace(grouping, clusters=None if clusters is None else clusters[rows])

    def errors(
        self, score: SplitScore, spread: Spread, grouping: Grouping, side: Side, seed: int
    ) -> ErrorScores:
        """The scores of the held-out errors. One that needs a spread and has none learns it."""
        frame, learner = self.fits.frame, None
        if score.scaled and spread is None:
            units = InnerUnits.of(frame.table, self.held_out.positions, self.fits.splits.scheme)
            learner = SpreadLearner(frame.encoder.columns, units, seed)
        grouping = self.with_clusters(grouping)
        return ErrorScores.of(self.held_out, score, learner or spread, grouping, side, self.folds)


def suits_cv_plus(scheme: Scheme) -> bool:
    is_bootstrap = scheme.kind == "bootstrap" and scheme.unit in ("rows", "clusters")
    return scheme.kind == "folds" or is_bootstrap


def _check_fits(fits: Fits) -> None:
    scheme = fits.splits.scheme
    if not suits_cv_plus(scheme):
        raise TidyuqError(
            f"CV+ has no guarantee on these splits ({scheme.title}). Use `vfold_cv`, `loo_cv`, "
            "`bootstraps`, or a `manual_rset` whose assessment sets partition the rows. For a time "
            "series, use `int_conformal_adaptive`."
        )
    if fits.failed.any():
        raise TidyuqError(
            f"{fits.failed.sum()} of {counted(len(fits), 'fit')} failed, and CV+ needs them all. "
            "`collect_notes` gives the cause."
        )


def _repeats(fits: Fits) -> int:
    times_assessed = np.bincount(fits.held_out.rows, minlength=fits.splits.scheme.n_rows)
    times_assessed = times_assessed[np.concatenate(list(fits.splits[0].parts.values()))]
    if times_assessed.min() != times_assessed.max():
        raise TidyuqError("CV+ needs every fold, and some were filtered out. Pass the whole table.")
    return int(times_assessed[0])


def _out_of_bag(
    fits: Fits, rows: Ints, owners: Ints, predicted: Floats, center: str
) -> tuple[Ints, Floats, OutOfBag]:
    """The rows that some fit left out, and the centre of such fits' predictions of each."""
    if not len(rows):
        raise TidyuqError("No bootstrap leaves a row out, so there are no residuals. Draw more.")
    is_assessed = np.bincount(rows) > 0
    places = (np.cumsum(is_assessed) - 1)[rows]
    left_out = np.zeros((len(fits), is_assessed.sum()), bool)
    left_out[owners, places] = True
    out_of_bag = OutOfBag(left_out, center == "median")
    return np.flatnonzero(is_assessed), out_of_bag.own(places, predicted), out_of_bag
