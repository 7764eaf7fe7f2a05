"""Fits made one at a time by the model's own library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tidyuq._frames import Table
from tidyuq._objects import Floats, Ints
from tidyuq._parallel import Attempt, attempt, replay_warnings, run_each
from tidyuq.errors import TidyuqError
from tidyuq.models.protocol import Baseline, Coefficients
from tidyuq.predictions.predictions import Estimates, PredictionType
from tidyuq.resampling.split import Splits
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fits import Fits, HeldOut, Predictor, fit_split
from tidyuq.workflows.prepared import PreparedWorkflow


@dataclass(frozen=True, eq=False)
class _Kept:
    """What is kept of one split's work."""

    fit: Fit | None
    held_out: Estimates | None
    coefficients: Coefficients | None


@dataclass(frozen=True, eq=False)
class LoopedFits(Fits):
    """The route for any model."""

    results: Sequence[Attempt[_Kept]]
    saved: bool

    @classmethod
    def of(
        cls,
        prepared: PreparedWorkflow,
        splits: Splits,
        seed: int,
        *,
        n_jobs: int | None,
        save_fits: bool,
    ) -> Self:
        job = partial(_work, prepared, splits, seed, save_fits)
        results = run_each(job, range(len(splits)), label="Fitting", n_jobs=n_jobs, may_spread=True)
        # Workers send back copies; the table-wide parts are better shared.
        return cls(prepared, splits, seed, [_sharing(prepared, one) for one in results], save_fits)

    @property
    def attempts(self) -> Sequence[Attempt[_Kept]]:
        return self.results

    @cached_property
    def held_out(self) -> HeldOut:
        made = np.flatnonzero(~self.failed)
        attempts = run_each(self._held_out_of, made.tolist(), label="Predicting", n_jobs=1)
        for position, one in zip(made.tolist(), attempts, strict=True):
            if one.error is not None:
                raise TidyuqError(
                    f"The fit of {self.splits.name(position)} cannot predict its assessment rows: "
                    f"{type(one.error).__name__}: {one.error}"
                ) from one.error
        replay_warnings(attempts)
        parts = [one.value for one in attempts if one.value is not None]
        if not parts:
            raise TidyuqError("None of these splits has a fit. See `collect_notes` for the cause.")
        sizes = np.zeros(len(self), np.intp)
        rows, sizes[made] = self.splits.scheme.assessments(self.splits.numbers[made])
        estimates = {kind: np.concatenate([one[kind] for one in parts]) for kind in parts[0]}
        return HeldOut(rows, sizes, estimates)

    def require_models(self) -> None:
        if not self.saved:
            raise TidyuqError(
                "This needs the fitted models, which `save_fits=False` discarded. Run "
                "`fit_resamples` again with `save_fits=True`."
            )

    def fit(self, position: int) -> Fit | None:
        self.require_models()
        kept = self.results[position].value
        return None if kept is None else kept.fit

    def predictor(self, table: Table, kind: PredictionType = "numeric") -> Predictor:
        fits = [fit for position in range(len(self)) if (fit := self.fit(position)) is not None]
        encoded = fits[0].encode(table)

        def predict(block: slice) -> Floats:
            rows = np.arange(len(table))[block]
            if not self.prepared.encoder.learns:
                return np.stack([fit.estimates(encoded, [kind], rows)[kind] for fit in fits])
            part = table.take(rows)
            return np.stack([fit.estimates(fit.encoder.encode(part), [kind])[kind] for fit in fits])

        return predict

    def take(self, positions: Ints) -> Self:
        return self._with_splits(positions, results=[self.results[at] for at in positions])

    def _held_out_of(self, position: int) -> Estimates:
        kept = self.results[position].value
        assert kept is not None
        if kept.held_out is not None:
            return kept.held_out
        assert kept.fit is not None
        return _predict_held_out(self.prepared, self.splits, position, kept.fit)

    @cached_property
    def _baselines(self) -> dict[str, Baseline] | None:
        """The reference levels of the fit on all rows, unless that fails."""
        whole = attempt(
            partial(fit_split, self.prepared, self.splits.apparent(), self.seed), 0
        ).value
        return None if whole is None else whole.fitted.coefficients().baselines

    def _comparable(self, one: Coefficients) -> Coefficients:
        """An encoder whose rows lack the reference level drops another, which changes its terms."""
        usual = self._baselines
        if usual is None:
            return one
        return one.only(
            np.array([one.baselines.get(term) == usual.get(term) for term in one.terms])
        )

    def _raw_coefficients(self, with_std_errors: bool) -> Coefficients:
        found = {
            position: one.value.coefficients or self.fit(position).fitted.coefficients()  # type: ignore[union-attr]
            for position, one in enumerate(self.results)
            if one.value is not None
        }
        if any(one.baselines for one in found.values()):
            found = {position: self._comparable(one) for position, one in found.items()}
        # Preprocessing can give different splits different terms.
        columns: dict[tuple[str, str], int] = {}
        places: dict[int, Ints] = {}
        last = None
        for position, one in found.items():
            if last is None or (one.terms, one.classes) != (last.terms, last.classes):
                keys = zip(one.terms, one.classes or one.terms, strict=True)
                own = np.array([columns.setdefault(key, len(columns)) for key in keys], np.intp)
            places[position], last = own, one
        estimates, errors = np.full((2, len(self), len(columns)), np.nan)
        for position, one in found.items():
            estimates[position, places[position]] = one.estimates
            errors[position, places[position]] = (
                np.nan if one.std_errors is None else one.std_errors
            )
        first = next(iter(found.values()))
        return Coefficients(
            [term for term, _ in columns],
            estimates,
            None if first.std_errors is None else errors,
            event=first.event,
            classes=None if first.classes is None else [owner for _, owner in columns],
        )


def _work(
    prepared: PreparedWorkflow, splits: Splits, seed: int, save_fits: bool, position: int
) -> _Kept:
    fit = fit_split(prepared, splits, seed, position)
    if not save_fits:
        coefficients = attempt(lambda one: one.fitted.coefficients(), fit).value
        return _Kept(None, _predict_held_out(prepared, splits, position, fit), coefficients)
    # Bootstraps are mostly wanted for their coefficients, so their predictions wait until asked
    # for. Raw columns do not wait: an unseen level in them can make a prediction fail.
    waits = splits.scheme.kind == "bootstrap" and not isinstance(prepared.encoded.x, Table)
    return _Kept(fit, None if waits else _predict_held_out(prepared, splits, position, fit), None)


def _predict_held_out(
    prepared: PreparedWorkflow, splits: Splits, position: int, fit: Fit
) -> Estimates:
    return prepared.predict(fit, splits[position].out_id, fit.usual_types)


def _sharing(prepared: PreparedWorkflow, result: Attempt[_Kept]) -> Attempt[_Kept]:
    kept = result.value
    if kept is None or kept.fit is None or kept.fit.outcome is prepared.outcome:
        return result
    encoder = kept.fit.encoder if prepared.encoder.learns else prepared.encoder
    fit = replace(kept.fit, outcome=prepared.outcome, encoder=encoder)
    return replace(result, value=replace(kept, fit=fit))
