"""Run a task in a virtual environment that this script sets up. It needs only Python."""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# For each task: the extra that it needs, and its commands. Further arguments go to the last.
TASKS = {
    "quickstart": (None, [["python", "vignettes/quickstart.py"]]),
    "test": ("test", [["pytest", "-q", "-n", "2", "--dist", "loadgroup"]]),
    "lint": (
        "lint",
        [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
    ),
    "docs": ("docs", [["sphinx-build", "-q", "--fail-on-warning", "docs", "docs/_build/html"]]),
    "benchmarks": ("benchmarks", [["python", "benchmarks/run.py"]]),
    "growth": ("benchmarks", [["python", "benchmarks/growth.py"]]),
    "sweep": ("benchmarks", [["python", "benchmarks/sweep.py"]]),
    "coverage": ("benchmarks", [["python", "benchmarks/coverage_study.py"]]),
}

# The tests use these, which work with newer SciPy and scikit-learn than they declare. Their limits
# would keep the tests off the releases that users get.
WITHOUT_LIMITS = ["pygam>=0.12", "imbalanced-learn>=0.14", "sklearn-compat"]


def run(program: str, *arguments: str) -> None:
    status = subprocess.call([str(PROGRAMS / program), *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


def install(extra: str | None) -> None:
    """Install the package with an extra, unless that was done for this pyproject.toml."""
    stamp = ENVIRONMENT / f"installed-{extra or 'base'}"
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    print("Installing into .venv, which takes a minute the first time.", flush=True)
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run("python", "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")
    if extra not in (None, "lint"):
        run("python", "-m", "pip", "install", "--quiet", "--no-deps", *WITHOUT_LIMITS)
    stamp.write_text(digest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    chosen, further = parser.parse_known_args()
    extra, commands = TASKS[chosen.task]
    install(extra)
    for command in commands[:-1]:
        run(*command)
    run(*commands[-1], *further)


if __name__ == "__main__":
    main()
