import os

# The tests run on two workers, whose BLAS threads would only fight over the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# Where a fit runs must not depend on how busy the machine is. An explicit n_jobs still counts.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest  # noqa: E402
from support import make_frame  # noqa: E402


@pytest.fixture(params=["pandas", "polars"])
def backend(request):
    return request.param


@pytest.fixture
def frame(backend):
    """Makes a frame of the library under test, from a dict of columns or a pandas frame."""
    return lambda columns: make_frame(columns, backend)
