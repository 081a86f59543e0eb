"""Rasterises a layout onto a grid, which may be rotated relative to the layout."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.grid import Grid, Window
from irl_planner.core.grid_map import FREE, OCCUPIED, UNKNOWN, GridMap
from irl_planner.sim.worlds.world import Box, World

WALL_THICKNESS = 0.2
"""Thickness [m] of the outer walls. The space behind them is unknown, as on a map from SLAM."""


class Canvas:
    """The rasters of a world under construction. Initially no cell is free.

    Layout coordinates [m] have their origin at the centre of the raster.
    """

    def __init__(
        self,
        name: str,
        seed: int,
        size: tuple[float, float],
        resolution: float,
        yaw: float,
        skew: float,
    ) -> None:
        """`name` is that of the map. `make_world` describes the other parameters."""
        self.name = name
        self.size = size
        self.rng = np.random.default_rng(seed)
        extent = np.abs(Box((0, 0), *size, skew).axes).T @ size
        columns, rows = (math.ceil(side / resolution - 1e-6) for side in extent)
        self.grid = Grid((rows, columns), resolution, (0.0, 0.0, yaw))
        x, y = self.grid.to_world((columns / 2, rows / 2))
        self.frame = Box((float(x), float(y)), *size, yaw + skew)
        """The bounds of the layout in the map frame."""
        self.free: Bools = np.zeros(self.grid.shape, bool)
        self.grass: Bools = np.zeros(self.grid.shape, bool)

    def to_map(self, points: ArrayLike) -> Floats:
        """Transform (..., 2) `points` [m] from layout coordinates to the map frame."""
        return np.asarray(np.asarray(points, float) @ self.frame.axes + self.frame.centre)

    def make_box(self, centre: ArrayLike, length: float, width: float, angle: float = 0.0) -> Box:
        """Return a map-frame box from its `centre` [m] and `angle` [rad] in the layout."""
        x, y = self.to_map(centre)
        return Box((float(x), float(y)), float(length), float(width), angle + self.frame.angle)

    def fill_box(self, raster: Bools, box: Box, value: bool) -> None:
        """Set to `value` the cells of `raster` whose centres are in `box`."""
        window, centres = self._find_cells_around(box)
        raster[window][box.contains_points(centres)] = value

    def fill_ellipse(self, raster: Bools, box: Box, value: bool) -> None:
        """Set to `value` the cells of `raster` whose centres are in the ellipse inside `box`."""
        window, centres = self._find_cells_around(box)
        scaled = box.to_local(centres) / (box.length / 2, box.width / 2)
        raster[window][(scaled**2).sum(axis=-1) <= 1] = value

    def build_world(self, corridors: tuple[Box, ...] = (), rooms: tuple[Box, ...] = ()) -> World:
        """Return the rasterised world, with the layer `grass` and these `corridors` and `rooms`."""
        depth = ndimage.distance_transform_edt(~self.free) * self.grid.resolution
        # The factor exceeds √2, so that the walls are closed at the corners.
        is_wall = depth <= max(WALL_THICKNESS, self.grid.resolution) * 1.45
        occupancy = np.select([self.free, is_wall], [FREE, OCCUPIED], UNKNOWN).astype(np.int8)
        grass = self.grass & self.free
        grid_map = GridMap(self.grid, occupancy, {"grass": grass.astype(np.float32)}, self.name)
        return World(grid_map, corridors, rooms, grass)

    def _find_cells_around(self, box: Box) -> tuple[Window, Floats]:
        """Return a window that covers `box`, and the map-frame centres of its cells."""
        signs = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
        corners = box.centre + (signs * (box.length / 2, box.width / 2)) @ box.axes
        window = self.grid.find_window_around(corners, self.grid.resolution)
        return window, self.grid.crop_window(window).compute_centres()
