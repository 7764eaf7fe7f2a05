"""What the adapter needs to know of each boosting library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from tidyuq._core.objects import Floats
from tidyuq._frames import Name, Table
from tidyuq.models.boosting.columns import BoosterColumns
from tidyuq.models.libraries import loaded
from tidyuq.models.sklearn.objective import Objective
from tidyuq.models.sklearn.stopping import Rows


class Library(ABC):
    """A booster is one of a library's estimators or, once fitted, its native model too."""

    module: ClassVar[str]
    base_classes: ClassVar[tuple[str, ...]]
    """All its boosters derive from one of these."""
    native_class: ClassVar[str] = "Booster"
    seed_names: ClassVar[tuple[str, ...]] = ("random_state",)
    """The settings that can hold its seed, with the usual one first."""
    plain_classes: ClassVar[tuple[str, ...]] = ()
    """These take a matrix with codes for categories."""
    numbers_classes: ClassVar[bool] = False
    """Whether the classes must be 0, 1 and so on."""
    reads_text: ClassVar[bool] = False
    """Whether it takes a column of text as it is, and not only as a category."""

    def owns(self, model: Any) -> bool:
        return isinstance(model, loaded(self.module, *self.base_classes))

    def is_native(self, booster: Any) -> bool:
        """Whether it is the library's own kind of model, and not one of its estimators."""
        return isinstance(booster, loaded(self.module, self.native_class))

    def is_plain(self, booster: Any) -> bool:
        """The types are exact, because a subclass may predict in its own way."""
        return type(booster) in loaded(self.module, *self.plain_classes)

    def predicts_the_likeliest(self, booster: Any) -> bool:
        """Whether a classifier's class follows from its probabilities."""
        return self.is_plain(booster)

    def parameter_names(self, booster: Any) -> list[str]:
        """Those that `get_params` leaves out, though they can be set."""
        return []

    def spell(self, terms: Sequence[str]) -> tuple[str, ...]:
        """Distinct names that the library allows."""
        return tuple(terms)

    def columns(self, booster: Any, table: Table, columns: Sequence[Name]) -> BoosterColumns:
        """How an unfitted booster takes raw columns."""
        return BoosterColumns.of(table, columns, self.spell(list(map(str, columns))))

    @abstractmethod
    def fitted_columns(self, booster: Any, predictors: list[Name] | None) -> BoosterColumns | None:
        """The columns that a booster was fitted on elsewhere; None if they had no names."""

    @abstractmethod
    def width(self, booster: Any) -> int:
        """The number of columns that it was fitted on."""

    @abstractmethod
    def objective(self, booster: Any) -> Objective:
        """What it estimates, or will."""

    def native_classes(self, booster: Any) -> list[Any]:
        """The classes of a fitted booster; none for numbers."""
        return list(getattr(booster, "classes_", ()))

    def settle(self, booster: Any, seed: int, *, reseed: bool) -> None:
        """Fill in an unset seed (with `reseed`, any seed), and keep it from logging or writing."""
        settings = booster.get_params()
        own = [name for name in self.seed_names if settings.get(name) is not None]
        if reseed or not own:
            booster.set_params(**dict.fromkeys(own or self.seed_names[:1], seed))

    def meet_input(self, booster: Any, terms: Sequence[str], x: Any) -> None:  # noqa: B027
        """Adjust the settings that name columns to `x`, whose columns are `terms` respelt."""

    @abstractmethod
    def aim_at(self, booster: Any, quantile: float) -> None:
        """Make a regressor learn this quantile."""

    @abstractmethod
    def stops_early(self, booster: Any) -> bool:
        """Whether its settings ask for validation rows."""

    def take_validation_share(self, booster: Any) -> float | None:
        """The share of rows that the user wants held out, which the library is not to see."""
        share: float | None = booster.get_params().get("validation_fraction")
        if share is not None:
            booster.set_params(validation_fraction=None)
        return share

    @abstractmethod
    def fit(self, booster: Any, rows: Rows, held_out: Rows | None) -> None:
        """Fit on `rows`, and stop when the loss on `held_out` no longer falls."""

    @abstractmethod
    def predict(self, booster: Any, x: Any, *, classifies: bool) -> Floats:
        """Numbers, or probabilities: of each class, or of the second of two."""

    @abstractmethod
    def sum_of_trees(self, booster: Any, x: Any) -> Floats:
        """What a booster that was fitted with an offset adds to it."""


def respelt(terms: Sequence[str], substitutes: dict[int, int]) -> tuple[str, ...]:
    """Names with some characters replaced, and kept distinct."""
    taken, names = set(terms), []
    for term in terms:
        name = term.translate(substitutes)
        while name != term and name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return tuple(names)


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that are not None, since a subclass's `fit` may lack the others."""
    return {name: value for name, value in arguments.items() if value is not None}
