"""Metrics for what a directional cost loses when it is exported as an isotropic mask."""

import logging
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError, PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.model.baselines import Nav2Default, ShortestPath
from irl_planner.nav2_export.masks import Nav2Masks
from irl_planner.planning.planner import Planner
from irl_planner.sim.worlds import World

_LOG = logging.getLogger(__name__)
_TRIP_COUNT = 20  # random start-goal pairs on which the routes are compared
_MIN_TRIP_FRACTION = 0.3  # minimum start-goal distance over the square root of the free area


@dataclass(frozen=True, eq=False)
class _MaskCost(ShortestPath):
    """The cost that Smac 2D derives from the exported cost mask."""

    masks: Nav2Masks = field(kw_only=True)

    def compute_cost_ratios(self, grid_map: GridMap) -> Floats:
        return self.masks.decode_cost_ratios(grid_map.grid)


def measure_export_loss(
    planner: Planner, masks: Nav2Masks, progress: ProgressCallback = ignore_progress
) -> dict[str, float]:
    """Compare the routes on `masks` and on Nav2's default cost with those of `planner`.

    Returns:
        `directional_share`, `clipped_share` and, if the map has enough free space, the number of
        seeded `trips` and two metrics for each of the prefixes `mask` and `nav2_default`.
        `<prefix>_extra_cost` is the routes' learned cost in excess of that of the planner's
        cheapest routes, as a fraction of the latter. `<prefix>_distance_m` is their mean modified
        Hausdorff distance [m] from those routes.
    """
    metrics = {
        "directional_share": _compute_directional_fraction(planner),
        "clipped_share": masks.clipped_fraction,
    }
    radius, grid_map = planner.robot_radius, planner.map
    free_space_side = np.sqrt(np.count_nonzero(~grid_map.blocked)) * grid_map.grid.resolution
    try:
        trips = World(grid_map).sample_trips(
            _TRIP_COUNT,
            clearance=radius + grid_map.grid.resolution,
            min_distance=_MIN_TRIP_FRACTION * free_space_side,
        )
    except InputError:
        _LOG.warning("%s has too little free space; routes are not compared", grid_map.name)
        return metrics

    resolution = planner.field.grid.resolution
    candidates = {
        "mask": Planner(_MaskCost(radius, resolution, masks=masks), grid_map, device="cpu"),
        "nav2_default": Planner(Nav2Default(radius, resolution), grid_map, device="cpu"),
    }
    plan_trip = partial(_plan_cheapest_paths, [planner, *candidates.values()])
    trip_paths = []  # per trip: the path of `planner`, then those of the candidates
    for completed_count, paths in enumerate(map_in_parallel(plan_trip, trips), 1):
        progress("comparing routes", completed_count, len(trips))
        if paths:
            trip_paths.append(paths)

    if trip_paths:
        trip_costs = [
            [planner.field.compute_segment_costs(path).sum() for path in paths]
            for paths in trip_paths
        ]
        total_costs = np.sum(trip_costs, axis=0)
        for index, name in enumerate(candidates, 1):
            distances = [compute_modified_hausdorff(paths[0], paths[index]) for paths in trip_paths]
            metrics[f"{name}_extra_cost"] = max(float(total_costs[index] / total_costs[0] - 1), 0.0)
            metrics[f"{name}_distance_m"] = float(np.mean(distances))
    metrics["trips"] = len(trip_paths)
    return metrics


def _plan_cheapest_paths(planners: list[Planner], trip: tuple[Floats, Floats]) -> list[Floats]:
    """Return each planner's (N, 2) cheapest path, or an empty list if any of them fails."""
    try:
        return [planner.cheapest(*trip).path for planner in planners]
    except PlanningError as error:
        _LOG.debug("skipping a trip: %s", error)
        return []


def _compute_directional_fraction(planner: Planner) -> float:
    """Return the fraction of the cost's variance in collision-free cells that is directional."""
    map_grid, lattice = planner.map.grid, planner.field.grid
    squared_clearance = planner.squared_clearance[map_grid.to_indices(lattice.compute_centres())]
    is_collision_free = squared_clearance >= (planner.robot_radius / map_grid.resolution) ** 2
    values = planner.field.values[is_collision_free]
    total_variance = values.var()
    return float(values.var(axis=1).mean() / total_variance) if total_variance > 1e-9 else 0.0
