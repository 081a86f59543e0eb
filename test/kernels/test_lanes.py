import math

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from irl_planner.core.directions import STEPS
from irl_planner.kernels.lattice import Lattice, open_moves
from irl_planner.kernels.lattice.steps import get_step_offset
from irl_planner.kernels.runtime.jit import device_function
from irl_planner.kernels.runtime.lanes import (
    make_step_lanes,
    reduce_min,
    reduce_sum,
    select_value,
    to_bit_mask,
)


@device_function
def evaluate_formula(floats, ints, step):
    value = floats[40 - 2 * step] * (step + 1) - 0.5
    is_selected = (ints[step] >> step & 1 != 0) & (value >= -20)
    return select_value(is_selected, math.sqrt(abs(value)), min(max(-3, value), 2.0))


@njit
def evaluate_in_lanes(floats, ints, lengths, out):
    steps = make_step_lanes(lengths)
    values = evaluate_formula(floats, ints, steps)
    out[steps] = values
    return reduce_sum(values), reduce_min(values), to_bit_mask(values > 0)


@pytest.mark.parametrize(("count", "dtype"), [(8, np.float64), (16, np.float32)])
def test_all_steps_at_once_equal_one_at_a_time(count, dtype):
    random, out = np.random.default_rng(0), np.empty(count, dtype)
    floats, ints = random.normal(0, 3, 41).astype(dtype), random.integers(2**16, size=16)
    summed, lowest, bits = evaluate_in_lanes(floats, ints.astype(np.uint16), (1.0,) * count, out)
    expected = np.array(
        [evaluate_formula(floats.astype(float), ints, step) for step in range(count)]
    )
    assert_allclose([*out, summed, lowest], [*expected, expected.sum(), expected.min()], rtol=1e-6)
    assert bits == (expected > 0) @ 2 ** np.arange(count)


def test_exp_is_exact_over_the_range_of_weights():
    @njit
    def compute_exp(values, lengths):
        for first in range(0, len(values), len(lengths)):
            indices = first + make_step_lanes(lengths)
            values[indices] = math.exp(values[indices])
        return values

    powers = np.linspace(-700, 700, 16_000)
    assert_allclose(compute_exp(powers.copy(), (1.0,) * 16), np.exp(powers), rtol=2e-13)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 5)])
def test_no_step_leaves_the_memory_of_a_lattice(shape):
    lattice = Lattice(np.ones((*shape, 16)), open_moves(np.ones(shape, bool)))
    farthest = max(abs(get_step_offset(step, 16, shape[1])) for step in range(len(STEPS)))
    for raster in (lattice.cost, lattice.moves):
        before = raster.ctypes.data - raster.base.ctypes.data
        after = raster.base.nbytes - before - raster.nbytes
        assert min(before, after) >= farthest * raster[0, 0].nbytes
