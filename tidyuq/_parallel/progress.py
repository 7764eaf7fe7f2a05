"""A progress bar for long work in a terminal or notebook, and silence in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.5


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
