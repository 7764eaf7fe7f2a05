"""The one error and the one warning that tidyuq raises."""

import sys
import warnings
from types import FrameType

# `DataFrame.pipe` and cached properties stand between the user's line and ours.
_NOT_THE_USER = ("tidyuq", "pandas", "polars", "functools", "contextlib")


class TidyuqError(ValueError):
    """Input that tidyuq cannot use. The message names the cause and the remedy."""

    __module__ = "tidyuq"  # as tracebacks should name it


class TidyuqWarning(UserWarning):
    """A result that needs a second look. The message names the cause and the remedy."""

    __module__ = "tidyuq"


def warn(message: str | Warning, category: type[Warning] = TidyuqWarning) -> None:
    """Issue a warning that points at the user's own line."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
