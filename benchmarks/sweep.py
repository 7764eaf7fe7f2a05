"""Time every public function beside the plain code that a user would write instead.

Usage: python benchmarks/sweep.py [words that a case's name must hold]
"""

import inspect
import sys
import warnings

import sweeps
from harness import LIBRARIES, Case, best_time, listed, table_head, table_row

import tidyuq as tq


def measure(case: Case, n: int) -> tuple[float, str]:
    """The lower of the two libraries' speed-ups over plain code, and the table's row."""
    works = {name: case.prepare(n, build) for name, build in LIBRARIES.items()}
    ours = [call for call, _ in works.values()]
    plain = [works[name if case.plain_in_each_library else "pandas"][1] for name in works]
    # Taking turns spreads the machine's slow spells over all of the calls.
    calls = list(dict.fromkeys([*plain, *ours]))
    rounds = [[best_time(call, budget=0.05)[0] for call in calls] for _ in range(2)]
    times = dict(zip(calls, map(min, *rounds, strict=True), strict=True))
    ratios = [times[other] / times[call] for call, other in zip(ours, plain, strict=True)]
    cells = [
        f"{milliseconds(times[call])}, {ratio:,.2f}×"
        for call, ratio in zip(ours, ratios, strict=True)
    ]
    theirs = " and ".join(milliseconds(times[one]) for one in dict.fromkeys(plain))
    return min(ratios), table_row(case.functions, case.detail, f"{n:,}", theirs, *cells)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    cases = listed(sweeps, "CASES")
    print(table_head("Functions", "Input", "Rows", "Plain code", "pandas", "polars"))
    ratios = []
    for case in cases:
        module = getattr(case.prepare, "func", case.prepare).__module__
        if not words or any(word in f"{module} {case.functions} {case.detail}" for word in words):
            for n in case.sizes:
                ratio, row = measure(case, n)
                ratios.append(ratio)
                print(row, flush=True)
    slower, twice = sum(ratio < 1 for ratio in ratios), sum(ratio >= 2 for ratio in ratios)
    print(
        f"\nOf {len(ratios)} comparisons, {twice} are at least twice as fast and {slower} slower."
    )
    public = {name for name in tq.__all__ if inspect.isfunction(getattr(tq, name))}
    untimed = public - {name for case in cases for name in case.functions.split()}
    if untimed:
        print("No case times:", ", ".join(sorted(untimed)))


if __name__ == "__main__":
    main(sys.argv[1:])
