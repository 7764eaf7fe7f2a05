"""The interval methods that `int_validate` knows by name, each built from analysis rows alone."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from tidyuq._checks import check_choice, check_instance, listing, show
from tidyuq._frames import Frame, Name, Table
from tidyuq._objects import Ints
from tidyuq._random import Purpose, generator
from tidyuq.errors import TidyuqError
from tidyuq.formula.encoding import Encoder
from tidyuq.intervals.analytic import int_analytic
from tidyuq.intervals.cv import int_conformal_cv
from tidyuq.intervals.full import int_conformal_full
from tidyuq.intervals.quantile import int_conformal_quantile
from tidyuq.intervals.split import int_conformal_split
from tidyuq.intervals.split_scores import ABSOLUTE, SPLIT_SCORES
from tidyuq.resampling.folds import loo_cv
from tidyuq.resampling.manual import manual_rset
from tidyuq.resampling.resamples import Resamples
from tidyuq.workflows.fit import Fit
from tidyuq.workflows.fit_resamples import fit_resamples
from tidyuq.workflows.intervals import Intervals
from tidyuq.workflows.prepared import PreparedWorkflow
from tidyuq.workflows.workflow import Workflow

_FOLDS = 10
_SHARE_TO_CALIBRATE = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SettledWorkflow(Workflow):
    """A workflow whose predictors and category levels are those of the whole table."""

    encoder: Encoder
    structure: Sequence[Name]
    sees_whole_table = False

    def on(
        self, table: Table, weights: Name | None = None, structure: Sequence[Name] = ()
    ) -> PreparedWorkflow:
        prepared = super().on(table, weights, [*self.structure, *structure])
        is_same = prepared.encoder.columns == self.encoder.columns
        return replace(prepared, encoder=self.encoder) if is_same else prepared


@dataclass(frozen=True, eq=False)
class Trial:
    """What a method may use in one outer split."""

    table: Table
    rows: Ints
    """Each row's position in the whole table, which the copies of a row share."""
    units: Ints
    """Rows that share a number are of one group, and stay together in inner splits."""
    workflow: Workflow
    levels: list[float]
    seed: int

    @cached_property
    def distinct(self) -> "Trial":
        """With one copy of each row: to every method, a copy would pass for further evidence."""
        kept = np.sort(np.unique(self.rows, return_index=True)[1])
        if len(kept) == len(self.rows):
            return self
        return replace(
            self, table=self.table.take(kept), rows=self.rows[kept], units=self.units[kept]
        )

    @cached_property
    def turns(self) -> Ints:
        """Each row's unit, numbered from 0 in a random order."""
        codes = np.unique(self.units, return_inverse=True)[1]
        return generator(self.seed, Purpose.METHOD).permutation(codes.max() + 1)[codes]

    @cached_property
    def parts(self) -> tuple[Frame, Frame, Fit]:
        """Rows to fit on, rows to calibrate on, and the fit."""
        calibrates = self.turns % _SHARE_TO_CALIBRATE == 1
        train, cal = (
            self.table.take(np.flatnonzero(one)).frame for one in (~calibrates, calibrates)
        )
        return train, cal, self.workflow.fit(train, seed=self.seed)


Method: TypeAlias = Callable[[Trial], Intervals]


def _analytic(trial: Trial) -> Intervals:
    return int_analytic(trial.workflow.fit(trial.table.frame, seed=trial.seed))


def _split(score: Any, trial: Trial) -> Intervals:
    _, cal, fit = trial.parts
    return int_conformal_split(cal, fit, score=score)


def _quantile(trial: Trial) -> Intervals:
    train, cal, fit = trial.parts
    return int_conformal_quantile(cal, fit, train_data=train, level=trial.levels, seed=trial.seed)


def _cross(most_folds: int | None, trial: Trial) -> Intervals:
    folds = trial.turns if most_folds is None else trial.turns % most_folds
    if folds.max() + 1 == len(folds):
        splits = loo_cv(trial.table.frame)
    else:
        masks = (folds == fold for fold in range(folds.max() + 1))
        splits = manual_rset(trial.table.frame, [(np.flatnonzero(~one), None) for one in masks])
        # CV+ must know the groups, since it needs enough of them to speak for a new one.
        scheme = replace(splits.splits.scheme, clusters=trial.turns, marks_clusters=False)
        splits = Resamples.of(splits.splits.table, scheme)
    return int_conformal_cv(fit_resamples(splits, trial.workflow, seed=trial.seed))


def _full(trial: Trial) -> Intervals:
    return int_conformal_full(trial.table.frame, trial.workflow, seed=trial.seed)


def _named(name: str, trial: Trial) -> Intervals:
    return _BY_NAME[name](trial.distinct)


def _users(function: Callable[..., Any], name: str, trial: Trial) -> Intervals:
    offered = {"level": trial.levels, "seed": trial.seed}
    parameters = inspect.signature(function).parameters
    bound = getattr(function, "keywords", {})
    wanted = {key: one for key, one in offered.items() if key in parameters and key not in bound}
    made = function(trial.table.frame, trial.workflow, **wanted)
    expected = "a function that returns intervals, as `int_conformal_split` does"
    return check_instance(made, Intervals, f"methods[{show(name)}]", expected)  # type: ignore[type-abstract]


_BY_NAME: dict[str, Method] = {
    "analytic": _analytic,
    **{
        "split" if score == ABSOLUTE else name: partial(_split, name)
        for name, score in SPLIT_SCORES.items()
    },
    "cv": partial(_cross, _FOLDS),
    "jackknife": partial(_cross, None),
    "quantile": _quantile,
    "full": _full,
}


def methods_of(methods: Any) -> dict[str, Method]:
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
        name: partial(_users, one, name)
        if callable(one)
        else partial(_named, check_choice(one, "methods", _BY_NAME))
        for name, one in named
    }


def _name_of(method: Any) -> str:
    return str(getattr(getattr(method, "func", method), "__name__", method))
