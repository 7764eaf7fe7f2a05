"""Makes every run of the tests and the docstrings' examples the same."""

import os
import random
import secrets
import sys

# The tests run on two workers, whose BLAS threads would only fight over the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# Where a fit runs must not depend on how busy the machine is. An explicit n_jobs still counts.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np  # noqa: E402
import pytest  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--chance", type=int, default=0, help="the seed of all unseeded draws")


def fix_chance(config):
    """Restart what a call with no seed draws from: tidyuq's fresh seeds, and global streams."""
    seed = config.getoption("chance")
    secrets.randbits = random.Random(seed).getrandbits
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


# Each module, fixture and test starts afresh, so their order and their worker make no difference.
@pytest.hookimpl(tryfirst=True)
def pytest_collectstart(collector):
    fix_chance(collector.config)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(request):
    fix_chance(request.config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    fix_chance(item.config)
