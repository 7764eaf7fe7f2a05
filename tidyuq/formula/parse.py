"""From a formula's text, or from `variables`, to an outcome and terms."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tidyuq._core.checks import listing, show, suggest
from tidyuq._core.errors import TidyuqError
from tidyuq._core.objects import Pipeable
from tidyuq._frames import Name, Names, Table, as_names, backend_named
from tidyuq.predictions.outcome import TRANSFORMS

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<operator>[\^&|]|!(?!=))
      | (?P<word>(?:\d+\.?\d*[eE][-+]\d+)|[\w.]+)(?P<next>\s*\(|\s*=(?!=))?""",
    re.VERBOSE,
)
_LEFT_SIDE = re.compile(
    r"\s*(?:(?:np\.)?(?P<call>\w+)\s*\(\s*)?(?:`(?P<quoted>[^`]*)`|(?P<word>[\w.]+))"
    r"\s*(?(call)\))\s*~(?P<right>.*)",
    re.DOTALL,
)
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_CONSTANTS = {"TRUE": "True", "True": "True", "FALSE": "False", "False": "False", "pi": "pi"}
# Each of these binds in R as its replacement does in Python, where the sign itself does not.
_OPERATORS = {"^": "**", "&": " and ", "|": " or ", "!": " not "}
_PRINTED = {" ** ": "^", " and ": " & ", " or ": " | ", "not ": "!", "as_": "as."}
# formulaic rewrites the code that it reads, so names and quoted text pass through it disguised.
_ALIAS = re.compile(r"\bv_(\d+)\b")
_DISGUISE = re.compile(r"\bv_(?P<column>\d+)\b|\bt_(?P<text>[0-9a-f]*)\b")
_OF_COUNTS = (
    " For counts of successes and failures, give each kind a row of its own, and fit with "
    '`weights=tq.frequency_weights("n")`.'
)

CLUSTERS = (
    "To give each group its own intercept, write `+ factor(id)`. To allow for clusters in "
    'intervals, use `tq.group_bootstraps(data, "id")` or `tq.reg_intervals(..., group="id")`. For '
    "random effects, fit statsmodels' MixedLM and wrap it with `tq.prefit`."
)


@dataclass(frozen=True)
class Factor:
    """One operand of a term. Its code knows column i of the table only as `v_i`."""

    label: str
    code: ast.expr
    columns: dict[str, Name]

    @property
    def column(self) -> Name | None:
        """The column, if the factor is nothing more."""
        return (
            self.columns[self.code.id] if isinstance(self.code, ast.Name) and self.columns else None
        )

    @property
    def is_offset(self) -> bool:
        return isinstance(self.code, ast.Call) and getattr(self.code.func, "id", "") == "offset"


@dataclass(frozen=True)
class Terms:
    """The right side of a formula, in R's order: main effects, then interactions by degree."""

    products: list[tuple[Factor, ...]]
    intercept: bool
    offsets: tuple[Factor, ...] = ()
    """The terms written as `offset(...)`, which are not among `products`."""

    @classmethod
    def of_columns(cls, names: Sequence[Name]) -> Self:
        """Columns as main effects."""
        return cls([(Factor(str(name), ast.Name("v"), {"v": name}),) for name in names], True)


