"""statsmodels model classes and their results."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Name, Table, backend_named
from tidyuq._linear.basis import Coordinates, orthogonalise
from tidyuq.models.coefficients import CONSTANTS, INTERCEPT, Coefficients
from tidyuq.models.distribution import DistributionOfRows
from tidyuq.models.protocol import (
    FittedModel,
    Model,
    OutcomeFamily,
    TrainingSet,
    check_parameters,
    split_offset,
)
from tidyuq.models.statsmodels.classes import (
    are_proportions,
    argument_names,
    derives_from,
    families,
    predicts_classes,
    split_arguments,
)
from tidyuq.models.statsmodels.parameters import as_named
from tidyuq.models.statsmodels.rows import can_lose_rows, without_rows
from tidyuq.predictions import Classes, Mode, Weights

type Inflation = Literal["constant", "same", "own"]
"""What a zero-inflated model's zeros depend on: nothing, its counts' predictors, or others."""

_MEASURES = {
    "r.squared": "rsquared",
    "adj.r.squared": "rsquared_adj",
    "logLik": "llf",
    "AIC": "aic",
    "BIC": "bic",
    "deviance": "deviance",
    "df.residual": "df_resid",
    "nobs": "nobs",
}
_FAMILIES: dict[str, OutcomeFamily] = {"Gaussian": "normal", "Poisson": "poisson", "Gamma": "gamma"}
# Scaling p columns worsens this ratio by at most √p, which leaves it above `orthogonalise`'s limit.
_CLEAR_RANK = 1e-5


@dataclass(frozen=True, eq=False)
class StatsmodelsModel(Model):
    """A model class, with any arguments that `functools.partial` has bound."""

    constructor: partial[Any]
    of_proportions: bool = False

    def __post_init__(self) -> None:
        self._arguments  # noqa: B018 (what cannot be fitted is refused now, and not once for each split)

    @cached_property
    def _arguments(self) -> tuple[partial[Any], dict[str, Any]]:
        return split_arguments(self.constructor)

    @property
    def _is_multinomial(self) -> bool:
        return derives_from(self.constructor.func, "MNLogit")

    def for_outcome(self, table: Table, name: Name) -> Self:
        """This model, as a regression if it is binomial and the outcome holds proportions."""
        is_binomial = self.mode == "classification" and not self._is_multinomial
        if is_binomial and table.kind(name) == "number" and are_proportions(table.numbers(name)):
            return replace(self, of_proportions=True)
        return self

    @property
    def name(self) -> str:
        return self.constructor.func.__name__

    @property
    def mode(self) -> Mode:
        family = self.constructor.keywords.get("family")
        is_classifier = predicts_classes(self.constructor.func, family)  # type: ignore[arg-type]
        return "classification" if is_classifier and not self.of_proportions else "regression"

    @property
    def accepts_weights(self) -> bool:
        kind = self.constructor.func
        # OLS derives from WLS, but ignores weights.
        return derives_from(kind, "GLM", "WLS") and not derives_from(kind, "OLS")

    @property
    def accepts_offset(self) -> bool:
        return "offset" in inspect.signature(self.constructor.func).parameters

    @property
    def parameter_names(self) -> list[str]:
        own, of_fit = argument_names(self.constructor.func)
        return list(dict.fromkeys(of_fit + own))

    def with_parameters(self, values: Mapping[str, Any]) -> Self:
        check_parameters(self.name, values, self.parameter_names)
        return replace(self, constructor=partial(self.constructor, **values))

    def fit(self, training: TrainingSet) -> FittedStatsmodels:
        pandas = backend_named("pandas")
        is_binary = training.classes is not None and not self._is_multinomial
        y = training.events(self.name) if is_binary else training.y
        x, offset = split_offset(training.x, training.has_offset)
        columns = with_constant(x, 0 if training.intercept else None).T
        exog = pandas.build(dict(zip(training.coefficient_names, columns, strict=True)))
        results, has_errors = self._results(y, exog, offset, training)
        present = None if is_binary or training.classes is None else np.unique(training.y).tolist()
        return FittedStatsmodels(
            results,
            training.classes,
            0 if training.intercept else None,
            present,
            weighting=training.weighting,
            has_errors=has_errors,
            has_offset=training.has_offset,
        )

    def _results(
        self, y: Any, exog: Any, offset: Floats | None, training: TrainingSet
    ) -> tuple[Any, bool]:
        """The fit, and whether its standard errors suit the weights."""
        (construct, of_fit), weights = self._arguments, training.weights
        construct = construct if offset is None else partial(construct, offset=offset)
        is_glm = derives_from(self.constructor.func, "GLM")
        if weights is None:
            return construct(y, exog).fit(**of_fit), True
        if not training.needs_sandwich:
            model = construct(y, exog, **{"freq_weights" if is_glm else "weights": weights})
            if not is_glm:  # WLS would count each row once, whatever its frequency
                model.df_resid += weights.sum() - len(y)
            return model.fit(**of_fit), True
        scaled = weights / weights.mean()
        model = construct(y, exog, **{"var_weights" if is_glm else "weights": scaled})
        if "cov_type" in of_fit or model.df_resid <= 0:
            return model.fit(**of_fit), True
        sandwich: dict[str, Any] = {"cov_type": "HC1", "use_t": True}
        if is_glm:
            if model.df_model + 1 < exog.shape[1]:  # its sandwich inverts the Hessian
                return model.fit(**of_fit), False
            # Its own HC1 leaves out this factor.
            sandwich = {"cov_type": "HC0", "cov_kwds": {"scaling_factor": len(y) / model.df_resid}}
        return model.fit(**sandwich | of_fit), True


@dataclass(frozen=True, eq=False)
class RowFacts:
    """What is read from a model's training rows, kept in their place."""

    coefficients: Coefficients | None
    coordinates: Coordinates | None
    noise: float | None
    measures: dict[str, float]
    inflation: Inflation | None = None


