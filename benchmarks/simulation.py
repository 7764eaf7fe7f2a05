"""What a coverage study is, and the data that studies share."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEVELS = [0.8, 0.95]
SIZES = [40, 200]

# Each has a mean of 0, given the first predictor.
NOISE: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "Gaussian": lambda random, x: random.normal(size=len(x)),
    "skewed": lambda random, x: random.exponential(size=len(x)) - 1,
    "heavy-tailed": lambda random, x: random.standard_t(3, len(x)) / np.sqrt(3),
    "heteroscedastic": lambda random, x: random.normal(size=len(x)) * (0.3 + np.abs(x)),
}


def regression_rows(random: np.random.Generator, n: int, noise: str) -> pd.DataFrame:
    """y = 1 + 2 x1 - x2 + noise, for independent standard normal predictors."""
    x1, x2 = random.normal(size=(2, n))
    return pd.DataFrame({"x1": x1, "x2": x2, "y": 1 + 2 * x1 - x2 + NOISE[noise](random, x1)})


@dataclass(frozen=True)
class Promise:
    """The range in which a method's coverage at a level should lie."""

    text: str
    bounds: Callable[[float], tuple[float, float]]


AT_LEAST = Promise("at least the level", lambda level: (level, 1))
EXACT = Promise("the level", lambda level: (level, level))
TWICE_THE_MISSES = Promise("at least 1 - 2α", lambda level: (2 * level - 1, 1))
WITHIN_TWO_POINTS = Promise("within 2 points", lambda level: (level - 0.02, level + 0.02))


def at_95(least: float) -> Promise:
    """At least this coverage at a nominal 95%, and no promise at other levels."""
    return Promise(f"at least {least:.0%} at 95%", lambda level: (least * (level == 0.95), 1))


@dataclass(frozen=True)
class Study:
    section: str
    method: str
    data: str
    n: int
    trial: Callable[[np.random.Generator], np.ndarray]
    """One simulated data set's coverage and width (2 × levels)."""
    trials: int
    promise: Promise | None = None
    quick_trials: int = 0
    """How many trials the test suite runs."""


@dataclass(frozen=True)
class Finding:
    study: Study
    coverage: np.ndarray
    error: np.ndarray
    width: np.ndarray
    """The median over trials, which a rare infinite interval does not swamp."""

    def keeps_promise(self) -> bool:
        """Whether coverage is within three Monte Carlo errors of the promised range."""
        if self.study.promise is None:
            return True
        low, high = np.transpose([self.study.promise.bounds(level) for level in LEVELS])
        slack = 3 * self.error + 1e-12
        return bool(np.all((low - slack <= self.coverage) & (self.coverage <= high + slack)))


def run_study(study: Study, trials: int) -> Finding:
    """Each study's seed comes from its name, so adding one changes no other."""
    name = f"{study.method}, {study.data}, {study.n}"
    random = np.random.default_rng(zlib.crc32(name.encode()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        coverage, width = np.stack([study.trial(random) for _ in range(trials)], axis=1)
    # Trials that all agree say little of the error, so two that do not are counted with them.
    padded = np.vstack([coverage, np.zeros(len(LEVELS)), np.ones(len(LEVELS))])
    spread = np.where(
        np.ptp(coverage, axis=0) > 0, coverage.std(axis=0, ddof=1), padded.std(axis=0)
    )
    return Finding(study, coverage.mean(axis=0), spread / np.sqrt(trials), np.median(width, axis=0))
