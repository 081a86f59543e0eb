"""The learned cost and speed as masks for Nav2's costmap filters."""

import math
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, OCCUPIED_THRESHOLD, UNKNOWN, GridMap
from irl_planner.model.features.rasters import resample_raster
from irl_planner.planning.planner import Planner

MAX_MASK_VALUE = 98
"""The highest value in a cost mask. Newer Nav2 releases treat 99 as an obstacle."""

MAX_COST_RATIO = 30.0
"""Higher cost ratios are clipped, since 98 levels would quantise the low ones too coarsely."""

_SPEED_LEVELS = 100  # nonzero values of a speed mask
_COSTMAP_PER_MASK_UNIT = 2.54  # KeepoutFilter scales mask values 0..100 to costmap values 0..254
_MAX_COSTMAP_VALUE = round(MAX_MASK_VALUE * _COSTMAP_PER_MASK_UNIT)
_SMAC_COST_DIVISOR = 252  # by which Smac 2D normalises a costmap value
_PROBE_OFFSET = 0.45  # [cells] from a cell's centre to its corner probes, along each axis


@dataclass(frozen=True, eq=False)
class Nav2Masks:
    """Masks as (rows, columns) int8 rasters with row 0 at the bottom, as in an OccupancyGrid."""

    grid: Grid
    """The geometry of the masks. It is never rotated, as Nav2 ignores the yaw of an origin."""
    cost: Ints
    """For KeepoutFilter: 0..98, and -1, which it ignores, on obstacles and unknown space."""
    cost_travel_multiplier: float
    """The Smac 2D parameter that converts `cost` back into the learned cost ratios."""
    speed: Ints
    """For SpeedFilter: the limit in units of `speed_step`; 0 (no limit) without a speed model."""
    speed_step: float
    """The `multiplier` [m/s] of a CostmapFilterInfo of type 2."""
    clipped_fraction: float
    """Fraction of the collision-free cells whose cost ratio exceeds `MAX_COST_RATIO`."""

    def decode_cost_ratios(self, grid: Grid) -> Floats:
        """Return Smac 2D's (rows, columns) cost per metre on `grid`; the maximum where blocked."""
        mask_values = self.cost
        if grid != self.grid:
            mask_values = mask_values[self.grid.to_indices(grid.compute_centres())]
        costmap_values = np.where(
            mask_values < 0, _MAX_COSTMAP_VALUE, np.rint(mask_values * _COSTMAP_PER_MASK_UNIT)
        )
        return np.asarray(1 + self.cost_travel_multiplier * costmap_values / _SMAC_COST_DIVISOR)


def compute_nav2_masks(planner: Planner, max_speed: float) -> Nav2Masks:
    """Return the masks for the cost field of `planner`, at the resolution of its map.

    A costmap is isotropic, so each cell gets the mean of its costs over the directions. No speed
    limit exceeds `max_speed` [m/s], because Nav2's controllers would adopt it as their maximum.

    Raises:
        InputError: If no cell of the map is collision-free for the robot.
    """
    field, map_grid = planner.field, planner.map.grid
    squared_radius = (planner.robot_radius / map_grid.resolution) ** 2
    is_collision_free = planner.squared_clearance >= squared_radius
    if not is_collision_free.any():
        raise InputError(
            f"{planner.map.name} has no collision-free cell for a robot of radius "
            f"{planner.robot_radius:g} m; check the map's thresholds and resolution"
        )

    cost = resample_raster(field.values.mean(axis=2), field.grid, map_grid)
    # Subtracting the minimum cost would change the optimal paths; dividing by it does not.
    ratios = cost / cost[is_collision_free].min()
    ratio_range = min(float(ratios[is_collision_free].max()), MAX_COST_RATIO) - 1
    cost_mask = np.rint(MAX_MASK_VALUE * np.clip((ratios - 1) / max(ratio_range, 1e-3), 0, 1))

    if field.speed is None:
        speed_step = 1 / _SPEED_LEVELS
        speed_mask = np.zeros(map_grid.shape)
    else:
        speed_step = min(float(field.speed.max()), max_speed) / _SPEED_LEVELS
        speed = resample_raster(field.speed, field.grid, map_grid)
        speed_mask = np.clip(np.rint(speed / speed_step), 1, _SPEED_LEVELS)

    unrotated_map = make_unrotated_map(planner.map)
    if map_grid.origin[2]:
        indices = map_grid.to_indices(unrotated_map.grid.compute_centres())
        cost_mask, speed_mask = cost_mask[indices], speed_mask[indices]
    return Nav2Masks(
        grid=unrotated_map.grid,
        cost=np.where(unrotated_map.blocked, UNKNOWN, cost_mask).astype(np.int8),
        cost_travel_multiplier=ratio_range * _SMAC_COST_DIVISOR / _MAX_COSTMAP_VALUE,
        speed=speed_mask.astype(np.int8),
        speed_step=speed_step,
        clipped_fraction=float((ratios[is_collision_free] > MAX_COST_RATIO).mean()),
    )


def make_unrotated_map(grid_map: GridMap) -> GridMap:
    """Return the occupancy of `grid_map` on a grid that is aligned with the map frame's axes."""
    source = grid_map.grid
    if not source.origin[2]:
        return grid_map
    corners = source.compute_corners()
    low, high = corners.min(axis=0), corners.max(axis=0)
    columns, rows = (math.ceil(side / source.resolution - 1e-6) for side in high - low)
    grid = Grid((rows, columns), source.resolution, (float(low[0]), float(low[1]), 0.0))
    centres = grid.compute_centres()
    is_occupied = np.zeros(grid.shape, bool)
    is_unknown = np.zeros(grid.shape, bool)
    # A cell takes the most restrictive of five probes, so that thin walls stay closed.
    for direction in ((0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)):
        probes = centres + np.multiply(direction, _PROBE_OFFSET * source.resolution)
        values = np.where(
            source.contains_points(probes), grid_map.occupancy[source.to_indices(probes)], UNKNOWN
        )
        is_occupied |= values >= OCCUPIED_THRESHOLD
        is_unknown |= values < 0
    occupancy = np.select([is_occupied, is_unknown], [OCCUPIED, UNKNOWN], FREE).astype(np.int8)
    return GridMap(grid, occupancy, name=grid_map.name)
