"""Thresholds at which a share of errors is low, with a stated confidence.

This is Learn then Test (Angelopoulos, Bates, Candès, Jordan and Lei 2021). Each threshold has the
null hypothesis that too many of its rows are errors, and an exact binomial test. Tests in a fixed
order that stop at the first failure need no correction for their number.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tidyuq._core.objects import Floats


@dataclass(frozen=True)
class Promise:
    """A share of right rows of at least `at_least`, with a chance `doubt` of being false."""

    at_least: float
    doubt: float

    def p_value(self, errors: int, rows: int) -> float:
        """The chance of so few errors, if the share of right rows were only `at_least`."""
        from scipy.special import betainc

        return float(betainc(rows - errors, errors + 1, self.at_least)) if errors < rows else 1.0

    def rows_needed(self, share_of_doubt: float = 1.0) -> int:
        """The fewest rows that can pass a test, which they do if none is an error."""
        return math.ceil(math.log(self.doubt * share_of_doubt) / math.log(self.at_least))

    def errors_allowed(self, rows: int) -> int:
        """The most errors with which these rows pass; -1 if they are too few."""
        return (
            bisect_left(range(rows + 1), True, key=lambda k: self.p_value(k, rows) > self.doubt) - 1
        )


@dataclass(frozen=True, eq=False)
class Selection:
    """A rule takes the rows with the highest scores, and some of those are errors."""

    scores: Floats
    """Of all rows, ascending."""
    wrong: Floats
    """Of the rows that are errors if they are taken, ascending."""

    def most_rows(self, promise: Promise) -> int:
        """How many rows the lowest threshold that keeps the promise takes; 0 if there is none.

        Thresholds are tested from the top down. The highest have too few rows to pass, and the
        share of errors need not rise steadily, so the doubt is divided among several starts. A run
        of tests that reaches the next start adds its share to that one's, and a run that fails
        loses it (the fallback procedure; Wiens 2003). Starts depend only on the number of rows.

        Each test is exact, since the rows above a given rank's score are a sample of all such rows.
        Which hypothesis is the first true one depends on the scores, however, so the whole is
        proved only where the share of errors rises as the threshold falls. The true hypotheses then
        lie below one fixed score. Given the number of rows above it, the run that reaches it errs
        with at most the shares of the starts so far, and each later start with at most its own.
        """
        starts, most, shares = self._starts(promise), 0, 0
        for first, following in pairwise([*starts, len(self.scores) + 1]):
            shares += 1
            level = promise.doubt * shares / len(starts)
            failure = self._first_failure(promise, level, first, following - 1)
            if failure is None:
                most = self._counts(following - 1)[1]
                continue
            if failure > first:
                most = self._counts(failure - 1)[1]
            shares = 0
        return most

    def _starts(self, promise: Promise) -> list[int]:
        """Ranks that about double, from the first that can pass with its share of the doubt."""
        n = len(self.scores)
        count = max(int(math.log2(n / promise.rows_needed())), 1)
        while count > 1 and promise.rows_needed(1 / count) >= n:
            count -= 1
        ranks = np.geomspace(min(promise.rows_needed(1 / count), n), n, count, endpoint=False)
        return list(np.unique(ranks.round().astype(int)).tolist())

    def _counts(self, rank: int) -> tuple[int, int]:
        """The errors and rows taken, with the threshold at the score of this rank from the top."""
        cut = self.scores[-rank]
        errors, rows = (len(one) - int(one.searchsorted(cut)) for one in (self.wrong, self.scores))
        return errors, rows

    def _first_failure(self, promise: Promise, level: float, first: int, last: int) -> int | None:
        """The first of these ranks whose test fails."""
        # All pass if the errors of the last would pass among the rows of the first.
        if promise.p_value(self._counts(last)[0], self._counts(first)[1]) <= level:
            return None
        if first == last:
            return first
        middle = (first + last) // 2
        earlier = self._first_failure(promise, level, first, middle)
        return earlier or self._first_failure(promise, level, middle + 1, last)
