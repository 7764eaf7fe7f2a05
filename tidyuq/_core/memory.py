"""How much memory there is, so that work which cannot fit is refused before it starts."""

import os
import sys
from functools import cache
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Python cannot ask Windows.
_ASSUMED = 64 * 2**30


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
