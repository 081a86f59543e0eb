"""Features that decay with the distance to a wall or to the area that a layer covers."""

from collections.abc import Sequence

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.kernels.geometry.clearance import compute_squared_clearance
from irl_planner.model.features.rasters import resample_raster

CUTOFF_FACTOR = 3.0
"""Proximity is exactly 0 beyond this multiple of its range, so map changes act only locally."""


def compute_wall_proximity(
    grid_map: GridMap, lattice: Grid, robot_radius: float, ranges: Sequence[float]
) -> list[Floats]:
    """Return a (rows, columns) proximity raster on `lattice` for each of `ranges` [m].

    Proximity is 1 where a robot of `robot_radius` [m] touches a blocked cell of `grid_map`. The
    map's border does not count as a wall, as it is only where the survey or the crop ends.
    """
    resolution = grid_map.grid.resolution
    cutoff_cells = (robot_radius + CUTOFF_FACTOR * max(ranges)) / resolution
    clearance_cells = np.sqrt(
        compute_squared_clearance(np.ascontiguousarray(grid_map.blocked), cutoff_cells + 1.0)
    )
    distance = resample_raster(clearance_cells, grid_map.grid, lattice) * resolution - robot_radius
    return _apply_decay(np.maximum(distance, 0), ranges)


def compute_layer_proximity(
    layer: Floats, resolution: float, ranges: Sequence[float]
) -> list[Floats]:
    """Return a proximity raster for each of `ranges` [m], which is 1 where `layer` exceeds 0.5.

    `layer` is (rows, columns) with cells of `resolution` [m]. Unlike a blur, proximity is as high
    beside a small area, such as one person, as beside a large one.
    """
    cutoff_cells = CUTOFF_FACTOR * max(ranges) / resolution
    distance = np.sqrt(compute_squared_clearance(layer > 0.5, cutoff_cells + 1.0)) * resolution
    return _apply_decay(distance, ranges)


def _apply_decay(distance: Floats, ranges: Sequence[float]) -> list[Floats]:
    """Return a cubic with compact support that approximates exp(-distance / range), per range."""
    ramps = (np.maximum(1 - distance / (CUTOFF_FACTOR * decay_range), 0) for decay_range in ranges)
    return [ramp * ramp * ramp for ramp in ramps]
