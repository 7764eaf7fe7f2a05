"""What the property tests share: seeded settings, and a strategy for rows."""

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SEEDS = st.integers(0, 2**32 - 1)
LEVELS = st.lists(st.integers(30, 99), min_size=2, max_size=4, unique=True).map(
    lambda percentages: [one / 100 for one in sorted(percentages)]
)


def quickly(examples):
    """The same examples in every run, with nothing kept between runs."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def rows(draw, least=24, most=70):
    """The columns of the contract tests, with any number of rows, ties and scale."""
    random, n = np.random.default_rng(draw(SEEDS)), draw(st.integers(least, most))
    digits, scale = draw(st.sampled_from([1, 8])), draw(st.sampled_from([1e-3, 1, 1e5]))
    x, noise = random.normal(size=(2, n)).round(digits)
    chance = np.clip(1 / (1 + np.exp(-x)), 0.02, 0.98)
    is_event = random.random(n) < chance
    # Each class is at both ends, so that no fit runs off to infinity.
    ends = np.argsort(x)[[0, 1, -2, -1]]
    is_event[ends] = [True, False, True, False]
    w = random.integers(0, 4, n)
    w[ends] = 1
    g = random.permutation(np.resize(["a", "b", "c"], n))
    columns = {
        "x": x * scale,
        "g": g,
        "y": (x + (g == "b") + noise) * scale,
        "count": random.poisson(np.exp(1 + x / 2)),
        "label": np.where(is_event, "yes", "no"),
        "unit": random.permutation(np.arange(n) % draw(st.integers(4, 12))),
        "time": random.integers(0, draw(st.sampled_from([n // 2, 5 * n])) + 30, n),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, n), "D"),
        "w": w,
        "low": (x - 1) * scale,
        "high": (x + 1) * scale,
        ".pred": x * scale,
        ".pred_lower": (x - 1) * scale,
        ".pred_upper": (x + 1) * scale,
        ".level": 0.75,
        ".pred_no": 1 - chance,
        ".pred_yes": chance,
        ".pred_class": np.where(chance >= 0.5, "yes", "no"),
    }
    return pd.DataFrame(columns)
