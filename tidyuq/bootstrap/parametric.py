"""Bootstraps that keep the predictors and draw new outcomes from a fitted model."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tidyuq._checks import check_choice, check_count
from tidyuq._frames import Frame, Name, Table
from tidyuq._objects import Floats, Ints
from tidyuq._random import Purpose, generator
from tidyuq.bootstrap.draws import Noise
from tidyuq.bootstrap.noise import noise_of
from tidyuq.errors import warn
from tidyuq.predictions import Classes, Numeric, Outcome
from tidyuq.resampling.resamples import Resamples, split_table
from tidyuq.resampling.scheme import Altering
from tidyuq.resampling.seeds import scheme_seed
from tidyuq.workflows.workflow import Workflow, check_workflow, prepare

_NOTABLE_SHARE = 0.02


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

    def draw(self, number: int) -> Floats:
        """A split's outcomes on the model's scale, or its class codes."""
        return self.noise.draw(generator(self.seed, Purpose.RESAMPLES, number))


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
