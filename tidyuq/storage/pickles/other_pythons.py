"""Reads what a pickle holds in a form that only the Python that wrote it understands.

Those are a formula's syntax trees, and the functions that cloudpickle stores as bytecode: lambdas,
and all that a script or a notebook defines. Another Python's bytecode would crash this one.
"""

import ast
import pickle
import sys
import types
from functools import partial, reduce
from opcode import opmap
from typing import Any

from tidyuq._core.errors import TidyuqError

# Places among the arguments of `CodeType`, which are the same from Python 3.11 on.
_BYTECODE, _QUALIFIED_NAME, _FREE_VARIABLES = 6, 12, 16
_PROLOGUE = bytes(
    opmap[name] for name in ("MAKE_CELL", "COPY_FREE_VARS", "RETURN_GENERATOR", "POP_TOP")
)
_STAND_IN = """
def enclosing({variables}):
    def stand_in(*args, **kwargs):
        from {module} import call_namesake
        return call_namesake({name!r}, args, kwargs)
        [{variables}]
    return stand_in
"""


class PortableUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name == "_builtin_type":
            return _builtin_type
        if isinstance(found, type) and issubclass(found, ast.AST):
            # Before 3.13, a node is made with no fields, which later constructors refuse.
            return partial(found.__new__, found)
        return found


def call_namesake(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function of this name in the running script, as plain pickle would."""
    try:
        function: Any = reduce(getattr, name.split("."), sys.modules["__main__"])
    except AttributeError:
        function = None
    code = getattr(function, "__code__", None)
    if code is None or code.co_filename == __name__:
        remedy = "Make the column or the model again, with the function."
        if "<" not in name:
            remedy = f"Define `{name.partition('.')[0]}` in your script or notebook, as it was."
        raise TidyuqError(
            f"The function `{name}` was pickled by another version of Python, so this one cannot "
            f"run it. {remedy}"
        )
    return function(*args, **kwargs)


def _builtin_type(name: str) -> Any:
    """How cloudpickle refers to the types that pickle cannot name."""
    return _code if name == "CodeType" else type if name == "ClassType" else getattr(types, name)


def _code(*parts: Any) -> types.CodeType:
    """The code of a function; or, if another Python compiled it, that of a stand-in."""
    if _opening(parts[_BYTECODE]) == _opening(_code.__code__.co_code):
        return types.CodeType(*parts)
    # The function gets the original's closure, so its code must have as many free variables.
    variables = ", ".join(f"_{at}" for at in range(len(parts[_FREE_VARIABLES])))
    source = _STAND_IN.format(variables=variables, module=__name__, name=parts[_QUALIFIED_NAME])
    made: dict[str, Any] = {}
    exec(compile(source, __name__, "exec"), made)
    code: types.CodeType = made["enclosing"](*parts[_FREE_VARIABLES]).__code__
    return code


def _opening(bytecode: bytes) -> bytes:
    """The instruction that starts every function, with its padding, which differs by version.

    A pickle has no other record of the Python that wrote it.
    """
    operations = bytecode[::2].lstrip(_PROLOGUE)
    return operations[: len(operations) - len(operations[1:].lstrip(b"\0"))]
