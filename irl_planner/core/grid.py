"""Raster geometry: conversions between cell coordinates and the map frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Bools, Floats, Ints

Window = tuple[slice, slice]
"""The row slice and the column slice of a rectangular region of a raster."""


@dataclass(frozen=True)
class Grid:
    """The geometry of a raster indexed [row, column], with row 0 at the bottom.

    Cell coordinates (u, v) are continuous: cell [row, column] covers column <= u < column + 1
    and row <= v < row + 1, so its centre is (column + 0.5, row + 0.5).
    """

    shape: tuple[int, int]
    """Row count and column count."""
    resolution: float
    """Side length of a cell [m]."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """x [m], y [m] and yaw [rad] of the outer corner of cell [0, 0], in the map frame."""

    def to_cells(self, points: ArrayLike) -> Floats:
        """Convert (..., 2) map-frame `points` [m] to (..., 2) cell coordinates u, v."""
        offsets = np.asarray(points, float) - self.origin[:2]
        return offsets @ self._compute_rotation() / self.resolution

    def to_world(self, cells: ArrayLike) -> Floats:
        """Convert `cells`, (..., 2) cell coordinates u, v, to (..., 2) map-frame points [m]."""
        offsets = np.asarray(cells, float) * self.resolution
        return offsets @ self._compute_rotation().T + self.origin[:2]

    def contains_points(self, points: ArrayLike) -> Bools:
        """Return whether each of the (..., 2) map-frame `points` [m] lies inside the raster."""
        cells = self.to_cells(points)
        return np.asarray(((cells >= 0) & (cells < self.shape[::-1])).all(axis=-1))

    def to_indices(self, points: ArrayLike) -> tuple[Ints, Ints]:
        """Return the rows and columns of (..., 2) map-frame `points` [m], clipped to the raster."""
        cells = np.clip(self.to_cells(points), 0, np.subtract(self.shape[::-1], 1)).astype(np.intp)
        return cells[..., 1], cells[..., 0]

    def compute_centres(self) -> Floats:
        """Return the (rows, columns, 2) map-frame x, y [m] of the cell centres."""
        rows, columns = np.indices(self.shape)
        return self.to_world(np.stack([columns, rows], axis=-1) + 0.5)

    def compute_corners(self) -> Floats:
        """Return the (4, 2) map-frame x, y [m] of the raster's outer corners."""
        rows, columns = self.shape
        return self.to_world([(0, 0), (columns, 0), (columns, rows), (0, rows)])

    def find_subgrid_window(self, subgrid: "Grid") -> Window:
        """Return the window for which `crop_window` returns `subgrid`."""
        column, row = (round(coordinate) for coordinate in self.to_cells(subgrid.origin[:2]))
        return slice(row, row + subgrid.shape[0]), slice(column, column + subgrid.shape[1])

    def find_window_around(self, points: ArrayLike, margin: float) -> Window:
        """Return the bounding window of (N, 2) map-frame `points` [m], padded by `margin` [m]."""
        cells = self.to_cells(points).reshape(-1, 2)
        padding = margin / self.resolution
        start = np.clip(np.floor(cells.min(axis=0) - padding), 0, self.shape[::-1]).astype(int)
        stop = np.clip(np.floor(cells.max(axis=0) + padding) + 1, 0, self.shape[::-1]).astype(int)
        return slice(int(start[1]), int(stop[1])), slice(int(start[0]), int(stop[0]))

    def crop_window(self, window: Window) -> "Grid":
        """Return the geometry of `raster[window]`."""
        row_slice, column_slice = window
        rows, columns = range(self.shape[0])[row_slice], range(self.shape[1])[column_slice]
        x, y = self.to_world((columns.start, rows.start))
        return Grid(
            (len(rows), len(columns)), self.resolution, (float(x), float(y), self.origin[2])
        )

    def to_resolution(self, resolution: float) -> "Grid":
        """Return a grid of `resolution` [m] that has the same origin and covers this one."""
        rows, columns = (
            math.ceil(cell_count * self.resolution / resolution - 1e-6) for cell_count in self.shape
        )
        return Grid((rows, columns), resolution, self.origin)

    def _compute_rotation(self) -> Floats:
        """Return the (2, 2) rotation matrix from the grid's axes to the map frame."""
        cos, sin = math.cos(self.origin[2]), math.sin(self.origin[2])
        return np.array([[cos, -sin], [sin, cos]])
