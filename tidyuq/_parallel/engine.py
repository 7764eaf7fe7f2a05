"""Decides where a job runs."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from tidyuq._parallel.attempts import Attempt, Item, T, attempt, recording
from tidyuq._parallel.progress import progress
from tidyuq._parallel.workers import Blocks, active_config, on_workers, wants_workers

# What it costs to start workers, which must import the model's library.
_START_SECONDS = 2.5
_TIMING_SECONDS = 0.02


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
    if wants_workers(n_jobs):
        blocks = on_workers(job, items, n_jobs or active_config()[1] or -1)
    else:
        is_free = may_spread and n_jobs is None and active_config() == (None, None)
        blocks = _starting_here(job, items, is_free)
    attempts: list[Attempt[T]] = []
    with progress(len(items), label) as advance, closing(blocks):
        for block in blocks:
            attempts.extend(block)
            advance(len(block))
            if stop_on_error and any(one.error for one in block):
                break
    return attempts


def _starting_here(job: Callable[[Item], T], items: Sequence[Item], may_spread: bool) -> Blocks[T]:
    done, started = 0, time.perf_counter()
    with recording():  # cheaper than installing the recorder for each item
        while done < len(items):
            yield [attempt(job, items[done])]
            done, elapsed = done + 1, time.perf_counter() - started
            if done == 1 and elapsed < _START_SECONDS:
                started += elapsed  # the first item pays for imports
                continue
            seconds_each = elapsed / max(done - 1, 1)
            if (
                may_spread
                and elapsed > _TIMING_SECONDS
                and _repays_workers(seconds_each, len(items) - done)
            ):
                may_spread = False
                # Nobody asked for workers, so a job that cannot reach them finishes here.
                with suppress(Exception):
                    for block in on_workers(job, items[done:], -1, seconds_each):
                        done += len(block)
                        yield block


def _repays_workers(seconds_each: float, items_left: int) -> bool:
    if seconds_each * items_left < _START_SECONDS:
        return False
    import joblib

    rounds_saved = items_left - math.ceil(items_left / joblib.cpu_count())
    return bool(seconds_each * rounds_saved > _START_SECONDS)
