"""Models that were fitted elsewhere: what they predict, and which columns they read."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tidyuq._core.checks import counted, listing, show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Labels, Name, Table, backend_named, is_frame
from tidyuq.formula.design import columns_of, with_offset
from tidyuq.formula.encoding import (
    Encoded,
    Encoder,
    RawColumns,
    codes_among,
    kinds_of_time,
    with_fitted_times,
)
from tidyuq.formula.evaluate import evaluate, learns
from tidyuq.formula.parse import Factor, offset_factor
from tidyuq.models.boosting.fitted import FittedBooster, direct_boosters, library_of
from tidyuq.models.coefficients import INTERCEPT
from tidyuq.models.protocol import FittedModel
from tidyuq.models.sklearn.columns import fitted_columns
from tidyuq.models.sklearn.fitted import FittedSklearn
from tidyuq.models.sklearn.inspection import unwrap
from tidyuq.models.sklearn.missing import accepts_missing
from tidyuq.models.statsmodels.classes import (
    are_proportions,
    derives_from,
    from_statsmodels,
    predicts_classes,
    require_row_by_row,
)
from tidyuq.models.statsmodels.model import FittedStatsmodels
from tidyuq.predictions import Classes, Numeric, Outcome

CONSTANTS = ("const", "Intercept", INTERCEPT)


@dataclass(frozen=True, eq=False)
class _OtherColumn(Encoder):
    """The one column beside the outcome, for a model that does not name its inputs."""

    outcome: Name
    as_frame: bool
    columns: tuple[Name, ...] = ()
    terms: tuple[str, ...] = ()
    intercept: bool = True

    def encode(self, table: Table) -> Encoded:
        names = [one for one in table.names if one != self.outcome and not str(one).startswith(".")]
        if not names:
            return Encoded(np.empty((len(table), 0)), {})
        if len(names) > 1:
            raise TidyuqError(
                f"The model does not name its columns, and `{table.argument}` has "
                f"{listing(names)}. List those that it was fitted on, in order, in `predictors`."
            )
        backend = table.backend if self.as_frame else None
        return RawColumns(tuple(names), (), backend).encode(table)


@dataclass(frozen=True, eq=False)
class _FormulaColumns(RawColumns):
    """The columns of a statsmodels formula, which cannot predict a level that it has not seen."""

    levels: dict[Name, list[str]] = field(default_factory=dict)
    units: dict[Name, str | None] = field(default_factory=dict)
    """For each column of numbers or times, its kind of time, if it is one."""

    def encode(self, table: Table) -> Encoded:
        table = with_fitted_times(self.units, table)
        # statsmodels would take numbers that come as text for a category.
        if spelt := [name for name in self.units if table.kind(name) in ("text", "category")]:
            numbers = {name: table.numbers(name) for name in spelt}
            table = Table.of(table.assign(numbers), table.argument)
        encoded = super().encode(table)
        for name, levels in self.levels.items():
            codes_among(levels, table.labels(name), name, encoded.unseen)
        return encoded


@dataclass(frozen=True, eq=False)
class _WithOffset(Encoder):
    """A model's inputs, and after them its offset."""

    inputs: Encoder
    offset: Factor
    columns: tuple[Name, ...]
    terms: tuple[str, ...]
    intercept: bool = True

    @classmethod
    def of(cls, inputs: Encoder, text: str) -> Self:
        if not isinstance(text, str) or learns(factor := offset_factor(text)):
            raise TidyuqError(
                f"`offset` must be text that computes it from each row alone, such as "
                f'"log(years)", not {show(text)}.'
            )
        columns = tuple(dict.fromkeys(inputs.columns + columns_of([factor])))
        return cls(inputs, factor, columns, inputs.terms)

    @property
    def has_offset(self) -> bool:
        return True

    def encode(self, table: Table) -> Encoded:
        offset, found = with_offset(self.inputs.encode(table), [self.offset], table, {})
        if isinstance(x := found.x, Table):
            return replace(found, x=Table(x.assign({".offset": offset[:, 0]}), x.backend))
        return replace(found, x=np.hstack([x, offset]))


