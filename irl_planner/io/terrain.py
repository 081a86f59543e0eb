"""Conversion of a point cloud to a map with terrain layers, shared by training and driving.

This module validates the input. `perception.terrain_layers` has the algorithms.
"""

import math

import numpy as np

from irl_planner.config.terrain import TerrainSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.limits import CLOUD_POINTS, MAP_CELLS
from irl_planner.kernels.geometry.ground import find_valid_returns
from irl_planner.perception.terrain_layers import (
    Terrain,
    build_terrain_map,
    estimate_terrain,
    make_covering_grid,
)


def terrain_map(
    points: Floats,
    grid: Grid | None = None,
    *,
    intensity: Floats | None = None,
    colours: Floats | None = None,
    viewpoints: Floats | None = None,
    settings: TerrainSettings | None = None,
    name: str = "cloud",
) -> GridMap:
    """Convert a point cloud to a map with obstacles, unknown space and terrain layers.

    Args:
        points: (N, 3) x, y, z [m] in a frame whose z axis points up. Points that are not finite or
            are at (0, 0, 0) are ignored.
        grid: The geometry of the map, or None for a grid that covers the cloud.
        intensity: (N,) values in 0..255.
        colours: (N, 3) red, green, blue in 0..1.
        viewpoints: (M, 2) x, y [m] of the sensor. The blind spot below each counts as observed if
            observed ground and obstacles enclose it.
        settings: The robot's terrain limits, or None for the defaults.
        name: The name of the map, also used in error messages.

    Raises:
        InputError: An array has the wrong shape, the cloud or the map exceeds a size limit, or
            there is neither a `grid` nor a valid point.
    """
    settings = settings or TerrainSettings()
    terrain = measure_terrain(points, grid, intensity, colours, settings, name)
    return build_terrain_map(terrain, viewpoints, settings, name)


def measure_terrain(
    points: Floats,
    grid: Grid | None = None,
    intensity: Floats | None = None,
    colours: Floats | None = None,
    settings: TerrainSettings | None = None,
    name: str = "cloud",
) -> Terrain:
    """Return the terrain of `points` in physical units. The arguments are as for `terrain_map`."""
    settings = settings or TerrainSettings()
    points = np.require(points, float, ["C", "W"])
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"{name}: points has shape {points.shape}; expected (N, 3)")
    CLOUD_POINTS.check_amount(len(points), name)
    attributes, attribute_names = _stack_attributes(len(points), intensity, colours, name)
    is_valid, bounds = find_valid_returns(points)
    if not is_valid.all():
        points, attributes = points[is_valid], attributes[is_valid]
    if grid is None:
        if not len(points):
            raise InputError(f"{name}: has no finite point other than (0, 0, 0); record it again")
        grid = make_covering_grid(points, bounds, settings.cell_size, name)
    MAP_CELLS.check_amount(math.prod(grid.shape), name)
    return estimate_terrain(points, attributes, attribute_names, grid, settings)


def _stack_attributes(
    point_count: int, intensity: Floats | None, colours: Floats | None, name: str
) -> tuple[Floats, list[str]]:
    """Return the points' attributes as (point_count, K) float32 in 0..1, and their K names."""
    columns = {} if intensity is None else {"intensity": np.ravel(intensity) / np.float32(255)}
    if colours is not None:
        columns |= dict(zip(("red", "green", "blue"), np.transpose(colours), strict=True))
    attributes = np.empty((point_count, len(columns)), np.float32)
    for index, (attribute_name, column) in enumerate(columns.items()):
        if len(column) != point_count:
            raise InputError(
                f"{name}: {attribute_name} has {len(column)} values; "
                f"expected {point_count}, one per point"
            )
        attributes[:, index] = np.nan_to_num(column).clip(0, 1)
    return attributes, list(columns)
