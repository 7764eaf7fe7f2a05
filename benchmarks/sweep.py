"""Time every public function beside the plain code that a user would write instead.

Usage: python benchmarks/sweep.py [words that a case's name must hold]
"""

import inspect
import sys
import warnings

import sweeps
from checking import share_checking
from harness import LIBRARIES, Case, best_time, listed, table_head, table_row

import tidyuq as tq

# A loss is not counted against us below either of these: the fixed cost of a call that returns a
# frame, and the noise of timing.
FIXED_SECONDS = 0.002
NOISE = 1.1


def measure(case: Case, n: int) -> tuple[float, bool, str]:
    """The worst ratio, whether any loss is explained, and the table's row."""
    works = {name: case.prepare(n, build) for name, build in LIBRARIES.items()}
    ours = [call for call, _ in works.values()]
    plain = [works[name if case.plain_in_each_library else "pandas"][1] for name in works]
    # Taking turns spreads the machine's slow spells over all of the calls.
    calls = list(dict.fromkeys([*plain, *ours]))
    rounds = [[best_time(call, budget=0.05)[0] for call in calls] for _ in range(2)]
    times = dict(zip(calls, map(min, *rounds), strict=True))
    cells, ratios, is_explained = [], [], True
    for call, other in zip(ours, plain, strict=True):
        note = ""
        if times[call] > times[other]:
            # A loss gets more runs of both, since a single slow spell can make or hide one.
            for one in (call, other) * 3:
                times[one] = min(times[one], best_time(one, budget=0.15)[0])
        if times[call] > times[other]:
            share = share_checking(call, runs=max(3, min(int(0.6 / times[call]), 30)))
            checks, rest = share * times[call], (1 - share) * times[call]
            is_within = rest <= max(NOISE * times[other], times[other] + FIXED_SECONDS)
            note = f"; checks {milliseconds(checks)}, the rest {milliseconds(rest)}"
            note += " **not the cause**" * (not is_within)
            is_explained &= is_within
        ratios.append(times[other] / times[call])
        cells.append(f"{milliseconds(times[call])}, {ratios[-1]:,.2f}×{note}")
    theirs = " and ".join(milliseconds(times[one]) for one in dict.fromkeys(plain))
    return (
        min(ratios),
        is_explained,
        table_row(case.functions, case.detail, f"{n:,}", theirs, *cells),
    )


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    cases = listed(sweeps, "CASES")
    print(table_head("Functions", "Input", "Rows", "Plain code", "pandas", "polars"))
    ratios, unexplained = [], 0
    for case in cases:
        module = getattr(case.prepare, "func", case.prepare).__module__
        if not words or any(word in f"{module} {case.functions} {case.detail}" for word in words):
            for n in case.sizes:
                ratio, is_explained, row = measure(case, n)
                ratios.append(ratio)
                unexplained += not is_explained
                print(row, flush=True)
    slower, twice = sum(ratio < 1 for ratio in ratios), sum(ratio >= 2 for ratio in ratios)
    print(
        f"\nOf {len(ratios)} comparisons, {twice} are at least twice as fast and {slower} slower. "
        f"Input checks leave {unexplained} of those unexplained."
    )
    public = {name for name in tq.__all__ if inspect.isfunction(getattr(tq, name))}
    untimed = public - {name for case in cases for name in case.functions.split()}
    if untimed:
        print("No case times:", ", ".join(sorted(untimed)))


if __name__ == "__main__":
    main(sys.argv[1:])
