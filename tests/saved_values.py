"""Plain values that a user's step may hold. Add to the end: a stored file has the earlier ones."""

import datetime as dt
import enum
import re
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl

import tidyuq as tq


@dataclass(frozen=True)
class Holding(tq.FittedStep):
    held: object

    def apply(self, predictions):
        return predictions.with_estimates({"numeric": predictions.estimates["numeric"] + 1})


class Colour(enum.StrEnum):
    RED = "red"


Pair = namedtuple("Pair", "left right")
VALUES = [
    *(None, True, 10**30, 0.1, -0.0, -np.inf, np.nan, 1j, "größe\ud800", b"\0", bytearray(b"a")),
    *((1, [2, (3,)]), {1}, frozenset("a"), {False: 0, None: 1, (1, 2): 2, 1.5: 3, "1.5": 4}),
    *(OrderedDict(a=1), defaultdict(list, a=[1]), Counter("aab"), deque([1], 2), Pair(1, 2)),
    *(slice(1, None), range(3), Decimal("1.10"), re.compile("a", re.I), Colour.RED, float, np.mean),
    *(dt.date(2020, 1, 2), dt.time(3), dt.timedelta(-1, 2), dt.datetime(2020, 1, 2, tzinfo=dt.UTC)),
    dt.datetime(2020, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo")),
    *(np.float32(0.1), np.str_("a"), np.True_, np.datetime64("2020"), np.dtype("i2"), np.log),
    *(np.array([["a", None], [1, (2,)]], object), np.zeros((0, 2)), np.array(3), np.dtype(object)),
    *(np.array(["a"]), PurePosixPath("a/b"), np.ma.masked_less([1, 2], 2)),
    *(pd.NA, pd.NaT, pd.Timestamp(1, tz="Asia/Tokyo"), pd.Timedelta(1), pd.Period("2020Q1")),
    *(pd.Interval(0, 1), pd.CategoricalDtype(["b", "a"], True), pd.Index([(1, 2), "a"])),
    *(pl.Series("a", ["x"], pl.Enum(["y", "x"])), pl.DataFrame({"a": [1, None]})),
]
OWN_CLASSES = [Holding, Pair, Colour, PurePosixPath]
