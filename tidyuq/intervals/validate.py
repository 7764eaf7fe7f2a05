"""`int_validate`: interval methods built on each split's analysis rows, and judged on the rest."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tidyuq._core.attempts import raise_if_all_failed
from tidyuq._core.checks import (
    Levels,
    Side,
    check_choice,
    check_instance,
    check_levels,
    check_side,
    listing,
    show,
)
from tidyuq._core.errors import TidyuqError
from tidyuq._core.habits import explains_habits
from tidyuq._core.objects import Bools, Floats, Ints
from tidyuq._core.parallel import run_each
from tidyuq._core.seeds import Purpose, generator, model_seed, resolve_seed
from tidyuq._frames import AnyFrame, Name, Names, Table, as_names
from tidyuq.intervals.analytic import int_analytic
from tidyuq.intervals.base import DEFAULT_LEVEL, Intervals, predictor_of, require_numeric
from tidyuq.intervals.cv import CV_SCORES, int_conformal_cv
from tidyuq.intervals.full import int_conformal_full
from tidyuq.intervals.metrics import INTERVAL_METRICS
from tidyuq.intervals.quantile import int_conformal_quantile
from tidyuq.intervals.score_quantiles import Grouping, SmallGroups
from tidyuq.intervals.scores import ABSOLUTE, SPLIT_SCORES
from tidyuq.intervals.split import int_conformal_split
from tidyuq.predictions import Predictions, PredictionType, Weights
from tidyuq.predictions.columns import LEVEL
from tidyuq.resampling.schemes.folds import loo_cv
from tidyuq.resampling.schemes.manual import manual_rset
from tidyuq.resampling.split import Splits
from tidyuq.resampling.table.resamples import Resamples, split_table, splits_of
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fit_resamples import fit_resamples
from tidyuq.workflows.fits import HeldOut, assessment_rows
from tidyuq.workflows.result_columns import attach
from tidyuq.workflows.results import Candidate, Results, report_attempts
from tidyuq.workflows.workflow import Workflow, check_workflow, for_parts, prepare

_FOLDS = 10
# Split methods calibrate on one unit in this many.
_CALIBRATE_EVERY = 4
_TYPES: tuple[PredictionType, ...] = ("numeric", "lower", "upper")
_DEFAULTS = {"by": [], "small_groups": "infinite", "side": "both"}
type Choice = str | Callable[..., Intervals]


@dataclass(frozen=True, eq=False)
class OuterSplit:
    """What a method may use in one outer split."""

    table: Table
    rows: Ints
    """Each row's position in the whole table, which the copies of a row share."""
    units: Ints
    """Rows that share a number are of one group, and stay together in inner splits."""
    workflow: Workflow
    levels: list[float]
    seed: int
    weighting: Weights | None
    options: dict[str, Any]
    """Those of `by`, `small_groups` and `side` that are not at their defaults."""

    @cached_property
    def distinct(self) -> OuterSplit:
        """With one copy of each row, since methods would take copies for independent rows."""
        kept = np.sort(np.unique(self.rows, return_index=True)[1])
        if len(kept) == len(self.rows):
            return self
        return replace(
            self, table=self.table.take(kept), rows=self.rows[kept], units=self.units[kept]
        )

    @cached_property
    def shuffled_units(self) -> Ints:
        """Each row's unit, numbered from 0 in a random order."""
        codes = np.unique(self.units, return_inverse=True)[1]
        return generator(self.seed, Purpose.METHOD).permutation(codes.max() + 1)[codes]

    @cached_property
    def parts(self) -> tuple[AnyFrame, AnyFrame, Fit]:
        """Rows to fit on, rows to calibrate on, and the fit."""
        calibrates = self.shuffled_units % _CALIBRATE_EVERY == 1
        train = self.table.take(np.flatnonzero(~calibrates)).frame
        cal = self.table.take(np.flatnonzero(calibrates)).frame
        return train, cal, self.workflow.fit(train, weights=self.weighting, seed=self.seed)


type IntervalMethod = Callable[[OuterSplit], Intervals]


def _analytic(outer: OuterSplit) -> Intervals:
    fit = outer.workflow.fit(outer.table.frame, weights=outer.weighting, seed=outer.seed)
    return int_analytic(fit, **_without_groups(outer))


def _split(score: Any, outer: OuterSplit) -> Intervals:
    _, cal, fit = outer.parts
    return int_conformal_split(cal, fit, score=score, seed=outer.seed, **outer.options)


def _quantile(outer: OuterSplit) -> Intervals:
    train, cal, fit = outer.parts
    return int_conformal_quantile(
        cal, fit, train_data=train, level=outer.levels, seed=outer.seed, **outer.options
    )