@dataclass(frozen=True, eq=False)
class FittedStatsmodels(FittedModel):
    """A results object. A binary one gives the probability of `modelled`, by default the event."""

    model: Any
    classes: Classes | None
    constant_at: int | None = None
    """Where a matrix gets its column of ones."""
    multinomial_codes: Sequence[int] | None = None
    modelled: int | None = None
    weighting: Weights | None = None
    """Set if its weights are a workflow's. To statsmodels, those of a WLS are precisions."""
    has_errors: bool = True
    """False where its own standard errors are lost, or take weights for what they are not."""
    has_offset: bool = False
    facts: RowFacts | None = None
    """Set once the results have lost their training rows."""

    def for_saving(self) -> Self:
        """Without the training rows, where statsmodels can predict without them."""
        results = self.model
        if self.facts is not None or not can_lose_rows(results.model):
            return self
        try:
            coefficients = self.coefficients()
        except TidyuqError:  # it has none
            coefficients = None
        getattr(results, "scale", None)  # which is cached, since `get_prediction` reads it
        inflation = _inflation_of(results.model)
        facts = RowFacts(coefficients, self.coordinates, self.noise, self.measures(), inflation)
        return replace(self, model=without_rows(results), facts=facts)

    @property
    def native(self) -> Any:
        return self.model

    @property
    def family(self) -> OutcomeFamily | None:
        model = self.model.model
        if derives_from(type(model), "OLS"):
            return "normal"
        if derives_from(type(model), "Poisson"):
            return "poisson"
        own = getattr(model, "family", None)
        return next(
            (one for name, one in _FAMILIES.items() if isinstance(own, families(name))), None
        )

    @property
    def is_never_negative(self) -> bool:
        model, names = self.model.model, ("NegativeBinomial", "InverseGaussian", "Tweedie")
        if isinstance(own := getattr(model, "family", None), tuple(map(families, names))):
            return getattr(own, "var_power", 1) >= 1
        return derives_from(type(model), "CountModel") or super().is_never_negative

    def distributions(self, *, of_mean: bool) -> DistributionOfRows | None:
        from tidyuq.models.statsmodels.distribution import statsmodels_distributions

        return statsmodels_distributions(self, of_mean)

    def arguments(self, x: Any) -> tuple[Any, dict[str, Floats]]:
        """New rows as the `exog` and keywords of the results' `predict` and `get_prediction`."""
        x, offset = split_offset(x, self.has_offset)
        if isinstance(x, np.ndarray):
            x = with_constant(x, self.constant_at)
        else:
            x = x.reset_index(drop=True)  # statsmodels aligns on the index
        inflation = self.facts.inflation if self.facts else _inflation_of(self.model.model)
        further = _inflation_inputs(inflation, x)
        return x, further if offset is None else further | {"offset": offset}

    def predict(self, x: Any) -> Floats:
        exog, further = self.arguments(x)
        values = np.asarray(self.model.predict(exog, **further), float)
        if values.ndim > 1 and self.multinomial_codes is None:
            raise TidyuqError(
                f"{type(self.model.model).__name__} predicts several values for each row. Use a "
                "model of one number or of two classes, or MNLogit."
            )
        if self.classes is None:
            return values
        if self.multinomial_codes is None:
            return values if self.models_event else 1 - values
        probabilities = np.zeros((len(values), len(self.classes)))
        probabilities[:, self.multinomial_codes] = values
        return probabilities

    def measures(self) -> dict[str, float]:
        if self.facts is not None:
            return self.facts.measures
        found = {}
        for ours, theirs in _MEASURES.items():
            # Each kind of model has some, and fewer after `remove_data`.
            with suppress(AttributeError, NotImplementedError, TypeError):
                found[ours] = float(getattr(self.model, theirs))
        return found

    def coefficients(self) -> Coefficients:
        if self.facts is not None:
            return self.facts.coefficients or super().coefficients()
        results = self.model
        if np.ndim(results.params) != (1 if self.multinomial_codes is None else 2):
            return super().coefficients()
        estimates, errors = as_named(results, self._std_errors())
        names = getattr(results.params, "index", results.model.exog_names)
        if results.model.exog_names is None:  # after `remove_data`
            names = [
                "const" if at == self.constant_at else f"x{at}" for at in range(len(estimates))
            ]
        terms = [INTERCEPT if name in CONSTANTS else str(name) for name in names]
        estimable = np.ones(len(terms), bool)
        is_penalised = errors is None and self.has_errors
        coordinates = None if is_penalised else self.coordinates
        if coordinates is not None:
            of_design = estimable[getattr(results.model, "k_inflate", 0) :]  # those come first
            of_design[: len(coordinates.estimable)] = coordinates.estimable[: len(of_design)]
        residual_df = self.residual_df
        if self.classes is None or self.multinomial_codes is None:
            # Only a symmetric link turns one class's coefficients into the other's by their sign.
            link = getattr(getattr(results.model, "family", None), "link", None)
            flips = not self.models_event and (link is None or _is_symmetric(link))
            about = None if flips else self.modelled
            event = None
            if self.classes is not None:
                event = self.classes.event_name if about is None else self.classes.names[about]
            sign = -1 if flips else 1
            return Coefficients(terms, sign * estimates, errors, residual_df, event).only(estimable)
        if 0 not in self.multinomial_codes:  # the reference class has changed
            estimable[:] = False
        owners = [self.classes.names[code] for code in self.multinomial_codes[1:]]
        return Coefficients(
            terms * len(owners),
            estimates.T.ravel(),
            None if errors is None else errors.T.ravel(),
            residual_df,
            classes=[owner for owner in owners for _ in terms],
        ).only(np.tile(estimable, len(owners)))

    def _std_errors(self) -> Floats | None:
        errors = getattr(self.model, "bse", None) if self.has_errors else None
        return None if errors is None else np.asarray(errors, float)  # a penalised fit has none

    @property
    def residual_df(self) -> float:
        """Of its t tests, which clusters lower; infinite for z tests."""
        results = self.model
        if not getattr(results, "use_t", False):
            return np.inf
        return float(getattr(results, "df_resid_inference", results.df_resid))

    @property
    def coordinates(self) -> Coordinates | None:
        """What the design determines; None if that is plainly everything, or it was not kept."""
        if self.facts is not None:
            return self.facts.coordinates
        model = self.model.model
        if getattr(model, "exog", None) is None:
            return None
        # statsmodels' own rank counts rounding as a dimension, so go by its singular values.
        singular = getattr(model, "wexog_singular_values", ())
        if len(singular) == model.exog.shape[1] and min(singular) > _CLEAR_RANK * max(singular):
            return None
        return orthogonalise(np.asarray(model.exog), False).coordinates

    @property
    def noise(self) -> float | None:
        """For least squares, the variance of a new row, if all rows have the same."""
        if self.facts is not None:
            return self.facts.noise
        results = self.model
        if not derives_from(type(results.model), "WLS") or not hasattr(results, "scale"):
            return None
        if self.weighting is not None and self.weighting.kind == "importance":
            return float(np.sum(np.square(results.resid)) / results.df_resid)
        if self.weighting is not None or derives_from(type(results.model), "OLS"):
            return float(results.scale)
        weights = np.asarray(results.model.weights, float)  # `scale` is for a weight of 1
        return float(results.scale / weights.max()) if weights.min() == weights.max() else None

    @property
    def models_event(self) -> bool:
        """Whether a probability that it gives is the event's."""
        return self.classes is None or self.modelled in (None, self.classes.event)


