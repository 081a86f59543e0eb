"""Estimates the ground surface of a point cloud on a raster.

Heights are float32 [m], and inf marks a cell without returns. `points` is (N, 3) x, y, z [m].
`frame` is (5,): the x and y of the raster's origin, the cosine and sine of its yaw divided by the
cell size, and the reference height. Points stay float64 until the origin is subtracted.
"""

import numpy as np

from irl_planner.core.arrays import Bools, Floats
from irl_planner.kernels.runtime.jit import cpu_kernel, device_function

_SUPPORT_RADIUS = 3  # [cells] of the neighbourhood in the outlier test
_MIN_SUPPORT_COUNT = 2  # neighbours of similar or lower height that make a cell an inlier
_RELAXATION_SWEEP_COUNT = 24
_OVER_RELAXATION_FACTOR = 1.6


@device_function
def _to_raster_frame(points: Floats, index: int, frame: Floats) -> tuple[float, float, float]:
    x, y = points[index, 0] - frame[0], points[index, 1] - frame[1]
    return x * frame[2] + y * frame[3], y * frame[2] - x * frame[3], points[index, 2] - frame[4]


@cpu_kernel
def find_valid_returns(points: Floats) -> tuple[Bools, Floats]:
    """Return the (N,) mask of the valid `points`, and their bounds: min x, min y, max x, max y.

    A point is valid if it is finite and not (0, 0, 0), which stands for a missing return.
    """
    is_valid = np.empty(len(points), np.bool_)
    left, bottom, right, top = np.inf, np.inf, -np.inf, -np.inf
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        is_valid[index] = 0.0 < abs(x) + abs(y) + abs(z) < np.inf
        if is_valid[index]:
            left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
    return is_valid, np.array([left, bottom, right, top])


@cpu_kernel
def find_lowest_returns(points: Floats, frame: Floats, rows: int, columns: int) -> Floats:
    """Return the (`rows`, `columns`) minimum height of the `points` in each cell."""
    min_heights = np.full((rows, columns), np.inf, np.float32)
    for index in range(len(points)):
        u, v, z = _to_raster_frame(points, index, frame)
        if 0 <= u < columns and 0 <= v < rows:
            min_heights[int(v), int(u)] = min(min_heights[int(v), int(u)], z)
    return min_heights


@cpu_kernel
def remove_low_outliers(min_heights: Floats, tolerance: float, max_rise: float) -> Floats:
    """Return a copy of `min_heights` with spurious returns from below the ground set to inf.

    A cell is an outlier if nearly all of its neighbours are higher than it by more than
    `tolerance` [m] plus `max_rise` [m] per cell of distance.
    """
    rows, columns = min_heights.shape
    filtered = min_heights.copy()
    for row in range(rows):
        for column in range(columns):
            if min_heights[row, column] == np.inf:
                continue
            support_count = -1  # the loop also counts the cell itself
            for r in range(max(row - _SUPPORT_RADIUS, 0), min(row + _SUPPORT_RADIUS + 1, rows)):
                left, right = max(column - _SUPPORT_RADIUS, 0), column + _SUPPORT_RADIUS + 1
                for c in range(left, min(right, columns)):
                    distance = max(abs(r - row), abs(c - column))
                    support_count += (
                        min_heights[r, c]
                        <= min_heights[row, column] + tolerance + max_rise * distance
                    )
            if support_count < _MIN_SUPPORT_COUNT:
                filtered[row, column] = np.inf
    return filtered


@cpu_kernel
def relax_surface(surface: Floats, is_fixed: Bools) -> None:
    """Smooth the (rows, columns) `surface` in place, except where `is_fixed`.

    Red-black successive over-relaxation moves each cell towards the mean of its four neighbours.
    """
    rows, columns = surface.shape
    for _ in range(_RELAXATION_SWEEP_COUNT):
        for colour in range(2):
            for row in range(rows):
                below, above = max(row - 1, 0), min(row + 1, rows - 1)
                for column in range((row + colour) % 2, columns, 2):
                    if not is_fixed[row, column]:
                        total = surface[below, column] + surface[above, column]
                        total += surface[row, max(column - 1, 0)]
                        total += surface[row, min(column + 1, columns - 1)]
                        residual = 0.25 * total - surface[row, column]
                        surface[row, column] += _OVER_RELAXATION_FACTOR * residual


@cpu_kernel
def measure_returns(
    points: Floats,
    values: Floats,
    frame: Floats,
    planes: Floats,
    ground_band: float,
    max_height: float,
) -> Floats:
    """Accumulate per-cell statistics of the heights of `points` above the ground.

    Args:
        points: (N, 3) x, y, z [m].
        values: (N, K) attributes of the points.
        frame: The raster's frame, as described for the module.
        planes: (rows, columns, 3) ground plane of each cell: height [m], d/du and d/dv.
        ground_band: Maximum distance [m] of a ground point from its plane.
        max_height: Height [m] above the plane beyond which a point is not an obstacle.

    Returns:
        (rows, columns, 4 + K): the greatest height up to `max_height`; then, over the ground
        points, their count and the sums of height, squared height and each column of `values`.
    """
    rows, columns, _ = planes.shape
    statistics = np.zeros((rows, columns, 4 + values.shape[1]), np.float32)
    for index in range(len(points)):
        u, v, z = _to_raster_frame(points, index, frame)
        if not (0 <= u < columns and 0 <= v < rows):
            continue
        row, column = int(v), int(u)
        height = z - planes[row, column, 0]
        height -= planes[row, column, 1] * (u - column - 0.5)
        height -= planes[row, column, 2] * (v - row - 0.5)
        if height <= max_height:
            statistics[row, column, 0] = max(statistics[row, column, 0], height)
        if abs(height) <= ground_band:
            statistics[row, column, 1] += 1.0
            statistics[row, column, 2] += height
            statistics[row, column, 3] += height * height
            for k in range(values.shape[1]):
                statistics[row, column, 4 + k] += values[index, k]
    return statistics
