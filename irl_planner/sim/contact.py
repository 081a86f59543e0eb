"""Computes the overlap between a footprint and the blocked cells of a map, geometrically."""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.grid_map import GridMap
from irl_planner.core.motion import Pose
from irl_planner.robots.footprint import Footprint, to_robot_frame

_CELL_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])  # [cells]
_SEARCH_MARGIN = 0.3  # [m] beyond the footprint, within which blocked cells are examined


class ContactDetector:
    """Detects contact with obstacles, unknown space and the area outside the map."""

    def __init__(self, grid_map: GridMap, footprint: Footprint) -> None:
        self._grid = grid_map.grid
        self._footprint = footprint
        self._padding = (
            math.ceil((footprint.circumscribed_radius + _SEARCH_MARGIN) / self._grid.resolution) + 1
        )
        self._blocked = np.pad(grid_map.blocked, self._padding, constant_values=True)
        # A disc of positions that the last query proved to be collision-free.
        self._free_centre = (0.0, 0.0)
        self._free_radius = 0.0

    def compute_penetration(self, pose: Pose) -> float:
        """Return the depth [m] of the footprint in blocked cells at the map-frame `pose`, or 0."""
        position = pose[:2]
        if math.dist(position, self._free_centre) < self._free_radius:
            return 0.0
        cell_size, padding = self._grid.resolution, self._padding
        u, v = self._grid.to_cells(position)
        row, column = (int(index) for index in self._grid.to_indices(position))
        window = self._blocked[row : row + 2 * padding + 1, column : column + 2 * padding + 1]
        # (N, 2) [cells] from the robot to the centre of each blocked cell.
        offsets = np.argwhere(window)[:, ::-1] + (
            column - padding + 0.5 - u,
            row - padding + 0.5 - v,
        )
        distances = cell_size * np.hypot(*np.maximum(np.abs(offsets) - 0.5, 0).T)
        clearances = distances - self._footprint.circumscribed_radius
        self._free_centre = position
        self._free_radius = float(clearances.min(initial=_SEARCH_MARGIN))
        if self._free_radius >= 0 or self._footprint.corners is None:
            return max(-self._free_radius, 0.0)
        yaw_in_grid = pose[2] - self._grid.origin[2]
        return self._compute_polygon_penetration(cell_size * offsets[clearances < 0], yaw_in_grid)

    def _compute_polygon_penetration(self, centres: Floats, yaw: float) -> float:
        """Return the largest depth of a cell corner in the polygon, or of its outline in a cell.

        `centres` are the (N, 2) cell centres [m] relative to the robot, along the grid's axes.
        """
        cell_size = self._grid.resolution
        corners = (centres[:, None] + cell_size * _CELL_CORNERS).reshape(-1, 2)
        corners = to_robot_frame(corners, (0.0, 0.0, yaw))
        corner_depth = -self._footprint.compute_signed_distance(corners).min()
        outline = to_robot_frame(self._footprint.sample_outline(cell_size / 2), (0.0, 0.0, -yaw))
        outline_depth = cell_size / 2 - np.abs(outline[:, None] - centres).max(axis=2).min()
        return max(float(corner_depth), float(outline_depth), 0.0)