def _inflation_of(model: Any) -> Inflation | None:
    inputs = getattr(model, "exog_infl", None)
    if inputs is None:
        return None
    if inputs.shape[1] == 1 and (inputs == 1).all():
        return "constant"
    return "same" if np.array_equal(inputs, model.exog) else "own"


def _inflation_inputs(inflation: Inflation | None, x: Any) -> dict[str, Floats]:
    """The inputs of a zero-inflated model's zeros, for which it would take the training rows'."""
    if inflation is None:
        return {}
    if inflation == "constant":
        return {"exog_infl": np.ones((len(x), 1))}
    if inflation == "same" and isinstance(x, np.ndarray):
        return {"exog_infl": x}
    raise TidyuqError(
        "The model's zeros have predictors of their own (`exog_infl`), which new rows would lose. "
        'Add its predictions to the frame as ".pred", and give that to the function with no fit.'
    )


def _is_symmetric(link: Any) -> bool:
    """Whether the link of 1 - p is minus that of p, as for the logit and the probit."""
    p = np.array([0.1, 0.3])
    return bool(np.allclose(link(1 - p), -link(p)))


def with_constant(x: Floats, position: int | None) -> Floats:
    """`x` with a column of ones at this position, if any."""
    return x if position is None else np.insert(x, position, 1.0, axis=1)
