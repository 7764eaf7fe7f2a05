"""The one engine that repeats a job: serially or through joblib, with progress and notes."""

from tidyuq._parallel.attempts import Attempt, attempt, raise_if_all_failed, replay_warnings
from tidyuq._parallel.engine import run_each
from tidyuq._parallel.progress import progress
from tidyuq._parallel.threads import on_threads
from tidyuq._parallel.workers import wants_workers

__all__ = [
    "Attempt",
    "attempt",
    "on_threads",
    "progress",
    "raise_if_all_failed",
    "replay_warnings",
    "run_each",
    "wants_workers",
]