def adapt_fitted(
    model: Any,
    outcome: Name,
    predictors: list[Name] | None,
    event: object,
    classes: Sequence[Any] | None,
    offset: str | None,
) -> tuple[FittedModel, Outcome, Encoder, bool]:
    """A copy of a fitted model, its outcome and inputs, and whether it takes missing values."""
    fitted = wrap_fitted(model, event) if classes is None else _with_classes(model, classes, event)
    predicted = (
        Numeric(column=outcome)
        if fitted.classes is None
        else replace(fitted.classes, column=outcome)
    )
    if isinstance(fitted, FittedStatsmodels):
        require_row_by_row(type(model.model))
        encoder = _statsmodels_inputs(model, outcome, predictors)
        fitted = replace(fitted, model=_copy_of_results(model, encoder))
        encoder = _with_own_offset(model.model, encoder, offset)
        fitted = replace(fitted, has_offset=encoder.has_offset, has_errors=_has_errors(model))
        return fitted, predicted, encoder, False
    encoder = _sklearn_inputs(model, outcome, predictors)
    if offset is not None:
        if not isinstance(fitted, FittedBooster):
            raise TidyuqError(
                f"`offset` is for statsmodels results and boosters, not for "
                f"{type(model).__name__}. To fit a model with one, give `tq.workflow` a formula "
                "with `offset()`."
            )
        fitted, encoder = replace(fitted, has_offset=True), _WithOffset.of(encoder, offset)
    model = copy.deepcopy(model)  # so that refitting the original does not change this
    fitted = replace(fitted, model=model, terms=encoder.terms or fitted.terms)
    return fitted, predicted, encoder, bool(direct_boosters(model)) or accepts_missing(model)


