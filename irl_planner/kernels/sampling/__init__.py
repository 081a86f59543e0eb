"""Exact samples of P(path) ∝ exp(-cost), drawn step by step from soft values."""

import math

from irl_planner.core.arrays import Ints
from irl_planner.core.errors import InputError
from irl_planner.kernels.sampling import cpu
from irl_planner.kernels.soft import SoftValues


def sample_paths(solution: SoftValues, count: int, seed: int) -> tuple[Ints, Ints]:
    """Draw `count` paths from the distribution that `solution` describes.

    Returns (M, 2) int32 cells and (count + 1,) offsets: path i is
    `cells[offsets[i]:offsets[i + 1]]`. Except for rounding, `seed` gives the same paths on the CPU
    and on a GPU.
    """
    if solution.log_z == -math.inf:
        raise InputError("no path joins the start and the goal, so none can be sampled")
    if count < 1:
        raise InputError(f"count is {count}; expected at least 1")
    if solution.lattice.on_gpu:
        from irl_planner.kernels.sampling import cuda

        return cuda.sample_paths(solution, count, seed)
    return cpu.sample_paths(solution, count, seed)
