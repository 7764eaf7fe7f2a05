"""A table of counts, expanded to the rows that it stands for."""

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._frames import AnyFrame, Frame, Name, Table

_MOST_CELLS = 250_000_000


def uncount(data: Frame, column: Name) -> AnyFrame:
    """Repeat each row as often as a column says, and drop that column.

    This makes a table of counts fit for resampling. The result may have up to 250 million cells
    (rows × columns), which is 2 GB of numbers.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame.
    column : str
        Whole numbers of 0 or more. A row with 0 is left out.

    Returns
    -------
    DataFrame
        The rows in their order. Where they repeat, an unnamed integer index of pandas is replaced
        by unique labels that `data` does not have.

    Examples
    --------
    >>> import pandas as pd, tidyuq as tq
    >>> counts = pd.DataFrame({"answer": ["yes", "no"], "n": [2, 1]})
    >>> tq.uncount(counts, "n")["answer"].tolist()
    ['yes', 'yes', 'no']
    """
    table = Table.of(data)
    counts = table.numbers(table.require(column, "column"))
    for is_wrong, remedy in [
        (np.isnan(counts), "Fill in the missing counts, or drop their rows."),
        (counts < 0, "Correct the negative counts, or drop their rows."),
        (counts % 1 > 0, f"For fractions, use `weights=tq.sampling_weights({show(column)})`."),
    ]:
        if is_wrong.any():
            row = is_wrong.argmax()
            raise TidyuqError(
                f"Column {show(column)} must hold counts, but holds {counts[row]} (row {row}). "
                + remedy
            )
    others = [name for name in table.names if name != column]
    if not others:
        raise TidyuqError(f"`data` has no column but {show(column)}. Add those that it counts.")
    if counts.sum() * len(others) > _MOST_CELLS:
        raise TidyuqError(
            f"Column {show(column)} adds up to {counts.sum():,.0f} rows, which is beyond the limit "
            f"of {_MOST_CELLS:,} cells. Keep fewer columns, or fit and score the table as it is "
            f"with `weights=tq.frequency_weights({show(column)})`."
        )
    return table.select(others).take(np.repeat(np.arange(len(table)), counts.astype(int))).frame
