"""The one engine that repeats a job: here, on threads or on a joblib backend, with progress."""

import math
import pickle
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

from tidyuq._core.attempts import Attempt, attempt, recording
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError

type Blocks[T] = Generator[list[Attempt[T]]]

_QUIET_SECONDS = 1.5  # before a progress bar appears
_START_SECONDS = 2.5  # to start workers, which must import the model's library
_TIMING_SECONDS = 0.02  # of work, before its speed is trusted
_BLOCK_SECONDS = 0.5  # of work that is sent to a worker at once
_MOST_BLOCKS_PER_WORKER = 25
_FINE_BLOCKS_PER_WORKER = 500
_RESENDS = 3
_MOST_THREADS = 8


class KilledWorkerError(TidyuqError):
    """A worker process died while it had work."""


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[[int], object]]:
    """A function that advances the bar by some steps."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not watched:
        yield lambda steps: None
        return
    # The text bar also works in notebooks, where tqdm.auto warns if ipywidgets is absent.
    from tqdm import tqdm

    with tqdm(total=total, desc=label, delay=_QUIET_SECONDS, leave=False) as bar:
        yield bar.update


def run_each[Item, T](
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


def _starting_here[Item, T](
    job: Callable[[Item], T], items: Sequence[Item], may_spread: bool
) -> Blocks[T]:
    """Run items in this process, and hand the rest to workers once that would be quicker."""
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
                try:
                    for block in on_workers(job, items[done:], -1, seconds_each):
                        done += len(block)
                        yield block
                except KilledWorkerError:
                    raise  # what killed a worker could kill the user's own process
                except Exception:
                    pass


def _repays_workers(seconds_each: float, items_left: int) -> bool:
    if seconds_each * items_left < _START_SECONDS:
        return False
    import joblib

    rounds_saved = items_left - math.ceil(items_left / joblib.cpu_count())
    return bool(seconds_each * rounds_saved > _START_SECONDS)


def on_threads[Item, T](
    job: Callable[[Item], T], items: Iterable[Item], n_jobs: int | None
) -> Iterator[T]:
    """The job's values in order, on `n_jobs` threads or else on the cores."""
    from joblib import cpu_count, effective_n_jobs, parallel_config
    from threadpoolctl import threadpool_limits

    with parallel_config(backend="threading"):
        count = effective_n_jobs(n_jobs or min(cpu_count(), _MOST_THREADS))
    # BLAS's own threads would fight ours for the cores. joblib's pool polls, at 10 ms a time.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(count) as pool:
        yield from pool.map(_as_configured(job), items)


def wants_workers(n_jobs: int | None) -> bool:
    """Whether the user asked for a joblib backend, by `n_jobs` or by `parallel_config`."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise TidyuqError(
            f"`n_jobs` must be a number of workers, or -1 for all cores, not {show(n_jobs)}."
        )
    backend, configured_jobs = active_config()
    # The sequential backend stays in this process, and has one worker however many are asked for.
    if getattr(backend, "uses_threads", False) and backend.effective_n_jobs(2) == 1:
        return False
    n_jobs = configured_jobs if n_jobs is None else n_jobs
    return backend is not None if n_jobs is None else n_jobs != 1


def active_config() -> tuple[Any, int | None]:
    """The backend and `n_jobs` that are set with `joblib.parallel_config`."""
    if "joblib" not in sys.modules:
        return None, None
    import joblib

    with joblib.parallel_config() as config:
        backend, n_jobs = config["backend"], config["n_jobs"]
    # What is not set holds a placeholder.
    return (
        backend if isinstance(backend, joblib.parallel.ParallelBackendBase) else None,
        int(n_jobs) if isinstance(n_jobs, Integral) else None,
    )


def _as_configured[Item, T](job: Callable[[Item], T]) -> Callable[[Item], T]:
    """The job with this thread's configuration of scikit-learn, which no other would have."""
    if "sklearn" not in sys.modules:
        return job
    from sklearn import get_config

    return partial(_run_configured, get_config(), job)


def _run_configured[Item, T](config: dict[str, Any], job: Callable[[Item], T], item: Item) -> T:
    from sklearn import config_context

    with config_context(**config):
        return job(item)