def _cross(most_folds: int | None, score: Any, outer: OuterSplit) -> Intervals:
    folds = outer.shuffled_units if most_folds is None else outer.shuffled_units % most_folds
    if folds.max() + 1 == len(folds):
        splits = loo_cv(outer.table.frame)
    else:
        masks = (folds == fold for fold in range(folds.max() + 1))
        splits = manual_rset(outer.table.frame, [(np.flatnonzero(~one), None) for one in masks])
        # CV+ must know the groups, since it needs enough of them to speak for a new one.
        made = splits_of(splits)
        scheme = replace(made.scheme, clusters=outer.shuffled_units, marks_clusters=False)
        splits = split_table(made.table, scheme)
    fits = fit_resamples(splits, outer.workflow, weights=outer.weighting, seed=outer.seed)
    return int_conformal_cv(fits, score=score, level=outer.levels, **outer.options)


def _full(outer: OuterSplit) -> Intervals:
    if outer.weighting is not None:
        raise TidyuqError('`int_conformal_full` takes no weights. Use "cv" or "jackknife".')
    return int_conformal_full(
        outer.table.frame, outer.workflow, seed=outer.seed, **_without_groups(outer)
    )


def _without_groups(outer: OuterSplit) -> dict[str, Any]:
    if "by" in outer.options:
        raise TidyuqError(
            "It cannot calibrate groups apart. Leave out `by`; for its coverage in each group, "
            "give `by` to `collect_metrics`."
        )
    return {name: one for name, one in outer.options.items() if name == "side"}


def _named_method(name: str, outer: OuterSplit) -> Intervals:
    return _BY_NAME[name](outer.distinct)


def _user_method(function: Callable[..., Any], name: str, outer: OuterSplit) -> Intervals:
    needed = outer.options | ({} if outer.weighting is None else {"weights": outer.weighting})
    offered = {"level": outer.levels, "seed": outer.seed, **needed}
    parameters = inspect.signature(function).parameters
    if lacking := [name for name in needed if name not in parameters]:
        raise TidyuqError(f"The function has no parameter `{lacking[0]}`, so it cannot honour it.")
    bound = getattr(function, "keywords", {})
    wanted = {key: one for key, one in offered.items() if key in parameters and key not in bound}
    made = function(outer.table.frame, outer.workflow, **wanted)
    expected = "a function that returns intervals, as `int_conformal_split` does"
    return check_instance(made, Intervals, f"methods[{show(name)}]", expected)


_BY_NAME: dict[str, IntervalMethod] = {
    "analytic": _analytic,
    **{
        "split" if score == ABSOLUTE else name: partial(_split, name)
        for name, score in SPLIT_SCORES.items()
    },
    **{f"cv_{name}".removesuffix("_absolute"): partial(_cross, _FOLDS, name) for name in CV_SCORES},
    "jackknife": partial(_cross, None, ABSOLUTE.name),
    "quantile": _quantile,
    "full": _full,
}


def methods_of(methods: Any) -> dict[str, IntervalMethod]:
    """The user's choice of methods, by the name that each has in results."""
    if isinstance(methods, Mapping):
        named = [(str(name), one) for name, one in methods.items()]
    else:
        several = isinstance(methods, Iterable) and not isinstance(methods, str)
        named = [(_name_of(one), one) for one in (methods if several else [methods])]
    if not named or len(dict(named)) < len(named):
        raise TidyuqError(
            f"`methods` needs one or more methods with different names, not "
            f"[{listing(name for name, _ in named)}]. A dict gives them names of your own."
        )
    return {
        name: partial(_user_method, one, name)
        if callable(one)
        else partial(_named_method, check_choice(one, "methods", _BY_NAME))
        for name, one in named
    }


def _name_of(method: Any) -> str:
    return str(getattr(getattr(method, "func", method), "__name__", method))


