"""Schemes and splits. They hold a seed, so those whose draws have changed keep the old rule."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from tidyuq._core.objects import Array, Bools, Ints
from tidyuq._core.seeds import Purpose, generator
from tidyuq._frames import Table
from tidyuq.inference import parametric
from tidyuq.resampling.scheme import Apparent, Scheme
from tidyuq.resampling.schemes.blocks import Blocks
from tidyuq.resampling.schemes.bootstraps import Bootstraps
from tidyuq.resampling.schemes.clustering import GivenFolds
from tidyuq.resampling.schemes.folds import LeaveOneOut, RandomFolds
from tidyuq.resampling.schemes.grouped import GroupFolds, GroupHoldout
from tidyuq.resampling.schemes.initial import ThreeWay, ValidationSet
from tidyuq.resampling.schemes.manual import Listed
from tidyuq.resampling.schemes.monte_carlo import Holdout
from tidyuq.resampling.schemes.nested import _Inner, _restored
from tidyuq.resampling.schemes.permutations import Permutations
from tidyuq.resampling.schemes.strata import Strata
from tidyuq.resampling.schemes.units import Units, WholeUnits
from tidyuq.resampling.schemes.windows import Windows
from tidyuq.resampling.split import OneSplit, Split, Splits, check_split
from tidyuq.storage.pickles.upgrades import alias, moved, rebuilt, record, upgrades


class PlainBootstraps(Bootstraps):
    """Draws from all units of a stratum, however few: there is no bootknife."""

    @property
    def _is_small(self) -> Bools:
        return np.zeros(len(self.layers.sizes), bool)


class StrataByRemainder(Strata):
    """Rows left over by rounding go to the largest remainders, however many strata there are."""

    def _apportion(self, share: Fraction, total: int, random: Generator) -> Ints:
        owed = self.sizes.astype(object) * share.numerator  # in Python's unbounded integers
        taken: Ints = (owed // share.denominator).astype(np.intp)
        claims = (owed % share.denominator).astype(float)
        taken[np.lexsort((random.random(len(taken)), -claims))[: total - taken.sum()]] += 1
        return taken


class FirstGroupHoldout(GroupHoldout):
    """Keeps its first draw, however far that is from `prop`."""

    def row_counts(self, number: int) -> Bools:
        return self._draw(generator(self.seed, self.purpose, number)).take(self.groups.codes)


alias("_random.Purpose", Purpose)
record("resampling.latest.Latest")
moved("resampling.units.Units", Units)
moved("resampling.strata.Strata", StrataByRemainder)

moved("resampling.blocks.Blocks", Blocks)
moved("resampling.bootstraps.Bootstraps", PlainBootstraps)
moved("resampling.clustering.GivenFolds", GivenFolds)
moved("resampling.folds.LeaveOneOut", LeaveOneOut)
moved("resampling.folds.RandomFolds", RandomFolds)
moved("resampling.group_schemes.GroupFolds", GroupFolds)
moved("resampling.group_schemes.GroupHoldout", FirstGroupHoldout)
moved("resampling.manual.Listed", Listed)
moved("resampling.monte_carlo.Holdout", Holdout)
moved("resampling.scheme.Apparent", Apparent)
moved("resampling.three_way.ThreeWay", ThreeWay)
moved("resampling.three_way.Validation", ValidationSet)
moved("resampling.units.WholeUnits", WholeUnits)
moved("resampling.windows.Windows", Windows)
alias("resampling.nested._restored", _restored)

# Each way to draw outcomes is now a function, with the attributes that it takes first.
_NOISES: dict[type, tuple[Any, ...]] = {
    record("bootstrap.draws.ClassDraws"): (parametric._draw_classes, "cumulative"),
    record("bootstrap.draws.NormalDraws"): (parametric._draw_normal, "means", "sd"),
    record("bootstrap.draws.PoissonDraws"): (parametric._draw_poisson, "means"),
    record("bootstrap.draws.GammaDraws"): (parametric._draw_gamma, "means", "dispersion"),
    record("bootstrap.draws.ResidualDraws"): (parametric._draw_residuals, "means", "residuals"),
    record("bootstrap.draws.WildDraws"): (parametric._draw_wild, "means", "residuals"),
}


@upgrades("bootstrap.parametric.Simulated")
def _simulated(old: Any) -> parametric.Simulated:
    draw, *names = _NOISES[type(old.noise)]
    noise = partial(draw, *(getattr(old.noise, name) for name in names))
    return rebuilt(parametric.Simulated, old, noise=noise)


@upgrades("resampling.permutations.Permutations")
def _permutations(old: Any) -> Permutations:
    return rebuilt(Permutations, old, copies=None)


@upgrades("resampling.split.Split")
def _split(old: Any) -> Split:
    return Split(rebuilt(OneSplit, old, scheme=_with_times(old.scheme, old.table)))


@upgrades("resampling.split.Splits")
def _splits(old: Any) -> Splits:
    return rebuilt(Splits, old, scheme=_with_times(old.scheme, old.table))


@upgrades("resampling.nested._Inner")
def _inner(old: Any) -> _Inner:
    outer, scheme = check_split(old.outer), old.scheme
    if scheme.time_order is not None:
        scheme = _with_times(scheme, outer.analysis_table)
    return rebuilt(_Inner, old, outer=outer, scheme=scheme)


def _with_times(scheme: Scheme, table: Table) -> Scheme:
    """0.4.0 kept the order of the rows, but not which share a time. The index column tells."""
    order = scheme.time_order
    if order is None:
        return scheme
    values: Array = scheme.units.codes[order] if isinstance(scheme, WholeUnits) else order
    # A nested scheme without an index has only the columns of its outer one, which need not ascend.
    for name in scheme.structure[:1]:
        if table.kind(name) in ("number", "time"):
            index = table.numbers(name)[order]
            values = index if (np.diff(index) >= 0).all() else values
    times = np.full(scheme.n_rows, -1)
    times[order] = np.unique(values, return_inverse=True)[1]
    return replace(scheme, times=times)
