import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tidyuq._kernels.lookup import edges_below, interpolate

EDGES = [
    [0.5],
    np.arange(1, 10) / 10,
    [0, 1e-320, 2e-320],
    [0, 1e-300, 1e-16, 1 - 1e-16, 1],
    [1, 1 + 3e-16],
    [-1e9, 3, 1e9],
]


def around(edges):
    """Values on, beside, between and far from the edges."""
    spread = np.random.default_rng(0).uniform(-0.5, 1.5, 40_000) * np.ptp(edges) + edges[0]
    beside = [np.nextafter(edges, end) for end in (-np.inf, np.inf)]
    return np.r_[edges, *beside, spread, -1e308, 1e308, np.nan]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("edges", [*EDGES, [-1e308, 0, 1e307], [0.2, 0.2, 0.7, 0.7]])
def test_the_lookup_equals_a_binary_search(edges, side):
    edges = np.array(edges, float)
    values = around(edges)
    assert_array_equal(edges_below(edges, values, side), np.searchsorted(edges, values, side))


@pytest.mark.parametrize("knots", [one for one in EDGES if one[-1] > 1e-300])
def test_interpolation_equals_numpys(knots):
    knots, heights = np.array(knots, float), np.sqrt(np.arange(1.0, len(knots) + 1))
    x = around(knots)[:-1]
    assert_allclose(interpolate(x, knots, heights), np.interp(x, knots, heights), rtol=1e-14)
