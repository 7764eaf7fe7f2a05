"""Boosters before they are fitted, and the pipelines, searches and wrappers that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Array, Floats, Ints, field_values
from tidyuq._frames import Labels, Name, Table, backend_named
from tidyuq._linear.families import BINOMIAL, POISSON, Family
from tidyuq.formula.encoding import RawColumns
from tidyuq.models.boosting.columns import BoosterColumns, text_levels, with_levels
from tidyuq.models.boosting.fitted import FittedBooster, direct_boosters, library_of, link_of
from tidyuq.models.boosting.library import Library
from tidyuq.models.protocol import TrainingSet, split_offset
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import is_sampler, nested, unwrap
from tidyuq.models.sklearn.model import SklearnModel, class_values
from tidyuq.models.sklearn.stopping import Rows, divided, reaching_the_end
from tidyuq.models.sklearn.weights import call_weighted
from tidyuq.predictions import Classes

_VALIDATION_SHARE = 0.1  # as in scikit-learn


@dataclass(eq=False)
class BoostedModel(SklearnModel):
    """An estimator with a booster in it. One that is the last stage is fitted by itself."""

    reseeds: bool = False
    """Whether each fit replaces even the seeds that the user has set."""

    def __post_init__(self) -> None:
        for booster, library in _boosters(self.estimator):
            name = type(booster).__name__
            if library.objective(booster) == "ranking":
                raise TidyuqError(
                    f"{name} ranks rows within queries, and predicts no outcome. Use the library's "
                    "regressor or classifier."
                )
            if library.stops_early(booster) and booster is not unwrap(self.estimator)[1]:
                raise TidyuqError(
                    f"{name} stops early, but validation rows cannot reach it inside "
                    f"{type(unwrap(self.estimator)[1]).__name__}. Fix the number of trees; or use "
                    "it alone or last in a pipeline, with `tq.tune_grid` and steps such as "
                    "`tq.add_calibration`."
                )

    @property
    def accepts_offset(self) -> bool:
        return self._library is not None and not any(map(is_sampler, self._parts))

    @property
    def accepts_sparse_missing(self) -> bool:
        return self.accepts_sparse and bool(direct_boosters(self.estimator))

    @property
    def parameter_names(self) -> list[str]:
        names, inner = super().parameter_names, self.estimator.get_params()
        parts = {"": self.estimator} | {f"{key}__": one for key, one in inner.items()}
        for prefix, part in parts.items():
            if library := library_of(part):
                names += [prefix + name for name in library.parameter_names(part)]
        return list(dict.fromkeys(names))

    def raw_columns(self, table: Table, columns: Sequence[Name]) -> RawColumns:
        if direct := direct_boosters(self.estimator):
            booster, library = _boosters(direct)[0]
            found = library.columns(booster, table, columns)
            return found if booster is self.estimator else found.in_frames()
        raw = super().raw_columns(table, columns)
        if self._library is None and "category" in table.kinds(columns):
            # Those of polars would abort the process, and cannot be stopped on their way.
            return replace(raw, backend=backend_named("pandas"))
        return raw

    def with_fresh_seeds(self) -> Self:
        return replace(super().with_fresh_seeds() or self, reseeds=True)

    def fit(self, training: TrainingSet) -> FittedSklearn:
        estimator = self._seeded_copy(training)
        x, offset = split_offset(training.x, training.has_offset)
        fitted, inputs = self._around(estimator, training), self._inputs(training)
        names = inputs.names if inputs is not None and inputs.is_matrix(x) else ()
        x = inputs.frame(x) if inputs and names else fitted.as_input(x)
        for number, (booster, library) in enumerate(_boosters(estimator)):
            library.settle(booster, training.seed + number, reseed=self.reseeds)
            if inputs is not None:
                library.meet_input(booster, training.terms, x)

        parts = self._parts_for_stopping(estimator, training)
        y, codes = self._labels(training, training.y if parts is None else training.y[parts[0]])
        if self._numbers_classes and training.classes is not None and codes is not None:
            _number_named_classes(estimator, training.classes, codes)
            fitted = replace(fitted, codes=codes)
        start, levels = 0.0, dict[Name, Labels]()
        if offset is not None:
            offset, start = self._started(offset, training, codes)
        with self._fitting(estimator, training, y):
            if self._library is None:
                call_weighted(estimator, "fit", x, y, training.weights)
            else:
                rows = Rows(x, y, training.weights, offset)
                levels = _fit_to_the_end(estimator, self._library, rows, parts)

        # A search has only now chosen its last stage.
        if library_of(unwrap(estimator)[1]) is None:
            return replace(fitted, terms=names, by_name=True) if names else fitted
        return FittedBooster(
            **field_values(fitted, FittedSklearn),
            inputs=inputs,
            has_offset=training.has_offset,
            start=start,
            levels=levels,
        )

    def _aim(self, final: Any, quantile: float) -> bool:
        if self._library is None or self.mode != "regression":
            return super()._aim(final, quantile)
        self._library.aim_at(final, quantile)
        return True

    def _inputs(self, training: TrainingSet) -> BoosterColumns | None:
        """The boosters' columns, if no step comes before them."""
        if isinstance(training.encoder, BoosterColumns):
            return training.encoder
        if not (direct := direct_boosters(self.estimator)):
            return None
        names = _boosters(direct)[0][1].spell(training.terms)
        return BoosterColumns.named(training.terms, names=names)

    def _parts_for_stopping(
        self, estimator: Any, training: TrainingSet
    ) -> tuple[Ints, Ints] | None:
        booster, library = unwrap(estimator)[1], self._library
        if library is None or not library.stops_early(booster):
            return None
        return divided(training, library.take_validation_share(booster) or _VALIDATION_SHARE)

    def _labels(self, training: TrainingSet, learnt: Array) -> tuple[Array, Ints | None]:
        """The outcomes as the library takes them, and which classes it will learn, in its order."""
        if (classes := training.classes) is None:
            return training.y, None
        values, codes = class_values(classes), np.unique(learnt)
        codes = codes[np.argsort(values[codes])]
        if not self._numbers_classes:
            return values[training.y], codes
        # Settings such as `scale_pos_weight` are about class 1.
        if len(classes) == 2 and sorted(values.tolist()) != [0, 1]:
            codes = codes[np.argsort(codes == classes.event)]
        numbers = np.zeros(len(classes), np.intp)
        numbers[codes] = np.arange(len(codes))
        return numbers[training.y], codes

    def _started(
        self, offset: Floats, training: TrainingSet, codes: Ints | None
    ) -> tuple[Floats, float]:
        """The offset plus the constant that fits best beside it, and that constant.

        Given an offset, the libraries leave out their own, which the trees are slow to make up for.
        """
        assert self._library is not None
        y, classes = training.y, training.classes
        link = link_of(unwrap(self.estimator)[1], self._library, len(classes or ()))
        if classes is not None and codes is not None:
            y, offset = y == codes[-1], offset if codes[-1] == classes.event else -offset
        start = _intercept(link, np.asarray(y, float), offset, training.weights)
        return offset + start, start

    @cached_property
    def _library(self) -> Library | None:
        """That of the last stage, if it is a booster."""
        return library_of(unwrap(self.estimator)[1])

    @cached_property
    def _numbers_classes(self) -> bool:
        return any(library.numbers_classes for _, library in _boosters(self.estimator))

    @cached_property
    def _unseeded(self) -> list[Any]:
        """Each library seeds its own boosters."""
        return [part for part in super()._unseeded if library_of(part) is None]


