"""What a benchmark job is, and how it is measured."""

import importlib
import pkgutil
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame}


@dataclass(frozen=True)
class Contest:
    """One job's data, and two ways to the same answer."""

    frames: list[dict[str, np.ndarray]]
    ours: Callable[..., Any]
    """From those frames, in either library, to a frame."""
    peer: Callable[[], Any]
    check: Callable[[Any, Any], None]
    """Given our answer and the peer's, raises unless they agree."""


@dataclass(frozen=True)
class Job:
    number: int
    title: str
    peer_name: str
    target: float
    prepare: Callable[[], Contest]


def best_time(work: Callable[[], Any], budget: float = 3.0) -> tuple[float, Any]:
    """The best of at least two runs, and of as many more as fit the budget, with the answer."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 15):
        started = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - started)
    return min(times), answer


def peak_megabytes(work: Callable[[], Any]) -> float:
    """The most memory that Python and NumPy held during the work, above what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def linear_data(n: int, p: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated predictors, and their linear predictor."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) + 0.5 * random.normal(size=(n, 1))
    return x, x @ np.linspace(-0.5, 0.5, p)


def columns(x: np.ndarray, **others: np.ndarray) -> dict[str, np.ndarray]:
    """A matrix as the columns x0, x1 and so on."""
    return {**{f"x{at}": column for at, column in enumerate(x.T)}, **others}


def listed(package: ModuleType, name: str) -> list[Any]:
    """The items that the modules of a package list under this name."""
    modules = (f"{package.__name__}.{one.name}" for one in pkgutil.iter_modules(package.__path__))
    return [item for one in modules for item in getattr(importlib.import_module(one), name, [])]


def table_row(*cells: object) -> str:
    """One line of a Markdown table."""
    return f"| {' | '.join(str(cell) for cell in cells)} |"


def table_head(*names: str) -> str:
    return f"{table_row(*names)}\n{'|---' * len(names)}|"
