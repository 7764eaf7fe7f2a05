"""formulaic's parser, with interactions that neither take for ever nor grow without end."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Operator, OrderedSet, Term

MOST_TERMS = 50_000


class TooManyTermsError(Exception):
    """The interactions come to more than `MOST_TERMS`."""


def parser() -> DefaultFormulaParser:
    """A parser of right sides."""
    return DefaultFormulaParser(operator_resolver=_Resolver(), feature_flags=set())


class _Resolver(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Operator]:
        ours = {"**": _power, "*": _product, ":": _product}
        return [
            Operator(
                one.symbol,
                arity=one.arity,
                precedence=one.precedence,
                associativity=one.associativity,
                to_terms=partial(ours[one.symbol], one),
            )
            if one.symbol in ours
            else one
            for one in super().operators
        ]


def _product(theirs: Operator, left: OrderedSet[Term], right: OrderedSet[Term]) -> Any:
    if (len(left) + 1) * (len(right) + 1) > MOST_TERMS:
        bits: dict[str, int] = {}
        _crossed(_keyed(left, bits), _keyed(right, bits))  # raises before any term is built
    return theirs.to_terms(left, right)


def _power(theirs: Operator, terms: OrderedSet[Term], exponent: OrderedSet[Term]) -> Any:
    """One degree at a time. formulaic goes through every tuple, which is 20¹⁰ for `.^10`."""
    degree = str(next(iter(exponent), ""))
    if not degree.isdecimal() or not int(degree):
        return theirs.to_terms(OrderedSet(), exponent)  # for its error
    products = base = _keyed(terms, {})
    for _ in range(min(int(degree), len(base)) - 1):
        products = _crossed(products, base)
    return OrderedSet(map(Term, products.values()))


def _keyed(terms: Iterable[Term], bits: dict[str, int]) -> dict[int, Sequence[Any]]:
    """Each term's factors, under a number that has one bit for each of them."""
    return {
        sum(bits.setdefault(one.expr, 1 << len(bits)) for one in term.factors): term.factors
        for term in terms
    }


def _crossed(
    left: dict[int, Sequence[Any]], right: dict[int, Sequence[Any]]
) -> dict[int, Sequence[Any]]:
    products: dict[int, Sequence[Any]] = {}
    for key, factors in left.items():
        for other, further in right.items():
            if key | other not in products:
                products[key | other] = (*factors, *further)
        if len(products) > MOST_TERMS:
            raise TooManyTermsError
    return products
