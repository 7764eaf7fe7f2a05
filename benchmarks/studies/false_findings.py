"""How often tests reject, and intervals for effects miss, a hypothesis that is true."""

import warnings
import zlib
from functools import partial

import numpy as np
import pandas as pd
from harness import table_head, table_row
from scipy import special

import tidyuq as tq

ARMS = {"by": "arm", "reference": 0}
CLUSTER = np.repeat(np.arange(10), [4, 6, 9, 12, 16, 20, 26, 34, 48, 75])
# Trials that share their shuffles, as the columns of one frame.
AT_ONCE = 100


def seed(random) -> int:
    return int(random.integers(2**32))


def plain_differences(rows) -> np.ndarray:
    y, arm = rows.drop(columns="arm").to_numpy(), rows["arm"].to_numpy()
    return y[arm == 1].mean(axis=0) - y[arm == 0].mean(axis=0)


def unequal_arms(random, sizes, noise, width) -> pd.DataFrame:
    """The small arm has three times the spread."""
    arm = np.repeat([0, 1], sizes)
    return pd.DataFrame(noise(random, (len(arm), width)) * (1 + 2 * arm[:, None])).assign(arm=arm)


def normal(random, shape):
    return random.normal(size=shape)


def skewed(random, shape):
    return random.exponential(size=shape) - 1


def correlated(random, shape):
    return random.normal(size=shape) + random.normal(size=(shape[0], 1))


def two_arms(statistic, sizes, noise, random):
    rows = unequal_arms(random, sizes, noise, AT_ONCE)
    given = {} if statistic is plain_differences else {"column": list(range(AT_ONCE)), **ARMS}
    shuffles = tq.permutations(rows, "arm", 399, seed=seed(random))
    return tq.p_value(shuffles, statistic, **given)["p.value"] <= 0.05


def family(adjust, random):
    shuffles = tq.permutations(
        unequal_arms(random, (160, 40), correlated, 10), "arm", 199, seed=seed(random)
    )
    found = tq.p_value(shuffles, tq.stat_mean, column=list(range(10)), adjust=adjust, **ARMS)
    return [(found["p.value"] <= 0.05).any()]


def clustered_noise(random, width):
    return random.normal(0, 0.5, (10, width))[CLUSTER] + random.normal(size=(len(CLUSTER), width))


def shuffled_clusters(spread, random):
    arm = (random.permutation(10) % 2)[CLUSTER]
    y = clustered_noise(random, 20) * np.where(arm, spread, 1)[:, None]
    shuffles = tq.permutations(pd.DataFrame(y).assign(arm=arm, firm=CLUSTER), "arm", group="firm")
    return tq.p_value(shuffles, tq.stat_mean, column=list(range(20)), **ARMS)["p.value"] <= 0.05


def clustered_slope(method, is_treatment, random):
    x = (random.permutation(10) % 2)[CLUSTER] if is_treatment else clustered_noise(random, 1)[:, 0]
    rows = pd.DataFrame(
        {"firm": CLUSTER, "x": x, "y": clustered_noise(random, 1)[:, 0] * (1 + abs(x))}
    )
    found = tq.reg_intervals(
        rows, "y ~ x", terms="x", group="firm", method=method, seed=seed(random)
    )
    return found["p.value"] <= 0.05


def misses(found, truth=0.0):
    return [((found[".lower"] > truth) | (found[".upper"] < truth)).any()]


def joint(intervals, random):
    boots = tq.bootstraps(unequal_arms(random, (160, 40), correlated, 5), seed=seed(random))
    return misses(intervals(boots, tq.stat_mean, column=list(range(5)), simultaneous=True, **ARMS))


def one_sided(random):
    boots = tq.bootstraps(pd.DataFrame({"y": skewed(random, 40)}), seed=seed(random))
    return misses(tq.int_t(boots, tq.stat_mean, column="y", side="upper"))


