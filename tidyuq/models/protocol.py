"""`Model` and `FittedModel`: all that the rest of tidyuq knows of a model."""

import copy
import inspect
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from tidyuq._core.checks import counted, listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Bools, Floats, Ints
from tidyuq._frames import Name, Table, is_frame
from tidyuq._linear.absorbed import LevelCoordinates
from tidyuq._linear.basis import Coordinates
from tidyuq.formula.design import Design
from tidyuq.formula.encoding import Encoder, RawColumns, rows_of
from tidyuq.formula.model_frame import ModelFrame
from tidyuq.formula.parse import Terms
from tidyuq.models.coefficients import INTERCEPT, Coefficients
from tidyuq.models.distribution import DistributionOfRows
from tidyuq.predictions import Classes, Estimates, Mode, Outcome, PredictionType, Weights
from tidyuq.resampling.inner import InnerUnits
from tidyuq.resampling.scheme import Scheme

if TYPE_CHECKING:
    from tidyuq.models.solver import LinearSolver

type OutcomeFamily = Literal["normal", "poisson", "gamma"]


@dataclass(frozen=True, eq=False, repr=False)
class TrainingSet:
    """All that one fit may see. `Model.fit` gets one.

    ``x`` is a matrix of floats whose columns are ``terms``, with none for the ``intercept``.
    ``y`` holds numbers, after any transform in the formula, or positions in ``classes.names``.
    ``weights`` is an array or None, and ``seed`` is for all that the fit draws at random.

    If ``has_offset``, then ``x`` has one more column, here and at prediction. It is to be added to
    the linear predictor as it is.
    """

    x: Any
    """For a model that accepts frames, `variables` gives a frame of raw columns."""
    y: Array
    weights: Floats | None
    rows: Ints
    """Each row's position in the user's frame; copies of a row share it."""
    terms: tuple[str, ...]
    intercept: bool
    outcome: Outcome
    seed: int
    weighting: Weights | None = None
    """What the weights stand for."""
    table: Table | None = None
    scheme: Scheme | None = None
    """The user's frame and the splits that these rows come from, for `units`."""
    has_offset: bool = False
    encoder: Encoder | None = None
    """What made `x`, which knows the levels of its categories."""

    @classmethod
    def of(cls, frame: ModelFrame, rows: Ints, x: object, seed: int = 0) -> Self:
        """Some usable rows of a model frame, whose input is `x`, with no weights."""
        encoder = frame.encoder
        return cls(
            x,
            frame.y[rows],
            None,
            rows,
            encoder.terms,
            encoder.intercept,
            frame.outcome,
            seed,
            has_offset=encoder.has_offset,
            encoder=encoder,
        )

    @cached_property
    def units(self) -> InnerUnits:
        """For a model that holds out some of these rows: what must stay together, or in order."""
        return InnerUnits.of(self.table, self.rows, self.scheme)

    def take(self, entries: Ints) -> Self:
        """Some of its rows, by their positions in it."""
        return replace(
            self,
            x=rows_of(self.x, entries),
            y=self.y[entries],
            weights=None if self.weights is None else self.weights[entries],
            rows=self.rows[entries],
        )

    @property
    def needs_sandwich(self) -> bool:
        """Whether it has weights that are no counts, so that a likelihood's errors do not hold."""
        return self.weighting is not None and self.weighting.kind != "frequency"

    @property
    def classes(self) -> Classes | None:
        """The outcome's classes; None for numbers."""
        return self.outcome if isinstance(self.outcome, Classes) else None

    @property
    def coefficient_names(self) -> list[str]:
        return [INTERCEPT] * self.intercept + list(self.terms)

    def events(self, model_name: str) -> Floats:
        """1 for the event and 0 for the other class, for a model that knows only two."""
        if self.classes is None or len(self.classes) != 2:
            found = "numbers" if self.classes is None else listing(self.classes.names)
            raise TidyuqError(
                f"{model_name} needs an outcome with two classes, not {found}. For more, use "
                "scikit-learn's LogisticRegression or statsmodels' MNLogit."
            )
        return np.asarray(self.y == self.classes.event, float)


@dataclass(frozen=True, eq=False)
class Detail:
    """One block of rows in a further type of prediction, on the model's scale."""

    estimates: Estimates
    measures: dict[str, Floats] = field(default_factory=dict)
    """Further columns, with a number for each row."""
    keys: dict[str, int] = field(default_factory=dict)
    """Columns that tell this block from the others."""


