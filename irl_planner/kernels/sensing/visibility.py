"""Kernels on the grids of the times at which space was last known to be free.

Positions and lengths are in cells.
"""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.runtime.jit import cpu_kernel, device_function

_RAY_STEP = 0.8  # [cells]


@cpu_kernel
def mark_rays(stamps: Floats, origins: Floats, ends: Floats, starts: Floats, stamp: float) -> None:
    """Set `stamps` along the rays from (N, 2) `origins` to `ends`, beyond the (N,) `starts`."""
    size = len(stamps)
    for ray in range(len(ends)):
        du, dv = ends[ray, 0] - origins[ray, 0], ends[ray, 1] - origins[ray, 1]
        length = math.sqrt(du * du + dv * dv)
        for step in range(int((length - starts[ray]) / _RAY_STEP)):
            fraction = (starts[ray] + step * _RAY_STEP) / length
            u, v = origins[ray, 0] + fraction * du, origins[ray, 1] + fraction * dv
            if not (0 <= u < size and 0 <= v < size):
                break
            stamps[int(v), int(u)] = stamp


@device_function
def _is_free(observed: Floats, assumed: Floats, row: int, column: int, min_stamp: float) -> bool:
    """A cell next to an observed one counts as free, which closes the gaps between beams."""
    if assumed[row, column] >= min_stamp or observed[row, column] >= min_stamp:
        return True
    for neighbour in range(9):
        if observed[row + neighbour // 3 - 1, column + neighbour % 3 - 1] >= min_stamp:
            return True
    return False


@cpu_kernel
def assume_discs_free(
    observed: Floats, assumed: Floats, discs: Floats, min_stamp: float, stamp: float
) -> None:
    """Set `assumed` to `stamp` in the (N, 3) u, v, radius `discs`, where free since `min_stamp`."""
    last = len(observed) - 2
    for index in range(len(discs)):
        u, v, radius = discs[index, 0], discs[index, 1], discs[index, 2]
        for row in range(max(int(v - radius), 1), min(int(v + radius), last) + 1):
            for column in range(max(int(u - radius), 1), min(int(u + radius), last) + 1):
                is_inside = (column + 0.5 - u) ** 2 + (row + 0.5 - v) ** 2 <= radius * radius
                if is_inside and _is_free(observed, assumed, row, column, min_stamp):
                    assumed[row, column] = stamp


@cpu_kernel
def find_frontier(
    observed: Floats, assumed: Floats, u: float, v: float, radius: float, min_stamp: float
) -> Floats:
    """Return the (N, 2) centres of the unobserved cells that border free ones, near (`u`, `v`).

    A cell is free if it has been since `min_stamp`. The search covers a square of half side
    `radius`, and everything beyond the grids is unobserved.
    """
    last = len(observed) - 2
    first_row, first_column = max(int(v - radius), 1), max(int(u - radius), 1)
    rows = max(min(int(v + radius), last) + 1 - first_row, 0)
    columns = max(min(int(u + radius), last) + 1 - first_column, 0)
    is_free = np.zeros((rows + 4, columns + 4), np.bool_)
    for row in range(rows):
        for column in range(columns):
            is_free[row + 2, column + 2] = _is_free(
                observed, assumed, first_row + row, first_column + column, min_stamp
            )
    centres, count = np.empty((is_free.size, 2)), 0
    for row in range(1, rows + 3):
        for column in range(1, columns + 3):
            if not is_free[row, column] and (
                is_free[row - 1, column]
                or is_free[row + 1, column]
                or is_free[row, column - 1]
                or is_free[row, column + 1]
            ):
                centres[count, 0] = first_column + column - 1.5
                centres[count, 1] = first_row + row - 1.5
                count += 1
    return centres[:count]
