"""The global planner: plans, samples and path likelihoods for one cost on one map."""

import copy
import logging
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.config.planning import PlanningSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.errors import InputError, PlanFailure, PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.core.plan import Plan
from irl_planner.kernels.runtime.device import choose_device
from irl_planner.kernels.runtime.device_report import Job
from irl_planner.model.cost_source import CostSource
from irl_planner.model.features.rasters import resample_raster
from irl_planner.planning.components import select_components
from irl_planner.planning.free_space import FreeSpace, SnappedEndpoint, format_endpoint
from irl_planner.planning.lattice_planner import LatticePlanner
from irl_planner.planning.post_processing.relaxation import POINT_SPACING

_LOG = logging.getLogger(__name__)
_MAX_SAMPLE_COUNT = 100_000  # paths per call of `Planner.sample`


class Planner:
    """Plans and samples paths. It is immutable, so threads may share it.

    Points are x, y [m] in the map frame; a third element, such as a yaw, is ignored. A query that
    has no solution raises `PlanningError`.

    Args:
        model: A learned model or a geometric baseline.
        grid_map: The map, with every layer that `model` requires.
        settings: The planning settings; the defaults if None.
        robot_radius: The radius [m] for collision checks; that of `model` if None.
        device: "auto", "cpu" or "cuda", for evaluating the cost and for `sample`.

    Attributes:
        field: The cost field on the model's lattice.
        squared_clearance: (rows, columns) squared distance [map cells²] to the nearest obstacle.
        site: The site whose residual is part of `field`, or None.
        notes: Messages for the user about the selection of `site`.
    """

    def __init__(
        self,
        model: CostSource,
        grid_map: GridMap,
        settings: PlanningSettings | None = None,
        *,
        robot_radius: float | None = None,
        device: str = "auto",
    ) -> None:
        settings = settings or PlanningSettings()
        if robot_radius is None:
            robot_radius = model.robot_radius
        self.model = model
        self.robot_radius = RobotSettings(robot_radius=robot_radius).robot_radius  # validates it
        self.device = choose_device(device, Job.PLANNING, grid_map.occupancy.size)
        self._components = select_components(model, grid_map, settings.site, self.device)
        self.site = self._components.site
        self.notes = self._components.notes
        for note in self.notes:
            _LOG.info(note)
        field = self._components.field_builder.compute_field(grid_map)
        self._set_map_state(field, FreeSpace(grid_map, self.robot_radius, field.grid.resolution))

    def plan(self, start: ArrayLike, goal: ArrayLike) -> Plan:
        """Return the smooth path from `start` to `goal` that is most typical of the operator.

        An endpoint in the safety margin is shifted out of it, and `Plan.notes` says so.

        Raises:
            InputError: If `start` or `goal` is not a finite point.
            PlanningError: If an endpoint is outside the map or blocked, or no path exists.
        """
        start, goal = _parse_point("start", start), _parse_point("goal", goal)
        lattice_planner, snapped_start, snapped_goal = self._snap_endpoints(start, goal)
        generator = self._components.make_path_generator(lattice_planner)
        path = generator.find_typical_path(snapped_start, snapped_goal)
        path = self._components.post_process_path(path, self.field, lattice_planner.space)
        return self._make_plan(path, start, goal, snapped_start, snapped_goal)

    def cheapest(self, start: ArrayLike, goal: ArrayLike) -> Plan:
        """Return the smooth minimum-cost path from `start` to `goal`.

        It does not depend on the scale of the cost, which is arbitrary for a baseline. It uses
        neither a policy nor learned post-processing.
        """
        start, goal = _parse_point("start", start), _parse_point("goal", goal)
        lattice_planner, snapped_start, snapped_goal = self._snap_endpoints(start, goal)
        path = lattice_planner.find_cheapest_path(snapped_start, snapped_goal)
        return self._make_plan(path, start, goal, snapped_start, snapped_goal)

    def sample(
        self, start: ArrayLike, goal: ArrayLike, count: int = 100, seed: int = 0
    ) -> list[Floats]:
        """Return `count` collision-free (N, 2) lattice paths from `start` to `goal`.

        They are exact samples from P(path) ∝ exp(-cost), determined by `seed`. For a model with a
        policy they are rollouts, and `PlanningError` is raised unless all reach the goal.
        """
        if not 1 <= count <= _MAX_SAMPLE_COUNT:
            raise InputError(
                f"cannot draw {count} samples; expected a count from 1 to {_MAX_SAMPLE_COUNT:,}"
            )
        if not 0 <= seed < 2**63:
            raise InputError(f"seed is {seed}; expected an integer from 0 to 2**63 - 1")
        start, goal = _parse_point("start", start), _parse_point("goal", goal)
        lattice_planner, snapped_start, snapped_goal = self._snap_endpoints(start, goal)
        generator = self._components.make_path_generator(lattice_planner)
        prefix = [start, snapped_start.point] if snapped_start.shift else [start]
        return [
            np.vstack([*prefix, path, snapped_goal.point])
            for path in generator.sample_paths(snapped_start, snapped_goal, count, seed)
        ]

    def log_likelihood(self, points: Floats) -> float:
        """Return log P of the lattice path along the (N, 2) track `points`, given its endpoints.

        The result is -inf if no lattice path follows the track, and NaN for a model with a policy.
        """
        generator = self._components.make_path_generator(self._lattice_planner)
        return generator.compute_log_likelihood(points)

    def updated(self, grid_map: GridMap) -> "Planner":
        """Return a planner for `grid_map`, a later version of the map, with the same `site`.

        The free space and a learned cost are recomputed only near the changes.
        """
        planner = copy.copy(self)
        planner.__dict__.pop("_fine_lattice_planner", None)  # invalidate the cached property
        field = self._components.field_builder.update_field(self.field, self.map, grid_map)
        planner._set_map_state(field, self._lattice_planner.space.copy_with_map(grid_map))
        return planner

    def _set_map_state(self, field: CostField, space: FreeSpace) -> None:
        self.map = space.map
        self.field = field
        self.squared_clearance = space.squared_clearance
        cell_costs = field.values * np.float32(field.grid.resolution)
        self._lattice_planner = LatticePlanner(space, cell_costs, self.device)

    @cached_property
    def _fine_lattice_planner(self) -> LatticePlanner:
        """A fallback at the map's resolution, so that a coarse lattice never closes a passage."""
        space = FreeSpace(self.map, self.robot_radius, self.map.grid.resolution)
        mean_cost = self._lattice_planner.cost.mean(axis=2)
        cost = resample_raster(mean_cost, self.field.grid, space.lattice_grid)
        return replace(self._lattice_planner, space=space, cost=cost[..., None].copy())

    def _snap_endpoints(
        self, start: Floats, goal: Floats
    ) -> tuple[LatticePlanner, SnappedEndpoint, SnappedEndpoint]:
        """Return the coarsest lattice planner that connects the points, and their snapped forms."""
        lattice_planner = self._lattice_planner
        endpoints = lattice_planner.space.snap_endpoints(start, goal)
        is_coarser_than_map = lattice_planner.space.ratio > 1.001
        if endpoints is None and is_coarser_than_map:
            lattice_planner = self._fine_lattice_planner
            endpoints = lattice_planner.space.snap_endpoints(start, goal)
        if endpoints is None:
            raise PlanningError(
                PlanFailure.NO_VALID_PATH,
                f"{format_endpoint('goal', goal)} is out of reach from "
                f"{format_endpoint('start', start)} on {self.map.name} for a robot of radius "
                f"{self.robot_radius:g} m; check for a closed door or unknown space between them",
            )
        return lattice_planner, *endpoints

    def _make_plan(
        self,
        path: Floats,
        start: Floats,
        goal: Floats,
        snapped_start: SnappedEndpoint,
        snapped_goal: SnappedEndpoint,
    ) -> Plan:
        """Return the plan for `path`, extended to `start`, with a note per shifted endpoint."""
        notes = []
        if snapped_start.shift:
            exit_segment = resample_path(np.array([start, snapped_start.point]), POINT_SPACING)
            path = np.vstack([exit_segment[:-1], path])
            notes.append(
                f"{format_endpoint('start', start)} is in the safety margin; "
                f"the path leaves it after {snapped_start.shift:.2f} m"
            )
        if snapped_goal.shift:
            x, y = snapped_goal.point
            notes.append(
                f"{format_endpoint('goal', goal)} is in the safety margin; "
                f"it was moved {snapped_goal.shift:.2f} m to ({x:.2f}, {y:.2f})"
            )
        return Plan(path, self.field.compute_cost_to_go(path), tuple(notes))


def _parse_point(role: str, value: ArrayLike) -> Floats:
    """Return the (2,) x, y of `value`, which must hold two or three finite numbers."""
    try:
        point = np.array(value, float)
    except (TypeError, ValueError):
        point = np.empty(0)
    if point.shape not in ((2,), (3,)) or not np.isfinite(point).all():
        raise InputError(f"{role} is {value!r}; expected finite x, y in metres")
    return point[:2]