class FittedModel(ABC):
    """What `Model.fit` returns. A subclass needs only `predict`."""

    @abstractmethod
    def predict(self, x: Any) -> Floats:
        """A number for each row of `x`, or a probability for each row and class.

        `x` has the form of `TrainingSet.x`, and at least one row. It may be overwritten.
        """

    @property
    def native(self) -> Any:
        """The object that `Fit.model` shows."""
        return self

    @property
    def family(self) -> OutcomeFamily | None:
        """How it takes numeric outcomes to scatter around its predictions; None for another way."""
        return "normal"

    @property
    def is_never_negative(self) -> bool:
        """Whether it declares that outcomes are 0 or more, as a model of counts does."""
        return self.family in ("poisson", "gamma")

    @property
    def detail_types(self) -> tuple[str, ...]:
        """Further values of `type` that `Fit.predict` takes for this model."""
        return ()

    def types(self, outcome: Outcome) -> tuple[PredictionType, ...]:
        """What it can predict."""
        return tuple(kind for kind in outcome.types if kind != "score")

    def estimates(self, x: Any, outcome: Outcome, types: Collection[PredictionType]) -> Estimates:
        """Predictions of at least these types. By default all follow from `predict`."""
        # A copy, since a model may keep the array that it returns.
        values = one_for_each_row(np.array(self.predict(x), float), x)
        shapes: list[tuple[int, ...]] = [(x.shape[0],)]
        if isinstance(outcome, Classes):
            shapes = [(x.shape[0], len(outcome)), *shapes * (len(outcome) == 2)]
        if values.shape not in shapes:
            raise TidyuqError(
                f"{type(self).__name__}.predict gave an array of shape {values.shape}, and not "
                f"{shapes[0]}. Give a number for each row, or a probability for each row and class."
            )
        return outcome.estimates(values, with_class="class" in types)

    def details(self, x: Any, kind: str) -> list[Detail]:
        """The blocks of one of `detail_types`. Unlike in `predict`, `x` may have no rows."""
        raise NotImplementedError

    def coefficients(self) -> Coefficients:
        """The coefficients, for a model that has them."""
        raise no_coefficients(type(self.native).__name__)

    def measures(self) -> dict[str, float]:
        """How well it fits its training rows, as the columns of `glance`."""
        return {}

    @property
    def design_coordinates(self) -> Coordinates | LevelCoordinates | None:
        """For an unpenalised linear model of its input, what its training rows determine."""
        return None

    def distributions(self, *, of_mean: bool) -> DistributionOfRows | None:
        """Its own belief about new outcomes, or about their means; None if it has none."""
        return None

    @property
    def distribution_remedy(self) -> str:
        """How to get a distribution that it lacks, as the end of a sentence."""
        return ""

    def preprocess(self, x: Any) -> Any:
        """The input as its last stage gets it, for other models that are to see the same."""
        return x


