"""Evaluates a factor's syntax tree. It sees the table's columns and a fixed list of functions."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tidyuq._core.checks import check_count, listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Floats
from tidyuq._frames import Name, Table, refuse_misread
from tidyuq.formula.comparisons import column_and_text, compare_with_text
from tidyuq.formula.parse import CLUSTERS, Factor

State = dict[str, Any]
"""What a function learnt from the analysis rows. It fills an empty one, and reuses a full one."""

CATEGORY_MARKERS = ("factor", "as_factor", "C", "relevel")
_MOST_COLUMNS = 1000

# What to write for the functions of R's packages.
_INSTEAD = {
    **dict.fromkeys(("s", "te", "rcs", "lo"), "For a smooth curve, write `ns(x, df=4)`."),
    **dict.fromkeys(("cluster", "Error"), CLUSTERS),
    "interaction": "For the combinations of categories, write `a:b`.",
    "ordered": "Write `factor(x)`.",
}

_UFUNCS = "log log2 log10 log1p exp expm1 sqrt square abs sign sin cos tan tanh floor ceil"
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in [*_UFUNCS.split(), "minimum", "maximum", "power"]},
    "I": lambda x: x,
    "offset": lambda x: np.reshape(x, len(x)),
    "as_numeric": lambda x: x,
    "round": lambda x, digits=0: np.round(x, digits),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    **dict.fromkeys(
        ("ifelse", "where"), lambda test, yes, no: np.where(test != 0, yes, no) + 0 * test
    ),
    "c": lambda *values: list(values),
    # NumPy reads a second argument as the output array, and R as the base.
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
}

SUMMARIES: dict[str, Callable[..., Any]] = {
    # NumPy would read the 0 of max(x, 0) as an axis.
    "mean": lambda x: np.mean(x),
    "median": lambda x: np.median(x),
    "min": lambda x: np.min(x),
    "max": lambda x: np.max(x),
    "sum": lambda x: np.sum(x),
    "quantile": lambda x, probs: np.quantile(x, float(probs)),
    **dict.fromkeys(("sd", "std"), lambda x, *, ddof=1: np.std(x, ddof=ddof)),
    "var": lambda x, *, ddof=1: np.var(x, ddof=ddof),
}


def _scale(state: State, x: Floats, center: float = True, scale: float = True) -> Floats:
    """As in R, `center` and `scale` are each TRUE, FALSE or the number to use."""
    if not state:
        state["center"] = x.mean() if center is True else float(center)
        spread = np.sqrt(np.square(x - state["center"]).sum() / max(len(x) - 1, 1))
        state["scale"] = (spread if scale is True else float(scale)) or 1.0
    return np.asarray((x - state["center"]) / state["scale"])


def _poly(state: State, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly

    check_count(degree, "degree", most=_MOST_COLUMNS)
    if not state and not raw and degree >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values")
    return np.array(poly(x, degree=degree, raw=raw, _state=state))


def _knots(state: State, x: Floats, inner: int, knots: Sequence[float] | float | None) -> Floats:
    """The boundary and inner knots, placed at quantiles as in R."""
    if not state and knots is None:
        state["knots"] = _untied(np.quantile(x, np.linspace(0, 1, inner + 2)), x)
    elif not state:
        state["knots"] = np.unique(np.append(np.asarray(knots, float), [x.min(), x.max()]))
    return np.asarray(state["knots"])


def _untied(knots: Floats, x: Floats) -> Floats:
    """Knots that ties have put at one value move on to the next values of `x`."""
    if (np.diff(knots) > 0).all():
        return knots
    values = np.unique(x)
    if len(values) < len(knots):
        raise ValueError(
            f"its {len(knots)} knots need as many distinct values, and there are {len(values)}; "
            "use a lower df"
        )
    for at in range(1, len(knots) - 1):
        if knots[at] <= knots[at - 1]:
            knots[at] = values[min(values.searchsorted(knots[at - 1], "right"), len(values) - 1)]
    for at in range(len(knots) - 2, 0, -1):  # those that have run into the last one
        if knots[at] >= knots[at + 1]:
            knots[at] = values[values.searchsorted(knots[at + 1]) - 1]
    return knots


def _b_spline(
    state: State, x: Floats, df: int | None = None, knots: Any = None, degree: int = 3
) -> Floats:
    from scipy.interpolate import BSpline

    check_count(df or degree, "df", check_count(degree, "degree"), _MOST_COLUMNS)
    at = _knots(state, x, (df or degree) - degree, knots)
    padded = np.pad(at, degree, mode="edge")
    return np.asarray(BSpline(padded, np.eye(len(at) + degree - 1), degree)(x)[:, 1:])


def _natural_spline(state: State, x: Floats, df: int = 1, knots: Any = None) -> Floats:
    """Spans what R's ns spans. Each coefficient is the curve's rise from the first knot to one."""
    from scipy.interpolate import CubicSpline

    at = _knots(state, x, check_count(df, "df", most=_MOST_COLUMNS) - 1, knots)
    curves = CubicSpline(at, np.eye(len(at))[:, 1:], bc_type="natural")
    inside = np.clip(x, at[0], at[-1])
    return np.asarray(curves(inside) + curves(inside, 1) * (x - inside)[:, None])


LEARNERS: dict[str, Callable[..., Floats]] = {
    "scale": _scale,
    "center": lambda state, x: _scale(state, x, scale=False),
    "poly": _poly,
    "bs": _b_spline,
    "ns": _natural_spline,
}


States = dict[tuple[str, int, int], State]
"""What each call has learnt, by its factor and its place in the factor's code."""

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda x: 1 - _truth(x),
    ast.And: lambda *sides: reduce(np.minimum, map(_truth, sides)),
    ast.Or: lambda *sides: reduce(np.maximum, map(_truth, sides)),
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


