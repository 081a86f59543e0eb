"""Geometric baseline costs, which are not learned. Plan on them with `Planner.cheapest`."""

from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEPS
from irl_planner.core.grid_map import GridMap
from irl_planner.kernels.geometry.clearance import compute_squared_clearance
from irl_planner.model.features.rasters import resample_raster

# Nav2's documented defaults for the inflation layer of nav2_bringup and for Smac 2D.
_COST_SCALING_FACTOR = 3.0  # [1/m]
_INFLATION_RADIUS = 0.7  # [m]
_COST_TRAVEL_MULTIPLIER = 2.0


@dataclass(frozen=True, eq=False)
class ShortestPath:
    """A uniform cost per metre. Subclasses vary it by cell, but never by direction."""

    robot_radius: float
    """Radius of the robot [m]."""
    resolution: float
    """Side of a lattice cell [m]."""
    scale: float = 2.5
    """Cost per cell length in open space. It affects likelihoods, but not the cheapest path."""

    def compute_cost_ratios(self, grid_map: GridMap) -> Floats:
        """Return the (rows, columns) cost of the cells of `grid_map`, relative to open space."""
        return np.ones(grid_map.grid.shape, np.float32)

    def knows_site(self, grid_map: GridMap) -> bool:
        """Return False: a baseline has no sites."""
        return False

    def compute_cost_field(self, grid_map: GridMap, site: bool = False) -> CostField:
        """Return the isotropic cost field of `grid_map`; `site` is ignored."""
        lattice = grid_map.grid.to_resolution(self.resolution)
        ratios = resample_raster(self.compute_cost_ratios(grid_map), grid_map.grid, lattice)
        cost = ratios * np.float32(self.scale / self.resolution)
        return CostField(lattice, np.repeat(cost[..., None], len(STEPS), axis=2))


class Nav2Default(ShortestPath):
    """The cost of a stock Nav2, recomputed from its documentation without running Nav2."""

    def compute_cost_ratios(self, grid_map: GridMap) -> Floats:
        """Return 1 + cost_travel_multiplier · inflation cost / 252 for each cell of `grid_map`."""
        grid = grid_map.grid
        # The map's border is not inflated, so it is moved beyond the inflation radius.
        border_offset = _INFLATION_RADIUS / grid.resolution + 1
        squared_clearance = compute_squared_clearance(
            np.ascontiguousarray(grid_map.blocked), border_offset
        )
        # Nav2 measures from cell centre to cell centre.
        distance = (np.sqrt(squared_clearance) + 0.5) * grid.resolution
        inflation = np.exp(-_COST_SCALING_FACTOR * np.maximum(distance - self.robot_radius, 0))
        inflation[distance > _INFLATION_RADIUS] = 0
        return np.asarray(1 + _COST_TRAVEL_MULTIPLIER * inflation)