def survey(intervals, random):
    """Fifteen strata of two clusters. Rows with large values were sampled more often."""
    psu = np.arange(600) % 30
    own = random.normal(0.3, size=600)
    y = own + random.normal(0, 0.3, 30)[psu] + (psu // 2 - 7) / 10
    rows = pd.DataFrame({"stratum": psu // 2, "psu": psu, "y": y, "w": np.exp(-0.3 * own)})
    boots = tq.group_bootstraps(rows, "psu", 500, strata="stratum", seed=seed(random))
    return misses(intervals(boots, tq.stat_mean, column="y", weights="w"))


def effect(random):
    x = random.normal(size=300)
    treated = random.random(300) < special.expit(x)
    y = random.random(300) < special.expit(x + treated - 1)
    grid = special.ndtri((np.arange(10_000) + 0.5) / 10_000)
    truth = np.mean(special.expit(grid) - special.expit(grid - 1))
    boots = tq.bootstraps(
        pd.DataFrame({"x": x, "treated": treated, "y": y}), 500, seed=seed(random)
    )
    fits = tq.fit_resamples(boots, tq.workflow("y ~ x + treated", tq.logistic_reg()))
    return misses(tq.avg_effects(fits, "treated"), truth)


SMALL, LARGE = "80 rows against 20 with 3 times the spread", "800 rows against 200, likewise"
FAMILY, FEW = "correlated outcomes, 160 rows against 40, likewise", "10 clusters of 4 to 75 rows"
SURVEY = "15 strata of 2 clusters, weighted"
CASES = [
    (
        "`p_value`, a function's plain difference",
        SMALL,
        partial(two_arms, plain_differences, (80, 20), normal),
        10,
    ),
    ("`p_value`, `stat_mean`", SMALL, partial(two_arms, tq.stat_mean, (80, 20), normal), 50),
    (
        "`p_value`, `stat_mean`",
        f"{SMALL}, skewed",
        partial(two_arms, tq.stat_mean, (80, 20), skewed),
        50,
    ),
    (
        "`p_value`, `stat_mean`",
        f"{LARGE}, skewed",
        partial(two_arms, tq.stat_mean, (800, 200), skewed),
        20,
    ),
    (
        "`p_value`, `stat_quantile`",
        SMALL,
        partial(two_arms, tq.stat_quantile, (80, 20), normal),
        20,
    ),
    ("`p_value`, any of 10", FAMILY, partial(family, None), 300),
    ('`p_value(adjust="max-t")`, any of 10', FAMILY, partial(family, "max-t"), 1000),
    ("`p_value`, clusters shuffled", FEW, partial(shuffled_clusters, 1), 100),
    (
        "`p_value`, clusters shuffled",
        f"{FEW}, 5 with twice the spread",
        partial(shuffled_clusters, 2),
        100,
    ),
    (
        '`reg_intervals(method="wild")`',
        f"{FEW}, a slope",
        partial(clustered_slope, "wild", False),
        1500,
    ),
    (
        '`reg_intervals(method="wild")`',
        f"{FEW}, 5 treated",
        partial(clustered_slope, "wild", True),
        1500,
    ),
    (
        '`reg_intervals(method="student-t")`',
        f"{FEW}, 5 treated",
        partial(clustered_slope, "student-t", True),
        300,
    ),
    ("`int_t(simultaneous=True)`, any of 5", FAMILY, partial(joint, tq.int_t), 500),
    ("`int_pctl(simultaneous=True)`, any of 5", FAMILY, partial(joint, tq.int_pctl), 500),
    ('`int_t(side="upper")`, `stat_mean`', "40 skewed rows", one_sided, 500),
    ("`int_t`, `stat_mean`", SURVEY, partial(survey, tq.int_t), 500),
    ("`int_pctl`, `stat_mean`", SURVEY, partial(survey, tq.int_pctl), 500),
    ("`avg_effects`, logistic", "300 rows, a confounded treatment", effect, 500),
]


def rate_row(method: str, data: str, trial, calls: int) -> str:
    random = np.random.default_rng(zlib.crc32(data.encode()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = np.concatenate([trial(random) for _ in range(calls)])
    rate = f"{100 * found.mean():.1f} ± {100 * found.std() / np.sqrt(len(found)):.1f}"
    return table_row(method, data, f"{len(found):,}", rate)


def rate_table() -> str:
    head = table_head("Method", "Data", "Trials", "False findings, % at a nominal 5")
    return "\n".join([head, *(rate_row(*case) for case in CASES)])


REPORTS = [("Tests and effects", rate_table)]
