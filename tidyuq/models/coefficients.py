"""A model's coefficients, by name."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tidyuq._core.checks import text_table
from tidyuq._core.objects import Bools, Floats
from tidyuq._frames import Labels
from tidyuq.predictions import Classes, Outcome

INTERCEPT = "(Intercept)"
CONSTANTS = ("const", "Intercept", INTERCEPT)
"""What an intercept may be called."""


Baseline = frozenset[tuple[str, str]]
"""The columns and reference levels from which a coefficient is measured."""


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Coefficients by name. Arrays have one value per term, or one row of them per fit."""

    terms: list[str]
    estimates: Floats
    std_errors: Floats | None = None
    residual_df: Floats | float = np.inf
    event: str | None = None
    """The class whose log-odds or score they give."""
    classes: list[str] | None = None
    """With several classes, the one that each coefficient belongs to."""
    baselines: dict[str, Baseline] = field(default_factory=dict)
    """By term, where the model chose its own reference levels."""

    def only(self, estimable: Bools) -> Self:
        """With no value for the terms that the data cannot determine."""
        errors = None if self.std_errors is None else np.where(estimable, self.std_errors, np.nan)
        return replace(
            self, estimates=np.where(estimable, self.estimates, np.nan), std_errors=errors
        )

    def as_text(self, most: int) -> list[str]:
        """The first coefficients of one fit, as lines of a table."""
        columns: dict[str, Iterable[object]] = {"term": self.terms}
        if self.classes is not None:
            columns[".class"] = self.classes
        columns["estimate"] = self.estimates
        if self.std_errors is not None:
            columns["std.error"] = self.std_errors
        return text_table(columns, most)

    def keys(self) -> dict[str, Labels]:
        """The columns that say what each coefficient is."""
        keys = {"term": Labels.of(self.terms)}
        if self.classes is not None:
            keys[".class"] = Labels.of(self.classes)
        if self.event is not None:
            keys[".event"] = Labels.constant(self.event, len(self.terms))
        return keys


def event_of(outcome: Outcome) -> str | None:
    """The class whose log-odds or score a binary model's coefficients give; None for numbers."""
    return outcome.event_name if isinstance(outcome, Classes) else None
