"""Example data, from the R package modeldata 1.5.1 (MIT licence). Each credits its source.

Every function returns a fresh pandas frame, or a polars one with ``backend="polars"``.
"""

import json
from pathlib import Path
from typing import Literal

from tidyuq._frames import AnyFrame, backend_named

__all__ = ["ames", "attrition", "cells", "chicago", "concrete", "hpc"]

type _Library = Literal["pandas", "polars"]


def ames(*, backend: _Library = "pandas") -> AnyFrame:
    """2,930 house sales in Ames, Iowa, with the outcome ``Sale_Price`` (De Cock 2011).

    ``None`` is a real level here, not a missing value.

    >>> ames().shape
    (2930, 74)
    """
    return _read("ames", backend)


def attrition(*, backend: _Library = "pandas") -> AnyFrame:
    """1,470 fictional employees, and whether they left: ``Attrition`` (IBM Watson Analytics).

    >>> attrition().shape
    (1470, 31)
    """
    return _read("attrition", backend)


def cells(*, backend: _Library = "pandas") -> AnyFrame:
    """2,019 imaged cells whose ``class`` is poorly (PS) or well (WS) segmented (Hill et al. 2007).

    >>> cells().shape
    (2019, 57)
    """
    return _read("cells", backend)


def chicago(*, backend: _Library = "pandas") -> AnyFrame:
    """Daily ``ridership`` of Chicago's Clark/Lake station, in thousands (Kuhn and Johnson 2020).

    The station columns hold the ridership of 14 days before.

    >>> chicago().shape
    (5698, 8)
    """
    return _read("chicago", backend, dates=("date",))


def concrete(*, backend: _Library = "pandas") -> AnyFrame:
    """1,030 concrete mixtures and their ``compressive_strength`` (Yeh 2006).

    >>> concrete().shape
    (1030, 9)
    """
    return _read("concrete", backend)


def hpc(*, backend: _Library = "pandas") -> AnyFrame:
    """4,331 computing jobs, whose ``class`` runs from very fast to long (Kuhn and Johnson 2013).

    >>> hpc()["class"].cat.categories.tolist()
    ['VF', 'F', 'M', 'L']
    """
    return _read("hpc", backend)


def _read(name: str, backend: str, dates: tuple[str, ...] = ()) -> AnyFrame:
    folder = Path(__file__).parent
    categories = json.loads((folder / "levels.json").read_text(encoding="utf-8")).get(name, {})
    return backend_named(backend).read_csv(folder / f"{name}.csv.gz", categories, dates)