def holds_booster(estimator: Any) -> bool:
    return bool(_boosters(estimator))


def _boosters(estimator: Any) -> list[tuple[Any, Library]]:
    return [(part, library) for part in nested(estimator) if (library := library_of(part))]


def _fit_to_the_end(
    estimator: Any, library: Library, rows: Rows, parts: tuple[Ints, Ints] | None
) -> dict[Name, Labels]:
    """Fit any steps and then the booster, and give the levels of the text that reached it."""
    rows, held_out = reaching_the_end(estimator, rows, parts)
    levels = {} if library.reads_text else text_levels(rows.x)
    library.fit(
        unwrap(estimator)[1],
        replace(rows, x=with_levels(rows.x, levels)),
        held_out and replace(held_out, x=with_levels(held_out.x, levels)),
    )
    return levels


def _number_named_classes(estimator: Any, classes: Classes, codes: Ints) -> None:
    """Where these classes reach a model as 0, 1 and so on, make its settings call them that too."""
    labels = class_values(classes)
    numbers = {label: number for number, label in enumerate(labels[codes].tolist())}
    for part in nested(estimator):
        if (label := getattr(part, "pos_label", None)) in numbers:
            part.pos_label = numbers[label]
        weights = getattr(part, "class_weight", None)
        if isinstance(weights, dict) and weights.keys() <= set(labels.tolist()):
            part.class_weight = {numbers[one]: weights[one] for one in weights if one in numbers}


def _intercept(link: Family, y: Array, offset: Array, weights: Array | None) -> float:
    """The constant at which the predictions have the outcomes' mean, or 0 if there is none."""
    from scipy.optimize import brentq
    from scipy.special import logit, logsumexp

    mean = np.average(y, weights=weights)
    if link is POISSON:
        shares = np.ones(len(y)) if weights is None else weights
        return float(np.log(mean) - logsumexp(offset, b=shares / shares.sum())) if mean > 0 else 0.0
    if link is not BINOMIAL:
        return float(mean - np.average(offset, weights=weights))
    if mean in (0, 1):
        return 0.0

    def excess(start: float) -> float:
        return float(np.average(link.mean(offset + start), weights=weights) - mean)

    return float(brentq(excess, logit(mean) - offset.max() - 1, logit(mean) - offset.min() + 1))
