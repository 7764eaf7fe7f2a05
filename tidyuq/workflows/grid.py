"""From workflows and a grid of parameters to the candidates that are fitted."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np

from tidyuq._core.checks import listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import Frame, Table, is_frame
from tidyuq.models.protocol import check_parameters
from tidyuq.predictions.columns import CONFIG
from tidyuq.workflows.workflow import Workflow, check_workflow

type Workflows = Workflow | Mapping[str, Workflow]
type Grid = Mapping[str, Any] | Frame | Sequence[Mapping[str, Any]]
type Setting = dict[str, Any]
"""A value for each of some parameters."""

_MOST_CANDIDATES = 100_000
_RESULT_COLUMNS = {"id", "id2", "mean", "n", "std_err", "best", "corrected"}


@dataclass(frozen=True, eq=False)
class Configuration:
    """A workflow that is ready to fit, and what tells it from the others."""

    workflow: Workflow
    keys: Mapping[str, object] = field(default_factory=dict)
    """``.config`` and the parameters, as a frame shows them. A lone workflow has none."""
    family: str = ""
    """The name of the workflow that it was made from."""


def configurations(workflows: Workflows, grid: Grid | None = None) -> list[Configuration]:
    """Each workflow with each of its settings in the grid, in the order given."""
    if grid is None and not isinstance(workflows, Mapping):
        return [Configuration(check_workflow(workflows, refits=True))]
    named = _named(workflows)
    found = {name: [{}] for name in named} if grid is None else _settings_of_each(named, grid)
    settings = [one for own in found.values() for one in own]
    names = dict.fromkeys(name for one in settings for name in one)
    columns = {name: _column(name, settings) for name in names}
    if clashes := names.keys() & _RESULT_COLUMNS:
        raise TidyuqError(
            f"The parameter {listing(clashes)} has the name of a column that results need. Give "
            "`fit_resamples` a dict with a workflow for each of its values instead."
        )
    made: list[Configuration] = []
    for family, own in found.items():
        base = named[family]
        for number, setting in enumerate(own, start=1):
            with naming(family):
                model = base._model.with_parameters(setting) if setting else base._model
                workflow = check_workflow(replace(base, _model=model), refits=True)
            label = f"{f'{family}_' if family else 'Model'}{number:0{len(str(len(own)))}}"
            values = {name: column[len(made)] for name, column in columns.items()}
            keys = {CONFIG: family if family and own == [{}] else label, **values}
            made.append(Configuration(workflow, keys, family))
    if len({one.keys[CONFIG] for one in made}) < len(made):
        raise TidyuqError(
            f"The workflows {listing(named)} would give two candidates one name. Rename one."
        )
    return made


@contextmanager
def naming(family: str) -> Iterator[None]:
    """Say in an error which of several workflows it is about."""
    try:
        yield
    except TidyuqError as error:
        if not family:
            raise
        raise TidyuqError(f"In the workflow {show(family)}: {error}") from error


def _named(workflows: Workflows) -> dict[str, Workflow]:
    if not isinstance(workflows, Mapping):
        return {"": check_workflow(workflows)}
    if not workflows or not all(isinstance(name, str) and name for name in workflows):
        raise TidyuqError(
            '`workflow` must be a workflow, or a dict of them by name, such as {"glm": a, '
            f'"forest": b}}, but its keys are {show(list(workflows))}.'
        )
    for name, one in workflows.items():
        with naming(name):
            check_workflow(one)
    return dict(workflows)


def _settings_of_each(named: Mapping[str, Workflow], grid: Grid) -> dict[str, list[Setting]]:
    if (
        "" not in named
        and isinstance(grid, Mapping)
        and (named.keys() >= grid.keys() or any(map(_is_grid, grid.values())))
    ):
        for name in grid:
            if name not in named:
                raise TidyuqError(
                    f"`grid` has a grid for each workflow, but there is no workflow {show(name)}. "
                    f"{suggest(name, named)}"
                )
        given = {name: one for name, one in grid.items() if one is not None}
        return {name: _settings(given[name]) if name in given else [{}] for name in named}
    settings = _settings(grid)
    if len(named) == 1:
        return dict.fromkeys(named, settings)
    # One grid for several workflows: each takes the parameters that it has.
    known = {name: one._model.parameter_names for name, one in named.items()}
    asked = dict.fromkeys(name for one in settings for name in one)
    check_parameters(
        "This dict of workflows", asked, [one for own in known.values() for one in own]
    )
    return {name: _limited_to(own, settings) for name, own in known.items()}


def _is_grid(value: object) -> bool:
    return isinstance(value, Mapping) or is_frame(value)


def _limited_to(names: Collection[str], settings: Sequence[Setting]) -> list[Setting]:
    own = ({name: one[name] for name in one if name in names} for one in settings)
    return list({repr(one): one for one in own}.values())


def _settings(grid: Any) -> list[Setting]:
    """A frame's rows, or every combination of a dict's values."""
    if is_frame(grid):
        table = Table.of(grid, "grid")
        columns = [_values_in_frame(table.values(name)) for name in table.names]
        names = list(map(str, table.names))
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    parts = grid if isinstance(grid, list | tuple) else [grid]
    if not parts or not all(isinstance(one, Mapping) for one in parts):
        raise TidyuqError(
            '`grid` must be a dict of lists, such as {"max_depth": [2, 4]}, or a frame with a row '
            f"for each candidate, not {show(grid)}."
        )
    lists = [{str(name): _values(name, one) for name, one in part.items()} for part in parts]
    if (count := sum(math.prod(map(len, one.values())) for one in lists)) > _MOST_CANDIDATES:
        raise TidyuqError(
            f"`grid` has {count:,} combinations, and the limit is {_MOST_CANDIDATES:,}. Give a "
            "frame with a random sample of them."
        )
    return [dict(zip(one, row, strict=True)) for one in lists for row in product(*one.values())]


def _values(name: object, values: Any) -> list[Any]:
    # A set has no order, and the order decides ties and `rule="one_se"`.
    is_list = isinstance(values, Sequence) or np.ndim(values) > 0
    if not is_list or isinstance(values, str) or not len(values):
        raise TidyuqError(
            f"`grid` must give {show(name)} a list of values to try, not {show(values)}. Put a "
            "single value in brackets."
        )
    return [one.item() if isinstance(one, np.generic) else one for one in values]


def _values_in_frame(values: list[Any]) -> list[Any]:
    """pandas holds [None, 4] as floats, which a count may not be. A lone 1.0 may be a share."""
    present = [one for one in values if one is not None]
    are_whole = all(isinstance(one, float) and one.is_integer() for one in present)
    if are_whole and len(present) < len(values) and max(present, default=0) > 1:
        return [None if one is None else int(one) for one in values]
    return values


def _column(name: str, settings: Sequence[Setting]) -> list[object]:
    """A parameter's values in one type: numbers or booleans if all are, and else text."""
    values = [one.get(name) for one in settings]
    present = [one for one in values if one is not None]
    are_flags = [isinstance(one, bool) for one in present]
    if present and all(are_flags):
        return values
    if present and not any(are_flags) and all(isinstance(one, Real) for one in present):
        kind = int if all(isinstance(one, Integral) for one in present) else float
        return [None if one is None else kind(one) for one in values]
    return [" ".join(str(one[name]).split()) if name in one else None for one in settings]
