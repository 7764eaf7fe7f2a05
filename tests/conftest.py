import pytest
from support import make_frame


@pytest.fixture(params=["pandas", "polars"])
def backend(request):
    return request.param


@pytest.fixture
def frame(backend):
    """Makes a frame of the library under test, from a dict of columns or a pandas frame."""
    return lambda columns: make_frame(columns, backend)
