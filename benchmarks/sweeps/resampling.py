"""Split tables, beside scikit-learn's splitters, arch and plain NumPy.

A scheme only keeps its seed, so each case reads the positions of every split.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from arch.bootstrap import CircularBlockBootstrap, StationaryBootstrap
from harness import Case, columns
from sklearn import model_selection as sk
from sklearn.cluster import KMeans

import tidyuq as tq


def rows(n: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)
    return columns(
        random.normal(size=(n, 2)),
        event=(random.random(n) < 0.2).astype(int),
        site=random.integers(int(n**0.5) * 2, size=n),
        day=np.datetime64("2020-01-01", "ms") + (np.arange(n) * 300 // n).astype("m8[D]"),
    )


def case(functions: str, detail: str, ours, plain, sizes=(500, 500_000), data=rows) -> Case:
    def prepare(n, build):
        found = data(n)
        return partial(ours, build(found)), partial(plain, pd.DataFrame(found))

    return Case(functions, detail, prepare, sizes)


def sizes_of(pairs) -> list[tuple[int, int]]:
    return [(len(first), len(second)) for first, second in pairs]


def scheme(detail: str, make: partial, plain, sizes=(500, 500_000)) -> Case:
    """`plain` is a splitter, or a function from a frame to pairs of positions."""

    def pairs(frame):
        if callable(plain):
            return plain(frame)
        groups = frame["site"] if "group" in make.keywords else None
        return plain.split(frame, frame["event"], groups)

    return case(
        make.func.__name__,
        detail,
        lambda frame: sizes_of(make(frame).split()),
        lambda frame: sizes_of(pairs(frame)),
        sizes,
    )


def with_the_rest(draws, n: int):
    return ((drawn, np.flatnonzero(np.bincount(drawn, minlength=n) == 0)) for drawn in draws)


def plain_bootstraps(frame, strata=None):
    random, n = np.random.default_rng(1), len(frame)
    if strata is None:
        return with_the_rest((random.integers(n, size=n) for _ in range(20)), n)
    parts = frame.groupby(strata).indices.values()
    draws = (np.concatenate([random.choice(one, len(one)) for one in parts]) for _ in range(20))
    return with_the_rest(draws, n)


def plain_group_bootstraps(frame):
    random, parts = np.random.default_rng(1), list(frame.groupby("site").indices.values())
    picks = random.integers(len(parts), size=(20, len(parts)))
    return with_the_rest((np.concatenate([parts[at] for at in one]) for one in picks), len(frame))


def plain_blocks(kind, frame):
    draws = kind(20, np.arange(len(frame)), seed=1).bootstrap(20)
    return with_the_rest((one[0][0] for one in draws), len(frame))


def plain_days(frame):
    days, month = frame["day"], pd.Timedelta(days=30)
    for end in days.unique()[30:-1:30]:
        past, next_day = days.between(end - month, end), days == end + pd.Timedelta(days=1)
        yield np.flatnonzero(past), np.flatnonzero(next_day)


def plain_months(frame):
    months = list(frame.groupby(frame["day"].dt.to_period("M")).indices.values())
    return pairwise(months)


def plain_clusters(frame):
    found = KMeans(5, random_state=1).fit_predict(frame[["x0", "x1"]])
    return sk.LeaveOneGroupOut().split(frame, groups=found)


def windows(frame):
    size = len(frame) // 10
    return tq.sliding_window(frame, lookback=size - 1, assess_stop=size, step=size)


def halves(split):
    return tq.training(split), tq.testing(split)


def thirds(frame):
    split = tq.initial_validation_split(frame, seed=1)
    return *halves(split), tq.validation(split)


def plain_thirds(frame):
    training, rest = sk.train_test_split(frame, train_size=0.6, random_state=1)
    return training, *sk.train_test_split(rest, train_size=0.5, random_state=1)


def plain_validation(frame):
    training, validation, _ = plain_thirds(frame)
    folds = np.repeat([-1, 0], [len(training), len(validation)])
    return pd.concat([training, validation]), sizes_of(sk.PredefinedSplit(folds).split())


def plain_group_halves(frame):
    pair = next(sk.GroupShuffleSplit(1, random_state=1).split(frame, groups=frame["site"]))
    return [frame.iloc[one] for one in pair]


def nested(frame):
    five = partial(tq.vfold_cv, v=5)
    inner = tq.nested_cv(frame, five, five, seed=1)["inner_resamples"]
    return [sizes_of(one.split()) for one in inner]


def mapped(frame):
    def gap(split):
        return tq.analysis(split)["x0"].mean() - tq.assessment(split)["x0"].mean()

    return tq.vfold_cv(frame, 5, seed=1).mutate(gap=tq.map("splits", gap)).unnest("gap")


def plain_mapped(frame):
    rows = getattr(frame, "iloc", frame)
    gaps = [rows[a]["x0"].mean() - rows[b]["x0"].mean() for a, b in FIVE.split(frame)]
    return pd.DataFrame({"id": range(5), "gap": gaps})


def plain_permutations(frame):
    random = np.random.default_rng(1)
    return [len(frame.assign(x0=random.permutation(frame["x0"]))) for _ in range(10)]


def plain_membership(frame):
    return pd.concat(
        pd.DataFrame({"id": f"Fold{fold}", "row": rows, "set": name})
        for fold, pair in enumerate(FIVE.split(frame))
        for name, rows in zip(("analysis", "assessment"), pair, strict=True)
    )


def wide(n: int) -> dict[str, np.ndarray]:
    return columns(np.random.default_rng(1).normal(size=(n, 1500)))


def mapped_wide(n, build):
    frame = build(wide(n))
    return partial(mapped, frame), partial(plain_mapped, frame)


SHUFFLED = {"shuffle": True, "random_state": 1}
FIVE = sk.KFold(5, **SHUFFLED)
BY_SITE = {"group": "site", "seed": 1}
BLOCKS = partial(tq.block_bootstraps, times=20, block_length=20, seed=1)

CASES = [
    scheme("10 folds", partial(tq.vfold_cv, seed=1), sk.KFold(10, **SHUFFLED)),
    scheme(
        "10 folds, stratified",
        partial(tq.vfold_cv, strata="event", seed=1),
        sk.StratifiedKFold(10, **SHUFFLED),
    ),
    scheme("10 splits", partial(tq.mc_cv, times=10, seed=1), sk.ShuffleSplit(10, test_size=0.25)),
    scheme("every row", partial(tq.loo_cv), sk.LeaveOneOut(), (500, 5000)),
    scheme("10 folds", partial(tq.group_vfold_cv, v=10, **BY_SITE), sk.GroupKFold(10)),
    scheme(
        "10 folds, stratified",
        partial(tq.group_vfold_cv, v=10, strata="event", **BY_SITE),
        sk.StratifiedGroupKFold(10),
        (500, 50_000),
    ),
    scheme("10 splits", partial(tq.group_mc_cv, times=10, **BY_SITE), sk.GroupShuffleSplit(10)),
    scheme("20 resamples", partial(tq.bootstraps, times=20, seed=1), plain_bootstraps),
    scheme(
        "20 resamples, stratified",
        partial(tq.bootstraps, times=20, strata="event", seed=1),
        partial(plain_bootstraps, strata="event"),
    ),
    scheme(
        "20 resamples", partial(tq.group_bootstraps, times=20, **BY_SITE), plain_group_bootstraps
    ),
    scheme("20 resamples, circular", BLOCKS, partial(plain_blocks, CircularBlockBootstrap)),
    scheme(
        "20 resamples, stationary",
        partial(BLOCKS, method="stationary"),
        partial(plain_blocks, StationaryBootstrap),
    ),
    scheme(
        "30 days",
        partial(tq.sliding_index, index="day", lookback=30, step=30),
        plain_days,
    ),
    scheme(
        "months", partial(tq.sliding_period, index="day", period="month", lookback=0), plain_months
    ),
    scheme("a splitter", partial(tq.manual_rset, splits=FIVE), FIVE),
    scheme(
        "k-means",
        partial(tq.clustering_cv, vars=["x0", "x1"], v=5, seed=1),
        plain_clusters,
        (500, 50_000),
    ),
    case(
        "sliding_window",
        "9 windows",
        lambda frame: sizes_of(windows(frame).split()),
        lambda frame: sizes_of(sk.TimeSeriesSplit(9, max_train_size=len(frame) // 10).split(frame)),
    ),
    *(
        case(
            "initial_split training testing",
            detail,
            lambda frame: halves(tq.initial_split(frame, seed=1)),
            partial(sk.train_test_split, random_state=1),
            sizes,
            data,
        )
        for detail, sizes, data in [("plain", (500, 500_000), rows), ("wide", (2000,), wide)]
    ),
    case(
        "initial_split",
        "stratified",
        lambda frame: halves(tq.initial_split(frame, strata="event", seed=1)),
        lambda frame: sk.train_test_split(frame, stratify=frame["event"], random_state=1),
    ),
    case("initial_validation_split validation", "three frames", thirds, plain_thirds),
    case(
        "validation_set",
        "one split",
        lambda frame: sizes_of(tq.validation_set(tq.initial_validation_split(frame)).split()),
        plain_validation,
    ),
    case(
        "group_initial_split",
        "two frames",
        lambda frame: halves(tq.group_initial_split(frame, **BY_SITE)),
        plain_group_halves,
    ),
    case(
        "initial_time_split",
        "two frames",
        lambda frame: halves(tq.initial_time_split(frame, "day")),
        lambda frame: sk.train_test_split(frame.sort_values("day"), shuffle=False),
    ),
    case(
        "nested_cv",
        "5 × 5 folds",
        nested,
        lambda frame: [sizes_of(FIVE.split(frame.iloc[one])) for one, _ in FIVE.split(frame)],
    ),
    case("analysis assessment map", "5 folds, unnested", mapped, plain_mapped),
    Case("analysis assessment map", "5 folds, 1,500 columns", mapped_wide, (2000,), True),
    case(
        "uncount",
        "counts from 0 to 3",
        lambda frame: tq.uncount(frame, "n"),
        lambda frame: frame.loc[frame.index.repeat(frame["n"])].drop(columns="n"),
        data=lambda n: rows(n) | {"n": np.arange(n) % 4},
    ),
    case("tidy", "5 folds", lambda frame: tq.tidy(tq.vfold_cv(frame, 5, seed=1)), plain_membership),
    case(
        "permutations",
        "10 frames",
        lambda frame: [len(tq.analysis(one)) for one in tq.permutations(frame, "x0", 10)["splits"]],
        plain_permutations,
    ),
]