def wrap_fitted(model: Any, event: object = None) -> FittedSklearn | FittedStatsmodels:
    """The adapter for a library's own fitted object."""
    if from_statsmodels(model):
        return _wrap_statsmodels(model, event)
    if hasattr(model, "__sklearn_tags__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(model)
        except NotFittedError:
            raise TidyuqError(
                f"This {type(model).__name__} is not fitted. Fit it, or use `tq.workflow`."
            ) from None
    labels = np.asarray(getattr(model, "classes_", [])).tolist()
    if library := library_of(final := unwrap(model)[1]):
        return _wrap_booster(model, np.asarray(library.native_classes(final)).tolist(), event)
    count = getattr(model, "n_features_in_", 0)
    terms = getattr(model, "feature_names_in_", [f"x{at}" for at in range(count)])
    return FittedSklearn(model, tuple(map(str, terms)), _classes(labels, event) if labels else None)


def _wrap_booster(model: Any, labels: list[Any], event: object) -> FittedBooster:
    terms = tuple(map(str, getattr(model, "feature_names_in_", ())))
    if not labels:
        return FittedBooster(model, terms, None)
    classes = _classes(labels, event)
    return FittedBooster(model, terms, classes, codes=Labels.of(labels).recode(classes.names))


def _with_classes(model: Any, values: Sequence[Any], event: object) -> FittedSklearn:
    """A classifier of 0, 1 and so on, with the classes that those stand for."""
    fitted, labels = wrap_fitted(model), Labels.of(np.asarray(values, object).tolist())
    numbers = tuple(map(str, range(len(labels.levels))))
    own = fitted.classes.names if fitted.classes else ()
    if not isinstance(fitted, FittedSklearn) or own != numbers or len(labels) != len(numbers):
        raise TidyuqError(
            f"`classes` must name each of a classifier's classes 0, 1 and so on once, but it has "
            f"{listing(values)} and {type(model).__name__} predicts {listing(own) or 'numbers'}. "
            "Give one name for each, or leave it out."
        )
    classes = _classes(list(labels.levels), event)
    return replace(fitted, classes=classes, codes=labels.recode(classes.names))


def _sklearn_inputs(model: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of anything with scikit-learn's interface."""
    if (direct := direct_boosters(model)) and (library := library_of(direct[0])):
        columns = library.fitted_columns(direct[0], predictors)
        if columns is None:
            return _by_position(library.width(direct[0]), outcome, predictors)
        _check_known(columns.columns, predictors)
        is_plain = library.is_plain(unwrap(model)[1])
        return columns if is_plain else columns.in_frames()
    steps, final = unwrap(model)
    owners = [model] if steps else [model, final]
    for owner in owners:
        if (known := getattr(owner, "feature_names_in_", None)) is not None:
            _check_known(list(known), predictors)
            return fitted_columns(model, list(known))
    for owner in owners:
        if count := getattr(owner, "n_features_in_", None):
            return _by_position(count, outcome, predictors)
    if predictors is None:
        return _OtherColumn(outcome, as_frame=True)
    return RawColumns(tuple(predictors), tuple(map(str, predictors)), backend_named("pandas"))


def _statsmodels_inputs(results: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    """The inputs of statsmodels results."""
    model = results.model
    if hasattr(model, "formula"):
        return _formula_columns(model, outcome, predictors)
    names = [name for name in _design_names(results) if name not in CONSTANTS]
    # The columns of an array are called x1, x2 and so on, whatever they held.
    source = (
        model.data.orig_exog if model.endog is not None else model.exog_names and results.params
    )
    if not hasattr(source, "index"):
        return _by_position(len(names), outcome, predictors)
    _check_known(names, predictors)
    return RawColumns(tuple(names), tuple(map(str, names)), None)


def _has_errors(results: Any) -> bool:
    """After `remove_data`, results have only the standard errors that had been computed."""
    if results.model.endog is not None:
        return True
    try:
        return results.bse is not None
    except TypeError, AttributeError:
        return False


def _with_own_offset(model: Any, inputs: Encoder, text: str | None) -> Encoder:
    """statsmodels keeps an offset's values, and not how to compute it for new rows."""
    # It keeps an exposure as its log.
    own = [
        np.asarray(one) for name in ("offset", "exposure") if np.any(one := getattr(model, name, 0))
    ]
    if text is None:
        if own:
            raise TidyuqError(
                "The model has an offset or exposure, which new rows would lose. Say how to "
                'compute it, as in `offset="log(years)"` for an exposure of "years".'
            )
        return inputs
    encoder = _WithOffset.of(inputs, text)
    if not own:
        raise TidyuqError("The model was fitted with no offset or exposure. Leave `offset` out.")
    factor = encoder.offset
    data: Any = getattr(model.data, "frame", None)
    if (
        is_frame(data)
        and len(data) == len(own[0])
        and set(columns_of([factor])) <= set(data.columns)
    ):
        given, right = evaluate(factor, Table.of(data), {})[:, 0], np.sum(own, axis=0)
        if (is_wrong := ~np.isclose(given, right, rtol=1e-5, atol=1e-5)).any():
            row = is_wrong.argmax()
            raise TidyuqError(
                f"`offset={show(text)}` gives {given[row]:g} in row {row} of the model's data, "
                f"where its own offset is {right[row]:g}. For an exposure, give its log."
            )
    return encoder


def _design_names(results: Any) -> list[Name]:
    """The columns of a statsmodels model's matrix. Its own list has other parameters among them."""
    model = results.model
    if model.endog is None:  # after `remove_data`, which keeps the names only if they were read
        count, constant_at = (
            len(results.params) - getattr(model, "k_extra", 0),
            model.data.const_idx,
        )
        unnamed = ["const" if at == constant_at else f"x{at}" for at in range(count)]
        return list(model.exog_names or unnamed)[:count]
    given = model.data.orig_exog
    if is_frame(given):
        return list(given.columns)
    if model.exog is None:
        return []
    names = [getattr(given, "name", None) or f"x{at}" for at in range(model.exog.shape[1])]
    if (is_ones := (model.exog == 1).all(axis=0)).any():
        names[is_ones.argmax()] = "const"
    return names


def _check_known(known: Sequence[Name], predictors: list[Name] | None) -> None:
    if predictors is not None and set(predictors) != set(known):
        raise TidyuqError(
            f"The model was fitted on the columns {listing(known)}, not on `predictors` "
            f"{listing(predictors)}. Leave `predictors` out."
        )


def _by_position(count: int, outcome: Name, predictors: list[Name] | None) -> Encoder:
    if predictors is None and count == 1:
        return _OtherColumn(outcome, as_frame=False)
    names = predictors or []
    if len(names) != count:
        raise TidyuqError(
            f"The model was fitted on {counted(count, 'column')} without names. List them, in "
            "order, in `predictors`."
        )
    return RawColumns(tuple(names), tuple(map(str, names)), None)


def _formula_columns(model: Any, outcome: Name, predictors: list[Name] | None) -> Encoder:
    left, _, right = str(model.formula).partition("~")
    if "(" in left.replace("Q(", ""):
        raise TidyuqError(
            f"The model predicts {left.strip()}, not {show(outcome)} itself. Fit it with "
            "`tq.workflow`, which turns predictions back into the outcome's units."
        )
    pandas, data = backend_named("pandas"), model.data.frame
    table = Table.of(data if is_frame(data) else pandas.build(data))

    used = predictors or [name for name in table.names if _mentions(right, name)]
    levels = {
        name: table.labels(name).present_names()
        for name in used
        if table.kind(name) in ("text", "category") or _mentions(right, name, r"\bC\(\s*{}\s*[,)]")
    }
    measured = [one for one in used if one not in levels and table.kind(one) in ("number", "time")]
    units = kinds_of_time(table, measured)
    return _FormulaColumns(tuple(used), tuple(map(str, used)), pandas, levels=levels, units=units)


def _mentions(formula: str, name: Name, pattern: str = r"(?<!\w){}(?![\w(])") -> bool:
    return re.search(pattern.format(re.escape(str(name))), formula) is not None


def _copy_of_results(results: Any, inputs: Encoder) -> Any:
    """A deep copy that shares the parsed formula, which holds the variables of its author.

    Left alone, statsmodels would evaluate the formula again, among the variables of this module.
    Of the user's frame it keeps the formula's columns, from which a pickle is rebuilt.
    """
    data = results.model.data
    twin = object.__new__(type(data))
    parsed = [vars(data).get(name) for name in ("design_info", "model_spec")]
    copied = {id(data): twin, **{id(one): one for one in parsed}}
    if (frame := getattr(data, "frame", None)) is not None:
        formula = str(results.model.formula)
        names = frame.columns if is_frame(frame) else list(frame)
        used = [name for name in names if name in inputs.columns or _mentions(formula, name)]
        kept = frame[used] if is_frame(frame) else {name: frame[name] for name in used}
        copied[id(frame)] = copy.deepcopy(kept)
    vars(twin).update(copy.deepcopy(vars(data), copied))
    return copy.deepcopy(results, copied)


def _classes(values: list[Any], event: object) -> Classes:
    labels = Labels.of(values)
    return Classes.of(labels, labels.names, event)


def _wrap_statsmodels(results: Any, event: object) -> FittedStatsmodels:
    if not hasattr(results, "params"):
        raise TidyuqError(
            f"This {type(results).__name__} is not fitted. Pass what `.fit()` returns."
        )
    model = results.model
    if model.endog is None and (
        hasattr(model, "k_inflate") or derives_from(type(model), "MNLogit")
    ):
        raise TidyuqError(
            f"After `remove_data()`, {type(model).__name__} no longer knows all that predictions "
            "need. Wrap the whole results: `tq.save` leaves out their rows."
        )
    names = [] if hasattr(model, "formula") else _design_names(results)
    constant_at = next((at for at, name in enumerate(names) if name in CONSTANTS), None)
    if not predicts_classes(type(model), getattr(model, "family", None)):
        return FittedStatsmodels(results, None, constant_at)
    if event is None and are_proportions(np.asarray(model.endog, float)):
        return FittedStatsmodels(results, None, constant_at)
    # A text outcome is spelt "y[level]"; of two, a GLM models the first.
    is_multinomial = derives_from(type(model), "MNLogit")
    spelt = (
        _multinomial_levels(model) if is_multinomial else np.atleast_1d(model.endog_names).tolist()
    )
    levels = [re.sub(r"^.*?\[(.*)\]$", r"\1", str(name)) for name in spelt]
    if is_multinomial:
        values = [
            one if isinstance(one, int) else name for one, name in zip(spelt, levels, strict=True)
        ]
        classes = _classes(values, event)
        codes = [classes.names.index(level) for level in levels]
        return FittedStatsmodels(results, classes, constant_at, codes)
    is_text = len(levels) == 2 and levels != spelt
    classes = _classes(levels if is_text else [0, 1], event)
    modelled = classes.names.index(levels[0] if is_text else "1")
    return FittedStatsmodels(results, classes, constant_at, None, modelled)


def _multinomial_levels(model: Any) -> list[Any]:
    """The classes of an MNLogit, in the order of its probabilities."""
    given = model.data.orig_endog
    if np.ndim(given) == 2 and np.shape(given)[1] > 1:  # a column for each class
        levels = list(getattr(given, "columns", range(np.shape(given)[1])))
    elif hasattr(given, "astype") and not isinstance(given, np.ndarray):
        levels = given.squeeze().astype("category").cat.categories.tolist()
    else:
        levels = np.unique(given).tolist()
    return [int(one) if isinstance(one, float) and one.is_integer() else one for one in levels]
