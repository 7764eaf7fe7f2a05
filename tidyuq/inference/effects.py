"""Average effects: how a model's predictions change with one predictor, over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from tidyuq._core.arrays import BLOCK_CELLS, blocks
from tidyuq._core.attempts import quietly
from tidyuq._core.checks import Levels, Side, check_choice, listing, refuse_clashes, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.summaries import ratio
from tidyuq._frames import AnyFrame, Groups, Name, Names, Table, as_names, group_rows, is_frame
from tidyuq.inference.confidence import check_bootstraps, find_bounds
from tidyuq.inference.options import IntervalOptions
from tidyuq.inference.regression import METHODS
from tidyuq.inference.summaries import SIGNS, Contrast, contrasted
from tidyuq.inference.values import Key, Statistic, Values, group_keys, is_one_unit
from tidyuq.predictions import Classes, Weights
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples
from tidyuq.workflows.fits import Fits, SplitModels
from tidyuq.workflows.result_columns import fitted_results

# Steps for a slope, in standard deviations of the predictor: for a smooth model, and for one that
# moves in jumps, as trees do.
_FINE_STEP = 1e-5
_WIDE_STEP = 0.25
_MOST_LEVELS = 100
# Predictions that are made at once, which are reread while they are in the cache.
_CELLS = 2**18
# Each block encodes the rows afresh, so a long table's has this many models if memory allows.
_MODELS = 32


@dataclass(frozen=True, eq=False)
class _Setting:
    """The rows with one column changed."""

    table: Table
    is_observed: Floats | None = None
    """For a level, 1 in the rows that have it. A resample with none knows nothing of it."""


@dataclass(frozen=True, eq=False)
class _Effect:
    """The change from the `low` setting to the `high` one."""

    term: str
    label: str
    low: _Setting
    high: _Setting
    widths: Floats | None = None
    """For a slope, the distance between the two in each row; NaN where the value is missing."""


@dataclass(frozen=True, eq=False)
class OfEffects(Statistic):
    """Each resample's model is averaged over that resample's rows."""

    fits: Fits
    variables: list[Name]
    by: list[Name]
    contrast: Contrast

    def is_symmetric(self, key: Key) -> bool:
        return self.fits.splits.scheme.unit in ("rows", "clusters")

    def replicates(self, *, with_std_errors: bool = False) -> Values:
        return self._values(self.fits)

    def on(self, splits: Splits, *, with_std_errors: bool = False) -> Values:
        return self._values(self.fits.refit(splits))

    def unbounded(self, original: Values) -> list[Key]:
        """The contrasts with a level that only one row or cluster has."""

        def is_lone(setting: _Setting) -> bool:
            marks = setting.is_observed
            return marks is not None and is_one_unit(self.fits.splits, self._rows[marks > 0])

        lone = [is_lone(one.low) or is_lone(one.high) for one in self._effects]
        return list(compress(self._keys, np.repeat(lone, len(self._keys) // len(lone))))

    def _values(self, fits: Fits) -> Values:
        values, made = np.full((len(fits), len(self._keys)), np.nan), np.flatnonzero(~fits.failed)
        width = len(self._rows) * len(self._classes)
        for block in blocks(len(made), width, min(max(_CELLS, _MODELS * width), BLOCK_CELLS)):
            some = fits.take(made[block])
            weights = some.splits.scheme.weights(some.splits.numbers, self._rows)
            values[made[block]] = self._averages(some.models(), weights)
        values[:, self._is_undetermined] = np.nan
        return Values(self._keys, values)

    def _averages(self, models: SplitModels, weights: Floats) -> Floats:
        """The value of each key for each model, given the copies of the rows in its resample."""
        if self._weights is not None:
            weights *= self._weights
        parts: Sequence[Ints | slice] = self._groups.rows if self.by else [slice(None)]

        def means(values: Floats, weights: Floats) -> Floats:
            pairs = ((weights[:, None, rows], values[:, rows]) for rows in parts)
            return np.hstack([ratio((own @ some)[:, 0], own.sum(axis=2)) for own, some in pairs])

        found, last = [], None
        for effect in self._effects:
            if effect.low is not last:  # the levels of a column share their reference
                last, low = effect.low, self._predicted(models, effect.low)
            high = self._predicted(models, effect.high)
            if effect.widths is None:
                values = contrasted(self.contrast, means(high, weights), means(low, weights))
                for marks in (effect.low.is_observed, effect.high.is_observed):
                    assert marks is not None
                    values[weights @ marks == 0] = np.nan
            else:
                # A row that lacks the value has no slope, and is left out.
                is_known = ~np.isnan(effect.widths)
                slopes = (high - low) / np.where(is_known, effect.widths, 1)[:, None]
                values = means(slopes, weights if is_known.all() else weights * is_known)
            found.append(values)
        return np.hstack(found)

    def _predicted(self, models: SplitModels, setting: _Setting) -> Floats:
        """Numbers in the outcome's own units, or probabilities (models × rows × classes)."""
        outcome = models.outcome
        values = quietly(models.predictor(setting.table, outcome.main_type), slice(None))
        if isinstance(outcome, Classes):
            return values[..., outcome.event, None] if len(outcome) == 2 else values
        return outcome.to_own_units(values)[..., None]

    @cached_property
    def _effects(self) -> list[_Effect]:
        found = [effect for name in self.variables for effect in self._effects_of(name)]
        if not found:
            raise TidyuqError(
                "No predictor takes two values, other than dates, so there is no effect to average."
            )
        if self.contrast == "ratio" and all(one.widths is not None for one in found):
            raise TidyuqError(
                f'`contrast="ratio"` compares levels, but {listing(self.variables)} holds numbers, '
                "which get slopes. Leave it out, or give the column a categorical dtype."
            )
        return found

    def _effects_of(self, name: Name) -> list[_Effect]:
        table, encoder = self._table, self.fits.frame.encoder
        if table.kind(name) == "number" and name not in encoder.categories:
            values = table.numbers(name)
            if not np.isin(values[~np.isnan(values)], (0, 1)).all():
                return [self._slope(name, values)] if np.nanstd(values) > 0 else []
        labels = table.labels(name)
        codes = np.flatnonzero(labels.counts()).tolist()
        if len(codes) > _MOST_LEVELS:
            raise TidyuqError(
                f"Column {show(name)} has {len(codes):,} levels, and effects are averaged for at "
                f"most {_MOST_LEVELS}. List the other predictors in `variables`."
            )
        # The formula's reference level is the one that has no contrast of its own.
        pairs = zip(encoder.terms, encoder.columns_of_terms, strict=False)
        terms = " ".join(term for term, columns in pairs if columns == {name})
        codes.sort(key=lambda code: f"[T.{labels.names[code]}]" in terms)
        settings = {}
        for code in codes:
            has_level = labels.codes == code
            column = table.series(name, np.full(len(table), has_level.argmax()))
            settings[labels.names[code]] = self._setting(name, column, has_level.astype(float))
        (reference, low), *others = settings.items()
        sign = SIGNS[self.contrast]
        return [_Effect(str(name), f"{one} {sign} {reference}", low, high) for one, high in others]

    def _slope(self, name: Name, values: Floats) -> _Effect:
        """The derivative if the model has one at the rows, and else the slope over a wide step."""
        spread = float(np.nanstd(values))
        # The steps shrink near 0, where terms such as log(x) bend sharply.
        fine = _FINE_STEP * np.clip(np.abs(values), 1e-3 * spread, spread)
        tries = [self._stepped(name, values, step, "derivative") for step in (fine, 10 * fine)]
        first, second = map(self._row_slopes, tries)
        if first.any() and np.abs(first - second).mean() <= 1e-3 * np.abs(first).mean():
            return tries[0]
        # A whole number of the least gaps, so that each step crosses as many of a grid's values.
        gap = float(np.nanmin(np.diff(np.unique(values))))
        wide = gap * max(round(_WIDE_STEP * spread / gap), 1)
        return self._stepped(name, values, wide, f"slope over ±{float(f'{wide:.3g}'):,g}")

    def _row_slopes(self, effect: _Effect) -> Floats:
        assert effect.widths is not None
        high, low = (
            self._predicted(self._whole.models(), one) for one in (effect.high, effect.low)
        )
        return np.asarray(((high - low)[0] / effect.widths[:, None])[~np.isnan(effect.widths)])

    def _stepped(self, name: Name, values: Floats, step: Floats | float, label: str) -> _Effect:
        """Steps stop at the ends of the data, beyond which a term may have no value."""
        low, high = np.clip([values - step, values + step], np.nanmin(values), np.nanmax(values))
        ends = self._setting(name, low), self._setting(name, high)
        return _Effect(str(name), label, *ends, high - low)

    def _setting(self, name: Name, column: object, is_observed: Floats | None = None) -> _Setting:
        return _Setting(replace(self._table, frame=self._table.assign({name: column})), is_observed)

    @cached_property
    def _is_undetermined(self) -> Bools:
        """The keys whose settings leave the span of a linear model's collinear terms."""
        fit, is_lost = self._whole.fit(0), np.zeros(len(self._effects), bool)
        coordinates = fit and fit.fitted.design_coordinates
        if fit and coordinates and not coordinates.estimable.all():
            for at, effect in enumerate(self._effects):
                ends = (fit.encoder.encode(one.table).in_place for one in (effect.low, effect.high))
                low, high = (np.asarray(x, float) if is_frame(x) else x for x in ends)
                # A fine step would be lost in the tolerance, so each is stretched.
                stretch = 1 if effect.widths is None else 1 / _FINE_STEP
                is_lost[at] = not coordinates.determines(low + stretch * (high - low)).all()
                is_lost[at] |= not coordinates.determines(low).all()
        return np.repeat(is_lost, len(self._keys) // len(is_lost))

    @cached_property
    def _keys(self) -> list[Key]:
        return [
            (("term", effect.term), *group, (".contrast", effect.label), *outcome)
            for effect in self._effects
            for group in group_keys(self._groups)
            for outcome in self._classes
        ]

    @cached_property
    def _classes(self) -> list[Key]:
        outcome = self.fits.frame.outcome
        if not isinstance(outcome, Classes):
            return [()]
        if len(outcome) == 2:
            return [((".event", outcome.event_name),)]
        return [((".class", name),) for name in outcome.names]

    @cached_property
    def _whole(self) -> Fits:
        return self.fits.refit(self.fits.splits.apparent())

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self.fits.frame.usable)

    @cached_property
    def _table(self) -> Table:
        return self.fits.frame.table.take(self._rows)

    @cached_property
    def _groups(self) -> Groups:
        groups = group_rows(self._table, self.by)
        refuse_clashes(groups.names, ["term", ".contrast", ".event", ".class"])
        return groups

    @cached_property
    def _weights(self) -> Floats | None:
        """Those of a population, since importance weights only steer the fit."""
        weighting = Weights.for_assessing(self.fits.frame.weighting, self._table)
        return None if weighting is None else weighting.read(self._table)


