"""The columns that a user's function reads, where its code plainly shows them all."""

import dis
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from tidyuq._frames import Name, Table

# These reach a function's variables by name.
_REFLECTIONS = frozenset({"eval", "exec", "locals", "vars", "_getframe", "currentframe"})


def columns_read(
    function: Callable[..., Any], kwargs: Mapping[str, Any], table: Table
) -> list[Name] | None:
    """The columns, if each use of the first argument is like `rows["x"]` or `rows.x`; else None.

    The function cannot tell a frame of these alone from the whole one.
    """
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    if not code.co_argcount or _REFLECTIONS.intersection(code.co_names):
        return None
    argument, steps = code.co_varnames[0], list(dis.get_instructions(code))
    if argument in code.co_cellvars:
        return None
    names = []
    for at, step in enumerate(steps):
        variables = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "FAST" in step.opname and argument in variables:
            is_on_top = step.opname.startswith("LOAD") and argument not in variables[:-1]
            names.append(_column(steps[at + 1 : at + 3], table) if is_on_top else None)
    # A formula or a query can name the argument too.
    within_reach = (*_values(function), *kwargs.values())
    texts = (one for one in within_reach if isinstance(one, str) and one not in names)
    if any(one != function.__doc__ and argument in re.findall(r"\w+", one) for one in texts):
        return None
    return None if not names or None in names else [one for one in table.names if one in names]


def _values(function: FunctionType) -> Iterator[object]:
    """Its constants and defaults, and the variables that it names."""
    code = function.__code__
    yield from (*code.co_consts, *(function.__defaults__ or ()))
    yield from (function.__kwdefaults__ or {}).values()
    yield from map(function.__globals__.get, code.co_names)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents


def _column(steps: Sequence[dis.Instruction], table: Table) -> Name | None:
    """The column that these steps take from the frame, if that is what they do."""
    name = steps[0].argval
    if not isinstance(name, str) or name not in table:
        return None
    if steps[0].opname == "LOAD_ATTR":
        return None if hasattr(type(table.frame), name) else name
    is_indexing = steps[-1].opname == "BINARY_SUBSCR" or steps[-1].argrepr == "[]"
    return name if steps[0].opname == "LOAD_CONST" and is_indexing else None
