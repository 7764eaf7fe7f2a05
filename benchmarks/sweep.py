"""Time each feature at a large size and at a tenth of it, on pandas and on polars.

Usage: python benchmarks/sweep.py [words that a case's title must hold]
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from harness import LIBRARIES, peak_megabytes, table_head, table_row
from sweep_cases import CASES, Case

# Ten times the size may cost this many times as much, which leaves room for sorting and caches.
MOST_GROWTH = 20
MOST_BETWEEN_LIBRARIES = 2


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


# No user feels less than this, so it is never marked.
FELT = Cost(0.5, 100)


def measure(case: Case, size: int, build: Callable[..., Any]) -> Cost:
    """CPU time, which other programs disturb little. Tracing is slow, so it has its own run."""
    work = partial(case.work, case.given(build(case.columns(size))))
    megabytes = peak_megabytes(work)
    work = partial(case.work, case.given(build(case.columns(size))))
    started = time.process_time()
    work()
    return Cost(time.process_time() - started, megabytes)


def excesses(cost: Cost, other: Cost, most: float) -> Iterator[str]:
    for name, own, base, felt in zip(("time", "memory"), cost, other, FELT, strict=True):
        if own > max(most * base, felt):
            yield name


def marks(costs: dict[str, tuple[Cost, Cost]]) -> Iterator[str]:
    """What grows too fast or differs too much, given each library's small and large cost."""
    for library, (small, large) in costs.items():
        for name in excesses(large, small, MOST_GROWTH):
            yield f"{name} grows fast on {library}"
        for _, other in costs.values():
            for name in excesses(large, other, MOST_BETWEEN_LIBRARIES):
                yield f"more {name} on {library}"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    heads = (f"{library}{part}" for library in LIBRARIES for part in (", a tenth", ""))
    print(table_head("Case", "Size", *heads, "Marks"))
    for case in CASES:
        if words and not any(word in case.title for word in words):
            continue
        sizes = case.size // 10, case.size
        # The first call imports what the case needs.
        case.work(case.given(LIBRARIES["pandas"](case.columns(sizes[0]))))
        costs = {
            library: tuple(measure(case, size, build) for size in sizes)
            for library, build in LIBRARIES.items()
        }
        cells = (cost for both in costs.values() for cost in both)
        print(table_row(case.title, f"{case.size:,}", *cells, "; ".join(marks(costs))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
