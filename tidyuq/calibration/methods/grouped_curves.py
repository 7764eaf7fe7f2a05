"""`BetaCurve`s for many groups at once, by Newton's method on sums over each group's rows."""

from collections.abc import Sequence

import numpy as np

from tidyuq._core.objects import Bools, Floats
from tidyuq._linear.clipping import LEAST_LIMIT
from tidyuq._linear.families import BINOMIAL
from tidyuq._linear.grams import solve_each, well_conditioned
from tidyuq.calibration.calibration_set import GroupedSamples
from tidyuq.calibration.method import Map
from tidyuq.calibration.methods.curves import CENTRE, SHAPES, BetaCurve, Shape

_ITERATIONS = 14
_SMALL_STEP = 1e-5


def rising_curves(
    samples: GroupedSamples, shapes: Sequence[Shape], *, has_location: bool
) -> dict[int, Map]:
    """By group, the likeliest rising curve, where one of these shapes proves to be that.

    Separated classes have no maximum, so they are among the groups that are left out.
    """
    curves: dict[int, Map] = {}
    centre = np.zeros(2) if has_location else CENTRE
    for shape in shapes:
        if not len(samples.groups):
            break
        limits = _limits(samples)
        clipped = samples.scores.clip(samples.spread(limits[0]), 1 - samples.spread(limits[1]))
        features = np.log([clipped, 1 - clipped]) * [[1], [-1]] + centre[:, None]
        design = np.vstack([SHAPES[shape] @ features, *[np.ones(len(clipped))] * has_location])
        points, is_done = _maximise(samples, design)
        slopes = points[:, : len(SHAPES[shape])] @ SHAPES[shape]
        # The likelihood is concave, so a slope is rightly held at 0 if raising it would lose.
        fitted = BINOMIAL.mean((samples.spread(points.T) * design).sum(axis=0))
        held = features[~SHAPES[shape].any(axis=0)] * samples.weights * (samples.y - fitted)
        is_done &= (slopes >= 0).all(axis=1) & (samples.sums(held) <= 0).all(axis=0)
        locations = points[:, -1] if has_location else slopes @ centre
        found = np.column_stack([slopes, locations, *limits])[is_done].tolist()
        for group, (a, b, c, low, high) in zip(
            samples.groups[is_done].tolist(), found, strict=True
        ):
            curves[group] = BetaCurve(a, b, c, (low, high))
        samples = samples.among(~is_done)
    return curves


def _limits(samples: GroupedSamples) -> Floats:
    """Each group's clip limits, as `limits_of` gives them."""
    distances = np.array([samples.scores, 1 - samples.scores])
    is_exact = samples.sums(distances == 0) > 0
    inside = np.where(distances.all(axis=0), distances, np.nan)
    nearest = np.nan_to_num(np.fmin.reduceat(inside, samples.starts, axis=1), nan=0.5)
    return np.asarray(np.maximum(is_exact * nearest / 2, LEAST_LIMIT))


def _maximise(samples: GroupedSamples, design: Floats) -> tuple[Floats, Bools]:
    """Each group's coefficients, and whether they converged."""
    points, converged = (
        np.zeros((len(samples.groups), len(design))),
        np.zeros(len(samples.groups), bool),
    )
    active = np.arange(len(points))
    for _ in range(_ITERATIONS):
        fitted = BINOMIAL.mean((samples.spread(points[active].T) * design).sum(axis=0))
        scores = samples.sums(design * (samples.weights * (samples.y - fitted))).T
        weighted = design * (samples.weights * BINOMIAL.variance(fitted))
        information = np.array([samples.sums(weighted * one) for one in design]).T
        solvable = well_conditioned(information)
        steps = np.zeros_like(scores)
        steps[solvable] = solve_each(information[solvable], scores[solvable])
        points[active] += steps
        is_left = np.abs(steps).max(axis=1) >= _SMALL_STEP
        converged[active] = solvable & ~is_left
        if not is_left.any():
            break
        if not is_left.all():
            design = design.compress(samples.spread(is_left), axis=1)
            samples, active = samples.among(is_left), active[is_left]
    return points, converged