@dataclass(frozen=True)
class Formula:
    """A formula whose left side is understood. The right side waits for a table."""

    text: str
    outcome: str
    transform: str | None
    right: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _LEFT_SIDE.fullmatch(text)
        if match is None or match["call"] not in (None, *TRANSFORMS) or not match["right"].strip():
            raise TidyuqError(
                f"The formula {show(text)} must read `outcome ~ predictors`. The outcome is one "
                f"column, perhaps inside one of {listing(TRANSFORMS)}. Put backticks around a name "
                "with spaces or symbols." + _OF_COUNTS * text.lstrip().startswith("cbind(")
            )
        return cls(text, match["word"] or match["quoted"], match["call"], match["right"])

    def __str__(self) -> str:
        return self.text

    def outcome_in(self, table: Table) -> Name:
        """The outcome's column. Formulas are text, and pandas names may be numbers."""
        return table.require(
            {str(name): name for name in table.names}.get(self.outcome, self.outcome)
        )

    def terms(self, table: Table, others: Sequence[Name]) -> Terms:
        """The terms, with `.` standing for `others`."""
        if self.right.strip() == ".":
            return Terms.of_columns(others)
        from tidyuq.formula import expansion  # formulaic is slow to import

        aliases = {str(name): f"v_{at}" for at, name in enumerate(table.names)}
        safe = _TOKEN.sub(lambda token: self._alias(token, aliases, table), self.right)
        context = {"__formulaic_variables_available__": [aliases[str(name)] for name in others]}
        try:
            code = with_python_remainders(" ".join(safe.split()))
            parsed = expansion.parser().get_terms(code, context=context).root
            sources = [[factor.expr for factor in term.factors] for term in parsed]
            factors = {one: _factor(one, table) for term in sources for one in term}
        except expansion.TooManyTermsError:
            raise TidyuqError(
                f"The formula {show(self.text)} comes to more than {expansion.MOST_TERMS:,} "
                "terms. Lower the degree of its interactions, or cross fewer columns."
            ) from None
        except Exception as error:
            if _has_bare_bar(safe):
                raise TidyuqError(
                    f"The formula {show(self.text)} has a `|`, as lme4 and fixest have for groups. "
                    f"{CLUSTERS} For a logical or, write `I(a | b)`."
                ) from None
            reason = _undisguised(str(error).partition("\n")[0], table)
            raise TidyuqError(
                f"The formula {show(self.text)} cannot be read: {reason} Join terms with +, -, :, "
                "*, / and ^, and put arithmetic inside I()."
            ) from None
        products = [tuple(factors[one] for one in term) for term in sources if term != ["1"]]
        for factor in (one for product in products for one in product):
            subject = f"The term {show(factor.label)} in {show(self.text)}"
            if not factor.columns:
                raise TidyuqError(f"{subject} uses no column. To quote a name, use backticks.")
            if self.outcome_in(table) in factor.columns.values():
                raise TidyuqError(
                    f"{subject} uses the outcome, which cannot be a predictor. Remove it."
                )
        offsets = tuple(first for first, *rest in products if first.is_offset and not rest)
        products = [product for product in products if product[0] not in offsets or product[1:]]
        is_crossed = any(one.is_offset for product in products for one in product)
        if is_crossed or len(offsets) != len(re.findall(r"\boffset\s*\(", safe)):
            raise TidyuqError(
                f"In {show(self.text)}, each offset must be a term of its own that is added once, "
                "as in `y ~ x + offset(log(years))`. To subtract one, write `+ offset(-z)`."
            )
        return Terms(sorted(products, key=len), ["1"] in sources, offsets)

    def _alias(self, token: re.Match[str], aliases: dict[str, str], table: Table) -> str:
        word, following = token["word"], token["next"]
        if token["operator"]:
            return _OPERATORS[token[0]]
        if token["text"]:
            return f"'t_{token[0][1:-1].encode().hex()}'"
        if word == "." or (word and _NUMBER.fullmatch(word)):
            return token[0]
        if following:  # a function, a method or an argument's name
            owner, dot, method = word.rpartition(".")
            if owner in aliases and owner != "np" and not _DISGUISE.search(method):
                return aliases[owner] + dot + method + following
            if not _DISGUISE.search(word):
                return word.replace("as.", "as_") + following
        name = word or token["quoted"]
        if name in aliases and not following:
            return aliases[name]
        if word and word.removeprefix("np.") in _CONSTANTS:
            return _CONSTANTS[word.removeprefix("np.")]
        raise TidyuqError(
            f"The formula {show(self.text)} uses {show(name)}, which is not a column of "
            f"`{table.argument}`. {suggest(name, table.names)} Put backticks around a name with "
            "spaces or symbols."
        )


