"""Search of a map for a path that is shorter than a driven segment."""

from functools import cached_property

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.kernels import search
from irl_planner.kernels.lattice import Lattice, Query, open_moves

_CELL_SIZE = 0.2  # [m]; coarse cells make the search fast and close gaps too narrow for a robot
_SEARCH_MARGIN = 25.0  # [m] around the track


class ShortcutFinder:
    """Finds shortcuts for the segments of one track on one map."""

    def __init__(self, grid_map: GridMap, track: Floats) -> None:
        """Search `grid_map` around the (N, >=2) map-frame `track` [m]."""
        self._map = grid_map
        self._points = track[:, :2]

    def has_shortcut(self, segment: Floats, max_length: float) -> bool:
        """Return whether a path shorter than `max_length` [m] connects the ends of `segment`."""
        endpoints = segment[[0, -1], :2]
        if not self._map.grid.contains_points(endpoints).all():
            return False
        grid, lattice = self._search_space
        start, goal = np.transpose(grid.to_indices(endpoints))
        max_length_cells = max_length / grid.resolution
        result = search.cheapest_path(lattice, Query(start, goal, reach=max_length_cells + 2))
        if result is None:
            return False
        _, length_cells = result
        return length_cells < max_length_cells

    @cached_property
    def _search_space(self) -> tuple[Grid, Lattice]:
        """The coarse grid around the track, and a lattice with unit cost on it."""
        map_grid = self._map.grid
        window = map_grid.find_window_around(self._points, _SEARCH_MARGIN)
        factor = max(1, round(_CELL_SIZE / map_grid.resolution))
        grid = map_grid.crop_window(window).to_resolution(factor * map_grid.resolution)
        is_passable = np.ones(grid.shape, bool)
        for row, column in np.ndindex(factor, factor):
            is_blocked = self._map.blocked[window][row::factor, column::factor]
            is_passable[: is_blocked.shape[0], : is_blocked.shape[1]] &= ~is_blocked
        # The driven cells are passable, even in a door that is narrower than a coarse cell.
        rows, columns = grid.to_indices(resample_path(self._points, grid.resolution / 2))
        is_passable[rows, columns] = True
        is_passable[rows[1:], columns[:-1]] = True  # the corner cell of each diagonal step
        return grid, Lattice(np.ones((*grid.shape, 1), np.float32), open_moves(is_passable))