def learns(factor: Factor) -> bool:
    """Whether a factor's values depend on rows other than their own."""
    calls = (node for node in ast.walk(factor.code) if isinstance(node, ast.Call))
    return any(_function_name(call) in (*LEARNERS, *SUMMARIES) for call in calls)


def as_category(factor: Factor, table: Table) -> tuple[Name, object] | None:
    """The column and any chosen reference level, if the factor is categorical."""
    if factor.column is not None:
        return (factor.column, None) if _holds_categories(table, factor.column) else None
    call = factor.code
    if not isinstance(call, ast.Call) or _function_name(call) not in CATEGORY_MARKERS:
        return None
    match call.args + [keyword.value for keyword in call.keywords if keyword.arg == "ref"]:
        case [ast.Name(id=alias)] if not call.keywords:
            return factor.columns[alias], None
        case [ast.Name(id=alias), ast.Constant(value=reference)]:
            return factor.columns[alias], reference
    raise TidyuqError(
        f"The term {show(factor.label)} must name one column and at most its reference level, "
        'as in factor(g) or factor(g, ref="b").'
    )


def is_logical(factor: Factor, table: Table) -> bool:
    """Whether it is a boolean column or a comparison, which interacts as a category does."""
    if factor.column is not None:
        return table.kind(factor.column) == "boolean"
    code = factor.code
    if isinstance(code, ast.Call) and _function_name(code) == "I" and code.args:
        code = code.args[0]
    is_negation = isinstance(code, ast.UnaryOp) and isinstance(code.op, ast.Not)
    return is_negation or isinstance(code, ast.Compare | ast.BoolOp)


def evaluate(factor: Factor, table: Table, states: States) -> Floats:
    """A numeric factor's columns. Calls that have no state yet learn it from these rows."""
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(_Evaluator(factor, table, states).value(factor.code), float)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != len(table):
            raise ValueError("it does not give one value for each row")
    except TidyuqError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise TidyuqError(f"The term {show(factor.label)} cannot be computed: {error}.") from error
    broken = ~np.isfinite(values).all(axis=1)
    for name in factor.columns.values() if broken.any() else ():
        broken &= ~table.missing(name)
    if broken.any():
        row = int(broken.argmax())
        given = {
            name: table.labels(name)[np.array([row])].present() for name in factor.columns.values()
        }
        where = ", ".join(f"{name} = {listing(value)}" for name, value in given.items())
        raise TidyuqError(
            f"The term {show(factor.label)} is {values[row, 0]} where {where}. Change the term "
            "(log1p takes zeros), or remove such rows."
        )
    return values


def _holds_categories(table: Table, name: Name) -> bool:
    kind = table.kind(name)
    if kind == "text":
        refuse_misread(table, name, is_term=True)
    if kind == "other":
        raise TidyuqError(
            f"Column {show(name)} holds neither numbers, dates nor categories. Convert it, or "
            "leave it out of the predictors."
        )
    return kind in ("category", "text")


def _truth(x: Floats) -> Floats:
    """1 or 0, or missing."""
    return np.abs(np.sign(x))


def _function_name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


@dataclass
class _Evaluator:
    factor: Factor
    table: Table
    states: States

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id="pi"):
                return np.pi
            case ast.Name(id=alias):
                return self.table.numbers(self.factor.columns[alias])
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(left), self.value(right))
            case ast.BoolOp(op=op, values=sides):
                return _OPERATORS[type(op)](*map(self.value, sides))
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPERATORS:
                if pair := column_and_text(node, self.factor):
                    sign, compare = 1 if isinstance(left, ast.Name) else -1, _OPERATORS[type(op)]
                    return compare_with_text(self.table, *pair, lambda by: compare(sign * by, 0))
                first, second = self.value(left), self.value(right)
                return _OPERATORS[type(op)](first, second) + 0.0 * first * second  # keeps NaN
            case ast.Call():
                return self._call(node)
        raise ValueError("a formula takes only columns, numbers, arithmetic and known functions")

    def _call(self, call: ast.Call) -> Any:
        name, known = _function_name(call), (*ELEMENTWISE, *SUMMARIES, *LEARNERS)
        if name not in known:
            usual = f"{suggest(name, known)} Or compute the column beforehand."
            raise TidyuqError(
                f"The term {show(self.factor.label)} calls {show(name)}, which formulas do not "
                f"have. {_INSTEAD.get(name, usual)}"
            )
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        from_numpy = isinstance(owner, ast.Name) and owner.id == "np"
        operands = call.args if owner is None or from_numpy else [owner, *call.args]
        args = [self.value(operand) for operand in operands]
        kwargs = {str(keyword.arg): self.value(keyword.value) for keyword in call.keywords}
        if name in ELEMENTWISE:
            function = ELEMENTWISE[name]
            # NumPy would take any further argument as an array to write into.
            if isinstance(function, np.ufunc) and (kwargs or len(args) > function.nin):
                raise ValueError(f"{name} is given too many arguments")
            return function(*args, **kwargs)

        place = self.factor.label, call.col_offset, call.end_col_offset or 0
        state = self.states.setdefault(place, {})
        x, *options = args
        present = ~np.isnan(x)
        if name in SUMMARIES:
            if not state:
                defaults = {"ddof": 0} if from_numpy and name in ("std", "var") else {}
                state["value"] = SUMMARIES[name](x[present], *options, **{**defaults, **kwargs})
            return state["value"]
        known_part = LEARNERS[name](state, x[present], *options, **kwargs)
        values = np.full((len(x), *known_part.shape[1:]), np.nan)
        values[present] = known_part
        return values
