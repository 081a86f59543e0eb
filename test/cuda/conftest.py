"""These tests use the GPU where there is one, and else Numba's CUDA simulator."""

import os
import sys

import numpy as np
import pytest
from numba import config

from irl_planner.kernels.runtime.device import find_gpu_problem

if find_gpu_problem():
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    config.reload_config()


def _allocate_shared_array(block, shape, dtype):
    caller = sys._getframe(1)
    return block._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))


@pytest.fixture(autouse=True)
def _patch_simulator(monkeypatch):
    if config.ENABLE_CUDASIM:
        # The simulator's own version has a race that can hand two threads two arrays.
        kernel_api = "numba.cuda.simulator.kernelapi"
        monkeypatch.setattr(f"{kernel_api}.FakeCUDAShared.array", _allocate_shared_array)
    # It also polls its threads, so each barrier lasts a few of Python's time slices.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
