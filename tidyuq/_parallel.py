"""The one engine that repeats a job: serially or through joblib, with progress and notes."""

import math
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

from tidyuq._checks import show
from tidyuq.errors import TidyuqError, warn

Item = TypeVar("Item")
T = TypeVar("T")

# What it costs to hand work to new workers, which must import the model's library, and to
# workers that joblib has kept from an earlier call.
_COLD_START_SECONDS = 4.0
_WARM_START_SECONDS = 0.15
_WORKERS_KEPT_SECONDS = 280.0
_BLOCK_SECONDS = 1.0
_workers_last_used = -math.inf


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """What one item gave: a value or an error, and any warnings on the way."""

    value: T | None
    error: Exception | None = None
    warnings: tuple[tuple[type[Warning], str], ...] = ()


def attempt(job: Callable[[Item], T], item: Item) -> Attempt[T]:
    """Run one item. Warnings are kept as data because a worker's never reach its parent."""
    value, error = None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = job(item)
        except Exception as raised:
            error = raised
    notes = dict.fromkeys((warning.category, str(warning.message)) for warning in caught)
    return Attempt(value, error, tuple(notes))


def run_each(
    job: Callable[[Item], T],
    items: Sequence[Item],
    *,
    label: str,
    n_jobs: int | None = None,
    may_spread: bool = False,
    stop_on_error: bool = False,
) -> list[Attempt[T]]:
    """Attempt `job` on every item, in order.

    An explicit `n_jobs` or an active `joblib.parallel_config` decides where the work runs.
    Otherwise it runs here, unless `may_spread` and the work left repays starting workers.
    """
    attempts: list[Attempt[T]] = []
    with progress(len(items), label) as advance:
        for block in _blocks_of_attempts(job, items, n_jobs, may_spread):
            attempts.extend(block)
            advance(len(block))
            if stop_on_error and any(one.error for one in block):
                break
    return attempts


def replay_warnings(attempts: Sequence[Attempt[Any]]) -> None:
    """Issue each kind of captured warning once, with its count."""
    counts = Counter(note for one in attempts for note in one.warnings)
    first_of_kind: dict[tuple[type[Warning], str], str] = {}
    totals: Counter[tuple[type[Warning], str]] = Counter()
    for (category, message), count in counts.items():
        kind = category, "".join(letter for letter in message if not letter.isdigit())
        first_of_kind.setdefault(kind, message)
        totals[kind] += count
    for kind, message in first_of_kind.items():
        share = f" (in {totals[kind]:,} of {len(attempts):,} splits)" if len(attempts) > 1 else ""
        warn(message + share, kind[0])


def raise_if_all_failed(attempts: Sequence[Attempt[Any]]) -> None:
    """Raise the first error, if no item succeeded."""
    errors = [one.error for one in attempts if one.error is not None]
    if errors and len(errors) == len(attempts):
        raise errors[0]


def wants_workers(n_jobs: int | None) -> bool:
    """Whether the user asked for a joblib backend, by `n_jobs` or by `parallel_config`."""
    if n_jobs is not None:
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise TidyuqError(
                f"`n_jobs` must be a number of workers, or -1 for all cores, not {show(n_jobs)}."
            )
        return n_jobs != 1
    return any(setting is not None for setting in _active_config())


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[[int], object]]:
    """A function that advances a bar, shown for long work in a terminal or notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not watched:
        yield lambda steps: None
        return
    # The text bar also works in notebooks, where tqdm.auto warns if ipywidgets is absent.
    from tqdm import tqdm

    with tqdm(total=total, desc=label, delay=1.5, leave=False) as bar:
        yield bar.update


def _active_config() -> tuple[object, int | None]:
    """The backend and `n_jobs` that the user has set with `joblib.parallel_config`."""
    if "joblib" not in sys.modules:
        return None, None
    import joblib

    with joblib.parallel_config() as config:
        backend, n_jobs = (
            getattr(config[name], "default_value", config[name]) for name in ("backend", "n_jobs")
        )
    return backend, n_jobs


def _blocks_of_attempts(
    job: Callable[[Item], T], items: Sequence[Item], n_jobs: int | None, may_spread: bool
) -> Iterable[list[Attempt[T]]]:
    if wants_workers(n_jobs):
        yield from _on_workers(job, items, n_jobs or _active_config()[1] or -1)
        return
    may_spread = may_spread and n_jobs is None
    started = time.perf_counter()
    for done, item in enumerate(items):
        # The first item pays for imports, so the clock starts after it unless it was slow.
        elapsed = time.perf_counter() - started
        if done == 1 and elapsed < _COLD_START_SECONDS:
            started += elapsed
        elif may_spread and done and elapsed > 0.05:
            seconds_each = elapsed / max(done - 1, 1)
            if _repays_workers(seconds_each, len(items) - done) and _can_travel(job):
                yield from _on_workers(job, items[done:], -1, seconds_each)
                return
        yield [attempt(job, item)]


def _repays_workers(seconds_each: float, items_left: int) -> bool:
    warm = time.monotonic() - _workers_last_used < _WORKERS_KEPT_SECONDS
    start_up = _WARM_START_SECONDS if warm else _COLD_START_SECONDS
    if seconds_each * items_left < start_up:
        return False
    import joblib

    rounds_saved = items_left - math.ceil(items_left / joblib.cpu_count())
    return bool(seconds_each * rounds_saved > start_up)


def _can_travel(job: object) -> bool:
    """Whether the job pickles; one that does not still runs here when nobody asked for workers."""
    import cloudpickle

    try:
        cloudpickle.dumps(job, protocol=5, buffer_callback=lambda buffer: None)
    except Exception:
        return False
    return True


def _on_workers(
    job: Callable[[Item], T], items: Sequence[Item], n_jobs: int, seconds_each: float | None = None
) -> Iterator[list[Attempt[T]]]:
    import joblib

    global _workers_last_used
    # Few enough blocks that sending the job is cheap; enough to balance load and show progress.
    per_worker = 4 if seconds_each is None else max(2, seconds_each * len(items) / _BLOCK_SECONDS)
    size = max(1, math.ceil(len(items) / (min(per_worker, 25) * joblib.effective_n_jobs(n_jobs))))
    blocks = (items[start : start + size] for start in range(0, len(items), size))
    backend = _active_config()[0]
    streams = getattr(backend, "supports_return_generator", True)
    # Threads share this process's warning filters, which `attempt` swaps while it runs.
    with warnings.catch_warnings():
        yield from joblib.Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")(
            joblib.delayed(_attempt_block)(job, block) for block in blocks
        )
    if backend is None:
        _workers_last_used = time.monotonic()


def _attempt_block(job: Callable[[Item], T], items: Sequence[Item]) -> list[Attempt[T]]:
    return [attempt(job, item) for item in items]
