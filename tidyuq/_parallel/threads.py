"""Our own array work on this process's threads, whatever backend the user has chosen."""

from collections.abc import Callable, Iterable, Iterator

from tidyuq._parallel.attempts import Item, T

_MOST_THREADS = 8


def on_threads(job: Callable[[Item], T], items: Iterable[Item], n_jobs: int | None) -> Iterator[T]:
    """The job's values in order, on `n_jobs` threads or else on the cores."""
    from joblib import Parallel, cpu_count, delayed
    from threadpoolctl import threadpool_limits

    n_jobs = n_jobs or min(cpu_count(), _MOST_THREADS)
    threads = Parallel(n_jobs, backend="threading", return_as="generator")
    with threadpool_limits(1, "blas"):  # its own threads would fight ours for the cores
        yield from threads(map(delayed(job), items))