@explains_habits
def avg_effects(
    fits: Resamples,
    variables: Names | None = None,
    *,
    by: Names | None = None,
    contrast: Contrast = "difference",
    level: Levels = 0.95,
    side: Side = "both",
    simultaneous: bool = False,
    method: Literal["percentile", "BCa", "student-t"] = "percentile",
) -> AnyFrame:
    """The average change in any model's prediction with each predictor, and its interval.

    A category is set to each of its levels in every row, and the mean prediction is compared with
    that at the reference level. Booleans and columns of 0 and 1 are categories. A number gets its
    average derivative. Where the model has none, as for trees, it gets the average slope over about
    a quarter of its standard deviation on each side, and ``.contrast`` gives that step. Rows
    that lack the number are left out of its average.

    Predictions are probabilities, or numbers in the outcome's own units, after any steps. Each
    resample's model is averaged over that resample's rows, with any sampling weights. An effect is
    causal only if the model holds all that decides both the predictor and the outcome.

    Parameters
    ----------
    fits : Resamples
        The result of `fit_resamples` on bootstraps.
    variables : str or list of str, optional
        Columns that the model reads. By default, all of them but dates.
    by : str or list of str, optional
        Columns within whose groups the rows are averaged.
    contrast : {"difference", "ratio"}
        How the mean prediction at a level is set against that at the reference. Numbers get slopes
        either way.
    level, side, simultaneous
        As in `int_pctl`.
    method : {"percentile", "BCa", "student-t"}
        As in `int_pctl`, `int_bca` and `int_t`. The last two refit the model for a jackknife.

    Returns
    -------
    DataFrame
        As for `int_pctl`. The keys are ``term``, the `by` columns, ``.contrast`` and, for a
        classifier, ``.event`` or ``.class``.

    Examples
    --------
    >>> import tidyuq as tq
    >>> leaving = tq.workflow("Attrition ~ OverTime + Age", tq.logistic_reg())
    >>> fits = tq.bootstraps(tq.datasets.attrition(), seed=1).pipe(tq.fit_resamples, leaving)
    >>> tq.avg_effects(fits)[["term", ".contrast", ".lower", ".estimate", ".upper"]].round(2)
           term   .contrast  .lower  .estimate  .upper
    0  OverTime    Yes - No    0.16       0.21    0.25
    1       Age  derivative   -0.01      -0.01   -0.00
    """
    options = IntervalOptions.of(level, side, simultaneous, None)
    chosen = METHODS[check_choice(method, "method", METHODS)]
    made, splits = fitted_results(fits).fits, check_bootstraps(fits)
    table, predictors = made.frame.table, made.frame.encoder.columns
    names = list(dict.fromkeys(table.require(one, "variables") for one in as_names(variables)))
    for name in names:
        if name not in predictors:
            raise TidyuqError(
                f"The model does not read column {show(name)} (`variables`). "
                + suggest(name, predictors)
            )
        if table.kind(name) == "time":
            raise TidyuqError(
                f"Column {show(name)} holds dates or durations. For its slope, convert it to a "
                "number in the unit that you want, and fit again."
            )
    names = names or [name for name in predictors if table.kind(name) != "time"]
    statistic = OfEffects(made, names, as_names(by), check_choice(contrast, "contrast", SIGNS))
    return find_bounds(chosen, splits, statistic, options).frame(table.backend, options)
