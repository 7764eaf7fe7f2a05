"""Tables, outcomes, formulas, models, workflows and fits."""

from dataclasses import replace
from typing import Any

from tidyuq._core.attempts import Attempt
from tidyuq._core.errors import TidyuqError, TidyuqWarning
from tidyuq._frames import Labels, Table
from tidyuq._linear.basis import Coordinates, Span
from tidyuq._linear.families import Binomial, Gaussian, Poisson
from tidyuq._linear.solutions import Solution
from tidyuq.formula.design import Design
from tidyuq.formula.encoding import Encoded, Encoder, RawColumns
from tidyuq.formula.layout import Part, Term
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.formula.parse import Factor, Formula, Variables
from tidyuq.formula.training_rows import TrainingRows
from tidyuq.models.adapt import adapt
from tidyuq.models.boosting.fitted import FittedBooster, library_of
from tidyuq.models.coefficients import Coefficients
from tidyuq.models.ensembles.holdout import NoiseScale
from tidyuq.models.ensembles.networks import DeepEnsemble, History, McDropout
from tidyuq.models.ensembles.seeded import FittedEstimators, SeededEnsemble
from tidyuq.models.glm import FittedGlm, Glm
from tidyuq.models.prefit_inputs import OtherColumn
from tidyuq.models.protocol import Model
from tidyuq.models.sklearn.columns import _PandasColumns
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inner_cv import CopiesTogether
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.models.statsmodels.model import FittedStatsmodels, StatsmodelsModel
from tidyuq.models.statsmodels.prefit import FormulaColumns
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.outcome import Numeric, Outcome
from tidyuq.predictions.weights import Weights
from tidyuq.storage.pickles.upgrades import alias, moved, rebuilt, record, upgrades
from tidyuq.workflows.fit import Fit, FittedWorkflow
from tidyuq.workflows.prepared import PreparedWorkflow
from tidyuq.workflows.workflow import Workflow, workflow

alias("errors.TidyuqError", TidyuqError)
alias("errors.TidyuqWarning", TidyuqWarning)
moved("_frames.table.Table", Table)
moved("_frames.labels.Labels", Labels)
moved("_parallel.attempts.Attempt", Attempt)
moved("metrics.classes.Classes", Classes)

moved("fitting.variables.Variables", Variables)
moved("fitting.formula.parse.Formula", Formula)
moved("fitting.formula.parse.Factor", Factor)
moved("fitting.formula.design._Part", Part)
moved("fitting.formula.design._Term", Term)
moved("fitting.encoding.RawColumns", RawColumns, takes_missing="takes_gaps")
moved("fitting.models.sklearn_columns._PandasColumns", _PandasColumns, takes_missing="takes_gaps")
moved("fitting.prefit_inputs._FormulaColumns", FormulaColumns, takes_missing="takes_gaps")
record("fitting.encoding.Encoded")

alias("_kernels.families.Gaussian", Gaussian)
alias("_kernels.families.Binomial", Binomial)
alias("_kernels.families.Poisson", Poisson)
moved("_kernels.basis.Span", Span)
moved("_kernels.basis.Coordinates", Coordinates)
moved("_kernels.solutions.Solution", Solution)
moved("fitting.models.base.Coefficients", Coefficients)
moved("fitting.models.glm.Glm", Glm, likelihood="family")
moved("fitting.models.inner_cv.CopiesTogether", CopiesTogether)
moved("fitting.models.statsmodels_model.StatsmodelsModel", StatsmodelsModel)

moved("ensembles.seeded.SeededEnsemble", SeededEnsemble)
moved("ensembles.seeded.TrainedEstimators", FittedEstimators)
moved("ensembles.deep.DeepEnsemble", DeepEnsemble)
moved("ensembles.dropout.McDropout", McDropout)
moved("ensembles.history.History", History)
moved("ensembles.holdout.NoiseScale", NoiseScale)


class EveryOtherColumn(OtherColumn):
    """All columns but the outcome, which 0.4.0 gave to a prefitted model that names none."""

    def encode(self, table: Table) -> Encoded:
        names = [one for one in table.names if one != self.outcome and not str(one).startswith(".")]
        if len(names) < 2:
            return super().encode(table)
        return RawColumns(columns=tuple(names), terms=(), backend=table.backend).encode(table)


def weighting_of(table: Table, column: Any) -> Weights | None:
    """0.4.0 took whole numbers for counts of rows."""
    weights = Weights.of(column, table)
    return replace(weights, kind="frequency") if weights and weights.kind == "whole" else weights


@upgrades("fitting.outcome.Outcome")
def _outcome(old: Any) -> Outcome:
    if old.classes is None:
        return Numeric(transform=old.transform, column=old.name)
    return rebuilt(Classes, old.classes, column=old.name)


@upgrades("fitting.formula.design.Design")
def _design(old: Any) -> Design:
    # Which kind of time a column held was not recorded, so such a column goes unchecked.
    units = {name: None for name, is_time in old.is_time.items() if not is_time}
    return rebuilt(Design, old, units=units)


@upgrades("fitting.prefit_inputs._OtherColumns")
def _other_columns(old: Any) -> Encoder:
    kind = OtherColumn if old.has_one_input else EveryOtherColumn
    return kind(outcome=old.outcome, as_frame=not old.has_one_input)


@upgrades("fitting.models.glm.FittedGlm")
def _fitted_glm(old: Any) -> FittedGlm:
    return rebuilt(FittedGlm, old, outcome=old.classes or Numeric())


@upgrades("fitting.models.sklearn_trained.TrainedSklearn")
def _fitted_sklearn(old: Any) -> FittedSklearn:
    # Only its own adapter knows a booster's objective, which says whether it predicts counts.
    is_booster = old.classes is None and library_of(unwrap(old.model)[1])
    return rebuilt(FittedBooster if is_booster else FittedSklearn, old)


@upgrades("fitting.models.sklearn_model.SklearnModel")
def _sklearn_model(old: Any) -> Model:
    return adapt(old.estimator)


@upgrades("fitting.models.statsmodels_model.TrainedStatsmodels")
def _fitted_statsmodels(old: Any) -> FittedStatsmodels:
    weighting = Weights(column=None, kind="frequency") if old.has_frequencies else None
    return rebuilt(FittedStatsmodels, old, weighting=weighting)


@upgrades("fitting.workflow.Workflow")
def _workflow(old: Any) -> Workflow:
    return workflow(getattr(old.formula, "text", old.formula), old.model, event=old.event)


@upgrades("fitting.fit.Fit")
def _fit(old: Any) -> Fit:
    fitted, hashes, rows = old.trained, old.training_rows, None
    if hashes is not None:
        # The outcomes were not kept. Distinct ones keep the refusal of these rows for calibration.
        rows = TrainingRows.of(hashes, outcomes=hashes)
        if isinstance(fitted, FittedSklearn):
            fitted = replace(fitted, n_rows=len(hashes))
    return Fit(rebuilt(FittedWorkflow, old, fitted=fitted, training_rows=rows))


@upgrades("fitting.problem.Problem")
def _problem(old: Any) -> PreparedWorkflow:
    frame = rebuilt(ModelFrame, old, weighting=weighting_of(old.table, old.weights_name))
    return rebuilt(PreparedWorkflow, old, frame=frame)
