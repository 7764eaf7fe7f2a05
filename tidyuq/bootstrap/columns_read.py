"""The columns that a user's function reads, where its code plainly shows them all."""

import dis
import re
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from tidyuq._frames import Name, Table

# These reach a function's variables by name.
_REFLECTIONS = frozenset({"eval", "exec", "locals", "vars", "_getframe", "currentframe"})


def columns_read(function: Callable[..., Any], table: Table) -> list[Name] | None:
    """The columns, if each use of the first argument is like `rows["x"]` or `rows.x`; else None.

    The function cannot tell a frame of these alone from the whole one.
    """
    code = function.__code__ if isinstance(function, FunctionType) else None
    if code is None or not code.co_argcount or _REFLECTIONS.intersection(code.co_names):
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
    texts = (one for one in code.co_consts if isinstance(one, str) and one not in names)
    if any(one != function.__doc__ and argument in re.findall(r"\w+", one) for one in texts):
        return None
    return None if not names or None in names else [one for one in table.names if one in names]


def _column(steps: Sequence[dis.Instruction], table: Table) -> Name | None:
    """The column that these steps take from the frame, if that is what they do."""
    name = steps[0].argval
    if not isinstance(name, str) or name not in table:
        return None
    if steps[0].opname == "LOAD_ATTR":
        return None if hasattr(type(table.frame), name) else name
    is_indexing = steps[-1].opname == "BINARY_SUBSCR" or steps[-1].argrepr == "[]"
    return name if steps[0].opname == "LOAD_CONST" and is_indexing else None
