"""An ensemble of any scikit-learn model, whose members differ in their seeds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tidyuq._core.attempts import raise_if_all_failed, replay_warnings
from tidyuq._core.checks import check_count, check_instance, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Ints
from tidyuq._core.parallel import run_each
from tidyuq._core.seeds import Purpose, generator, model_seed, resolve_seed
from tidyuq._frames import Name, Table
from tidyuq.formula.encoding import RawColumns, rows_of
from tidyuq.models.adapt import adapt
from tidyuq.models.ensembles.holdout import (
    Residuals,
    distinct_rows,
    held_out_sets,
    noise_scale,
    noise_weights,
    refuse_bootstrap_of_counts,
)
from tidyuq.models.ensembles.members import FittedEnsemble
from tidyuq.models.protocol import FittedModel, Model, TrainingSet, check_parameters
from tidyuq.models.sklearn.model import SklearnModel
from tidyuq.predictions import Mode

_FOLDS = 5
_OWN_PARAMETERS = ("members", "bootstrap")
_ROWS_COMPARED = 200


@dataclass(frozen=True, eq=False)
class FittedEstimators(FittedEnsemble):
    """`model` holds the members' own fitted estimators."""

    members: tuple[FittedModel, ...]
    noise: float = np.nan

    @property
    def is_never_negative(self) -> bool:
        return self.members[0].is_never_negative

    def outputs(self, x: Any) -> Iterator[Floats]:
        for member in self.members:
            values = member.predict(rows_of(x, None))
            is_numeric = values.ndim == 1
            yield np.column_stack([values, np.full(len(x), self.noise)]) if is_numeric else values


@dataclass(frozen=True, eq=False, repr=False)
class SeededEnsemble(Model):
    """The result of `ensemble`. No part of `base` has a seed, so each fit gives it one."""

    base: Model
    members: int
    bootstrap: bool
    seed: int | None
    n_jobs: int | None

    @property
    def name(self) -> str:
        return f"an ensemble of {self.members} × {self.base.name}"

    @property
    def mode(self) -> Mode | None:
        return self.base.mode

    @property
    def accepts_missing(self) -> bool:
        return self.base.accepts_missing

    @property
    def accepts_weights(self) -> bool:
        return self.base.accepts_weights

    @property
    def accepts_offset(self) -> bool:
        return self.base.accepts_offset

    def raw_columns(self, table: Table, columns: Sequence[Name]) -> RawColumns | None:
        return self.base.raw_columns(table, columns)

    @property
    def parameter_names(self) -> list[str]:
        return list(dict.fromkeys([*_OWN_PARAMETERS, *self.base.parameter_names]))

    def with_parameters(self, values: Mapping[str, Any]) -> SeededEnsemble:
        check_parameters(self.name, values, self.parameter_names)
        own = {name: values.get(name, getattr(self, name)) for name in _OWN_PARAMETERS}
        base = self.base.with_parameters({name: values[name] for name in values if name not in own})
        return ensemble(base, **own, seed=self.seed, n_jobs=self.n_jobs)

    def check_refits(self) -> None:
        self.base.check_refits()

    def fit(self, training: TrainingSet) -> FittedEstimators:
        training = training if self.seed is None else replace(training, seed=self.seed)
        samples = self._samples(training)
        job = partial(self._fit_one, training)
        attempts = run_each(job, samples, label="Members", n_jobs=self.n_jobs, may_spread=True)
        # The same warning from each member is worth hearing once.
        replay_warnings([replace(attempts[0], warnings=sum((a.warnings for a in attempts), ()))])
        for one in attempts[: self.members]:
            raise_if_all_failed([one])
        made = [one.value for one in attempts if one.value is not None]
        members = tuple(member for member, _ in made if member is not None)
        noise = np.nan
        if training.classes is None:
            raise_if_all_failed(attempts if self.bootstrap else attempts[self.members :])
            _warn_of_failures([one.error for one in attempts if one.error is not None])
            weights, are_counts = noise_weights(training)
            residuals = [found for _, found in made if found is not None]
            noise = noise_scale(residuals, weights, self.members, are_counts).factor
        models, numbers = tuple(one.native for one in members), tuple(range(1, self.members + 1))
        fitted = FittedEstimators(models, training.classes, numbers, members, noise)
        self._warn_if_alike(fitted, training)
        return replace(fitted, bootstrapped=self.bootstrap)

    def __repr__(self) -> str:
        return f"<model: {self.name}>"

    def _samples(self, training: TrainingSet) -> list[tuple[int, Ints]]:
        """Each fit's number, and how often it uses each row. Groups and copies stay together."""
        # One group alone cannot be divided, so its rows are.
        owner = training.units.codes if len(training.units) > 1 else distinct_rows(training)[1]
        n, random = int(owner.max()) + 1, generator(training.seed, Purpose.METHOD)
        if self.bootstrap:
            refuse_bootstrap_of_counts(training)
            draws = (random.integers(n, size=n) for _ in range(self.members))
            return list(enumerate(np.bincount(draw, minlength=n)[owner] for draw in draws))
        counts = [np.ones(len(owner), np.intp)] * self.members
        if training.classes is None:
            for held_out in held_out_sets(n, 1 / _FOLDS, _FOLDS, random):
                counts += [np.isin(owner, held_out, invert=True).astype(np.intp)] * 2
        return list(enumerate(counts))

    def _fit_one(
        self, training: TrainingSet, sample: tuple[int, Ints]
    ) -> tuple[FittedModel | None, Residuals | None]:
        """The fit if it is a member, and its residuals on any distinct rows that it left out."""
        number, counts = sample
        rows, first = np.repeat(np.arange(len(counts)), counts), distinct_rows(training)[0]
        left_out = np.flatnonzero(counts[first] == 0)
        own = replace(training.take(rows), seed=model_seed(training.seed, number))
        fitted = self.base.fit(own)
        if training.classes is not None and "prob" not in fitted.types(training.outcome):
            raise TidyuqError(
                f"An ensemble averages probabilities, but {self.base.name} gives none. Choose a "
                "classifier with `predict_proba`."
            )
        member = fitted if number < self.members else None
        if training.classes is not None or not len(left_out):
            return member, None
        errors = training.y[first[left_out]] - fitted.predict(training.take(first[left_out]).x)
        return member, (left_out, errors, np.ones(len(left_out)))

    def _warn_if_alike(self, fitted: FittedEstimators, training: TrainingSet) -> None:
        if self.bootstrap:
            return
        # Trees can agree on every training row and differ elsewhere, so the columns are shuffled.
        others = fitted.outputs(_shuffled(training.x, generator(training.seed, Purpose.METHOD)))
        first = next(others)
        alike = all(np.allclose(first, other, rtol=1e-12, atol=0) for other in others)
        # On classes that lie well apart, different members agree too.
        if alike and not np.isin(first, (0, 1)).all():
            warn(
                f"The seed makes no difference to {self.base.name} here, so the members are alike "
                "and show no model uncertainty. Use `bootstrap=True`."
            )


