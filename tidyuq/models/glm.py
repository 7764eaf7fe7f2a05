"""tidyuq's own models: plain maximum likelihood, with standard errors."""

from collections.abc import Collection
from dataclasses import dataclass

from tidyuq._checks import counted
from tidyuq._kernels.basis import linear_predictor
from tidyuq._kernels.families import (
    BINOMIAL,
    GAUSSIAN,
    POISSON,
    Binomial,
    Family,
    Gaussian,
    Poisson,
)
from tidyuq._kernels.regression import Regression
from tidyuq._kernels.solutions import Solution
from tidyuq._objects import Floats, Pipeable
from tidyuq.errors import TidyuqError, warn
from tidyuq.models.predicting import binary_estimates
from tidyuq.models.protocol import Coefficients, FittedModel, Model, TrainingSet
from tidyuq.predictions.classes import Classes
from tidyuq.predictions.outcome import Mode
from tidyuq.predictions.predictions import Estimates, PredictionType

NO_MAXIMUM = (
    "The likelihood has no maximum: some predictors separate the outcomes perfectly, so their "
    "coefficients are arbitrarily large. Merge rare levels, or use a penalised model."
)


def no_noise_left(residual_df: float) -> str:
    """Why a fit without residual degrees of freedom has no estimate of its noise."""
    rescale = "`weights` count rows, so rescale any to sum to the number of rows observed."
    if residual_df < 0:  # only weights can count fewer rows than the rank
        return (
            "The weights sum to less than the number of coefficients, so nothing is left to "
            f"estimate the noise from. {rescale}"
        )
    return (
        "The model has as many free coefficients as rows, so nothing is left to estimate the "
        f"noise from. Use fewer terms, or a penalised model with `int_conformal_cv`. {rescale}"
    )


@dataclass(frozen=True, repr=False)
class Glm(Model, Pipeable):
    """An unpenalised generalised linear model with its canonical link."""

    function: str
    family: Family

    @property
    def name(self) -> str:
        return f"{self.function}()"

    @property
    def mode(self) -> Mode:
        return "classification" if isinstance(self.family, Binomial) else "regression"

    @property
    def is_kernel(self) -> bool:
        return True

    def __repr__(self) -> str:
        return self.name

    def as_regression(self, training: TrainingSet) -> Regression:
        y = training.events(self.name) if self.mode == "classification" else training.y
        if isinstance(self.family, Poisson) and y.min() < 0:
            raise TidyuqError(
                f"{self.name} needs counts, but the outcome holds {y.min():g}. Use linear_reg()."
            )
        if not training.coefficient_names:
            raise TidyuqError("The formula has neither terms nor an intercept. Add one.")
        return Regression(training.x, y, self.family, training.intercept)

    def fit(self, training: TrainingSet) -> "FittedGlm":
        solution = self.as_regression(training).solve(training.weights)
        if not solution.converged:
            warn(NO_MAXIMUM)
        return FittedGlm(self, solution, training.coefficient_names, training.classes)


@dataclass(frozen=True, eq=False, repr=False)
class FittedGlm(FittedModel, Pipeable):
    """A fitted `linear_reg`, `logistic_reg` or `poisson_reg`. Read it with `tidy`."""

    specification: Glm
    solution: Solution
    names: list[str]
    classes: Classes | None

    @property
    def may_overwrite(self) -> bool:
        return False

    @property
    def model(self) -> "FittedGlm":
        return self

    @property
    def types(self) -> tuple[PredictionType, ...]:
        return ("numeric",) if self.classes is None else ("class", "prob", "score")

    def predict(self, x: Floats, types: Collection[PredictionType]) -> Estimates:
        solution = self.solution
        eta = linear_predictor(x, solution.coefficients, solution.coordinates.intercept)
        return glm_estimates(eta, self.specification.family, self.classes)

    def coefficients(self) -> Coefficients:
        solution = self.solution
        is_gaussian = isinstance(self.specification.family, Gaussian)
        return Coefficients(
            self.names,
            solution.coefficients,
            solution.std_errors,
            solution.residual_df if is_gaussian else float("inf"),
            None if self.classes is None else self.classes.event_name,
        ).only(solution.coordinates.estimable)

    def __repr__(self) -> str:
        return f"<fitted {self.specification.name} with {counted(len(self.names), 'coefficient')}>"


def glm_estimates(eta: Floats, family: Family, classes: Classes | None) -> Estimates:
    """Every type of prediction, from linear predictors of any shape."""
    if classes is None:
        return {"numeric": family.mean(eta)}
    return {**binary_estimates(family.mean(eta), classes), "score": eta}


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