@explains_habits
def int_validate(
    resamples: Resamples,
    workflow: Workflow,
    *,
    methods: Choice | Sequence[Choice] | Mapping[str, Choice] = ("split", "cv"),
    level: Levels = DEFAULT_LEVEL,
    by: Names | None = None,
    small_groups: SmallGroups = "infinite",
    side: Side = "both",
    weights: Weights | Name | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Resamples:
    """Compare interval methods: build each on every split's analysis rows, and score the rest.

    A split in which any method fails is noted and skipped for all, so that they stay comparable.

    Parameters
    ----------
    resamples : Resamples
        The outer splits.
    workflow : Workflow
    methods : list or dict
        Names, or functions of your own. A dict's keys label its methods in the results.

        - ``"analytic"`` and ``"full"`` use all the analysis rows.
        - ``"split"``, ``"signed"``, ``"normalized"`` and ``"quantile"`` fit on three quarters of
          them, and calibrate on the rest.
        - ``"cv"`` is CV+ with 10 folds, and ``"jackknife"`` is jackknife+. ``"cv_signed"``,
          ``"cv_normalized"`` and ``"cv_quantile"`` are CV+ with those scores.
        - A function takes the analysis frame and the workflow, and ``level``, ``seed``,
          ``weights`` and the three below if it has such parameters, and returns `Intervals`.

        Named methods use a row once, however often a bootstrap drew it. Their inner splits are
        random, and keep groups together.
    level : float or list of float
    by, small_groups, side
        For every method, as in `int_conformal_split`. To see the coverage in each group, give `by`
        to `collect_metrics`.
    weights : Weights or str, optional
        As in `fit_resamples`. Sampling weights count in the methods and in their scores.
    seed : int, optional
        For the inner splits and any unset ``random_state``. By default, the table's seed.
    n_jobs : int, optional
        The number of joblib workers, as in `fit_resamples`.

    Returns
    -------
    Resamples
        `collect_metrics` gives the ``coverage``, ``width``, ``interval_score``, ``n_infinite`` and
        ``n_missing`` of each ``.method`` and ``.level``, averaged over the splits.
        `collect_predictions` gives every interval, ready for `int_metrics`, and `compare_metrics`
        tells whether the methods really differ.

    Examples
    --------
    >>> import tidyuq as tq
    >>> folds = tq.vfold_cv(tq.datasets.concrete(), v=5, seed=1)
    >>> least_squares = tq.workflow("compressive_strength ~ .", tq.linear_reg())
    >>> results = tq.int_validate(folds, least_squares, methods=["analytic", "cv"], level=0.9)
    >>> tq.collect_metrics(results).query("`.metric` == 'coverage'")[[".method", "mean"]].round(1)
        .method  mean
    0  analytic   0.9
    5        cv   0.9
    """
    splits, workflow = splits_of(resamples), check_workflow(workflow, refits=True)
    chosen, levels, structure = methods_of(methods), check_levels(level), splits.scheme.structure
    frame = prepare(workflow, splits.table, weights, structure).frame
    if frame.weighting is not None:
        frame.weighting.refuse_counts()
    require_numeric(frame.outcome)
    seed = resolve_seed(splits.scheme.seed if seed is None else seed)
    inner = for_parts(workflow, frame)
    options = _options(splits.table, Grouping(by, small_groups), check_side(side))
    job = partial(
        _assess, splits, frame.usable, frame.weighting, inner, chosen, levels, seed, options
    )
    attempts = run_each(job, range(len(splits)), label="Validating", n_jobs=n_jobs, may_spread=True)
    raise_if_all_failed(attempts)
    report_attempts(attempts, "split")
    rows, sizes = assessment_rows(splits, np.array([one.error is not None for one in attempts]))
    values = np.concatenate([one.value for one in attempts if one.value is not None], axis=-1)
    outcome = frame.outcome.untransformed
    truth, candidates = outcome.observed(splits.table)[rows], []
    for method, blocks in zip(chosen, values, strict=True):
        for one, block in zip(levels, blocks, strict=True):
            estimates = dict(zip(_TYPES, block, strict=True))
            found = Predictions(outcome, truth, estimates, level=one, table=splits.table, rows=rows)
            held_out = HeldOut(replace(found, side=side).weighted_by(frame.weighting), sizes)
            candidates.append(Candidate({".method": method, LEVEL: one}, held_out))
    notes = [replace(one, value=None) for one in attempts]
    return attach(resamples, Results(splits, candidates, notes, INTERVAL_METRICS))


def _options(table: Table, grouping: Grouping, side: Side) -> dict[str, Any]:
    by = [table.require(name, "by") for name in as_names(grouping.by)]
    given = {"by": by, "small_groups": grouping.small_groups, "side": side}
    return {name: one for name, one in given.items() if one != _DEFAULTS[name]}


def _assess(
    splits: Splits,
    usable: Bools,
    weighting: Weights | None,
    workflow: Workflow,
    methods: Mapping[str, IntervalMethod],
    levels: list[float],
    seed: int,
    options: dict[str, Any],
    position: int,
) -> Floats:
    """One split's intervals, as methods × levels × `_TYPES` × assessment rows."""
    split, scheme = splits[position], splits.scheme
    # Dropping unusable rows here keeps each split from warning of them again.
    kept = np.flatnonzero(usable[split.analysis_rows])
    rows = split.analysis_rows[kept]
    units = rows if scheme.clusters is None else scheme.clusters[rows]
    table = split.analysis_table.take(kept)
    outer = OuterSplit(
        table, rows, units, workflow, levels, model_seed(seed, split.number), weighting, options
    )
    assessment, found = splits.table.take(split.assessment_rows), []
    for name, method in methods.items():
        try:
            blocks = predictor_of(method(outer)).at_levels(assessment, levels)
        except TidyuqError as error:
            raise TidyuqError(f"Method {show(name)}: {error}") from error
        found.append([[block.estimates[kind] for kind in _TYPES] for block in blocks])
    return np.array(found)