def _pickled_size(value: object) -> int:
    """The bytes that it takes to send `value` to a worker. Arrays are measured in place."""
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    size = len(cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append))
    return size + sum(memoryview(buffer).nbytes for buffer in buffers)


def on_workers[Item, T](
    job: Callable[[Item], T], items: Sequence[Item], n_jobs: int, seconds_each: float | None = None
) -> Blocks[T]:
    """The attempts in order, a block at a time."""
    import joblib

    job, backend = _as_configured(job), active_config()[0]
    # Dask keeps one large argument on its workers. Other backends send all arguments each time.
    keeps_arguments = type(backend) is joblib.parallel.BACKENDS.get("dask")
    uses_threads = getattr(backend, "uses_threads", False)
    streams = getattr(backend, "supports_return_generator", True)
    # On these, a block is cheap to send but cannot be interrupted, so blocks are kept small.
    is_fine = keeps_arguments or uses_threads
    spans = _spans(len(items), joblib.effective_n_jobs(n_jobs), seconds_each, is_fine)

    with ExitStack() as stack:
        if uses_threads:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1))
            stack.enter_context(recording())  # keeps the recorder in place between items
        for resends_left in range(_RESENDS, -1, -1):
            whole = _Cargo(job, items, _pickled_size((job, items))) if keeps_arguments else None
            tasks = [
                joblib.delayed(_attempt_block)(
                    *((whole, span) if whole else (_Cargo(job, items[span]),))
                )
                for span in spans
            ]
            parallel = joblib.Parallel(
                n_jobs,
                return_as="generator" if streams else "list",
                batch_size="auto" if is_fine else 1,
            )
            try:
                for block in parallel(tasks):
                    del spans[0]
                    yield block
                return
            except CancelledError:
                # Dask cancels the tasks whose data was only on a worker that has stopped.
                if not resends_left:
                    raise
            except _deaths() as error:
                raise KilledWorkerError(
                    "A worker process was killed. Most often it ran out of memory, since each "
                    "worker holds its own copy of the data and its fits; or else a model's library "
                    "crashed. Use fewer workers (`n_jobs=1` uses none), fewer columns or "
                    "`save_fits=False`."
                ) from error


def _deaths() -> tuple[type[Exception], ...]:
    """What joblib's processes, and Dask's, raise when a task has killed its worker."""
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    dask = sys.modules.get("distributed")
    return TerminatedWorkerError, *([dask.KilledWorker] if dask else [])


def _spans(count: int, workers: int, seconds_each: float | None, is_fine: bool) -> list[slice]:
    """Few enough blocks that sending the job is cheap; enough to balance load and show progress."""
    per_worker = _FINE_BLOCKS_PER_WORKER if is_fine else 8
    if seconds_each is not None:
        by_time = round(seconds_each * count / workers / _BLOCK_SECONDS)
        per_worker = min(max(4, by_time), _MOST_BLOCKS_PER_WORKER)
    size = max(math.ceil(count / (per_worker * workers)), 1)
    return [slice(start, start + size) for start in range(0, count, size)]


@dataclass(eq=False)
class _Cargo[Item, T]:
    """What a worker is sent. Dask asks for its size, to decide whether to keep it there."""

    job: Callable[[Item], T]
    items: Sequence[Item]
    size: int = 0

    def __sizeof__(self) -> int:
        return self.size


def _attempt_block[Item, T](cargo: _Cargo[Item, T], span: slice = slice(None)) -> list[Attempt[T]]:
    import joblib

    # The cores are taken, so a model's own `n_jobs` must not start more workers.
    with joblib.parallel_config(backend="sequential"):
        return [_portable(attempt(cargo.job, item)) for item in cargo.items[span]]


def _portable[T](one: Attempt[T]) -> Attempt[T]:
    """With an error that can be sent back; some exceptions cannot be unpickled."""
    if one.error is None:
        return one
    import cloudpickle

    if attempt(lambda error: cloudpickle.loads(cloudpickle.dumps(error)), one.error).error is None:
        return one
    return replace(one, error=RuntimeError(f"{type(one.error).__name__}: {one.error}"))
