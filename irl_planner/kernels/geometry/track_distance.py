"""The distance transform of a track."""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.runtime.jit import cpu_kernel, device_function


@cpu_kernel
def compute_track_distance(track: Floats, rows: int, columns: int) -> Floats:
    """Return the (`rows`, `columns`) float32 distance [cells] from each cell centre to `track`.

    `track` is (N, 2) closely spaced u, v. Each cell propagates its nearest track point to its
    neighbours, in one upward and one downward pass. That is exact near the track and within a few
    percent far from it.
    """
    squared_distances = np.full((rows, columns), math.inf, np.float32)
    nearest_points = np.full((rows, columns, 2), 1.0e9)
    for index in range(len(track)):
        u, v = track[index, 0], track[index, 1]
        track_row = min(max(int(v), 0), rows - 1)
        track_column = min(max(int(u), 0), columns - 1)
        for row in range(max(track_row - 1, 0), min(track_row + 2, rows)):
            for column in range(max(track_column - 1, 0), min(track_column + 2, columns)):
                _update_nearest_point(squared_distances, nearest_points, row, column, u, v)
    for row_step in (1, -1):
        for row in range(rows) if row_step > 0 else range(rows - 1, -1, -1):
            previous_row = min(max(row - row_step, 0), rows - 1)
            for column in range(columns):
                u = nearest_points[previous_row, column, 0]
                v = nearest_points[previous_row, column, 1]
                _update_nearest_point(squared_distances, nearest_points, row, column, u, v)
            for column_step in (1, -1):
                for column in range(1, columns) if column_step > 0 else range(columns - 2, -1, -1):
                    u = nearest_points[row, column - column_step, 0]
                    v = nearest_points[row, column - column_step, 1]
                    _update_nearest_point(squared_distances, nearest_points, row, column, u, v)
    return np.sqrt(squared_distances)


@device_function
def _update_nearest_point(
    squared_distances: Floats, nearest_points: Floats, row: int, column: int, u: float, v: float
) -> None:
    squared_distance = (column + 0.5 - u) ** 2 + (row + 0.5 - v) ** 2
    if squared_distance < squared_distances[row, column]:
        squared_distances[row, column] = squared_distance
        nearest_points[row, column, 0], nearest_points[row, column, 1] = u, v
