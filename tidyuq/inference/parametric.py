"""Bootstraps that keep the predictors and draw new outcomes from a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from tidyuq._core.attempts import replay_warnings
from tidyuq._core.checks import check_choice, check_count, counted, show
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Array, Floats, Ints
from tidyuq._core.parallel import run_each
from tidyuq._core.seeds import Purpose, generator, model_seed
from tidyuq._frames import Frame, Name, Table
from tidyuq._linear.regression import Regression
from tidyuq.predictions import Classes, Numeric, Outcome
from tidyuq.resampling.scheme import Altering, scheme_seed
from tidyuq.resampling.schemes.folds import deal
from tidyuq.resampling.table.resamples import Resamples, split_table
from tidyuq.workflows.prepared import PreparedWorkflow
from tidyuq.workflows.workflow import Workflow, check_workflow, prepare, refuse_steps

_FOLDS = 10
# A warning comes if more than this share of the drawn outcomes are impossible.
_NOTABLE_SHARE = 0.02

Noise = Callable[[Generator], Array]
"""Draws an outcome, or a class code, for each row that the model was fitted on."""


def _draw_classes(cumulative: Floats, random: Generator) -> Ints:
    """`cumulative` has each row's probabilities, summed up to every class but the last."""
    return np.asarray((random.random((len(cumulative), 1)) >= cumulative).sum(axis=1))


def _draw_normal(means: Floats, sd: float, random: Generator) -> Floats:
    return means + sd * random.standard_normal(len(means))


def _draw_poisson(means: Floats, random: Generator) -> Ints:
    return random.poisson(means)


def _draw_gamma(means: Floats, dispersion: float, random: Generator) -> Floats:
    return means * random.gamma(1 / dispersion, dispersion, len(means))


def _draw_residuals(means: Floats, residuals: Floats, random: Generator) -> Floats:
    """Any row's residual may go to any other (Davison and Hinkley 1997, algorithm 6.1)."""
    return np.asarray(means + random.choice(residuals, len(means)))


def _draw_wild(means: Floats, residuals: Floats, random: Generator) -> Floats:
    """Each row keeps its own residual, with a random sign (Davidson and Flachaire 2008)."""
    signs = 2 * random.integers(0, 2, len(means), np.int8) - 1
    return np.asarray(means + signs * residuals)


def noise_of(prepared: PreparedWorkflow, rows: Ints, method: str, seed: int) -> Noise:
    """Fit the model on `rows`, and find how outcomes scatter around it."""
    fit = prepared.fit(rows, model_seed(seed))
    frame, family, name = prepared.frame, fit.fitted.family, prepared.model.name
    is_classifier = frame.outcome.mode == "classification"
    if method != "parametric" and (is_classifier or family in ("poisson", "gamma")):
        raise TidyuqError(
            f"`method={show(method)}` adds residuals to means, which gives outcomes that {name} "
            'cannot have. Use `method="parametric"`, or `bootstraps`.'
        )
    if is_classifier:
        if "prob" not in fit.types:
            raise TidyuqError(
                f"{name} gives no probabilities to draw classes from. Use a model that does."
            )
        probabilities = fit.estimates_in(frame, rows, ["prob"])["prob"]
        return partial(_draw_classes, probabilities.cumsum(axis=1)[:, :-1])
    if family is None and method == "parametric":
        raise TidyuqError(
            f'`method="parametric"` draws normal, Poisson, gamma or class outcomes, and {name} '
            'models none of these. Use `method="residual"` or `"wild"`, or `bootstraps`.'
        )
    means, y = fit.estimates_in(frame, rows, ["numeric"])["numeric"], frame.y[rows]
    if family == "poisson":
        return partial(_draw_poisson, means)
    if family == "gamma":
        held_out = _held_out_means(prepared, rows, seed)
        return partial(_draw_gamma, means, float(np.mean((y / held_out - 1) ** 2)))
    residuals, freedom = _residuals(prepared, rows, means, seed)
    if method == "wild":
        return partial(_draw_wild, means, residuals)
    if method == "residual":
        informative = residuals[freedom > 0]
        return partial(_draw_residuals, means, informative - informative.mean())
    return partial(_draw_normal, means, float(np.sqrt(np.average(residuals**2, weights=freedom))))


def _residuals(
    prepared: PreparedWorkflow, rows: Ints, means: Floats, seed: int
) -> tuple[Floats, Floats]:
    """Residuals as large as the errors, and each one's share of a degree of freedom.

    A model's own residuals are too small. Leverages correct that exactly for least squares; any
    other model, which may fit its own rows perfectly, is cross-validated.
    """
    y, x = prepared.frame.y[rows], prepared.frame.encoded.x
    if isinstance(x, np.ndarray) and x.shape[1] <= len(rows) and np.isfinite(x[rows]).all():
        encoder = prepared.frame.encoder
        line = Regression(x[rows], y, intercept=encoder.intercept, has_offset=encoder.has_offset)
        basis = line.basis.vectors
        fitted = (basis @ line.less_offset(y)) @ basis
        if np.allclose(fitted, line.less_offset(means), rtol=1e-9, atol=1e-7 * y.std()):
            freedom = 1 - np.einsum("ij,ij->j", basis, basis)
            freedom[freedom < 1e-8] = 0  # a row that decides its own fit shows nothing of the noise
            if not freedom.any():
                raise TidyuqError(
                    f"The model fits its {counted(len(rows), 'row')} exactly, which leaves no "
                    "residuals to draw from. Use fewer terms, or more rows."
                )
            return (y - means) / np.sqrt(np.where(freedom > 0, freedom, np.inf)), freedom
    return y - _held_out_means(prepared, rows, seed), np.ones(len(rows))


