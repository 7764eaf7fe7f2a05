"""The saved forms of the plain types of Python, NumPy, SciPy and PyTorch."""

import ast
import datetime as dt
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import partial
from importlib import import_module
from types import MethodType
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from tidyuq._core.forms import Form, derived_from, exactly
from tidyuq._core.objects import Array
from tidyuq._frames.forms import FRAME_FORMS


def _of_items(kind: type) -> Form:
    return Form(kind.__name__, exactly(kind), tuple, lambda *items: kind(items))


def _of_pairs(kind: type) -> Form:
    return Form(kind.__name__, exactly(kind), lambda x: (pairs(x),), kind)


def _of_attributes(kind: type, *names: str) -> Form:
    return Form(
        kind.__name__, exactly(kind), lambda x: tuple(getattr(x, name) for name in names), kind
    )


def pairs(mapping: Any) -> list[list[Any]]:
    """Keys and values, since JSON's own keys can only be text."""
    return [[key, value] for key, value in mapping.items()]


def _array_of_objects(items: list[Any], shape: list[int]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _calls(code: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(code) if isinstance(node, ast.Call))


def _term_parts(code: ast.expr) -> tuple[str, list[list[int | None]]]:
    """What a call in a formula has learnt is found by the call's place, so the places are kept."""
    return ast.unparse(code), [[call.col_offset, call.end_col_offset] for call in _calls(code)]


def _term(text: str, places: list[list[int]]) -> ast.expr:
    code = ast.parse(text, mode="eval").body  # only ever read by `formula.evaluate`
    for call, place in zip(_calls(code), places, strict=True):
        call.col_offset, call.end_col_offset = place
    return code


def _tensor_parts(tensor: Any) -> tuple[Array, str]:
    # NumPy has no bfloat16, whose values all fit in a float32.
    dtype, values = str(tensor.dtype).removeprefix("torch."), tensor.detach().cpu()
    return (values.float() if dtype == "bfloat16" else values).numpy(), dtype


def _tensor(values: Array, dtype: str) -> Any:
    torch = import_module("torch")
    return torch.tensor(values, dtype=getattr(torch, dtype))


def _distribution_parts(distribution: Any) -> tuple[str, str]:
    """Just its name, since its state holds source code, which loading it would run."""
    parts = type(distribution).__module__.partition(".")[0], distribution.name
    if type(_distribution(*parts)) is not type(distribution):
        raise TypeError(f"the distribution {distribution.name!r} has a class of its own")
    return parts


def _distribution(library: str, name: str) -> Any:
    homes = {"scipy": "scipy.stats", "statsmodels": "statsmodels.distributions.discrete"}
    found = getattr(import_module(homes[library]), name, None) if library in homes else None
    if not _is_distribution(type(found)):
        raise TypeError(f"the distribution {name!r} is not one of SciPy's own")
    return found


def _is_distribution(kind: type) -> bool:
    return any(derived_from("scipy.stats", base)(kind) for base in ("rv_continuous", "rv_discrete"))


_DAY, _TIME = ("year", "month", "day"), ("hour", "minute", "second", "microsecond", "tzinfo")

# The first that takes a type is used, so subclasses come before their bases.
FORMS = (
    *map(_of_items, (tuple, set, frozenset)),
    *map(_of_pairs, (dict, OrderedDict)),
    Form("defaultdict", exactly(defaultdict), lambda x: (x.default_factory, pairs(x)), defaultdict),
    Form("Counter", exactly(Counter), lambda x: (dict(x),), Counter),
    Form("deque", exactly(deque), lambda x: (list(x), x.maxlen), deque),
    # Only those that JSON lacks. Libraries test for NaN with `is np.nan`.
    Form(
        "float", exactly(float), lambda x: (repr(x),), lambda x: np.nan if x == "nan" else float(x)
    ),
    Form("Decimal", exactly(Decimal), lambda x: (str(x),), Decimal),
    Form(
        "bytearray", exactly(bytearray), lambda x: (bytes(x),), lambda x: bytearray(memoryview(x))
    ),
    _of_attributes(complex, "real", "imag"),
    _of_attributes(Fraction, "numerator", "denominator"),
    _of_attributes(slice, "start", "stop", "step"),
    _of_attributes(range, "start", "stop", "step"),
    _of_attributes(dt.date, *_DAY),
    _of_attributes(dt.time, *_TIME),
    _of_attributes(dt.datetime, *_DAY, *_TIME),
    _of_attributes(dt.timedelta, "days", "seconds", "microseconds"),
    _of_attributes(ZoneInfo, "key"),
    Form("pattern", exactly(re.Pattern), lambda x: (x.pattern, x.flags), re.compile),
    Form("timezone", exactly(dt.timezone), lambda x: (x.utcoffset(None),), dt.timezone),
    Form("enum", derived_from("enum", "Enum"), lambda x: (type(x), x.name), lambda of, at: of[at]),
    Form(
        "partial",
        exactly(partial),
        lambda x: (x.func, x.args, x.keywords),
        lambda function, args, keywords: partial(function, *args, **keywords),
    ),
    Form("method", exactly(MethodType), lambda x: (x.__func__, x.__self__), MethodType),
    Form("term", derived_from("ast", "expr"), _term_parts, _term),
    Form(
        "numpy.scalar", derived_from("numpy", "generic"), lambda x: (np.array(x),), lambda x: x[()]
    ),
    Form(
        "numpy.dtype",
        derived_from("numpy", "dtype"),
        lambda x: (np.empty(0, x),),
        lambda x: x.dtype,
    ),
    # Arrays of any other dtype are parts of the archive.
    Form(
        "numpy.objects",
        exactly(np.ndarray),
        lambda x: (x.ravel().tolist(), list(x.shape)),
        _array_of_objects,
    ),
    Form(
        "numpy.masked",
        derived_from("numpy.ma", "MaskedArray"),
        lambda x: (x.data, x.mask),
        lambda values, mask: np.ma.MaskedArray(values, mask),
    ),
    Form("scipy.distribution", _is_distribution, _distribution_parts, _distribution),
    Form(
        "scipy.frozen",
        derived_from("scipy.stats.distributions", "rv_frozen"),
        lambda x: (x.dist, x.args, x.kwds),
        lambda distribution, args, keywords: distribution.freeze(*args, **keywords),
    ),
    Form(
        "torch.Parameter",
        derived_from("torch.nn", "Parameter"),
        lambda x: (x.data, x.requires_grad),
        lambda values, learns: import_module("torch.nn").Parameter(values, learns),
    ),
    Form("torch.Tensor", derived_from("torch", "Tensor"), _tensor_parts, _tensor),
    *FRAME_FORMS,
)
