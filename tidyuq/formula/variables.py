"""Outcome and predictors by name, in place of a formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from tidyuq._checks import listing, show
from tidyuq._frames import Name, Names, Table, as_names
from tidyuq._objects import Pipeable
from tidyuq.errors import TidyuqError
from tidyuq.formula.parse import Terms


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