def offset_factor(text: str) -> Factor:
    """An offset that is written apart from any formula or table, such as `log(years)`."""
    names = [
        name
        for token in _TOKEN.finditer(text)
        if (name := token["quoted"] or token["word"]) and not token["next"]
        if not _NUMBER.fullmatch(name) and name.removeprefix("np.") not in _CONSTANTS
    ]
    table = Table.of(backend_named("pandas").build({name: [0] for name in ["~", *names]}))
    terms = Formula(f"offset({text})", "~", None, f"offset({text})").terms(table, [])
    if terms.products or len(terms.offsets) != 1:
        raise TidyuqError(f'`offset` must be one term, such as "log(years)", not {show(text)}.')
    return terms.offsets[0]


def _has_bare_bar(code: str) -> bool:
    """Whether an "or" stands outside every function's brackets."""
    is_call: list[bool] = []
    for token in re.findall(r"\bor\b|\w*\(|\)", code):
        if token == "or" and not any(is_call):
            return True
        if token != "or":
            is_call = is_call[:-1] if token == ")" else [*is_call, token != "("]
    return False


def _factor(source: str, table: Table) -> Factor:
    code = ast.parse(source, mode="eval").body
    columns = {match[0]: table.names[int(match[1])] for match in _ALIAS.finditer(source)}
    for node in ast.walk(code):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = _undisguised(node.value, table)
    for python, r in _PRINTED.items():
        source = source.replace(python, r)
    return Factor(_undisguised(source, table), code, columns)


def _undisguised(text: str, table: Table) -> str:
    def original(match: re.Match[str]) -> str:
        column = match["column"]
        return str(table.names[int(column)]) if column else bytes.fromhex(match["text"]).decode()

    return _DISGUISE.sub(original, text)


# Brackets are dealt with from the inside out, and then stand in the text as a number between §s.
_BRACKETS = re.compile(r"\([^()]*\)")
_HIDDEN = re.compile(r"§(\d+)§")
_OPERAND = r"[-+\s]*(?:[\d.]+[eE][-+]\d+|[\w.§]+(?:\s+§\d+§)?)"
_POWER = rf"{_OPERAND}(?:\s*\*\*{_OPERAND})*"
_AFTER_PRODUCT = re.compile(rf"(?<!\*)([*/])({_POWER}(?:\s*%%{_POWER})+)")


def with_python_remainders(code: str) -> str:
    """`2 * x %% 3` as `2 * (x % 3)`. Names and quoted text must already be disguised."""
    hidden: list[str] = []

    def shown(text: str) -> str:
        return _HIDDEN.sub(lambda match: hidden[int(match[1])], text)

    def hide(match: re.Match[str]) -> str:
        hidden.append(shown(_AFTER_PRODUCT.sub(r"\1(\2)", match[0])))
        return f"§{len(hidden) - 1}§"

    if "%%" not in code:
        return code
    while _BRACKETS.search(code):
        code = _BRACKETS.sub(hide, code)
    return shown(code).replace("%%", "%")


@dataclass(frozen=True)
class Variables(Pipeable):
    """The result of `variables`."""

    outcome: Name
    predictors: tuple[Name, ...] | None
    transform: None = None

    def __str__(self) -> str:
        predictors = "all other columns" if self.predictors is None else listing(self.predictors)
        return f"{self.outcome} from {predictors}"

    def outcome_in(self, table: Table) -> Name:
        return table.require(self.outcome, "outcome")

    def terms(self, table: Table, others: Sequence[Name]) -> Terms:
        named = others if self.predictors is None else self.predictors
        return Terms.of_columns([table.require(name, "predictors") for name in named])


def variables(outcome: Name, predictors: Names | None = None) -> Variables:
    """Hand a model the raw columns, with their names and dtypes, in place of a formula.

    Parameters
    ----------
    outcome : str
    predictors : list of str, optional
        By default, every column that ``.`` would mean in a formula.

    Examples
    --------
    >>> import tidyuq as tq
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> tq.workflow(tq.variables("class", ["protocol", "hour"]), HistGradientBoostingClassifier())
    <workflow: class from "protocol", "hour" with HistGradientBoostingClassifier>
    """
    names = None if predictors is None else tuple(dict.fromkeys(as_names(predictors)))
    if names is not None and outcome in names:
        raise TidyuqError(f"The outcome {show(outcome)} is among the `predictors`. Remove it.")
    return Variables(outcome, names)
