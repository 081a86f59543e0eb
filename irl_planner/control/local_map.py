"""A fine obstacle grid in a square around the robot. Its size is independent of the map's size."""

import math
from dataclasses import dataclass, replace

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.kernels.geometry.clearance import compute_clearances, compute_squared_clearance
from irl_planner.kernels.sensing.points import add_point_clearance

# The map's cells are subdivided or pooled by an integer factor, to between half this [m] and this.
_MAX_CELL_SIZE = 0.05
# A sensed point this close [m] to a mapped obstacle is noise, which would narrow every door.
# The collision check still uses it.
_NOISE_TOLERANCE = 0.06


@dataclass(frozen=True, eq=False)
class LocalMap:
    """The mapped and the sensed static obstacles, with their distance transform."""

    grid: Grid
    squared_clearance: Floats
    """(size, size) [cells²] of the mapped obstacles, from `compute_squared_clearance`."""
    map_clearance: Floats
    """(size, size) float32 [m]. It is negative in obstacles, so it crosses zero at their edges."""
    clearance: Floats
    """`map_clearance`, lowered to the distance from the sensed obstacles."""

    @classmethod
    def from_map(
        cls, grid_map: GridMap, centre: tuple[float, float], half_side: float
    ) -> "LocalMap":
        """Return the square of `grid_map` that extends `half_side` [m] from the map-frame `centre`.

        It contains no sensed obstacles. Cells outside `grid_map` are blocked.
        """
        map_grid = grid_map.grid
        subdivision = math.ceil(map_grid.resolution / _MAX_CELL_SIZE - 1e-6)
        pooling = max(int(_MAX_CELL_SIZE / map_grid.resolution + 1e-6), 1)
        resolution = map_grid.resolution * pooling / subdivision
        size = 2 * math.ceil(half_side / resolution)
        centre_cell = np.floor(map_grid.to_cells(centre) * subdivision / pooling).astype(int)
        first_cell = centre_cell - size // 2
        columns = (first_cell[0] * pooling + np.arange(size * pooling)) // subdivision
        rows = (first_cell[1] * pooling + np.arange(size * pooling)) // subdivision
        height, width = map_grid.shape
        blocked = grid_map.blocked[np.ix_(rows.clip(0, height - 1), columns.clip(0, width - 1))]
        blocked[(rows < 0) | (rows >= height)] = True
        blocked[:, (columns < 0) | (columns >= width)] = True
        if pooling > 1:
            blocked = blocked.reshape(size, pooling, size, pooling).any(axis=(1, 3))
        x, y = map_grid.to_world(first_cell * pooling / subdivision)
        grid = Grid((size, size), resolution, (float(x), float(y), map_grid.origin[2]))
        squared_clearance = compute_squared_clearance(np.ascontiguousarray(blocked), 0.0)
        clearance = np.sqrt(squared_clearance)
        clearance[blocked] = -0.5
        clearance *= np.float32(grid.resolution)
        return cls(grid, squared_clearance, clearance, clearance)

    def replace_obstacles(self, points: Floats, cutoff: float) -> "LocalMap":
        """Return this square with the (N, 2) map-frame `points` as its only sensed obstacles.

        They affect the clearance within `cutoff` [m].
        """
        cells, resolution = self.grid.to_cells(points), self.grid.resolution
        tolerance = _NOISE_TOLERANCE / resolution
        cells = cells[compute_clearances(self.squared_clearance, cells, tolerance) >= tolerance]
        clearance = add_point_clearance(self.map_clearance, cells, resolution, cutoff)
        return replace(self, clearance=clearance)


def compute_max_side_cells(half_side: float) -> int:
    """Return the maximum cells per side of a local map of `half_side` [m], at any resolution."""
    return 2 * math.ceil(2 * half_side / _MAX_CELL_SIZE)