def _held_out_means(prepared: PreparedWorkflow, rows: Ints, seed: int) -> Floats:
    v = min(_FOLDS, len(rows))
    folds = deal(generator(seed, Purpose.METHOD).permutation(len(rows)), v)
    job = partial(_predict_fold, prepared, rows, folds, seed)
    attempts = run_each(job, range(v), label="Fitting", may_spread=True)
    means = np.empty(len(rows))
    for fold, one in enumerate(attempts):
        if one.error is not None:
            raise TidyuqError(
                "The size of the noise is found by cross-validation, in which a fit failed with "
                f"{type(one.error).__name__}: {one.error}"
            ) from one.error
        means[folds == fold] = one.value
    replay_warnings(attempts)
    return means


def _predict_fold(
    prepared: PreparedWorkflow, rows: Ints, folds: Ints, seed: int, fold: int
) -> Floats:
    fit = prepared.fit(rows[folds != fold], model_seed(seed, fold), is_part=True)
    return fit.estimates_in(prepared.frame, rows[folds == fold], ["numeric"])["numeric"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulated(Altering):
    """The rows that the model was fitted on get new outcomes. The others keep theirs."""

    seed: int
    outcome: Outcome
    noise: Noise
    rows: Ints
    observed: Floats
    examples: Ints
    """One row of each class, whose value stands for it in the column's own dtype."""

    def sources(self, number: int) -> Ints:
        sources = np.arange(self.n_rows)
        sources[self.rows] = self.examples[self.draw(number)]
        return sources

    def replacements(self, table: Table, number: int) -> dict[Name, Any]:
        if isinstance(self.outcome, Classes):
            return super().replacements(table, number)
        return {self.outcome.column: self.altered_numbers(self.observed, number)}

    def altered_numbers(self, values: Floats, number: int) -> Floats:
        if isinstance(self.outcome, Classes):
            return super().altered_numbers(values, number)
        drawn = self.outcome.to_own_units(self.draw(number))
        if len(self.rows) == self.n_rows:
            return drawn
        values = values.copy()
        values[self.rows] = drawn
        return values

    def draw(self, number: int) -> Array:
        """A split's outcomes on the model's scale, or its class codes."""
        return self.noise(generator(self.seed, Purpose.RESAMPLES, number))


def parametric_bootstraps(
    data: Frame,
    workflow: Workflow,
    times: int = 1000,
    *,
    method: Literal["parametric", "residual", "wild"] = "parametric",
    seed: int | None = None,
) -> Resamples:
    """Fit a model once, then keep the predictors and draw new outcomes from it.

    This suits a designed experiment, or a small sample in which resampling rows would lose a rare
    level. It trusts the model's form, which `bootstraps` does not. There is no assessment set.

    Residuals are on the model's scale. Those of least squares are corrected for leverage; those
    of any other model come from 10-fold cross-validation, since its own would be too small.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    workflow : Workflow
        The model that generates the outcomes.
    times : int
        The number of resamples.
    method : {"parametric", "residual", "wild"}
        ``"parametric"`` draws from the model's distribution: classes by their probabilities,
        Poisson or gamma outcomes for such models, and otherwise normal noise. ``"residual"`` adds
        resampled residuals to the means, so the noise may have any shape. ``"wild"`` gives each
        row's own residual a random sign, so its size may differ from row to row.
    seed : int, optional
        Drawn once if not given.

    Returns
    -------
    Resamples

    Examples
    --------
    >>> import tidyuq as tq
    >>> line = tq.workflow("compressive_strength ~ cement", tq.linear_reg())
    >>> boots = tq.parametric_bootstraps(tq.datasets.concrete(), line, method="wild", seed=1)
    >>> tq.analysis(boots["splits"][0]).shape
    (1030, 9)
    """
    table, workflow = Table.of(data, keep=True), check_workflow(workflow)
    method = check_choice(method, "method", ["parametric", "residual", "wild"])
    times, seed = check_count(times, "times"), scheme_seed(seed)
    refuse_steps(workflow, "parametric_bootstraps")
    prepared = prepare(workflow, table)
    outcome, rows = prepared.frame.outcome, np.flatnonzero(prepared.frame.usable)
    observed = outcome.observed(table)
    classes = range(len(outcome)) if isinstance(outcome, Classes) else ()
    scheme = Simulated(
        title=f"{method.capitalize()} bootstrap sampling from {prepared.description}",
        kind="bootstrap",
        n_rows=len(table),
        n_splits=times,
        prefix="Bootstrap",
        seed=seed,
        unit="model",
        altered=(outcome.column,),
        outcome=outcome,
        noise=noise_of(prepared, rows, method, seed),
        rows=rows,
        observed=observed,
        examples=np.array([np.argmax(observed == code) for code in classes], np.intp),
    )
    if isinstance(outcome, Numeric) and outcome.transform is not None:
        _warn_of_impossible_draws(outcome, scheme.draw(0))
    return split_table(table, scheme)


def _warn_of_impossible_draws(outcome: Numeric, drawn: Floats) -> None:
    share = np.mean(~np.isclose(outcome.to_model_scale(outcome.to_own_units(drawn)), drawn))
    if share > _NOTABLE_SHARE:
        warn(
            f"About {share:.0%} of the values drawn for {outcome.transform}({outcome.column}) are "
            "impossible and move to the nearest possible one, which biases the refits. Use "
            "`poisson_reg` for counts, or `bootstraps`."
        )
