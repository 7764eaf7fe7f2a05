"""tidyuq's own models: plain maximum likelihood, with standard errors."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from tidyuq._core.checks import counted
from tidyuq._core.errors import TidyuqError, warn
from tidyuq._core.objects import Floats, Pipeable
from tidyuq._linear.absorbed import AbsorbedRegression, AbsorbedSolution, LevelCoordinates
from tidyuq._linear.basis import Coordinates, linear_predictor
from tidyuq._linear.families import BINOMIAL, GAUSSIAN, POISSON, Binomial, Family, Gaussian, Poisson
from tidyuq._linear.goodness import least_squares_measures, likelihood_measures
from tidyuq._linear.regression import Regression
from tidyuq._linear.solutions import Solution
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.models.coefficients import Coefficients, event_of
from tidyuq.models.distribution import DistributionOfRows, linear_distributions, pearson_dispersion
from tidyuq.models.protocol import FittedModel, Model, OutcomeFamily, TrainingSet
from tidyuq.models.solver import LinearSolver, solve_weighted
from tidyuq.predictions import Estimates, Mode, Outcome, PredictionType

NO_MAXIMUM = (
    "The likelihood has no maximum: some predictors separate the outcomes perfectly, so their "
    "coefficients are arbitrarily large. Merge rare levels, or use a penalised model."
)


@dataclass(frozen=True, repr=False)
class Glm(Model, Pipeable):
    """An unpenalised generalised linear model with its canonical link."""

    function: str
    likelihood: Family

    @property
    def name(self) -> str:
        return f"{self.function}()"

    @property
    def mode(self) -> Mode:
        return "classification" if isinstance(self.likelihood, Binomial) else "regression"

    @property
    def accepts_weights(self) -> bool:
        return True

    @property
    def accepts_offset(self) -> bool:
        return True

    @property
    def accepts_sparse(self) -> bool:
        return True

    @property
    def parameter_names(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        return self.name

    def _outcomes(self, training: TrainingSet) -> Floats:
        y = training.events(self.name) if self.mode == "classification" else training.y
        if isinstance(self.likelihood, Poisson) and y.min() < 0:
            raise TidyuqError(
                f"{self.name} needs counts, but the outcome holds {y.min():g}. Use linear_reg()."
            )
        if not training.coefficient_names:
            raise TidyuqError("The formula has neither terms nor an intercept. Add one.")
        return y

    def _regression(self, training: TrainingSet) -> Regression:
        y = self._outcomes(training)
        return Regression(
            training.x, y, self.likelihood, training.intercept, has_offset=training.has_offset
        )

    def _solution(self, training: TrainingSet) -> Solution | AbsorbedSolution:
        if training.encoder is None or not training.encoder.is_sparse:
            return solve_weighted(self._regression(training), training)
        y, dummies = self._outcomes(training), training.encoder.absorbable(len(training.y))
        absorbed = AbsorbedRegression(
            training.x, y, self.likelihood, training.intercept, dummies, training.has_offset
        )
        return solve_weighted(absorbed, training)

    def fit(self, training: TrainingSet) -> FittedGlm:
        solution = self._solution(training)
        if not solution.converged:
            warn(NO_MAXIMUM)
        return self._fitted(solution, training)

    def solver(self, frame: ModelFrame) -> LinearSolver | None:
        return LinearSolver.of(frame, self._regression, self._fitted)

    def _fitted(self, solution: Solution | AbsorbedSolution, training: TrainingSet) -> FittedGlm:
        y, rank, intercept = self._outcomes(training), solution.coordinates.rank, training.intercept
        weights = np.ones(len(y)) if training.weights is None else training.weights
        if training.needs_sandwich:
            weights = weights / weights.mean()
        eta = linear_predictor(training.x, solution.coefficients, intercept)
        if isinstance(self.likelihood, Gaussian):
            offset = linear_predictor(training.x, 0 * solution.coefficients, intercept)
            measures = least_squares_measures(y - offset, y - eta, weights, rank, intercept)
        else:
            measures = likelihood_measures(self.likelihood, y, eta, weights, rank)
        dispersion, names = None, training.coefficient_names
        if isinstance(self.likelihood, Poisson):
            means, share_free = self.likelihood.mean(eta), float(1 - rank / weights.sum())
            dispersion = pearson_dispersion(y, means, 1, weights, share_free)
        return FittedGlm(self, names, training.outcome, solution, measures, dispersion)


@dataclass(frozen=True, eq=False, repr=False)
class FittedGlm(FittedModel, Pipeable):
    """A fitted `linear_reg`, `logistic_reg` or `poisson_reg`. Read it with `tidy`."""

    specification: Glm
    names: list[str]
    outcome: Outcome
    solution: Solution | AbsorbedSolution
    goodness: dict[str, float] = field(default_factory=dict)
    count_dispersion: float | None = None
    """For counts, their variance over their mean, which the likelihood takes to be 1."""

    @property
    def family(self) -> OutcomeFamily:
        return "poisson" if isinstance(self.specification.likelihood, Poisson) else "normal"

    def types(self, outcome: Outcome) -> tuple[PredictionType, ...]:
        return outcome.types

    def predict(self, x: Floats) -> Floats:
        return self.specification.likelihood.mean(self._linear_predictor(x))

    def estimates(
        self, x: Floats, outcome: Outcome, types: Collection[PredictionType]
    ) -> Estimates:
        return glm_estimates(
            self._linear_predictor(x), self.specification.likelihood, outcome, types
        )

    def coefficients(self) -> Coefficients:
        solution = self.solution
        return Coefficients(
            self.names,
            solution.coefficients,
            solution.std_errors,
            solution.residual_df if self._is_least_squares else float("inf"),
            event_of(self.outcome),
        ).only(solution.coordinates.estimable)

    def measures(self) -> dict[str, float]:
        return self.goodness

    @property
    def design_coordinates(self) -> Coordinates | LevelCoordinates:
        return self.solution.coordinates

    def distributions(self, *, of_mean: bool) -> DistributionOfRows | None:
        family, counts = self.specification.likelihood, self.count_dispersion
        return linear_distributions(self.solution, family, of_mean=of_mean, count_dispersion=counts)

    def __repr__(self) -> str:
        return f"<fitted {self.specification.name} with {counted(len(self.names), 'coefficient')}>"

    @property
    def _is_least_squares(self) -> bool:
        return isinstance(self.specification.likelihood, Gaussian)

    def _linear_predictor(self, x: Floats) -> Floats:
        return linear_predictor(x, self.solution.coefficients, self.solution.coordinates.intercept)


def glm_estimates(
    eta: Floats, likelihood: Family, outcome: Outcome, types: Collection[PredictionType]
) -> Estimates:
    """Predictions of these types, from the linear predictor."""
    found = outcome.estimates(likelihood.mean(eta), with_class="class" in types) | {"score": eta}
    return {kind: found[kind] for kind in types}


def linear_reg() -> Glm:
    """Least squares, with standard errors. Resamples are fitted together, in blocks.

    The fit does not depend on the predictors' units. Collinear terms get no coefficient, and
    predictions then use the solution of least norm.

    Examples
    --------
    >>> import tidyuq as tq
    >>> line = tq.workflow("compressive_strength ~ cement", tq.linear_reg())
    >>> fit = line.fit(tq.datasets.concrete())
    >>> tq.tidy(fit)[["term", "estimate", "std.error"]].round(3)
              term  estimate  std.error
    0  (Intercept)    13.443      1.297
    1       cement     0.080      0.004
    """
    return Glm("linear_reg", GAUSSIAN)


def logistic_reg() -> Glm:
    """Logistic regression with no penalty. Coefficients are log-odds of the event.

    Examples
    --------
    >>> import tidyuq as tq
    >>> fit = tq.workflow("Attrition ~ OverTime", tq.logistic_reg()).fit(tq.datasets.attrition())
    >>> tq.tidy(fit)[["term", ".event", "estimate"]].round(3)
                  term .event  estimate
    0      (Intercept)    Yes    -2.150
    1  OverTime[T.Yes]    Yes     1.327
    """
    return Glm("logistic_reg", BINOMIAL)


def poisson_reg() -> Glm:
    """Poisson regression for counts, with a log link and no penalty.

    Examples
    --------
    >>> import tidyuq as tq
    >>> counts = tq.workflow("NumCompaniesWorked ~ Age", tq.poisson_reg())
    >>> tq.tidy(counts.fit(tq.datasets.attrition()))["term"].tolist()
    ['(Intercept)', 'Age']
    """
    return Glm("poisson_reg", POISSON)
