"""Ray casting by grid traversal (Amanatides and Woo, 1987)."""

import math

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.kernels.runtime.jit import cpu_kernel


@cpu_kernel
def cast_rays(blocked: Bools, u: float, v: float, angles: Floats, max_range: float) -> Floats:
    """Return the (N,) ranges [cells] from (`u`, `v`) to the first `blocked` cell along each ray.

    `angles` is (N,) [rad] from the u axis. The range is inf for a ray that leaves the grid, or hits
    nothing within `max_range` [cells].
    """
    rows, columns = blocked.shape
    ranges = np.empty(len(angles))
    for ray in range(len(angles)):
        du, dv = math.cos(angles[ray]), math.sin(angles[ray])
        column, row = math.floor(u), math.floor(v)
        column_step = 1 if du > 0 else -1
        row_step = 1 if dv > 0 else -1
        range_per_column = 1.0 / max(abs(du), 1e-12)
        range_per_row = 1.0 / max(abs(dv), 1e-12)
        next_column_range = (column + 1 - u if du > 0 else u - column) * range_per_column
        next_row_range = (row + 1 - v if dv > 0 else v - row) * range_per_row
        travelled = 0.0
        ranges[ray] = math.inf
        while travelled <= max_range and 0 <= column < columns and 0 <= row < rows:
            if blocked[row, column]:
                ranges[ray] = travelled
                break
            if next_column_range < next_row_range:
                travelled = next_column_range
                column += column_step
                next_column_range += range_per_column
            else:
                travelled = next_row_range
                row += row_step
                next_row_range += range_per_row
    return ranges
