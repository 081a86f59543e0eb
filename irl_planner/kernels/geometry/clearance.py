"""Clearance: the exact Euclidean distance to the nearest blocked cell, treated as a square.

Everything outside the map is blocked. Positions are cell coordinates (u, v), and distances are in
cells.
"""

import math

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.kernels.runtime.jit import cpu_kernel, device_function, nonallocating_kernel

HALF_CELL_DIAGONAL = 0.71
"""Upper bound on the distance [cells] from any point of a cell to its centre."""

# Minimum distance [cells] between two tests along a segment. Between them, an obstacle's corner can
# penetrate the footprint by stride² / (8 radius), which is below a thousandth of a cell.
_MIN_STRIDE = 0.05


@cpu_kernel
def compute_squared_clearance(blocked: Bools, border_distance: float = 0.0) -> Floats:
    """Return the float32 squared clearance [cells²] of each cell centre of `blocked`.

    The result has the (rows, columns) shape of `blocked`, and is 0 only in blocked cells. The map's
    border counts as at least `border_distance` cells away.
    """
    rows, columns = blocked.shape
    squared = np.empty((rows, columns), np.float32)
    vertical_distance = np.full(columns, border_distance, np.float32)
    for row in range(rows):
        for column in range(columns):
            vertical_distance[column] = (
                0.0 if blocked[row, column] else vertical_distance[column] + 1.0
            )
            squared[row, column] = vertical_distance[column]
    vertical_distance[:] = border_distance
    for row in range(rows - 1, -1, -1):
        for column in range(columns):
            vertical_distance[column] = min(squared[row, column], vertical_distance[column] + 1.0)
            squared[row, column] = max(vertical_distance[column] - 0.5, 0.0) ** 2

    # Felzenszwalb and Huttenlocher's lower envelope, with the parabolas' vertices on cell edges.
    vertices = np.empty(columns + 1)
    heights = np.empty(columns + 1)
    starts = np.empty(columns + 2)
    for row in range(rows):
        top = 0
        vertices[0], heights[0], starts[0] = 0.0, border_distance**2, -1.0e30
        for edge in range(1, columns + 1):
            if edge < columns:
                height = min(squared[row, edge - 1], squared[row, edge])
            else:
                height = border_distance**2
            while True:
                numerator = height + edge * edge - heights[top] - vertices[top] ** 2
                intersection = numerator / (2.0 * (edge - vertices[top]))
                if intersection > starts[top]:
                    break
                top -= 1
            top += 1
            vertices[top], heights[top], starts[top] = edge, height, intersection
        starts[top + 1] = 1.0e30
        top = 0
        for column in range(columns):
            while starts[top + 1] < column + 0.5:
                top += 1
            envelope = heights[top] + (column + 0.5 - vertices[top]) ** 2
            squared[row, column] = min(squared[row, column], envelope)
    return squared


@device_function
def _compute_squared_lower_bound(squared: Floats, u: float, v: float) -> float:
    """Return a lower bound on the squared clearance. It is exact at centres and may be negative.

    The bilinear mean of the four centres' squared distances to any point exceeds the squared
    distance from (`u`, `v`) to that point by exactly the variance of the centres.
    """
    rows, columns = squared.shape
    if not (0.5 <= u < columns - 0.5 and 0.5 <= v < rows - 0.5):
        return 0.0
    column, row = int(u - 0.5), int(v - 0.5)
    s, t = u - 0.5 - column, v - 0.5 - row
    below = squared[row, column] + s * (squared[row, column + 1] - squared[row, column])
    above = squared[row + 1, column] + s * (squared[row + 1, column + 1] - squared[row + 1, column])
    return below + t * (above - below) - s * (1.0 - s) - t * (1.0 - t)


@nonallocating_kernel
def compute_point_clearance(squared_clearance: Floats, u: float, v: float, cutoff: float) -> float:
    """Return the clearance [cells] at (`u`, `v`), given the field `squared_clearance`.

    The result is exact if it is below `cutoff`, and otherwise a lower bound of at least `cutoff`.
    """
    bound = _compute_squared_lower_bound(squared_clearance, u, v)
    if bound >= cutoff * cutoff:
        return math.sqrt(bound)
    rows, columns = squared_clearance.shape
    max_distance = min(cutoff, u, v, columns - u, rows - v)
    if not max_distance > 0.0:
        return 0.0
    search_radius = min(
        max_distance, math.sqrt(squared_clearance[int(v), int(u)]) + HALF_CELL_DIAGONAL
    )
    min_squared = math.inf
    for row in range(int(v - search_radius), min(int(v + search_radius) + 1, rows)):
        dv = max(abs(row + 0.5 - v) - 0.5, 0.0)
        for column in range(int(u - search_radius), min(int(u + search_radius) + 1, columns)):
            if squared_clearance[row, column] == 0.0:
                du = max(abs(column + 0.5 - u) - 0.5, 0.0)
                min_squared = min(min_squared, du**2 + dv * dv)
    return min(max_distance, math.sqrt(min_squared))


@nonallocating_kernel
def is_segment_clear(
    squared_clearance: Floats, u0: float, v0: float, u1: float, v1: float, radius: float
) -> bool:
    """Return whether a disc of `radius` is collision-free from (`u0`, `v0`) to (`u1`, `v1`)."""
    length = math.sqrt((u1 - u0) ** 2 + (v1 - v0) ** 2)
    travelled = 0.0
    while True:
        fraction = min(travelled / length, 1.0) if length > 0.0 else 1.0
        u, v = u0 + fraction * (u1 - u0), v0 + fraction * (v1 - v0)
        margin = compute_point_clearance(squared_clearance, u, v, radius) - radius
        if margin < 0.0 or travelled + margin >= length:
            return margin >= 0.0
        travelled += max(margin, _MIN_STRIDE)


@cpu_kernel
def compute_clearances(squared_clearance: Floats, positions: Floats, cutoff: float) -> Floats:
    """Return the (N,) results of `compute_point_clearance` for the (N, 2) u, v `positions`."""
    clearances = np.empty(len(positions))
    for index in range(len(positions)):
        u, v = positions[index, 0], positions[index, 1]
        clearances[index] = compute_point_clearance(squared_clearance, u, v, cutoff)
    return clearances