def ensemble(
    estimator: Any,
    *,
    members: int = 10,
    bootstrap: bool = False,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> SeededEnsemble:
    """An ensemble of a scikit-learn model, for `workflow`. It does not need PyTorch.

    Its fits have the same outputs as those of `deep_ensemble`. The noise variance is one number,
    the ensemble's squared error on held-out rows: those out of bag, or without `bootstrap`, those
    of ten further fits on five folds. That error includes the model's own, so intervals are on the
    wide side where the members differ much. Sampling and frequency weights count in it, and
    importance weights do not.

    Parameters
    ----------
    estimator
        An estimator or pipeline. Each member sets every ``random_state`` in it anew.
    members : int
        The number of fits to average.
    bootstrap : bool
        Whether each member fits its own bootstrap sample. A model with no seed needs this. It
        refuses frequency weights.
    seed : int, optional
        By default, the seed of `Workflow.fit` or `fit_resamples`.
    n_jobs : int, optional
        The number of workers. By default they start only when the work repays it.

    Returns
    -------
    SeededEnsemble

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.tree import ExtraTreeRegressor
    >>> data = tq.datasets.concrete()
    >>> trees = tq.ensemble(ExtraTreeRegressor(), members=20)
    >>> fit = tq.workflow("compressive_strength ~ .", trees).fit(data, seed=1)
    >>> fit.predict(data, type="variance").columns.tolist()
    ['.pred', '.var_model', '.var_noise', '.var_total']
    """
    base = adapt(estimator)
    if not isinstance(base, SklearnModel):
        raise TidyuqError(
            f"`estimator` must be a scikit-learn estimator or pipeline, not {base.name}. To refit "
            "another model on bootstrap samples, use `tq.bootstraps` and `tq.fit_resamples`."
        )
    base.check_refits()
    seeded = base.with_fresh_seeds()
    if not check_instance(bootstrap, bool, "bootstrap", "True or False") and not seeded:
        raise TidyuqError(
            f"`estimator` is {base.name}, which has no `random_state`, so its members would be "
            f"alike with `bootstrap={show(bootstrap)}`. Use `bootstrap=True`."
        )
    return SeededEnsemble(
        seeded or base,
        check_count(members, "members", least=2),
        bootstrap,
        None if seed is None else resolve_seed(seed),
        n_jobs,
    )


def _shuffled(x: Any, random: np.random.Generator) -> Any:
    """Some rows, each of whose values comes from a row of its own."""
    rows = random.integers(len(x), size=(_ROWS_COMPARED, x.shape[1]))
    if isinstance(x, np.ndarray):
        return np.take_along_axis(x, rows, axis=0)
    table = Table.of(x)
    own_rows = zip(table.names, rows.T, strict=True)
    return table.backend.build({name: table.series(name, own) for name, own in own_rows})


def _warn_of_failures(errors: list[Exception]) -> None:
    if errors:
        warn(
            f"The noise variance rests on fewer rows, because {counted(len(errors), 'fit')} on "
            f"folds of the data failed. The first error: {type(errors[0]).__name__}: {errors[0]}"
        )
