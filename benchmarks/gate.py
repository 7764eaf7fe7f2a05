"""Hold a change of structure to the answers that the package gave before it.

Usage: python benchmarks/gate.py {record,check} FILE [examples] [vignettes] [jobs]

`record` stores what the contract examples, the vignettes and the benchmark jobs give. `check`
runs them again, and lists each frame whose columns, dtypes or values have changed.
"""

import argparse
import contextlib
import io
import pickle
import runpy
import sys
import tempfile
from pathlib import Path

import jobs
import pandas as pd
import polars as pl
from harness import LIBRARIES, listed

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from contract_data import assert_same, is_plot  # noqa: E402
from contract_examples import EXAMPLES, usual_frames  # noqa: E402

# Another route to the same number may round differently.
TOLERANCE = 1e-7


def examples():
    for name in EXAMPLES:
        for library in LIBRARIES:
            for position, frame in enumerate(usual_frames(name, library)):
                yield f"{name}, {library}, frame {position}", frame


def vignettes():
    for path in sorted((ROOT / "vignettes").glob("*.py")):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            variables = runpy.run_path(str(path))
        for name, value in variables.items():
            value = value.data if is_plot(value) else value
            if isinstance(value, pd.DataFrame | pl.DataFrame):
                yield f"{path.stem}, {name}", value


def benchmark_jobs():
    for job in listed(jobs, "JOBS"):
        contest = job.prepare()
        yield f"job {job.number}", contest.ours(*map(pd.DataFrame, contest.frames))


PARTS = {"examples": examples, "vignettes": vignettes, "jobs": benchmark_jobs}


def difference(found, expected) -> str | None:
    if expected is None:
        return "it was not recorded"
    now, before = (list(zip(one.columns, one.dtypes, strict=True)) for one in (found, expected))
    if now != before:
        return f"its columns are {now}, and were {before}"
    try:
        assert_same([found], [expected], rtol=TOLERANCE)
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("file", type=Path)
    parser.add_argument("parts", nargs="*")
    chosen = parser.parse_args()
    found = {part: dict(PARTS[part]()) for part in chosen.parts or PARTS}
    if chosen.action == "record":
        chosen.file.write_bytes(pickle.dumps(found))
        return
    recorded, changed = pickle.loads(chosen.file.read_bytes()), 0
    for part, frames in found.items():
        for name in recorded[part] | frames:
            cause = difference(frames[name], recorded[part].get(name)) if name in frames else "gone"
            if cause:
                changed += 1
                print(f"{name}: {cause}")
    print(f"{changed} of {sum(map(len, found.values()))} frames changed.")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
