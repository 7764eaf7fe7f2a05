"""How much memory there is, so that work which cannot fit is refused before it starts."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from tidyuq._core.errors import TidyuqError

# A fit holds a dense matrix about this many times over.
_COPIES = 4
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Python cannot ask Windows.
_ASSUMED = 64 * 2**30


def beyond_memory(n_rows: int, n_columns: int) -> str | None:
    """If a dense matrix of this shape is too large to fit a model on, its size and the limit."""
    size, limit = 8 * n_rows * n_columns, memory_limit() / _COPIES
    if size <= limit:
        return None
    return (
        f"a dense matrix of {n_rows:,} rows by {n_columns:,} columns, or {size / 1e9:,.1f} GB, and "
        f"the limit is a quarter of the memory, {limit / 1e9:,.1f} GB"
    )


def as_dense(x: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    if not hasattr(x, "toarray"):
        return x
    if problem := beyond_memory(*x.shape):
        raise TidyuqError(
            f"This needs the sparse input as {problem}. Use a model that takes sparse input, "
            "fewer levels, or fewer rows at a time."
        )
    return x.toarray()


def memory_limit() -> int:
    """In bytes: the machine's memory, or any lower limit on the container or the process."""
    if sys.platform == "win32":
        return _ASSUMED
    import resource

    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _of_machine() if own == resource.RLIM_INFINITY else min(own, _of_machine())


@cache
def _of_machine() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    stated = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(physical, int(stated)) if stated.isdecimal() else physical
