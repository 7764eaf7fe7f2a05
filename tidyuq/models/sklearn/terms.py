"""What the columns that leave a fitted pipeline's preprocessing are called, and what they mean."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tidyuq._core.errors import TidyuqError
from tidyuq.models.coefficients import INTERCEPT, Baseline
from tidyuq.models.sklearn.inspection import (
    is_column_transformer,
    named_columns,
    nested,
    routes,
    selections,
    side_by_side,
)

_MADE_UP = re.compile(r"(?<![^\W_])x\d+(?![^\W_])")


def terms_after(steps: list[Any], inputs: Sequence[str]) -> tuple[list[str], dict[str, Baseline]]:
    """The terms, and for each that is measured from levels that an encoder dropped, those."""
    # With `set_output`, a step that got a matrix calls its columns x0, x1 and so on.
    parts = (part for step in steps for route in routes(step, [], None) for part in route.steps)
    is_made_up = any(map(_has_names, parts)) and _got_a_matrix(steps[0])
    given = [f"x{at}" for at in range(len(inputs))] if is_made_up else list(inputs)
    terms = _names_after(steps, given)
    drops = any(getattr(part, "drop", None) is not None for part in nested(steps))
    baselines = _baselines(terms, list(_dropped(steps, given))) if drops else {}
    if not is_made_up:
        return terms, baselines
    real = dict(zip(given, inputs, strict=True))

    def renamed(term: str) -> str:
        return _MADE_UP.sub(lambda found: real.get(found[0], found[0]), term)

    return list(map(renamed, terms)), {renamed(term): one for term, one in baselines.items()}


def _names_after(steps: list[Any], names: list[str]) -> list[str]:
    """The names of the columns that leave these steps. A step that gives none keeps them."""
    for step in steps:
        if hasattr(step, "get_feature_names_out"):
            given = names if _got_a_matrix(step) else None
            try:
                names = [str(one) for one in step.get_feature_names_out(given)]
            except AttributeError as error:
                raise TidyuqError(
                    f"The coefficients cannot be named: {error} Give a FunctionTransformer "
                    '`feature_names_out="one-to-one"`, or your own transformer that method.'
                ) from error
    return names


def _has_names(step: Any) -> bool:
    return hasattr(step, "feature_names_in_")


def _got_a_matrix(step: Any) -> bool:
    return hasattr(step, "n_features_in_") and not _has_names(step)


def _dropped(steps: list[Any], names: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each column of which an encoder dropped a level: its name, that level and its dummies."""
    for step in steps:
        names = list(getattr(step, "feature_names_in_", names))
        if hasattr(step, "steps"):
            yield from _dropped([one for _, one in step.steps], names)
        elif is_column_transformer(step):
            for branch, own in selections(step, named_columns(names)) or ():
                yield from _dropped([branch], list(map(str, own)))
        elif getattr(step, "drop_idx_", None) is not None:
            for name, levels, at in zip(names, step.categories_, step.drop_idx_, strict=False):
                if at is not None:
                    dummies = [f"{name}_{one}" for one in [*levels, "infrequent_sklearn"]]
                    yield name, str(levels[at]), dummies
        else:
            for branch in side_by_side(step):
                yield from _dropped([branch], names)
        if step is not steps[-1]:
            names = _names_after([step], names)


def _baselines(terms: list[str], dropped: list[tuple[str, str, list[str]]]) -> dict[str, Baseline]:
    found: dict[str, set[tuple[str, str]]] = {INTERCEPT: {one[:2] for one in dropped}}
    for column, level, dummies in dropped:
        # Branches put "name__" before a dummy, and products put spaces between their factors.
        dummy = re.compile(rf"(?:^| )(?:\S*__)?(?:{'|'.join(map(re.escape, dummies))})(?=$|[ ^])")
        for term in filter(dummy.search, terms):
            # What a dummy multiplies is a slope at the dropped level.
            for affected in (term, dummy.sub("", term).strip()):
                found.setdefault(affected, set()).add((column, level))
    return {term: frozenset(levels) for term, levels in found.items()}
