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
    """The worst ratio, and the table's row. The plain code runs on pandas."""
    works = {name: case.prepare(n, build) for name, build in LIBRARIES.items()}
    plain = best_time(works["pandas"][1], budget=0.1)[0]
    times = [best_time(ours, budget=0.1)[0] for ours, _ in works.values()]
    cells = [f"{seconds * 1e3:.3g} ms, {plain / seconds:.1f}×" for seconds in times]
    return plain / max(times), table_row(
        case.functions, case.detail, f"{n:,}", f"{plain * 1e3:.3g} ms", *cells
    )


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