class Model(ABC):
    """A model that has not been fitted. `workflow` accepts any subclass, which needs only `fit`.

    Class attributes say what it predicts and takes:

    - ``mode``: ``"regression"`` or ``"classification"``. By default the outcome's dtype decides.
    - ``accepts_weights``: whether `fit` honours ``weights``. If not, weights are refused.
    - ``accepts_missing``: whether ``x`` may hold NaN. If not, such rows are left out.
    - ``accepts_offset``: whether it honours a formula's ``offset()``. If not, that is refused.
    - ``accepts_sparse``: whether ``x`` may be a SciPy ``csr_array``, as it then is for a formula
      with very many levels; and ``accepts_sparse_missing``, whether that may hold NaN.

    Examples
    --------
    >>> import numpy as np, tidyuq as tq
    >>> class Constant(tq.FittedModel):
    ...     def __init__(self, value):
    ...         self.value = value
    ...     def predict(self, x):
    ...         return np.full(len(x), self.value)
    >>> class Median(tq.Model):
    ...     def fit(self, training):
    ...         return Constant(np.median(training.y))
    >>> data = tq.datasets.concrete()
    >>> tq.workflow("age ~ 1", Median()).fit(data).predict(data.head(1))
       .pred
    0   28.0
    """

    @abstractmethod
    def fit(self, training: TrainingSet) -> FittedModel:
        """Learn from these rows alone. It is called for each split, and must not change `self`."""

    @property
    def name(self) -> str:
        """The model as it appears in summaries and messages."""
        return type(self).__name__

    @property
    def mode(self) -> Mode | None:
        """What it predicts; None if that depends on the outcome."""
        return None

    @property
    def accepts_weights(self) -> bool:
        return False

    @property
    def accepts_missing(self) -> bool:
        return False

    @property
    def accepts_offset(self) -> bool:
        return False

    @property
    def accepts_sparse(self) -> bool:
        return False

    @property
    def accepts_sparse_missing(self) -> bool:
        return False

    @property
    def input_needs(self) -> tuple[object, ...]:
        """All that shapes a formula's matrix for it. Models that agree in this share one."""
        sparse = self.accepts_sparse, self.accepts_sparse_missing
        return self.mode, self.accepts_missing, self.accepts_offset, *sparse

    def for_outcome(self, table: Table, name: Name) -> Self:
        """This model, settled for an outcome whose values decide what it predicts."""
        return self

    @property
    def parameter_names(self) -> list[str]:
        """What `tune_grid` may set: by default, the constructor's arguments that are attributes."""
        signature = inspect.signature(type(self), annotation_format=Format.FORWARDREF)
        return [name for name in signature.parameters if hasattr(self, name)]

    def with_parameters(self, values: Mapping[str, Any]) -> Model:
        """A new model with these of its parameters changed."""
        check_parameters(self.name, values, self.parameter_names)
        own = {name: getattr(self, name) for name in self.parameter_names}
        return type(self)(**copy.deepcopy({**own, **values}))

    def raw_columns(self, table: Table, columns: Sequence[Name]) -> RawColumns | None:
        """How it takes the columns that `variables` names; None if it needs a numeric matrix."""
        return None

    def solver(self, frame: ModelFrame) -> LinearSolver | None:
        """A solver that gives the numbers of `fit` for many splits at once, if it has one."""
        return None

    def check_refits(self) -> None:  # noqa: B027
        """Raise if fitting would not start from scratch, as resampling needs."""


def design_for(model: Model, terms: Terms, table: Table, usable: Bools) -> Design:
    """The design of a formula, in a form that the model takes."""
    if terms.offsets and not model.accepts_offset:
        raise TidyuqError(
            f"{model.name} takes no offset, so it cannot honour {show(terms.offsets[0].label)}. "
            "Use `tq.poisson_reg()` or another built-in model, statsmodels' GLM or a boosting "
            "library; or make it a predictor."
        )
    if not model.accepts_sparse:
        return Design.of(terms, table, usable)
    return Design.of(terms, table, usable, "any" if model.accepts_sparse_missing else "complete")


def split_offset(x: Any, has_offset: bool) -> tuple[Any, Floats | None]:
    """A model's input, as any matrix or a pandas frame, without its offset; and that offset."""
    if not has_offset:
        return x, None
    cells = x.iloc if is_frame(x) else x
    return cells[:, :-1], np.asarray(cells[:, -1:] @ np.ones(1), float)


def check_parameters(owner: str, names: Iterable[str], known: Sequence[str]) -> None:
    """Raise for the first of these names that is not known, and offer the nearest."""
    for name in names:
        if name in known:
            continue
        # In a pipeline, the name of a step comes first.
        ends = {end: one for one in known for end in (one.rpartition("__")[2], one)}
        nearest = get_close_matches(name, ends, n=1)
        remedy = suggest(ends[nearest[0]] if nearest else name, known)
        raise TidyuqError(
            f"{owner} has no parameter {show(name)}. "
            + (remedy if known else "It has none to tune, so leave it out of `grid`.")
        )


def no_coefficients(name: str) -> TidyuqError:
    return TidyuqError(
        f"{name} has no coefficients. Map a function of your own over "
        'the fits instead, as in `.mutate(x=tq.map(".fit", lambda fit: ...))`.'
    )


def one_for_each_row(values: Any, x: Any) -> Any:
    """A model's predictions for `x`, checked, since NumPy would spread a single one over all."""
    count = len(values) if np.ndim(values) else 1
    if count != x.shape[0]:
        raise TidyuqError(
            f"The model gave {counted(count, 'prediction')} for {counted(x.shape[0], 'row')}. It "
            "must take a table of the predictors, and give one prediction for each row."
        )
    return values


def with_a_column(x: Any) -> Any:
    """`x`, or for `y ~ 1` a column of zeros, since most models refuse an input with none."""
    return x if x.shape[1] else np.zeros((x.shape[0], 1))
