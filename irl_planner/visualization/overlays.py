"""A cost field as a heat map and as direction arrows, for RViz."""

import math

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.cost_field import CostField
from irl_planner.core.grid_map import GridMap
from irl_planner.perception.messages import resample_occupancy
from irl_planner.visualization.direction_arrows import select_direction_arrows

# Values in RViz's costmap palette, where 0 is transparent.
_MIN_PALETTE_VALUE = 1  # blue
_MAX_PALETTE_VALUE = 98  # red
_SATURATION_PERCENTILE = 98  # of the free cells' costs, from which the colour is red
_MIN_COST_RATIO = 1.5  # that the palette spans, so that noise on a uniform cost is not magnified
_MIN_ARROW_SPACING = 0.5  # [m]
_MAX_ARROW_COUNT = 4000  # approximate, for the whole map
# Tail, tip, left barb, tip and right barb of an arrow of unit length along x.
_ARROW_VERTICES = np.array([(-0.5, 0.0), (0.5, 0.0), (0.2, 0.2), (0.5, 0.0), (0.2, -0.2)])


def compute_heat_map(field: CostField, grid_map: GridMap) -> Ints:
    """Return (rows, columns) int8 palette values on the grid of `field`.

    They show the log of each cell's minimum cost over directions; 0 where `grid_map` is not free.
    """
    is_free = resample_occupancy(grid_map, field.grid) == 0
    log_costs = np.log(field.values.min(axis=2))
    visible_log_costs = log_costs[is_free] if is_free.any() else log_costs
    low, high = np.percentile(visible_log_costs, (0, _SATURATION_PERCENTILE))
    fractions = np.clip((log_costs - low) / max(high - low, np.log(_MIN_COST_RATIO)), 0, 1)
    values = np.rint(_MIN_PALETTE_VALUE + (_MAX_PALETTE_VALUE - _MIN_PALETTE_VALUE) * fractions)
    return np.where(is_free, values, 0).astype(np.int8)


def compute_arrow_polylines(field: CostField, grid_map: GridMap) -> Floats:
    """Return (N, 5, 2) map-frame polylines [m] of the arrows of `field` in the free cells."""
    spacing = math.sqrt(math.prod(field.grid.shape) / _MAX_ARROW_COUNT) * field.grid.resolution
    spacing = max(spacing, _MIN_ARROW_SPACING)
    arrows = select_direction_arrows(field, grid_map.grid, ~grid_map.blocked, spacing)
    dx, dy = arrows.vectors.T
    left_normals = np.column_stack([-dy, dx])
    arrow_axes = np.stack([arrows.vectors, left_normals], axis=1)
    return np.asarray(arrows.centres[:, None] + _ARROW_VERTICES @ arrow_axes)
